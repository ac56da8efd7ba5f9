"""One metric that carries a whole evaluator."""

from functools import cache

from river import base

from streameval.errors import InputError, quoted
from streameval.evaluators.binary import BinaryEvaluator
from streameval.evaluators.multiclass import MulticlassEvaluator
from streameval.evaluators.tasks import cautions_of
from streameval.evaluators.unlocked import E
from streameval.metrics import table
from streameval.metrics.names import metric_named, split_key
from streameval.reports.withholding import Figures, figures_of
from streameval.river.scores import ScoreAdapter, gives_scores


@cache
def _entry_of(key: str) -> table.Metric:
    return metric_named(split_key(key)[0], "multiclass")


class Evaluation(ScoreAdapter[E]):
    """Feeds `evaluator` from river, so that one pass leaves the full report, curves and plots.

    Parameters
    ----------
    evaluator
        A `BinaryEvaluator` or a `MulticlassEvaluator`, with any settings. It is updated in place.
    metric
        What `get` returns, and so what river prints and selects models by: a key of the report,
        such as `roc_auc` or `f1_macro`.

    Examples
    --------
    >>> metric = Evaluation(BinaryEvaluator(), "recall")
    >>> metric.update_many([True, True, False], [0.9, 0.4, 0.2])
    >>> metric, metric.evaluator.roc_auc()
    (Evaluation(recall): 50.00%, 1.0)
    """

    def __init__(self, evaluator: E, metric: str = "accuracy") -> None:
        if not isinstance(evaluator, BinaryEvaluator | MulticlassEvaluator):
            raise InputError(
                "evaluator must be a BinaryEvaluator() or a MulticlassEvaluator(), "
                f"not {quoted(evaluator)}"
            )
        evaluator.metric(metric)  # refuses a name that it does not know
        super().__init__(evaluator)
        self.metric = metric
        if _entry_of(self.metric).direction == table.NEITHER:
            raise InputError(f"{metric} cannot rank models: neither more nor less is better")

    def get(self) -> float:
        """The value of `metric` now, or 0.0 where it is undefined, but NaN for misread input."""
        value = self.evaluator.metric(self.metric)
        if value == value:
            return value
        lacks_threshold = "threshold" in cautions_of(self.evaluator)
        is_withheld = lacks_threshold and figures_of(self.metric) & Figures.DECIDED
        return value if is_withheld else self.stand_in_for_undefined()

    @property
    def bigger_is_better(self) -> bool:
        return _entry_of(self.metric).direction != table.LOWER

    def works_with(self, model: object) -> bool:
        is_binary = isinstance(self.evaluator, BinaryEvaluator)
        return gives_scores(model) if is_binary else isinstance(model, base.Classifier)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.metric}): {self.get():{self._fmt}}"

    @property
    def _is_loss(self) -> bool:  # type: ignore[override]
        entry = _entry_of(self.metric)
        return isinstance(entry, table.ScoreMetric) and entry.needs_probabilities

    @property
    def _fmt(self) -> str:  # type: ignore[override]
        return "" if self._is_loss else ".2%"

    def _get_params(self) -> dict[str, object]:
        """A clone has the evaluator's settings, and none of its samples."""
        return {**super()._get_params(), "evaluator": self.evaluator.empty_copy()}
