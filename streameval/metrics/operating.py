"""The ranking metrics of one part of a curve, and certain bounds on each.

Bounds come from two curves that the true one lies between. One has the fewest positives and the
most negatives that can be above each cut, with a bin's positives last; the other is its opposite.
"""

import math

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.tallies import FAINT
from streameval.metrics.ranking import UNDEFINED, Bounds, Ranking, within

_ROUNDING = 1e-12


def slack_at(limit: float) -> float:
    """How far rounding may take a rate that is at `limit` past it. None at 0 or 1."""
    return _ROUNDING * min(abs(limit), abs(1 - limit), 1)


def _doubt_rounding(ranking: Ranking) -> float:
    """A doubt taken from a sum can leave a trace where the rate is 0 or 1."""
    return 0.0 if ranking.sketch.exact else _ROUNDING


def _standardised_area(max_fpr: float, fpr: Floats, start: Floats, end: Floats) -> float:
    """Across each bin, TPR rises in a line from `start` to `end`.

    By McClish's standardisation, chance gives 0.5 and a perfect ranking 1.
    """
    whole = np.diff(fpr)
    widths = (max_fpr - fpr[:-1]).clip(0, whole) / max_fpr
    reached = np.divide(widths * max_fpr, whole, out=np.zeros(len(whole)), where=whole > 0)
    mean_recall = min(float((widths * (start + (end - start) * reached / 2)).sum()), 1.0)
    return 1 - (1 - mean_recall) / (2 - max_fpr)


def _has_rates(ranking: Ranking) -> bool:
    """Tell `has_both_classes` from the curve, which spares a summary of every bin."""
    return bool(ranking.fp[-1] and ranking.tp[-1])


def partial_auc(max_fpr: float, ranking: Ranking) -> float:
    if not _has_rates(ranking):
        return math.nan
    fpr, tpr = ranking.rates
    return _standardised_area(max_fpr, fpr, tpr[:-1], tpr[1:])


def _roc_curves(ranking: Ranking) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
    """FPR and TPR at each cut, at worst and at best. Like the true ones, they never fall."""
    fpr, tpr = (side.rates() for side in ranking.flagged)
    least_fpr, least_tpr = (np.maximum.accumulate(rates.least) for rates in (fpr, tpr))
    most_fpr, most_tpr = (np.minimum.accumulate(rates.most[::-1])[::-1] for rates in (fpr, tpr))
    return (most_fpr, least_tpr), (least_fpr, most_tpr)


def partial_auc_bounds(max_fpr: float, ranking: Ranking) -> Bounds:
    if math.isnan(value := partial_auc(max_fpr, ranking)):
        return UNDEFINED
    (most_fpr, worst), (least_fpr, best) = _roc_curves(ranking)
    spread = ranking.spread
    return within(
        value,
        _standardised_area(max_fpr, most_fpr, worst[:-1], np.where(spread, worst[:-1], worst[1:])),
        _standardised_area(max_fpr, least_fpr, np.where(spread, best[1:], best[:-1]), best[1:]),
    )


def _last_cut_within(max_fpr: float, fpr: Floats) -> int:
    return int(np.searchsorted(fpr, max_fpr + slack_at(max_fpr), "right")) - 1


def recall_at_fpr(max_fpr: float, ranking: Ranking) -> float:
    if not _has_rates(ranking):
        return math.nan
    fpr, tpr = ranking.rates
    return float(tpr[_last_cut_within(max_fpr, fpr)])


def recall_at_fpr_bounds(max_fpr: float, ranking: Ranking) -> Bounds:
    if math.isnan(value := recall_at_fpr(max_fpr, ranking)):
        return UNDEFINED
    (most_fpr, worst), (least_fpr, best) = _roc_curves(ranking)
    cut = _last_cut_within(max_fpr + _doubt_rounding(ranking), least_fpr)
    cut += bool(ranking.spread[cut : cut + 1].any())
    return within(value, float(worst[_last_cut_within(max_fpr, most_fpr)]), float(best[cut]))


def _reaches(min_recall: float, tp: Floats, positives: float) -> Bools:
    """For the cut after each bin."""
    reaches: Bools = tp[1:] / positives >= min_recall - slack_at(min_recall)
    return reaches


def precision_at_recall(min_recall: float, ranking: Ranking) -> float:
    if ranking.tp[-1] < FAINT:  # as for average precision
        return math.nan
    return float(ranking.precisions[_reaches(min_recall, ranking.tp, ranking.tp[-1])].max())


def precision_at_recall_bounds(min_recall: float, ranking: Ranking) -> Bounds:
    if math.isnan(value := precision_at_recall(min_recall, ranking)):
        return UNDEFINED
    fp, tp = ranking.flagged

    def best(hits: Floats, alarms: Floats, slack: float = 0.0) -> float:
        allowed = _reaches(min_recall - slack, hits, tp.counted[-1]) & (hits[1:] > 0)
        return float((hits[1:][allowed] / (hits[1:] + alarms)[allowed]).max(initial=0.0))

    fewest_alarms = np.where(ranking.spread, fp.least[:-1], fp.least[1:])
    most = best(tp.most, fewest_alarms, _doubt_rounding(ranking))
    return within(value, best(tp.least, fp.most[1:]), most)
