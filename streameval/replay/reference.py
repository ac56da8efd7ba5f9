"""From whatever was given as the reference to a `Reference`."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from streameval.errors import InputError, listed, option
from streameval.evaluators import savefile
from streameval.evaluators.filters import Filter
from streameval.evaluators.loading import load
from streameval.evaluators.reference import Reference, refuse_multilabel
from streameval.evaluators.storable import Storable
from streameval.evaluators.tasks import Task
from streameval.logs.settings import LogOptions
from streameval.logs.sources.files import expand
from streameval.logs.sources.queries import is_database
from streameval.pipeline.board import Board
from streameval.pipeline.board.states import Scores
from streameval.pipeline.selection import Selection
from streameval.pipeline.spec import LogSpec, Spec
from streameval.replay.counting import count
from streameval.replay.reading import Logs
from streameval.replay.spec import ReplaySpec

# A reference has its labels beside its scores, and needs no times.
_UNREAD = (
    "time",
    "id",
    "label_time",
    "label_id",
    "in_order",
    "challenger",
    "challenger_prediction",
)


def reference_of(spec: Spec, task: Task) -> Reference:
    """That of a spec which has one, checked against the task."""
    refuse_multilabel(task.name)
    given, path = spec.reference, spec.reference_path
    where = spec.where if isinstance(spec, Selection) else ()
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
        if run.reference_path and Path(run.reference_path).is_fifo():
            raise
    return _unfiltered(_of_log(run, task), where)


def _unfiltered(reference: Reference, where: Sequence[str]) -> Reference:
    remark = (
        f"the reference has no samples of both classes where {listed(where)}, so all of it is "
        "used, and what looks like drift may be a standing difference"
    )
    return reference.changed(remarks=[*reference.remarks, remark])


def _of_log(run: Spec, task: Task, where: Sequence[str] = ()) -> Reference:
    board, remarks = board_of_log(run, task, "reference", where, reference=True)
    return Reference.of(board.totals(), board.totals(Scores.name), run.reference_path, remarks)


def board_of_log(
    run: Spec, task: Task, role: str, where: Sequence[str], **further: object
) -> tuple[Board, list[str]]:
    """Of the labelled log that the option `role` names, read as the run's own; and any remarks."""
    given = getattr(run, role)
    if (isinstance(given, str) and given == "-") or is_database(given, None):
        raise InputError("it must name a file, not standard input or a database")
    options: dict[str, Any] = {
        field.name: getattr(run, field.name)
        for field in fields(LogOptions)
        if field.name not in _UNREAD
    }
    if isinstance(run, LogSpec):
        options |= {"classes": run.classes, "max_bins": run.max_bins, "exact": run.exact}
    else:
        options |= {"task": task.name, "classes": task.classes}
    positive = task.settings.get("positive")
    options |= {"positive": positive, "max_segments": run.max_segments, "where": where}
    spec = ReplaySpec(given, **options)
    sources = expand(spec.logs)
    logs = Logs(spec, sources, lambda rejected: None)
    optional = ("by", "weight") if spec.confidence else ("by", "weight", "prediction")
    reader = logs.reader(sources, replace(spec.reading, optional=optional))
    batches = iter(reader)
    first = list(islice(batches, 1))  # after which the reader knows the columns and the classes
    by = spec.by if sum(column.role == "by" for column in reader.columns) == len(spec.by) else ()
    spec = replace(spec, **cast(dict[str, Any], further), by=by)
    board = Board(spec, spec.make_task(reader.classes), logs.intake.encoder)
    count(board, logs.events(b if by else replace(b, segments={}) for b in chain(first, batches)))
    remarks = [f"the reading of the {role} {warning}" for warning in logs.skipped(logs.counts)]
    if spec.weight and not any(column.role == "weight" for column in reader.columns):
        remarks.append(f"the {role} has no column of weights, so each of its rows counts once")
    return board, remarks
