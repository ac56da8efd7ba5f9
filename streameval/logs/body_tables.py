"""Split a request's delimited text into rows of named fields."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np

from streameval.errors import InputError, quoted
from streameval.logs.formats.blocks import Block
from streameval.logs.formats.delimited import DelimitedLayout
from streameval.logs.formats.dialect import Header, check_line_widths, split_fields
from streameval.logs.values import arrays
from streameval.logs.values.batch import CodedText, Rejection
from streameval.logs.values.cells import Cells
from streameval.logs.values.columns import Column
from streameval.logs.values.ends import odd_ends, why_odd
from streameval.logs.values.labels import class_key

BodyRow = dict[str, object] | Rejection


class BodyTable:
    """Its first line is the header, which has the `names`."""

    def __init__(self, file: str, text: str) -> None:
        first, _, self._rest = text.lstrip("\r\n").partition("\n")
        check_line_widths(first.encode())
        self._file, self._delimiter = file, max(",;\t|", key=first.count)
        if self._delimiter not in first and len(split_fields(first.strip(), " ")) > 1:
            self._delimiter = " "
        self.names = tuple(split_fields(first, self._delimiter))

    def rows(
        self, keys: Collection[str], classes: Sequence[str] = (), known: Iterable[Hashable] = ()
    ) -> list[BodyRow]:
        """The rows with the fields of these `keys`.

        `classes` are the keys of a label and a prediction, where any text may be a class. A row at
        either end is then rejected as in a log, unless its label is `known`.
        """
        counts = Counter(self.names)
        if repeated := [key for key in keys if counts[key] > 1]:
            raise InputError(f"more than one column is named {quoted(repeated[0])}")
        columns = {
            name: Column("id", name, at) for at, name in enumerate(self.names) if name in keys
        }
        is_padded = self._delimiter == " "
        header = Header(
            self._delimiter, is_padded, True, self.names, (*columns.values(),), 0, 1, ()
        )
        cells = DelimitedLayout(self._file, header, "row").cells(Block(self._rest.encode()), None)
        values = (arrays.to_text(cells.of(column)).to_pylist() for column in columns.values())
        records = (dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True))
        rows: dict[int, BodyRow] = dict(zip(cells.lines.tolist(), records, strict=True))
        rows |= {row.line: row for row in cells.broken}
        if classes:
            odd = _odd_ends(cells, [columns[key] for key in classes], known)
            rows |= {row.line: row for row in odd}
        return [rows[line] for line in sorted(rows)]


def _odd_ends(
    cells: Cells, columns: list[Column], known: Iterable[Hashable]
) -> Iterable[Rejection]:
    odd = odd_ends(*(_coded(cells, column) for column in columns))
    classes = {class_key(str(name)) for name in known} if odd else ()
    for row, label in odd.items():
        if label not in classes:
            line, text = int(cells.lines[row]), cells.raw(row) or ""
            yield Rejection(cells.file, line, None, None, why_odd(), text, "row")


def _coded(cells: Cells, column: Column) -> CodedText:
    codes, texts = arrays.distinct(cells.of(column))
    places: dict[str | None, int] = {}
    merged = [places.setdefault(class_key(text) or None, len(places)) for text in texts]
    return CodedText(np.array(merged, np.intp)[codes], list(places))
