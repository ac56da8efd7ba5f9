"""The events that wait, by id.

They lie in blocks in the order of their arrival, so a commit writes little besides its own events.
Their labels come later, and have blocks of their own, so that the rest is written once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import NO_TIME
from streameval.monitor.store.blocks import SLOT_BITS, BlockTable, Stored, among
from streameval.monitor.store.database import Database
from streameval.monitor.store.index import KeyFilter, KeyIndex, Keys, distinct
from streameval.pipeline.events import ABSENT, Events, concatenated
from streameval.pipeline.join.holding import Held, Holding
from streameval.pipeline.records import event_starts

WAITING, KEPT = ("predictions", "labels"), ("predictions_kept", "labels_kept")
TABLES = (*WAITING, *KEPT)

_BLOCK_BYTES = 4000  # two fill a page
_ASSUMED = NO_TIME + 1  # in place of a label's date
_PRIME = 16_777_619
_SCANNED = 1024  # blocks at a time
_WRITTEN = 1 << 16  # scores at a time, as their records are copied several times on the way


class WaitingTable:
    """The join's `Store`. One that is not new must `load` first."""

    def __init__(self, database: Database, table: str) -> None:
        self._database, self._table = database, table
        self._events = BlockTable(database, table)
        self._labels = BlockTable(database, f"{table}_labels")
        self._index, self._next_block = KeyIndex(database.folder), 0

    def create(self, *, expires: bool) -> None:
        self._events.create()
        self._labels.create()
        self.set_expiring(expires)

    def set_expiring(self, expires: bool) -> None:
        index = f"{self._table}_by_time"
        create = f"CREATE INDEX IF NOT EXISTS {index} ON {self._table} (time)"
        self._database.run(create if expires else f"DROP INDEX IF EXISTS {index}")

    def load(self) -> None:
        for records in self._verified():
            self._note(records)

    def verify(self) -> None:
        if self._table in WAITING or self._database.format >= 4:  # the first that has a grace
            for _ in self._verified():
                pass

    def close(self) -> None:
        self._index.close()

    def clear(self) -> None:
        for table in (self._events, self._labels):
            self._database.run(f"DELETE FROM {table.name}")
        self._index.close()
        self._index = KeyIndex(self._database.folder)

    def put(self, events: Events) -> None:
        step = 1 + _WRITTEN // events.width
        for start in range(0, len(events), step):
            self._append(events[start : start + step])

    def _append(self, events: Events) -> None:
        bare = replace(events, labels=None, label_times=None, assumed=None).records()
        starts = event_starts(bare)
        slots = min(max(_BLOCK_BYTES // (bare.itemsize + 5), 1), 1 << SLOT_BITS)
        blocks, places = np.divmod(np.arange(len(events)) if starts is None else starts[:-1], slots)
        rows = (blocks + self._next_block) << SLOT_BITS | places
        # All the records of an event are in its row, so they are found and dropped together.
        records = self._events.packed(
            rows if starts is None else rows.repeat(np.diff(starts)), bare
        )
        self._events.write(records)
        self._note(records)
        if (labelled := events.labelled).any():
            self._labels.write(self._packed_labels(rows[labelled], events.where(labelled)))

    def replace(self, held: Held) -> None:
        if len(held.rows):
            self._labels.update(self._packed_labels(*held))

    def find(self, wanted: Events) -> Held:
        if wanted.ids is None or not len(self._index):
            return _together([])
        keys, blocks = self._index.find(_keys_of(wanted.ids))
        if not len(blocks):
            return _together([])
        sieve, parts = KeyFilter(keys), []
        for records in self._events.read(blocks):
            parts.append(self._events.unpacked(records.at(sieve.places_in(records.keys))))
        return self._with_labels(_together(parts))

    def search(self, ids: NDArray[np.void]) -> Iterator[Events]:
        """Yield what `find` would, without a `load`, from a pass over all the blocks."""
        sieve = KeyFilter(_keys_of(ids))
        for records in _all_of(self._events):
            if len(places := sieve.places_in(records.keys)):
                yield self._with_labels(self._events.unpacked(records.at(places))).events

    def older_than(self, time: int, limit: int) -> Held:
        blocks = self._events.numbers("WHERE time < ? ORDER BY time LIMIT ?", time, limit)
        parts = []
        for records in self._events.read(blocks):
            parts.append(self._events.unpacked(records.at(self._times(records) < time)))
            if sum(len(part.rows) for part in parts) >= limit:
                break
        rows, events = self._with_labels(_together(parts))
        ages = events.dates if events.kept_since is None else events.kept_since
        oldest = ages.argsort(kind="stable")[:limit]
        return Held(rows[oldest], events[oldest])

    def scan(self, before: int | None = None) -> Iterator[Held]:
        for blocks in _all_blocks(self._events, before):
            parts = map(self._events.unpacked, self._events.read(blocks))
            yield self._with_labels(_together(list(parts)))

    def drop(self, rows: Ints) -> None:
        if len(rows := np.sort(rows)):
            self._events.drop(rows)
            self._labels.drop(rows)
            oldest = self._events.numbers("ORDER BY block LIMIT 1").min(initial=self._next_block)
            self._index.note_gone(len(rows), int(oldest))

    def _note(self, records: Stored) -> None:
        firsts = self._events.firsts(records)
        self._index.add(records.keys[firsts], blocks := records.rows[firsts] >> SLOT_BITS)
        self._next_block = max(self._next_block, int(blocks[-1]) + 1)

    def _times(self, records: Stored) -> Ints:
        if (times := self._events.times(records)) is None:
            raise self._events.changed()
        return times

    def _packed_labels(self, rows: Ints, events: Events) -> Stored:
        """Always in the same layout."""
        assert events.labels is not None
        dates = np.full(len(rows), NO_TIME) if events.label_times is None else events.label_times
        if events.assumed is not None:
            dates = np.where(events.assumed, _ASSUMED, dates)
        labels = Events(len(rows), label_times=dates, labels=events.labels.astype(np.int16))
        return self._labels.packed(rows, labels.records())

    def _with_labels(self, held: Held) -> Held:
        rows, events = held
        stored = self._labels.read(distinct(rows >> SLOT_BITS))
        found, given = _together([self._labels.unpacked(s.at(among(s.rows, rows))) for s in stored])
        if given.labels is None:
            return held
        labels = np.full((len(rows), given.labels.shape[1]), ABSENT, np.int16)
        dates, places = np.full(len(rows), NO_TIME), rows.searchsorted(found)
        labels[places], dates[places] = given.labels, given.dates
        if (assumed := dates == _ASSUMED).any():
            dates[assumed], events = NO_TIME, replace(events, assumed=assumed)
        return Held(rows, replace(events, labels=labels, label_times=dates))

    def _verified(self) -> Iterator[Stored]:
        """Check every record, and that the times which find their blocks agree with them.

        Sums are compared, which any one changed byte alters. That takes one pass in order over the
        index, where SQLite's own check would look every block up in it.
        """
        for records in _all_of(self._labels):
            self._labels.unpacked(records)
        expected = np.zeros(2, np.int64)
        for records in _all_of(self._events):
            self._events.unpacked(records)
            blocks = records.rows >> SLOT_BITS
            starts = np.flatnonzero(np.diff(blocks, prepend=-1))
            earliest = np.minimum.reduceat(self._times(records), starts)
            expected += np.fmod([blocks[starts], earliest], _PRIME).sum(axis=1)
            yield records
        indexes = [name for _, name, *_ in self._database.rows(f"PRAGMA index_list({self._table})")]
        sums = ", ".join(f"coalesce(sum({column} % {_PRIME}), 0)" for column in ("block", "time"))
        for source in ("NOT INDEXED", *(f"INDEXED BY {name}" for name in indexes)):
            if self._database.rows(f"SELECT {sums} FROM {self._table} {source}") != [(*expected,)]:
                raise self._events.changed()


def holdings(tables: Sequence[WaitingTable]) -> tuple[Holding, Holding]:
    """Those of the predictions and of the early labels, from a table for each of the `TABLES`."""
    predictions, labels, kept_predictions, kept_labels = tables
    return Holding(predictions, kept_predictions), Holding(labels, kept_labels)


def _keys_of(ids: NDArray[np.void]) -> Keys:
    return np.ascontiguousarray(ids).view("<u4")[::4]


def _all_of(table: BlockTable) -> Iterator[Stored]:
    for blocks in _all_blocks(table):
        yield from table.read(blocks)


def _all_blocks(table: BlockTable, before: int | None = None) -> Iterator[Ints]:
    """Their numbers, some at a time; or only of those with an event older than `before`."""
    clauses = "WHERE block > ? AND coalesce(+time < ?, TRUE) ORDER BY block LIMIT ?"
    last = int(np.iinfo(np.int64).min)
    while len(blocks := table.numbers(clauses, last, before, _SCANNED)):
        yield blocks
        last = int(blocks.max())


def _together(parts: list[Held]) -> Held:
    """In the order of their rows."""
    if not parts:
        return Held(np.empty(0, np.int64), Events())
    rows = np.concatenate([np.empty(0, np.int64), *(part.rows for part in parts)])
    events = concatenated([part.events for part in parts])
    if (rows[1:] > rows[:-1]).all():
        return Held(rows, events)
    return Held(rows[order := rows.argsort(kind="stable")], events[order])
