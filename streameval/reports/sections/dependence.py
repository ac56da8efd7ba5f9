"""By how much intervals were widened, because outcomes depend on each other."""

from collections.abc import Iterator
from dataclasses import dataclass

from streameval.reports.sections.base import Section
from streameval.reports.tables import Data


@dataclass
class DependenceSection(Section):
    """`design_effects` has each figure that was widened, and `design_effect` is their largest."""

    design_effect: float
    design_effects: dict[str, float]

    def csv_columns(self) -> Data:
        return {"design_effect": self.design_effect}

    def summary_lines(self) -> Iterator[str]:
        yield (
            f"Design effect: up to {self.design_effect:,.1f}. Outcomes come in bursts or clusters, "
            "so intervals and tests are widened."
        )
