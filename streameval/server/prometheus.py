"""A monitor's numbers as Prometheus series, worked out when they are scraped.

The whole, the segments and the classes have series of different names, so that no sum counts a
sample twice. An undefined value has no series, since a NaN would spoil every average over it.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import get_args

from prometheus_client.core import Metric, Sample
from prometheus_client.registry import Collector

from streameval.evaluators.estimating import DISTANCES
from streameval.metrics.names import ESTIMATED
from streameval.metrics.ranking import Bounds
from streameval.monitor.alerts.labels import Labels, label_names, label_value, segment_labels
from streameval.monitor.alerts.status import FIRING, STATES, Alert
from streameval.monitor.sources.base import SourceState
from streameval.monitor.view import ALL_TIME, View, Viewable
from streameval.reports.contents import count_positives, count_predictions, figure_keys, figure_kind
from streameval.reports.report import Report
from streameval.reports.sections.estimates import FROM_LABELS, FROM_REFERENCE
from streameval.reports.tables import HEADLINES

MAX_SERIES = 10_000

HELP = {
    "metric": "A metric of the classifier.",
    "metric_bound": "Where the sketch's exact value certainly lies.",
    "metric_interval": "The 95% confidence interval of a metric.",
    "confusion": "The weight in a cell of the confusion matrix. A correction can lower it.",
    "predictions": "How many predictions there are, with a label or not.",
    "labelled": "How many of the predictions have a label, and count in the metrics.",
    "final": "1 if no label can still come for these predictions, and 0 if one may.",
    "pending": "How many of the predictions do not count yet, since their wait is not over.",
    "pending_confusion": "The weight in a cell of the confusion matrix of their labels so far.",
    "delay_seconds": "How long the labels of a kind of outcome take to come.",
    "delays_changed": "1 if labels no longer come with the delays that were learned, or else 0.",
    "design_effect": "By how much bursts or clusters raise a variance. Intervals allow for it.",
    "coverage_ratio": "The share of the predictions that have a label.",
    "flag_rate": "The share of all predictions, labelled or not, that are positive.",
    "decision_coverage_ratio": "The share of the flagged, or unflagged, that have a label.",
    "caution": "1 for each kind of caution that the report of all time has.",
    "segment_flag_rate": "The share of one segment's predictions that are positive.",
    "class_rate": "The share of all predictions that are of one class.",
    "estimate": "A metric as it is expected to be once all labels are in. It is no measurement.",
    "estimate_interval": "The 95% interval of an estimate.",
    "estimate_holds": "0 if the labels contradict the estimates, and 1 if they do not.",
    "estimated_from": "1 for what the estimates of count metrics are from, and 0 for the other.",
    "estimated_predictions": "How many of the predictions the estimates cover.",
    "drift": "The distance of the scores from the reference's.",
    "feature_psi": "The population stability index of a feature, against its earlier values.",
    "feature_psi_at_least": "The part of a feature's PSI that chance cannot account for.",
    "segment_estimate": "An estimate for one segment.",
    "segment_estimate_holds": "0 if one segment's labels contradict its estimates, or else 1.",
    "segment_drift": "The distance of one segment's scores from its own in the reference.",
    "class_estimate": "An estimate for one class against the rest.",
    "metric_diff": "The candidate's metric less the baseline's.",
    "metric_diff_interval": "The 95% interval of that difference, however often it is looked at.",
    "segment_metric": "A metric of one segment.",
    "segment_confusion": "The weight in a cell of one segment's confusion matrix.",
    "segment_predictions": "How many predictions one segment has.",
    "segment_labelled": "How many of one segment's predictions count in its metrics.",
    "segment_final": "1 if no label can still come for one segment's predictions, or else 0.",
    "segment_pending": "How many of one segment's predictions do not count yet.",
    "class_metric": "A metric of one class against the rest.",
    "class_confusion": "The weight in a cell of one class's confusion matrix against the rest.",
    "alert": "1 for the state that an alert is in, and 0 for the others.",
    "events": "How many of a feed's events have had each fate so far.",
    "read_total": "How many events a feed has delivered.",
    "rejected_total": "How many of a feed's events were refused as bad input.",
    "gaps_total": "How many times some input may have been lost.",
    "lag_seconds": "The time since the latest event of a feed, or since the start.",
    "source": "1 for the state that a feed's source is in, and 0 for the others.",
    "source_backlog": "How much of a feed's source has yet to be read.",
    "omitted": "How many alerts, classes, features or segments lack their series.",
}
_OWN_SERIES = {"coverage": "coverage_ratio", "flag_rate": "flag_rate"}
# Those of a segment or a class need no pass over the sketch, which keeps a scrape quick.
_OF_PARTS = HEADLINES | {"binary": ("precision", "recall", "fpr", "f1", "roc_auc")}

Series = tuple[str, Labels, float]
Group = tuple[Hashable, Iterable[Series]]
"""The series of one alert, class or segment, worked out on demand, and what tells them apart."""


class MonitorCollector(Collector):
    def __init__(self, monitor: Viewable) -> None:
        self._monitor = monitor

    def describe(self) -> Iterable[Metric]:
        return [_family(name) for name in HELP]

    def collect(self) -> Iterable[Metric]:
        """Each family is made as it is asked for.

        Thousands of samples that all lived to the end of a scrape would bring on full passes of
        the garbage collector. It ignores the labels and numbers that are kept in their place.
        """
        labels: dict[str, list[Labels]] = {name: [] for name in HELP}
        values: dict[str, list[float]] = {name: [] for name in HELP}
        with self._monitor.view() as view:
            for name, own_labels, value in _series_of(view):
                labels[name].append(own_labels)
                values[name].append(value)
        return (_family(name, labels[name], values[name]) for name in HELP if values[name])


def _family(name: str, labels: Iterable[Labels] = (), values: Iterable[float] = ()) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    family = Metric(f"streameval_{name.removesuffix('_total')}", HELP[name], kind)
    family.samples += map(Sample, repeat(f"streameval_{name}"), labels, values)
    return family


def _series_of(view: View) -> Iterator[Series]:
    """The most needed come first, and the rest for as long as they fit."""
    scopes = view.scopes
    brief = _OF_PARTS["binary"]
    reports = {window: view.of_cell(scope, None, brief=brief) for window, scope in scopes.items()}
    names = label_names(view.board.spec.by)
    series = _defined(_of_feeds(view))
    for window, report in reports.items():
        series += _defined(_of_whole({"window": window}, report))
    series += _of_delays(reports[ALL_TIME])
    kinds = {
        "alerts": _alert_groups(view.shown_alerts, names),
        "classes": _class_groups(reports),
        "segments": _segment_groups(view, names),
    }
    if view.board.sample is not None:
        kinds = {"alerts": kinds["alerts"], "features": _feature_groups(view, reports)} | kinds
    yield from series
    room = MAX_SERIES - len(series) - len(kinds)
    for kind, groups in kinds.items():
        seen: set[Hashable] = set()  # the classes 1 and "1" would be one series
        for identity, pending in groups:
            if identity not in seen:
                if len(more := _defined(pending)) > room:
                    break
                seen.add(identity)
                room -= len(more)
                yield from more
        yield "omitted", {"kind": kind}, len(groups) - len(seen)


def _defined(series: Iterable[Series]) -> list[Series]:
    return [one for one in series if not math.isnan(one[2])]


def _of_feeds(view: View) -> Iterator[Series]:
    for feed, fates in (("predictions", view.rows), ("labels", view.labels or {})):
        for fate, count in fates.items():
            if fate in ("read", "rejected"):
                yield f"{fate}_total", {"feed": feed}, count
            else:
                yield "events", {"feed": feed, "fate": fate}, count
    for feed, seconds in (view.lag | view.idle).items():
        yield "lag_seconds", {"feed": feed}, seconds
    for feed, source in view.sources.items():
        states = {state: float(state == source["state"]) for state in get_args(SourceState)}
        yield from _each("source", {"feed": feed}, "state", states)
        if source["backlog"] is not None:
            yield "source_backlog", {"feed": feed, "unit": source["unit"]}, source["backlog"]
    for kind in view.withholding.cautions:
        yield "caution", {"kind": kind}, 1
    yield "gaps_total", {}, view.gaps


def _of_cell(labels: Labels, report: Report, prefix: str = "") -> Iterator[Series]:
    """Yield what the whole and a segment both have. A segment's names have a `prefix`."""
    for key in figure_keys(report):
        name, own = _name_series(key)
        if (name := prefix + name) in HELP:
            yield name, labels | own, report.figure(key).value
    if report.estimates and report.estimates.holds is not None:
        yield f"{prefix}estimate_holds", labels, float(report.estimates.holds)
    yield from _each(f"{prefix}confusion", labels, "cell", report.confusion)
    yield f"{prefix}predictions", labels, count_predictions(report)
    yield f"{prefix}labelled", labels, report.n
    if report.labelling:
        yield f"{prefix}final", labels, float(report.labelling.final)
    if report.pending:
        yield f"{prefix}pending", labels, report.pending.n


