"""Events that callers have logged, and the writer has yet to take."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streameval.evaluators.segment_keys import Key
from streameval.evaluators.tasks import plain
from streameval.monitor.core import Arrivals
from streameval.monitor.store.digests import digests
from streameval.pipeline.board import Board
from streameval.pipeline.events import Events
from streameval.pipeline.mistakes import clear_ids

PREDICTION_FIELDS, LABEL_FIELDS = 7, 3
_AT_ONCE = 1 << 14


class Inbox:
    """The fields of all events lie end to end, so there is nothing for Python's collector to scan.

    A prediction is id, time, segment, score, decision, weight, and any challenger's score and
    decision. A label is id, time and label.
    """

    def __init__(self) -> None:
        self.predictions: list[Any] = []
        self.labels: list[Any] = []
        self.keys: dict[Key, Key] = {}  # each once, or their number would set off the collector
        self.rejected: Counter[str] = Counter()

    def arrivals(self, board: Board) -> Arrivals:
        """It leaves the inbox empty."""
        arrivals = Arrivals(counts=self.rejected)
        self.keys, self.rejected = {}, Counter()
        for columns in _taken(self.predictions, PREDICTION_FIELDS):
            arrivals.events["predictions"].append(_predictions(board, columns))
        for ids, times, values in _taken(self.labels, LABEL_FIELDS):
            dates, codes = np.array(times, np.int64), board.encoder.codes(values)
            labels = Events(len(ids), ids=digests(ids), label_times=dates, labels=codes)
            arrivals.events["labels"].append(labels)
        return arrivals


def _taken(fields: list[Any], width: int) -> Iterator[list[list[Any]]]:
    """The columns of a few events at a time, since callers wait while a step holds the GIL."""
    while fields:
        columns = [fields[place : width * _AT_ONCE : width] for place in range(width)]
        del fields[: width * _AT_ONCE]
        yield columns


def _predictions(board: Board, columns: list[list[Any]]) -> Events:
    ids, times, keys, scores, decisions, weights, challengers = columns
    encoder, index = board.encoder, board.encoder.segments
    numbers = {key: index.number(tuple(map(plain, key))) for key in dict.fromkeys(keys) if key}
    predictions = Events(
        len(ids),
        ids=digests(ids),
        times=np.array(times, np.int64),
        weights=None if weights.count(1.0) == len(weights) else np.array(weights),
        segments=np.array(list(map(numbers.get, keys)), np.int32) if numbers else None,
        scores=encoder.scores(scores),
        decisions=encoder.codes(decisions),
        clear_ids=clear_ids(ids) if board.spec.examples else None,
    )
    if (arm := board.spec.arm).columns:
        arms = {key: not arm.covers(dict(zip(index.by, key, strict=True))) for key in numbers}
        predictions = replace(predictions, arms=np.array([arms[key] for key in keys], np.int8))
    if not any(challengers):
        return predictions
    scores, decisions = ([each and each[at] for each in challengers] for at in (0, 1))
    return replace(
        predictions,
        challenger_scores=encoder.scores(scores),
        challenger_decisions=encoder.codes(decisions),
    )
