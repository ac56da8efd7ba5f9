"""A report as an Arrow table, with the rows and columns of its CSV."""

from collections.abc import Sequence

import pyarrow as pa

from streameval.reports import spreadsheet
from streameval.reports.contents import Contents


def arrow_table(report: Contents) -> pa.Table:
    header, *rows = spreadsheet.cells(report)
    columns = [_column(values) for values in zip(*rows, strict=True)]
    return pa.table(columns, names=list(map(_text, header)))


def _column(values: Sequence[object]) -> pa.Array:
    """A metric that is undefined throughout is still a number. Mixed values become text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {bool}:
        return pa.array(values, pa.bool_())
    if kinds == {int} and all(abs(v) < 2**63 for v in values if isinstance(v, int)):
        return pa.array(values, pa.int64())
    if kinds in (set(), {float}, {int, float}):
        return pa.array([float(v) if isinstance(v, int) else v for v in values], pa.float64())
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()
