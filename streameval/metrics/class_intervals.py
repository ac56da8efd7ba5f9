"""The intervals of count metrics over several classes, by a jackknife over the kinds of sample.

Each metric is a function of a few sums. Among classes those are sums over the classes, and leaving
out a sample changes only the terms of its truth and its prediction, and every other class's TN.
So the work grows with the cells of the matrix that are in use, and all metrics share it.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.accumulators.tallies import pooled
from streameval.metrics import counts
from streameval.metrics.counts import Formula
from streameval.metrics.intervals import effective_size
from streameval.metrics.jackknife import CellWeights, Spread, is_few, leave_out_each

FEW_OF_A_CLASS = 5
"""With fewer effective samples, a class's term in an average is too far off for the jackknife."""

_TP, _FP, _FN, _TN = range(4)


class SummedMetric(NamedTuple):
    """A metric as the function `of_sums`, of the sums of some `terms`."""

    terms: Sequence[Floats]
    of_sums: Callable[..., Floats] = np.divide


class ClassCounts:
    """Each class's TP, FP, FN and TN, as they are and as the jackknife moves them.

    Attributes
    ----------
    counts
        By cell, move and class. The moves are: none; one sample fewer in each of the four cells;
        and a few errors, or a few hits, where a class has none. `OTHER` may be the last class.
    """

    def __init__(self, state: MulticlassState, z: float) -> None:
        places = {name: place for place, name in enumerate(state.matrix_names())}
        rows = sorted((places[t], places[p], c.total, c.squares) for t, p, c in state.cells())
        table = np.array([row for row in rows if row[2]]).T
        used, codes = np.unique(table[:2], return_inverse=True)
        self.truths, self.predictions = codes.reshape(2, -1)
        self.places, self.is_listed = used, used < len(places) - bool(state.unlisted.count)
        total = table[2].sum()
        self.cells = CellWeights(table[2] / total, table[3] / total / total)
        self._margins = margins = CellWeights(*map(self._by_class, self.cells))
        self._steps = steps = margins.steps
        # An empty cell has the weights of the class's other samples, or else of all.
        hits, false_alarms, misses, _ = steps
        usual = np.where(hits > 0, hits, np.maximum(false_alarms, misses))
        unseen = z * z * usual * (margins.totals == 0)
        self.counts: Floats = margins.totals[:, None].repeat(7, 1)
        self.counts[range(4), range(1, 5)] -= steps
        self.counts[_FP:_TN, 5] += unseen[_FP:_TN]
        self.counts[[_TP, _TN], 6] += unseen[[_TP, _TN]]
        self._error = math.sqrt(self.cells.squares.sum()) / 2  # the most that accuracy can have
        self._values: dict[Formula, Floats] = {}

    def average(self, formula: Formula, average: str) -> SummedMetric | None:
        """Return the `macro`, `weighted`, `macro_pr` or `micro` average of a formula."""
        if average == "micro":
            return SummedMetric(self._listed_counts, formula)
        if average == "macro_pr":
            precision, recall = (
                self.average(f, "macro") for f in (counts.precision, counts.recall)
            )

            if precision is None or recall is None:
                return None

            def of_sums(precisions: Floats, recalls: Floats, classes: Floats) -> Floats:
                return counts.at_rates(formula, precisions / classes, recalls / classes)

            return SummedMetric([precision.terms[0], *recall.terms], of_sums)
        return self.mean(formula, self.supports if average == "weighted" else self._ones)

    def mean(self, formula: Formula, weights: Floats) -> SummedMetric | None:
        """Return a mean over the classes, in which an undefined term counts as 0.

        There is none if classes with few samples weigh more in it than a standard error. A formula
        such as precision needs their predictions too.
        """
        is_thin = self._thin_classes[math.isnan(formula(0.0, 0.0, 1.0, 1.0))]
        if is_thin is not None and weights[0] @ is_thin > self._error * weights[0].sum():
            return None
        if (values := self._values.get(formula)) is None:
            values = self._values[formula] = formula(*self.counts)
            values[np.isnan(values)] = 0.0
        return SummedMetric([values * weights, weights])

    def spreads(self, forms: Sequence[SummedMetric]) -> Sequence[Spread]:
        terms = np.array([term for form in forms for term in form.terms])
        own = terms[:, :1]
        slopes = (own - terms[:, 1:5]) / np.where(self._steps > 0, self._steps, np.inf)
        as_negative = slopes[:, _TN].sum(1, keepdims=True)
        # A hit stands in for its class's TN once, and an error for those of two classes.
        slopes -= slopes[:, _TN:]
        slopes[:, _TN] = 0.0
        slopes, width = slopes.reshape(len(terms), -1), terms.shape[-1]
        is_hit = self.truths == self.predictions
        first = np.where(is_hit, _TP, _FN) * width + self.truths
        second = np.where(is_hit, _TN, _FP) * width + self.predictions

        def of_cells(block: slice) -> Floats:
            own: Floats = slopes.take(first[block], 1) + slopes.take(second[block], 1)
            own += as_negative
            return own

        unseen = (terms[:, 5:] - own).reshape(len(terms), -1)
        found = _spreads(forms, self.cells, terms[:, 0].sum(1), of_cells, unseen)
        # A sample is a hit or an error, so the scale already says how sure the variance is.
        return [Spread(variance, 0.0, *rest) for variance, _, *rest in found]

    @cached_property
    def supports(self) -> Floats:
        return np.asarray(self.counts[_TP] + self.counts[_FN])

    @cached_property
    def occurring(self) -> Floats:
        """1 for each class that is the truth of some sample, whatever the move."""
        return np.where(self.supports[0] > 0, self._ones, 0.0)

    @cached_property
    def _ones(self) -> Floats:
        return np.where(self.is_listed, np.ones(self.counts.shape[1:]), 0.0)

    @cached_property
    def _listed_counts(self) -> Sequence[Floats]:
        return list(self.counts * self.is_listed)

    @cached_property
    def _thin_classes(self) -> tuple[Bools | None, Bools | None]:
        """Those with few samples, and those with few samples or predictions. None if none is.

        A class that has nearly all samples has too few others to be told from.
        """
        totals, squares = (each[[_TP, _TP, _TN]] + each[[_FP, _FN, _FP]] for each in self._margins)
        predicted, positive, negative = totals * totals <= (FEW_OF_A_CLASS - 1e-9) * squares
        actual = positive | negative
        either = predicted | actual
        return actual if actual.any() else None, either if either.any() else None

    def _by_class(self, amounts: Floats) -> Floats:
        is_hit, width = self.truths == self.predictions, len(self.places)
        errors = amounts * ~is_hit
        tp = np.bincount(self.truths, amounts * is_hit, width)
        fp, fn = (np.bincount(codes, errors, width) for codes in (self.predictions, self.truths))
        tn = amounts.sum() - tp - fp - fn
        return np.array([tp, fp, fn, tn * (tn > 1e-13 * amounts.sum())])


