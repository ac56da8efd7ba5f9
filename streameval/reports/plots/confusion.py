"""The confusion matrix, shaded by each cell's share of its true class."""

import numpy as np

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Floats
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.metrics.binary import NO_SAMPLES, NO_WEIGHT
from streameval.reports.plots.chart import INK, Chart, axis, literals, weight_text
from streameval.reports.plots.classes import largest_classes
from streameval.reports.source import AnyState
from streameval.reports.tables import Data, Table
from streameval.reports.text import printable

TITLE = "Confusion matrix"
MAX_CLASSES = 30
MAX_NUMBERED_COLUMNS = 12
_LETTER = 7  # pixels
SHADING = "Shaded by the share of the true class."


def confusion_chart(state: AnyState) -> Chart:
    if isinstance(state, MultilabelState):
        return _of_labels(state)
    if isinstance(state, BinaryState):
        tp, fp, fn, tn = state.counts()
        names, note = ["positive", "negative"], ""
        weights = np.array([[tp, fn], [fp, tn]]) * state.unit
    else:
        names, weights, note = _of_classes(state)
    labels = literals(names)
    layout = {"xaxis": _names_axis("Predicted", labels), "yaxis": _names_axis("True", labels)}
    cells = [[f"True {row}, predicted {column}" for column in labels] for row in labels]
    table = _table(["True \\ predicted", *names], names, weights)
    return _heatmap(state, weights, weights.sum(axis=1, keepdims=True), cells, layout, note, table)


def _of_classes(state: MulticlassState) -> tuple[list[str], Floats, str]:
    kept, note = largest_classes(state, MAX_CLASSES)
    places = {name: place for place, name in enumerate(kept)}
    names = [*map(str, kept), *(["(others)"] if note or state.unlisted.count else [])]
    weights = np.zeros((len(names), len(names)))
    for truth, prediction, cell in state.cells():
        weights[places.get(truth, -1), places.get(prediction, -1)] += cell.total * state.unit
    return names, weights, note


def _of_labels(state: MultilabelState) -> Chart:
    """A row of four outcomes for each label."""
    kept, note = largest_classes(state, MAX_CLASSES)
    names, outcomes = literals(kept), ["TP", "FN", "FP", "TN"]
    weights = np.array([label.counts() for label in kept.values()])[:, [0, 2, 1, 3]] * state.unit
    totals = weights.reshape(-1, 2, 2).sum(axis=2).repeat(2, axis=1)
    layout = {"xaxis": _names_axis("Outcome", outcomes), "yaxis": _names_axis("Label", names)}
    cells = [[f"{name}, {outcome}" for outcome in outcomes] for name in names]
    table = _table(["Label", *outcomes], list(map(str, kept)), weights)
    return _heatmap(state, weights, totals, cells, layout, note, table)


def _table(header: list[str], names: list[str], weights: Floats) -> Table:
    rows = zip(map(printable, names), weights.tolist(), strict=True)
    return Table.of_numbers(
        list(map(printable, header)), [[name, *map(weight_text, row)] for name, row in rows]
    )


def _names_axis(title: str, names: list[str]) -> Data:
    """By position, so that Plotly reads no name as a number or a date, and joins no two."""
    return axis(title, tickvals=list(range(len(names))), ticktext=names, ticks="", showgrid=False)


def _heatmap(
    state: AnyState,
    weights: Floats,
    totals: Floats,
    cells: list[list[str]],
    layout: Data,
    note: str,
    table: Table,
) -> Chart:
    if not weights.any():
        return Chart.undefined(TITLE, NO_WEIGHT if state.n else NO_SAMPLES)
    is_numbered = weights.shape[1] <= MAX_NUMBERED_COLUMNS
    trace = {
        "type": "heatmap",
        "z": (weights / np.where(totals > 0, totals, 1)).tolist(),
        "text": [row[1:] for row in table.rows],
        "customdata": cells,
        "texttemplate": "%{text}" if is_numbered else "",
        "hovertemplate": "%{customdata}<br>%{text} (%{z:.3~p} of the true class)<extra></extra>",
        # Steep at first, so that small errors show beside a strong diagonal.
        "colorscale": [[0, "#f6f8fb"], [0.1, "#dbeaf5"], [1, "#5aa7d6"]],
        "textfont": {"color": INK, "size": 12},
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    layout["xaxis"]["autotickangles"] = [0, -90]
    layout["yaxis"]["autorange"] = "reversed"
    # The names and the numbers get the room that they need, rather than smaller type.
    names = _LETTER * min(max(len(row[0]) for row in table.rows), 26)
    digits = max(len(text) for row in table.rows for text in row[1:])
    width = 60 + names + weights.shape[1] * (12 + _LETTER * digits if is_numbered else 17)
    layout["height"] = max(340, 70 + names + (26 if is_numbered else 17) * len(weights))
    return Chart(TITLE, f"{SHADING} {note}".strip(), [trace], layout, table, width)
