"""A report as CSV: a row for the totals, and for each segment, period and segment of a period."""

import csv
import io
import re
from collections.abc import Iterator

from streameval.reports.contents import Contents, plain_values, sections_of, segment_of
from streameval.reports.tables import CELLS, Data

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
    writer.writerows(map(_cell, row) for row in cells(report))
    return text.getvalue()


def cells(report: Contents) -> Iterator[list[object]]:
    """Yield the header and then each row, with the values in JSON's types."""
    rows = list(_rows(report))
    period = list(rows[-1][0])
    by = list(dict.fromkeys(name for _, segment, _ in rows for name in segment))
    figures = list(dict.fromkeys(key for *_, values in rows for key in values))
    own = {*period, *figures}
    yield [*period, *(f"by.{name}" if name in own else name for name in by), *figures]
    for place, segment, values in rows:
        yield [*map(place.get, period), *map(segment.get, by), *map(values.get, figures)]


def _rows(report: Contents) -> Iterator[tuple[Data, Data, Data]]:
    """Yield (period, segment, figures) for each row."""
    for whole in (report, *(report.periods or ())):
        place = whole.period.to_dict() if whole.period else {}
        yield place, {}, _figures(whole, "all")
        for part in whole.segments or ():
            segment = segment_of(part)
            scope = "overflow" if segment.overflow else "segment"
            yield place, plain_values(segment.values), _figures(part, scope)


def _figures(part: Contents, scope: str) -> Data:
    figures: Data = {"scope": scope, "n": part.n}
    if part.labelling:  # beside the size
        figures |= part.labelling.csv_columns()
    figures |= {cell: part.confusion[cell] for cell in CELLS if cell in part.confusion}
    figures |= part.metrics
    for section in sections_of(part):
        figures |= section.csv_columns()
    for name, one in (part.classes or {}).items():
        if one.chosen:
            figures |= one.chosen.csv_columns(f"chosen.{name}")
    return plain_values(figures)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and not _NEGATIVE_NUMBER.fullmatch(value):
        return inert(value)
    return value
