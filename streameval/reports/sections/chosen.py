"""The best threshold by a rule."""

import math
import re
from dataclasses import dataclass

from streameval.metrics import names
from streameval.reports.sections.base import Section
from streameval.reports.tables import CELLS, Data

_USUAL = ("precision", "recall", "fpr", "flag_rate")


@dataclass
class ChosenSection(Section):
    """Where there is none, the threshold and the metrics are NaN and `undefined` says why."""

    KEY = "chosen"

    rule: str
    threshold: float
    metrics: dict[str, float]
    confusion: dict[str, float]
    undefined: str | None = None

    @property
    def shown_metrics(self) -> list[str]:
        named = [word for word in re.findall(names.KEY, self.rule) if word in self.metrics]
        return list(dict.fromkeys([*named, *_USUAL]))

    @property
    def threshold_text(self) -> str:
        """With every digit, since a rounded one would cut elsewhere."""
        return repr(self.threshold) if math.isfinite(self.threshold) else "-"

    def csv_columns(self, prefix: str = "chosen") -> Data:
        columns: Data = {"threshold": self.threshold}
        columns |= {key: self.metrics[key] for key in self.shown_metrics}
        columns |= {cell: self.confusion.get(cell) for cell in CELLS}
        return {f"{prefix}.{key}": value for key, value in columns.items()}
