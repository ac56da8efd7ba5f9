"""A report as rows: for the totals, and for each segment, period and segment of a period."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from streameval.reports.contents import Contents, sections_of, segment_of
from streameval.reports.sections.base import with_intervals
from streameval.reports.tables import CELLS, Data

Columns = dict[str, tuple[Any, ...]]


class Rows(NamedTuple):
    """The columns of the rows, in three groups. A value that a row lacks is None."""

    period: Columns
    segment: Columns
    figures: Columns

    @classmethod
    def of(cls, report: Contents) -> "Rows":
        return cls(*map(_columns, zip(*_rows(report), strict=True)))

    @property
    def header(self) -> list[str]:
        own = {*self.period, *self.figures}
        by = (f"by.{name}" if name in own else name for name in self.segment)
        return [*self.period, *by, *self.figures]


def measured(part: Contents) -> Data:
    """Return the confusion counts, and each metric with the ends of its interval."""
    counts = {cell: part.confusion[cell] for cell in CELLS if cell in part.confusion}
    return counts | with_intervals(part.metrics, part.intervals)


def _rows(report: Contents) -> Iterator[tuple[Data, Data, Data]]:
    """Yield (period, segment, figures) for each row."""
    for whole in (report, *(report.periods or ())):
        place = whole.period.to_dict() if whole.period else {}
        yield place, {}, _figures(whole, "all")
        for part in whole.segments or ():
            segment = segment_of(part)
            scope = "overflow" if segment.overflow else "segment"
            yield place, segment.values, _figures(part, scope)


def _figures(part: Contents, scope: str) -> Data:
    figures: Data = {"scope": scope, "n": part.n}
    if part.labelling:  # beside the size
        figures |= part.labelling.csv_columns()
    figures |= measured(part)
    for section in sections_of(part):
        figures |= section.csv_columns()
    for name, one in (part.classes or {}).items():
        if one.chosen:
            figures |= one.chosen.csv_columns(f"chosen.{name}")
    return figures


def _columns(rows: tuple[Data, ...]) -> Columns:
    shapes = list(map(tuple, rows))
    names = tuple(dict.fromkeys(chain.from_iterable(dict.fromkeys(shapes))))
    cells = (
        row.values() if shape == names else map(row.get, names)
        for row, shape in zip(rows, shapes, strict=True)
    )
    return dict(zip(names, zip(*cells, strict=True), strict=True))
