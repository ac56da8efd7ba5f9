"""What the dashboard shows: the HTML report's sections, among those that only a monitor has."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

import numpy as np

from streameval.accumulators.binary import BinaryState
from streameval.errors import InputError, NotFoundError, listed, quoted
from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.names import report_keys
from streameval.monitor.alerts.status import Alert
from streameval.monitor.view import ALL_TIME, View, Viewable
from streameval.pipeline.cautions import of_board
from streameval.pipeline.comparing import comparison_notes
from streameval.pipeline.gates import metric_needed
from streameval.pipeline.lagging import lagging_labels
from streameval.pipeline.periods import Period, RowPeriods, parse_time
from streameval.pipeline.rules import Rule
from streameval.reports.cautions import add_cautions
from streameval.reports.comparison import SHOWN
from streameval.reports.contents import period_of
from streameval.reports.page import page_data
from streameval.reports.page.causes import SegmentCounts, causes_section, counts_of
from streameval.reports.page.cells import clock_text
from streameval.reports.page.features import explanation_section, features_section
from streameval.reports.page.focus import Focus
from streameval.reports.page.periods import no_periods_section
from streameval.reports.report import Report, iso_time
from streameval.reports.sections.monitor import MonitorSection
from streameval.reports.tables import Data, roughly
from streameval.reports.text import printable
from streameval.reports.withholding import Figures, why_withheld_in
from streameval.server import sections
from streameval.server.history import History
from streameval.server.queries import PageQuery

MOST_PERIODS = 2000

_FIRST = (
    *("alerts", "sources", "comparison", "windows", "compared-windows", "periods", "causes"),
    *("explanation", "features"),
    *("compared-segments", "compared-periods", "traffic", "late", "segments", "examples", "both"),
)


def dashboard_data(monitor: Viewable, query: PageQuery, model: str | None = None) -> Data:
    """The drawing is done outside the view. It raises `InputError` for a query with no answer."""
    with monitor.view() as whole:
        zone = whole.board.spec.zone
        start, stop, onset = (
            None if text is None else parse_time(text, zone, role)
            for role, text in (("from", query.start), ("to", query.stop), ("onset", query.onset))
        )
        whole = _with_metric(whole, query)
        asked = (query.metric or "").removesuffix(DIFF)
        whole = replace(whole, compared=[*SHOWN, *whole.metrics, asked])
        placed = whole.narrowed(where=query.where)
        is_ranged = start is not None or stop is not None
        view = whole.narrowed(start, stop, query.where) if is_ranged else placed
        history = History(placed, start, stop)
        reports = _reports(history.evened(view), query.window)
        scope = view.scopes[query.window]
        evaluator = view.board.evaluator(scope, scope.whole).copy()
        sides = list(map(_copy_of, view.sides(scope)))
        if whole.board.sample is None:
            own = list(_causes(placed, query, start, stop, onset))
        else:
            own = list(_explanation(placed, query, onset if start is None else start, stop))
            own += _features(view, reports[query.window], query, None if is_ranged else onset)
        if whole.alerts:
            own.append(sections.alerts_section(whole.shown_alerts, whole.alert_history, zone))
        if whole.sources:
            own.append(sections.sources_section(whole.sources))
        facts, alerts = _facts(whole), whole.alerts
        until, finer = history.silent_until(), history.finer_ranges()
    names = {name: f"the last {name}" for name in reports}
    names[ALL_TIME] = "this range" if is_ranged else "all time"
    segment, name = ", ".join(query.where), names[query.window]
    where = segment and f", where {segment}"
    headings = {window: names[window].removeprefix("the ").capitalize() for window in reports}
    windows = {headings[window]: reports[window] for window in reports if len(reports) > 1}
    limits = list(_limits(alerts, query))
    focus = Focus(
        query.metric, query.subject, segment, name, limits, windows, until, MOST_PERIODS, zone
    )
    own.append(sections.windows_section(reports, headings, query.window))
    title = "Classifier monitor" if model is None else model
    data = page_data(reports[query.window], evaluator, title=title, focus=focus, sides=sides)

    shown = {section["id"]: section for section in [*data["sections"], *own]}
    cautioned, count = data["sections"][0], len(reports[query.window].cautions)
    shown["windows"]["cautions"] = cautioned["cautions"][:count]
    del cautioned["cautions"][:count]
    if is_ranged:
        shown.setdefault("periods", no_periods_section(focus))
    if "periods" in shown:
        shown["periods"] |= {"view": query.narrowing, "finer": finer}
    shown["windows"]["title"] += printable(where)
    shown.pop("headline", None)  # the table of windows has it
    # One model's errors do not explain a difference.
    if focus.is_on_difference or why_withheld_in(reports[query.window], Figures.COUNTS):
        shown.pop("causes", None)
    if focus.is_on_difference:
        shown.pop("explanation", None)
    of_side = ""
    if compared := reports[query.window].comparison:
        of_side = f" of {compared.reported_side}"
        shown["comparison"]["title"] = printable(f"Is the candidate better? In {name}{where}")
        for key in shown.keys() & {"windows", "causes", "explanation"}:
            shown[key]["note"] = f"Of {compared.reported_side}. {shown[key].get('note', '')}"
    first = [shown.pop(key) for key in _FIRST if key in shown]
    rest = list(shown.values())
    if rest and rest[0]["id"] in ("overview", "explorer"):
        rest[0]["title"] = f"Curves{of_side}: {name.removeprefix('the ')}"
    data["facts"][0] += printable(f", in {name}{where}")
    return data | {
        "tab": f"{'Firing: ' * sections.any_firing(alerts)}{data['title']}",
        "facts": data["facts"] + facts,
        "sections": first + rest,
        "has_siblings": model is not None,
    }


def _with_metric(view: View, query: PageQuery) -> View:
    """A view whose reports have the metric that is asked for."""
    task = view.board.task.name
    if query.subject is not None and task == "binary":
        raise InputError(f"there is no class {quoted(query.subject)}, since the task is binary")
    if query.metric is None:
        return view
    subject = query.subject
    with suppress(InputError):  # it may be an average over the classes, beside a chosen class
        if subject is not None and metric_needed(Rule(query.metric, "<", 0), task):
            subject = None
    key = metric_needed(Rule(query.metric, "<", 0, subject), task)
    is_there = key is None or key in report_keys(task, view.metrics)
    return view if is_there else replace(view, metrics=[*view.metrics, str(key)])


def _reports(view: View, window: str) -> dict[str, Report]:
    """That of each window. The chosen one has segments, and the periods of the whole view."""
    board, scopes = view.board, view.scopes
    if window not in scopes:
        raise NotFoundError(f"there is no window {quoted(window)}, only {listed(scopes)}")
    reports = {name: view.of_scope(s, segments=name == window) for name, s in scopes.items()}
    report = reports[window]
    if estimation := board.estimation(scopes[window]):
        estimation.enter_overview(report, board.spec.by)
    report.periods = view.periods(segments=False)
    for period, part in zip(
        sorted(board.periods, key=attrgetter("start")), report.periods, strict=True
    ):
        if period_of(part).end and period.stop > (view.now or -math.inf):
            period_of(part).is_open = True
    report.monitor = MonitorSection(changes=list(view.state.changes))
    cautions = of_board(board, scopes[window]) | view.withholding.cautions
    add_cautions(report, cautions | lagging_labels(report))
    report.notes += view.narrowing.notes if view.narrowing else ()
    report.notes += comparison_notes(report, board)
    if view.gaps:
        report.notes.append(f"Gaps in the input: {view.gaps:,}.")
    return reports


def _copy_of(state: BinaryState) -> BinaryState:
    copy = state.fresh(state.sketch.max_bins)
    copy.absorb(state)
    return copy


def _facts(view: View) -> list[str]:
    tallies = view.tallies.summary_lines()
    ago = ", ".join(f"{feed} {roughly(seconds)} ago" for feed, seconds in view.lag.items())
    as_of = f"As of {clock_text(iso_time(view.wall), view.board.spec.zone)}"
    return [
        *(line.replace(":", " in all:", 1) for line in tallies),
        f"{as_of}. Latest events: {ago}." if ago else f"{as_of}. No events yet.",
    ]


def _explanation(
    view: View, query: PageQuery, since: int | None, stop: int | None
) -> Iterator[Data]:
    """Explain the chosen metric if it can be, and else the task's usual one."""
    is_binary = view.board.task.name == "binary" or query.subject is not None
    usual = "recall" if is_binary else "accuracy"
    for metric in filter(None, (query.metric, usual)):
        text = metric if query.subject is None else f"{metric} for {query.subject}"
        with suppress(InputError):
            found = view.explanation(text, iso_time(since), stop)
            yield explanation_section(found, view.board.spec.zone)
            return


