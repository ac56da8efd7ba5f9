"""Checked arrays from lists, numpy, pandas, polars and Arrow, none of which is imported for it.

Each function screens a whole column at once, and leaves the verdict on a suspect value, and the
wording, to `checks`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set, Sized
from contextlib import suppress
from datetime import date
from itertools import count
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import checks, parallel
from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.engine import read_times
from streameval.accumulators.foreign import (
    FEW_SEGMENTED_ROWS,
    as_objects,
    may_be_rounded,
    own_codes,
    to_numpy,
)
from streameval.accumulators.foreign import Coded as Coded
from streameval.accumulators.given_labels import GivenLabels
from streameval.accumulators.tensors import from_tensor
from streameval.errors import InputError, quoted

T = TypeVar("T")
G = TypeVar("G", bound=np.generic)

_CACHED = 1 << 18  # values that two passes can share in the processor's cache
_OBJECTS = (str, bytes, date, dict, set, frozenset)  # numpy makes no numbers of these
_MOSTLY_ENOUGH = 1 << 12  # rows, to show every name
_SMALL_NUMBER = 1 << 31


def is_single(value: object) -> bool:
    """Whether `value` is one value rather than a column of them."""
    if type(value) is list or type(value) is float:
        return type(value) is float
    if isinstance(dimensions := getattr(value, "ndim", None), int):
        return dimensions == 0
    return isinstance(value, str | bytes) or not isinstance(value, Sized | Iterator)


def several(values: T | Iterable[T] | None) -> tuple[T, ...]:
    """
    >>> several(None), several("ab"), several(iter([1, 2]))
    ((), ('ab',), (1, 2))
    """
    if values is None:
        return ()
    return (cast(T, values),) if is_single(values) else tuple(cast(Iterable[T], values))


def as_array(values: Any, role: str, dimensions: int = 1) -> NDArray[Any]:
    """`values` as an array, in which numbers stay numbers and nothing masked counts as data."""
    array: NDArray[Any] = values
    if type(values) is not np.ndarray or not values.ndim:
        array = _converted(values, role)
    if dimensions == 1 and array.shape[1:] == (1,):
        return array[:, 0]
    if array.ndim != dimensions:
        wanted = "one value" if dimensions == 1 else "one row of equal length"
        raise InputError(f"{role} must have {wanted} for each sample, but has shape {array.shape}")
    return array


def _converted(values: Any, role: str) -> NDArray[Any]:
    if is_single(values) or isinstance(values, Mapping | Set):
        raise InputError(f"{role} must have an entry for each sample, not be {quoted(values)}")
    if isinstance(values, np.ndarray):
        if hasattr(values, "mask") and np.ma.is_masked(values):
            raise InputError(f"{role} has masked values; leave those samples out")
        return np.asarray(values)
    values = from_tensor(values)
    if type(values) is not list and not hasattr(values, "__array__"):
        values = list(values)
    with suppress(RuntimeError, TypeError, ValueError):  # ragged, or tensors that numpy cannot read
        if not isinstance(values, list):
            return to_numpy(values)
        if not (values and isinstance(values[0], _OBJECTS)):
            array = np.asarray(values)
            if array.dtype.kind in "USc" or (array.dtype.kind == "f" and may_be_rounded(array)):
                return np.array(values, object)
            return array
    return np.fromiter(values, object, len(values))


def checked_at(row: int, check: Callable[..., T], *arguments: object) -> T:
    """Run a check of one sample, and name its position if it fails."""
    try:
        return check(*arguments)
    except InputError as error:
        raise InputError(f"sample {row}: {error}") from None


def common_length(**columns: Sized | None) -> int:
    lengths = {role: len(column) for role, column in columns.items() if column is not None}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{role} has {length}" for role, length in lengths.items())
        raise InputError(f"the columns differ in length: {found}")
    return next(iter(lengths.values()))


def coded(values: object, role: str, check: Callable[[object, str], Hashable]) -> Coded:
    """The distinct values of a column in order of appearance, each passed through `check` once."""
    positions: dict[Hashable, int] = {}

    def position_of(value: object, role: str) -> int:
        return positions.setdefault(check(value, role), len(positions))

    codes = mapped(values, role, position_of, np.intp)
    return Coded(codes, list(positions))


def mapped(
    values: object, role: str, check: Callable[[object, str], int], kind: type[G]
) -> NDArray[G]:
    """What `check` makes of each value. It sees the distinct ones once, in order of appearance."""
    if not isinstance(values, Coded):
        values = own_codes(values) or _numbered(as_array(values, role))
    codes, names = values
    first_rows = np.full(len(names), len(codes))
    for start in (codes[:_MOSTLY_ENOUGH], codes):
        first_rows[start[::-1]] = np.arange(len(start) - 1, -1, -1)  # the last write stands
        found = np.count_nonzero(first_rows < len(codes))
        if found == len(names) or len(start) == len(codes):
            break
    results = np.zeros(len(names), kind)
    for code in np.argsort(first_rows)[:found].tolist():
        results[code] = checked_at(first_rows[code], check, names[code], role)
    return results.take(codes)


def _numbered(array: NDArray[Any]) -> Coded:
    """Whole numbers that lie close together count from the least. Other values are hashed."""
    if array.dtype.kind in "biuf" and len(array):
        least, most = array.min().item(), array.max().item()
        if -_SMALL_NUMBER < least <= most < min(least + len(array), _SMALL_NUMBER):
            codes = array.astype(np.intp, copy=False)
            if array.dtype.kind != "f" or (codes == array).all():
                names = np.arange(int(least), int(most) + 1).astype(array.dtype).tolist()
                return Coded(codes - int(least) if least else codes, names)
    items = as_objects(array)
    positions: defaultdict[Hashable, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(positions.__getitem__, items), np.intp, len(items))
    except TypeError:  # each is left to the check
        return Coded(np.arange(len(items)), items)
    return Coded(codes, list(positions))


def plain_truths(array: NDArray[Any], given: GivenLabels, role: str) -> Bools | None:
    """True/False, 1/0 or 1/-1 as booleans; None if the array may hold anything else."""
    kind = array.dtype.kind
    if kind not in "biuf" or (kind == "f" and not (array == array.round()).all()):
        return None
    has_minus_one = kind != "b" and not _within(array, 0, 1)
    if has_minus_one:
        if not _within(array, -1, 1):
            return None
        given.note_negative(role, -1)
    truths: Bools = array if kind == "b" else array == 1
    if not (array if has_minus_one else truths).all():
        given.note_negative(role, 0)
    return truths


def check_labels(values: object, labels: checks.BinaryLabels, role: str) -> Bools:
    if not isinstance(values := own_codes(values) or values, Coded):
        values = as_array(values, role)
        truths = plain_truths(values, labels.given, role) if labels.positive is None else None
        if truths is not None:
            if len(values) <= FEW_SEGMENTED_ROWS and not labels.knows_both(role):
                for label in np.unique(values).tolist():  # a lane takes only labels that it knows
                    labels.check(label, role)
            return truths
    return mapped(values, role, labels.check, np.bool_)


def _within(array: NDArray[Any], least: float, most: float) -> bool:
    """False for any NaN too."""
    if array.size <= _CACHED:
        return not array.size or bool(least <= array.min() and array.max() <= most)
    step = max(_CACHED * len(array) // max(array.size, 1), 1)

    def check(rows: slice) -> bool:
        parts = (array[start : start + step] for start in range(rows.start, rows.stop, step))
        return all(least <= part.min() and part.max() <= most for part in parts)

    return all(parallel.in_parts(check, len(array)))


def _check_each(array: NDArray[np.generic], check: Callable[[object], T]) -> list[T]:
    with suppress(InputError):
        return list(map(check, array.flat))
    width = array.size // max(len(array), 1)
    return [checked_at(place // width, check, value) for place, value in enumerate(array.flat)]


def _numbers(
    array: NDArray[np.generic], least: float, most: float, check: Callable[[object], float]
) -> Floats:
    if array.dtype.kind not in "biuf":
        return np.array(_check_each(array, check), float).reshape(array.shape)
    numbers = array.astype(np.float64, copy=False)
    if not _within(numbers, least, most):
        first = tuple(np.argwhere(~((numbers >= least) & (numbers <= most)))[0])
        checked_at(first[0], check, numbers[first])
    return numbers


def check_scores(values: object, dimensions: int = 1) -> Floats:
    array = as_array(values, "score", dimensions)
    return _numbers(array, -checks.MAX_SCORE, checks.MAX_SCORE, checks.check_score)


def check_weights(values: object, length: int) -> Floats | None:
    """None stands for a weight of 1 throughout."""
    if is_single(values):
        weight = checks.check_weight(values)
        return None if weight == 1 else np.full(length, weight)
    weights = _numbers(as_array(values, "weight"), 0, checks.MAX_WEIGHT, checks.check_weight)
    common_length(y_true=range(length), weight=weights)
    for row in np.flatnonzero((weights > 0) & (weights < checks.MIN_WEIGHT))[:1]:
        checked_at(row, checks.check_weight, weights[row])
    return weights


def check_times(values: object, length: int) -> Ints:
    """Times as whole microseconds since the epoch."""
    if is_single(values):
        return np.full(length, checks.check_time(values))
    array = as_array(values, "time")
    common_length(y_true=range(length), time=array)
    if array.dtype.kind in "iuf":
        seconds = _numbers(array, checks.EARLIEST, checks.LATEST, checks.check_time)
        return np.rint(seconds * checks.SECOND).astype(np.int64)
    if array.dtype.kind == "M":
        times = array.astype("datetime64[us]").view(np.int64)
        if _within(times, checks.EARLIEST * checks.SECOND, checks.LATEST * checks.SECOND):
            return times
    if array.dtype.kind == "O":
        with suppress(InputError):
            return read_times(array.tolist())
    return np.array(_check_each(array, checks.check_time), np.int64)


def groups(keys: NDArray[np.integer]) -> Iterator[tuple[int, slice | NDArray[np.intp]]]:
    """Each distinct key, rising, with the rows that have it, in their own order."""
    order, spans = sorted_groups(keys)
    return ((key, span if order is None else order[span]) for key, span in spans)


def sorted_groups(
    keys: NDArray[np.integer],
) -> tuple[NDArray[np.intp] | None, Iterator[tuple[int, slice]]]:
    """The stable order that sorts the keys, if they need one; and each key's span in that order."""
    if not len(keys):
        return None, iter(())
    order = None
    if (keys[1:] < keys[:-1]).any():
        offsets = keys - keys.min()
        # numpy sorts 8 and 16 bits by radix, several times faster.
        ranks = offsets.astype(np.min_scalar_type(offsets.max()))
        order = np.argsort(ranks, kind="stable")
    ranks = keys if order is None else ranks.take(order)
    starts = [0, *(np.flatnonzero(ranks[1:] != ranks[:-1]) + 1).tolist()]
    spans = map(slice, starts, [*starts[1:], len(keys)])
    firsts = keys[starts if order is None else order[starts]]
    return order, zip(map(int, firsts), spans, strict=True)
