"""The cells of all time, of one window or of one period."""

from collections.abc import Callable, Collection, Iterable, KeysView, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Ints
from streameval.accumulators.columns import sorted_groups
from streameval.accumulators.examples import ExampleState
from streameval.accumulators.pending import PendingState
from streameval.accumulators.state import Dump, Rows, Sample, State, StateBatch
from streameval.accumulators.traffic import TrafficState
from streameval.evaluators.keepers import Keeper
from streameval.evaluators.segment_keys import SegmentIndex
from streameval.evaluators.segments import Segments
from streameval.evaluators.windows import Window
from streameval.pipeline.board.kind import AnyKeeper, AnyKind, Outcomes
from streameval.pipeline.board.states import Examples, Traffic
from streameval.pipeline.board.waiting import Pending
from streameval.pipeline.events import NO_SEGMENT
from streameval.reports.report import Report

_LONG_AGO = -(1 << 60)  # for a cell of an earlier release, which kept only its latest time
_REVISIONS = count()
_FEW = 12  # so many samples go into a pane faster one at a time than as a batch

StoredSegments = Callable[[], Iterable[tuple[int, Dump]]]
"""Returns the number and the dump of each segment of a scope, however often it is called."""


@dataclass(eq=False)
class Update:
    """Some events, as each of the states that they concern takes them.

    Every scope takes the same one, so what they all need of it is worked out once.
    """

    batches: Mapping[str, StateBatch]
    times: Ints | None
    segments: NDArray[np.integer] | None
    places: Ints | None
    reverts: bool
    is_sure: bool = True  # that the states hold what it reverts; some may have started later
    _samples: dict[str, list[tuple[Sample, int | None]]] = field(default_factory=dict)

    @cached_property
    def earliest(self) -> int | None:
        return None if self.times is None else int(self.times.min())

    @cached_property
    def latest(self) -> int | None:
        return None if self.times is None else int(self.times.max())

    @cached_property
    def by_segment(self) -> list[tuple[int, "Update"]]:
        if self.segments is None:
            return []
        order, spans = sorted_groups(self.segments)
        bare = Update(self.batches, self.times, None, None, self.reverts, self.is_sure)
        ordered = bare if order is None else bare.at(order)  # one gather is quicker than many
        return [(number, ordered.at(span)) for number, span in spans if number != NO_SEGMENT]

    def samples(self, name: str, state: State) -> Iterable[tuple[Sample, int | None]]:
        """Those of one batch, with their times. Only a few are worth keeping."""
        if name in self._samples:
            return self._samples[name]
        batch = self.batches[name]
        samples = zip(state.samples_of(batch), batch.listed(self.times), strict=True)
        return samples if len(batch) > _FEW else self._samples.setdefault(name, list(samples))

    def at(self, rows: Rows) -> "Update":
        if isinstance(rows, slice) and all(rows == slice(0, len(b)) for b in self.batches.values()):
            return self
        return Update(
            {name: batch[rows] for name, batch in self.batches.items()},
            None if self.times is None else self.times[rows],
            None if self.segments is None else self.segments[rows],
            None if self.places is None else self.places[rows],
            self.reverts,
            self.is_sure,
        )


