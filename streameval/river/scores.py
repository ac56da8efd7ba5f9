"""The bases of the metrics that take scores."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base
from river.metrics.base import BinaryMetric

from streameval.accumulators import checks, columns, engine
from streameval.accumulators.checks import Number, Time
from streameval.accumulators.matrices import named_columns
from streameval.errors import InputError
from streameval.evaluators.binary import BinaryEvaluator
from streameval.evaluators.unlocked import E
from streameval.river.adapter import Adapter, AnyWindow, as_window
from streameval.river.predictions import (
    class_scores,
    entries_of,
    holds_only,
    is_absent,
    plain_column,
    positive_score,
    require_probabilities,
)


def gives_scores(model: object) -> bool:
    return isinstance(model, base.Classifier | base.AnomalyDetector | base.AnomalyFilter)


def _check_given(y_true: object, w: object) -> None:
    checks.check_name(y_true, "y_true")
    checks.check_weight(w)


class ScoreAdapter(Adapter[E]):
    """A sample whose `y_pred` is None or empty has nothing to judge, and counts in `skipped`."""

    _is_loss = False

    def __init__(self, evaluator: E) -> None:
        self.evaluator = evaluator
        self.skipped = 0

    @property
    def requires_labels(self) -> bool:
        return False

    def update(
        self, y_true: Hashable, y_pred: object, w: Number = 1.0, *, time: Time | None = None
    ) -> None:
        """Count one sample. A window by time needs `time`."""
        positive = self._positive
        score: Any = y_pred.get(positive) if type(y_pred) is dict else y_pred
        is_score = positive is not None and isinstance(score, float | np.float32)
        if is_score and (0.0 <= score <= 1.0 or not self._is_loss):
            self.evaluator.update(y_true, score, weight=w, time=time)
        else:
            self._update_any(y_true, y_pred, w, time)

    if not TYPE_CHECKING and engine.COMPILED:  # a Python call would cost as much as the update
        update = engine.update_by_key

    def _update_any(self, y_true: Hashable, y_pred: object, w: Number, time: Time | None) -> None:
        if is_absent(y_pred):
            _check_given(y_true, w)
            self.skipped += 1
        else:
            self.evaluator.update(*self._sample(y_true, y_pred), weight=w, time=time)

    def revert(
        self, y_true: Hashable, y_pred: object, w: Number = 1.0, *, time: Time | None = None
    ) -> None:
        """Undo an `update` that had the same arguments."""
        if not is_absent(y_pred):
            self.evaluator.revert(*self._sample(y_true, y_pred), weight=w, time=time)
        elif self.skipped:
            self.skipped -= 1
        else:
            raise InputError("cannot revert a sample without a prediction: none was skipped")

    def update_many(
        self, y_true: object, y_pred: object, w: object = 1.0, *, time: object = None
    ) -> None:
        """`update` for columns, or for a data frame of scores with a column for each class.

        If any sample is refused, none is counted.
        """
        y_pred = plain_column(y_pred, "f")
        if (ready := self._ready_scores(y_pred)) is not None:
            self.evaluator.update_many(y_true, ready, weight=w, time=time)
            return
        truths, predictions = entries_of(y_true, "y_true"), entries_of(y_pred, "y_pred")
        weights = [w] * len(truths) if columns.is_single(w) else entries_of(w, "w")
        times = None if columns.is_single(time) else entries_of(time, "time")
        columns.common_length(y_true=truths, y_pred=predictions, w=weights, time=times)
        samples = {}
        for row, (truth, prediction) in enumerate(zip(truths, predictions, strict=True)):
            columns.checked_at(row, _check_given, truth, weights[row])
            if not is_absent(prediction):
                samples[row] = columns.checked_at(row, self._sample, truth, prediction)
        if samples:
            self.evaluator.update_many(
                *map(list, zip(*samples.values(), strict=True)),
                weight=[weights[row] for row in samples],
                time=time if times is None else [times[row] for row in samples],
            )
        self.skipped += len(truths) - len(samples)

    @property
    def _positive(self) -> Hashable:
        """The class whose score the evaluator takes, or None if it takes them all."""
        if not isinstance(self.evaluator, BinaryEvaluator):
            return None
        positive = self.evaluator.positive
        return True if positive is None else positive

    def _sample(self, y_true: Hashable, y_pred: object) -> tuple[Hashable, Any]:
        """The label and the score for the evaluator."""
        positive = self._positive
        score = class_scores(y_pred) if positive is None else positive_score(y_pred, positive)
        if self._is_loss:
            require_probabilities(score.values() if isinstance(score, dict) else [score])
        return y_true, score

    def _ready_scores(self, y_pred: object) -> object:
        """The scores of a batch, if the evaluator can have them with no look at each row."""
        by_class, positive = named_columns(y_pred), self._positive
        if positive is None:
            return None if by_class is None or self._is_loss else y_pred
        scores = y_pred if by_class is None else by_class.get(positive)
        if not holds_only(scores, "f"):
            return None
        checked = columns.check_scores(scores)
        if self._is_loss and len(checked):
            require_probabilities([checked.min(), checked.max()])
        return checked


class BinaryScoreMetric(ScoreAdapter[BinaryEvaluator], BinaryMetric):
    """Every label but `pos_val` is negative, and a score speaks for `pos_val`."""

    def __init__(self, pos_val: Hashable = True, *, window: AnyWindow = None) -> None:
        self.pos_val = checks.check_name(pos_val, "pos_val")
        super().__init__(BinaryEvaluator(positive=pos_val, window=as_window(window)))
