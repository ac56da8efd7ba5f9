"""Events that callers have logged, and the writer has yet to take."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.features import FeatureCodes
from streameval.evaluators.segment_keys import Key
from streameval.evaluators.tasks import plain
from streameval.logs.body_features import columns_in, keys_in
from streameval.logs.values.arrays import from_bytes
from streameval.logs.values.features import feature_of
from streameval.monitor.core import Arrivals, Core
from streameval.monitor.store.digests import Digested
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Events
from streameval.pipeline.mistakes import clear_ids
from streameval.roles import CHALLENGER_ROLES, NUMBER_ROLES

PREDICTION_FIELDS, LABEL_FIELDS = 6, 4
_AT_ONCE = 1 << 14


class Inbox:
    """The fields of all events lie end to end, so there is nothing for Python's collector to scan.

    A prediction is id, time, segment, score, decision, and a dict of any further values by their
    roles. A label is id, time, label, and whether that time is only the stamp of its call.
    """

    def __init__(self) -> None:
        self.predictions: list[Any] = []
        self.labels: list[Any] = []
        self.keys: dict[Key, Key] = {}  # each once, or their number would set off the collector
        self.rejected: Counter[str] = Counter()

    def arrivals(self, core: Core) -> Arrivals:
        """It leaves the inbox empty."""
        arrivals, board = Arrivals(counts=self.rejected), core.board
        self.keys, self.rejected = {}, Counter()
        for columns in _taken(self.predictions, PREDICTION_FIELDS):
            arrivals.events["predictions"].append(_predictions(core, columns))
        for ids, times, values, stamped in _taken(self.labels, LABEL_FIELDS):
            dates, codes = np.array(times, np.int64), board.encoder.codes(values)
            labels = Events(len(ids), ids=_keys(core, ids), label_times=dates, labels=codes)
            if any(stamped):
                labels = replace(labels, arrived=np.where(stamped, dates, NO_TIME))
            arrivals.events["labels"].append(labels)
        return arrivals


def _taken(fields: list[Any], width: int) -> Iterator[list[list[Any]]]:
    """The columns of a few events at a time, since callers wait while a step holds the GIL."""
    while fields:
        columns = [fields[place : width * _AT_ONCE : width] for place in range(width)]
        del fields[: width * _AT_ONCE]
        yield columns


def _keys(core: Core, ids: list[bytes]) -> NDArray[np.void]:
    offsets = np.append(0, np.cumsum(np.fromiter(map(len, ids), np.intp, len(ids))))
    return core.keys_of(Digested.of(from_bytes(b"".join(ids), offsets).view(pa.string())))


def _predictions(core: Core, columns: list[list[Any]]) -> Events:
    board = core.board
    ids, times, keys, scores, decisions, further = columns
    encoder, index = board.encoder, board.encoder.segments
    numbers = {key: index.number(tuple(map(plain, key))) for key in dict.fromkeys(keys) if key}
    predictions = Events(
        len(ids),
        ids=_keys(core, ids),
        times=np.array(times, np.int64),
        segments=np.array(list(map(numbers.get, keys)), np.int32) if numbers else None,
        scores=encoder.scores(scores),
        decisions=encoder.codes(decisions),
        clear_ids=clear_ids(ids) if board.spec.examples else None,
    )
    if (arm := board.spec.arm).columns:
        arms = {key: not arm.covers(dict(zip(index.by, key, strict=True))) for key in numbers}
        predictions = replace(predictions, arms=np.array([arms[key] for key in keys], np.int8))
    if board.spec.features:
        predictions = replace(predictions, features=_features(further, keys, encoder))
    return _with_further(predictions, further, encoder) if any(further) else predictions


def _features(
    further: list[dict[str, Any] | None], keys: list[Key], encoder: Encoder
) -> FeatureCodes | None:
    index, none = encoder.features, dict[str, object]()
    rows = [row.pop("feature", none) if row else none for row in further]
    if index.takes_all and not all(map(set(index.watched).issuperset, rows)):
        index.numbers(filter(index.wants, keys_in(rows)))
    by = encoder.segments.by
    columns = columns_in(rows, (name for name in index.watched if name not in by))
    for place, name in enumerate(by):
        columns[name] = feature_of([plain(key[place]) for key in keys])
    return index.matrix(columns, len(rows))


def _with_further(events: Events, rows: list[dict[str, Any] | None], encoder: Encoder) -> Events:
    values = [row or {} for row in rows]
    given = set[str]().union(*values)
    numbers = {
        role: np.array([row.get(role, rules.blank) for row in values])
        for role, rules in NUMBER_ROLES.items()
        if role in given
    }
    if given.isdisjoint(CHALLENGER_ROLES):
        return replace(events, numbers=numbers)
    theirs = {like: [row.get(role) for row in values] for role, like in CHALLENGER_ROLES.items()}
    scores, decisions = encoder.scores(theirs["score"]), encoder.codes(theirs["prediction"])
    challenger = Events(len(events), scores=scores, decisions=decisions)
    return replace(events, numbers=numbers, challenger=challenger)
