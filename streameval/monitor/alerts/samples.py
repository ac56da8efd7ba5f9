"""The events of a commit as samples, with what several rules need of them worked out once."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.state import Batch
from streameval.metrics.outcomes import Samples
from streameval.monitor.alerts.spans import OrderKeys, keys_of
from streameval.pipeline.board import Board
from streameval.pipeline.board.eras import by_era
from streameval.pipeline.events import ABSENT, Events

_MOST_CHANCES = 750_000  # at a time; a reference gives each class one


class AlikeEvents:
    """Events that are `alike`, under today's settings."""

    def __init__(self, events: Events, board: Board) -> None:
        self.events, self._board = events, board

    @cached_property
    def places(self) -> Ints:
        places = self.events.places
        return np.zeros(len(self.events), np.int64) if places is None else places

    @cached_property
    def keys(self) -> OrderKeys:
        return keys_of(self.events.dates, self.places)

    @cached_property
    def weights(self) -> Floats:
        weights = self.events.weights
        return np.ones(len(self.events)) if weights is None else weights

    @cached_property
    def samples(self) -> Samples:
        """Mind those without a label."""
        board = self._board
        return self._samples(board.encoder.batch(self.events, board.task))

    @cached_property
    def estimated(self) -> Samples:
        """The same, with their chances by the reference."""
        board, samples = self._board, self.samples
        if (reference := board.spec.loaded_reference) is not None:
            index = board.encoder.segments
            samples.chances = reference.chances(samples.batch, self.events.segments, index)
        return samples

    @cached_property
    def assumed(self) -> Samples:
        """The same, each with the label that is assumed if none comes."""
        board, batch = self._board, self.samples.batch
        label = board.spec.missing_label(board.task, map(str, board.encoder.classes))
        if board.task.name == "multiclass":
            label = batch.names.index(label) if label in batch.names else ABSENT
        return self._samples(replace(batch, truths=np.full_like(batch.truths, label)))

    def _samples(self, batch: Batch) -> Samples:
        task = self._board.task
        return Samples(batch, task.threshold, task.classes if task.name == "multilabel" else ())


def parts_of(events: Events, board: Board) -> Iterator[AlikeEvents]:
    size = max(len(events), 1)
    if board.spec.reference is not None:
        size = 1 + _MOST_CHANCES // max(len(board.encoder.classes), 1)
    for revised, _ in by_era(events, board.eras):
        for start in range(0, len(revised), size):
            for alike in revised[start : start + size].alike():
                yield AlikeEvents(alike, board)