class Cell:
    """The states of the predictions that share a scope and a segment, or all of a scope's."""

    __slots__ = ("earliest", "keepers", "latest", "memo")

    def __init__(self, kinds: Sequence[AnyKind], window: Window | None) -> None:
        self.keepers = {kind.name: kind.keeper(window) for kind in kinds}
        self.earliest: int | None = None  # the time of the first prediction
        self.latest: int | None = None  # and of the last
        self.memo: tuple[object, Report] | None = None  # a reader's, until the cell next changes

    @property
    def outcomes(self) -> AnyKeeper:
        return self.keepers[Outcomes.name]

    @property
    def traffic(self) -> Keeper[TrafficState]:
        """Its `n` is the number of predictions."""
        return self.keepers[Traffic.name]

    @property
    def pending(self) -> Keeper[PendingState] | None:
        """None unless labels are assumed at the end of a wait."""
        return self.keepers.get(Pending.name)

    @property
    def examples(self) -> Keeper[ExampleState] | None:
        return self.keepers.get(Examples.name)

    def take(self, update: Update) -> None:
        times = update.times
        for name, batch in update.batches.items():
            keeper = self.keepers[name]
            panes = 0 if times is None or len(times) <= _FEW else keeper.panes_between(times)
            if len(batch) > _FEW * (1 + panes) and not update.reverts:
                keeper.add_many(batch, times)
                continue
            change = keeper.remove if update.reverts else keeper.add
            for sample, time in update.samples(name, keeper.state):
                if update.is_sure or keeper.holds(sample, time):
                    change(sample, time)
        self._reach(update.earliest, update.latest)

    def absorb(self, other: Self) -> None:
        """A state that the other lacks gains nothing."""
        for name in self.keepers.keys() & other.keepers:
            self.keepers[name].absorb(other.keepers[name])
        self._reach(other.earliest, other.latest)

    def dump(self) -> Dump:
        states = {name: keeper.dump() for name, keeper in self.keepers.items()}
        return {"earliest": self.earliest, "latest": self.latest, "states": states}

    def restore(self, dump: Dump) -> None:
        """A state that the dump lacks stays empty."""
        for name in self.keepers.keys() & dump["states"]:
            self.keepers[name].restore(dump["states"][name])
        self._reach(dump.get("earliest", _LONG_AGO), dump["latest"])

    def _reach(self, earliest: int | None, latest: int | None) -> None:
        """Every change ends here."""
        self.memo = None
        if earliest is None or latest is None:
            return
        if self.earliest is None or self.latest is None:
            self.earliest, self.latest = earliest, latest
        else:
            self.earliest, self.latest = min(self.earliest, earliest), max(self.latest, latest)


def _pool(kinds: Sequence[AnyKind], window: Window | None, cells: Sequence[Cell]) -> Cell:
    pool = Cell(kinds, window)
    for cell in cells:
        pool.absorb(cell)
    return pool


