"""The metrics that need every bin of a sketch, and their doubts, worked out together."""

import numpy as np

from streameval.accumulators.bins import BinTable, Bools, Floats
from streameval.accumulators.keys import scores_of
from streameval.accumulators.summary import BinSummary, band_starts


def summarise(table: BinTable, auc: float, bands: int) -> BinSummary:
    """`bands` is how many of them the calibration error has."""
    bins = table[table["weight"].sum(1) > 0][::-1]  # decay can underflow
    if not len(bins):
        return BinSummary._make([0.0] * len(BinSummary.__annotations__))
    negatives, positives = bins["weight"].T
    fp, tp = np.append(0.0, negatives.cumsum()), np.append(0.0, positives.cumsum())
    spread = bins["low"] != bins["high"]
    with np.errstate(all="ignore"):
        fpr, tpr = fp / fp[-1], tp / tp[-1]
        figures = (
            fp[-1],
            tp[-1],
            _total(positives / tp[-1] * (negatives / fp[-1]) * spread) / 2,
            _total(((tpr[:-1] + tpr[1:]) / 2 - auc) ** 2 * negatives) / fp[-1],
            _total((1 - (fpr[:-1] + fpr[1:]) / 2 - auc) ** 2 * positives) / tp[-1],
            *_average_precision(bins, tp, fp, spread),
            *_ks(fpr, tpr, spread),
            *(_eer(fpr, tpr, spread) if tp[-1] and fp[-1] else (0, 0, 0)),
            *(error / (tp[-1] + fp[-1]) for error in _calibration_errors(bins, bands)),
        )
    return BinSummary._make(map(float, figures))


def _total(terms: Floats) -> float:
    """Summed in order, as the running counts are, so that a perfect ranking gives exactly 1."""
    return float(terms.cumsum()[-1]) if len(terms) else 0.0


def _average_precision(bins: BinTable, tp: Floats, fp: Floats, spread: Bools) -> tuple[float, ...]:
    positives, precisions = bins["weight"][:, 1], tp[1:] / (tp[1:] + fp[1:])
    unsure = np.flatnonzero(spread & (positives > 0))
    found, tied = positives[unsure], precisions[unsure]
    # At best a bin's positives come first, all tied. At worst they come last, in steps so small
    # that their precisions sum to an integral; a lone positive can only take one step.
    best = tp[unsure + 1] / (tp[unsure + 1] + fp[unsure])
    false = fp[unsure + 1]
    shortfall = false / found * np.log1p(found / (tp[unsure] + false))
    worst = np.where(bins["count"][unsure, 1] == 1, tied, 1 - np.fmax(shortfall, 0))
    shares = found / tp[-1]
    below, above = shares * (tied - worst.clip(0, tied)), shares * (best - tied)
    return _total(positives * precisions) / tp[-1], _total(below), _total(above)


def _ks(fpr: Floats, tpr: Floats, spread: Bools) -> tuple[float, float]:
    value = np.abs(tpr - fpr).max()
    # Inside a bin, the ROC curve may reach either corner of the bin's rectangle.
    corners = np.maximum(tpr[1:] - fpr[:-1], fpr[1:] - tpr[:-1]) * spread
    return value, max(corners.max() - value, 0.0)


def _eer(fpr: Floats, tpr: Floats, spread: Bools) -> tuple[float, float, float]:
    value = float(np.interp(1.0, fpr + tpr, fpr))
    # Whatever the hidden order, the curve meets FPR = 1 - TPR inside the same bin's rectangle.
    end = int(np.searchsorted(fpr + tpr, 1.0))
    if not spread[end - 1]:
        return value, 0.0, 0.0
    least, most = max(fpr[end - 1], 1 - tpr[end]), min(fpr[end], 1 - tpr[end - 1])
    return value, max(value - least, 0.0), max(most - value, 0.0)


def _calibration_errors(bins: BinTable, bands: int) -> tuple[float, float]:
    """In units of weight. A bin of several scores counts at its middle."""
    low, high = (scores_of(bins[end]).clip(0, 1) for end in ("low", "high"))
    negatives, positives = bins["weight"].T
    weights, scores = negatives + positives, (low + high) / 2
    starts = np.unique(band_starts(scores, bands))
    gaps = np.add.reduceat(positives - weights * scores, starts[starts < len(bins)])
    # A sample's score may be off by the bin's width. If it may also belong across an edge, its
    # whole error moves from one term of the sum to another.
    below, above = band_starts(low, bands), band_starts(high, bands)
    moves = below[below != above]
    moved = positives[moves] * (1 - low[moves]) + negatives[moves] * high[moves]
    return _total(np.abs(gaps)), _total(weights * (high - low)) + 2 * _total(moved)
