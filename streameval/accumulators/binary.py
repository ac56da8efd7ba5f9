"""The state of a binary task, and how its samples are checked."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from streameval.accumulators import checks, columns, parallel, tallies
from streameval.accumulators.bins import Bools
from streameval.accumulators.checks import BinaryLabels
from streameval.accumulators.engine import Tally, overlap
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.state import Batch, Dump, Sample, State
from streameval.accumulators.summary import Flagged
from streameval.errors import InputError

Counts = tuple[float, float, float, float]
"""The weights of TP, FP, FN and TN."""

# Positions in BinaryState.tallies. A cell is at 2 * truth + prediction; DECIDED holds the samples
# that came with y_pred=. The compiled front relies on this order.
TN, FP, FN, TP, WEIGHTLESS, DECIDED = range(6)
_MANY = 100
_ROUNDING = 1e-9
_SAVED_NAMES = ("tn", "fp", "fn", "tp", "weightless", "decided")


def require_output(score: object, y_pred: object) -> None:
    if score is None and y_pred is None:
        raise InputError("a sample needs a score, a y_pred, or both")


class BinaryReader(BinaryLabels):
    """Turns what a caller passes into binary samples and batches."""

    __slots__ = ()

    def sample(self, y_true: object, score: object, y_pred: object, weight: object) -> Sample:
        """A binary sample is (truth, score or None, decision or None, weight)."""
        require_output(score, y_pred)
        return (
            self.check(y_true, "y_true"),
            None if score is None else checks.check_score(score),
            None if y_pred is None else self.check(y_pred, "y_pred"),
            checks.check_weight(weight),
        )

    def batch(self, y_true: object, score: object, y_pred: object, weight: object) -> Batch:
        require_output(score, y_pred)
        truths = columns.check_labels(y_true, self, "y_true")
        scores = None if score is None else columns.check_scores(score)
        decisions = None if y_pred is None else columns.check_labels(y_pred, self, "y_pred")
        length = columns.common_length(y_true=truths, score=scores, y_pred=decisions)
        return Batch(truths, scores, decisions, columns.check_weights(weight, length))


class BinaryState(State):
    """Confusion counts at `threshold`, or from the decisions given, and a sketch of the scores."""

    __slots__ = ("sketch", "tallies", "threshold")

    def __init__(self, threshold: float, sketch: Sketch) -> None:
        super().__init__()
        self.threshold = threshold
        self.sketch = sketch
        self.tallies = (Tally(), Tally(), Tally(), Tally(), Tally(), Tally())

    @property
    def n(self) -> int:
        return self.counted + self.tallies[WEIGHTLESS].count

    @property
    def counted(self) -> int:
        """How many samples have weight."""
        return sum(cell.count for cell in self.tallies[:WEIGHTLESS])

    @property
    def imprecise(self) -> bool:
        return self.sketch.imprecise or any(cell.imprecise for cell in self.tallies[:WEIGHTLESS])

    @property
    def lacks_threshold(self) -> bool:
        """Whether scores outside [0, 1] were decided by a threshold that nobody gave."""
        return (
            type(self.threshold) is checks.Assumed
            and self.sketch.outside > 0
            and 0 < self.threshold < 1
            and self.tallies[DECIDED].count < self.counted
            and self._is_off_scale()
        )

    def _is_off_scale(self) -> bool:
        if self.sketch.outside > max(self.sketch.count // 2, _MANY):
            return True  # as logits are, which spares their queries a reading of every bin
        bins = self.sketch.bins()
        bins = bins[bins["count"].any(axis=1)]
        return bool(checks.is_off_scale(bins["low"][0]) or checks.is_off_scale(bins["high"][-1]))

    def counts(self) -> Counts:
        tn, fp, fn, tp, _, _ = self.tallies
        return tp.total, fp.total, fn.total, tn.total

    def squares(self) -> Counts:
        """The sums of squared weights, which intervals need."""
        tn, fp, fn, tp, _, _ = self.tallies
        return tp.squares, fp.squares, fn.squares, tn.squares

    def counts_are_at(self, threshold: float | None) -> bool:
        """Whether `counts` is the answer for that threshold. None means the operating point."""
        return threshold is None or (
            threshold == self.threshold and not self.tallies[DECIDED].count
        )

    def follows_threshold(self) -> bool:
        """Whether the counts are those of `threshold`, even if samples came with decisions."""
        if not self.tallies[DECIDED].count:
            return True
        if self.sketch.count != self.counted:
            return False
        bins = self.sketch.bins()[::-1]
        sure, maybe = (np.count_nonzero(bins[end] > self.threshold) for end in ("low", "high"))
        for side, cell in enumerate((FP, TP)):
            flagged, slack = Flagged.of(bins, side), _ROUNDING * self.sketch.weights[side].total
            if (
                not flagged.least[sure] - slack
                <= self.tallies[cell].total
                <= flagged.most[maybe] + slack
            ):
                return False
        return True

    def keep_decisions(self) -> None:
        """Count the samples so far as if they had come with decisions, for a new threshold."""
        self.tallies[DECIDED].subtract(tallies.pooled([self.tallies[DECIDED]]))
        self.tallies[DECIDED].absorb(tallies.pooled(self.tallies[:WEIGHTLESS]))

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)(self.threshold, Sketch(max_bins))

    def add(self, sample: Sample) -> None:
        truth, score, _, weight = sample
        if weight and score is not None:
            self.sketch.add(truth, score, weight)
        for tally in self._tallies_of(sample):
            tally.add(weight)

    def remove(self, sample: Sample) -> None:
        truth, score, _, weight = sample
        if weight and score is not None:
            self.sketch.remove(truth, score, weight)
        for tally in self._tallies_of(sample):
            tally.remove(weight)

    def holds(self, sample: Sample) -> bool:
        truth, score, decision, weight = sample
        cell = self._tallies_of(sample)[0]
        if not weight:
            return cell.count > 0
        decided = self.tallies[DECIDED].count
        of_its_class = self.tallies[2 * truth].count + self.tallies[2 * truth + 1].count
        return (
            tallies.could_hold(cell.count, cell.total, weight, cell)
            and (decided < self.counted if decision is None else decided > 0)
            and (
                of_its_class > self.sketch.weights[truth].count
                if score is None
                else self.sketch.holds(truth, score, weight)
            )
        )

    def add_many(self, batch: Batch) -> None:
        size, batch = len(batch), batch.with_weight()
        self.tallies[WEIGHTLESS].absorb(Tally(size - len(batch)))
        if parallel.is_worth_splitting(len(batch)):
            for part in parallel.in_parts(lambda rows: self._state_of(batch[rows]), len(batch)):
                self.absorb(part)
        else:
            self._count(batch)

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        self.sketch.absorb(other.sketch, factor)
        cells = [cell.total for cell in other.tallies[:WEIGHTLESS]]
        factors = (*tallies.fading(factor, cells), factor, factor)
        for own, theirs, scale in zip(self.tallies, other.tallies, factors, strict=True):
            own.absorb(theirs, scale)

    def subtract(self, other: Self) -> None:
        """Undo `absorb`, as far as `Sketch.subtract` does."""
        self.sketch.subtract(other.sketch)
        for position, tally in enumerate(other.tallies):
            self.tallies[position].subtract(tally)

    def restored_sample(self, fields: Sequence[Any]) -> Sample:
        return BinaryReader().sample(*fields)

    def dump(self) -> Dump:
        cells = dict(zip(_SAVED_NAMES, map(tallies.dumped, self.tallies), strict=True))
        return {**cells, "sketch": self.sketch.dump()}

    def restore(self, dump: Dump) -> None:
        self.sketch.restore(dump["sketch"])
        for name, tally in zip(_SAVED_NAMES, self.tallies, strict=True):
            tally.absorb(tallies.restored(dump[name]))

    def _tallies_of(self, sample: Sample) -> tuple[Tally, ...]:
        truth, score, decision, weight = sample
        if not weight:
            return (self.tallies[WEIGHTLESS],)
        if decision is None:
            return (self.tallies[2 * truth + (score > self.threshold)],)
        return self.tallies[2 * truth + decision], self.tallies[DECIDED]

    def _state_of(self, batch: Batch) -> Self:
        state = type(self)(self.threshold, Sketch(self.sketch.max_bins))
        state._count(batch)
        return state

    def _count(self, batch: Batch) -> None:
        if batch.dense is not None:
            self.sketch.add_many(batch.truths, batch.dense, batch.weights)
        for position, cell in self._cells_of(batch):
            self.tallies[position].absorb(cell)
            if batch.decisions is not None:
                self.tallies[DECIDED].absorb(cell)

    def _cells_of(self, batch: Batch) -> Iterable[tuple[int, Tally]]:
        if batch.weights is not None:
            return tallies.tallied(2 * batch.truths + self.predictions(batch), batch.weights)
        positives, predicted, tp = overlap(batch.truths, self.predictions(batch))
        counts = (len(batch) - positives - predicted + tp, predicted - tp, positives - tp, tp)
        return enumerate(Tally(count, float(count), float(count)) for count in counts)

    def predictions(self, batch: Batch) -> Bools:
        if batch.decisions is not None:
            return batch.decisions
        assert batch.dense is not None
        return batch.dense > self.threshold
