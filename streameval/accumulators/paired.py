"""The states of two models that judge the same cases: a baseline and a candidate."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import checks, columns, parallel, sparse, tallies
from streameval.accumulators.binary import BinaryReader, BinaryState
from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.engine import Tally
from streameval.accumulators.joint import JointSketch
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.state import Batch, Dump, Sample, State, StateBatch
from streameval.errors import InputError

T = TypeVar("T")

LOSSES = ("log_loss", "brier")
UNDECIDED = -1

# Positions in PairedSums.tallies, after the eight cells. The compiled front relies on this order.
_WITH_LOSSES, _FIRST_LOSS, _PER_LOSS, _WEIGHTLESS = 8, 9, 5, 19
_CLIP = float(np.finfo(float).eps)
_CACHED_ROWS = 1 << 13


class LossSums(NamedTuple):
    """The baseline's loss, and by how much the candidate's is higher or lower, each times a weight.

    The squares of the `roots` are those changes times the squared weight, which a variance needs.
    """

    baseline: Tally
    rises: Tally
    falls: Tally
    roots_of_rises: Tally
    roots_of_falls: Tally


@dataclass(frozen=True, slots=True)
class SumsBatch(StateBatch):
    cells: NDArray[np.integer]
    losses: Floats | None
    weights: Floats | None


class PairedSums(State):
    """A sample is (cell, losses or None, weight).

    The cell is 4 * truth + 2 * the baseline's decision + the candidate's. Among classes, truth is 1
    and a decision is whether it was right. The losses are both models' log loss, and then both
    Brier scores. In a batch they are NaN for a sample that has none.
    """

    __slots__ = ("tallies",)

    def __init__(self) -> None:
        super().__init__()
        self.tallies = tuple(Tally() for _ in range(_WEIGHTLESS + 1))

    @property
    def cells(self) -> Sequence[Tally]:
        return self.tallies[:_WITH_LOSSES]

    @property
    def with_losses(self) -> Tally:
        return self.tallies[_WITH_LOSSES]

    @property
    def n(self) -> int:
        return sum(cell.count for cell in self.cells) + self.tallies[_WEIGHTLESS].count

    @property
    def imprecise(self) -> bool:
        return any(tally.imprecise for tally in self.tallies)

    def loss(self, name: str) -> LossSums:
        start = _FIRST_LOSS + _PER_LOSS * LOSSES.index(name)
        return LossSums(*self.tallies[start : start + _PER_LOSS])

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)()

    def add(self, sample: Sample) -> None:
        for tally, term in self._terms(sample):
            tally.add(term)

    def remove(self, sample: Sample) -> None:
        for tally, term in self._terms(sample):
            if tally.count:  # a batch may have rounded a change in the last digit to none
                tally.remove(term)

    def holds(self, sample: Sample) -> bool:
        cell, weight = next(self._terms(sample))
        return tallies.could_hold(cell.count, cell.total, weight, cell)

    def add_many(self, batch: SumsBatch) -> None:
        size, batch = len(batch), batch.with_weight()
        self.tallies[_WEIGHTLESS].absorb(Tally(size - len(batch)))
        for position, cell in tallies.tallied(batch.cells, batch.weights):
            self.tallies[position].absorb(cell)
        if batch.losses is not None and (lacking := np.isnan(batch.losses[:, 0])).any():
            batch = batch[~lacking]
        if (losses := batch.losses) is None:
            return
        # Each row has the terms of one of the tallies from `with_losses` on, in their order.
        terms = np.empty((_WEIGHTLESS - _WITH_LOSSES, len(batch)))
        terms[0] = 1
        baseline, rises, falls, *roots = (
            terms[1:].reshape(len(LOSSES), _PER_LOSS, len(batch)).swapaxes(0, 1)
        )
        baseline[:], changes = losses.T[::2], losses.T[1::2] - losses.T[::2]
        np.maximum(changes, 0.0, out=rises)
        np.subtract(rises, changes, out=falls)
        np.sqrt(rises, out=roots[0])
        np.sqrt(falls, out=roots[1])
        counts = [len(batch)]
        for pair in zip(changes > 0, changes < 0, strict=True):
            counts += [len(batch), *2 * [int(np.count_nonzero(each)) for each in pair]]
        if batch.weights is not None:
            terms *= batch.weights
        sums = terms.sum(1).tolist(), np.einsum("ij,ij->i", terms, terms).tolist()
        for tally, *fields in zip(
            self.tallies[_WITH_LOSSES:_WEIGHTLESS], counts, *sums, strict=True
        ):
            tally.absorb(Tally(*fields))

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        weights = [tally.total for tally in other.tallies[: _WITH_LOSSES + 1]]
        *of_cells, of_losses = tallies.fading(factor, weights)
        factors = of_cells + [of_losses] * (len(self.tallies) - _WITH_LOSSES)
        for own, theirs, scale in zip(self.tallies, other.tallies, factors, strict=True):
            own.absorb(theirs, scale)

    def samples_of(self, batch: SumsBatch) -> Iterable[Sample]:
        losses = (row and not math.isnan(row[0]) and row for row in batch.listed(batch.losses))
        fields = batch.cells.tolist(), (row or None for row in losses)
        return zip(*fields, batch.listed(batch.weights, 1.0), strict=True)

    def dump(self) -> Dump:
        return {"tallies": list(map(tallies.dumped, self.tallies))}

    def restore(self, dump: Dump) -> None:
        for tally, fields in zip(self.tallies, dump["tallies"], strict=True):
            tally.absorb(tallies.restored(fields))

    def _terms(self, sample: Sample) -> Iterator[tuple[Tally, float]]:
        cell, losses, weight = sample
        yield self.tallies[cell if weight else _WEIGHTLESS], weight
        if not weight or losses is None:
            return
        yield self.with_losses, weight
        for name, own, theirs in zip(LOSSES, losses[::2], losses[1::2], strict=True):
            sums, size, fell = self.loss(name), abs(theirs - own), theirs < own
            yield sums.baseline, weight * own
            if size:
                yield sums[1 + fell], weight * size
                yield sums[3 + fell], weight * math.sqrt(size)


class PairedState(State):
    """Two binary models. A sample is (truth, two scores, two decisions, weight), with None for a
    score or a decision that was not given.

    A batch has a column for each model, which is NaN or UNDECIDED throughout if it has none.
    """

    __slots__ = ("baseline", "candidate", "joint", "sums")

    def __init__(self, thresholds: Sequence[float], max_bins: int | None) -> None:
        super().__init__()
        self.baseline, self.candidate = (BinaryState(t, Sketch(max_bins)) for t in thresholds)
        self.sums, self.joint = PairedSums(), JointSketch(max_bins and max(max_bins, 4))

    @property
    def n(self) -> int:
        return self.baseline.n

    @property
    def sides(self) -> tuple[BinaryState, BinaryState]:
        self.baseline.unit = self.candidate.unit = self.unit
        return self.baseline, self.candidate

    @property
    def imprecise(self) -> bool:
        return self.baseline.imprecise or self.candidate.imprecise or self.sums.imprecise

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)([side.threshold for side in self.sides], max_bins)

    def add(self, sample: Sample) -> None:
        for state, own in self._parts(sample):
            state.add(own)
        if scored := _scored(sample):
            self.joint.add(*scored)

    def remove(self, sample: Sample) -> None:
        for state, own in self._parts(sample):
            state.remove(own)
        if scored := _scored(sample):
            self.joint.remove(*scored)

    def holds(self, sample: Sample) -> bool:
        if self.joint.exact and (scored := _scored(sample)):
            whole = self.baseline.sketch.weights[sample[0]]
            if not tallies.could_hold(*self.joint.held(*scored[:3]), sample[-1], whole):
                return False
        return all(state.holds(own) for state, own in self._parts(sample))

    def add_many(self, batch: Batch) -> None:
        if not len(batch):
            return
        for place, side in enumerate(self.sides):
            side.add_many(_side_of(batch, place))
        if parallel.is_worth_splitting(len(batch)):
            for part in parallel.in_parts(lambda rows: self._paired(batch[rows]), len(batch)):
                self.sums.absorb(part.sums)
                self.joint.absorb(part.joint)
        else:
            self._pair(batch)

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        weights = [tally.total for tally in other.baseline.sketch.weights]
        of_negatives, of_positives = tallies.fading(factor, weights)
        self.joint.absorb(other.joint, (of_negatives, of_positives))
        self.baseline.absorb(other.baseline, factor)
        self.candidate.absorb(other.candidate, factor)
        self.sums.absorb(other.sums, factor)

    def samples_of(self, batch: Batch) -> Iterable[Sample]:
        own, theirs = (side.samples_of(_side_of(batch, at)) for at, side in enumerate(self.sides))
        return map(_joined, own, theirs)

    def restored_sample(self, fields: Sequence[Any]) -> Sample:
        return PairReader().sample(*fields)

    def dump(self) -> Dump:
        return {name: getattr(self, name).dump() for name in PairedState.__slots__}

    def restore(self, dump: Dump) -> None:
        for name in ("baseline", "candidate", "sums"):
            getattr(self, name).restore(dump[name])
        self.joint.restore(dump["joint"], [side.sketch for side in self.sides])
        if not self.baseline.n == self.candidate.n == self.sums.n:
            raise ValueError("the two models have different samples")

    def _parts(self, sample: Sample) -> Iterator[tuple[State, Sample]]:
        truth, scores, decisions, weight = sample
        cell = int(truth)
        for side, score, decision in zip(self.sides, scores, decisions, strict=True):
            yield side, (truth, score, decision, weight)
            cell = 2 * cell + (score > side.threshold if decision is None else decision)
        losses = None
        if all(score is not None and 0 <= score <= 1 for score in scores):
            chances = (min(max(abs(1 - truth - score), _CLIP), 1 - _CLIP) for score in scores)
            losses = [-math.log(p) for p in chances] + [(truth - s) * (truth - s) for s in scores]
        yield self.sums, (cell, losses, weight)

    def _paired(self, batch: Batch) -> Self:
        state = self.fresh(self.baseline.sketch.max_bins)
        state._pair(batch)
        return state

    def _pair(self, whole: Batch) -> None:
        for start in range(0, len(whole), _CACHED_ROWS):
            batch = whole[start : start + _CACHED_ROWS] if len(whole) > _CACHED_ROWS else whole
            own, theirs = _side_of(batch, 0), _side_of(batch, 1)
            cells = 4 * batch.truths.view(np.int8)
            cells += 2 * self.baseline.predictions(own).view(np.int8)
            cells += self.candidate.predictions(theirs)
            losses = None
            if own.dense is not None and theirs.dense is not None:
                losses = _losses(batch.truths, own.dense, theirs.dense)
                if len(kept := batch.with_weight()) and kept.dense is not None:
                    first, second = kept.dense.T
                    self.joint.add_many(kept.truths, first, second, kept.weights)
            self.sums.add_many(SumsBatch(cells, losses, batch.weights))


def _scored(sample: Sample) -> tuple[bool, float, float, float] | None:
    truth, (first, second), _, weight = sample
    return None if None in (first, second) or not weight else (truth, first, second, weight)


def _joined(own: Sample, theirs: Sample) -> Sample:
    return own[0], (own[1], theirs[1]), (own[2], theirs[2]), own[3]


def _side_of(batch: Batch, place: int) -> Batch:
    scores, decisions, is_empty = batch.dense, batch.decisions, not len(batch)
    if scores is not None:
        scores = scores[:, place] if is_empty or not math.isnan(scores[0, place]) else None
    if decisions is not None:
        decisions = (
            decisions[:, place] > 0 if is_empty or decisions[0, place] != UNDECIDED else None
        )
    return Batch(batch.truths, scores, decisions, batch.weights)


def paired(own: Batch, theirs: Batch) -> Batch:
    """The batch of a `PairedState`, from those of its two models."""

    def both(given: Sequence[Any], absent: float, kind: type[np.generic]) -> Any:
        if all(column is None for column in given):
            return None
        matrix = np.empty((2, len(own)), kind)
        for row, column in zip(matrix, given, strict=True):
            row[:] = absent if column is None else column
        return matrix.T

    scores = both((own.scores, theirs.scores), math.nan, np.float64)
    decisions = both((own.decisions, theirs.decisions), UNDECIDED, np.int8)
    return Batch(own.truths, scores, decisions, own.weights)


def _losses(truths: Bools, first: Floats, second: Floats) -> Floats:
    losses, ones, scores = (
        np.empty((4, len(truths))),
        truths.astype(float),
        np.array([first, second]),
    )
    chances = np.abs((1 - ones) - scores)
    np.minimum(np.maximum(chances, _CLIP, out=chances), 1 - _CLIP, out=chances)
    np.negative(np.log(chances, out=chances), out=losses[:2])
    if not 0 <= scores.min() <= scores.max() <= 1:
        is_outside = ((scores < 0) | (scores > 1)).any(0)
        scores[:, is_outside] = losses[:, is_outside] = math.nan
    np.square(ones - scores, out=losses[2:])
    return losses.T


def class_pairs(own: Batch, theirs: Batch) -> SumsBatch:
    """The batch of a `PairedSums`, from the multiclass batches of two models."""
    first, second = (own.truths == np.asarray(each.decisions) for each in (own, theirs))
    cells = 4 + 2 * first + second
    if own.scores is None or theirs.scores is None:
        return SumsBatch(cells, None, own.weights)
    losses, outside = np.empty((4, len(own))), np.zeros(len(own), np.bool_)
    for place, scores in enumerate((own.scores, theirs.scores)):
        is_true, values = sparse.are_of(scores, own.truths), sparse.values_of(scores)
        total, some = (partial(sparse.by_row, each, scores) for each in (np.add, np.logical_or))
        outside |= some((values < 0) | (values > 1))
        values = values.clip(0, 1)
        losses[place] = -np.log(total(values * is_true).clip(_CLIP, 1 - _CLIP))
        losses[2 + place] = total((values - is_true) ** 2) + ~some(is_true)
    losses[:, outside] = math.nan
    return SumsBatch(cells, losses.T, own.weights)


class PairReader(BinaryReader):
    """Takes a pair, the baseline's and the candidate's, in place of a score and of a decision."""

    __slots__ = ()

    def sample(self, y_true: object, score: Any, y_pred: Any, weight: object) -> Sample:
        _require_outputs(score, y_pred)
        scores = _of_both(checks.check_score, score)
        decisions = _of_both(lambda each: self.check(each, "y_pred"), y_pred)
        return self.check(y_true, "y_true"), scores, decisions, checks.check_weight(weight)

    def batch(self, y_true: object, score: Any, y_pred: Any, weight: object) -> Batch:
        _require_outputs(score, y_pred)
        truths = columns.check_labels(y_true, self, "y_true")
        scores = _of_both(columns.check_scores, score)
        decided = _of_both(lambda each: columns.check_labels(each, self, "y_pred"), y_pred)
        length = columns.common_length(
            y_true=truths,
            baseline=scores[0],
            candidate=scores[1],
            y_pred=decided[0],
            candidate_pred=decided[1],
        )
        weights = columns.check_weights(weight, length)
        return paired(*(Batch(truths, *own, weights) for own in zip(scores, decided, strict=True)))


def _of_both(check: Callable[[object], T], given: Sequence[object]) -> tuple[T | None, T | None]:
    own, theirs = given
    checked = None if own is None else check(own)
    try:
        return checked, None if theirs is None else check(theirs)
    except InputError as error:
        raise InputError(f"for the candidate, {error}") from None


def _require_outputs(scores: Sequence[object], decisions: Sequence[object]) -> None:
    names = ("baseline", "y_pred"), ("candidate", "candidate_pred")
    for score, decision, (model, argument) in zip(scores, decisions, names, strict=True):
        if score is None and decision is None:
            raise InputError(f"a case needs the {model}'s score, or its decision as {argument}=")
