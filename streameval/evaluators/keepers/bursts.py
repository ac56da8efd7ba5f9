"""Sliding windows over the states that show bursts."""

from array import array
from typing import Self

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.columns import groups
from streameval.accumulators.packed import pack_sorted, unpack_sorted
from streameval.accumulators.runs import RunBatch, RunState, first_mark
from streameval.accumulators.state import Dump, Sample, StateBatch
from streameval.evaluators.keepers.base import S
from streameval.evaluators.keepers.sliding import SlidingKeeper
from streameval.evaluators.windows import Sliding

_MOST_LOOSE = 1 << 15  # marks, which take about as much room as they would in their panes


class PartialPanes(SlidingKeeper[S]):
    """A state that leaves some outcomes out may have no pane for one that is corrected."""

    def remove(self, sample: Sample, time: int | None) -> None:
        if sample[0] >= 0 and self.holds(sample, time):
            super().remove(sample, time)


class RunPanes(PartialPanes[RunState]):
    """A mark has its own time, so marks stay loose until there are many, or one is corrected.

    Most segments' windows then never have a pane to fill, to pool or to save.
    """

    def __init__(self, window: Sliding) -> None:
        super().__init__(RunState(), None, window)
        self._loose = array("q")  # all within the window

    @property
    def n(self) -> int:
        if self._kept_up:
            return self.state.n
        return super().n + len(self._loose)

    def current(self) -> RunState:
        if not self._kept_up:
            super().current().add_many(self._loose_batch())
        return self.state

    def states(self) -> list[RunState]:
        self._fill_panes()
        return super().states()

    def panes_between(self, times: Ints) -> int:
        return 0

    def add(self, sample: Sample, time: int | None) -> None:
        assert time is not None
        self.advance(time)
        if sample[0] < self._first_mark:
            return
        self._loose.append(sample[0])
        if self._kept_up:
            self.state.add(sample)
        if len(self._loose) > _MOST_LOOSE:
            self._fill_panes()

    def add_many(self, batch: StateBatch, times: Ints | None) -> None:
        assert isinstance(batch, RunBatch)
        assert times is not None
        self.advance(int(times.max()))
        self._take(batch.marks)

    def holds(self, sample: Sample, time: int | None) -> bool:
        self._fill_panes()
        return super().holds(sample, time)

    def absorb(self, other: Self) -> None:
        super().absorb(other)
        self._take(other._loose_batch().marks)

    def dump(self) -> Dump:
        return super().dump() | {"loose": pack_sorted(self._loose_batch().marks)}

    def restore(self, dump: Dump) -> None:
        super().restore(dump)
        self._take(unpack_sorted(dump["loose"]))

    @property
    def _first_mark(self) -> int:
        """The least that is in the window. Those of outcomes that are left out are negative."""
        return max(first_mark(self._start(self._oldest)), 0)

    def _loose_batch(self) -> RunBatch:
        return RunBatch(np.array(self._loose, np.int64), has_gaps=False)

    def _take(self, marks: Ints) -> None:
        marks = marks[marks >= self._first_mark]
        self._loose.frombytes(marks.tobytes())
        if self._kept_up:
            self.state.add_many(RunBatch(marks, has_gaps=False))
        if len(self._loose) > _MOST_LOOSE:
            self._fill_panes()

    def _fill_panes(self) -> None:
        if self._loose:
            batch, self._loose = self._loose_batch(), array("q")
            for index, rows in groups(self._index(batch.times)):
                self._pane(index).add_many(batch[rows])

    def _move(self, newest: int, oldest: int) -> None:
        has_moved = oldest > self._oldest
        super()._move(newest, oldest)
        if has_moved and self._loose:
            marks = self._loose_batch().marks
            if len(kept := marks[marks >= self._first_mark]) < len(marks):
                self._loose, self._kept_up = array("q", kept.tobytes()), False
