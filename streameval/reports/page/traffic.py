"""The section of what a reference tells before labels come."""

import math
from itertools import compress, count, pairwise

from streameval.metrics.names import ESTIMATED
from streameval.reports.contents import count_predictions
from streameval.reports.page.cells import (
    heading,
    is_refuted,
    shown_in,
)
from streameval.reports.plots.chart import BLUE, GUIDE, Chart, axis
from streameval.reports.report import Report
from streameval.reports.sections.estimates import FROM_LABELS
from streameval.reports.sections.traffic import DriftSection, ScoreBins
from streameval.reports.tables import HEADLINES, Data, Table, percentage
from streameval.reports.text import printable


def traffic_section(report: Report, scope: str) -> Data:
    keys = [
        "flag_rate",
        *DriftSection.FIGURES,
        *(ESTIMATED + key for key in HEADLINES[report.task]),
    ]
    keys = [key for key in keys if not math.isnan(report.figure(key).value)]
    size = count_predictions(report)
    note = f"Of all {size:,} predictions in {scope}, with a label or without. "
    if report.estimates and report.estimates.source == FROM_LABELS:
        note += "Count metrics are estimated from the labels so far, and others from the reference."
    else:
        note += "An estimate takes the reference's calibration on trust, and is no measurement."
    bins = report.drift and report.drift.score_bins
    return {
        "id": "traffic",
        "kind": "charts",
        "title": "Before labels come",
        "note": note,
        "cautions": ["The labels contradict the estimate, so do not rely on it."]
        * is_refuted(report),
        "cards": [heading(key) | {"shown": shown_in(report, key)} for key in keys],
        "panels": [_drift_chart(bins).panel()] if bins else [],
    }


def _drift_chart(bins: ScoreBins) -> Chart:
    ends, names = [f"{edge:.3g}" for edge in bins.edges], []
    ties = [low != high == math.nextafter(low, math.inf) for low, high in pairwise(bins.edges)]
    for place in compress(count(), ties):
        ends[place] = f"under {ends[place]}"
    for is_tie, (low, high) in zip(ties, pairwise(ends), strict=True):
        names.append(high if is_tie else f"{low} to {high}")
    places = list(range(len(names)))
    sides = {"Reference": (bins.reference, GUIDE), "Now": (bins.now, BLUE)}
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": places,
            "y": shares,
            "marker": {"color": colour},
            "customdata": names,
            "hovertemplate": f"Score %{{customdata}}<br>{name}: %{{y:.1%}}<extra></extra>",
        }
        for name, (shares, colour) in sides.items()
    ]
    ticks = {
        "tickvals": [place - 0.5 for place in range(len(bins.edges))],
        "ticktext": ends,
    }
    layout = {
        "xaxis": axis("Score", showgrid=False, autotickangles=[0, -90], **ticks),
        "yaxis": axis("Share of predictions", tickformat=".0%"),
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    }
    shares = zip(names, bins.reference, bins.now, strict=True)
    rows = [[name, percentage(then), percentage(now)] for name, then, now in shares]
    note = "The bins end at the reference's deciles, and a very common score has its own."
    if bins.subject is not None:
        note += printable(f" These are the scores of {bins.subject}, which moved most.")
    table = Table.of_numbers(["Score", *sides], rows)
    return Chart("Scores against the reference's", note, traces, layout, table)
