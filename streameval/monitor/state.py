"""All that a monitor knows, except for the ids that wait and its alerts."""

from dataclasses import dataclass, field

from streameval.accumulators.state import Dump
from streameval.evaluators.latest_times import LatestTimes
from streameval.monitor.clock import Clock, Pace
from streameval.pipeline.board import Board


@dataclass
class MonitorState:
    """All but the board's scopes is small, and is saved at every commit.

    Attributes
    ----------
    times
        Those of both feeds, by which the clock moves.
    latest
        The time of the latest event among "predictions", and among "labels".
    positions, gaps
        How far each source has been read, and the last places where some input was lost.
    """

    board: Board
    settings: Dump = field(default_factory=dict)  # as they were stored, if the state is only read
    times: LatestTimes = field(default_factory=LatestTimes)
    clock: Clock = field(default_factory=Clock)
    pace: Pace = "log"
    latest: dict[str, int] = field(default_factory=dict)
    positions: Dump = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    changes: list[Dump] = field(default_factory=list)  # of settings, as a report lists them
    alert_history: list[Dump] = field(default_factory=list)  # as the archive last had it

    def window_end(self, wall: int) -> int | None:
        """None where predictions alone move the windows."""
        return {"wall": wall, "log": self.clock.now, "replay": None}[self.pace]

    def dump(self) -> Dump:
        return self.board.dump() | {
            "times": vars(self.times),
            "clock": vars(self.clock),
            "pace": self.pace,
            "latest": self.latest,
            "positions": self.positions,
            "gaps": self.gaps,
            "changes": self.changes,
        }

    def restore(self, dump: Dump) -> None:
        self.board.restore(dump)
        self.changes = dump["changes"]
        self.times = LatestTimes(**dump["times"])
        self.clock, self.pace = Clock(**dump["clock"]), dump["pace"]
        self.latest, self.positions, self.gaps = dump["latest"], dump["positions"], dump["gaps"]
