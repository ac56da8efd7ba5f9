"""Keep a sample that is dated far ahead of the rest from moving an evaluator's window."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.state import Batch, Dump, Sample
from streameval.evaluators.jumps import JumpWatch
from streameval.evaluators.keepers import Keeper
from streameval.evaluators.keepers.base import saved_whole
from streameval.evaluators.latest_times import LatestTimes
from streameval.evaluators.windows import Decay, Sliding
from streameval.reports.report import iso_time

_FIRST_FEW = 8  # samples that are kept until there are enough to tell a stray among them


class TimedSample(NamedTuple):
    """A sample, and in a `Segmented` the key of its segment."""

    time: int
    sample: Sample
    key: Any = None


class Counter(Protocol):
    """An evaluator or a `Segmented`."""

    def _count(self, entry: TimedSample) -> None: ...

    def _restart(self) -> None:
        """Empty the windows, and take their time back."""


class StraySamples:
    """Puts samples off until time has reached them, by the rule of `LatestTimes`.

    Attributes
    ----------
    plain_until
        A sample up to this time is counted without a look.
    unanswered
        The times of those put off since the last sample that was on time. They may be the present.
    """

    __slots__ = (
        "_first",
        "_plain_from",
        "_seen",
        "_since",
        "_span",
        "_step",
        "jumps",
        "plain_until",
        "put_off",
        "unanswered",
    )

    def __init__(self, window: Sliding | Decay) -> None:
        if isinstance(window, Sliding):
            self._span, self._step = window._span, int(window._step)
        else:
            self._span, self._step = int(window._half_life), 0
        self.put_off: list[TimedSample] = []
        self.unanswered: list[int] = []
        self.jumps = JumpWatch(self._span, self._step)
        self._plain_from = self.plain_until = NO_TIME
        self._first: list[TimedSample] | None = []
        self._seen = 0  # at least; plain samples are not counted here
        self._since: int | None = None

    @property
    def is_watching(self) -> bool:
        """Whether it must see every sample: the first may be a stray, or the newest may be none."""
        return self._first is not None or bool(self.unanswered) or not self.jumps.is_settled

    @property
    def plain_times(self) -> tuple[int, int]:
        """The first and the last time at which a sample is counted without a look."""
        return self._plain_from, self.plain_until

    def admits(
        self, sample: Sample, time: int | None, key: object, keeper: Keeper[Any], counter: Counter
    ) -> bool:
        """Whether to count a sample now. Those that it makes due are counted first."""
        if time is None or self._plain_from <= time <= self.plain_until:
            return True
        entries = [TimedSample(time, sample, key)]
        return bool(self._screen(np.array([time]), lambda _: entries, keeper, counter)[0])

    def admitted(
        self,
        batch: Batch,
        times: Ints,
        keeper: Keeper[Any],
        counter: Counter,
        key_of: Callable[[int], Any] = lambda row: None,
    ) -> Bools | None:
        """The same for a batch: the rows to count now, or None for all."""
        if not len(times) or (times.max() <= self.plain_until and times.min() >= self._plain_from):
            return None

        def entries(chosen: Bools) -> list[TimedSample]:
            rows = np.flatnonzero(chosen)
            samples = zip(rows.tolist(), keeper.state.samples_of(batch[rows]), strict=True)
            return [TimedSample(int(times[row]), sample, key_of(row)) for row, sample in samples]

        rows = self._screen(times, entries, keeper, counter)
        return None if rows.all() else rows

    def advance(self, time: int, counter: Counter) -> None:
        """What a clock has reached is no stray."""
        self._first, self.unanswered = None, []
        self.jumps.note_clock(time)
        if not self.jumps.is_settled:
            self.plain_until = NO_TIME
        self._release(time, counter)

    def withdraw(self, sample: Sample, time: int | None, key: object) -> bool:
        """Note a revert, and say whether it was of a sample that is put off."""
        entry = TimedSample(time or 0, sample, key)
        if self._first and entry in self._first:
            self._first.remove(entry)
        if is_put_off := entry in self.put_off:
            self.put_off.remove(entry)
            if entry.time in self.unanswered:
                self.unanswered.remove(entry.time)
        return is_put_off

    def take_over(self, other: "StraySamples", keeper: Keeper[Any], counter: Counter) -> None:
        """Follow a merge, which has brought the keeper the other samples."""
        self.put_off += other.put_off
        self.unanswered += other.unanswered
        if other.jumps.is_in_doubt:
            self.jumps.restore(other.jumps.dump())
        if keeper.now is not None:
            self._first, self.plain_until = None, NO_TIME
            if self.put_off:
                self._screen(np.zeros(0, np.int64), lambda _: [], keeper, counter)

    def dump(self) -> Dump:
        fields = {
            "put_off": list(map(list, self.put_off)),
            "unanswered": self.unanswered.copy(),
            "jump": self.jumps.dump(),
        }
        return {name: values for name, values in fields.items() if values}

    def restore(self, dump: Dump, keeper: Keeper[Any]) -> None:
        self.jumps.restore(dump.get("jump", []))
        self.unanswered = list(map(saved_whole, dump.get("unanswered", ())))
        self.put_off = [
            TimedSample(saved_whole(time), keeper.state.restored_sample(sample), key and tuple(key))
            for time, sample, key in dump.get("put_off", ())
        ]
        if keeper.now is not None:
            self._first = None

    def note(self) -> str:
        latest = iso_time(max(entry.time for entry in self.put_off))
        return (
            f"{len(self.put_off):,} of the samples are dated far ahead of the rest, up to "
            f"{latest}. They count once the window gets there; check their times."
        )

    def _screen(
        self,
        times: Ints,
        entries: Callable[[Bools], list[TimedSample]],
        keeper: Keeper[Any],
        counter: Counter,
    ) -> Bools:
        waiting = self.put_off if self._first is None else self._first
        every = _after([entry.time for entry in waiting], times)
        reached = self._history(keeper).add(every, self._span)
        assert reached is not None
        now = keeper.now
        if self._first is not None:
            ahead = sum(entry.time > reached for entry in self._first)
            if ahead > sum(entry.time > reached for entry in self.put_off):
                counter._restart()
                self.jumps.jump = now = None
                self.put_off = self._first.copy()
            self._since = int(np.median(every))
            is_few = len(every) < _FIRST_FEW
            self._first = self._first + entries(np.ones(len(times), np.bool_)) if is_few else None
        on_time: Bools = times <= reached
        self._note_jumps(times if on_time.all() else times[on_time], reached, now, keeper.n)
        self._seen += len(times)
        self._release(reached, counter)
        since = 0
        if (answers := on_time & (times > reached - self._span - self._step)).any():
            since, self.unanswered = len(times) - 1 - int(answers[::-1].argmax()), []
        if not on_time.all():
            self.put_off += entries(~on_time)
            self.unanswered += times[since:][~on_time[since:]].tolist()
        if self.is_watching:
            self.plain_until = NO_TIME
        else:
            limits = (entry.time - 1 for entry in self.put_off)
            self.plain_until = min([reached - self._step + self.jumps.least, *limits])
            self._plain_from = self.jumps.plain_from(reached, self._seen)
        return on_time

    def _note_jumps(self, times: Ints, reached: int, now: int | None, held: int) -> None:
        due = [entry.time for entry in self.put_off if entry.time <= reached]
        earlier = self.jumps.jump
        self.jumps.note(_after(due, times), now, held, self._seen)
        jump = self.jumps.jump
        if jump and jump is not earlier and jump.landing in set(due).difference(self.unanswered):
            self.jumps.note_return()

    def _history(self, keeper: Keeper[Any]) -> LatestTimes:
        if self._first is not None or (now := keeper.now) is None:
            return LatestTimes()
        self._seen = max(self._seen, keeper.n + keeper.late + len(self.put_off))
        if self._since is None:
            self._since = now - self._span
        return LatestTimes.between(self._since, now + self._step, self._seen - len(self.put_off))

    def _release(self, reached: int, counter: Counter) -> None:
        due = [entry for entry in self.put_off if entry.time <= reached]
        self.put_off = [entry for entry in self.put_off if entry.time > reached]
        self.unanswered = [time for time in self.unanswered if time > reached]
        for entry in due:
            counter._count(entry)


def _after(earlier: list[int], times: Ints) -> Ints:
    return np.append(earlier, times) if earlier else times


def why_time_is_open(strays: StraySamples, keeper: Keeper[Any]) -> str | None:
    """Why the window may not stand at the stream's time, if so."""
    if strays.unanswered:
        return (
            f"the newest samples are dated far ahead of the rest, up to "
            f"{iso_time(max(strays.unanswered))}, and none has come on time since; "
            "check their times, or call advance() with the present time"
        )
    if keeper.is_outnumbered:
        return (
            f"{keeper.behind:,} samples came too late for the window since it last moved, which is "
            "more than it holds, so a mistyped date may have moved it; check the times, and reset()"
        )
    if (jump := strays.jumps.jump) and strays.jumps.is_in_doubt:
        return (
            f"the window has jumped to {iso_time(jump.landing)}, but samples still come from "
            f"{iso_time(jump.origin)}, so mistyped dates may have moved it; check the times, and "
            "reset(), or call advance() with the present time"
        )
    return None


def strays_for(window: object) -> StraySamples | None:
    """None for a window that does not go by time."""
    if isinstance(window, Sliding) or (isinstance(window, Decay) and window._by_time):
        return StraySamples(window)
    return None
