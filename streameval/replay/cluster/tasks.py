"""What runs on a worker. Dask may run a task twice, so none changes its arguments."""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import TypeVar

import pyarrow as pa

from streameval.errors import Caller, InputError, StreamEvalError, called_from, listed, option
from streameval.evaluators.segment_keys import OVERFLOW
from streameval.evaluators.tasks import Task
from streameval.logs import LogReader, Rejection
from streameval.logs.sources.files import LogSource
from streameval.pipeline.board import Board
from streameval.pipeline.encoding import Encoder
from streameval.replay.counting import count
from streameval.replay.join.runs import SpillSummary
from streameval.replay.reading import Logs
from streameval.replay.spec import ReplaySpec

T = TypeVar("T")

RELEASE = "streameval:__version__"
"""For `resolve_name`, which even a member of the cluster that lacks streameval can run."""

Scored = Board | InputError
"""A fault is a value, so that the first in the log is told and not the first to be found."""


@dataclass
class Account:
    """How the reading of a part went, up to its `fault` if it has one. A join takes a `summary`."""

    reader: LogReader
    logs: Logs
    rejected: list[Rejection]
    fault: InputError | None = None
    summary: SpillSummary | None = None


@contextmanager
def reading(
    spec: ReplaySpec, source: LogSource, opening: LogReader, encoder: Encoder | None = None
) -> Iterator[Account]:
    """Of a part that follows the `opening` of its log. A fault goes into the account."""
    rejected: list[Rejection] = []
    keep = partial(_keep, rejected, None if spec.outputs.rejects is not None else 1)
    account = Account(opening.continued(source), Logs(spec, [source], keep, encoder), rejected)
    try:
        yield account
    except InputError as fault:
        account.fault = fault


def _keep(rejected: list[Rejection], most: int | None, more: Sequence[Rejection]) -> None:
    rejected.extend(more)
    if most is not None:
        del rejected[most:]


@dataclass(frozen=True)
class Assignment:
    """What all the tasks of a run share."""

    spec: ReplaySpec
    task: Task

    def score(self, source: LogSource, opening: LogReader) -> tuple[Account, Scored]:
        with reading(self.spec, source, opening) as account:
            board = Board(self.spec.counting, self.task, account.logs.intake.encoder)
            count(board, account.logs.events(account.reader.batches()))
            _refuse_overflow(board)
        return account, account.fault or board

    def merge(self, *parts: Scored) -> Scored:
        """One board for neighbouring parts."""
        board = Board(self.spec.counting, self.task)
        try:
            for part in parts:
                if isinstance(part, InputError):
                    return part
                board.absorb(part)
            if not self.spec.counting.holds_ids:  # a join numbers the segments before it counts
                _refuse_overflow(board)
        except InputError as fault:
            return fault
        return board


def for_caller(caller: Caller, function: Callable[..., T], *arguments: object) -> T:
    with called_from(caller):
        return function(*arguments)


def on_file(version: str, function: Callable[..., T], source: LogSource, *more: object) -> T:
    """``function(source, *more)``, if this worker has the driver's release and sees its file."""
    worker = f"a worker on {socket.gethostname()}"
    check_release(worker, resolve_name(RELEASE), version)  # it may have joined during the run
    try:
        with source.open() as file:
            size = file.seek(0, os.SEEK_END)
    except (OSError, pa.ArrowException) as error:
        reason = source.without_secrets(str(getattr(error, "strerror", None) or error))
        raise InputError(
            f"{worker} cannot read {source.name}: {reason}; "
            "every worker must see the logs under the same path or URL"
        ) from None
    if size != source.size:
        raise InputError(
            f"{source.name} has {source.size:,} bytes here, but {size:,} for {worker}; "
            "it is another file there, or is still being written"
        )
    return function(source, *more)


def check_release(member: str, found: object, wanted: str) -> None:
    """`found` is a version, or the error of trying to import streameval."""
    if found != wanted:
        has = f"has streameval {found}" if isinstance(found, str) else "cannot import streameval"
        raise StreamEvalError(f"{member} {has}; install streameval=={wanted} there")


def _refuse_overflow(board: Board) -> None:
    if OVERFLOW in board.total.numbers or any(
        OVERFLOW in p.numbers for p in board.periods.values()
    ):
        raise InputError(
            f"there are more than {board.spec.max_segments:,} segments of {listed(board.spec.by)}, "
            "and which of them overflow depends on the order of the rows; "
            f"raise {option('max_segments')}, or replay in one process"
        )
