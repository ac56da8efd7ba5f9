"""What all predictions show, with a label or without."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from streameval.metrics.table import LOWER
from streameval.reports.sections.base import FigureKind, Section
from streameval.reports.tables import Data, Table, TextBlock, number, percentage

_DISTANCE = FigureKind(
    "there are no scores to compare", LOWER, needs_labels=False, needs_reference=True
)


@dataclass
class TrafficSection(Section):
    """A binary task has the rate of flags and the coverage of each side; others `class_rates`."""

    KEY = "traffic"
    FIGURES: ClassVar[Mapping[str, FigureKind]] = {
        "coverage": FigureKind("there are no predictions", needs_labels=False),
        "flag_rate": FigureKind("no decision is known", needs_labels=False),
    }

    n: int
    coverage: float | None = None
    flag_rate: float | None = None
    coverage_flagged: float | None = None
    coverage_unflagged: float | None = None
    class_rates: dict[str, float] | None = None

    def of_class(self, name: str) -> "TrafficSection":
        """Count the predictions of one class as flags. One that never was has a rate of 0."""
        rate = self.class_rates.get(name, 0.0) if self.class_rates else math.nan
        return TrafficSection(self.n, self.coverage, rate)

    def csv_columns(self) -> Data:
        fields = self.to_dict()["traffic"]
        rates = fields.pop("class_rates", {})
        fields |= {f"class_rates.{name}": rate for name, rate in rates.items()}
        return {f"traffic.{key}": value for key, value in fields.items()}

    def summary_lines(self) -> Iterator[str]:
        if self.flag_rate is not None and not math.isnan(self.flag_rate):
            yield f"Flagged: {percentage(self.flag_rate)} of {self.n:,} predictions"

    def rates_table(self) -> TextBlock:
        rows = [[name, percentage(rate)] for name, rate in (self.class_rates or {}).items()]
        return Table(["class", f"of {self.n:,} predictions"], rows, "<>") if rows else []


@dataclass
class ScoreBins:
    """The shares of the scores between `edges`, now and in the reference."""

    edges: list[float]
    now: list[float]
    reference: list[float]
    subject: str | None = None  # among classes, the one that moved most


@dataclass
class DriftSection(Section):
    """How far the scores are from the reference's. JSON has it as a part of `traffic`."""

    FIGURES: ClassVar[Mapping[str, FigureKind]] = {"psi": _DISTANCE, "ks_distance": _DISTANCE}

    psi: float
    ks_distance: float
    score_bins: ScoreBins | None = None
    psi_at_least: float = math.nan  # the part that chance cannot account for, by which gates go

    def to_dict(self) -> Data:
        fields: Data = {"psi": self.psi, "ks_distance": self.ks_distance}
        if bins := self.score_bins:
            fields["score_bins"] = {} if bins.subject is None else {"class": bins.subject}
            fields["score_bins"] |= {k: v for k, v in vars(bins).items() if k != "subject"}
        return {"traffic": fields}

    def csv_columns(self) -> Data:
        return {f"traffic.{key}": value for key, value in super().csv_columns().items()}

    def summary_lines(self) -> Iterator[str]:
        if not math.isnan(self.psi):
            psi, distance = number(self.psi), number(self.ks_distance)
            yield f"Scores against the reference's: PSI {psi}, KS distance {distance}"
