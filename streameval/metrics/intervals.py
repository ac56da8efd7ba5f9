"""Confidence intervals: Wilson's for shares of the confusion counts, and DeLong's for AUC.

Weights are read as importance, not as repeats: they enter through an effective sample size, so
scaling them all alike changes nothing.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from streameval.accumulators.binary import Counts
from streameval.accumulators.checks import check_number
from streameval.accumulators.engine import Tally, ends, share_interval
from streameval.accumulators.engine import wilson as wilson
from streameval.errors import InputError, quoted
from streameval.metrics.ranking import UNDEFINED, Bounds, Ranking

DEFAULT_LEVEL = 0.95
FEW_SAMPLES = 20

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


def widened(value: float, interval: Bounds, effect: float, least: float) -> Bounds:
    """Stretch an interval about its value by a design effect, to no less than `least`."""
    low, high = interval
    below, above = value - low, high - value
    if low <= least or high >= 1:  # that side was cut short
        below = above = max(below, above)
    stretch = math.sqrt(effect)
    return max(value - stretch * below, least), min(value + stretch * above, max(high, 1.0))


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


def delong(ranking: Ranking, z: float) -> Bounds:
    """With few samples of a class it would be too narrow, so there is none."""
    negatives, positives = map(effective_size, ranking.sketch.weights)
    if min(negatives, positives) < FEW_SAMPLES - 1e-9 or not ranking.has_both_classes:
        return UNDEFINED
    auc, summary = ranking.auc, ranking.summary
    variance = summary.negatives_variance / (negatives - 1) + summary.positives_variance / (
        positives - 1
    )
    reach = z * math.sqrt(variance)
    return ends(max(auc - reach, 0.0), min(auc + reach, 1.0))


def gini(ranking: Ranking, z: float) -> Bounds:
    low, high = delong(ranking, z)
    return ends(2 * low - 1, 2 * high - 1)
