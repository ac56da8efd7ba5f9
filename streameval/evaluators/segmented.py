"""An evaluator for each segment of a stream, and one for all of it."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np

from streameval.accumulators.canonical import segment_text
from streameval.accumulators.checks import Time, check_time, check_whole
from streameval.accumulators.columns import groups
from streameval.accumulators.engine import SegmentFront, WatchedLock
from streameval.accumulators.foreign import FEW_SEGMENTED_ROWS
from streameval.accumulators.given_labels import Tentative
from streameval.accumulators.state import Dump, Sample
from streameval.errors import InputError, NotFoundError, option, quoted
from streameval.evaluators.base import Evaluator, Plottable, impose_effects
from streameval.evaluators.binary import BinaryEvaluator
from streameval.evaluators.filters import Filter
from streameval.evaluators.multiclass import MulticlassEvaluator
from streameval.evaluators.multilabel import MultilabelEvaluator
from streameval.evaluators.segment_keys import (
    DEFAULT_MAX_SEGMENTS,
    OVERFLOW,
    Key,
    SegmentIndex,
    SegmentKeys,
)
from streameval.evaluators.segments import Segments
from streameval.evaluators.storable import Storable
from streameval.evaluators.strays import TimedSample
from streameval.reports.report import Report
from streameval.reports.widening import widen
from streameval.reports.withholding import withhold

E = TypeVar("E", bound=Evaluator[Any])

_ANY_TRUST = {"trust": None}
_MOST_UNLISTED_HOMES = 20_000

TASKS: dict[str, type[Evaluator[Any]]] = {
    kind.task: kind for kind in (BinaryEvaluator, MulticlassEvaluator, MultilabelEvaluator)
}


class Segmented(SegmentFront, Storable, Plottable, Generic[E]):
    """Metrics for each combination of values in the `by` columns.

    Parameters
    ----------
    evaluator
        An empty evaluator, whose settings every segment copies. With `Last(n)`, each segment holds
        its own last n. Time windows all move together.
    max_segments
        Once there are so many, the samples of any further segment go to `overflow`.

    Examples
    --------
    >>> seg = Segmented(BinaryEvaluator(), by=["country"])
    >>> seg.update(True, 0.9, segment={"country": "DE"})
    >>> seg.update_many([1, 1], [0.2, 0.8], segment={"country": ["FR", "FR"]})
    >>> seg.where(country="FR").recall(), seg.overall.n
    (0.5, 3)
    """

    def __init__(
        self, evaluator: E, by: str | Iterable[str], *, max_segments: int = DEFAULT_MAX_SEGMENTS
    ) -> None:
        if not isinstance(evaluator, Evaluator) or evaluator.task not in TASKS:
            raise InputError(f"Segmented takes an evaluator of one model, not {quoted(evaluator)}")
        if evaluator.n:
            raise InputError("the evaluator has samples of no known segment; pass its empty_copy()")
        self._keys = SegmentKeys(by)
        self._hold(evaluator.empty_copy(), (), check_whole(max_segments, option("max_segments"), 1))
        self._lock, self._columns = WatchedLock(), self._keys.columns

    @property
    def by(self) -> list[str]:
        return list(self._keys.columns)

    @property
    def max_segments(self) -> int:
        return self._index.max_segments

    @property
    def n(self) -> int:
        return self._overall.n

    @property
    def overall(self) -> E:
        """The evaluator of every sample. Like those of the segments, it is only for reading."""
        return self._overall

    @property
    def overflow(self) -> E | None:
        """The evaluator of the samples past `max_segments`, if there have been any."""
        return self._home(OVERFLOW) if OVERFLOW in self._segments.parts else None

    def advance(self, time: Time) -> None:
        """Age a time window to `time` without a sample, in every segment."""
        moment = check_time(time)
        with self._lock:
            if self._overall._strays is not None:
                self._overall._strays.advance(moment, self)
            self._overall._advance(moment)

    def where(self, /, **values: object) -> E:
        """The evaluator of one segment, or a merge of all that match if some columns are left out.

        It is empty if no sample matches. Ask again after further updates.
        """
        wanted = self._keys.check_values(values)
        with self._lock:
            is_whole = len(wanted) == len(self._keys.columns)
            number = self._index.find(self._keys.of_sample(wanted)) if is_whole else OVERFLOW
            if number != OVERFLOW and number in self._segments.parts:
                return self._home(number)
            if self.overflow is not None and self.overflow.n:
                raise NotFoundError(
                    f"samples of {quoted(values)} may be in the overflow segment; "
                    f"raise max_segments from {self.max_segments:,}"
                )
            where = Filter.of_values((name, segment_text(value)) for name, value in wanted.items())
            found = list(map(self._home, self._segments.where(where).parts))
            if len(found) > 1:
                self._overall._check_order_free("pool segments")
            return _pool(self._overall, found)

    def items(self) -> list[tuple[dict[str, Hashable], E]]:
        """(segment, evaluator) for each segment that has samples now, sorted by value."""
        with self._lock:
            kept = [(self._index.key(number), ev) for number, ev in self._listed().items()]
        return [(self._keys.as_dict(key), ev) for key, ev in kept if key is not None]

    def reset(self) -> None:
        """Forget every sample and every segment. The settings stay."""
        with self._lock:
            for evaluator in (self._overall, *self._segments.parts.values()):
                evaluator.reset()
            self._hold(self._overall, (), self.max_segments)

    def empty_copy(self) -> Self:
        """A new `Segmented` with these settings and no samples."""
        return type(self)(self._overall.empty_copy(), self.by, max_segments=self.max_segments)

    def report(self, metrics: Sequence[str] = ()) -> Report:
        """The overall report, with one for each segment in it, and with any further `metrics`."""
        with self._lock:
            report, parts = self._overall.report(metrics), self._listed()
            report.segments = [evaluator._part_report(metrics) for evaluator in parts.values()]
            for number, part in zip(parts, report.segments, strict=True):
                part.segment = self._index.describe(number)
                withhold(part, report.cautions)
                widen(part, parts[number]._effects, part.task)
            if OVERFLOW in parts:
                report.notes.append(self._index.overflow_note())
        return report

    def __repr__(self) -> str:
        return f"<Segmented by {self.by}: {len(self._index.keys):,} segments of {self._overall!r}>"

    def _update_checked(
        self,
        y_true: object,
        score: object,
        segment: object,
        y_pred: object,
        weight: object,
        time: object,
    ) -> None:
        if self._overall._is_padding(y_true):
            return
        key, overall = self._keys.of_sample(segment), self._overall
        noted = overall._given.size
        with Tentative(overall._given), self._lock:
            sample = overall._reader.sample(y_true, score, y_pred, weight)
            moment, strays = overall._time(time), overall._strays
            if key not in self._index:
                self._check_spellings([key])
            for evaluator in (overall, *self._outlasting(key)):
                evaluator._admit(sample)
            is_due = strays is None or strays.admits(sample, moment, key, overall._keeper, self)
            if overall._given.size > noted or not is_due:
                overall._close_lane()
            if is_due:
                home = self._segments.part(self._index.number(key))
                self._take(home, sample, moment)
                self._note_home(key, home)

    def _update_many_checked(
        self,
        y_true: object,
        score: object,
        segment: object,
        y_pred: object,
        weight: object,
        time: object,
    ) -> None:
        with Tentative(self._overall._given), self._lock:
            batch, times, segment = self._overall._check_many(
                y_true, score, y_pred, weight, time, segment
            )
            codes, keys = self._keys.of_batch(segment, len(batch))
            self._check_spellings(keys)
            self._overall._admit(batch)
            for code, rows in groups(codes) if self._overall._keeper.depends_on_order else ():
                for evaluator in self._outlasting(keys[code]):
                    evaluator._admit(batch[rows])
            if (strays := self._overall._strays) is not None and times is not None:
                self._overall._close_lane()
                due = strays.admitted(
                    batch, times, self._overall._keeper, self, lambda row: keys[codes[row]]
                )
                if due is not None:
                    batch, times, codes = batch[due], times[due], codes[due]
            # A row that is late by another segment's clock comes once its own has caught up.
            late = False if times is None else self._overall._keeper.too_late(times)
            numbers = list(map(self._index.number, keys))
            homes = list(map(self._home, numbers))
            if len(set(numbers)) < len(numbers):  # the rows that share a home keep their order
                places = {number: place for place, number in enumerate(numbers)}
                codes = np.array([places[number] for number in numbers])[codes]
            self._overall._add_many(batch, times)
            for code, rows in groups(codes + len(homes) * late if np.any(late) else codes):
                home = (
                    homes[code] if code < len(homes) else self._caught_up(homes[code % len(homes)])
                )
                home._add_many(batch[rows], None if times is None else times[rows])
            if 0 < len(batch) <= FEW_SEGMENTED_ROWS:
                for key, home in zip(keys, homes, strict=True):
                    self._open_lanes(home)
                    self._note_home(key, home)

    def _revert_checked(
        self,
        y_true: object,
        score: object,
        segment: object,
        y_pred: object,
        weight: object,
        time: object,
    ) -> None:
        if self._overall._is_padding(y_true):
            return
        key, overall = self._keys.of_sample(segment), self._overall
        overall._check_order_free("revert")
        with Tentative(overall._given), self._lock:
            sample = overall._reader.sample(y_true, score, y_pred, weight)
            moment = overall._time(time)
            if overall._strays is not None and overall._strays.withdraw(sample, moment, key):
                return
            home = self._caught_up(
                self._segments.parts.get(self._index.find(key)) or overall.empty_copy()
            )
            for evaluator in (home, overall):
                evaluator._check_holds(sample, moment)
            for evaluator in (home, overall):
                evaluator._remove(sample, moment)
            self._open_lanes(home)

    def _take(self, home: E, sample: Sample, time: int | None) -> None:
        """Count a checked sample that is no stray, and leave lanes open for the next."""
        with self._lock:
            now = self._overall._keeper.now
            if time is not None and now is not None and time < now:
                self._caught_up(home)  # the sample may be late by the whole's clock alone
            home._add(sample, time)
            self._overall._add(sample, time)
            self._open_lanes(home)

    def _open_lanes(self, home: E) -> None:
        with (overall := self._overall)._lock:
            if overall._lane is None:
                overall._lane = overall._next_lane()
        home._open_beside(overall)

    def _note_home(self, key: Key, home: E) -> None:
        """Let the front find a segment. The keys of the overflow may be endless."""
        if key not in self._index:
            if len(self._unlisted) >= _MOST_UNLISTED_HOMES:
                return
            self._unlisted.add(key)
        homes = self._homes
        for value in key[:-1]:
            homes = homes.setdefault(value, {})
        homes[key[-1]] = home

    def _check_spellings(self, keys: Sequence[Key]) -> None:
        if keys and "segments" not in self._overall.trust and (why := self._index.why_alike(keys)):
            raise InputError(why)

    def _count(self, entry: TimedSample) -> None:
        self._home(self._index.number(entry.key))._add(entry.sample, entry.time)
        self._overall._add(entry.sample, entry.time)

    def _restart(self) -> None:
        for evaluator in (self._overall, *self._segments.parts.values()):
            evaluator._restart()

    def _caught_up(self, evaluator: E) -> E:
        """A segment's time moves only when it is used, so an idle one costs nothing."""
        if (now := self._overall._keeper.now) != evaluator._keeper.now:
            evaluator._advance(now)
        return evaluator

    def _hold(self, overall: E, items: Iterable[tuple[Key | None, E]], max_segments: int) -> None:
        self._overall = overall
        self._segments = Segments.of(self.by, partial(_pool, overall), items, max_segments)
        self._index = self._segments.index
        self._homes, self._unlisted = {}, set[Key]()
        for part in self._segments.parts.values():
            if part is not overall:
                part._whole = overall._whole or overall

    def _outlasting(self, key: Key) -> list[E]:
        """The key's evaluator, if it may hold samples that have left the overall one."""
        if not self._overall._keeper.depends_on_order:
            return []
        home = self._segments.parts.get(self._index.find(key))
        return [] if home is None else [home]

    def _home(self, number: int) -> E:
        return self._caught_up(self._segments.part(number))

    def _parts(self) -> Iterator[tuple[Key | None, E]]:
        """Every segment in order of appearance. The key of the overflow is None."""
        return ((key, self._caught_up(evaluator)) for key, evaluator in self._segments.items())

    def _listed(self) -> dict[int, E]:
        """The segments that have samples now, in the order of a report."""
        numbers = self._index.in_order(self._segments.parts)
        return {number: part for number in numbers if (part := self._home(number)).n}

    def _check_mergeable(self, other: object) -> None:
        if not isinstance(other, Segmented):
            raise InputError(f"cannot merge a Segmented with a {type(other).__name__}")
        for name in ("by", "max_segments"):
            if (own := getattr(self, name)) != (theirs := getattr(other, name)):
                raise InputError(f"cannot merge segments that differ in {name}: {own} and {theirs}")
        self._overall._check_mergeable(other._overall)

    def _absorb(self, other: Self) -> None:
        with other._lock, self._lock:
            self._homes = {}
            numbers = self._index.absorb(other._index)
            for number in other._segments.parts:
                self._home(numbers[number])._absorb(other._home(number))
            self._overall._absorb(other._overall, self)

    def _dump(self) -> Dump:
        with self._lock:
            return {
                "kind": "segmented",
                "settings": {"by": self.by, "max_segments": self.max_segments},
                "overall": self._overall._dump(),
                "segments": [[key, evaluator._dump()] for key, evaluator in self._parts()],
            }

    @classmethod
    def _restored(cls, dump: Dump) -> Self:
        kind: Any = TASKS[dump["overall"]["kind"]]
        overall = kind._restored(dump["overall"])
        segmented = cls(overall.empty_copy(), **dump["settings"])
        keys, parts = segmented._keys, {}
        for values, saved in dump["segments"]:
            key = None if values is None else keys.of_sample(keys.as_dict(values))
            if key in parts:
                raise ValueError("a segment is there twice")
            parts[key] = kind._restored(saved)
            if parts[key]._settings() | _ANY_TRUST != overall._settings() | _ANY_TRUST:
                raise ValueError("a segment's settings are not those of the whole")
        segmented._hold(overall, parts.items(), segmented.max_segments)
        return segmented

    def _names(self) -> Sequence[object]:
        with self._lock:
            evaluators = [self._overall, *(evaluator for _, evaluator in self._parts())]
            values = [value for key in self._index.keys for value in key]
            return [*values, *(name for one in evaluators for name in one._names())]


def segmented_from(overall: E, index: SegmentIndex, parts: Mapping[int, E]) -> Segmented[E]:
    """Build a `Segmented` that takes over evaluators which were filled elsewhere."""
    segmented = Segmented(overall.empty_copy(), index.by, max_segments=index.max_segments)
    numbers = sorted(parts, key=lambda number: (number == OVERFLOW, number))
    segmented._hold(overall, ((index.key(n), parts[n]) for n in numbers), index.max_segments)
    return segmented


def segments_of(segmented: Segmented[E]) -> Segments[E]:
    """Return its own container, to be read, with each segment at the time of the whole."""
    for part in segmented._segments.parts.values():
        segmented._caught_up(part)
    return segmented._segments


def with_segments(segments: Segments[E]) -> Segmented[E]:
    """Build a `Segmented` of just these segments, to be read."""
    return segmented_from(segments.pooled(), segments.index, segments.parts)


def _pool(template: E, evaluators: Sequence[E]) -> E:
    pool = template.empty_copy()
    pool._whole = template._whole or template
    for evaluator in evaluators:
        pool._absorb(evaluator)
    if len(evaluators) > 1:  # a burst may span segments, and show in none of them
        impose_effects(pool, template._effects)
    return pool
