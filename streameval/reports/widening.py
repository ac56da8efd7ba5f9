"""Widen a report's intervals by design effects, and say so in it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.intervals import widened
from streameval.metrics.names import limits_of, parse_key
from streameval.metrics.ranking import Bounds
from streameval.metrics.widening import Effects, effect_on, wider_interval
from streameval.reports.report import Report
from streameval.reports.sections.dependence import DependenceSection


def widen(report: Report, effects: Effects, task: str) -> None:
    """Widen the intervals of a report and of its classes, once its figures have been withheld."""
    if not effects:
        return
    _enter(report, _widen_own(report, effects, task))
    if report.classes:
        report.classes = {name: replace(part) for name, part in report.classes.items()}
        for part in report.classes.values():
            _widen_own(part, effects, task)


def enter_difference_effects(report: Report, effect_of: Callable[[str], float]) -> None:
    """Say by which effects the differences in a report's comparison were discounted."""
    if compared := report.comparison:
        effects = {key + DIFF: effect_of(key) for key in compared.metrics if compared.has_diff(key)}
        _enter(report, {key: effect for key, effect in effects.items() if effect > 1})


def _enter(report: Report, applied: dict[str, float]) -> None:
    if report.dependence:
        applied = report.dependence.design_effects | applied
    if applied:
        report.dependence = DependenceSection(max(applied.values()), applied)


def _widen_own(report: Report, effects: Effects, task: str) -> dict[str, float]:
    """Return the effects that made a difference. The dicts that it replaces may be shared."""
    applied = {}

    def wider(values: Mapping[str, float], intervals: Mapping[str, Bounds]) -> Iterable[str]:
        for key, (low, high) in intervals.items():
            if low <= values[key] <= high and (effect := effect_on(effects, key, task)) > 1:
                applied[key] = effect
                yield key

    values, intervals = report.metrics, dict(report.intervals)
    for key in wider(values, report.intervals):
        intervals[key] = wider_interval(key, report.task, values[key], intervals[key], applied[key])
    report.intervals = intervals
    if estimates := report.estimates:
        values, intervals = estimates.metrics, dict(estimates.intervals)
        for key in wider(values, estimates.intervals):
            limits = limits_of(parse_key(key, report.task), report.task)
            intervals[key] = widened(values[key], intervals[key], applied[key], limits)
        report.estimates = replace(estimates, intervals=intervals)
    return applied
