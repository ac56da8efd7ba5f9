"""From two values and a standard error to intervals, a p-value and a verdict."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from streameval.metrics.intervals import z_score
from streameval.metrics.ranking import Bounds

Verdict = Literal["better", "worse", "undecided"]

LEAST_EVIDENCE = 30
"""So many disagreements, or cases of each class, make a standard error fit for repeated looks."""

_TUNED_FOR = 2000  # the number of samples at which the anytime interval is nearest the plain one


class Evidence(NamedTuple):
    """What a test finds. An error is NaN where there are too few samples for it."""

    baseline: float
    candidate: float
    error: float
    anytime_error: float
    size: float  # in samples of equal weight
    exact_p: float | None = None

    def discounted(self, effect: float) -> "Evidence":
        """Return it under a design effect, for which there is no exact test."""
        if effect <= 1:
            return self
        errors = self.error * math.sqrt(effect), self.anytime_error * math.sqrt(effect)
        return Evidence(self.baseline, self.candidate, *errors, self.size / effect)


@dataclass(frozen=True)
class MetricDiff:
    """The candidate's metric less the baseline's. What cannot be told is NaN.

    Attributes
    ----------
    interval, p_value
        For one look at the samples.
    anytime_interval
        It holds however often one looks.
    verdict
        Whether the candidate is "better" or "worse" by all of the interval, or else "undecided".
    """

    baseline: float
    candidate: float
    value: float
    interval: Bounds
    p_value: float
    anytime_interval: Bounds
    verdict: Verdict


def concluded(
    found: Evidence, direction: int, most: float, level: float, anytime: bool
) -> MetricDiff:
    """`most` is the greatest difference that the metric allows."""
    value, reach = found.candidate - found.baseline, z_score(level) * found.error
    interval = max(value - reach, -most), min(value + reach, most)
    if math.isnan(value) or found.exact_p is None:
        distance = abs(value) / found.error if found.error else value and value * math.inf
        p_value = math.erfc(abs(distance) / math.sqrt(2))
    elif (p_value := found.exact_p) >= 1 - level:  # the exact test has the last word
        interval = min(interval[0], 0.0), max(interval[1], 0.0)
    reach = _robbins(found.size, 1 - level) * found.anytime_error
    always = max(value - reach, -most), min(value + reach, most)
    low, high = always if anytime else interval
    gain = direction * ((low > 0) - (high < 0))
    verdict: Verdict = "better" if gain > 0 else "worse" if gain < 0 else "undecided"
    return MetricDiff(found.baseline, found.candidate, value, interval, p_value, always, verdict)


@lru_cache(4)  # the metrics of one comparison have the same size
def _robbins(size: float, alpha: float) -> float:
    """How many standard errors the boundary of Robbins' normal mixture is from the estimate.

    >>> round(_robbins(2000, 0.05), 2), round(_robbins(2_000_000, 0.05), 2)
    (3.04, 3.87)
    """
    surprise = -2 * math.log(alpha)
    prior = _TUNED_FOR / (surprise + math.log(surprise + 1))
    if not size:
        return math.nan
    return math.sqrt((1 + prior / size) * (math.log1p(size / prior) + surprise))


def sign_test(gains: int, losses: int) -> float:
    """The two-sided p-value of so many heads and tails, which is McNemar's exact test.

    >>> round(sign_test(2, 0), 12), round(sign_test(15, 5), 6), sign_test(0, 0)
    (0.5, 0.041389, 1.0)
    """
    size, fewer = gains + losses, min(gains, losses)
    if size - 2 * fewer <= 1:
        return 1.0
    ways = math.lgamma(size + 1) - math.lgamma(fewer + 1) - math.lgamma(size - fewer + 1)
    # Terms more than ten standard deviations further out add nothing.
    heads = fewer - np.arange(min(fewer, 5 * math.isqrt(size) + 50), dtype=float)
    tail = 1 + float((heads / (size + 1 - heads)).cumprod().sum())
    return min(math.exp(ways - (size - 1) * math.log(2)) * tail, 1.0)
