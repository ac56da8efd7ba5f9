"""What a page is asked to show, and the report of just one segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo

from streameval.metrics.differences.contrast import DIFF
from streameval.reports.contents import segment_of
from streameval.reports.report import Report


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
    until
        How far the monitor's clock has got, so that the charts show a stop of the traffic.
    most_periods
        How many a chart may have. A file needs more, since it zooms in on those that it has.
    zone
        The one in which the page shows all times.
    """

    metric: str | None = None
    subject: str | None = None
    segment: str = ""
    scope: str = "the whole report"
    limits: Sequence[tuple[str, float]] = ()
    windows: Mapping[str, Report] = field(default_factory=dict)
    until: str | None = None
    most_periods: int = 10_000
    zone: tzinfo = UTC

    @property
    def is_on_difference(self) -> bool:
        return (self.metric or "").endswith(DIFF)


def of_segment(report: Report, name: object) -> Report:
    """The segment whose `identity` that is, with the report's own place in time."""
    parts = (part for part in report.segments or () if identity(part) == name)
    part = next(parts, None) or Report(report.task, 0, {})
    return replace(part, period=report.period, monitor=report.monitor)


def identity(part: Report) -> object:
    segment = segment_of(part)
    return segment.overflow, *segment.values.values()
