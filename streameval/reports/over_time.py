"""One figure by period and segment, as a Plotly chart of what the page's timeline computes."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import cycle, groupby
from typing import NamedTuple

from streameval.accumulators.canonical import canonical_text
from streameval.errors import InputError, listed, quoted
from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import ESTIMATED, parse_key
from streameval.reports.contents import figure_keys, figure_kind, of_class, period_of, segment_of
from streameval.reports.deferring import in_passing
from streameval.reports.page.focus import identity, of_segment
from streameval.reports.page.ranked import worst_first
from streameval.reports.page.timeline import Timeline
from streameval.reports.picking import Picks, segment_values, segments_named
from streameval.reports.plots.chart import (
    INK,
    PALETTE,
    Chart,
    axis,
    guide,
    literal,
    literals,
    metric_title,
)
from streameval.reports.report import Report
from streameval.reports.sections.places import SegmentSection
from streameval.reports.tables import Data, number, span

MOST_PERIODS = 2000
_COLOURS = PALETTE[:-1]  # the last is too like that of the whole
_MARKED_PERIODS = 100  # with more, the dots would hide the lines
_OFFSET = re.compile(r"Z$|[+-]\d\d:[\d:]+$")


class _Line(NamedTuple):
    """The whole or a segment. `axis` and `series` are as `Timeline` gives them."""

    name: str
    axis: Data
    series: list[Data]

    @property
    def colour(self) -> str:
        return str(self.series[0]["colour"])

    @property
    def x(self) -> list[str | int]:
        """Plotly knows no zones, so times are as the zone's clocks show them."""
        return [_OFFSET.sub("", at) if isinstance(at, str) else at for at in self.axis["starts"]]


def over_time_chart(report: Report, key: str, segments: Picks, for_class: Hashable) -> Chart:
    if report.periods is None:
        raise InputError(
            "there are no periods to draw; they come from every=, as in "
            "replay_log(df, every='1w').plot.over_time('recall')"
        )
    subject = _class_named(report, for_class)

    def viewed(part: Report) -> Report:
        return part if subject is None else of_class(part, subject)

    _check_key(viewed(report), key := str(key))
    title = metric_title(key) + ("" if subject is None else f", class {literal(subject)}")
    if not report.periods:
        return Chart.undefined(title, "there are no samples")
    parts, choice = _picked(report, segments, key, subject)
    names = literals(segment_of(part).name for part in parts)
    lines = [_line("All", INK if parts else None, list(map(viewed, report.periods)), key)]
    by_period = [
        [viewed(of_segment(period, identity(part))) for part in parts]
        for period in in_passing(report.periods)
    ]
    for name, colour, periods in zip(names, cycle(_COLOURS), zip(*by_period, strict=True)):
        lines.append(_line(name, colour, periods, key))
    reasons = _reasons(lines)
    if not any(_is_drawn(series) for line in lines for series in line.series):
        return Chart(title, ": ".join(["No period has a value", *reasons[:1]]) + ".")
    whose = _whose(report, key)
    note = [whose, choice, *_remarks(lines, reasons, len(report.periods))]
    traces = [trace for line in lines for trace in _bands(line, is_alone=not parts)]
    traces += [trace for line in lines for trace in (*_curves(line), *_gaps(line))]
    return Chart(title, " ".join(filter(None, note)), traces, _layout(report, key, parts))


def _class_named(report: Report, given: Hashable) -> str | None:
    if given is None:
        return None
    if report.classes is None:
        raise InputError("for_class= needs a multiclass or a multilabel task")
    for name in report.classes:
        if canonical_text(name) == canonical_text(str(given)):
            return str(name)
    raise InputError(f"there is no class {quoted(given)}; the classes are {listed(report.classes)}")


