"""Hold a report to rules, in its totals, its segments or its classes."""

import math
from collections.abc import Callable, Iterable, Sequence

from streameval.errors import InputError, option, quoted
from streameval.evaluators.estimating import check_estimable
from streameval.metrics.differences.contrast import DIFF, check_compared
from streameval.metrics.names import ESTIMATED, parse_key
from streameval.pipeline.rules import Rule
from streameval.reports.comparison import deciding_interval, ends, interval_name, signed
from streameval.reports.report import Report
from streameval.reports.tables import Data, segment_name

Grouping = Callable[[Sequence[str]], list[Report]]
"""Gives the reports of the segments by some of the columns."""

OF_TRAFFIC = ("flag_rate", "coverage")
OF_DRIFT = ("psi", "ks_distance")

_TOLD_SEGMENTS = 10


def metric_needed(rule: Rule, task: str) -> str | None:
    """The key that a report of the task must be asked for. It refuses a rule on no known figure."""
    if rule.metric == "flag_rate" and task != "binary" and rule.subject is None:
        raise InputError(f"'{rule}' needs a class, as in 'flag_rate > 0.1 for cat'")
    if rule.metric in ("n", *OF_TRAFFIC, *OF_DRIFT):
        return None
    if is_on_difference(rule):
        if rule.subject is not None or rule.comparison == "==":
            raise InputError(f"a rule on a difference takes < or > and no class, unlike '{rule}'")
        check_compared(name := rule.metric.removesuffix(DIFF), task)
        return name
    name = rule.metric.removeprefix(ESTIMATED)
    key = parse_key(name, task if rule.subject is None else "binary")
    if name != rule.metric:
        check_estimable(key)
    return name if rule.subject is None else f"{name}_macro"  # which each class then has too


def is_on_difference(rule: Rule) -> bool:
    return rule.metric.endswith(DIFF)


def needs_reference(rule: Rule) -> bool:
    return rule.metric in OF_DRIFT or rule.metric.startswith(ESTIMATED)


def judge(
    report: Report, rules: Iterable[Rule], grouped: Grouping | None = None, min_n: int | None = None
) -> list[str]:
    """Enter each rule's verdicts in the report, under `gates`, and say why any failed.

    A segment of fewer than `min_n` rows passes, and is marked as `exempt`.
    """
    verdicts: list[Data] = []
    failures = []
    for rule in rules:
        missed = []
        for part in _parts_for(rule, report, grouped):
            verdict, found = _verdict(part, rule, report)
            if part and rule.columns and (size := _size(part, rule)) < (min_n or 0):
                verdict |= {"passed": True, "exempt": True, "n": size}
            verdicts.append(verdict)
            if not verdict["passed"]:
                missed.append(found)
        if missed:
            told = _first_of(missed, "; ", "and so in")
            failures.append(f"{rule} is required, but {rule.metric} is {told}")
    if verdicts:
        report.context["gates"] = verdicts
    return failures


def exemptions(report: Report) -> list[str]:
    """For each rule, a sentence that lists the segments which were too small to be judged."""
    by_rule: dict[str, list[Data]] = {}
    for verdict in report.context.get("gates", ()):
        by_rule.setdefault(verdict["rule"], []).append(verdict)
    return [
        f"{option('min_n').rstrip('=')} lets {len(names):,} of {len(verdicts):,} segments pass "
        f"{rule} for having too few rows: {_first_of(names, ', ', 'and')}."
        for rule, verdicts in by_rule.items()
        if (names := [quoted(segment_name(each)) for each in verdicts if "exempt" in each])
    ]


def _first_of(items: Sequence[str], separator: str, link: str) -> str:
    rest = len(items) - _TOLD_SEGMENTS
    return separator.join([*items[:_TOLD_SEGMENTS], *[f"{link} {rest:,} more"] * (rest > 0)])


