"""How changes reach the cells: each state's input is prepared once, and then split among them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.columns import groups
from streameval.evaluators.tasks import Task
from streameval.pipeline.board.eras import Era, by_era
from streameval.pipeline.board.kind import AnyKind, Counting
from streameval.pipeline.board.recent import take_in_pieces
from streameval.pipeline.board.scope import Scope, Update
from streameval.pipeline.board.waiting import outcome_codes, sides_of
from streameval.pipeline.delays.timing import Timing
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Changes, ClassCodes, Events
from streameval.pipeline.periods import Period, Periods, RowPeriods, periods_of


def period_numbers(periods: Periods, events: Events, accepted: int) -> Ints:
    """Return each event's period. Periods of rows are for predictions after those `accepted`."""
    if isinstance(periods, RowPeriods):
        return periods.index(np.arange(len(events)) + accepted)
    return periods.index(events.dates)


@dataclass(frozen=True)
class Spreader:
    """It counts in some of a board's scopes, and in its periods and its timing if it has them.

    Attributes
    ----------
    cut
        How today's predictions are cut into periods.
    """

    task: Task
    encoder: Encoder
    kinds: Sequence[AnyKind]
    eras: Sequence[Era]
    give_way: Callable[[], None]
    scopes: Sequence[Scope]
    periods: Mapping[Period, Scope] | None = None
    cut: Periods | None = None
    accepted: int = 0
    timing: Timing | None = None

    def count(self, changes: Changes) -> None:
        """Whatever a state loses it has gained by then, even if several batches are in one."""
        self.count_part(changes.predicted, is_new=True, reverts=False)
        self.count_part(changes.added, is_new=False, reverts=False)
        if len(moved := changes.moved):
            self._move(moved.where(~moved.are_waiting), to_waiting=False)
            self._move(moved.where(moved.are_waiting), to_waiting=True)
        self.count_part(changes.reverted, is_new=False, reverts=True)

    def count_part(self, events: Events, *, is_new: bool, reverts: bool) -> None:
        for part, era in by_era(events, self.eras):
            for alike in part.alike():
                decided = self.encoder.decided(alike, self.task)
                self._spread(decided, Counting(is_new, reverts, era))
                self._time(decided, is_new=is_new, reverts=reverts)

    def _move(self, events: Events, *, to_waiting: bool) -> None:
        """Take predictions from the states of those that wait to the rest, or back."""
        if not len(events):
            return
        waiting = [kind for kind in self.kinds if kind.is_of_waiting]
        replace(self, kinds=waiting, timing=None).count_part(
            replace(events, waiting=np.ones(len(events), np.bool_)),
            is_new=True,
            reverts=not to_waiting,
        )
        counted = [kind for kind in self.kinds if kind.needs_labels]
        replace(self, kinds=counted, timing=None).count_part(
            replace(events.where(events.labelled), waiting=None), is_new=False, reverts=to_waiting
        )

    def _spread(self, events: Events, counting: Counting) -> None:
        era, cut = counting.era, self.cut
        if era is not None and self.periods is not None:
            cut = periods_of(era.periods) if era.periods else None
        numbers = None if cut is None else period_numbers(cut, events, self.accepted)
        is_sure = not (counting.is_new and counting.reverts)
        for taken, reverts, kinds in self._shares(events, counting):
            part = events if taken is None else events[taken]
            batches = {kind.name: kind.batch(part, counting) for kind in kinds}
            update = Update(batches, part.times, part.segments, part.places, reverts, is_sure)
            for scope in self.scopes:
                scope.take(update)
                self.give_way()
            if cut is None or numbers is None or self.periods is None:
                continue
            for number, rows in groups(numbers if taken is None else numbers[taken]):
                if own := self.periods.get(Period(cut, number)):
                    own.take(update.at(rows))
                    self.give_way()
                elif self.periods:
                    take_in_pieces(self.periods, Period(cut, number), update, rows)

    def _shares(
        self, events: Events, counting: Counting
    ) -> Iterator[tuple[Bools | None, bool, list[AnyKind]]]:
        """Yield some rows, whether they are to be removed, and the kinds that share their split."""
        waiting = events.waiting if events.waiting is not None and events.waiting.any() else None
        shares: dict[tuple[int, bool | None, bool], tuple[Bools | None, list[AnyKind]]] = {}
        for kind in self.kinds:
            if not (counting.is_new or kind.takes_later_labels):
                continue
            if waiting is None and kind.is_of_waiting:
                continue
            side = None
            if waiting is not None and not waiting.all() and kind.is_of_waiting:
                side = True
            elif waiting is not None and kind.needs_labels:
                side = False
            for taken in kind.selections(events):
                taken = None if taken is None or taken.all() else taken
                key = id(taken), side, counting.reverts and not kind.is_signed
                shares.setdefault(key, (taken, []))[1].append(kind)
        for (_, side, reverts), (taken, kinds) in shares.items():
            if side is not None:
                own = np.equal(events.are_waiting, side)
                taken = own if taken is None else taken & own
            if taken is None or taken.any():
                yield taken, reverts, kinds

    def _time(self, events: Events, *, is_new: bool, reverts: bool) -> None:
        if self.timing is None or events.times is None:
            return
        decisions, labels = map(_one_column, outcome_codes(events, self.task))
        classes = len(sides_of(self.task, self.encoder))
        self.timing.take(events, decisions, labels, classes=classes, is_new=is_new, reverts=reverts)


def _one_column(codes: ClassCodes) -> ClassCodes:
    """For its delay, a multilabel sample is positive if any of its labels is."""
    return codes[:, 0] if codes.shape[1] == 1 else codes.max(1)
