"""What is said of an alert: in the report, and when it changes."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.checks import SECOND
from streameval.errors import InputError, listed, quoted
from streameval.pipeline.rules import Rule
from streameval.reports.report import iso_time
from streameval.reports.sections.explanation import cause_sentence
from streameval.reports.sections.features import column_of, moved_sentence
from streameval.reports.tables import number
from streameval.reports.text import printable
from streameval.reports.withholding import Figures, figures_of, why_withheld

STATES = OK, FIRING, WAITING = "ok", "firing", "waiting"
URGENCY = FIRING, WAITING, OK

Alert = dict[str, Any]
"""`rule`, `segment`, `state`, `since`, the fields of `Breach`, and any `overflow` or `causes`."""

Identity = tuple[object, ...]


class Breach(NamedTuple):
    """The metric over the `n` outcomes since the `onset`. Times are those of predictions."""

    value: float | None = None
    n: int | None = None
    onset: int | None = None
    event_time: int | None = None  # of the outcome that changed the alert


def alert_of(
    rule: str,
    segment: Mapping[str, Hashable] | None,
    state: str,
    since: int | None,
    breach: Breach | None = None,
) -> Alert:
    """Times are in microseconds."""
    value, n, onset, event_time = breach or Breach()
    return {
        "rule": rule,
        "segment": dict(segment) if segment else None,
        "state": state,
        "since": spelled_since(since),
        "value": value,
        "n": n,
        "onset": iso_time(onset),
        "event_time": iso_time(event_time),
    }


def spelled_since(since: int | None) -> str | None:
    return iso_time(since and since - since % SECOND)


def identity_of(alert: Alert) -> Identity:
    """Return what tells an alert from the others, whatever its state."""
    return alert["rule"], "overflow" in alert, *(alert["segment"] or {}).items()


def unless_withheld(alert: Alert, kinds: Collection[str]) -> Alert:
    """The alert, or if those kinds of caution withhold its figure, one that waits and says why.

    A rule on a sum over samples allows for uneven delays by itself.
    """
    if not kinds or alert["state"] == FIRING:
        return alert
    try:
        metric = Rule.parse(alert["rule"]).metric
    except InputError:  # it is about a feed
        return alert
    figures, passed = figures_of(metric), {"segments", "unassumed"}
    if not (figures & Figures.DIFFS or metric in ("roc_auc", "gini")):
        passed.add("uneven")
    reason = why_withheld((kind for kind in kinds if kind not in passed), figures)
    return alert if reason is None else alert | {"state": WAITING, "reason": reason}


def view_query(alert: Alert) -> str:
    """The query, with its "?", of the dashboard's view of an alert. A silent feed has none.

    >>> view_query(alert_of("recall < 0.8 for cat by os", {"os": "iOS 18"}, FIRING, 0))
    '?metric=recall&limit=0.8&class=cat&where=os%3DiOS%2018'
    """
    try:
        rule = Rule.parse(alert["rule"])
    except InputError:
        return ""
    segment = {} if alert.get("overflow") else alert["segment"] or {}
    limit = repr(rule.limit).removesuffix(".0")
    fields = [
        *([] if column_of(rule.metric) else [("metric", rule.metric), ("limit", limit)]),
        ("onset", alert["onset"]),
        ("class", rule.subject),
        ("where", "(overflow)" if alert.get("overflow") else None),
        *(("where", f"{column}={canonical_text(value)}") for column, value in segment.items()),
    ]
    given = [(name, value) for name, value in fields if value is not None]
    return f"?{urlencode(given, errors='backslashreplace', quote_via=quote)}"


def sentence(alert: Alert) -> str:
    """One line for a log or a chat.

    >>> sentence(alert_of("recall < 0.8 by os", {"os": "iOS"}, FIRING, 0))
    "Firing since 1970-01-01T00:00:00Z: recall < 0.8 by os (os='iOS')"
    """
    values = ", ".join(f"{name}={quoted(v)}" for name, v in (alert["segment"] or {}).items())
    # Chat services take <...> for a link or a mention.
    place = "the overflow segment" if alert.get("overflow") else values.replace("<", r"\x3c")
    if features := alert.get("features") if alert["rule"].startswith("psi(*)") else None:
        place = ", ".join(filter(None, [place, f"in {listed(features, 3)}".replace("<", r"\x3c")]))
    verb = "Firing since" if alert["state"] == FIRING else "Resolved at"
    return printable(f"{verb} {alert['since']}: {alert['rule']}{place and f' ({place})'}")


def counted(alert: Alert) -> str:
    """Say what an alert's value is over."""
    return f"{alert['n']:,} {'predictions' if alert['rule'].startswith('psi') else 'outcomes'}"


def extent(alert: Alert) -> str:
    """How bad a breach is, in words, if that is known.

    >>> extent(alert_of("recall < 0.8", None, FIRING, 9, Breach(0.25, 40, 0)))
    'It is 0.2500 over 40 outcomes from 1970-01-01T00:00:00Z.'
    """
    if alert["value"] is None:
        return ""
    tense, value = "is" if alert["state"] == FIRING else "was", number(alert["value"])
    if alert["onset"] is None:  # a difference, which is of all time
        return f"It is {value} over {alert['n']:,} outcomes."
    told = f"It {tense} {value} over {counted(alert)} from {alert['onset']}."
    if moved := alert.get("moved"):
        told += printable(f" Most of all, {moved_sentence(moved)}.")
    if causes := alert.get("causes") if alert["state"] == FIRING else None:
        told += printable(f" Causes: {'; '.join(map(cause_sentence, causes))}.")
    return told
