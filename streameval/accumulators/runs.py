"""The state that counts outcomes in slots of time, from which neighbouring runs can be compared.

Time is cut into at most 64 occupied *stretches*, whose length is a power of two. Each stretch has a
slot for its second half, one for its second quarter, and so on. A slot and all before it in its
stretch are then two neighbouring runs, so there are pairs of every length in 1,344 slots at most.

When stretches double, each slot falls whole into a new one. So the counts depend only on which
outcomes there are, and not on their order, their batches or their merges.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.packed import pack, pack_sorted, unpack, unpack_sorted
from streameval.accumulators.state import Dump, Rows, Sample, State, StateBatch

CELLS = 4
"""An outcome is in one of so many cells, numbered as 2 * truth + decision."""

LEFT_OUT = -1
"""In place of the cell of an outcome that is not to be counted."""

_STRETCHES, _HALVINGS = 64, 20
_BEFORE_1970 = 1 << 58  # microseconds, which make every time positive
_AT_ONCE = 1 << 16  # marks, which then stay in the cache
_MOST_LOOSE, _MOST_SAVED_LOOSE = 4096, 512  # marks, which are quicker to count many at once


def first_mark(time: int) -> int:
    """Return the least mark that an outcome at this time can have."""
    return (time + _BEFORE_1970) * CELLS


@dataclass(frozen=True, slots=True)
class RunBatch(StateBatch):
    """A mark has an outcome's time and cell in one number, or is negative. Weights are ignored."""

    marks: Ints
    weights: Floats | None = None
    has_gaps: bool = True  # whether some marks may be negative

    @classmethod
    def of(cls, times: Ints, cells: Ints) -> Self:
        marks = times + _BEFORE_1970
        marks *= CELLS
        marks |= cells
        if times.min(initial=0) == NO_TIME:
            marks[times == NO_TIME] = LEFT_OUT
        return cls(marks, None, bool(marks.min(initial=0) < 0))

    @property
    def times(self) -> Ints:
        return self.marks // CELLS - _BEFORE_1970

    def __len__(self) -> int:
        return len(self.marks)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(self.marks[rows], None, self.has_gaps)


class Slots(NamedTuple):
    """The occupied slots in order. `starts` are marks, and a stretch is 2 ** `shift` marks long."""

    shift: int
    starts: Ints
    counts: Ints  # a row for each slot, and a column for each cell

    @property
    def opens_stretch(self) -> Bools:
        return _differ(self.starts >> self.shift)


_NO_SLOTS = Slots(2, np.empty(0, np.int64), np.empty((0, CELLS), np.int64))


