"""Where a monitor holds events by id: first for their wait, and then for the grace.

A wait ends by the time of the events. The grace runs by the wall clock, since it is for what is
on its way. So a backfill, whose waits are over when it arrives, is held like anything else.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.pipeline.events import Events, concatenated


class Held(NamedTuple):
    """Events in a store, and the rows that it has them in."""

    rows: Ints
    events: Events

    def at(self, chosen: Bools) -> "Held":
        return self if chosen.all() else Held(self.rows[chosen], self.events[chosen])


class Store(Protocol):
    """Events by id. They age by `kept_since` if they have that, or else by their `times`."""

    def find(self, wanted: Events) -> Held:
        """Those with these ids, and perhaps a few others, oldest row first."""

    def put(self, events: Events) -> None: ...

    def replace(self, held: Held) -> None:
        """Store other labels for these events."""

    def drop(self, rows: Ints) -> None: ...

    def older_than(self, time: int, limit: int) -> Held: ...

    def scan(self, before: int | None = None) -> Iterator[Held]:
        """Yield all in batches, or at least those older than `before`. Each may be dropped."""


class Holding:
    """Two stores as one. The rows of the events that are `kept` for the grace are negative."""

    def __init__(self, waiting: Store, kept: Store) -> None:
        self.waiting, self.kept = waiting, kept

    def find(self, wanted: Events) -> Held:
        """Those with these ids, and perhaps a few others. Those that still wait come first."""
        waiting, kept = self.waiting.find(wanted), self.kept.find(wanted)
        if not len(kept.rows):
            return waiting
        return Held(
            np.append(waiting.rows, ~kept.rows), concatenated([waiting.events, kept.events])
        )

    def scan(self, before: int) -> Iterator[Held]:
        """Yield batches that have every event dated `before` a time, among others."""
        yield from self.waiting.scan(before)
        for rows, events in self.kept.scan():
            yield Held(~rows, events)

    def replace(self, held: Held) -> None:
        if len(held.rows):
            self.waiting.replace(held.at(held.rows >= 0))
            rows, events = held.at(held.rows < 0)
            self.kept.replace(Held(~rows, events))

    def drop(self, rows: Ints) -> None:
        self.waiting.drop(rows[rows >= 0])
        self.kept.drop(~rows[rows < 0])

    def is_due(self, ended: int, graced: int) -> bool:
        """Whether any event is older than `ended`, or has been kept since before `graced`."""
        stores = (self.waiting, ended), (self.kept, graced)
        return any(len(store.older_than(time, 1).rows) for store, time in stores)


def take_older(store: Store, time: int, limit: int) -> Events:
    """Remove and return up to `limit` events."""
    rows, events = store.older_than(time, limit)
    store.drop(rows)
    return events
