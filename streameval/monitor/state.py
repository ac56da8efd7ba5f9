"""All that a monitor knows, except for the ids that wait and its alerts."""

from dataclasses import dataclass, field

import numpy as np

from streameval.accumulators.state import Dump
from streameval.evaluators.latest_times import LatestTimes
from streameval.monitor.clock import Clock, Pace
from streameval.pipeline.board import Board, Scope


@dataclass
class MonitorState:
    """All but the board's scopes is small, and is saved at every commit.

    Attributes
    ----------
    origin
        A random name, which its backups and copies share. Earlier releases gave none.
    times
        Those of both feeds, by which the clock moves.
    latest
        The time of the latest event among "predictions", and among "labels".
    positions, gaps
        How far each source has been read, and the last places where some input was lost.
    lacks_ids
        Whether some predictions were counted without their ids.
    misread_by
        The options that have changed since rows were counted, and give those another meaning.
    """

    board: Board
    settings: Dump = field(default_factory=dict)  # as they were stored, if the state is only read
    origin: str | None = None
    times: LatestTimes = field(default_factory=LatestTimes)
    clock: Clock = field(default_factory=Clock)
    pace: Pace = "log"
    latest: dict[str, int] = field(default_factory=dict)
    positions: Dump = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    changes: list[Dump] = field(default_factory=list)  # of settings, as a report lists them
    alert_history: list[Dump] = field(default_factory=list)  # as the archive last had it
    lacks_ids: bool = False
    misread_by: list[str] = field(default_factory=list)

    def window_end(self, wall: int) -> int | None:
        """None where predictions alone move the windows."""
        return {"wall": wall, "log": self.clock.now, "replay": None}[self.pace]

    def turn_back(self, wall: int) -> None:
        """Return to the present from a wall clock that was ahead. A snapshot must follow.

        A window that has moved wholly past the present starts again, empty.
        """
        board = self.board
        self.clock.turn_back(wall)
        self.latest = {feed: min(time, wall) for feed, time in self.latest.items()}
        for times in (self.times, board.strays.times):
            times.lowest = [min(time, wall) for time in times.lowest]
            times.highest = [min(time, wall) for time in times.highest]
            times.reached = None if times.reached is None else min(times.reached, wall)
        for name, scope in board.windows.items():
            if scope.whole.traffic.too_late(np.array([wall])).all():
                board.windows[name] = empty = Scope(
                    board.kinds, board.encoder.segments, scope.window
                )
                empty.first_place = board.next_place

    def dump(self) -> Dump:
        return self.board.dump() | {
            "lacks_ids": self.lacks_ids,
            "misread_by": self.misread_by,
            "origin": self.origin,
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
        self.changes, self.origin = dump["changes"], dump.get("origin")
        self.lacks_ids, self.misread_by = dump.get("lacks_ids", False), dump.get("misread_by", [])
        self.times = LatestTimes(**dump["times"])
        self.clock, self.pace = Clock(**dump["clock"]), dump["pace"]
        self.latest, self.positions, self.gaps = dump["latest"], dump["positions"], dump["gaps"]
