"""The caps on classes that a monitor learns from its callers.

Every segment of every scope holds a sketch for each class, so a few kilobytes of new names could
otherwise hold the writer for minutes.
"""

from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from streameval.accumulators.columns import Coded
from streameval.errors import option
from streameval.evaluators.segment_keys import SegmentKeys
from streameval.logs import LogBatch
from streameval.pipeline.board import Board
from streameval.pipeline.classes import new_classes
from streameval.pipeline.intake import Intake
from streameval.pipeline.outputs import KeepRejected
from streameval.pipeline.spec import Spec

MAX_UNDECLARED = 200
MAX_CLASS_SEGMENTS = 2_000  # classes times segments


class CappedIntake(Intake):
    """For requests. Unless the classes are declared, a row that would pass a cap is a bad one.

    `callers` is the lock of any other threads that admit classes.
    """

    def __init__(
        self, spec: Spec, board: Board, keep: KeepRejected, callers: AbstractContextManager[object]
    ) -> None:
        spec = replace(spec, reading=replace(spec.reading, on_error="skip"))
        super().__init__(spec, board.encoder, keep, is_live=True)
        self._is_open, self._callers = not board.task.classes, callers

    def admit_classes(self, batch: LogBatch) -> LogBatch:
        with self._callers:
            if self._is_open:
                batch = self._within_caps(self.encoder.classes.with_known_types(batch))
            return super().admit_classes(batch)

    def _within_caps(self, batch: LogBatch) -> LogBatch:
        classes, segments = self.encoder.classes, max(len(self.encoder.segments.keys), 1)
        most = min(MAX_UNDECLARED, MAX_CLASS_SEGMENTS // segments)
        batch = classes.limited(batch, max(most, len(classes.constraints.classes)), _why_no_room)
        return self._with_few_segments(batch) if batch.segments and len(batch) else batch

    def _with_few_segments(self, batch: LogBatch) -> LogBatch:
        index = self.encoder.segments
        known = self.encoder.classes.constraints.classes.union(batch.classes)
        most = MAX_CLASS_SEGMENTS // max(len(known) + len(new_classes(batch, known)), 1)
        if most >= index.max_segments:  # the rest are pooled
            return batch
        columns = {name: Coded(each.codes, each.names) for name, each in batch.segments.items()}
        codes, keys = SegmentKeys(columns).of_batch(columns, len(batch))
        new = [code for code, key in enumerate(keys) if index.known(key) is None]
        rows = np.flatnonzero(np.isin(codes, new[max(most - len(index.keys), 0) :])).tolist()
        reason = _why_no_room(known)
        return batch.without({row: (reason, ", ".join(map(str, keys[codes[row]]))) for row in rows})


def _why_no_room(classes: object) -> str:
    return (
        f"without {option('classes')} there may be {MAX_UNDECLARED} classes, and "
        f"{MAX_CLASS_SEGMENTS:,} classes times segments, which leaves no room for"
    )
