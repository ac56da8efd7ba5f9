"""Keep one bad timestamp from moving time for all the other events."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import NO_TIME, SECOND

DAY = 86_400 * SECOND

_FEWEST_STRAYS, _MOST_STRAYS, _EVENTS_PER_STRAY = 2, 16, 1000
_FEWEST_OTHERS, _EVENTS_PER_EARLY = 4, 10
_USUAL_GAPS = 20


def harmless_jump(span: int | None) -> int:
    """How far one event may always move time, given the shortest wait or window."""
    return max(DAY, (span or 0) // 2)


@dataclass
class LatestTimes:
    """The time that a stream has reached, leaving out a few strays far ahead of all the rest.

    A jump is believed once enough events have made it, as they do after a real gap in traffic.

    >>> times = LatestTimes()
    >>> times.add(np.array([1, 2, 3, 4, 60 * DAY]), span=DAY), times.strays
    (4, [5184000000000])
    >>> times.add(np.array([60 * DAY + 1, 60 * DAY + 2]), span=DAY) // DAY, times.strays
    (60, [])
    """

    reached: int | None = None
    count: int = 0
    lowest: list[int] = field(default_factory=list)  # rising
    highest: list[int] = field(default_factory=list)  # rising

    @classmethod
    def between(cls, since: int, reached: int, count: int) -> Self:
        """Those of so many events, of which only the first time and the last are known."""
        ends = min(count, _MOST_STRAYS + 1)
        return cls(reached, count, [since] * ends, [reached] * ends)

    @property
    def strays(self) -> list[int]:
        return [time for time in self.highest if self.reached is None or time > self.reached]

    def add(self, times: Ints, span: int | None) -> int | None:
        """`span` is the shortest wait or window."""
        if NO_TIME in times:
            times = times[times != NO_TIME]
        if len(times):
            kept = min(len(times), _MOST_STRAYS + 1)
            ends = np.partition(times, [kept - 1, -kept])
            lowest, highest = ends[:kept].tolist(), ends[-kept:].tolist()
            self.absorb(type(self)(None, len(times), lowest, highest), span)
        return self.reached

    def absorb(self, other: Self, span: int | None) -> None:
        if not other.count:
            return
        self.count += other.count
        self.lowest = sorted(self.lowest + other.lowest)[: _MOST_STRAYS + 1]
        self.highest = highest = sorted(self.highest + other.highest)[-_MOST_STRAYS - 1 :]
        allowed = min(max(self.count // _EVENTS_PER_STRAY, _FEWEST_STRAYS), _MOST_STRAYS)
        early = min(self.count // _EVENTS_PER_EARLY, _MOST_STRAYS)  # such as a blank time, as 1970
        reached, earliest = highest[-1], self.lowest[early]
        for strays in range(1, min(allowed, self.count - _FEWEST_OTHERS) + 1):
            before = highest[-strays - 1]
            usual = _USUAL_GAPS * (before - earliest) // (self.count - strays - early)
            if highest[-strays] - before > max(harmless_jump(span), usual):
                reached = before
        known = (reached, self.reached, other.reached)
        self.reached = max(time for time in known if time is not None)
