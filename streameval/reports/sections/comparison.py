"""The differences between a candidate and its baseline."""

import math
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from dataclasses import fields as dataclass_fields
from functools import partial
from typing import Self

from streameval.metrics.differences.contrast import DIFF, Contrast, compared_keys
from streameval.metrics.differences.inference import LEAST_EVIDENCE, MetricDiff
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.ranking import Bounds
from streameval.reports.deferring import LazyDict, all_fields, defer, make_deferrable
from streameval.reports.sections.base import Figure, FigureKind, Section
from streameval.reports.tables import Data, signed, span

_TOO_EARLY = f"an anytime interval needs {LEAST_EVIDENCE} cases of each class"


@dataclass(kw_only=True)
class ComparisonSection(Section):
    """Its figures have keys such as "recall_diff".

    Attributes
    ----------
    undefined
        Why a difference has no interval.
    baseline_only, candidate_only
        How many cases of a paired comparison only one side has.
    thresholds
        Of the "baseline" and the "candidate"; None for one whose decisions were made otherwise.
    """

    KEY = "comparison"

    paired: bool
    n: int
    baseline_n: int | None = None
    anytime: bool
    metrics: MutableMapping[str, MetricDiff]
    undefined: dict[str, str]
    baseline_only: int | None = None
    baseline_name: str | None = None
    candidate_name: str | None = None
    by_arm: bool | None = None
    thresholds: dict[str, float | None] = field(default_factory=dict)
    candidate_only: int | None = None
    contradicted_labels: int | None = None

    @classmethod
    def of(
        cls,
        contrast: Contrast,
        further: Iterable[str],
        *,
        anytime: bool,
        only: Sequence[str] = (),
        lazily: bool = False,
    ) -> Self:
        """Test the usual metrics and the `further` ones, or `only` some of those.

        If the contrast's states will not change, each can be tested `lazily`, when it is read.
        """
        keys = [key for key in compared_keys(contrast.task, further) if key in only or not only]
        (baseline_n, n), diff = contrast.sizes, partial(contrast.diff, anytime=anytime)
        section = cls(
            paired=contrast.is_paired,
            n=n,
            baseline_n=None if contrast.is_paired else baseline_n,
            anytime=anytime,
            metrics=LazyDict(keys, diff) if lazily else {key: diff(key) for key in keys},
            undefined={},
        )
        if lazily:
            defer(section, ["undefined"], partial(cls._find_undefined, contrast=contrast))
        else:
            section._find_undefined(contrast)
        return section

    @classmethod
    def kind_of(cls, key: str) -> FigureKind | None:
        if not key.endswith(DIFF):
            return None
        return FigureKind("nothing is compared", metric=key.removesuffix(DIFF))

    @property
    def lead_key(self) -> str:
        """The metric that stands for the comparison."""
        return "roc_auc" if self.has_diff("roc_auc") else "accuracy"

    @property
    def interval_name(self) -> str:
        return f"{DEFAULT_LEVEL:.0%} {'anytime ' * self.anytime}interval"

    @property
    def reported_side(self) -> str:
        """Whose the report's own metrics are."""
        if self.paired:
            return "the baseline"
        return "all rows" if self.by_arm else "the candidate"

    def note_thresholds(self, contrast: Contrast) -> None:
        for role, side in zip(("baseline", "candidate"), contrast.sides, strict=False):
            self.thresholds[role] = side.threshold if side.follows_threshold() else None

    def has_diff(self, metric: str) -> bool:
        return metric in self.metrics and math.isfinite(self.metrics[metric].value)

    def interval(self, metric: str) -> Bounds:
        """Return the one that verdicts and rules go by."""
        diff = self.metrics[metric]
        return diff.anytime_interval if self.anytime else diff.interval

    def interval_text(self, metric: str) -> str:
        return span(self.interval(metric), signed)

    def figure_keys(self) -> Iterable[str]:
        return [name + DIFF for name in self.metrics]

    def figure(self, key: str) -> Figure | None:
        if (name := key.removesuffix(DIFF)) not in self.metrics:
            return None
        return Figure(self.metrics[name].value, self.interval(name), self.undefined.get(name))

    def to_dict(self) -> Data:
        named = ((each.name, getattr(self, each.name)) for each in dataclass_fields(self))
        fields = {name: value for name, value in named if value is not None}
        fields |= {f"{role}_threshold": value for role, value in fields.pop("thresholds").items()}
        fields["metrics"] = {
            key: {"diff" if name == "value" else name: value for name, value in vars(diff).items()}
            for key, diff in self.metrics.items()
        }
        return {"comparison": fields}

    def csv_columns(self) -> Data:
        columns: Data = {"comparison.n": self.n}
        if self.baseline_n is not None:
            columns["comparison.baseline_n"] = self.baseline_n
        for name, diff in self.metrics.items():
            columns[key := name + DIFF] = diff.value
            columns[f"{key}.low"], columns[f"{key}.high"] = self.interval(name)
            for detail in ("baseline", "candidate", "p_value", "verdict"):
                columns[f"{key}.{detail}"] = getattr(diff, detail)
        return columns

    def __getstate__(self) -> Data:
        return all_fields(self)

    def _find_undefined(self, contrast: Contrast) -> None:
        self.undefined = {}
        for key, diff in self.metrics.items():
            if math.isnan(diff.interval[0]):
                self.undefined[key] = contrast.why_undefined(key)
            elif math.isnan(self.interval(key)[0]):
                self.undefined[key] = _TOO_EARLY


make_deferrable(ComparisonSection, ["undefined"])
