"""Every metric by name. Methods, reports, gates, series and alerts all come from this table."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, Generic, Literal, TypeVar

from streameval.accumulators.checks import check_number, check_whole
from streameval.accumulators.engine import formula_interval
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.errors import InputError, quoted
from streameval.metrics import (
    agreement,
    counts,
    intervals,
    operating,
    outcomes,
    overall,
    probabilities,
    ranking,
    score_intervals,
    top_scores,
)
from streameval.metrics.class_intervals import SummedMetric
from streameval.metrics.intervals import Share, f_share, share
from streameval.metrics.outcomes import Measure
from streameval.metrics.ranking import Bounds, Ranking
from streameval.metrics.score_intervals import ClassLosses

HIGHER, LOWER, NEITHER = 1, -1, 0
"""Which direction is better."""

Average = Literal["micro", "macro", "macro_pr", "weighted", "samples"]
S = TypeVar("S")

_SIGNED = (-1.0, 1.0)


@dataclass(frozen=True)
class Overall(Generic[S]):
    """A metric's form for a multiclass or multilabel task as a whole, with no class average.

    One without `bounds` is always exact. `why_unknown` may give a reason for having no value.
    Its interval comes from the state, from the jackknife over its `sums`, or from the classes'
    sketches. It may have `limits` of its own.
    """

    function: Callable[[S], float]
    measure: Measure | None = None
    interval: Callable[[S, float], Bounds] | None = None
    bounds: Callable[[S], Bounds] | None = None
    why_unknown: Callable[[S], str | None] | None = None
    sums: Callable[[Any], SummedMetric | None] | None = None
    loss_interval: Callable[[ClassLosses, float, float], Bounds] | None = None
    limits: Bounds | None = None


@dataclass(frozen=True)
class _Row:
    """A report of several classes lists the overall form for its task, or else the `averages`."""

    name: str
    _: KW_ONLY
    limits: Bounds = (0.0, 1.0)
    averages: tuple[Average, ...] = ("macro", "weighted", "micro", "samples")
    multiclass: Overall[MulticlassState] | None = None
    multilabel: Overall[MultilabelState] | None = None


@dataclass(frozen=True)
class CountMetric(_Row):
    """A function of TP, FP, FN and TN. One that is a `share` has alerts."""

    function: counts.Formula
    direction: int
    share: Share | None = None

    @cached_property
    def interval(self) -> intervals.CountInterval:
        if self.share:
            return self.share.interval
        return partial(formula_interval, self.function, self.limits[0])


@dataclass(frozen=True)
class ScoreMetric(_Row):
    """A function of the sketch. One without `bounds` is always exact.

    Alerts follow it by `measure`, and its averages over labels by `label_measures`.
    """

    function: Callable[[Ranking], float]
    direction: int
    bounds: Callable[[Ranking], Bounds] | None = None
    interval: Callable[[Ranking, float], Bounds] | None = None
    measure: Measure | None = None
    label_measures: Mapping[Average, Measure] = field(default_factory=dict)
    needs_probabilities: bool = False


@dataclass(frozen=True)
class TaskMetric(_Row):
    """One that has overall forms alone, and no value for one class."""

    direction: int


ClassMetric = CountMetric | ScoreMetric
Metric = ClassMetric | TaskMetric


@dataclass(frozen=True)
class Parametrised:
    """A row for each value of a parameter, named as `fbeta(2)`. Reports hold it on request."""

    name: str
    parameter: str
    example: float | str
    row: Callable[[object], Metric]  # it refuses a bad value


TableRow = Metric | Parametrised


def fbeta(beta: object) -> CountMetric:
    return _fbeta(check_number(beta, "beta"))


@lru_cache
def _fbeta(beta: float) -> CountMetric:
    return CountMetric("fbeta", counts.fbeta(beta), HIGHER, f_share(beta), averages=_F_AVERAGES)


def _top_k_accuracy(k: object) -> TaskMetric:
    most = check_whole(k, "k", 1)
    form = Overall(
        partial(top_scores.top_k_accuracy, most),
        interval=partial(top_scores.top_k_interval, most),
        why_unknown=top_scores.why_unknown,
    )
    return TaskMetric("top_k_accuracy", HIGHER, multiclass=form)


def _weighted_kappa(weights: object) -> TaskMetric:
    power = agreement.power_of(weights)
    form = Overall(
        partial(agreement.weighted_kappa, power),
        interval=partial(agreement.weighted_kappa_interval, power),
        why_unknown=agreement.why_unknown,
    )
    return TaskMetric("weighted_kappa", HIGHER, limits=_SIGNED, multiclass=form)


def _at_a_rate(
    function: Callable[[float, Ranking], float],
    bounds: Callable[[float, Ranking], Bounds],
    parameter: str,
    example: float,
    *,
    takes_zero: bool = True,
) -> Parametrised:
    name = function.__name__

    def row(given: object) -> ScoreMetric:
        rate = check_number(given, parameter)
        if not 0 <= rate <= 1 or not (rate or takes_zero):
            least = "from 0 to" if takes_zero else "above 0 and at most"
            raise InputError(f"{parameter} must be {least} 1, not {quoted(given)}")
        return ScoreMetric(name, partial(function, rate), HIGHER, partial(bounds, rate))

    return Parametrised(name, parameter, example, row)


def with_parameter(name: str, value: object) -> Metric:
    row = METRICS[name]
    assert isinstance(row, Parametrised)
    return row.row(value)


_F_AVERAGES: tuple[Average, ...] = ("macro", "macro_pr", "weighted", "micro", "samples")

_ROWS: list[TableRow] = [
    CountMetric(
        "accuracy",
        counts.accuracy,
        HIGHER,
        share("tp tn", "fp fn"),
        multiclass=Overall(overall.accuracy, outcomes.EXACT_MATCH, overall.accuracy_interval),
        multilabel=Overall(overall.accuracy, outcomes.EXACT_MATCH, overall.accuracy_interval),
    ),
    CountMetric(
        "balanced_accuracy",
        counts.balanced_accuracy,
        HIGHER,
        averages=("macro",),
        multiclass=Overall(overall.balanced_accuracy, sums=overall.balanced_accuracy_sums),
    ),
    CountMetric("precision", counts.precision, HIGHER, share("tp", "fp")),
    CountMetric("recall", counts.recall, HIGHER, share("tp", "fn")),
    CountMetric("specificity", counts.specificity, HIGHER, share("tn", "fp")),
    CountMetric("npv", counts.npv, HIGHER, share("tn", "fn")),
    CountMetric("fpr", counts.fpr, LOWER, share("fp", "tn")),
    CountMetric("fnr", counts.fnr, LOWER, share("fn", "tp")),
    CountMetric("f1", counts.f1, HIGHER, f_share(1), averages=_F_AVERAGES),
    Parametrised("fbeta", "beta", 2, fbeta),
    CountMetric("jaccard", counts.jaccard, HIGHER, share("tp", "fp fn")),
    CountMetric("fowlkes_mallows", counts.fowlkes_mallows, HIGHER),
    CountMetric(
        "geometric_mean",
        counts.geometric_mean,
        HIGHER,
        averages=(),
        multiclass=Overall(overall.geometric_mean),
    ),
    CountMetric(
        "mcc",
        counts.mcc,
        HIGHER,
        limits=_SIGNED,
        averages=("macro",),
        multiclass=Overall(overall.mcc, sums=overall.mcc_sums),
    ),
    CountMetric(
        "cohen_kappa",
        counts.cohen_kappa,
        HIGHER,
        limits=_SIGNED,
        averages=("macro",),
        multiclass=Overall(overall.cohen_kappa, sums=overall.cohen_kappa_sums),
    ),
    Parametrised("weighted_kappa", "weights", "quadratic", _weighted_kappa),
    CountMetric("prevalence", counts.prevalence, NEITHER, share("tp fn", "fp tn"), averages=()),
    TaskMetric(
        "hamming_loss",
        LOWER,
        multilabel=Overall(overall.hamming_loss, outcomes.ERRORS, sums=overall.hamming_loss_sums),
    ),
    ScoreMetric(
        "roc_auc",
        ranking.roc_auc,
        HIGHER,
        ranking.roc_auc_bounds,
        score_intervals.roc_auc,
        outcomes.RANKS,
        {"samples": outcomes.ROW_AUC},
    ),
    ScoreMetric(
        "average_precision",
        ranking.average_precision,
        HIGHER,
        ranking.average_precision_bounds,
        score_intervals.average_precision,
        label_measures={"samples": outcomes.ROW_AVERAGE_PRECISION},
    ),
    ScoreMetric(
        "gini",
        ranking.gini,
        HIGHER,
        ranking.gini_bounds,
        score_intervals.gini,
        outcomes.GINI,
        limits=_SIGNED,
        averages=(),
    ),
    ScoreMetric("ks", ranking.ks, HIGHER, ranking.ks_bounds, averages=()),
    ScoreMetric("eer", ranking.eer, LOWER, ranking.eer_bounds, averages=()),
    _at_a_rate(
        operating.partial_auc, operating.partial_auc_bounds, "max_fpr", 0.1, takes_zero=False
    ),
    _at_a_rate(operating.recall_at_fpr, operating.recall_at_fpr_bounds, "max_fpr", 0.01),
    _at_a_rate(
        operating.precision_at_recall, operating.precision_at_recall_bounds, "min_recall", 0.9
    ),
    Parametrised("top_k_accuracy", "k", 5, _top_k_accuracy),
    ScoreMetric(
        "log_loss",
        probabilities.log_loss,
        LOWER,
        interval=score_intervals.log_loss,
        limits=(0.0, math.inf),
        needs_probabilities=True,
        averages=("macro",),
        multiclass=Overall(overall.log_loss, loss_interval=ClassLosses.log_loss),
    ),
    ScoreMetric(
        "brier",
        probabilities.brier,
        LOWER,
        interval=score_intervals.brier,
        measure=outcomes.BRIER,
        label_measures={"macro": outcomes.BRIER},
        needs_probabilities=True,
        averages=("macro",),
        multiclass=Overall(
            overall.brier,
            outcomes.SUMMED_BRIER,
            loss_interval=ClassLosses.brier,
            limits=(0.0, math.inf),
        ),
    ),
    ScoreMetric(
        "ece",
        probabilities.ece,
        LOWER,
        probabilities.ece_bounds,
        needs_probabilities=True,
        averages=(),
    ),
    TaskMetric(
        "ece_top",
        LOWER,
        multiclass=Overall(
            top_scores.ece_top, bounds=top_scores.ece_top_bounds, why_unknown=top_scores.why_unknown
        ),
    ),
]

METRICS = {row.name: row for row in _ROWS}
"""In the order of reports."""
