"""What is kept of each class, and how the scores of multiclass samples get there."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse, tallies
from streameval.accumulators.bins import Floats
from streameval.accumulators.columns import groups
from streameval.accumulators.engine import Tally
from streameval.accumulators.name_order import by_precedence
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.sparse import SparseScores
from streameval.accumulators.state import Batch, Sample
from streameval.accumulators.top_scores import UNRANKED, TopScores

_BLOCK, _MOST_COPIED = 1 << 15, 1 << 24  # scores


class OneClass:
    """One class against the rest. Its true negatives are whatever remains."""

    __slots__ = ("false_alarms", "hits", "misses", "named", "sketch")

    def __init__(self, max_bins: int | None) -> None:
        self.hits, self.misses, self.false_alarms = Tally(), Tally(), Tally()
        self.named = Tally()  # samples whose scores name this class; only the count is used
        self.sketch = Sketch(max_bins)

    @property
    def occurs(self) -> bool:
        """Whether the class is seen or predicted."""
        return bool(self.hits.count or self.misses.count or self.false_alarms.count)


def rank_of(sample: Sample, declared: Sequence[Hashable]) -> int:
    """Return the true class's rank among a sample's scores. Ties go as for the prediction."""
    truth, names, scores, _, _ = sample
    if truth not in names:
        return UNRANKED
    own = scores[place := names.index(truth)]
    rank = 1 + len([score for score in scores if score > own])
    if scores.count(own) > 1:
        order = by_precedence(names, declared)
        rank += [scores[rival] for rival in order[: order.index(place)]].count(own)
    return rank


def mentions(batch: Batch) -> list[tuple[Hashable, int]]:
    """Return the classes that the scores name, each with the number of samples that do."""
    if isinstance(batch.scores, SparseScores):
        counted = tallies.tallied(batch.scores.places, None)
        return [(batch.names[place], tally.count) for place, tally in counted]
    assert batch.scores is not None
    return [(name, len(batch)) for name in batch.names[: batch.scores.shape[1]]]


def add_scores(
    batch: Batch, declared: Sequence[Hashable], top: TopScores, classes: Mapping[Hashable, OneClass]
) -> None:
    """Add a batch to `top` and to the sketch of each of the `classes`, which has all its own."""
    if isinstance(batch.scores, SparseScores):
        top.add_many(batch, by_precedence(batch.names, declared))
        _add_sparse_scores(batch, classes)
        return
    assert batch.scores is not None
    columns, width = _by_column(batch.scores), batch.scores.shape[1]
    top.add_many(replace(batch, scores=columns), by_precedence(batch.names[:width], declared))
    places = {name: place for place, name in enumerate(batch.names)}
    for name, one in classes.items():
        place = places.get(name, len(places))
        scores = columns[:, place] if place < width else np.zeros(len(batch))
        one.sketch.add_many(batch.truths == place, scores, batch.weights)


def _by_column(scores: Floats) -> Floats:
    """Each class reads a column, so one copy in blocks saves a pass over all rows for each."""
    if scores.flags.f_contiguous or not _BLOCK < scores.size <= _MOST_COPIED:
        return scores
    copy, step = np.empty(scores.shape, order="F"), _BLOCK // scores.shape[1]
    for start in range(0, len(scores), step):
        copy[start : start + step] = scores[start : start + step]
    return copy


def named_scores(batch: Batch) -> Iterator[tuple[tuple[Hashable, ...], tuple[float, ...]]]:
    """The classes that each sample scores, and their scores."""
    if not isinstance(scores := batch.scores, SparseScores):
        names = () if scores is None else tuple(batch.names[: scores.shape[1]])
        yield from ((names, tuple(row)) for row in batch.listed(scores, ()))
        return
    for start, stop in pairwise(scores.starts.tolist()):
        places, values = scores.places[start:stop].tolist(), scores.values[start:stop].tolist()
        yield tuple(batch.names[place] for place in places), tuple(values)


def _tally_of_rest(batch: Batch, rows: NDArray[np.integer]) -> Tally:
    """Summed afresh, since a difference of sums would lose light samples beside heavy ones."""
    count = len(batch) - len(rows)
    if batch.weights is None:
        return Tally(count, float(count), float(count))
    weights = np.delete(batch.weights, rows)
    return Tally(count, float(weights.sum()), float(np.square(weights).sum()))


def _add_sparse_scores(batch: Batch, classes: Mapping[Hashable, OneClass]) -> None:
    """A sketch takes the samples that name its class or are of it, and the rest as one bin."""
    assert isinstance(batch.scores, SparseScores)
    rows, places, values = batch.scores.rows, batch.scores.places, batch.scores.values
    missed = np.flatnonzero(np.isnan(sparse.of_classes(batch.scores, batch.truths, math.nan)))
    rows, places = np.append(rows, missed), np.append(places, batch.truths[missed])
    values, truths = np.append(values, np.zeros(len(missed))), batch.truths[rows] == places
    by_name = {batch.names[place]: own for place, own in groups(places)}
    everyone = _tally_of_rest(batch, rows[:0])
    for name, one in classes.items():
        if (own := by_name.get(name)) is None:
            one.sketch.add_zeros(everyone)
            continue
        weights = None if batch.weights is None else batch.weights[rows[own]]
        one.sketch.add_many(truths[own], values[own], weights)
        one.sketch.add_zeros(_tally_of_rest(batch, rows[own]))
