"""Exponential decay, by time or by samples.

Old weights are not shrunk at every step. New ones grow instead, from 1 at the start of each *era*,
and the state is scaled down once when a new era begins. So nothing overflows, and two keepers in
the same era add up as they are.
"""

import sys
from dataclasses import replace
from typing import Self

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.columns import groups
from streameval.accumulators.engine import SharedInt
from streameval.accumulators.pure.lanes import Fading, FastPath
from streameval.accumulators.state import Dump, Sample, StateBatch
from streameval.evaluators.keepers.base import Keeper, S, saved_whole
from streameval.evaluators.latest_times import DAY
from streameval.evaluators.windows import Decay
from streameval.reports.report import iso_time

_HALF_LIVES_IN_AN_ERA = 128
_FADED = 20  # half-lives, which leave a millionth
_LEAST_WEIGHT = sys.float_info.min  # for a very late sample, which must not turn weightless
_LONGEST_ERA = 1 << 58  # ticks, so that differences fit in 64 bits
_EXACT_TICKS = 1 << 53  # as many as a float tells apart


class DecayKeeper(Keeper[S]):
    """A tick is a microsecond or a sample."""

    def __init__(self, empty: S, max_bins: int | None, window: Decay) -> None:
        super().__init__(empty, max_bins)
        self.needs_time, self.depends_on_order = window._by_time, not window._by_time
        self._half_life = window._half_life
        self._era = min(int(_HALF_LIVES_IN_AN_ERA * window._half_life), _LONGEST_ERA)
        self._era_start: int | None = None  # where a stored weight equals the given one
        self._latest = SharedInt(NO_TIME)
        self._horizon = min(max(int(_FADED * window._half_life), DAY), _LONGEST_ERA)
        self._recent = SharedInt()  # samples within the horizon, since time last jumped past it

    @property
    def now(self) -> int | None:
        return self._tick if self.needs_time else None

    @property
    def is_outnumbered(self) -> bool:
        return self.behind > self._recent.value

    def current(self) -> S:
        if self._tick is not None and self._era_start is not None:
            self.state.unit = self._growth(self._era_start - self._tick)
        return self.state

    def fast_path(self) -> FastPath | None:
        if (start := self._era_start) is None or self.behind or self._half_life > _EXACT_TICKS:
            return None
        fading = Fading(self._latest, self._recent, start, self._half_life, self._horizon)
        earliest, end = start - _EXACT_TICKS, start + min(self._era, _EXACT_TICKS)
        return FastPath(self.state, self.needs_time, earliest, end - 1, fading=fading)

    def facts(self) -> dict[str, object]:
        return {"end": iso_time(self._tick)} if self.needs_time else {}

    def advance(self, time: int) -> None:
        if self.needs_time:
            self._reach(time)

    def add(self, sample: Sample, time: int | None) -> None:
        tick = time if time is not None and self.needs_time else (self._tick or 0) + 1
        self._reach(tick)
        if self.needs_time and tick < (self._tick or 0) - self._horizon:
            self.behind += 1
        else:
            self.behind = 0
            self._recent.value += 1
        if sample[-1]:
            self._enter_era_of(tick)
        self.state.add(self._grown(sample, tick))

    def add_many(self, batch: StateBatch, times: Ints | None) -> None:
        if times is None or not self.needs_time:
            times = np.arange(1, len(batch) + 1) + (self._tick or 0)
        self._reach(latest := int(times.max()))
        if self.needs_time:
            recent = np.flatnonzero(times >= max(latest, self._tick or latest) - self._horizon)
            self._recent.value += len(recent)
            self.behind = (
                len(times) - 1 - int(recent[-1]) if len(recent) else self.behind + len(times)
            )
        for era, rows in groups(times // self._era):
            part = batch[rows]
            given = 1.0 if part.weights is None else part.weights
            if np.any(given):
                ages = self._enter_era_of(era * self._era) - times[rows]
                weights = np.maximum(given * np.exp2(-ages / self._half_life), _LEAST_WEIGHT)
                part = replace(part, weights=weights * (given > 0))
            self.state.add_many(part)

    def holds(self, sample: Sample, time: int | None) -> bool:
        assert time is not None
        if sample[-1] and (self._era_start is None or time >= self._era_start + self._era):
            return False
        return self.state.holds(self._grown(sample, time))

    def remove(self, sample: Sample, time: int | None) -> None:
        assert time is not None
        self.state.remove(self._grown(sample, time))

    def absorb(self, other: Self) -> None:
        if other._tick is not None:
            self._reach(other._tick)
            if other._tick >= (self._tick or 0) - self._horizon:
                self._recent.value += other._recent.value
                self.behind += other.behind
        if other._era_start is not None:
            factor = self._growth(other._era_start - self._enter_era_of(other._era_start))
            self.state.absorb(other.state, factor)

    def dump(self) -> Dump:
        doubt = {}
        if self.is_outnumbered:
            doubt = {"behind": self.behind, "recent": self._recent.value}
        return {"tick": self._tick, "era_start": self._era_start, **doubt, **super().dump()}

    def restore(self, dump: Dump) -> None:
        super().restore(dump)
        if dump["era_start"] is not None:
            self._era_start = saved_whole(dump["era_start"])
            self._reach(self._era_start)
        if dump["tick"] is not None:
            self._reach(saved_whole(dump["tick"]))
        self.behind = saved_whole(dump.get("behind", 0))
        self._recent.value = saved_whole(dump.get("recent", self.state.n))

    @property
    def _tick(self) -> int | None:
        return None if (latest := self._latest.value) == NO_TIME else latest

    def _growth(self, ticks: int) -> float:
        return float(2.0 ** (ticks / self._half_life))

    def _grown(self, sample: Sample, tick: int) -> Sample:
        if not sample[-1] or self._era_start is None:
            return sample
        return (*sample[:-1], max(sample[-1] * self._growth(tick - self._era_start), _LEAST_WEIGHT))

    def _reach(self, tick: int) -> None:
        latest = self._latest.value
        if latest != NO_TIME and tick > latest + self._horizon:
            self.behind = self._recent.value = 0
        self._latest.value = max(latest, tick)

    def _enter_era_of(self, tick: int) -> int:
        """Move on to that era if it is a later one, and return the start of the one in force."""
        start = tick - tick % self._era
        if self._era_start is not None and start <= self._era_start:
            return self._era_start
        if self._era_start is not None:
            scaled = self.state.fresh(self._max_bins)
            scaled.absorb(self.state, self._growth(self._era_start - start))
            self.state = scaled
        self._era_start = start
        return start
