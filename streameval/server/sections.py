"""The sections that only a monitor has."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import tzinfo

from streameval.errors import listed
from streameval.metrics.names import ESTIMATED
from streameval.monitor.alerts.status import FIRING, URGENCY, Alert, counted, view_query
from streameval.pipeline.spec import Feed
from streameval.reports.page.cells import Shown, clock_text, labelled, shown_in
from streameval.reports.plots.chart import metric_title
from streameval.reports.report import Report
from streameval.reports.sections.monitor import alert_segment
from streameval.reports.tables import HEADLINES, Data, backlog, number
from streameval.reports.text import printable

MAX_ALERTS = 200


def alerts_section(alerts: Sequence[Alert], history: Sequence[Alert], zone: tzinfo) -> Data:
    counts = Counter(alert["state"] for alert in alerts)
    note = ", ".join(f"{counts[state]:,} {state}" for state in URGENCY if counts[state]) + "."
    if len(alerts) > MAX_ALERTS:
        note += f" These are the first {MAX_ALERTS}."
    urgent = sorted(alerts, key=lambda alert: URGENCY.index(alert["state"]))
    latest = history[::-1][:MAX_ALERTS]
    return {
        "id": "alerts",
        "kind": "alerts",
        "title": "Alerts",
        "note": f"{note} Choose one to see its metric over time.",
        "rows": [_alert_row(alert, zone) for alert in urgent[:MAX_ALERTS]],
        "history": [_alert_row(alert, zone) for alert in latest],
        "history_title": f"History: the latest {len(latest):,} of {len(history):,} changes",
    }


def _alert_row(alert: Alert, zone: tzinfo) -> Data:
    value = alert["value"]
    return {
        "state": alert["state"],
        "rule": printable(alert["rule"]),
        "features": printable(listed(alert["features"], 3)) if "features" in alert else "",
        "href": view_query(alert),
        "reveals": "features" if "features" in alert else "periods",
        "segment": printable(alert_segment(alert)),
        "value": "" if value is None else (number(value), f"over {counted(alert)}"),
        "onset": clock_text(alert["onset"], zone),
        "since": clock_text(alert["since"], zone),
    }


def any_firing(alerts: Sequence[Alert]) -> bool:
    return any(alert["state"] == FIRING for alert in alerts)


def sources_section(sources: Mapping[Feed, Data]) -> Data:
    rows = [
        {
            "state": source["state"],
            "cells": list(
                map(printable, [feed, source["name"], backlog(source), source["detail"] or ""])
            ),
        }
        for feed, source in sources.items()
    ]
    return {"id": "sources", "kind": "sources", "title": "Sources", "note": "", "rows": rows}


def windows_section(
    reports: Mapping[str, Report], headings: Mapping[str, str], chosen: str
) -> Data:
    keys = HEADLINES[reports[chosen].task]
    rows: list[Data] = [
        {
            "window": window,
            "name": headings[window],
            "size": (f"{report.n:,}", labelled(report)),
            "cells": [shown_in(report, key) for key in keys],
            "estimates": [_estimate_in(report, key) for key in keys],
        }
        for window, report in reports.items()
    ]
    sentences = {
        "Choose one to see its curves and segments.": len(rows) > 1,
        "A value after ~ is an estimate for all of a window's predictions.": any(
            any(row["estimates"]) for row in rows
        ),
    }
    return {
        "id": "windows",
        "kind": "windows",
        "title": "Windows",
        "note": " ".join(sentence for sentence, applies in sentences.items() if applies),
        "chosen": chosen,
        "titles": list(map(metric_title, keys)),
        "rows": rows,
    }


def _estimate_in(report: Report, key: str) -> Shown | None:
    if math.isnan(report.figure(ESTIMATED + key).value):
        return None
    return shown_in(report, ESTIMATED + key)
