"""Count the labelled log of a reference or a baseline by the rules of the run's own log."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Literal

from streameval.errors import InputError
from streameval.evaluators.tasks import Task
from streameval.logs.fields import values_of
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
_NEARLY_ALL = 0.99


def board_of_log(
    run: Spec, task: Task, role: Purpose, where: Sequence[str]
) -> tuple[Board, list[str]]:
    """Return the board of the log that the option `role` names, and any remarks on its reading."""
    given = getattr(run.counting, role)
    if (isinstance(given, str) and given == "-") or is_database(given, None):
        raise InputError("it must name a file, not standard input or a database")
    spec, sources = _spec_of(run, task, role, where), expand(given)
    logs = Logs(spec, sources, lambda rejected: None)
    batches = iter(reader := logs.reader(sources, spec.reading))
    first = list(islice(batches, 1))  # after which the reader knows the columns and the classes
    roles = [column.role for column in reader.columns]
    by = spec.reading.by if roles.count("by") == len(spec.reading.by) else ()
    board = Board(
        replace(spec.counting, by=by), spec.task.make(reader.classes), logs.intake.encoder
    )
    count(board, logs.events(b if by else replace(b, segments={}) for b in chain(first, batches)))
    if all(each.size or hasattr(each.frame, "shape") for each in sources):  # so can be read again
        specs = (_spec_of(run, task, role, where, by=by, **each) for each in _by_id(run, board))
        board = next(filter(None, (_joined(each, sources, board) for each in specs)), board)
    if board.counts["pending"] and not board.total.whole.outcomes.n:
        raise InputError(
            "none of its waits is over; fill in its blank labels, or give a longer log"
        )
    remarks = [f"the reading of the {role} {warning}" for warning in logs.skipped(logs.counts)]
    if spec.reading.weight and "weight" not in roles:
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
    optional = (*_OPTIONAL, *([] if spec.reading.confidence else ["prediction"]))
    return replace(
        spec,
        reading=replace(
            spec.reading, optional=optional, need_time="required" if further.get("wait") else "no"
        ),
        counting=replace(spec.counting, keeps_scores=role == "reference"),
    )


def _by_id(run: Spec, rows: Board) -> Iterator[dict[str, Any]]:
    """Yield the run's rules for ids, with its wait and then without, as the log may lack times.

    A log that has nearly all its labels is finished, so none of its rows waits for an assumed one.
    """
    if not run.reading.id:
        return
    is_finished = rows.counts["labelled"] >= _NEARLY_ALL * rows.counts["accepted"]
    rules = {"id": run.reading.id, "missing": None if is_finished else run.counting.missing}
    if run.counting.wait is not None:
        yield rules | {"time": run.reading.time, "wait": run.counting.wait}
    yield rules


def _joined(spec: ReplaySpec, sources: Sequence[LogSource], rows: Board) -> Board | None:
    """Count by id. It is None unless each of the `rows` has an id, which names one prediction."""
    from streameval.replay.join.shuffle import LocalShuffle, join_logs  # few runs need it

    logs = Logs(spec, sources, lambda rejected: None)
    with suppress(InputError), closing(LocalShuffle(spec, logs)) as shuffle:
        board, _ = join_logs(spec, logs, {"predictions": sources}, shuffle)
        if board.counts["accepted"] + board.counts["resent"] == rows.counts["accepted"]:
            return board
    return None
