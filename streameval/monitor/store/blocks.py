"""Events in numbered rows, many of which share one value in the database.

Each statement moves many blocks. Otherwise a busy serving thread would make the writer wait its
turn for the interpreter at every one.
"""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Ints
from streameval.errors import StateError
from streameval.monitor.store.database import Database, encoded
from streameval.monitor.store.index import Keys, distinct
from streameval.pipeline.events import Events
from streameval.pipeline.join.holding import Held
from streameval.pipeline.records import EventRecords, event_starts

SLOT_BITS = 8
"""A row's number is its block's, and then its slot in that block."""

_AT_ONCE = 256  # blocks, whose records then stay in the processor's cache
_CHECKSUM = np.dtype("<u4")
_TAIL = 1 + _CHECKSUM.itemsize  # of a record: its slot, and its checksum
_PRIME = 16_777_619


class Stored(NamedTuple):
    """Records of one layout, as bytes. Their rows rise, but those of one event are the same."""

    layout: int
    rows: Ints
    data: NDArray[np.uint8]

    @property
    def keys(self) -> Keys:
        """Where they start with an id."""
        return self.data[:, :4].view("<u4")[:, 0]

    def at(self, chosen: Ints | Bools) -> "Stored":
        places = np.flatnonzero(chosen) if chosen.dtype == np.bool_ else chosen
        return Stored(self.layout, self.rows[places], self.data.take(places, 0))