def _features(view: View, report: Report, query: PageQuery, onset: int | None) -> Iterator[Data]:
    scope = "All time is" if query.window == ALL_TIME else f"The last {query.window} is"
    if query.start or query.stop:
        scope = "This range is"
    elif onset is not None:
        scope = "The time since the onset is"
        report = replace(report, window=None)
    if features := view.features(report, start=onset):
        yield features_section(features, f"{scope} compared")


def _causes(
    view: View, query: PageQuery, start: int | None, stop: int | None, onset: int | None
) -> Iterator[Data]:
    """Each segment's errors before and from the start of the range, or else the onset's period."""
    board = view.board
    periods = [p for p in board.periods if not isinstance(p.periods, RowPeriods)]
    if start is None and onset is not None:
        start = min((period.start for period in periods if period.stop > onset), default=None)
    if start is None or not board.spec.by:
        return
    numbers = {number for period in periods for number in board.periods[period].numbers}
    places = {number: place for place, number in enumerate(numbers)}

    def summed(some: Sequence[Period]) -> SegmentCounts:
        sums = np.zeros((len(places), 4))
        for scope in map(board.periods.__getitem__, some):
            if own := list(scope.numbers):
                states = (scope.segment(number).outcomes.current() for number in own)
                sums[[places[n] for n in own]] += [counts_of(s, query.subject) for s in states]
        return [(at, (tp, fp, fn, tn)) for at, (tp, fp, fn, tn) in enumerate(sums.tolist())]

    earlier = [period for period in periods if period.start < start]
    later = [p for p in periods if start <= p.start and (stop is None or p.stop <= stop)]
    metric = None if board.task.name == "multiclass" and query.subject is None else query.metric
    segments = list(map(board.encoder.segments.describe, places))
    spans = [("", "", summed(some)) for some in (earlier, later)]
    yield causes_section(segments, spans, metric) | {"is_split": True}


def _limits(alerts: Sequence[Alert], query: PageQuery) -> Iterator[tuple[str, float]]:
    """Those of the rules on all segments, and on the class that is shown."""
    for text in dict.fromkeys(alert["rule"] for alert in alerts):
        with suppress(InputError):  # it is about a feed
            rule = Rule.parse(text)
            if not (rule.columns or query.where) and rule.subject == query.subject:
                yield rule.metric, rule.limit
