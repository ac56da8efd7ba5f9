"""A run's options, in three parts: how to read, what to count and what to write.

Each option is a field of one group, such as `LogOptions`, `CountOptions` or `Outputs`. A driver
sorts its flags or keywords into those groups, and settles the rest.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

from streameval.errors import InputError, option
from streameval.evaluators.reference import Reference
from streameval.evaluators.tasks import Task
from streameval.logs.settings import LogSettings
from streameval.pipeline.causes.targets import Target
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.outputs import FilePath, Outputs
from streameval.pipeline.periods import parse_time

Feed = Literal["predictions", "labels"]
Input = Feed | Literal["challenger"]
"""What a log holds."""


@dataclass(frozen=True)
class Spec:
    """`reading` is for the log of predictions. That of any other log follows from it."""

    reading: LogSettings
    counting: CountSpec
    outputs: Outputs

    def check(self, task: Task) -> None:
        """Refuse options that do not fit the task."""
        self.counting.missing_label(task)
        self.counting.check_challengers_threshold(task)
        self.outputs.check_gates(task, self.counting.by, self.counting.total_window)
        self._check_explaining(task)

    def check_files(self, inputs: Iterable[FilePath]) -> None:
        """Refuse an output that cannot be written, or that would replace an input."""
        compared = self.counting.reference_path, self.counting.baseline_path
        self.outputs.check_files([*inputs, *filter(None, compared)])

    def _check_explaining(self, task: Task) -> None:
        explain, since = self.outputs.explain, self.outputs.since
        if explain is None and since is None:
            return
        given = option("since" if explain is None else "explain")
        if not self.counting.features:
            raise InputError(f"{given} needs {option('feature')}")
        if self.counting.total_window is not None:
            raise InputError(f"{given} takes no {option('window')}; {option('from_')} sets a start")
        if explain is not None:
            classes = task.classes if task.name == "multiclass" else ()
            Target.parse(explain, task.name, classes)
        if since is not None:
            parse_time(str(since), self.counting.zone, option("since"))

    def with_reference(self, reference: Reference) -> Self:
        """With its reference loaded. A log then needs no labels."""
        reading = replace(self.reading, optional=("label",))
        return replace(self, reading=reading, counting=replace(self.counting, reference=reference))
