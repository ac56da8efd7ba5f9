"""The classes of a multiclass run: which may join it, and the number of each.

Logs, requests and calls all have their classes admitted here, before any is counted. A class is
refused if there would be too many, if it differs from another only in type, or if scores outside
[0, 1] leave it out. A prediction that finds no room is pooled instead, since it is surely a miss.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Set
from dataclasses import replace
from functools import reduce
from typing import TypeVar

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.classes import (
    MAX_CLASSES,
    ClassConstraints,
    is_probability,
    why_too_many,
)
from streameval.accumulators.multiclass import OTHER
from streameval.accumulators.state import Dump
from streameval.errors import InputError
from streameval.logs.values.batch import LogBatch, ModelColumns
from streameval.pipeline.events import ABSENT

AnyModel = TypeVar("AnyModel", bound=ModelColumns)


class ClassIndex:
    """It iterates over the classes that have a number, in the order of those numbers.

    Attributes
    ----------
    constraints
        What the events that were admitted demand of further ones.
    """

    def __init__(self) -> None:
        self.constraints = ClassConstraints()
        self._numbers: dict[Hashable, int] = {}

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def numbers(self, names: Iterable[Hashable]) -> list[int]:
        """Number classes as they appear. None is ABSENT."""
        known = self._numbers
        return [ABSENT if name is None else known.setdefault(name, len(known)) for name in names]

    def admit(self, *demands: ClassConstraints) -> None:
        """Admit the classes of all these events, or raise `InputError` and admit none."""
        self.constraints = reduce(ClassConstraints.joined, demands, self.constraints)

    def admit_rows(self, batch: LogBatch, *, stops_at_limit: bool) -> LogBatch:
        """Admit the classes of a batch, and refuse the rows whose classes cannot join."""
        batch = self.limited(batch, MAX_CLASSES, why_too_many, stops=stops_at_limit)
        if not len(batch):
            return batch
        try:
            self.admit(*_demands_of_scores(batch))
        except InputError as error:
            return _without_rows(batch, dict.fromkeys(range(len(batch)), ""), str(error))
        new = new_classes(batch, self.constraints.classes | {OTHER})
        try:
            self.admit(ClassConstraints(frozenset(new)))
        except InputError as error:
            return _without_rows(batch, _rows_naming(batch, set(new)), str(error))
        return batch

    def limited(
        self,
        batch: LogBatch,
        most: int,
        why: Callable[[Collection[Hashable]], str],
        *,
        stops: bool = False,
    ) -> LogBatch:
        """Refuse the rows that would make more than `most` classes, or raise if that `stops` a run.

        Classes that come first are taken, but a model's newly scored ones only if they all fit.
        A further one that is only predicted becomes `OTHER`.
        `why` gives the reason, from the classes that there would be.
        """
        known = self.constraints.classes

        def refuse(
            batch: LogBatch, culprits: dict[int, Hashable], classes: Collection[Hashable]
        ) -> LogBatch:
            if stops:
                raise InputError(f"{batch.where(min(culprits, default=0))}: {why(classes)}")
            return _without_rows(batch, culprits, why(classes))

        if len(classes := known.union(batch.classes)) > most:
            batch = refuse(*_with_known_scores(batch, known), classes)
        known = known.union(batch.classes)
        if batch.challenger and len(classes := known.union(batch.challenger.classes)) > most:
            challenger, culprits = _with_known_scores(batch.challenger, known)
            batch = replace(batch, challenger=challenger if challenger.classes else None)
            batch = refuse(batch, culprits, classes)
        known = known.union(*(model.classes for model in batch.models))
        new, room = new_classes(batch, known | {OTHER}), most - len(known)
        if not (further := set(new[room:])):
            return batch
        culprits = _rows_naming(batch if stops else _labels_alone(batch), further)
        batch = refuse(batch, culprits, [*known, *new[: room + 1]])
        return batch.with_class_names(lambda n: OTHER if n in further else n, scored=False)

    def with_known_types(self, batch: LogBatch) -> LogBatch:
        """Read a row's "7" as the class that a caller has logged as 7."""
        typed = {str(c).lower(): c for c in self.constraints.classes if not isinstance(c, str)}
        if not typed:
            return batch

        def as_typed(name: Hashable) -> Hashable:
            return name if name is None else typed.get(str(name).lower(), name)

        return batch.with_class_names(as_typed, scored=True)

    def dump(self) -> Dump:
        classes, fewest, outside = self.constraints
        return {
            "classes": list(self),
            "constraints": [list(classes), None if fewest == math.inf else fewest, outside],
        }

    def restore(self, dump: Dump) -> None:
        self.numbers(dump["classes"])
        classes, fewest, outside = dump["constraints"]
        self.constraints = ClassConstraints(frozenset(classes), fewest or math.inf, outside)


