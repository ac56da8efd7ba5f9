"""Two models side by side: on the same cases, or each on its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from streameval.accumulators.binary import FN, FP, TN, TP, BinaryState
from streameval.accumulators.engine import Tally
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.accumulators.paired import LOSSES, PairedState, PairedSums
from streameval.accumulators.tallies import pooled
from streameval.errors import InputError
from streameval.metrics import overall
from streameval.metrics.binary import NO_SAMPLES, NO_SCORES, NOT_PROBABILITIES, Reading
from streameval.metrics.differences import counts, scores
from streameval.metrics.differences.inference import LEAST_EVIDENCE, Evidence, MetricDiff, concluded
from streameval.metrics.intervals import DEFAULT_LEVEL, effective_size
from streameval.metrics.names import binary_metric, limits_of, parse_key, report_keys
from streameval.metrics.score_intervals import class_sizes, multiclass_variance, of_both
from streameval.metrics.table import NEITHER, ClassMetric, CountMetric

DIFF = "_diff"
"""What a rule adds to a metric's name."""

TaskState = BinaryState | MulticlassState | MultilabelState

_RANKINGS = {"roc_auc": 1, "gini": 2}  # each as a multiple of AUC
_OVERALL = {"multiclass": ("accuracy", *LOSSES), "multilabel": ("accuracy",)}
_NOTHING = Evidence(math.nan, math.nan, math.nan, math.nan, 0.0)


def compared_keys(task: str, further: Iterable[str] = ()) -> list[str]:
    """Those of a report's keys whose difference has a test."""
    if task != "binary":
        return list(_OVERALL[task])
    return [
        name
        for name, (metric, _) in report_keys(task, further).items()
        if name in (*_RANKINGS, "average_precision", *LOSSES)
        or (isinstance(metric, CountMetric) and metric.direction != NEITHER)
    ]


def check_compared(key: str, task: str) -> None:
    parse_key(key, task)
    if key not in compared_keys(task, [key]):
        raise InputError(
            f"there is no test for a difference in {key}; "
            f"choose from {', '.join(compared_keys(task))}"
        )


class Contrast(ABC):
    """It reads states that nothing changes meanwhile.

    Attributes
    ----------
    design_effect
        Gives that of the difference in a metric, where cases may depend on each other.
    """

    is_paired: bool

    def __init__(self, task: str) -> None:
        self.task = task
        self.design_effect: Callable[[str], float] = lambda key: 1.0

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """How many samples the baseline has, and the candidate."""

    @property
    @abstractmethod
    def sides(self) -> Sequence[BinaryState]:
        """The baseline's state and the candidate's, if the task is binary."""

    def diff(self, key: str, level: float = DEFAULT_LEVEL, *, anytime: bool = False) -> MetricDiff:
        """For one of the `compared_keys`."""
        # Among classes, accuracy is the recall of cases that are all positive.
        metric = binary_metric("recall" if key == "accuracy" and self.task != "binary" else key)
        if not all(self.sizes):
            found = _NOTHING
        elif key in _RANKINGS:
            found, scale = self._auc, _RANKINGS[key]
            own, theirs = (scale * value - (scale - 1) for value in found[:2])
            errors = scale * found.error, scale * found.anytime_error
            found = Evidence(own, theirs, *errors, found.size)
        else:
            found = self._evidence(metric)
        found = found.discounted(self.design_effect(key))
        least, most = limits_of(parse_key(key, self.task), self.task)
        return concluded(found, metric.direction, most - least, level, anytime)

    def why_undefined(self, key: str) -> str:
        """Of a difference without a value or an interval."""
        if not all(self.sizes):
            lacking = "baseline" if self.sizes[1] else "candidate"
            return f"the {lacking} has no samples" if any(self.sizes) else NO_SAMPLES
        metric = binary_metric(key)
        for name, side in zip(("baseline", "candidate"), self.sides, strict=False):
            if math.isnan((reading := Reading(side)).value(metric)):
                return f"for the {name}, {reading.why_undefined(metric)}"
        if not math.isnan(self.diff(key).value):
            return "there are too few samples of a class"
        if self.sides:
            return "some cases have a score from only one of the models"
        return f"{NO_SCORES}, or {NOT_PROBABILITIES}" if key in LOSSES else "no sample has weight"

    @cached_property
    def _auc(self) -> Evidence:
        return self._evidence(binary_metric("roc_auc"))

    @abstractmethod
    def _evidence(self, metric: ClassMetric) -> Evidence: ...


