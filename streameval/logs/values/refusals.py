"""Read the cells of a block column by column, and keep track of the rows that are refused."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats
from streameval.errors import option
from streameval.logs.values import arrays, lists
from streameval.logs.values.arrays import Mask
from streameval.logs.values.batch import CodedText, Rejection
from streameval.logs.values.cells import Cells
from streameval.logs.values.columns import Column
from streameval.logs.values.labels import is_missing
from streameval.logs.values.numbers import is_ambiguous, read_number, read_numbers
from streameval.logs.values.plan import Plan

_Meaning = TypeVar("_Meaning")


class CellReader:
    """A row is refused for the first fault found in it."""

    def __init__(self, cells: Cells, plan: Plan) -> None:
        self.cells = cells
        self.plan = plan
        self.refused = np.zeros(len(cells.lines), np.bool_)
        self.rejected = list(cells.broken)
        self._arrays: dict[Column, pa.Array] = {}

    def array(self, column: Column) -> pa.Array:
        """The column's values. A cell that is not blank must have the item that is asked for."""
        if column not in self._arrays:
            array = self.cells.of(column)
            if column.inside and array.null_count:
                self._arrays[column] = whole = self.cells.arrays[column.index]
                lacking = arrays.to_mask(array.is_null()) & ~are_missing(whole)
                path = ".".join(column.inside)
                self.refuse(lacking, column, f"has no item {path}; a list's items count from 0")
            self._arrays[column] = array
        return self._arrays[column]

    def refuse(self, rows: Mask, column: Column, reason: str | Callable[[str], str]) -> None:
        """Set rows aside. The reason may be a function of the cell's text."""
        if not rows.any():
            return
        array, cells = self.array(column), self.cells
        rows = rows & ~self.refused
        self.refused |= rows
        values = arrays.to_text(arrays.select(array, rows)).to_pylist()
        why = {
            value: reason if isinstance(reason, str) else reason(value or "") for value in {*values}
        }
        has_classes = column.role in ("label", "prediction")
        for row, value in zip(np.flatnonzero(rows).tolist(), values, strict=True):
            if (raw := cells.raw(row)) is not None:
                place = cells.file, int(cells.lines[row]), column.name
                biases = column.role if has_classes and value else None
                rejection = Rejection(*place, value or "", why[value], raw, cells.unit, biases)
                self.rejected.append(rejection)

    def categories(
        self, column: Column, read: Callable[[str], _Meaning]
    ) -> tuple[CodedText, list[_Meaning | None]]:
        """A column's distinct texts, and what each means. `read` refuses one with a ValueError."""
        codes, texts = arrays.distinct(self.array(column))
        meanings, reasons = read_each(texts, read)
        if reasons:
            refused = np.array([text in reasons for text in texts])
            self.refuse(refused[codes], column, reasons.__getitem__)
        return CodedText(codes, [*texts]), meanings

    def in_use(self, column: Column, coded: CodedText) -> CodedText:
        """A stored dictionary, unlike one made from text, may list values that no row has."""
        stored = pa.types.is_dictionary(self.array(column).type)
        return coded[:] if stored and self.cells.unit == "row" else coded

    def numbers(self, column: Column) -> Floats:
        """The number in each cell, or NaN. A list of one is its number."""
        array = self.array(column)
        if not (pa.types.is_nested(array.type) or arrays.may_contain(array, b"[(*")):
            return read_numbers(array, self.plan.decimal)
        items = lists.number_items(array)
        numbers = read_numbers(items.at(0), ".")
        is_single = items.lengths == 1
        if not pa.types.is_nested(array.type):  # (5) may be an accountant's -5
            is_single &= ~arrays.matches(array, r"\s*\([^,]*")
        others = read_numbers(arrays.select(array, ~is_single), self.plan.decimal)
        numbers = numbers.copy()
        numbers[~is_single] = others
        return numbers

    def why_no(self, noun: str, limits: str, text: str) -> str:
        """Why a text gave no number within the limits."""
        if not math.isnan(read_number(text, self.plan.decimal)):
            return f"is not {limits}"
        if is_ambiguous(text):
            return why_ambiguous()
        return f"is no {noun}" if is_missing(text) else "is not a finite number"

    def rows_with(self, rows: NDArray[np.intp]) -> Mask:
        """A mask of the rows at these positions."""
        return np.bincount(rows, minlength=len(self.refused)) > 0


def read_each(
    texts: list[str], read: Callable[[str], _Meaning]
) -> tuple[list[_Meaning | None], dict[str, str]]:
    """What each text means, and for those that `read` refuses, why."""
    meanings: list[_Meaning | None] = []
    reasons: dict[str, str] = {}
    for text in texts:
        try:
            meanings.append(read(text))
        except ValueError as error:
            meanings.append(None)
            reasons[text] = str(error)
    return meanings, reasons


def are_missing(array: pa.Array) -> Mask:
    """Where a cell says "no value"."""
    if pa.types.is_nested(array.type):
        return arrays.to_mask(array.is_null())
    codes, texts = arrays.distinct(arrays.to_text(array))
    return np.array([is_missing(text) for text in texts], np.bool_)[codes]


def are_blank(array: pa.Array) -> Mask:
    """`are_missing`, without spelling out numbers. NaN is how a data frame leaves one out."""
    if arrays.is_number(array.type):
        return arrays.to_mask(array.is_null(nan_is_null=True))
    return are_missing(array)


def why_ambiguous() -> str:
    return (
        f"could have a decimal comma or a thousands separator; say which with {option('decimal')}"
    )