def new_classes(batch: LogBatch, known: Set[Hashable]) -> list[Hashable]:
    """The labels and predictions that are not known, in the order of their first rows."""
    firsts: dict[Hashable, int] = {}
    for column in batch.class_columns:
        if not known >= {*column.names} - {None}:
            count = len(column.codes)
            rows = np.full(len(column.names), count)
            np.minimum.at(rows, column.codes, np.arange(count))
            for name, row in zip(column.names, rows.tolist(), strict=True):
                if row < count and name is not None and name not in known:
                    firsts[name] = min(row, firsts.get(name, row))
    return sorted(firsts, key=firsts.__getitem__)


def _demands_of_scores(batch: LogBatch) -> Iterator[ClassConstraints]:
    if batch.scores is not None:
        outside = not is_probability(batch.scores)
        yield ClassConstraints(frozenset(batch.classes), len(batch.classes), outside)
    if batch.challenger and batch.challenger.scores is not None:  # which are in no class's sketch
        yield ClassConstraints(frozenset(batch.challenger.classes))


def _with_known_scores(
    model: AnyModel, known: Set[Hashable]
) -> tuple[AnyModel, dict[int, Hashable]]:
    """Drop the scores of new classes. Also returns the rows that need one, each with its class."""
    if model.scores is None:
        return model, {}
    is_new = np.array([name not in known for name in model.classes])
    entries = sparse.as_sparse(model.scores)
    rows, places, values = entries.rows, entries.places, entries.values
    kept = ~is_new[places]
    # A row that names no known class would be left without scores.
    needed = ~kept & ((values != 0) | ~np.isin(rows, rows[kept]))
    if model.given is not None:
        needed &= model.given[rows]
    firsts = dict(zip(rows[needed][::-1].tolist(), places[needed][::-1].tolist(), strict=True))
    classes = tuple(name for name in model.classes if name in known)
    places = (np.cumsum(~is_new) - 1)[places[kept]]
    scores = sparse.compact(rows[kept], places, values[kept], (len(entries), len(classes)))
    culprits: dict[int, Hashable] = {row: model.classes[place] for row, place in firsts.items()}
    return replace(model, scores=scores, classes=classes), culprits


def _labels_alone(batch: LogBatch) -> LogBatch:
    return replace(batch, predictions=None, challenger=None)


def _rows_naming(batch: LogBatch, names: Set[Hashable]) -> dict[int, Hashable]:
    """The rows that have one of these as a label or a prediction, each with that class."""
    culprits: dict[int, Hashable] = {}
    for column in batch.class_columns:
        rows = np.flatnonzero(np.array([name in names for name in column.names])[column.codes])
        culprits |= {row: column.names[column.codes[row]] for row in rows.tolist()}
    return culprits


def _without_rows(batch: LogBatch, culprits: dict[int, Hashable], reason: str) -> LogBatch:
    faults = {row: (reason, str(name)) for row, name in culprits.items()}
    return batch.without(faults, for_class=True)
