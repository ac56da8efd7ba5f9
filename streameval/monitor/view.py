"""A monitor at one moment, for reports, Prometheus and the dashboard."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self

from streameval.accumulators.checks import SECOND
from streameval.errors import CALLER
from streameval.monitor.alerts.status import Alert, unless_withheld
from streameval.monitor.state import MonitorState
from streameval.monitor.store.archive import Archive
from streameval.monitor.store.database import Database, read
from streameval.pipeline.alert_causes import with_causes
from streameval.pipeline.board import Board, Cell, Scope
from streameval.pipeline.report import Reporter
from streameval.pipeline.spec import Feed
from streameval.reports.building import copy_of
from streameval.reports.report import Report
from streameval.reports.sections.inputs import ReadingSection
from streameval.reports.sections.monitor import MonitorSection
from streameval.reports.tables import Data

ALL_TIME = "all"

_MANY_PARTS = 1500  # which take about 0.2 s


@dataclass(frozen=True, kw_only=True)
class View(Reporter):
    """Nothing changes while it is held, and nothing in it may be changed or kept.

    `sources` has the name and status of each feed's source, `outages` a sentence for each that
    cannot be read for now, and `reading` how the logs are read. `folder` is that of the state, if
    it is stored.
    """

    state: MonitorState
    wall: int
    started: int | None = None  # by the wall clock, if it is running
    alerts: Sequence[Alert] = ()
    alert_history: Sequence[Alert] = ()  # oldest first
    sources: Mapping[Feed, Data] = field(default_factory=dict)
    outages: Sequence[str] = ()
    reading: ReadingSection | None = None
    folder: Path | None = None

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

    @property
    def is_large(self) -> bool:
        """Whether its whole report would hold up the writer for more than a moment."""
        board = self.board
        parts = len(board.total.numbers) * (1 + len(board.windows) + len(board.periods))
        return parts * (1 + len(board.task.classes or board.encoder.classes) // 2) > _MANY_PARTS

    def detached(self, give_way: Callable[[], None]) -> Self:
        """Return a view of the last commit, with a board of its own from the `folder`.

        This alone may be called once the view is no longer held, and the new one needs no holding.
        """
        assert self.folder is not None
        live = self.board

        def load(database: Database) -> MonitorState:
            state = MonitorState(Board(live.spec, live.task))
            state.board.give_way = give_way
            Archive(database).load(state)
            return state

        state = read(self.folder, load)
        # The clock moves without a commit, and commits may have come since this view.
        now = max((time for time in (self.now, state.clock.now) if time is not None), default=None)
        if (end := {"wall": self.wall, "log": now}.get(self.state.pace)) is not None:
            state.board.advance(end)
        return replace(self, board=state.board, state=state, now=now, is_frozen=True)

    def of_outcomes(self, scope: Scope, cell: Cell, brief: Sequence[str]) -> Report:
        """Most cells are of past periods, and are as they were at the last report."""
        if self.is_frozen or scope.window is not None or self.board.task.name != "binary":
            return super().of_outcomes(scope, cell, brief)
        asked = tuple(self.metrics), CALLER.get()  # notes spell options for their caller
        if cell.memo is None or cell.memo[0] != asked:
            cell.memo = asked, super().of_outcomes(scope, cell, brief)
        return copy_of(cell.memo[1])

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


class Viewable(Protocol):
    """A running monitor, which any thread may look at."""

    def view(self) -> AbstractContextManager[View]:
        """Holding it pauses the writer, but not the intake. It raises if the monitor has failed."""

    def check(self) -> None:
        """Raise `StateError` if it has failed, or cannot read a source. It waits for no view."""
