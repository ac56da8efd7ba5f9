"""Make typed tables of the rows that a database's driver gives."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from types import NoneType

import pyarrow as pa

from streameval.logs.values.arrays import from_values

_TYPED = [{kind} for kind in (bool, int, float, datetime, date, timedelta, list)] + [{int, float}]


def table_of(names: Sequence[str], rows: Sequence[Sequence[object]]) -> pa.Table:
    """Each table has types of its own, since in SQLite even one column can hold several."""
    columns = ([row[at] for row in rows] for at in range(len(names)))
    return pa.Table.from_arrays(list(map(_array, columns)), list(names))


def _array(values: Sequence[object]) -> pa.Array:
    """Decimals stay text, which is exact and does not depend on the scale of their neighbours."""
    if set(map(type, values)) - {NoneType} in _TYPED:
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return pa.array(values)
    return from_values([bytes(each) if type(each) is memoryview else each for each in values])