def _of_whole(labels: Labels, report: Report) -> Iterator[Series]:
    yield from _of_cell(labels, report)
    for key in figure_keys(report):
        name, own = _name_series(key)
        yield from _ends(f"{name}_interval", labels | own, report.figure(key).interval)
    for key, bounds in report.bounds.items():
        yield from _ends("metric_bound", labels | {"metric": key}, bounds)
    if estimates := report.estimates:
        yield "estimated_predictions", labels, estimates.n or 0
        sources = {each: float(each == estimates.source) for each in (FROM_LABELS, FROM_REFERENCE)}
        yield from _each("estimated_from", labels, "source", sources)
    if report.pending:
        yield from _each("pending_confusion", labels, "cell", report.pending.cells)
    yield "design_effect", labels, report.dependence.design_effect if report.dependence else 1.0
    if traffic := report.traffic:
        rates = {"flagged": traffic.coverage_flagged, "unflagged": traffic.coverage_unflagged}
        known = {side: rate for side, rate in rates.items() if rate is not None}
        yield from _each("decision_coverage_ratio", labels, "decision", known)


def _of_delays(report: Report) -> Iterator[Series]:
    if report.delays is None:
        return
    for kind, delay in report.delays.kinds.items():
        quantiles = {"0.5": delay.median, "0.95": delay.p95}
        yield from _each("delay_seconds", {"outcome": kind}, "share", quantiles)
    yield "delays_changed", {}, float(report.delays.have_changed)


