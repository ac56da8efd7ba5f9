"""From whatever was given as the reference to a `Reference`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from streameval.errors import InputError, listed, option
from streameval.evaluators import savefile
from streameval.evaluators.filters import Filter
from streameval.evaluators.loading import load
from streameval.evaluators.reference import USED_WHOLE, Reference, refuse_multilabel
from streameval.evaluators.storable import Storable
from streameval.evaluators.tasks import Task
from streameval.logs.fields import values_of
from streameval.logs.settings import LogOptions
from streameval.logs.sources.files import expand
from streameval.logs.sources.queries import is_database
from streameval.pipeline.board import Board
from streameval.pipeline.board.states import Scores
from streameval.pipeline.feature_drift import reference_rows
from streameval.pipeline.spec import Spec
from streameval.replay.counting import count
from streameval.replay.reading import Logs
from streameval.replay.spec import replay_spec
from streameval.roles import MODEL_ROLES, ROLES

# A reference has its labels beside its scores, and needs no times.
_READ = ("label", *MODEL_ROLES, "weight", "by", "feature")
_UNREAD = ("label_time", "label_id", "in_order", *(role for role in ROLES if role not in _READ))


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
    return reference.changed(features=reference_rows(board))


def board_of_log(
    run: Spec, task: Task, role: Literal["reference", "baseline"], where: Sequence[str]
) -> tuple[Board, list[str]]:
    """Of the labelled log that the option `role` names, read as the run's own; and any remarks."""
    given = getattr(run.counting, role)
    if (isinstance(given, str) and given == "-") or is_database(given, None):
        raise InputError("it must name a file, not standard input or a database")
    options = values_of(LogOptions, run.reading)
    if role == "baseline":
        del options["feature"]
    spec = replay_spec(
        given,
        **{name: value for name, value in options.items() if name not in _UNREAD},
        positive=task.settings.get("positive"),
        threshold=task.threshold if role == "baseline" else None,
        classes=run.reading.classes,
        trust=task.trust,
        max_bins=task.max_bins,
        exact=task.max_bins is None,
        max_segments=run.counting.max_segments,
        where=where,
    )
    sources, reading = expand(given), spec.reading
    logs = Logs(spec, sources, lambda rejected: None)
    optional = ("by", "weight", "feature", *([] if reading.confidence else ["prediction"]))
    if reading.need_time == "incidental":
        reading = replace(reading, need_time="no")
    reader = logs.reader(sources, replace(reading, optional=optional))
    batches = iter(reader)
    first = list(islice(batches, 1))  # after which the reader knows the columns and the classes
    by = reading.by if sum(each.role == "by" for each in reader.columns) == len(reading.by) else ()
    counting = replace(spec.counting, by=by, keeps_scores=role == "reference")
    board = Board(counting, spec.task.make(reader.classes), logs.intake.encoder)
    count(board, logs.events(b if by else replace(b, segments={}) for b in chain(first, batches)))
    remarks = [f"the reading of the {role} {warning}" for warning in logs.skipped(logs.counts)]
    if reading.weight and not any(column.role == "weight" for column in reader.columns):
        remarks.append(f"the {role} has no column of weights, so each of its rows counts once")
    return board, remarks
