"""The section of the thresholds that were chosen."""

from dataclasses import replace

from streameval.reports import chosen
from streameval.reports.report import Report
from streameval.reports.tables import Data, Table
from streameval.reports.text import printable


def chosen_sections(report: Report) -> list[Data]:
    """One, or none if no threshold was asked for."""
    if not any("chosen" in part.context for part in (report, *(report.classes or {}).values())):
        return []
    answer, table, reasons = chosen.blocks(_bare(report).to_dict())
    assert isinstance(answer, list)
    assert isinstance(table, Table)
    assert isinstance(reasons, list)
    rows = [[printable(name), *rest] for name, *rest in table.rows]
    section = {"id": "chosen", "kind": "tables", "title": "Chosen threshold"}
    note = printable(" ".join([*answer, *reasons]))
    return [section | {"note": note, "tables": [vars(replace(table, rows=rows))]}]


def _bare(report: Report, *, with_parts: bool = True) -> Report:
    """Only what the section shows, since all of a large report is slow to turn into JSON."""
    kept = ("chosen", "segment", "overflow", "start", "end", "first_row", "last_row")
    bare = Report(report.task, report.n, {})
    bare.context = {key: report.context[key] for key in kept if key in report.context}
    bare.classes = {name: _bare(part) for name, part in (report.classes or {}).items()}
    if with_parts:
        bare.segments, bare.periods = (
            [_bare(part, with_parts=False) for part in parts or ()]
            for parts in (report.segments, report.periods)
        )
        windows = report.context.get("windows", {})
        bare.context["windows"] = {n: _bare(part, with_parts=False) for n, part in windows.items()}
    return bare
