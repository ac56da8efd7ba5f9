"""A report as rows: for the totals, and for each segment, period and segment of a period."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from streameval.reports.contents import Contents, sections_of, segment_of
from streameval.reports.deferring import in_passing
from streameval.reports.sections.base import with_intervals
from streameval.reports.tables import CELLS, Data

_ColumnGroup = dict[str, tuple[Any, ...]]


class ReportRows(NamedTuple):
    """The columns of the rows, in three groups. A value that a row lacks is None."""

    period: _ColumnGroup
    segment: _ColumnGroup
    figures: _ColumnGroup

    @classmethod
    def of(cls, report: Contents) -> "ReportRows":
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
    has_choices = any(one.chosen for one in (report.classes or {}).values())
    for whole in in_passing([report, *(report.periods or ())]):
        place = whole.period.to_dict() if whole.period else {}
        yield place, {}, _figures(whole, "all", has_choices)
        for part in in_passing(whole.segments or ()):
            segment = segment_of(part)
            scope = "overflow" if segment.overflow else "segment"
            yield place, segment.values, _figures(part, scope, has_choices)


def _figures(part: Contents, scope: str, has_choices: bool) -> Data:
    """Its classes are costly to work out, and are read only for their chosen thresholds."""
    figures: Data = {"scope": scope, "n": part.n}
    if part.labelling:  # beside the size
        figures |= part.labelling.csv_columns()
    figures |= measured(part)
    for section in sections_of(part):
        figures |= section.csv_columns()
    for name, one in (part.classes or {}).items() if has_choices else ():
        if one.chosen:
            figures |= one.chosen.csv_columns(f"chosen.{name}")
    return figures


def _columns(rows: tuple[Data, ...]) -> _ColumnGroup:
    shapes = list(map(tuple, rows))
    names = tuple(dict.fromkeys(chain.from_iterable(dict.fromkeys(shapes))))
    cells = (
        row.values() if shape == names else map(row.get, names)
        for row, shape in zip(rows, shapes, strict=True)
    )
    return dict(zip(names, zip(*cells, strict=True), strict=True))
