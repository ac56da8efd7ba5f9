"""All that is known of a stream of predictions. Boards of its parts can be merged."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import astuple, replace
from itertools import islice
from typing import Self

import numpy as np

from streameval.accumulators.columns import groups
from streameval.accumulators.state import Dump
from streameval.errors import InputError, option
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.estimating import Estimation
from streameval.evaluators.reference import Reference
from streameval.evaluators.segmented import segmented_from
from streameval.evaluators.tasks import AnyEvaluator, Task
from streameval.evaluators.windows import Window
from streameval.logs.values.labels import class_key
from streameval.pipeline.board.compared import Pairs
from streameval.pipeline.board.eras import Era, by_era
from streameval.pipeline.board.kind import Outcomes
from streameval.pipeline.board.recent import Splitter, lineage, pooled, stored_periods
from streameval.pipeline.board.sampling import Sampler
from streameval.pipeline.board.scope import Cell, Scope
from streameval.pipeline.board.spreading import Spreader, period_numbers
from streameval.pipeline.board.states import KINDS, OffScale, Scores
from streameval.pipeline.board.strays import Strays
from streameval.pipeline.board.waiting import sides_of
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.delays.model import Delays, Labelling
from streameval.pipeline.delays.timing import Timing
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Changes, Events, concatenated
from streameval.pipeline.features.sample import FeatureSample
from streameval.pipeline.outputs import Totals
from streameval.pipeline.periods import Period, RowPeriods

MAX_PERIODS = 100_000
"""Where all are kept. With segments, each segment of each period counts as one."""

_TIMING, _SAMPLE = "timing", "sample"  # the names that they are stored under, beside the scopes


class Board:
    """The scopes change only through `apply`, `advance` and `absorb`.

    Attributes
    ----------
    kinds, started
        Those of each cell's states; and the names of the kinds that predictions have started.
    counts
        How many events had each fate. The board itself counts "accepted" and "labelled".
    timing
        When predictions were made and their labels came, from which `delays` are learned.
    sample
        Some of the predictions with their features, if any are watched.
    reference_part
        On a board of some segments, the same segments of the spec's reference.
    baseline
        The spec's, if that is an evaluator; likewise of those segments.
    give_way
        Called between scopes as they are changed or reported, where other threads must not wait.
    """

    def __init__(self, spec: CountSpec, task: Task, encoder: Encoder | None = None) -> None:
        self.spec, self.task, self.encoder = spec, task, encoder or Encoder(spec, task.name)
        self.kinds = [kind(spec, task, self.encoder) for kind in KINDS if kind.is_wanted(spec)]
        self.started: set[str] = set()
        self.total = self._new_scope(spec.total_window)
        self.windows = {name: self._new_scope(each) for name, each in spec.windows.items()}
        self.periods: dict[Period, Scope] = {}
        self.strays = Strays(spec.shortest_span)
        self.eras: list[Era] = []
        self._revisited = 0  # cells of the periods that the latest predictions found open
        self.counts: Counter[str] = Counter()
        self.reference_part: Reference | None = None
        self.baseline = spec.baseline if isinstance(spec.baseline, Baseline) else None
        self.timing = Timing(follows_labels=spec.joined or spec.wait is not None)
        self._delays: dict[tuple[int, int | None], Delays] = {}
        self.sample = FeatureSample(spec, task, self.encoder.features) if spec.features else None
        self.give_way: Callable[[], None] = lambda: None

    @property
    def has_pairs(self) -> bool:
        return Pairs.name in self.total.whole.keepers

    @property
    def busy_cells(self) -> int:
        """About how many cells get events in every batch. In order of time, few periods do."""
        return (len(self.total.numbers) or 1) + self._revisited

    @property
    def next_place(self) -> int:
        """Duplicates take a place too, since it is given before the join."""
        return self.counts["accepted"] + self.counts["duplicate"] + self.counts["forgotten"]

    def apply(self, changes: Changes) -> None:
        self.start_states(predicted := changes.predicted)
        scopes = [self.total, *self.windows.values()]
        if (moving := self._moving()) or self.spec.kept_periods or self.spec.wait:
            self.strays.note(predicted)
        if len(predicted):
            self._open_periods(predicted)
        due = self.strays.due(changes) if moving else changes
        if due is not changes:
            self._count(due, moving, periods=False)
            scopes = [scope for scope in scopes if not scope.goes_by_time]
        self._count(changes, scopes, periods=True)
        if sampler := self._sampler():
            sampler.count(changes, self.counts["accepted"])
        self.counts.update(changes.counts)

    def withdraw(self, events: Events) -> None:
        """Take out predictions that were counted, with the labels that they have."""
        moving = self._moving()
        still = [scope for scope in (self.total, *self.windows.values()) if scope not in moving]
        self._spreader(still, periods=True).count_part(events, is_new=True, reverts=True)
        due = self.strays.withdraw(events)
        self._spreader(moving, periods=False).count_part(due, is_new=True, reverts=True)
        if sampler := self._sampler():
            sampler.count_part(events, is_new=True, reverts=True)
        self.counts.subtract(Changes(events).counts)
        self.counts["forgotten"] += len(events)
        for scope in self.scopes().values():
            scope.drop_segments([n for n in scope.numbers if not scope.segment(n).traffic.n])
        self.periods = {p: scope for p, scope in self.periods.items() if scope.whole.traffic.n}
        if OffScale.name in self.started and not self.total.whole.keepers[OffScale.name].n:
            self._stop(OffScale.name)

    def start_states(self, predicted: Events) -> None:
        """Give every cell the kinds of state that these predictions call for."""
        self._start({kind.name for kind in KINDS if kind.is_started_by(predicted)})

    def blank(self, encoder: Encoder | None = None) -> Self:
        """An empty board with the same kinds of state, and the same things to compare with."""
        board = type(self)(self.spec, self.task, encoder)
        board.reference_part, board.baseline = self.reference_part, self.baseline
        board.give_way = self.give_way
        board._start(self.started)
        return board

    def with_periods(self, periods: dict[Period, Scope]) -> Self:
        """Return a board to be read, which shares all but its periods with this one."""
        board = object.__new__(type(self))
        vars(board).update(vars(self), periods=periods)
        return board

    def pooled_by(self, columns: Sequence[str]) -> Self:
        """Return a board of the totals, to be read, with segments by some of the columns."""
        pool = self.blank()
        pool.total = self.total.pooled_by(columns)
        pool.encoder.segments = index = pool.total.segments.index
        pool.encoder.classes = self.encoder.classes
        pool.timing = self.timing.regrouped(index.regroup(self.encoder.segments))
        return pool

    def advance(self, now: int) -> None:
        """Move the windows by a clock. What it has reached is no stray to them."""
        self._count(self.strays.due(Changes(), now), self._moving(), periods=False)
        for window in self.windows.values():
            window.advance(now)

    def absorb(self, other: Self) -> None:
        """Add the events of a board with the same spec. Its own segments keep their places."""
        if isinstance(self.spec.periods, RowPeriods):
            raise InputError("cannot merge periods of rows, which depend on the order of the log")
        self._start(other.started)
        other = other.with_periods(pooled(other.periods))
        encoder = self.encoder
        encoder.classes.admit(other.encoder.classes.constraints)
        encoder.given.absorb(other.encoder.given)
        numbers = encoder.segments.absorb(other.encoder.segments)
        wanted = {p: {numbers[n] for n in scope.numbers} for p, scope in other.periods.items()}
        due = self.strays.absorb(other.strays, lambda events: self._recoded(events, other))
        self._admit_periods(wanted)
        scopes = self.scopes()
        for name, scope in other.scopes().items():
            if name in scopes:
                scopes[name].absorb(scope, numbers)
        self._count(due, self._moving(), periods=False)
        codes = np.array(encoder.classes.numbers(other.encoder.classes), np.int64)
        self.timing.absorb(other.timing, numbers, codes if len(codes) else None)
        encoder.features.absorb(other.encoder.features)
        self._absorb_sample(other)
        self.counts.update(other.counts)

    def evaluator(self, scope: Scope, cell: Cell, state: str = Outcomes.name) -> AnyEvaluator:
        """It reads a cell of that scope, and is no copy."""
        given = self.encoder.given if cell is scope.whole else None
        return self.task.evaluator(cell.keepers[state], scope.window, given)

    def estimation(self, scope: Scope, segment: int | None = None) -> Estimation | None:
        """A cell's predictions beside the reference, if there is one."""
        reference, index = self.reference_part or self.spec.loaded_reference, self.encoder.segments
        if reference is None:
            return None
        if segment is None:
            cell, own = scope.whole, reference.own((), ()) if reference.chosen_by else None
        else:
            cell, own = scope.segment(segment), reference.own(index.by, index.key(segment))
        return Estimation(reference, cell.keepers[Scores.name].current(), own)

    def delays(self, segment: int | None = None) -> Delays:
        """What is known of how long labels take, in a segment or in the whole stream."""
        revision = self.timing.revision
        if (revision, None) not in self._delays:
            names = sides_of(self.task, self.encoder)
            labelling = Labelling(names, self.spec.wait_length, self._assumed_side(names))
            self._delays = {(revision, None): Delays(self.timing, labelling)}
        if (revision, segment) not in self._delays:
            whole = self._delays[revision, None]
            self._delays[revision, segment] = Delays(self.timing, whole.labelling, segment, whole)
        return self._delays[revision, segment]

    def totals(self, state: str = Outcomes.name) -> Totals:
        """The evaluator of the totals, which is a `Segmented` if there are segments."""
        total = self.total
        overall = self.evaluator(total, total.whole, state)
        if not self.spec.by:
            return overall
        parts = {
            number: self.evaluator(total, total.segment(number), state) for number in total.numbers
        }
        return segmented_from(overall, self.encoder.segments, parts)

    def open_period(self, period: Period, first_place: int = 0) -> Scope:
        if period not in self.periods:
            self.periods[period] = self._new_scope(None)
            self.periods[period].first_place = first_place
        return self.periods[period]

    def trim_history(self) -> None:
        """Periods of an earlier length stay for as long as today's leave room for them."""
        if (kept := self.spec.kept_periods) is None:
            return
        oldest, current = self._oldest_kept(), self.spec.periods
        wholes = {period: lineage(period)[0] for period in self.periods}
        today = {p for p in wholes.values() if p.periods == current and p.number >= oldest}
        earlier = dict.fromkeys(p for p in wholes.values() if p.periods != current)
        staying = today.union(sorted(earlier, key=lambda p: -p.start)[: max(kept - len(today), 0)])
        self.periods = {p: scope for p, scope in self.periods.items() if wholes[p] in staying}

    def scopes(self) -> dict[str, Scope]:
        """By the names that they are stored under."""
        return {
            "total": self.total,
            **{f"window/{name}": scope for name, scope in self.windows.items()},
            **{f"period/{p.periods.name}/{p.number}": scope for p, scope in self.periods.items()},
        }

    def stored(self) -> dict[str, Scope | Timing | FeatureSample]:
        """The large parts, each of which `restore_scope` takes back from its dump."""
        sample = {} if self.sample is None else {_SAMPLE: self.sample}
        return {**self.scopes(), _TIMING: self.timing, **sample}

    def restore_scope(self, name: str, dump: Dump) -> None:
        if name == _TIMING:
            self.timing.restore(dump)
            return
        if name == _SAMPLE and self.sample is not None:
            self.sample.restore(dump)
            return
        kind, _, which = name.partition("/")
        if kind == "period":
            periods, _, number = which.rpartition("/")
            scope = self.open_period(Period(stored_periods(periods), int(number)))
        else:
            scope = self.windows[which] if kind == "window" else self.total
        scope.restore(dump)

    def dump(self) -> Dump:
        """All but the scopes and the strays, which change with them."""
        return self.encoder.dump() | {
            "counts": self.counts,
            "eras": list(map(astuple, self.eras)),
            "started": sorted(self.started),
            "waits": self._waits,
            "timed_from": self.timing.first_place,
        }

    def restore(self, dump: Dump) -> None:
        self.encoder.restore(dump)
        self._start(set(dump["started"]))
        self.eras = [Era(*fields) for fields in dump["eras"]]
        self.counts.clear()
        self.counts.update(dump["counts"])
        is_timed = dump.get("waits") == self._waits
        self.timing.first_place = dump["timed_from"] if is_timed else self.next_place

    def carry_timing(self, old: Self, numbers: Mapping[int, int]) -> None:
        """Go on from the timing of a board with other settings, if its waits are the same."""
        if old._waits == self._waits:
            self.timing.absorb(old.timing, numbers)

    def carry_sample(self, old: Self) -> None:
        """Go on from the features of a board with other settings, as far as they are watched."""
        self.encoder.features.carry_on(old.encoder.features, old.next_place)
        if self.sample is not None:
            self.sample.first_place = old.sample.first_place if old.sample else old.next_place
        self._absorb_sample(old)

    def __reduce__(self) -> tuple[object, ...]:
        scopes = {name: part.dump() for name, part in self.stored().items()}
        return _unpickled, (self.spec, self.task, self.dump(), scopes, self.strays.dump())

    def _start(self, names: set[str]) -> None:
        for kind in KINDS if names - self.started else ():
            if kind.name in names and kind.name not in self.total.whole.keepers:
                self.kinds.append(kind(self.spec, self.task, self.encoder))
                for scope in self.scopes().values():
                    scope.start_afresh(kind.name)
        self.started |= names

    def _stop(self, name: str) -> None:
        self.started.discard(name)
        self.kinds[:] = [kind for kind in self.kinds if kind.name != name]
        for scope in self.scopes().values():
            scope.is_saved = False
            for cell in scope.cells():
                del cell.keepers[name]

    def _assumed_side(self, names: Sequence[Hashable]) -> int | None:
        label = self.spec.missing_label(self.task, map(str, self.encoder.classes))
        if isinstance(label, list):
            label = any(label)
        if label is None or label in names:
            return None if label is None else names.index(label)
        spelled = [class_key(str(name)) for name in names]  # a stored one is as it was given
        return spelled.index(key) if (key := class_key(str(label))) in spelled else None

    def _new_scope(self, window: Window | None) -> Scope:
        return Scope(self.kinds, self.encoder.segments, window)

    def _moving(self) -> list[Scope]:
        return [scope for scope in (self.total, *self.windows.values()) if scope.goes_by_time]

    def _recoded(self, events: Events, other: Self) -> Events:
        revised = concatenated([part for part, _ in by_era(events, other.eras)])
        return self.encoder.recoded(revised, other.encoder)

    def _absorb_sample(self, other: Self) -> None:
        if self.sample is not None and other.sample is not None:
            self.sample.absorb(other.sample, lambda each: self.encoder.recoded(each, other.encoder))

    def _sampler(self) -> Sampler | None:
        if self.sample is None:
            return None
        return Sampler(self.sample, self.task, self.encoder, self.eras)

    def _count(self, changes: Changes, scopes: Sequence[Scope], *, periods: bool) -> None:
        self._spreader(scopes, periods=periods).count(changes)

    def _spreader(self, scopes: Sequence[Scope], *, periods: bool) -> Spreader:
        """With the `periods` goes the timing: each event reaches those once."""
        some = Spreader(self.task, self.encoder, self.kinds, self.eras, self.give_way, scopes)
        if not periods:
            return some
        cut, accepted = self.spec.periods, self.counts["accepted"]
        return replace(some, periods=self.periods, cut=cut, accepted=accepted, timing=self.timing)

    @property
    def _waits(self) -> list[object]:
        """The settings on which the timing depends."""
        return [self.spec.wait_length, self.spec.missing is not None]

    def _open_periods(self, predicted: Events) -> None:
        if (periods := self.spec.periods) is None:
            return
        numbers = period_numbers(periods, predicted, self.counts["accepted"])
        segments = predicted.segments
        if self.spec.kept_periods is not None:
            numbers, segments = numbers[numbers >= self._oldest_kept()], None
        wanted = {
            Period(periods, number): set()
            if segments is None
            else set(np.unique(segments[rows]).tolist())
            for number, rows in islice(groups(numbers), MAX_PERIODS + 1)
        }
        if self.spec.kept_periods is not None:
            homes = self._splitter().homes
            wanted = {home: set() for period in wanted for home in homes(period, predicted.dates)}
        self._revisited = sum(len(new) or 1 for p, new in wanted.items() if p in self.periods)
        self._admit_periods(wanted, 0 if predicted.places is None else int(predicted.places.min()))

    def _admit_periods(self, wanted: Mapping[Period, set[int]], first_place: int = 0) -> None:
        """Refuse too many periods before any is made, or drop those that leave the history."""
        if self.spec.kept_periods is None:
            cells = len(self.periods)
            if self.spec.by:
                cells = sum(len(scope.numbers) or 1 for scope in self.periods.values())
            for period, new in wanted.items():
                if (scope := self.periods.get(period)) is None:
                    cells += len(new) or 1
                else:
                    cells += (len(new | scope.numbers) or 1) - (len(scope.numbers) or 1)
            if cells > MAX_PERIODS:
                raise InputError(
                    f"there would be more than {MAX_PERIODS:,} periods, counting each segment of "
                    f"each; make {option('every')} longer"
                )
        if not wanted.keys() <= self.periods.keys():
            for period in wanted:
                self.open_period(period, first_place)
            self._splitter().fold()
        self.trim_history()

    def _splitter(self) -> Splitter:
        return Splitter(self.periods, self.spec.periods, len(self.encoder.segments.keys))

    def _oldest_kept(self) -> int:
        """A stray's period is kept besides the history, and pushes none out of it."""
        periods, reached = self.spec.periods, self.strays.times.reached
        if periods is None or reached is None:
            return 0
        return periods.index(reached) + 1 - (self.spec.kept_periods or 0)


def _unpickled(
    spec: CountSpec, task: Task, dump: Dump, scopes: Mapping[str, Dump], strays: Dump
) -> Board:
    board = Board(spec, task)
    board.restore(dump)
    board.strays.restore(strays)
    for name, scope in scopes.items():
        board.restore_scope(name, scope)
    return board
