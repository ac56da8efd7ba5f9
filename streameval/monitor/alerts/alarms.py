"""One rule in one segment: its sums, and the changes of state that they call for.

An alarm fires on strong evidence that the predictions since some onset are past the limit. It
resolves on equally strong evidence that those since some later time are back on the good side, up
to the latest that has an outcome. So the length of an outage does not delay the all-clear, and no
label from before the onset has a say in it.
"""

import math
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.state import Dump
from streameval.monitor.alerts.evidence import Wealth, log_growth
from streameval.monitor.alerts.lateness import Expectation, SpanReading
from streameval.monitor.alerts.rules import AlertRule
from streameval.monitor.alerts.spans import EARLIEST, LATEST, SUMS, Excesses, SpanSums, in_order
from streameval.monitor.alerts.status import FIRING, OK, WAITING, Breach
from streameval.monitor.alerts.weights import Heaviest

# A rule waits until a metric at its limit would have shown this many outcomes of the rarer kind.
_RARE_OUTCOMES = 10
_SUSPICIOUS = 10.0  # the wealth at which the latest predictions look too bad for an all-clear


class Tabled(Protocol):
    """A part of an alarm that is never changed, only replaced."""

    def table(self) -> Floats: ...


class Status(NamedTuple):
    """An alarm's state, and where among the predictions it was entered.

    Attributes
    ----------
    start, end
        The keys of the first and the last prediction of the evidence for it.
    breach
        The one that goes on, or the last one up to the likely start of its recovery.
    """

    state: str = WAITING
    start: complex = EARLIEST
    end: complex = EARLIEST
    breach: Breach = Breach()


class Finding(NamedTuple):
    """What a look would do.

    Attributes
    ----------
    status, unchanged
        With the changes, and without.
    changes
        Each time that the alarm fires or resolves.
    cuts
        The keys at which evidence starts or ends, where spans must not be merged.
    is_close
        Whether the alarm would change if its outcomes were independent.
    """

    status: Status
    unchanged: Status
    changes: list[Status]
    cuts: list[complex]
    frontier: complex
    is_close: bool
    outcomes: float


