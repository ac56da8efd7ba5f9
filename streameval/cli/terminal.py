"""What reaches the user: the report on standard output, and all else on standard error."""

import io
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import TextIO

import typer

from streameval.cli.flags import Formats
from streameval.errors import StreamEvalError, called_from
from streameval.replay.result import ReplayResult
from streameval.replay.spec import Progress
from streameval.reports import spreadsheet
from streameval.reports.cautions import as_note
from streameval.reports.json_text import json_pieces
from streameval.reports.report import Report
from streameval.reports.text import printable

GATE_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def tell(kind: str, message: str) -> None:
    with suppress(OSError):
        _write(sys.stderr, [f"{kind}: {printable(message)}\n"])  # whole, as threads share it


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with a message in place of a traceback, for any fault that is not streameval's own."""
    try:
        with called_from("command"):
            yield
    except StreamEvalError as error:
        tell("error", str(error))
    except OSError as error:
        tell("error", ": ".join(map(str, filter(None, [error.filename, error.strerror or error]))))
    except MemoryError:
        tell("error", "out of memory")
    else:
        return
    raise typer.Exit(BAD_INPUT)


def finish(result: ReplayResult, form: Formats) -> None:
    """Print a result, and fail if a gate did."""
    report = result.report()
    if form is Formats.TEXT and _is_terminal(sys.stdout) and _is_terminal(sys.stderr):
        repeated = set(map(as_note, result.warnings))  # a reader would see these twice
        report = replace(report, notes=[note for note in report.notes if note not in repeated])
    if form is Formats.CSV and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # an escape would change the data
    _write(sys.stdout, rendered(report, form))
    for warning in result.warnings:
        tell("warning", warning)
    for failure in result.failures:
        tell("failed", failure)
    if result.failures:
        raise typer.Exit(GATE_FAILED)


def rendered(report: Report, form: Formats) -> Iterable[str]:
    """Return the text in pieces."""
    if form is Formats.CSV:
        return [spreadsheet.render(report)]
    if form is not Formats.JSON:
        return [f"{report}\n"]
    if _is_terminal(sys.stdout):
        return [json.dumps(report.to_dict(), indent=2), "\n"]
    return chain(json_pieces(report, json.JSONEncoder(check_circular=False)), "\n")


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A bar on a terminal, which leaves no trace; elsewhere nothing."""
    if not _is_terminal(sys.stderr):
        yield None
        return
    from rich import progress
    from rich.console import Console

    parts = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[rows]:,} rows"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*parts, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None, rows=0)
        # The clock would stop at 100%, while a join or a long report is still to come.
        yield lambda rows, share: bar.update(
            task, rows=rows, total=share and 1.0, completed=min(share or 0.0, 0.99)
        )


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _write(stream: TextIO | None, pieces: Iterable[str]) -> None:
    """A reader that has left, as `head` does, is no fault."""
    if stream is None:
        return
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    try:
        stream.writelines(pieces)
        stream.flush()
    except OSError as error:
        # Python flushes once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "standard output") from None
