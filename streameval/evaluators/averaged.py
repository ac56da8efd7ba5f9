"""The questions that multiclass and multilabel evaluators answer."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from streameval.accumulators.checks import check_name
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.accumulators.tensors import scalar_of
from streameval.errors import InputError, NotFoundError, listed, quoted
from streameval.evaluators.base import Evaluator, Plottable
from streameval.evaluators.binary_queries import BinaryQueries
from streameval.metrics import overall
from streameval.metrics.averages import Averages, count_average, why_no_interval
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import metric_named, parse_key, requested_key, split_key
from streameval.metrics.ranking import UNDEFINED, Bounds
from streameval.metrics.table import METRICS, Average, Metric, TableRow, fbeta, with_parameter
from streameval.metrics.widening import wider_interval
from streameval.reports.building import report_of
from streameval.reports.report import Report
from streameval.reports.widening import widen
from streameval.reports.withholding import Figures, figures_of, withhold

T = TypeVar("T")
M = TypeVar("M", MulticlassState, MultilabelState)


class ClassView(BinaryQueries, Plottable):
    """One class against the rest, or one label. It follows its evaluator, and takes no samples."""

    __slots__ = ("_evaluator", "_name")

    def __init__(self, evaluator: Evaluator[M], name: Hashable) -> None:
        self._evaluator: Evaluator[MulticlassState] | Evaluator[MultilabelState] = evaluator
        self._name = name

    @property
    def n(self) -> int:
        return self._evaluator.n

    def report(self, metrics: Sequence[str] = ()) -> Report:
        """Every binary metric as it stands, and any further `metrics`, such as `fbeta(2)`."""
        report = self._ask(report_of, metrics, self._name)
        withhold(report, self._evaluator._cautions(), is_of_classes=True)
        widen(report, self._evaluator._effects, self._evaluator.task)
        return report

    def __repr__(self) -> str:
        return f"{self._evaluator!r}[{quoted(self._name)}]"

    def _ask(self, question: Callable[..., T], *arguments: object) -> T:
        return self._evaluator._ask(lambda s: question(s.against_rest(self._name), *arguments))

    def _design_effect(self, key: str) -> float:
        return self._evaluator._design_effect(key)

    def _why_withheld(self, figures: Figures) -> str | None:
        return self._evaluator._why_withheld(figures)


class AveragedEvaluator(Evaluator[M]):
    """An evaluator of several classes or labels.

    `average` is `micro` (pooled), `macro` (the plain mean) or `weighted` (by support). F scores
    also take `macro_pr`, the F score of macro precision and macro recall, and multilabel tasks
    take `samples`, the mean over rows.
    """

    def __getitem__(self, name: Hashable) -> ClassView:
        """The binary view of one class or label."""
        name, names = scalar_of(name), self._names()
        if not isinstance(name, Hashable) or name not in names:
            raise NotFoundError(f"there is no class {quoted(name)}; there are: {listed(names)}")
        return ClassView(self, check_name(name, "the class"))

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._names())

    def metric(
        self, name: str, *, average: Average | None = None, beta: float | None = None
    ) -> float:
        """Any metric by its name, or by its key in a report, such as `f1_macro`."""
        key = requested_key(name, self.task, average, beta)
        return self._figure(_figures(*key), lambda state: Averages(state).value(key))

    def bounds(
        self, name: str, *, average: Average | None = None, beta: float | None = None
    ) -> Bounds:
        """(low, high), with the exact value of `metric` certainly inside."""
        key = requested_key(name, self.task, average, beta)
        return self._figure(
            _figures(*key), lambda s: Averages(s).bounds(key) or (v := Averages(s).value(key), v)
        )

    def interval(
        self, name: str, level: float = DEFAULT_LEVEL, *, average: Average | None = None
    ) -> Bounds:
        """(low, high) for the sampling uncertainty of `metric`, or NaNs with too few samples."""
        key = requested_key(name, self.task, average)
        if average or not split_key(name)[1]:
            name += f"_{key.average}" if key.average else ""
        parse_key(name, self.task)
        if reason := why_no_interval(key, self.task):
            raise InputError(
                f"{name} has no interval, because {reason}; "
                "for one class, index the evaluator by its name"
            )

        def read(state: M) -> Bounds:
            averages = Averages(state)
            value = averages.value(key)
            interval = averages.intervals({name: key}, {name: value}, level)[name]
            effect = self._design_effect(name)
            return wider_interval(name, self.task, value, interval, effect, level)

        interval = self._ask(read)
        return UNDEFINED if self._why_withheld(figures_of(name)) else interval

    def accuracy(self) -> float:
        """The share of samples that are right; in a multilabel task, right in every label."""
        return self._figure(Figures.COUNTS, overall.accuracy)

    def fbeta(self, beta: float, average: Average = "macro") -> float:
        """The F score that counts recall `beta` times as much as precision."""
        return self._counted(fbeta(beta), average)

    def precision(self, average: Average = "macro") -> float:
        """TP / (TP + FP)."""
        return self._counted(METRICS["precision"], average)

    def recall(self, average: Average = "macro") -> float:
        """TP / (TP + FN): the true positive rate, or sensitivity."""
        return self._counted(METRICS["recall"], average)

    def specificity(self, average: Average = "macro") -> float:
        """TN / (TN + FP): the true negative rate."""
        return self._counted(METRICS["specificity"], average)

    def npv(self, average: Average = "macro") -> float:
        """TN / (TN + FN): the negative predictive value."""
        return self._counted(METRICS["npv"], average)

    def fpr(self, average: Average = "macro") -> float:
        """FP / (FP + TN): the false positive, or false accept, rate."""
        return self._counted(METRICS["fpr"], average)

    def fnr(self, average: Average = "macro") -> float:
        """FN / (FN + TP): the false negative, or false reject, rate."""
        return self._counted(METRICS["fnr"], average)

    def f1(self, average: Average = "macro") -> float:
        """The harmonic mean of precision and recall."""
        return self._counted(METRICS["f1"], average)

    def jaccard(self, average: Average = "macro") -> float:
        """TP / (TP + FP + FN)."""
        return self._counted(METRICS["jaccard"], average)

    def fowlkes_mallows(self, average: Average = "macro") -> float:
        """The geometric mean of precision and recall."""
        return self._counted(METRICS["fowlkes_mallows"], average)

    def prevalence(self, average: Average = "macro") -> float:
        """The share of samples that are positive."""
        return self._counted(METRICS["prevalence"], average)

    def roc_auc(self, average: Average = "macro") -> float:
        """The chance that a positive outscores a negative, where a tie counts half."""
        return self._averaged("roc_auc", average)

    def average_precision(self, average: Average = "macro") -> float:
        """The precision at each positive, averaged: a step sum, not a trapezoid."""
        return self._averaged("average_precision", average)

    def gini(self, average: Average = "macro") -> float:
        """2 * AUC - 1."""
        return self._averaged("gini", average)

    def ks(self, average: Average = "macro") -> float:
        """Kolmogorov-Smirnov: the largest gap between TPR and FPR."""
        return self._averaged("ks", average)

    def eer(self, average: Average = "macro") -> float:
        """The equal error rate, where the ROC curve has FPR = FNR."""
        return self._averaged("eer", average)

    def partial_auc(self, max_fpr: float, average: Average = "macro") -> float:
        """The area under the ROC curve up to `max_fpr`, standardised as scikit-learn's is."""
        return self._average_of(with_parameter("partial_auc", max_fpr), average)

    def recall_at_fpr(self, max_fpr: float, average: Average = "macro") -> float:
        """The best recall of any threshold whose FPR is at most `max_fpr`."""
        return self._average_of(with_parameter("recall_at_fpr", max_fpr), average)

    def precision_at_recall(self, min_recall: float, average: Average = "macro") -> float:
        """The best precision of any threshold whose recall is at least `min_recall`."""
        return self._average_of(with_parameter("precision_at_recall", min_recall), average)

    def ece(self, average: Average = "macro") -> float:
        """The expected calibration error, over ten bins of equal width."""
        return self._averaged("ece", average)

    def _averaged(self, name: str, average: Average) -> float:
        return self._average_of(metric_named(name, self.task), average)

    def _average_of(self, metric: Metric, average: Average) -> float:
        figures = _figures(metric, average)
        return self._figure(figures, lambda state: Averages(state).average_of(metric, average))

    def _counted(self, metric: TableRow, average: Average) -> float:
        return self._figure(_figures(metric, average), count_average, metric, average)

    def _names(self) -> Sequence[Hashable]:
        return self._ask(lambda state: list(state.names()))


def _figures(metric: TableRow, average: object) -> Figures:
    return figures_of(metric.name if average is None else f"{metric.name}_{average}")
