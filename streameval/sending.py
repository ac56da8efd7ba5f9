"""The client's queue, and the thread that sends it."""

import json
import logging
import math
import os
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Condition, Event, Thread, local
from typing import Literal
from urllib.parse import quote
from uuid import uuid4
from weakref import WeakSet

from streameval.accumulators.canonical import canonical_text, is_interval
from streameval.accumulators.checks import is_missing
from streameval.errors import InputError, StateError, quoted
from streameval.exits import at_exit, cover_all_exits
from streameval.posting import HttpAnswer, Poster, split_http_url

TOKEN = "STREAMEVAL_TOKEN"
CLIENT_HEADER = "Streameval-Client"
"""Says that a request's fields are "$id", "$score" and so on, and its times in microseconds."""

STAMPED = "$stamped"
"""The field of a label whose "$time" is only that of its call."""

# How many seconds a batch may go untaken before the server counts as gone.
ROOM_PATIENCE = 30.0  # for a bulk call, which so outlasts a restart
EXIT_PATIENCE, FAILING_EXIT_PATIENCE = 10.0, 3.0  # for a close: in silence, and after a failure

WireEvent = dict[str, object]

_BATCH = 2000
_INTERVAL, _TIMEOUT, _LONGEST_PAUSE, _IDLE, _QUIET = 0.2, 30.0, 2.0, 4.0, 60.0  # seconds
_LONGEST_ANSWER = 4 << 20

_log = logging.getLogger("streameval")


