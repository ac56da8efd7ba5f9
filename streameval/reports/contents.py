"""A report as data: its metrics, its sections, and the one lookup of a figure by its key."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, Self, TypeVar, get_args

from streameval.metrics.ranking import UNDEFINED, Bounds
from streameval.reports.deferring import all_fields, in_passing, make_deferrable
from streameval.reports.sections.base import Figure, FigureKind, Section
from streameval.reports.sections.chosen import ChosenSection
from streameval.reports.sections.comparison import ComparisonSection
from streameval.reports.sections.dependence import DependenceSection
from streameval.reports.sections.estimates import EstimatesSection
from streameval.reports.sections.examples import ExamplesSection
from streameval.reports.sections.explanation import ExplanationSection
from streameval.reports.sections.features import FeaturesSection
from streameval.reports.sections.gates import GatesSection
from streameval.reports.sections.inputs import LabellingSection, ReadingSection, TalliesSection
from streameval.reports.sections.monitor import MonitorSection
from streameval.reports.sections.pending import DelaysSection, PendingSection
from streameval.reports.sections.places import (
    PeriodSection,
    SegmentSection,
    SelectionSection,
    period_names,
)
from streameval.reports.sections.traffic import DriftSection, TrafficSection
from streameval.reports.tables import Data

SCHEMA = 1
LISTS_OF_PARTS = ("segments", "periods")


@dataclass(repr=False)
class Contents:
    """All of a `Report` but the ways to show it, which read this.

    A field whose type is a `Section` is all that a new section needs here. They are shown in the
    order of their fields.
    """

    task: str
    n: int
    metrics: dict[str, float]
    bounds: dict[str, Bounds] = field(default_factory=dict)
    intervals: dict[str, Bounds] = field(default_factory=dict)
    confusion: Data = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)  # why a figure has no value
    notes: list[str] = field(default_factory=list)
    threshold: float | None = None  # None where the decisions came from elsewhere
    positive: Hashable = None
    window: Data | None = None
    classes: dict[Hashable, Self] | None = None
    segments: list[Self] | None = None
    periods: list[Self] | None = None
    _: KW_ONLY
    windows: dict[str, Self] | None = None
    cautions: dict[str, str] = field(default_factory=dict)

    period: PeriodSection | None = None
    segment: SegmentSection | None = None
    selection: SelectionSection | None = None
    reading: ReadingSection | None = None
    tallies: TalliesSection | None = None
    traffic: TrafficSection | None = None
    drift: DriftSection | None = None
    labelling: LabellingSection | None = None
    dependence: DependenceSection | None = None
    pending: PendingSection | None = None
    delays: DelaysSection | None = None
    estimates: EstimatesSection | None = None
    chosen: ChosenSection | None = None
    comparison: ComparisonSection | None = None
    explanation: ExplanationSection | None = None
    features: FeaturesSection | None = None
    examples: ExamplesSection | None = None
    monitor: MonitorSection | None = None
    gates: GatesSection | None = None

    def figure(self, key: str) -> Figure:
        """Look up any figure that a rule can name, such as "f1", "flag_rate" or "recall_diff".

        One that is undefined, or that this report lacks, is NaN and has a reason.
        """
        if key in self.metrics:
            interval = self.intervals.get(key, UNDEFINED)
            return Figure(self.metrics[key], interval, self.undefined.get(key))
        if key == "n":
            return Figure(self.n)
        home, kind = _find_home(key)
        section: Section | None = getattr(self, home) if kind else None
        found = section.figure(key) if section else None
        if found is None:
            reason = kind.reason if kind and kind.metric else f"the report has no {key}"
            found = Figure(math.nan, reason=reason)
        return found._replace(reason=self.undefined[key]) if key in self.undefined else found

    def to_dict(self) -> Data:
        """Return the report in JSON's types. An undefined value is None."""
        body = own_keys(self)
        for key in LISTS_OF_PARTS:
            if (parts := getattr(self, key)) is not None:
                body[key] = [part.to_dict() for part in in_passing(parts)]
        return body

    def __getstate__(self) -> Data:
        return all_fields(self)


make_deferrable(
    Contents, ["intervals", "confusion", "classes", "segments", "dependence", "estimates"]
)


C = TypeVar("C", bound=Contents)

_SECTIONS: dict[str, type[Section]] = {
    each.name: kind
    for each in fields(Contents)
    for kind in get_args(each.type)[:1]
    if isinstance(kind, type) and Section in kind.__mro__
}
_all_sections = attrgetter(*_SECTIONS)


