"""Alerts on a difference between two models, such as ``roc_auc_diff < 0``.

They follow the anytime interval of all time, which holds however often it is looked at.
"""

import math
from collections.abc import Hashable, Iterator, Mapping

from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.differences.inference import MetricDiff
from streameval.monitor.alerts.status import (
    FIRING,
    OK,
    WAITING,
    Alert,
    Breach,
    Identity,
    alert_of,
    identity_of,
)
from streameval.pipeline.board import Board
from streameval.pipeline.comparing import contrast_in
from streameval.pipeline.rules import Rule


class DifferenceAlarms:
    """One rule, in each of its segments."""

    def __init__(self, rule: Rule) -> None:
        self._rule, self.metric = rule, rule.metric
        self._alerts: dict[Identity, Alert] = {}

    def check(self, board: Board, now: int) -> Iterator[Alert]:
        """Look at the board, and give each alert that fires or resolves."""
        rule, earlier, self._alerts = self._rule, self._alerts, {}
        if 0 < len(rule.columns) < len(board.spec.by):
            board = board.pooled_by(rule.columns)
        for number, segment in self._cells(board):
            if (contrast := contrast_in(board, board.total, number)) is None:
                continue
            blank = self._alert(segment, WAITING, None)
            was = earlier.get(key := identity_of(blank), blank)
            diff = contrast.diff(rule.metric.removesuffix(DIFF))
            state = self._state(diff, was["state"])
            is_change = state != was["state"] and FIRING in (state, was["state"])
            breach = Breach(diff.value, contrast.sizes[1], None, board.total.whole.latest)
            alert = self._alert(segment, state, now, breach if state == FIRING else None)
            if state == was["state"]:
                alert |= {name: was[name] for name in ("since", "event_time")}
            self._alerts[key] = alert
            if is_change:
                yield self._alert(segment, state, now, breach)

    def report(self) -> list[Alert]:
        return list(self._alerts.values()) or [self._alert(self._rule.fixed_values, WAITING, None)]

    def dump(self) -> list[Alert]:
        return list(self._alerts.values())

    def restore(self, dump: list[Alert]) -> None:
        self._alerts = {identity_of(alert): alert for alert in dump}

    def _state(self, diff: MetricDiff, was: str) -> str:
        """It resolves only once the narrower interval of one look fails too, so it cannot flap."""
        interval = diff.interval if was == FIRING else diff.anytime_interval
        if all(map(self._rule.holds, interval)):
            return FIRING
        return WAITING if was == WAITING and math.isnan(interval[0]) else OK

    def _cells(self, board: Board) -> Iterator[tuple[int | None, Mapping[str, Hashable] | None]]:
        """With None for the values of the overflow."""
        rule, index = self._rule, board.encoder.segments
        if not rule.columns:
            yield None, {}
        for number in index.in_order(board.total.numbers) if rule.columns else ():
            if rule.where.covers(segment := index.values(number)):
                yield number, segment or None

    def _alert(
        self,
        segment: Mapping[str, Hashable] | None,
        state: str,
        since: int | None,
        breach: Breach | None = None,
    ) -> Alert:
        values = dict.fromkeys(self._rule.by) if segment is None else segment
        alert = alert_of(str(self._rule), values, state, since, breach)
        return alert | {"overflow": True} if segment is None else alert
