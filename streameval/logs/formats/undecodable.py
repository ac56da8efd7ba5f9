"""Refuse bytes that are not UTF-8, but only in the columns that are read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, option
from streameval.logs.formats.blocks import Block, decode
from streameval.logs.values import arrays
from streameval.logs.values.cells import Cells
from streameval.logs.values.checks import check
from streameval.logs.values.columns import Column, stored
from streameval.logs.values.plan import Plan
from streameval.logs.values.refusals import CellReader

MARK = "\N{REPLACEMENT CHARACTER}"


def is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    try:
        arrays.from_bytes(data, np.array([0, len(data)])).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return True


def with_marks(block: Block) -> Block:
    """Put `MARK` in place of the bytes that are not UTF-8, so that any parser takes the block."""
    if is_utf8(block.data):
        return block
    return replace(block, data=decode(block.data).encode(), quotes=None)


def refuse_marked_rows(cells: Cells, plan: Plan) -> Cells:
    """Move the rows that have `MARK` in a cell to the broken ones.

    If nobody has named the encoding and such a row is otherwise sound, the fault is likely in the
    settings. That raises, since to skip the rows would leave out every name with an accent.
    """
    reader = CellReader(cells, plan)
    for column in stored(plan.columns):
        if not arrays.is_number((array := cells.of(column)).type):
            marked = arrays.matches(array, f"(?s).*{MARK}.*")
            reader.refuse(marked, column, encoding_advice(plan.settings.encoding))
    if plan.settings.encoding is None and reader.refused.any():
        sound = set(check(cells.only(reader.refused), plan).lines.tolist())
        if faults := [row for row in reader.rejected if row.line in sound]:
            first = min(faults, key=lambda row: row.line)
            raise InputError(f"{first}; if it is utf-8, name that, and such rows are bad rows")
    return replace(cells.only(~reader.refused), broken=reader.rejected)


def marked_names(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in stored(columns) if MARK in column.name]


def encoding_advice(named: str | None) -> str:
    """Say that something cannot be decoded, as the rest of a sentence about it."""
    return (
        f"is not {named or 'UTF-8'} text; name the log's encoding with {option('encoding')}, "
        "such as cp1252 or gbk"
    )