def own_keys(report: Contents) -> Data:
    """Return all of `to_dict` but the `LISTS_OF_PARTS`, which come last."""
    added: Data = {}
    for section in sections_of(report):
        for key, value in section.to_dict().items():
            added[key] = added[key] | value if key in added else value  # two may share a key
    body = {
        "schema": SCHEMA,
        **plain_values(added),
        "task": report.task,
        "n": report.n,
        "metrics": plain_values(report.metrics),
        "bounds": _plain_pairs(report.bounds),
        "intervals": _plain_pairs(report.intervals),
        "confusion": plain_values(report.confusion),
        "undefined": dict(report.undefined),
        "notes": list(report.notes),
    }
    if report.cautions:
        body["cautions"] = dict(report.cautions)
    if report.classes is not None:
        body["classes"] = {str(name): part.to_dict() for name, part in report.classes.items()}
    for key in ("threshold", "positive", "window", "windows"):
        if (value := getattr(report, key)) is not None:
            body[key] = _plain(value)
    return body


def sections_of(report: Contents) -> Iterator[Section]:
    return filter(None, _all_sections(report))


def figure_keys(report: Contents) -> list[str]:
    """List the metrics, and then the figures of each section."""
    return [*report.metrics, *(key for one in sections_of(report) for key in one.figure_keys())]


def figure_kind(key: str) -> FigureKind | None:
    """Return what is known of a section's figure, or None for a metric or an unknown key."""
    return _find_home(key)[1]


def needs_labels(key: str) -> bool:
    kind = figure_kind(key)
    return kind is None or kind.needs_labels


def count_predictions(report: Contents) -> int:
    """With a label or without."""
    return report.traffic.n if report.traffic else report.n


def count_positives(report: Contents) -> float:
    """Of a binary report, such as a class's."""
    positives: float = report.confusion["tp"] + report.confusion["fn"]
    return positives


def segment_of(part: Contents) -> SegmentSection:
    """Return the section that each of a report's `segments` has."""
    assert part.segment is not None
    return part.segment


def period_of(part: Contents) -> PeriodSection:
    """Return the section that each of a report's `periods` has."""
    assert part.period is not None
    return part.period


def part_groups(report: C) -> Iterator[tuple[str, str, list[str], list[C]]]:
    """Yield (kind, title, names, parts) for the windows, the segments and the periods, if any."""
    if windows := report.windows:
        yield "window", "window", list(windows), list(windows.values())
    if segments := report.segments:
        names = [segment_of(part).name for part in segments]
        yield "segment", segment_of(segments[0]).columns, names, segments
    if periods := report.periods:
        yield "period", "period", period_names(list(map(period_of, periods))), periods


def of_class(report: C, name: str) -> C:
    """Return one class against the rest, with the report's own place and its traffic."""
    parts = (part for key, part in (report.classes or {}).items() if str(key) == name)
    part = next(parts, None) or type(report)("binary", report.n, {})
    estimates = part.estimates
    if estimates and report.estimates:
        estimates = replace(estimates, holds=report.estimates.holds)
    return replace(
        part,
        period=report.period,
        segment=report.segment,
        labelling=report.labelling,
        monitor=report.monitor,
        traffic=report.traffic and report.traffic.of_class(name),
        estimates=estimates,
    )


def plain_values(values: Mapping[Any, object]) -> Data:
    """Most are finite floats, and thousands of periods have too many to make a call for each."""
    return {
        key: value if isinstance(value, float) and math.isfinite(value) else _plain(value)
        for key, value in values.items()
    }


@lru_cache(256)
def _find_home(key: str) -> tuple[str, FigureKind | None]:
    """Return the field of the section that may have a figure, and the figure's kind."""
    for name, section in _SECTIONS.items():
        if kind := section.kind_of(key):
            return name, kind
    return "", None


def _plain(value: object) -> object:
    """`value` in JSON's types, with null for NaN."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return plain_values(value)
    if isinstance(value, Contents):
        return value.to_dict()
    if isinstance(value, list | tuple):
        is_counts = set(map(type, value)) == {int}  # a confusion matrix has millions
        return list(value) if is_counts else [_plain(item) for item in value]
    return str(value)


def _plain_pairs(pairs: Mapping[str, Bounds]) -> Data:
    return {
        key: [low, high] if math.isfinite(high - low) else _plain((low, high))
        for key, (low, high) in pairs.items()
    }
