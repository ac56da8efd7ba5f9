"""The intervals of metrics of scores, from the pulls of the samples in a sketch's bins."""

import math
from collections.abc import Sequence
from functools import cached_property

from streameval.accumulators.engine import Tally, ends, sum_pulls
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.scatter import Pair
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.tallies import pooled
from streameval.metrics import probabilities
from streameval.metrics.intervals import effective_size
from streameval.metrics.jackknife import Spread, is_few, jackknife_interval
from streameval.metrics.ranking import UNDEFINED, Bounds, Ranking, average_precision_bounds

_CLIP = 2.220446049250313e-16
ONE_SAMPLE = 1 + 1e-9  # it takes more than one sample to estimate a variance


def class_sizes(sketch: Sketch) -> Pair:
    """Return the effective numbers of negatives and of positives."""
    negatives, positives = sketch.weights
    return effective_size(negatives), effective_size(positives)


def auc_variance(ranking: Ranking) -> float:
    """Return DeLong's variance."""
    negatives, positives = class_sizes(ranking.sketch)
    if min(negatives, positives) <= ONE_SAMPLE:
        return math.nan
    (of_negatives, _), (of_positives, _) = ranking.pulls.roc_auc
    return of_negatives * negatives / (negatives - 1) + of_positives * positives / (positives - 1)


def roc_auc(ranking: Ranking, z: float) -> Bounds:
    """DeLong's. With few samples of a class it would be too narrow, so there is none."""
    if is_few(min(class_sizes(ranking.sketch))) or not ranking.has_both_classes:
        return UNDEFINED
    auc, reach = ranking.auc, z * math.sqrt(auc_variance(ranking))
    return ends(max(auc - reach, 0.0), min(auc + reach, 1.0))


def gini(ranking: Ranking, z: float) -> Bounds:
    low, high = roc_auc(ranking, z)
    return ends(2 * low - 1, 2 * high - 1)


def average_precision(ranking: Ranking, z: float) -> Bounds:
    """It allows for a few positives that the ranking misses altogether, even if none was seen."""
    negatives, positives = class_sizes(ranking.sketch)
    if is_few(min(negatives, positives)):
        return UNDEFINED
    value, pulls = ranking.average_precision, ranking.pulls
    (variance, fourths), bias = of_both(pulls.average_precision), pulls.optimism
    if not ranking.sketch.exact:  # a bin counts as a tie, which is too low on the whole
        variance += precision_doubt(ranking)
        bias += value - sum(average_precision_bounds(ranking)) / 2
    fall = value * _unseen_share(positives, z)
    return jackknife_interval(value, Spread(variance, fourths, bias, fall), z, (0.0, 1.0))


def precision_doubt(ranking: Ranking) -> float:
    """Return the variance of a sketch's error, whose bounds are taken as two standard errors."""
    if ranking.sketch.exact:
        return 0.0
    low, high = average_precision_bounds(ranking)
    return ((high - low) / 4) ** 2


def log_loss(ranking: Ranking, z: float) -> Bounds:
    if is_few(size := effective_size(pooled(ranking.sketch.weights))):
        return UNDEFINED
    value = probabilities.log_loss(ranking)
    return _of_log_loss(value, of_both(ranking.pulls.log_loss), size, z)


def brier(ranking: Ranking, z: float) -> Bounds:
    if is_few(size := effective_size(pooled(ranking.sketch.weights))):
        return UNDEFINED
    value = probabilities.brier(ranking)
    spread = _brier_spread(value, of_both(ranking.pulls.brier), 1, size, z)
    return jackknife_interval(value, spread, z, (0.0, 1.0))


