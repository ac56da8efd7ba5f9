"""What every section of a report offers its readers."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import ClassVar, NamedTuple

from streameval.metrics.ranking import UNDEFINED, Bounds
from streameval.metrics.table import NEITHER
from streameval.reports.tables import Data, TextBlock, number


class Figure(NamedTuple):
    """One number of a report, and its interval. What is undefined is NaN, and has a `reason`."""

    value: float
    interval: Bounds = UNDEFINED
    reason: str | None = None


class FigureKind(NamedTuple):
    """What is known of a figure before there is a report.

    Attributes
    ----------
    reason
        Why it may have no value.
    direction
        Which way is better, unless it goes by its `metric`.
    metric
        The metric that it is derived from, which the report must then be asked for.
    """

    reason: str
    direction: int = NEITHER
    needs_labels: bool = True
    needs_reference: bool = False
    metric: str | None = None


def with_intervals(
    values: Mapping[str, float], intervals: Mapping[str, Bounds], prefix: str = ""
) -> Data:
    """Follow each value with the ends of its interval, if it is of a kind that has one.

    >>> with_intervals({"recall": 0.5, "ks": 0.3}, {"recall": (0.4, 0.6)})
    {'recall': 0.5, 'recall.low': 0.4, 'recall.high': 0.6, 'ks': 0.3}
    """
    columns = {}
    for name, key, low, high in _column_names(prefix, tuple(values)):
        columns[key] = values[name]
        if name in intervals:
            columns[low], columns[high] = intervals[name]
    return columns


@lru_cache(64)  # thousands of parts have the same ones
def _column_names(prefix: str, names: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [(name, *(prefix + name + end for end in ("", ".low", ".high"))) for name in names]


class Section:
    """A dataclass that adds some keys to a report.

    A simple one only names its `KEY` and its `FIGURES`, which are among its fields. It then is in
    JSON, CSV, the text and the page, and gates and series have its figures.
    """

    KEY: ClassVar[str | None] = None  # under which its fields go in JSON, if not at the top
    FIGURES: ClassVar[Mapping[str, FigureKind]] = {}

    @classmethod
    def kind_of(cls, key: str) -> FigureKind | None:
        """Return None unless such a section may have that figure."""
        return cls.FIGURES.get(key)

    def figure_keys(self) -> Iterable[str]:
        return [key for key in self.FIGURES if getattr(self, key) is not None]

    def figure(self, key: str) -> Figure | None:
        """Look up a key that `kind_of` knows. It is None if this section lacks the figure."""
        if (value := getattr(self, key)) is None:
            return None
        return Figure(value, reason=self.FIGURES[key].reason if math.isnan(value) else None)

    def to_dict(self) -> Data:
        """Return the keys that it adds to the report. A field that is None is left out."""
        fields = {name: value for name, value in vars(self).items() if value is not None}
        return fields if self.KEY is None else {self.KEY: fields}

    def csv_columns(self) -> Data:
        return {key: getattr(self, key) for key in self.FIGURES if getattr(self, key) is not None}

    def summary_lines(self) -> Iterator[str]:
        """Yield its lines at the top of the text and of the page."""
        return (f"{key}: {number(value)}" for key, value in Section.csv_columns(self).items())

    def blocks(self) -> Iterable[TextBlock]:
        """Return its tables and paragraphs at the end of the text."""
        return ()
