"""Make a monitor's state, or load it and carry it over to the settings of this start."""

from collections.abc import Sequence
from dataclasses import dataclass
from secrets import token_hex

from streameval.accumulators.state import Dump
from streameval.errors import StateError, option
from streameval.monitor.alerts.manager import Alerts
from streameval.monitor.forgetting import leave_unseen
from streameval.monitor.losses import losses
from streameval.monitor.revision import revise
from streameval.monitor.spec import MonitorSpec, WatchSpec
from streameval.monitor.state import MonitorState
from streameval.monitor.store import legacy
from streameval.monitor.store.archive import Archive
from streameval.monitor.store.database import Database
from streameval.monitor.store.settings import (
    FIXED,
    READING,
    Difference,
    describe_differences,
    differences,
    empty_board,
)
from streameval.monitor.store.waiting import WaitingTable
from streameval.reports.report import iso_time

_READING_OPTIONS = ("time_format", "decimal", "encoding", "sheet", "classes")


def open_state(
    spec: MonitorSpec,
    database: Database,
    archive: Archive,
    tables: Sequence[WaitingTable],
    state: MonitorState,
    alerts: Alerts,
    wall: int,
) -> list[Difference]:
    """Fill an empty `state` and its `alerts`, in a transaction. Returns the changed settings."""
    opening, board = _Opening(spec, database, archive, tables, state, wall), state.board
    settings, changed = board.spec.dump(board.task), []
    settings[READING] = {name: getattr(spec.reading, name) for name in _READING_OPTIONS}
    if database.is_new:
        opening.create(settings)
    else:
        legacy.upgrade(database)
        with database.parsing():
            changed = differences(stored := archive.settings(), settings)
        if any(each.setting in FIXED for each in changed):
            opening.replace(settings, changed, alerts)
        else:
            if not isinstance(spec, WatchSpec):  # a `Monitor` has no say in how logs are read
                settings[READING] = stored.get(READING, settings[READING])
            opening.resume(settings, changed, alerts)
    database.start_appending()
    state.origin = state.origin or token_hex(16)
    archive.save_progress(state, alerts.save(database))
    return changed


@dataclass(frozen=True)
class _Opening:
    spec: MonitorSpec
    database: Database
    archive: Archive
    tables: Sequence[WaitingTable]
    state: MonitorState
    wall: int

    def create(self, settings: Dump) -> None:
        self.archive.create(settings)
        for table in self.tables:
            table.create(expires=self.spec.counting.wait is not None)

    def replace(self, settings: Dump, changed: list[Difference], alerts: Alerts) -> None:
        """Nothing that was counted for one task can be carried over to another."""
        database = self.database
        with database.parsing():
            counts = database.get_json("progress")["counts"]
        if (counts.get("accepted") or counts.get("unmatched")) and not self.spec.discard:
            fixed = describe_differences(each for each in changed if each.setting in FIXED)
            raise StateError(
                f"{database.name} was made for another task: {fixed}; use those settings, "
                f"start in a new folder, or give {option('discard', True)} to empty this one"
            )
        with database.parsing():
            alerts.take_over(database.get_json("progress")["alerts"], database)
        for (table,) in database.rows("SELECT name FROM sqlite_master WHERE type = 'table'"):
            database.run(f'DROP TABLE "{table}"')
        self.create(settings)

    def resume(self, settings: Dump, changed: list[Difference], alerts: Alerts) -> None:
        state, archive, board = self.state, self.archive, self.state.board
        if changed:
            with self.database.parsing():
                state.board = empty_board(archive.settings(), archive.reference())
        stored_alerts = archive.load(state)
        with self.database.parsing():
            alerts.restore(stored_alerts, self.database)
        for table in self.tables:
            table.load()
        leave_unseen(self.database, archive.count_deferred(state, self.tables))
        self._check_clock()
        if not changed:
            self.database.put_json("settings", settings)
            return
        old = state.board
        revise(state, board, changed, self.wall)
        if not self.spec.discard and (lost := [*losses(old, board, self.tables, state.clock.now)]):
            raise StateError(
                f"{self.database.name} would lose {'; and '.join(lost)}, since "
                f"{describe_differences(changed)}. Leave a setting out to keep it as it was, "
                f"or give {option('discard', True)}"
            )
        for table in self.tables:
            table.set_expiring(board.spec.wait is not None)
        archive.rewrite(board, settings)

    def _check_clock(self) -> None:
        """A machine may start before its clock is set, and going back to that empties windows."""
        earliest = min(self.state.times.lowest, default=self.wall)
        is_early = self.state.clock.is_ahead_of(self.wall) and self.wall < earliest
        if is_early and not self.spec.discard:
            raise StateError(
                f"the clock says {iso_time(self.wall)}, before all that {self.database.name} "
                f"holds; set it, or if it is right give {option('discard', True)}"
            )
