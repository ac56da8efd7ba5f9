"""Predictions and labels as checked columns, and what a batch of them changes."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse
from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.sparse import ScoreRows, SparseScores
from streameval.accumulators.state import Rows
from streameval.pipeline.records import EventRecords, columns_of, records_of

ABSENT = -1
"""In place of a label or a decision."""

NO_SEGMENT = -2
"""For a prediction from before there were these segments."""

BASELINE_ARM, CANDIDATE_ARM = range(2)

ClassCodes = NDArray[np.signedinteger]
"""A row for each event: 0 or 1 for each label, or the number of one class."""

_SCORES = ("scores", "challenger_scores")
_BY_CLASS = ("labels", "decisions", "challenger_decisions", *_SCORES)
_BLANKS = {
    "labels": ABSENT,
    "decisions": ABSENT,
    "scores": np.nan,
    "challenger_decisions": ABSENT,
    "challenger_scores": np.nan,
    "arms": ABSENT,
    "weights": 1.0,
    "segments": NO_SEGMENT,
    "clear_ids": b"",
    "filtered": False,
}


@dataclass(frozen=True, eq=False)
class Events:
    """Predictions, labels, or predictions with their labels. A column that none has is None.

    Attributes
    ----------
    ids
        Equal just where the ids are: digests of 16 bytes, or numbers that hold for one join.
    times, label_times
        Microseconds from 1970, or NO_TIME. A label that waits for its prediction has both.
    places
        The order in which a monitor got its predictions, for those that share a time.
    segments
        Numbers from the `Encoder`, as multiclass labels and decisions are.
    scores
        A column for a binary task, or one for each label or class. NaN is a score not given.
        Multiclass scores may be sparse instead.
    challenger_decisions, challenger_scores
        The same for a second model.
    arms
        BASELINE_ARM or CANDIDATE_ARM, where some rows are compared with the others.
    clear_ids
        The ids as they were given, only where examples are kept.
    filtered
        Marks a prediction that a filter left out, of which a join holds just the id and the time,
        and a label that met only such a one.
    """

    size: int = 0
    ids: NDArray[Any] | None = None
    times: Ints | None = None
    label_times: Ints | None = None
    places: Ints | None = None
    weights: Floats | None = None
    segments: NDArray[np.integer] | None = None
    labels: ClassCodes | None = None
    decisions: ClassCodes | None = None
    scores: ScoreRows | None = None
    clear_ids: NDArray[np.bytes_] | None = None
    filtered: Bools | None = None
    challenger_decisions: ClassCodes | None = None
    challenger_scores: ScoreRows | None = None
    arms: NDArray[np.int8] | None = None

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, slice):
            cut = {name: column[rows] for name, column in self.columns().items()}
            return type(self)(len(range(self.size)[rows]), **cut)
        places = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        cut = {
            name: column[places] if isinstance(column, SparseScores) else column.take(places, 0)
            for name, column in self.columns().items()
        }
        return type(self)(len(places), **cut)

    def where(self, kept: Bools) -> Self:
        return self if kept.all() else self[kept]

    @cached_property
    def labelled(self) -> Bools:
        return np.zeros(self.size, np.bool_) if self.labels is None else self.labels[:, 0] != ABSENT

    @property
    def are_filtered(self) -> Bools:
        return np.zeros(self.size, np.bool_) if self.filtered is None else self.filtered

    @property
    def has_challenger(self) -> bool:
        return self.challenger_scores is not None or self.challenger_decisions is not None

    @property
    def dates(self) -> Ints:
        """The times of predictions, or of labels that are apart from them."""
        times = self.label_times if self.times is None else self.times
        return np.empty(0, np.int64) if times is None else times

    @property
    def latest(self) -> int | None:
        latest = int(self.dates.max(initial=NO_TIME))
        return None if latest == NO_TIME else latest

    @property
    def width(self) -> int:
        """About how many scores an event has, from the model that gives more. At least 1."""
        given = (each.size for each in (self.scores, self.challenger_scores) if each is not None)
        return max(round(max(given, default=0) / max(self.size, 1)), 1)

    def columns(self) -> dict[str, Any]:
        return {name: column for name in COLUMNS if (column := getattr(self, name)) is not None}

    def alike(self) -> Iterator[Self]:
        """In parts, in each of which all or none have scores, and all or none a decision."""
        if self.scores is not None and (unscored := sparse.are_unscored(self.scores)).any():
            yield from self[~unscored].alike()
            yield from replace(self[unscored], scores=None).alike()
        elif self.decisions is not None and (undecided := self.decisions[:, 0] == ABSENT).any():
            yield from self[~undecided].alike()
            yield from replace(self[undecided], decisions=None).alike()
        elif self.size:
            yield self

    def records(self) -> EventRecords:
        return records_of(self.columns(), self.size)

    def to_npy(self) -> bytes:
        """As `np.save` writes the records, which for a few spends its time on the header."""
        records = self.records()
        return b"".join([_npy_header(records.dtype, len(records)), records.data])

    @classmethod
    def of_records(cls, records: EventRecords) -> Self:
        columns, size = columns_of(records)
        return cls(size, **columns)


COLUMNS = tuple(field.name for field in fields(Events))[1:]


class Changes(NamedTuple):
    """What a batch of events does to a board."""

    predicted: Events = Events()  # new predictions, with any label that they have already
    added: Events = Events()  # earlier predictions, with the labels that have come for them
    reverted: Events = Events()  # those among them that had another label, with that one

    @property
    def counts(self) -> dict[str, int]:
        """By how much they raise those of a board."""
        predicted, added, reverted = self
        labelled = int(np.count_nonzero(predicted.labelled)) + len(added) - len(reverted)
        return {"accepted": len(predicted), "labelled": labelled}

    def without_ids(self) -> Self:
        """And without the dates of labels, which only a join needs too."""
        return type(self)(*(replace(events, ids=None, label_times=None) for events in self))

    def to_bytes(self) -> bytes:
        return b"".join(events.to_npy() for events in self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        file = io.BytesIO(data)
        return cls(*(Events.of_records(np.load(file)) for _ in cls()))


@lru_cache(1024)
def _npy_header(layout: np.dtype[np.void], size: int) -> bytes:
    described = {"descr": layout.descr, "fortran_order": False, "shape": (size,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), described)
    return file.getvalue()


def _pools_sparsely(parts: list[Events], name: str) -> bool:
    """Whether some of these scores are sparse, or are multiclass and would be mostly blanks."""
    given = [column for part in parts if (column := getattr(part, name)) is not None]
    if not given:
        return False
    if any(isinstance(column, SparseScores) for column in given):
        return True
    cells = sum(map(len, parts)) * max(column.shape[1] for column in given)
    if not sparse.is_wasteful(sum(column.size for column in given), cells):
        return False
    # In the other tasks, all these columns are dense and of one width.
    columns = [c for part in parts for each in _BY_CLASS if (c := getattr(part, each)) is not None]
    return len({None if isinstance(c, SparseScores) else c.shape[1] for c in columns}) > 1


def concatenated(parts: list[Events]) -> Events:
    """The parts end to end. It empties the list as it goes, so no dense column is held twice."""
    parts[:] = filter(len, reversed(parts))
    if len(parts) < 2:
        return parts.pop() if parts else Events()
    ragged: dict[str, Any] = {}
    for name in [name for name in _SCORES if _pools_sparsely(parts, name)]:
        ragged[name] = sparse.end_to_end(
            [len(part) if (own := getattr(part, name)) is None else own for part in parts[::-1]]
        )
    size, start, pool = sum(map(len, parts)), 0, {}
    for name in (name for name in COLUMNS if name not in ragged):
        if given := [column for part in parts if (column := getattr(part, name)) is not None]:
            shape = max(column.shape[1:] for column in given)
            pool[name] = np.empty((size, *shape), np.result_type(*{c.dtype for c in given}))
    del given
    while parts:
        part = parts.pop()
        rows = slice(start, start := start + len(part))
        for name, whole in pool.items():
            column = getattr(part, name)
            if column is not None and column.shape[1:] == whole.shape[1:]:
                whole[rows] = column
                continue
            whole[rows] = _BLANKS.get(name, NO_TIME)
            if column is not None:  # scores of fewer classes
                whole[rows, : column.shape[1]] = column
    return Events(size, **pool, **ragged)
