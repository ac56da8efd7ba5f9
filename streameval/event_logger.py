"""The calls that log predictions and labels, which `Monitor` and `Client` share."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from streameval.accumulators.checks import Id, Number, Time
from streameval.accumulators.columns import as_array, checked_at, common_length, is_single
from streameval.accumulators.matrices import named_columns, rows_of
from streameval.roles import NUMBER_ROLES, ROLES, UNIT_WEIGHT

EventArguments = tuple[object, ...]
Further = dict[str, object]
"""The values that a call gave for further roles, by their names. The sink may keep the dict."""
Checked = TypeVar("Checked")

_USUAL_ROLES = {"score": "score", "prediction": "y_pred", "by": "segment", "time": "time"}
_SHARED_ROLES = (*NUMBER_ROLES, "feature")


class Bulk(NamedTuple):
    """The columns of a call with arrays, as they were given, by their roles.

    One weight, cluster, time or value of a segment or a feature serves all the rows.
    """

    feed: Literal["predictions", "labels"]
    ids: object
    columns: dict[str, Any]

    def rows(self) -> list[EventArguments]:
        """Split the columns into the arguments of single calls.

        >>> Bulk("predictions", [1, 2], {"score": [0.9, 0.2], "weight": 2}).rows()[1]
        (2, 0.2, None, None, None, {'weight': 2})
        """
        ids, given = self.ids, self.columns
        if self.feed == "labels":
            return _rows(ids, {"y_true": given["label"], "time": given.get("time")}, ["time"])
        usual = {keyword: given.get(role) for role, keyword in _USUAL_ROLES.items()}
        further = {role: str(ROLES[role].keyword) for role in given if role not in _USUAL_ROLES}
        shared = ["segment", "time", *(further[role] for role in further if role in _SHARED_ROLES)]
        shared += [keyword for keyword, values in usual.items() if values is None]
        rows = _rows(ids, usual | {further[role]: given[role] for role in further}, shared)
        if not further:
            none: Further = {}
            return [(*row, none) for row in rows]
        cut = 1 + len(usual)
        return [(*row[:cut], _given(zip(further, row[cut:], strict=True))) for row in rows]


class EventSink(Protocol):
    """It checks events, and queues them."""

    def log_prediction(
        self, id: Id, score: object, y_pred: object, segment: Any, time: Any, further: Further
    ) -> None: ...

    def log_label(self, id: Id, y_true: object, time: Time | None) -> None: ...

    def log_many(self, bulk: Bulk) -> None:
        """Queue all the events, or none if one is bad."""


class EventLogger:
    _recorder: EventSink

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
        cluster: object = None,
        features: Mapping[str, object] | None = None,
    ) -> None:
        """Note a prediction, made now unless told. The arguments are as for an `update`.

        `challenger` and `challenger_pred` are a second model's score and decision for the case.
        `cluster` names the user or card, whose predictions may be right or wrong together.
        Of the `features`, a monitor keeps those that it was told to watch.
        Bad input raises `InputError`, and changes nothing but a monitor's count of rejected rows.
        """
        further: Further = {}  # only those given, which keeps the usual call quick
        if weight is not UNIT_WEIGHT:
            further["weight"] = weight
        if challenger is not None:
            further["challenger"] = challenger
        if challenger_pred is not None:
            further["challenger_prediction"] = challenger_pred
        if cluster is not None:
            further["cluster"] = cluster
        if features is not None:
            further["feature"] = features
        self._recorder.log_prediction(id, score, y_pred, segment, time, further)

    def log_label(self, id: Id, y_true: object, *, time: Time | None = None) -> None:
        """Note the true label of a prediction. It may come first, or correct an earlier one."""
        self._recorder.log_label(id, y_true, time)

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
        cluster: object = None,
        features: object = None,
    ) -> None:
        """Note many predictions, given as for an `update_many`. If one is bad, none is noted."""
        columns = {
            "score": score,
            "prediction": y_pred,
            "by": segment,
            "time": time,
            "weight": weight,
            "challenger": challenger,
            "challenger_prediction": challenger_pred,
            "cluster": cluster,
            "feature": features,
        }
        self._recorder.log_many(Bulk("predictions", ids, _given(columns.items())))

    def log_labels(self, ids: object, y_true: object, *, time: object = None) -> None:
        """Note many labels. If one is bad, none is noted."""
        self._recorder.log_many(Bulk("labels", ids, {"label": y_true, "time": time}))


def checked_rows(check: Callable[..., Checked], rows: Sequence[EventArguments]) -> list[Checked]:
    return [checked_at(place, check, *row) for place, row in enumerate(rows)]


def _given(values: Iterable[tuple[str, object]]) -> Further:
    return {role: value for role, value in values if value is not ROLES[role].default}


def _rows(ids: object, given: Mapping[str, object], shared: Sequence[str]) -> list[EventArguments]:
    # numpy would round large integers in a list that also has a float or a negative one.
    columns = {"ids": list(ids) if isinstance(ids, list | tuple) else entries_of(ids, "ids")}
    for role, values in given.items():
        columns[role] = _column(values, role, len(columns["ids"]), role in shared)
    repeated = [role for role in shared if is_single(given[role])]
    common_length(**{role: each for role, each in columns.items() if role not in repeated})
    return list(zip(*columns.values(), strict=True))


def _column(values: object, role: str, size: int, may_be_single: bool) -> list[object]:
    if may_be_single and is_single(values):
        return [values] * size
    if (named := named_columns(values)) is None:
        return entries_of(values, role)
    parts: dict[Hashable, list[object]] = {
        name: _column(each, role, size, may_be_single) for name, each in named.items()
    }
    common_length(ids=range(size), **{f"{role}[{name!r}]": each for name, each in parts.items()})
    if not parts:
        return [{} for _ in range(size)]
    rows = zip(*parts.values(), strict=True)
    return list(map(dict, map(zip, repeat(tuple(parts)), rows)))


def has_zone(times: object) -> bool:
    """Whether a column of pandas, polars or Arrow has a time zone, which numpy would drop."""
    kind = getattr(times, "dtype", getattr(times, "type", None))
    kind = getattr(kind, "pyarrow_dtype", kind)
    return bool(getattr(kind, "tz", None) or getattr(kind, "time_zone", None))


def entries_of(values: Any, role: str) -> list[object]:
    """Return what a single call would be given for each row of a column."""
    if getattr(values, "shape", ())[1:] == (1,):
        return list(as_array(values, role).tolist())
    if getattr(getattr(values, "dtype", None), "kind", "") == "M" and not has_zone(values):
        return list(as_array(values, role))  # `tolist` would make nanoseconds integers
    if hasattr(values, "mask") and hasattr(values, "ndim"):
        as_array(values, role, values.ndim)  # refuses masked values
    rows = values.tolist() if getattr(values, "ndim", 0) and hasattr(values, "tolist") else values
    rows = rows if isinstance(rows, list) else rows_of(rows, role)
    return rows if isinstance(rows, list) else list(rows.tolist())