@cache
def _name_series(key: str) -> tuple[str, Labels]:
    """Return the series of a figure, with the labels that tell it apart there."""
    if key in _OWN_SERIES:
        return _OWN_SERIES[key], {}
    if key in DISTANCES:
        return "drift", {"metric": key}
    if (kind := figure_kind(key)) and kind.metric:
        return "estimate" if key.startswith(ESTIMATED) else "metric_diff", {"metric": kind.metric}
    return "metric", {"metric": key}


def _ends(name: str, labels: Labels, bounds: Bounds) -> list[Series]:
    return _each(name, labels, "side", {"low": bounds[0], "high": bounds[1]})


def _alert_groups(alerts: Sequence[Alert], names: Mapping[str, str]) -> list[Group]:
    def group(alert: Alert) -> Group:
        labels = {"rule": label_value(alert["rule"])} | segment_labels(alert, names)
        states = {state: float(state == alert["state"]) for state in STATES}
        return tuple(labels.items()), _each("alert", labels, "state", states)

    return list(map(group, sorted(alerts, key=lambda alert: alert["state"] != FIRING)))


def _class_groups(reports: Mapping[str, Report]) -> list[Group]:
    def of_class(name: Hashable) -> Iterator[Series]:
        for window, report in reports.items():
            labels = {"window": window, "class": label_value(name)}
            yield "class_rate", labels, _class_rates(report).get(str(name), math.nan)
            if one := (report.classes or {}).get(name):
                metrics = {key: one.figure(key).value for key in _OF_PARTS["binary"]}
                yield from _each("class_metric", labels, "metric", metrics)
                yield from _each("class_confusion", labels, "cell", one.confusion)
                estimates = {key: one.figure(ESTIMATED + key).value for key in metrics}
                yield from _each("class_estimate", labels, "metric", estimates)

    whole = reports[ALL_TIME]
    support = {name: count_positives(one) for name, one in (whole.classes or {}).items()}
    named = set(map(str, support))
    support |= {n: 0 for n in _class_rates(whole) if n not in named}
    return [
        (label_value(name), of_class(name)) for name in sorted(support, key=lambda n: -support[n])
    ]


def _feature_groups(view: View, reports: Mapping[str, Report]) -> list[Group]:
    series: dict[str, list[Series]] = {}
    for window, report in reports.items():
        section = view.features(report, details=False)
        for name, drift in section.features.items() if section else ():
            labels = {"window": window, "feature": label_value(name)}
            series.setdefault(name, []).append(("feature_psi", labels, drift.psi))
            series[name].append(("feature_psi_at_least", labels, drift.psi_at_least))
    return [(label_value(name), own) for name, own in series.items()]


def _class_rates(report: Report) -> dict[str, float]:
    return (report.traffic and report.traffic.class_rates) or {}


def _segment_groups(view: View, names: Mapping[str, str]) -> list[Group]:
    def of_segment(number: int, segment: Labels) -> Iterator[Series]:
        for window, segments in cells.items():
            if number in segments:
                report = view.outline(view.scopes[window], number, _OF_PARTS[view.board.task.name])
                yield from _of_cell({"window": window} | segment, report, "segment_")

    cells = {window: view.segments(scope) for window, scope in view.scopes.items()}
    groups: list[Group] = []
    for number, _ in sorted(cells[ALL_TIME].items(), key=lambda item: -item[1].traffic.n):
        labels = segment_labels(view.board.encoder.segments.describe(number).to_dict(), names)
        groups.append((tuple(labels.items()), of_segment(number, labels)))
    return groups


def _each(name: str, labels: Labels, label: str, values: Mapping[str, float]) -> list[Series]:
    return [(name, {**labels, label: key}, value) for key, value in values.items()]
