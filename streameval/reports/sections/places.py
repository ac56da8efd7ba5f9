"""Which predictions a report covers."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Self

from streameval.reports.sections.base import Section
from streameval.reports.tables import Data

_MIDNIGHT = re.compile(r"T00:00:00(Z|[+-][\d:]+)$")


@dataclass
class SegmentSection(Section):
    """The segment's value in each column. A blank is None, and so is each of the overflow's."""

    values: dict[str, Hashable]
    overflow: bool = False

    @classmethod
    def of(cls, data: Data) -> Self:
        """Read the keys of `to_dict`, which alerts and examples have too."""
        return cls(data["segment"], data.get("overflow", False))

    @property
    def name(self) -> str:
        if self.overflow:
            return "(overflow)"
        return ", ".join("(blank)" if v is None else str(v) for v in self.values.values())

    @property
    def columns(self) -> str:
        return ", ".join(self.values)

    def to_dict(self) -> Data:
        return {"segment": self.values} | ({"overflow": True} if self.overflow else {})


@dataclass
class PeriodSection(Section):
    """A span of time in ISO 8601, or else of rows."""

    start: str | None = None
    end: str | None = None
    first_row: int | None = None
    last_row: int | None = None
    is_open: bool | None = None  # the dashboard marks one that has yet to end
    zone: tzinfo | None = field(default=None, compare=False, repr=False)  # for the page to name

    @property
    def name(self) -> str:
        return self.start or f"rows {self.first_row:,}-{self.last_row:,}"

    def to_dict(self) -> Data:
        return {key: value for key, value in super().to_dict().items() if key != "zone"}


def period_names(periods: Sequence[PeriodSection]) -> list[str]:
    """Name each period. Those of whole days go by their date."""
    names = [period.name for period in periods]
    if all(_MIDNIGHT.search(time or "") for each in periods for time in (each.start, each.end)):
        return [_MIDNIGHT.sub("", name) for name in names]
    return names


@dataclass
class SelectionSection(Section):
    """The times, `from` and `to`, and the conditions that a report was narrowed to."""

    range: dict[str, str | None] | None = None
    where: list[str] | None = None
