"""A report as CSV."""

import csv
import io
import math
import re

from streameval.reports.contents import Contents
from streameval.reports.rows import ReportRows

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def inert(text: str | None) -> str:
    """Keep a spreadsheet from running the text as a formula, and a terminal from obeying it."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text or "")
    return f"'{text}" if _FORMULA.match(text) else text


def render(report: Contents) -> str:
    """An undefined value is a blank cell."""
    text = io.StringIO()
    # Quotes keep a cell whole in a spreadsheet that splits on semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    rows = ReportRows.of(report)
    writer.writerow(map(_cell, rows.header))
    columns = (map(_cell, values) for group in rows for values in group.values())
    writer.writerows(zip(*columns, strict=True))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and not _NEGATIVE_NUMBER.fullmatch(value):
        return inert(value)
    return value
