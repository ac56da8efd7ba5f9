"""What only a monitor reports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from streameval.errors import quoted
from streameval.reports.sections.base import Section
from streameval.reports.sections.explanation import cause_sentence
from streameval.reports.sections.places import SegmentSection
from streameval.reports.tables import Data, Table, TextBlock, amount, number


class Gaps(TypedDict):
    """How many times some input may have been lost, and the latest places in words."""

    count: int
    latest: list[str]


@dataclass
class MonitorSection(Section):
    """Alerts, sources and changes of settings are as a monitor stores and delivers them."""

    alerts: list[Data] | None = None
    alert_history: list[Data] | None = None
    sources: Mapping[str, Data] | None = None
    changes: list[Data] | None = None
    gaps: Gaps | None = None

    def blocks(self) -> Iterator[TextBlock]:
        if self.alerts:
            yield alerts_table(self.alerts)
        if lines := list(map(_causes_line, (a for a in self.alerts or () if a.get("causes")))):
            yield lines
        if self.changes:
            rows = [
                [change["time"], change["setting"], quoted(change["from"]), quoted(change["to"])]
                for change in self.changes
            ]
            yield Table(["changed", "setting", "from", "to"], rows, "<<<<")


def alert_segment(alert: Data) -> str:
    return SegmentSection.of(alert).name if alert["segment"] else ""


def _causes_line(alert: Data) -> str:
    place = f" ({alert_segment(alert)})" if alert["segment"] else ""
    return f"Causes of {alert['rule']}{place}: {'; '.join(map(cause_sentence, alert['causes']))}."


def alerts_table(alerts: Sequence[Data]) -> Table:
    rows = [[a["rule"], alert_segment(a), a["state"], a["since"] or ""] for a in alerts]
    header = ["alert", "segment", "state", "since"]
    if all(alert["n"] is None for alert in alerts):
        return Table(header, rows, "<<<<")
    for row, alert in zip(rows, alerts, strict=True):
        extent = ["", ""] if alert["n"] is None else [number(alert["value"]), amount(alert["n"])]
        row += [alert["onset"] or "", *extent]
    return Table([*header, "onset", "value", "n"], rows, "<<<<<>>")
