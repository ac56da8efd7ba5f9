"""Read the alerts that an earlier release stored."""

import io
from typing import Any

import numpy as np

from streameval.accumulators.state import Dump
from streameval.monitor.alerts.alarms import Status
from streameval.monitor.alerts.following import RuleAlarms
from streameval.monitor.alerts.spans import start_of_time
from streameval.monitor.alerts.status import FIRING, Alert, Breach, alert_of
from streameval.monitor.store.database import Database
from streameval.pipeline.events import Changes, Events
from streameval.pipeline.rules import Rule

_HELD = "outcomes/*"
_UNITS = 1 << 32  # of the sums of a run


def restore_rule(rule: RuleAlarms, entries: list[Any], latest: complex) -> None:
    """Give each alarm its state, and one span up to `latest` with the evidence that it had."""
    for key, saved in entries:
        alarm = rule.alarm(None if key is None else tuple(key))
        state, fired = saved["state"], saved["event_time"]
        run = saved["runs"][int(np.argmax(saved["wealth"]))]
        onset, count, parts, wholes = saved["breach"] if state == FIRING else run
        alarm.status, alarm.since = Status(state), saved["since"]
        alarm.needed, alarm.frontier = saved["missing"] + count, latest
        if state == FIRING:  # from now on, if it does not know its onset
            alarm.status = Status(state, latest, latest, Breach(event_time=fired))
        if onset is None or not wholes:
            continue
        onset = min(onset, fired) if state == FIRING else onset
        alarm.seed(start_of_time(onset), latest, count, parts / _UNITS, wholes / _UNITS)
        if state == FIRING:
            breach = Breach(rule.rule.measure.value_at(parts / wholes), count, onset, fired)
            alarm.status = Status(state, start_of_time(onset), start_of_time(fired), breach)


def held_changes(database: Database) -> list[Changes]:
    """Return the outcomes that were on their way to the alerts."""
    files = (io.BytesIO(database.get(name)) for name in database.names(_HELD))
    return [Changes(added=Events.of_records(np.load(file))) for file in files]


def drop_held(database: Database) -> None:
    database.drop(_HELD)


def firing_in(dump: Dump, restored: list[Alert]) -> list[Alert]:
    """Return the alerts that fired in a dump, with those among the `restored` ones."""
    firing = []
    for name, entries in dump["rules"].items():
        rule = Rule.parse(name)
        for entry in entries:
            if isinstance(entry, dict):  # on a difference
                firing.append(entry)
                continue
            key, alarm = entry
            values = dict(zip(rule.by, key or [None] * len(rule.by), strict=True))
            alert = alert_of(name, rule.fixed_values | values, alarm["state"], alarm["since"])
            firing.append(alert | {"overflow": True} if key is None else alert)
    # Only the history has the rule of a silent feed.
    latest = {each["rule"]: each for each in dump.get("history", ())}
    for feed, alarm in dump["feeds"].items():
        named = [each for rule, each in latest.items() if rule.startswith(f"no {feed} for ")]
        firing += named[-1:] if alarm["state"] == FIRING else []
    return [alert for alert in firing + restored if alert["state"] == FIRING]
