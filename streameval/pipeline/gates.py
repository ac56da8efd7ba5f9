"""Hold a report to rules, in its totals, its segments or its classes."""

import math
from collections.abc import Callable, Iterable, Sequence

from streameval.errors import InputError, option, quoted
from streameval.evaluators.estimating import check_estimable
from streameval.metrics.differences.contrast import DIFF, check_compared
from streameval.metrics.names import ESTIMATED, parse_key
from streameval.pipeline.rules import Rule
from streameval.reports.contents import (
    count_positives,
    count_predictions,
    figure_kind,
    needs_labels,
    of_class,
    segment_of,
)
from streameval.reports.report import Report
from streameval.reports.sections.base import Figure
from streameval.reports.sections.estimates import FROM_LABELS
from streameval.reports.sections.features import column_of, moved_sentence
from streameval.reports.sections.gates import Gate, GatesSection
from streameval.reports.tables import number, signed, span
from streameval.reports.withholding import is_count_metric

Grouping = Callable[[Sequence[str], bool], list[Report]]
"""Gives the reports of the segments by some of the columns, and if asked with their features."""

_TOLD_SEGMENTS = 10


def metric_needed(rule: Rule, task: str) -> str | None:
    """The key that a report of the task must be asked for. It refuses a rule on no known figure."""
    if rule.metric == "flag_rate" and task != "binary" and rule.subject is None:
        raise InputError(f"'{rule}' needs a class, as in 'flag_rate > 0.1 for cat'")
    if column_of(rule.metric) and rule.subject is not None:
        raise InputError(f"a rule on a feature takes no class, unlike '{rule}'")
    kind = figure_kind(rule.metric)
    if rule.metric == "n" or (kind and kind.metric is None):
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


def is_on_psi(rule: Rule) -> bool:
    """Whether it is on the drift of the scores or of features."""
    return rule.metric == "psi" or column_of(rule.metric) is not None


def needs_reference(rule: Rule) -> bool:
    kind = figure_kind(rule.metric)
    return kind is not None and kind.needs_reference


def is_estimated_by_labels(rule: Rule) -> bool:
    """Whether the rule is on an estimate that labels and their delays can give."""
    name = rule.metric.removeprefix(ESTIMATED)
    return name != rule.metric and is_count_metric(name)


def judge(
    report: Report, rules: Iterable[Rule], grouped: Grouping | None = None, min_n: int | None = None
) -> list[str]:
    """Enter each rule's verdicts in the report, under `gates`, and say why any failed.

    A segment of fewer than `min_n` rows passes, and is marked as `exempt`.
    """
    gates, failures = [], []
    for rule in rules:
        missed = []
        for part in _parts_for(rule, report, grouped):
            gate, finding = _check(part, rule, report)
            if part and rule.columns and (size := _size(part, rule)) < (min_n or 0):
                gate.passed, gate.exempt_n = True, size
            gates.append(gate)
            if not gate.passed:
                where = f" in {quoted(gate.segment.name)}" if gate.segment else ""
                missed.append(finding + where)
        if missed:
            told = _first_of(missed, "; ", "and so in")
            failures.append(f"{rule} is required, but {rule.metric} is {told}")
    if gates:
        report.gates = GatesSection(gates)
    return failures


def exemptions(report: Report) -> list[str]:
    """For each rule, a sentence that lists the segments which were too small to be judged."""
    by_rule: dict[str, list[Gate]] = {}
    for gate in report.gates.gates if report.gates else ():
        by_rule.setdefault(gate.rule, []).append(gate)
    return [
        f"{option('min_n').rstrip('=')} lets {len(names):,} of {len(gates):,} segments pass "
        f"{rule} for having too few rows: {_first_of(names, ', ', 'and')}."
        for rule, gates in by_rule.items()
        if (
            names := [quoted(g.segment.name) for g in gates if g.segment and g.exempt_n is not None]
        )
    ]


def _first_of(items: Sequence[str], separator: str, link: str) -> str:
    rest = len(items) - _TOLD_SEGMENTS
    return separator.join([*items[:_TOLD_SEGMENTS], *[f"{link} {rest:,} more"] * (rest > 0)])


