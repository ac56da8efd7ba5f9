"""One figure of a report, as the page shows it."""

import math
from typing import NamedTuple

from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.names import ESTIMATED
from streameval.metrics.ranking import UNDEFINED, Bounds
from streameval.reports.comparison import deciding_interval
from streameval.reports.plots.chart import metric_title
from streameval.reports.report import Report
from streameval.reports.tables import Data, number, percentage

Shown = tuple[str, str]
"""A value as text, and under it the interval, or why it is undefined."""

WITHOUT_LABELS = ("flag_rate", "psi", "ks_distance")


class Measurement(NamedTuple):
    value: float
    interval: Bounds
    reason: str  # why it has no value


def measurement(report: Report, key: str) -> Measurement:
    """A metric, an estimate such as estimated_recall, a difference, or one of `WITHOUT_LABELS`."""
    context = report.context
    if key in WITHOUT_LABELS:
        unknown = "no decision is known" if key == "flag_rate" else "there are no scores to compare"
        value = context.get("traffic", {}).get(key, math.nan)
        return Measurement(value, UNDEFINED, report.undefined.get(key, unknown))
    if (name := key.removesuffix(DIFF)) != key:
        if name not in (compared := context.get("comparison", {})).get("metrics", ()):
            return Measurement(math.nan, UNDEFINED, "nothing is compared")
        value, reason = compared["metrics"][name]["diff"], compared["undefined"].get(name, "")
        return Measurement(value, deciding_interval(compared, name), reason)
    if (name := key.removeprefix(ESTIMATED)) != key:
        value = context.get("estimated", {}).get(name, math.nan)
        interval = context.get("estimated_intervals", {}).get(name, UNDEFINED)
        return Measurement(value, interval, "there is no estimate")
    reason = "no labels yet" if predictions(report) > report.n == 0 else report.undefined.get(key)
    interval = report.intervals.get(key, UNDEFINED)
    return Measurement(report.metrics.get(key, math.nan), interval, reason or "it does not occur")


def predictions(report: Report) -> int:
    """With a label or without."""
    return int(report.context.get("traffic", {}).get("n", report.n))


def shown(value: float, interval: Bounds, reason: str) -> Shown:
    if math.isnan(value):
        return "undefined", reason
    low, high = interval
    return number(value), "" if math.isnan(low) else f"{number(low)} to {number(high)}"


def shown_in(report: Report, key: str) -> Shown:
    text, note = shown(*measurement(report, key))
    if key.startswith(ESTIMATED) and report.context.get("estimate_holds") is False:
        return text, "contradicted by the labels"
    return text, note


def labelled(report: Report) -> str:
    """The share of a segment's or a period's predictions that have a label, if any can lack one."""
    size = predictions(report)
    coverage = report.context.get("coverage", report.n / size if report.n < size else math.nan)
    if coverage == 0:
        return f"{size:,} without labels"
    return "" if math.isnan(coverage) else f"{percentage(coverage)} labelled"


def heading(key: str) -> Data:
    return {"key": key, "title": metric_title(key)}


def segment_view(segment: Data) -> Data | None:
    """The parameters that narrow the page to a segment. None can name the overflow."""
    if segment.get("overflow"):
        return None
    values = segment["segment"].items()
    return {"where": [f"{column}={'' if value is None else value}" for column, value in values]}
