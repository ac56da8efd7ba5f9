"""Metrics that are estimated, and not measured."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import ESTIMATED
from streameval.metrics.ranking import UNDEFINED, Bounds
from streameval.reports.deferring import all_fields, make_deferrable
from streameval.reports.sections.base import Figure, FigureKind, Section, with_intervals
from streameval.reports.tables import Data, Table, TextBlock, headlines, number, span

FROM_REFERENCE, FROM_LABELS = "reference", "labels"

_NO_ESTIMATE = "there is no estimate"
_TITLES = {None: "not measured", True: "labels agree", False: "LABELS DISAGREE"}


@dataclass
class EstimatesSection(Section):
    """Its figures have keys such as "estimated_recall".

    Attributes
    ----------
    n
        How many predictions they cover. Those of one class leave that to their report.
    holds
        Whether the labels agree with them, if there are any.
    own_calibration
        For a segment, whether they rest on its own part of the reference.
    source
        What the estimates of count metrics are from. Those of others are always from a reference.
    """

    task: str
    metrics: dict[str, float]
    intervals: dict[str, Bounds]
    n: int | None = None
    holds: bool | None = None
    own_calibration: bool | None = None
    source: str = FROM_REFERENCE

    @classmethod
    def kind_of(cls, key: str) -> FigureKind | None:
        if not key.startswith(ESTIMATED):
            return None
        metric = key.removeprefix(ESTIMATED)
        return FigureKind(_NO_ESTIMATE, needs_labels=False, needs_reference=True, metric=metric)

    @property
    def headline_metrics(self) -> list[str]:
        return [key for key in headlines(self.task, self.metrics) if key in self.metrics]

    def figure_keys(self) -> Iterable[str]:
        return [ESTIMATED + name for name in self.metrics]

    def figure(self, key: str) -> Figure:
        name = key.removeprefix(ESTIMATED)
        value, interval = self.metrics.get(name, math.nan), self.intervals.get(name, UNDEFINED)
        return Figure(value, interval, _NO_ESTIMATE if math.isnan(value) else None)

    def to_dict(self) -> Data:
        keys = {"estimated": self.metrics, "estimated_intervals": self.intervals} | self._extent()
        if self.own_calibration is not None:
            keys["own_calibration"] = self.own_calibration
        return keys

    def csv_columns(self) -> Data:
        return self._extent() | with_intervals(self.metrics, self.intervals, ESTIMATED)

    def table(self) -> TextBlock:
        if not self.intervals:
            return []
        rows = []
        for name in dict.fromkeys(["accuracy", *self.headline_metrics]):
            value, interval, _ = self.figure(ESTIMATED + name)
            rows.append([f"~{name}", number(value), span(interval)])
        title = "once all labels are in" if self.source == FROM_LABELS else _TITLES[self.holds]
        header = [f"estimated; {title}", "estimate", f"{DEFAULT_LEVEL:.0%} interval"]
        return Table(header, rows, "<><")

    def __getstate__(self) -> Data:
        return all_fields(self)

    def _extent(self) -> Data:
        if self.n is None:
            return {}
        return {"estimated_from": self.source, "estimated_n": self.n, "estimate_holds": self.holds}


make_deferrable(EstimatesSection, ["intervals"])
