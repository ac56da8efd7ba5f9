"""Whether the labels of some stretch of predictions are a fair sample of it."""

import numpy as np

from streameval.pipeline.delays.cohorts import COUNT, WEIGHT, Cohorts
from streameval.pipeline.traffic import Coverages, is_apart_within

_NEARLY_ALL, _CLEAR_RATIO = 0.95, 1.25
_FEWEST = 8  # predictions with a decision, and with any other, before the two are compared


class StretchCoverage:
    """Of the cohorts that have predictions from `start` to `end`, in microseconds."""

    def __init__(self, cohorts: Cohorts, start: float, end: float) -> None:
        chosen = (cohorts.stops > start) & (cohorts.starts <= end)
        self._predicted, self._labelled = cohorts.predicted[:, chosen], cohorts.labelled[:, chosen]

    @property
    def is_complete(self) -> bool:
        """Whether nearly all predictions of each decision have a label."""
        predicted, labelled = (each[COUNT].sum(0) for each in (self._predicted, self._labelled))
        return bool(predicted.any() and (labelled >= _NEARLY_ALL * predicted).all())

    @property
    def is_lopsided(self) -> bool:
        """Whether some decision has labels at another rate than the rest, even with weights."""
        return any(map(self._is_apart, range(self._predicted.shape[2])))

    def _is_apart(self, side: int) -> bool:
        predicted, labelled = (
            np.stack([(own := each[:, :, side].sum(1)), each.sum((1, 2)) - own], 1)
            for each in (self._predicted, self._labelled)
        )
        if predicted[COUNT].min() < _FEWEST or not predicted[WEIGHT].all():
            return False
        for given, made in ((COUNT, COUNT), (WEIGHT, COUNT), (WEIGHT, WEIGHT)):
            rates = labelled[given] / predicted[made]
            if rates.max() <= _CLEAR_RATIO * rates.min():
                return False
        made_by, given_by = self._predicted[COUNT], self._labelled[COUNT]
        strata = Coverages(made_by.sum(1), given_by.sum(1), made_by[:, side], given_by[:, side])
        return is_apart_within(strata)
