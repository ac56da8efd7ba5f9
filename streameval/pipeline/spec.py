"""What to evaluate. An option is a field here, or in the subclass of the one driver that has it.

The command's flags, the keywords of `replay_log` and those of `Monitor` all build a `Spec`.
"""

import os
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Literal

from streameval.accumulators.checks import DEFAULT_MAX_BINS, check_threshold, check_whole
from streameval.accumulators.columns import several
from streameval.accumulators.examples import MAX_EXAMPLES
from streameval.errors import InputError, option
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.binary import BinaryEvaluator
from streameval.evaluators.filters import Filter
from streameval.evaluators.multiclass import MulticlassEvaluator
from streameval.evaluators.multilabel import MultilabelEvaluator
from streameval.evaluators.reference import Reference
from streameval.evaluators.segment_keys import DEFAULT_MAX_SEGMENTS, SegmentIndex, SegmentKeys
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import Decay, Duration, Sliding, Window, microseconds
from streameval.logs.fields import Converted, frozen_options, text, texts
from streameval.logs.settings import LogOptions, LogSettings, quoted_option
from streameval.logs.values.labels import (
    class_key,
    class_lookup,
    class_name,
    read_class,
    read_truth,
)
from streameval.logs.values.zones import zone_named
from streameval.pipeline.gates import is_on_difference, needs_reference
from streameval.pipeline.outputs import FilePath, Outputs
from streameval.pipeline.periods import Extent, Periods, periods_of
from streameval.pipeline.rules import Rule
from streameval.pipeline.selection import Selection, time_range

Feed = Literal["predictions", "labels"]
Input = Feed | Literal["challenger"]
"""What a log holds."""

_CONDITION = re.compile(r"[^=/\\]{1,200}=[^*]{0,200}")


