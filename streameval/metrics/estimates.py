"""Metrics without labels: each score counts as positive by its chance, and as negative by the rest.

The input is a sketch of scores by decision. The result is an ordinary state, so each metric is the
function that it always is. An interval is for the value that the labels will give. By the delta
method, it covers both their luck and the error of the calibration.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from itertools import starmap
from typing import cast

import numpy as np

from streameval.accumulators.binary import FN, FP, TN, TP, BinaryState, Counts
from streameval.accumulators.bins import Floats
from streameval.accumulators.engine import Tally
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.sketch import Sketch
from streameval.metrics.averages import Averages
from streameval.metrics.binary import Reading
from streameval.metrics.calibration import (
    Calibrated,
    Calibration,
    by_class,
    centres,
    squared_weights,
)
from streameval.metrics.counts import Formula
from streameval.metrics.intervals import wilson
from streameval.metrics.names import MetricKey, parse_key
from streameval.metrics.ranking import Bounds
from streameval.metrics.table import CountMetric, Metric, ScoreMetric

_SIGNED = ("mcc", "cohen_kappa", "gini")  # these run from -1
_STEP, _TINY = 1e-3, float(np.finfo(float).tiny)


def can_estimate(metric: Metric) -> bool:
    """Losses judge the calibration, which an estimate takes from the reference, class by class."""
    if isinstance(metric, ScoreMetric):
        return not metric.needs_probabilities
    return isinstance(metric, CountMetric)


def _tally(weight: float) -> Tally:
    return Tally(int(weight > 0), float(weight))


def _slope(rise: float, step: float) -> float:
    return rise / step if step and not math.isnan(rise) else 0.0


class ClassEstimate:
    """A binary task, or one class against the rest. With no calibration, it never occurs."""

    def __init__(self, by_decision: Sketch, calibration: Calibration | None) -> None:
        self._sketch, self._bins = by_decision, by_decision.bins()
        self._weights = by_class(self._bins["weight"]) / by_decision.total  # unflagged, flagged
        self._totals: Floats = self._weights[0] + self._weights[1]
        self._fit = Calibrated.as_impossible(len(self._bins))
        if calibration:
            self._fit = calibration.at(centres(self._bins))
        self.chances = self._fit.chances

    @property
    def positives(self) -> float:
        return float((self._totals * self.chances).sum())

    @cached_property
    def state(self) -> BinaryState:
        """Its weights add up to 1."""
        table, sides = self._sketch.table(), np.array([1 - self.chances, self.chances])
        for side, weights in enumerate(sides * self._totals):
            table["weight"][:, side], table["count"][:, side] = weights, weights > 0
        if not self._sketch.exact:
            table["below"] = table["above"] = 0
        if not self._totals.all():
            table = table[self._totals > 0]
        state = BinaryState(math.nan, Sketch(self._sketch.max_bins))
        state.sketch.add_table(table, self._sketch.limits)
        (tn, fp), (fn, tp) = (sides[:, None] * self._weights).sum(2).tolist()
        for place, weight in zip((TN, FP, FN, TP), (tn, fp, fn, tp), strict=True):
            state.tallies[place].absorb(_tally(weight))
        for tally, weight in zip(state.sketch.weights, (tn + fp, fn + tp), strict=True):
            tally.absorb(_tally(weight))
        return state

    def value(self, key: MetricKey) -> float:
        return self._reading.value(key.metric)

    def variance(self, key: MetricKey) -> float | None:
        if not isinstance(key.metric, CountMetric):
            return self.ranking_variance(key.metric.name)
        flagged, rest, both = self.count_errors(key.metric.function)
        return flagged + rest + 2 * both

    def count_errors(self, formula: Formula) -> tuple[float, float, float]:
        """A formula's variance through the flagged, that through the rest, and their covariance."""
        probes, flagged_step, rest_step = self._probes
        up, down, rest_up, rest_down = starmap(formula, probes)
        flagged, rest = _slope(up - down, flagged_step), _slope(rest_up - rest_down, rest_step)
        (of_rest, of_both), (_, of_flagged) = self._count_covariance
        return of_flagged * flagged * flagged, of_rest * rest * rest, of_both * flagged * rest

    def ranking_variance(self, name: str) -> float | None:
        """None for a metric whose slope is not known."""
        if name == "average_precision":
            return self._variance_by(self._precision_slopes)
        if name in ("roc_auc", "gini"):
            return self._auc_variance * (4 if name == "gini" else 1)
        return None

    @cached_property
    def _auc_variance(self) -> float:
        return self._variance_by(self._auc_slopes)

    def _variance_by(self, slopes_of: Callable[[Floats, float, float], Floats]) -> float:
        """Given how a metric moves with each bin's positives."""
        positives = self._totals * self.chances
        found, rest = float(positives.sum()), float((self._totals - positives).sum())
        if not (found > 0 and rest > 0):
            return 0.0
        slopes = slopes_of(positives, found, rest)
        luck = (slopes * slopes * self._luck).sum()
        return float(luck + self._fit.covariance((slopes * self._totals)[None])[0, 0])

    def _precision_slopes(self, positives: Floats, found: float, rest: float) -> Floats:
        flagged = np.maximum(self._totals[::-1].cumsum()[::-1], _TINY)
        precisions = positives[::-1].cumsum()[::-1] / flagged
        value = (positives * precisions).sum() / found
        slopes: Floats = (precisions + (positives / flagged).cumsum() - value) / found
        return slopes

    def _auc_slopes(self, positives: Floats, found: float, rest: float) -> Floats:
        ranks, value = self._totals.cumsum() - self._totals / 2, self._reading.ranking.auc
        slopes: Floats = (ranks - (found + value * (rest - found))) / (found * rest)
        return slopes

    @cached_property
    def _probes(self) -> tuple[list[Counts], float, float]:
        """The counts with a few more and a few fewer positives, among the flagged and the rest."""
        tp, fp, fn, tn = self.state.counts()
        probes = [(tp + more, fp - more, fn, tn) for more in (_STEP * fp, -_STEP * tp)]
        probes += [(tp, fp, fn + more, tn - more) for more in (_STEP * tn, -_STEP * fn)]
        return probes, _STEP * (tp + fp), _STEP * (fn + tn)

    @cached_property
    def _reading(self) -> Reading:
        return Reading(self.state)

    @cached_property
    def _luck(self) -> Floats:
        """The variance of each bin's positives, by decision, if the calibration is right."""
        weights, counts = by_class(self._bins["weight"]), by_class(self._bins["count"])
        squares = squared_weights(self._sketch, weights, counts) / self._sketch.total**2
        return squares * self._fit.noise

    @cached_property
    def _count_covariance(self) -> list[list[float]]:
        covariance = self._fit.covariance(self._weights).tolist()
        for side, luck in enumerate(self._luck.sum(1).tolist()):
            covariance[side][side] += luck
        return cast(list[list[float]], covariance)