class PairedContrast(Contrast):
    is_paired = True

    def __init__(self, state: PairedState | PairedSums) -> None:
        super().__init__("binary" if isinstance(state, PairedState) else "multiclass")
        self._state, self._n = state, state.n
        self._sums = state.sums if isinstance(state, PairedState) else state

    @property
    def sizes(self) -> tuple[int, int]:
        return self._n, self._n

    @property
    def sides(self) -> Sequence[BinaryState]:
        return self._state.sides if isinstance(self._state, PairedState) else ()

    @cached_property
    def _counts(self) -> counts.PairedCounts:
        return counts.PairedCounts(self._sums.cells)

    def _evidence(self, metric: ClassMetric) -> Evidence:
        state, sums = self._state, self._sums
        if isinstance(metric, CountMetric):
            return self._counts.evidence(metric)
        whole = pooled(sums.cells)
        scored = {side.sketch.count for side in self.sides} or {whole.count}
        rarest = effective_size(whole)
        if isinstance(state, PairedState):
            rarest = min(class_sizes(state.baseline.sketch))
        if metric.name in LOSSES:
            if scored != {sums.with_losses.count} or not sums.with_losses.total:
                return _NOTHING
            own, theirs, variance = scores.paired_loss(sums.loss(metric.name), sums.with_losses)
        else:
            assert isinstance(state, PairedState)
            if scored != {state.joint.count}:
                return _NOTHING
            own, theirs = (Reading(side).value(metric) for side in state.sides)
            if metric.name == "roc_auc":
                variance = scores.paired_auc_variance(state)
            else:
                variance = scores.paired_precision_variance(state)
            if own != theirs and variance < 1e-30:  # as if one case had been ranked otherwise
                variance = 1 / rarest**2
        return _by_variance(own, theirs, variance, rarest, effective_size(whole))


class UnpairedContrast(Contrast):
    is_paired = False

    def __init__(self, task: str, baseline: TaskState, candidate: TaskState) -> None:
        super().__init__(task)
        self._states = baseline, candidate

    @property
    def sizes(self) -> tuple[int, int]:
        return self._states[0].n, self._states[1].n

    @property
    def sides(self) -> Sequence[BinaryState]:
        return [state for state in self._states if isinstance(state, BinaryState)]

    def _evidence(self, metric: ClassMetric) -> Evidence:
        values, variances, rarest = zip(*(_alone(s, metric) for s in self._states), strict=True)
        own, theirs = (effective_size(pooled(cells_of(state))) for state in self._states)
        size = 4 * own * theirs / (own + theirs or 1)  # for two equal arms, their sum
        variance = sum(variances)
        if (
            metric.name in (*_RANKINGS, "average_precision")
            and values[0] != values[1]
            and variance < 1e-30
        ):
            variance = 1 / min(rarest) ** 2
        return _by_variance(values[0], values[1], variance, min(rarest), size)


def _by_variance(
    own: float, theirs: float, variance: float, rarest: float, size: float
) -> Evidence:
    error = math.sqrt(variance)
    return Evidence(own, theirs, error, error if rarest >= LEAST_EVIDENCE else math.nan, size)


def cells_of(state: TaskState) -> list[Tally]:
    """TP, FP, FN and TN. Among classes, a sample that is right is a true positive."""
    if isinstance(state, BinaryState):
        return [state.tallies[cell] for cell in (TP, FP, FN, TN)]
    right, wrong = overall.right_and_wrong(state)
    return [right, Tally(), wrong, Tally()]


def _alone(state: TaskState, metric: ClassMetric) -> tuple[float, float, float]:
    """One model's value, its variance, and the size of the rarest class that bears on it."""
    if isinstance(metric, CountMetric):
        cells = cells_of(state)
        value = metric.function(*(cell.total for cell in cells))
        return value, *counts.count_variance(metric, cells)
    if isinstance(state, BinaryState):
        reading = Reading(state)
        if math.isnan(value := reading.value(metric)):
            return value, value, 0.0
        if metric.name in LOSSES:
            variance, _ = of_both(getattr(reading.ranking.pulls, metric.name))
            variance = scores.unbiased(variance, effective_size(pooled(state.sketch.weights)))
        else:
            variance = scores.ranking_variance(metric.name, reading.ranking)
        return value, variance, min(class_sizes(state.sketch))
    assert isinstance(state, MulticlassState)
    assert metric.multiclass is not None
    if math.isnan(value := metric.multiclass.function(state)):
        return value, value, 0.0
    size = effective_size(state.scored)
    return value, scores.unbiased(multiclass_variance(state, metric.name), size), size
