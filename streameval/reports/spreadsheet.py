"""A report as CSV: a row for the totals, and for each segment, period and segment of a period."""

import csv
import io
import re
from collections.abc import Iterator

from streameval.reports import chosen, comparison
from streameval.reports.tables import HEADLINES, Data

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")

_PERIOD = ("start", "end", "first_row", "last_row")
_SIZE = ("n", "coverage", "final")
_CELLS = ("tp", "fp", "fn", "tn")


def inert(text: str | None) -> str:
    """Keep a spreadsheet from running the text as a formula, and a terminal from obeying it."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text or "")
    return f"'{text}" if _FORMULA.match(text) else text


def render(data: Data) -> str:
    """`data` is `Report.to_dict()`. An undefined value is a blank cell."""
    text = io.StringIO()
    # Quotes keep a cell whole in a spreadsheet that splits on semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_cell, row) for row in cells(data))
    return text.getvalue()


def cells(data: Data) -> Iterator[list[object]]:
    """The header and then each row, with the values as they are."""
    rows = list(_rows(data))
    period = [key for key in _PERIOD if key in rows[-1][0]]
    by = list(dict.fromkeys(name for _, segment, _ in rows for name in segment))
    figures = list(dict.fromkeys(key for *_, values in rows for key in values))
    own = {*period, *figures}
    yield [*period, *(f"by.{name}" if name in own else name for name in by), *figures]
    for place, segment, values in rows:
        yield [*map(place.get, period), *map(segment.get, by), *map(values.get, figures)]


def _rows(data: Data) -> Iterator[tuple[Data, Data, Data]]:
    """(period, segment, figures) for each row."""
    for period in (data, *data.get("periods", ())):
        for part in (period, *period.get("segments", ())):
            scope = "all" if part is period else "overflow" if "overflow" in part else "segment"
            figures = {"scope": scope} | {key: part[key] for key in _SIZE if key in part}
            figures |= {key: part["confusion"][key] for key in _CELLS if key in part["confusion"]}
            figures |= part["metrics"] | _traffic(part) | _estimates(part) | chosen.columns(part)
            figures |= comparison.columns(part)
            yield period, part.get("segment", {}), figures


def _traffic(part: Data) -> Data:
    traffic = part.get("traffic", {})
    rates = {f"class_rates.{name}": rate for name, rate in traffic.get("class_rates", {}).items()}
    single = {key: value for key, value in traffic.items() if not isinstance(value, dict | list)}
    return {f"traffic.{key}": value for key, value in (single | rates).items()}


def _estimates(part: Data) -> Data:
    figures: Data = {key: part[key] for key in ("estimated_n", "estimate_holds") if key in part}
    for key, value in part.get("estimated", {}).items():
        figures[f"estimated_{key}"] = value
        if key in HEADLINES[part["task"]] and (ends := part["estimated_intervals"].get(key)):
            figures[f"estimated_{key}.low"], figures[f"estimated_{key}.high"] = ends
    return figures


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and not _NEGATIVE_NUMBER.fullmatch(value):
        return inert(value)
    return value
