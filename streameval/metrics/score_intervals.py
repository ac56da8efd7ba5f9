"""The intervals of metrics of scores, from the pulls of the samples in a sketch's bins."""

import math

from streameval.accumulators.engine import Tally, ends, sum_pulls
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.scatter import Pair
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.tallies import pooled
from streameval.metrics import overall, probabilities
from streameval.metrics.intervals import effective_size
from streameval.metrics.jackknife import Spread, is_few, jackknife_interval
from streameval.metrics.ranking import UNDEFINED, Bounds, Ranking, average_precision_bounds

_CLIP = 2.220446049250313e-16
_LIKELY = 0.15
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
    """It allows for a few positives that no ranking finds, even if none has been seen."""
    negatives, positives = class_sizes(ranking.sketch)
    if is_few(min(negatives, positives)):
        return UNDEFINED
    value, pulls = ranking.average_precision, ranking.pulls
    fall = value * _unseen_share(positives, z)
    variance, fourths = of_both(pulls.average_precision)
    spread = Spread(variance + precision_doubt(ranking), fourths, pulls.optimism, fall)
    return jackknife_interval(value, spread, z, (0.0, 1.0))


def precision_doubt(ranking: Ranking) -> float:
    """Return the variance of what a sketch's average precision is off by."""
    if ranking.sketch.exact:
        return 0.0
    low, high = average_precision_bounds(ranking)
    return (_LIKELY * (high - low) / 2) ** 2


def log_loss(ranking: Ranking, z: float) -> Bounds:
    if is_few(size := effective_size(pooled(ranking.sketch.weights))):
        return UNDEFINED
    value = probabilities.log_loss(ranking)
    return _of_log_loss(value, of_both(ranking.pulls.log_loss), size, z)


def brier(ranking: Ranking, z: float) -> Bounds:
    if is_few(size := effective_size(pooled(ranking.sketch.weights))):
        return UNDEFINED
    value = probabilities.brier(ranking)
    spread = Spread(*of_both(ranking.pulls.brier), 0.0, 0.0, _brier_rise(value, 1, size, z))
    return jackknife_interval(value, spread, z, (0.0, 1.0))


def multiclass_log_loss(state: MulticlassState, z: float) -> Bounds:
    if is_few(size := effective_size(state.scored)) or math.isnan(value := overall.log_loss(state)):
        return UNDEFINED
    return _of_log_loss(value, _pulls_of_true_classes(state, "log_loss"), size, z)


def multiclass_brier(state: MulticlassState, z: float) -> Bounds:
    if is_few(size := effective_size(state.scored)) or math.isnan(value := overall.brier(state)):
        return UNDEFINED
    if lacks_briers(state):
        return UNDEFINED
    # The true class's part of the score shows how heavy its tail is.
    variance, (own, fourths) = (
        multiclass_variance(state, "brier"),
        _pulls_of_true_classes(state, "brier"),
    )
    pulls = variance, fourths / own / own * variance * variance if own else 0.0
    # Scores that add up to more than 1 can take it past 2.
    return jackknife_interval(
        value, Spread(*pulls, rise=_brier_rise(value, 2, size, z)), z, (0.0, math.inf)
    )


def lacks_briers(state: MulticlassState) -> bool:
    """Whether an earlier release counted some samples without their Brier scores."""
    return state.top.briers[0].count < state.scored.count


def multiclass_variance(state: MulticlassState, name: str) -> float:
    """Return that of `log_loss` or `brier`, which must be defined."""
    if name == "log_loss":
        return _pulls_of_true_classes(state, name)[0]
    if lacks_briers(state):  # the classes' errors are taken to go together wholly
        parts = (of_both(Ranking(one.sketch).pulls.brier)[0] for one in state.classes.values())
        return math.fsum(map(math.sqrt, parts)) ** 2
    (briers, roots), weights = state.top.briers, state.scored
    return variance_of_mean(briers.total / weights.total, briers.squares, roots.squares, weights)


def variance_of_mean(mean: float, squares: float, crossed: float, weights: Tally) -> float:
    """From the sums of each squared weight times its term's square, and times its term."""
    scatter = squares - 2 * mean * crossed + mean * mean * weights.squares
    return max(scatter, 0.0) / weights.total / weights.total


def _pulls_of_true_classes(state: MulticlassState, name: str) -> Pair:
    """Return the pulls of a mean loss that counts only the score of each sample's true class."""
    sketches = [one.sketch for one in state.classes.values() if one.sketch.weights[1].total]
    losses = ((s.log_losses if name == "log_loss" else s.briers)[1].total for s in sketches)
    mean = math.fsum(losses) / state.scored.total
    pulls = [
        getattr(sum_pulls(s.table(), s.weights, math.nan, mean, mean), name)[1] for s in sketches
    ]
    return math.fsum(each[0] for each in pulls), math.fsum(each[1] for each in pulls)


def _of_log_loss(value: float, pulls: Pair, size: float, z: float) -> Bounds:
    """It allows for a few samples on which the model is as sure as usual, but wrong."""
    blunder = -math.log(max(-math.expm1(-value), _CLIP))
    rise = max(blunder - value, 0.0) * _unseen_share(size, z)
    return jackknife_interval(value, Spread(*pulls, 0.0, 0.0, rise), z, (0.0, math.inf))


def _brier_rise(value: float, worst: float, size: float, z: float) -> float:
    """How far such samples would raise a Brier score."""
    blunder = max(math.sqrt(worst) - math.sqrt(value), 0.0) ** 2
    return max(blunder - value, 0.0) * _unseen_share(size, z)


def of_both(pulls: tuple[Pair, Pair]) -> Pair:
    (first, first_fourths), (second, second_fourths) = pulls
    return first + second, first_fourths + second_fourths


def _unseen_share(size: float, z: float) -> float:
    """The middle of Wilson's interval for a share that none of so many samples is in."""
    return z * z / 2 / (size + z * z)
