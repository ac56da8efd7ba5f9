"""Join events a batch at a time, along with those that a monitor holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.pipeline.board import Board
from streameval.pipeline.events import NO_SEGMENT, Changes, Events, concatenated
from streameval.pipeline.join.holding import Held, Holding, take_older
from streameval.pipeline.join.ids import numbered
from streameval.pipeline.join.join import Join, filtered_among, is_over, with_labels
from streameval.pipeline.join.matching import NOWHERE, Indexes
from streameval.pipeline.join.repeats import count_resent, fingerprints, later_rows


@dataclass
class JoinState:
    """What a join stores besides its events.

    Attributes
    ----------
    are_pending
        Whether the board keeps the predictions that still wait out of its metrics.
    let_go
        The first and the last time of the predictions that count, but are not held by id.
    """

    are_pending: bool = False
    let_go: list[int] | None = None

    def note_let_go(self, predictions: Events) -> None:
        if len(times := predictions.dates[~predictions.are_filtered]):
            ends = [int(times.min()), int(times.max()), *(self.let_go or ())]
            self.let_go = [min(ends), max(ends)]


class StreamJoin(Join):
    """New events are matched along with the held `predictions`, and the labels that came `early`.

    An id may be held several times over, by predictions further apart than the wait. So until waits
    are ended, it makes no difference which of two logs is read first.
    """

    def __init__(
        self, board: Board, predictions: Holding, early: Holding, state: JoinState
    ) -> None:
        super().__init__(board)
        self.predictions, self.early, self.state = predictions, early, state
        self._grace = board.spec.grace_length

    def take(self, arrivals: Events, labels: Events, now: int, wall: int) -> Changes:
        """A label without a date meets any prediction that is held, or is held from `now`."""
        labels = self._without_blanks(labels)
        wanted = concatenated([Events(len(each), ids=each.ids) for each in (arrivals, labels)])
        held, early = self.predictions.find(wanted), self.early.find(arrivals)
        arrivals = self._with_arrival(arrivals, wall)
        newly_filtered, filtered = filtered_among(arrivals), filtered_among(held.events)
        arrivals = replace(arrivals.where(~arrivals.are_filtered), filtered=None)
        rows, old = held.at(~held.events.are_filtered)
        old = replace(old, filtered=None, kept_since=None)

        before = concatenated([old, replace(arrivals, labels=None)])
        labelled = old.where(old.labelled & ~_are_assumed(old))
        known = _labels_of(labelled, self._wait)
        own = self._own_labels(before, arrivals)
        labels = self._undated_for_backfills(
            concatenated([known, early.events, own, labels]), before
        )
        undated = _lack_dates(labels)
        undated[: len(known)] = _lack_dates(labelled)
        matches = self._match(before, labels, undated=undated)
        twice = int(np.count_nonzero(~matches.stands[: len(old)]))
        marked = int(np.count_nonzero(early.events.are_filtered))
        again = {"matched": len(known), "unmatched": len(early.rows) - marked, "duplicate": twice}
        again["filtered_labels"] = marked
        self._counts.subtract(again)  # each was counted when it came
        self._count_resent(before, matches.holders, len(old))

        after = self._labelled(before, labels, matches.label_rows, len(known))
        new, fresh = after[: len(old)], after[len(old) :].where(matches.stands[len(old) :])
        changed = (matches.label_rows[: len(old)] != NOWHERE) & _are_changed(old, new)
        if replaced := int(np.count_nonzero(changed & _are_assumed(old))):
            self._counts["assumed"] -= replaced
        self.predictions.replace(Held(rows, new).at(changed))
        self.predictions.waiting.put(fresh)
        self.predictions.waiting.put(newly_filtered)
        self.early.drop(early.rows)
        unmatched = self._marked(
            labels[matches.met == NOWHERE], concatenated([filtered, newly_filtered])
        )
        self.early.waiting.put(self._with_arrival(_held_from(unmatched, now), wall))
        return Changes(
            self._as_waiting(fresh, np.ones(len(fresh), np.bool_)),
            self._as_counted(Held(rows, new).at(changed)),
            self._as_counted(Held(rows, old).at(changed & old.labelled)),
        )

    def has_expired(self, now: int, wall: int) -> bool:
        if self._wait is None:
            return False
        limits = now - self._wait, wall - self._grace
        return self.predictions.is_due(*limits) or self.early.is_due(*limits)

    def expire(self, now: int, wall: int, limit: int) -> Changes:
        """End up to `limit` waits that are over by `now`, and let go of those past their grace."""
        assert self._wait is not None
        take_older(self.early.kept, wall - self._grace, limit)
        self.state.note_let_go(take_older(self.predictions.kept, wall - self._grace, limit))
        self._keep(self.early, take_older(self.early.waiting, now - self._wait, limit), now, wall)
        ended = take_older(self.predictions.waiting, now - self._wait, limit)
        if not self._assumes:
            self.state.note_let_go(self._keep(self.predictions, ended, now, wall))
            return Changes()
        self._keep(self.predictions, filtered_among(ended), now, wall)
        ended = replace(ended.where(~ended.are_filtered), filtered=None)
        outcomes = replace(self._assumed(ended, True), assumed=~ended.labelled)
        self.state.note_let_go(self._keep(self.predictions, outcomes, now, wall))
        return Changes(added=outcomes[~ended.labelled], moved=ended)

    def adopt_settings(self) -> Iterator[Changes]:
        """Yield the moves of the waiting predictions, if `missing` has been given or taken away."""
        if self.state.are_pending != self._assumes:
            self.state.are_pending = self._assumes
            for _, events in self.predictions.waiting.scan():
                yield moves_of(events, are_pending=self._assumes)

    def withdraw(self, held: Held) -> Events:
        """Take held predictions out of the stores and off the board, and return those it had."""
        self.predictions.drop(held.rows)
        events = self._as_counted(held.at(~held.events.are_filtered))
        assumed = int(np.count_nonzero(_are_assumed(events)))
        matched = int(np.count_nonzero(events.labelled)) - assumed
        self._counts.subtract({"assumed": assumed, "matched": matched})
        self._counts["filtered"] -= len(held.rows) - len(events)
        self._board.withdraw(events := replace(events, filtered=None))
        return events

    def withdraw_labels(self, held: Held) -> int:
        """Take out labels that met no prediction, and return their number."""
        self.early.drop(held.rows)
        marked = int(np.count_nonzero(held.events.are_filtered))
        self._counts.subtract({"filtered_labels": marked, "unmatched": len(held.rows) - marked})
        self._counts["forgotten"] += len(held.rows)
        return len(held.rows)

    def _as_counted(self, held: Held) -> Events:
        """Held predictions, marked as the board has them."""
        return self._as_waiting(held.events, held.rows >= 0)

    def _as_waiting(self, predictions: Events, marks: Bools) -> Events:
        return replace(predictions, waiting=marks) if self.state.are_pending else predictions

    def _with_arrival(self, events: Events, wall: int) -> Events:
        """Note it only for a backfill: events of whose wait less than a quarter is left."""
        if self._wait is None or not len(events):
            return events
        are_late = events.dates < wall - self._wait * 3 // 4
        if not are_late.any():
            return events
        arrived = _or_else(events.arrived, np.where(are_late, wall, NO_TIME), len(events))
        return replace(events, arrived=arrived)

    def _keep(self, holding: Holding, ended: Events, now: int, wall: int) -> Events:
        """Start the grace of events whose wait is over, and return those that are past it too."""
        if not len(ended):
            return ended
        assert self._wait is not None
        since = ended.dates + (self._wait + wall - now)  # when the wait ended, by the wall clock
        if ended.arrived is not None:
            since = np.maximum(since, ended.arrived)
        are_past = np.asarray(is_over(since, self._grace, wall))
        holding.kept.put(replace(ended, kept_since=since).where(~are_past))
        return ended[are_past]

    def _own_labels(self, predictions: Events, arrivals: Events) -> Events:
        """The labels that came in the rows of the last `predictions`, except those of duplicates.

        In a single log the last row's stands, so each is dated as its prediction is.
        """
        if arrivals.labels is None:
            return Events()
        first = len(predictions) - len(arrivals)
        holders = self._matches(predictions, Events()).holders
        repeats, counted = _repeats_from(holders, first), arrivals.labelled.copy()
        counted[repeats - first] &= self._are_same(predictions, repeats, holders[repeats])
        dates = arrivals.dates if self._board.spec.joined else predictions.dates[holders[first:]]
        own = Events(len(arrivals), arrivals.ids, label_times=dates, labels=arrivals.labels)
        return own.where(counted)

    def _count_resent(self, predictions: Events, holders: Indexes, first: int) -> None:
        if len(repeats := _repeats_from(holders, first)):
            same = repeats[self._are_same(predictions, repeats, holders[repeats])]
            count_resent(fingerprints(predictions[same]), self._counts)

    def _are_same(self, predictions: Events, repeats: Indexes, firsts: Indexes) -> Bools:
        """Segments are numbered anew at a change of settings, so earlier ones are not compared."""
        own, theirs = predictions[repeats], predictions[firsts]
        if self._board.eras and theirs.places is not None and theirs.segments is not None:
            assert own.segments is not None
            are_earlier = theirs.places < self._board.eras[-1].stop
            own.segments[are_earlier] = theirs.segments[are_earlier] = NO_SEGMENT
        are_same: Bools = fingerprints(own) == fingerprints(theirs)
        return are_same

    def _undated_for_backfills(self, labels: Events, predictions: Events) -> Events:
        """A label that is dated by its arrival is on time for a prediction just backfilled."""
        if self._wait is None or labels.arrived is None or predictions.arrived is None:
            return labels
        assert labels.ids is not None
        assert predictions.ids is not None
        dates = _or_else(labels.label_times, NO_TIME, len(labels))
        if not (are_stamped := (dates == labels.arrived) & (dates != NO_TIME)).any():
            return labels
        numbers = numbered(np.append(predictions.ids, labels.ids))
        own, theirs = numbers[: len(predictions)], numbers[len(predictions) :]
        latest, arrived = np.full((2, numbers.max() + 1), NO_TIME)
        np.maximum.at(latest, own, predictions.dates)
        np.maximum.at(arrived, own, predictions.arrived)
        are_late = are_stamped & (dates > latest[theirs] + self._wait)
        are_due = dates <= arrived[theirs] + self._grace
        return replace(labels, label_times=np.where(are_late & are_due, NO_TIME, dates))

    def _labelled(self, predictions: Events, labels: Events, rows: Indexes, known: int) -> Events:
        """With the labels in these `rows`, of which the first so many were `known` before."""
        outcomes = replace(with_labels(predictions, labels, rows), assumed=None)
        if not self._board.spec.joined:
            return replace(outcomes, label_times=None)
        if outcomes.label_times is not None and predictions.label_times is not None:
            are_known = (rows != NOWHERE) & (rows < known)
            outcomes.label_times[are_known] = predictions.label_times[are_known]
        return outcomes


def moves_of(waiting: Events, *, are_pending: bool) -> Changes:
    """What takes held predictions out of a board's metrics, or puts them back."""
    events = waiting.where(~waiting.are_filtered)
    marks = np.full(len(events), are_pending)
    return Changes(moved=replace(events, filtered=None, waiting=marks)).without_ids()


