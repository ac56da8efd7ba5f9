"""The per-sample methods of the evaluators, which inherit them from the engine.

Here they only pass the call on. The compiled ones first try a *lane*: the accumulators that the
next ordinary sample goes to, as the evaluator last named them. A sample that is bad or in any way
unusual takes the checked route on both engines, so every rule and message exists once.
"""

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from streameval.accumulators.checks import Number, Time
from streameval.accumulators.pure.tally import Tally
from streameval.accumulators.state import Sample, State

if TYPE_CHECKING:
    from streameval.accumulators.pure.sketch import SketchCore  # slow to import

Score = TypeVar("Score")


class BinaryLane(NamedTuple):
    """Where a binary sample goes."""

    threshold: float
    truths: Mapping[Hashable, bool]  # values of y_true that passed the checks, and what they mean
    decisions: Mapping[Hashable, bool]  # those of y_pred
    state: State | None  # the BinaryState that queries read, if it is being kept up
    pane: State | None  # a second BinaryState to add to, which makes a time necessary
    earliest: float
    latest: float
    recent: deque[Sample] | None  # the samples in `state`, if the oldest must leave when it is full


class ClassLane(NamedTuple):
    """Where a multiclass sample goes."""

    routes: Mapping[Hashable, Mapping[Hashable, tuple[Tally, ...]]]  # by true, then predicted class
    names: tuple[Hashable, ...]  # every class, in the order that scores come in
    by_precedence: Sequence[int]  # positions in `names`; the first wins a tie
    sketches: Sequence["SketchCore"]
    scored: Tally
    named: Sequence[Tally]
    ranks: Mapping[int, Tally]  # these two are the parts of a TopScores
    confidence: "SketchCore"
    recent: deque[Sample] | None  # as in BinaryLane; such a lane has no `names`


class PairLane(NamedTuple):
    """Where the scores of two models go."""

    baseline: BinaryLane
    candidate: BinaryLane
    state: State | None  # the PairedStates that those two are of
    pane: State | None


class PairFront:
    _lane: BinaryLane | ClassLane | PairLane | None
    _update_checked: Callable[..., None]

    def update(
        self,
        y_true: object,
        baseline: Number | None = None,
        candidate: Number | None = None,
        *,
        y_pred: object = None,
        candidate_pred: object = None,
        weight: Number = 1.0,
        time: Time | None = None,
    ) -> None:
        """Count one case, with each model's score, the decision that it made, or both."""
        self._update_checked(y_true, (baseline, candidate), (y_pred, candidate_pred), weight, time)


class Front(Generic[Score]):
    _lane: BinaryLane | ClassLane | PairLane | None
    _update_checked: Callable[..., None]
    _revert_checked: Callable[..., None]

    def update(
        self,
        y_true: object,
        score: Score | None = None,
        *,
        y_pred: object = None,
        weight: Number = 1.0,
        time: Time | None = None,
    ) -> None:
        """Count one sample, with its score, the decision that was made, or both. O(log bins).

        Scores of several classes are a dict or a row. Several labels are a set, dict or row.
        """
        self._update_checked(y_true, score, y_pred, weight, time)

    def revert(
        self,
        y_true: object,
        score: Score | None = None,
        *,
        y_pred: object = None,
        weight: Number = 1.0,
        time: Time | None = None,
    ) -> None:
        """Undo an `update` that had the same arguments."""
        self._revert_checked(y_true, score, y_pred, weight, time)


BinaryFront = Front[Number]
ClassFront = Front[object]
