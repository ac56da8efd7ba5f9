"""The outcomes by which an alert follows a metric: it must be the mean of bounded ones."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse
from streameval.accumulators.binary import Counts
from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import Assumed, is_off_scale
from streameval.accumulators.columns import several
from streameval.accumulators.multilabel import row_rankings
from streameval.accumulators.state import Batch
from streameval.metrics.intervals import Share, share

MAX_RIVALS = 32
"""The most negatives that a positive is ranked among. More would hardly steady its rank."""

Shares = tuple[Floats, Floats]
"""Each sample's part and whole. A sample whose whole is 0 says nothing of the metric."""


class Samples:
    """A checked batch, with what several rules need of it worked out once."""

    def __init__(
        self, batch: Batch, threshold: float | list[float] | None, labels: Sequence[Hashable] = ()
    ) -> None:
        self.batch = batch
        self.chances: Floats | None = None  # by a reference: of a positive, or of each class
        self._threshold, self._labels = threshold, labels

    def against_rest(self, name: str) -> "Samples":
        """The binary samples of the class or label that reads `name`."""
        batch, scores = self.batch, self.batch.scores
        names = list(map(str, self._labels or batch.names))
        place = names.index(name) if name in names else len(names)
        if scores is not None:
            scores = sparse.of_classes(scores, np.full(len(batch), place))
        truths, decisions = (
            column[:, place] if self._labels else column == place
            for column in (batch.truths, self.decisions)
        )
        one = Samples(Batch(truths, scores, decisions, None), None)
        if self.chances is not None:
            one.chances = self.chances[:, place] if place < len(names) else np.zeros(len(batch))
        return one

    @cached_property
    def decisions(self) -> NDArray[np.generic]:
        if self.batch.decisions is not None:
            return self.batch.decisions
        return np.asarray(self.batch.scores) > np.asarray(self._threshold)

    @cached_property
    def width(self) -> int:
        """How many labels a sample has."""
        return 1 if self.batch.truths.ndim == 1 else int(self.batch.truths.shape[1])

    def count(self, cells: Counts) -> Floats:
        """The sum over each sample's labels, given the weights of TP, FP, FN and TN."""
        tp, fp, fn, tn = cells
        counts: Floats = np.array([tn, fp, fn, tp], float)[self._cells]
        return counts if counts.ndim == 1 else counts.sum(1)

    @cached_property
    def _cells(self) -> Ints:
        cells: Ints = np.add(2 * self.batch.truths, self.decisions)
        return cells


def off_scale(scores: Floats, threshold: float | list[float] | None) -> Bools:
    """Which samples have a score outside [0, 1] for which no threshold was given."""
    are_assumed = [isinstance(each, Assumed) for each in several(threshold)]
    if not (any(are_assumed) and len(scores)):
        return np.zeros(len(scores), np.bool_)
    rows = scores.reshape(len(scores), -1)
    return np.asarray((is_off_scale(rows) & are_assumed).any(1))


@dataclass(frozen=True)
class Measure:
    """How samples bear on a metric. Without `shares`, they do through `ranks`."""

    shares: Callable[[Samples], Shares] | None
    mean_at: Callable[[float], float] = float  # the outcomes' mean at a value of the metric
    span: tuple[float, float] = (0, 1)
    needs_labels: bool = True  # if not, it follows every prediction as it is made
    value_at: Callable[[float], float] = float  # the inverse of `mean_at`


def ranks(truths: Bools, scores: Floats, weights: Floats) -> tuple[Ints, Floats, Floats]:
    """Rank each positive among the negatives since the last positive; the mean rank is the AUC.

    No negative serves twice, which keeps the ranks independent. For each positive that has such
    rivals, it returns the place of the first of them, the rank and the rank's weight.

    >>> truths, scores = np.array([0, 0, 1, 1, 0], bool), np.array([0.1, 0.7, 0.5, 0.9, 0.2])
    >>> ranks(truths, scores, np.ones(5))
    (array([0]), array([0.5]), array([1.]))
    """
    size = len(truths)
    places = np.arange(size)
    next_positive = np.minimum.accumulate(np.where(truths, places, size)[::-1])[::-1]
    used = ~truths & (next_positive - places <= MAX_RIVALS) & (next_positive < size)
    owners = next_positive[used]
    wins = (np.sign(scores[owners] - scores[used]) + 1) / 2
    won, weight = (
        np.bincount(owners, each, size) for each in (wins * weights[used], weights[used])
    )
    rivals, ranked = np.bincount(owners, minlength=size), np.flatnonzero(weight)
    mean_weights = weight[ranked] / rivals[ranked]
    return ranked - rivals[ranked], won[ranked] / weight[ranked], weights[ranked] * mean_weights


