"""A bounded sample of all predictions, with their features and their latest labels.

A *stratum* is a stretch of time and a kind of outcome. It keeps the predictions whose random key is
under its limit, and counts all of them. When the sample is full, the limits of the largest strata
fall until they hold equally many. So rare outcomes are kept whole, and common ones are thinned.

A prediction's key never changes. A label, a correction or a withdrawal therefore finds it by the
same test that let it in, and leaves a row of the opposite sign, which cancels it.
"""

import io
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME, SECOND
from streameval.accumulators.state import Dump
from streameval.evaluators.tasks import Task
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.events import ABSENT, ClassCodes, Events, concatenated
from streameval.pipeline.features.first import FirstPredictions
from streameval.pipeline.features.index import FeatureIndex

MOST_ROWS = 1 << 17

_LEAST_ROWS, _MOST_BYTES = 1 << 14, 24 << 20  # wide rows make a smaller sample
_SLACK = 1.5  # times its room, which the sample may fill before it is thinned
_MOST_PARTS = 1024
_KINDS = 6  # no label, right or wrong; flagged or not
_DAY = 1440  # minutes
# A monitor's stretches start at each of the latest few multiples of these lengths.
_LADDER = (
    *((1, 4), (5, 3), (15, 4), (60, 4), (360, 4)),
    *((_DAY, 7), (7 * _DAY, 4), (28 * _DAY, 4), (112 * _DAY, 4), (448 * _DAY, 4)),
)
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Drawn(NamedTuple):
    """The sampled predictions, and for how many each stands."""

    events: Events
    factors: Floats


