"""Any metric of a multiclass or multilabel state, averaged over its classes or overall."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from streameval.accumulators.binary import Counts
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.accumulators.sketch import Sketch
from streameval.metrics import binary, counts
from streameval.metrics.class_intervals import ClassCounts, RowCounts, SummedMetric, has_few_samples
from streameval.metrics.intervals import z_score
from streameval.metrics.jackknife import jackknife_interval
from streameval.metrics.names import (
    MetricKey,
    limits_of,
    overall_form,
    refused_average,
    requested_key,
)
from streameval.metrics.ranking import UNDEFINED, Bounds, Ranking
from streameval.metrics.score_intervals import ClassLosses
from streameval.metrics.table import CountMetric, Metric, ScoreMetric, TaskMetric

ManyClasses = MulticlassState | MultilabelState

_ROUNDING = 1e-12


def _mean(values: Sequence[float], weights: Sequence[float] | None = None) -> float:
    if weights is None or not any(weights):
        return math.fsum(values) / len(values) if values else math.nan
    return math.fsum(map(operator.mul, values, weights)) / math.fsum(weights)


def _terms(formula: counts.Formula, parts: Sequence[Counts]) -> list[float]:
    """An undefined term counts as 0, as in scikit-learn."""
    terms = []
    for tp, fp, fn, tn in parts:
        value = formula(tp, fp, fn, tn)
        terms.append(value if value == value else 0.0)
    return terms


def _mean_by_support(formula: counts.Formula, parts: Sequence[Counts]) -> float:
    terms, supports = [], []
    for tp, fp, fn, tn in parts:
        value = formula(tp, fp, fn, tn)
        terms.append(value * (tp + fn) if value == value else 0.0)
        supports.append(tp + fn)
    support = math.fsum(supports)
    return math.fsum(terms) / support if support else _mean(_terms(formula, parts))


def _pooled_counts(state: ManyClasses) -> Sequence[float]:
    """The sums of the classes' counts, or nothing if no class occurs."""
    if not isinstance(state, MulticlassState) or state.unlisted.count:
        return [math.fsum(cells) for cells in zip(*state.class_counts(), strict=True)]
    # An error is one class's FP and another's FN. For all other classes a sample is a TN.
    classes = len([one for one in state.classes.values() if one.occurs])
    right, wrong = state.right.total, state.wrong.total
    return (right, wrong, wrong, (classes - 1) * right + (classes - 2) * wrong) if classes else ()


def count_average(
    state: ManyClasses, metric: CountMetric, average: object, parts: Sequence[Counts] = ()
) -> float:
    """`parts` are the state's class counts, if the caller has them."""
    formula = metric.function
    if average == "micro":
        if not (pooled := _pooled_counts(state)):
            return math.nan
        value = formula(*pooled)
        return value if value == value else 0.0
    parts = parts or state.class_counts()
    if average == "macro":
        return _mean(_terms(formula, parts))
    if average == "weighted":
        return _mean_by_support(formula, parts)
    if average == "macro_pr" and average in metric.averages:
        p, r = (_mean(_terms(rate, parts)) for rate in (counts.precision, counts.recall))
        return counts.at_rates(formula, p, r) if p and r else p * r
    if average == "samples" and isinstance(state, MultilabelState):
        rows = [(tp, fp, fn, len(state.labels) - tp - fp - fn) for tp, fp, fn in state.outcomes]
        return _mean(_terms(formula, rows), [tally.total for tally in state.outcomes.values()])
    raise refused_average(metric, average, state.task)


def why_no_interval(key: MetricKey, task: str) -> str | None:
    """Return why a metric over several classes never has an interval, or else None."""
    metric, average = key
    if average is None:
        form = overall_form(metric, task)
        return (
            None
            if form and (form.interval or form.sums or form.loss_interval)
            else "there is no method for it"
        )
    if not isinstance(metric, CountMetric):
        return "how the scores within a sample go together is not kept"
    if task == "multilabel" and average not in ("micro", "samples"):
        return "which labels are wrong together is not kept"
    return None


def _sums_of(key: MetricKey, cells: ClassCounts | RowCounts, task: str) -> SummedMetric | None:
    metric, average = key
    if average is not None:
        assert isinstance(metric, CountMetric)
        return cells.average(metric.function, average)
    form = overall_form(metric, task)
    assert form is not None
    assert form.sums is not None
    return form.sums(cells)