@frozen_options
class Spec(LogOptions, Outputs):
    """Each field is the flag of that name. Making one checks it."""

    max_segments: int = DEFAULT_MAX_SEGMENTS
    every: Extent | None = None
    wait: Duration | None = None
    missing: object = None
    examples: int | None = None
    reference: object = None  # a driver replaces it by a `Reference`
    baseline: object = None  # likewise by a `Baseline`, unless it names an `arm`
    challenger_threshold: float | None = None

    def __post_init__(self) -> None:
        if self.by:
            SegmentIndex(SegmentKeys(self.by).columns, self.max_segments)
        if self.examples is not None:
            self._check_examples(check_whole(self.examples, option("examples"), 1))
        _ = self.zone, self.periods, self.wait_length, self.total_window, self.windows, self.rules
        if self.baseline is not None and self.has_challenger:
            raise InputError(f"give a {option('challenger')} or a {option('baseline')}, not both")
        if self.challenger_threshold is not None:
            check_threshold(self.challenger_threshold)

    @property
    def joined(self) -> bool:
        """Whether labels come apart from their predictions."""
        return True

    @property
    def has_challengers_log(self) -> bool:
        """Whether challengers come apart from their predictions."""
        return False

    @property
    def has_several_logs(self) -> bool:
        """Whether other logs meet the first by id."""
        return self.joined or self.has_challengers_log

    @property
    def selects(self) -> bool:
        """Whether some rows may be left out."""
        return False

    @cached_property
    def periods(self) -> Periods | None:
        return None if self.every is None else periods_of(self.every, self.zone)

    @cached_property
    def zone(self) -> tzinfo:
        return zone_named(self.tz)

    @property
    def kept_periods(self) -> int | None:
        """How many of the latest periods are kept, if not all."""
        return None

    @cached_property
    def wait_length(self) -> int | None:
        """In microseconds. None is for ever."""
        return None if self.wait is None else microseconds(self.wait, option("wait"))

    @property
    def total_window(self) -> Window | None:
        """The window to which the totals are narrowed."""
        return None

    @property
    def windows(self) -> Mapping[str, Window]:
        """The windows that are reported beside the totals, by name."""
        return {}

    @cached_property
    def shortest_span(self) -> int | None:
        """Of the wait and the sliding windows, in microseconds."""
        windows = (self.total_window, *self.windows.values())
        spans = [microseconds(each.span, "span") for each in windows if isinstance(each, Sliding)]
        return min(filter(None, [*spans, self.wait_length]), default=None)

    @property
    def loaded_reference(self) -> Reference | None:
        return self.reference if isinstance(self.reference, Reference) else None

    @property
    def reference_path(self) -> str | None:
        given = self.reference.source if isinstance(self.reference, Reference) else self.reference
        return local_path(given)

    @property
    def has_challenger(self) -> bool:
        """Whether the options name one."""
        return bool(self.challenger or self.challenger_prediction or self.has_challengers_log)

    @property
    def takes_challenger(self) -> bool:
        """Whether events may have one."""
        return self.has_challenger

    @property
    def is_anytime(self) -> bool:
        """Whether verdicts must hold however often one looks."""
        return True

    @cached_property
    def arm(self) -> Filter:
        """The rows that are the baseline, if it is a condition and no file."""
        given = self.baseline
        if not isinstance(given, str) or not _CONDITION.fullmatch(given) or Path(given).exists():
            return Filter()
        return Filter.parse([given])

    @property
    def baseline_path(self) -> str | None:
        given = self.baseline.source if isinstance(self.baseline, Baseline) else self.baseline
        return None if self.arm.columns else local_path(given)

    @property
    def compared_names(self) -> dict[str, object]:
        """What a comparison says of its two sides."""
        if self.arm.columns:
            names = {"baseline_name": self.baseline, "candidate_name": "the other rows"}
            return names | {"by_arm": True}
        own = self.score or self.prediction
        theirs = self.challenger or texts(self.challenger_prediction)
        if len(theirs) == 1 and own != theirs:
            return {"candidate_name": theirs[0]} | (
                {"baseline_name": own[0]} if len(own) == 1 else {}
            )
        return {"baseline_name": self.baseline_path} if self.baseline_path else {}

    def challengers_threshold(self, task: Task) -> float | None:
        given = self.challenger_threshold
        if isinstance(task.threshold, float):
            return task.threshold if given is None else float(given)
        if given is not None:
            raise InputError(f"{option('challenger_threshold')} needs a binary task")
        return None

    def check_challengers_threshold(self, task: Task) -> None:
        if self.challenger_threshold is not None and not self.takes_challenger:
            needed = (
                option("challenger") if self.baseline is None else "a challenger, not a baseline"
            )
            raise InputError(f"{option('challenger_threshold')} needs {needed}")
        self.challengers_threshold(task)

    def check_rules(self, rules: Iterable[Rule], task: str) -> None:
        """Refuse those that need more than the options give."""
        for rule in rules:
            if needs_reference(rule) and self.reference is None:
                raise InputError(f"'{rule}' needs {option('reference')}")
            if not is_on_difference(rule) or self.baseline is not None:
                continue
            if task == "multilabel":
                raise InputError(f"with several labels, '{rule}' needs {option('baseline')}")
            if not self.takes_challenger:
                raise InputError(f"'{rule}' needs {option('challenger')} or {option('baseline')}")

    def check_files(self, inputs: Iterable[FilePath]) -> None:
        super().check_files([*inputs, *filter(None, [self.reference_path, self.baseline_path])])

    def missing_label(self, task: Task, seen: Iterable[str] = ()) -> object:
        """`missing` as the task checks a label. `seen` are the classes that have occurred."""
        return None if self.missing is None else task.check_label(self.missing, "missing")

    def _check_examples(self, size: int) -> None:
        if size > MAX_EXAMPLES:
            raise InputError(f"{option('examples')} must be at most {MAX_EXAMPLES:,}, not {size}")
        if isinstance(self.total_window, Decay):
            raise InputError(
                f"no sample ever leaves {self.total_window}, so it has no {option('examples')}; "
                "use a window of time or of rows"
            )


def local_path(given: object) -> str | None:
    """None for a URL too, which may hold a password."""
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    return None if path is None or "://" in path else path


def _thresholds(given: float | Iterable[float] | None) -> tuple[float, ...]:
    return tuple(map(check_threshold, several(given)))


def _class_names(given: str | Iterable[object] | None) -> tuple[str, ...]:
    names = texts(given.split(",") if isinstance(given, str) else given)
    if not all(map(str.strip, names)):
        raise InputError(f"{option('classes')} has a blank name")
    return tuple(map(class_name, names))


