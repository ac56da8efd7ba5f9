"""A report for a terminal."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from streameval.reports.tables import Table, TextBlock

LINE_WIDTH = 100

# Control characters, and those that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with anything that a terminal would act on spelled out.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def render(blocks: Iterable[TextBlock]) -> str:
    return "\n\n".join("\n".join(_lines(block)) for block in blocks)


def _lines(block: TextBlock) -> Iterator[str]:
    if isinstance(block, Table):
        yield from _table_lines(block)
        return
    for line in block:
        yield from textwrap.wrap(
            printable(line), LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False
        )


def _table_lines(table: Table) -> Iterator[str]:
    columns = zip(zip(table.header, *table.rows, strict=True), table.align, strict=True)
    for row in zip(*(_padded(cells, side) for cells, side in columns), strict=True):
        yield "  ".join(row).rstrip()


def _padded(cells: Sequence[str], side: str) -> list[str]:
    """A column at one width, with a rule under its heading."""
    measure: Callable[[str], int] = len
    if not ((text := "".join(cells)).isascii() and text.isprintable()):
        from rich.cells import cell_len  # so that `import streameval` does not load Rich

        cells, measure = list(map(printable, cells)), cell_len
    width, pad = max(map(measure, cells)), str.ljust if side == "<" else str.rjust
    heading, *rest = (pad(cell, width - measure(cell) + len(cell)) for cell in cells)
    return [heading, "-" * width, *rest]
