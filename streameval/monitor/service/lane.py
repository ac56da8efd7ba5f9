"""A short way for the rows of small requests that are like earlier ones.

To check a column costs the same for one row as for a hundred. But a row means the same whatever its
neighbours are. So one that differs from an accepted row only in a plain id, plain scores and its
time is the same record with those filled in. Any other row takes the checked route, and so each
refusal and its wording exist once.
"""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.checks import SECOND
from streameval.accumulators.sparse import SparseScores
from streameval.logs.bodies import BodyReader
from streameval.logs.values.arrays import from_values
from streameval.monitor.store.digests import digest
from streameval.pipeline.events import Events
from streameval.pipeline.records import EventRecords

_PLAIN_ID = re.compile(r"[\w:-]+", re.ASCII)
_PLAIN_SCORE = re.compile(r"-?\d{1,9}(\.\d+)?([eE]-\d+)?", re.ASCII)
_SINGLE_TYPES = frozenset({str, bool, type(None)})  # a body's numbers are text
_MOST_SHAPES, _MOST_RECORDS, _LONGEST_TEXT = 100, 20_000, 300
_MOST_KEYS = 100  # of a row, or of its scores

_Likeness = tuple[tuple[Hashable, ...], tuple[Hashable, ...]]
"""A row's values for the roles that are fixed, and the names of its scores."""


class _Template(NamedTuple):
    """An accepted row's record, and the place there of each score that the row gave."""

    data: bytes
    layout: np.dtype[np.void]
    places: list[int]


class _Shape(NamedTuple):
    """The keys of a row that hold its id, its time and its scores; and those of all other roles."""

    id: str | None
    time: str | None
    scores: list[str]
    fixed: list[str]
    templates: dict[_Likeness, _Template]


class RowLane:
    """For the rows of one reader, while no class is added and segments keep their numbers.

    Scores are plain within [0, 1], where they make no demand of other rows; or if the task
    `is_binary`, anywhere.
    """

    def __init__(self, reader: BodyReader, *, is_binary: bool) -> None:
        self._reader, self._is_binary = reader, is_binary
        self._shapes: dict[tuple[str, ...], _Shape | None] = {}
        self._count = 0

    def learn(self, rows: Sequence[Any], events: Events) -> None:
        """Note rows that were all accepted as these events."""
        if any(isinstance(column, SparseScores) for column in events.columns().values()):
            return
        if self._count > _MOST_RECORDS or len(self._shapes) > _MOST_SHAPES:
            self._shapes, self._count = {}, 0
        for row, record in zip(rows, events.records(), strict=True):
            if (keys := tuple(row)) not in self._shapes and _are_short(keys):
                self._shapes[keys] = self._shape_of(keys)
            if (shape := self._shapes.get(keys)) is None or not (found := self._split(row, shape)):
                continue
            (values, names), scores = found
            stored = [] if events.scores is None else record["scores"].tolist()
            are_told_apart = len({*scores}) == len(scores) and all(
                stored.count(score) == 1 for score in scores
            )
            if are_told_apart and _are_short(values) and _are_short(names):
                places = list(map(stored.index, scores))
                self._count += found[0] not in shape.templates
                shape.templates[found[0]] = _Template(record.tobytes(), record.dtype, places)

    def records(self, rows: Sequence[Any], wall: int, skew: int) -> EventRecords | None:
        """Return those of rows that arrive at `wall`, or None unless all are like known ones."""
        if type(rows[0]) is not dict or not (shape := self._shapes.get(keys := tuple(rows[0]))):
            return None
        known, given = [], []
        for row in rows:
            if type(row) is not dict or tuple(row) != keys:
                return None
            if not (found := self._split(row, shape)) or found[0] not in shape.templates:
                return None
            known.append(shape.templates[found[0]])
            given.append(found[1])
        layout = known[0].layout
        if len(known) > 1 and any(each.layout != layout for each in known):
            return None
        records = np.frombuffer(bytearray().join([each.data for each in known]), layout)
        fields = layout.names or ()
        if "ids" in fields:
            records["ids"] = [digest(row[shape.id].encode()) for row in rows]
        if shape.scores:
            column = records["scores"]
            for number, (template, scores) in enumerate(zip(known, given, strict=True)):
                for place, score in zip(template.places, scores, strict=True):
                    column[number, place] = score
        if shape.time is not None:
            seconds = self._reader.time_style.read(from_values([row[shape.time] for row in rows]))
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
        ids, times, scores = (roles.pop(role, []) for role in ("id", "time", "score"))
        fixed = [key for each in roles.values() for key in each]
        return _Shape(next(iter(ids), None), next(iter(times), None), scores, fixed, {})

    def _split(self, row: dict[str, Any], shape: _Shape) -> tuple[_Likeness, list[float]] | None:
        """Return what like rows share, and the scores; or None if a rule may bear on the rest."""
        if shape.id is not None:
            id_ = row[shape.id]
            if type(id_) is not str or not _PLAIN_ID.fullmatch(id_) or canonical_text(id_) != id_:
                return None
        if shape.time is not None and not (type(time := row[shape.time]) is str and time):
            return None
        texts: list[Any] = [row[key] for key in shape.scores]
        names: tuple[Hashable, ...] = ()
        if len(texts) == 1 and type(texts[0]) is dict:
            names, texts = tuple(texts[0]), list(texts[0].values())
        elif len(texts) == 1 and type(texts[0]) is list:
            if sum(type(value) is list for value in row.values()) > 1:  # it may name the scores
                return None
            names, texts = (None,) * len(texts[0]), texts[0]
        if not all(type(text) is str and _PLAIN_SCORE.fullmatch(text) for text in texts):
            return None
        scores, values = list(map(float, texts)), tuple(map(row.get, shape.fixed))
        if not (self._is_binary or all(0 <= score <= 1 for score in scores)):
            return None
        if (shape.scores and not scores) or not _SINGLE_TYPES.issuperset(map(type, values)):
            return None
        return (values, names), scores


def _are_short(values: Sequence[object]) -> bool:
    """Whether they are small enough to keep."""
    return len(values) <= _MOST_KEYS and all(len(str(each)) <= _LONGEST_TEXT for each in values)
