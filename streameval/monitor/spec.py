"""From the flags or keywords of a monitor to its spec."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from streameval.accumulators.checks import SECOND, check_whole
from streameval.accumulators.columns import several
from streameval.errors import InputError, option, quoted
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import Duration, Sliding, microseconds, spelled
from streameval.logs.fields import (
    Converted,
    Names,
    defaults_of,
    frozen_options,
    take,
    text,
    texts,
    values_of,
)
from streameval.logs.settings import ALL_OTHERS, LogOptions, LogSettings
from streameval.logs.values.labels import class_name
from streameval.monitor.clock import Pace
from streameval.pipeline.counting import CountOptions, CountSpec
from streameval.pipeline.log_spec import LOG_GROUPS, TaskOptions, TaskSpec, log_parts
from streameval.pipeline.outputs import FilePath, Outputs
from streameval.pipeline.rules import named_segments
from streameval.pipeline.spec import Spec
from streameval.pipeline.times import MOST_SKEW
from streameval.reports.tables import Data

if TYPE_CHECKING:
    from streameval.monitor.defaults import LastStart

Span = str | timedelta
Spans = Span | Sliding | Iterable[Span | Sliding] | None
StallAfter = Duration | Mapping[str, Duration | None] | Sequence[str] | None
"""How long both feeds may be silent, or each by its name, or as in ``["10m", "labels=1d"]``."""
WebhookFormat = Literal["json", "slack", "discord", "alertmanager"]

DEFAULT_EVERY, DEFAULT_STATE = "1d", "streameval-state"
DEFAULT_BUDGET = 1_000_000
DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000


@frozen_options
class MonitorOptions:
    """The options that every monitor has, besides those of its alerts."""

    window: Converted[Spans, tuple[object, ...]] = Converted(several)
    history: int | None = None
    grace: Duration | None = None
    state: FilePath | None = None
    discard: bool = False


@frozen_options
class AlertOptions:
    """When to alert, and whom to tell."""

    alert: Converted[Names, tuple[str, ...]] = Converted(several)
    false_alarm_budget: float = DEFAULT_BUDGET
    stall_after: StallAfter = None
    webhook: str | None = None
    webhook_format: WebhookFormat = "json"
    public_url: str | None = None
    on_alert: Callable[[Data], object] | None = None
    model: str | None = None  # its name among several, which its notifications carry


@frozen_options
class WatchOptions:
    """Which sources to follow, and where to listen."""

    source: str = ""
    query: str | None = None
    cursor: str | None = None
    labels_from: str | None = None
    labels_query: str | None = None
    labels_cursor: str | None = None
    cursor_lag: str | None = None
    poll: str | None = None
    challenger_from: object = None  # only to say what to do instead
    partitions: str | None = None
    kafka_config: str | None = None
    allow_gaps: bool = False
    once: bool = False
    port: int | None = None
    host: str | None = None

    def __post_init__(self) -> None:
        if self.host is not None and self.port is None:
            raise InputError(f"{option('host')} needs {option('port')}")
        if self.challenger_from is not None:
            raise InputError(
                f"only a replay takes {option('challenger_from')}; for a monitor, log both models' "
                f"scores in one row, and name the second with {option('challenger')}"
            )
        if self.source == self.labels_from == "-":
            raise InputError("standard input can be read only once")


# A state has these from its last start, so they are None or False until they are given.
_STORED = {*defaults_of(LogOptions, TaskOptions, CountOptions), "window", "history", "grace"}
_STORED -= {"on_error", "reference"}

WATCH_DEFAULTS = defaults_of(*LOG_GROUPS, MonitorOptions, AlertOptions, WatchOptions)
WATCH_DEFAULTS |= dict.fromkeys(["on_error", "task", "max_segments"]) | {"no_softmax": False}
SERVE_DEFAULTS = WATCH_DEFAULTS | {"port": DEFAULT_PORT, "no_state": False}


@dataclass(frozen=True)
class MonitorSpec(Spec):
    alerting: AlertOptions
    state: FilePath | None
    pace: Pace
    discard: bool = field(default=False, kw_only=True)
    reads_past_bad_rows: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        check_whole(self.counting.max_segments, option("max_segments"), 1)
        if self.counting.missing is not None and self.counting.wait is None:
            raise InputError(
                f"{option('missing')} needs {option('wait')}, "
                "to say when a label is no longer expected"
            )

    @property
    def growth_warning(self) -> str | None:
        """What to say at the start, if nothing bounds the state."""
        if self.counting.wait is not None or not self.counting.holds_ids:
            return None
        return (
            f"without {option('wait')}, every id is held, so the monitor's "
            f"{'memory' if self.state is None else 'state'} grows for ever"
        )

    @cached_property
    def skew(self) -> int:
        """How far ahead of the wall clock an event may be dated. It ages the windows by as much."""
        windows = cast(Iterable[Sliding], self.counting.windows.values())
        tenths = (microseconds(window.span, "span") // 10 for window in windows)
        return max(min([MOST_SKEW, *tenths]), SECOND)


@dataclass(frozen=True)
class WatchSpec(MonitorSpec):
    """For `watch` and `serve`. The dashboard has periods even if the printed report has none."""

    task: TaskSpec
    options: WatchOptions
    prints_periods: bool


def monitor_spec(task: Task, **keywords: Any) -> tuple[MonitorSpec, Task]:
    """Check the options of a monitor that takes calls, and has its task from an evaluator.

    Its state fills in the keywords that are left out, and a threshold that the task lacks.
    """
    if last := _last_start(keywords.get("state")):
        keywords, task = last.for_calls(keywords, task), task.or_threshold(last.threshold)
    least_history, columns = keywords.pop("least_history", 0), keywords.pop("columns", {})
    keywords = {"every": DEFAULT_EVERY} | keywords | {"task": task.name}
    log, own = take(LogOptions, keywords), take(MonitorOptions, keywords)
    counted, alerting = take(CountOptions, keywords), take(AlertOptions, keywords)
    counting = CountSpec(
        **values_of(CountOptions, counted),
        **_over_time(own, counted.every),
        by=log.by,
        features=log.feature,
        tz=log.tz,
        columns=columns,
        named=named_segments(alerting.alert),
        joined=True,
        has_callers=True,
    )
    counting = _with_history(counting, least_history)
    if not set(counting.arm.columns) <= set(counting.by):
        raise InputError(f"baseline={quoted(counting.baseline)} needs that column in by=")
    is_named = task.settings.get("positive") is not None
    one_against_rest: dict[str, Any] = {"negative": ALL_OTHERS} if is_named else {}
    reading = LogSettings(  # for requests, and for the log of a reference or a baseline
        **values_of(LogOptions, log) | one_against_rest,
        positive=text(task.settings.get("positive")),
        classes=texts(task.classes),
        arm=counting.arm,
    )
    spec = MonitorSpec(
        reading, counting, Outputs(**keywords), alerting, own.state, "wall", discard=own.discard
    )
    spec.check(task)
    return spec, task


def watch_spec(**keywords: Any) -> WatchSpec:
    """Check the options of `watch`, each of which is among the `WATCH_DEFAULTS`."""
    keywords = _with_stored(WATCH_DEFAULTS | keywords, has_callers=False)
    return _spec_of_sources(keywords, has_callers=False)


def serve_spec(**keywords: Any) -> WatchSpec:
    """Check the options of `serve`, whose events come by request, and perhaps from a source too."""
    keywords = SERVE_DEFAULTS | keywords
    if not keywords.pop("no_state"):
        keywords["state"] = keywords["state"] or Path(DEFAULT_STATE, keywords["model"] or "")
    elif keywords["state"]:
        raise InputError(f"give {option('state')} or {option('no_state', True)}, not both")
    keywords = _with_stored(keywords, has_callers=True)
    # As in `watch`, a source that is given no ids has its own labels.
    if not texts(keywords.get("id")) and (keywords["labels_from"] or not keywords["source"]):
        keywords["id"] = "id"
    spec = _spec_of_sources(keywords, has_callers=True)
    reading, task = spec.reading, spec.task
    if spec.options.source or task.named_classes:
        return spec
    if task.name == "multiclass" and len(reading.score) > 1:
        task = replace(task, named_classes=tuple(map(class_name, reading.score)))
        spec = replace(spec, task=task)
        spec.check(task.make())
    elif reading.softmax or task.name == "multilabel":
        given = option("softmax", True) if reading.softmax else option("task", task.name)
        raise InputError(f"no log tells the classes, so {given} needs {option('classes')}")
    return spec


def _last_start(state: FilePath | None) -> "LastStart | None":
    from streameval.monitor.defaults import LastStart  # every command imports this module

    return LastStart.of(state) if state else None


def _with_stored(flags: Mapping[str, Any], *, has_callers: bool) -> dict[str, Any]:
    """Put a state's settings in place of the flags that were not given. An empty one unsets."""
    given = {}
    for name, value in flags.items():
        if name not in _STORED:
            given[name] = value
        elif flags["state"] and isinstance(value, str | list) and value in ("", [""]):
            given[name] = None
        elif value is not None and value is not False:
            given[name] = value
    if given.pop("no_softmax"):
        given["softmax"] = None
    if flags["state"] and flags["examples"] == 0:
        given["examples"] = None
    if last := _last_start(flags["state"]):
        given = last.for_logs(given, has_callers=has_callers)
    return given | {"prints_periods": bool(flags["every"])}


