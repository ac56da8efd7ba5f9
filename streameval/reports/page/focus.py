"""What a page is asked to show, and the reports of just that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from streameval.metrics.differences.contrast import DIFF
from streameval.reports.report import Report

_OF_ALL_CLASSES = ("estimated", "estimated_intervals", "comparison")


@dataclass(frozen=True)
class Focus:
    """What a server knows of the view that it builds. A file has every view inside it.

    Attributes
    ----------
    metric, subject
        A metric to chart besides the usual ones, and the class that the charts over time are of.
    segment
        Which segments the report covers, in words.
    scope
        Which predictions the report's own metrics are of, in words.
    limits
        Those of alerts, each with its metric.
    windows
        The reports of all windows, by their headings.
    """

    metric: str | None = None
    subject: str | None = None
    segment: str = ""
    scope: str = "all time"
    limits: Sequence[tuple[str, float]] = ()
    windows: Mapping[str, Report] = field(default_factory=dict)

    @property
    def is_on_difference(self) -> bool:
        return (self.metric or "").endswith(DIFF)


def of_class(report: Report, name: str) -> Report:
    """One class against the rest, with the report's own place in time and its traffic."""
    parts = (part for key, part in (report.classes or {}).items() if str(key) == name)
    part = next(parts, None) or Report("binary", report.n, {})
    context = {key: value for key, value in report.context.items() if key not in _OF_ALL_CLASSES}
    context |= part.context
    if traffic := report.context.get("traffic"):
        rates = traffic.get("class_rates", {})
        own = {"flag_rate": rates.get(name, 0.0)} if rates else {}
        context["traffic"] = {"n": traffic["n"], **own, **part.context.get("traffic", {})}
    return replace(part, context=context)


def of_segment(report: Report, name: object) -> Report:
    """The segment whose `identity` that is, with the report's own place in time."""
    parts = (part for part in report.segments or () if identity(part) == name)
    part = next(parts, None) or Report(report.task, 0, {})
    places = ("start", "end", "first_row", "last_row", "changes")
    place = {key: value for key, value in report.context.items() if key in places}
    return replace(part, context=place | part.context)


def identity(segment: Report) -> object:
    return segment.context.get("overflow"), *segment.context["segment"].values()
