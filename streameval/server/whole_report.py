"""The answer of ``/api/report``, which for a large monitor has hundreds of megabytes."""

from json import JSONEncoder

from starlette.datastructures import QueryParams
from starlette.responses import Response

from streameval.monitor.calls.turns import Turns
from streameval.monitor.view import Viewable
from streameval.reports.json_text import json_pieces
from streameval.server.answers import streamed_answer
from streameval.server.queries import report_for

_ENCODER = JSONEncoder(separators=(",", ":"), check_circular=False)


def whole_report(monitor: Viewable, query: QueryParams) -> Response:
    """Report a large monitor from its stored state, so that its writer goes on meanwhile."""
    with monitor.view() as view:
        is_held = view.folder is None or not view.is_large
        report = report_for(query, view) if is_held else None
    if report is None:
        report = report_for(query, view.detached(Turns().give_way))
    return streamed_answer(json_pieces(report, _ENCODER), "application/json")
