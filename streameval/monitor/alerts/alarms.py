"""The state of one rule in each of its segments."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.columns import groups
from streameval.accumulators.state import Dump
from streameval.evaluators.segment_keys import OVERFLOW, Codes, Key, SegmentIndex, key_rank
from streameval.metrics.outcomes import Samples, ranks
from streameval.monitor.alerts.detector import Detector, Run
from streameval.monitor.alerts.rules import AlertRule
from streameval.monitor.alerts.status import FIRING, OK, WAITING, Alert, Breach, alert_of

# A rule waits until a metric at its limit would have shown this many outcomes of the rarer kind.
_RARE_OUTCOMES = 10


class Alarm:
    """One rule in one segment.

    One detector looks for a breach. Once it fires, its mirror image starts afresh and looks for a
    recovery. So the length of an outage does not delay the all-clear, and a false all-clear is as
    rare as a false alarm, which rules out flapping.

    Attributes
    ----------
    event_time
        Of the outcome that last fired or resolved it.
    """

    state: str
    since: int | None
    event_time: int | None = None
    _detector: Detector

    def __init__(self, rule: AlertRule, budget: float) -> None:
        self._limit = rule.measure.mean_at(rule.test.limit)
        self._value_at = rule.measure.value_at
        self._is_floor, self._budget = rule.is_floor, budget
        self._breach = Run()  # the latest
        self._missing = math.ceil(round(_RARE_OUTCOMES / min(self._limit, 1 - self._limit), 6))
        self.spare: Floats = np.empty(0)  # see `ranks`
        self._enter(WAITING, None)

    @property
    def breach(self) -> Breach:
        """The one that goes on, or the last one up to the likely start of its recovery."""
        run, time = self._breach, self.event_time
        if run.start is None or time is None:
            return Breach(event_time=time)
        # Labels may come in another order than their predictions.
        return Breach(self._value_at(run.mean), run.n, min(run.start, time), time)

    def take(self, parts: Floats, wholes: Floats, times: Ints, dates: Ints) -> Iterator[int]:
        """Stop at each outcome that fires or resolves the alert, and yield its position.

        `times` is when each became known, and `dates` when its prediction was made.
        """
        start = 0
        while start < len(parts):
            stop = start + self._missing if self.state == WAITING else len(parts)
            alarm = self._detector.first_alarm(
                parts[start:stop], wholes[start:stop], dates[start:stop]
            )
            if self.state == FIRING and self._breach.n:
                rows = slice(start, stop if alarm is None else start + alarm + 1)
                self._breach = self._breach.followed_by(
                    Run.of(parts[rows], wholes[rows], dates[rows])
                )
            if alarm is not None:
                run, self.event_time = self._detector.run, int(dates[start + alarm])
                self._breach = self._breach.without(run) if self.state == FIRING else run
                self._enter(OK if self.state == FIRING else FIRING, int(times[start + alarm]))
                yield start + alarm
                stop = start + alarm + 1
            elif self.state == WAITING:
                self._missing = max(stop - len(parts), 0)
                if not self._missing:
                    self.state, self.since = OK, int(times[stop - 1])
            start = stop

    def dump(self) -> Dump:
        return {
            "state": self.state,
            "since": self.since,
            "missing": self._missing if self.state == WAITING else 0,
            "wealth": self._detector.dump(),
            "spare": self.spare.tolist(),
            "runs": list(map(list, self._detector.runs)),
            "breach": list(self._breach),
            "event_time": self.event_time,
        }

    def restore(self, dump: Dump) -> None:
        self._enter(dump["state"], dump["since"])
        self._missing, self.spare = dump["missing"], np.array(dump["spare"], float)
        self._detector.restore(dump["wealth"])
        self._detector.runs = [Run(*run) for run in dump["runs"]]
        self._breach, self.event_time = Run(*dump["breach"]), dump["event_time"]

    def _enter(self, state: str, since: int | None) -> None:
        self.state, self.since = state, since
        falling = self._is_floor != (state == FIRING)
        self._detector = Detector(self._limit, self._budget, falling=falling)


class RuleAlarms:
    """A rule's alarms, by the values of its `by` columns. The overflow has the key None."""

    def __init__(self, rule: AlertRule, budget: float) -> None:
        self._rule, self._name, self._budget = rule, str(rule), budget
        self._fixed, self.metric = rule.test.fixed_values, rule.test.metric
        self._alarms: dict[Key | None, Alarm] = {}
        if not rule.test.by:
            self._alarms[()] = Alarm(rule, budget)

    @property
    def needs_labels(self) -> bool:
        return self._rule.measure.needs_labels

    def take(
        self,
        samples: Samples,
        times: Ints,
        dates: Ints,
        segments: Codes | None,
        index: SegmentIndex,
    ) -> Iterator[tuple[int, Alert]]:
        """Each change, with the row that brought it."""
        if self._rule.test.subject is not None:
            samples = samples.against_rest(self._rule.test.subject)
        batch, measure = samples.batch, self._rule.measure
        shares = measure.shares and measure.shares(samples)
        for key, rows in self._split(len(batch), segments, index):
            if (alarm := self._alarms.get(key)) is None:
                alarm = self._alarms[key] = Alarm(self._rule, self._budget)
            if shares:
                parts, wholes = shares[0][rows], shares[1][rows]
            elif batch.dense is None:
                continue
            else:
                (parts, wholes), alarm.spare = ranks(
                    batch.truths[rows], batch.dense[rows], alarm.spare
                )
            relevant = wholes > 0
            rows = rows[relevant]
            for place in alarm.take(parts[relevant], wholes[relevant], times[rows], dates[rows]):
                yield int(rows[place]), self._alert(key, is_change=True)

    def report(self) -> list[Alert]:
        no_segment_yet = [alert_of(self._name, self._fixed, WAITING, None)]
        return [self._alert(key) for key in self._keys()] or no_segment_yet

    def dump(self) -> list[Any]:
        return [[key and list(key), self._alarms[key].dump()] for key in self._keys()]

    def restore(self, dump: list[Any]) -> None:
        for key, saved in dump:
            alarm = Alarm(self._rule, self._budget)
            alarm.restore(saved)
            self._alarms[None if key is None else tuple(key)] = alarm

    def _keys(self) -> list[Key | None]:
        keys: list[Key | None] = [*sorted((k for k in self._alarms if k is not None), key=key_rank)]
        return keys + [None] * (None in self._alarms)

    def _split(
        self, size: int, segments: Codes | None, index: SegmentIndex
    ) -> Iterator[tuple[Key | None, NDArray[np.intp]]]:
        """The rows of each alarm, in their own order."""
        rows = np.arange(size)
        if not (self._rule.test.where or self._rule.test.by):
            yield (), rows
            return
        if segments is None:  # they are from before there were segments
            return
        homes: dict[Key | None, int] = {}
        places = np.full(len(index.keys) + 1, -1)  # the overflow's number indexes the last
        for number in np.unique(segments).tolist():
            segment = index.values(number)
            if self._rule.test.where.covers(segment):
                own = None if number == OVERFLOW else tuple(map(segment.get, self._rule.test.by))
                places[number] = homes.setdefault(own, len(homes))
        in_order = list(homes)
        for place, some in groups(places[segments]):
            if place >= 0:
                yield in_order[place], rows[some]

    def _alert(self, key: Key | None, *, is_change: bool = False) -> Alert:
        alarm, by = self._alarms[key], self._rule.test.by
        values = dict.fromkeys(by) if key is None else dict(zip(by, key, strict=True))
        breach = alarm.breach if is_change or alarm.state == FIRING else None
        alert = alert_of(self._name, self._fixed | values, alarm.state, alarm.since, breach)
        return alert | {"overflow": True} if key is None else alert
