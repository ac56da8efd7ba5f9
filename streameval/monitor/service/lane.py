"""A short way for the rows of small requests that are like earlier ones.

To check a column costs the same for one row as for a hundred. But a row means the same whatever its
neighbours are. So one that differs from an accepted row only in a plain id, a plain score and its
time is the same record with those filled in. Any other row takes the checked route, and so each
refusal and its wording exist once.
"""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.checks import SECOND
from streameval.logs.bodies import BodyReader, BodyRow
from streameval.logs.values.arrays import from_values
from streameval.monitor.store.digests import digest
from streameval.pipeline.records import EventRecords

_PLAIN_ID = re.compile(r"[\w:-]+", re.ASCII)
_PLAIN_SCORE = re.compile(r"-?\d{1,9}(\.\d+)?([eE]-\d+)?", re.ASCII)
_FREE_ROLES = ("id", "score", "time")
_MOST_SHAPES, _MOST_RECORDS, _LONGEST_TEXT = 100, 20_000, 300


class _Shape(NamedTuple):
    """The keys of a row that hold the free roles, if any do; and those of all other roles."""

    id: str | None
    score: str | None
    time: str | None
    fixed: tuple[str, ...]
    records: dict[Hashable, EventRecords]  # one for each set of the fixed values


class RowLane:
    """For the rows of one reader, while segments keep their numbers."""

    def __init__(self, reader: BodyReader) -> None:
        self._reader = reader
        self._shapes: dict[tuple[str, ...], _Shape | None] = {}
        self._count = 0

    def learn(self, rows: Sequence[Any], records: EventRecords) -> None:
        """Note rows that were all accepted, with a record for each."""
        if self._count > _MOST_RECORDS or len(self._shapes) > _MOST_SHAPES:
            self._shapes, self._count = {}, 0
        for place, row in enumerate(rows):
            if sum(map(len, keys := tuple(row))) > _MOST_SHAPES * _LONGEST_TEXT:
                continue
            if keys not in self._shapes:
                self._shapes[keys] = self._shape_of(keys)
            if (shape := self._shapes[keys]) is None or not _is_plain(row, shape):
                continue
            values = tuple(map(row.get, shape.fixed))
            if all(map(_is_short, values)) and values not in shape.records:
                shape.records[values] = records[place : place + 1].copy()
                self._count += 1

    def records(self, rows: Sequence[BodyRow], wall: int, skew: int) -> EventRecords | None:
        """Return those of rows that arrive at `wall`, or None unless all are like known ones."""
        first = rows[0]
        if type(first) is not dict or (shape := self._shapes.get(keys := tuple(first))) is None:
            return None
        objects: Sequence[Any] = rows
        known = []
        for row in objects:
            if type(row) is not dict or tuple(row) != keys or not _is_plain(row, shape):
                return None
            try:
                known.append(shape.records[tuple(map(row.get, shape.fixed))])
            except (KeyError, TypeError):  # the latter for a list or an object
                return None
        layout = known[0].dtype
        if len(known) > 1 and any(each.dtype != layout for each in known):
            return None
        records = np.frombuffer(bytearray().join([each.tobytes() for each in known]), layout)
        fields = layout.names or ()
        if "ids" in fields:
            records["ids"] = [digest(row[shape.id].encode()) for row in objects]
        if shape.score is not None:
            records["scores"] = [[float(row[shape.score])] for row in objects]
        if shape.time is not None:
            seconds = self._reader.time_style.read(from_values([r[shape.time] for r in objects]))
            times = np.rint(seconds * SECOND)
            if not (times <= wall + skew).all():
                return None
            records["times" if "times" in fields else "label_times"] = times
        elif "times" in fields:
            records["times"] = wall
        return records

    def _shape_of(self, keys: Sequence[str]) -> _Shape | None:
        if (roles := self._reader.keys_by_role(keys)) is None:
            return None
        free = [roles.pop(role, []) for role in _FREE_ROLES]
        if any(len(each) > 1 for each in free):
            return None
        id_, score, time = (next(iter(each), None) for each in free)
        return _Shape(id_, score, time, tuple(key for each in roles.values() for key in each), {})


def _is_plain(row: dict[str, object], shape: _Shape) -> bool:
    """Whether the free values are such as no rule refuses or respells."""
    if shape.id is not None:
        id_ = row[shape.id]
        if type(id_) is not str or not _PLAIN_ID.fullmatch(id_) or canonical_text(id_) != id_:
            return False
    if shape.score is not None:
        score = row[shape.score]
        if type(score) is not str or not _PLAIN_SCORE.fullmatch(score):
            return False
    return shape.time is None or (type(row[shape.time]) is str and row[shape.time] != "")


def _is_short(value: object) -> bool:
    """Whether it is one value, and small enough to keep. A body's numbers are text."""
    return (
        value is None or type(value) is bool or (type(value) is str and len(value) < _LONGEST_TEXT)
    )