def _with_history(counting: CountSpec, least: int) -> CountSpec:
    if counting.kept_periods is not None:
        return counting
    return replace(counting, kept_periods=max(counting.usual_history, least))


def _spec_of_sources(keywords: dict[str, Any], *, has_callers: bool) -> WatchSpec:
    options, own = take(WatchOptions, keywords), take(MonitorOptions, keywords)
    alerting, prints_periods = take(AlertOptions, keywords), keywords.pop("prints_periods")
    least_history, classes = keywords.pop("least_history", 0), keywords.pop("stored_classes", ())
    keywords["every"] = keywords.get("every") or DEFAULT_EVERY
    reads_on = keywords["on_error"] == "skip"
    keywords["on_error"] = keywords["on_error"] or "skip"
    joined = has_callers or options.labels_from is not None
    reading, counting, outputs, task = log_parts(
        keywords,
        has_labels=not texts(keywords.get("id")) if has_callers else not joined,
        labels_query=options.labels_query,
        alerts=alerting.alert,
        joined=joined,
        has_callers=has_callers,
        **_over_time(own, keywords["every"]),
    )
    if texts(classes) == task.named_classes:  # a `Monitor` may have stored them as numbers
        task = replace(task, named_classes=tuple(classes))
    pace: Pace = "wall" if has_callers and not options.source else "log"
    pace = "replay" if options.once else pace
    spec = WatchSpec(
        reading,
        _with_history(counting, least_history),
        outputs,
        alerting,
        own.state,
        pace,
        task,
        options,
        prints_periods,
        discard=own.discard,
        reads_past_bad_rows=reads_on,
    )
    spec.check(task.make())
    return spec


def _over_time(options: MonitorOptions, every: object) -> dict[str, Any]:
    """What a monitor settles of its `CountSpec`. Its windows and periods go by time."""
    if every is not None:
        _of_time(every, option("every"))
    if options.history is not None:
        check_whole(options.history, option("history"), 1)
    return {
        "windows": dict(map(_named_window, options.window)),
        "grace": options.grace,
        "kept_periods": options.history,
    }


def host_or_default(host: str | None) -> str:
    return DEFAULT_HOST if host is None else host


def _of_time(span: object, role: str) -> Span:
    """A bare number is refused, since elsewhere it counts rows."""
    if not isinstance(span, str | timedelta) or str(span).strip().isdecimal():
        raise InputError(f"a monitor goes by time, so {role} reads like 1h, not {quoted(span)}")
    return span


def _named_window(window: object) -> tuple[str, Sliding]:
    if not isinstance(window, Sliding):
        length = microseconds(_of_time(window, "a window"), "a window")
        window = Sliding(window if isinstance(window, str) else spelled(length))
    span = window.span
    return span if isinstance(span, str) else spelled(microseconds(span, "span")), window
