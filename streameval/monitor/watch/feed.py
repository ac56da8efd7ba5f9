"""One source of a watch, and how far it has come."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from streameval.logs import LogSettings
from streameval.logs.values.plan import Plan
from streameval.monitor.sources import Delivery, Source
from streameval.monitor.store.digests import Digested
from streameval.pipeline.spec import Feed

_MOST_KEPT = 5  # deliveries; more would take memory, and save little time


class PlacedDelivery(NamedTuple):
    """A delivery, and the plan and position that its source had just after it."""

    delivery: Delivery
    plan: Plan | None
    position: object
    digested: Digested | None = None

    @property
    def rows(self) -> int:
        return 0 if self.delivery.batch is None else len(self.delivery.batch)


class FeedReader:
    """It reads the "predictions" or the "labels".

    Attributes
    ----------
    is_behind
        Whether its source had more to give when it was last read.
    latest
        The time that it has reached. Labels without times are taken to be ahead of everything.
    """

    def __init__(self, name: Feed, source: Source, settings: LogSettings) -> None:
        self.name, self.source, self.settings = name, source, settings
        self.is_open = False
        self.is_behind = True
        self.latest = -math.inf
        self._kept = deque[PlacedDelivery]()
        self._fault: Exception | None = None

    def open(self, position: object) -> None:
        self.source.open(self.settings, position)
        self.is_open = True

    def peek(self) -> Delivery:
        """Read on, but keep what was read for `read` to return."""
        fetched = self._fetch()
        if fetched.delivery != Delivery():
            if (batch := fetched.delivery.batch) is not None and batch.ids is not None:
                fetched = fetched._replace(digested=Digested.of(batch.ids))
            self._kept.append(fetched)
        return fetched.delivery

    def read_ahead(self, rows: int) -> bool:
        """Peek, unless so many `rows` are kept. True if it may be worth doing again.

        A fault is raised by `read`, once the rows before it have been given.
        """
        has_room = sum(each.rows for each in self._kept) < rows and len(self._kept) < _MOST_KEPT
        if not (self.source.reads_ahead and self.is_open and has_room) or self._fault:
            return False
        try:
            return self.peek().is_behind
        except Exception as fault:
            self._fault = fault
            return False

    def read(self) -> PlacedDelivery:
        if self._kept:
            earlier = self._kept.popleft()
            return earlier._replace(delivery=replace(earlier.delivery, is_behind=True))
        if self._fault:
            raise self._fault
        return self._fetch()

    @property
    def is_delayed(self) -> bool:
        """Whether labels, or their predictions, may exist that cannot be read yet."""
        has_gone = self.name == "labels" and self.source.status.state == "missing"
        return has_gone or self.source.is_delayed

    @property
    def is_at_position(self) -> bool:
        """Whether the position of the last `read` can be saved."""
        return self.source.reads_ahead or not self._kept

    def _fetch(self) -> PlacedDelivery:
        return PlacedDelivery(self.source.read(), self.source.plan, self.source.position)