@frozen_options
class LogSpec(Selection, Spec):
    """For events that come as rows of logs, where options take the place of an evaluator."""

    positive: Hashable = None
    threshold: Converted[float | Iterable[float] | None, tuple[float, ...]] = Converted(_thresholds)
    classes: Converted[str | Iterable[object] | None, tuple[str, ...]] = Converted(_class_names)
    max_bins: int | None = None
    exact: bool = False
    labels_from: object = None
    query: str | None = None
    labels_query: str | None = None
    challenger_from: object = None

    def __post_init__(self) -> None:
        super().__post_init__()
        of_a_join = ("wait", "missing", "label_time")
        if not self.joined and any(getattr(self, name) is not None for name in of_a_join):
            wait, missing, label_time = map(option, of_a_join)
            raise InputError(f"{wait}, {missing} and {label_time} need {option('labels_from')}")
        if not self.joined and self.labels_query is not None:
            raise InputError(f"{option('labels_query')} needs {option('labels_from')}")
        if (self.in_order and not self.has_several_logs) or (self.label_id and not self.joined):
            given = option("label_id") if self.label_id else option("in_order", True)
            raise InputError(f"{given} needs {option('labels_from')}")
        _ = self.reading
        self.missing_label(task := self.make_task())
        self.check_challengers_threshold(task)
        self.check_gates(task, self.by, self.total_window)

    @property
    def joined(self) -> bool:
        return self.labels_from is not None

    @property
    def has_challengers_log(self) -> bool:
        return self.challenger_from is not None

    @property
    def holds(self) -> Literal["outcomes", "predictions"]:
        """As for `LogSettings`."""
        return "predictions" if self.joined else "outcomes"

    @property
    def need_time(self) -> Literal["no", "optional", "required"]:
        """As for `LogSettings`."""
        return "required" if self.time or self.has_range else "optional"

    @cached_property
    def reading(self) -> LogSettings:
        """How to read the predictions."""
        if self.has_challengers_log:
            return replace(self._settings, challenger=(), challenger_prediction=None)
        return self._settings

    def challenger_reading(self, classes: Sequence[str]) -> LogSettings:
        """How to read a challenger's own log, given the `classes` of the first."""
        return self._settings.for_challengers_log(classes)

    @property
    def _settings(self) -> LogSettings:
        since, until = time_range(self.from_, self.to, self.zone)
        return LogSettings(
            **{field.name: getattr(self, field.name) for field in fields(LogOptions)},
            holds=self.holds,
            need_time=self.need_time,
            positive=text(self.positive),
            classes=self.classes,
            where=self.filter,
            arm=self.arm,
            since=since,
            until=until,
            seeks_id=bool(self.examples) and not self.has_several_logs,
            optional=() if self.reference is None else ("label",),
        )

    @property
    def named_classes(self) -> tuple[str, ...]:
        """The classes or labels, as far as the options alone tell them."""
        by_column = self.task == "multilabel" and len(self.label) > 1  # a lone one may hold lists
        return self.classes or (self.label if by_column else ())

    def make_task(self, classes: Sequence[Hashable] = ()) -> Task:
        """`classes` are the classes or labels, where a log had to tell them."""
        classes, given, threshold = (
            classes or self.named_classes,
            self.threshold,
            option("threshold"),
        )
        if self.exact and self.max_bins is not None:
            raise InputError(
                f"{option('exact', True)} keeps every distinct score, "
                f"so it takes no {option('max_bins')}"
            )
        bins = None if self.exact else DEFAULT_MAX_BINS if self.max_bins is None else self.max_bins
        if self.task == "multiclass":
            if given:
                task = option("task", self.task)
                raise InputError(f"{task} takes no {threshold}: the highest score wins")
            return Task(MulticlassEvaluator(classes or None, max_bins=bins))
        first = given[0] if given else 0.5
        if self.task == "binary":
            if len(given) > 1:
                task = option("task", "multilabel")
                raise InputError(f"several values of {threshold} need {task}")
            return Task(BinaryEvaluator(positive=self.positive, threshold=first, max_bins=bins))
        classes = classes or range(len(given) or 1)  # stand-ins, until a log tells the labels
        if len(given) not in (0, 1, len(classes)):
            raise InputError(
                f"give one {threshold}, or one for each {option('label')}: "
                f"{len(given)} for {len(classes)}"
            )
        each = given if len(given) > 1 else first
        return Task(MultilabelEvaluator(classes, threshold=each, max_bins=bins))

    def missing_label(self, task: Task, seen: Iterable[str] = ()) -> object:
        """It is read as a label in the log would be."""
        if self.missing is None:
            return None
        try:
            if self.task == "multiclass":
                lookup = class_lookup(texts(task.classes or seen))
                name = read_class(str(self.missing), lookup, bool(task.classes))
                label: object = name and lookup.get(class_key(name), name)
            else:
                label = read_truth(str(self.missing), self.reading.positive)
        except ValueError as error:
            raise InputError(f"{quoted_option('missing', self.missing)} {error}") from None
        if label is None:
            raise InputError(f"{quoted_option('missing', self.missing)} is no label")
        return [label] * len(task.classes) if self.task == "multilabel" else label
