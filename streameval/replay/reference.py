"""From whatever was given as the reference to a `Reference`."""

import os
from collections.abc import Sequence
from pathlib import Path

from streameval.errors import InputError, listed, option
from streameval.evaluators import savefile
from streameval.evaluators.filters import Filter
from streameval.evaluators.loading import load
from streameval.evaluators.reference import USED_WHOLE, Reference, refuse_multilabel
from streameval.evaluators.storable import Storable
from streameval.evaluators.tasks import Task
from streameval.pipeline.board.states import Scores
from streameval.pipeline.cautions import of_board
from streameval.pipeline.feature_drift import reference_rows
from streameval.pipeline.spec import Spec
from streameval.replay.earlier_log import board_of_log

_REPORTED = ("one_sided", "only_misses")  # cautions on labels that depend on the truth


def reference_of(spec: Spec, task: Task) -> Reference:
    """That of a spec which has one, checked against the task."""
    refuse_multilabel(task.name)
    given, path = spec.counting.reference, spec.counting.reference_path
    where = spec.counting.where
    try:
        if isinstance(given, Reference):
            reference = given
        elif isinstance(given, Storable):
            reference = _matching(Reference.of(given), where)
        elif path is not None and is_saved(path):
            reference = _matching(Reference.of(load(path), source=path), where)
        else:
            reference = _of_matching_rows(spec, task, where)
        reference.check(task.name, task.settings.get("positive"), task.classes)
    except InputError as error:
        raise InputError(f"{option('reference', path).rstrip('=')}: {error}") from None
    return reference


def is_saved(path: str) -> bool:
    if not os.access(path, os.R_OK) or not Path(path).is_file():  # a pipe is read only once
        return False
    with Path(path).open("rb") as file:
        return file.read(len(savefile.MAGIC)) == savefile.MAGIC


def _matching(reference: Reference, where: Sequence[str]) -> Reference:
    """Some of the predictions may always have differed from the rest, so like meets like."""
    if not where:
        return reference
    part = reference.only(Filter.parse(where))
    try:
        return part.changed(whole=part.segments.pooled())
    except InputError:
        return _unfiltered(reference, where)


def _of_matching_rows(run: Spec, task: Task, where: Sequence[str]) -> Reference:
    if not where:
        return _of_log(run, task)
    try:
        return _of_log(run, task, where)
    except InputError:  # a fault that is not the filter's comes up again
        if run.counting.reference_path and Path(run.counting.reference_path).is_fifo():
            raise
    return _unfiltered(_of_log(run, task), where)


def _unfiltered(reference: Reference, where: Sequence[str]) -> Reference:
    remark = f"the reference has no samples of both classes where {listed(where)}, {USED_WHOLE}"
    return reference.changed(remarks=[*reference.remarks, remark])


def _of_log(run: Spec, task: Task, where: Sequence[str] = ()) -> Reference:
    board, remarks = board_of_log(run, task, "reference", where)
    totals = board.totals(), board.totals(Scores.name)
    reference = Reference.of(*totals, run.counting.reference_path, remarks)
    for kind, words in of_board(board, board.total).items():
        if kind in _REPORTED:
            raise InputError(f"fill in its blank labels, as the others are no fair sample: {words}")
    return reference.changed(features=reference_rows(board))
