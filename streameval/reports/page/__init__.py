"""One self-contained HTML page.

`page_data` gives a list of sections as JSON, the scripts in `assets` draw and redraw them, and
`render_shell` puts both in a page.
"""

from collections.abc import Sequence

from streameval.accumulators.binary import BinaryState
from streameval.reports.page.data import page_data
from streameval.reports.page.shell import render_shell
from streameval.reports.report import Report
from streameval.reports.source import Reportable

__all__ = ["page_data", "render_page", "render_shell"]


def render_page(
    report: Report,
    evaluator: Reportable,
    *,
    title: str | None = None,
    sides: Sequence[BinaryState] = (),
) -> str:
    """The page for `report`, with the curves of the evaluator or `Segmented` that it came from."""
    return render_shell(page_data(report, evaluator, title=title, sides=sides))
