"""What a report says of its input: how it was read, and what became of each row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypedDict

from streameval.reports.sections.base import Section
from streameval.reports.tables import Data, percentage


class UsedColumn(TypedDict):
    role: str
    name: str
    found: bool  # by its name, with no option to say so


@dataclass
class ReadingSection(Section):
    """How the logs were read.

    `segment_types` has Arrow's type for each column of segments that was not stored as text, and
    `segment_categories` the order of each that was an ordered categorical. Neither is in the JSON.
    """

    columns: list[UsedColumn]
    negative_values: list[str] | None = None
    segment_types: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    segment_categories: dict[str, tuple[str, ...]] = field(
        default_factory=dict, compare=False, repr=False
    )

    def to_dict(self) -> Data:
        return {k: v for k, v in super().to_dict().items() if not k.startswith("segment_")}

    def summary_lines(self) -> Iterator[str]:
        features = [column["name"] for column in self.columns if column["role"] == "feature"]
        if self.columns:
            yield "Columns: " + ", ".join(
                f"{column['role']} = {column['name']}{' (found by name)' * column['found']}"
                for column in self.columns
                if column["role"] != "feature"
            )
        if features:
            yield f"Features: {', '.join(features)}"
        if self.negative_values:
            yield f"Counted as negative: {', '.join(self.negative_values)}"


@dataclass
class TalliesSection(Section):
    """How many rows of each input were `read`, and how many of those had each fate."""

    rows: dict[str, int]
    labels: dict[str, int] | None = None
    challengers: dict[str, int] | None = None

    def summary_lines(self) -> Iterator[str]:
        for name, tally in self.to_dict().items():
            shown = (f"{n:,} {fate}" for fate, n in tally.items() if n or fate in ("read", "used"))
            yield f"{name.capitalize()}: {', '.join(shown)}"


@dataclass
class LabellingSection(Section):
    """Where labels come apart: the share of predictions that have one, and whether more may."""

    coverage: float
    final: bool

    def csv_columns(self) -> Data:
        return self.to_dict()

    def summary_lines(self) -> Iterator[str]:
        if not math.isnan(self.coverage):
            outlook = "final" if self.final else "more labels may come"
            yield f"Labelled: {percentage(self.coverage)} of the predictions; {outlook}"
