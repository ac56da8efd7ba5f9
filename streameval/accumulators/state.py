"""What all states have in common, which is all that a window or a board needs of them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, ClassVar, Self, TypeVar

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
    if column.flags.c_contiguous:
        return column.take(rows, 0)
    return column.T.take(rows, 1).T if column.flags.f_contiguous else column[rows]


class StateBatch:
    """Many samples for one kind of state. Each kind derives a frozen dataclass of its own.

    Its fields up to `weights` are columns with a row for each sample, and all but the first may be
    None. Any later field is shared by the rows. Decay sets the weights, so every batch has them.
    """

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]

    weights: Floats | None  # None for a weight of 1 throughout

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))

    def __getitem__(self, rows: Rows) -> Self:
        values, is_column = [], True
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            values.append(_cut(value, rows) if is_column else value)
            is_column = is_column and name != "weights"
        return type(self)(*values)

    def with_weight(self) -> Self:
        """Return the rows whose weight is not 0."""
        return self if self.weights is None or self.weights.all() else self[self.weights > 0]

    def listed(self, column: NDArray[np.generic] | None, default: object = None) -> list[Any]:
        return [default] * len(self) if column is None else column.tolist()


@dataclass(frozen=True, slots=True)
class Batch(StateBatch):
    """The samples of a task. Multiclass truths and decisions are positions in `names`."""

    truths: NDArray[Any]
    scores: ScoreRows | None  # only multiclass ones may be sparse
    decisions: NDArray[Any] | None
    weights: Floats | None
    names: Sequence[Hashable] = ()  # the classes of the score columns, then any others

    def __len__(self) -> int:
        return len(self.truths)

    def __getitem__(self, rows: Rows) -> Self:
        given = self.scores
        scores = given[rows] if isinstance(given, SparseScores) else _cut(given, rows)
        columns = scores, _cut(self.decisions, rows), _cut(self.weights, rows)
        return type(self)(_rows_of(self.truths, rows), *columns, self.names)

    @property
    def dense(self) -> NDArray[Any] | None:
        """The scores, for those who know that they are not sparse."""
        assert not isinstance(self.scores, SparseScores)
        return self.scores


class State(ABC):
    """Everything that is kept of a set of samples. A sample of weight 0 counts in `n` alone."""

    __slots__ = ("unit",)

    def __init__(self) -> None:
        self.unit = 1.0  # what a stored weight of 1 is worth now; less than 1 under decay

    @property
    @abstractmethod
    def n(self) -> int: ...

    @property
    def imprecise(self) -> bool:
        """Whether removals have left enough rounding that whoever can should rebuild it."""
        return False

    @abstractmethod
    def fresh(self, max_bins: int | None) -> Self:
        """An empty state for the same task, with sketches of that size."""

    @abstractmethod
    def add(self, sample: Sample) -> None: ...

    @abstractmethod
    def add_many(self, batch: Any) -> None:
        """Add the samples of the state's own kind of `StateBatch`."""

    def holds(self, sample: Sample) -> bool:
        """False if `sample` cannot have been added."""
        return True

    @abstractmethod
    def remove(self, sample: Sample) -> None:
        """Undo `add`, for a sample that the state `holds`."""

    @abstractmethod
    def absorb(self, other: Self, factor: float = 1.0) -> None:
        """Add the samples of `other`, with their weights times `factor`."""

    def samples_of(self, batch: Any) -> Iterable[Sample]:
        """Split a batch into samples. Unless a state says otherwise, they are its rows."""
        names = takewhile(lambda name: name != "weights", batch.__dataclass_fields__)
        columns = [batch.listed(getattr(batch, name)) for name in names]
        return zip(*columns, batch.listed(batch.weights, 1.0), strict=True)

    def restored_sample(self, fields: Sequence[Any]) -> Sample:
        """Rebuild a sample that was saved as a list. A task's state checks it again."""
        return tuple(fields)

    @abstractmethod
    def dump(self) -> Dump: ...

    @abstractmethod
    def restore(self, dump: Dump) -> None:
        """Fill an empty state. A malformed dump raises ValueError, TypeError or LookupError."""
