"""All that is known of a stream of predictions. Boards of its parts can be merged."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from itertools import islice
from typing import Self

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.columns import groups
from streameval.accumulators.state import Dump
from streameval.errors import InputError, option
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.estimating import Estimation
from streameval.evaluators.reference import Reference
from streameval.evaluators.segmented import segmented_from
from streameval.evaluators.tasks import AnyEvaluator, Task
from streameval.evaluators.windows import Window
from streameval.pipeline.board.compared import Pairs
from streameval.pipeline.board.eras import Era, by_era
from streameval.pipeline.board.kind import AnyKind, Counting, Outcomes
from streameval.pipeline.board.scope import Cell, Scope, Update
from streameval.pipeline.board.states import KINDS, Scores
from streameval.pipeline.board.strays import Strays
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Changes, Events, concatenated
from streameval.pipeline.outputs import Totals
from streameval.pipeline.periods import Period, Periods, RowPeriods, periods_of

MAX_PERIODS = 100_000
"""Where all are kept. With segments, each segment of each period counts as one."""

_ARE_NEW, _REVERTS = (True, False, False), (False, False, True)  # for each part of `Changes`


class Board:
    """The scopes change only through `apply`, `advance` and `absorb`.

    Attributes
    ----------
    kinds, started
        Those of each cell's states; and the names of the kinds that predictions have started.
    counts
        How many events had each fate. The board itself counts "accepted" and "labelled".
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
        self.marks_are_stale = False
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
        self.counts.update(changes.counts)

    def start_states(self, predicted: Events) -> None:
        """Give every cell the kinds of state that these predictions call for."""
        self._start({kind.name for kind in KINDS if kind.is_started_by(predicted)})

    def blank(self, encoder: Encoder | None = None) -> Self:
        """An empty board with the same kinds of state, and the same things to compare with."""
        board = type(self)(self.spec, self.task, encoder)
        board.reference_part, board.baseline = self.reference_part, self.baseline
        board._start(self.started)
        return board

    def pooled_by(self, columns: Sequence[str]) -> Self:
        """Return a board of the totals, to be read, with segments by some of the columns."""
        pool = self.blank()
        pool.total = self.total.pooled_by(columns)
        pool.encoder.segments = pool.total.segments.index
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
        today = [p for p in self.periods if p.periods == current and p.number >= oldest]
        earlier = sorted((p for p in self.periods if p.periods != current), key=lambda p: -p.start)
        kept_periods = today + earlier[: max(kept - len(today), 0)]
        self.periods = {period: self.periods[period] for period in kept_periods}

    def scopes(self) -> dict[str, Scope]:
        """By the names that they are stored under."""
        return {
            "total": self.total,
            **{f"window/{name}": scope for name, scope in self.windows.items()},
            **{f"period/{p.periods.name}/{p.number}": scope for p, scope in self.periods.items()},
        }

    def restore_scope(self, name: str, dump: Dump) -> None:
        kind, _, which = name.partition("/")
        if kind == "period":
            periods, _, number = which.rpartition("/")
            scope = self.open_period(Period(periods_of(periods), int(number)))
        else:
            scope = self.windows[which] if kind == "window" else self.total
        scope.restore(dump)

    def dump(self) -> Dump:
        """All but the scopes and the strays, which change with them."""
        return self.encoder.dump() | {
            "counts": self.counts,
            "eras": list(map(astuple, self.eras)),
            "started": sorted(self.started),
        }

    def restore(self, dump: Dump) -> None:
        self.encoder.restore(dump)
        self._start(set(dump["started"]))
        self.eras = [Era(*fields) for fields in dump["eras"]]
        self.counts.clear()
        self.counts.update(dump["counts"])

    def __reduce__(self) -> tuple[object, ...]:
        scopes = {name: scope.dump() for name, scope in self.scopes().items()}
        return _unpickled, (self.spec, self.task, self.dump(), scopes, self.strays.dump())

    def _start(self, names: set[str]) -> None:
        for kind in KINDS if names - self.started else ():
            if kind.name in names and kind.name not in self.total.whole.keepers:
                self.kinds.append(kind(self.spec, self.task, self.encoder))
                for scope in self.scopes().values():
                    scope.start_afresh(kind.name)
        self.started |= names

    def _new_scope(self, window: Window | None) -> Scope:
        return Scope(self.kinds, self.encoder.segments, window)

    def _moving(self) -> list[Scope]:
        return [scope for scope in (self.total, *self.windows.values()) if scope.goes_by_time]

    def _recoded(self, events: Events, other: Self) -> Events:
        revised = concatenated([part for part, _ in by_era(events, other.eras)])
        return self.encoder.recoded(revised, other.encoder)

    def _count(self, changes: Changes, scopes: Sequence[Scope], *, periods: bool) -> None:
        for events, are_new, reverts in zip(changes, _ARE_NEW, _REVERTS, strict=False):
            for part, era in by_era(events, self.eras):
                cut = self.spec.periods if era is None else era.periods and periods_of(era.periods)
                for alike in part.alike():
                    decided = self.encoder.decided(alike, self.task)
                    counting = Counting(are_new, reverts, era)
                    self._spread(decided, scopes, (periods and cut) or None, counting)

    def _spread(
        self, events: Events, scopes: Sequence[Scope], periods: Periods | None, counting: Counting
    ) -> None:
        """States that take the same events share one split into cells."""
        numbers = None if periods is None else self._numbers_in(periods, events)
        shares: dict[int, tuple[Bools | None, list[AnyKind]]] = {id(None): (None, [])}
        for kind in self.kinds:
            if not (counting.is_new or kind.takes_later_labels):
                continue
            for taken in kind.selections(events):
                taken = None if taken is None or taken.all() else taken
                if taken is None or taken.any():
                    shares.setdefault(id(taken), (taken, []))[1].append(kind)
        for taken, kinds in shares.values():
            part = events if taken is None else events[taken]
            indexes = numbers if numbers is None or taken is None else numbers[taken]
            batches = {kind.name: kind.batch(part, counting) for kind in kinds}
            update = Update(batches, part.times, part.segments, part.places, counting.reverts)
            for scope in scopes:
                scope.take(update)
                self.give_way()
            for number, rows in () if indexes is None else groups(indexes):
                if periods and (own := self.periods.get(Period(periods, number))):
                    own.take(update.at(rows))
                    self.give_way()

    def _numbers_in(self, periods: Periods, events: Events) -> Ints:
        """The period of each event. Periods of rows are for new predictions only."""
        if isinstance(periods, RowPeriods):
            return periods.index(np.arange(len(events)) + self.counts["accepted"])
        return periods.index(events.dates)

    def _open_periods(self, predicted: Events) -> None:
        if (periods := self.spec.periods) is None:
            return
        numbers, segments = self._numbers_in(periods, predicted), predicted.segments
        if self.spec.kept_periods is not None:
            numbers, segments = numbers[numbers >= self._oldest_kept()], None
        wanted = {
            Period(periods, number): set()
            if segments is None
            else set(np.unique(segments[rows]).tolist())
            for number, rows in islice(groups(numbers), MAX_PERIODS + 1)
        }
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
        for period in wanted:
            self.open_period(period, first_place)
        self.trim_history()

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