def _repeats_from(holders: Indexes, first: int) -> Indexes:
    repeats = later_rows(holders)
    return repeats[repeats >= first]


def _are_assumed(outcomes: Events) -> Bools:
    return np.zeros(len(outcomes), np.bool_) if outcomes.assumed is None else outcomes.assumed


def _lack_dates(labels: Events) -> Bools:
    lacking: Bools = _or_else(labels.label_times, NO_TIME, len(labels)) == NO_TIME
    return lacking


def _are_changed(old: Events, new: Events) -> Bools:
    """Whether each has another label or another date for it, or had only an assumed one."""
    if old.labels is None or new.labels is None:
        return np.ones(len(old), np.bool_)
    was, now = (_or_else(each.label_times, NO_TIME, len(old)) for each in (old, new))
    differs: Bools = (old.labels != new.labels).any(axis=1) | (was != now) | _are_assumed(old)
    return differs


def _labels_of(outcomes: Events, wait: int | None) -> Events:
    """Each has met its prediction, even if it has no date or the wait has been made shorter."""
    dates = _or_else(outcomes.label_times, outcomes.dates, len(outcomes))
    if wait is not None:
        dates = dates.clip(outcomes.dates - wait, outcomes.dates + wait)
    return Events(len(outcomes), outcomes.ids, outcomes.times, dates, labels=outcomes.labels)


def _held_from(strays: Events, now: int) -> Events:
    """Labels that met no prediction, with the start of their wait."""
    dates = _or_else(strays.label_times, now, len(strays))
    return replace(strays, times=_or_else(strays.times, dates, len(strays)), kept_since=None)


def _or_else(times: Ints | None, others: int | Ints, size: int) -> Ints:
    return np.full(size, others) if times is None else np.where(times == NO_TIME, others, times)
