"""The base of the metrics that take a predicted label."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Any, TypeVar, cast

from river.metrics import ConfusionMatrix
from river.metrics.base import ClassificationMetric

from streameval.accumulators.checks import Number, Time
from streameval.accumulators.columns import checked_at
from streameval.accumulators.given_labels import NO_PREDICTION
from streameval.errors import InputError
from streameval.evaluators.unlocked import E
from streameval.metrics.table import fbeta
from streameval.river.adapter import Adapter
from streameval.river.predictions import (
    entries_of,
    holds_only,
    label_of,
    plain_column,
)

M = TypeVar("M", bound=ClassificationMetric)

_LABEL_KINDS = "biuU"
fbeta_metric = lru_cache(fbeta)


class LabelMetric(Adapter[E]):
    """As in river, a `y_pred` of None counts: as a class of its own, which is never right."""

    def __init__(self, cm: None, evaluator: E) -> None:
        if cm is not None:
            raise InputError(
                "cm= is not supported, as each metric counts for itself; leave it out, "
                "or use Evaluation to get every metric from one set of counts"
            )
        self.evaluator = evaluator

    def update(
        self, y_true: Hashable, y_pred: object, w: Number = 1.0, *, time: Time | None = None
    ) -> None:
        """Count one sample. A window by time needs `time`."""
        try:
            return self.evaluator.update(y_true, y_pred=y_pred, weight=w, time=time)
        except InputError:  # it left no trace, and so plain labels pay for no second check
            pass
        return self.evaluator.update(y_true, y_pred=label_of(y_pred), weight=w, time=time)

    def revert(
        self, y_true: Hashable, y_pred: object, w: Number = 1.0, *, time: Time | None = None
    ) -> None:
        """Undo an `update` that had the same arguments."""
        try:
            return self.evaluator.revert(y_true, y_pred=y_pred, weight=w, time=time)
        except InputError:
            pass
        return self.evaluator.revert(y_true, y_pred=label_of(y_pred), weight=w, time=time)

    def update_many(
        self, y_true: object, y_pred: object, w: object = 1.0, *, time: object = None
    ) -> None:
        """`update` for columns. If any sample is refused, none is counted."""
        y_pred = plain_column(y_pred, _LABEL_KINDS)
        if not holds_only(y_pred, _LABEL_KINDS):
            entries = enumerate(entries_of(y_pred, "y_pred"))
            y_pred = [checked_at(row, label_of, entry) for row, entry in entries]
        self.evaluator.update_many(y_true, y_pred=y_pred, weight=w, time=time)

    @property
    def cm(self) -> ConfusionMatrix:
        """A copy of the counts as they stand, as river's matrix."""
        matrix: Any = ConfusionMatrix()  # type: ignore[no-untyped-call]
        for truth, prediction, weight in self._cells():
            if weight:
                matrix.update(truth, None if prediction == NO_PREDICTION else prediction, weight)
        matrix.n_samples = self.evaluator.n
        return cast(ConfusionMatrix, matrix)

    @abstractmethod
    def _cells(self) -> Iterable[tuple[Hashable, Hashable, float]]: ...

    def _get_params(self) -> dict[str, object]:
        return {**super()._get_params(), "cm": None}

    def _seen_as(self, kind: Callable[[], M]) -> M:
        """Another metric on this very evaluator."""
        other = kind()
        vars(other).update({name: getattr(self, name) for name in vars(other)})
        return other
