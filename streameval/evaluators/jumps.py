"""Notice when samples go on from where a window stood before its time jumped ahead.

Several mistyped dates in a row move a window as a real gap in traffic does. Only what follows
tells them apart: after a real gap, the stream does not return to the time before it.
"""

from dataclasses import astuple, dataclass

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import NO_TIME
from streameval.evaluators.keepers.base import saved_whole
from streameval.evaluators.latest_times import DAY

_CONVINCING = 20  # samples in a row


@dataclass
class Jump:
    """
    Attributes
    ----------
    origin, landing
        The latest time on its earlier side, and the first on its later one.
    needed
        How many samples in a row must be on the later side before it is believed.
    owed
        How many of those are still to come. Each on the earlier side adds one.
    returned
        How many have come on the earlier side since.
    """

    origin: int
    landing: int
    needed: int
    owed: int
    returned: int = 0

    @property
    def middle(self) -> int:
        return (self.origin + self.landing) // 2


class JumpWatch:
    """Follows the last jump of a window with this `span` and `step`.

    >>> watch = JumpWatch(span=1000, step=0)
    >>> watch.note(np.array([400 * DAY] * 3), now=5, held=100)
    >>> watch.is_in_doubt
    False
    >>> watch.note(np.array([6]), now=400 * DAY, held=3)
    >>> watch.is_in_doubt
    True
    """

    __slots__ = ("_reach", "jump", "least")

    def __init__(self, span: int, step: int) -> None:
        self.least = max(DAY, span) // 2 + step  # a shorter move is no jump
        self._reach = min(span, self.least) + step  # how far before the origin a sample still fits
        self.jump: Jump | None = None

    @property
    def is_settled(self) -> bool:
        return self.jump is None or not self.jump.owed

    @property
    def is_in_doubt(self) -> bool:
        return self.jump is not None and self.jump.owed > 0 and self.jump.returned > 0

    def plain_from(self, now: int, seen: int) -> int:
        """The earliest time that need not be noted, while it `is_settled`."""
        if self.jump is not None:
            return self.jump.middle
        if seen < _CONVINCING:
            return now - self.least - self._reach
        return NO_TIME

    def note(self, times: Ints, now: int | None, held: int, seen: int = _CONVINCING) -> None:
        """Take samples in their order. The window has `seen` so many before, and `held` some."""
        if not len(times):
            return
        first = int(times[0]) if now is None else now
        if seen >= _CONVINCING and times.max() - first <= self.least:
            self._follow(times)
            return
        # Without a long step from one sample to the next, only the first few can show a jump.
        looked_at = times[:_CONVINCING]
        if np.diff(times).max(initial=0) > self.least:
            looked_at = times
        reached = np.maximum.accumulate(np.append(first, looked_at[:-1]))
        breaks = looked_at - reached > self.least
        # The first samples have no time before them, so a fall among them shows their jump.
        early = slice(max(_CONVINCING - seen, 0))
        breaks[early] |= reached[early] - times[early] > self.least + self._reach
        start = 0
        for place in np.flatnonzero(breaks).tolist():
            self._follow(times[start:place])
            held, start = held + place - start, place
            time, before = int(times[place]), int(reached[place])
            if time < before and self.jump is None:
                self.jump = Jump(time, before, needed=1, owed=0)
            elif time > before and self.is_settled:
                needed = min(max(held, 1), _CONVINCING)
                self.jump, held = Jump(before, time, needed, owed=needed), 0
        self._follow(times[start:])

    def note_return(self) -> None:
        """Some sample came on the earlier side while those that made the jump were put off."""
        if (jump := self.jump) is not None and jump.owed:
            jump.returned += 1

    def note_clock(self, time: int) -> None:
        """A clock vouches for the side that it is on."""
        if self.jump is not None and time >= self.jump.middle:
            self.jump = None
        else:
            self._follow(np.array([time]))

    def dump(self) -> list[int]:
        return [] if self.jump is None else list(astuple(self.jump))

    def restore(self, fields: list[int]) -> None:
        self.jump = Jump(*map(saved_whole, fields)) if fields else None

    def _follow(self, times: Ints) -> None:
        if (jump := self.jump) is None or not len(times):
            return
        earliest, origin = jump.origin - self._reach, None
        while origin != jump.origin:  # samples in no order fill the gap from its earlier side
            origin, is_later = jump.origin, times >= jump.middle
            jump.origin = int(times[~is_later].max(initial=origin))
            if jump.landing - jump.origin <= self.least:
                self.jump = None
                return
        has_returned = ~is_later & (times >= earliest)
        balance = np.cumsum((has_returned.astype(np.int64) - is_later)[::-1])[::-1]
        owed = max(jump.owed + int(balance[0]), 0)
        if has_returned.any():
            owed = max(owed, jump.needed - 1 + int(balance[has_returned].max()))
        jump.owed, jump.returned = owed, jump.returned + int(has_returned.sum())
