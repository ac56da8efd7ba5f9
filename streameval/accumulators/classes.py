"""How multiclass samples are checked, and which classes and scores may go together."""

import math
from collections.abc import Collection, Hashable, Iterable, KeysView, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import checks, columns, sparse
from streameval.accumulators.binary import require_output
from streameval.accumulators.bins import Floats
from streameval.accumulators.canonical import loose_text
from streameval.accumulators.matrices import (
    columns_of_dicts,
    is_unnamed,
    named_columns,
    named_values,
    rows_of,
    score_matrix,
)
from streameval.accumulators.multiclass import OTHER, MulticlassState
from streameval.accumulators.name_order import by_precedence, in_name_order
from streameval.accumulators.numbering import NumberedCells
from streameval.accumulators.sparse import ScoreRows, SparseScores
from streameval.accumulators.state import Batch, Sample
from streameval.accumulators.tallies import tallied
from streameval.accumulators.tensors import row_of
from streameval.errors import InputError, listed, option, quoted

MAX_CLASSES = 5_000
_SCORED = "a scored class"


def check_names(names: Any, role: str) -> tuple[Hashable, ...]:
    """The distinct names in a `classes=` or `labels=` argument, or among a sample's scores."""
    if columns.is_single(names):
        raise InputError(f"{role} must be a list of names, not {quoted(names)}")
    checked = tuple(checks.check_name(name, f"a name in {role}") for name in names)
    if isinstance(names, Set) and not isinstance(names, KeysView):
        checked = tuple(in_name_order(checked))
    if not checked:
        raise InputError(f"{role} is empty")
    check_class_count(checked)
    _check_told_apart(checked)
    if len(set(checked)) < len(checked):
        repeated = next(name for place, name in enumerate(checked) if name in checked[:place])
        raise InputError(f"{role} has {quoted(repeated)} twice")
    return checked


def check_class_count(names: Collection[Hashable]) -> None:
    if len(names) > MAX_CLASSES:
        raise InputError(why_too_many(names))


def why_too_many(names: Collection[Hashable]) -> str:
    return (
        f"there would be {len(names):,} classes, and the limit is {MAX_CLASSES:,}; "
        f"are these ids rather than labels? ({listed(names, 3)})"
    )


def _check_told_apart(names: Collection[Hashable]) -> None:
    """Scores that went through JSON have text for keys, which would pass for further classes."""
    if len(set(map(type, names))) > 1:
        texts = {name for name in names if isinstance(name, str)}
        for name in names:
            if name not in texts and str(name) in texts:
                raise InputError(
                    f"the classes {quoted(name)} and {quoted(str(name))} differ only in type; "
                    "give labels, predictions and the keys of scores the same type"
                )


def is_probability(scores: ScoreRows) -> bool:
    scores = sparse.values_of(scores)
    return not scores.size or bool(scores.min() >= 0 and scores.max() <= 1)


def softmax(logits: Floats) -> Floats:
    """A row gives the same bits alone as in a batch, which a revert relies on."""
    powers: Floats = np.exp(np.subtract(logits, logits.max(axis=1, keepdims=True), order="C"))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


