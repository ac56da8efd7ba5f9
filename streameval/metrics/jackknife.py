"""The interval of any metric from its samples' pulls: how far it moves when each is left out.

The squares of the pulls add up to the variance. Their fourth powers say how few samples that
variance rests on, and so give Student's degrees of freedom. The interval is even on the scale of
log odds, or of logarithms for a metric with no upper limit, so it never leaves the metric's range.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.engine import ends
from streameval.metrics.ranking import UNDEFINED, Bounds

FEW_SAMPLES = 20
"""With fewer effective samples than this, pulls say too little."""

_Z = 1.959964
_STEEPEST = 2.0  # a standard error in log odds; one sample alone gives 1, so more is rounding
_FINEST = 1e-7  # of a sum, the least that can be left out of it without losing the digits
_BLOCK = 1 << 12  # cells


class Spread(NamedTuple):
    """What the samples say of a metric's error.

    Attributes
    ----------
    variance, fourths
        The sums of the squares and of the fourth powers of the pulls.
    bias
        By how much the metric is too high on average, at this sample size.
    fall, rise
        How far it could be moved by a kind of sample that is too rare to have been seen.
    """

    variance: float
    fourths: float
    bias: float = 0.0
    fall: float = 0.0
    rise: float = 0.0


def is_few(size: float, least: int = FEW_SAMPLES) -> bool:
    """Whether an effective size is under `least`, by more than rounding."""
    return size < least - 1e-9


def jackknife_interval(value: float, spread: Spread, z: float, limits: Bounds) -> Bounds:
    """Return the interval of a metric that lies within `limits`. It always holds the value.

    >>> [round(end, 3) for end in jackknife_interval(0.9, Spread(9e-4, 0), 1.96, (0, 1))]
    [0.824, 0.945]
    """
    (variance, fourths, bias, fall, rise), (least, most) = spread, limits
    if math.isnan(value + variance):
        return UNDEFINED
    low, high = value - fall, value + rise
    if not least < (centre := value - bias) < most:
        centre = value
    if variance > 0 and least < centre < most:
        student = _student(z, variance, fourths)
        above, per_room = centre - least, 1 / (most - least)
        odds = above / (1 - above * per_room or math.ulp(1))
        stretch = math.exp(student * min(math.sqrt(variance) * odds / above / above, _STEEPEST))
        low = min(least + odds / (stretch + odds * per_room), low)
        high = max(least + odds / (1 / stretch + odds * per_room), high)
    return ends(max(low, min(least, value)), min(high, max(most, value)))


def widened_variance(variance: float, fourths: float) -> float:
    """Return a variance with Student's allowance for its own error, at the level of 95%."""
    return variance * (_student(_Z, variance, fourths) / _Z) ** 2 if variance > 0 else variance


def _student(z: float, variance: float, fourths: float) -> float:
    """Student's quantile to first order, with Satterthwaite's degrees of freedom."""
    return z + (z * z + 1) * z / 4 * min(fourths / variance / variance, 1.0) / 2


class CellWeights(NamedTuple):
    """The sums of weights and of their squares, in cells whose samples differ in nothing else."""

    totals: Floats
    squares: Floats

    @property
    def steps(self) -> Floats:
        """The weight that stands for one sample of each cell, or 0 for an empty cell."""
        totals = self.totals
        units = np.divide(self.squares, totals, out=np.zeros(totals.shape), where=totals > 0)
        return np.minimum(np.maximum(units, _FINEST * totals), totals)


def leave_out_each(
    cells: CellWeights,
    sums: Floats,
    terms: Callable[[slice], Floats],
    unseen: Floats,
    metrics: Callable[[Floats], Floats],
) -> Sequence[Spread]:
    """Return the spreads of some metrics that follow from sums over cells that have weight.

    Parameters
    ----------
    terms
        What a unit of weight in some of the cells adds to the sums, in a column for each.
    unseen
        What each kind of sample that may have been missed would add, likewise.
    metrics
        Takes columns of sums, and gives a row for each metric.
    """
    sums, steps = sums[:, None], cells.steps
    moved = metrics(np.hstack([sums, sums + unseen]))
    values = moved[:, :1]
    variances, fourths, biases = np.zeros((3, len(values)))
    for start in range(0, len(steps), _BLOCK):
        block = slice(start, start + _BLOCK)
        step, total, squares = steps[block], cells.totals[block], cells.squares[block]
        slopes = (values - metrics(sums - step * terms(block))) / step
        seconds = squares * slopes * slopes
        variances += seconds.sum(1)
        fourths += (seconds * np.square(squares / total * slopes)).sum(1)
        biases -= (total * slopes).sum(1)
    falls, rises = values[:, 0] - np.fmin.reduce(moved, 1), np.fmax.reduce(moved, 1) - values[:, 0]
    return list(map(Spread._make, np.array([variances, fourths, biases, falls, rises]).T.tolist()))
