"""Find the separator and the header of delimited text, from its first lines."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Self

from streameval.errors import InputError, option
from streameval.logs.formats import weka
from streameval.logs.formats.blocks import Block, Records
from streameval.logs.formats.limits import MAX_COLUMNS, check_width
from streameval.logs.settings import LogSettings
from streameval.logs.values.columns import (
    WELL_KNOWN,
    Column,
    choose_columns,
    folded,
    requested_columns,
    stems,
    stored,
)
from streameval.logs.values.numbers import read_number

# Commas and spaces come last: they also occur inside numbers and words.
_DELIMITERS = "\t;|, "
_SEP_LINE = re.compile(rb'"?sep=([^\w\r\n"])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_QUOTED = re.compile(rb'"[^"]*+"?')
_FRACTION = re.compile(r"-?\d*[.,]\d+")
_NUMBERED = re.compile(r"([1-9][0-9]{0,3})(\.[0-9].*)?")
_MAX_PREAMBLE = 200
_ROWS_COMPARED = 50


@dataclass(frozen=True)
class Header:
    """The shape of a table, and the byte offset and line at which its rows start.

    Unless the header was `written`, the names are the columns' numbers. `padded` says that spaces
    must be taken out between fields before they can be parsed. `rewrite` is a pattern and its
    replacement, which rows need before that. `text` is the log's first line, where that is the
    header whatever rows of its width may follow.
    """

    delimiter: str
    padded: bool
    written: bool
    names: tuple[str, ...]
    columns: tuple[Column, ...]
    offset: int
    line: int
    warnings: tuple[str, ...]
    rewrite: tuple[bytes, bytes] | None = None
    text: bytes = b""

    def again(self, head: bytes, settings: LogSettings) -> Self | None:
        """The same header in another log that starts with its `text`."""
        if not (self.text and head.startswith(self.text)):
            return None
        padded = _is_padded(head, self.delimiter)
        return replace(self, columns=choose_columns(self.names, settings), padded=padded)


def split_fields(text: str, delimiter: str) -> list[str]:
    """The fields of one record, without stray spaces."""
    text = text.lstrip("\ufeff").strip(" ")
    fields = text.split(delimiter)
    if '"' in text or delimiter == " ":
        with suppress(csv.Error):
            fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    return list(map(str.strip, fields))


def check_line_widths(text: bytes) -> None:
    """Refuse the start of a table that is plainly too wide, before its fields are split."""
    if len(text) <= MAX_COLUMNS or max(map(len, text.splitlines())) <= MAX_COLUMNS:
        return
    for line in _QUOTED.sub(b"", text).splitlines():
        check_width(1 + next(filter(None, map(line.count, _DELIMITERS.encode())), 0))


def find_header(head: bytes, settings: LogSettings) -> Header:
    """The header is the first row that has the wanted columns and is as wide as the rows below."""
    check_line_widths(head)
    if plain := weka.plain_header(head):
        names, offset = plain
        columns, line = choose_columns(names, settings), len(head[:offset].splitlines()) + 1
        return Header("\t", False, True, tuple(names), columns, offset, line, (), weka.PLAIN_TEXT)
    header = _find_header(head, settings)
    if any(folded(name).startswith("distribution") for name in settings.score):
        return replace(header, rewrite=weka.joined_distribution(list(header.names)))
    return header


def _find_header(head: bytes, settings: LogSettings) -> Header:
    declared = _SEP_LINE.match(head)
    start = declared.end() if declared else 0
    block = Block(head[start:], start, 2 if declared else 1)
    delimiters = (
        declared[1].decode("latin-1") if declared and declared[1].isascii() else _DELIMITERS
    )
    tables = [_Table(block, mark) for mark in delimiters if mark.encode() in head]
    tables = tables or [_Table(block, ",")]
    requested = [name for names in requested_columns(settings).values() for name in names]
    if _all_numbered(requested, settings):
        return max(tables, key=_Table.regularity).by_number(settings)
    known = {name for names in WELL_KNOWN.values() for name in names}
    for name in requested:
        known |= {folded(name), *map(folded, stems(name))}
    candidates = []
    rows = ((table, row) for table in tables for row in range(min(len(table.texts), _MAX_PREAMBLE)))
    for table, row in rows:
        if hits := len(known.intersection(map(folded, _names(table.fields(row), table.delimiter)))):
            fits = table.fits(row)
            if table.delimiter != " " or fits:  # any sentence splits at spaces
                candidates.append((table.has_columns(row, settings), fits, hits, table, row))
                if row == 0 and all(candidates[-1][:2]):  # no later one can do better
                    break
    if candidates:
        *_, table, row = max(candidates, key=lambda found: (*found[:2], not found[0] and found[2]))
        headers = [at for has_columns, *_, each, at in candidates if has_columns and each is table]
        # An earlier header with rows of its own is no title, though the later one has more rows.
        earlier = (at for at in headers if at < row and table.is_above_a_row(at, headers))
        header = table.with_header(next(earlier, row), settings)
        text = head[: header.offset]
        is_only = sum(has_columns for has_columns, *_ in candidates) == 1
        is_first = header.line == 2 and text.endswith(b"\n") and header.delimiter != " "
        if is_only and is_first and [*header.names] == _names(table.fields(0), table.delimiter):
            return replace(header, text=text)
        return header
    table = max(tables, key=_Table.regularity)
    row = table.first_row()
    try:
        return table.with_header(row, settings)
    except InputError as error:
        if any(map(_is_number, table.fields(row))):
            example = f"{option('label', 1)} {option('score', 2)}"
            hint = f"without a header, give columns by number, as in {example}"
            raise InputError(f"{error}; {hint}") from None
        raise


def _all_numbered(names: list[str], settings: LogSettings) -> bool:
    """Whether the settings can do without a header. Column "0" is a name: numbers start at 1."""
    folders = {folded(key) for key, _ in settings.partition}
    numbers = [_NUMBERED.fullmatch(name) for name in names if folded(name) not in folders]
    if not numbers or not all(numbers):
        return False
    try:
        choose_columns([""] * max(int(each[1]) for each in numbers if each), settings)
    except InputError:
        return False
    return True


def _is_padded(text: bytes, delimiter: str) -> bool:
    return delimiter == " " or (b'"' in text and f'{delimiter} "'.encode() in text)


def _is_number(text: str) -> bool:
    return not math.isnan(read_number(text, "."))


def _is_pandas_header(columns: list[tuple[str, list[str]]]) -> bool:
    """Whether a first row of 0, 1, ... is unlike the cells below it."""
    for name, below in columns:
        is_index = not name and all(below)
        # A writer that spells 1.0 would not spell 1, and 2 is no probability.
        has_points = any(re.fullmatch(r"-?\d+[.,]0", cell) for cell in below)
        are_fractions = all(re.fullmatch(r"0[.,]\d+", cell) for cell in below)
        if below and (is_index or has_points or (are_fractions and name not in ("0", "1"))):
            return True
    return False


def _names(fields: list[str], delimiter: str) -> list[str]:
    """Column names from a header row, which numpy writes as a comment."""
    if fields[:1] == ["#"] and delimiter == " ":
        return fields[1:]
    return [re.sub(r"^# +|^#(?=[^\W\d])", "", name) for name in fields[:1]] + fields[1:]


class _Table:
    """The first rows of a text, as one delimiter splits them."""

    def __init__(self, block: Block, delimiter: str) -> None:
        self.block = block
        self.delimiter = delimiter
        self.records = Records(block, delimiter)
        self.texts = self.records.texts(_MAX_PREAMBLE + _ROWS_COMPARED)
        self._fields: dict[int, list[str]] = {len(self.texts): []}  # so that even no text has a row
        self._below: dict[int, list[list[str]]] = {}
        self._header_names: dict[int, list[str]] = {}
        self._columns: dict[int, tuple[Column, ...]] = {}

    def fields(self, row: int) -> list[str]:
        if row not in self._fields:
            self._fields[row] = split_fields(self.texts[row], self.delimiter)
        return self._fields[row]

    def filled(self, below: int = -1) -> Iterator[int]:
        """The rows that are neither blank nor comments."""
        for row in range(below + 1, len(self.texts)):
            if any(self.fields(row)) and not self.texts[row].startswith("# "):
                yield row

    def below(self, row: int) -> list[list[str]]:
        if row not in self._below:
            self._below[row] = list(map(self.fields, islice(self.filled(row), _ROWS_COMPARED)))
        return self._below[row]

    def usual_width(self, row: int = -1) -> int:
        """How many fields most rows below `row` have; in a tie, the greater number."""
        widths = Counter(map(len, self.below(row)))
        return max(widths, key=lambda width: (widths[width], width), default=0)

    def regularity(self) -> float:
        width = self.usual_width()
        rows = sum(len(fields) == width for fields in self.below(-1)) if width > 1 else 0
        return rows / 2 if self.delimiter == " " else rows

    def first_row(self) -> int:
        """The first row that is no title: it has the usual width, or it has numbers."""
        width = self.usual_width()
        for row in self.filled():
            fields = self.fields(row)
            filled = sum(map(bool, fields))
            if (len(fields) == width and filled >= min(width, 2)) or _is_number(fields[0]):
                return row
        return 0

    def names(self, row: int) -> list[str]:
        """The header's names, fitted to rows that have unnamed columns or lack empty ones."""
        if row not in self._header_names:
            self._header_names[row] = self._fitted_names(row)
        return self._header_names[row]

    def columns(self, row: int, settings: LogSettings) -> tuple[Column, ...]:
        if row not in self._columns:
            self._columns[row] = choose_columns(self.names(row), settings)
        return self._columns[row]

    def _fitted_names(self, row: int) -> list[str]:
        names = _names(self.fields(row), self.delimiter)
        width = self.usual_width(row) or len(names)
        rows = [fields for fields in self.below(row) if len(fields) == width]
        if not any(names[width:]) and not any(any(fields[len(names) :]) for fields in rows):
            return (names + [""] * width)[:width]
        index = [fields[0] for fields in rows]
        if width == len(names) + 1 and self._hides_index(row, index):
            return ["", *names]
        return names

    def _hides_index(self, row: int, index: list[str]) -> bool:
        """R's write.table and pandas' to_string leave the index column out of the header.

        Their marks tell this from rows that are too wide, such as through a decimal comma.
        """
        if len(set(index)) < len(index):
            return False
        counts_up = len(index) > 2 and index == [str(at + 1) for at in range(len(index))]
        if counts_up and self.delimiter == "\t":  # unlike the other marks, no value has a tab
            return True
        header, last = self.texts[row], self.texts[max(self.filled())]
        is_indented = self.delimiter == " " and header.startswith("  ")
        return is_indented or (header.startswith('"') and last.startswith('"'))

    def fits(self, row: int) -> bool:
        return self.usual_width(row) in (0, len(self.names(row)))

    def is_above_a_row(self, row: int, headers: list[int]) -> bool:
        """Whether the next line is as wide as this one, and none of the `headers`."""
        below = next(self.filled(row), row)
        return below not in headers and len(self.fields(below)) == len(self.fields(row))

    def has_columns(self, row: int, settings: LogSettings) -> bool:
        try:
            return bool(self.columns(row, settings))
        except InputError:
            return False

    def with_header(self, row: int, settings: LogSettings, *warnings: str) -> Header:
        names, columns = self.names(row), self.columns(row, settings)
        scores = [each for each in stored(columns) if each.role == "score" and not each.inside]
        if any(_FRACTION.fullmatch(column.name) for column in scores):
            raise InputError("the log has no header, and columns are numbered from 1")
        above = map(self.fields, takewhile(lambda earlier: earlier < row, self.filled()))
        first = next((column.index for column in stored(columns)), 0)
        if any(len(each) == len(names) and _is_number(each[first]) for each in above):
            raise InputError(
                f"the header is in line {self.records.lines[row]}, but what look like rows stand "
                "above it; remove them, or move the header to the top"
            )
        return self._header(row + 1, True, names, columns, warnings)

    def by_number(self, settings: LogSettings) -> Header:
        """Columns come by number, so only the values can tell whether the first row is data."""
        row = self.first_row()
        first, below = self.fields(row), self.below(row)
        names = [str(number) for number in range(1, (self.usual_width() or len(first)) + 1)]
        columns = choose_columns(names, settings)
        rows = [fields for fields in below if len(fields) == len(first)]
        cells = [(cell, [fields[at] for fields in rows]) for at, cell in enumerate(first)]
        numeric = [cell for cell, rest in cells if 2 * sum(map(_is_number, rest)) > len(rest)]
        if numeric and not any(map(_is_number, numeric)):
            note = f"line {self.records.lines[row]} was read as a header"
            return self.with_header(row, settings, note)
        filled = [cell for cell in first if cell]
        counts_up = len(first) > 1 and filled == [str(at) for at in range(len(filled))]
        if counts_up and _is_pandas_header(cells):
            note = f"line {self.records.lines[row]} was read as a header; columns count from 1"
            return self._header(row + 1, False, names, columns, (note,))
        # A header's words are no classes, so they do not come again.
        classes = [each.index for each in stored(columns) if each.role in ("label", "prediction")]
        own = [cell for at, cell in enumerate(first) if at in classes]
        later = {cell for other in self.filled(row) for cell in self.fields(other)}
        is_data = numeric or len(set(own)) < len(own) or not later.isdisjoint(own or first)
        if rows and (counts_up or not is_data):
            raise InputError(
                f"line {self.records.lines[row]} could be a header or a row; if it is a header, "
                "give the columns by their names, and if not, add one"
            )
        while row and self.texts[row - 1].startswith("# "):  # which may be rows too
            row -= 1
        return self._header(row, False, names, columns, ())

    def _header(
        self,
        first: int,
        written: bool,
        names: list[str],
        columns: tuple[Column, ...],
        warnings: tuple[str, ...],
    ) -> Header:
        check_width(len(names))
        above = self.block.data[: self.records.stops[first - 1]] if first else b""
        padded = _is_padded(self.block.data, self.delimiter)
        offset, line = self.block.offset + len(above), self.block.line + len(above.splitlines())
        return Header(
            self.delimiter, padded, written, tuple(names), columns, offset, line, warnings
        )
