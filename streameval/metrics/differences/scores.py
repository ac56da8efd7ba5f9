"""The variances of the metrics of scores: of one model, and of the difference between two."""

import math

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import BinTable, Floats
from streameval.accumulators.engine import Tally
from streameval.accumulators.keys import scores_of
from streameval.accumulators.paired import LossSums, PairedState
from streameval.accumulators.scatter import precision_slopes, squared_weights
from streameval.accumulators.sketch import Sketch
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


def paired_auc_variance(state: PairedState, pairs: BinTable) -> float:
    """DeLong's, of the difference. Past `max_bins` it is estimated from a sample of the pairs."""
    totals, sizes = pairs["weight"].sum(axis=0), np.array(class_sizes(state.baseline.sketch))
    if sizes.min() <= ONE_SAMPLE or not totals.all():
        return math.nan
    sketches = [side.sketch for side in state.sides]
    first, second = map(_placements_at, sketches, pairs["keys"].T)
    shares, changes = pairs["weight"] / totals, second - first
    changes -= (shares * changes).sum(axis=0)
    sampling = float(((shares * changes**2).sum(axis=0) / (sizes - 1)).sum())
    return sampling + sum(map(_sketch_variance, sketches))


def paired_precision_variance(state: PairedState, pairs: BinTable) -> float:
    """The jackknife's, of the difference in average precision, from the same pairs."""
    sketches = [side.sketch for side in state.sides]
    weights = pairs["weight"]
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
    slopes = precision_slopes(bins["weight"][::-1], squares[::-1])
    return slopes[::-1].take(bins["high"].searchsorted(keys), 0, mode="clip")


def _placements_at(sketch: Sketch, keys: NDArray[np.uint64]) -> Floats:
    """For a negative and a positive at each key, the share of the other class ordered rightly."""
    bins = sketch.bins()
    lows, highs, scores = bins["low"].copy(), bins["high"].copy(), scores_of(keys)
    places = highs.searchsorted(scores).clip(max=len(bins) - 1)
    low, widths = lows[places], (highs - lows)[places]
    reached = np.divide(scores - low, widths, out=np.full(len(keys), 0.5), where=widths > 0)
    running = bins["weight"].cumsum(axis=0)
    unreached = bins["weight"][places] * (1 - reached.clip(0, 1))[:, None]
    below = (running[places] - unreached) / running[-1]
    return np.column_stack([1 - below[:, 1], below[:, 0]])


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
    shares = bins["weight"] / bins["weight"].sum(axis=0)
    negatives, positives = bins["count"].T.clip(1).astype(float)
    variances = (
        (shares[:, 0] * shares[:, 1]) ** 2
        * (negatives + positives + 1)
        / (12 * negatives * positives)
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
