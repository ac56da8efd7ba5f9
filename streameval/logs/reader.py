"""Read whole logs, in order, on a few threads."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from streameval.accumulators.features import BLANK
from streameval.errors import InputError, listed, option, quoted
from streameval.logs.formats.blocks import reuse_block_memory
from streameval.logs.formats.decoder import SAMPLE_BYTES
from streameval.logs.formats.detection import ReadJob, jobs_of
from streameval.logs.settings import LogSettings
from streameval.logs.sources.files import LogSource, expand
from streameval.logs.values.batch import LogBatch
from streameval.logs.values.columns import Column, is_incidental, no_column
from streameval.logs.values.ids import without_time_units
from streameval.logs.values.vocabulary import Vocabulary
from streameval.threads import run_in_order

BLOCK_SIZE = 2 << 20
_MAX_WARNINGS = 30
_THREADS = min(os.cpu_count() or 1, 4)


class LogReader:
    """Iterate once over the checked batches of some logs, in log order.

    `sources` is one or several of: a path, a glob, a folder, a URL of one of pyarrow's file
    systems, ``"-"`` for standard input, or a data frame (pandas, polars, Arrow). A fault raises
    `InputError`, unless it is one row's and the settings say to skip. The attributes grow as
    the batches are read. Logs that are joined share a `vocabulary`.

    Attributes
    ----------
    rows_read, rows_rejected
        Their difference is the sum of the lengths of the batches.
    columns
        The columns chosen in the first log; set before its first batch.
    classes
        The classes or labels, where the settings or the first log fix them.
    warnings
        Messages for the user, each once.
    bytes_done, bytes_total
        Progress through the files as stored. The total is None with a pipe or a data frame.
    """

    def __init__(
        self,
        sources: object,
        settings: LogSettings | None = None,
        *,
        block_size: int = BLOCK_SIZE,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self.settings = settings or LogSettings()
        self.rows_read = 0
        self.rows_rejected = 0
        self.columns: tuple[Column, ...] = ()
        self.classes: tuple[str, ...] = self.settings.classes
        self.warnings: list[str] = []
        self._sources = expand(sources)
        self._block_size = block_size
        self._vocabulary = vocabulary or Vocabulary(self.settings)
        self._filled: set[str] = set()  # the roles, and the segments' columns, that had a value
        files = [each for each in self._sources if each.size]
        _refuse_repeats([each.path for each in files if each.path and not each.part])
        sizes = [source.size for source in self._sources if source.size is not None]
        self.bytes_total = sum(sizes) if len(sizes) == len(self._sources) else None

    @property
    def bytes_done(self) -> int:
        return sum(source.done for source in self._sources)

    def __iter__(self) -> Iterator[LogBatch]:
        yield from self.batches()
        self.review()

    def batches(self) -> Generator[LogBatch]:
        """The batches without the closing `review`, for rows that others follow."""
        reuse_block_memory()
        notes: list[str] = []
        with closing(self._jobs(notes)) as jobs, closing(_run(jobs)) as batches:
            for batch in batches:
                if self.settings.on_error == "stop" and batch.rejected:
                    raise batch.rejected[0].as_error()
                if self.settings.in_order:
                    batch = batch.numbered(self.rows_read + 1)
                elif batch.ids is not None:
                    batch = replace(batch, ids=without_time_units(batch.ids))
                self.rows_read += len(batch) + len(batch.rejected)
                self.rows_rejected += len(batch.rejected)
                self._warn(batch.warnings)
                self._note_values(batch)
                yield self._vocabulary.learn(batch)
        self._warn(notes)

    def review(self) -> None:
        """Raise or warn of what only the whole of the logs can show."""
        if not self.columns:
            raise InputError("; ".join(self.warnings))
        self._refuse_absent_columns()
        self.warnings += self._vocabulary.review()

    def _note_values(self, batch: LogBatch) -> None:
        self._filled |= {f"by {name}" for name, each in batch.segments.items() if any(each.names)}
        self._filled |= {f"where {name}" for name in batch.tested}
        for name, feature in batch.features.items():
            if (key := f"feature {name}") not in self._filled and (feature.codes != BLANK).any():
                self._filled.add(key)
        if batch.labelled.any():
            self._filled.add("label")

    def _refuse_absent_columns(self) -> None:
        """A misspelled name is an error in a long log, as it is in a short one."""
        for column in self.columns:
            key = column.role
            if column.role in ("by", "where", "feature"):
                key = f"{column.role} {column.name}"
            is_needed = column.role not in self.settings.optional
            if column.awaited and is_needed and key not in self._filled:
                message = (
                    f"no record has a value in {quoted(column.name)} for {option(column.role)}"
                )
                raise no_column(message, column.role, column.name)

    def continued(self, source: LogSource) -> "LogReader":
        """A reader of later rows, which keeps to this one's columns, classes and spellings."""
        later = LogReader(source, self.settings, block_size=self._block_size)
        later.columns, later.classes = self.columns, self.classes
        later._vocabulary = self._vocabulary.continued()
        return later

    def absorb(self, later: "LogReader") -> bool:
        """Account for the rows that follow. False if they went by another spelling of a class."""
        self.rows_read += later.rows_read
        self.rows_rejected += later.rows_rejected
        self.columns, self.classes = self.columns or later.columns, self.classes or later.classes
        self._warn(later.warnings)
        self._filled |= later._filled
        return self._vocabulary.absorb(later._vocabulary)

    def _jobs(self, notes: list[str]) -> Generator[ReadJob | None]:
        """Jobs are made ahead, so warnings wait in `notes` to keep their place in the log."""
        header = None
        for source in self._sources:
            columns = None
            settings = self.settings
            if settings.task == "multilabel":  # so that each label keeps its place
                settings = replace(settings, classes=self.classes)
            for job in jobs_of(source, settings, self._block_size, notes.extend, header):
                if job is not None and columns is None:
                    header = job.header
                    columns = tuple(c for c in job.plan.columns if not is_incidental(c, settings))
                    notes += self._note_columns(source, columns)
                    if not job.plan.open_classes:
                        self.classes = self.classes or job.plan.classes
                if job is not None and notes:
                    job = ReadJob(job.plan, partial(_with_warnings, job.run, tuple(notes)))
                    notes.clear()
                yield job

    def _note_columns(self, source: LogSource, columns: tuple[Column, ...]) -> Iterator[str]:
        self.columns = self.columns or columns
        first, these = ([column.option for column in chosen] for chosen in (self.columns, columns))
        if ("score" in first) != ("score" in these):
            raise InputError(f"{source.name}: either all the logs have a score column, or none")
        names = {column.name for column in self.columns}
        found = [each.name for each in columns if each.found and each.role != "feature"]
        if others := [name for name in found if name not in names]:
            yield f"{source.name}: read {listed(others)}, unlike in the first log"

    def _warn(self, messages: Iterable[str]) -> None:
        for message in messages:
            if len(self.warnings) >= _MAX_WARNINGS and message not in self.warnings:
                message = "there were more warnings"
            if message not in self.warnings:
                self.warnings.append(message)


def _refuse_repeats(paths: Iterable[str]) -> None:
    """Raise if some file would count twice, as when a name and a glob both match it."""
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{path} is given twice, and would count twice")
        seen.add(real)


def has_column(sources: object, name: str) -> bool:
    """Whether the first of some logs, which can be read again, has a column of this name."""
    settings = LogSettings(holds="labels", id=name, label=name, on_error="skip")
    with suppress(InputError):
        reader = LogReader(sources, settings, block_size=SAMPLE_BYTES)
        with closing(reader.batches()) as batches:
            next(batches, None)
        return any(not column.awaited for column in reader.columns)
    return False


def _with_warnings(run: Callable[[], LogBatch], earlier: tuple[str, ...]) -> LogBatch:
    batch = run()
    return replace(batch, warnings=(*earlier, *batch.warnings))


def _run(jobs: Iterator[ReadJob | None]) -> Generator[LogBatch]:
    runs = (None if job is None else job.run for job in jobs)
    return run_in_order("logs", runs, threads=_THREADS, ahead=_THREADS + 1)