class Scope:
    """A cell for the `whole`, and one for each segment that has had a prediction in it.

    A window is as if the events had come in order of time, so none is ever late for it.
    Predictions before its `first_place` were made before it was, so it takes none of their labels.

    Attributes
    ----------
    revision
        No other scope has had it, and it changes whenever the samples of a period do.
    memo
        A reader's.
    """

    def __init__(
        self, kinds: Sequence[AnyKind], index: SegmentIndex, window: Window | None = None
    ) -> None:
        self._kinds, self._index, self.window = kinds, index, window
        self._stored: StoredSegments | None = None  # for as long as they are still the same
        self.whole = Cell(kinds, window)
        self.first_place: int = 0
        self.memo: tuple[object, Scope] | None = None
        self.is_saved = False

    @cached_property
    def segments(self) -> Segments[Cell]:
        """Those of a stored period are unpacked at their first use."""
        return self._unpack()

    @property
    def is_saved(self) -> bool:
        return self._is_saved

    @is_saved.setter
    def is_saved(self, is_saved: bool) -> None:
        self._is_saved = is_saved
        if not is_saved:
            self._revise()

    @property
    def numbers(self) -> KeysView[int]:
        """Those of its segments."""
        return self.segments.parts.keys()

    @property
    def goes_by_time(self) -> bool:
        return self.whole.traffic.needs_time

    def segment(self, number: int) -> Cell:
        """A segment's time moves only when it is used, so an idle one costs nothing."""
        cell = self.segments.part(number)
        if (now := self.whole.traffic.now) is not None:
            for keeper in cell.keepers.values():
                keeper.advance(now)
        return cell

    def cells(self) -> list[Cell]:
        return [self.whole, *self.segments.parts.values()]

    def start_afresh(self, name: str) -> None:
        """Give every cell an empty state of this kind."""
        self.revision = next(_REVISIONS)
        for kind in (kind for kind in self._kinds if kind.name == name):
            for cell in self.cells() if self._is_unpacked else [self.whole]:
                cell.keepers[name] = kind.keeper(self.window)
        if (now := self.whole.traffic.now) is not None:
            self.advance(now)

    def advance(self, time: int) -> None:
        for keeper in self.whole.keepers.values():
            keeper.advance(time)

    def take(self, update: Update) -> None:
        if self.first_place and update.places is not None:
            if (earlier := update.places < self.first_place).all():
                return
            update = update.at(~earlier) if earlier.any() else update
        if self.goes_by_time:
            assert update.times is not None
            assert update.latest is not None
            self.advance(update.latest)
            if (late := self.whole.traffic.too_late(update.times)).all():
                return
            update = update.at(~late) if late.any() else update
        self.is_saved = False
        self.whole.take(update)
        for number, part in update.by_segment:
            self.segment(number).take(part)

    def absorb(self, other: Self, numbers: Mapping[int, int]) -> None:
        """`numbers` says what each of the other's segments is numbered here."""
        self._revise()
        was_unpacked = other._is_unpacked
        self.whole.absorb(other.whole)
        for number in other.numbers:
            if numbers[number] != NO_SEGMENT:
                self.segment(numbers[number]).absorb(other.segment(number))
        if not was_unpacked:
            other.pack_away()

    def only(self, numbers: Collection[int]) -> Self:
        """Return a scope of just these segments, to be read. It shares their cells."""
        part = self._copied()
        part.segments = self.segments.only(numbers) if self._is_unpacked else self._unpack(numbers)
        part.whole = part.segments.pooled()
        if (now := self.whole.traffic.now) is not None:
            part.advance(now)
        return part

    def pooled_by(self, columns: Sequence[str]) -> Self:
        """Return a scope whose segments are by some of the columns, to be read."""
        pool = self._copied()
        pool.segments = self.segments.pooled_by(columns)
        pool._index = pool.segments.index
        return pool

    def drop_segments(self, numbers: Collection[int]) -> None:
        for number in self.numbers & set(numbers):
            del self.segments.parts[number]
            self.is_saved = False

    def without_window(self) -> Self:
        """Return an empty scope with the same kinds of state."""
        return type(self)(self._kinds, self._index)

    def dump(self) -> Dump:
        segments = [[number, self.segment(number).dump()] for number in self.numbers]
        return {"whole": self.whole.dump(), "segments": segments, "first_place": self.first_place}

    def restore(self, dump: Dump) -> None:
        """Fill an empty scope. Its "segments" may be `StoredSegments`, to be called on demand."""
        if callable(segments := dump["segments"]):
            self._stored = segments
            vars(self).pop("segments", None)
        else:
            for number, saved in segments:  # first, while there is no time to catch up with
                self.segment(number).restore(saved)
        self.whole.restore(dump["whole"])
        self.first_place, self.is_saved = dump["first_place"], True

    def keep_stored(self, stored: StoredSegments) -> None:
        """Free the segments' cells of a period that has not changed since it was stored."""
        self._stored = stored
        self.pack_away()

    def pack_away(self) -> None:
        """Free the segments' cells, if they can be unpacked again."""
        if self._stored is not None:
            vars(self).pop("segments", None)

    @property
    def _is_unpacked(self) -> bool:
        return self._stored is None or "segments" in vars(self)

    def _unpack(self, numbers: Collection[int] | None = None) -> Segments[Cell]:
        segments = Segments(self._index, partial(_pool, self._kinds, self.window))
        for number, saved in self._stored() if self._stored else ():
            if numbers is None or number in numbers:
                segments.part(number).restore(saved)
        return segments

    def _revise(self) -> None:
        self.revision = next(_REVISIONS)
        if self._stored is not None:
            self.segments, self._stored = self.segments, None

    def _copied(self) -> Self:
        """Its segments are for the caller to set."""
        twin = copy(self)
        twin.revision, twin.memo, twin._stored = next(_REVISIONS), None, None
        return twin