def _check_key(report: Report, key: str) -> None:
    if key == "n" or key in figure_keys(report):
        return
    kind = figure_kind(key)
    metric = key if kind is None else kind.metric
    if metric is not None:
        try:
            parse_key(metric, report.task)
        except InputError as error:
            if not any(metric in part.metrics for part in (report.classes or {}).values()):
                raise
            raise InputError(f"{error}, or one class with for_class=") from None
    if key.endswith(DIFF) and not report.comparison:
        raise InputError(f"{key} needs a comparison; give challenger= or baseline=")
    if metric is not None and metric not in report.metrics:
        raise InputError(f"the report has no {metric}; ask for it with metric={quoted(metric)}")


def _picked(
    report: Report, picks: Picks, key: str, subject: str | None
) -> tuple[Sequence[Report], str]:
    """Return the segments to draw, and a sentence if that leaves out some that were wanted."""
    if picks is False:
        return [], ""
    parts = report.segments or []
    if picks is not True:
        named = segment_values(report, picks)
        found = segments_named(report, named)
        for values, part in zip(named, found, strict=True):
            if part is None:
                raise InputError(
                    f"there is no segment {quoted(SegmentSection(values).name)}; "
                    f"the segments are {listed([segment_of(each).name for each in parts])}"
                )
        return list(filter(None, found)), ""
    if len(parts) == 1:  # its line would hide that of the whole
        return [], f"The only segment is {literal(segment_of(parts[0]).name)}."
    if len(parts) <= len(_COLOURS):
        return parts, ""
    whole, *views = (p if subject is None else of_class(p, subject) for p in (report, *parts))
    if key == "n":
        order, which = sorted(range(len(parts)), key=lambda at: -parts[at].n), "largest"
    else:
        order, which = worst_first(views, key, whole), "most clearly worse"
    choice = f"The {len(_COLOURS)} {which} of {len(parts):,} segments; segments= picks others."
    return [parts[place] for place in order[: len(_COLOURS)]], choice


def _whose(report: Report, key: str) -> str:
    if report.comparison is None or key.endswith(DIFF):
        return ""
    return f"Of {report.comparison.reported_side}."


def _line(name: str, colour: str | None, periods: Sequence[Report], key: str) -> _Line:
    """Without a colour, it has those of the page."""
    timeline = Timeline(periods)
    timeline.thin_out([key, ESTIMATED + key], MOST_PERIODS)
    series = timeline.metric_chart(key)["series"]
    if colour:
        series = [each | {"colour": colour} for each in series]
    if key.startswith(ESTIMATED):
        series[0]["look"] = "estimate"
    return _Line(name, timeline.axis(), series)


def _is_drawn(series: Data) -> bool:
    return any(value is not None for value in series["values"])


def _bands(line: _Line, *, is_alone: bool) -> Iterator[Data]:
    """Shade the intervals. That of a period between two gaps is left as a stroke."""
    for series in line.series:
        x: list[object] = []
        y: list[object] = []
        points = zip(line.x, series["lows"], series["highs"], strict=True)
        for is_known, run in groupby(points, key=lambda point: None not in point):
            if is_known:
                places, lows, highs = zip(*run, strict=True)
                x += [*places, *places[::-1], None]
                y += [*lows, *highs[::-1], None]
        if x:
            yield {
                **_trace(line, x, y, "lines"),
                "fill": "toself",
                "fillcolor": _faded(series["colour"], 0.16 if is_alone else 0.08),
                "line": {"color": _faded(series["colour"], 0.25), "width": 0.7},
                "hoverinfo": "skip",
            }


def _curves(line: _Line) -> Iterator[Data]:
    for place, series in enumerate(filter(_is_drawn, line.series)):
        is_estimate, values = series["look"] == "estimate", series["values"]
        notes = [f"{line.name}{', estimated' * is_estimate}<br>{at}" for at in line.axis["names"]]
        for at, (value, low, high) in enumerate(
            zip(values, series["lows"], series["highs"], strict=True)
        ):
            interval = "" if low is None or high is None else f" ({span((low, high))})"
            notes[at] += f"<br><b>{number(value)}</b>{interval}<br>{line.axis['remarks'][at]}"
        symbols = ["diamond-open" if is_estimate else "circle"] * len(values)
        for at in () if is_estimate else (*series["thin"], *series.get("open", ())):
            symbols[at] = "circle-open"
        for at in series.get("refuted", ()):
            symbols[at] = "x"
        yield {
            **_trace(line, line.x, values, "lines+markers"),
            "name": line.name + ", estimated" * (is_estimate and place > 0),
            "showlegend": place == 0,
            "line": {
                "color": series["colour"],
                "width": 2.5 if series["colour"] == INK else 1.8,
                "dash": "dot" if is_estimate else "solid",
            },
            "marker": {
                "symbol": symbols,
                "size": _sizes(values),
                "line": {"width": 1.5, "color": series["colour"]},
            },
            "hovertext": notes,
            "hoverinfo": "text",
        }


