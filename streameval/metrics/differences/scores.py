"""The variances of AUC and of the losses: of one model, and of the difference between two."""

import math

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.engine import Tally
from streameval.accumulators.paired import LossSums, PairedState
from streameval.accumulators.sketch import Sketch
from streameval.metrics.intervals import effective_size

_CLIP = float(np.finfo(float).eps)
_ONE = 1 + 1e-9  # it takes more than one sample to estimate a variance


def class_sizes(sketch: Sketch) -> list[float]:
    return [effective_size(tally) for tally in sketch.weights]


def auc_variance(sketch: Sketch) -> float:
    """DeLong's."""
    return _of_mean(_placement_variances(sketch), sketch)


def paired_auc_variance(state: PairedState) -> float:
    """DeLong's, of the difference. Where the joint sketch is no longer exact, it errs high."""
    if min(class_sizes(state.baseline.sketch)) <= _ONE:
        return math.nan
    bins = state.joint.bins()
    shares = bins["weight"] / bins["weight"].sum(axis=0)
    placements, widths = [], []
    for keys in bins["keys"].T:
        slots = np.unique(keys, return_inverse=True)[1]
        margin = np.column_stack([np.bincount(slots, column) for column in shares.T])
        placements.append(_placements(margin.astype(float))[slots])
        widths.append((margin * margin[:, ::-1] ** 2).sum(axis=0))
    first, second = placements
    variances = (shares * (second - first) ** 2).sum(axis=0)
    if state.joint.shift:
        # What a bin hides of one model's placements adds to the variance, unless the other model
        # moves with it. Then the bins' edges have added more than that already.
        shared = (shares * first * second).sum(axis=0)
        for side, own in zip(state.sides, placements, strict=True):
            seen = (shares * own**2).sum(axis=0)
            hidden = np.maximum(_placement_variances(side.sketch) - seen, 0)
            slopes = np.divide(shared, seen, out=np.full(2, -1.0), where=seen > 1e-12)
            variances += hidden * np.clip(1 - 2 * slopes, 0, 3)
        # Models may differ by so little that no case has yet crossed an edge.
        variances += 3 * np.minimum(*widths) / class_sizes(state.baseline.sketch)
    return _of_mean(variances, state.baseline.sketch)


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
