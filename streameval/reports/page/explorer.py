"""The section in which a threshold is chosen. It carries the sketch, so that any one can be."""

import math
from collections.abc import Hashable
from itertools import pairwise

import numpy as np

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Floats
from streameval.metrics import counts
from streameval.metrics.binary import Reading
from streameval.metrics.curves import at_each_cut
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import binary_metric
from streameval.metrics.ranking import UNDEFINED, Ranking
from streameval.reports.page.cells import Shown, heading, shown
from streameval.reports.plots.chart import finite, shortened, weight_text
from streameval.reports.plots.classes import largest_classes, own_threshold
from streameval.reports.plots.curves import PR, ROC, calibration_chart, curve_chart
from streameval.reports.plots.scales import Scale, scale_for
from streameval.reports.plots.scores import scores_chart, threshold_places
from streameval.reports.plots.thinning import (
    Places,
    along_path,
    exact_text,
    short_threshold,
    shortest,
)
from streameval.reports.source import AnyState
from streameval.reports.tables import Data
from streameval.reports.text import printable

MAX_CLASSES = 100
LABEL_LENGTH = 28  # as much of a class's name as a narrow list shows
MAX_STOPS = 400
STOPS_IN_ALL = 6000  # shared among the classes, so that the page keeps its size
_NEAR = 8  # cuts
MOST_BINS, BINS_IN_ALL = 20_000, 60_000

HEADLINE = ("precision", "recall", "f1", "roc_auc", "average_precision", "prevalence")
FURTHER = ("accuracy", "fpr", "npv", "mcc")
FIXED = ("roc_auc", "average_precision")


