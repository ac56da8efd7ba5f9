"""Reports that release 0.1.0 pickled, which have one dict of keys in place of their sections."""

from dataclasses import fields
from typing import Any

from streameval.metrics.differences.inference import MetricDiff
from streameval.reports.sections.chosen import ChosenSection
from streameval.reports.sections.comparison import ComparisonSection
from streameval.reports.sections.estimates import EstimatesSection
from streameval.reports.sections.examples import ExamplesSection
from streameval.reports.sections.gates import Gate, GatesSection
from streameval.reports.sections.inputs import LabellingSection, ReadingSection, TalliesSection
from streameval.reports.sections.monitor import MonitorSection
from streameval.reports.sections.places import PeriodSection, SegmentSection, SelectionSection
from streameval.reports.sections.traffic import DriftSection, ScoreBins, TrafficSection
from streameval.reports.tables import Data

_ESTIMATES = [
    "estimated",
    "estimated_intervals",
    "estimated_n",
    "estimate_holds",
    "own_calibration",
]


def upgrade_pickle(state: Data) -> Data:
    if (keys := state.pop("context", None)) is None:
        return state
    traffic = keys.get("traffic", {})
    if bins := traffic.get("score_bins"):
        traffic["score_bins"] = ScoreBins(subject=bins.pop("class", None), **bins)
    if "estimated" in keys:
        state["estimates"] = EstimatesSection(state["task"], *map(keys.get, _ESTIMATES))
    if compared := keys.get("comparison"):
        compared["metrics"] = {k: MetricDiff(*v.values()) for k, v in compared["metrics"].items()}
        roles = (role for role in ("baseline", "candidate") if f"{role}_threshold" in compared)
        compared["thresholds"] = {role: compared[f"{role}_threshold"] for role in roles}
    if "gates" in keys:
        state["gates"] = GatesSection(list(map(_gate, keys["gates"])))
    return state | {
        "windows": keys.get("windows"),
        "period": _section(PeriodSection, keys),
        "segment": _segment(keys),
        "selection": _section(SelectionSection, keys),
        "reading": _section(ReadingSection, keys),
        "tallies": _section(TalliesSection, keys),
        "traffic": _section(TrafficSection, traffic),
        "drift": _section(DriftSection, traffic),
        "labelling": _section(LabellingSection, keys),
        "chosen": _section(ChosenSection, keys.get("chosen", {})),
        "comparison": _section(ComparisonSection, compared or {}),
        "examples": _section(ExamplesSection, keys),
        "monitor": _section(MonitorSection, keys),
    }


def _section(kind: Any, keys: Data) -> object:
    given = {each.name: keys[each.name] for each in fields(kind) if each.name in keys}
    return kind(**given) if given else None


def _segment(keys: Data) -> SegmentSection | None:
    return SegmentSection.of(keys) if "segment" in keys else None


def _gate(keys: Data) -> Gate:
    verdict = keys["rule"], keys["value"], keys["passed"]
    return Gate(*verdict, _segment(keys), keys.get("interval"), keys.get("n"))
