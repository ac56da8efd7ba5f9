"""The variances of AUC and of the losses: of one model, and of the difference between two."""

import math

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats
from streameval.accumulators.engine import Tally
from streameval.accumulators.keys import scores_of
from streameval.accumulators.paired import LossSums, PairedState
from streameval.accumulators.sketch import Sketch
from streameval.metrics.intervals import effective_size
from streameval.metrics.ranking import Ranking, roc_auc_bounds

_CLIP = float(np.finfo(float).eps)
_SETTLED, _STRAINED = 0.005, 0.15  # above what the benchmark's streams show
_ONE = 1 + 1e-9  # it takes more than one sample to estimate a variance


def class_sizes(sketch: Sketch) -> list[float]:
    return [effective_size(tally) for tally in sketch.weights]


def auc_variance(sketch: Sketch) -> float:
    """DeLong's."""
    return _of_mean(_placement_variances(sketch), sketch) + _sketch_variance(sketch)


def paired_auc_variance(state: PairedState) -> float:
    """DeLong's, of the difference. Past `max_bins` it is estimated from a sample of the pairs."""
    pairs = state.joint.bins()
    totals = pairs["weight"].sum(axis=0)
    if min(class_sizes(state.baseline.sketch)) <= _ONE or not totals.all():
        return math.nan
    sketches = [side.sketch for side in state.sides]
    first, second = map(_placements_at, sketches, pairs["keys"].T)
    shares, changes = pairs["weight"] / totals, second - first
    changes -= (shares * changes).sum(axis=0)
    sampling = _of_mean((shares * changes**2).sum(axis=0), state.baseline.sketch)
    return sampling + sum(map(_sketch_variance, sketches))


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


def _placements(shares: Floats) -> Floats:
    """For each class in each of some rising bins, the share of the other class that it is rightly
    ordered against, less the mean of that."""
    below = shares.cumsum(axis=0) - shares / 2
    placements = np.column_stack([1 - below[:, 1], below[:, 0]])
    centred: Floats = placements - (placements * shares).sum(axis=0)
    return centred


def _placement_variances(sketch: Sketch) -> Floats:
    weights = sketch.bins()["weight"]
    if not (totals := weights.sum(axis=0)).all():
        return np.full(2, math.nan)
    variances: Floats = (weights / totals * _placements(weights / totals) ** 2).sum(axis=0)
    return variances


def _of_mean(variances: Floats, sketch: Sketch) -> float:
    sizes = np.array(class_sizes(sketch))
    return float((variances / (sizes - 1)).sum()) if sizes.min() > _ONE else math.nan


def paired_loss(sums: LossSums, weights: Tally) -> tuple[float, float, float]:
    """The baseline's mean loss, the candidate's, and the variance of their difference."""
    total, size = weights.total, effective_size(weights)
    own, change = sums.baseline.total / total, (sums.rises.total - sums.falls.total) / total
    scatter = (
        (sums.rises.squares + sums.falls.squares)
        - 2 * change * (sums.roots_of_rises.squares - sums.roots_of_falls.squares)
        + change * change * weights.squares
    )
    return own, own + change, _unbiased(max(scatter, 0.0) / total / total, size)


def loss_scatter(sketch: Sketch, name: str, mean: float, sides: tuple[int, ...] = (0, 1)) -> float:
    """What some classes add to the variance of a mean loss, with each bin at its middle."""
    bins, units, scatter = sketch.bins(), sketch.squares_per_weight(), 0.0
    scores = (bins["low"] + bins["high"]) / 2
    for side in sides:
        chances = np.abs(1 - side - scores)
        losses = (1 - chances) ** 2 if name == "brier" else -np.log(chances.clip(_CLIP, 1 - _CLIP))
        shares = bins["weight"][:, side] / sketch.total
        scatter += float((shares * (losses - mean) ** 2).sum()) * units[side] / sketch.total
    return _unbiased(scatter, effective_size(_both(sketch)))


def _both(sketch: Sketch) -> Tally:
    negatives, positives = sketch.weights
    return Tally(sketch.count, sketch.total, negatives.squares + positives.squares)


def _unbiased(variance: float, size: float) -> float:
    return variance * size / (size - 1) if size > _ONE else math.nan
