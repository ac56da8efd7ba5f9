"""The forms that a value per class can come in: rows, dicts, matrices and data frames."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Set
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import columns
from streameval.accumulators.bins import Floats
from streameval.errors import InputError, listed, quoted


def _is_default(labels: Any) -> bool:
    """Whether these are pandas' default labels: 0, 1, 2..."""
    return type(labels).__name__ == "RangeIndex" and (labels.start, labels.step) == (0, 1)


def _is_numbering(labels: Any, expected: Collection[Hashable]) -> bool:
    """Whether these are default labels, where other names are `expected`."""
    return _is_default(labels) and bool(expected) and not all(one in expected for one in labels)


def is_unnamed(values: Any) -> bool:
    """Whether this is a data frame or a series whose labels are only positions."""
    return _is_default(getattr(values, "columns", getattr(values, "index", None)))


def named_values(row: Any, expected: Collection[Hashable]) -> dict[Hashable, object] | None:
    """The values of a dict or a labelled series by name, or None for anything else."""
    if not hasattr(row, "items") or _is_numbering(row.keys(), expected):
        return None
    return dict(row.items())


def named_columns(table: Any, expected: Collection[Hashable] = ()) -> dict[Hashable, object] | None:
    """The columns of a dict or a data frame by name, or None for anything else."""
    if isinstance(table, Mapping):
        return dict(table)
    names = getattr(table, "column_names", getattr(table, "columns", None))
    if names is None or _is_numbering(names, expected):
        return None
    if len(set(names)) < len(names):
        raise InputError(f"the columns {listed(names)} repeat a name")
    return {name: table[name] for name in names}


def columns_of_dicts(rows: object) -> dict[Hashable, object] | None:
    """Turn a list of dicts that all have plain numbers under the same names into columns."""
    if type(rows) is not list or set(map(type, rows)) != {dict}:
        return None
    names = list(rows[0])
    if len(names) < 2 or set(map(len, rows)) != {len(names)}:
        return None
    with suppress(KeyError, RuntimeError, TypeError, ValueError):
        numbers = np.array(list(chain.from_iterable(map(itemgetter(*names), rows))))
        if numbers.ndim == 1 and numbers.dtype.kind in "biuf":
            return dict(zip(names, numbers.reshape(len(rows), -1).T, strict=True))
    return None


def score_matrix(by_name: Mapping[Hashable, object]) -> Floats:
    scores = [columns.check_scores(column) for column in by_name.values()]
    columns.common_length(**dict(zip(map(quoted, by_name), scores, strict=True)))
    return np.array(scores).T


def rows_of(values: Any, role: str) -> NDArray[Any] | list[object]:
    """A matrix if `values` is unnamed rows of equal length; otherwise a list of its rows."""
    if type(values) is np.ndarray and values.ndim == 2:
        return values
    if hasattr(values, "to_pylist") or hasattr(values, "to_list"):  # a column of lists or structs
        values = values.to_pylist() if hasattr(values, "to_pylist") else values.to_list()
    elif isinstance(values, Iterator):
        values = list(values)
    if columns.is_single(values) or isinstance(values, Set):
        raise InputError(f"{role} must have an entry for each sample, not be {quoted(values)}")
    if isinstance(values, list | tuple) and any(hasattr(row, "items") for row in values):
        return list(values)
    try:
        return columns.as_array(values, role, 2)
    except InputError:
        return list(values)