class MulticlassEstimate:
    """The classes are calibrated apart, and then scaled alike to account for every prediction."""

    def __init__(
        self, by_decision: MulticlassState, calibrations: Mapping[Hashable, Calibration | None]
    ) -> None:
        self.classes = {
            name: ClassEstimate(by_decision.against_rest(name).sketch, calibration)
            for name, calibration in calibrations.items()
        }
        total = sum(each.positives for each in self.classes.values())
        state = MulticlassState(tuple(calibrations), by_decision.max_bins)
        for name, each in self.classes.items():
            each.chances = np.minimum(each.chances / (total or 1), 1)
            one, (tp, fp, fn, _) = state.classes[name], each.state.counts()
            one.sketch = each.state.sketch
            one.hits, one.false_alarms, one.misses = _tally(tp), _tally(fp), _tally(fn)
            state.right.absorb(one.hits)
            state.wrong.absorb(one.false_alarms)
        self._averages, self._surplus = Averages(state), total - 1
        self._present = [self.classes[name] for name, one in state.classes.items() if one.occurs]

    def value(self, key: MetricKey) -> float:
        return self._averages.value(key)

    def variance(self, key: MetricKey) -> float | None:
        """The scaling is itself in doubt, so the counts may be off by as much as it moved them."""
        if (variance := self._of_classes(key)) is None or not isinstance(key.metric, CountMetric):
            return variance
        return variance + (self._surplus * self.value(key)) ** 2

    def _of_classes(self, key: MetricKey) -> float | None:
        """An error counts in two classes, so those parts are taken to move together."""
        (metric, average), classes = key, self._present
        if metric.name == "balanced_accuracy" and average is None:
            metric, average = parse_key("recall_macro", "multiclass")
        if metric.name == "accuracy" and average is None:
            return sum(each.count_errors(lambda tp, fp, fn, tn: tp)[0] for each in classes)
        if average != "macro":
            return None
        if isinstance(metric, CountMetric):
            flagged, rest, _ = np.sum([each.count_errors(metric.function) for each in classes], 0)
            return ((math.sqrt(flagged) + math.sqrt(rest)) / len(classes)) ** 2
        variances = [each.ranking_variance(metric.name) for each in classes]
        return None if None in variances else 2 * sum(filter(None, variances)) / len(classes) ** 2


Estimate = ClassEstimate | MulticlassEstimate


def estimate_interval(estimate: Estimate, key: MetricKey, z: float) -> Bounds | None:
    """It spans both Wald's interval and Wilson's, since few labels give lumpy and skewed values."""
    if (variance := estimate.variance(key)) is None:
        return None
    value, least = estimate.value(key), -1.0 if key.metric.name in _SIGNED else 0.0
    if math.isnan(value) or variance <= 0:
        return value, value
    share, variance = min(max((value - least) / (1 - least), 0), 1), variance / (1 - least) ** 2
    low, high = share - z * math.sqrt(variance), share + z * math.sqrt(variance)
    if size := share * (1 - share) / variance:
        hits, misses = size * share, size * (1 - share)
        inner = wilson(hits, misses, hits, misses, z)
        low, high = min(low, inner[0]), max(high, inner[1])
    return least + (1 - least) * max(low, 0.0), least + (1 - least) * min(high, 1.0)
