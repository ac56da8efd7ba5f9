"""The caps on classes that a monitor learns from its callers.

Every segment of every scope holds a sketch for each class, so a few kilobytes of new names could
otherwise hold the writer for minutes.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.columns import Coded
from streameval.errors import option
from streameval.evaluators.segment_keys import SegmentKeys
from streameval.logs import LogBatch
from streameval.pipeline.board import Board
from streameval.pipeline.intake import Intake, first_rows, without
from streameval.pipeline.outputs import KeepRejected
from streameval.pipeline.spec import LogSpec

MAX_UNDECLARED = 200
MAX_CLASS_SEGMENTS = 2_000  # classes times segments


class CappedIntake(Intake):
    """For requests. Unless the classes are declared, a row that would pass a cap is a bad one."""

    def __init__(self, spec: LogSpec, board: Board, keep: KeepRejected) -> None:
        super().__init__(replace(spec, on_error="skip"), board.encoder, keep, is_live=True)
        self._is_open = not board.task.classes

    def with_fitting_classes(self, batch: LogBatch) -> LogBatch:
        if self._is_open:
            known, segments = self.encoder.constraints.classes, len(self.encoder.segments.keys)
            most = max(min(MAX_UNDECLARED, MAX_CLASS_SEGMENTS // max(segments, 1)), len(known))
            batch = _with_few_labels(_with_few_scores(batch, known, most), known, most)
            batch = _with_few_challengers(batch, known, most)
            if batch.segments and len(batch):
                batch = self._with_few_segments(batch)
        return super().with_fitting_classes(batch) if len(batch) else batch

    def _with_few_segments(self, batch: LogBatch) -> LogBatch:
        index, known = self.encoder.segments, self.encoder.constraints.classes | {*batch.classes}
        most = MAX_CLASS_SEGMENTS // max(
            len(known) + len(first_rows(batch.class_columns, known)), 1
        )
        if most >= index.max_segments:  # the rest are pooled
            return batch
        columns = {name: Coded(each.codes, each.names) for name, each in batch.segments.items()}
        codes, keys = SegmentKeys(columns).of_batch(columns, len(batch))
        new = [code for code, key in enumerate(keys) if index.known(key) is None]
        rows = np.flatnonzero(np.isin(codes, new[max(most - len(index.keys), 0) :])).tolist()
        return _refusing(batch, ((row, ", ".join(map(str, keys[codes[row]]))) for row in rows))


def _with_few_scores(batch: LogBatch, known: frozenset[Hashable], most: int) -> LogBatch:
    """If the new classes do not all fit, none is taken, nor any row that gives one a score."""
    if batch.scores is None or len(known | {*batch.classes}) <= most:
        return batch
    is_new = np.array([name not in known for name in batch.classes])
    given = sparse.as_sparse(batch.scores)
    rows, places, values = given.rows, given.places, given.values
    kept = ~is_new[places]
    # A row that names no known class would be left without scores.
    faulty = ~kept & ((values != 0) | ~np.isin(rows, rows[kept]))
    culprits = dict(zip(rows[faulty][::-1].tolist(), places[faulty][::-1].tolist(), strict=True))
    classes = tuple(name for name in batch.classes if name in known)
    places = (np.cumsum(~is_new) - 1)[places[kept]]
    scores = sparse.compact(rows[kept], places, values[kept], (len(batch), len(classes)))
    rest = replace(batch, scores=scores, classes=classes)
    return _refusing(rest, ((row, batch.classes[place]) for row, place in culprits.items()))


def _with_few_challengers(batch: LogBatch, known: frozenset[Hashable], most: int) -> LogBatch:
    """As for the first model's scores, but every row with a challenger is refused."""
    known |= {*batch.classes}
    known |= first_rows(batch.class_columns, known).keys()
    if batch.challenger is None or len(known | {*batch.challenger.classes}) <= most:
        return batch
    culprit = next(name for name in batch.challenger.classes if name not in known)
    rows = np.flatnonzero(batch.challenger.given).tolist()
    return _refusing(replace(batch, challenger=None), ((row, culprit) for row in rows))


def _with_few_labels(batch: LogBatch, known: frozenset[Hashable], most: int) -> LogBatch:
    """Those that come first are taken."""
    known |= {*batch.classes}
    surplus = set(list(first_rows(batch.class_columns, known))[most - len(known) :])
    faults: list[tuple[int, object]] = []
    for column in batch.class_columns if surplus else ():
        rows = np.flatnonzero(np.array([name in surplus for name in column.names])[column.codes])
        faults += [(row, column.names[column.codes[row]]) for row in rows.tolist()]
    return _refusing(batch, faults)


def _refusing(batch: LogBatch, faults: Iterable[tuple[int, object]]) -> LogBatch:
    reason = (
        f"without {option('classes')} there may be {MAX_UNDECLARED} classes, and "
        f"{MAX_CLASS_SEGMENTS:,} classes times segments, which leaves no room for"
    )
    return without(batch, {row: (reason, str(value)) for row, value in faults})
