"""Keep the alarms in a monitor's database, as a journal of what has changed in each.

An entry is a line of JSON and then 64-bit floats. For each alarm the JSON has its rule, its key,
its `dump`, and for each of its tables the shape, which rows are not all zeros, and how many columns
have changed. The floats are the places of those columns, and their values in those rows.
"""

import json
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.state import Dump
from streameval.evaluators.segment_keys import Key
from streameval.monitor.alerts.alarms import Alarm, Tabled
from streameval.monitor.store.database import Database, encoded

Name = tuple[str, Key | None]
"""An alarm's rule, and its key."""

_PREFIX = "alarms/"
_MOST_ENTRIES, _SPARE_BYTES = 1000, 1 << 18


class StoredAlarm(NamedTuple):
    dump: Dump
    tables: list[Floats]


def stored_alarms(database: Database) -> dict[Name, StoredAlarm]:
    """Read the journal. A malformed one raises ValueError, TypeError or LookupError."""
    alarms: dict[Name, StoredAlarm] = {}
    for name in database.names(f"{_PREFIX}*"):
        header, _, data = database.get(name).partition(b"\n")
        numbers, start = np.frombuffer(data, "<f8"), 0
        for rule, key, dump, layouts in json.loads(header)["alarms"]:
            known = rule, None if key is None else tuple(key)
            tables = [np.zeros(shape) for shape, _, _ in layouts]
            for table, old in zip(
                tables, alarms.get(known, StoredAlarm({}, [])).tables, strict=False
            ):
                table[:, : old.shape[1]] = old[:, : table.shape[1]]
            for table, (_, rows, size) in zip(tables, layouts, strict=True):
                block = numbers[start : (start := start + (1 + len(rows)) * size)]
                places, *values = block.reshape(1 + len(rows), size)
                table[:, places.astype(np.intp)] = 0
                table[np.ix_(rows, places.astype(np.intp))] = np.reshape(values, (len(rows), size))
            alarms[known] = StoredAlarm(dump, tables)
    return alarms


class Journal:
    """It is written anew at its first entry, and whenever it has grown to twice that size."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._saved: dict[Name, list[Tabled]] = {}
        self._entries = self._spare = 0

    @property
    def wants_all(self) -> bool:
        """Whether the next entry must have every alarm."""
        return self._spare <= 0 or self._entries >= _MOST_ENTRIES

    def write(self, alarms: Iterable[tuple[Name, Alarm]]) -> None:
        if is_whole := self.wants_all:
            self._database.drop(f"{_PREFIX}*")
            self._saved, self._entries = {}, 0
        header, blocks = [], []
        for name, alarm in alarms:
            parts, layouts = alarm.parts(), []
            for part, old in zip_longest(parts, self._saved.get(name, ())):
                table = part.table()
                places = _changed(table, None if old is None else old.table())
                rows = np.flatnonzero((changed := table[:, places]).any(1))
                layouts.append([table.shape, rows.tolist(), len(places)])
                blocks += [places, changed[rows].ravel()]
            header.append([*name, alarm.dump(), layouts])
            self._saved[name] = parts
        numbers = np.concatenate([np.empty(0), *blocks]).astype("<f8", copy=False)
        entry = b"\n".join([encoded({"alarms": header}).encode(), numbers.tobytes()])
        self._database.put(f"{_PREFIX}{self._entries:04}", entry)
        self._entries += 1
        self._spare = 2 * len(entry) + _SPARE_BYTES if is_whole else self._spare - len(entry)


def _changed(table: Floats, old: Floats | None) -> Ints:
    differs = np.ones(table.shape[1], np.bool_)
    if old is not None:
        shared = min(table.shape[1], old.shape[1])
        differs[:shared] = (table[:, :shared] != old[:, :shared]).any(0)
    return np.flatnonzero(differs)
