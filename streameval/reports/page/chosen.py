"""The section of the thresholds that were chosen."""

from dataclasses import replace

from streameval.reports import chosen
from streameval.reports.report import Report
from streameval.reports.tables import Data
from streameval.reports.text import printable


def chosen_sections(report: Report) -> list[Data]:
    """One, or none if no threshold was asked for."""
    if not (blocks := chosen.blocks(report)):
        return []
    answer, table, reasons = blocks
    rows = [[printable(name), *rest] for name, *rest in table.rows]
    section = {"id": "chosen", "kind": "tables", "title": "Chosen threshold"}
    note = printable(" ".join([*answer, *reasons]))
    return [section | {"note": note, "tables": [vars(replace(table, rows=rows))]}]
