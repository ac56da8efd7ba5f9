"""A monitor at one moment, for reports, Prometheus and the dashboard."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from streameval.accumulators.checks import SECOND
from streameval.errors import CALLER
from streameval.monitor.alerts.status import Alert, unless_withheld
from streameval.monitor.state import MonitorState
from streameval.pipeline.alert_causes import with_causes
from streameval.pipeline.board import Cell, Scope
from streameval.pipeline.report import Reporter
from streameval.pipeline.spec import Feed
from streameval.reports.report import Report
from streameval.reports.sections.inputs import ReadingSection
from streameval.reports.sections.monitor import MonitorSection
from streameval.reports.tables import Data

ALL_TIME = "all"


@dataclass(frozen=True, kw_only=True)
class View(Reporter):
    """Nothing changes while it is held, and nothing in it may be changed or kept.

    `sources` has the name and status of each feed's source, `outages` a sentence for each that
    cannot be read for now, and `reading` how the logs are read.
    """

    state: MonitorState
    wall: int
    started: int | None = None  # by the wall clock, if it is running
    alerts: Sequence[Alert] = ()
    alert_history: Sequence[Alert] = ()  # oldest first
    sources: Mapping[Feed, Data] = field(default_factory=dict)
    outages: Sequence[str] = ()
    reading: ReadingSection | None = None

    @property
    def scopes(self) -> dict[str, Scope]:
        """All time, and then each window."""
        return {ALL_TIME: self.board.total, **self.board.windows}

    @property
    def lag(self) -> dict[str, float]:
        """Seconds from the latest of the "predictions", and of the "labels", until now."""
        return {feed: max(self.wall - time, 0) / SECOND for feed, time in self.state.latest.items()}

    @property
    def idle(self) -> dict[str, float]:
        """Seconds since the start, for each feed that has yet to have an event."""
        feeds = ("predictions", "labels") if self.board.spec.joined else ("predictions",)
        seconds = 0 if self.started is None else max(self.wall - self.started, 0) / SECOND
        return {feed: seconds for feed in feeds if feed not in self.state.latest}

    @property
    def shown_alerts(self) -> list[Alert]:
        """An alert on a figure that is withheld cannot say that all is well."""
        cautions = self.withholding.cautions if self.alerts else {}
        return [unless_withheld(alert, cautions) for alert in self.alerts]

    @property
    def gaps(self) -> int:
        """How many times some input may have been lost."""
        return self.board.counts["gaps"]

    def of_outcomes(self, scope: Scope, cell: Cell, brief: Sequence[str]) -> Report:
        """Most cells are of past periods, and are as they were at the last report."""
        if scope.window is not None or self.board.task.name != "binary":
            return super().of_outcomes(scope, cell, brief)
        asked = tuple(self.metrics), CALLER.get()  # notes spell options for their caller
        if cell.memo is None or cell.memo[0] != asked:
            cell.memo = asked, super().of_outcomes(scope, cell, brief)
        return _copied(cell.memo[1])

    def report(self) -> Report:
        report, gaps = super().report(), self.state.gaps
        report.windows = {name: self.of_scope(scope) for name, scope in self.board.windows.items()}
        for part in report.windows.values():
            part.features = self.features(part)
        report.reading = self.reading
        report.monitor = MonitorSection(
            with_causes(self.shown_alerts, self),
            list(self.alert_history),
            {str(feed): source for feed, source in self.sources.items()} or None,
            list(self.state.changes) or None,
        )
        if self.gaps:
            report.monitor.gaps = {"count": self.gaps, "latest": list(gaps)}
            report.notes.append(f"Gaps in the input: {self.gaps:,}. The latest: {gaps[-1]}.")
        report.notes += self.outages
        return report


def _copied(report: Report) -> Report:
    """Of a binary report without parts or sections, whose values cannot change."""
    return Report(
        report.task,
        report.n,
        report.metrics.copy(),
        report.bounds.copy(),
        report.intervals.copy(),
        report.confusion.copy(),
        report.undefined.copy(),
        report.notes.copy(),
        report.threshold,
        report.positive,
    )


class Viewable(Protocol):
    """A running monitor, which any thread may look at."""

    def view(self) -> AbstractContextManager[View]:
        """Holding it pauses the writer, but not the intake. It raises if the monitor has failed."""

    def check(self) -> None:
        """Raise `StateError` if it has failed, or cannot read a source. It waits for no view."""
