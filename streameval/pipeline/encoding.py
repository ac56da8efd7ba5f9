"""From a log's batch or a caller's values to events, and from events to a state's batch."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse
from streameval.accumulators.bins import Bools
from streameval.accumulators.classes import ClassReader
from streameval.accumulators.columns import Coded
from streameval.accumulators.given_labels import GivenLabels
from streameval.accumulators.sparse import ScoreRows, SparseScores
from streameval.accumulators.state import Batch, Dump
from streameval.evaluators.segment_keys import OVERFLOW, SegmentIndex, SegmentKeys
from streameval.evaluators.tasks import Task
from streameval.logs import CodedText, LogBatch
from streameval.logs.values.batch import ModelColumns
from streameval.pipeline.classes import ClassIndex
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.events import ABSENT, NO_SEGMENT, ClassCodes, Events
from streameval.pipeline.features.index import FeatureIndex

N = TypeVar("N", bound=np.number)


class Encoder:
    """Numbers segments, features and multiclass classes as they appear. The board stores it.

    Attributes
    ----------
    given
        The values that were read as true or false.
    """

    def __init__(self, spec: CountSpec, task: str) -> None:
        self.segments = SegmentIndex(spec.by, spec.max_segments if spec.by else 1, spec.named)
        self.classes = ClassIndex()
        self.features = FeatureIndex(spec.features, spec.by)
        self.given = GivenLabels()
        self._is_multiclass = task == "multiclass"

    def of_log(self, batch: LogBatch, *, labels_only: bool = False) -> Events:
        """Without the ids, which each join takes in a form of its own."""
        scores = self._logged_scores(batch)
        labels = None if batch.labels is None else self._logged_codes(batch.labels)
        if labels is not None and not batch.labelled.all():
            labels = np.where(batch.labelled[:, None], labels, ABSENT)
        times = batch.microseconds
        events = Events(
            len(batch),
            times=None if labels_only else times,
            label_times=times if labels_only else None,
            numbers=batch.numbers,
            segments=self._logged_segments(batch) if batch.segments else None,
            labels=labels,
            decisions=self._logged_decisions(batch),
            scores=scores,
            arms=None if batch.in_arm is None else (~batch.in_arm).view(np.int8),
        )
        if batch.features:
            events = replace(events, features=self.features.matrix(batch.features, len(batch)))
        if (model := batch.challenger) is None:
            return events
        scores, decisions = self._logged_scores(model), self._logged_decisions(model)
        return replace(events, challenger=Events(len(batch), scores=scores, decisions=decisions))

    def codes(self, labels: Sequence[object]) -> ClassCodes | None:
        """Of labels or decisions that a `Task` has checked, among which may be None."""
        if not self._is_multiclass:
            return _matrix(labels, ABSENT, np.int8)
        codes = np.array(self.classes.numbers(labels), np.int16).reshape(-1, 1)
        return None if (codes == ABSENT).all() else codes

    def scores(self, scores: Sequence[Any]) -> ScoreRows | None:
        """Of scores that a `Task` has checked, among which may be None."""
        if not self._is_multiclass:
            return _matrix(scores, math.nan, np.float64)
        given = [(row, score[0], score[1]) for row, score in enumerate(scores) if score is not None]
        if not given:
            return None
        places = self.classes.numbers(name for _, names, _ in given for name in names)
        return sparse.compact(
            np.array([row for row, names, _ in given for _ in names]),
            np.array(places),
            np.array([value for *_, values in given for value in values]),
            (len(scores), max(places) + 1),
        )

    def decided(self, events: Events, task: Task) -> Events:
        """`alike` multiclass events, with the class of the highest score where none was given."""
        if not self._is_multiclass or events.decisions is not None or events.scores is None:
            return events
        highest = ClassReader(task.classes).highest(
            tuple(self.classes), _without_nan(events.scores)
        )
        return replace(events, decisions=highest[:, None])

    def batch(self, events: Events, task: Task) -> Batch:
        """What the task's state takes, of events that are `alike`. Mind those without a label."""
        scores, decisions = events.scores, self.decided(events, task).decisions
        weights = None if events.weights is None or (events.weights == 1).all() else events.weights
        if (labels := events.labels) is None:
            labels = np.full(
                (len(events), len(task.classes) if task.name == "multilabel" else 1), ABSENT
            )
        if not self._is_multiclass:
            assert not isinstance(scores, SparseScores)
            column = 0 if task.name == "binary" else slice(None)
            return Batch(
                labels[:, column] == 1,
                None if scores is None else scores[:, column],
                None if decisions is None else decisions[:, column] == 1,
                weights,
            )
        assert decisions is not None
        if scores is not None and isinstance(scores := _without_nan(scores), np.ndarray):
            scores = np.asfortranarray(scores)  # each class's sketch reads a column
        truths, decided = (codes[:, 0].astype(np.intp) for codes in (labels, decisions))
        return Batch(truths, scores, decided, weights, tuple(self.classes))

    def recoded(self, events: Events, theirs: Self) -> Events:
        """Events of another encoder, with the numbers of this one."""
        if events.segments is not None:
            numbers = [*map(self.segments.number, theirs.segments.keys), NO_SEGMENT, OVERFLOW]
            events = replace(events, segments=np.array(numbers)[events.segments])
        if events.features is not None:
            features = self.features.recoded(events.features, theirs.features)
            events = replace(events, features=features)
        if not self._is_multiclass:
            return events
        names, columns = list(theirs.classes), events.columns()
        codes = np.array([*self.classes.numbers(names), ABSENT], np.int16)
        for name, column in columns.items():  # of either model
            if name.endswith(("labels", "decisions")):
                columns[name] = codes[column]
            elif name.endswith("scores"):
                width = None if isinstance(column, SparseScores) else column.shape[1]
                columns[name] = self._by_number(column, names[:width])
        return Events.of_columns(columns, len(events))

    def dump(self) -> Dump:
        dump = self.classes.dump() | {
            "segments": self.segments.keys,
            "given_labels": self.given.dump(),
        }
        if self.features.columns or self.features.all_from:
            dump["features"] = self.features.dump()
        if vacant := self.segments.vacant:  # their values are forgotten too
            keys = enumerate(self.segments.keys)
            dump["segments"] = [None if number in vacant else key for number, key in keys]
            dump["freed_segments"] = self.segments.freed
        return dump

    def restore(self, dump: Dump) -> None:
        index, keys = self.segments, list(enumerate(dump["segments"]))
        index.restore(tuple(key or [f"(forgotten {n})"] * len(index.by)) for n, key in keys)
        if vacant := [number for number, key in keys if key is None]:
            index.vacate(vacant, dump["freed_segments"])
        self.classes.restore(dump)
        self.given.restore(dump["given_labels"])
        if "features" in dump:
            self.features.restore(dump["features"])

    def _logged_scores(self, model: ModelColumns) -> ScoreRows | None:
        if model.scores is None:
            return None
        scores = self._by_number(model.scores, model.classes)
        if (given := model.given) is None:
            return scores
        scores = sparse.only(scores, given, math.nan)
        if self._is_multiclass and sparse.is_wasteful(int(given.sum()), len(given)):
            return sparse.as_sparse(scores)
        return scores

    def _logged_decisions(self, model: ModelColumns) -> ClassCodes | None:
        if model.predictions is None:
            return None
        codes = self._logged_codes(model.predictions)
        return codes if model.given is None else np.where(model.given[:, None], codes, ABSENT)

    def _logged_codes(self, column: Bools | CodedText) -> ClassCodes:
        if isinstance(column, CodedText):
            return np.array(self.classes.numbers(column.names), np.int16)[column.codes, None]
        return column.view(np.int8).reshape(len(column), -1)

    def _by_number(self, scores: ScoreRows, classes: Sequence[Hashable]) -> ScoreRows:
        places = self.classes.numbers(classes) if self._is_multiclass else []
        if places != list(range(len(places))):
            return sparse.renumbered(scores, places)
        return scores[:, None] if isinstance(scores, np.ndarray) and scores.ndim == 1 else scores

    def _logged_segments(self, batch: LogBatch) -> NDArray[np.int32]:
        first, *others = batch.segments.values()
        if not others and None not in (known := [self.segments.known((n,)) for n in first.names]):
            return np.array(known, np.int32)[first.codes]  # no order of appearance is needed
        columns = {name: Coded(each.codes, each.names) for name, each in batch.segments.items()}
        codes, keys = SegmentKeys(columns).of_batch(columns, len(batch))
        return np.array(list(map(self.segments.number, keys)), np.int32)[codes]


def renumbering(was: SegmentIndex, index: SegmentIndex) -> dict[int, int]:
    """A segment keeps its values in the columns that stay, and is blank in any new ones."""
    if not set(was.by) & set(index.by):
        return dict.fromkeys([*range(len(was.keys)), OVERFLOW, NO_SEGMENT], NO_SEGMENT)
    return index.regroup(was) | {NO_SEGMENT: NO_SEGMENT}


def _without_nan(scores: ScoreRows) -> ScoreRows:
    """Sparse, unless every row names the class of every column."""
    is_whole = isinstance(scores, SparseScores) or not np.isnan(scores).any()
    return scores if is_whole else sparse.as_sparse(scores)


def _matrix(rows: Sequence[object], absent: float, kind: type[N]) -> NDArray[N] | None:
    if (given := next((row for row in rows if row is not None), None)) is None:
        return None
    filler = [absent] * len(given) if isinstance(given, list) else absent
    return np.array([filler if row is None else row for row in rows], kind).reshape(len(rows), -1)
