"""Show a running watch: on a terminal, and over HTTP."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from streameval.cli.terminal import tell
from streameval.errors import StateError
from streameval.monitor.alerts.status import URGENCY
from streameval.monitor.spec import WatchSpec, host_or_default
from streameval.monitor.view import View
from streameval.monitor.watch.loop import Watch
from streameval.reports import tables, text
from streameval.reports.contents import segment_of
from streameval.reports.layout import parts_table
from streameval.reports.sections.monitor import alerts_table

REFRESHES = 2  # a second

_SHOWN = 8  # segments, and alerts


@contextmanager
def showing(watch: Watch, spec: WatchSpec) -> Iterator[None]:
    with ExitStack() as stack:
        if spec.options.port is not None:
            from streameval.server.app import app_of  # Plotly is slow to import
            from streameval.server.serving import serving

            host = host_or_default(spec.options.host)
            tell("dashboard", stack.enter_context(serving(app_of(watch), host, spec.options.port)))
        stack.enter_context(live_view(watch, watch.name))
        yield


@contextmanager
def live_view(watch: Watch, title: str) -> Iterator[None]:
    """It is on standard error, and leaves no trace. Off a terminal there is none."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return

    def screen() -> Text:
        doing = "catching up" if watch.is_catching_up else "up to date"
        try:
            with watch.view() as view:
                if any(s["state"] in ("missing", "outage") for s in view.sources.values()):
                    doing = "a source cannot be read"
                heading = [f"Watching {title}: {doing}. Ctrl-C stops."]
                shown = Text(text.render([heading, *blocks_of(view)]), no_wrap=True)
        except StateError:  # the command is about to say why
            return Text()
        shown.highlight_regex(r"\A.*|(?m:^.*(?=\n-+  -))", "bold")
        shown.highlight_regex(r"(?m)^.*  (firing|missing|outage)  .*", "bold red")
        return shown

    console = Console(stderr=True)
    with Live(get_renderable=screen, console=console, refresh_per_second=REFRESHES, transient=True):
        yield


def blocks_of(view: View) -> Iterator[tables.TextBlock]:
    board = view.board
    ages = [f"{feed} {tables.roughly(seconds)} ago" for feed, seconds in view.lag.items()]
    yield [
        *view.tallies.summary_lines(),
        *([f"Latest: {', '.join(ages)}"] if ages else []),
        *([f"Gaps in the input: {view.gaps:,}"] if view.gaps else []),
        *(source["detail"] for source in view.sources.values() if source["detail"]),
    ]
    rows = [[feed, s["state"], tables.backlog(s), s["name"]] for feed, s in view.sources.items()]
    yield tables.Table(["feed", "state", "unread", "source"], rows, "<<><")
    scopes = {"all time": board.total} | {f"last {n}": scope for n, scope in board.windows.items()}
    wholes = [view.of_cell(scope, None) for scope in scopes.values()]
    yield parts_table("", list(scopes), wholes)
    if alerts := sorted(view.alerts, key=lambda alert: URGENCY.index(alert["state"])):
        yield alerts_table(alerts[:_SHOWN])
        yield from _rest(len(alerts), "alerts")
    cells = view.segments(board.total)
    if parts := sorted(cells, key=lambda number: -cells[number].traffic.n):
        reports = [view.of_cell(board.total, number) for number in parts[:_SHOWN]]
        names = [segment_of(report).name for report in reports]
        yield parts_table(", ".join(board.spec.by), names, reports)
        yield from _rest(len(parts), "segments")


def _rest(count: int, kind: str) -> Iterator[tables.TextBlock]:
    if count > _SHOWN:
        yield [f"and {count - _SHOWN:,} more {kind}"]
