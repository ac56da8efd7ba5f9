"""Events that callers have logged, and the writer has yet to take."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.accumulators import sparse
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.columns import Coded
from streameval.accumulators.engine import feature_columns
from streameval.accumulators.features import FeatureCodes
from streameval.accumulators.pure.features import TakenColumn
from streameval.accumulators.sparse import ScoreRows
from streameval.evaluators.segment_keys import Key
from streameval.evaluators.tasks import plain
from streameval.logs.body_features import FeatureDicts
from streameval.logs.values.arrays import from_bytes, from_numbers
from streameval.logs.values.features import FeatureColumn, feature_of, read_feature
from streameval.monitor.arrivals import Arrivals
from streameval.monitor.calls.bulk import (
    LabelColumns,
    ModelOutputs,
    PredictionColumns,
    ScoreMatrix,
)
from streameval.monitor.core import Core
from streameval.monitor.store.digests import Digested, id_array
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import ClassCodes, Events
from streameval.pipeline.mistakes import clear_ids_of
from streameval.roles import CHALLENGER_ROLES, NUMBER_ROLES

PREDICTION_FIELDS, LABEL_FIELDS = 7, 4
_AT_ONCE = 1 << 14


class Inbox:
    """The fields of all events lie end to end, so there is nothing for Python's collector to scan.

    A prediction is id, time, segment, score, decision, a dict of any further values by their roles,
    and any features as one tuple: of their names, and then each value. A label is id, time, label,
    and whether that time is only the stamp of its call.
    """

    def __init__(self) -> None:
        self.predictions: list[Any] = []
        self.labels: list[Any] = []
        self.rejected: Counter[str] = Counter()
        self._earlier: list[tuple[list[Any], list[Any], PredictionColumns | LabelColumns]] = []

    @property
    def has_labels(self) -> bool:
        earlier = (labels or isinstance(each, LabelColumns) for _, labels, each in self._earlier)
        return bool(self.labels) or any(earlier)

    def add_columns(self, columns: PredictionColumns | LabelColumns) -> None:
        """Queue the events of a call with arrays, after all that have come."""
        self._earlier.append((self.predictions, self.labels, columns))
        self.predictions, self.labels = [], []

    def arrivals(self, core: Core) -> Arrivals:
        """It leaves the inbox empty."""
        arrivals = Arrivals(counts=self.rejected)
        self.rejected = Counter()
        for columns in self._in_order():
            if isinstance(columns, LabelColumns):
                arrivals.events["labels"].append(_labels(core, columns))
            else:
                arrivals.events["predictions"].append(_predictions(core, columns))
        return arrivals

    def _in_order(self) -> Iterator[PredictionColumns | LabelColumns]:
        earlier, self._earlier = self._earlier, []
        for predictions, labels, columns in earlier:
            yield from _columns_of(predictions, labels)
            yield columns
        yield from _columns_of(self.predictions, self.labels)


def _columns_of(
    predictions: list[Any], labels: list[Any]
) -> Iterator[PredictionColumns | LabelColumns]:
    for taken in _taken(predictions, PREDICTION_FIELDS):
        ids, times, keys, scores, decisions, further, features = taken
        segments = _coded(keys) if keys[0] else None
        model = ModelOutputs(scores, _listed(decisions))
        columns = PredictionColumns(id_array(ids), np.array(times, np.int64), segments, model)
        if any(further):
            _add_further(columns, [row or {} for row in further])
        if any(features):
            columns.features = _feature_columns(features)
        yield columns
    for ids, times, values, stamped in _taken(labels, LABEL_FIELDS):
        listed = Coded(np.arange(len(ids)), values)
        yield LabelColumns(id_array(ids), np.array(times, np.int64), listed, np.array(stamped))


def _taken(fields: list[Any], width: int) -> Iterator[list[list[Any]]]:
    """The columns of a few events at a time, since callers wait while a step holds the GIL."""
    while fields:
        columns = [fields[place : width * _AT_ONCE : width] for place in range(width)]
        del fields[: width * _AT_ONCE]
        yield columns


def _coded(keys: list[Key]) -> Coded:
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return Coded(np.fromiter(map(places.__getitem__, keys), np.intp, len(keys)), list(places))


def _listed(decisions: list[Any]) -> Coded | None:
    if decisions.count(None) == len(decisions):
        return None
    return Coded(np.arange(len(decisions)), decisions)


def _add_further(columns: PredictionColumns, rows: list[dict[str, Any]]) -> None:
    given = set[str]().union(*rows)
    for role, rules in NUMBER_ROLES.items():
        if role in given:
            columns.numbers[role] = np.array([row.get(role, rules.blank) for row in rows])
    if not given.isdisjoint(CHALLENGER_ROLES):
        theirs = {like: [row.get(role) for row in rows] for role, like in CHALLENGER_ROLES.items()}
        columns.challenger = ModelOutputs(theirs["score"], _listed(theirs["prediction"]))


def _feature_columns(rows: list[Any]) -> Mapping[Any, TakenColumn]:
    if (columns := feature_columns(rows)) is not None:
        return dict(zip(rows[0][0], columns, strict=True))
    return FeatureDicts([dict(zip(row[0], row[1:], strict=True)) if row else {} for row in rows])


def _labels(core: Core, columns: LabelColumns) -> Events:
    ids, times, labels, is_stamped = columns
    return Events(
        len(ids),
        ids=core.keys_of(Digested.of(ids)),
        label_times=times,
        labels=_codes(labels, core.board.encoder),
        arrived=np.where(is_stamped, times, NO_TIME) if is_stamped.any() else None,
    )


def _predictions(core: Core, columns: PredictionColumns) -> Events:
    board, size = core.board, len(columns.ids)
    encoder, index = board.encoder, board.encoder.segments
    predictions = replace(
        _outputs(columns.model, encoder, size),
        ids=core.keys_of(Digested.of(columns.ids)),
        times=columns.times,
        numbers=columns.numbers,
        clear_ids=clear_ids_of(columns.ids) if board.spec.examples else None,
    )
    if columns.challenger is not None:
        predictions = replace(predictions, challenger=_outputs(columns.challenger, encoder, size))
    if columns.segments is not None:
        codes, keys = columns.segments.codes, _keys_in(columns.segments)
        numbers = np.array([index.number(key) for key in keys], np.int32)
        predictions = replace(predictions, segments=numbers[codes])
        if (arm := board.spec.arm).columns:
            arms = [not arm.covers(dict(zip(index.by, key, strict=True))) for key in keys]
            predictions = replace(predictions, arms=np.array(arms, np.int8)[codes])
    if board.spec.features:
        predictions = replace(predictions, features=_features(columns, encoder))
    return predictions


def _keys_in(segments: Coded) -> list[Key]:
    keys: Sequence[Any] = segments.names
    return [tuple(map(plain, key)) for key in keys]


def _outputs(model: ModelOutputs, encoder: Encoder, size: int) -> Events:
    if isinstance(model.scores, ScoreMatrix):
        scores: ScoreRows | None = model.scores.values
        if classes := model.scores.classes:
            scores = sparse.renumbered(model.scores.values, encoder.classes.numbers(classes))
    else:
        scores = encoder.scores(model.scores or ())
    return Events(size, scores=scores, decisions=_codes(model.decisions, encoder))


def _codes(column: Coded | None, encoder: Encoder) -> ClassCodes | None:
    if column is None or (codes := encoder.codes(column.names)) is None:
        return None
    return codes.take(column.codes, 0)


def _features(columns: PredictionColumns, encoder: Encoder) -> FeatureCodes | None:
    index, by, size = encoder.features, encoder.segments.by, len(columns.ids)
    if index.takes_all:
        index.numbers(filter(index.wants, columns.features))
    coded: dict[str, FeatureColumn] = {}
    for name in index.watched:
        if name not in by:
            values = columns.features.get(name)
            if isinstance(values, np.ndarray):
                coded[name] = read_feature(from_numbers(values))
            elif isinstance(values, tuple):
                coded[name] = read_feature(from_bytes(*values).view(pa.string()), ".")
            else:
                coded[name] = feature_of(values or [None] * size)
    if (segments := columns.segments) is not None:
        keys = _keys_in(segments)
        for place, name in enumerate(by):
            distinct = feature_of([key[place] for key in keys])
            texts = distinct.texts and distinct.texts.take(from_numbers(segments.codes))
            coded[name] = replace(distinct, codes=distinct.codes[segments.codes], texts=texts)
    return index.matrix(coded, size)