class ClassConstraints(NamedTuple):
    """What a set of samples demands of any others that join it."""

    classes: frozenset[Hashable] = frozenset()
    fewest_named: float = math.inf  # by any one sample's scores
    outside: bool = False  # whether any score is outside [0, 1]

    @classmethod
    def of_sample(cls, sample: Sample) -> "ClassConstraints":
        truth, names, scores, prediction, weight = sample
        return cls.of_event(scores, (truth, prediction, *names)) if weight else cls()

    @classmethod
    def of_event(cls, scores: Sequence[float], names: Iterable[Hashable]) -> "ClassConstraints":
        """From its scores, and all the classes that it names."""
        outside = bool(scores) and (min(scores) < 0 or max(scores) > 1)
        return cls(frozenset(names), len(scores) or math.inf, outside)

    @classmethod
    def of_batch(cls, batch: Batch) -> "ClassConstraints":
        if not len(batch):
            return cls()
        if (scores := batch.scores) is None:
            return cls(frozenset(batch.names))
        named = scores.counts.min() if isinstance(scores, SparseScores) else scores.shape[1]
        return cls(frozenset(batch.names), int(named), not is_probability(scores))

    @classmethod
    def of_state(cls, state: MulticlassState) -> "ClassConstraints":
        classes, scored = state.classes.values(), state.scored.count
        has_gaps = any(one.named.count < scored for one in classes)
        named = len(classes) - has_gaps if scored else math.inf
        return cls(frozenset(state.classes), named, any(one.sketch.outside for one in classes))

    def joined(self, other: "ClassConstraints") -> "ClassConstraints":
        """The constraints of both sets of samples, if they may go together."""
        classes = self.classes
        if not other.classes <= classes:
            check_class_count(classes := classes | other.classes)
            _check_told_apart(classes)
        fewest_named = min(self.fewest_named, other.fewest_named)
        outside = self.outside or other.outside
        if outside and fewest_named < len(classes):
            raise InputError(
                f"scores outside [0, 1] must name every class ({listed(in_name_order(classes))}) "
                "in every sample: only among probabilities does a missing class score 0"
            )
        return ClassConstraints(classes, fewest_named, outside)


def classes_of(samples: Sample | Batch) -> tuple[Sequence[Hashable], ...]:
    """The distinct classes of the labels, of the scores and of the predictions."""
    if not isinstance(samples, Batch):
        return samples[:1], samples[1], samples[3:4]
    names, scores = samples.names, samples.scores
    assert samples.decisions is not None
    labels, predicted = (
        [names[code] for code in np.flatnonzero(np.bincount(codes)).tolist()]
        for codes in (samples.truths, samples.decisions)
    )
    if isinstance(scores, SparseScores):
        return labels, [names[place] for place in np.unique(scores.places).tolist()], predicted
    return labels, () if scores is None else names[: scores.shape[1]], predicted


