"""What a multiclass state keeps of the scores within each sample, which no class's sketch shows."""

import math
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse, tallies
from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.engine import Tally
from streameval.accumulators.name_order import by_precedence
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.sparse import SparseScores
from streameval.accumulators.state import Batch, Dump, Sample

UNRANKED = 0
"""The rank of a true class that its sample's scores leave out. The others count from 1."""

MOST_BRIER = 1e4
"""Only scores outside [0, 1] get so far, and their squares must not swamp a sum."""

_CACHED = 1 << 16  # scores that several passes can share in the processor's cache


class TopScores:
    """The weight at each rank of the true class, and a sketch of the predicted class's score.

    In that sketch a sample is positive if the prediction was right. `briers` sums each sample's
    Brier score and its root, each times its weight: their squares give the variance of the mean.
    """

    __slots__ = ("briers", "confidence", "ranks")

    def __init__(self, max_bins: int | None) -> None:
        self.ranks: dict[int, Tally] = {}
        self.confidence = Sketch(max_bins)
        self.briers = (Tally(), Tally())

    @property
    def count(self) -> int:
        return self.confidence.count

    @property
    def imprecise(self) -> bool:
        sums = (*self.ranks.values(), *self.briers)
        return self.confidence.imprecise or any(tally.imprecise for tally in sums)

    def add(self, rank: int, brier: float, sample: Sample) -> None:
        for tally, term in zip(self.briers, (brier, math.sqrt(brier)), strict=True):
            tally.add(sample[-1] * term)
        self._tally(rank).add(sample[-1])
        self.confidence.add(*_confidence(sample))

    def remove(self, rank: int, brier: float, sample: Sample) -> None:
        for tally, term in zip(self.briers, (brier, math.sqrt(brier)), strict=True):
            if tally.count == self.count:
                tally.remove(sample[-1] * term)
            else:  # an earlier release saved some samples without it, and this may be one
                tally.subtract(tallies.pooled([tally]))
        self.ranks[rank].remove(sample[-1])
        if not self.ranks[rank].count:
            del self.ranks[rank]
        self.confidence.remove(*_confidence(sample))

    def holds(self, rank: int, sample: Sample) -> bool:
        tally = self.ranks.get(rank) or Tally()
        is_ranked = tallies.could_hold(tally.count, tally.total, sample[-1], tally)
        return is_ranked and self.confidence.holds(*_confidence(sample))

    def add_many(self, batch: Batch, precedence: Sequence[int]) -> None:
        """`precedence` has the scores' classes in the order in which they win a tie."""
        assert batch.scores is not None
        turns, step = np.argsort(precedence), max(_CACHED * len(batch) // batch.scores.size, 1)
        rank_rows = _of_sparse if isinstance(batch.scores, SparseScores) else _of_dense
        ranks, (stated, briers) = np.empty(len(batch), np.intp), np.empty((2, len(batch)))
        for start in range(0, len(batch), step):
            rows = slice(start, start + step)
            ranks[rows], stated[rows], briers[rows] = rank_rows(batch[rows], turns)
        for rank, tally in tallies.tallied(ranks, batch.weights):
            self._tally(rank).absorb(tally)
        self.confidence.add_many(batch.truths == batch.decisions, stated, batch.weights)
        for tally, terms in zip(self.briers, (briers, np.sqrt(briers)), strict=True):
            if batch.weights is not None:
                terms *= batch.weights
            tally.absorb(
                Tally(len(terms), float(terms.sum()), float(np.einsum("i,i", terms, terms)))
            )

    def absorb(self, other: Self, factor: float) -> None:
        factors = tallies.fading(factor, [tally.total for tally in other.ranks.values()])
        for (rank, tally), scale in zip(other.ranks.items(), factors, strict=True):
            self._tally(rank).absorb(tally, scale)
        self.confidence.absorb(other.confidence, factor)
        (scale,) = tallies.fading(factor, [other.confidence.total])
        for own, theirs in zip(self.briers, other.briers, strict=True):
            own.absorb(theirs, scale)

    def dump(self) -> Dump:
        ranks = [[rank, *tallies.dumped(self.ranks[rank])] for rank in sorted(self.ranks)]
        briers = list(map(tallies.dumped, self.briers))
        return {"ranks": ranks, "briers": briers, "confidence": self.confidence.dump()}

    def restore(self, dump: Dump) -> None:
        self.confidence.restore(dump["confidence"])
        for rank, *fields in dump["ranks"]:
            if type(rank) is not int or rank < 0:
                raise ValueError("a rank is out of range")
            self._tally(rank).absorb(tallies.restored(fields))
        for tally, fields in zip(self.briers, dump.get("briers", ()), strict=False):
            tally.absorb(tallies.restored(fields))
        if not self.briers[0].count == self.briers[1].count <= self.count:
            raise ValueError("the Brier scores are of other samples")
        if sum(tally.count for tally in self.ranks.values()) != self.count:
            raise ValueError("the ranks and the confidences are of different samples")

    def _tally(self, rank: int) -> Tally:
        return self.ranks.get(rank) or self.ranks.setdefault(rank, Tally())


def brier_of(sample: Sample, declared: Sequence[Hashable]) -> float:
    """Return a sample's Brier score. It is summed in the classes' order, as the engine does."""
    truth, names, scores, _, _ = sample
    others, shortfall = 0.0, 1.0
    for place in by_precedence(names, declared):
        if names[place] == truth:
            shortfall -= scores[place]
        else:
            others += scores[place] * scores[place]
    return min(others + shortfall * shortfall, MOST_BRIER)


def _confidence(sample: Sample) -> tuple[bool, float, float]:
    truth, names, scores, prediction, weight = sample
    score = scores[names.index(prediction)] if prediction in names else 0.0
    return bool(truth == prediction), score, weight


def _of_sparse(batch: Batch, turns: Ints) -> tuple[NDArray[np.integer], Floats, Floats]:
    """Each sample's rank, confidence and Brier score. `turns` has each class's place in a tie."""
    scores = batch.scores
    assert isinstance(scores, SparseScores)
    assert batch.decisions is not None
    own = sparse.of_classes(scores, batch.truths, np.nan)
    bar = own[scores.rows]
    wins_tie = turns.take(scores.places) < turns[batch.truths][scores.rows]
    ahead = (scores.values > bar) | (scores.values == bar) & wins_tie
    ranks = np.where(np.isnan(own), UNRANKED, 1 + sparse.by_row(np.add, scores, ahead))
    with np.errstate(over="ignore"):
        squares = sparse.by_row(np.add, scores, np.square(scores.values))
    return ranks, sparse.of_classes(scores, batch.decisions), _briers(squares, np.nan_to_num(own))


def _of_dense(batch: Batch, turns: Ints) -> tuple[NDArray[np.integer], Floats, Floats]:
    """As `_of_sparse`. Rows by class make the sums over classes quick."""
    assert isinstance(batch.scores, np.ndarray)
    assert batch.decisions is not None
    scores, (size, width) = np.ascontiguousarray(batch.scores.T), batch.scores.shape

    def of_classes(codes: Ints, unscored: float) -> Floats:
        found = scores.take(codes * size + np.arange(size), mode="clip")
        return found if len(batch.names) == width else np.where(codes < width, found, unscored)

    stated = of_classes(batch.decisions, 0.0)
    own = of_classes(batch.truths, -np.inf)
    ahead, level, is_ranked = scores > own, scores == own, own > -np.inf
    if np.count_nonzero(level) > np.count_nonzero(is_ranked):
        ahead |= level & (turns[:, None] < turns.take(batch.truths, mode="clip"))
    briers = _briers(np.einsum("ij,ij->j", scores, scores), np.where(is_ranked, own, 0.0))
    return (1 + ahead.view(np.uint8).sum(0, np.uint16)) * is_ranked, stated, briers


def _briers(squares: Floats, own: Floats) -> Floats:
    """From the sum of each sample's squared scores, and its true class's score."""
    with np.errstate(all="ignore"):
        briers: Floats = np.maximum(squares - own * own, 0) + np.square(1 - own)
    return np.fmin(briers, MOST_BRIER, out=briers)