def _sizes(values: Sequence[float | None]) -> list[int]:
    """In a long line, only a point between two gaps needs a dot to be seen."""
    if len(values) <= _MARKED_PERIODS:
        return [6] * len(values)
    neighbours = zip([None, *values], [*values[1:], None], strict=False)
    return [4 if pair == (None, None) else 0 for pair in neighbours]


def _gaps(line: _Line) -> Iterator[Data]:
    """Put a tick at the foot for each period without a value, with the reason on hover."""
    x, names = line.x, line.axis["names"]
    if gaps := _why_absent(line):
        yield {
            **_trace(line, [x[at] for at in gaps], [0.015] * len(gaps), "markers"),
            "yaxis": "y2",
            "marker": {"symbol": "line-ns", "size": 7, "line": {"color": line.colour, "width": 2}},
            "hovertext": [
                f"{line.name}<br>{names[at]}<br>No value: {literal(why, 200)}"
                for at, why in gaps.items()
            ],
            "hoverinfo": "text",
        }


def _why_absent(line: _Line) -> dict[int, str]:
    """Return the reason for each place that has predictions, but no value and no estimate."""
    return {
        at: reason
        for reason, places in line.series[0]["reasons"].items()
        for at in places
        if all(series["values"][at] is None for series in line.series)
    }


def _reasons(lines: Sequence[_Line]) -> list[str]:
    """List why values are absent, the most common reason first."""
    counts = Counter(why for line in lines for why in _why_absent(line).values() if why)
    return [literal(reason, 200) for reason, _ in counts.most_common()]


def _remarks(lines: Sequence[_Line], reasons: Sequence[str], periods: int) -> list[str]:
    drawn = [series for line in lines for series in filter(_is_drawn, line.series)]
    measured = [series for series in drawn if series["look"] != "estimate"]
    sentences = {
        f"Bands are {DEFAULT_LEVEL:.0%} intervals.": any(
            low is not None for series in drawn for low in series["lows"]
        ),
        "Dotted lines are estimates.": len(measured) < len(drawn),
        "The labels contradict those with a cross.": any(one.get("refuted") for one in drawn),
        "Hollow dots are small or unfinished periods.": any(
            one["values"][at] is not None and len(one["values"]) <= _MARKED_PERIODS
            for one in measured
            for at in (*one["thin"], *one.get("open", ()))
        ),
        f"A tick is a period without a value: {'; or '.join(reasons[:2])}.": reasons,
        "The highest and lowest of each stretch are drawn.": periods > MOST_PERIODS,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _trace(line: _Line, x: Sequence[object], y: Sequence[object], mode: str) -> Data:
    """A click in the legend hides all the traces of a line."""
    look = {
        "type": "scatter",
        "mode": mode,
        "legendgroup": line.name + line.colour,
        "showlegend": False,
    }
    return look | {"x": x, "y": y}


def _faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {opacity})"


def _layout(report: Report, key: str, parts: Sequence[Report]) -> Data:
    last = period_of((report.periods or [])[-1])
    across = axis("First row of the period")
    if last.start:
        across = axis(f"Start of the period, {last.zone or 'UTC'}", type="date")
    by = literal(segment_of(parts[0]).columns) if parts else ""
    return {
        "xaxis": across,
        "yaxis": axis(),
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        "showlegend": bool(parts),
        "legend": {"title": {"text": by}},
        "shapes": [guide(0, 0, 1, 0, xref="paper")] if key.endswith(DIFF) else [],
    }
