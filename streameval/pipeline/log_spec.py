"""The options of a driver that reads logs, where flags take the place of an evaluator."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from streameval.accumulators.checks import DEFAULT_MAX_BINS, check_threshold
from streameval.accumulators.columns import several
from streameval.errors import InputError, option
from streameval.evaluators.binary import BinaryEvaluator
from streameval.evaluators.multiclass import MulticlassEvaluator
from streameval.evaluators.multilabel import MultilabelEvaluator
from streameval.evaluators.tasks import Task
from streameval.logs.fields import Converted, Texts, frozen_options, take, text, texts, values_of
from streameval.logs.settings import LogOptions, LogSettings
from streameval.logs.values.labels import class_name
from streameval.pipeline.counting import CountOptions, CountSpec, LoggedLabel, StoredLabel
from streameval.pipeline.outputs import Outputs
from streameval.pipeline.rules import named_segments
from streameval.pipeline.selection import time_range
from streameval.roles import ROLES

_COLUMN_OPTIONS = [
    *(role for role in ROLES if role not in ("by", "feature")),
    *("label_id", "in_order", "label_time", "softmax", "rename", "negative"),
]


def _thresholds(given: float | Iterable[float] | None) -> tuple[float, ...]:
    return tuple(map(check_threshold, several(given)))


def _class_names(given: str | Iterable[object] | None) -> tuple[str, ...]:
    names = texts(given.split(",") if isinstance(given, str) else given)
    if not all(map(str.strip, names)):
        raise InputError(f"{option('classes')} has a blank name")
    return tuple(map(class_name, names))


@frozen_options
class TaskOptions:
    """Each field is the flag of that name."""

    positive: Hashable = None
    threshold: Converted[float | Iterable[float] | None, tuple[float, ...]] = Converted(_thresholds)
    classes: Converted[str | Iterable[object] | None, tuple[str, ...]] = Converted(_class_names)
    max_bins: int | None = None
    exact: bool = False
    trust: Texts = Converted(texts)


@frozen_options
class TaskSpec(TaskOptions):
    """`named_classes` are the classes or labels, as far as the options alone tell them."""

    name: str
    named_classes: tuple[Hashable, ...]
    is_ordered: bool  # whether an option gave the classes, and so their order

    @property
    def is_known(self) -> bool:
        """Whether rules can be checked before any log is read."""
        return self.name != "multilabel" or bool(self.named_classes)

    def make(self, classes: Sequence[Hashable] = ()) -> Task:
        """`classes` are the classes or labels, where a log had to tell them."""
        classes = classes or self.named_classes
        given, threshold = self.threshold, option("threshold")
        if self.exact and self.max_bins is not None:
            raise InputError(
                f"{option('exact', True)} keeps every distinct score, "
                f"so it takes no {option('max_bins')}"
            )
        bins = None if self.exact else DEFAULT_MAX_BINS if self.max_bins is None else self.max_bins
        if self.name == "multiclass":
            if given:
                task = option("task", self.name)
                raise InputError(f"{task} takes no {threshold}: the highest score wins")
            return Task(
                MulticlassEvaluator(
                    classes or None, ordered=self.is_ordered, max_bins=bins, trust=self.trust
                )
            )
        first = given[0] if given else None
        if self.name == "binary":
            if len(given) > 1:
                task = option("task", "multilabel")
                raise InputError(f"several values of {threshold} need {task}")
            return Task(
                BinaryEvaluator(
                    positive=self.positive, threshold=first, max_bins=bins, trust=self.trust
                )
            )
        classes = classes or range(len(given) or 1)  # stand-ins, until a log tells the labels
        if len(given) not in (0, 1, len(classes)):
            raise InputError(
                f"give one {threshold}, or one for each {option('label')}: "
                f"{len(given)} for {len(classes)}"
            )
        each = given if len(given) > 1 else first
        return Task(MultilabelEvaluator(classes, threshold=each, max_bins=bins, trust=self.trust))


LOG_GROUPS = LogOptions, TaskOptions, CountOptions, Outputs
"""The groups of options that every driver of logs has."""


def log_parts(
    keywords: dict[str, Any],
    *,
    has_labels: bool,
    labels_query: str | None,
    alerts: Sequence[str] = (),
    **settled: Any,
) -> tuple[LogSettings, CountSpec, Outputs, TaskSpec]:
    """Sort keywords of the `LOG_GROUPS` into parts. What is `settled` goes into the `CountSpec`.

    `has_labels` says that the log of predictions has its labels too.
    """
    log, task = take(LogOptions, keywords), take(TaskOptions, keywords)
    counted, positive = values_of(CountOptions, take(CountOptions, keywords)), text(task.positive)
    is_stored_class = log.task == "multiclass" and isinstance(counted["missing"], StoredLabel)
    if counted["missing"] is not None and not is_stored_class:
        counted["missing"] = LoggedLabel(str(counted["missing"]), positive)
    counting = CountSpec(
        **counted,
        by=log.by,
        features=log.feature,
        tz=log.tz,
        columns={name: value for name in _COLUMN_OPTIONS if (value := getattr(log, name))},
        has_threshold=bool(task.threshold),
        named=named_segments([*texts(keywords.get("require")), *alerts]),
        **settled,
    )
    if not counting.joined:
        _refuse_options_of_join(log, counting, labels_query)
    since, until = time_range(counting.from_, counting.to, counting.zone)
    reading = LogSettings(
        **values_of(LogOptions, log),
        holds="outcomes" if has_labels else "predictions",
        need_time="required" if log.time or counting.has_range else "optional",
        positive=positive,
        classes=task.classes,
        where=counting.filter,
        arm=counting.arm,
        since=since,
        until=until,
        trusts_classes="classes" in task.trust,
        seeks_id=bool(counting.examples) and not counting.has_several_logs,
        optional=() if counting.reference is None else ("label",),
    )
    by_column = log.task == "multilabel" and len(log.label) > 1  # a lone one may hold lists
    named = task.classes or (log.label if by_column else ())
    task = TaskSpec(
        **values_of(TaskOptions, task),
        name=log.task,
        named_classes=named,
        is_ordered=bool(task.classes),
    )
    return reading, counting, Outputs(**keywords), task


def _refuse_options_of_join(log: LogOptions, counting: CountSpec, labels_query: str | None) -> None:
    labels_from = option("labels_from")
    if not log.id and (counting.wait is not None or counting.missing is not None):
        wait, missing = option("wait"), option("missing")
        raise InputError(f"{wait} and {missing} need {option('id')} or {labels_from}")
    for name, given in (("label_time", log.label_time), ("labels_query", labels_query)):
        if given is not None:
            raise InputError(f"{option(name)} needs {labels_from}")
    if log.label_id or (log.in_order and not counting.has_challengers_log):
        flag = option("label_id") if log.label_id else option("in_order", True)
        raise InputError(f"{flag} needs {labels_from}")
