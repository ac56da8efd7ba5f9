"""The routes. All links are relative, so any prefix will do."""

import time
from contextlib import suppress
from threading import Lock

from plotly.offline import get_plotlyjs
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from streameval.errors import InputError, NotFoundError, StateError
from streameval.monitor.service.posts import Writable
from streameval.monitor.store.database import encoded
from streameval.monitor.view import Viewable
from streameval.reports.page import render_shell
from streameval.reports.page.shell import PLOTLY, asset
from streameval.reports.tables import Data
from streameval.reports.text import printable
from streameval.server.access import Access, Handler
from streameval.server.answers import answer
from streameval.server.dashboard import dashboard_data
from streameval.server.ids import id_routes
from streameval.server.intake import intake_routes
from streameval.server.prometheus import MonitorCollector
from streameval.server.queries import PageQuery, bad_request
from streameval.server.whole_report import whole_report

_REST = 9  # times as long as it took to build the page's data, before that is built again


class _Pages:
    """However many people watch, the data of a view takes at most a tenth of the time."""

    def __init__(self, monitor: Viewable, model: str | None) -> None:
        self._monitor, self._model, self._lock = monitor, model, Lock()
        self._kept: dict[PageQuery, tuple[float, Data]] = {}

    def data(self, request: Request) -> tuple[Data, int]:
        """Return a view and a status. A query with no answer gets a wider view that says why."""
        query = PageQuery.of(request.query_params)
        try:
            return self._of(query), 200
        except (InputError, NotFoundError) as error:
            status = 404 if isinstance(error, NotFoundError) else 400
            refusal = bad_request(error).detail
        *nearer, widest = query.wider()
        for wider in nearer:
            with suppress(InputError, NotFoundError):
                return self._of(wider) | {"refusal": refusal}, status
        return self._of(widest) | {"refusal": refusal}, status

    def _of(self, query: PageQuery) -> Data:
        with self._lock:
            self._kept = {q: kept for q, kept in self._kept.items() if kept[0] > time.monotonic()}
            if query not in self._kept:
                start = time.thread_time()
                data = dashboard_data(self._monitor, query, self._model)
                self._kept[query] = time.monotonic() + _REST * (time.thread_time() - start), data
            return self._kept[query][1]


def app_of(
    monitor: Viewable,
    posts: Writable | None = None,
    *,
    guard: bool = True,
    model: str | None = None,
) -> Starlette:
    """An ASGI app, which takes events if it has `posts` to hand them to.

    It names its `model` if it is one of several. Without `guard`, a route whose token is not set
    answers anyone. Starlette runs these handlers in threads, so they block no event loop.
    """
    pages, access = _Pages(monitor, model), Access.from_environment(checks_host=guard)

    def page(request: Request) -> Response:
        script, style = asset("live.js", "server"), asset("live.css", "server")
        data, status = pages.data(request)
        html = render_shell(data, scripts=[script], styles=[style], has_plotly=False)
        return answer(html, "text/html", status=status)

    def plotly(request: Request) -> Response:
        """Its address names its version, so a browser may keep it, and its compiled code."""
        script = answer(get_plotlyjs(), "text/javascript")
        script.headers["Cache-Control"] = "private, max-age=31536000, immutable"
        return script

    def page_data(request: Request) -> Response:
        data, status = pages.data(request)
        return answer(encoded(data), "application/json", status=status)

    def report(request: Request) -> Response:
        return whole_report(monitor, request.query_params)

    def health(request: Request) -> Response:
        monitor.check()
        return answer("ok\n")

    return Starlette(
        routes=[
            *([] if posts is None else intake_routes(posts, access) + id_routes(posts, access)),
            access.reading("/", page),
            access.reading(f"/{PLOTLY}", plotly),
            access.reading("/page.json", page_data),
            access.reading("/metrics", scraping(MonitorCollector(monitor))),
            access.reading("/api/report", report),
            access.reading("/healthz", health, is_open=True),
        ],
        exception_handlers={StateError: _stopped},
    )


def scraping(collector: Collector) -> Handler:
    def metrics(request: Request) -> Response:
        accept = request.headers.get("accept", "")
        # Plain text says all that OpenMetrics would of these series, and is much quicker to write.
        encode, media_type = choose_encoder("" if "text/plain" in accept else accept)
        return answer(encode(collector), media_type)

    return metrics


def _stopped(request: Request, error: Exception) -> Response:
    return answer(f"{printable(str(error))}\n", status=503)
