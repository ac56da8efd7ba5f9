"""Check the columns of a call with arrays, without making a Python object of each event.

A column is screened at once, and the checks of a single event judge its distinct or extreme values.
Whatever raises here is checked again row by row, which alone words a refusal.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators import columns
from streameval.accumulators.binary import require_output
from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import SECOND
from streameval.accumulators.columns import Coded, is_single
from streameval.accumulators.features import check_features
from streameval.accumulators.matrices import named_columns, score_matrix
from streameval.accumulators.pure.features import TakenColumn
from streameval.errors import InputError
from streameval.evaluators.segment_keys import SegmentKeys
from streameval.evaluators.tasks import Task
from streameval.event_logger import Bulk, entries_of, has_zone
from streameval.logs.values import arrays
from streameval.monitor.store.digests import id_array, id_bytes
from streameval.pipeline.counting import CountSpec
from streameval.roles import CHALLENGER_ROLES, NUMBER_ROLES

_FEW_ROWS = 64  # which are quicker one by one
_NUMERIC_TYPES = ("bool", "int", "uint", "float", "double", "timestamp", "datetime")


class UnusualColumnError(InputError):
    """A column may be good, but has a form that is only read row by row."""


class ScoreMatrix(NamedTuple):
    """A row for each event. Multiclass scores have the `classes` of their columns."""

    values: Floats
    classes: Sequence[Hashable] = ()


class ModelOutputs(NamedTuple):
    """What one model said: as each call's checks gave it, or as columns."""

    scores: Sequence[Any] | ScoreMatrix | None = None
    decisions: Coded | None = None


@dataclass
class PredictionColumns:
    """Checked predictions. Only the writer may give their segments and classes numbers."""

    ids: pa.Array
    times: Ints
    segments: Coded | None
    model: ModelOutputs
    challenger: ModelOutputs | None = None
    numbers: dict[str, Floats] = field(default_factory=dict)
    features: Mapping[Any, TakenColumn] = field(default_factory=dict)


class LabelColumns(NamedTuple):
    """Checked labels. A time that `is_stamped` is only that of its call."""

    ids: pa.Array
    times: Ints
    labels: Coded
    is_stamped: Bools


class BulkReader:
    """`check_time` is that of a single call."""

    def __init__(self, spec: CountSpec, task: Task, check_time: Callable[[Any], int]) -> None:
        self._task, self._check_time = task, check_time
        self._zone = None if spec.tz is None else spec.zone
        self._keys = SegmentKeys(spec.by) if spec.by else None
        self._takes_challenger = spec.takes_challenger and task.name != "multilabel"

    def read(self, bulk: Bulk) -> PredictionColumns | LabelColumns | None:
        """Return the checked columns, or None if they are few, unusual or bad."""
        ids, given = bulk.ids, bulk.columns
        if is_single(ids) or not isinstance(ids, Sized) or (size := len(ids)) < _FEW_ROWS:
            return None
        if any(map(_is_read_once, given.values())):
            return None
        if any(map(_is_nested, [ids, *map(given.get, ("time", *NUMBER_ROLES))])):
            return None
        try:
            times = self._times(given.get("time"), size)
            if bulk.feed == "predictions":
                return self._predictions(_check_ids(ids), times, given)
            labels = _check_classes(given["label"], "y_true", self._task.check_label)
            columns.common_length(ids=ids, y_true=labels.codes)
            return LabelColumns(
                _check_ids(ids), times, labels, np.full(size, given["time"] is None)
            )
        except InputError:
            return None

    def _predictions(self, ids: pa.Array, times: Ints, given: dict[str, Any]) -> PredictionColumns:
        size, segments = len(ids), None
        require_output(given.get("score"), given.get("prediction"))
        if self._keys is not None:
            segments = _check_segments(given.get("by"), self._keys, size)
        elif "by" in given:
            raise UnusualColumnError("the monitor has no segments")
        model = self._outputs(given.get("score"), given.get("prediction"), size)
        checked = PredictionColumns(ids, times, segments, model)
        if not given.keys().isdisjoint(CHALLENGER_ROLES):
            if not self._takes_challenger:
                raise UnusualColumnError("the monitor takes no challenger")
            theirs = given.get("challenger"), given.get("challenger_prediction")
            checked.challenger = self._outputs(*theirs, size)
        for role in filter(given.__contains__, NUMBER_ROLES):
            checked.numbers[role] = _check_numbers(given[role], role, size)
        columns.common_length(ids=ids, **checked.numbers)
        if "feature" in given:
            checked.features = _check_feature_columns(given["feature"], size)
        return checked

    def _outputs(self, scores: object, decisions: object, size: int) -> ModelOutputs:
        matrix = coded = None
        if scores is not None:
            matrix = _check_score_columns(scores, self._task)
            columns.common_length(ids=range(size), score=matrix.values)
        if decisions is not None:
            coded = _check_classes(decisions, "y_pred", self._task.check_label)
            columns.common_length(ids=range(size), y_pred=coded.codes)
        return ModelOutputs(matrix, coded)

    def _times(self, times: Any, size: int) -> Ints:
        if is_single(times):
            return np.full(size, self._check_time(times))
        if not (is_zoned := has_zone(times)):
            times = _in_numpy(times)
        is_local = _kind_of(times) == "M" and self._zone in (None, UTC)
        if not (is_zoned or is_local or _kind_of(times) in "iuf"):
            moments = np.fromiter(map(self._check_time, entries_of(times, "time")), np.int64)
            columns.common_length(ids=range(size), time=moments)
            return moments
        moments = columns.check_times(times, size).copy()
        for end in (int(moments.min()), int(moments.max())):
            self._check_time(np.datetime64(end, "us") if is_local else end / SECOND)
        return moments


