"""What to count. It is all that a board knows of the options, and what a monitor stores of them."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from streameval.accumulators.checks import Assumed, check_threshold, check_whole
from streameval.accumulators.examples import MAX_EXAMPLES
from streameval.accumulators.features import ALL_FEATURES
from streameval.accumulators.state import Dump
from streameval.accumulators.zones import zone_named
from streameval.errors import InputError, option
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.filters import Filter
from streameval.evaluators.reference import Reference
from streameval.evaluators.segment_keys import DEFAULT_MAX_SEGMENTS, SegmentIndex, SegmentKeys
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import (
    Decay,
    Duration,
    Sliding,
    Window,
    microseconds,
    spelled,
    window_from,
    window_settings,
)
from streameval.logs.fields import defaults_of, frozen_options, texts
from streameval.logs.settings import quoted_option
from streameval.logs.values.labels import class_key, class_lookup, read_class, read_truth
from streameval.pipeline.gates import is_estimated_by_labels, is_on_difference, needs_reference
from streameval.pipeline.periods import Extent, Periods, RowPeriods, periods_of
from streameval.pipeline.rules import Rule
from streameval.pipeline.selection import Selection, time_range
from streameval.reports.report import iso_time
from streameval.reports.sections.features import column_of
from streameval.roles import CHALLENGER_ROLES

DEFAULT_HISTORY = 100
"""The periods that a monitor keeps unless told, besides those that still wait for labels."""

_MOST_WAITING_PERIODS = 10_000
_CONDITION = re.compile(r"[^=/\\]{1,200}=[^*]{0,200}")


@frozen_options
class CountOptions(Selection):
    """Each field is the flag of that name. A monitor stores it as it is, unless `dump` says how."""

    max_segments: int = DEFAULT_MAX_SEGMENTS
    every: Extent | None = None
    wait: Duration | None = None
    missing: object = None
    examples: int | None = None
    reference: object = None  # a driver replaces it by a `Reference`
    baseline: object = None  # likewise by a `Baseline`, unless it names an `arm`
    challenger_threshold: float | None = None


_CONVERTED = ("every", "wait", "missing", "reference", "baseline", "from_", "to", "where")
_STORED_AS_GIVEN = ["tz", "joined", *(n for n in defaults_of(CountOptions) if n not in _CONVERTED)]


class LoggedLabel(NamedTuple):
    """A label that is spelled as in a log, where `positive` may name the positive class."""

    text: str
    positive: str | None

    def __str__(self) -> str:
        return self.text

    def read(self, task: Task, seen: Iterable[str]) -> object:
        try:
            if task.name == "multiclass":
                lookup = class_lookup(texts(task.classes or seen))
                name = read_class(self.text, lookup, bool(task.classes))
                label: object = name and lookup.get(class_key(name), name)
            else:
                label = read_truth(self.text, self.positive)
        except ValueError as error:
            raise InputError(f"{quoted_option('missing', self.text)} {error}") from None
        if label is None:
            raise InputError(f"{quoted_option('missing', self.text)} is no label")
        return [label] * len(task.classes) if task.name == "multilabel" else label


class StoredLabel(NamedTuple):
    """A label from a state's settings: as it was given, and as its task checked it."""

    text: str
    label: object

    def __str__(self) -> str:
        return self.text


