"""List what was done to a state, as a report shows it under `changes`."""

from streameval.accumulators.checks import SECOND
from streameval.monitor.state import MonitorState
from streameval.reports.report import iso_time

_KEPT_CHANGES = 1000


def note_change(state: MonitorState, setting: str, was: object, now: object, wall: int) -> None:
    """Add an entry, dated by the `wall` clock and by the time that the events have reached."""
    change = {
        "time": iso_time(wall - wall % SECOND),
        "event_time": iso_time(state.board.strays.times.reached),
        "setting": setting,
        "from": was,
        "to": now,
    }
    state.changes = [*state.changes, change][-_KEPT_CHANGES:]