class FeatureSample:
    """Its stretches get finer towards the present in a monitor. A replay's end only at `since`."""

    def __init__(self, spec: CountSpec, task: Task, index: FeatureIndex) -> None:
        self._index, self._is_multiclass = index, task.name == "multiclass"
        self.is_live, since = spec.kept_periods is not None, spec.since
        self.first_place = 0  # earlier predictions were made before there was a sample
        self.first = FirstPredictions(index)  # of a monitor, which are never thinned
        self.is_saved = False
        self._latest = NO_TIME
        self._starts: Ints = np.array([NO_TIME] if since is None else [NO_TIME, since])
        self._totals: Floats = np.zeros((len(self._starts), _KINDS))  # of the weights
        self._limits: Floats = np.ones_like(self._totals)
        self._parts: list[Events] = []
        self._signs: list[NDArray[np.int8]] = []
        self._rows, self._room = 0, MOST_ROWS
        self._drawn: Drawn | None = None

    def take(self, events: Events, decisions: ClassCodes, *, is_new: bool, reverts: bool) -> None:
        """Add or revert new predictions, or the labels of earlier ones. They must have places."""
        assert events.places is not None
        events = Events(
            len(events),
            times=np.full(len(events), NO_TIME) if events.times is None else events.times,
            label_times=events.label_times,
            places=events.places,
            numbers={} if events.weights is None else {"weight": events.weights},
            labels=events.labels,
            decisions=decisions,
            scores=events.scores,
            features=events.features,
        ).where(events.places >= self.first_place)
        if not len(events):
            return
        self.is_saved, self._drawn, sign = False, None, -1 if reverts else 1
        if self.is_live and is_new and reverts:
            self.first.remove(events)
        elif self.is_live and is_new:
            self.first.add(events, self.first_place)
        self._reach(int(events.dates.max()))
        keys = _keys_of(events)
        self._enter(events, keys, sign)
        if not is_new:
            self._enter(replace(events, labels=None, label_times=None), keys, -sign)
        elif reverts:  # a forgotten value's text leaves with its last row
            left = concatenated([self._settle(), self.first.events()]).features
            self._index.keep_only(np.empty((0, 0), np.uint32) if left is None else left)

    def trim(self) -> None:
        """Thin the sample if it has grown. Each change that it was given must be whole."""
        if self._rows > _SLACK * self._room or len(self._parts) > _MOST_PARTS:
            self._settle()

    def drawn(self) -> Drawn:
        if self._drawn is None:
            events = self._completed()
            strata = self._strata(events)
            held = np.bincount(strata, events.weights, self._totals.size)
            is_thinned = (self._limits.ravel() < 1) & (held > 0)
            factors = np.divide(self._totals.ravel(), held, np.ones(len(held)), where=is_thinned)
            self._drawn = Drawn(events, factors[strata].clip(1))
        return self._drawn

    def absorb(self, other: Self, recoded: Callable[[Events], Events]) -> None:
        """Add another's predictions, which `recoded` puts into this board's terms."""
        events = recoded(other._completed())
        self._settle()
        self._reach(other._latest)
        self._pool(other._starts, other._totals, other._limits)
        self._hold(events, 1)
        if len(first := other.first.events()):
            self.first.add(recoded(first), other.first_place)
        self.is_saved, self._drawn = False, None
        self.trim()

    def dump(self) -> Dump:
        return {
            "events": b64encode(self._settle().to_npy()).decode(),
            "first_place": self.first_place,
            "first": self.first.dump(),
            "latest": self._latest,
            "starts": self._starts.tolist(),
            "totals": self._totals.tolist(),
            "limits": self._limits.tolist(),
            "recent": self._index.dump_recent(),
        }

    def restore(self, dump: Dump) -> None:
        self.first_place, self._latest = dump["first_place"], dump["latest"]
        self._starts, self._totals, self._limits = (
            np.array(dump[name]) for name in ("starts", "totals", "limits")
        )
        self._hold(Events.of_records(np.load(io.BytesIO(b64decode(dump["events"])))), 1)
        self.first.restore(dump["first"])
        self._index.restore_recent(dump["recent"])
        self.is_saved, self._drawn = True, None

    def _enter(self, events: Events, keys: Floats, sign: int) -> None:
        strata = self._strata(events)
        weights = np.bincount(strata, events.weights, self._totals.size)
        self._totals += sign * weights.reshape(-1, _KINDS)
        self._hold(events[keys < self._limits.take(strata)], sign)

    def _hold(self, events: Events, sign: int) -> None:
        if len(events):
            self._parts.append(events)
            self._signs.append(np.full(len(events), sign, np.int8))
            self._rows += len(events)

    def _strata(self, events: Events) -> Ints:
        if events.decisions is None:  # there are none
            return np.empty(0, np.int64)
        strata = (self._starts.searchsorted(events.dates, "right") - 1) * _KINDS
        if not self._is_multiclass:
            strata += events.decisions.any(1)
        if events.labels is not None:
            are_wrong = (events.labels != events.decisions).any(1)
            strata += events.labelled * (2 + 2 * are_wrong)
        return strata

    def _reach(self, time: int) -> None:
        """Start new stretches, and pool the old ones that the present has moved away from."""
        if not self.is_live or time <= self._latest:
            return
        self._latest, starts = time, {NO_TIME}
        for minutes, count in _LADDER:
            length = minutes * 60 * SECOND
            starts.update((time // length - back) * length for back in range(count + 1))
        earlier = self._starts, self._totals, self._limits
        self._starts = np.array(sorted(starts))
        self._totals = np.zeros((len(starts), _KINDS))
        self._limits = np.ones_like(self._totals)
        self._pool(*earlier)

    def _pool(self, starts: Ints, totals: Floats, limits: Floats) -> None:
        homes = self._starts.searchsorted(starts, "right") - 1
        np.add.at(self._totals, homes, totals)
        np.minimum.at(self._limits, homes, limits)

    def _completed(self) -> Events:
        events = self._settle()
        if events.places is None:
            return events
        given = (
            np.empty((len(events), 0), np.uint32) if events.features is None else events.features
        )
        return replace(events, features=self._index.completed(given, events.places))

    def _settle(self) -> Events:
        """Cancel what was reverted, thin the rest to fit, and return it."""
        signs, events = self._signs, concatenated(self._parts)
        self._signs, self._rows = [], 0
        if not len(events):
            return events
        keys, strata = _keys_of(events), self._strata(events)
        kept = _standing(events, np.concatenate(signs)) & (keys < self._limits.take(strata))
        row_bytes = sum(column.nbytes for column in events.columns().values()) // len(events)
        self._room = min(MOST_ROWS, max(_MOST_BYTES // row_bytes, _LEAST_ROWS))
        sizes = np.bincount(strata[kept])
        most = _fair_size(sizes, self._room)
        for stratum in np.flatnonzero(sizes > most).tolist():
            own = keys[kept & (strata == stratum)]
            self._limits.flat[stratum] = np.partition(own, most)[most]
        events = events.where(kept & (keys < self._limits.take(strata)))
        self._hold(events, 1)
        return events


def _keys_of(events: Events) -> Floats:
    """Hash each prediction into [0, 1). The time tells apart the parts of a log on Dask."""
    assert events.places is not None
    words = (events.places.view(np.uint64) + np.uint64(1)) * _MIX + events.dates.view(np.uint64)
    for shift in (30, 27):
        words ^= words >> np.uint64(shift)
        words *= _MIX
    keys: Floats = (words >> np.uint64(11)).view(np.int64) * 2.0**-53
    return keys


def _standing(events: Events, signs: NDArray[np.int8]) -> Bools:
    """Mark one row of each prediction and label that was added more often than reverted."""
    kept: Bools = signs > 0
    if kept.all():
        return kept
    assert events.places is not None
    labels = np.full((len(events), 1), ABSENT) if events.labels is None else events.labels
    order = np.lexsort([*labels.T, events.places])
    differs = (np.diff(events.places[order]) != 0) | np.diff(labels[order], axis=0).any(1)
    firsts = np.flatnonzero(np.append(True, differs))
    kept[:] = False
    kept[order[firsts[np.add.reduceat(signs[order], firsts, dtype=np.int64) > 0]]] = True
    return kept


def _fair_size(sizes: Ints, room: int) -> int:
    """Return the most rows that each stratum may keep, for all to fit.

    >>> _fair_size(np.array([10, 500, 900]), 410)
    200
    """
    ordered = np.sort(sizes)
    shares = (room - ordered.cumsum() + ordered) // np.arange(len(ordered), 0, -1)
    return int(next(iter(shares[ordered > shares]), room))
