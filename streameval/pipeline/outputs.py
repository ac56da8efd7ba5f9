"""What a run gives besides its usual report: further metrics, a threshold, gates and files."""

import csv
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.checks import check_whole
from streameval.errors import InputError, option
from streameval.evaluators import savefile
from streameval.evaluators.segmented import Segmented
from streameval.evaluators.tasks import AnyEvaluator, Task
from streameval.evaluators.windows import Window
from streameval.logs import Rejection
from streameval.logs.fields import Converted, Texts, frozen_options, texts
from streameval.metrics.names import parse_key
from streameval.pipeline.choosing import ThresholdRule
from streameval.pipeline.gates import metric_needed
from streameval.pipeline.rules import Rule
from streameval.pipeline.selection import Moment
from streameval.reports.report import Report
from streameval.reports.spreadsheet import inert

FilePath = str | os.PathLike[str]
Totals = AnyEvaluator | Segmented[AnyEvaluator]
KeepRejected = Callable[[Sequence[Rejection]], object]


@frozen_options
class Outputs:
    """Each field is the flag of that name."""

    metric: Texts = Converted(texts)
    choose: str | None = None
    explain: str | None = None
    since: Moment = None
    require: Texts = Converted(texts)
    min_n: int | None = None
    save: FilePath | None = None
    html: FilePath | None = None
    rejects: FilePath | None = None

    @cached_property
    def rules(self) -> list[Rule]:
        return list(map(Rule.parse, self.require))

    @cached_property
    def threshold_rule(self) -> ThresholdRule | None:
        return None if self.choose is None else ThresholdRule.parse(self.choose)

    def metrics_for(self, task: str) -> list[str]:
        """Those that a report must have, usual or not. It refuses unknown ones."""
        for key in self.metric:
            parse_key(key, task)
        return [*self.metric, *filter(None, (metric_needed(rule, task) for rule in self.rules))]

    def check_gates(self, task: Task, by: Sequence[str], window: Window | None) -> None:
        self.metrics_for(task.name)
        _ = self.threshold_rule
        if self.min_n is not None:
            check_whole(self.min_n, option("min_n"), 0)
            if not self.require:
                raise InputError(f"{option('min_n')} is for the rules of {option('require')}")
        for rule in self.rules:
            rule.check(task.name, by, task.classes)
            if 0 < len(rule.columns) < len(by) and task.keeper(window).depends_on_order:
                raise InputError(
                    f"'{rule}' pools segments, which {window} cannot; name each column"
                )

    def check_files(self, inputs: Iterable[FilePath]) -> None:
        """Refuse a file that cannot be written, or that is an input or another output."""
        taken = {_identity(path): "an input" for path in inputs}
        for name in ("save", "html", "rejects"):
            if (path := getattr(self, name)) is None:
                continue
            with self.writing(name):
                if os.fspath(path) in ("", "-"):
                    raise OSError("it must name a file")
                if (target := Path(path)).is_dir():
                    raise OSError("it is a folder")
                if target.exists() and not os.access(target, os.W_OK):
                    raise OSError("it is read-only")
                if target.exists() and not target.is_file():
                    continue  # a pipe or a device
                if (identity := _identity(path)) in taken:
                    raise OSError(f"it is also {taken[identity]}")
                taken[identity] = f"the file of {option(name)}"
                tempfile.TemporaryFile(dir=target.resolve().parent).close()

    def write(self, report: Report, evaluator: Totals, sides: Sequence[BinaryState] = ()) -> None:
        if self.save is not None:
            with self.writing("save"):
                evaluator.save(self.save)
        if self.html is not None:
            from streameval.reports.page import render_page  # Plotly is slow to import

            page = render_page(report, evaluator, sides=sides).encode(errors="backslashreplace")
            with self.writing("html"):
                savefile.write(self.html, page)

    @contextmanager
    def keeping_rejects(self, *, append: bool = False) -> Iterator[KeepRejected]:
        """Each row is in the file as soon as the function that this gives returns."""
        if self.rejects is None:
            yield lambda rejected: None
            return
        path, writing = Path(self.rejects), self.writing
        append = append and path.is_file() and bool(path.stat().st_size)
        with writing("rejects"):
            file = path.open("a" if append else "w", encoding="utf-8", newline="")
            # Quotes keep a cell whole in a spreadsheet that splits on semicolons.
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            if not append:
                writer.writerow(["file", "line", "column", "value", "reason", "raw"])

        @writing("rejects")
        def keep(rejected: Sequence[Rejection]) -> None:
            for row in rejected:
                cells = row.column, row.value, row.reason, row.raw
                writer.writerow([inert(row.file), row.line, *map(inert, cells)])
            file.flush()

        try:
            yield keep
        finally:
            with writing("rejects"):
                file.close()

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        """Name the option and the file in any failure."""
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            file = option(name, os.fspath(getattr(self, name)))
            raise InputError(f"cannot write {file}: {reason}") from None


def _identity(path: FilePath) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    with suppress(OSError, ValueError, AttributeError):
        status = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)
