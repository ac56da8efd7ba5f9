"""The section of metrics over time."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import ESTIMATED
from streameval.reports.contents import (
    count_predictions,
    figure_keys,
    of_class,
    period_of,
    segment_of,
)
from streameval.reports.page.cells import clock_text, count_pending, is_refuted, segment_view
from streameval.reports.page.focus import Focus, identity, of_segment
from streameval.reports.page.timeline import THIN, Timeline
from streameval.reports.plots.chart import finite
from streameval.reports.report import Report
from streameval.reports.sections.estimates import FROM_LABELS, FROM_REFERENCE
from streameval.reports.tables import Data, headlines
from streameval.reports.text import printable

PART_PERIODS = 1500  # in all the charts of segments and classes that a file has inside it
FEWEST_PARTS = 3  # unless they would have more periods than the whole may


def periods_section(whole: Report, periods: Sequence[Report], focus: Focus) -> Data:
    places = list(map(period_of, periods))
    is_timed = all(place.end for place in places)
    return {
        "id": "periods",
        "kind": "periods",
        "is_timed": is_timed,
        "zone": str(focus.zone),
        "spans": [(place.start, place.end) for place in places if is_timed],
        **_over_time(whole, periods, focus),
    }


def no_periods_section(focus: Focus) -> Data:
    """Return the section for a range without predictions, which keeps its controls."""
    section = {"id": "periods", "kind": "periods", "title": "Over time", "zone": str(focus.zone)}
    return section | {"is_timed": True, "spans": [], "panels": [], "changes": [], "cautions": []}


def parts_over_time(
    whole: Report, periods: Sequence[Report], views: Sequence[Data], focus: Focus
) -> list[Data]:
    """The charts of as many of these `views`, of segments and classes, as a file has room for."""
    parts = []
    segments = {str(segment_view(segment_of(part))): part for part in whole.segments or ()}
    fewest = min(FEWEST_PARTS, max(focus.most_periods // len(periods), 1))
    for view in views[: max(PART_PERIODS // len(periods), fewest)]:
        if "class" in view:
            shown = _over_time(whole, periods, replace(focus, subject=view["class"]))
        else:
            part = segments[str(view)]
            own, *others = (of_segment(each, identity(part)) for each in (whole, *periods))
            shown = _over_time(own, others, replace(focus, segment=segment_of(part).name))
        parts.append({"view": view} | shown)
    return parts


def _over_time(whole: Report, periods: Sequence[Report], focus: Focus) -> Data:
    names, cautions = [focus.segment], []
    if focus.subject is not None and whole.task != "binary":
        whole, *periods = (of_class(each, focus.subject) for each in (whole, *periods))
        names.append(f"class {focus.subject}")
        cautions += [] if whole.metrics else ["This class does not occur here."]
    line = Timeline(periods, focus.until)
    asked = [focus.metric.removeprefix(ESTIMATED)] if focus.metric else []
    usual = headlines(whole.task, {key: None for period in periods for key in period.metrics})
    diffs = [key + DIFF for key in ("roc_auc", "accuracy") if whole.comparison]
    keys = [
        key
        for key in dict.fromkeys([*diffs, *usual, *asked, "flag_rate", "psi"])
        if line.has(key) or line.has(ESTIMATED + key) or (key in asked and _can_have(whole, key))
    ]
    line.thin_out([*keys, *(ESTIMATED + key for key in keys)], focus.most_periods)
    charts = {key: _metric_chart(line, key, whole, focus) for key in keys}
    if any(period.traffic and period.traffic.class_rates for period in periods):
        charts["class_rates"] = line.class_rates_chart()
    charts["volume"] = line.volume_chart()
    if any(period.labelling for period in periods):
        charts["coverage"] = line.coverage_chart()
    changes = _changes((whole.monitor and whole.monitor.changes) or (), periods)
    if refuted := sum(map(is_refuted, periods)):
        cautions.append(
            f"The labels contradict the estimate in {refuted:,} of these periods, at the crosses."
        )
    if (last := period_of(line.periods[-1])).end and not count_predictions(line.periods[-1]):
        since = next((period_of(p).end for p in periods[::-1] if count_predictions(p)), None)
        if since:
            since, until = (clock_text(time, focus.zone) for time in (since, last.end))
            cautions.append(f"No prediction was made from {since} to {until}.")
    subject = ", ".join(filter(None, names))
    return {
        "title": printable(f"Over time: {subject}" if subject else "Over time"),
        "note": _note(line, keys, whole, focus, has_changes=bool(changes)),
        "cautions": cautions,
        "changes": changes,
        "axis": line.axis(),
        "panels": [chart | {"key": key} for key, chart in charts.items()],
    }


def _can_have(whole: Report, key: str) -> bool:
    return key in whole.metrics or (key.endswith(DIFF) and key in figure_keys(whole))


def _metric_chart(line: Timeline, key: str, whole: Report, focus: Focus) -> Data:
    (level,) = finite([0 if key.endswith(DIFF) else whole.figure(key).value])
    limits = [limit for metric, limit in focus.limits if metric.removeprefix(ESTIMATED) == key]
    return line.metric_chart(key) | {"level": level, "limits": limits}


def _note(
    line: Timeline, keys: Sequence[str], whole: Report, focus: Focus, *, has_changes: bool
) -> str:
    has_diffs = any(key.endswith(DIFF) for key in keys)
    is_anytime = any(p.comparison and p.comparison.anytime for p in line.periods)
    start = period_of(line.periods[0]).start or ""
    sources = {p.estimates.source for p in line.periods if p.estimates and p.estimates.intervals}
    sentences = {
        f"At the operating point, with {DEFAULT_LEVEL:.0%} intervals where a metric has one.": True,
        f"The dotted line is the value for {focus.scope}.": whole.n,
        "For a difference it is at 0.": has_diffs,
        "A difference has its anytime interval.": has_diffs and is_anytime,
        "An orange dashed line is an alert's limit.": focus.limits,
        "A hatched band is an estimate from the scores, and no measurement.": (
            sources == {FROM_REFERENCE}
        ),
        "A hatched band estimates a value once all labels are in.": sources == {FROM_LABELS},
        "A hatched band is an estimate, from the labels so far or else from the scores.": (
            sources == {FROM_LABELS, FROM_REFERENCE}
        ),
        "Shaded periods have pending predictions.": any(map(count_pending, line.periods)),
        "A hollow point is an unfinished period.": line.is_open.any(),
        f"A diamond is a thin one, with under {THIN:.0%} of the usual samples.": (
            line.is_thin | line.has_thin_traffic
        ).any(),
        "A tick at the foot is a period without a value.": any(
            np.isnan(line.values(key)).any() for key in keys
        ),
        "A dotted upright is a change of settings.": has_changes,
        f"Of {len(line.periods):,} periods, the highest and lowest of each stretch are drawn.": (
            len(line.periods) > len(line.kept)
        ),
        f"Times are in {focus.zone}.": start,
        "Drag across a chart to narrow the time.": start,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _changes(changes: Sequence[Data], periods: Sequence[Report]) -> list[tuple[str, str]]:
    """Where the events had got to at each change of settings, and the settings' names."""
    starts = [datetime.fromisoformat(start) for p in periods if (start := period_of(p).start)]
    names: dict[str, list[str]] = {}
    for change in changes:
        time = change["event_time"]
        if time and starts and datetime.fromisoformat(time) >= starts[0]:
            names.setdefault(time, []).append(change["setting"])
    return [(time, ", ".join(each)) for time, each in names.items()]
