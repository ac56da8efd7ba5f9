"""The two halves of a binary evaluator's state, each usable alone."""

from collections.abc import Hashable
from typing import NamedTuple, Self

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import DEFAULT_MAX_BINS, Number
from streameval.errors import InputError
from streameval.evaluators.binary import BinaryEvaluator
from streameval.metrics.ranking import Bounds


class Bins(NamedTuple):
    """By rising score: each bin's least and greatest score, and its weight of each class."""

    low: Floats
    high: Floats
    positives: Floats
    negatives: Floats


class _Accumulator:
    """A narrow face on an evaluator, so that its checks, its speed and its pickles are the same."""

    _evaluator: BinaryEvaluator

    @property
    def n(self) -> int:
        """How many samples there are, whatever their weight."""
        return self._evaluator.n

    def metric(
        self, name: str, *, threshold: float | None = None, beta: float | None = None
    ) -> float:
        """Any binary metric by its name; NaN for one that this accumulator cannot tell."""
        return self._evaluator.metric(name, threshold=threshold, beta=beta)

    def merge(self, other: Self) -> Self:
        """A new accumulator, as if it had seen both streams."""
        if type(other) is not type(self):
            raise InputError(f"cannot merge a {type(self).__name__} with a {type(other).__name__}")
        return self._around(self._evaluator.merge(other._evaluator))

    def reset(self) -> None:
        """Forget every sample."""
        self._evaluator.reset()

    def __copy__(self) -> Self:
        return self._around(self._evaluator.copy())

    def _around(self, evaluator: BinaryEvaluator) -> Self:
        accumulator = object.__new__(type(self))
        accumulator._evaluator = evaluator
        return accumulator


class ConfusionCounts(_Accumulator):
    """The weight of true and false positives and negatives, in constant memory.

    >>> counts = ConfusionCounts()
    >>> counts.update_many([1, 1, 0], [1, 0, 0])
    >>> counts.tp, counts.fn, counts.metric("recall")
    (1.0, 1.0, 0.5)
    """

    def __init__(self, *, positive: Hashable = None) -> None:
        self._evaluator = BinaryEvaluator(positive=positive)

    @property
    def tp(self) -> float:
        return self._evaluator.confusion().tp

    @property
    def fp(self) -> float:
        return self._evaluator.confusion().fp

    @property
    def fn(self) -> float:
        return self._evaluator.confusion().fn

    @property
    def tn(self) -> float:
        return self._evaluator.confusion().tn

    def update(self, y_true: object, y_pred: object, *, weight: Number = 1.0) -> None:
        """Count one decision. O(1)."""
        self._evaluator.update(y_true, y_pred=y_pred, weight=weight)

    def update_many(self, y_true: object, y_pred: object, *, weight: object = 1.0) -> None:
        """`update` for columns."""
        self._evaluator.update_many(y_true, y_pred=y_pred, weight=weight)

    def revert(self, y_true: object, y_pred: object, *, weight: Number = 1.0) -> None:
        """Undo an `update` that had the same arguments."""
        self._evaluator.revert(y_true, y_pred=y_pred, weight=weight)

    def __repr__(self) -> str:
        return f"ConfusionCounts{repr(self._evaluator.confusion()).removeprefix('Confusion')}"


class ScoreSketch(_Accumulator):
    """Positive and negative weight by score, in at most `max_bins` sorted bins.

    >>> sketch = ScoreSketch(max_bins=2)
    >>> sketch.update_many([0, 1, 0, 1], [0.30, 0.31, 0.32, 0.9])
    >>> sketch.exact, sketch.roc_auc(), [round(end, 6) for end in sketch.bounds("roc_auc")]
    (False, 0.75, [0.5, 1.0])
    """

    def __init__(
        self, *, positive: Hashable = None, max_bins: int | None = DEFAULT_MAX_BINS
    ) -> None:
        self._evaluator = BinaryEvaluator(positive=positive, max_bins=max_bins)

    @property
    def max_bins(self) -> int | None:
        return self._evaluator.max_bins

    @property
    def exact(self) -> bool:
        """Whether every sample has had a bin for its very score."""
        return bool(self._evaluator._ask(lambda state: state.sketch.exact))

    def update(self, y_true: object, score: Number, *, weight: Number = 1.0) -> None:
        """Count one score. O(log bins)."""
        self._evaluator.update(y_true, score, weight=weight)

    def update_many(self, y_true: object, score: object, *, weight: object = 1.0) -> None:
        """`update` for columns."""
        self._evaluator.update_many(y_true, score, weight=weight)

    def revert(self, y_true: object, score: Number, *, weight: Number = 1.0) -> None:
        """Undo an `update` that had the same arguments. Resolution is not restored."""
        self._evaluator.revert(y_true, score, weight=weight)

    def roc_auc(self) -> float:
        """The chance that a positive outscores a negative, where a tie counts half. O(1)."""
        return self._evaluator.roc_auc()

    def bounds(
        self, name: str, *, threshold: float | None = None, beta: float | None = None
    ) -> Bounds:
        """(low, high), with the exact value of a metric certainly inside."""
        return self._evaluator.bounds(name, threshold=threshold, beta=beta)

    def bins(self) -> Bins:
        """(low, high, positives, negatives), by rising score."""

        def read(state: BinaryState) -> Bins:
            bins = state.sketch.bins()
            bins = bins[bins["count"].any(axis=1)]
            return Bins(bins["low"], bins["high"], bins["weight"][:, 1], bins["weight"][:, 0])

        return self._evaluator._ask(read)

    def __repr__(self) -> str:
        return f"<ScoreSketch of {self.n:,} samples in {len(self.bins().low):,} bins>"
