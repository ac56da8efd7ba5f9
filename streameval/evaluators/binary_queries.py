"""The questions that a binary evaluator answers, and one class of a larger task too."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from streameval.accumulators.binary import BinaryState
from streameval.evaluators.doubting import Queries
from streameval.metrics import counts, curves, probabilities, thresholds
from streameval.metrics.binary import Reading, count_value, score_value
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import binary_metric
from streameval.metrics.ranking import Bounds, Ranking
from streameval.metrics.table import with_parameter
from streameval.metrics.widening import wider_interval
from streameval.reports.withholding import Figures, figures_of

T = TypeVar("T")

_SCORES = Figures.SCORES


class Confusion(NamedTuple):
    """The weight of each outcome, which is its count if no weights were given."""

    tp: float
    fp: float
    fn: float
    tn: float


class BinaryQueries(Queries):
    """An undefined value is NaN.

    A count metric is exact at the operating point. Given a `threshold`, it comes from the sketch.
    """

    __slots__ = ()

    def _counted(
        self, formula: counts.Formula, threshold: float | None, figures: Figures = Figures.COUNTS
    ) -> float:
        return self._figure(
            figures if threshold is None else _SCORES, count_value, formula, threshold
        )

    def _mean_loss(self, name: str) -> float:
        return self._figure(_SCORES, score_value, name)

    def _named(self, name: str, threshold: float | None, question: Callable[[Reading], T]) -> T:
        figures = figures_of(str(name)) if threshold is None else _SCORES
        return self._figure(figures, lambda state: question(Reading(state, threshold)))

    def _ask_ranking(self, question: Callable[..., T], *arguments: object) -> T:
        return self._of_scores(lambda state: question(Ranking(state.sketch), *arguments))

    def _with_parameter(self, name: str, value: float) -> float:
        return self._named(name, None, lambda reading: reading.value(with_parameter(name, value)))

    def metric(
        self, name: str, *, threshold: float | None = None, beta: float | None = None
    ) -> float:
        """Any metric by its name, such as `recall` or `fbeta(2)`."""
        return self._named(
            name, threshold, lambda reading: reading.value(binary_metric(name, beta))
        )

    def bounds(
        self, name: str, *, threshold: float | None = None, beta: float | None = None
    ) -> Bounds:
        """(low, high), with the exact value certainly inside. Equal while the sketch is exact."""
        return self._named(
            name, threshold, lambda reading: reading.bounds(binary_metric(name, beta))
        )

    def interval(
        self, name: str, level: float = DEFAULT_LEVEL, *, threshold: float | None = None
    ) -> Bounds:
        """(low, high) for sampling uncertainty, or NaNs where there are too few samples.

        It assumes independent samples, unless a replay or a monitor filled the evaluator and found
        bursts.
        """
        return self._named(name, threshold, partial(self._interval, name, level))

    def _interval(self, name: str, level: float, reading: Reading) -> Bounds:
        interval = reading.interval(metric := binary_metric(name), level)
        if (effect := self._design_effect(metric.name)) > 1:
            return wider_interval(name, "binary", reading.value(metric), interval, effect, level)
        return interval

    def confusion(self, threshold: float | None = None) -> Confusion:
        """TP, FP, FN and TN."""
        return self._ask(lambda s: Confusion(*(w * s.unit for w in Reading(s, threshold).counts)))

    def precision(
        self, threshold: float | None = None, *, prevalence: float | None = None
    ) -> float:
        """TP / (TP + FP); or what that would be at another `prevalence`, by Bayes' rule."""
        if prevalence is None:
            return self._counted(counts.precision, threshold, Figures.PRECISION)
        return self._counted(counts.precision_at(prevalence), threshold)

    def fbeta(self, beta: float, threshold: float | None = None) -> float:
        """The F score that counts recall `beta` times as much as precision."""
        return self._counted(counts.fbeta(beta), threshold)

    def accuracy(self, threshold: float | None = None) -> float:
        """The share of predictions that are right."""
        return self._counted(counts.accuracy, threshold)

    def balanced_accuracy(self, threshold: float | None = None) -> float:
        """The mean of recall and specificity."""
        return self._counted(counts.balanced_accuracy, threshold)

    def recall(self, threshold: float | None = None) -> float:
        """TP / (TP + FN): the true positive rate, or sensitivity."""
        return self._counted(counts.recall, threshold)

    def specificity(self, threshold: float | None = None) -> float:
        """TN / (TN + FP): the true negative rate."""
        return self._counted(counts.specificity, threshold)

    def npv(self, threshold: float | None = None) -> float:
        """TN / (TN + FN): the negative predictive value."""
        return self._counted(counts.npv, threshold, Figures.NPV)

    def fpr(self, threshold: float | None = None) -> float:
        """FP / (FP + TN): the false positive, or false accept, rate."""
        return self._counted(counts.fpr, threshold)

    def fnr(self, threshold: float | None = None) -> float:
        """FN / (FN + TP): the false negative, or false reject, rate."""
        return self._counted(counts.fnr, threshold)

    def f1(self, threshold: float | None = None) -> float:
        """The harmonic mean of precision and recall."""
        return self._counted(counts.f1, threshold)

    def jaccard(self, threshold: float | None = None) -> float:
        """TP / (TP + FP + FN)."""
        return self._counted(counts.jaccard, threshold)

    def fowlkes_mallows(self, threshold: float | None = None) -> float:
        """The geometric mean of precision and recall."""
        return self._counted(counts.fowlkes_mallows, threshold)

    def geometric_mean(self, threshold: float | None = None) -> float:
        """The geometric mean of recall and specificity."""
        return self._counted(counts.geometric_mean, threshold)

    def mcc(self, threshold: float | None = None) -> float:
        """Matthews' correlation between truth and prediction, from -1 to 1."""
        return self._counted(counts.mcc, threshold)

    def cohen_kappa(self, threshold: float | None = None) -> float:
        """Agreement beyond chance, where 1 is perfect and 0 is chance."""
        return self._counted(counts.cohen_kappa, threshold)

    def prevalence(self, threshold: float | None = None) -> float:
        """The share of samples that are positive."""
        return self._counted(counts.prevalence, threshold, Figures.PREVALENCE)

    def roc_auc(self) -> float:
        """The chance that a positive outscores a negative, where a tie counts half."""
        return self._figure(_SCORES, score_value, "roc_auc")

    def average_precision(self) -> float:
        """The precision at each positive, averaged: a step sum, not a trapezoid."""
        return self._figure(_SCORES, score_value, "average_precision")

    def gini(self) -> float:
        """2 * AUC - 1."""
        return self._figure(_SCORES, score_value, "gini")

    def ks(self) -> float:
        """Kolmogorov-Smirnov: the largest gap between TPR and FPR."""
        return self._figure(_SCORES, score_value, "ks")

    def eer(self) -> float:
        """The equal error rate, where the ROC curve has FPR = FNR."""
        return self._figure(_SCORES, score_value, "eer")

    def partial_auc(self, max_fpr: float) -> float:
        """The area under the ROC curve up to `max_fpr`, standardised as scikit-learn's is."""
        return self._with_parameter("partial_auc", max_fpr)

    def recall_at_fpr(self, max_fpr: float) -> float:
        """The best recall of any threshold whose FPR is at most `max_fpr`."""
        return self._with_parameter("recall_at_fpr", max_fpr)

    def precision_at_recall(self, min_recall: float) -> float:
        """The best precision of any threshold whose recall is at least `min_recall`."""
        return self._with_parameter("precision_at_recall", min_recall)

    def log_loss(self) -> float:
        """The mean of -ln(the probability given to the truth), clipped as in scikit-learn."""
        return self._mean_loss("log_loss")

    def brier(self) -> float:
        """The mean squared difference between the score and the truth."""
        return self._mean_loss("brier")

    def ece(self, bins: int = probabilities.DEFAULT_BINS) -> float:
        """The expected calibration error, over so many bins of equal width."""
        return self._figure(_SCORES, lambda state: probabilities.ece(Ranking(state.sketch), bins))

    def roc_curve(self) -> curves.RocCurve:
        """(fpr, tpr, thresholds), from (0, 0) to (1, 1)."""
        return self._ask_ranking(curves.roc_curve)

    def pr_curve(self) -> curves.PrCurve:
        """(precision, recall, thresholds), by rising recall."""
        return self._ask_ranking(curves.pr_curve)

    def det_curve(self) -> curves.DetCurve:
        """(fpr, fnr, thresholds), by rising FPR."""
        return self._ask_ranking(curves.det_curve)

    def calibration_curve(
        self, bins: int = probabilities.DEFAULT_BINS
    ) -> probabilities.CalibrationCurve:
        """(observed, predicted, weight), for each bin of equal width that holds a score."""

        def read(state: BinaryState) -> probabilities.CalibrationCurve:
            curve = probabilities.calibration_curve(Ranking(state.sketch), bins)
            return curve._replace(weight=curve.weight * state.unit)

        return self._of_scores(read)

    def best_threshold(
        self,
        metric: str | None = None,
        *,
        beta: float | None = None,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        **constraints: float | None,
    ) -> thresholds.OperatingPoint:
        """The threshold that is best for a count metric (F1 unless told), or that costs least.

        Parameters
        ----------
        fp_cost, fn_cost
            What a false alarm and a miss cost. The point's `value` is then the cost per sample.
        constraints
            `min_` or `max_` before any count metric: `min_recall`, `max_fpr`, `max_flag_rate`.
            If no threshold meets them, the error says how near the nearest one comes.
        """
        objective = thresholds.objective(metric, beta, fp_cost, fn_cost)
        return self._of_scores(
            thresholds.best_threshold, objective, thresholds.constraints_of(constraints)
        )
