"""The options that only a monitor has."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta, tzinfo
from functools import cached_property
from typing import Literal

from streameval.accumulators.checks import SECOND, check_whole
from streameval.accumulators.columns import several
from streameval.errors import InputError, option, quoted
from streameval.evaluators.windows import Duration, Sliding, microseconds, spelled
from streameval.logs.fields import Converted, Names, frozen_options
from streameval.logs.values.labels import class_name
from streameval.monitor.clock import Pace
from streameval.pipeline.outputs import FilePath
from streameval.pipeline.periods import DatedPeriods, RowPeriods, periods_of
from streameval.pipeline.spec import LogSpec, Spec
from streameval.pipeline.times import MOST_SKEW
from streameval.reports.tables import Data

Span = str | timedelta
Spans = Span | Sliding | Iterable[Span | Sliding] | None
StallAfter = Duration | Mapping[str, Duration | None] | Sequence[str] | None
"""How long both feeds may be silent, or each by its name, or as in ``["10m", "labels=1d"]``."""
WebhookFormat = Literal["json", "slack", "discord", "alertmanager"]

DEFAULT_EVERY, DEFAULT_HISTORY = "1d", 100
DEFAULT_BUDGET = 1_000_000
DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000


@frozen_options
class MonitorSpec(Spec):
    window: Converted[Spans, tuple[object, ...]] = Converted(several)
    history: int = DEFAULT_HISTORY
    state: FilePath | None = None
    alert: Converted[Names, tuple[str, ...]] = Converted(several)
    false_alarm_budget: float = DEFAULT_BUDGET
    stall_after: StallAfter = None
    webhook: str | None = None
    webhook_format: WebhookFormat = "json"
    public_url: str | None = None
    on_alert: Callable[[Data], object] | None = None
    model: str | None = None  # its name among several, which its notifications carry

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("history", "max_segments"):
            check_whole(getattr(self, name), option(name), 1)
        if self.missing is not None and self.wait is None:
            raise InputError(
                f"{option('missing')} needs {option('wait')}, "
                "to say when a label is no longer expected"
            )

    @cached_property
    def periods(self) -> DatedPeriods | None:
        return None if self.every is None else _periods(self.every, self.zone)

    @property
    def takes_challenger(self) -> bool:
        """A caller may log one with any prediction."""
        return self.baseline is None

    @property
    def kept_periods(self) -> int:
        return self.history

    @property
    def growth_warning(self) -> str | None:
        """What to say at the start, if nothing bounds the state."""
        if self.wait is not None or not self.joined:
            return None
        return (
            f"without {option('wait')}, every id is held, so the monitor's "
            f"{'memory' if self.state is None else 'state'} grows for ever"
        )

    @cached_property
    def windows(self) -> Mapping[str, Sliding]:
        return dict(map(_named_window, self.window))

    @cached_property
    def skew(self) -> int:
        """How far ahead of the wall clock an event may be dated. It ages the windows by as much."""
        tenths = (microseconds(window.span, "span") // 10 for window in self.windows.values())
        return max(min([MOST_SKEW, *tenths]), SECOND)


@frozen_options
class WatchSpec(MonitorSpec, LogSpec):
    source: str
    labels_from: str | None = None
    on_error: Literal["stop", "skip"] = "skip"
    once: bool = False
    port: int | None = None
    host: str | None = None
    partitions: str | None = None
    kafka_config: str | None = None
    cursor: str | None = None
    labels_cursor: str | None = None
    cursor_lag: str | None = None

    def __post_init__(self) -> None:
        if self.host is not None and self.port is None:
            raise InputError(f"{option('host')} needs {option('port')}")
        if self.has_challengers_log:
            raise InputError(
                f"only a replay takes {option('challenger_from')}; for a monitor, log both models' "
                f"scores in one row, and name the second with {option('challenger')}"
            )
        if self.source == self.labels_from == "-":
            raise InputError("standard input can be read only once")
        super().__post_init__()

    @cached_property
    def periods(self) -> DatedPeriods:
        """The dashboard has periods even if the printed report has none."""
        return _periods(self.every or DEFAULT_EVERY, self.zone)

    @property
    def takes_challenger(self) -> bool:
        return self.has_challenger

    @property
    def pace(self) -> Pace:
        return "replay" if self.once else "log"


@frozen_options
class ServeSpec(WatchSpec):
    """Events come by request, and perhaps from a `source` too."""

    source: str = ""
    port: int = DEFAULT_PORT

    def __post_init__(self) -> None:
        # As in `watch`, a source that is given no ids has its own labels.
        if self.id is None and (self.labels_from or not self.source):
            vars(self)["id"] = "id"
        super().__post_init__()
        if (self.softmax or self.task == "multilabel") and not (self.named_classes or self.source):
            given = option("softmax", True) if self.softmax else option("task", self.task)
            raise InputError(f"no log tells the classes, so {given} needs {option('classes')}")

    @property
    def joined(self) -> bool:
        return True

    @property
    def takes_challenger(self) -> bool:
        return self.baseline is None and self.task != "multilabel"

    @property
    def holds(self) -> Literal["outcomes", "predictions"]:
        return "outcomes" if self.id is None else "predictions"

    @property
    def named_classes(self) -> tuple[str, ...]:
        by_column = self.task == "multiclass" and len(self.score) > 1 and not self.source
        return super().named_classes or tuple(map(class_name, self.score if by_column else ()))

    @property
    def pace(self) -> Pace:
        return "log" if self.source else "wall"


def host_or_default(host: str | None) -> str:
    return DEFAULT_HOST if host is None else host


def _periods(every: object, zone: tzinfo) -> DatedPeriods:
    periods = periods_of(_of_time(every, option("every")), zone)
    assert not isinstance(periods, RowPeriods)
    return periods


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
