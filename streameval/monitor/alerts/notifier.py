"""Delivering changes in order and at least once, without holding up whoever reports them."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from threading import Condition, Thread, current_thread

from streameval.monitor.alerts.status import FIRING, Alert
from streameval.monitor.alerts.webhook import DeliveryError

log = logging.getLogger("streameval.alerts")

MAX_UNDELIVERED = 10_000
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0  # seconds between attempts
REMINDER_INTERVAL = 30.0  # seconds
STOP_PATIENCE = 30.0  # seconds that a stop waits for any one change

_STOP_ATTEMPTS = 3  # that a stop gives a change which fails
_RETRYING = 5.0  # seconds after which it starts no more of them
_LISTED = 100  # undelivered changes in the log


def log_change(change: Alert) -> None:
    # An all-clear is a warning too, or a default set-up would log the alarm and never its end.
    log.log(logging.ERROR if change["state"] == FIRING else logging.WARNING, "%s", change["text"])


class Notifier:
    """A queue and a thread for one recipient, so that a slow one delays no other.

    A change leaves the queue only once it is delivered, or has failed `attempts` times. `remind` is
    called at the start and then regularly, between deliveries.
    """

    def __init__(
        self,
        name: str,
        send: Callable[[Alert], object],
        attempts: float = math.inf,
        remind: Callable[[], object] | None = None,
    ) -> None:
        self.name = name
        self.settled = 0  # how many changes have left the queue
        self.missed = 0  # how many were given up on, or pushed out
        self._send, self._attempts, self._remind = send, attempts, remind
        self._queue: deque[Alert] = deque()
        self._changed = Condition()
        self._thread: Thread | None = None
        # Once it is told to stop: how long a change may take, and when the present one began.
        self._patience, self._turn_began = math.inf, 0.0
        self._last_attempts = 0  # those that the present change has failed since the stop

    def post(self, changes: Iterable[Alert]) -> None:
        with self._changed:
            self._queue.extend(changes)
            excess = len(self._queue) - MAX_UNDELIVERED
            for _ in range(excess):
                self._queue.popleft()
                self.missed += 1
            self._changed.notify_all()
        if excess > 0:
            log.error("The %s is too far behind, and misses %d old changes.", self.name, excess)

    def undelivered(self) -> list[Alert]:
        with self._changed:
            return list(self._queue)

    def start(self) -> None:
        with self._changed:
            self._patience = math.inf
            if self._thread is None:
                self._thread = Thread(target=self._run, name=f"streameval-{self.name}", daemon=True)
                self._thread.start()

    def stop(self, timeout: float) -> None:
        """Have the thread end once the queue is empty, or a change cannot be delivered.

        Each change has `timeout` seconds, in which a recipient gets the pauses that it asks for.
        """
        with self._changed:
            self._patience, self._turn_began, self._last_attempts = timeout, time.monotonic(), 0
            self._changed.notify_all()

    def join(self) -> None:
        """Wait for the thread after a `stop`, for as long as it gets on with the queue."""
        while (thread := self._thread) and thread is not current_thread():
            if not thread.is_alive() or (left := self._deadline() - time.monotonic()) <= 0:
                return
            thread.join(left)

    def _is_stopping(self) -> bool:
        return self._patience < math.inf

    def _deadline(self) -> float:
        return self._turn_began + self._patience

    def _run(self) -> None:
        failures, reminder_at = 0, time.monotonic()
        while True:
            if self._remind is not None and time.monotonic() >= reminder_at:
                error = self._failure(self._remind)
                reminder_at = time.monotonic() + REMINDER_INTERVAL
                if error and error.retry_after and not self._pause(0, error.retry_after):
                    return
            with self._changed:
                patience = None if self._remind is None else reminder_at - time.monotonic()
                if not self._changed.wait_for(lambda: self._queue or self._is_stopping(), patience):
                    continue
                if not self._queue:
                    self._thread = None
                    return
                change = self._queue[0]
            error = self._failure(partial(self._send, deepcopy(change)))
            failures = 0 if error is None else failures + 1
            if error and failures < min(self._attempts, error.attempts):
                pause = min(FIRST_PAUSE * 2 ** min(failures - 1, 30), LONGEST_PAUSE)
                if not self._pause(pause, error.retry_after):
                    return
                continue
            with self._changed:
                if self._queue[0] is change:  # unless it was pushed out meanwhile
                    self._queue.popleft()
                self.settled += 1
                self.missed += error is not None
                self._turn_began, self._last_attempts = time.monotonic(), 0
            if error:
                log.error("Gave up on telling the %s: %s", self.name, change["text"])
            failures = 0

    def _pause(self, usual: float, asked: float) -> bool:
        """A stop cuts the usual pause short, for a few last attempts. False if the thread ends."""
        until = time.monotonic() + asked
        with self._changed:
            is_spent = False
            if not self._is_stopping():
                self._changed.wait_for(self._is_stopping, usual)
            elif asked:
                until = max(until, time.monotonic() + FIRST_PAUSE)
            else:
                self._last_attempts += 1
                until += FIRST_PAUSE * self._last_attempts
                is_late = until > self._turn_began + _RETRYING
                is_spent = is_late or self._last_attempts >= _STOP_ATTEMPTS
            if is_spent or self._changed.wait_for(
                lambda: self._deadline() < until, until - time.monotonic()
            ):
                self._thread = None
                return False
        return True

    def _failure(self, call: Callable[[], object]) -> DeliveryError | None:
        try:
            call()
        except DeliveryError as error:
            log.warning("The %s failed: %s", self.name, error)
            return error
        except Exception:
            log.exception("The %s failed.", self.name)
            return DeliveryError("it raised")
        return None


def stop_notifiers(notifiers: Sequence[Notifier], timeout: float = STOP_PATIENCE) -> list[str]:
    """Deliver all that can be, and log the rest. Gives a line for each recipient that lacks any."""
    for notifier in notifiers:
        notifier.stop(timeout)
    shortfalls = []
    for notifier in notifiers:
        notifier.join()
        if left := notifier.undelivered():
            texts = "".join(f"\n  {change['text']}" for change in left[:_LISTED])
            log.error(
                "Changes not yet delivered to the %s: %d. A monitor with a state sends them at its "
                "next start, and without one they are lost.%s",
                notifier.name,
                len(left),
                texts,
            )
        if count := len(left) + notifier.missed:
            shortfalls.append(f"the {notifier.name} did not get {count:,} of its notifications")
    return shortfalls
