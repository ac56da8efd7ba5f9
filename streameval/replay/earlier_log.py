"""Count the labelled log of a reference or a baseline by the rules of the run's own log."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Literal

from streameval.errors import InputError
from streameval.evaluators.tasks import Task
from streameval.logs import LogBatch, LogReader
from streameval.logs.fields import texts, values_of
from streameval.logs.reader import has_column
from streameval.logs.settings import LogOptions
from streameval.logs.sources.files import LogSource, expand
from streameval.logs.sources.queries import is_database
from streameval.pipeline.board import Board
from streameval.pipeline.spec import Spec
from streameval.replay.counting import count
from streameval.replay.reading import Logs
from streameval.replay.spec import ReplaySpec, replay_spec
from streameval.roles import MODEL_ROLES, ROLES

Purpose = Literal["reference", "baseline"]

# It has its labels beside its scores, and may lack the other columns.
_OPTIONAL = ("by", "weight", "cluster", "feature")
_UNREAD = ("label_time", "label_id", "in_order", *set(ROLES) - {"label", *MODEL_ROLES, *_OPTIONAL})


def board_of_log(
    run: Spec, task: Task, role: Purpose, where: Sequence[str]
) -> tuple[Board, list[str]]:
    """Return the board of the log that the option `role` names, and any remarks on its reading."""
    given = getattr(run.counting, role)
    if (isinstance(given, str) and given == "-") or is_database(given, None):
        raise InputError("it must name a file, not standard input or a database")
    sources = expand(given)
    has_ids = _has_ids(sources[0], run)
    may_wait = has_ids and run.counting.wait is not None
    spec = _spec_of(run, task, role, where, time=run.reading.time if may_wait else None)
    reading = replace(spec.reading, need_time="optional" if may_wait else "no")
    logs = Logs(spec, sources, lambda rejected: None)
    with closing((reader := logs.reader(sources, reading)).batches()) as batches:
        first = list(islice(batches, 1))  # after which the reader knows the columns and the classes
        roles = [column.role for column in reader.columns]
        by = reading.by if roles.count("by") == len(reading.by) else ()
        if has_ids:
            spec = _spec_of(run, task, role, where, by=by, **_rules_for_ids(run, reader, first))
            board = _joined(spec, logs := Logs(spec, sources, lambda rejected: None), sources)
        else:
            counting = replace(spec.counting, by=by)
            board = Board(counting, spec.task.make(reader.classes), logs.intake.encoder)
            rows = (batch if by else replace(batch, segments={}) for batch in chain(first, batches))
            count(board, logs.events(rows))
            reader.review()
    remarks = [f"the reading of the {role} {warning}" for warning in logs.skipped(logs.counts)]
    if reading.weight and "weight" not in roles:
        remarks.append(f"the {role} has no column of weights, so each of its rows counts once")
    return board, remarks


def _spec_of(
    run: Spec, task: Task, role: Purpose, where: Sequence[str], **further: Any
) -> ReplaySpec:
    options = {k: v for k, v in values_of(LogOptions, run.reading).items() if k not in _UNREAD}
    del options["feature" if role == "baseline" else "cluster"]
    spec = replay_spec(
        getattr(run.counting, role),
        **options | further,
        positive=task.settings.get("positive"),
        threshold=task.threshold if role == "baseline" else None,
        classes=run.reading.classes,
        trust=task.trust,
        max_bins=task.max_bins,
        exact=task.max_bins is None,
        max_segments=run.counting.max_segments,
        where=where,
    )
    optional = (*_OPTIONAL, "time", *([] if spec.reading.confidence else ["prediction"]))
    return replace(
        spec,
        reading=replace(
            spec.reading, optional=optional, need_time="required" if further.get("wait") else "no"
        ),
        counting=replace(spec.counting, keeps_scores=role == "reference"),
    )


def _has_ids(source: LogSource, run: Spec) -> bool:
    """A pipe or a stream of batches cannot be looked at first, and counts row by row."""
    can_be_read_again = bool(source.size) or hasattr(source.frame, "shape")
    names = texts(run.reading.id) if can_be_read_again else ()
    return bool(names) and all(has_column(source, name) for name in names)


def _rules_for_ids(run: Spec, reader: LogReader, first: Sequence[LogBatch]) -> dict[str, Any]:
    """A log that has all its labels is finished, so none of its rows waits for an assumed one."""
    rules: dict[str, Any] = {"id": run.reading.id}
    if any(column.role == "time" for column in reader.columns):
        rules |= {"time": run.reading.time, "wait": run.counting.wait}
    if not all(batch.labelled.all() for batch in first):
        rules["missing"] = run.counting.missing
    return rules


def _joined(spec: ReplaySpec, logs: Logs, sources: Sequence[LogSource]) -> Board:
    from streameval.replay.join.shuffle import LocalShuffle, join_logs  # few runs need it

    with closing(LocalShuffle(spec, logs)) as shuffle:
        return join_logs(spec, logs, {"predictions": sources}, shuffle)[0]
