"""A report for a terminal."""

import math
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from streameval.reports.tables import Table, TextBlock

LINE_WIDTH = 100
_LEAST_WIDTH = 40
_GAP = 2

# Control characters, and those that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with anything that a terminal would act on spelled out.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def render(blocks: Iterable[TextBlock], width: float = math.inf) -> str:
    """Within a `width`, a table is set closer, and if need be continued below."""
    return "\n\n".join("\n".join(_lines(block, width)) for block in blocks)


def terminal_width() -> float:
    """Off a terminal there is no limit, so that each row of a table stays one line for `grep`."""
    with suppress(AttributeError, OSError, ValueError):  # it is absent or closed
        if sys.stdout.isatty() and (columns := os.get_terminal_size(sys.stdout.fileno()).columns):
            return max(columns, _LEAST_WIDTH)
    return math.inf


class _TextColumn(NamedTuple):
    """The lines of a heading, a rule and the cells, all `width` wide on a terminal."""

    heading: list[str]
    body: list[str]
    width: int


def _lines(block: TextBlock, width: float) -> Iterator[str]:
    if isinstance(block, Table):
        yield from _table_lines(block, width)
        return
    for line in block:
        yield from textwrap.wrap(
            printable(line),
            int(min(width, LINE_WIDTH)),
            subsequent_indent="  ",
            break_on_hyphens=False,
        )


def _table_lines(table: Table, width: float) -> Iterator[str]:
    cells = zip(zip(table.header, *table.rows, strict=True), table.align, strict=True)
    texts = [(heading, body, side) for (heading, *body), side in cells]
    columns = [_column([heading], body, side) for heading, body, side in texts]
    if _total(columns) > width:
        narrow = [_column(_halves(heading), body, side) for heading, body, side in texts]
        for at in sorted(range(len(columns)), key=lambda at: narrow[at].width - columns[at].width):
            if _total(columns) > width and narrow[at].width < columns[at].width:
                columns[at] = narrow[at]
    if _total(columns, gap=1) <= width:
        yield from _joined(columns, _GAP if _total(columns) <= width else 1)
        return
    names, shown = columns[0], columns[1:2]
    for column in columns[2:]:
        if _total([names, *shown, column]) > width:
            yield from (*_joined([names, *shown], _GAP), "")
            shown = []
        shown.append(column)
    yield from _joined([names, *shown], _GAP)


def _total(columns: Sequence[_TextColumn], gap: int = _GAP) -> int:
    return sum(column.width + gap for column in columns) - gap


def _joined(columns: Sequence[_TextColumn], gap: int) -> Iterator[str]:
    height = max(len(column.heading) for column in columns)
    lines = ([" " * c.width] * (height - len(c.heading)) + c.heading + c.body for c in columns)
    return ((" " * gap).join(row).rstrip() for row in zip(*lines, strict=True))


def _halves(heading: str) -> list[str]:
    """Break a heading into two lines that are as short as can be.

    >>> _halves("average_precision"), _halves("roc_auc by country"), _halves("n")
    (['average_', 'precision'], ['roc_auc', 'by country'], ['n'])
    """
    places = (found.end() for found in re.finditer("[ _](?=.)", heading))
    ways = [[heading], *([heading[:at].rstrip(), heading[at:]] for at in places)]
    return min(ways, key=lambda lines: max(map(len, lines)))


def _column(heading: Sequence[str], body: Sequence[str], side: str) -> _TextColumn:
    cells = [*heading, *body]
    measure: Callable[[str], int] = len
    if not ((text := "".join(cells)).isascii() and text.isprintable()):
        from rich.cells import cell_len  # so that `import streameval` does not load Rich

        cells, measure = list(map(printable, cells)), cell_len
    width, pad = max(map(measure, cells)), str.ljust if side == "<" else str.rjust
    cells = [pad(cell, width - measure(cell) + len(cell)) for cell in cells]
    return _TextColumn(cells[: len(heading)], ["-" * width, *cells[len(heading) :]], width)
