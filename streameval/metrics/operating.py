"""The ranking metrics of one part of a curve, and certain bounds on each.

The edge of a bin is a threshold that the scores do have. So the best value at any edge is a lower
bound, and the upper one puts the positives of a bin first.
"""

import math

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.tallies import FAINT
from streameval.metrics.ranking import UNDEFINED, Bounds, Ranking, around

_ROUNDING = 1e-12


def slack_at(limit: float) -> float:
    """How far rounding may take a rate that is at `limit` past it. None at 0 or 1."""
    return _ROUNDING * min(abs(limit), abs(1 - limit), 1)


def _areas(max_fpr: float, ranking: Ranking) -> tuple[Floats, Floats, Floats]:
    """Each bin's area up to `max_fpr`: with its positives last, tied, and first."""
    fpr, tpr = ranking.rates
    whole, rises = np.diff(fpr), np.diff(tpr)
    widths = (max_fpr - fpr[:-1]).clip(0, whole) / max_fpr
    reached = np.divide(widths * max_fpr, whole, out=np.zeros(len(whole)), where=whole > 0)
    return widths * tpr[:-1], widths * (tpr[:-1] + rises * reached / 2), widths * tpr[1:]


def partial_auc(max_fpr: float, ranking: Ranking) -> float:
    """By McClish's standardisation, chance gives 0.5 and a perfect ranking 1."""
    if not ranking.has_both_classes:
        return math.nan
    mean_recall = min(float(_areas(max_fpr, ranking)[1].sum()), 1.0)
    return 1 - (1 - mean_recall) / (2 - max_fpr)


def partial_auc_bounds(max_fpr: float, ranking: Ranking) -> Bounds:
    if math.isnan(value := partial_auc(max_fpr, ranking)):
        return UNDEFINED
    last, tied, first = (
        areas[ranking.spread] / (2 - max_fpr) for areas in _areas(max_fpr, ranking)
    )
    return around(value, max(float((tied - last).sum()), 0), max(float((first - tied).sum()), 0))


def _last_cut_within(max_fpr: float, ranking: Ranking) -> int:
    return int(np.searchsorted(ranking.rates[0], max_fpr + slack_at(max_fpr), "right")) - 1


def recall_at_fpr(max_fpr: float, ranking: Ranking) -> float:
    if not ranking.has_both_classes:
        return math.nan
    return float(ranking.rates[1][_last_cut_within(max_fpr, ranking)])


def recall_at_fpr_bounds(max_fpr: float, ranking: Ranking) -> Bounds:
    if math.isnan(value := recall_at_fpr(max_fpr, ranking)):
        return UNDEFINED
    cut = _last_cut_within(max_fpr, ranking)
    is_unsure = cut < len(ranking.bins) and ranking.spread[cut]
    return around(value, 0.0, float(ranking.rates[1][cut + 1]) - value if is_unsure else 0.0)


def _first_bin_reaching(min_recall: float, ranking: Ranking) -> int:
    return int(np.searchsorted(ranking.tp[1:] / ranking.tp[-1], min_recall - slack_at(min_recall)))


def precision_at_recall(min_recall: float, ranking: Ranking) -> float:
    if ranking.tp[-1] < FAINT:  # as for average precision
        return math.nan
    return float(ranking.precisions[_first_bin_reaching(min_recall, ranking) :].max())


def precision_at_recall_bounds(min_recall: float, ranking: Ranking) -> Bounds:
    if math.isnan(value := precision_at_recall(min_recall, ranking)):
        return UNDEFINED
    unsure = np.flatnonzero(ranking.spread & (ranking.positives > 0))
    unsure = unsure[unsure >= _first_bin_reaching(min_recall, ranking)]
    best = ranking.tp[unsure + 1] / (ranking.tp[unsure + 1] + ranking.fp[unsure])
    return around(value, 0.0, float(best.max(initial=value)) - value)
