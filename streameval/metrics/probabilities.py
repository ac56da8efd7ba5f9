"""The metrics that read scores as probabilities. A score outside [0, 1] leaves them undefined."""

import math
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import check_whole
from streameval.accumulators.engine import summarise
from streameval.accumulators.summary import band_starts
from streameval.errors import InputError
from streameval.metrics.ranking import DEFAULT_BANDS, Bounds, Ranking, around, mean_loss

DEFAULT_BINS = DEFAULT_BANDS
MAX_BINS = 1_000_000


class CalibrationCurve(NamedTuple):
    """For each bin that holds a score: the share of positives, the mean score, and the weight."""

    observed: Floats
    predicted: Floats
    weight: Floats


def log_loss(ranking: Ranking) -> float:
    sketch = ranking.sketch
    return math.nan if sketch.outside else mean_loss(sketch, sketch.log_losses)


def brier(ranking: Ranking) -> float:
    sketch = ranking.sketch
    return math.nan if sketch.outside else mean_loss(sketch, sketch.briers)


def _checked(bins: int) -> int:
    if (whole := check_whole(bins, "bins", 1)) > MAX_BINS:
        raise InputError(f"bins must be at most {MAX_BINS:,}, not {bins:,}")
    return whole


def calibration_curve(ranking: Ranking, bins: int = DEFAULT_BINS) -> CalibrationCurve:
    """A sketch bin of several scores counts at its middle."""
    bins = _checked(bins)
    if ranking.sketch.outside or not len(ranking.bins):
        return CalibrationCurve(np.empty(0), np.empty(0), np.empty(0))
    scores = ((ranking.bins["low"] + ranking.bins["high"]) / 2).clip(0, 1)
    weights, starts = ranking.positives + ranking.negatives, band_starts(scores, bins)
    starts = starts[starts < np.append(starts[1:], len(scores))]
    totals, found, expected = (
        np.add.reduceat(terms, starts)[::-1]
        for terms in (weights, ranking.positives, weights * scores)
    )
    return CalibrationCurve(found / totals, expected / totals, totals)


def ece(ranking: Ranking, bins: int = DEFAULT_BINS) -> float:
    summary = ranking.summary
    if bins is not DEFAULT_BINS:
        summary = summarise(ranking.sketch.table(), _checked(bins))
    is_defined = summary.positives + summary.negatives and not ranking.sketch.outside
    return summary.ece if is_defined else math.nan


def ece_bounds(ranking: Ranking) -> Bounds:
    value = ece(ranking)
    doubt = 0.0 if ranking.sketch.exact or math.isnan(value) else ranking.ranges.ece_doubt
    return around(value, doubt, doubt)
