"""One source of a watch, and how far it has come."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from streameval.errors import InputError
from streameval.logs import LogSettings
from streameval.logs.values.plan import Plan
from streameval.monitor.sources import Delivery, Source
from streameval.monitor.sources.base import SourceStatus
from streameval.monitor.store.digests import Digested
from streameval.monitor.watch.bad_rows import ROWS_PER_BAD_ONE
from streameval.pipeline.spec import Feed

_MOST_KEPT = 5  # deliveries; more would take memory, and save little time
_RETRY_INTERVAL = 2.0  # seconds between tries of a source that has been stopped, at least
_RETRY_REST = 10  # and at least this many times as long as the last try took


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
    fault
        A delivery with faults, at which it waits to be told what to do.
    outage
        Why it was stopped. That stands while it is tried again, until it gets past the cause.
    """

    def __init__(self, name: Feed, new_source: Callable[[], Source], settings: LogSettings) -> None:
        self.name, self.settings, self._new_source = name, settings, new_source
        self.outage: str | None = None
        self._begin()

    def _begin(self) -> None:
        self.source = self._new_source()
        self.is_open = self.is_stopped = False
        self.is_behind = True
        self.latest = -math.inf
        self.fault: PlacedDelivery | None = None
        self._kept = deque[PlacedDelivery]()
        self._error: Exception | None = None
        self._began = self._next_try = time.monotonic()

    def open(self, position: object) -> None:
        self.source.open(self.settings, position)
        self.is_open = True

    def renew(self) -> None:
        """Start over with a new source, which forgets all that was read but not committed."""
        self.source.close()
        self._begin()

    def labels_on_trial(self) -> int | None:
        """Read all again under the present options, and count the labels. None if that fails."""
        trial, rows, rejected, labels = self._new_source(), 0, 0, 0
        try:
            trial.open(self.settings, self.source.origin)
            while not (delivery := trial.read()).faults:
                if (batch := delivery.batch) is not None:
                    rows, rejected = rows + len(batch), rejected + len(batch.rejected)
                    labels += int(batch.labelled.sum())
                if not delivery.is_behind:
                    return labels if rejected <= max(rows / ROWS_PER_BAD_ONE, 1) else None
        except InputError:
            pass
        finally:
            trial.close()
        return None

    def stop(self, outage: str) -> None:
        now = time.monotonic()
        took = 0.0 if self.outage is None else now - self._began
        self._next_try = now + max(_RETRY_INTERVAL, _RETRY_REST * took)
        self.outage, self.fault, self.is_stopped, self.is_behind = outage, None, True, False

    @property
    def can_read(self) -> bool:
        return not self.is_stopped and self.fault is None

    @property
    def is_due_for_retry(self) -> bool:
        return self.is_stopped and self.source.is_retried and time.monotonic() >= self._next_try

    @property
    def is_pipe(self) -> bool:
        return self.is_open and self.source.position is None

    @property
    def may_block(self) -> bool:
        return not self.is_stopped and (self.fault is not None or self.source.may_block)

    @property
    def status(self) -> SourceStatus:
        if (outage := self.outage) is not None:
            return SourceStatus("outage", outage)
        if (fault := self.fault) is not None:
            return SourceStatus("waiting", fault.delivery.faults[0])
        return self.source.status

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

        An error is raised by `read`, once the rows before it have been given.
        """
        has_room = sum(each.rows for each in self._kept) < rows and len(self._kept) < _MOST_KEPT
        if not (self.source.reads_ahead and self.is_open and has_room) or self._error:
            return False
        if self._kept and self._kept[-1].delivery.faults:
            return False
        try:
            return self.peek().is_behind
        except Exception as error:
            self._error = error
            return False

    def read(self) -> PlacedDelivery:
        if self._kept:
            earlier = self._kept.popleft()
            return earlier._replace(delivery=replace(earlier.delivery, is_behind=True))
        if self._error:
            raise self._error
        return self._fetch()

    @property
    def is_delayed(self) -> bool:
        """Whether labels, or their predictions, may exist that cannot be read yet."""
        has_gone = self.name == "labels" and self.source.status.state == "missing"
        return has_gone or self.outage is not None or not self.can_read or self.source.is_delayed

    @property
    def is_at_position(self) -> bool:
        """Whether the position of the last `read` can be saved."""
        return self.source.reads_ahead or not self._kept

    def _fetch(self) -> PlacedDelivery:
        return PlacedDelivery(self.source.read(), self.source.plan, self.source.position)
