"""The sections of two models: the verdict, each difference with its interval, and both curves."""

import math
from collections.abc import Iterator, Mapping, Sequence

from streameval.accumulators.binary import BinaryState
from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.names import parse_key
from streameval.metrics.table import LOWER
from streameval.reports import comparison
from streameval.reports.page.cells import heading, segment_view
from streameval.reports.page.focus import Focus
from streameval.reports.plots.chart import finite, metric_title
from streameval.reports.plots.classes import by_model
from streameval.reports.plots.curves import PR, ROC, curve_chart
from streameval.reports.report import Report
from streameval.reports.tables import Data, amount, number, period_names, segment_name
from streameval.reports.text import printable

CURVE_POINTS = 400
MAX_PARTS = 1000


def comparison_sections(
    report: Report, data: Data, sides: Sequence[BinaryState], focus: Focus
) -> Iterator[Data]:
    """`data` is the report's `to_dict()`, which need not have its parts."""
    compared = data["comparison"]
    asked = (focus.metric or "").removesuffix(DIFF)
    shown = [*comparison.shown_keys(data), *[asked] * (asked in compared["metrics"])]
    keys = [key for key in dict.fromkeys(shown) if compared["metrics"][key]["diff"] is not None]
    yield _verdict_section(data, keys)
    if any(side.sketch.count for side in sides):
        yield _curves_section(sides)
    lead = asked if focus.is_on_difference and asked in keys else comparison.lead_key(compared)
    keys = list(dict.fromkeys([lead, *keys]))
    windows: Mapping[str, Report] = focus.windows or {
        f"Last {name}": part for name, part in report.context.get("windows", {}).items()
    }
    segments, periods = report.segments or [], report.periods or []
    by = ", ".join(segments[0].context["segment"]) if segments else ""
    groups = {
        "window": ("Window", list(windows), windows.values()),
        "segment": (by, [segment_name(part.context) for part in segments], segments),
        "period": ("Period", period_names([p.context for p in periods])[::-1], periods[::-1]),
    }
    for kind, (title, names, parts) in groups.items():
        pairs = zip(names, parts, strict=True)
        if found := [(name, part.context) for name, part in pairs if "comparison" in part.context]:
            header = _header(printable(title), compared, "Cases")
            yield _parts_section(kind, found, keys) | {"header": header}


def _verdict_section(data: Data, keys: Sequence[str]) -> Data:
    compared = data["comparison"]
    rows = [
        {
            "name": (metric_title(key), "lower is better" * _is_loss(key, data["task"])),
            "extra": comparison.p_value(compared["metrics"][key]["p_value"]),
            "cells": [_cell(compared, key)],
        }
        for key in keys
    ]
    remarks = comparison.caveats(data)
    if data["task"] != "binary":
        remarks.append("The curves of both models are drawn only for a binary task.")
    return {
        "id": "comparison",
        "kind": "differences",
        "verdict": printable(comparison.verdict(data)),
        "outcome": compared["metrics"][comparison.lead_key(compared)]["verdict"],
        "remark": printable(" ".join(remarks)),
        "header": _header("Metric", compared, "p, one look" if compared["anytime"] else "p"),
        "rows": rows,
    }


def _curves_section(sides: Sequence[BinaryState]) -> Data:
    panels = [curve_chart(curve, by_model(sides), CURVE_POINTS).panel() for curve in (ROC, PR)]
    for panel in panels:  # a chart's zoom goes by its key
        panel["key"] = f"{panel['title']} of both"
    return {"id": "both", "kind": "charts", "title": "Both models", "panels": panels}


def _parts_section(kind: str, parts: list[tuple[str, Data]], keys: Sequence[str]) -> Data:
    """A verdict for each of some windows, segments or periods, given by name and context."""
    note, cautions = "", [comparison.many_tests(len(parts), f"{kind}s")] * (len(parts) > 1)
    if len(parts) > MAX_PARTS:
        note = f"Listed are {MAX_PARTS:,}: first those with a verdict on {keys[0]}."
        parts.sort(key=lambda p: p[1]["comparison"]["metrics"][keys[0]]["verdict"] == "undecided")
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
                "view": segment_view(context) if kind == "segment" else None,
                "extra": _cases(context["comparison"]),
                "cells": [_cell(context["comparison"], key) for key in keys],
            }
            for name, context in parts[:MAX_PARTS]
        ],
    }


def _is_loss(key: str, task: str) -> bool:
    return parse_key(key, task).metric.direction == LOWER


def _cases(compared: Data) -> tuple[str, str]:
    against = "" if compared["paired"] else f"against {amount(compared['baseline_n'])}"
    return amount(compared["n"]), against


def _header(name: str, compared: Data, extra: str) -> list[str]:
    difference = f"Difference, {comparison.interval_name(compared)}"
    return [name, "Baseline", "Candidate", difference, extra, "Verdict"]


def _cell(compared: Data, key: str) -> list[object]:
    """The texts of a row, and then the difference and the ends of its interval as numbers."""
    found = compared["metrics"][key]
    values = [
        math.nan if (v := found[name]) is None else v for name in ("baseline", "candidate", "diff")
    ]
    own, theirs, diff, low, high = finite([*values, *comparison.deciding_interval(compared, key)])
    doubt = comparison.ends(compared, key) or compared["undefined"].get(key) or "too few cases"
    text = "undefined" if diff is None else comparison.signed(diff)
    return [number(own), number(theirs), text, printable(doubt), found["verdict"], diff, low, high]
