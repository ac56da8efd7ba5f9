"""What a multiclass state keeps of the order within each sample, which no class's sketch shows."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse, tallies
from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.engine import Tally
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.sparse import SparseScores
from streameval.accumulators.state import Batch, Dump, Sample

UNRANKED = 0
"""The rank of a true class that its sample's scores leave out. The others count from 1."""

_CACHED = 1 << 16  # scores that several passes can share in the processor's cache


class TopScores:
    """The weight at each rank of the true class, and a sketch of the predicted class's score.

    In that sketch a sample is positive if the prediction was right.
    """

    __slots__ = ("confidence", "ranks")

    def __init__(self, max_bins: int | None) -> None:
        self.ranks: dict[int, Tally] = {}
        self.confidence = Sketch(max_bins)

    @property
    def count(self) -> int:
        return self.confidence.count

    @property
    def imprecise(self) -> bool:
        return self.confidence.imprecise or any(tally.imprecise for tally in self.ranks.values())

    def add(self, rank: int, sample: Sample) -> None:
        self._tally(rank).add(sample[-1])
        self.confidence.add(*_confidence(sample))

    def remove(self, rank: int, sample: Sample) -> None:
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
        ranks, stated = np.empty(len(batch), np.intp), np.empty(len(batch))
        for start in range(0, len(batch), step):
            rows = slice(start, start + step)
            ranks[rows], stated[rows] = rank_rows(batch[rows], turns)
        for rank, tally in tallies.tallied(ranks, batch.weights):
            self._tally(rank).absorb(tally)
        self.confidence.add_many(batch.truths == batch.decisions, stated, batch.weights)

    def absorb(self, other: Self, factor: float) -> None:
        factors = tallies.fading(factor, [tally.total for tally in other.ranks.values()])
        for (rank, tally), scale in zip(other.ranks.items(), factors, strict=True):
            self._tally(rank).absorb(tally, scale)
        self.confidence.absorb(other.confidence, factor)

    def dump(self) -> Dump:
        ranks = [[rank, *tallies.dumped(self.ranks[rank])] for rank in sorted(self.ranks)]
        return {"ranks": ranks, "confidence": self.confidence.dump()}

    def restore(self, dump: Dump) -> None:
        self.confidence.restore(dump["confidence"])
        for rank, *fields in dump["ranks"]:
            if type(rank) is not int or rank < 0:
                raise ValueError("a rank is out of range")
            self._tally(rank).absorb(tallies.restored(fields))
        if sum(tally.count for tally in self.ranks.values()) != self.count:
            raise ValueError("the ranks and the confidences are of different samples")

    def _tally(self, rank: int) -> Tally:
        return self.ranks.get(rank) or self.ranks.setdefault(rank, Tally())


def _confidence(sample: Sample) -> tuple[bool, float, float]:
    truth, names, scores, prediction, weight = sample
    score = scores[names.index(prediction)] if prediction in names else 0.0
    return bool(truth == prediction), score, weight


def _of_sparse(batch: Batch, turns: Ints) -> tuple[NDArray[np.integer], Floats]:
    """Each sample's rank and confidence. `turns` has each class's place in a tie."""
    scores = batch.scores
    assert isinstance(scores, SparseScores)
    assert batch.decisions is not None
    own = sparse.of_classes(scores, batch.truths, np.nan)
    bar = own[scores.rows]
    wins_tie = turns.take(scores.places) < turns[batch.truths][scores.rows]
    ahead = (scores.values > bar) | (scores.values == bar) & wins_tie
    ranks = np.where(np.isnan(own), UNRANKED, 1 + sparse.by_row(np.add, scores, ahead))
    return ranks, sparse.of_classes(scores, batch.decisions)


def _of_dense(batch: Batch, turns: Ints) -> tuple[NDArray[np.integer], Floats]:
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
    return (1 + ahead.view(np.uint8).sum(0, np.uint16)) * is_ranked, stated