def telling_events(checked: PredictionColumns | LabelColumns) -> Iterator[tuple[object, ...]]:
    """Yield a few multiclass events that demand of the classes all that these do.

    Each has a score, a class and any further values, as the checks of a single call give them.
    """
    if isinstance(checked, LabelColumns):
        yield from ((None, name) for name in checked.labels.names)
        return
    scores, decisions = checked.model
    if isinstance(scores, ScoreMatrix):
        for place in (scores.values.argmin(), scores.values.argmax()):
            yield (scores.classes, scores.values[place // len(scores.classes)].tolist()), None
    yield from ((None, name) for name in (decisions.names if decisions else ()))
    scores, decisions = checked.challenger or ModelOutputs()
    if isinstance(scores, ScoreMatrix):
        yield None, None, {"challenger": (scores.classes, ())}
    yield from ((None, name) for name in (decisions.names if decisions else ()))


def _check_ids(ids: Any) -> pa.Array:
    if _kind_of(ids := _in_numpy(ids)) in "iu":
        return arrays.from_integers(_own_copy(ids))
    texts: Sequence[Any] = ids if isinstance(ids, list | tuple) else entries_of(ids, "ids")
    if set(map(type, texts)) == {str} and all(texts) and "".join(texts).isascii():
        return arrays.from_values(texts)
    return id_array(list(map(id_bytes, texts)))


def _check_classes(values: Any, role: str, check: Callable[[object, str], Any]) -> Coded:
    """Check labels or decisions, each distinct one once. They may be rows of flags."""
    if _kind_of(values) in "biuf" and values.ndim == 2 and values.shape[1] > 1:
        rows = np.ascontiguousarray(columns.as_array(values, role, 2))
        codes, found = columns.coded(rows.view(f"V{rows[0].nbytes}"), role, _unchecked)
        flags: Sequence[Any] = found
        return Coded(codes, [check(np.frombuffer(row, rows.dtype).tolist(), role) for row in flags])
    codes, names = columns.coded(_plain_column(values, role), role, _unchecked)
    return Coded(codes, [check(name, role) for name in names])


def _check_segments(segment: Any, keys: SegmentKeys, size: int) -> Coded:
    if (named := named_columns(segment)) is None or not named.keys() >= {*keys.columns}:
        raise UnusualColumnError("the segments are not in columns")
    columns.common_length(ids=range(size), **_several_in(named))
    plain = {
        name: value if is_single(value := named[name]) else _plain_column(value, name)
        for name in keys.columns
    }
    return Coded(*keys.of_batch(plain, size))


def _check_score_columns(scores: Any, task: Task) -> ScoreMatrix:
    """Check scores, of which every event has the same ones."""
    named = named_columns(scores)
    if task.name == "binary" and not _is_nested(scores):
        return ScoreMatrix(columns.check_scores(scores)[:, None].copy())
    if named is None and _kind_of(scores) in "biuf":
        matrix = columns.check_scores(scores, 2).copy()
        first = task.check_score(matrix[:1].ravel().tolist())
    elif named and task.name == "multiclass":
        matrix = np.ascontiguousarray(score_matrix(named))
        first = task.check_score(dict.fromkeys(named, 0.0))
    else:
        raise UnusualColumnError("the scores are not a matrix")
    if task.name != "multiclass":
        return ScoreMatrix(matrix)
    assert isinstance(first, tuple)
    return ScoreMatrix(matrix, first[0])


def _check_numbers(values: Any, role: str, size: int) -> Floats:
    check = NUMBER_ROLES[role].check
    if is_single(values):
        return np.full(size, check(values))
    if role == "weight":
        weights = columns.check_weights(values, size)
        return np.ones(size) if weights is None else weights.copy()
    return np.fromiter(map(check, entries_of(values, role)), np.float64)


def _check_feature_columns(features: Any, size: int) -> dict[Any, TakenColumn]:
    if (named := named_columns(features)) is None:
        raise UnusualColumnError("the features are not in columns")
    columns.common_length(ids=range(size), **_several_in(named))
    checked: dict[Any, TakenColumn] = {}
    for name, values in named.items():
        if is_single(values):
            checked[name] = [check_features({name: values})[name]] * size
        elif _kind_of(numbers := _in_numpy(values)) in "iuf":
            checked[name] = _own_copy(numbers)
        else:
            cells = dict(enumerate(entries_of(values, "features")))
            checked[name] = list(check_features(cells).values())
    return checked


def _is_read_once(values: object) -> bool:
    """Whether it is or holds an iterator, which could not be checked again."""
    inner = values.values() if isinstance(values, Mapping) else ()
    return any(isinstance(each, Iterator) for each in (values, *inner))


def _is_nested(values: object) -> bool:
    """Whether it is a table or a list of lists, whose rows are no single values."""
    if isinstance(values, list | tuple):
        return not all(map(is_single, values[:1]))
    return named_columns(values) is not None


def _in_numpy(values: Any) -> Any:
    """Convert a column of Arrow's or polars' numbers or times, unless it has nulls."""
    nulls, kind = getattr(values, "null_count", 1), getattr(values, "type", None)
    if callable(nulls):
        nulls, kind = nulls(), getattr(values, "dtype", None)
    if not nulls and str(kind).lower().startswith(_NUMERIC_TYPES):
        return np.asarray(values)
    return values


def _kind_of(values: Any) -> str:
    """Return numpy's letter for the type of a column that is held in numpy, or else "O"."""
    dtype = getattr(values, "dtype", None)
    return dtype.kind if isinstance(dtype, np.dtype) else "O"


def _plain_column(values: Any, role: str) -> NDArray[Any]:
    """Keep each value's own type, which numpy would not for a list of several."""
    if is_single(values) or named_columns(values) is not None:
        raise UnusualColumnError(f"{role} is not one column")
    if _kind_of(values := _in_numpy(values)) in "biuf":
        return columns.as_array(values, role)
    entries = entries_of(values, role)
    return np.fromiter(entries, object, len(entries))


def _several_in(named: Mapping[Hashable, Any]) -> dict[str, Any]:
    """Return those of a table's columns that are not one value for all rows."""
    return {str(place): each for place, each in enumerate(named.values()) if not is_single(each)}


def _own_copy(numbers: Any) -> NDArray[Any]:
    """Copy a column of numbers, with 64 bits each."""
    array = columns.as_array(numbers, "a column")
    return array.astype(f"{array.dtype.kind}8")


def _unchecked(value: Any, role: str) -> Any:
    try:
        hash(value)
    except TypeError:
        raise UnusualColumnError(f"{role} has lists or sets") from None
    return value
