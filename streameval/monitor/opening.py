"""Make a monitor's state, or load it and carry it over to the settings of this start."""

from collections.abc import Sequence

from streameval.monitor.alerts.manager import Alerts
from streameval.monitor.revision import revise
from streameval.monitor.spec import MonitorSpec
from streameval.monitor.state import MonitorState
from streameval.monitor.store import legacy
from streameval.monitor.store.archive import Archive
from streameval.monitor.store.database import Database
from streameval.monitor.store.settings import Difference, empty_board
from streameval.monitor.store.waiting import WaitingTable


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
    board, expires = state.board, spec.counting.wait is not None
    settings, changed = board.spec.dump(board.task), []
    if database.is_new:
        archive.create(settings)
        for table in tables:
            table.create(expires=expires)
    else:
        legacy.upgrade(database)
        if changed := archive.differences(settings):
            with database.parsing():
                state.board = empty_board(archive.settings(), archive.reference())
        stored_alerts = archive.load(state)
        with database.parsing():
            alerts.restore(stored_alerts)
        for table in tables:
            table.load()
    if changed:
        revise(state, board, changed, wall)
        for table in tables:
            table.set_expiring(expires)
        archive.rewrite(board, settings)
    if changed or database.is_new:
        archive.save_progress(state, alerts.dump())
    return changed