class Averages:
    """A multiclass or multilabel state, with what several metrics share worked out once."""

    def __init__(self, state: ManyClasses) -> None:
        self.state = state

    @cached_property
    def _counts(self) -> list[Counts]:
        return self.state.class_counts()

    @cached_property
    def _rankings(self) -> list[Ranking]:
        state = self.state
        parts = state.classes if isinstance(state, MulticlassState) else state.labels
        return [Ranking(parts[name].sketch) for name in state.names()]

    @cached_property
    def _losses(self) -> ClassLosses:
        assert isinstance(self.state, MulticlassState)
        return ClassLosses(self.state, self._rankings)

    @cached_property
    def pooled(self) -> Ranking:
        pool = Sketch(self._rankings[0].sketch.max_bins if self._rankings else None)
        for ranking in self._rankings:
            pool.absorb(ranking.sketch)
        return Ranking(pool)

    def value(self, key: MetricKey | str) -> float:
        metric, average = requested_key(key, self.state.task) if isinstance(key, str) else key
        if average is not None:
            return self.average_of(metric, average)
        overall = overall_form(metric, self.state.task)
        return overall.function(self.state) if overall else math.nan

    def bounds(self, key: MetricKey) -> Bounds | None:
        """None for a metric that is always exact."""
        metric, average = key
        if average is None:
            form = overall_form(metric, self.state.task)
            return form.bounds(self.state) if form and form.bounds else None
        if not isinstance(metric, ScoreMetric) or metric.bounds is None:
            return None
        bounds_of = cache(metric.bounds)
        return (
            self._score_average(metric, average, lambda ranking: bounds_of(ranking)[0]),
            self._score_average(metric, average, lambda ranking: bounds_of(ranking)[1]),
        )

    def intervals(
        self, keys: Mapping[str, MetricKey], values: Mapping[str, float], level: object
    ) -> dict[str, Bounds]:
        """Return the intervals of those metrics that have one. They share most of the work."""
        state, z = self.state, z_score(level)
        found, by_sums = {}, {}
        for name, key in keys.items():
            form = None if key.average else overall_form(key.metric, state.task)
            if form and form.interval:
                found[name] = form.interval(state, z)
            elif form and form.loss_interval:
                found[name] = form.loss_interval(self._losses, values[name], z)
            elif why_no_interval(key, state.task) is None:
                found[name], by_sums[name] = UNDEFINED, key
        if not by_sums or has_few_samples(state):
            return found
        with np.errstate(all="ignore"):
            cells = (
                ClassCounts(state, z) if isinstance(state, MulticlassState) else RowCounts(state, z)
            )
            forms = {n: f for n, key in by_sums.items() if (f := _sums_of(key, cells, state.task))}
            spreads = cells.spreads(list(forms.values())) if forms else []
        for name, spread in zip(forms, spreads, strict=True):
            limits = limits_of(keys[name], state.task)
            interval = jackknife_interval(values[name], spread, z, limits)
            # Without a width, no sample that was tried can move it.
            if interval[1] - interval[0] > _ROUNDING * abs(values[name]):
                found[name] = interval
        return found

    def average_of(self, metric: Metric, average: object) -> float:
        if isinstance(metric, CountMetric):
            return count_average(self.state, metric, average, self._counts)
        if isinstance(metric, TaskMetric):
            raise refused_average(metric, average, self.state.task)
        return self._score_average(metric, average, metric.function)

    def why_undefined(self, metric: Metric) -> str:
        if not self._counts:
            return binary.NO_WEIGHT if self.state.n else binary.NO_SAMPLES
        form = overall_form(metric, self.state.task)
        if form and form.why_unknown and (reason := form.why_unknown(self.state)):
            return reason
        if isinstance(metric, CountMetric):
            return "all samples, or all predictions, are of one class"
        if not any(ranking.sketch.count for ranking in self._rankings):
            return binary.NO_SCORES
        if isinstance(metric, TaskMetric) or metric.needs_probabilities:
            return binary.NOT_PROBABILITIES
        return "there are no positives and negatives to rank against each other"

    def _score_average(
        self, metric: ScoreMetric, average: object, function: Callable[[Ranking], float]
    ) -> float:
        if average == "micro":
            return function(self.pooled)
        if average in ("macro", "weighted"):
            terms = [(function(r), r.sketch.weights[1].total) for r in self._rankings]
            if not metric.needs_probabilities:
                terms = [term for term in terms if not math.isnan(term[0])]
            weights = [weight for _, weight in terms] if average == "weighted" else None
            return _mean([value for value, _ in terms], weights)
        state = self.state
        by_row = state.rankings if isinstance(state, MultilabelState) else {}
        if average == "samples" and metric.name in by_row:
            weight, total = by_row[metric.name]
            return min(total.total / weight.total, 1.0) if weight.total else math.nan
        raise refused_average(metric, average, state.task)
