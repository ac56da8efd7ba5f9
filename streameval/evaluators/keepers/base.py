"""The keeper of a whole stream, which the windows' keepers refine."""

from typing import Generic, Self, TypeVar

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.pure.lanes import FastPath
from streameval.accumulators.state import Dump, Sample, State, StateBatch
from streameval.errors import InputError

S = TypeVar("S", bound=State)


class Keeper(Generic[S]):
    """Times are whole microseconds, and are given whenever the keeper `needs_time`."""

    __slots__ = ("_max_bins", "state")

    needs_time = False
    depends_on_order = False
    late = 0  # how many samples were too old for the window when they came
    behind = 0  # how many were too old to matter, since the window last moved

    def __init__(self, empty: S, max_bins: int | None) -> None:
        self._max_bins = max_bins
        self.state = empty  # it may be out of date: see `current`

    @property
    def now(self) -> int | None:
        """The time that the window has reached."""
        return None

    @property
    def n(self) -> int:
        return self.state.n

    @property
    def is_outnumbered(self) -> bool:
        """Whether more samples are `behind` than are in the window."""
        return False

    def current(self) -> S:
        """The state of the samples in the window. It may replace the one a fast path names."""
        return self.state

    def states(self) -> list[S]:
        """All that it holds, to be changed in place."""
        return [self.state]

    def fast_path(self) -> FastPath | None:
        return FastPath(self.state)

    def facts(self) -> dict[str, object]:
        """What a report says of the window, besides its settings."""
        return {}

    def too_late(self, times: Ints) -> Bools:
        """Which of these samples, coming next and in this order, would be left out."""
        return np.zeros(len(times), bool)

    def panes_between(self, times: Ints) -> int:
        """How many times the pane changes from the earliest of `times` to the latest."""
        return 0

    def advance(self, time: int) -> None:
        """Move on to `time`, unless it has passed."""

    def add(self, sample: Sample, time: int | None) -> None:
        self.state.add(sample)

    def add_many(self, batch: StateBatch, times: Ints | None) -> None:
        self.state.add_many(batch)

    def holds(self, sample: Sample, time: int | None) -> bool:
        return self.state.holds(sample)

    def remove(self, sample: Sample, time: int | None) -> None:
        self.state.remove(sample)

    def absorb(self, other: Self) -> None:
        self.state.absorb(other.state)

    def dump(self) -> Dump:
        return {"state": self.state.dump()}

    def restore(self, dump: Dump) -> None:
        self.state.restore(dump["state"])


def saved_whole(value: object) -> int:
    """A count, index or time from a saved file."""
    if type(value) is not int or abs(value) >= 1 << 63:
        raise InputError("a count or a time is out of range")
    return value
