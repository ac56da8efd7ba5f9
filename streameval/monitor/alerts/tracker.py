"""The rules that follow outcomes: what they take of each commit, and when they change."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from streameval.accumulators.state import Dump
from streameval.evaluators.segment_keys import Key
from streameval.monitor.alerts import earlier
from streameval.monitor.alerts.alarms import Finding
from streameval.monitor.alerts.doubts import Doubts
from streameval.monitor.alerts.following import Following, News, RuleAlarms, counting_for
from streameval.monitor.alerts.lateness import Expectation
from streameval.monitor.alerts.looks import Looks, dated
from streameval.monitor.alerts.rules import AlertRule
from streameval.monitor.alerts.samples import parts_of
from streameval.monitor.alerts.spans import LATEST, in_order
from streameval.monitor.alerts.status import FIRING, Alert
from streameval.monitor.alerts.storage import Journal, Name, stored_alarms
from streameval.monitor.state import MonitorState
from streameval.monitor.store.database import Database
from streameval.pipeline.events import Changes, Events
from streameval.reports.withholding import Figures, figures_of


class Tracker:
    """Outcomes are summed as they come. Alarms fire and resolve only when a look is due."""

    def __init__(
        self,
        rules: Sequence[AlertRule],
        budget: float,
        state: MonitorState,
        catch_up: Callable[[], None],
    ) -> None:
        self.doubts, self.looks = Doubts(state, catch_up), Looks()
        self._state, spec, task = state, state.board.spec, state.board.task
        self._rules = {
            str(rule): RuleAlarms(rule, budget, counting_for(rule, spec, task)) for rule in rules
        }
        self._journal: Journal | None = None
        self._arrived: list[Changes] = []
        self._held: set[Name] = set()  # that would change, if their figures were not withheld
        self._lacked_threshold = False
        self._has_earlier = True  # whether outcomes that an earlier release held may be stored

    def take(self, changes: Changes) -> None:
        """Note a commit's changes, which the next call of `look` sums."""
        if self._rules:
            self._arrived.append(changes)

    def withdraw(self, events: Events) -> None:
        """Take out predictions that were counted, with the labels that they have."""
        self._count(events, News.PREDICTION, reverts=True)
        self._journal = None  # whose earlier entries may have their scores

    def look(self, now: int, *, more: bool, last: bool) -> list[Alert]:
        """Return the alerts that fire or resolve, in the order of their predictions."""
        arrived, self._arrived, looks = self._arrived, [], self.looks
        self._heed_threshold()
        tie = looks.tie_in([events for each in arrived for events in (each.predicted, each.added)])
        found = []
        if not (tie in (None, looks.tie) or more or last or any(len(c.reverted) for c in arrived)):
            # The labels before that date are complete, and in a steady stream some date never is.
            for changes in arrived:
                self._sum(_chosen(changes, tie, is_tied=False))
            found = self._look(now, is_due=bool(looks.unseen), is_last=False)
            arrived = [_chosen(changes, tie, is_tied=True) for changes in arrived]
        for changes in arrived:
            self._sum(changes)
        looks.add(bool(arrived and self._held))
        looks.tie = tie if looks.unseen else None
        found += self._look(now, is_due=looks.is_due(more=more, last=last), is_last=last)
        return [alert for _, alert in sorted(found, key=lambda each: in_order(each[0]))]

    def alerts(self) -> list[Alert]:
        return [alert for rule in self._rules.values() for alert in rule.alerts()]

    def dump(self) -> Dump:
        """What is stored of each rule beside its alarms, in JSON's types."""
        return {
            name: [rule.counting, rule.first_place, rule.ignores_earlier]
            for name, rule in self._rules.items()
        }

    def save(self, database: Database) -> None:
        """Write the alarms that have changed, in a transaction."""
        if self._has_earlier and not self._arrived:
            earlier.drop_held(database)
            self._has_earlier = False
        if self._journal is None:
            self._journal = Journal(database)
        elif not any(rule.unsaved for rule in self._rules.values()):
            return
        is_all = self._journal.wants_all
        self._journal.write(
            ((name, key), rule.alarms[key])
            for name, rule in self._rules.items()
            for key in list(rule.alarms if is_all else rule.unsaved)
        )
        for rule in self._rules.values():
            rule.unsaved.clear()

    def restore(self, dump: Dump, database: Database) -> None:
        """Fill a new tracker from the alerts' dump and the journal."""
        board = self.doubts.board
        stored = dump.get("followed", {})
        for name, rule in self._rules.items():
            rule.first_place = board.next_place
            if name in stored and stored[name][0] == rule.counting:
                _, rule.first_place, rule.ignores_earlier = stored[name]
        for (name, key), (saved, tables) in stored_alarms(database).items():
            if name in self._rules:
                rule = self._rules[name]
                (alarm := rule.alarm(key)).restore(saved, tables)
                if stored[name][0] != rule.counting:
                    alarm.restart(rule.groups, self._latest_counted(stored[name][0]))
                if alarm.touched != LATEST:
                    rule.touched[key] = None
                    self.looks.add(1)
        for name in self._rules.keys() & dump["rules"]:
            latest = self._latest_counted(self._rules[name].counting)
            earlier.restore_rule(self._rules[name], dump["rules"][name], latest)
        self._arrived = earlier.held_changes(database) if self._rules else []
        self.looks.add(len(self._arrived))

    def _sum(self, changes: Changes) -> None:
        self._count(changes.predicted, News.PREDICTION)
        self._count(changes.reverted, News.LABEL, reverts=True)
        self._count(changes.added, News.LABEL)
        self._count(changes.moved, News.END_OF_WAIT)

    def _count(self, events: Events, news: News, *, reverts: bool = False) -> None:
        if not len(events):
            return
        board, rules = self.doubts.board, list(self._rules.values())
        if self.doubts.lacks_threshold:
            rules = [rule for rule in rules if not _is_decided(rule)]
        if news is News.PREDICTION and not any(rule.needs_predictions for rule in rules):
            events = events.where(events.labelled)
        parts = list(parts_of(events, board))
        for rule in rules:
            count = rule.take(parts, news, board.encoder.segments, reverts=reverts)
            if rule.rule.measure.needs_labels:
                self.looks.add(count)

    def _heed_threshold(self) -> None:
        """What the default threshold has made of scores on another scale never counts."""
        was_lacking, self._lacked_threshold = self._lacked_threshold, self.doubts.lacks_threshold
        for rule in filter(_is_decided, self._rules.values() if self._lacked_threshold else ()):
            rule.first_place, rule.ignores_earlier = self.doubts.board.next_place, True
            if not was_lacking:
                rule.unsaved.update(rule.alarms)
                for alarm in rule.alarms.values():
                    alarm.restart(rule.groups, self._latest_counted(rule.counting))

    def _latest_counted(self, counting: Following) -> complex:
        """Return a key past every prediction whose outcome a rule can have counted for good."""
        board, latest = self._state.board, self._state.latest.get("predictions", 0)
        if counting in ("assuming", "when final"):
            latest -= board.spec.wait_length or 0
        return complex(latest, board.next_place - 0.5)

    def _look(self, now: int, *, is_due: bool, is_last: bool) -> list[tuple[complex, Alert]]:
        """Look at the alarms that have changed. Unless that `is_due`, only keep them small."""
        may_read, found = is_last or not self.doubts.is_resting, []
        has_kinds = any(rule.heeds_delays and rule.touched for rule in self._rules.values())
        if is_due and has_kinds and (is_last or self.doubts.is_stale):
            start = time.monotonic()
            self.doubts.read()
            self.doubts.rest(time.monotonic() - start)
        if is_due:
            self.looks.done()
        for rule in self._rules.values():
            is_seen, room = is_due or not rule.rule.measure.needs_labels, rule.room
            for key in list(rule.touched):
                alarm = rule.alarms[key]
                if not (is_seen or alarm.spans.size > room):
                    continue
                finding = alarm.find(
                    self._expectation(rule, key), assumes=rule.counting == "assuming"
                )
                if is_seen and (settled := self._settled(rule, key, finding, may_read=may_read)):
                    alarm.accept(finding := settled, now)
                    found += [
                        (status.end, rule.alert(key, status.state, now, status.breach))
                        for status in finding.changes
                    ]
                    if (rule.name, key) not in self._held:
                        del rule.touched[key]
                if alarm.spans.size > room:
                    alarm.thin(room, finding.cuts)
                rule.unsaved.add(key)
        return found

    def _settled(
        self, rule: RuleAlarms, key: Key | None, finding: Finding, *, may_read: bool
    ) -> Finding | None:
        """Check a finding against all that the board knows, or return None to put that off.

        An alarm whose figure is withheld stays as it is.
        """
        name, alarm, start = (rule.name, key), rule.alarms[key], time.monotonic()
        if finding.is_close and not (may_read or (finding.changes and name not in self._held)):
            self.looks.add(1)
            return None
        self._held.discard(name)
        if not finding.is_close:
            return finding
        self.doubts.read()
        rule.number_segments(self.doubts.board.encoder.segments)
        segments = rule.segments_of(key)
        alarm.effect = self.doubts.effect(rule.rule.test, segments, finding.outcomes)
        expectation = self._expectation(rule, key, is_careful=True)
        finding = alarm.find(expectation, assumes=rule.counting == "assuming")
        is_fair = rule.counting == "by kind" and expectation is None
        for place, change in enumerate(finding.changes):
            if self.doubts.holds_back(
                rule.rule, segments, change, finding.frontier, is_fair=is_fair
            ):
                self._held.add(name)
                status = finding.changes[place - 1] if place else finding.unchanged
                finding = finding._replace(status=status, changes=finding.changes[:place])
                break
        if not finding.changes:
            self.doubts.rest(time.monotonic() - start)
        return finding

    def _expectation(
        self, rule: RuleAlarms, key: Key | None, *, is_careful: bool = False
    ) -> Expectation | None:
        """A segment's own delays take long to learn, so only alarms that need them have them."""
        if not rule.heeds_delays:
            return None
        expect = partial(self.doubts.expectation, rule.rule, assumes=rule.counting == "assuming")
        whole, segments = expect(None), rule.segments_of(key) or []
        is_shown = whole is not None and rule.alarms[key].status.state == FIRING
        return expect(segments[0]) if len(segments) == 1 and (is_careful or is_shown) else whole


def _is_decided(rule: RuleAlarms) -> bool:
    return bool(figures_of(rule.rule.test.metric) & Figures.DECIDED)


def _chosen(changes: Changes, date: int | None, *, is_tied: bool) -> Changes:
    """Return the changes whose labels are of a date, or the others."""
    assert date is not None
    predicted, added = (
        events.where(dated(events, date) == is_tied)
        for events in (changes.predicted, changes.added)
    )
    return Changes(predicted, added, moved=changes.moved if is_tied else Events())
