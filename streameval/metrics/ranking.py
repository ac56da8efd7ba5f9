"""The metrics that follow from the order of scores, and certain bounds on each.

A bin that holds several scores hides the order within it. A metric's value treats such a bin as a
tie; its bounds allow for any order, and for any weight that is on the wrong side of a cut.
"""

import math
from functools import cached_property

import numpy as np

from streameval.accumulators.binary import Counts
from streameval.accumulators.bins import BinTable, Bools, Floats, Ints, WeighedBins
from streameval.accumulators.engine import Tally, ends, find_ranges, sum_pulls, summarise
from streameval.accumulators.scatter import BinPulls
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.summary import BinRanges, BinSummary, Flagged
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


def within(value: float, least: float, most: float) -> Bounds:
    """`around`, from a range that was summed in another order than `value`."""
    below, above = (gap if gap > _ROUNDING else 0.0 for gap in (value - least, most - value))
    return around(value, below, above)


def _running(weights: Floats) -> Floats:
    sums = np.zeros(len(weights) + 1)
    weights.cumsum(out=sums[1:])
    return sums


def mean_loss(sketch: Sketch, losses: tuple[Tally, Tally]) -> float:
    """`losses` is `log_losses` or `briers` of a sketch that has no score outside [0, 1]."""
    (negatives, positives), (first, second) = sketch.weights, losses
    total = negatives.total + positives.total
    return (first.total + second.total) / total if total else math.nan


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
        return summarise(self.table, DEFAULT_BANDS)

    @cached_property
    def pulls(self) -> BinPulls:
        """For a sketch that has weight."""
        sketch = self.sketch
        losses = mean_loss(sketch, sketch.log_losses), mean_loss(sketch, sketch.briers)
        return sum_pulls(self.table, sketch.weights, self.auc, *losses)

    @cached_property
    def ranges(self) -> BinRanges:
        """For a sketch that has weight and is not exact."""
        return find_ranges(self.table, DEFAULT_BANDS)

    @cached_property
    def all_bins(self) -> BinTable:
        """With those that have no weight. Samples may yet belong there, so bounds need them."""
        return self.sketch.bins()[::-1]

    @cached_property
    def flagged(self) -> tuple[Flagged, Flagged]:
        """The negatives and the positives above each cut of `all_bins`."""
        return Flagged.of(self.all_bins, 0), Flagged.of(self.all_bins, 1)

    @cached_property
    def cuts(self) -> Ints:
        """Where each cut is among those of `all_bins`."""
        cuts = np.append(self.weighty, len(self.all_bins))
        cuts[0] = 0
        return cuts

    @cached_property
    def average_precision(self) -> float:
        # The sketch holds back fading positives, but not the negatives that they ranked against.
        return self.sketch.average_precision(FAINT)

    @property
    def bins(self) -> BinTable:
        """Those that have weight."""
        return self._weighed.rows

    @cached_property
    def _weighed(self) -> WeighedBins:
        return self.sketch.weighed_bins()

    @cached_property
    def weighty(self) -> Ints:
        """Where `bins` are among `all_bins`."""
        return np.flatnonzero(self.all_bins["weight"][:, 0] + self.all_bins["weight"][:, 1])

    @cached_property
    def table(self) -> BinTable:
        return self.sketch.table()

    @cached_property
    def negatives(self) -> Floats:
        return self.bins["weight"][:, 0].copy()

    @cached_property
    def positives(self) -> Floats:
        return self.bins["weight"][:, 1].copy()

    @cached_property
    def spread(self) -> Bools:
        """Which of `all_bins` span more than one score."""
        spread: Bools = self.all_bins["low"] != self.all_bins["high"]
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
        """For each cut, the threshold that gives it under ``score > threshold``."""
        if not len(self.bins):
            return np.empty(0)
        under_all = math.nextafter(self._weighed.lowest, -math.inf)
        return np.concatenate([[self._weighed.highest], self.bins["high"][1:], [under_all]])

    @cached_property
    def extremes(self) -> list[tuple[Floats, Floats, Floats, Floats]]:
        """For each cut, the corners of the range that its true counts lie in."""
        if self.sketch.exact:
            return [(self.tp, self.fp, self.fn, self.tn)]
        false, found = (
            [(ends - side.counted)[self.cuts] for ends in (side.least, side.most)]
            for side in self.flagged
        )
        return [
            (self.tp + hits, self.fp + alarms, (self.fn - hits).clip(0), (self.tn - alarms).clip(0))
            for hits in found
            for alarms in false
        ]

    @property
    def has_both_classes(self) -> bool:
        return self.summary.positives > 0 and self.summary.negatives > 0

    def counts_at(self, threshold: float) -> Counts:
        """The counts at any threshold. A bin that it cuts is shared out by distance."""
        cut, share = _locate(self.bins, threshold)

        def between(sums: Floats) -> float:
            return float((1 - share) * sums[cut] + share * sums[cut + 1] if share else sums[cut])

        return between(self.tp), between(self.fp), between(self.fn), between(self.tn)

    def extreme_counts_at(self, threshold: float) -> list[Counts]:
        """The corners of the range that the true counts at `threshold` lie in."""
        cut, share = _locate(self.all_bins, threshold)
        tp, fp, fn, tn = self.counts_at(threshold)
        false, found = (
            (float(side.least[cut]), float(side.most[cut + (share > 0)])) for side in self.flagged
        )
        return [
            (hits, alarms, max(fn + (tp - hits), 0.0), max(tn + (fp - alarms), 0.0))
            for hits in found
            for alarms in false
        ]


def _locate(falling: BinTable, threshold: float) -> tuple[int, float]:
    """How many bins are wholly above `threshold`, and how much of the next."""
    cut = int(np.count_nonzero(falling["low"] > threshold))
    if cut == len(falling) or falling["high"][cut] <= threshold:
        return cut, 0.0
    low, high = float(falling["low"][cut]), float(falling["high"][cut])
    return cut, max((high - threshold) / (high - low), math.ulp(0))


def _bounds(ranking: Ranking, name: str, value: float) -> Bounds:
    if ranking.sketch.exact or math.isnan(value):
        return ends(value, value)
    return within(value, *getattr(ranking.ranges, name))


def roc_auc(ranking: Ranking) -> float:
    return ranking.auc


def roc_auc_bounds(ranking: Ranking) -> Bounds:
    if not ranking.has_both_classes:
        return UNDEFINED
    return _bounds(ranking, "roc_auc", ranking.auc)


def gini(ranking: Ranking) -> float:
    return 2 * roc_auc(ranking) - 1


def gini_bounds(ranking: Ranking) -> Bounds:
    low, high = roc_auc_bounds(ranking)
    return ends(2 * low - 1, 2 * high - 1)


def average_precision(ranking: Ranking) -> float:
    return ranking.average_precision


def average_precision_bounds(ranking: Ranking) -> Bounds:
    return _bounds(ranking, "average_precision", average_precision(ranking))


def ks(ranking: Ranking) -> float:
    return ranking.summary.ks if ranking.has_both_classes else math.nan


def ks_bounds(ranking: Ranking) -> Bounds:
    return _bounds(ranking, "ks", ks(ranking))


def eer(ranking: Ranking) -> float:
    return ranking.summary.eer if ranking.has_both_classes else math.nan


def eer_bounds(ranking: Ranking) -> Bounds:
    return _bounds(ranking, "eer", eer(ranking))