class RunState(State):
    """A sample is (mark, weight).

    Attributes
    ----------
    memo
        A reader's, until the state next changes.
    """

    __slots__ = ("_loose", "_n", "_tables", "memo")

    def __init__(self) -> None:
        super().__init__()
        self._loose = array("q")
        self._tables: tuple[Slots, ...] = ()
        self._n = 0
        self.memo: object = None

    @property
    def n(self) -> int:
        return self._n

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)()

    def add(self, sample: Sample) -> None:
        if sample[0] >= 0:
            self._loose.append(sample[0])
            self._grow(1)

    def add_many(self, batch: RunBatch) -> None:
        for start in range(0, len(batch.marks), _AT_ONCE):
            marks = batch.marks[start : start + _AT_ONCE]
            if batch.has_gaps:
                marks = marks[marks >= 0]
            self._loose.frombytes(marks.tobytes())
            self._grow(len(marks))

    def holds(self, sample: Sample) -> bool:
        return sample[0] < 0 or self._place_of(sample[0]) is not None

    def remove(self, sample: Sample) -> None:
        """An outcome from before there was this state is not held, and changes nothing."""
        if (place := self._place_of(mark := sample[0])) is None:
            return
        if self._tables:
            self._tables[0].counts[place, mark % CELLS] -= 1
        else:
            del self._loose[place]
        self._grow(-1)

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        self._loose.extend(other._loose)
        self._tables += tuple(each._replace(counts=each.counts.copy()) for each in other._tables)
        self._grow(other._n)

    def samples_of(self, batch: RunBatch) -> Iterable[Sample]:
        return zip(batch.marks.tolist(), repeat(1.0))

    def slots(self) -> Slots:
        """Count all that is held into one table. Loose marks alone stay, being the smaller."""
        tables = self._tables
        if self._loose:
            tables += (_counted(np.frombuffer(self._loose, np.int64), self._shift),)
        if not tables:
            return _NO_SLOTS
        slots = tables[0] if len(tables) == 1 else _merged(tables)
        if self._tables:
            self._tables, self._loose = (slots,), array("q")
        return slots

    def dump(self) -> Dump:
        if not self._tables and self._n <= _MOST_SAVED_LOOSE:
            return {"marks": pack_sorted(np.frombuffer(self._loose, np.int64))}
        shift, starts, counts = self._settle()
        return {"shift": shift, "marks": pack_sorted(starts, compress=True), "counts": pack(counts)}

    def restore(self, dump: Dump) -> None:
        marks = unpack_sorted(dump["marks"])
        if "counts" not in dump:
            self.add_many(RunBatch(marks))
            return
        counts = unpack(dump["counts"], np.int64).reshape(len(marks), CELLS)
        self._tables = (Slots(int(dump["shift"]), marks, counts),)
        self._grow(int(counts.sum()))

    @property
    def _shift(self) -> int:
        return max(each.shift for each in (_NO_SLOTS, *self._tables))

    def _settle(self) -> Slots:
        self._tables, self._loose = (self.slots(),), array("q")
        return self._tables[0]

    def _grow(self, count: int) -> None:
        self._n += count
        self.memo = None
        if len(self._loose) > _MOST_LOOSE or len(self._tables) > 2:
            self._settle()

    def _place_of(self, mark: int) -> int | None:
        """Find a mark among the loose ones, or if there is a table, its slot."""
        if mark < 0:
            return None
        if not self._tables and self._n <= _MOST_SAVED_LOOSE:
            return self._loose.index(mark) if mark in self._loose else None
        _, starts, counts = self._settle()
        place = int(starts.searchsorted(mark, "right")) - 1
        return place if place >= 0 and counts[place, mark % CELLS] > 0 else None


def _counted(marks: Ints, shift: int) -> Slots:
    if (marks[1:] | (CELLS - 1) < marks[:-1]).any():
        marks = np.sort(marks)
    shift, starts, firsts = _cut(marks, shift)
    places = np.repeat(np.arange(0, CELLS * len(starts), CELLS), firsts[1:] - firsts[:-1])
    places += marks & (CELLS - 1)
    counts = np.bincount(places, minlength=CELLS * len(starts))
    return Slots(shift, starts, counts.reshape(-1, CELLS))


def _merged(tables: tuple[Slots, ...]) -> Slots:
    shifts, starts, counts = zip(*tables, strict=True)
    order = (joined := np.concatenate(starts)).argsort(kind="stable")
    shift, kept, firsts = _cut(joined[order], max(shifts))
    return Slots(shift, kept, np.add.reduceat(np.concatenate(counts).take(order, 0), firsts[:-1]))


def _cut(marks: Ints, shift: int) -> tuple[int, Ints, Ints]:
    """Cut marks in order of time into slots, with stretches no shorter than `shift` makes them.

    Returns the shift, the slots' starts, and where each slot begins in `marks` and the last ends.
    """
    stretches = (stretches := marks >> shift)[_differ(stretches)]
    if len(stretches) > _STRETCHES:
        # Two neighbours stay apart for as long as the highest bit in which they differ is kept.
        apart = np.partition(stretches[1:] ^ stretches[:-1], -_STRETCHES)[-_STRETCHES]
        shift += (more := int(apart).bit_length())
        stretches = (stretches := stretches >> more)[_differ(stretches)]
    starts = ((stretches << shift)[:, None] + _offsets(shift)).ravel()
    firsts = np.concatenate([marks.searchsorted(starts), [len(marks)]])
    is_occupied = np.concatenate([firsts[1:] > firsts[:-1], [True]])
    return shift, starts[is_occupied[:-1]], firsts[is_occupied]


@lru_cache
def _offsets(shift: int) -> Ints:
    """Where the slots of a stretch start. None cuts a microsecond."""
    return np.array([0, *(1 << bit for bit in range(max(shift - _HALVINGS, 2), shift))], np.int64)


def _differ(values: Ints) -> Bools:
    """Which values are not as the one before."""
    differ = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=differ[1:])
    return differ
