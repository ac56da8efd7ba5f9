"""Keep one bad timestamp from moving time for all the other events."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.checks import NO_TIME, SECOND
from streameval.errors import option

DAY = 86_400 * SECOND
MOST_SKEW = 300 * SECOND
"""How far two machines' clocks may differ."""

_LONGEST_STEP = 32 * DAY  # a log may have a row a month
_FEWEST_STRAYS, _MOST_STRAYS, _EVENTS_PER_STRAY = 2, 16, 1000
_FEWEST_OTHERS, _EVENTS_PER_EARLY = 4, 10
_USUAL_GAPS = 20


def why_future(time: int, wall: int, skew: int) -> str:
    zones = (
        f"; a time without a zone counts as UTC, unless {option('tz')} is given"
        if time - wall < DAY
        else ""
    )
    return f"more than {skew / SECOND:g} s in the future{zones}"


@dataclass
class Horizon:
    """Which rows of a log are from the future, by the present at `wall` and an allowed `skew`.

    A log that is not `live` may have been simulated. It may lie in the future as a whole, or run on
    into it in steps like its own.
    """

    wall: int
    skew: int = MOST_SKEW
    live: bool = False
    _start: int | None = None  # the median time of the first rows
    _reached: int = NO_TIME

    def refused(self, times: Ints) -> Bools:
        """Of the rows that come next."""
        ahead = times > self.wall + self.skew
        if self.live or (latest := int(times.max(initial=NO_TIME))) == NO_TIME:
            return ahead
        if self._start is None:
            self._start = int(np.quantile(times[times != NO_TIME], 0.5, method="lower"))
        if not ahead.any():
            self._reached = max(self._reached, latest)
            return ahead
        if not self._starts_ahead:
            ahead = times > self._end_of_run(np.sort(times[times != NO_TIME]))
        ahead &= not self._starts_ahead
        self._reached = int(times.max(where=~ahead, initial=self._reached))
        return ahead

    def is_followed_by(self, later: Self) -> bool:
        """Take in a part of the log that was judged alone. False if that made a difference."""
        start, self._start = later._start, self._start or later._start
        is_far = start is not None and start - _LONGEST_STEP > self._reached
        self._reached = max(self._reached, later._reached)
        return self._starts_ahead or not (later._starts_ahead and is_far)

    @property
    def _starts_ahead(self) -> bool:
        return self._start is not None and self._start > self.wall + self.skew

    def _end_of_run(self, times: Ints) -> int:
        """Of sorted times."""
        limit = max(self._reached, self.wall + self.skew)
        past = times[times <= limit]
        step = np.clip(2 * np.diff(past).max(initial=0), DAY, _LONGEST_STEP)
        run = np.concatenate([[past.max(initial=self._reached)], times[len(past) :]])
        return max(int(run[np.argmax(np.append(run[1:] - step > run[:-1], True))]), limit)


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

    @property
    def strays(self) -> list[int]:
        return [time for time in self.highest if self.reached is None or time > self.reached]

    def add(self, times: Ints, span: int | None) -> int | None:
        """`span` is the shortest wait or window. A jump under half of it does little harm."""
        if len(times := times[times != NO_TIME]):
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
            if highest[-strays] - before > max(DAY, (span or 0) // 2, usual):
                reached = before
        known = (reached, self.reached, other.reached)
        self.reached = max(time for time in known if time is not None)
