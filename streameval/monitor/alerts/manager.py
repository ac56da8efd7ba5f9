"""All of a monitor's alerts."""

import inspect
import re
import time as clocks
from collections import deque
from collections.abc import Callable
from threading import Event, RLock, Thread

from streameval.accumulators import checks
from streameval.accumulators.state import Dump
from streameval.errors import InputError, option, quoted
from streameval.evaluators.tasks import Task
from streameval.monitor.alerts.differences import DifferenceAlarms
from streameval.monitor.alerts.doubts import REST
from streameval.monitor.alerts.drift import DriftAlerts
from streameval.monitor.alerts.earlier import firing_in
from streameval.monitor.alerts.looks import Looks
from streameval.monitor.alerts.notifier import STOP_PATIENCE, Notifier, log_change, stop_notifiers
from streameval.monitor.alerts.rules import AlertRule, parse_alert
from streameval.monitor.alerts.stalls import feeds_for
from streameval.monitor.alerts.status import (
    FIRING,
    OK,
    Alert,
    Identity,
    identity_of,
    sentence,
    spelled_since,
    view_query,
)
from streameval.monitor.alerts.tracker import Tracker
from streameval.monitor.alerts.webhook import Webhook
from streameval.monitor.spec import AlertOptions
from streameval.monitor.state import MonitorState
from streameval.monitor.store.database import Database
from streameval.pipeline.alert_causes import has_causes, with_causes
from streameval.pipeline.board import Board
from streameval.pipeline.cautions import of_board
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.events import Changes, Events
from streameval.pipeline.gates import is_on_difference, is_on_psi
from streameval.pipeline.report import Reporter
from streameval.pipeline.rules import Rule
from streameval.reports.withholding import figures_of, why_withheld

_CALLBACK_ATTEMPTS = 5  # one that always raises must not keep later changes from it
_TICK = 0.25  # seconds between looks at the feeds
_TOLD = "alerts_told"
_PUBLIC_URL = re.compile(r"https?://[^\s?#<>|/@]+(/[^\s?#<>|]*)?")
KEPT_CHANGES = 1000


def _check_url(url: object) -> str:
    if not (isinstance(url, str) and len(url) <= 500 and _PUBLIC_URL.fullmatch(url)):
        raise InputError(
            f"{option('public_url')} is where people reach the dashboard, such as "
            "https://example.org/fraud/, without a password or a query"
        )
    return url


def _check_budget(budget: object) -> float:
    outcomes = checks.check_number(budget, name := option("false_alarm_budget"))
    if not 10 <= outcomes <= 1e30:
        raise InputError(
            f"{name} is the number of outcomes per false alarm, such as 1_000_000, "
            f"and must be from 10 to 1e30, not {quoted(budget)}"
        )
    return outcomes


def _notifiers(options: AlertOptions, firing: Callable[[], list[Alert]]) -> list[Notifier]:
    def named(change: Alert) -> Alert:
        name = options.model
        return change | {"model": name, "text": f"{name}: {change['text']}"} if name else change

    notifiers = [Notifier("log", lambda change: log_change(named(change)))]
    if (on_alert := options.on_alert) is not None:
        if not callable(on_alert) or inspect.iscoroutinefunction(on_alert):
            raise InputError(f"on_alert must be a function, and not async, not {quoted(on_alert)}")
        notifiers.append(Notifier("callback", on_alert, _CALLBACK_ATTEMPTS))
    if options.webhook is not None:
        hook = Webhook(options.webhook, options.webhook_format)
        remind = (lambda: hook.remind([*map(named, firing())])) if hook.needs_reminders else None
        notifiers.append(Notifier("webhook", lambda change: hook(named(change)), remind=remind))
    elif options.webhook_format != "json":
        raise InputError(f"{option('webhook_format')} needs {option('webhook')}")
    return notifiers


