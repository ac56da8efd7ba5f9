"""Which metrics of the labels at hand are biased, where some kinds of label come sooner.

Precision compares outcomes with the same decision, and recall those with the same label. So each is
sound if the kinds that it compares have had equal shares of their labels, whatever the others have.
"""

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.metrics.names import split_key
from streameval.pipeline.delays.cohorts import COUNT
from streameval.pipeline.delays.evenness import ALL, SAME_DECISION, SAME_LABEL, Axes
from streameval.pipeline.delays.model import Delays
from streameval.pipeline.delays.stretch import Stretch

_MATERIAL = 0.01  # a ratio of shares this far from 1 moves a rate by 0.0025 at most
_FEW = 20  # labels of a class, short of which it may be missing from a mean over classes

_NEGATIVE, _POSITIVE, _BOTH = [0], [1], [0, 1]
_RANKINGS = ("roc_auc", "gini", "ks", "eer", "partial_auc", "recall_at_fpr")
_COMPARES: dict[str, tuple[Axes, list[int]]] = {
    "precision": (SAME_DECISION, _POSITIVE),
    "npv": (SAME_DECISION, _NEGATIVE),
    **dict.fromkeys(("recall", "fnr"), (SAME_LABEL, _POSITIVE)),
    **dict.fromkeys(("specificity", "fpr"), (SAME_LABEL, _NEGATIVE)),
    **dict.fromkeys(("balanced_accuracy", "geometric_mean", *_RANKINGS), (SAME_LABEL, _BOTH)),
}


class Skew:
    """For one cell: the decisions and the labels within which it has unequal shares."""

    def __init__(self, delays: Delays, stretch: Stretch) -> None:
        self._sides = delays.cohorts.sides
        outcomes, open_ = _labelled_and_open(delays, stretch)
        occurs = (delays.whole or delays).cohorts.outcomes[COUNT].any(0)
        lacking = occurs & (open_[:, None] > _MATERIAL * outcomes)  # to which much may be added
        self._lacks_a_class = any(
            (lacking.any(axis) & (outcomes.sum(axis) < _FEW)).any() for axis in (0, 1)
        )
        shares = _shares(delays, stretch)
        self._groups: dict[Axes, Bools] = {}
        for axes, odd in delays.odd_kinds.items():
            skewed = odd.any(axes) & lacking.any(axes)
            if shares is not None:
                highest, lowest = np.fmax.reduce(shares, axes), np.fmin.reduce(shares, axes)
                skewed &= highest > (1 + _MATERIAL) * lowest
            self._groups[axes] = np.atleast_1d(skewed)

    def __bool__(self) -> bool:
        return any(groups.any() for groups in self._groups.values())

    def biases(self, key: str, side: int | None = None) -> bool:
        """Whether it biases a metric: a binary one, an average, or that of the class at `side`."""
        name, average = split_key(key)
        name = name.partition("(")[0]
        axes, sides = _COMPARES.get(name, (ALL, _BOTH))
        is_of_recalls = side is None and name in ("balanced_accuracy", "geometric_mean")
        is_mean = is_of_recalls or average is not None
        if axes == ALL or average not in (None, "macro") or (is_mean and self._lacks_a_class):
            return bool(self)
        if side is None and average is None and self._sides == 2:
            return bool(self._groups[axes][sides].any())
        # The rest of a class is a mix of classes, which any unequal shares tilt.
        if sides != _POSITIVE and not is_of_recalls:
            return bool(self)
        return bool(self._groups[axes].any() if side is None else self._groups[axes][side])


def _labelled_and_open(delays: Delays, stretch: Stretch) -> tuple[Floats, Floats]:
    """Count the outcomes by kind, and the predictions that may yet get a label by decision."""
    cohorts = delays.cohorts
    places, _, _, portions, _ = stretch.overlap(cohorts)
    outcomes = np.tensordot(portions, cohorts.outcomes[COUNT, places], 1)
    unlabelled = cohorts.predicted[COUNT, places] - cohorts.labelled[COUNT, places]
    open_ = (portions * ~delays.is_over[places]) @ unlabelled
    if cohorts.is_pooled:
        open_ = open_.sum(keepdims=True)
    return outcomes, open_


def _shares(delays: Delays, stretch: Stretch) -> Floats | None:
    """Return the share of each kind's labels that is due, with NaN for kinds that never occur."""
    if (lesson := delays.lesson) is None or delays.has_changed:
        return None
    cohorts, horizon = delays.cohorts, delays.horizon
    places, starts, stops, portions, _ = stretch.overlap(cohorts)
    sizes = portions * cohorts.predicted[COUNT, places].sum(1)
    ages = horizon - stops, horizon - starts
    curves = lesson.curves.weighted
    due = sizes @ curves.unsmoothed(curves.between(*ages), *ages)
    occurs = cohorts.outcomes[COUNT].any(0).ravel()
    return np.where(occurs, due, np.nan).reshape(cohorts.sides, -1)
