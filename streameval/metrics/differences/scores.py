"""The variances of the metrics of scores: of one model, and of the difference between two."""

import math

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import BinTable, Floats, Ints
from streameval.accumulators.engine import Tally
from streameval.accumulators.keys import scores_of
from streameval.accumulators.paired import LossSums, PairedState
from streameval.accumulators.scatter import precision_slopes, squared_weights
from streameval.accumulators.sketch import Sketch
from streameval.metrics.calibration import by_class
from streameval.metrics.intervals import effective_size
from streameval.metrics.jackknife import widened_variance
from streameval.metrics.ranking import Ranking, roc_auc_bounds
from streameval.metrics.score_intervals import (
    ONE_SAMPLE,
    auc_variance,
    class_sizes,
    of_both,
    precision_doubt,
    variance_of_mean,
)

_SETTLED, _STRAINED = 0.005, 0.15  # above what the benchmark's streams show


def ranking_variance(name: str, ranking: Ranking) -> float:
    """Of one model's `roc_auc` or `average_precision`."""
    if name == "roc_auc":
        return auc_variance(ranking) + _sketch_variance(ranking.sketch)
    if min(class_sizes(ranking.sketch)) <= ONE_SAMPLE:
        return math.nan
    return widened_variance(*of_both(ranking.pulls.average_precision)) + precision_doubt(ranking)


def paired_auc_variance(state: PairedState) -> float:
    """DeLong's, of the difference. Past `max_bins` it is estimated from a sample of the pairs."""
    pairs = state.joint.bins()
    weights, sizes = by_class(pairs["weight"]), class_sizes(state.baseline.sketch)
    totals = weights.sum(1).tolist()
    if min(sizes) <= ONE_SAMPLE or not all(totals):
        return math.nan
    sketches, sampling = [side.sketch for side in state.sides], 0.0
    first, second = map(_shares_below, sketches, pairs["keys"].T)
    # A sample is placed by the share of the other class that it is above.
    for own, changes, total, size in zip(
        weights, (second - first)[::-1], totals, sizes, strict=True
    ):
        shares = own / total
        changes -= (shares * changes).sum()
        sampling += float((shares * changes * changes).sum()) / (size - 1)
    return sampling + sum(map(_sketch_variance, sketches))


def paired_precision_variance(state: PairedState) -> float:
    """The jackknife's, of the difference in average precision, from the same pairs."""
    sketches, pairs = [side.sketch for side in state.sides], state.joint.bins()
    weights = np.asfortranarray(pairs["weight"])
    if min(class_sizes(sketches[0])) <= ONE_SAMPLE or not weights.any(axis=0).all():
        return math.nan
    first, second = map(_precision_slopes_at, sketches, pairs["keys"].T)
    units = np.array(sketches[0].squares_per_weight())
    if state.joint.exact:
        squares = squared_weights(pairs, [tally.squares for tally in sketches[0].weights])
        units = np.divide(squares, weights, out=np.zeros_like(squares), where=weights > 0)
    pulls = np.square(units * (changes := second - first))
    terms = weights * units * changes * changes
    sampling = widened_variance(float(terms.sum()), float((terms * pulls).sum()))
    return sampling + sum(precision_doubt(Ranking(sketch)) for sketch in sketches)


def _precision_slopes_at(sketch: Sketch, keys: NDArray[np.uint64]) -> Floats:
    """For a negative and a positive at each key."""
    bins = sketch.table()
    squares = squared_weights(bins, [tally.squares for tally in sketch.weights])
    slopes = precision_slopes(np.asfortranarray(bins["weight"][::-1]), squares[::-1])
    return slopes.T[:, ::-1].take(_places_of(keys, bins), 1, mode="clip").T


def _places_of(keys: NDArray[np.uint64], bins: BinTable) -> Ints:
    """The first bin that reaches each key. Sorting the keys first more than halves the time."""
    order, places = keys.argsort(), np.empty(len(keys), np.int64)
    places[order] = bins["high"].searchsorted(keys[order])
    return places


def _shares_below(sketch: Sketch, keys: NDArray[np.uint64]) -> Floats:
    """The share of the negatives below each key, and that of the positives. A tie counts half."""
    bins = sketch.table()
    weights, places = by_class(bins["weight"]), _places_of(keys, bins)
    running = weights.cumsum(1)
    if sketch.exact:
        return np.asarray(((running - weights / 2) / running[:, -1:]).take(places, 1, mode="clip"))
    low, high = (scores_of(bins[end]).take(places, mode="clip") for end in ("low", "high"))
    reached = np.divide(
        scores_of(keys) - low, high - low, out=np.full(len(keys), 0.5), where=high > low
    )
    unreached = weights.take(places, 1, mode="clip") * (1 - reached.clip(0, 1))
    return np.asarray((running.take(places, 1, mode="clip") - unreached) / running[:, -1:])


def _sketch_variance(sketch: Sketch) -> float:
    """Of what a sketch's AUC is off by.

    The order inside each bin adds Mann and Whitney's variance. The errors at cuts in doubt mostly
    cancel, unless the scores have moved, so they are taken as a share of the certain bounds.
    """
    if sketch.exact:
        return 0.0
    low, high = roc_auc_bounds(Ranking(sketch))
    reach = (high - low) / 2
    likely = _STRAINED if sketch.strained else _SETTLED
    at_cuts = max(
        likely * reach, (reach - sketch.limits.share) / 2
    )  # an old format's bins may be vast
    bins = sketch.table()
    shares = by_class(bins["weight"])
    shares /= shares.sum(1, keepdims=True)
    negatives, positives = bins["count"].T.clip(1).astype(float)
    variances = (
        (shares[0] * shares[1]) ** 2 * (negatives + positives + 1) / (12 * negatives * positives)
    )
    return float(variances[bins["low"] != bins["high"]].sum()) + at_cuts**2


def paired_loss(sums: LossSums, weights: Tally) -> tuple[float, float, float]:
    """The baseline's mean loss, the candidate's, and the variance of their difference."""
    total, size = weights.total, effective_size(weights)
    own, change = sums.baseline.total / total, (sums.rises.total - sums.falls.total) / total
    squares = sums.rises.squares + sums.falls.squares
    crossed = sums.roots_of_rises.squares - sums.roots_of_falls.squares
    return own, own + change, unbiased(variance_of_mean(change, squares, crossed, weights), size)


def unbiased(variance: float, size: float) -> float:
    return variance * size / (size - 1) if size > ONE_SAMPLE else math.nan
