"""The report as data."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from streameval.accumulators.checks import EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND
from streameval.metrics.ranking import Bounds
from streameval.reports import chosen, comparison, notebook, tables, text

if TYPE_CHECKING:
    import pyarrow as pa

SCHEMA = 1


@lru_cache(2)  # one period ends where the next starts
def iso_time(microseconds: int | None) -> str | None:
    """ISO 8601 in UTC, kept within the years 1 to 9999."""
    if microseconds is None:
        return None
    kept = min(max(microseconds, int(EARLIEST) * SECOND), int(LATEST) * SECOND)
    return (EPOCH + kept * MICROSECOND).isoformat().replace("+00:00", "Z")


def _plain(value: object) -> object:
    """`value` in JSON's types, with null for NaN."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return _plain_values(value)
    if isinstance(value, Report):
        return value.to_dict()
    if isinstance(value, list | tuple):
        is_counts = set(map(type, value)) == {int}  # a confusion matrix has millions
        return list(value) if is_counts else [_plain(item) for item in value]
    return str(value)


def _plain_values(values: Mapping[Any, object]) -> tables.Data:
    """Most are finite floats, and thousands of periods have too many to make a call for each."""
    return {
        key: value if isinstance(value, float) and math.isfinite(value) else _plain(value)
        for key, value in values.items()
    }


def _plain_pairs(pairs: Mapping[str, Bounds]) -> tables.Data:
    return {
        key: [low, high] if math.isfinite(high - low) else _plain((low, high))
        for key, (low, high) in pairs.items()
    }


@dataclass(repr=False)
class Report:
    """Every metric at one moment. It prints as a table and renders in a notebook.

    The attributes are the keys of `to_dict`, with NaN where that has None. `cautions` has, by kind,
    the first of the `notes`: those which say that the numbers may mislead.
    """

    task: str
    n: int
    metrics: dict[str, float]
    bounds: dict[str, Bounds] = field(default_factory=dict)
    intervals: dict[str, Bounds] = field(default_factory=dict)
    confusion: tables.Data = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)  # why a metric has no value
    notes: list[str] = field(default_factory=list)
    threshold: float | None = None  # None where the decisions came from elsewhere
    positive: Hashable = None
    window: tables.Data | None = None
    classes: dict[Hashable, "Report"] | None = None
    segments: list["Report"] | None = None
    periods: list["Report"] | None = None
    context: tables.Data = field(default_factory=dict)  # further keys, such as `segment`
    cautions: dict[str, str] = field(default_factory=dict)

    def to_dict(self) -> tables.Data:
        """The report in JSON's types. An undefined value is None."""
        return self._as_data(self.bounds, self.intervals)

    def _as_data(
        self, bounds: Mapping[str, Bounds], intervals: Mapping[str, Bounds]
    ) -> tables.Data:
        body = {
            "schema": SCHEMA,
            **_plain_values(self.context),
            "task": self.task,
            "n": self.n,
            "metrics": _plain_values(self.metrics),
            "bounds": _plain_pairs(bounds),
            "intervals": _plain_pairs(intervals),
            "confusion": _plain_values(self.confusion),
            "undefined": dict(self.undefined),
            "notes": list(self.notes),
        }
        for key in ("threshold", "positive", "window"):
            if getattr(self, key) is not None:
                body[key] = _plain(getattr(self, key))
        if self.cautions:
            body["cautions"] = dict(self.cautions)
        if self.classes is not None:
            body["classes"] = {str(name): part.to_dict() for name, part in self.classes.items()}
        for key in ("segments", "periods"):
            if getattr(self, key) is not None:
                body[key] = _plain(getattr(self, key))
        return body

    def to_arrow(self) -> "pa.Table":
        """The rows of the CSV output: the totals, and each segment and period."""
        from streameval.reports.frames import arrow_table  # Arrow is slow to import

        return arrow_table(self.to_dict())

    def to_pandas(self) -> Any:
        """The same as a data frame. It needs pandas, which streameval does not install."""
        return self.to_arrow().to_pandas()

    def _layout(self) -> list[tables.TextBlock]:
        data = replace(self, periods=None).to_dict()
        if self.periods is not None:  # there may be thousands, and their table shows no ranges
            data["periods"] = [part._as_data({}, {}) for part in self.periods]
        further = [*comparison.part_tables(data), *chosen.blocks(data)]
        return [*filter(None, comparison.opening(data)), *tables.layout(data, further)]

    def __str__(self) -> str:
        return text.render(self._layout())

    __repr__ = __str__

    def __del__(self) -> None:
        """Other threads can run at any call, so freeing thousands of parts does not stop them."""

    def _repr_html_(self) -> str:
        return notebook.render(self._layout())
