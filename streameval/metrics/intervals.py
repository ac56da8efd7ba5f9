"""The confidence intervals of a binary state's counts, and how any interval is widened.

A share of the counts has Wilson's interval, and any other formula `formula_interval`.

Weights are read as importance, not as repeats: they enter through an effective sample size, so
scaling them all alike changes nothing.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from streameval.accumulators.binary import Counts
from streameval.accumulators.checks import check_number
from streameval.accumulators.engine import Tally, share_interval
from streameval.accumulators.engine import wilson as wilson
from streameval.errors import InputError, quoted
from streameval.metrics.ranking import Bounds

DEFAULT_LEVEL = 0.95

CountInterval = Callable[[Counts, Counts, float], Bounds]
"""Takes the counts, their sums of squared weights, and a z score."""


def z_score(level: object) -> float:
    coverage = check_number(level, "level")
    if not 0 < coverage < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {quoted(level)}")
    return _z_score(coverage)


@lru_cache
def _z_score(coverage: float) -> float:
    from statistics import NormalDist  # slow to import

    return -NormalDist().inv_cdf((1 - coverage) / 2)


def effective_size(tally: Tally) -> float:
    """Kish's effective sample size, which is the count if weights are equal."""
    return min(tally.total / tally.squares * tally.total, tally.count) if tally.squares else 0.0


class Share(NamedTuple):
    """part / (part + rest / `boost`), where `part` and `rest` weigh TP, FP, FN and TN from 0 to 1.

    It rises with the proportion part / (part + rest), which is the metric itself at a boost of 1.
    """

    part: Counts
    rest: Counts
    boost: float = 1.0

    def proportion_at(self, value: float) -> float:
        return value / (self.boost - (self.boost - 1) * value)

    def value_at(self, proportion: float) -> float:
        return self.boost * proportion / (1 + (self.boost - 1) * proportion)

    @property
    def interval(self) -> CountInterval:
        """Wilson's, for the proportion."""
        return partial(share_interval, *self)

    @property
    def pools_to_accuracy(self) -> bool:
        """Whether its micro average over classes is accuracy. Each error is one FP and one FN."""
        _, fp, fn, tn = self.rest
        return self.part == (1, 0, 0, 0) and not tn and math.isclose(fp + fn, self.boost)


def share(part: str, rest: str) -> Share:
    """The share of some cells, such as "tp", against others, "fp fn"."""
    return Share(_weights(part), _weights(rest))


def f_share(beta: float) -> Share:
    """An F score. For F1 the proportion is the Jaccard index J, as F1 = 2J / (1 + J)."""
    squared = beta * beta
    most = max(squared, 1)
    return Share((1, 0, 0, 0), (0, 1 / most, squared / most, 0), (1 + squared) / most)


def _weights(cells: str) -> Counts:
    tp, fp, fn, tn = (float(cell in cells.split()) for cell in ("tp", "fp", "fn", "tn"))
    return tp, fp, fn, tn


def widened(value: float, interval: Bounds, effect: float, limits: Bounds) -> Bounds:
    """Return the score interval of `effect` times fewer samples than gave this one.

    The product of its two reaches is a variance, and their difference is due to skew. Both grow
    with the effect.

    >>> widened(5, (4, 6), 4, (0, 20))
    (3.0, 7.0)
    """
    (low, high), (least, most) = interval, limits
    below, above = value - low, high - value
    if low <= least < value or value < most <= high:  # that side was cut short
        below = above = max(below, above)
    shift = effect * (above - below) / 2
    reach = math.sqrt(effect * above * below + shift * shift)
    wider = min(value + shift - reach, low), max(value + shift + reach, high)
    return max(wider[0], min(least, low)), min(wider[1], max(most, high))


def widened_share(
    value: float, interval: Bounds, effect: float, boost: float = 1.0, level: float = DEFAULT_LEVEL
) -> Bounds:
    """Return the Wilson interval of `effect` times fewer samples than gave this one.

    >>> z = z_score(0.95)
    >>> wider = widened_share(0.8, wilson(80, 20, 80, 20, z), 4)
    >>> [round(end, 4) for end in (*wider, *wilson(20, 5, 20, 5, z))]
    [0.6087, 0.9114, 0.6087, 0.9114]
    """
    scale, z = Share((1, 0, 0, 0), (0, 1, 1, 0), boost), z_score(level)
    rate, low, high = map(scale.proportion_at, (value, *interval))
    end = low if rate > 0.5 else high
    if end == rate:
        return interval
    size = z * z * end * (1 - end) / (rate - end) ** 2
    if size <= 1:
        return interval
    size = max(size / effect, 1)
    hits, misses = size * min(rate, 1), size * max(1 - rate, 0)
    low, high = wilson(hits, misses, hits, misses, z)
    return scale.value_at(low), min(scale.value_at(high), 1.0)
