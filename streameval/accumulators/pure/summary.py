"""The metrics that need every bin of a sketch, and certain ranges for them."""

import numpy as np

from streameval.accumulators.bins import BinTable, Bools, Floats
from streameval.accumulators.keys import scores_of
from streameval.accumulators.summary import BinRanges, BinSummary, Flagged, band_starts


def summarise(table: BinTable, bands: int) -> BinSummary:
    """`bands` is how many of them the calibration error has."""
    bins = table[table["weight"].sum(1) > 0][::-1]
    if not len(bins):
        return BinSummary._make([0.0] * len(BinSummary.__annotations__))
    negatives, positives = bins["weight"].T
    fp, tp = np.append(0.0, negatives.cumsum()), np.append(0.0, positives.cumsum())
    with np.errstate(all="ignore"):
        fpr, tpr = fp / fp[-1], tp / tp[-1]
        figures = (
            fp[-1],
            tp[-1],
            np.abs(tpr - fpr).max(),
            np.interp(1.0, fpr + tpr, fpr) if tp[-1] and fp[-1] else 0,
            _calibration_error(bins, bands) / (tp[-1] + fp[-1]),
        )
    return BinSummary._make(map(float, figures))


def find_ranges(table: BinTable, bands: int) -> BinRanges:
    """For a table that has weight. A bin of several scores hides the order within it."""
    bins = table[::-1]
    spread = bins["low"] != bins["high"]
    fp, tp = Flagged.of(bins, 0), Flagged.of(bins, 1)
    with np.errstate(all="ignore"):
        fpr, tpr = fp.rates(), tp.rates()
        return BinRanges(
            _roc_auc(fpr, tpr, spread),
            _average_precision(fp, tp, spread, bins["count"][:, 1] == 1),
            _ks(fpr, tpr, spread),
            _eer(fpr, tpr, spread),
            _calibration_doubt(bins, fp, tp, bands) / float(fp.counted[-1] + tp.counted[-1]),
        )


def _total(terms: Floats) -> float:
    """Summed in order, as the running counts are, so that a perfect ranking gives exactly 1."""
    return float(terms.cumsum()[-1]) if len(terms) else 0.0


def _roc_auc(fpr: Flagged, tpr: Flagged, spread: Bools) -> tuple[float, float]:
    fewest = np.where(spread, fpr.least[:-1], (fpr.least[:-1] + fpr.least[1:]) / 2)
    most = np.where(spread, fpr.most[1:], (fpr.most[:-1] + fpr.most[1:]) / 2)
    return tpr.mean_range(1 - most, 1 - fewest)


def _average_precision(fp: Flagged, tp: Flagged, spread: Bools, lone: Bools) -> tuple[float, float]:
    # At best a bin's positives come first, all tied. At worst they come last, in steps so small
    # that their precisions sum to an integral; a lone positive can only take one step.
    best = _precision(tp.most[1:], np.where(spread, fp.least[:-1], fp.least[1:]))
    before, after, false = tp.least[:-1], tp.least[1:], fp.most[1:]
    tied, found = _precision(after, false), after - before
    shortfall = false / found * np.log1p(found / (before + false))
    is_sure = tp.least == tp.most
    has_steps = spread & (found > 0) & ~(lone & is_sure[:-1] & is_sure[1:])
    worst = np.where(has_steps, (1 - np.fmax(shortfall, 0)).clip(0, tied), tied)
    return tp.mean_range(worst, best)


def _precision(tp: Floats, fp: Floats) -> Floats:
    return np.where(fp > 0, tp / (tp + fp), 1.0)


def _ks(fpr: Flagged, tpr: Flagged, spread: Bools) -> tuple[float, float]:
    least = np.maximum(tpr.least - fpr.most, fpr.least - tpr.most).max()
    most = np.maximum(tpr.most - fpr.least, fpr.most - tpr.least).max()
    # Inside a bin, the ROC curve may reach either corner of the bin's rectangle.
    corners = np.maximum(tpr.most[1:] - fpr.least[:-1], fpr.most[1:] - tpr.least[:-1]) * spread
    return float(least), float(max(most, corners.max()))


def _eer(fpr: Flagged, tpr: Flagged, spread: Bools) -> tuple[float, float]:
    """At any point of the curve, it lies between FPR and 1 - TPR."""
    least = np.minimum(fpr.least, 1 - tpr.most).max(), *_in_ties(fpr.least, tpr.most, spread)
    most = np.maximum(fpr.most, 1 - tpr.least).min(), *_in_ties(fpr.most, tpr.least, spread)
    return float(max(least)), float(min(most))


def _in_ties(fpr: Floats, tpr: Floats, spread: Bools) -> Floats:
    """Where the curve meets FPR = 1 - TPR in a bin of one score, across which it is straight."""
    reach = fpr + tpr
    ties = np.flatnonzero(~spread & (reach[:-1] < 1) & (reach[1:] > 1))
    rates: Floats = fpr[ties] + np.diff(fpr)[ties] / np.diff(reach)[ties] * (1 - reach[ties])
    return rates


def _edges(bins: BinTable) -> tuple[Floats, Floats]:
    return scores_of(bins["low"]).clip(0, 1), scores_of(bins["high"]).clip(0, 1)


def _calibration_error(bins: BinTable, bands: int) -> float:
    """In units of weight. A bin of several scores counts at its middle."""
    low, high = _edges(bins)
    negatives, positives = bins["weight"].T
    weights, scores = negatives + positives, (low + high) / 2
    starts = np.unique(band_starts(scores, bands))
    gaps = np.add.reduceat(positives - weights * scores, starts[starts < len(bins)])
    return _total(np.abs(gaps))


def _calibration_doubt(bins: BinTable, fp: Flagged, tp: Flagged, bands: int) -> float:
    """A score may be off by its bin's width, and weight that crosses a cut by two bins' widths.

    If a sample may also belong across a band's edge, its whole error moves from one term of the
    sum to another.
    """
    low, high = _edges(bins)
    negatives, positives = bins["weight"].T
    crossing = (fp.most - fp.least) + (tp.most - tp.least)
    blur = (negatives + positives) @ (high - low) + crossing[1:-1] @ (high[:-1] - low[1:])
    below, above = band_starts(low, bands)[1:], band_starts(high, bands)[1:]
    cut = below[below != above]
    moved = (positives[cut] * (1 - low[cut]) + negatives[cut] * high[cut]).sum()
    reached = below[below < len(bins)]
    return float(blur + 2 * (moved + crossing[reached].sum() + crossing[reached + 1].sum()))
