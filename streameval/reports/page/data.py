"""What the page shows, as JSON: a title, some facts and a list of sections.

A section has an `id`, a `title`, a `note`, and a `kind` that names the script which draws it.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import partial
from itertools import zip_longest

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.paired import PairedState
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.reports import tables
from streameval.reports.contents import period_of
from streameval.reports.layout import lay_out
from streameval.reports.page.causes import causes_in
from streameval.reports.page.cells import (
    clock_text,
    count_pending,
    has_reference,
    heading,
    shown_in,
)
from streameval.reports.page.chosen import chosen_sections
from streameval.reports.page.comparison import comparison_sections
from streameval.reports.page.examples import examples_section
from streameval.reports.page.explorer import explorer_section
from streameval.reports.page.features import explanation_section, features_section
from streameval.reports.page.focus import Focus
from streameval.reports.page.late import late_sections
from streameval.reports.page.periods import parts_over_time, periods_section
from streameval.reports.page.ranked import classes_section, segments_section
from streameval.reports.page.traffic import traffic_section
from streameval.reports.plots.confusion import confusion_chart
from streameval.reports.plots.curves import PR, ROC, curve_chart
from streameval.reports.report import Report
from streameval.reports.sections.comparison import ComparisonSection
from streameval.reports.source import AnyState, Reportable, ask
from streameval.reports.tables import Data, Table
from streameval.reports.text import printable
from streameval.reports.withholding import Figures, why_withheld_in

OVERVIEW_POINTS = 300
TABLE_ROWS = 16


def page_data(
    report: Report,
    evaluator: Reportable,
    *,
    title: str | None = None,
    focus: Focus | None = None,
    sides: Sequence[BinaryState] = (),
) -> Data:
    """The charts come from `evaluator`, and all else from `report`. A file has no `focus`.

    `sides` are the states of a baseline and a candidate that the report compares.
    """
    asked = focus or Focus(scope=_scope_of(report), zone=_zone_of(report))
    # The notes, the parts and the matrix have places of their own.
    bare = replace(report, classes=None, segments=None, periods=None, examples=None)
    bare.notes, bare.cautions, bare.confusion = [], {}, {"classes": [], "matrix": []}
    if window := report.window:
        ends = window.keys() & {"start", "end"}
        bare.window = window | {end: clock_text(window[end], asked.zone) for end in ends}
    summary, *blocks = lay_out(bare)
    assert isinstance(summary, list)
    has_charts = not why_withheld_in(report, Figures.SCORES)
    unmeasured = late_sections(report, asked.scope)
    if has_reference(report):
        unmeasured.insert(0, traffic_section(report, asked.scope))
    is_measured = bool(report.n or not unmeasured)  # or else all would be "undefined"
    sections = []
    if is_measured and not (report.task == "binary" and has_charts):
        sections.append(_headline_section(report))
    if is_measured and has_charts:
        withheld = why_withheld_in(report, Figures.COUNTS)
        sections += ask(
            evaluator, partial(_state_sections, subject=asked.subject, withheld=withheld)
        )
    sections += chosen_sections(report)
    if sections and (pending := count_pending(report)):
        counted = f"Of the {report.n:,} predictions whose wait is over; {pending:,} are pending."
        sections[0]["note"] = f"{counted} {sections[0].get('note', '')}".strip()
    sections += unmeasured
    compared: list[Data] = []
    if report.comparison:
        compared = ask(
            evaluator, partial(_compared_sections, report, report.comparison, sides, asked)
        )
    sections += _part_sections(report, asked, compared, is_file=focus is None)
    if report.examples:
        sections.append(examples_section(report.examples, asked.zone))
    if is_measured:
        sections.append(_metrics_section(blocks))
    if report.comparison:
        _attribute(sections, report.comparison.reported_side)
        sections[:0] = compared
    cautions = map(printable, report.notes[: len(report.cautions)])
    sections[0]["cautions"] = [*cautions, *sections[0].get("cautions", ())]
    return {
        "title": printable("Classifier report" if title is None else str(title)),
        "facts": list(map(printable, summary)),
        "warnings": list(map(printable, [*_failed_gates(report), *report.notes])),
        "footer": f"Ranges under values are {DEFAULT_LEVEL:.0%} confidence intervals.",
        "sections": sections,
    }


def _zone_of(report: Report) -> tzinfo:
    return (period_of(report.periods[-1]).zone if report.periods else None) or UTC


def _scope_of(report: Report) -> str:
    if report.window:
        return f"the last {report.window['span']}" if "span" in report.window else "the window"
    return Focus.scope


def _compared_sections(
    report: Report,
    comparison: ComparisonSection,
    sides: Sequence[BinaryState],
    focus: Focus,
    state: AnyState | PairedState,
) -> list[Data]:
    sides = state.sides if isinstance(state, PairedState) else sides
    if why_withheld_in(report, Figures.SCORE_DIFFS):
        sides = ()
    return list(comparison_sections(report, comparison, sides, focus))


def _attribute(sections: list[Data], side: str) -> None:
    """Say whose the sections are that show only one of two models."""
    first = sections[0]
    titled = [section for section in sections if section.get("title")]
    first["title"] = first.get("title") or side.capitalize()
    for section in titled:
        whose = f"Of {side}{', but for the differences' * (section['id'] == 'periods')}."
        for shown in (section, *section.get("parts", ())):
            shown["note"] = f"{whose} {shown.get('note', '')}".strip()


def _part_sections(
    report: Report, asked: Focus, compared: list[Data], *, is_file: bool
) -> list[Data]:
    """Classes, periods and segments. In a file, a name leads only to charts that it has."""
    classes = [classes_section(report)] if report.classes else []
    segments = [segments_section(report, asked.metric, asked.subject)] if report.segments else []
    periods = [periods_section(report, report.periods, asked)] if report.periods else []
    if not is_file:
        return [*classes, *periods, *segments]
    causes, views = [] if report.explanation else causes_in(report), []
    found = [explanation_section(report.explanation, asked.zone)] if report.explanation else []
    found += [features_section(report.features)] if report.features else []
    for row in classes[0]["rows"] if classes else ():
        row["view"] |= {"where": []}  # a file has no class of a segment
    by_turns = zip_longest(*(section["rows"] for section in segments + classes))
    rows = [row for turn in by_turns for row in turn if row]
    if report.periods:
        parts = parts_over_time(report, report.periods, [row["view"] for row in rows], asked)
        periods[0]["parts"], views = parts, [part["view"] for part in parts]
        if len(parts) < len(rows):
            periods[0]["note"] += f" The {len(parts):,} worst parts have charts of their own."
    rows += [row for section in causes for row in section["segments"]]
    rows += [row for one in compared if one.get("is_ranked") for row in one["rows"]]
    for row in rows:
        if row["view"] not in views:
            row["view"] = None
    return [*classes, *periods, *found, *causes, *segments]


def _failed_gates(report: Report) -> list[str]:
    gates = report.gates.gates if report.gates else ()
    return [f"Required, but not met: {gate.name}" for gate in gates if not gate.passed]


def _headline_section(report: Report) -> Data:
    cards = [heading(k) | {"shown": shown_in(report, k)} for k in tables.HEADLINES[report.task]]
    return {"id": "headline", "kind": "cards", "cards": cards}


def _state_sections(
    state: AnyState | PairedState, subject: str | None, withheld: str | None
) -> list[Data]:
    if isinstance(state, PairedState):
        state = state.sides[0]
    if isinstance(state, BinaryState):
        return [explorer_section(state, withheld=withheld)]
    curves = [curve_chart(curve, state, OVERVIEW_POINTS) for curve in (ROC, PR)]
    panels = [chart.panel() for chart in (*curves, confusion_chart(state))]
    overview = {"id": "overview", "kind": "charts", "panels": panels}
    return [overview, explorer_section(state, subject, withheld)] if state.names() else [overview]


def _metrics_section(blocks: list[tables.TextBlock]) -> Data:
    lines = [line for block in blocks if isinstance(block, list) for line in block]
    return {
        "id": "metrics",
        "kind": "tables",
        "title": "All metrics",
        "note": " ".join(["At the operating point.", *lines]),
        "tables": [vars(part) for b in blocks if isinstance(b, Table) for part in _side_by_side(b)],
    }


def _side_by_side(table: Table) -> list[Table]:
    if len(table.rows) <= TABLE_ROWS:
        return [table]
    half = (len(table.rows) + 1) // 2
    return [replace(table, rows=rows) for rows in (table.rows[:half], table.rows[half:])]
