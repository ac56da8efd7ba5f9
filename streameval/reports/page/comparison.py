"""The sections of two models: the verdict, each difference with its interval, and both curves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from streameval.accumulators.binary import BinaryState
from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.names import parse_key
from streameval.metrics.table import LOWER
from streameval.reports.comparison import caveats, many_tests, p_value, shown_keys, verdict
from streameval.reports.contents import part_groups
from streameval.reports.page.cells import heading, segment_view
from streameval.reports.page.focus import Focus
from streameval.reports.plots.chart import finite, metric_title
from streameval.reports.plots.classes import by_model
from streameval.reports.plots.curves import PR, ROC, curve_chart
from streameval.reports.report import Report
from streameval.reports.sections.comparison import ComparisonSection
from streameval.reports.sections.places import SegmentSection
from streameval.reports.tables import Data, amount, number, signed
from streameval.reports.text import printable

CURVE_POINTS = 400
MAX_PARTS = 1000


class _Compared(NamedTuple):
    name: str
    segment: SegmentSection | None
    compared: ComparisonSection


def comparison_sections(
    report: Report, compared: ComparisonSection, sides: Sequence[BinaryState], focus: Focus
) -> Iterator[Data]:
    asked = (focus.metric or "").removesuffix(DIFF)
    keys = list(filter(compared.has_diff, dict.fromkeys([*shown_keys(report, compared), asked])))
    yield _verdict_section(report, compared, keys)
    if any(side.sketch.count for side in sides):
        yield _curves_section(sides)
    lead = asked if focus.is_on_difference and asked in keys else compared.lead_key
    keys = list(dict.fromkeys([lead, *keys]))
    windows = focus.windows or {f"Last {n}": part for n, part in (report.windows or {}).items()}
    for kind, title, names, parts in part_groups(replace(report, windows=dict(windows))):
        pairs = zip(names, parts, strict=True)
        rows = [_Compared(name, p.segment, p.comparison) for name, p in pairs if p.comparison]
        if kind == "period":
            rows.reverse()
        if rows:
            title = printable(title) if kind == "segment" else title.capitalize()
            yield _parts_section(kind, rows, keys) | {"header": _header(title, compared, "Cases")}


def _verdict_section(report: Report, compared: ComparisonSection, keys: Sequence[str]) -> Data:
    rows = [
        {
            "name": (metric_title(key), "lower is better" * _is_loss(key, report.task)),
            "extra": p_value(compared.metrics[key].p_value),
            "cells": [_cell(compared, key)],
        }
        for key in keys
    ]
    shown = shown_keys(report, compared)
    remarks = caveats(compared, shown)
    if report.task != "binary":
        remarks.append("The curves of both models are drawn only for a binary task.")
    return {
        "id": "comparison",
        "kind": "differences",
        "verdict": printable(verdict(compared, shown)),
        "outcome": compared.metrics[compared.lead_key].verdict,
        "remark": printable(" ".join(remarks)),
        "header": _header("Metric", compared, "p, one look" if compared.anytime else "p"),
        "rows": rows,
    }


def _curves_section(sides: Sequence[BinaryState]) -> Data:
    panels = [curve_chart(curve, by_model(sides), CURVE_POINTS).panel() for curve in (ROC, PR)]
    for panel in panels:  # a chart's zoom goes by its key
        panel["key"] = f"{panel['title']} of both"
    return {"id": "both", "kind": "charts", "title": "Both models", "panels": panels}


def _parts_section(kind: str, parts: list[_Compared], keys: Sequence[str]) -> Data:
    """A verdict for each of some windows, segments or periods."""
    note, cautions = "", [many_tests(len(parts), f"{kind}s")] * (len(parts) > 1)
    if len(parts) > MAX_PARTS:
        note = f"Listed are {MAX_PARTS:,}: first those with a verdict on {keys[0]}."
        parts.sort(key=lambda part: part.compared.metrics[keys[0]].verdict == "undecided")
    return {
        "id": f"compared-{kind}s",
        "kind": "differences",
        "title": f"Both models, by {kind}",
        "note": note,
        "cautions": cautions,
        "columns": list(map(heading, keys)),
        "is_ranked": kind == "segment",
        "rows": [
            {
                "name": (printable(name), ""),
                "view": segment and segment_view(segment),
                "extra": _cases(compared),
                "cells": [_cell(compared, key) for key in keys],
            }
            for name, segment, compared in parts[:MAX_PARTS]
        ],
    }


def _is_loss(key: str, task: str) -> bool:
    return parse_key(key, task).metric.direction == LOWER


def _cases(compared: ComparisonSection) -> tuple[str, str]:
    against = "" if compared.baseline_n is None else f"against {amount(compared.baseline_n)}"
    return amount(compared.n), against


def _header(name: str, compared: ComparisonSection, extra: str) -> list[str]:
    difference = f"Difference, {compared.interval_name}"
    return [name, "Baseline", "Candidate", difference, extra, "Verdict"]


def _cell(compared: ComparisonSection, key: str) -> list[object]:
    """The texts of a row, and then the difference and the ends of its interval as numbers."""
    diff = compared.metrics[key]
    doubt = printable(compared.interval_text(key) or compared.undefined.get(key) or "too few cases")
    text = signed(diff.value) if compared.has_diff(key) else "undefined"
    texts = number(diff.baseline), number(diff.candidate), text, doubt, diff.verdict
    return [*texts, *finite([diff.value, *compared.interval(key)])]
