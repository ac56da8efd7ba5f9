"""The metrics that read scores as probabilities, and refuse any that is not one."""

from collections.abc import Hashable
from typing import Any

from river.metrics.base import MultiClassMetric

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.checks import Number, Time, check_name
from streameval.errors import InputError, listed, quoted
from streameval.evaluators.binary import BinaryEvaluator
from streameval.metrics.ranking import mean_loss
from streameval.river.adapter import AnyWindow, as_window
from streameval.river.predictions import (
    class_scores,
    is_of_another_kind,
    require_probabilities,
    score_of,
)
from streameval.river.scores import BinaryScoreMetric, ScoreAdapter


class _Loss(ScoreAdapter[BinaryEvaluator]):
    _fmt = ""
    _is_loss = True

    @property
    def bigger_is_better(self) -> bool:
        return False

    def _value(self, state: BinaryState) -> float:
        sketch = state.sketch
        return mean_loss(sketch, sketch.log_losses)


class LogLoss(_Loss, BinaryScoreMetric):
    """The mean of -ln(the probability given to the truth), clipped as in scikit-learn."""


class CrossEntropy(_Loss, MultiClassMetric):
    """The log loss over any number of classes. A class that `y_pred` leaves out has probability 0.

    Only the true class's probability matters, so the evaluator is a binary one that holds just
    that, for a positive sample. `Evaluation` keeps every class's scores.
    """

    def __init__(self, *, window: AnyWindow = None) -> None:
        super().__init__(BinaryEvaluator(window=as_window(window)))

    def update(
        self, y_true: Hashable, y_pred: Any, w: Number = 1.0, *, time: Time | None = None
    ) -> None:
        """Count one sample. A window by time needs `time`."""
        try:
            score = y_pred[y_true] if type(y_pred) is dict else None
            for other in () if score is None else y_pred.values():
                if not 0.0 <= other <= 1.0:
                    score = None
        except (KeyError, RuntimeError, TypeError, ValueError):
            score = None
        if score is None:  # anything unusual, or wrong
            self._update_any(y_true, y_pred, w, time)
        else:
            self.evaluator.update(True, score, weight=w, time=time)

    def _sample(self, y_true: Hashable, y_pred: object) -> tuple[bool, object]:
        scores = class_scores(y_pred)
        require_probabilities(scores.values())
        if is_of_another_kind(name := check_name(y_true, "y_true"), scores):
            raise InputError(
                f"y_true is {quoted(name)}, but the classes of y_pred are {listed(scores)}; "
                "give both the same names"
            )
        return True, score_of(name, scores)

    def _ready_scores(self, y_pred: object) -> None:
        return None