class Alarm:
    """Outcomes are added in any order, and change the state only through `find` and `accept`.

    Attributes
    ----------
    effect
        The design effect, as it was last measured.
    touched
        The earliest key whose sums have changed since the last look.
    frontier
        The latest key that had an outcome at the last look.
    """

    def __init__(self, rule: AlertRule, budget: float, groups: int) -> None:
        self.rule, self.budget = rule, budget
        self.spans, self.heaviest = SpanSums.empty(groups), Heaviest()
        self.status = Status()
        self.since: int | None = None
        self.needed = math.ceil(round(_RARE_OUTCOMES / min(rule.room, 1 - rule.room), 6))
        self.effect = 1.0
        self.touched, self.frontier = LATEST, EARLIEST
        self.is_corrected = False  # whether outcomes of its breach have been taken out

    def add(self, rows: Excesses) -> None:
        self.spans = self.spans.plus(rows, [self.status.start])
        self.heaviest.add(rows)
        self.touch(rows.keys[0])

    def remove(self, rows: Excesses) -> None:
        self.spans = self.spans.minus(rows)
        self.heaviest.remove(rows)
        self.touch(rows.keys[0])
        self.note_correction(rows.keys[-1])

    def touch(self, key: complex) -> None:
        self.touched = min(self.touched, complex(key), key=in_order)

    def note_correction(self, key: complex) -> None:
        if self.status.state == FIRING and in_order(key) >= in_order(self.status.start):
            self.is_corrected = True

    def find(self, expectation: Expectation | None, *, assumes: bool) -> Finding:
        """Work out what the sums call for, and change nothing."""
        spans, heaviest = self.summed()
        reading = SpanReading(spans, expectation and expectation(spans), assumes=assumes)
        return _Scan(self, reading, heaviest).finding()

    def accept(self, finding: Finding, now: int) -> None:
        if finding.changes or finding.status.state != self.status.state:
            self.since, self.is_corrected = now, False
        self.status, self.frontier, self.touched = finding.status, finding.frontier, LATEST

    def thin(self, room: int, cuts: list[complex]) -> None:
        self.spans = self.spans.thinned(room // 2, [*cuts, self.status.start])

    def summed(self) -> tuple[SpanSums, Heaviest]:
        """Return the sums and the weights of all outcomes."""
        return self.spans, self.heaviest

    def exact_value(self, start: complex, end: complex) -> float | None:
        """Return the metric between two keys, if it is known better than from the sums."""
        return None

    def restart(self, groups: int, latest: complex) -> None:
        """Drop the sums, but for those of a breach that goes on, which reaches up to `latest`."""
        self.spans, self.heaviest = SpanSums.empty(groups), Heaviest()
        value, count, _, _ = self.status.breach
        if self.status.state == FIRING and value is not None and count:
            mean = self.rule.measure.mean_at(value)
            self.seed(self.status.start, latest, count, count * mean, count)

    def seed(self, first: complex, last: complex, count: int, parts: float, wholes: float) -> None:
        """Make the first span from plain sums, as if of outcomes that are yes or no."""
        room, sums = self.rule.room, np.zeros((len(self.spans.sums), 1))
        bad = wholes - parts if self.rule.is_floor else parts
        worse, better = bad * (1 - room), (wholes - bad) * room
        sums[: 1 + len(SUMS), 0] = count, wholes, worse, worse * (1 - room), better, better * room
        self.spans = SpanSums(np.array([first]), np.array([max(first, last, key=in_order)]), sums)
        self.heaviest.counts = [round(bad), round(wholes - bad)]

    def parts(self) -> list[Tabled]:
        return [self.spans]

    def dump(self) -> Dump:
        """All but the tables of its `parts`, in JSON's types."""
        status = self.status
        keys = status.start, status.end, self.touched, self.frontier
        return {
            "state": status.state,
            "since": self.since,
            "breach": list(status.breach),
            "keys": [number for key in keys for number in in_order(key)],
            "needed": self.needed,
            "effect": self.effect,
            "is_corrected": self.is_corrected,
            "heaviest": [self.heaviest.counts, self.heaviest.weights],
        }

    def restore(self, dump: Dump, tables: list[Floats]) -> None:
        keys = np.array(dump["keys"], float).view(complex).tolist()
        start, end, self.touched, self.frontier = keys
        self.status = Status(dump["state"], start, end, Breach(*dump["breach"]))
        self.since, self.needed, self.effect = dump["since"], dump["needed"], dump["effect"]
        self.is_corrected = dump["is_corrected"]
        self.heaviest.counts, self.heaviest.weights = dump["heaviest"]
        self.spans = SpanSums.of_table(tables[0])


class _Scan:
    """Goes through an alarm's spans in order of time, as a backlog may hold several breaches."""

    def __init__(self, alarm: Alarm, reading: SpanReading, heaviest: Heaviest) -> None:
        self._alarm, self._reading, self._spans = alarm, reading, reading.spans
        self._bad, self._good = heaviest.tails()
        self._cuts: list[int] = []
        self._is_close = False

    def finding(self) -> Finding:
        alarm, spans, known = self._alarm, self._spans, self._reading.known
        status, changes, outcomes = alarm.status, [], float(spans.counts @ known)
        if alarm.is_corrected and spans.place_of(status.start) == spans.size:  # all of it has gone
            gone = status._replace(state=OK)
            return Finding(gone, status, [gone], [], alarm.frontier, True, outcomes)
        if not known.any():
            return Finding(status, status, [], [], alarm.frontier, False, 0)
        while change := self._recovery(status) if status.state == FIRING else self._breach(status):
            changes.append(status := change)
        unchanged = self._current(alarm.status, outcomes)
        status = self._current(status, outcomes) if changes else unchanged
        cuts = [complex(spans.firsts[place]) for place in self._cuts if place < spans.size]
        frontier = complex(spans.lasts[known][-1])
        return Finding(status, unchanged, changes, cuts, frontier, self._is_close, outcomes)

    def _current(self, status: Status, outcomes: float) -> Status:
        """Bring a state that goes on up to date."""
        if status.state == WAITING and outcomes >= self._alarm.needed:
            return status._replace(state=OK)
        if status.state != FIRING or status.breach.onset is None:
            return status
        breach = self._extent(status, self._spans.size)
        return status if breach.value is None else status._replace(breach=breach)

    @cached_property
    def _worse(self) -> Floats:
        bets = self._reading.bets(self._alarm.rule.room, on_worse=True)
        return log_growth(bets, self._bad, self._good)

    @cached_property
    def _better(self) -> Floats:
        bets = self._reading.bets(1 - self._alarm.rule.room, on_worse=False)
        return log_growth(bets, self._good, self._bad)

    def _breach(self, status: Status) -> Status | None:
        spans, alarm = self._spans, self._alarm
        start = spans.place_of(status.start)
        first = max(
            start, spans.place_of(status.end), min(spans.place_of(alarm.touched), spans.size - 1)
        )
        if first >= spans.size:
            return None
        evidence = Wealth(self._worse, start)
        if not len(ends := self._ends(evidence, first)):
            return None
        end = int(ends[0])
        fired = self._entered(FIRING, evidence.onset(end, spans.start_a_time), end)
        return fired._replace(breach=self._extent(fired, end + 1))

    def _recovery(self, status: Status) -> Status | None:
        spans, alarm = self._spans, self._alarm
        onset = spans.place_of(status.start)
        first = max(onset, spans.place_of(status.end), spans.place_of(alarm.frontier))
        if (first := min(first, spans.size - 1)) < onset:
            return None
        evidence = Wealth(self._better, onset)
        if len(ends := self._ends(evidence, first)):
            start = evidence.onset(int(ends[0]), spans.start_a_time)
            # A long good stretch must not outweigh a bad one after it.
            is_suspicious = Wealth(self._worse, start).reaches(_SUSPICIOUS, start)
            if len(ends := ends[~is_suspicious[ends - start]]):
                return self._resolved(status, start, int(ends[0]))
        if status.start == alarm.status.start and alarm.is_corrected and self._is_withdrawn(onset):
            self._is_close = True
            return self._resolved(status, onset, spans.size - 1)
        return None

    def _ends(self, evidence: Wealth, first: int) -> Ints:
        """Return the spans from `first` on after which the evidence is strong enough."""
        alarm = self._alarm
        reached = evidence.reaches(alarm.budget, first)
        self._is_close |= bool(reached.any())
        if alarm.effect != 1:
            reached = evidence.reaches(alarm.budget, first, alarm.effect)
        if not reached.any():
            self._cuts += evidence.fresh_starts()
        return first + np.flatnonzero(reached)

    def _is_withdrawn(self, onset: int) -> bool:
        """Whether nothing is left of a breach, after corrections."""
        last = self._spans.size - 1
        excess, _ = self._reading.excess(onset, last + 1)
        if excess is None:
            return bool(self._reading.known[onset])
        return excess < 0 and not Wealth(self._worse, onset).reaches(_SUSPICIOUS, last)[0]

    def _entered(self, state: str, start: int, end: int) -> Status:
        self._cuts += [start, end + 1]
        return Status(state, self._spans.start_of(start), complex(self._spans.lasts[end]))

    def _resolved(self, fired: Status, start: int, end: int) -> Status:
        status, breach = self._entered(OK, start, end), fired.breach
        if breach.onset is not None and (ended := self._extent(fired, start)).value is not None:
            breach = ended
        return status._replace(breach=breach._replace(event_time=int(status.end.real)))

    def _extent(self, fired: Status, stop: int) -> Breach:
        """Describe a breach from its onset until before the span `stop`."""
        spans, alarm = self._spans, self._alarm
        excess, count = self._reading.excess(spans.place_of(fired.start), stop)
        value = None
        if excess is not None:
            value = alarm.exact_value(fired.start, spans.lasts[stop - 1])
            if value is None:
                value = alarm.rule.value_at(excess)
        return Breach(value, count, int(fired.start.real), int(fired.end.real))
