"""The per-sample methods of the evaluators, which inherit them from the engine.

Here they only pass the call on to the checked route. The compiled ones first try the lane. They
give `_take` any ordinary sample that only its keeper can add, such as a late one.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from streameval.accumulators.checks import Number, Time
from streameval.accumulators.pure.lanes import Lane, Parser

Score = TypeVar("Score")

WatchedLock = threading.RLock
"""A lock of which the compiled engine can tell at no cost whether it is held."""


class _Laned:
    _lane: Lane | None
    _parser: Parser | None
    _update_checked: Callable[..., None]
    _update_many_checked: Callable[..., None]
    _revert_checked: Callable[..., None]


class PairFront(_Laned):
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

    def update_many(
        self,
        y_true: object,
        baseline: object = None,
        candidate: object = None,
        *,
        y_pred: object = None,
        candidate_pred: object = None,
        weight: object = 1.0,
        time: object = None,
    ) -> None:
        """`update` for columns. If any case is refused, none is counted."""
        scores, decisions = (baseline, candidate), (y_pred, candidate_pred)
        self._update_many_checked(y_true, scores, decisions, weight, time)


class ScoreFront(_Laned, Generic[Score]):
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

    def update_many(
        self,
        y_true: object,
        score: object = None,
        *,
        y_pred: object = None,
        weight: object = 1.0,
        time: object = None,
    ) -> None:
        """`update` for columns: lists, numpy, pandas, polars or Arrow.

        `weight` and `time` may be single values. If any sample is refused, none is counted.
        """
        self._update_many_checked(y_true, score, y_pred, weight, time)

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


BinaryFront = ScoreFront[Number]
Front = ScoreFront[object]


def plain_accuracy(front: object) -> float | None:
    """Return the accuracy over classes if the lane is vouched for and has no window, or None."""
    return None


def plain_decision(front: object, score: object) -> object:
    """Return the decision on an ordinary score, or None to leave that to the checks."""
    return None


class SegmentFront:
    """The compiled one uses the lanes of a segment and of `_overall` while `_lock` is free."""

    _lock: WatchedLock
    _columns: tuple[str, ...]
    _homes: dict[Any, Any]  # evaluators that share the whole's parser, by each column in turn
    _update_checked: Callable[..., None]
    _update_many_checked: Callable[..., None]
    _revert_checked: Callable[..., None]

    def update(
        self,
        y_true: object,
        score: object = None,
        *,
        segment: Mapping[str, object],
        y_pred: object = None,
        weight: Number = 1.0,
        time: Time | None = None,
    ) -> None:
        """Count one sample. `segment` has a value for each `by` column; None and NaN are blank."""
        self._update_checked(y_true, score, segment, y_pred, weight, time)

    def update_many(
        self,
        y_true: object,
        score: object = None,
        *,
        segment: object,
        y_pred: object = None,
        weight: object = 1.0,
        time: object = None,
    ) -> None:
        """`update` for columns. `segment` is a data frame, or a dict of columns or values."""
        self._update_many_checked(y_true, score, segment, y_pred, weight, time)

    def revert(
        self,
        y_true: object,
        score: object = None,
        *,
        segment: Mapping[str, object],
        y_pred: object = None,
        weight: Number = 1.0,
        time: Time | None = None,
    ) -> None:
        """Undo an `update` that had the same arguments."""
        self._revert_checked(y_true, score, segment, y_pred, weight, time)
