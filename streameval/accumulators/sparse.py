"""Multiclass scores in either of two forms, so that their memory follows the scores given.

Dense scores are floats, with a column for each class. Sparse scores are those that were given, end
to end. Both have a length and give rows by index, so whatever only cuts need not know which it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats, Ints

_Places = NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class SparseScores:
    """Row `i` has the `values` from `starts[i]` to `starts[i + 1]`, for the classes in `places`.

    >>> scores = as_sparse(np.array([[0.5, np.nan, 0.25], [np.nan, 1, np.nan]]))[np.array([1, 0])]
    >>> scores.starts.tolist(), scores.places.tolist(), scores.values.tolist()
    ([0, 1, 3], [1, 0, 2], [1.0, 0.5, 0.25])
    """

    starts: Ints
    places: NDArray[np.int16]
    values: Floats

    ndim: ClassVar[int] = 2

    @classmethod
    def of_counts(cls, counts: _Places, places: _Places, values: Floats) -> Self:
        return cls(starts_of(counts), places.astype(np.int16, copy=False), values)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | _Places | Bools) -> Self:
        """A slice has no step."""
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self))
            starts = self.starts[first : max(first, stop) + 1]
            own = slice(starts[0], starts[-1])
            return type(self)(starts - starts[0], self.places[own], self.values[own])
        firsts = self.starts[:-1][rows]
        taken = ranges(firsts, counts := self.starts[1:][rows] - firsts)
        return self.of_counts(counts, self.places.take(taken), self.values.take(taken))

    @property
    def counts(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def rows(self) -> Ints:
        """That of each value."""
        return np.arange(len(self)).repeat(self.counts)

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.places.nbytes + self.values.nbytes


ScoreRows = NDArray[Any] | SparseScores


def starts_of(counts: _Places) -> Ints:
    """Where runs of these lengths start, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def ranges(firsts: Ints, counts: Ints) -> Ints:
    """So many numbers from each of the `firsts`, end to end."""
    numbers: Ints = (firsts + counts - counts.cumsum()).repeat(counts)
    numbers += np.arange(len(numbers))
    return numbers


def of_entries(rows: _Places, places: _Places, values: Floats, length: int) -> SparseScores:
    """For `length` samples, from the row and the class of each value."""
    counts, order = np.bincount(rows, minlength=length), np.argsort(rows, kind="stable")
    return SparseScores.of_counts(counts, places[order], values[order])


def compact(rows: _Places, places: _Places, values: Floats, shape: tuple[int, int]) -> ScoreRows:
    """Dense if there is a value for each cell of `shape`, or else sparse. No cell may have two."""
    if len(values) < shape[0] * shape[1]:
        return of_entries(rows, places, values, shape[0])
    scores = np.empty(shape)
    scores[rows, places] = values
    return scores


def is_wasteful(given: int, cells: int) -> bool:
    """Whether so many scores leave most of a matrix empty. Short of that, its speed is worth it."""
    return 2 * given < cells


def as_sparse(scores: ScoreRows) -> SparseScores:
    """Among dense scores, NaN is one that was not given."""
    if isinstance(scores, SparseScores):
        return scores
    given = ~np.isnan(scores)
    places = np.broadcast_to(np.arange(scores.shape[1], dtype=np.int16), scores.shape)
    return SparseScores.of_counts(given.sum(1), places[given], scores[given])


def as_dense(scores: ScoreRows, width: int) -> Floats:
    """With 0 for a class that a sample does not name. Dense scores keep their own width."""
    if not isinstance(scores, SparseScores):
        return scores
    matrix = np.zeros((len(scores), width))
    matrix[scores.rows, scores.places] = scores.values
    return matrix


def end_to_end(parts: Sequence[ScoreRows | int]) -> SparseScores:
    """A number stands for so many rows without scores."""
    each = [as_sparse(np.empty((part, 0)) if isinstance(part, int) else part) for part in parts]
    columns = zip(*((part.counts, part.places, part.values) for part in each), strict=True)
    return SparseScores.of_counts(*map(np.concatenate, columns))


def values_of(scores: ScoreRows) -> Floats:
    return scores.values if isinstance(scores, SparseScores) else scores


def are_of(scores: ScoreRows, codes: _Places) -> Bools:
    """Which of `values_of` are for their sample's own class among `codes`."""
    if isinstance(scores, SparseScores):
        return np.asarray(codes[scores.rows] == scores.places)
    return np.asarray(codes[:, None] == np.arange(scores.shape[1]))


def by_row(reduction: np.ufunc, scores: ScoreRows, terms: NDArray[Any]) -> NDArray[Any]:
    """Reduce a term for each of `values_of` to one for each sample. All must have a score."""
    if isinstance(scores, SparseScores):
        return reduction.reduceat(terms, scores.starts[:-1])
    return np.asarray(reduction.reduce(terms, 1))


def are_unscored(scores: ScoreRows) -> Bools:
    if isinstance(scores, SparseScores):
        return np.asarray(scores.counts == 0)
    return np.asarray(np.isnan(scores).all(1))


def only(scores: ScoreRows, kept: Bools, blank: float) -> ScoreRows:
    """With none in the other rows, or `blank` if the scores are dense."""
    if isinstance(scores, SparseScores):
        return replace(scores[kept], starts=starts_of(scores.counts * kept))
    return np.where(kept, scores.T, blank).T


def renumbered(scores: ScoreRows, places: Sequence[int]) -> ScoreRows:
    """Class `i` becomes `places[i]`. Any columns that this adds to dense scores are NaN."""
    if isinstance(scores, SparseScores) or is_wasteful(len(places), max(places) + 1):
        scores = as_sparse(scores)
        return replace(scores, places=np.array(places, np.int16)[scores.places])
    matrix = np.full((len(scores), max(places) + 1), np.nan)
    matrix[:, places] = scores
    return matrix


def of_classes(scores: ScoreRows, codes: _Places, unnamed: float = 0.0) -> Floats:
    """Each sample's score for one class: its own among `codes`."""
    if isinstance(scores, SparseScores):
        found, own = np.flatnonzero(are_of(scores, codes)), np.full(len(scores), unnamed)
        own[scores.rows[found]] = scores.values[found]
        return own
    is_named = codes < scores.shape[1]
    return np.where(is_named, scores[np.arange(len(scores)), codes * is_named], unnamed)
