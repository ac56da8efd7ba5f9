"""Events that are checked and durable, but not yet joined or counted.

A full commit costs milliseconds, however few its events. So a few are only written down, in a
commit of one statement, and the next full commit starts by counting all of those together.
"""

import json
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streameval.accumulators.state import Dump
from streameval.monitor.store.database import Database, encoded
from streameval.monitor.store.receipts import Receipt
from streameval.pipeline.board import Board
from streameval.pipeline.events import Events
from streameval.pipeline.records import EventRecords
from streameval.pipeline.spec import Feed

_MOST_ENTRIES = 5000
_PATIENCE = 0.75  # seconds

FeedRecords = Sequence[tuple[Feed, EventRecords]]


class Backlog(NamedTuple):
    """All the deferred events, the receipts of their requests, and when the last arrived."""

    predictions: Events
    labels: Events
    receipts: dict[str, Receipt]
    wall: int


class Deferred:
    """It holds only events that mean the same in one batch as they would one after another."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._entries: list[Dump] = []
        self._layouts: dict[Feed, np.dtype[np.void]] = {}
        self._since = 0.0  # when the first came

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def is_due(self) -> bool:
        """Whether some have waited long enough for their alerts."""
        return bool(self._entries) and time.monotonic() - self._since > _PATIENCE

    @classmethod
    def stored(cls, database: Database) -> "Deferred":
        """Return those that the last run left."""
        deferred = cls(database)
        with database.parsing():
            deferred._entries = list(map(json.loads, database.appended()))
        return deferred

    def has_room_for(self, parts: FeedRecords) -> bool:
        """Whether these may follow. Which of an id's labels is the last must not change.

        A batch takes the labels in predictions' rows first, and sorts dated among undated ones.
        """
        layouts = self._layouts.copy()
        for feed, records in parts:
            layout = records.dtype
            if layouts.setdefault(feed, layout) != layout:
                return False
            if feed == "predictions" and "labels" in layouts and "labels" in (layout.names or ()):
                return False
        lacks_ids = any("ids" not in (layout.names or ()) for layout in layouts.values())
        return len(self._entries) < _MOST_ENTRIES and not (lacks_ids and len(layouts) > 1)

    def add(self, parts: FeedRecords, receipts: Mapping[str, Receipt], wall: int) -> None:
        """Commit records that it `has_room_for`, outside any transaction."""
        texts = [[feed, _described(each.dtype), each.tobytes().hex()] for feed, each in parts]
        entry = {"wall": wall, "receipts": receipts, "records": texts}
        if self._database.folder is not None:
            self._database.append(encoded(entry).encode())
        if not self._entries:
            self._since = time.monotonic()
        self._entries.append(entry)
        for feed, records in parts:
            self._layouts[feed] = records.dtype

    def take(self) -> Backlog:
        """Give all of them up. A writer counts them in the same transaction."""
        entries, self._entries, self._layouts = self._entries, [], {}
        if self._database.is_writer:
            self._database.start_appending()
        with self._database.parsing():
            parts = [part for entry in entries for part in entry["records"]]
            receipts = {k: Receipt(*r) for entry in entries for k, r in entry["receipts"].items()}
            predictions, labels = _events(parts, "predictions"), _events(parts, "labels")
            return Backlog(predictions, labels, receipts, entries[-1]["wall"])


def can_wait(parts: FeedRecords, board: Board) -> bool:
    """Whether records may be counted later: they are not the first, and move no segment."""
    index = board.encoder.segments
    if not (board.counts["accepted"] and board.counts["read_once"]) or index.has_surplus:
        return False
    return not (index.vacant and any(_segments_in(each) & index.vacant for _, each in parts))


def _segments_in(records: EventRecords) -> set[int]:
    if "segments" not in (records.dtype.names or ()):
        return set()
    return set(records["segments"].tolist())


@lru_cache(64)
def _described(layout: np.dtype[np.void]) -> str:
    return encoded(layout.descr)


def _events(parts: list[list[str]], feed: Feed) -> Events:
    if not (own := [part for part in parts if part[0] == feed]):
        return Events()
    layout = np.lib.format.descr_to_dtype(json.loads(own[0][1]))
    return Events.of_records(np.frombuffer(bytes.fromhex("".join(part[2] for part in own)), layout))
