"""The state of a multiclass task: a sparse confusion matrix, and a sketch for each class."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from streameval.accumulators import checks, tallies
from streameval.accumulators.binary import DECIDED, FN, FP, TN, TP, WEIGHTLESS, BinaryState, Counts
from streameval.accumulators.bins import Floats
from streameval.accumulators.class_scores import (
    OneClass,
    add_scores,
    mentions,
    named_scores,
    rank_of,
)
from streameval.accumulators.engine import Tally
from streameval.accumulators.given_labels import NO_PREDICTION
from streameval.accumulators.name_order import in_name_order
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.state import Batch, Dump, Sample, State
from streameval.accumulators.top_scores import TopScores, brier_of

Route = tuple[Tally, ...]
"""A cell of the matrix, and then the margins that its samples count in too."""

OTHER = "(other)"
"""Stands for every prediction that is none of the declared classes. It is always a miss."""

_LITTLE = 1e-4  # of the total: a remainder that small has lost too many digits to subtraction
_CLASS_TALLIES = ("hits", "misses", "false_alarms", "named")
_TASK_TALLIES = ("right", "wrong", "scored", "weightless")


def _dumped(owner: object, names: Sequence[str]) -> Dump:
    return {name: tallies.dumped(getattr(owner, name)) for name in names}


def _restore(owner: object, names: Sequence[str], dump: Dump) -> None:
    for name in names:
        getattr(owner, name).absorb(tallies.restored(dump[name]))


class MulticlassState(State):
    """A sample is (truth, the classes scored, their scores, prediction, weight).

    Every sketch holds every scored sample, with 0 for a class that the sample does not name. So a
    class that arrives late starts with a bin of zeros, and one that no sample mentions is dropped.
    """

    task = "multiclass"

    def __init__(self, declared: Sequence[Hashable], max_bins: int | None) -> None:
        super().__init__()
        self.declared = declared
        self.max_bins = max_bins
        self.classes = {name: OneClass(max_bins) for name in declared}
        self.unlisted = Tally()  # the samples whose prediction is `OTHER`
        self.routes: dict[Hashable, dict[Hashable, Route]] = {}
        self.right, self.wrong, self.scored, self.weightless = Tally(), Tally(), Tally(), Tally()
        self.top = TopScores(max_bins)

    @property
    def n(self) -> int:
        return self.right.count + self.wrong.count + self.weightless.count

    @property
    def imprecise(self) -> bool:
        for one in self.classes.values():
            if one.hits.imprecise or one.misses.imprecise or one.false_alarms.imprecise:
                return True
        sketches = (one.sketch for one in self.classes.values())
        return bool(self.scored.count) and (
            self.top.imprecise or any(sketch.imprecise for sketch in sketches)
        )

    @property
    def has_top_scores(self) -> bool:
        """Whether `top` has every scored sample. It lacks those that an earlier release saved."""
        return self.top.count == self.scored.count

    @property
    def has_foreign_class(self) -> bool:
        """Whether the model names a class that no label has."""
        return self.unlisted.count > 0 or any(
            not (one.hits.count or one.misses.count or name == NO_PREDICTION)
            for name, one in self.classes.items()
        )

    def names(self) -> Sequence[Hashable]:
        """The classes in report order."""
        return self.declared or in_name_order(self.classes)

    def matrix_names(self) -> Sequence[Hashable]:
        """The classes, and then `OTHER` if it was predicted."""
        return [*self.names(), OTHER] if self.unlisted.count else self.names()

    def cells(self) -> Iterator[tuple[Hashable, Hashable, Tally]]:
        for truth, row in self.routes.items():
            for prediction, route in row.items():
                yield truth, prediction, route[0]

    def matrix(self) -> Floats:
        """The confusion matrix in report order, with true classes in rows."""
        places = {name: place for place, name in enumerate(self.matrix_names())}
        matrix = np.zeros((len(places), len(places)))
        for truth, prediction, cell in self.cells():
            matrix[places[truth], places[prediction]] = cell.total * self.unit
        return matrix

    def class_counts(self) -> list[Counts]:
        """The counts of each class that is seen or predicted."""
        total = self.right.total + self.wrong.total
        little, counts = total * _LITTLE, []
        for one in self.classes.values():
            tp, fp, fn = one.hits.total, one.false_alarms.total, one.misses.total
            tn = total - tp - fp - fn
            if tn < little:
                tn = self._true_negatives(one).total
            if tp or fp or fn or one.occurs:
                counts.append((tp, fp, fn, tn))
        return counts

    def against_rest(self, name: Hashable) -> BinaryState:
        """A binary state to read, which shares this one's sketch."""
        one = self.classes.get(name) or self._new_class()
        view = BinaryState(math.nan, one.sketch)
        view.unit = self.unit
        view.tallies[WEIGHTLESS].absorb(self.weightless)
        cells = (one.hits, one.false_alarms, one.misses, self._true_negatives(one))
        for position, tally in zip((TP, FP, FN, TN), cells, strict=True):
            view.tallies[position].absorb(tally)
            view.tallies[DECIDED].absorb(tally)
        return view

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)(self.declared, max_bins)

    def make_room(self, sample: Sample) -> Route:
        """Start any cell or class that a sample is the first in. It must then be added."""
        truth, names, _, prediction, _ = sample
        route = self._route(truth, prediction)
        for name in names:
            if name not in self.classes:
                self._class(name)
        return route

    def add(self, sample: Sample) -> None:
        _, names, _, _, weight = sample
        if not weight:
            self.weightless.add(0.0)
            return
        for tally in self.make_room(sample):
            tally.add(weight)
        if names:
            for name in names:
                self.classes[name].named.add(0.0)
            for sketch, is_true, score in self._spread(sample):
                sketch.add(is_true, score, weight)
            self.scored.add(weight)
            self.top.add(rank_of(sample, self.declared), brier_of(sample, self.declared), sample)

    def remove(self, sample: Sample) -> None:
        truth, names, _, prediction, weight = sample
        if not weight:
            self.weightless.remove(0.0)
            return
        if names:
            for name in names:
                self.classes[name].named.remove(0.0)
            for sketch, is_true, score in self._spread(sample):
                sketch.remove(is_true, score, weight)
            if self.has_top_scores:
                self.top.remove(
                    rank_of(sample, self.declared), brier_of(sample, self.declared), sample
                )
            else:  # it may or may not have this one
                self.top = TopScores(self.max_bins)
            self.scored.remove(weight)
        row, prediction = self.routes[truth], self._column(prediction)
        for tally in row[prediction]:
            tally.remove(weight)
        if not row[prediction][0].count:
            del row[prediction]
            if not row:
                del self.routes[truth]
        for name in () if self.declared else {truth, prediction, *names}:
            if not (self.classes[name].occurs or self.classes[name].named.count):
                del self.classes[name]

    def holds(self, sample: Sample) -> bool:
        truth, names, _, prediction, weight = sample
        if not weight:
            return self.weightless.count > 0
        cell = self.routes.get(truth, {}).get(self._column(prediction), (Tally(),))[0]
        if not tallies.could_hold(cell.count, cell.total, weight, cell):
            return False
        if not names:
            one = self.classes[truth]
            return one.hits.count + one.misses.count > one.sketch.weights[True].count
        if self.has_top_scores and not self.top.holds(rank_of(sample, self.declared), sample):
            return False
        return all(
            name in self.classes and self.classes[name].named.count for name in names
        ) and all(
            sketch.holds(is_true, score, weight) for sketch, is_true, score in self._spread(sample)
        )

    def add_many(self, batch: Batch) -> None:
        size, batch = len(batch), batch.with_weight()
        self.weightless.absorb(Tally(size - len(batch)))
        assert batch.decisions is not None
        width = len(batch.names)
        added = Tally()
        for code, cell in tallies.tallied(batch.truths * width + batch.decisions, batch.weights):
            added.absorb(cell)
            for tally in self._route(batch.names[code // width], batch.names[code % width]):
                tally.absorb(cell)
        if batch.scores is not None and len(batch):
            for name, count in mentions(batch):
                self._class(name).named.absorb(Tally(count))
            add_scores(batch, self.declared, self.top, self.classes)
            self.scored.absorb(added)

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        for name, theirs in other.classes.items():
            own = self._class(name)
            own.named.absorb(theirs.named)
            own.sketch.absorb(theirs.sketch, factor)
        scored = Tally()
        scored.absorb(other.scored, *tallies.fading(factor, [other.scored.total]))
        for name in self.classes.keys() - other.classes.keys():
            self.classes[name].sketch.add_zeros(scored)
        self.scored.absorb(scored)
        if other.scored.count:
            self.top.absorb(other.top, factor)
        cells = list(other.cells())
        factors = tallies.fading(factor, [cell.total for _, _, cell in cells])
        for (truth, prediction, cell), scale in zip(cells, factors, strict=True):
            for tally in self._route(truth, prediction):
                tally.absorb(cell, scale)
        self.weightless.absorb(other.weightless)

    def samples_of(self, batch: Batch) -> Iterable[Sample]:
        truths, decisions = map(batch.listed, (batch.truths, batch.decisions))
        rows = zip(
            truths, named_scores(batch), decisions, batch.listed(batch.weights, 1.0), strict=True
        )
        for truth, (names, scores), prediction, weight in rows:
            yield batch.names[truth], names, scores, batch.names[prediction], weight

    def restored_sample(self, fields: Sequence[Any]) -> Sample:
        truth, names, scores, prediction, weight = fields
        by_name = dict(zip(map(self._restored_name, names), scores, strict=True))
        return (
            self._restored_name(truth),
            tuple(by_name),
            tuple(map(checks.check_score, by_name.values())),
            checks.check_name(prediction, "a class"),
            checks.check_weight(weight),
        )

    def dump(self) -> Dump:
        classes = {name: self.classes[name] for name in self.names()}
        places = {name: place for place, name in enumerate(self.matrix_names())}
        return {
            "classes": [
                {"name": name, "sketch": one.sketch.dump(), **_dumped(one, _CLASS_TALLIES)}
                for name, one in classes.items()
            ],
            "cells": sorted([places[t], places[p], *tallies.dumped(c)] for t, p, c in self.cells()),
            **_dumped(self, _TASK_TALLIES),
            **({"top": self.top.dump()} if self.top.count else {}),
        }

    def restore(self, dump: Dump) -> None:
        names = [self._restored_name(saved["name"]) for saved in dump["classes"]]
        for name, saved in zip(names, dump["classes"], strict=True):
            _restore(self._class(name), _CLASS_TALLIES, saved)
            self._class(name).sketch.restore(saved["sketch"])
        predicted = [*names, OTHER] if self.declared else names
        for truth, prediction, *fields in dump["cells"]:
            cell = self._route(names[truth], predicted[prediction])[0]
            if prediction == len(names):
                self.unlisted.absorb(tallies.restored(fields))
            if truth != prediction:  # a cell on the diagonal is its class's hits
                cell.absorb(tallies.restored(fields))
        _restore(self, _TASK_TALLIES, dump)
        if "top" in dump:
            self.top.restore(dump["top"])
        if self.top.count > self.scored.count:
            raise ValueError("there are more top scores than scored samples")
        if sum(cell.count for _, _, cell in self.cells()) != self.right.count + self.wrong.count:
            raise ValueError("the matrix and its totals disagree")
        if any(one.sketch.count != self.scored.count for one in self.classes.values()):
            raise ValueError("the classes' sketches hold different samples")

    def _true_negatives(self, one: OneClass) -> Tally:
        rest = tallies.pooled([self.right, self.wrong])
        little = rest.total * _LITTLE
        for tally in (one.hits, one.false_alarms, one.misses):
            rest.subtract(tally)
        if not rest.count or rest.total >= little:
            return rest
        own = {name for name, other in self.classes.items() if other is one}
        return tallies.pooled(cell for t, p, cell in self.cells() if not own & {t, p})

    def _restored_name(self, name: object) -> Hashable:
        if self.declared and name not in self.classes:
            raise ValueError("a class is not among those declared")
        return checks.check_name(name, "a class")

    def _new_class(self) -> OneClass:
        one = OneClass(self.max_bins)
        one.sketch.add_zeros(self.scored)
        return one

    def _class(self, name: Hashable) -> OneClass:
        if name not in self.classes:
            self.classes[name] = self._new_class()
        return self.classes[name]

    def _column(self, prediction: Hashable) -> Hashable:
        return OTHER if self.declared and prediction not in self.classes else prediction

    def _route(self, truth: Hashable, prediction: Hashable) -> Route:
        row, prediction = self.routes.setdefault(truth, {}), self._column(prediction)
        if prediction not in row:
            actual = self._class(truth)
            if self.declared and prediction not in self.classes:
                row[prediction] = (Tally(), actual.misses, self.unlisted, self.wrong)
            elif actual is (predicted := self._class(prediction)):
                row[prediction] = (actual.hits, self.right)
            else:
                row[prediction] = (Tally(), actual.misses, predicted.false_alarms, self.wrong)
        return row[prediction]

    def _spread(self, sample: Sample) -> Iterator[tuple[Sketch, bool, float]]:
        """What a scored sample is to each class's sketch."""
        truth, names, scores, _, _ = sample
        by_name = dict(zip(names, scores, strict=True))
        actual = self.classes[truth]
        for name, one in self.classes.items():
            yield one.sketch, one is actual, by_name.get(name, 0.0)