class BlockTable:
    """A block's records have the columns that their batch had, in a numbered layout."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self.name = database, name

    def create(self) -> None:
        self._database.run(
            f"CREATE TABLE {self.name} (block INTEGER PRIMARY KEY, time INTEGER, "
            "layout INTEGER NOT NULL, records BLOB NOT NULL)"
        )
        self._database.put(f"layouts/{self.name}", b"[]")

    def numbers(self, clauses: str, *values: object) -> Ints:
        """Those of the blocks that the clauses of a query select."""
        query = f"SELECT group_concat(block) FROM (SELECT block FROM {self.name} {clauses})"
        return np.fromstring(self._database.run(query, *values) or "", np.int64, sep=",")

    def read(self, blocks: Ints) -> Iterator[Stored]:
        """Those of the blocks that exist, a few at a time."""
        for start in range(0, len(blocks), _AT_ONCE):
            try:
                yield from self._read(np.sort(blocks[start : start + _AT_ONCE]))
            except (IndexError, ValueError):
                raise self.changed() from None

    def write(self, records: Stored) -> None:
        """They take the place of all that their blocks held."""
        if not len(records.rows):
            return
        blocks, size = records.rows >> SLOT_BITS, records.data.shape[1]
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        columns = [blocks[starts], starts * size + 1, np.diff(starts, append=len(blocks)) * size]
        if (times := self.times(records)) is not None:
            columns.append(np.minimum.reduceat(times, starts))
        block, start, length, time = (f"json_extract(value, '$[{at}]')" for at in range(4))
        self._database.run(
            f"INSERT OR REPLACE INTO {self.name} SELECT {block}, {time}, ?, "
            f"substr(?, {start}, {length}) FROM json_each(?)",
            records.layout,
            records.data.data,
            encoded(np.transpose(columns).tolist()),
        )

    def update(self, given: Stored) -> None:
        """Add records to blocks of the same layout, in place of any in their rows."""
        blocks = given.rows >> SLOT_BITS
        untouched = np.ones(len(blocks), np.bool_)
        for old in self.read(distinct(blocks)):
            first, last = old.rows[[0, -1]] >> SLOT_BITS
            own = slice(*blocks.searchsorted([first, last + 1]))
            untouched[own], rows = False, np.concatenate([old.rows, given.rows[own]])
            order = rows.argsort(kind="stable")
            both = Stored(given.layout, rows, np.concatenate([old.data, given.data[own]]))
            self.write(both.at(order[np.diff(rows[order], append=-1) != 0]))
        self.write(given.at(untouched))

    def drop(self, rows: Ints) -> None:
        """Of sorted rows."""
        for old in self.read(distinct(rows >> SLOT_BITS)):
            self._database.run(
                f"DELETE FROM {self.name} WHERE block IN (SELECT value FROM json_each(?))",
                encoded(distinct(old.rows >> SLOT_BITS).tolist()),
            )
            self.write(old.at(~among(old.rows, rows)))

    def packed(self, rows: Ints, fields: EventRecords) -> Stored:
        """With a row for each record."""
        if fields.dtype not in self._layouts:
            self._layouts.append(fields.dtype)
            layouts = encoded([layout.descr for layout in self._layouts])
            self._database.put(f"layouts/{self.name}", layouts.encode())
        data = np.empty((len(rows), fields.itemsize + _TAIL), np.uint8)
        data[:, :-_TAIL] = fields.view(np.uint8).reshape(len(rows), -1)
        data[:, -_TAIL] = rows & (1 << SLOT_BITS) - 1
        layout = self._layouts.index(fields.dtype)
        _stored_checksums(data)[:] = _checksums(data, layout + (rows >> SLOT_BITS))
        return Stored(layout, rows, data)

    def unpacked(self, records: Stored) -> Held:
        layout, rows, data = records
        if not are_whole(data, layout + (rows >> SLOT_BITS)):
            raise self.changed()
        return Held(rows[self.firsts(records)], Events.of_records(self._fields(records)))

    def firsts(self, records: Stored) -> Ints | slice:
        """Selects the first record of each event."""
        starts = event_starts(self._fields(records))
        return slice(None) if starts is None else starts[:-1]

    def times(self, records: Stored) -> Ints | None:
        """Those by which the events age."""
        fields = self._fields(records)
        names = fields.dtype.names or ()
        return next((fields[name] for name in ("kept_since", "times") if name in names), None)

    def changed(self) -> StateError:
        return self._database.damaged(f"one of its waiting {self.name.split('_')[0]} is changed")

    @cached_property
    def _layouts(self) -> list[np.dtype[np.void]]:
        return layouts_of(self._database, self.name)

    def _fields(self, records: Stored) -> EventRecords:
        return records.data[:, :-_TAIL].view(self._layouts[records.layout])[:, 0]

    def _read(self, wanted: Ints) -> Iterator[Stored]:
        *numbers, found = self._database.rows(
            "SELECT group_concat(block), group_concat(layout), "
            "group_concat(length(CAST(records AS BLOB))), "
            "CAST(group_concat(records, '') AS BLOB) "
            f"FROM json_each(?) AS given CROSS JOIN {self.name} ON block = given.value",
            encoded(wanted.tolist()),
        )[0]
        if found is None:
            return
        data = np.frombuffer(found, np.uint8)
        blocks, layouts, lengths = (np.fromstring(text, np.int64, sep=",") for text in numbers)
        for layout in set(layouts.tolist()):
            own, size = layouts == layout, self._layouts[layout].itemsize + _TAIL
            part = (data if own.all() else data[np.repeat(own, lengths)]).reshape(-1, size)
            rows = np.repeat(blocks[own] << SLOT_BITS, lengths[own] // size) | part[:, -_TAIL]
            yield Stored(layout, rows, part)


def among(values: NDArray[np.integer], others: NDArray[np.integer]) -> Bools:
    """Whether each value is one of the sorted others."""
    found: Bools = others.take(others.searchsorted(values), mode="clip") == values
    return found


def layouts_of(database: Database, table: str) -> list[np.dtype[np.void]]:
    stored = json.loads(database.get(f"layouts/{table}"))
    return [np.lib.format.descr_to_dtype(fields) for fields in stored]


def are_whole(data: NDArray[np.uint8], salts: Ints) -> bool:
    """Whether each row of bytes ends in its checksum."""
    return bool((_checksums(data, salts) == _stored_checksums(data)).all())


def _checksums(data: NDArray[np.uint8], salts: Ints) -> NDArray[np.uint32]:
    """A polynomial of a salt and a row's bytes. The prime is odd, so any one change shows."""
    body = data[:, : -_CHECKSUM.itemsize]
    powers = np.full(body.shape[1], _PRIME, _CHECKSUM).cumprod(dtype=_CHECKSUM)
    sums: NDArray[np.uint32] = np.einsum("ij,j->i", body, powers, dtype=_CHECKSUM)
    return sums + salts.astype(np.uint32)


def _stored_checksums(data: NDArray[np.uint8]) -> NDArray[np.uint32]:
    return data[:, -_CHECKSUM.itemsize :].view(_CHECKSUM)[:, 0]