def explorer_section(
    state: AnyState, subject: str | None = None, withheld: str | None = None
) -> Data:
    """The class that is the `subject` is offered, however small it is.

    `withheld` is why the operating point has no metrics, if so.
    """
    classes, left_out = largest_classes(state, MAX_CLASSES)
    if not isinstance(state, BinaryState):
        classes |= {n: state.against_rest(n) for n in state.names() if str(n) == subject}
    is_binary = isinstance(state, BinaryState)
    detail = min(MAX_STOPS, STOPS_IN_ALL // max(len(classes), 1))
    most_bins = min(MOST_BINS, BINS_IN_ALL // max(len(classes), 1))
    return {
        "id": "explorer",
        "kind": "explorer",
        "title": "" if is_binary else "One class against the rest",
        "note": left_out,
        "headline": list(map(heading, HEADLINE)),
        "further": list(map(heading, FURTHER)),
        "labels": shortened(classes, LABEL_LENGTH),
        "views": [_view(name, view, detail, most_bins, withheld) for name, view in classes.items()],
    }


def _view(
    name: Hashable, state: BinaryState, detail: int, most_bins: int, withheld: str | None
) -> Data:
    operating = Reading(state)
    ranking, own = operating.ranking, own_threshold(state)
    stops: list[float] = []
    start, places = 0, []
    if len(ranking.bins):
        scale = scale_for(ranking)
        stops = sorted({*_thresholds(ranking, scale, detail), *([] if own is None else [own])})
        places = threshold_places(scale, stops)
        cuts = len(ranking.bins) - np.searchsorted(ranking.bins["low"][::-1], stops, "right")
        misfit = abs(ranking.tp[cuts] + ranking.fp[cuts] - sum(operating.counts[:2]))
        start = int(misfit.argmin()) if own is None else stops.index(own)
    return {
        "name": None if name is None else printable(str(name)),
        "fixed": {key: _shown(operating, key) for key in FIXED},
        "operating": _operating_point(operating, own, withheld),
        "bins": _bins(ranking, state.unit, most_bins),
        "stops": list(map(exact_text, stops)),
        "places": places,
        "start": start,
        "roc": curve_chart(ROC, state, 2 * detail).panel(),
        "pr": curve_chart(PR, state, 2 * detail).panel(),
        "scores": scores_chart(state).panel(),
        "calibration": calibration_chart(state).panel(),
    }


def _bins(ranking: Ranking, unit: float, limit: int) -> Data:
    """Past `limit`, neighbours are pooled. A bin of one score has no low."""
    size = len(ranking.bins)
    firsts = np.arange(0, size, max(math.ceil(size / limit), 1))
    highs, lows = ranking.bins["high"][firsts], np.minimum.reduceat(ranking.bins["low"], firsts)
    return {
        "highs": highs.tolist(),
        "lows": np.where(lows < highs, lows.astype(object), np.array(None)).tolist(),
        "positives": np.add.reduceat(ranking.positives, firsts).tolist(),
        "negatives": np.add.reduceat(ranking.negatives, firsts).tolist(),
        "doubts": None
        if ranking.sketch.exact
        else _doubts(ranking, np.append(firsts, size)).tolist(),
        "squares": ranking.sketch.squares_per_weight(),
        "unit": unit,
    }


def _doubts(ranking: Ranking, cuts: Places) -> Floats:
    """For the positives and then the negatives, how much less and more may be above each cut,
    wherever a threshold lies between the bins with weight on either side of it."""
    highest = np.append(0, ranking.weighty + 1)[cuts]
    lowest = np.append(ranking.weighty, len(ranking.all_bins))[cuts]
    return np.array(
        [
            [(side.counted - side.least)[highest], (side.most - side.counted)[lowest]]
            for side in ranking.flagged[::-1]
        ]
    )


def _thresholds(ranking: Ranking, scale: Scale, limit: int) -> list[float]:
    """Round numbers, closest where the metrics move fastest. None splits a bin of the sketch."""
    rates = [at_each_cut(ranking, rate) for rate in (counts.recall, counts.fpr, counts.precision)]
    places = scale.place(ranking.thresholds) / (scale.edges[-1] - scale.edges[0])
    rates[2] = np.maximum.accumulate(np.nan_to_num(rates[2])[::-1])[::-1]  # without its jitter
    cuts = along_path(*rates, places, limit=limit)
    # The roundest number between each two of those cuts, moved to a bin's edge if it is in one,
    # and on to a near cut that is not in doubt.
    edges = ranking.thresholds[cuts].tolist()
    rounds = np.array([shortest(low, high) for high, low in pairwise(edges)])
    landed = len(ranking.bins) - np.searchsorted(ranking.bins["low"][::-1], rounds, "right")
    highs = np.append(ranking.bins["high"], -math.inf)
    by_cut = {cut: short_threshold(ranking, cut) for cut in (0, len(ranking.bins))}
    is_sure = _doubts(ranking, np.arange(len(highs))).sum(axis=(0, 1)) == 0
    for cut, threshold in zip(landed.tolist(), rounds.tolist(), strict=True):
        sure = cut + int(is_sure[cut : cut + _NEAR].argmax())
        is_between = sure == cut and highs[cut] <= threshold
        by_cut.setdefault(sure, threshold if is_between else short_threshold(ranking, sure))
    return list(by_cut.values())


def _operating_point(reading: Reading, threshold: float | None, withheld: str | None) -> Data:
    tp, fp, fn, tn = at = reading.counts
    rows = ((tp, tp + fn), (fn, tp + fn), (fp, fp + tn), (tn, fp + tn))
    return {
        "threshold": None if threshold is None else exact_text(threshold),
        "cells": [
            (weight_text(weight * reading.state.unit), round(weight / total, 3) if total else 0)
            for weight, total in rows
        ],
        "metrics": {
            key: shown(math.nan, UNDEFINED, withheld) if withheld else _shown(reading, key)
            for key in HEADLINE + FURTHER
            if key not in FIXED
        },
        "roc": finite([ROC.x(*at), ROC.y(*at)]),
        "pr": finite([PR.x(*at), PR.y(*at)]),
    }


def _shown(reading: Reading, key: str) -> Shown:
    metric = binary_metric(key)
    value = reading.value(metric)
    interval = reading.interval(metric, DEFAULT_LEVEL) if metric.interval else UNDEFINED
    return shown(value, interval, reading.why_undefined(metric) if math.isnan(value) else "")
