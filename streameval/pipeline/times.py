"""Which events are dated in the future."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.checks import NO_TIME, SECOND
from streameval.errors import option
from streameval.evaluators.latest_times import DAY

MOST_SKEW = 300 * SECOND
"""How far two machines' clocks may differ."""

_LONGEST_STEP = 32 * DAY  # a log may have a row a month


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
