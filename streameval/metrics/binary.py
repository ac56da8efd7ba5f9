"""Any metric of a binary state: its value, bounds and interval, or why it has none."""

import math
from functools import cached_property

from streameval.accumulators.binary import BinaryState, Counts
from streameval.accumulators.checks import check_number
from streameval.accumulators.tallies import FAINT
from streameval.errors import InputError
from streameval.metrics.counts import Formula
from streameval.metrics.intervals import z_score
from streameval.metrics.names import binary_metric, known_keys
from streameval.metrics.ranking import Bounds, Ranking, around
from streameval.metrics.table import METRICS, ClassMetric, CountMetric, ScoreMetric, TableRow

NO_SAMPLES = "there are no samples"
NO_WEIGHT = "every sample has a weight of 0"
NO_SCORES = "no sample has a score"
NOT_PROBABILITIES = "some scores are outside [0, 1]"


def count_value(state: BinaryState, formula: Formula, threshold: object = None) -> float:
    """A count metric, with nothing built on the way for the operating point."""
    counts = state.counts() if threshold is None else Reading(state, threshold).counts
    return formula(*counts)


def score_value(state: BinaryState, name: str) -> float:
    metric = METRICS[name]
    assert isinstance(metric, ScoreMetric)
    return metric.function(Ranking(state.sketch))


class Reading:
    """A binary state at a threshold, or at its operating point for None."""

    def __init__(self, state: BinaryState, threshold: object = None) -> None:
        self.state = state
        self.ranking = Ranking(state.sketch)
        self._has_threshold = threshold is not None
        at = None if threshold is None else check_number(threshold, "threshold")
        self._off_threshold = None if state.counts_are_at(at) else at

    @cached_property
    def counts(self) -> Counts:
        if self._off_threshold is None:
            return self.state.counts()
        return self.ranking.counts_at(self._off_threshold)

    def value(self, metric: TableRow) -> float:
        if isinstance(metric, CountMetric):
            return float(metric.function(*self.counts))
        assert isinstance(metric, ScoreMetric)
        self._refuse_threshold(metric)
        return metric.function(self.ranking)

    def bounds(self, metric: ClassMetric) -> Bounds:
        if isinstance(metric, ScoreMetric) and metric.bounds:
            self._refuse_threshold(metric)
            return metric.bounds(self.ranking)
        value = self.value(metric)
        if isinstance(metric, ScoreMetric) or self._off_threshold is None:
            return value, value
        # Every count metric rises or falls steadily with TP and with FP, so its extremes are at
        # the corners. One that is 0/0 at a corner is either 0 beside it or covered by the others.
        extremes = self.ranking.extreme_counts_at(self._off_threshold)
        values = [metric.function(*counts) for counts in extremes]
        corners = [0.0 if math.isnan(each) else each for each in values]
        if math.isnan(value):  # yet samples that are in doubt may define it
            return (value, value) if all(map(math.isnan, values)) else (min(corners), 1.0)
        least = -1.0 if min(corners) < 0 else 0.0
        return around(value, max(value - min(corners), 0), max(max(corners) - value, 0), least)

    def interval(self, metric: ClassMetric, level: object) -> Bounds:
        z = z_score(level)
        if metric.interval is None:
            offered = ", ".join(key for key in known_keys("binary") if binary_metric(key).interval)
            raise InputError(f"{metric.name} has no interval; these do: {offered}")
        if isinstance(metric, ScoreMetric):
            return metric.interval(self.ranking, z)
        return metric.interval(self.counts, self._squares(), z)

    def why_undefined(self, metric: ClassMetric) -> str:
        sketch = self.state.sketch
        if not self.state.counted:
            return NO_WEIGHT if self.state.n else NO_SAMPLES
        if isinstance(metric, ScoreMetric):
            if not sketch.count:
                return NO_SCORES
            if metric.needs_probabilities:
                return NOT_PROBABILITIES
            if 0 < sketch.weights[1].total < FAINT and "precision" in metric.name:
                return "the positives have faded away"
            return f"no scored sample is {'negative' if sketch.weights[1].total else 'positive'}"
        # Name the gap which, filled with one sample, would give the metric a value.
        tp, fp, fn, tn = self.counts
        gaps = [
            (tp + fn, "no sample is positive", (tp, fp, 1, tn)),
            (fp + tn, "no sample is negative", (tp, 1, fn, tn)),
            (tp + fp, "nothing is predicted positive", (tp, 1, fn, tn)),
            (fn + tn, "nothing is predicted negative", (tp, fp, 1, tn)),
        ]
        found = [(why, filled) for weight, why, filled in gaps if not weight]
        decisive = [why for why, filled in found if not math.isnan(metric.function(*filled))]
        return " and ".join(decisive or [why for why, _ in found]) or "the weights are too small"

    def _refuse_threshold(self, metric: ScoreMetric) -> None:
        if self._has_threshold:
            raise InputError(f"{metric.name} covers all thresholds, so it takes none")

    def _squares(self) -> Counts:
        if self._off_threshold is None:
            return self.state.squares()
        negative, positive = self.state.sketch.squares_per_weight()
        tp, fp, fn, tn = self.counts
        return tp * positive, fp * negative, fn * positive, tn * negative