def pooled(cells: Share) -> Measure:
    """A sample is one outcome however many labels it has, since its labels are not independent."""

    def shares(samples: Samples) -> Shares:
        part = samples.count(cells.part)
        return part / samples.width, (part + samples.count(cells.rest)) / samples.width

    return Measure(shares, cells.proportion_at, value_at=cells.value_at)


def expected(cells: Share) -> Measure:
    """A prediction is in each of its two possible cells by its chance."""

    def shares(samples: Samples) -> Shares:
        if (chances := samples.chances) is None:
            return _each(np.full(len(samples.batch), np.nan))
        part, rest = (
            np.where(samples.decisions, fp + (tp - fp) * chances, tn + (fn - tn) * chances)
            for tp, fp, fn, tn in (cells.part, cells.rest)
        )
        return part, part + rest

    return Measure(shares, cells.proportion_at, needs_labels=False, value_at=cells.value_at)


def by_sample(cells: Share) -> Measure:
    """The metric over each sample's own labels, or 0 where that is undefined."""

    def shares(samples: Samples) -> Shares:
        part = samples.count(cells.part)
        whole = part + samples.count(cells.rest) / cells.boost
        return _each(part / np.where(whole > 0, whole, 1))

    return Measure(shares)


def _each(values: Floats | Bools) -> Shares:
    """An outcome for each value that is not NaN."""
    return np.nan_to_num(values.astype(float)), 1.0 - np.isnan(values)


def _exact_match(samples: Samples) -> Shares:
    right = samples.batch.truths == samples.decisions
    return _each(right if right.ndim == 1 else right.all(1))


def _expected_match(samples: Samples) -> Shares:
    if (chances := samples.chances) is None:
        return _each(np.full(len(samples.batch), np.nan))
    return _each(chances[np.arange(len(chances)), samples.decisions.astype(np.intp)])


def _row_ranking(place: int, samples: Samples) -> Shares:
    truths, scores = samples.batch.truths, samples.batch.dense
    if scores is None:
        return _each(np.full(len(truths), np.nan))
    return _each(row_rankings(truths, scores)[place])


def _squared_errors(samples: Samples) -> Shares:
    """Brier scores, scaled to at most 1. Scores that are no probabilities have none."""
    truths, scores = samples.batch.truths, samples.batch.scores
    if scores is None:
        return _each(np.full(len(truths), np.nan))
    values = sparse.values_of(scores)
    values = np.where((values >= 0) & (values <= 1), values, np.nan)
    if truths.ndim == scores.ndim:
        return _each(((values - truths) ** 2).reshape(len(truths), -1).mean(1))
    is_true = sparse.are_of(scores, truths)
    errors = sparse.by_row(np.add, scores, (values - is_true) ** 2)
    errors += ~sparse.by_row(np.logical_or, scores, is_true)
    return _each(np.minimum(errors / 2, 1))  # it binds only where scores add up to more than 1


EXACT_MATCH = Measure(_exact_match)
EXPECTED_MATCH = Measure(_expected_match, needs_labels=False)
ERRORS = pooled(share("fp fn", "tp tn"))
FLAG_RATE = Measure(lambda samples: _each(samples.decisions == 1), needs_labels=False)
RANKS = Measure(None)
GINI = Measure(None, lambda gini: (gini + 1) / 2, (-1, 1), value_at=lambda auc: 2 * auc - 1)
BRIER = Measure(_squared_errors)
SUMMED_BRIER = Measure(
    _squared_errors, lambda brier: brier / 2, (0, 2), value_at=lambda mean: 2 * mean
)
ROW_AUC = Measure(partial(_row_ranking, 0))
ROW_AVERAGE_PRECISION = Measure(partial(_row_ranking, 1))
