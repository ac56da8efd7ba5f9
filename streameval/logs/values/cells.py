"""The form that every format is brought to before its values are checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.logs.values.arrays import Mask, from_values, select, take
from streameval.logs.values.batch import Rejection
from streameval.logs.values.columns import Column
from streameval.logs.values.lists import inside


@dataclass(frozen=True, kw_only=True)
class Cells:
    """The chosen columns of some rows, of any Arrow type, under their `Column.index`.

    `raw` gives the text of a row, or None if it turns out to be no data: a comment, a repeated
    header or a row of blanks. `broken` are the records that could not be split into cells.
    """

    file: str
    unit: str
    lines: NDArray[np.int64]
    arrays: dict[int, pa.Array]
    raw: Callable[[int], str | None]
    broken: Sequence[Rejection] = ()
    warnings: Sequence[str] = ()

    def of(self, column: Column) -> pa.Array:
        """A column's values, which may lie inside the cells, or in the name of the log's folder."""
        if column.constant is not None:
            return take(from_values([column.constant]), np.zeros(len(self.lines), np.intp))
        return inside(self.arrays[column.index], column.inside, is_number=column.is_number)

    def only(self, kept: Mask) -> Self:
        """Select some of the rows."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return replace(
            self,
            lines=self.lines[rows],
            arrays={index: select(array, kept) for index, array in self.arrays.items()},
            raw=lambda row: self.raw(rows[row]),
        )
