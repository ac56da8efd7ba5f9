"""Send predictions and labels to `streameval serve`, without ever making the caller wait."""

import os
from collections.abc import Callable, Mapping, Set
from time import time_ns
from typing import Any, Self

from streameval.accumulators.binary import require_output
from streameval.accumulators.checks import (
    MAX_SCORE,
    Id,
    Number,
    Time,
    check_id,
    check_name,
    check_score,
    check_time,
    check_whole,
)
from streameval.accumulators.columns import is_single
from streameval.errors import InputError, quoted
from streameval.evaluators.event_columns import checked_rows, label_rows, prediction_rows
from streameval.roles import OPTIONAL_KEYWORDS, UNIT_WEIGHT, Role
from streameval.sending import EXIT_PATIENCE, TOKEN, Endpoint, Sender, WireEvent


class Client:
    """Logs to a monitor in another process. It is thread-safe, and works after a fork.

    A call checks its event and queues it. A thread sends the queue, and tries again until the
    server has committed it. Only bad input raises.

    Parameters
    ----------
    url
        The server's address, with any prefix that a proxy gives it.
    token
        The server's ``STREAMEVAL_TOKEN``. Unless told, that variable of this process.
    model
        The model's name, where the server has several.
    buffer
        How many events may wait to be sent. Further ones are dropped.
    """

    def __init__(
        self, url: str, *, token: str | None = None, model: str | None = None, buffer: int = 100_000
    ) -> None:
        token = (os.environ.get(TOKEN, "") if token is None else token).strip()
        self._sender = Sender(Endpoint(url, token, model), check_whole(buffer, "buffer=", 1))

    @property
    def dropped(self) -> int:
        """How many of this process's events found the buffer full, or were unsent at the close."""
        return self._sender.dropped

    @property
    def rejected(self) -> int:
        """How many of this process's events the server has refused as bad input."""
        return self._sender.rejected

    def log_prediction(
        self,
        id: Id,
        score: object = None,
        *,
        y_pred: object = None,
        weight: Number = UNIT_WEIGHT,
        segment: Mapping[str, object] | None = None,
        time: Time | None = None,
        challenger: object = None,
        challenger_pred: object = None,
    ) -> None:
        """Note a prediction, made now unless told. The arguments are as for a `Monitor`."""
        further: dict[str, object] = {}  # only those given, which keeps the usual call quick
        if weight is not UNIT_WEIGHT:
            further["weight"] = weight
        if challenger is not None:
            further["challenger"] = challenger
        if challenger_pred is not None:
            further["challenger_pred"] = challenger_pred
        self._sender.put(_prediction(id, score, y_pred, segment, time, further))

    def log_label(self, id: Id, y_true: object, *, time: Time | None = None) -> None:
        """Note the true label of a prediction, which any process may have logged."""
        self._sender.put(_label(id, y_true, time))

    def log_predictions(
        self,
        ids: object,
        score: object = None,
        *,
        y_pred: object = None,
        weight: object = UNIT_WEIGHT,
        segment: object = None,
        time: object = None,
        challenger: object = None,
        challenger_pred: object = None,
    ) -> None:
        """Note many predictions, given as for an `update_many`. If one is bad, none is noted."""
        further = {"weight": weight, "challenger": challenger, "challenger_pred": challenger_pred}
        rows = prediction_rows(ids, score, y_pred, segment, time, further)
        for event in checked_rows(_prediction, rows):
            self._sender.put(event)

    def log_labels(self, ids: object, y_true: object, *, time: object = None) -> None:
        """Note many labels. If one is bad, none is noted."""
        for event in checked_rows(_label, label_rows(ids, y_true, time)):
            self._sender.put(event)

    def flush(self, timeout: float | None = 30.0) -> bool:
        """Whether all that is queued was committed, or rejected, within `timeout` seconds."""
        return self._sender.flush(timeout)

    def close(self, timeout: float | None = EXIT_PATIENCE) -> None:
        """Flush, and drop what is still unsent after `timeout` seconds."""
        self._sender.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        self.close()


def _prediction(
    id_: object,
    score: object,
    y_pred: object,
    segment: Any,
    moment: object,
    further: Mapping[str, object],
) -> WireEvent:
    # One flat dict of plain values is nothing for Python's collector to scan.
    try:
        event: WireEvent = {} if segment is None else {**segment}
    except TypeError:
        raise InputError(f"segment must be a dict, not {quoted(segment)}") from None
    event["$id"] = id_ if type(id_) is str and id_ else check_id(id_)
    event["$time"] = time_ns() // 1000 if moment is None else check_time(moment)
    if type(score) is float and -MAX_SCORE <= score <= MAX_SCORE:
        event["$score"] = score
    elif score is None:
        require_output(score, y_pred)
    else:
        event["$score"] = _each(score, check_score)
    if y_pred is not None:
        event["$prediction"] = _each(y_pred, lambda name: _name(name, "y_pred"))
    for keyword in further:
        if (value := further[keyword]) is not (role := OPTIONAL_KEYWORDS[keyword]).default:
            event[f"${role.name}"] = _checked(value, role)
    return event


def _checked(value: object, role: Role) -> object:
    if role.numbers is not None:
        return role.numbers.check(value)
    return _each(value, check_score) if role.holds == "score" else _name(value, str(role.keyword))


def _label(id_: object, y_true: object, moment: object) -> WireEvent:
    is_plain = type(y_true) in (bool, str)
    return {
        "$id": check_id(id_),
        "$time": time_ns() // 1000 if moment is None else check_time(moment),
        "$label": y_true if is_plain else _each(y_true, lambda name: _name(name, "y_true")),
    }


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