class Alerts:
    """Rules on metrics and on silent feeds, their states, and the changes yet to be delivered.

    It is thread-safe, and only `stop` ever waits for a recipient. Each alert that fires or resolves
    goes to the logger "streameval.alerts" too. `clock` gives the present in epoch seconds.
    The rules go by the board of the `state`, which `catch_up` brings up to date.
    """

    def __init__(
        self,
        options: AlertOptions,
        counting: CountSpec,
        task: Task,
        clock: Callable[[], float] = clocks.time,
        state: MonitorState | None = None,
        catch_up: Callable[[], None] = lambda: None,
    ) -> None:
        given = [parse_alert(text, task.name, counting.by, task.classes) for text in options.alert]
        self._compared: object = None  # the board's counts when they were last looked at
        self._rests_until = 0.0
        self._given, self._budget = given, _check_budget(options.false_alarm_budget)
        self.rules = [rule if isinstance(rule, Rule) else rule.test for rule in given]
        self._state, self._catch_up = state or MonitorState(Board(counting, task)), catch_up
        self._empty_rules()
        self._told: dict[Identity, Alert] = {}  # those that fire, as far as recipients know
        self.is_recounting = False
        self._clock = clock
        self._feeds = feeds_for(options.stall_after, self._now())
        self._notifiers = _notifiers(options, self._firing)
        self._public_url = None if options.public_url is None else _check_url(options.public_url)
        self._history: deque[Alert] = deque(maxlen=KEPT_CHANGES)
        self._posted = 0
        self._saved: int | None = None  # how many were posted when `_told` was last saved
        self._lock = RLock()
        self._stopped: Event | None = None
        self._is_ending = False

    @property
    def revision(self) -> int:
        """Rises when a change is found or delivered, either of which calls for a new `dump`."""
        return self._posted + sum(notifier.settled for notifier in self._notifiers)

    @property
    def looks(self) -> Looks:
        return self._tracker.looks

    def take(self, changes: Changes) -> None:
        """Note changes that the board has been given. A `look` must follow in the same commit."""
        with self._lock:
            self._tracker.take(changes)
            self._drift.take(changes.predicted)

    def withdraw(self, events: Events) -> None:
        """Take out predictions, with the labels that they have. A `look` must follow likewise."""
        with self._lock:
            self._tracker.withdraw(events)
            self._drift.withdraw(events, self._now())

    def look(self, *, more: bool = False, last: bool = False) -> None:
        """Count what was taken, and fire or resolve unless further labels arrive together with it.

        `more` says that some do, and `last` that none do.
        """
        with self._lock:
            changes = self._tracker.look(self._now(), more=more, last=last)
            changes += self._drift.look(self._now(), is_all=last)
            if not self.is_recounting:
                self._post(changes)

    def start_afresh(self) -> None:
        """Empty the rules for a recount, during which they post no change."""
        with self._lock:
            self._empty_rules()
            self._drift.is_saved = False
            self.is_recounting = True

    def end_recount(self) -> None:
        """Post how the rules now differ from what was told before the recount."""
        with self._lock:
            self.is_recounting = False
            self._post_differences()

    def wants_comparison(self, board: Board, *, now: bool) -> bool:
        """Whether to `compare`. Unless it is for `now`, that gets a small share of the time."""
        is_due = bool(self._differences) and (now or clocks.monotonic() >= self._rests_until)
        return is_due and self._compared != board.counts

    def compare(self, board: Board) -> None:
        """Hold the rules on differences to the board."""
        with self._lock:
            start, self._compared = clocks.monotonic(), board.counts.copy()
            cautions = of_board(board, board.total).keys() - {"segments"}
            for alarms in self._differences.values():
                if not why_withheld(cautions, figures_of(alarms.metric)):
                    changes = list(alarms.check(board, self._now()))
                    self._post([] if self.is_recounting else changes)
            self._rests_until = start + REST * (clocks.monotonic() - start)

    def delivered(self, feed: str) -> None:
        """Note that "predictions" or "labels" arrived just now."""
        if watched := self._feeds.get(feed):
            with self._lock:
                if watched.delivered(self._now()):
                    self._post([watched.alert()])

    def report(self) -> list[Alert]:
        """The report's `alerts`: each rule in each of its segments, and then the feeds."""
        with self._lock:
            self._check_feeds()
            differences = [alert for rule in self._differences.values() for alert in rule.report()]
            feeds = [feed.alert() for feed in self._feeds.values()]
            return self._tracker.alerts() + self._drift.alerts() + differences + feeds

    def history(self) -> list[Alert]:
        """The alerts as they were when they last fired or resolved, oldest first."""
        with self._lock:
            return list(self._history)

    def save(self, database: Database) -> Dump:
        """Write what is large and has changed, in a transaction, and return the `dump`."""
        with self._lock:
            if database.folder is not None:
                self._tracker.save(database)
                if self._drift.wants_saving(now=self._is_ending):
                    changes = self._drift.look(self._now(), is_all=True)
                    self._post([] if self.is_recounting else changes)
                    self._drift.save(database)
                if self._saved != self._posted:
                    database.put_json(_TOLD, {"firing": list(self._told.values())})
                    self._saved = self._posted
            return self.dump()

    def dump(self) -> Dump:
        """The rest of the state in JSON's types, with the changes that are yet to be delivered."""
        with self._lock:
            return {
                "followed": self._tracker.dump(),
                "rules": {name: rule.dump() for name, rule in self._differences.items()},
                "feeds": {name: feed.dump() for name, feed in self._feeds.items()},
                "history": list(self._history),
                "is_recounting": self.is_recounting,
                "undelivered": {
                    notifier.name: notifier.undelivered() for notifier in self._notifiers
                },
            }

    def restore(self, dump: Dump, database: Database) -> None:
        """Fill new `Alerts`. An alert that fired, and whose rule or feed is gone, is resolved.

        A malformed dump raises ValueError, TypeError or LookupError.
        """
        with self._lock:
            self._tracker.restore(dump, database)
            self._drift.restore(database)
            for name in self._differences.keys() & dump["rules"]:
                self._differences[name].restore(dump["rules"][name])
            for name in self._feeds.keys() & dump["feeds"]:
                self._feeds[name].restore(dump["feeds"][name])
            self._history.extend(dump["history"])
            self.is_recounting = dump.get("is_recounting", False)
            self.take_over(dump, database)

    def take_over(self, dump: Dump, database: Database) -> None:
        """Deliver what stored alerts had yet to, and resolve those of them that no longer fire."""
        with self._lock:
            for notifier in self._notifiers:
                notifier.post(dump["undelivered"].get(notifier.name, ()))
            if "followed" in dump:
                told = database.get_json(_TOLD)["firing"]
            else:
                told = firing_in(dump, self.report())
            self._told = {identity_of(alert): alert for alert in told}
            if not self.is_recounting:
                self._post_differences()

    def start(self) -> None:
        """Deliver changes, and look out for silent feeds, in the background."""
        with self._lock:
            for notifier in self._notifiers:
                notifier.start()
            if self._feeds and self._stopped is None:
                self._stopped = stopped = Event()
                Thread(target=self._tick, args=[stopped], name="streameval", daemon=True).start()

    def stop(self, timeout: float = STOP_PATIENCE) -> list[str]:
        """Deliver what can be, with `timeout` seconds for each change. The rest stays in `dump`.

        Gives a line for each recipient that did not get them all.
        """
        with self._lock:
            self._is_ending = True
            if self._stopped is not None:
                self._stopped.set()
                self._stopped = None
        return stop_notifiers(self._notifiers, timeout)

    def _empty_rules(self) -> None:
        given = self._given
        followed = [rule for rule in given if isinstance(rule, AlertRule)]
        self._tracker = Tracker(followed, self._budget, self._state, self._catch_up)
        self._differences = {str(r): DifferenceAlarms(r) for r in self.rules if is_on_difference(r)}
        on_psi = list(filter(is_on_psi, self.rules))
        self._drift = DriftAlerts(on_psi, self._budget, self._state, self._catch_up)
        self._compared = None

    def _post_differences(self) -> None:
        """Bring recipients from what they were told to what fires now."""
        firing = {identity_of(each): each for each in self.report() if each["state"] == FIRING}
        ended = {"state": OK, "since": spelled_since(self._now())}
        self._post(
            [alert | ended for key, alert in self._told.items() if key not in firing]
            + [alert for key, alert in firing.items() if key not in self._told]
        )

    def _firing(self) -> list[Alert]:
        with self._lock:
            current = {  # with the causes that were told
                (key := identity_of(alert)): self._told.get(key, {}) | alert
                for alert in self.report()
            }
            alerts = (self._told if self.is_recounting else current).values()
            return [self._notification(each) for each in alerts if each["state"] == FIRING]

    def _notification(self, alert: Alert) -> Alert:
        link = {} if self._public_url is None else {"url": self._public_url + view_query(alert)}
        return alert | {"text": sentence(alert)} | link

    def _now(self) -> int:
        return checks.check_time(self._clock())

    def _tick(self, stopped: Event) -> None:
        while not stopped.wait(_TICK):
            self._check_feeds()

    def _check_feeds(self) -> None:
        with self._lock:
            now = self._now()
            self._post([feed.alert() for feed in self._feeds.values() if feed.check(now)])

    def _with_causes(self, alerts: list[Alert]) -> list[Alert]:
        """Only the writer finds alerts with an onset, so no other thread reads the board here."""
        state = self._state
        if state.board.sample is None or not any(map(has_causes, alerts)):
            return alerts
        self._catch_up()
        return with_causes(alerts, Reporter(state.board, state.clock.now, False, ()))

    def _post(self, alerts: list[Alert]) -> None:
        if alerts:
            alerts = self._with_causes(alerts)
            self._posted += len(alerts)
            self._history.extend(alerts)
            for alert in alerts:
                self._told.pop(identity_of(alert), None)
                if alert["state"] == FIRING:
                    self._told[identity_of(alert)] = alert
            changes = list(map(self._notification, alerts))
            for notifier in self._notifiers:
                notifier.post(changes)
