"""From the flags or keywords of a replay to its spec."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from streameval.accumulators.checks import check_whole
from streameval.accumulators.features import ALL_FEATURES
from streameval.accumulators.traffic import TrafficState
from streameval.errors import InputError, option, quoted
from streameval.evaluators.keepers import Keeper, keeper_for
from streameval.evaluators.windows import Last, Sliding, Window
from streameval.logs import LogSettings
from streameval.logs.fields import frozen_options, take, texts
from streameval.pipeline.counting import CountSpec, local_path
from streameval.pipeline.log_spec import TaskSpec, log_parts
from streameval.pipeline.periods import DatedPeriods, Extent, parse_time, row_count
from streameval.pipeline.spec import Spec
from streameval.roles import CHALLENGER_ROLES, ROLES

Progress = Callable[[int, float | None], object]
"""Is told how many rows have been read, and what share of the bytes, if their size is known."""


@frozen_options
class ReplayOptions:
    """The options that only a replay has."""

    logs: object = field(kw_only=False)
    query: str | None = None
    labels_from: object = None
    labels_query: str | None = None
    challenger_from: object = None
    challenger_query: str | None = None
    window: Extent | Window | None = None
    anytime: bool = False
    workers: int | None = None
    scheduler: str | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.challenger_query is not None and self.challenger_from is None:
            raise InputError(f"{option('challenger_query')} needs {option('challenger_from')}")
        if self.scheduler is None:
            if self.workers is not None:
                check_whole(self.workers, option("workers"), 1)
        elif self.workers is not None:
            raise InputError(
                f"give {option('workers')} for local processes or {option('scheduler')}, not both"
            )
        elif not isinstance(self.scheduler, str) or not self.scheduler.strip():
            raise InputError(
                f"{option('scheduler')} is an address such as tcp://host:8786, "
                f"not {quoted(self.scheduler)}"
            )


@dataclass(frozen=True)
class ReplaySpec(Spec):
    """`challenger_reading` is for a challenger's own log, once it has the first log's classes."""

    task: TaskSpec
    options: ReplayOptions
    challenger_reading: LogSettings | None


def replay_spec(logs: object, **keywords: Any) -> ReplaySpec:
    """Check a replay's options, each of which is a field of `ReplayOptions` or the `LOG_GROUPS`."""
    _refuse_values_for_names(logs, keywords)
    keywords["logs"] = logs
    options = take(ReplayOptions, keywords)
    if has_challengers_log := options.challenger_from is not None:
        _check_challengers_log(keywords)
    if keywords.get("explain") is not None:
        keywords["feature"] = texts(keywords.get("feature")) or ALL_FEATURES
    since = keywords.get("since")
    if since is not None:
        since = parse_time(str(since), keywords.get("tz"), option("since"))
    reading, counting, outputs, task = log_parts(
        keywords,
        has_labels=options.labels_from is None,
        labels_query=options.labels_query,
        joined=options.labels_from is not None,
        has_challengers_log=has_challengers_log,
        total_window=_total_window(options.window),
        is_anytime=options.anytime,
        since=since,
        log_names=_log_names(options),
    )
    reading, theirs = replace(reading, need_time=_need_time(counting, reading.time)), None
    if has_challengers_log:
        theirs = reading.for_challengers_log(())
        reading = reading.with_roles(*(role for role in ROLES if role not in CHALLENGER_ROLES))
    spec = ReplaySpec(reading, counting, outputs, task, options, theirs)
    spec.check(task.make())
    counting.check_rules(outputs.rules, task.name)
    if options.anytime and counting.baseline is None and not counting.has_challenger:
        anytime, challenger = option("anytime", True), option("challenger")
        raise InputError(f"{anytime} needs {challenger} or {option('baseline')}")
    return spec


def keeper_of(counting: CountSpec) -> Keeper[TrafficState]:
    """An empty keeper of the totals, which tells what their window needs."""
    return keeper_for(counting.total_window, TrafficState(), None)


def _refuse_values_for_names(logs: Any, keywords: dict[str, Any]) -> None:
    """scikit-learn takes ``df["fraud"]`` where a replay takes ``"fraud"``."""
    shape: tuple[int, ...] = getattr(logs, "shape", ())
    if len(shape) != 2 or shape[0] <= shape[1]:
        return  # with so few rows, they may be as many names
    for role in ROLES:
        if getattr(keywords.get(role), "shape", ())[:1] == shape[:1]:
            raise InputError(f"{option(role)} takes the name of a column, not its values")


def _check_challengers_log(keywords: dict[str, Any]) -> None:
    flag, given = option("challenger_from"), keywords.get
    if given("task") == "multilabel":
        raise InputError(f"{flag} needs a binary or multiclass task")
    if given("baseline") is not None:
        raise InputError(f"give {flag} or {option('baseline')}, not both")
    if not (texts(given("id")) or given("in_order")):
        raise InputError(
            f"{flag} pairs the rows of two logs by id: name that column with {option('id')}, "
            f"or give {option('in_order', True)} if both have the same rows"
        )


def _log_names(options: ReplayOptions) -> tuple[str, str] | None:
    own, theirs = (
        local_path(given[0] if isinstance(given, list | tuple) and len(given) == 1 else given)
        for given in (options.logs, options.challenger_from)
    )
    return (own, theirs) if own and theirs and own != theirs else None


def _total_window(window: Extent | Window | None) -> Window | None:
    if window is None or isinstance(window, Window):
        return window
    rows = row_count(window, "window")
    return Sliding(window) if rows is None else Last(rows)


def _need_time(
    counting: CountSpec, column: str | None
) -> Literal["incidental", "optional", "required"]:
    is_timed = isinstance(counting.periods, DatedPeriods) or keeper_of(counting).needs_time
    if is_timed or counting.wait is not None or counting.has_range or counting.since is not None:
        return "required"
    return "optional" if counting.examples and not column else "incidental"
