"""The monitor that lives inside a serving process."""

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Self

from streameval.accumulators.checks import Id, check_time
from streameval.errors import InputError, quoted
from streameval.evaluators.base import Evaluator
from streameval.evaluators.comparison import Comparison
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import Duration, Sliding
from streameval.event_logger import EventLogger
from streameval.monitor.alerts.status import Alert
from streameval.monitor.calls.recorder import Recorder
from streameval.monitor.clock import SteadyClock
from streameval.monitor.core import Core
from streameval.monitor.spec import (
    DEFAULT_BUDGET,
    Span,
    StallAfter,
    WebhookFormat,
    monitor_spec,
)
from streameval.pipeline.selection import Moment
from streameval.reports.report import Report

if TYPE_CHECKING:  # these are slow to import, so only those who use them wait
    from prometheus_client.registry import Collector
    from starlette.applications import Starlette


class _Stored:
    def __repr__(self) -> str:
        return "<as stored>"


STORED: Any = _Stored()
"""The default of a keyword that a state has from its last start."""


class Monitor(EventLogger):
    """Metrics of a live model whose labels come later. It is thread-safe, and a context manager.

    Events are checked at once, and counted by a background thread within about a second.
    What to count is, unless told, what the `state` was last opened with.

    Parameters
    ----------
    evaluator
        An empty evaluator without a window, which gives the task and its settings.
    windows
        Spans of recent time to report too, such as ``["1h", "7d"]``; or `Sliding` windows.
    by, max_segments
        The segment columns, as for `Segmented`.
    features
        Which of a call's `features` to watch, in search of causes; ``"*"`` is all.
    every, history
        The length of a period, a day unless told, or None for none; and how many are kept.
    tz
        The zone, such as ``"Europe/Berlin"``, of the periods and of datetimes that have none.
    wait, missing
        How long an id is held, for ever unless told; and the label to assume if none comes by then.
    grace
        How long an id is kept once its wait is over; a quarter of the wait unless told.
    reference
        An evaluator, its saved file or a labelled log, from when the model was known to be good.
        It adds drift and estimates, and is kept with the `state`.
    baseline
        The same, of other cases, to compare with; or a condition on a segment, as "arm=control".
    challenger_threshold
        That of the scores which are logged as `challenger`, if it is not the evaluator's.
    alerts, false_alarm_budget
        Rules such as ``"recall < 0.8"``, and the outcomes per false alarm that each is held to.
    stall_after
        How long a feed may be silent, or a dict of that for "predictions" and "labels".
    on_alert, webhook
        A function and a URL that get each alert that fires or resolves.
    webhook_format
        What is posted: "json", "slack", "discord" or "alertmanager".
    public_url
        Where people reach the dashboard, for a link in each of those.
    examples
        How many of the worst false positives and false negatives to keep, with their ids.
    metrics
        Metrics to report besides the usual ones, such as ``"fbeta(2)"``.
    choose
        A rule such as ``"precision where recall >= 0.95"``, for the best threshold of each part.
    state
        The folder that keeps the state across restarts. Without it, the state is in memory.
    discard
        Whether to go through with a change of the stored settings that drops data.
    clock
        A function that gives the present in epoch seconds, in place of `time.time`. With one, a
        test or a simulation decides when waits end and windows move.

    Examples
    --------
    >>> from streameval import BinaryEvaluator
    >>> with Monitor(BinaryEvaluator(), windows=["1h"], wait="30d") as mon:
    ...     mon.log_prediction("tx-1", 0.93)
    ...     mon.log_prediction("tx-2", 0.12)
    ...     mon.log_label("tx-1", True)
    ...     last_hour = mon.report().to_dict()["windows"]["1h"]
    >>> last_hour["metrics"]["recall"], last_hour["coverage"]
    (1.0, 0.5)
    """

    _recorder: Recorder

    def __init__(
        self,
        evaluator: Evaluator[Any],
        *,
        windows: Span | Sliding | Iterable[Span | Sliding] = STORED,
        by: str | Iterable[str] = STORED,
        max_segments: int = STORED,
        features: str | Iterable[str] = STORED,
        every: Span | None = STORED,
        history: int = STORED,
        tz: str | tzinfo | None = STORED,
        wait: Duration | None = STORED,
        missing: object = STORED,
        grace: Duration | None = STORED,
        reference: object = None,
        baseline: object = STORED,
        challenger_threshold: float | None = STORED,
        alerts: str | Iterable[str] = (),
        false_alarm_budget: float = DEFAULT_BUDGET,
        stall_after: StallAfter = None,
        on_alert: Callable[[Alert], object] | None = None,
        webhook: str | None = None,
        public_url: str | None = None,
        webhook_format: WebhookFormat = "json",
        examples: int | None = STORED,
        metrics: str | Iterable[str] = (),
        choose: str | None = None,
        state: str | os.PathLike[str] | None = None,
        discard: bool = False,
        clock: Callable[[], float] | None = None,
    ) -> None:
        if not isinstance(evaluator, Evaluator):
            raise InputError(f"a monitor takes an evaluator, not {quoted(evaluator)}")
        if isinstance(evaluator, Comparison):
            raise InputError("a monitor takes one model's evaluator; log the other as challenger=")
        if evaluator.n:
            raise InputError("the evaluator has samples of no known time; pass its empty_copy()")
        if evaluator.window is not None:
            raise InputError("the evaluator must have no window; a monitor's go in windows=")
        if evaluator.ignore is not None or getattr(evaluator, "softmax", False):
            raise InputError(
                "a monitor takes no ignore= or softmax=; log probabilities and real labels"
            )
        options = {
            "window": windows,
            "by": by,
            "feature": features,
            "max_segments": max_segments,
            "every": every,
            "history": history,
            "tz": tz,
            "wait": wait,
            "missing": missing,
            "grace": grace,
            "reference": reference,
            "baseline": baseline,
            "challenger_threshold": challenger_threshold,
            "alert": alerts,
            "false_alarm_budget": false_alarm_budget,
            "stall_after": stall_after,
            "on_alert": on_alert,
            "webhook": webhook,
            "public_url": public_url,
            "webhook_format": webhook_format,
            "examples": examples,
            "metric": metrics,
            "choose": choose,
            "state": state,
            "discard": discard,
        }
        given = {name: value for name, value in options.items() if value is not STORED}
        spec, task = monitor_spec(Task(evaluator), **given)
        if clock is not None:
            if not callable(clock):
                raise InputError(f"clock= must be a function like time.time, not {quoted(clock)}")
            check_time(clock())
        wall = SteadyClock() if clock is None else lambda: check_time(clock())
        self._recorder = Recorder(Core(spec, task, wall))
        if spec.growth_warning:
            logging.getLogger("streameval").warning(
                "The monitor has started: %s", spec.growth_warning
            )

    def flush(self) -> None:
        """Return once all that was logged before is counted, and is safe on disk."""
        self._recorder.flush()

    def lookup(self, id: Id) -> dict[str, Any] | None:
        """Return an id's `time`, `score`, `label`, `segment` and `held_until`, if it is held."""
        return self._recorder.lookup(id)

    def forget(self, id: Id | None = None, *, from_: Moment = None, to: Moment = None) -> int:
        """Take an id, or the predictions from `from_` and before `to`, out of all that is kept.

        Their labels go too, and both may be logged again. It returns how many went, which is 0 for
        an id that is not held. A range that reaches back past the held ids raises `InputError`.
        """
        return self._recorder.forget(id, from_=from_, to=to)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Flush, and copy the state into a new folder, which `state=` and `show` can then open."""
        self._recorder.backup(path)

    def close(self) -> None:
        """Flush, and release the state. It also runs at exit. `report` still works afterwards."""
        self._recorder.close()

    def report(self, *, explain: str | None = None, since: Moment = None) -> Report:
        """The report of all time, with `rows`, `labels`, `windows`, `periods` and `alerts`.

        With a metric to `explain`, it has the features' rows in which that is worst, or in which it
        has got worse `since` a time.
        """
        return self._recorder.report(explain, since)

    def collector(self) -> "Collector":
        """A collector, to register with a `prometheus_client` registry."""
        from streameval.server.prometheus import MonitorCollector

        return MonitorCollector(self._recorder)

    def asgi(self, *, intake: bool = False, guard: bool = True) -> "Starlette":
        """An ASGI app with the dashboard, /metrics, /api/report and /healthz.

        With `intake` it also takes events, at /api/predictions and /api/labels, and forgets them.
        A route whose token is not set answers only on loopback, by a local name. `guard=False`
        lifts that, for an app that guards the routes itself.
        """
        from streameval.server.app import app_of

        posts = self._recorder.open_to_posts() if intake else None
        return app_of(self._recorder, posts, guard=guard)

    def serve(self, *, host: str = "127.0.0.1", port: int = 0) -> AbstractContextManager[str]:
        """Serve `asgi` from a thread while in a `with`, which gives the URL. Port 0 is any.

        A `host` off loopback needs STREAMEVAL_READ_TOKEN.
        """
        from streameval.server.serving import serving

        return serving(self.asgi(), host, port)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        self.close()