def cells_of(samples: Sample | Batch) -> NumberedCells:
    if not isinstance(samples, Batch):
        return {(samples[0], samples[3]): 1}
    assert samples.decisions is not None
    names, width = samples.names, len(samples.names)
    cells = tallied(samples.truths * width + samples.decisions, None)
    return {(names[code // width], names[code % width]): cell.count for code, cell in cells}


class ClassReader:
    """Turns what a caller passes into multiclass samples and batches."""

    def __init__(self, declared: tuple[Hashable, ...], *, softmax: bool = False) -> None:
        self.declared, self.softmax = declared, softmax
        self._places = {name: place for place, name in enumerate(declared)}

    def sample(self, y_true: object, score: Any, y_pred: object, weight: object) -> Sample:
        require_output(score, y_pred)
        truth = self.name(y_true, "y_true")
        names, scores = ((), ()) if score is None else self.scores(score)
        if type(score) is not dict and is_unnamed(score):
            self._check_positions(names, [truth])
        if y_pred is not None:
            prediction = self.name(y_pred, "y_pred")
        elif scores.count(best := max(scores)) == 1:
            prediction = names[scores.index(best)]
        else:
            order = by_precedence(names, self.declared)
            prediction = next(names[i] for i in order if scores[i] == best)
        return truth, names, scores, prediction, checks.check_weight(weight)

    def batch(self, y_true: object, score: object, y_pred: object, weight: object) -> Batch:
        require_output(score, y_pred)
        scored, scores = ((), None) if score is None else self._matrix(score)
        places = {name: place for place, name in enumerate(scored)}

        def place_of(value: object, role: str) -> int:
            return places.setdefault(self.name(value, role), len(places))

        def codes_of(column: object, role: str) -> NDArray[np.intp]:
            return columns.mapped(self._labels(column, role), role, place_of, np.intp)

        truths = codes_of(y_true, "y_true")
        if hasattr(score, "columns") and is_unnamed(score):
            self._check_positions(scored, places)
        decisions = None if y_pred is None else codes_of(y_pred, "y_pred")
        check_class_count(places.keys())
        length = columns.common_length(y_true=truths, score=scores, y_pred=decisions)
        if decisions is None:
            assert scores is not None
            decisions = self.highest(scored, scores)
        weights = columns.check_weights(weight, length)
        return Batch(truths, scores, decisions, weights, tuple(places))

    def decisions(self, score: object, y_pred: object) -> columns.Coded:
        """The class of each prediction: the one given, or else that of the highest score."""
        names, scores = self._matrix(score)
        if y_pred is None:
            return columns.Coded(self.highest(names, scores), names)
        given = columns.coded(self._labels(y_pred, "y_pred"), "y_pred", self.name)
        columns.common_length(score=scores, y_pred=given.codes)
        return given

    def name(self, value: object, role: str) -> Hashable:
        """The class that a value or a one-hot row names. A prediction may be `OTHER`."""
        try:
            name = checks.check_name(value, role)
        except InputError:
            if columns.is_single(value) or isinstance(value, Set):
                raise
            codes, names = self._one_hot(value, role, is_row=True)
            return names[int(codes[0])]
        if not self.declared:
            if role != _SCORED:
                checks.refuse_blank_mark(name, role)
            return name
        if (place := self._places.get(name)) is None:
            place = self._loose_places.get(loose_text(name))
        if place is not None:
            return self.declared[place]
        if isinstance(name, tuple):
            return self.name(list(name), role)
        is_position = isinstance(name, int) and 0 <= name < len(self.declared)
        if role == "y_pred" and not is_position:
            return OTHER
        hint = "; if it is a position among them, pass the class" if is_position else ""
        raise InputError(
            f"{role} is {quoted(name)}, which is not in {option('classes')} "
            f"({listed(self.declared)}){hint}"
        )

    @cached_property
    def _loose_places(self) -> dict[str, int | None]:
        """None for a spelling that several classes share."""
        places: dict[str, int | None] = {}
        for place, key in enumerate(map(loose_text, self.declared)):
            places[key] = None if key in places else place
        return places

    def _labels(self, column: Any, role: str) -> object:
        """Return the column, with any one-hot rows as the classes that they name."""
        shape: Sequence[int] = getattr(column, "shape", ())
        if isinstance(column, list) and column and not columns.is_single(column[0]):
            shape = np.shape(rows) if isinstance(rows := rows_of(column, role), np.ndarray) else ()
        if len(shape) == 2 and shape[1] > 1:
            return self._one_hot(column, role)
        return column

    def _one_hot(self, given: Any, role: str, *, is_row: bool = False) -> columns.Coded:
        by_name = (named_values if is_row else named_columns)(given, self._places)
        if by_name is None:
            rows = columns.as_array([row_of(given)] if is_row else given, role, 2)
        else:
            rows = np.atleast_2d(np.array(list(by_name.values())).T)
        is_plain = rows.dtype.kind in "biuf" and rows.shape[1] > 1
        if not (
            is_plain
            and (self.declared or by_name)
            and ((rows == 1).sum(1) == 1).all()
            and np.isin(rows, (0, 1)).all()
        ):
            raise InputError(
                f"{role} must be a single label, or a row with a 1 for its class and a 0 for each "
                f"other of {option('classes')}, not {quoted(given)}"
            )
        if by_name is None:
            return columns.Coded(rows.argmax(1), self._row_names(rows.shape[1], "one-hot labels"))
        return columns.Coded(rows.argmax(1), [self.name(name, role) for name in by_name])

    def _check_positions(self, scored: Sequence[Hashable], labels: Iterable[Hashable]) -> None:
        """Positions stand for classes only if every label is one of them."""
        for label in () if self.declared else labels:
            if label not in scored:
                raise InputError(
                    f"the scores are only numbered, from 0 to {len(scored) - 1}, but y_true has "
                    f"{quoted(label)}; name them with {option('classes')}, such as model.classes_"
                )

    def _scored_names(self, names: Iterable[object]) -> tuple[Hashable, ...]:
        given = check_names(names, "score")
        scored = tuple(self.name(name, _SCORED) for name in given)
        return scored if scored == given else check_names(scored, "score")

    def _row_names(self, width: int, what: str = "scores") -> tuple[Hashable, ...]:
        if not self.declared:
            raise InputError(
                f"a row of {what} needs {option('classes')} to say which is which; or pass a dict"
            )
        if width != len(self.declared):
            raise InputError(
                f"a row has {width} {what}, but {option('classes')} has {len(self.declared)}"
            )
        return self.declared

    def scores(self, score: Any) -> tuple[tuple[Hashable, ...], tuple[float, ...]]:
        names, scores = self._given_scores(score)
        if not self.softmax:
            return names, scores
        names, row = self._complete(names, np.array([scores]))
        return names, tuple(row[0].tolist())

    def _complete(
        self, names: tuple[Hashable, ...], scores: Floats
    ) -> tuple[tuple[Hashable, ...], Floats]:
        """A matrix without gaps, after any softmax. One order of classes gives one rounding."""
        if not self.softmax:
            return names, scores
        if len(names) < len(self.declared):
            absent = listed([name for name in self.declared if name not in names])
            raise InputError(f"a softmax needs the logit of every class, but score lacks {absent}")
        if names != self.declared:
            order = by_precedence(names, self.declared)
            names, scores = tuple(names[place] for place in order), scores[:, order]
        return names, softmax(scores)

    def _given_scores(self, score: Any) -> tuple[tuple[Hashable, ...], tuple[float, ...]]:
        if (by_name := named_values(score, self._places)) is not None:
            return self._scored_names(by_name), tuple(map(checks.check_score, by_name.values()))
        if columns.is_single(score) or isinstance(score, Set):
            raise InputError(
                f"score must be a dict or a row with a score for each class, not {quoted(score)}; "
                "a predicted class goes in y_pred="
            )
        scores = tuple(map(checks.check_score, row_of(score)))
        return self._row_names(len(scores)), scores

    def _matrix(self, score: Any) -> tuple[tuple[Hashable, ...], ScoreRows]:
        if (by_name := named_columns(score, self._places)) is not None:
            return self._complete(self._scored_names(by_name), score_matrix(by_name))
        rows = rows_of(score, "score")
        if not len(rows):
            return self.declared, np.empty((0, len(self.declared)))
        if isinstance(rows, np.ndarray):
            return self._complete(self._row_names(rows.shape[1]), columns.check_scores(rows, 2))
        if (by_name := columns_of_dicts(rows)) is not None:
            with suppress(InputError):  # the rows then say which one is at fault
                return self._matrix(by_name)
        checked = [columns.checked_at(i, self.scores, row) for i, row in enumerate(rows)]
        places = {name: 0 for names, _ in checked for name in names}
        check_class_count(places.keys())
        places = {name: place for place, name in enumerate(places)}
        return tuple(places), sparse.compact(
            np.repeat(np.arange(len(rows)), [len(names) for names, _ in checked]),
            np.array([places[name] for names, _ in checked for name in names]),
            np.array([value for _, scores in checked for value in scores]),
            (len(rows), len(places)),
        )

    def highest(self, names: Sequence[Hashable], scores: ScoreRows) -> NDArray[np.intp]:
        """The `names` may go on past the columns of dense scores."""
        if isinstance(scores, SparseScores):
            order = np.array(by_precedence(names, self.declared), np.intp)
            best = sparse.by_row(np.maximum, scores, scores.values)
            turns = np.argsort(order).take(scores.places)
            turns[scores.values < best.repeat(scores.counts)] = len(order)
            return np.asarray(order[sparse.by_row(np.minimum, scores, turns)])
        order = np.array(by_precedence(names[: scores.shape[1]], self.declared), np.intp)
        if (order[1:] < order[:-1]).any():
            scores = scores[:, order]
        return order[scores.argmax(axis=1)] if len(scores) else order[:0]
