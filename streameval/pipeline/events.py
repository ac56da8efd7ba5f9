"""Predictions and labels as checked columns, and what a batch of them changes."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse
from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.features import BLANK, FeatureCodes
from streameval.accumulators.sparse import ScoreRows, SparseScores
from streameval.accumulators.state import Rows
from streameval.pipeline.records import EventRecords, columns_of, records_of
from streameval.roles import NUMBER_ROLES

ABSENT = -1
"""In place of a label or a decision."""

NO_SEGMENT = -2
"""For a prediction from before there were these segments."""

BASELINE_ARM, CANDIDATE_ARM = range(2)

ClassCodes = NDArray[np.signedinteger]
"""A row for each event: 0 or 1 for each label, or the number of one class."""

_FIRST_PARTS = 3  # of `Changes`
_OF_CHALLENGER = "challenger_"  # before the names of its columns
_SCORES = ("scores", f"{_OF_CHALLENGER}scores")
_NUMBERS = {f"{role}s": role for role in NUMBER_ROLES}  # by the names that they are stored under
_BY_CLASS = ("labels", "decisions", "scores")
_BLANKS = {
    "labels": ABSENT,
    "decisions": ABSENT,
    "scores": np.nan,
    "arms": ABSENT,
    "features": BLANK,
    "segments": NO_SEGMENT,
    "clear_ids": b"",
    "filtered": False,
    "waiting": False,
    "assumed": False,
} | {name: NUMBER_ROLES[role].blank for name, role in _NUMBERS.items()}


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
    numbers
        The columns of plain numbers, such as weights, by their roles.
    segments
        Numbers from the `Encoder`, as multiclass labels and decisions are.
    scores
        A column for a binary task, or one for each label or class. NaN is a score not given.
        Multiclass scores may be sparse instead.
    challenger
        A second model's scores and decisions, as events that have no other column.
    arms
        BASELINE_ARM or CANDIDATE_ARM, where some rows are compared with the others.
    features
        A column for each that the `Encoder` had by then.
    clear_ids
        The ids as they were given, only where examples are kept.
    filtered
        Marks a prediction that a filter left out, of which a join holds just the id and the time,
        and a label that met only such a one.
    waiting
        Marks a prediction that is not in the metrics yet, as its label may still be assumed.
    arrived, kept_since, assumed
        Of a prediction that a monitor holds: its clock when that came, when its grace began, and
        whether the label is the assumed one.
    """

    size: int = 0
    ids: NDArray[Any] | None = None
    times: Ints | None = None
    label_times: Ints | None = None
    places: Ints | None = None
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    segments: NDArray[np.integer] | None = None
    labels: ClassCodes | None = None
    decisions: ClassCodes | None = None
    scores: ScoreRows | None = None
    clear_ids: NDArray[np.bytes_] | None = None
    filtered: Bools | None = None
    arms: NDArray[np.int8] | None = None
    challenger: "Events | None" = None
    waiting: Bools | None = None
    arrived: Ints | None = None
    kept_since: Ints | None = None
    assumed: Bools | None = None
    features: FeatureCodes | None = None

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, slice):
            cut = {name: column[rows] for name, column in self.columns().items()}
            return self.of_columns(cut, len(range(self.size)[rows]))
        places = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        cut = {
            name: column[places] if isinstance(column, SparseScores) else column.take(places, 0)
            for name, column in self.columns().items()
        }
        return self.of_columns(cut, len(places))

    def where(self, kept: Bools) -> Self:
        return self if kept.all() else self[kept]

    @cached_property
    def labelled(self) -> Bools:
        return np.zeros(self.size, np.bool_) if self.labels is None else self.labels[:, 0] != ABSENT

    @property
    def are_filtered(self) -> Bools:
        return np.zeros(self.size, np.bool_) if self.filtered is None else self.filtered

    @property
    def are_waiting(self) -> Bools:
        return np.zeros(self.size, np.bool_) if self.waiting is None else self.waiting

    @property
    def weights(self) -> Floats | None:
        return self.numbers.get("weight")

    @property
    def has_challenger(self) -> bool:
        return self.challenger is not None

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
        """About how many scores an event has, from the model that gives more. At least 1.

        Two features take the room of a score.
        """
        own = 0 if self.scores is None else round(self.scores.size / max(self.size, 1))
        features = 0 if self.features is None else self.features.shape[1] // 2
        return features + max(own, 1 if self.challenger is None else self.challenger.width)

    def columns(self) -> dict[str, Any]:
        """Every column that is given, by the name that it is stored under."""
        columns = {name: each for name in _PLAIN if (each := getattr(self, name)) is not None}
        for role, numbers in self.numbers.items():
            columns[f"{role}s"] = numbers
        if self.challenger is not None:
            columns |= {_OF_CHALLENGER + name: c for name, c in self.challenger.columns().items()}
        return columns

    @classmethod
    def of_columns(cls, columns: Mapping[str, Any], size: int) -> Self:
        """The inverse of `columns`."""
        own, numbers, theirs = {}, {}, {}
        for name, column in columns.items():
            if name in _PLAIN:
                own[name] = column
            elif name in _NUMBERS:
                numbers[_NUMBERS[name]] = column
            else:
                theirs[name.removeprefix(_OF_CHALLENGER)] = column
        return cls(size, **own, numbers=numbers, challenger=cls(size, **theirs) if theirs else None)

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
        return b"".join(_npy_pieces(self))

    @classmethod
    def of_records(cls, records: EventRecords) -> Self:
        return cls.of_columns(*columns_of(records))