def _check(part: Report | None, rule: Rule, whole: Report) -> tuple[Gate, str]:
    """Return the rule's gate in a part, and what was found, in words."""
    value, interval, reason = _figure_in(part, rule, whole)
    gate = Gate(str(rule), value, rule.holds(value), part.segment if part else None)
    if part and is_on_psi(rule) and rule.comparison.startswith("<") and not math.isnan(value):
        return gate, _allow_for_chance(gate, part, rule)
    if part and _awaits_labels(part, rule) and not math.isnan(interval[0]):
        # The labels to come may put the figure anywhere in its interval.
        gate.interval, gate.passed = interval, all(map(rule.holds, interval))
        return gate, f"{number(value)}, and labels to come may make it {span(interval)}"
    compared = part and part.comparison
    if not (compared and is_on_difference(rule) and _is_sure(part, rule)):
        return gate, f"undefined because {reason}" if reason else str(value)
    # A rule on a difference holds only if all of the interval meets it.
    gate.interval, gate.passed = interval, all(map(rule.holds, interval))
    if math.isnan(interval[0]):
        return gate, f"without an interval because {reason}"
    return gate, f"{signed(value)}, with a {compared.interval_name} of {span(interval, signed)}"


def _awaits_labels(part: Report, rule: Rule) -> bool:
    """Whether the rule is on an estimate that the part has from its labels."""
    is_from_labels = part.estimates is not None and part.estimates.source == FROM_LABELS
    return is_from_labels and is_estimated_by_labels(rule)


def _allow_for_chance(gate: Gate, part: Report, rule: Rule) -> str:
    """A PSI is too high only if chance cannot account for its excess. Returns what was found."""
    told = str(gate.value)
    if rule.metric == "psi":
        own = part if rule.subject is None else of_class(part, rule.subject)
        assert own.drift is not None
        gate.at_least = own.drift.psi_at_least
    else:
        assert part.features is not None
        drift = part.features.named_by(rule.metric)
        gate.at_least = drift.psi_at_least
        told += f" ({moved_sentence(drift.moved)})" if drift.moved else ""
    gate.passed = gate.passed or rule.holds(gate.at_least)
    return told


def _figure_in(part: Report | None, rule: Rule, whole: Report) -> Figure:
    if part is None:
        return Figure(math.nan, reason="no segment matches")
    if not _is_sure(part, rule):
        cap = option("max_segments").rstrip("=")
        return Figure(math.nan, reason=f"some rows that match may be among those past {cap},")
    if rule.subject is None or rule.metric == "coverage":  # which is that of all classes
        return part.figure(rule.metric)
    known = set(map(str, part.classes or ()))
    if rule.metric == "flag_rate" and whole.traffic:  # 0 for a class that only other parts have
        known |= {*map(str, whole.classes or ()), *(whole.traffic.class_rates or ())}
    if rule.subject not in known:
        return Figure(math.nan, reason=f"there is no class {quoted(rule.subject)}")
    own = of_class(part, rule.subject)
    return Figure(count_positives(own)) if rule.metric == "n" else own.figure(rule.metric)


def _is_sure(part: Report | None, rule: Rule) -> bool:
    """Whether the rule is surely about the part. Its `where` may name some of the overflow."""
    return not (rule.where and part and segment_of(part).overflow)


def _size(part: Report, rule: Rule) -> int:
    return part.n if needs_labels(rule.metric) else count_predictions(part)


def _parts_for(rule: Rule, report: Report, grouped: Grouping | None) -> Sequence[Report | None]:
    """They include the overflow, unless the rule names a listed segment by all its columns."""
    if not rule.columns:
        return [report]
    parts = report.segments or []
    columns = len(segment_of(parts[0]).values) if parts else 0
    is_on_feature = column_of(rule.metric) is not None
    if grouped and (columns > len(rule.columns) or is_on_feature):
        parts = grouped(rule.columns, is_on_feature)
    overflow = [part for part in parts if segment_of(part).overflow]
    listed = (part for part in parts if not segment_of(part).overflow)
    named = [part for part in listed if rule.where.covers(segment_of(part).values)]
    if named and len(rule.where.columns) == columns:
        return named
    return [*named, *overflow] or [None]
