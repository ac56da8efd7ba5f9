"""Alerts on ``psi``, ``psi(COL)`` and ``psi(*)``, which need no labels."""

import math
import time as clocks
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.columns import groups
from streameval.accumulators.features import ALL_FEATURES, UNKNOWN
from streameval.accumulators.state import Dump
from streameval.evaluators.filters import Filter
from streameval.evaluators.reference import ENOUGH_SCORES, POSITIVE
from streameval.monitor.alerts.doubts import REST
from streameval.monitor.alerts.shifts import BLOCK, ColumnRows, Shift
from streameval.monitor.alerts.status import FIRING, OK, WAITING, Alert, Breach, alert_of
from streameval.monitor.state import MonitorState
from streameval.monitor.store.database import Database
from streameval.pipeline.board.eras import by_era
from streameval.pipeline.events import NO_SEGMENT, Events, concatenated
from streameval.pipeline.feature_drift import Drift, Scrutiny
from streameval.pipeline.features.norms import Norm
from streameval.pipeline.rules import Rule
from streameval.reports.sections.features import column_of

_STORED = "alerts_drift"

SegmentTexts = tuple[str, ...]
"""A segment's canonical text in each of a rule's columns."""


@dataclass
class DriftAlarm:
    """One rule in one segment. It fires while any of its columns is in breach.

    Attributes
    ----------
    shifts
        For each column that has a norm, the first place to count and its shift.
    stored
        The dumps of shifts whose norms have yet to be found again.
    next_try
        For each column without a norm, the place from which it may have one.
    reason
        Why it waits, while no column has a norm.
    """

    rule: Rule
    alert: Alert
    where: Filter
    arrived: list[Events] = field(default_factory=list)
    rows: int = 0  # since the last whole block
    shifts: dict[str, tuple[int, Shift]] = field(default_factory=dict)
    stored: Dump = field(default_factory=dict)
    next_try: dict[str, float] = field(default_factory=dict)
    reason: str = "no prediction has had what it is about"

    def dump_shifts(self) -> Dump:
        return self.stored | {name: shift.dump() for name, (_, shift) in self.shifts.items()}


