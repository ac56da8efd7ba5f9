"""The metrics that follow from the order of scores, which may have any scale."""

from collections.abc import Hashable
from typing import ClassVar

from river import base
from river.metrics.base import MultiClassMetric

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.checks import check_whole
from streameval.accumulators.multiclass import MulticlassState
from streameval.evaluators.multiclass import MulticlassEvaluator
from streameval.metrics.averages import Averages
from streameval.metrics.binary import score_value
from streameval.metrics.names import binary_metric
from streameval.metrics.table import Average
from streameval.river.adapter import AnyWindow, as_window
from streameval.river.scores import BinaryScoreMetric, ScoreAdapter, gives_scores

_ROC_AUC = binary_metric("roc_auc")


class _Ranking(BinaryScoreMetric):
    def works_with(self, model: object) -> bool:
        return gives_scores(model)


class AveragePrecision(_Ranking):
    """The precision at each positive, averaged: a step sum, not a trapezoid. `get` is O(bins)."""

    def _value(self, state: BinaryState) -> float:
        return score_value(state, "average_precision")


class _AUC(_Ranking):
    def get(self) -> float:
        """The value now, or 0.0 until both classes are there. O(1)."""
        value = self.evaluator.roc_auc()
        return value if value == value else self.stand_in_for_undefined()


class ROCAUC(_AUC):
    """The chance that a positive outscores a negative, where a tie counts half.

    `n_thresholds` has no effect, as every distinct score is a threshold.
    """

    def __init__(
        self, n_thresholds: int = 10, pos_val: Hashable = True, *, window: AnyWindow = None
    ) -> None:
        self.n_thresholds = check_whole(n_thresholds, "n_thresholds", 1)
        super().__init__(pos_val, window=window)


class RollingROCAUC(_AUC):
    """The exact AUC of the last `window_size` samples."""

    def __init__(self, window_size: int = 1000, pos_val: Hashable = True) -> None:
        self.window_size = check_whole(window_size, "window_size", 1)
        super().__init__(pos_val, window=window_size)


class _AveragedAUC(ScoreAdapter[MulticlassEvaluator], MultiClassMetric):
    _average: ClassVar[Average]

    def __init__(self, *, window: AnyWindow = None) -> None:
        super().__init__(MulticlassEvaluator(window=as_window(window)))

    def works_with(self, model: object) -> bool:
        return isinstance(model, base.Classifier)  # a clusterer has no scores

    def _value(self, state: MulticlassState) -> float:
        return Averages(state).average_of(_ROC_AUC, self._average)


class MacroROCAUC(_AveragedAUC):
    """The plain mean of each class's AUC against the rest."""

    _average = "macro"


class MicroROCAUC(_AveragedAUC):
    """The AUC of the classes' pooled scores. `get` is O(bins)."""

    _average = "micro"


class WeightedROCAUC(_AveragedAUC):
    """The mean of each class's AUC against the rest, by support."""

    _average = "weighted"