def _verdict(part: Report | None, rule: Rule, whole: Report) -> tuple[Data, str]:
    """An entry of `gates`, and what was found, in words."""
    context = part.context if part else {}
    place = {key: item for key, item in context.items() if key in ("segment", "overflow")}
    where = f" in {quoted(segment_name(place))}" if place else ""
    reason: str | None
    if part is None:
        value, reason = math.nan, "no segment matches"
    elif rule.where and "overflow" in place:
        cap = option("max_segments").rstrip("=")
        value, reason = math.nan, f"some rows that match may be among those past {cap},"
    elif is_on_difference(rule):
        found, words = _difference_in(part, rule)
        return {"rule": str(rule), **place, **found}, f"{words}{where}"
    else:
        value, reason = _value_in(part, rule, whole)
    verdict = {"rule": str(rule), **place, "value": value, "passed": rule.holds(value)}
    return verdict, f"{f'undefined because {reason}' if reason else value}{where}"


def _difference_in(part: Report, rule: Rule) -> tuple[Data, str]:
    """A rule on a difference holds only if all of the interval meets it."""
    key, comparison = rule.metric.removesuffix(DIFF), part.context.get("comparison")
    if comparison is None:
        return {"value": math.nan, "passed": False}, "undefined because nothing is compared"
    value, interval = comparison["metrics"][key]["diff"], deciding_interval(comparison, key)
    found = {"value": value, "interval": interval, "passed": all(map(rule.holds, interval))}
    if math.isnan(interval[0]):
        reason = comparison["undefined"][key]
        return found, f"without an interval because {reason}"
    return found, f"{signed(value)}, with a {interval_name(comparison)} of {ends(comparison, key)}"


def _size(part: Report, rule: Rule) -> int:
    """The labelled rows; or all predictions, for a figure that needs no labels."""
    needs_none = rule.metric in OF_TRAFFIC or needs_reference(rule)
    return int(part.context.get("traffic", {}).get("n", part.n)) if needs_none else part.n


def _parts_for(rule: Rule, report: Report, grouped: Grouping | None) -> Sequence[Report | None]:
    """They include the overflow, unless the rule names a listed segment by all its columns."""
    if not rule.columns:
        return [report]
    parts = report.segments or []
    columns = len(parts[0].context["segment"]) if parts else 0
    if grouped and columns > len(rule.columns):
        parts = grouped(rule.columns)
    overflow = [part for part in parts if "overflow" in part.context]
    named = [
        p for p in parts if "overflow" not in p.context and rule.where.covers(p.context["segment"])
    ]
    if named and len(rule.where.columns) == columns:
        return named
    return [*named, *overflow] or [None]


def _value_in(report: Report, rule: Rule, whole: Report) -> tuple[float, str | None]:
    """The figure that a rule is about, and why it is undefined if it is."""
    key, traffic = rule.metric, report.context.get("traffic", {})
    if key == "flag_rate" and rule.subject is not None and traffic:
        return _class_rate(traffic, rule.subject, whole)
    if key in OF_TRAFFIC:
        value = traffic.get(key, math.nan)
        return value, f"the report has no {key}" if math.isnan(value) else None
    if rule.subject is not None:
        classes = {str(name): part for name, part in (report.classes or {}).items()}
        if rule.subject not in classes:
            return math.nan, f"there is no class {quoted(rule.subject)}"
        report = classes[rule.subject]
    if key in OF_DRIFT:
        value = report.context.get("traffic", {}).get(key, math.nan)
        reason = report.undefined.get(key, f"the report has no {key}")
        return value, reason if math.isnan(value) else None
    if key == "n":
        return report.n if rule.subject is None else report.confusion["tp"] + report.confusion[
            "fn"
        ], None
    if key.startswith(ESTIMATED):
        value = (report.context.get("estimated") or {}).get(key.removeprefix(ESTIMATED), math.nan)
        return value, "the report has no such estimate" if math.isnan(value) else None
    return report.metrics[key], report.undefined.get(key)


def _class_rate(traffic: Data, name: str, whole: Report) -> tuple[float, str | None]:
    """A class that was never predicted has a rate of 0, but one never seen may be misspelled."""
    if name not in {*whole.context["traffic"]["class_rates"], *map(str, whole.classes or ())}:
        return math.nan, f"there is no class {quoted(name)}"
    rates = traffic["class_rates"]
    rate = rates.get(name, 0.0) if rates else math.nan
    return rate, "no decision is known" if math.isnan(rate) else None
