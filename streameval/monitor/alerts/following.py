"""Give the alarms of one rule their outcomes."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Literal, TypeVar

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.evaluators.segment_keys import OVERFLOW, Key, SegmentIndex, key_rank
from streameval.evaluators.tasks import Task
from streameval.metrics.outcomes import Samples
from streameval.monitor.alerts.alarms import Alarm
from streameval.monitor.alerts.kinds import Sides, groups_of
from streameval.monitor.alerts.lateness import AS_GIVEN, KINDS, TWIN
from streameval.monitor.alerts.ranking import RankingAlarm, ScoredSamples
from streameval.monitor.alerts.rules import AlertRule
from streameval.monitor.alerts.samples import AlikeEvents
from streameval.monitor.alerts.spans import Excesses
from streameval.monitor.alerts.status import FIRING, WAITING, Alert, Breach, alert_of
from streameval.pipeline.counting import CountSpec

Following = Literal["as given", "by kind", "assuming", "when final"]
"""How a rule counts outcomes:

- as they are given, where no label comes apart from its prediction;
- by their kind, so that uneven delays can be allowed for;
- assuming a label until another comes;
- or when they are final, where a label may be assumed but the rule has no sums by kind.
"""

Keyed = TypeVar("Keyed", Excesses, ScoredSamples)

_NOWHERE = -1
_MOST_SPANS, _LEAST_SPANS = 512, 96  # of an alarm; the more alarms, the fewer
_ALL_SAMPLES, _MOST_SAMPLES, _LEAST_SAMPLES = 1 << 17, 4096, 128  # that alarms on AUC keep


class News(Enum):
    """What is new about some events."""

    PREDICTION = 1  # with any label that it has
    LABEL = 2
    END_OF_WAIT = 3


def counting_for(rule: AlertRule, spec: CountSpec, task: Task) -> Following:
    if not (rule.measure.needs_labels and spec.joined):
        return "as given"
    if spec.missing is None or spec.wait is None:
        return "by kind"
    # Of several labels, delays tell only whether any is set.
    missing = spec.missing_label(task)
    if rule.is_of_ranks or (isinstance(missing, list) and any(missing)):
        return "when final"
    return "assuming"


class RuleAlarms:
    """A rule's alarms, by the values of its `by` columns. The overflow has the key None.

    Attributes
    ----------
    first_place
        That of the first prediction that it has followed from the start.
    ignores_earlier
        Whether those before were decided without a threshold, and so never count.
    touched, unsaved
        The keys of the alarms that have changed since they were looked at, and were saved.
    """

    def __init__(self, rule: AlertRule, budget: float, counting: Following) -> None:
        self.rule, self.name, self._budget, self.counting = rule, str(rule), budget, counting
        self.first_place, self.ignores_earlier = 0, False
        self.alarms: dict[Key | None, Alarm] = {}
        self.touched: dict[Key | None, None] = {}
        self.unsaved: set[Key | None] = set()
        self._homes: dict[Key | None, list[int]] = {}  # the segments of each alarm
        self._numbers: dict[Key | None, int] = {}
        self._by_segment: list[int] = []
        if not rule.test.by:
            self.alarm(())

    @property
    def needs_predictions(self) -> bool:
        """Whether it follows those that have no label."""
        return self.counting == "assuming" or not self.rule.measure.needs_labels

    @property
    def groups(self) -> int:
        """How many groups of outcomes its spans have."""
        return 1 + len(KINDS) * self.heeds_delays

    @property
    def heeds_delays(self) -> bool:
        return self.counting in ("by kind", "assuming") and not self.rule.is_of_ranks

    @property
    def room(self) -> int:
        """How many spans each alarm may have."""
        return max(round(_MOST_SPANS / max(len(self.alarms), 1) ** 0.25), _LEAST_SPANS)

    def alarm(self, key: Key | None) -> Alarm:
        if key not in self.alarms:
            kind = RankingAlarm if self.rule.is_of_ranks else Alarm
            self.alarms[key] = kind(self.rule, self._budget, self.groups)
        return self.alarms[key]

    def keys(self) -> list[Key | None]:
        """Return those of the alarms, in the order of a report."""
        keys: list[Key | None] = [*sorted((k for k in self.alarms if k is not None), key=key_rank)]
        return keys + [None] * (None in self.alarms)

    def segments_of(self, key: Key | None) -> list[int] | None:
        """Return the board's segments that make up an alarm's, or None for the whole."""
        return self._homes.get(key, []) if self.rule.test.columns else None

    def take(
        self,
        parts: Sequence[AlikeEvents],
        news: News,
        index: SegmentIndex,
        *,
        reverts: bool = False,
    ) -> int:
        """Add outcomes to the alarms, or take them out. Returns how many there are."""
        if not parts or (news is not News.PREDICTION and not self.rule.measure.needs_labels):
            return 0
        self.number_segments(index)
        if self.rule.is_of_ranks:
            scored = [found for part in parts for found in self._scored(part, news)]
            kept = min(
                max(_ALL_SAMPLES // max(len(self._numbers), 1), _LEAST_SAMPLES), _MOST_SAMPLES
            )
            for alarm, samples in self._shared_out(scored):
                assert isinstance(alarm, RankingAlarm)
                if reverts:
                    alarm.remove_samples(samples)
                else:
                    alarm.add_samples(samples, kept)
            return sum(len(homes) for homes, _ in scored)
        outcomes = [found for part in parts for found in self._outcomes(part, news)]
        for alarm, rows in self._shared_out(outcomes):
            if reverts:
                alarm.remove(rows)
            else:
                alarm.add(rows)
        count = sum(len(homes) for homes, _ in outcomes)
        if news is News.END_OF_WAIT and self.counting == "assuming":
            count += sum(map(self._touch, parts))
        return count

    def alerts(self) -> list[Alert]:
        alerts = []
        for key in self.keys():
            alarm = self.alarms[key]
            state, breach = alarm.status.state, alarm.status.breach
            alert = self.alert(key, state, alarm.since, breach if state == FIRING else None)
            alerts.append(alert)
        return alerts or [alert_of(self.name, self.rule.test.fixed_values, WAITING, None)]

    def alert(self, key: Key | None, state: str, since: int | None, breach: Breach | None) -> Alert:
        by = self.rule.test.by
        values = dict.fromkeys(by) if key is None else dict(zip(by, key, strict=True))
        alert = alert_of(self.name, self.rule.test.fixed_values | values, state, since, breach)
        return alert | {"overflow": True} if key is None else alert

    def number_segments(self, index: SegmentIndex) -> None:
        """Find the alarm of each segment that is new. The overflow's comes first."""
        test = self.rule.test
        for number in range(len(self._by_segment) + OVERFLOW, len(index.keys)):
            home = _NOWHERE
            if test.where.covers(segment := index.values(number)):
                key = None if number == OVERFLOW else tuple(map(segment.get, test.by))
                key = key if test.columns else ()
                home = self._numbers.setdefault(key, len(self._numbers))
                self._homes.setdefault(key, []).append(number)
            self._by_segment.append(home)

    def _homes_of(self, part: AlikeEvents) -> Ints:
        """Return the number of each event's alarm."""
        segments = part.events.segments
        if not self.rule.test.columns:
            homes = np.zeros(len(part.events), np.int64)
        elif segments is None:  # they are from before there were segments
            homes = np.full(len(part.events), _NOWHERE)
        else:
            homes = np.array([_NOWHERE, *self._by_segment])[segments - (OVERFLOW - 1)]
        if self.ignores_earlier:
            homes[part.places < self.first_place] = _NOWHERE
        return homes

    def _as_given(self, part: AlikeEvents, news: News) -> Bools:
        """Say which events count with the label that they have, and stand for no others."""
        events = part.events
        if not self.rule.measure.needs_labels:
            return np.ones(len(events), np.bool_)
        if self.counting in ("as given", "by kind"):
            return events.labelled & (news is not News.END_OF_WAIT)
        counted = events.labelled & ~events.are_waiting
        return counted if self.counting == "when final" else counted & ~self._is_followed(part)

    def _is_followed(self, part: AlikeEvents) -> Bools:
        return part.places >= self.first_place

    def _viewed(self, samples: Samples) -> Samples:
        subject = self.rule.test.subject
        return samples if subject is None else samples.against_rest(subject)

    def _sides(self, samples: Samples) -> tuple[Sides, Sides]:
        """Return the decisions and the labels. Of several, it counts whether any is set."""
        if samples.batch.truths.ndim > 1:
            return samples.decisions.max(1), samples.batch.truths.max(1)
        samples = self._viewed(samples)
        return samples.decisions, samples.batch.truths

    def _outcomes(self, part: AlikeEvents, news: News) -> Iterator[tuple[Ints, Excesses]]:
        homes = self._homes_of(part)
        if (given := self._as_given(part, news) & (homes != _NOWHERE)).any():
            samples = part.estimated if self.rule.is_estimate else part.samples
            groups: Ints | int = AS_GIVEN
            if self.counting == "by kind":
                groups = groups_of(*self._sides(samples), assumes=False)
            yield from self._rows(part, samples, homes, given, groups)
        if self.counting != "assuming" or news is News.END_OF_WAIT:
            return
        followed = self._is_followed(part) & (homes != _NOWHERE)
        if news is News.PREDICTION:
            yield from self._rows(part, part.assumed, homes, followed, AS_GIVEN)
        if (followed := followed & part.events.labelled).any():
            decisions, labels = self._sides(part.samples)
            assumed = self._sides(part.assumed)[1]
            followed &= self._differs(part)
            groups = groups_of(decisions != assumed, labels != assumed, assumes=True)
            yield from self._rows(part, part.samples, homes, followed, groups)
            yield from self._rows(part, part.assumed, homes, followed, groups + TWIN, count=-1)

    def _differs(self, part: AlikeEvents) -> Bools:
        """Say which samples have a label that makes another outcome than the assumed one."""
        assert self.rule.measure.shares is not None
        own, assumed = (
            self.rule.measure.shares(self._viewed(s)) for s in (part.samples, part.assumed)
        )
        differs: Bools = (own[0] != assumed[0]) | (own[1] != assumed[1])
        return differs

    def _rows(
        self,
        part: AlikeEvents,
        samples: Samples,
        homes: Ints,
        chosen: Bools,
        groups: Ints | int,
        count: int = 1,
    ) -> Iterator[tuple[Ints, Excesses]]:
        assert self.rule.measure.shares is not None
        parts, wholes = self.rule.measure.shares(self._viewed(samples))
        if len(rows := np.flatnonzero(chosen & (wholes > 0))):
            weights, wholes = part.weights[rows], wholes[rows]
            yield (
                homes[rows],
                Excesses(
                    part.keys[rows],
                    np.broadcast_to(groups, len(chosen))[rows],
                    np.full(len(rows), float(count)),
                    weights * wholes,
                    weights * self.rule.excesses(parts[rows], wholes),
                    weights,
                ),
            )

    def _scored(self, part: AlikeEvents, news: News) -> Iterator[tuple[Ints, ScoredSamples]]:
        homes = self._homes_of(part)
        if len(rows := np.flatnonzero(self._as_given(part, news) & (homes != _NOWHERE))):
            batch = self._viewed(part.samples).batch
            if batch.dense is not None:
                samples = ScoredSamples(part.keys, batch.truths, batch.dense, part.weights)
                yield homes[rows], samples.at(rows)

    def _touch(self, part: AlikeEvents) -> int:
        """Have alarms looked at whose spans count for more, now that some waits are over."""
        homes, keys = self._homes_of(part), list(self._numbers)
        earliest = complex(part.keys.min())
        for home in np.unique(homes[homes != _NOWHERE]).tolist():
            if (alarm := self.alarms.get(keys[home])) is not None:
                alarm.touch(earliest)
                self.touched[keys[home]] = None
                self.unsaved.add(keys[home])
        return len(homes)

    def _shared_out(self, found: list[tuple[Ints, Keyed]]) -> Iterator[tuple[Alarm, Keyed]]:
        """Give each alarm that has outcomes with those, in order of their keys."""
        if not found:
            return
        homes, outcomes = found[0]
        if len(found) > 1:
            homes = np.concatenate([homes for homes, _ in found])
            columns = zip(*(each for _, each in found), strict=True)
            outcomes = type(outcomes)(*map(np.concatenate, columns))
        order = outcomes.keys.imag.argsort(kind="stable")  # places mostly rise with time
        if (np.diff(times := outcomes.keys.real[order]) < 0).any():
            order = order[times.argsort(kind="stable")]
        keys = list(self._numbers)
        if len(keys) > 1:
            order = order[homes[order].astype(np.min_scalar_type(len(keys))).argsort(kind="stable")]
        outcomes, sizes, stop = outcomes.at(order), np.bincount(homes), 0
        for home in np.flatnonzero(sizes).tolist():
            self.touched[keys[home]] = None
            self.unsaved.add(keys[home])
            yield self.alarm(keys[home]), outcomes.at(slice(stop, stop := stop + sizes[home]))
