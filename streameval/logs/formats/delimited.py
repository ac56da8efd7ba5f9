"""Split blocks of CSV, TSV and their kin into cells.

A clean block is parsed in one go, which also converts the numbers. Any other block has its
records located first, so that each row keeps its physical line and none can go missing.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from streameval.errors import InputError
from streameval.logs.formats.blocks import Block, BlockCutter, Records, decode
from streameval.logs.formats.dialect import Header, split_fields
from streameval.logs.formats.quotes import are_tidy
from streameval.logs.settings import LogSettings
from streameval.logs.values.arrays import distinct, may_contain, take, whole
from streameval.logs.values.batch import Rejection
from streameval.logs.values.cells import Cells
from streameval.logs.values.columns import Column, folded, stored
from streameval.logs.values.numbers import proves
from streameval.logs.values.plan import Plan
from streameval.logs.values.times import iso_type_of

_CATEGORY = pa.dictionary(pa.int32(), pa.string())
_FEW = 2000  # distinct values, which are soon looked through
_COMMENT = re.compile(r"\s*#(?!\d)")  # for a line that is no row; #17 is rather an id
_NUMERIC = re.compile(r"""[\s"]*(?:[\[{(]|[-+.,\d][-+.,\deE %"]*$)""")
_PROSE = re.compile(r"^ |^# |\S+ \S+ \S+ \S")
_DOUBLED = re.compile(r'[^\s,;|]""')  # so the writer knew how to quote
_ESCAPED = "; a quote inside a field must be doubled, not escaped with a backslash"


class SecondHeaderError(InputError):
    """A header with other columns stands at `line`, in the middle of a log."""

    line = 0


@dataclass(frozen=True)
class DelimitedLayout:
    """Where the cells of a delimited log are."""

    file: str
    header: Header
    unit: str = "line"

    def cutter(self) -> BlockCutter:
        """A cutter for the bytes after the header."""
        return BlockCutter(self.file, self.header.delimiter, self.header.offset, self.header.line)

    def cells(self, block: Block, plan: Plan | None) -> Cells:
        """The block's cells. Without a plan, all of them stay text."""
        if self.header.rewrite:
            block = replace(block, data=re.sub(*self.header.rewrite, block.data), quotes=None)
        if self.header.padded:
            block = self._unpadded(block)
        if plan and (cells := self._of_clean_block(block, plan)):
            return cells
        types = self._types(plan)
        text = {at: _CATEGORY if kind == _CATEGORY else pa.string() for at, kind in types.items()}
        return self._record_by_record(block, text)

    def sample(self, rows: Block, settings: LogSettings) -> tuple[Cells, str | None]:
        """Return the cells of a log's first rows, and a decimal mark if the first row shows one.

        In that case numbers and ISO times are converted at once, unless some do not fit.
        """
        guess = self._plan_by_first_row(rows.data, settings)
        block = self.cutter().feed(rows.data) if guess else None
        if guess and block and len(block.data) == len(rows.data):
            block = self._unpadded(block) if self.header.padded else block
            if cells := self._of_clean_block(block, guess):
                return cells, guess.decimal
        return self.cells(rows, None), None

    def lists_in(self, block: Block) -> dict[str, pa.Array]:
        """The columns that were not chosen, and have lists in them, by name."""
        chosen = {column.index for column in self.header.columns}
        others = [
            Column("id", name, at) for at, name in enumerate(self.header.names) if at not in chosen
        ]
        if not others:
            return {}
        cells = replace(self, header=replace(self.header, columns=tuple(others))).cells(block, None)
        return {each.name: cells.of(each) for each in others if may_contain(cells.of(each), b"[")}

    def _plan_by_first_row(self, rows: bytes, settings: LogSettings) -> Plan | None:
        line = decode(rows[: rows.find(b"\n") + 1]).rstrip("\r\n")
        fields, columns = split_fields(line, self.header.delimiter), stored(self.header.columns)
        if len(fields) != len(self.header.names) or self.header.rewrite:
            return None
        numbers = [fields[each.index] for each in columns if each.is_number and not each.inside]
        marks = [mark for mark in settings.decimal or ".," if any(proves(n, mark) for n in numbers)]
        if len(marks) != 1:
            return None
        times = (iso_type_of(fields[each.index]) for each in columns if each.role == "time")
        time_type = None if settings.time_format else next(times, None)
        return Plan(settings, self.header.columns, marks[0], time_type=time_type)

    def _types(self, plan: Plan | None) -> dict[str, pa.DataType]:
        kinds = {"label": _CATEGORY, "prediction": _CATEGORY, "by": _CATEGORY, "where": _CATEGORY}
        if plan:
            numbers = ["score", "confidence", *["weight"] * (not plan.point_may_group)]
            kinds |= dict.fromkeys(numbers, pa.float64())
            kinds["time"] = plan.time_type or pa.string()
        types: dict[str, pa.DataType] = {}
        for column in stored(self.header.columns):
            kind, name = kinds.get(column.role, pa.string()), str(column.index)
            is_vector = plan and column.role == "score" and plan.holds_vectors(column)
            kind = pa.string() if column.inside or is_vector else kind
            types[name] = kind if types.get(name, kind) == kind else pa.string()
        return types

    def _of_clean_block(self, block: Block, plan: Plan) -> Cells | None:
        """Return None unless each line is surely a row."""
        types = self._types(plan)
        if not block.plain or _has_comment(block):
            return None
        try:
            table = self._parse(block.data, types, decimal=plan.decimal or ".")
        except pa.ArrowInvalid as error:
            if plan.time_type is None or "timestamp" not in str(error):
                return None
            return self._of_clean_block(block, replace(plan, time_type=None))
        if len(table) != block.line_count or self._may_have_header(table):
            return None
        lines = np.arange(block.line, block.line + block.line_count)
        records = cache(partial(Records, block, self.header.delimiter))
        return self._cells(block, _columns_of(table), lines, lambda row: records().text(row), [])

    def _may_have_header(self, table: pa.Table) -> bool:
        """A column of numbers rules one out, as does one of classes without a column's name."""
        if pa.float64() in table.schema.types:
            return False
        names = {name.strip('"') for name in self._folded_names}
        columns = (whole(each) for each in table.columns if each.type == _CATEGORY)
        values = (each.dictionary.to_pylist() for each in columns if len(each.dictionary) < _FEW)
        return not all(self.header.names) or all(
            any(folded(text.lstrip("\ufeff")).strip('" ') in names for text in texts)
            for texts in values
        )

    def _parse(
        self,
        data: bytes,
        types: dict[str, pa.DataType],
        *,
        decimal: str = ".",
        on_ragged: Callable[[csv.InvalidRow], str] | None = None,
    ) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(data or b"\n"),
            csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=[str(index) for index in range(len(self.header.names))],
            ),
            csv.ParseOptions(
                delimiter=self.header.delimiter,
                newlines_in_values=on_ragged is not None,
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[],
                decimal_point=decimal,
            ),
            # Arrow's own pool would hold tens of megabytes that numpy cannot reuse.
            memory_pool=pa.system_memory_pool(),
        )

    def _record_by_record(self, block: Block, types: dict[str, pa.DataType]) -> Cells:
        records = Records(block, self.header.delimiter)
        faults = dict.fromkeys(records.unclosed.tolist(), "a quote opens and is never closed")
        kept = records.nonempty()
        kept[records.unclosed] = False
        hashes = np.flatnonzero(records.first_bytes == ord("#")).tolist()
        comments = [at for at in hashes if records.data.startswith(b"# ", records.starts[at])]
        kept[comments] = False
        doubtful = list(self._doubtful_rows(records, comments))
        kept[[record for record, _ in doubtful]] = False
        kept[self._repeated_headers(records)] = False
        rows = np.flatnonzero(kept)
        ragged = []

        def skip(row: csv.InvalidRow) -> str:
            ragged.append(row.number - 1)
            faults[int(rows[row.number - 1])] = (
                f"expected {row.expected_columns} fields, found {row.actual_columns}"
            )
            return "skip"

        try:
            table = self._parse(records.joined(kept), types, on_ragged=skip)
        except pa.ArrowInvalid as error:
            raise InputError(f"{self.file}, from {self.unit} {block.line}: {error}") from None
        rows = np.delete(rows, ragged)
        if len(rows) != len(table):
            raise InputError(f"{self.file}, from {self.unit} {block.line}: cannot tell rows apart")
        if headers := self._respelled_headers(table, records, rows):
            places = np.delete(np.arange(len(rows)), headers)
            table = pa.table({name: take(whole(table[name]), places) for name in types})
            rows = rows[places]
        broken = [rejection for _, rejection in doubtful]
        for record, reason in faults.items():
            line, text = int(records.lines[record]), records.text(record)
            if not _COMMENT.match(text) and self._is_data(text, line):
                reason += _ESCAPED if '\\"' in text else ""
                broken.append(Rejection(self.file, line, None, None, reason, text, self.unit))
        lines = records.lines[rows]
        columns = _columns_of(table)
        return self._cells(block, columns, lines, lambda row: records.text(rows[row]), broken)

    def _cells(
        self,
        block: Block,
        columns: dict[str, pa.Array],
        lines: NDArray[np.int64],
        text_of: Callable[[int], str],
        broken: list[Rejection],
    ) -> Cells:
        def raw(row: int) -> str | None:
            return text if self._is_data(text := text_of(row), int(lines[row])) else None

        return Cells(
            file=self.file,
            unit=self.unit,
            lines=lines,
            arrays={int(name): column for name, column in columns.items()},
            raw=raw,
            broken=broken,
            warnings=block.warnings,
        )

    def _doubtful_rows(
        self, records: Records, comments: list[int]
    ) -> Iterator[tuple[int, Rejection]]:
        """The lines that could as well be rows as a comment, or as part of a quoted field."""
        several = records.with_several_rows(self.header.delimiter, len(self.header.names))
        for record in sorted({*comments, *several}):
            lines = re.split(r"\r\n?|\n", text := records.text(record))
            rows = {at: line for at, line in enumerate(lines) if self._looks_like_a_row(line)}
            if len(lines) == 1:
                reason = "a comment or a row; remove it, or put its first field in quotes"
            elif len(rows) > max(sum(map(bool, lines)) / 2, 1) and not _DOUBLED.search(text):
                reason = "a row, or part of a quoted field; double a quote that is only text"
            else:
                continue
            for at, line in rows.items():
                place = self.file, int(records.lines[record]) + at, None, None
                yield record, Rejection(*place, f"this could be {reason}", line, self.unit)

    def _looks_like_a_row(self, line: str) -> bool:
        """Whether it has a row's width, with a number for each score and no prose for a class."""
        fields = line.split(self.header.delimiter)
        if len(fields) != len(self.header.names) and line.startswith("# "):
            fields = split_fields(line, self.header.delimiter)
        if len(fields) != len(self.header.names) or not any(fields[1:]):
            return False
        columns = stored(self.header.columns)
        if numbers := [fields[each.index] for each in columns if each.is_number]:
            return all(_NUMERIC.match(cell) for cell in numbers)
        classes = (fields[each.index] for each in columns if each.role in ("label", "prediction"))
        return not any(_PROSE.search(cell) for cell in classes)

    def _repeated_headers(self, records: Records) -> list[int]:
        """Found by their text, because a header's words could pass for classes and ids."""
        if not self._folded_names:
            return []
        names = [re.escape(name.encode()) for name in self.header.names if name]
        pattern = (rb'[" %b]+' % re.escape(self.header.delimiter.encode())).join(names)
        places = [found.start() for found in re.finditer(pattern, records.data)]
        suspects = np.searchsorted(records.stops, places, side="right").tolist()
        return [at for at in suspects if self._is_header(records.text(at), int(records.lines[at]))]

    def _respelled_headers(
        self, table: pa.Table, records: Records, rows: NDArray[np.intp]
    ) -> list[int]:
        """The table's rows that are headers in another letter case or order.

        A score would give such a row away. Without one, its labels are the names of columns.
        """
        if not self._folded_names or any(
            column.role in ("score", "confidence") for column in self.header.columns
        ):
            return []
        names, suspects = set(self._folded_names), np.ones(len(table), np.bool_)
        outcomes = [
            each for each in stored(self.header.columns) if each.role in ("label", "prediction")
        ]
        for column in outcomes:
            codes, texts = distinct(whole(table[str(column.index)]))
            is_name = [folded(text.lstrip("\ufeff")) in names for text in texts]
            suspects &= np.array(is_name, np.bool_)[codes]
        return [
            at
            for at in np.flatnonzero(suspects).tolist()
            if self._is_header(records.text(rows[at]), int(records.lines[rows[at]]))
        ]

    @cached_property
    def _folded_names(self) -> list[str]:
        return [folded(name) for name in self.header.names if name and self.header.written]

    def _is_data(self, text: str, line: int) -> bool:
        blank = not text.strip(f'{self.header.delimiter}" \t\x1a')
        return not (blank or self._is_header(text, line))

    def _is_header(self, text: str, line: int) -> bool:
        names = self._folded_names
        if not names or names[-1] not in folded(text):
            return False
        fields = [folded(name) for name in split_fields(text, self.header.delimiter) if name]
        if fields != names and set(fields) >= set(names):
            error = SecondHeaderError(
                f"{self.file}, {self.unit} {line}: a second header, with other columns or another "
                "order; give the two parts as separate files"
            )
            error.line = line
            raise error
        return fields == names

    def _unpadded(self, block: Block) -> Block:
        """Drop the spaces that align columns, or that hide a quote at the start of a field."""
        mark = self.header.delimiter.encode()
        if mark == b" ":
            if not any(gap in block.data for gap in (b"  ", b" \n", b" \r", b"\n ", b"\r ")) and (
                block.data.strip(b" ") == block.data
            ):
                return block
            padding = rb"(?<![^\r\n]) +(?=[^ \r\n])| +(?=[ \r\n]|\Z)(?<![\r\n] )"
        elif block.quotes or are_tidy(block.data, self.header.delimiter):  # as around JSON
            return block
        else:
            padding = rb'(?<=%b) +(?=")' % re.escape(mark)
        quoted = rb'((?<![^ \r\n%b])"(?:[^"\r\n]|"")*+")' % re.escape(mark)
        data = re.sub(quoted + b"|" + padding, rb"\1", block.data)
        return replace(block, data=data, quotes=None, plain=block.plain and b'"' not in data)


def _columns_of(table: pa.Table) -> dict[str, pa.Array]:
    return {name: whole(table[name]) for name in table.column_names}


def _has_comment(block: Block) -> bool:
    """Whether a line starts with "# ". A row that was commented out would still parse."""
    data = block.data
    return b"#" in data and (data.startswith(b"# ") or b"\n# " in data or b"\r# " in data)
