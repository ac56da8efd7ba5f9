"""One figure of a report, as the page shows it."""

import math
from datetime import datetime, tzinfo

from streameval.metrics.names import ESTIMATED
from streameval.metrics.ranking import Bounds
from streameval.reports.contents import count_predictions, figure_kind
from streameval.reports.plots.chart import metric_title
from streameval.reports.report import Report
from streameval.reports.sections.estimates import FROM_REFERENCE
from streameval.reports.sections.places import SegmentSection
from streameval.reports.tables import Data, number, percentage, span

Shown = tuple[str, str]
"""A value as text, and under it the interval, or why it is undefined."""


def shown(value: float, interval: Bounds, reason: str | None) -> Shown:
    if math.isnan(value):
        return "undefined", reason or ""
    return number(value), span(interval)


def shown_in(report: Report, key: str) -> Shown:
    value, interval, reason = report.figure(key)
    if figure_kind(key) is None and count_predictions(report) > report.n == 0:
        reason = "all are pending" if count_pending(report) else "no labels yet"
    if key.startswith(ESTIMATED) and math.isnan(value) and is_final(report):
        return "-", "final"
    text, note = shown(value, interval, reason)
    if key.startswith(ESTIMATED) and is_refuted(report):
        return text, "contradicted by the labels"
    return text, note


def count_pending(report: Report) -> int:
    return report.pending.n if report.pending else 0


def is_final(report: Report) -> bool:
    return bool(report.labelling and report.labelling.final)


def has_reference(report: Report) -> bool:
    """Tell whether a reference has a part in the report's estimates or its drift."""
    estimates = report.estimates
    return bool(report.drift or (estimates and estimates.source == FROM_REFERENCE))


def is_refuted(report: Report) -> bool:
    """Whether the labels contradict its estimates."""
    return report.estimates is not None and report.estimates.holds is False


def labelled(report: Report) -> str:
    """Say how many of a part's predictions are pending, or else what share has a label."""
    if pending := count_pending(report):
        return f"{pending:,} pending"
    size = count_predictions(report)
    if report.labelling:
        coverage = report.labelling.coverage
    else:
        coverage = report.n / size if report.n < size else math.nan
    if coverage == 0:
        return f"{size:,} without labels"
    return "" if math.isnan(coverage) else f"{percentage(coverage)} labelled"


def heading(key: str) -> Data:
    return {"key": key, "title": metric_title(key)}


def clock_text(time: str | None, zone: tzinfo) -> str:
    """Spell a time as the clocks of the page's zone show it.

    >>> from zoneinfo import ZoneInfo
    >>> clock_text("2026-02-01T09:30:00.25Z", ZoneInfo("Europe/Berlin"))
    '2026-02-01 10:30:00 CET'
    """
    if time is None:
        return ""
    return f"{datetime.fromisoformat(time).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"


def segment_view(segment: SegmentSection) -> Data:
    """Return the parameters that narrow the page to a segment."""
    if segment.overflow:
        return {"where": [segment.name]}
    values = segment.values.items()
    return {"where": [f"{column}={'' if value is None else value}" for column, value in values]}
