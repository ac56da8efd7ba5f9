"""What the states of the three tasks have in common, which is all that a window needs of them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.sparse import ScoreRows, SparseScores

Sample = tuple[Any, ...]
"""One checked sample. Its layout is its task's own, but the weight is always last."""

Dump = dict[str, Any]
"""Contents as plain data: JSON's types, and tables of bins."""

G = TypeVar("G", bound=np.generic)
Rows = slice | NDArray[np.intp] | Bools


def _cut(column: NDArray[G] | None, rows: Rows) -> NDArray[G] | None:
    return None if column is None else _rows_of(column, rows)


def _rows_of(column: NDArray[G], rows: Rows) -> NDArray[G]:
    if isinstance(rows, slice) or rows.dtype == np.bool_:
        return column[rows]
    # `take` is quicker, but would first copy all of an array that is not in rows.
    return column.take(rows, 0) if column.flags.c_contiguous else column[rows]


@dataclass(frozen=True, slots=True)
class Batch:
    """Checked samples, a row each. Multiclass truths and decisions are positions in `names`."""

    truths: NDArray[Any]
    scores: ScoreRows | None  # only multiclass ones may be sparse
    decisions: NDArray[Any] | None
    weights: Floats | None  # None for a weight of 1 throughout
    names: Sequence[Hashable] = ()  # the classes of the score columns, then any others

    def __len__(self) -> int:
        return len(self.truths)

    def __getitem__(self, rows: Rows) -> "Batch":
        given = self.scores
        scores = given[rows] if isinstance(given, SparseScores) else _cut(given, rows)
        columns = scores, _cut(self.decisions, rows), _cut(self.weights, rows)
        return Batch(_rows_of(self.truths, rows), *columns, self.names)

    @property
    def dense(self) -> NDArray[Any] | None:
        """The scores, for those who know that they are not sparse."""
        assert not isinstance(self.scores, SparseScores)
        return self.scores

    def with_weight(self) -> "Batch":
        """The rows whose weight is not 0."""
        return self if self.weights is None or self.weights.all() else self[self.weights > 0]

    def listed(self, column: NDArray[np.generic] | None, default: object = None) -> list[Any]:
        return [default] * len(self) if column is None else column.tolist()


class State(ABC):
    """Everything that is kept of a set of samples. A sample of weight 0 counts in `n` alone."""

    __slots__ = ("unit",)

    def __init__(self) -> None:
        self.unit = 1.0  # what a stored weight of 1 is worth now; less than 1 under decay

    @property
    @abstractmethod
    def n(self) -> int: ...

    @property
    @abstractmethod
    def imprecise(self) -> bool:
        """Whether removals have left enough rounding that whoever can should rebuild it."""

    @abstractmethod
    def fresh(self, max_bins: int | None) -> Self:
        """An empty state for the same task, with sketches of that size."""

    @abstractmethod
    def add(self, sample: Sample) -> None: ...

    @abstractmethod
    def add_many(self, batch: Batch) -> None: ...

    @abstractmethod
    def holds(self, sample: Sample) -> bool:
        """False if `sample` cannot have been added."""

    @abstractmethod
    def remove(self, sample: Sample) -> None:
        """Undo `add`, for a sample that the state `holds`."""

    @abstractmethod
    def absorb(self, other: Self, factor: float = 1.0) -> None:
        """Add the samples of `other`, with their weights times `factor`."""

    def samples_of(self, batch: Batch) -> Iterable[Sample]:
        fields = map(batch.listed, (batch.truths, batch.dense, batch.decisions))
        return zip(*fields, batch.listed(batch.weights, 1.0), strict=True)

    @abstractmethod
    def restored_sample(self, fields: Sequence[Any]) -> Sample:
        """A sample that was saved as a list, checked again."""

    @abstractmethod
    def dump(self) -> Dump: ...

    @abstractmethod
    def restore(self, dump: Dump) -> None:
        """Fill an empty state. A malformed dump raises ValueError, TypeError or LookupError."""
