"""Read the alerts that an earlier release stored."""

from streameval.accumulators.state import Dump
from streameval.monitor.alerts.status import FIRING, Alert, alert_of
from streameval.pipeline.rules import Rule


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
    latest = {each["rule"]: each for each in dump["history"] if each["rule"] not in dump["rules"]}
    for feed, alarm in dump["feeds"].items():
        named = [each for rule, each in latest.items() if rule.startswith(f"no {feed} for ")]
        firing += named[-1:] if alarm["state"] == FIRING else []
    return [alert for alert in firing + restored if alert["state"] == FIRING]
