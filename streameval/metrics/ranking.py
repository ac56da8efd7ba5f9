"""The metrics that follow from the order of scores, and certain bounds on each.

A bin that holds several scores hides the order within it. A metric's value treats such a bin as a
tie; its bounds put the bin's positives first, and then last.
"""

import math
from functools import cached_property

import numpy as np

from streameval.accumulators.binary import Counts
from streameval.accumulators.bins import BinTable, Bools, Floats
from streameval.accumulators.engine import ends, summarise
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.summary import BinSummary
from streameval.accumulators.tallies import FAINT

Bounds = tuple[float, float]
UNDEFINED: Bounds = (math.nan, math.nan)

DEFAULT_BANDS = 10  # of scores, for calibration
_ROUNDING = 1e-12


def around(value: float, below: float, above: float, least: float = 0.0) -> Bounds:
    """Bounds that reach so far from `value`. Unless both are 0 they allow for rounding too."""
    if math.isnan(value) or not (below or above):
        return ends(value, value)
    return ends(max(value - below - _ROUNDING, least), min(value + above + _ROUNDING, 1.0))


def _running(weights: Floats) -> Floats:
    return np.concatenate([[0.0], weights.cumsum()])


class Ranking:
    """A sketch's bins from the highest score down, read when first needed.

    Cut k predicts the first k bins positive, so there is one more cut than there are bins.
    """

    def __init__(self, sketch: Sketch) -> None:
        self.sketch = sketch

    @cached_property
    def auc(self) -> float:
        return self.sketch.auc()

    @cached_property
    def summary(self) -> BinSummary:
        return summarise(self.sketch.table(), self.auc, DEFAULT_BANDS)

    @cached_property
    def bins(self) -> BinTable:
        bins = self.sketch.bins()[::-1]
        has_weight = bins["weight"][:, 0] + bins["weight"][:, 1] > 0  # decay can underflow
        return bins if has_weight.all() else bins[has_weight]

    @cached_property
    def negatives(self) -> Floats:
        return self.bins["weight"][:, 0].copy()

    @cached_property
    def positives(self) -> Floats:
        return self.bins["weight"][:, 1].copy()

    @cached_property
    def spread(self) -> Bools:
        """Which bins hold more than one score."""
        spread: Bools = self.bins["low"] != self.bins["high"]
        return spread

    @cached_property
    def tp(self) -> Floats:
        return _running(self.positives)

    @cached_property
    def fp(self) -> Floats:
        return _running(self.negatives)

    # Summed from the other end, so that a small remainder keeps its digits.
    @cached_property
    def fn(self) -> Floats:
        return _running(self.positives[::-1])[::-1]

    @cached_property
    def tn(self) -> Floats:
        return _running(self.negatives[::-1])[::-1]

    @cached_property
    def rates(self) -> tuple[Floats, Floats]:
        """FPR and TPR, for a ranking that `has_both_classes`."""
        return self.fp / self.fp[-1], self.tp / self.tp[-1]

    @cached_property
    def precisions(self) -> Floats:
        """At the cut after each bin."""
        return self.tp[1:] / (self.tp[1:] + self.fp[1:])

    @cached_property
    def thresholds(self) -> Floats:
        """For each cut, a threshold that gives exactly it under ``score > threshold``."""
        if not len(self.bins):
            return np.empty(0)
        return np.append(self.bins["high"], math.nextafter(self.bins["low"][-1], -math.inf))

    @property
    def has_both_classes(self) -> bool:
        return self.summary.positives > 0 and self.summary.negatives > 0

    def counts_at(self, threshold: float) -> Counts:
        """The counts at any threshold. A bin that it cuts is shared out by distance."""
        cut, share = self._locate(threshold)
        return self._counts(cut, share or 0.0, share or 0.0)

    def extreme_counts_at(self, threshold: float) -> list[Counts]:
        """The corners of the range that the true counts at `threshold` lie in."""
        cut, share = self._locate(threshold)
        shares = (0.0,) if share is None else (0.0, 1.0)
        return [self._counts(cut, positive, negative) for positive in shares for negative in shares]

    def _locate(self, threshold: float) -> tuple[int, float | None]:
        """How many bins are wholly above `threshold`, and how much of the next, if it may be."""
        cut = int(np.count_nonzero(self.bins["low"] > threshold))
        if cut == len(self.bins) or self.bins["high"][cut] <= threshold:
            return cut, None
        low, high = float(self.bins["low"][cut]), float(self.bins["high"][cut])
        return cut, (high - threshold) / (high - low)

    def _counts(self, cut: int, of_positives: float, of_negatives: float) -> Counts:
        def between(sums: Floats, share: float) -> float:
            return float((1 - share) * sums[cut] + share * sums[cut + 1] if share else sums[cut])

        return (
            between(self.tp, of_positives),
            between(self.fp, of_negatives),
            between(self.fn, of_positives),
            between(self.tn, of_negatives),
        )


def roc_auc(ranking: Ranking) -> float:
    return ranking.auc


def roc_auc_bounds(ranking: Ranking) -> Bounds:
    if not ranking.has_both_classes:
        return UNDEFINED
    return around(ranking.auc, ranking.summary.auc_doubt, ranking.summary.auc_doubt)


def gini(ranking: Ranking) -> float:
    return 2 * roc_auc(ranking) - 1


def gini_bounds(ranking: Ranking) -> Bounds:
    low, high = roc_auc_bounds(ranking)
    return ends(2 * low - 1, 2 * high - 1)


def average_precision(ranking: Ranking) -> float:
    # The sketch holds back fading positives, but not the negatives that they were ranked against.
    return math.nan if ranking.summary.positives < FAINT else ranking.summary.average_precision


def average_precision_bounds(ranking: Ranking) -> Bounds:
    summary = ranking.summary
    below, above = summary.average_precision_below, summary.average_precision_above
    return around(average_precision(ranking), below, above)


def ks(ranking: Ranking) -> float:
    return ranking.summary.ks if ranking.has_both_classes else math.nan


def ks_bounds(ranking: Ranking) -> Bounds:
    return around(ks(ranking), 0.0, ranking.summary.ks_above)


def eer(ranking: Ranking) -> float:
    return ranking.summary.eer if ranking.has_both_classes else math.nan


def eer_bounds(ranking: Ranking) -> Bounds:
    return around(eer(ranking), ranking.summary.eer_below, ranking.summary.eer_above)