class ClassLosses:
    """The losses of a multiclass state, given the ranking of each class."""

    def __init__(self, state: MulticlassState, rankings: Sequence[Ranking]) -> None:
        self._state, self._rankings = state, rankings
        self._size = effective_size(state.scored)

    def log_loss(self, value: float, z: float) -> Bounds:
        if is_few(self._size) or math.isnan(value):
            return UNDEFINED
        return _of_log_loss(value, self._of_true_classes[0], self._size, z)

    def brier(self, value: float, z: float) -> Bounds:
        if is_few(self._size) or math.isnan(value) or lacks_briers(self._state):
            return UNDEFINED
        # The true class's part of the score shows how heavy its tail is.
        variance, (own, fourths) = self.brier_variance(), self._of_true_classes[1]
        fourths = fourths / own / own * variance * variance if own else 0.0
        spread = _brier_spread(value, (variance, fourths), 2, self._size, z)
        return jackknife_interval(value, spread, z, (0.0, math.inf))

    def log_loss_variance(self) -> float:
        return self._of_true_classes[0][0]

    def brier_variance(self) -> float:
        """Without its sums, the classes' errors are taken to go together wholly."""
        if lacks_briers(self._state):
            return math.fsum(math.sqrt(of_both(r.pulls.brier)[0]) for r in self._rankings) ** 2
        (briers, roots), weights = self._state.top.briers, self._state.scored
        return variance_of_mean(
            briers.total / weights.total, briers.squares, roots.squares, weights
        )

    @cached_property
    def _of_true_classes(self) -> tuple[Pair, Pair]:
        """The pulls of log loss, and of the true class's part of the Brier score."""
        rankings = [each for each in self._rankings if each.sketch.weights[1].total]
        total = self._state.scored.total
        log_loss = math.fsum(each.sketch.log_losses[1].total for each in rankings) / total
        brier = math.fsum(each.sketch.briers[1].total for each in rankings) / total
        found = []
        for each in rankings:
            bins = each.table.compress(each.table["weight"][:, 1] > 0)
            scale = float(bins["weight"].sum()) / total  # the pulls are on the mean of these bins
            pulls = sum_pulls(bins, each.sketch.weights, math.nan, log_loss, brier)
            for squares, fourths in (pulls.log_loss[1], pulls.brier[1]):
                found += [squares * scale**2, fourths * scale**4]
        sums = [math.fsum(found[place::4]) for place in range(4)]
        return (sums[0], sums[1]), (sums[2], sums[3])


def lacks_briers(state: MulticlassState) -> bool:
    """Whether an earlier release counted some samples without their Brier scores."""
    return state.top.briers[0].count < state.scored.count


def multiclass_variance(state: MulticlassState, name: str) -> float:
    """Return that of `log_loss` or `brier`, which must be defined."""
    losses = ClassLosses(state, [Ranking(one.sketch) for one in state.classes.values()])
    return losses.log_loss_variance() if name == "log_loss" else losses.brier_variance()


def variance_of_mean(mean: float, squares: float, crossed: float, weights: Tally) -> float:
    """From the sums of each squared weight times its term's square, and times its term."""
    scatter = squares - 2 * mean * crossed + mean * mean * weights.squares
    return max(scatter, 0.0) / weights.total / weights.total


def _of_log_loss(value: float, pulls: Pair, size: float, z: float) -> Bounds:
    opposite = -math.log(max(-math.expm1(-value), _CLIP))
    spread = _with_unseen(pulls, opposite - value, size, z)
    return jackknife_interval(value, spread, z, (0.0, math.inf))


def _brier_spread(value: float, pulls: Pair, worst: float, size: float, z: float) -> Spread:
    opposite = max(math.sqrt(worst) - math.sqrt(value), 0.0) ** 2
    return _with_unseen(pulls, opposite - value, size, z)


def _with_unseen(pulls: Pair, change: float, size: float, z: float) -> Spread:
    """Allow for a few samples that have the usual score but the opposite truth.

    The loss of each would differ from the mean by `change`.
    """
    move = change * _unseen_share(size, z)
    return Spread(*pulls, 0.0, max(-move, 0.0), max(move, 0.0))


def of_both(pulls: tuple[Pair, Pair]) -> Pair:
    (first, first_fourths), (second, second_fourths) = pulls
    return first + second, first_fourths + second_fourths


def _unseen_share(size: float, z: float) -> float:
    """The middle of Wilson's interval for a share that none of so many samples is in."""
    return z * z / 2 / (size + z * z)
