"""ROC, precision-recall, DET and calibration charts, with a line for each class."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Floats
from streameval.metrics import counts, probabilities
from streameval.metrics.binary import NO_SAMPLES, Reading
from streameval.metrics.curves import at_each_cut
from streameval.metrics.intervals import DEFAULT_LEVEL, wilson, z_score
from streameval.metrics.names import binary_metric
from streameval.reports.plots.chart import (
    PALETTE,
    Chart,
    axis,
    error_bars,
    finite,
    guide,
    literal,
    literals,
    rate_axis,
    weight_text,
)
from streameval.reports.plots.classes import ByModel, largest_classes, own_threshold
from streameval.reports.plots.thinning import along_path, exact_text, short_threshold
from streameval.reports.source import AnyState
from streameval.reports.tables import Data, Table, number
from streameval.reports.text import printable

MAX_LINES = 2 * len(PALETTE)  # solid, and then dashed
MAX_POINTS = 2000
FEW_POINTS = 30
TABLE_POINTS = 25  # of each line


def _deviates(rates: Floats) -> Floats:
    """Rates on the normal scale, which has no place for 0 and 1."""
    deviate = NormalDist().inv_cdf
    return np.array([deviate(rate) if 0 < rate < 1 else math.nan for rate in rates.tolist()])


def _log_odds(rates: Floats) -> Floats:
    inside = np.where((rates > 0) & (rates < 1), rates, math.nan)
    return np.log(inside) - np.log1p(-inside)


def _deviate_axis(title: str) -> Data:
    rates = [1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999, 0.9999]
    labels = [f"{100 * rate:g}%" for rate in rates]
    places = _deviates(np.array(rates)).tolist()
    return axis(title, tickvals=places, ticktext=labels)


@dataclass(frozen=True)
class Curve:
    """Two count metrics against each other, over all thresholds."""

    title: str
    x: counts.Formula
    y: counts.Formula
    x_title: str
    y_title: str
    summary: str  # the metric that sums the curve up
    summary_title: str
    shape: str = "linear"
    is_normal_scale: bool = False


ROC = Curve(
    "ROC curve", counts.fpr, counts.recall, "False positive rate", "True positive rate",
    "roc_auc", "AUC",
)  # fmt: skip
PR = Curve(
    "Precision and recall", counts.recall, counts.precision, "Recall", "Precision",
    "average_precision", "AP", shape="vh",
)  # fmt: skip
DET = Curve(
    "Detection error trade-off", counts.fpr, counts.fnr, "False positive rate",
    "False negative rate", "eer", "EER", is_normal_scale=True,
)  # fmt: skip


def curve_chart(curve: Curve, state: AnyState | ByModel, max_points: int = MAX_POINTS) -> Chart:
    def draw(reading: Reading) -> tuple[list[Data], str]:
        return _curve_traces(curve, reading, max_points)

    make_axis = _deviate_axis if curve.is_normal_scale else rate_axis
    layout: Data = {"xaxis": make_axis(curve.x_title), "yaxis": make_axis(curve.y_title)}
    if curve is ROC:
        layout["shapes"] = [guide(0, 0, 1, 1)]
    elif curve is PR and isinstance(state, BinaryState) and state.sketch.total:
        chance = state.sketch.weights[1].total / state.sketch.total
        layout["shapes"] = [guide(0, chance, 1, chance)]
    return _lines(curve.title, curve.summary, curve.summary_title, state, draw, layout)


def calibration_chart(state: AnyState | ByModel, bins: int = probabilities.DEFAULT_BINS) -> Chart:
    def draw(reading: Reading) -> tuple[list[Data], str]:
        if isinstance(state, BinaryState):
            note = f"Bars are {DEFAULT_LEVEL:.0%} intervals."
            return [_calibration_trace(reading, bins)], note
        return [_calibration_trace(reading, bins) | {"error_y": {"visible": False}}], ""

    layout = {
        "xaxis": rate_axis("Mean score"),
        "yaxis": rate_axis("Share that is positive"),
        "shapes": [guide(0, 0, 1, 1)],
    }
    return _lines("Calibration", "ece", "ECE", state, draw, layout)


def _lines(
    title: str,
    summary: str,
    summary_title: str,
    state: AnyState | ByModel,
    draw: Callable[[Reading], tuple[list[Data], str]],
    layout: Data,
) -> Chart:
    """Colour and name what `draw` gives for each class whose `summary` metric is defined."""
    classes, left_out = largest_classes(state, MAX_LINES)
    is_binary = isinstance(state, BinaryState)
    kind, kinds = ("Model", "models") if isinstance(state, dict) else ("Class", "classes")
    traces: list[Data] = []
    notes, reasons = [left_out], []
    rows: list[list[str]] = []
    names = literals(classes)
    for place, (name, view) in enumerate(classes.items()):
        reading = Reading(view)
        if math.isnan(value := reading.value(binary_metric(summary))):
            reasons.append(reading.why_undefined(binary_metric(summary)))
            continue
        label = f"{summary_title} {number(value)}"
        own, note = draw(reading)
        notes += [f"{label}." if is_binary else "", note]
        colour = PALETTE[place % len(PALETTE)]
        for trace in own:
            trace.update(type="scatter", legendgroup=str(place), showlegend=trace is own[0])
            trace["name"] = label if is_binary else f"{names[place]} ({label})"
            heading = "" if is_binary else f"<b>{literal(name, 60)}</b><br>"
            trace["hovertemplate"] = f"{heading}{trace['hovertemplate']}<extra></extra>"
            trace["marker"] = {"color": colour, "size": 6, **trace.get("marker", {})}
            dash = "solid" if place < len(PALETTE) else "dash"
            trace["line"] = {"color": colour, "width": 2, "dash": dash, **trace.get("line", {})}
        traces += own
        rows += [[*[printable(str(name))] * (not is_binary), *row] for row in _rows(own)]
    if len(reasons) == len(classes):
        return Chart.undefined(title, reasons[0] if reasons else NO_SAMPLES)
    if reasons:
        notes.append(f"Undefined for {len(reasons)} of these {kinds}, as {reasons[0]}.")
    note = " ".join(dict.fromkeys(filter(None, notes)))
    axes = [layout[name]["title"]["text"] for name in ("xaxis", "yaxis")]
    header = [*[kind] * (not is_binary), "Samples" if summary == "ece" else "Threshold", *axes]
    table = Table.of_numbers(header, rows)
    return Chart(title, note, traces, layout | {"showlegend": not is_binary}, table)


def _rows(traces: list[Data]) -> list[list[str]]:
    """Some points of the line, evenly spread."""
    if not traces:
        return []
    line = traces[0]
    points = line.get("customdata") or list(zip(line["x"], line["y"], strict=True))
    places = np.unique(np.linspace(0, len(points) - 1, min(len(points), TABLE_POINTS)).round())
    return [[line["text"][place], *map(number, points[place])] for place in places.astype(int)]


def _curve_traces(curve: Curve, reading: Reading, max_points: int) -> tuple[list[Data], str]:
    ranking = reading.ranking
    x, y = at_each_cut(ranking, curve.x), at_each_cut(ranking, curve.y)
    # Log-odds stretch the tails much as the normal scale does, and numpy has them in bulk.
    path = (_log_odds(x), _log_odds(y)) if curve.is_normal_scale else (x, y)
    drawable = np.flatnonzero(~np.isnan(path[0] + path[1]))
    cuts = drawable[along_path(*(values[drawable] for values in path), limit=max_points)]
    thresholds = [exact_text(short_threshold(ranking, cut, 1e-3)) for cut in cuts.tolist()]
    line = _points(curve, x[cuts], y[cuts], thresholds, "Score &#62; %{text}")
    line["mode"] = "lines+markers" if len(cuts) <= FEW_POINTS else "lines"
    line["line"] = {"shape": curve.shape}

    threshold = own_threshold(reading.state)
    at = "as predicted" if threshold is None else f"score &#62; {exact_text(threshold)}"
    own_x, own_y = (np.array([formula(*reading.counts)]) for formula in (curve.x, curve.y))
    point = _points(curve, own_x, own_y, [at], "Operating point: %{text}")
    point["mode"] = "markers"
    point["marker"] = {"symbol": "circle-open", "size": 13, "line": {"width": 2}}

    notes = [] if None in point["x"] + point["y"] else ["A ring marks the operating point."]
    if len(cuts) < len(drawable):
        notes.append("Not every threshold is drawn.")
    if not len(cuts):
        return [], "Nothing is drawn where every point has a rate of 0 or 1."
    return [line, point], " ".join(notes)


def _points(curve: Curve, x: Floats, y: Floats, texts: list[str], heading: str) -> Data:
    trace: Data = {"x": finite(x), "y": finite(y), "text": texts}
    shown = ("x", "y")
    if curve.is_normal_scale:
        trace["customdata"] = list(zip(trace["x"], trace["y"], strict=True))
        trace["x"], trace["y"] = finite(_deviates(x)), finite(_deviates(y))
        shown = ("customdata[0]", "customdata[1]")
    trace["hovertemplate"] = (
        f"{heading}<br>{curve.x_title} %{{{shown[0]}:.4~g}}<br>{curve.y_title} %{{{shown[1]}:.4~g}}"
    )
    return trace


def _calibration_trace(reading: Reading, bins: int) -> Data:
    observed, predicted, weight = probabilities.calibration_curve(reading.ranking, bins)
    negative, positive = reading.state.sketch.squares_per_weight()
    z = z_score(DEFAULT_LEVEL)
    sides = zip((weight * observed).tolist(), (weight * (1 - observed)).tolist(), strict=True)
    low, high = np.array(
        [wilson(hits, misses, hits * positive, misses * negative, z) for hits, misses in sides]
    ).T
    return {
        "x": finite(predicted),
        "y": finite(observed),
        "text": [weight_text(value * reading.state.unit) for value in weight.tolist()],
        "mode": "lines+markers",
        "error_y": error_bars(observed, low, high),
        "hovertemplate": "%{text} samples<br>Mean score %{x:.4~g}<br>Positive %{y:.4~g}",
    }
