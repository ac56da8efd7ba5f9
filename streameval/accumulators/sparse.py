"""Multiclass scores in either of two forms, so that their memory follows the scores given.

Dense scores are floats, with a column for each class. Sparse scores are a row of ENTRY for each
sample, as wide as the sample that names most classes, and filled up with GAP. Both are arrays with
a row for each sample, so whatever only cuts, moves or stores rows need not know which it has.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats

ENTRY = np.dtype([("place", "<i2"), ("score", "<f8")])
NO_PLACE = -2  # no code of a class, nor that of a missing label
GAP = np.array((NO_PLACE, 0.0), ENTRY)

ScoreRows = NDArray[Any]
"""Floats, or sparse scores."""

_Places = NDArray[np.integer]


def is_sparse(scores: ScoreRows) -> bool:
    return scores.dtype.names is not None


def of_entries(rows: _Places, places: _Places, values: Floats, length: int) -> ScoreRows:
    """Sparse scores for `length` samples, from the row and the class of each value."""
    counts, order = np.bincount(rows, minlength=length), np.argsort(rows, kind="stable")
    scores = np.full((length, counts.max(initial=1)), GAP)
    filled = np.arange(scores.shape[1]) < counts[:, None]
    scores["place"][filled], scores["score"][filled] = places[order], values[order]
    return scores


def compact(rows: _Places, places: _Places, values: Floats, shape: tuple[int, int]) -> ScoreRows:
    """Dense if there is a value for each cell of `shape`, or else sparse. No cell may have two."""
    if len(values) < shape[0] * shape[1]:
        return of_entries(rows, places, values, shape[0])
    scores = np.empty(shape)
    scores[rows, places] = values
    return scores


def as_sparse(scores: ScoreRows) -> ScoreRows:
    """Among dense scores, NaN is one that was not given."""
    if is_sparse(scores):
        return scores
    rows, places = np.nonzero(~np.isnan(scores))
    return of_entries(rows, places, scores[rows, places], len(scores))


def as_dense(scores: ScoreRows, width: int) -> Floats:
    """With 0 for a class that a sample does not name. Dense scores keep their own width."""
    if not is_sparse(scores):
        return scores
    rows, places, values = entries(scores)
    matrix = np.zeros((len(scores), width))
    matrix[rows, places] = values
    return matrix


def entries(scores: ScoreRows) -> tuple[_Places, _Places, Floats]:
    """The row, the class and the value of each of some sparse scores."""
    given = scores["place"] != NO_PLACE
    return np.nonzero(given)[0], scores["place"][given], scores["score"][given]


def values_of(scores: ScoreRows) -> Floats:
    """With 0 in a gap."""
    return scores["score"] if is_sparse(scores) else scores


def places_of(scores: ScoreRows) -> _Places:
    """The classes of `values_of`, in a shape that broadcasts to theirs."""
    return scores["place"] if is_sparse(scores) else np.arange(scores.shape[1])


def are_unscored(scores: ScoreRows) -> Bools:
    return np.asarray(
        (scores["place"] == NO_PLACE if is_sparse(scores) else np.isnan(scores)).all(1)
    )


def only(scores: ScoreRows, kept: Bools, blank: float) -> ScoreRows:
    """With gaps in the other rows, or `blank` if the scores are dense."""
    return np.where(kept, scores.T, GAP if is_sparse(scores) else blank).T


def renumbered(scores: ScoreRows, places: Sequence[int]) -> ScoreRows:
    """Sparse scores, in which class `i` has become `places[i]`."""
    scores = scores.copy()
    scores["place"] = np.array([*places, NO_PLACE, NO_PLACE])[scores["place"]]
    return scores


def of_classes(scores: ScoreRows, codes: _Places, unnamed: float = 0.0) -> Floats:
    """Each sample's score for one class: its own among `codes`."""
    if is_sparse(scores):
        columns = (scores["place"] == codes[:, None]).argmax(1)
        found = scores[np.arange(len(scores)), columns]
        return np.where(found["place"] == codes, found["score"], unnamed)
    is_named = codes < scores.shape[1]
    return np.where(is_named, scores[np.arange(len(scores)), codes * is_named], unnamed)
