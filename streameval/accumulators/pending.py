"""The state that counts the predictions whose wait is not over, and the labels that they have."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import tallies
from streameval.accumulators.bins import Floats
from streameval.accumulators.engine import Tally
from streameval.accumulators.state import Dump, Sample, State, StateBatch

K = TypeVar("K")

DecidedAs = tuple[Hashable, Hashable]
"""A decision, and a label or None."""

Step = tuple[int, int]
"""By how much an event changes the number of predictions, and that of their labels: 1, 0 or -1."""


@dataclass(frozen=True, slots=True)
class PendingBatch(StateBatch):
    """Decisions and labels are positions in `names`, with -1 for no label.

    They have one column, or one for each label of a multilabel task.
    """

    decisions: NDArray[np.integer]
    labels: NDArray[np.integer]
    weights: Floats | None
    names: Sequence[Hashable]
    step: Step


class PendingState(State):
    """A sample is (step, outcomes, weight). Every prediction leaves again, so a step may be down.

    Attributes
    ----------
    predicted, labelled
        The predictions by decision, and those that have a label by outcome.
    """

    __slots__ = ("_count", "labelled", "predicted")

    def __init__(self) -> None:
        super().__init__()
        self._count = 0
        self.predicted: dict[Hashable, Tally] = {}
        self.labelled: dict[DecidedAs, Tally] = {}

    @property
    def n(self) -> int:
        return self._count

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)()

    def add(self, sample: Sample) -> None:
        step, outcomes, weight = sample
        self._count += step[0]
        for outcome in outcomes:
            self._change(outcome, Tally(1, weight, weight * weight), step)

    def remove(self, sample: Sample) -> None:
        (predictions, labels), *rest = sample
        self.add(((-predictions, -labels), *rest))

    def add_many(self, batch: PendingBatch) -> None:
        self._count += batch.step[0] * len(batch)
        names, width = [None, *batch.names], batch.labels.shape[1]
        codes = batch.decisions.astype(np.intp) * len(names) + batch.labels + 1
        weights = None if batch.weights is None else batch.weights.repeat(width)
        for code, tally in tallies.tallied(codes.ravel(), weights):
            decision, label = divmod(code, len(names))
            self._change((names[decision + 1], names[label]), tally, batch.step)

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        self._count += other._count
        for decision, tally in other.predicted.items():
            self.predicted.setdefault(decision, Tally()).absorb(tally, factor)
        for outcome, tally in other.labelled.items():
            self.labelled.setdefault(outcome, Tally()).absorb(tally, factor)

    def samples_of(self, batch: PendingBatch) -> Iterable[Sample]:
        names = [*batch.names, None]
        columns = batch.decisions.tolist(), batch.labels.tolist(), batch.listed(batch.weights, 1.0)
        for decisions, labels, weight in zip(*columns, strict=True):
            pairs = zip(decisions, labels, strict=True)
            yield batch.step, [(names[decision], names[label]) for decision, label in pairs], weight

    def dump(self) -> Dump:
        return {
            "n": self._count,
            "predicted": [[name, tallies.dumped(tally)] for name, tally in self.predicted.items()],
            "labelled": [[*pair, tallies.dumped(tally)] for pair, tally in self.labelled.items()],
        }

    def restore(self, dump: Dump) -> None:
        self._count = dump["n"]
        self.predicted = {name: tallies.restored(sums) for name, sums in dump["predicted"]}
        self.labelled = {(d, label): tallies.restored(sums) for d, label, sums in dump["labelled"]}

    def _change(self, outcome: DecidedAs, tally: Tally, step: Step) -> None:
        decision, label = outcome
        _move(self.predicted, decision, tally, step[0])
        if label is not None:
            _move(self.labelled, outcome, tally, step[1])


def _move(sums: dict[K, Tally], key: K, tally: Tally, sign: int) -> None:
    if sign > 0:
        sums.setdefault(key, Tally()).absorb(tally)
    elif sign < 0 and key in sums:
        sums[key].subtract(tally)
        if sums[key].count <= 0:
            del sums[key]
