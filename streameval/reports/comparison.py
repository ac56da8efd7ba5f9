"""How a report shows its comparison of two models."""

import math
from collections.abc import Iterator, Sequence

from streameval.metrics.differences.contrast import DIFF, compared_keys
from streameval.reports.contents import Contents, part_groups
from streameval.reports.sections.comparison import ComparisonSection
from streameval.reports.tables import Table, TextBlock, amount, number, signed

SHOWN = (
    *("accuracy", "precision", "recall", "specificity", "f1"),
    *("roc_auc", "average_precision", "log_loss", "brier"),
)


def many_tests(parts: int, kind: str) -> str:
    return (
        f"The verdicts of the {parts:,} {kind} are as many separate tests of each metric. Between "
        "equal models up to 1 in 20 names a winner, so take a lone one as a lead and no more."
    )


def shown_keys(report: Contents, compared: ComparisonSection) -> list[str]:
    """List the headline metrics, and those that were asked for by name or by a gate."""
    usual = compared_keys(report.task)
    gated = {gate.rule.split()[0] for gate in report.gates.gates} if report.gates else set()
    return [k for k in compared.metrics if k in SHOWN or k not in usual or k + DIFF in gated]


def p_value(value: float) -> str:
    """
    >>> p_value(0.02718), p_value(3.16e-06), p_value(0.0), p_value(1.0), p_value(math.nan)
    ('0.027', '3e-06', '<1e-99', '1', '-')
    """
    if math.isnan(value):
        return "-"
    if value < 1e-99:
        return "<1e-99"
    return f"{value:.1g}" if value < 0.001 else f"{value:.2g}"


def verdict(compared: ComparisonSection, shown: Sequence[str]) -> str:
    """Give it in a sentence, and in a second one if other `shown` metrics say otherwise."""
    diff = compared.metrics[key := compared.lead_key]
    if not compared.has_diff(key):
        return f"There is no verdict, because {compared.undefined[key]}."
    baseline = _name_side("baseline", compared.baseline_name)
    candidate = _name_side("candidate", compared.candidate_name)
    claim = f"{candidate} is {diff.verdict} than {baseline}"
    if diff.verdict == "undecided":
        claim = f"it is undecided whether {candidate} is better than {baseline}"
    cases = f"{compared.n:,} case{'s' * (compared.n != 1)}"
    cases += " that both judged" if compared.paired else f" against {compared.baseline_n:,}"
    interval = compared.interval_text(key)
    doubt = f"{compared.interval_name} {interval}" if interval else "too few for an interval"
    others = [
        f"{side} in {', '.join(keys)}"
        for side in ("better", "worse")
        if side != diff.verdict
        and (keys := [k for k in shown if compared.metrics[k].verdict == side])
    ]
    return (
        f"{claim[0].upper()}{claim[1:]}: its {key} is {number(diff.candidate)} against "
        f"{number(diff.baseline)}, {signed(diff.value)} ({doubt}), on {cases}."
        + (f" It is {', and '.join(others)}." if others else "")
    )


def caveats(compared: ComparisonSection, shown: Sequence[str]) -> list[str]:
    """Say what was not tested, which cases were left out, and where the models decide unalike."""
    reasons: dict[str, list[str]] = {}
    for key in shown if any(map(compared.has_diff, shown)) else ():
        if reason := compared.undefined.get(key):
            reasons.setdefault(reason, []).append(key)
    lines = [f"No test of {', '.join(keys)}, because {why}." for why, keys in reasons.items()]
    if alone := compared.baseline_only:
        lines.append(f"Left out for having no challenger: {alone:,} of the labelled cases.")
    own, theirs = map(compared.thresholds.get, ("baseline", "candidate"))
    if own != theirs:
        lines.append(
            f"The baseline is positive {_decision(own)}, and the candidate {_decision(theirs)}."
        )
    return lines


def opening(report: Contents) -> list[TextBlock]:
    """Return what the report starts with, if it compares."""
    if (compared := report.comparison) is None:
        return []
    shown = shown_keys(report, compared)
    rows = [
        [key, *_cells(compared, key), p_value(diff.p_value), diff.verdict]
        for key, diff in compared.metrics.items()
        if key in shown and compared.has_diff(key)
    ]
    p_name = "p, one look" if compared.anytime else "p"
    header = ["compared", "baseline", "candidate", "diff", compared.interval_name, p_name]
    table = Table([*header, "verdict"], rows, "<>>><><")
    lines = caveats(compared, shown)
    if report.n:
        lines.append(f"The report below is of {compared.reported_side}.")
    return [[verdict(compared, shown)], table if rows else [], lines]


def part_tables(report: Contents) -> Iterator[Table]:
    """Yield one each for the windows, the segments and the periods."""
    if report.comparison is None:
        return
    key, header = report.comparison.lead_key, report.comparison.interval_name
    for _, title, names, parts in part_groups(report):
        rows = [
            [name, amount(own.n), *_cells(own, key), own.metrics[key].verdict]
            for name, part in zip(names, parts, strict=True)
            if (own := part.comparison)
        ]
        if rows:
            tests = "verdict" if len(rows) == 1 else f"verdict, 1 of {len(rows):,} tests"
            columns = [f"{key} by {title}", "n", "baseline", "candidate", "diff", header, tests]
            yield Table(columns, rows, "<>>>><<")


def _cells(compared: ComparisonSection, key: str) -> list[str]:
    diff = compared.metrics[key]
    values = number(diff.baseline), number(diff.candidate), signed(diff.value)
    return [*values, compared.interval_text(key)]


def _name_side(role: str, name: str | None) -> str:
    return f"the {role} ({name})" if name else f"the {role}"


def _decision(threshold: float | None) -> str:
    return "as it was decided" if threshold is None else f"if score > {threshold!r}"
