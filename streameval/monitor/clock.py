"""The time by which a monitor ends waits."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from streameval.accumulators.checks import SECOND
from streameval.pipeline.times import MOST_SKEW

Pace = Literal["wall", "log", "replay"]
"""What ages the windows: the wall clock; the `Clock`; or, with that stopped, predictions alone."""

_LONGEST_PAUSE = 60 * SECOND
# Between two runs. A program may end within the minute of doubt, and may run only quarterly.
_LONGEST_BREAK, _LONGEST_BREAK_OF_JOB = 86_400 * SECOND, 180 * 86_400 * SECOND


def wall_time() -> int:
    return time.time_ns() // 1000


def _uptime() -> int:
    """It counts the time for which the machine slept too, and nobody can set it."""
    if sys.platform == "win32":
        return time.monotonic_ns() // 1000
    return time.clock_gettime_ns(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)) // 1000


class SteadyClock:
    """The system's time, except that a leap of over five minutes counts once it has lasted one.

    Until then it runs on from before the leap, so a clock that is briefly wrong ends no wait.
    """

    def __init__(
        self, wall: Callable[[], int] = wall_time, uptime: Callable[[], int] = _uptime
    ) -> None:
        self._wall, self._uptime = wall, uptime
        self._believed = wall(), uptime()
        self._leapt_at: int | None = None
        self._doubted_until = 0  # by the uptime

    @property
    def is_in_doubt(self) -> bool:
        return self._uptime() < self._doubted_until

    def resume_from(self, last_run: int, *, runs_on: bool = False) -> None:
        """Doubt a start long after the last run for a minute, as the clock may be yet to be set."""
        wall, uptime = self._believed
        if last_run and wall - last_run > (_LONGEST_BREAK if runs_on else _LONGEST_BREAK_OF_JOB):
            self._doubted_until = uptime + _LONGEST_PAUSE

    def __call__(self) -> int:
        wall, (last, then) = self._wall(), self._believed
        if 0 <= wall - last < SECOND and self._leapt_at is None:
            return wall
        uptime = self._uptime()
        expected = last + uptime - then
        is_set_right = wall < expected and uptime < self._doubted_until
        if abs(wall - expected) > MOST_SKEW and not is_set_right:
            self._leapt_at = since = self._leapt_at or uptime
            if uptime - since < _LONGEST_PAUSE:
                return expected
        self._believed, self._leapt_at = (wall, uptime), None
        return wall


@dataclass
class Clock:
    """The time of the latest event, plus what has passed since it arrived.

    For events that arrive as they happen, that is the wall clock. While old events are being
    caught up on, it stays with them, so that no wait ends before its label has had its turn.
    It goes back only with a wall clock that was ahead.
    """

    now: int | None = None
    latest: int | None = None  # the time of the latest event
    arrived: int = 0  # when that came, by the wall clock
    highest_wall: int = 0

    def is_ahead_of(self, wall: int) -> bool:
        """Note the wall clock, and tell whether it has been put back."""
        self.highest_wall = max(self.highest_wall, self.arrived, self.now or 0, wall)
        return self.highest_wall - wall > MOST_SKEW

    def turn_back(self, wall: int) -> None:
        self.highest_wall, self.arrived = wall, min(self.arrived, wall)
        self.now = None if self.now is None else min(self.now, wall)
        self.latest = None if self.latest is None else min(self.latest, wall)

    def saw(self, time: int, wall: int) -> None:
        if self.latest is None or time > self.latest:
            self.latest, self.arrived = time, wall

    def backlog_pause(self, wall: int) -> int:
        """How long after a restart at `wall` a backlog may take to start arriving."""
        return 0 if self.latest is None else min(wall - self.arrived, _LONGEST_PAUSE)

    def tick(self, wall: int, *, running: bool) -> None:
        """A clock that is not `running` moves with events only."""
        if self.latest is None:
            return
        idle, lag = wall - self.arrived, self.arrived - self.latest
        now = self.latest + idle if running and idle >= min(lag, _LONGEST_PAUSE) else self.latest
        self.now = min(now, wall) if self.now is None else max(self.now, min(now, wall))
