"""The features of single calls, which wait as rows and are read as columns."""

from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import Any

from streameval.accumulators.bins import Floats, Ints

PLAIN_TYPES = frozenset({str, float, int, bool, type(None)})

TakenColumn = Sequence[object] | Floats | tuple[bytes, Ints]
"""Python's values. The compiled engine may give the same as floats, with NaN for None; or as ASCII
texts end to end with their offsets, where None is empty.
"""


def feature_row(features: object, names: tuple[object, ...]) -> tuple[object, ...] | None:
    """Return the names and then each value, if this is a dict of plain values with just those."""
    if type(features) is not dict or tuple(features) != names:
        return None
    if not PLAIN_TYPES.issuperset(map(type, features.values())):
        return None
    return names, *features.values()


def feature_columns(rows: list[Any]) -> list[TakenColumn] | None:
    """Return a column for each name, unless some of the rows are None or have other names."""
    if not (rows and all(rows)) or any(row[0] is not rows[0][0] for row in rows):
        return None
    flat, width = reduce(iadd, rows, list[object]()), len(rows[0])
    return [flat[place::width] for place in range(1, width)]