class DriftAlerts:
    """Predictions are noted as they come, and are counted once an alarm has a block of them."""

    def __init__(
        self,
        rules: Sequence[Rule],
        budget: float,
        state: MonitorState,
        catch_up: Callable[[], None],
    ) -> None:
        self._rules = {str(rule): rule for rule in rules}
        self._budget, self._state, self._catch_up = budget, state, catch_up
        self._alarms: dict[tuple[str, SegmentTexts], DriftAlarm] = {}
        self._drift: Drift | None = None  # of the board as it is during one look
        self._changes: list[tuple[int, Alert]] = []
        self.is_saved, self._rests_until = True, 0.0

    def take(self, predicted: Events) -> None:
        for alarm, events in self._sorted(predicted):
            alarm.arrived.append(events)
            alarm.rows += len(events)
            self.is_saved = False

    def withdraw(self, events: Events, now: int) -> None:
        """Take out predictions. The norms are found again, since they may have had some."""
        for alarm in self._alarms.values():
            self._count(alarm, now)
            alarm.stored, alarm.shifts, alarm.next_try = alarm.dump_shifts(), {}, {}
        self._drift = None
        for alarm, own in self._sorted(events):
            for _, shift, rows in self._columns(alarm, own):
                shift.remove(rows)
            if alarm.alert["state"] == FIRING and not self._in_breach(alarm):
                self._change(alarm, OK, now, 0, Breach())
            self.is_saved, self._rests_until = False, 0.0

    def look(self, now: int, *, is_all: bool = False) -> list[Alert]:
        """Return the alerts that fire or resolve. With `is_all`, part blocks are counted too."""
        for alarm in self._alarms.values():
            if is_all or alarm.rows >= BLOCK:
                self._count(alarm, now)
        changes, self._changes, self._drift = self._changes, [], None
        if changes:
            self._rests_until = 0.0
        return [alert for _, alert in sorted(changes, key=lambda change: change[0])]

    def alerts(self) -> list[Alert]:
        found = []
        for name, rule in self._rules.items():
            own = [alarm.alert for (text, _), alarm in self._alarms.items() if text == name]
            found += own or [alert_of(name, rule.fixed_values, WAITING, None)]
        return found

    def wants_saving(self, *, now: bool) -> bool:
        """Unless it is for `now` or an alert has changed, saving gets a small share of the time."""
        return not self.is_saved and (now or clocks.monotonic() >= self._rests_until)

    def save(self, database: Database) -> None:
        start = clocks.monotonic()
        alarms = [
            [*key, alarm.alert, alarm.rows, alarm.dump_shifts()]
            for key, alarm in self._alarms.items()
        ]
        database.put_json(_STORED, {"alarms": alarms})
        self.is_saved = True
        self._rests_until = start + max(REST * (clocks.monotonic() - start), 1)

    def restore(self, database: Database) -> None:
        if not database.names(_STORED):
            return
        self.is_saved = False  # so that what no rule wants any more is dropped
        for name, texts, alert, rows, shifts in database.get_json(_STORED)["alarms"]:
            if rule := self._rules.get(name):
                where = Filter.of_values(zip(rule.columns, texts, strict=True))
                alarm = DriftAlarm(rule, alert, where, rows=rows, stored=shifts)
                self._alarms[name, tuple(texts)] = alarm

    def _sorted(self, events: Events) -> Iterator[tuple[DriftAlarm, Events]]:
        """Yield each alarm with its predictions. The overflow has no norm, and so no alarm."""
        if not (self._rules and len(events)):
            return
        board = self._state.board
        events = concatenated([part for part, _ in by_era(events, board.eras)])
        for rule in self._rules.values():
            if not rule.columns:
                yield self._alarm(rule, {}), events
            elif events.segments is not None:
                for number, rows in groups(events.segments):
                    values = board.encoder.segments.values(number) if number != NO_SEGMENT else {}
                    if values and rule.where.covers(values):
                        yield self._alarm(rule, {c: values[c] for c in rule.columns}), events[rows]

    def _alarm(self, rule: Rule, values: dict[str, Any]) -> DriftAlarm:
        key = str(rule), tuple(map(canonical_text, values.values()))
        if key not in self._alarms:
            where = Filter.of_values(zip(values, key[1], strict=True))
            self._alarms[key] = DriftAlarm(rule, alert_of(key[0], values, WAITING, None), where)
        return self._alarms[key]

    def _count(self, alarm: DriftAlarm, now: int) -> None:
        if not alarm.arrived:
            return
        events, alarm.arrived = concatenated(alarm.arrived), []
        assert events.places is not None
        if (np.diff(events.places) < 0).any():  # a segment pooled from several
            events = events[events.places.argsort()]
        alarm.rows %= BLOCK
        columns = list(self._columns(alarm, events))
        in_breach = set(self._in_breach(alarm))
        changes = [(*change, name) for name, shift, rows in columns for change in shift.add(rows)]
        for place, is_breach, extent, name in sorted(changes, key=lambda c: (c[0], not c[1])):
            in_breach = in_breach | {name} if is_breach else in_breach - {name}
            if bool(in_breach) != (alarm.alert["state"] == FIRING):
                self._change(alarm, FIRING if is_breach else OK, now, place, extent, name)
        if in_breach:
            self._describe(alarm)
        elif alarm.alert["state"] == FIRING:  # its norm has changed
            self._change(alarm, OK, now, 0, Breach())
        elif columns and alarm.alert["state"] == WAITING:
            alarm.alert = alert_of(str(alarm.rule), alarm.alert["segment"], OK, now)
        elif alarm.alert["state"] == WAITING:
            alarm.alert = alarm.alert | {"reason": alarm.reason}

    def _in_breach(self, alarm: DriftAlarm) -> list[str]:
        return [name for name, (_, shift) in alarm.shifts.items() if shift.is_breach]

    def _change(
        self,
        alarm: DriftAlarm,
        state: str,
        now: int,
        place: int,
        extent: Breach,
        column: str | None = None,
    ) -> None:
        rule, segment = str(alarm.rule), alarm.alert["segment"]
        change = alert_of(rule, segment, state, now, extent)
        if column is not None and column_of(alarm.rule.metric):
            change["features"] = [column]
            if state == FIRING:
                stop = None if extent.event_time is None else extent.event_time + 1
                asked = Scrutiny(start=extent.onset, stop=stop, where=alarm.where)
                change["moved"] = self._read().moved(column, asked)
        alarm.alert = change if state == FIRING else alert_of(rule, segment, state, now)
        self._changes.append((place, change))

    def _describe(self, alarm: DriftAlarm) -> None:
        """Bring a firing alert up to date, by the column that has been in breach the longest."""
        extents = {name: alarm.shifts[name][1].breach(None) for name in self._in_breach(alarm)}
        names = sorted(extents, key=lambda name: (extents[name].onset, -(extents[name].value or 0)))
        latest = alert_of("", None, FIRING, None, extents[names[0]])
        alarm.alert = alarm.alert | {key: latest[key] for key in ("value", "n", "onset")}
        if column_of(alarm.rule.metric):
            if not set(alarm.alert["features"]) <= set(names):
                alarm.alert["moved"] = None
            alarm.alert["features"] = names

    def _columns(
        self, alarm: DriftAlarm, events: Events
    ) -> Iterator[tuple[str, Shift, ColumnRows]]:
        """Yield each column that has a norm, with its shift and the rows that count for it."""
        assert events.places is not None
        weights = np.ones(len(events)) if events.weights is None else events.weights
        columns = self._values(alarm.rule, events)
        for name, values in columns.items():
            if name not in alarm.shifts:
                self._find_norm(alarm, name, len(columns))
            if name in alarm.shifts:
                first_place, shift = alarm.shifts[name]
                is_known = values != UNKNOWN if values.dtype.kind == "u" else ~np.isnan(values)
                kept = is_known & (weights > 0) & (events.places >= first_place)
                rows = ColumnRows(values, weights, events.dates, events.places)
                if kept.any():
                    yield name, shift, rows if kept.all() else ColumnRows(*(r[kept] for r in rows))

    def _values(self, rule: Rule, events: Events) -> dict[str, NDArray[Any]]:
        """Return the codes of the rule's features, or else the scores of its classes."""
        board = self._state.board
        if (column := column_of(rule.metric)) is not None:
            index = board.encoder.features
            if events.features is None or events.places is None:
                return {}
            by_column = np.ascontiguousarray(index.completed(events.features, events.places).T)
            watched = index.watched.items()
            return {name: by_column[at] for name, at in watched if column in (name, ALL_FEATURES)}
        names = [POSITIVE] if board.task.name == "binary" else list(map(str, board.encoder.classes))
        if events.scores is None:
            return {}
        scores = sparse.as_dense(events.scores, len(names)).reshape(len(events), -1)
        by_class = zip(names, scores.T, strict=False)
        return {name: own for name, own in by_class if rule.subject in (None, name)}

    def _find_norm(self, alarm: DriftAlarm, name: str, columns: int) -> None:
        board = self._state.board
        if board.next_place < alarm.next_try.get(name, 0):
            return
        first_place = 0
        norm: Norm | str = alarm.reason
        if column_of(alarm.rule.metric) is None:
            norm = self._norm_of_scores(alarm, name)
        elif found := self._read().norm(name, Scrutiny(where=alarm.where)):
            first_place, norm = found[0].stop_place, found[1]
        if isinstance(norm, str):
            alarm.reason = norm
            alarm.next_try[name] = first_place if board.next_place < first_place else math.inf
            return
        shift = Shift(norm, alarm.rule.limit, math.log(max(self._budget / BLOCK, 20) * columns))
        if name in alarm.stored:
            shift.restore(alarm.stored.pop(name))
        alarm.shifts[name] = first_place, shift

    def _norm_of_scores(self, alarm: DriftAlarm, name: str) -> Norm | str:
        reference, columns = self._state.board.spec.loaded_reference, alarm.rule.columns
        assert reference is not None
        classes = reference.whole
        if columns:
            classes = reference.own(columns, tuple(alarm.alert["segment"].values()))
        is_few = name not in classes or classes[name].scores.count < ENOUGH_SCORES
        if is_few or "reference_part" in reference.cautions:
            return "the reference has too few scores of these predictions' kind"
        return Norm.of_scores(classes[name].distribution)

    def _read(self) -> Drift:
        if self._drift is None:
            self._catch_up()
            self._drift = Drift(self._state.board)
        return self._drift
