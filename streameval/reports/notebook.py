"""A report for a notebook: plain HTML that takes on the notebook's own style."""

from collections.abc import Iterable, Sequence
from html import escape

from streameval.reports.tables import Table, TextBlock

_MOST_ROWS = 30  # a longer table would push all else out of sight, so it scrolls
_SCROLLING = "max-height: 40em; width: fit-content; max-width: 100%; overflow: auto"


def render(blocks: Iterable[TextBlock]) -> str:
    # These classes stop MathJax from reading a user's dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_block, blocks))}</div>'


def _block(block: TextBlock) -> str:
    if not isinstance(block, Table):
        return f"<p>{'<br>'.join(map(escape, block))}</p>"
    body = "".join(_row("td", row, block.align) for row in block.rows)
    head = _row("th", block.header, block.align)
    table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    if len(block.rows) <= _MOST_ROWS:
        return table
    hint = f"<p><small>Scroll the table for all its {len(block.rows):,} rows.</small></p>"
    return f'<div style="{_SCROLLING}">{table}</div>{hint}'


def _row(tag: str, cells: Sequence[str], align: str) -> str:
    html = (
        f'<{tag} style="text-align: {"left" if side == "<" else "right"}">{escape(cell)}</{tag}>'
        for cell, side in zip(cells, align, strict=True)
    )
    return f"<tr>{''.join(html)}</tr>"
