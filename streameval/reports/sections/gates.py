"""Whether a report meets the rules that it was held to."""

from collections.abc import Iterator
from dataclasses import dataclass

from streameval.metrics.ranking import UNDEFINED, Bounds
from streameval.reports.sections.base import Section
from streameval.reports.sections.places import SegmentSection
from streameval.reports.tables import ANSWERS, Data, Table, number, span


@dataclass
class Gate:
    """One rule in one segment, or in the totals.

    Attributes
    ----------
    interval
        That by which a difference is judged.
    at_least
        The part of a PSI that chance cannot account for, by which it is judged.
    exempt_n
        The size of a segment that passes for being too small to be judged.
    """

    rule: str
    value: float
    passed: bool
    segment: SegmentSection | None = None
    interval: Bounds | None = None
    exempt_n: int | None = None
    at_least: float | None = None

    @property
    def name(self) -> str:
        return f"{self.rule}: {self.segment.name}" if self.segment else self.rule

    def to_dict(self) -> Data:
        keys = {"rule": self.rule, **(self.segment.to_dict() if self.segment else {})}
        keys["value"] = self.value
        if self.interval is not None:
            keys["interval"] = self.interval
        if self.at_least is not None:
            keys["at_least"] = self.at_least
        keys["passed"] = self.passed
        if self.exempt_n is not None:
            keys |= {"exempt": True, "n": self.exempt_n}
        return keys


@dataclass
class GatesSection(Section):
    gates: list[Gate]

    def to_dict(self) -> Data:
        return {"gates": [gate.to_dict() for gate in self.gates]}

    def blocks(self) -> Iterator[Table]:
        rows = []
        for gate in self.gates:
            value, holds = number(gate.value), ANSWERS[gate.passed]
            if interval := span(gate.interval or UNDEFINED):
                value += f" ({interval})"
            if gate.at_least is not None:
                value += f" (at least {number(gate.at_least)})"
            if gate.exempt_n is not None:
                holds = f"exempt, n = {gate.exempt_n:,}"
            rows.append([gate.name, value, holds])
        yield Table(["required", "value", "holds"], rows, "<><")
