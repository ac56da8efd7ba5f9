"""Columns of pandas, polars and Arrow, read without making a Python object of each value.

An attribute is looked for on a column's type, since pandas takes microseconds to say that a series
lacks one.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FEW_ROWS, FEW_SEGMENTED_ROWS = 512, 4096
"""The largest batches that the compiled engine reads row by row, as it does single samples."""

_FEW = 128  # values, which cost less as objects than a call to Arrow does
_MOST_WHOLE = 2.0**53
_LIBRARIES = ("pandas", "polars", "pyarrow")
_ARROW_TEXTS = ("string", "large_string", "string_view")
_POLARS_TEXTS = ("String", "Categorical", "Enum")


class Coded(NamedTuple):
    """A column of names, as positions in a list of them."""

    codes: NDArray[np.integer]
    names: Sequence[Hashable]


def to_numpy(column: Any) -> NDArray[Any]:
    """Convert whatever has `__array__`. Times with a zone become numpy's, in UTC."""
    column = _unwrapped(column)
    dtype = getattr(column, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype") and column.dtype.kind == "M":
        column = column.__arrow_array__()
    elif hasattr(dtype, "tz"):
        return np.asarray(column.__array__(column.dtype.base))
    elif dtype is None and type(column).__module__.startswith("pyarrow"):
        return _arrow_to_numpy(column)
    array = np.asarray(column.__array__())
    if array.dtype.kind == "f" and _may_be_whole(column, dtype) and may_be_rounded(array):
        return np.array(list(column), object)
    return array


def may_be_rounded(floats: NDArray[Any]) -> bool:
    """Whether any is too large to stand for one integer. A null makes floats of a column of ids."""
    return float(np.fmax.reduce(np.abs(floats), axis=None, initial=0)) >= _MOST_WHOLE


def series_values(column: Any, most: int) -> NDArray[Any] | None:
    """Convert a series of up to so many values. A frame, or anything else, gives None."""
    if not _is_foreign(column) or hasattr(type(column), "columns") or len(column) > most:
        return None
    with suppress(RuntimeError, TypeError, ValueError):
        return to_numpy(column)
    return None


def frame_values(frame: Any, names: tuple[Hashable, ...], most: int) -> NDArray[Any] | None:
    """Convert a data frame of up to so many rows, if it has just these columns, in order."""
    if not (
        _is_foreign(frame) and hasattr(type(frame), "to_numpy") and hasattr(type(frame), "columns")
    ):
        return None
    if len(frame) > most or tuple(frame.columns) != names:
        return None
    with suppress(RuntimeError, TypeError, ValueError):
        return np.asarray(frame.to_numpy())
    return None


def as_objects(array: NDArray[Any]) -> list[Any]:
    """List an array's values. Nanoseconds would become integers, so times are rounded first."""
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]")
    objects: list[Any] = array.tolist()
    return objects


def own_codes(column: Any) -> Coded | None:
    """Have a categorical or a column of text numbered by its own library, if that is quicker.

    The names may repeat, or not occur. A missing value has one too.
    """
    if not _is_foreign(column) or len(column) < _FEW:
        return None
    column = _unwrapped(column)
    dtype = getattr(column, "dtype", None)
    if hasattr(type(column), "categories"):
        return _of_categorical(column)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _of_arrow(column.__arrow_array__(), column.dtype.na_value)
    if type(dtype).__name__ in _POLARS_TEXTS:
        return _of_arrow(column.to_arrow(), None)
    if hasattr(type(column), "dictionary_encode"):
        return _of_arrow(column, None)
    return None


def _is_foreign(column: object) -> bool:
    kind = type(column)
    return kind.__module__.partition(".")[0] in _LIBRARIES and hasattr(kind, "__array__")


def _arrow_to_numpy(column: Any) -> NDArray[Any]:
    if (nulls := getattr(column, "null_count", None)) is None:  # a table
        return np.stack([_arrow_to_numpy(each) for each in column.columns], axis=1)
    if not nulls:
        return np.asarray(column.__array__())
    # Of chunks with dictionaries, Arrow would put a value in place of each null.
    chunks = getattr(column, "chunks", [column])
    array = np.concatenate([chunk.__array__() for chunk in chunks if len(chunk)])
    if array.dtype.kind == "f" and may_be_rounded(array):
        return np.array(column.to_pylist(), object)
    return array


def _may_be_whole(column: object, dtype: Any) -> bool:
    """Whether a series of pandas or polars that has become floats may have been of integers."""
    if hasattr(dtype, "is_integer"):
        return bool(dtype.is_integer())
    return getattr(dtype, "kind", "f") != "f" and _is_foreign(column)


def _unwrapped(column: Any) -> Any:
    """Take the values of a pandas series or index, which are quicker to reach without it."""
    if hasattr(type(column), "array") and not hasattr(type(column), "levels"):
        return column.array
    return column


def _of_categorical(column: Any) -> Coded | None:
    if len(column.categories) > len(column):
        return None
    codes, names = column.codes.astype(np.intp), as_objects(to_numpy(column.categories))
    if column.codes.min() < 0:
        codes[codes < 0] = len(names)
        names.append(np.nan)
    return Coded(codes, names)


def _of_arrow(column: Any, missing: Hashable) -> Coded | None:
    is_encoded = hasattr(column.type, "index_type")
    if str(column.type.value_type if is_encoded else column.type) not in _ARROW_TEXTS:
        return None
    with suppress(NotImplementedError, ValueError):  # some dictionaries cannot be joined
        if not is_encoded:
            column = column.dictionary_encode()
        if hasattr(column, "chunks"):
            column = column.combine_chunks()
        if (count := len(column.dictionary)) > len(column):
            return None
        codes, names = column.indices, column.dictionary.to_pylist()
        if codes.null_count:
            codes = codes.cast("int64").fill_null(count)
            names.append(missing)
        return Coded(codes.to_numpy().astype(np.intp), names)
    return None