class RowCounts:
    """The TP, FP, FN and TN within each kind of multilabel row.

    Attributes
    ----------
    counts
        By cell and kind. The last three kinds, one label found, added or missed, have no weight.
    """

    def __init__(self, state: MultilabelState, z: float) -> None:
        kinds = sorted(kind for kind, tally in state.outcomes.items() if tally.total)
        table = np.array([(state.outcomes[k].total, state.outcomes[k].squares) for k in kinds]).T
        total = table[0].sum()
        self.cells = CellWeights(table[0] / total, table[1] / total / total)
        rows = np.vstack([kinds, np.eye(3)]).T
        self.counts: Floats = np.vstack([rows, len(state.labels) - rows.sum(0)])
        self._unseen = z * z * self.cells.squares.sum()

    def average(self, formula: Formula, average: str) -> SummedMetric:
        """Return the `micro` or `samples` average of a formula."""
        if average == "micro":
            return SummedMetric(list(self.counts), formula)
        values = formula(*self.counts)
        return SummedMetric([np.where(np.isnan(values), 0.0, values), np.ones(len(values))])

    def spreads(self, forms: Sequence[SummedMetric]) -> Sequence[Spread]:
        terms = np.array([term for form in forms for term in form.terms])
        seen, unseen = terms[:, :-3], terms[:, -3:] * self._unseen
        sums = (seen * self.cells.totals).sum(1)
        return _spreads(forms, self.cells, sums, lambda block: seen[:, block], unseen)


def has_few_samples(state: MulticlassState | MultilabelState) -> bool:
    if isinstance(state, MulticlassState):
        return is_few(effective_size(pooled([state.right, state.wrong])))
    return is_few(effective_size(pooled(state.outcomes.values())))


def _spreads(
    forms: Sequence[SummedMetric],
    cells: CellWeights,
    sums: Floats,
    terms: Callable[[slice], Floats],
    unseen: Floats,
) -> Sequence[Spread]:
    spans = list(pairwise(accumulate((len(form.terms) for form in forms), initial=0)))

    def metrics(columns: Floats) -> Floats:
        rows = list(columns)
        return np.array([f.of_sums(*rows[a:b]) for f, (a, b) in zip(forms, spans, strict=True)])

    return leave_out_each(cells, sums, terms, unseen, metrics)