@frozen_options
class CountSpec(CountOptions):
    """The options, with what their driver has settled. Making one checks it.

    Attributes
    ----------
    columns
        The options that say which columns are read and what they mean, where they are given.
    since
        In a replay, the time from which features are compared with the time before.
    total_window, windows
        The window to which the totals are narrowed, and those that are reported beside them.
    kept_periods
        How many of the latest periods are kept, if not all.
    joined, has_challengers_log
        Whether labels come apart from their predictions, and whether challengers do.
    has_callers
        Whether events come in calls or requests, any of which may bring a challenger.
    has_threshold
        Whether the threshold is known to have been chosen.
    is_anytime
        Whether verdicts must hold however often one looks.
    keeps_scores
        Whether to keep all predictions' scores as for a reference, though there is none at hand.
    named
        The conditions of the rules, whose segments have places past `max_segments`.
    log_names
        The paths of the baseline's log and the challenger's, if they differ.
    """

    by: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    since: int | None = None
    tz: str | None = None
    columns: Mapping[str, object] = field(default_factory=dict)
    total_window: Window | None = None
    windows: Mapping[str, Window] = field(default_factory=dict)
    kept_periods: int | None = None
    grace: Duration | None = None
    joined: bool = False
    has_challengers_log: bool = False
    has_callers: bool = False
    has_threshold: bool = False
    is_anytime: bool = True
    keeps_scores: bool = False
    named: tuple[Filter, ...] = ()
    log_names: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        if self.by:
            SegmentIndex(SegmentKeys(self.by).columns, self.max_segments)
        if self.examples is not None:
            self._check_examples(check_whole(self.examples, option("examples"), 1))
        _ = self.zone, self.periods, self.grace_length
        if self.baseline is not None and self.has_challenger:
            raise InputError(f"give a {option('challenger')} or a {option('baseline')}, not both")
        if self.challenger_threshold is not None:
            check_threshold(self.challenger_threshold)

    @property
    def has_several_logs(self) -> bool:
        """Whether other logs meet the first by id."""
        return self.joined or self.has_challengers_log

    @property
    def holds_ids(self) -> bool:
        """Whether events meet by id: those of several logs, or the repeats in one."""
        return self.has_several_logs or "id" in self.columns

    @cached_property
    def periods(self) -> Periods | None:
        return None if self.every is None else periods_of(self.every, self.zone)

    @cached_property
    def zone(self) -> tzinfo:
        return zone_named(self.tz)

    @cached_property
    def wait_length(self) -> int | None:
        """In microseconds. None is for ever."""
        return None if self.wait is None else microseconds(self.wait, option("wait"))

    @cached_property
    def grace_length(self) -> int:
        """For how many microseconds an id is kept once its wait is over."""
        if self.grace is None:
            return (self.wait_length or 0) // 4
        if self.wait_length is None:
            raise InputError(f"{option('grace')} needs {option('wait')}")
        return microseconds(self.grace, option("grace"))

    @property
    def usual_history(self) -> int:
        """How many periods a monitor keeps unless told."""
        periods, wait = self.periods, self.wait_length
        if periods is None or wait is None:
            return DEFAULT_HISTORY
        waiting = periods.index(periods.start(0) + wait)
        return DEFAULT_HISTORY + min(waiting, _MOST_WAITING_PERIODS)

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
        return self.has_challengers_log or any(role in self.columns for role in CHALLENGER_ROLES)

    @property
    def takes_challenger(self) -> bool:
        """Whether events may have one."""
        return self.has_challenger or (self.has_callers and self.baseline is None)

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

    def challengers_threshold(self, task: Task) -> float | None:
        given = self.challenger_threshold
        if isinstance(task.threshold, float):
            return Assumed(task.threshold) if given is None else float(given)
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

    def check_rules(self, rules: Iterable[Rule], task: str, *, are_gates: bool = True) -> None:
        """Refuse those that the options cannot serve. Only gates take estimates by labels."""
        for rule in rules:
            is_from_labels = are_gates and self.wait is not None and is_estimated_by_labels(rule)
            if needs_reference(rule) and self.reference is None and not is_from_labels:
                raise InputError(f"'{rule}' needs {option('reference')}")
            if (column := column_of(rule.metric)) is not None:
                self._check_feature_rule(rule, column)
            if not is_on_difference(rule) or self.baseline is not None:
                continue
            if task == "multilabel":
                raise InputError(f"with several labels, '{rule}' needs {option('baseline')}")
            if not self.takes_challenger:
                raise InputError(f"'{rule}' needs {option('challenger')} or {option('baseline')}")

    def _check_feature_rule(self, rule: Rule, column: str) -> None:
        is_named = column in (ALL_FEATURES, *self.features, *self.by)
        if not (self.features and (is_named or ALL_FEATURES in self.features)):
            raise InputError(f"'{rule}' needs {option('feature', column)}")
        if self.kept_periods is None and self.reference is None and self.since is None:
            raise InputError(f"'{rule}' needs {option('reference')} or {option('since')}")

    def missing_label(self, task: Task, seen: Iterable[str] = ()) -> object:
        """`missing` as the task checks a label. `seen` are the classes that have occurred."""
        if isinstance(self.missing, LoggedLabel):
            return self.missing.read(task, seen)
        if isinstance(self.missing, StoredLabel):
            return self.missing.label
        return None if self.missing is None else task.check_label(self.missing, "missing")

    def dump(self, task: Task) -> Dump:
        """The settings that a monitor stores, with those of its task, in JSON's types."""
        start, stop = map(iso_time, time_range(self.from_, self.to, self.zone))
        assert not isinstance(self.periods, RowPeriods)  # a monitor goes by time
        settings = task.dump() | {
            "windows": {name: window_settings(window) for name, window in self.windows.items()},
            "by": self.by,
            "features": self.features or None,
            **{name: getattr(self, name) for name in _STORED_AS_GIVEN},
            "every": self.periods and self.periods.span,
            "history": self.kept_periods,
            "wait": self.wait_length and spelled(self.wait_length),
            "grace": None if self.grace is None else spelled(self.grace_length),
            "missing": self.missing_label(task),
            "missing_as_given": str(self.missing),
            "reference": self.loaded_reference and self.loaded_reference.fingerprint,
            "baseline": self.baseline.fingerprint if isinstance(self.baseline, Baseline) else None,
            "arm": self.baseline if self.arm.columns else None,
            "columns": {name.replace("_", "-"): value for name, value in self.columns.items()},
            "from": start,
            "to": stop,
            "where": sorted(self.where) or None,
        }
        return cast(Dump, json.loads(json.dumps(settings, default=_plain_number)))

    @classmethod
    def restored(cls, settings: Dump, reference: Reference | None) -> Self:
        """From a `dump`. The reference, and a baseline that is no arm, are stored apart."""
        windows = {name: window_from(each) for name, each in settings["windows"].items()}
        missing = StoredLabel(settings["missing_as_given"], settings["missing"])
        return cls(
            windows=cast(dict[str, Window], windows),
            by=tuple(settings["by"]),
            features=tuple(settings.get("features") or ()),
            **{name: settings[name] for name in _STORED_AS_GIVEN if name in settings},
            every=settings["every"],
            kept_periods=settings["history"],
            wait=settings["wait"],
            grace=settings.get("grace"),
            missing=None if missing.label is None else missing,
            reference=reference,
            baseline=settings["arm"],
            columns={name.replace("-", "_"): value for name, value in settings["columns"].items()},
            from_=settings["from"],
            to=settings["to"],
            where=settings["where"],
        )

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


def _plain_number(number: Any) -> object:
    """One of numpy's, which JSON does not know."""
    return number.item()
