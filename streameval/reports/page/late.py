"""The section of labels that are still to come: what waits, the estimates, and the delays."""

import math

import numpy as np

from streameval.metrics.names import ESTIMATED
from streameval.reports.contents import count_predictions
from streameval.reports.page.cells import count_pending, has_reference, heading, shown_in
from streameval.reports.plots.chart import BLUE, GUIDE, ORANGE, PALETTE, Chart, axis
from streameval.reports.report import Report
from streameval.reports.sections.pending import DelaysSection
from streameval.reports.tables import HEADLINES, Data, Table, amount, percentage, roughly

_KINDS = {
    "tp": ("True positives", BLUE),
    "fp": ("False positives", PALETTE[2]),
    "fn": ("False negatives", ORANGE),
    "tn": ("True negatives", GUIDE),
    "right": ("Right", BLUE),
    "wrong": ("Wrong", ORANGE),
}
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def late_sections(report: Report, scope: str) -> list[Data]:
    """Return one, or none if no label is awaited and no delay is known."""
    keys = [] if has_reference(report) else [ESTIMATED + key for key in HEADLINES[report.task]]
    estimated = [key for key in keys if not math.isnan(report.figure(key).value)]
    reasons = [report.undefined[key] for key in keys if key in report.undefined]
    delays = report.delays if report.delays and report.delays.kinds else None
    if not (count_pending(report) or estimated or reasons or delays):
        return []
    cards = [heading(key) | {"shown": shown_in(report, key)} for key in estimated]
    sentences, size = [], count_predictions(report)
    if report.pending and (pending := report.pending.n):
        share = f"{percentage(pending / size)} of {size:,} predictions"
        cards.insert(0, {"key": "pending", "title": "Pending", "shown": (f"{pending:,}", share)})
        sentences.append("A pending prediction is in no measured figure until its wait is over.")
    if estimated:
        sentences.append(
            f"An estimate is of all {size:,} predictions in {scope}, once their labels are in."
        )
    elif reasons:
        sentences.append(f"There is no estimate for {scope}: {reasons[0]}.")
    return [
        {
            "id": "late",
            "kind": "charts",
            "title": "Labels still to come",
            "note": " ".join(sentences),
            "cards": cards,
            "panels": [_delays_chart(delays).panel()] if delays else [],
        }
    ]


def _delays_chart(delays: DelaysSection) -> Chart:
    longest = max(delay.curve[-1] for delay in delays.kinds.values())
    unit, size = next((each for each in _UNITS if longest >= 2 * each[1]), _UNITS[-1])
    traces, rows = [], []
    for kind, delay in delays.kinds.items():
        name, colour = _KINDS[kind]
        rows.append([name, amount(delay.n), roughly(delay.median), roughly(delay.p95)])
        traces.append(
            {
                "type": "scatter",
                "mode": "lines",
                "name": f"{name}, median {roughly(delay.median)}",
                "showlegend": True,
                "x": [0, *(seconds / size for seconds in delay.curve), longest / size],
                "y": [0, *np.linspace(0, 1, len(delay.curve)).tolist(), 1],
                "line": {"color": colour, "width": 2},
                "hovertemplate": f"{name}: %{{y:.0%}} within %{{x:.3~r}} {unit}<extra></extra>",
            }
        )
    layout = {
        "xaxis": axis(f"{unit.capitalize()} after the prediction"),
        "yaxis": axis("Share of labels that have come", tickformat=".0%", range=[-0.03, 1.03]),
        "showlegend": True,
        "legend": {"x": 1, "y": 0.5},
        "height": 260,
    }
    note = "Learned from the predictions whose wait is over."
    if delays.have_changed:
        note += " Labels no longer come with these delays."
    table = Table.of_numbers(["Outcome", "Labels", "Median", "95% within"], rows)
    return Chart("How long labels take", note, traces, layout, table)