class Endpoint:
    """A server's routes that take events. No proxy is used."""

    def __init__(self, url: str, token: str, model: str | None) -> None:
        if (parts := split_http_url(url)) is None:
            raise InputError(f"the URL must read like http://127.0.0.1:8000, not {quoted(url)}")
        if parts.username is not None or parts.query:
            raise InputError("the URL takes no password and no query; a token goes in token=")
        if not (token.isascii() and token.isprintable()):
            raise InputError("a token must be printable ASCII")
        self.url = f"{parts.scheme}://{parts.netloc}{quote(parts.path.rstrip('/'), '/%')}"
        if model is not None:
            self.url += f"/models/{quote(model, '')}"
        headers = {CLIENT_HEADER: "1"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        self._poster = Poster(headers, _TIMEOUT, uses_proxy=False)

    def post(self, feed: str, body: bytes, key: str) -> HttpAnswer:
        headers = {"Idempotency-Key": key}
        return self._poster.post(f"{self.url}/api/{feed}", body, headers, _LONGEST_ANSWER)


class Sender:
    """Callers only append. The thread starts with the first event, and ends when idle."""

    def __init__(self, endpoint: Endpoint, capacity: int) -> None:
        self._endpoint, self._capacity = endpoint, capacity
        self._is_closed = False
        self._reset()
        _senders.add(self)

    def put(self, event: WireEvent) -> None:
        if len(self._queue) < self._capacity:
            self._queue.append(event)
        elif self._is_closed:
            raise StateError("the client is closed")
        else:
            with self._changed:
                self.dropped += 1
        if not self._is_running:
            self._start()

    def put_many(self, events: Sequence[WireEvent]) -> None:
        """Queue events as the server makes room, or as single ones once it counts as gone.

        They leave half of the buffer free, for the single calls of other threads.
        """
        share, start = math.ceil(self._capacity / 2), 0

        def has_room() -> bool:
            return len(self._queue) < share

        def is_gone() -> bool:
            return time.monotonic() > self._trying_since + ROOM_PATIENCE

        with self._changed:
            while start < len(events) and self._wait_until(has_room, is_gone):
                end = start + max(share - len(self._queue), 0)
                self._queue.extend(events[start:end])
                self._start()
                start = end
            if start and self._is_closed:
                self.dropped += len(events[start:])
        for event in events[start:]:
            self.put(event)

    def flush(self, timeout: float | None) -> bool:
        """Whether all is settled, and nothing was dropped since this thread last heard of that."""
        with self._changed:
            is_settled = self._settling()
            self._changed.wait_for(lambda: is_settled() or self._is_closed, timeout)
            if self._is_closed:
                return not self.dropped
            if not is_settled():
                return False
            known: int = getattr(self._flusher, "dropped", 0)
            self._flusher.dropped = self.dropped
            return self.dropped == known

    def drain(self, start: float) -> None:
        """Wait for what is queued, while the server takes it. It has until a while past `start`."""

        def is_gone() -> bool:
            patience = FAILING_EXIT_PATIENCE if self._is_failing else EXIT_PATIENCE
            return time.monotonic() > max(start, self._trying_since) + patience

        with self._changed:
            self._wait_until(self._settling(), is_gone)

    def close(self, timeout: float | Literal["auto"] | None) -> None:
        if timeout == "auto":
            self.drain(time.monotonic())
        else:
            self.flush(timeout)
        with self._changed:
            if not self._is_closed:
                self._is_closed, self._capacity = True, 0
                self.dropped += self._taken + len(self._queue) - self._settled
                self._queue.clear()
                self._changed.notify_all()
        self._woken.set()
        self._tell_of_drops(at_once=True)

    def _settling(self) -> Callable[[], bool]:
        """Hurry the thread, and give a test of whether all that is queued by now is settled."""
        target = self._taken + len(self._queue)
        self._woken.set()
        return lambda: self._settled >= target

    def _wait_until(self, is_over: Callable[[], bool], is_gone: Callable[[], bool]) -> bool:
        """Wait for `is_over`, under the lock. False if it is closed or `is_gone` first."""
        while not (self._is_closed or is_over()):
            self._start()
            if not self._is_running or is_gone():
                return False
            self._woken.set()
            self._changed.wait(_INTERVAL)
        return not self._is_closed

    def _reset(self) -> None:
        self.dropped = self.rejected = self._told_drops = 0
        self._queue = deque[WireEvent]()
        self._taken = self._settled = 0  # events that have left the queue; and are answered
        self._changed, self._woken = Condition(), Event()
        self._is_running = False
        self._trying_since = math.inf  # when the request under way was first tried
        self._is_failing = False  # whether that one has failed
        self._flusher = local()  # its `dropped` are those that a thread's flushes have told of
        self._told: dict[str, float] = {}

    def _start(self) -> None:
        with self._changed, suppress(RuntimeError):  # no thread is to be had; the next call retries
            if not self._is_running:
                Thread(target=self._run, name="streameval-client", daemon=True).start()
                self._is_running = True
                cover_all_exits()

    def _run(self) -> None:
        idle_until = time.monotonic() + _IDLE
        while True:
            if len(self._queue) < _BATCH:
                self._woken.wait(_INTERVAL)
                self._woken.clear()
            for _ in range(0, len(self._queue), _BATCH):
                self._send_a_batch()
                idle_until = time.monotonic() + _IDLE
            self._tell_of_drops()
            if self._is_closed or time.monotonic() > idle_until:
                with self._changed:
                    self._is_running = False  # first, so that no caller's event goes unnoticed
                    if self._is_closed or not self._queue:
                        return
                    self._is_running = True

    def _send_a_batch(self) -> None:
        with self._changed:
            events = [self._queue.popleft() for _ in range(min(len(self._queue), _BATCH))]
            self._taken += len(events)
            self._changed.notify_all()
        self._send("predictions", [event for event in events if "$label" not in event])
        self._send("labels", [event for event in events if "$label" in event])

    def _send(self, feed: str, events: list[WireEvent]) -> None:
        if not events or self._is_closed:
            return
        try:
            body = _ENCODER.encode(events).encode()
        except Exception as error:  # a segment may hold any object
            outcome: tuple[int, str] | str | None = f"it cannot be written as JSON: {error!r}"
        else:
            self._trying_since = time.monotonic()
            outcome = self._deliver(feed, body, len(events))
            self._trying_since, self._is_failing = math.inf, False
        if outcome is None:
            return
        if isinstance(outcome, str) and len(events) > 1:
            self._send(feed, events[: len(events) // 2])
            self._send(feed, events[len(events) // 2 :])
            return
        rejected, reason = (1, outcome) if isinstance(outcome, str) else outcome
        if rejected:
            self._warn("rejected", f"rejected {rejected:,} of the {feed}, such as for: {reason}")
        with self._changed:
            if not self._is_closed:
                self.rejected += rejected
                self._settled += len(events)
                self._changed.notify_all()

    def _deliver(self, feed: str, body: bytes, count: int) -> tuple[int, str] | str | None:
        """Try until closed. Gives how many rows were rejected and why, or why the body was."""
        key, pause = uuid4().hex, 0.05
        while not self._is_closed:
            retry_after = 0.0
            try:
                status, retry_after, answer = self._endpoint.post(feed, body, key)
                if status == 200:
                    return _rejections(answer, count)
                problem = f"{status} {quoted(answer.decode(errors='replace'), 300)}"
                if status == 413 or (status == 400 and answer.startswith(b'{"error"')):
                    return problem
            except Exception as error:  # whatever a server does, the events are kept
                problem = quoted(error, 300)
            self._is_failing = True
            if pause > 0.05:  # one failure is no news
                self._warn("failed", f"did not take events, which are kept for now: {problem}")
            self._tell_of_drops()
            with self._changed:
                wait = max(pause * random.uniform(0.5, 1), min(retry_after, _QUIET))
                self._changed.wait_for(lambda: self._is_closed, wait)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return None

    def _tell_of_drops(self, *, at_once: bool = False) -> None:
        dropped = self.dropped
        if at_once:
            self._told.pop("dropped", None)
        if dropped > self._told_drops and self._warn(
            "dropped", f"fell behind, so {dropped:,} events have been dropped"
        ):
            self._told_drops = dropped

    def _warn(self, kind: str, message: str) -> bool:
        """Each kind of warning comes at most once a minute."""
        now = time.monotonic()
        if is_due := now >= self._told.get(kind, now):
            self._told[kind] = now + _QUIET
            _log.warning("The monitor at %s %s", self._endpoint.url, message)
        return is_due


def _rejections(answer: bytes, count: int) -> tuple[int, str]:
    receipt = json.loads(answer)
    rejected = receipt["rejected"]
    if type(rejected) is not list or receipt["accepted"] + len(rejected) != count:
        raise ValueError("the answer does not account for the events")
    return len(rejected), quoted(rejected[0]["error"], 300) if rejected else ""


def _plain(value: object) -> object:
    """A segment's value that JSON has no type for."""
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    with suppress(ValueError):  # an array is neither missing nor not
        if is_missing(value):
            return None
    return canonical_text(value) if isinstance(value, bytes) or is_interval(value) else str(value)


_ENCODER = json.JSONEncoder(
    separators=(",", ":"), skipkeys=True, check_circular=False, default=_plain
)
_senders: WeakSet[Sender] = WeakSet()


@at_exit
def _close_all() -> None:
    start = time.monotonic()
    for sender in list(_senders):
        sender.drain(start)
        sender.close(0)


def _start_afresh() -> None:
    """The parent sends what it has queued."""
    for sender in _senders:
        sender._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
