"""A report as an Arrow table or a data frame, with the rows and columns of its CSV."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.reports.contents import Contents
from streameval.reports.rows import ReportRows
from streameval.reports.sections.inputs import ReadingSection

_TIMES = ("start", "end")
_TRUTHS = ("estimate_holds",)  # which has no value, and so no type, until labels come


def arrow_table(report: Contents) -> pa.Table:
    """An undefined value is null."""
    rows, place = (
        ReportRows.of(report),
        report.periods[-1].period if report.periods else report.period,
    )
    zone = (place and place.zone) or UTC
    reading = report.reading or ReadingSection([])
    columns = [
        *(_times(each, zone) if n in _TIMES else _column(each) for n, each in rows.period.items()),
        *(_segment_column(each, name, reading) for name, each in rows.segment.items()),
        *(pa.array(v, pa.bool_()) if n in _TRUTHS else _column(v) for n, v in rows.figures.items()),
    ]
    return pa.table(columns, names=list(map(_text, rows.header)))


def data_frame(report: Contents) -> Any:
    """Integers and booleans with blanks take pandas' nullable types, and so stay what they are."""
    import pandas as pd

    table = arrow_table(report)
    frame = table.to_pandas()
    for place, column in enumerate(table.columns):
        if column.null_count and (pa.types.is_integer(column.type) or column.type == pa.bool_()):
            frame.isetitem(place, pd.array(column.to_pylist(), _nullable(column.type)))
    return frame


def _nullable(kind: pa.DataType) -> str:
    return {"bool": "boolean", "uint64": "UInt64"}.get(str(kind), "Int64")


def _times(texts: Sequence[str | None], zone: tzinfo) -> pa.Array:
    times = {text: text and datetime.fromisoformat(text) for text in set(texts)}
    return pa.array([times[text] for text in texts], pa.timestamp("us", zone))


def _segment_column(values: Sequence[object], name: str, reading: ReadingSection) -> pa.Array:
    """A log's segments are text, which is cast back to the type that its column had."""
    column = _column(values)
    if column.null_count == len(column):
        column = pa.nulls(len(column), pa.string())
    if (stored := reading.segment_types.get(name)) is not None:
        with suppress(pa.ArrowException):  # a later log may have held other values
            return column.cast(stored)
    categories = reading.segment_categories.get(name, ())
    codes: dict[object, int | None] = {each: code for code, each in enumerate(categories)}
    codes[None] = None
    if categories and all(value in codes for value in values):
        indices = pa.array([codes[value] for value in values], pa.int32())
        return pa.DictionaryArray.from_arrays(indices, pa.array(categories), ordered=True)
    return column


def _column(values: Sequence[Any]) -> pa.Array:
    """A metric that is undefined throughout is still a number. Mixed values become text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {bool}:
        return pa.array(values, pa.bool_())
    if kinds == {int}:
        with suppress(OverflowError):
            return pa.array(values, pa.int64())
    elif all(kind is int or issubclass(kind, float) for kind in kinds):
        numbers = np.array(values, float)
        return pa.array(numbers, mask=~np.isfinite(numbers))
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()
