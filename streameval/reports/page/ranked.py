"""The sections that rank segments and classes, the most clearly worse first."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.errors import listed
from streameval.metrics.intervals import DEFAULT_LEVEL, z_score
from streameval.metrics.names import ESTIMATED, parse_key
from streameval.metrics.table import HIGHER
from streameval.reports.contents import (
    count_positives,
    count_predictions,
    figure_kind,
    needs_labels,
    of_class,
    segment_of,
)
from streameval.reports.page.cells import (
    count_pending,
    heading,
    labelled,
    segment_view,
    shown_in,
)
from streameval.reports.plots.chart import finite, weight_text
from streameval.reports.report import Report
from streameval.reports.tables import Data, headlines
from streameval.reports.text import printable

MAX_ROWS = 2000

# Segments are ranked by the first of these that any has. AUC does not move with prevalence.
_RANKED_BY = (
    *("roc_auc", "f1", "f1_micro", "accuracy"),
    *(f"{ESTIMATED}f1", f"{ESTIMATED}accuracy", "flag_rate"),
)


class _Entry(NamedTuple):
    name: str
    size: float
    report: Report
    view: Data | None  # the parameters that show it over time


def segments_section(whole: Report, metric: str | None, subject: str | None) -> Data:
    """With a `subject`, the metrics are those of that class."""
    segments, title = whole.segments or [], "Segments"
    by = segment_of(segments[0]).columns
    if subject is not None and whole.task != "binary":
        whole, *segments = (of_class(part, subject) for part in (whole, *segments))
        title += printable(f": class {subject}")
    entries = [_Entry(segment_of(p).name, p.n, p, segment_view(segment_of(p))) for p in segments]
    further = [metric] if metric else []
    if whole.n < count_predictions(whole) or whole.estimates:
        estimated = [*further, "f1" if whole.task == "binary" else "accuracy"]
        further += ["flag_rate", "psi", *(ESTIMATED + key for key in estimated)]
    section = _ranked(entries, [metric or "", *_RANKED_BY], whole, further)
    for is_pending, state in ((False, "No labels yet"), (True, "All pending")):
        names = [
            e.name for e in entries if not e.size and bool(count_pending(e.report)) == is_pending
        ]
        if names:
            section["note"] += printable(f" {state}: {listed(names, 10)}.")
    return {"id": "segments", "title": title, "name": printable(by), "size": "Samples"} | section


def classes_section(whole: Report) -> Data:
    entries = [
        _Entry(str(name), count_positives(part), part, {"class": str(name)})
        for name, part in (whole.classes or {}).items()
    ]
    section = _ranked(entries, ["f1", f"{ESTIMATED}f1"], None, [f"{ESTIMATED}f1"])
    return {"id": "classes", "title": "Classes", "name": "Class", "size": "Support"} | section


def worst_first(parts: Sequence[Report], key: str, whole: Report) -> list[int]:
    """Return the places of some segments, with the most clearly worse than the whole first."""
    entries = [_Entry("", part.n, part, None) for part in parts]
    return list(map(int, np.argsort(_Column(key, entries, whole).evidence, kind="stable")))


def _ranked(
    entries: Sequence[_Entry], preferred: Sequence[str], whole: Report | None, further: list[str]
) -> Data:
    task = entries[0].report.task
    offered = headlines(task, {key: None for entry in entries for key in entry.report.metrics})
    columns = {key: _Column(key, entries, whole) for key in dict.fromkeys([*offered, *further])}
    keys = [key for key in columns if not np.isnan(columns[key].values).all()] or offered
    first = next((key for key in preferred if key in keys), keys[0])
    shown = [
        columns[key] for key in sorted(keys, key=lambda key: (key != first, key != "flag_rate"))
    ]
    order = np.argsort(shown[0].evidence, kind="stable")
    note = (
        "At the operating point. The most clearly worse are those that fall short of "
        f"{'the whole' if whole else 'the mean'} by the most standard errors."
    )
    if len(entries) > MAX_ROWS:
        merits = [each for c in shown for each in (c.evidence, c.direction * c.values)]
        merits.append(-np.array([entry.size for entry in entries], float))
        places = [np.argsort(each[order], kind="stable").argsort() for each in merits]
        best = np.min(places, axis=0)  # its earliest place in any order
        depth = int(np.sort(best)[MAX_ROWS])
        order = order[best < depth]
        note += f" Listed are the {depth:,} worst of {len(entries):,} by each column, and by size."
    return {
        "kind": "ranked",
        "note": note,
        "columns": [
            heading(c.key) | {"direction": c.direction, "overall": finite([c.overall])[0]}
            for c in shown
        ],
        "rows": [
            {
                "name": printable(entry.name),
                "view": entry.view,
                "size": (weight_text(entry.size), labelled(entry.report)),
                "weight": entry.size,
                "cells": [column.cell(entry.report, place) for column in shown],
            }
            for place, entry in ((place, entries[place]) for place in order.tolist())
        ],
    }


class _Column:
    """`evidence` is how many standard errors better than the whole each entry is."""

    def __init__(self, key: str, entries: Sequence[_Entry], whole: Report | None) -> None:
        self.key = key
        found = [entry.report.figure(key) for entry in entries]
        self._numbers = np.array([(one.value, *one.interval) for one in found], float)
        self.values, low, high = self._numbers.T
        self.overall = whole.figure(key).value if whole else math.nan
        self.direction, self.evidence = HIGHER, self.values
        if not (known := ~np.isnan(self.values)).any():
            return
        self.direction = _direction(key, entries[0].report.task)
        is_of_all = not needs_labels(key)
        sizes = (
            np.array([count_predictions(e.report) if is_of_all else e.size for e in entries]) + 1
        )
        mean = np.average(self.values[known], weights=sizes[known])
        # A few samples can give an interval of no width, and some metrics have none.
        errors = np.fmax((high - low) / (2 * z_score(DEFAULT_LEVEL)), 0.5 / np.sqrt(sizes))
        level = mean if math.isnan(self.overall) else self.overall
        self.evidence = self.direction * (self.values - level) / errors

    def cell(self, report: Report, place: int) -> list[object]:
        """Text and note, then the value, low, high and evidence as numbers."""
        return [*shown_in(report, self.key), *finite([*self._numbers[place], self.evidence[place]])]


def _direction(key: str, task: str) -> int:
    kind = figure_kind(key)
    if kind and kind.metric is None:
        return kind.direction or HIGHER
    return parse_key((kind and kind.metric) or key, task).metric.direction or HIGHER
