"""What a report says of labels that are still to come."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from streameval.reports.sections.base import Section
from streameval.reports.tables import Data, Table, TextBlock, amount, roughly


@dataclass
class PendingSection(Section):
    """The `n` predictions whose wait is not over, and the `confusion` of their labels so far."""

    KEY = "pending"

    n: int
    confusion: Data

    @property
    def cells(self) -> dict[str, float]:
        """The four of a binary matrix, or among classes the "right" and the "wrong"."""
        if (matrix := self.confusion.get("matrix")) is None:
            return self.confusion
        right = sum(row[place] for place, row in enumerate(matrix))
        return {"right": right, "wrong": sum(map(sum, matrix)) - right}

    def csv_columns(self) -> Data:
        return {f"pending.{key}": value for key, value in {"n": self.n, **self.cells}.items()}

    def summary_lines(self) -> Iterator[str]:
        if not self.n:
            return
        line = f"Pending: {self.n:,} predictions, which count once their wait is over"
        if cells := [f"{amount(weight)} {cell}" for cell, weight in self.cells.items() if weight]:
            line += f"; labelled so far: {', '.join(cells)}"
        yield line


class Delay(NamedTuple):
    """How long the labels of one kind of outcome take, in seconds, from `n` of them.

    `curve` has the delays by which 0%, 2%, 4% and so on of them had come.
    """

    median: float
    p95: float
    n: int
    curve: list[float]


@dataclass
class DelaysSection(Section):
    """By kind of outcome: "tp", "fp", "fn" and "tn", or among classes "right" and "wrong"."""

    kinds: Mapping[str, Delay] = field(default_factory=dict)
    have_changed: bool = False

    def to_dict(self) -> Data:
        delays = {kind: {"median": d.median, "p95": d.p95} for kind, d in self.kinds.items()}
        return {"delays": delays, "delays_changed": self.have_changed}

    def csv_columns(self) -> Data:
        return {
            f"delays.{kind}.{name}": seconds
            for kind, delay in self.to_dict()["delays"].items()
            for name, seconds in delay.items()
        }

    def blocks(self) -> list[TextBlock]:
        rows = [[k, f"{d.n:,}", roughly(d.median), roughly(d.p95)] for k, d in self.kinds.items()]
        title = "delays, before a change" if self.have_changed else "delays"
        return [Table([title, "labels", "median", "95% within"], rows, "<>>>")]
