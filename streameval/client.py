"""Send predictions and labels to `streameval serve`, from a queue in the caller's process."""

import os
from collections.abc import Callable, Sequence, Set
from datetime import tzinfo
from time import time_ns
from typing import Any, Literal, Self

from streameval.accumulators.binary import require_output
from streameval.accumulators.checks import (
    MAX_SCORE,
    Id,
    Time,
    check_id,
    check_name,
    check_score,
    check_whole,
)
from streameval.accumulators.columns import is_single
from streameval.accumulators.features import check_features
from streameval.accumulators.zones import in_zone, zone_named
from streameval.errors import InputError, quoted
from streameval.event_logger import Bulk, EventLogger, Further, checked_rows
from streameval.roles import ROLES, Role, cluster_text
from streameval.sending import STAMPED, TOKEN, Endpoint, Sender, WireEvent


class Client(EventLogger):
    """Logs to a monitor in another process. It is thread-safe, and works after a fork.

    A call checks its event and queues it. A thread sends the queue, and tries again until the
    server has committed it. Only bad input raises, and only a call with arrays waits for room.

    Parameters
    ----------
    url
        The server's address, with any prefix that a proxy gives it.
    token
        The server's ``STREAMEVAL_TOKEN``. Unless told, that variable of this process.
    model
        The model's name, where the server has several.
    buffer
        How many events may wait to be sent. Further single ones are dropped.
    tz
        The zone of times that have none. Without it, a machine off UTC refuses them.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        model: str | None = None,
        buffer: int = 100_000,
        tz: str | tzinfo | None = None,
    ) -> None:
        zone = None if tz is None else zone_named(tz)
        token = (os.environ.get(TOKEN, "") if token is None else token).strip()
        self._sender = Sender(Endpoint(url, token, model), check_whole(buffer, "buffer=", 1))
        self._recorder = _Wire(self._sender.put, self._sender.put_many, zone)

    @property
    def dropped(self) -> int:
        """How many of this process's events found the buffer full, or were unsent at the close."""
        return self._sender.dropped

    @property
    def rejected(self) -> int:
        """How many of this process's events the server has refused as bad input."""
        return self._sender.rejected

    def flush(self, timeout: float | None = 30.0) -> bool:
        """Whether all that was logged is committed, or rejected, within `timeout` seconds.

        After a drop it is False, once for each thread that asks.
        """
        return self._sender.flush(timeout)

    def close(self, timeout: float | Literal["auto"] | None = "auto") -> None:
        """Flush for as long as the server takes events, or for `timeout` seconds; drop the rest."""
        self._sender.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        self.close()


class _Wire:
    """Checks events as far as it can without the task, and `put`s them as they are sent."""

    def __init__(
        self,
        put: Callable[[WireEvent], None],
        put_many: Callable[[Sequence[WireEvent]], None],
        zone: tzinfo | None,
    ) -> None:
        self._put, self._put_many, self._zone = put, put_many, zone

    def log_prediction(
        self, id: Id, score: object, y_pred: object, segment: Any, time: Any, further: Further
    ) -> None:
        # One flat dict of plain values is nothing for Python's collector to scan.
        try:
            event: WireEvent = {} if segment is None else {**segment}
        except TypeError:
            raise InputError(f"segment must be a dict, not {quoted(segment)}") from None
        event["$id"] = id if type(id) is str and id else check_id(id)
        event["$time"] = time_ns() // 1000 if time is None else in_zone(self._zone, time)
        if type(score) is float and -MAX_SCORE <= score <= MAX_SCORE:
            event["$score"] = score
        elif score is None:
            require_output(score, y_pred)
        else:
            event["$score"] = _each(score, check_score)
        if y_pred is not None:
            event["$prediction"] = _each(y_pred, lambda name: _name(name, "y_pred"))
        for role in further:
            if role == "feature":
                event["$features"] = check_features(further[role])
            else:
                event[f"${role}"] = _checked(further[role], ROLES[role])
        self._put(event)

    def log_label(self, id: Id, y_true: object, time: Time | None) -> None:
        is_plain = type(y_true) in (bool, str)
        event = {
            "$id": check_id(id),
            "$time": time_ns() // 1000 if time is None else in_zone(self._zone, time),
            "$label": y_true if is_plain else _each(y_true, lambda name: _name(name, "y_true")),
        }
        if time is None:
            event[STAMPED] = True
        self._put(event)

    def log_many(self, bulk: Bulk) -> None:
        events: list[WireEvent] = []
        held = _Wire(events.append, events.extend, self._zone)
        checked_rows(held.log_label if bulk.feed == "labels" else held.log_prediction, bulk.rows())
        self._put_many(events)


def _checked(value: object, role: Role) -> object:
    if role.name == "cluster":  # the server hashes the name, as it does one in a log
        return cluster_text(value)
    if role.numbers is not None:
        return role.numbers.check(value)
    return _each(value, check_score) if role.holds == "score" else _name(value, str(role.keyword))


def _each(values: Any, check: Callable[[object], object]) -> object:
    """One value, or one for each class. The server knows the task, so it checks the rest."""
    if is_single(values):
        return check(values)
    if isinstance(values, Set):
        return {_name(name, "a label"): check(True) for name in values}
    if hasattr(values, "items"):
        return {_name(name, "a class"): check(value) for name, value in values.items()}
    return list(map(check, values))


def _name(value: object, role: str) -> str | int:
    if not isinstance(name := check_name(value, role), str | int):
        raise InputError(f"a monitor takes text or whole numbers as classes, not {quoted(name)}")
    return name
