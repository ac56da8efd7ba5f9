"""A span of event time, in panes."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Self, TypeVar

import numpy as np

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.columns import groups
from streameval.accumulators.pure.lanes import LAST_TICK, FastPath, Panes, Stand
from streameval.accumulators.sketch import Sketch, fewest_overfilling
from streameval.accumulators.state import Dump, Sample, StateBatch
from streameval.accumulators.tallies import FAINT
from streameval.evaluators.keepers.base import Keeper, S, saved_whole
from streameval.evaluators.windows import Sliding
from streameval.reports.report import iso_time

_NEVER = -(1 << 63)
_MOST_WEAR = 2.0

Times = TypeVar("Times", int, Ints)


class SlidingKeeper(Keeper[S]):
    """The panes are the truth. Their total is built when asked for, and then kept up.

    When a pane expires, a binary total subtracts it, which is 60 times cheaper than pooling the
    rest. A total that is not exact is then good for AUC alone, and only for a while: any other
    question pools afresh, as does AUC if the scores are on the move, once the panes would fit
    exactly, or when much has left.
    """

    needs_time = True

    def __init__(self, empty: S, max_bins: int | None, window: Sliding) -> None:
        super().__init__(empty, max_bins)
        self._span = window._span
        self._stride, self._parts = window._step.as_integer_ratio()  # so many panes in a stride
        self._panes: dict[int, S] = {}
        self._oldest = self._newest = _NEVER
        self._kept_up = False  # whether `state` is the total
        self._is_worn = False  # whether it is coarse, and panes were subtracted from it
        self._wear = 0.0  # what left so, each time as a share of the rest
        self._overfull_from = _NEVER  # the panes from this one on are known not to fit exactly

    @property
    def now(self) -> int | None:
        """The earliest time at which the window is as it is."""
        if self._newest == _NEVER:
            return None
        return max(self._start(self._newest), self._start(self._oldest - 1) + self._span)

    @property
    def n(self) -> int:
        return self.state.n if self._kept_up else sum(pane.n for pane in self._panes.values())

    @property
    def is_outnumbered(self) -> bool:
        held = accumulate((pane.n for pane in reversed(self._panes.values())), initial=0)
        return self.behind > 0 and all(count < self.behind for count in held)

    def current(self) -> S:
        if not self._kept_up or self._is_worn or self.state.imprecise:
            total = self.state.fresh(self._max_bins)
            for index in sorted(self._panes):
                total.absorb(self._panes[index])
            self.state, self._kept_up, self._is_worn, self._wear = total, True, False, 0.0
        return self.state

    def states(self) -> list[S]:
        self._kept_up = False
        return list(self._panes.values())

    def fast_path(self) -> FastPath | None:
        if self._newest == _NEVER:
            return None
        stand = self._stand()
        panes = Panes(self._panes, self._stride, self._parts, stand, self._turn_to)
        # A move may leave the window outnumbered by those `behind`, which the evaluator must see.
        latest = stand[-1] - 1 if self.behind else LAST_TICK
        return FastPath(stand[0], needs_time=True, latest=latest, panes=panes)

    def facts(self) -> dict[str, object]:
        if self._newest == _NEVER:
            return {"start": None, "end": None, "late": self.late}
        start, end = self._start(self._oldest), self._start(self._newest + 1)
        return {"start": iso_time(start), "end": iso_time(end), "late": self.late}

    def too_late(self, times: Ints) -> Bools:
        if not len(times) or self._index(times.min()) >= max(
            self._index(times.max() - self._span) + 1, self._oldest
        ):
            return np.zeros(len(times), np.bool_)
        oldest_then = self._index(np.maximum.accumulate(times) - self._span) + 1
        late: Bools = self._index(times) < np.maximum(oldest_then, self._oldest)
        return late

    def panes_between(self, times: Ints) -> int:
        return int(self._index(times.max()) - self._index(times.min()))

    def advance(self, time: int) -> None:
        self._move(self._index(time), self._index(time - self._span) + 1)

    def add(self, sample: Sample, time: int | None) -> None:
        assert time is not None
        self._move(index := self._index(time), self._index(time - self._span) + 1)
        if index < self._oldest:
            self.late += 1
            self.behind += 1
            return
        self._pane(index).add(sample)
        if self._kept_up:
            self.state.add(sample)

    def add_many(self, batch: StateBatch, times: Ints | None) -> None:
        assert times is not None
        indexes = self._index(times)
        late, newest = self.too_late(times), self._newest
        self.advance(int(times.max()))
        if late.any():
            self.late += int(np.count_nonzero(late))
            moved_at = indexes.argmax() if self._newest > newest else 0
            self.behind += int(np.count_nonzero(late[moved_at:]))
        if not (inside := indexes >= self._oldest).all():
            batch, indexes = batch[inside], indexes[inside]
        for index, rows in groups(indexes):
            self._pane(index).add_many(batch[rows])
        if self._kept_up:
            self.state.add_many(batch)

    def holds(self, sample: Sample, time: int | None) -> bool:
        """A sample that has left the window needs no undoing, so it is taken on trust."""
        assert time is not None
        index = self._index(time)
        return index < self._oldest or (index in self._panes and self._panes[index].holds(sample))

    def remove(self, sample: Sample, time: int | None) -> None:
        assert time is not None
        if (index := self._index(time)) >= self._oldest:
            self._panes[index].remove(sample)
            if not self._panes[index].n:
                del self._panes[index]
            self._kept_up = self._kept_up and not self._is_worn and self.state.holds(sample)
            self._overfull_from = _NEVER
            if self._kept_up:
                self.state.remove(sample)

    def absorb(self, other: Self) -> None:
        self._kept_up = False
        self.late += other.late
        if other.now is not None:
            self.advance(other.now)
        if other._newest == self._newest:
            self.behind += other.behind
        for index, pane in other._panes.items():
            if index >= self._oldest:
                self._pane(index).absorb(pane)

    def dump(self) -> Dump:
        panes = [[index, self._panes[index].dump()] for index in sorted(self._panes)]
        behind = {"behind": self.behind} if self.behind else {}
        return {"now": self.now, "late": self.late, "panes": panes, **behind}

    def restore(self, dump: Dump) -> None:
        self.late = saved_whole(dump["late"])
        if dump["now"] is not None:
            self.advance(saved_whole(dump["now"]))
        self.behind = saved_whole(dump.get("behind", 0))
        for index, pane in dump["panes"]:
            if not self._oldest <= saved_whole(index) <= self._newest or index in self._panes:
                raise ValueError("a pane is outside the window")
            self._pane(index).restore(pane)

    def _index(self, time: Times) -> Times:
        """The pane of a time, or of each in an array. Dividing first keeps to 64 bits."""
        if self._parts == 1:
            return time // self._stride
        strides, rest = divmod(time, self._stride)
        return strides * self._parts + rest * self._parts // self._stride

    def _start(self, index: int) -> int:
        return -(-index * self._stride // self._parts)

    def _stand(self) -> Stand:
        total, newest = self.state if self._kept_up else None, self._newest
        start = self._start(self._oldest)
        end = min(self._start(newest + 1), start + self._span)  # the oldest pane may expire first
        return total, self._panes.get(newest), start, self._start(newest), end

    def _turn_to(self, time: int) -> Stand:
        self._move(index := self._index(time), self._index(time - self._span) + 1)
        self._pane(index)
        return self._stand()

    def _pane(self, index: int) -> S:
        if index not in self._panes:
            self._panes[index] = self.state.fresh(self._max_bins)
        return self._panes[index]

    def _move(self, newest: int, oldest: int) -> None:
        if newest > self._newest:
            self._newest, self.behind = newest, 0
        if oldest > self._oldest:
            passed: Iterable[int] = range(self._oldest, oldest)
            if oldest - self._oldest > 1 + len(self._panes) // 8:  # pooling the rest is as quick
                passed = [index for index in self._panes if index < oldest]
                self._kept_up = self._kept_up and not passed
            for index in passed:
                if index in self._panes:
                    self._subtract(index, self._panes.pop(index))
            self._oldest = oldest

    def _sketches(self) -> list[Sketch]:
        """Those of the binary panes, newest first."""
        panes = (self._panes[index] for index in sorted(self._panes, reverse=True))
        return [pane.sketch for pane in panes if isinstance(pane, BinaryState)]

    def _subtract(self, index: int, pane: S) -> None:
        total = self.state
        if not (self._kept_up and isinstance(total, BinaryState) and isinstance(pane, BinaryState)):
            self._kept_up = False
            return
        if not total.sketch.exact:
            sides = zip(pane.sketch.weights, total.sketch.weights, strict=True)
            self._wear += max(
                part.total / max(whole.total - part.total, FAINT) for part, whole in sides
            )
            self._is_worn = True
            is_sound = self._wear < _MOST_WEAR and not total.sketch.strained
            self._kept_up = is_sound and self._is_overfull_without(index)
        if self._kept_up:
            total.subtract(pane)

    def _is_overfull_without(self, expired: int) -> bool:
        if expired >= self._overfull_from and (count := fewest_overfilling(self._sketches())):
            self._overfull_from = sorted(self._panes)[-count]
        return expired < self._overfull_from