_PLAIN = [f.name for f in fields(Events) if f.name not in ("size", "numbers", "challenger")]


class Changes(NamedTuple):
    """What a batch of events does to a board."""

    predicted: Events = Events()  # new predictions, with any label that they have already
    added: Events = Events()  # earlier predictions, with the labels that have come for them
    reverted: Events = Events()  # those among them that had another label, with that one
    moved: Events = Events()  # earlier predictions whose `waiting` has changed, with the new mark

    @property
    def counts(self) -> dict[str, int]:
        """By how much they raise those of a board."""
        labelled = int(np.count_nonzero(self.predicted.labelled))
        labelled += len(self.added) - len(self.reverted)
        counts = {"accepted": len(self.predicted), "labelled": labelled}
        if any(events.waiting is not None for events in self) or len(self.moved):
            counts |= self._pending_counts()
        return counts

    def _pending_counts(self) -> dict[str, int]:
        predicted, added, reverted, moved = self
        steps = np.where(moved.are_waiting, 1, -1)
        labelled = np.count_nonzero(predicted.are_waiting & predicted.labelled)
        labelled += np.count_nonzero(added.are_waiting) - np.count_nonzero(reverted.are_waiting)
        return {
            "pending": int(np.count_nonzero(predicted.are_waiting) + steps.sum()),
            "pending_labelled": int(labelled + steps[moved.labelled].sum()),
        }

    def without_ids(self) -> Self:
        """And without the other columns that only a join needs."""
        unused: dict[str, Any] = dict.fromkeys(("ids", "arrived", "kept_since", "assumed"))
        return type(self)(*(replace(events, **unused) for events in self))

    def to_bytes(self) -> bytes:
        return b"".join([piece for events in self for piece in _npy_pieces(events)])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read as many parts as there are. Earlier releases wrote only the first three."""
        file, parts = io.BytesIO(data), list[Events]()
        while len(parts) < _FIRST_PARTS or file.tell() < len(data):
            parts.append(Events.of_records(np.load(file)))
        return cls(*parts)


def _npy_pieces(events: Events) -> tuple[bytes, memoryview]:
    """As `np.save` writes the records, which for a few spends its time on the header."""
    records = events.records()
    return _npy_header(records.dtype, len(records)), records.data


@lru_cache(1024)
def _npy_header(layout: np.dtype[np.void], size: int) -> bytes:
    described = {"descr": layout.descr, "fortran_order": False, "shape": (size,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), described)
    return file.getvalue()


def _pools_sparsely(tables: list[dict[str, Any]], name: str, size: int) -> bool:
    """Whether some of these scores are sparse, or are multiclass and would be mostly blanks."""
    given = [table[name] for table in tables if name in table]
    if not given:
        return False
    if any(isinstance(column, SparseScores) for column in given):
        return True
    cells = size * max(column.shape[1] for column in given)
    if not sparse.is_wasteful(sum(column.size for column in given), cells):
        return False
    # In the other tasks, all these columns are dense and of one width.
    columns = [c for table in tables for each, c in table.items() if each.endswith(_BY_CLASS)]
    return len({None if isinstance(c, SparseScores) else c.shape[1] for c in columns}) > 1


def concatenated(parts: list[Events]) -> Events:
    """The parts end to end. It empties the list as it goes, so no dense column is held twice."""
    parts[:] = filter(len, parts)
    if len(parts) < 2:
        return parts.pop() if parts else Events()
    sizes, tables = list(map(len, parts)), list(map(Events.columns, parts))
    parts.clear()
    size, start, pool, ragged = sum(sizes), 0, {}, {}
    for name in dict.fromkeys(name for table in tables for name in table):
        if name in _SCORES and _pools_sparsely(tables, name, size):
            ragged[name] = sparse.end_to_end(list(map(dict.get, tables, repeat(name), sizes)))
        else:
            pool[name] = _room_for([table[name] for table in tables if name in table], size)
    tables.reverse()
    for count in sizes:
        table, rows = tables.pop(), slice(start, start := start + count)
        for name, whole in pool.items():
            column = table.get(name)
            if column is not None and column.shape[1:] == whole.shape[1:]:
                whole[rows] = column
                continue
            whole[rows] = _BLANKS.get(name.removeprefix(_OF_CHALLENGER), NO_TIME)
            if column is not None:  # scores of fewer classes, or fewer features
                whole[rows, : column.shape[1]] = column
    return Events.of_columns(pool | ragged, size)


def _room_for(columns: list[NDArray[Any]], size: int) -> NDArray[Any]:
    shape = max(column.shape[1:] for column in columns)
    return np.empty((size, *shape), np.result_type(*{column.dtype for column in columns}))
