"""Give predictions their labels: those of whole logs at once, or a batch at a time over a store.

When its wait is over, a prediction's outcome is final. If it has no label, it takes `missing`.

A prediction that was filtered out holds no id against another. But a label that meets only such
a one is counted as filtered too, and not as unmatched.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.sparse import as_sparse
from streameval.pipeline.board import Board
from streameval.pipeline.events import ABSENT, Changes, Events, concatenated
from streameval.pipeline.join.ids import numbered
from streameval.pipeline.join.matching import NOWHERE, Indexes, Matches, Side, match


class Held(NamedTuple):
    """Events in a store, and the rows that it has them in."""

    rows: Ints
    events: Events


class Store(Protocol):
    """Events that wait, by id. They expire by their `times`."""

    def find(self, wanted: Events) -> Held:
        """Those with these ids, and perhaps a few others, oldest row first."""

    def put(self, events: Events) -> None: ...

    def replace(self, held: Held) -> None: ...

    def drop(self, rows: Ints) -> None: ...

    def older_than(self, time: int, limit: int) -> Held: ...

    def drop_older_than(self, time: int, limit: int) -> None: ...


def is_over(since: int | Ints, wait: int, now: int) -> bool | Bools:
    """Whether an id that was held `since` then has been let go by `now`."""
    return since < now - wait


class Matcher:
    """It keeps the fates of events up in the `counts`."""

    def __init__(self, wait: int | None, counts: Counter[str]) -> None:
        self._wait, self._counts = wait, counts

    def of_whole_logs(self, predictions: Events, labels: Events) -> Events:
        """Of all the events with some ids: each prediction's label, or a mark if it is left out.

        The `places` of labels are what their `Side` calls `shown`.
        """
        filtered, labels = _filtered(predictions), self._without_blanks(labels)
        kept = ~predictions.are_filtered
        matches = self._match(predictions.where(kept), labels, labels.places)
        stands, label_rows = matches.stands, matches.label_rows
        if len(filtered):
            self._marked(labels[matches.met == NOWHERE], filtered)
            stands, label_rows = kept.copy(), np.full(len(kept), NOWHERE)
            stands[kept], label_rows[kept] = matches.stands, matches.label_rows
        return _with_labels(Events(len(kept), filtered=~stands), labels, label_rows)

    def _without_blanks(self, labels: Events) -> Events:
        self._counts["blank"] += int(np.count_nonzero(~labels.labelled))
        return labels.where(labels.labelled)

    def _match(self, predictions: Events, labels: Events, shown: Ints | None = None) -> Matches:
        matches = self._matches(predictions, labels, shown)
        self._counts.update(matches.fates, duplicate=int(np.count_nonzero(~matches.stands)))
        return matches

    def _marked(self, unmatched: Events, filtered: Events) -> Events:
        """With a mark on those labels that are of filtered predictions, as which they now count."""
        marks = unmatched.are_filtered
        if len(unmatched) and len(filtered):
            marks = marks | (self._matches(filtered, unmatched).met != NOWHERE)
        if count := int(np.count_nonzero(marks)):
            self._counts.update(unmatched=-count, filtered_labels=count)
        return replace(unmatched, filtered=marks if count else None)

    def _matches(self, predictions: Events, labels: Events, shown: Ints | None = None) -> Matches:
        parts = [side.ids for side in (predictions, labels) if side.ids is not None and len(side)]
        ids = np.concatenate(parts or [np.empty(0, np.int32)])
        numbers: Indexes = numbered(ids) if ids.dtype.kind == "V" else ids
        return match(
            Side(numbers[: len(predictions)], predictions.times),
            Side(numbers[len(predictions) :], labels.label_times, shown),
            np.empty((0, 1), np.int8) if labels.labels is None else labels.labels,
            self._wait,
        )


class Join(Matcher):
    """It counts on a board, and leaves the changes to its caller."""

    def __init__(self, board: Board) -> None:
        super().__init__(board.spec.wait_length, board.counts)
        self._board, self._assumes = board, board.spec.missing is not None

    def ended(self, outcomes: Events, now: int | None) -> Events:
        """As they are when the logs end. Without a wait, all waits are over then."""
        if self._wait is None or now is None or outcomes.times is None:
            return self._assumed(outcomes, True)
        return self._assumed(outcomes, is_over(outcomes.times, self._wait, now))

    def _assumed(self, predictions: Events, over: bool | Bools) -> Events:
        board, encoder = self._board, self._board.encoder
        missing = encoder.codes([board.spec.missing_label(board.task, map(str, encoder.classes))])
        if missing is None:
            return predictions
        lacking = over & ~predictions.labelled
        self._counts["assumed"] += int(np.count_nonzero(lacking))
        had = missing.dtype.type(ABSENT) if predictions.labels is None else predictions.labels
        return replace(predictions, labels=np.where(lacking[:, None], missing, had))


class StreamJoin(Join):
    """New events are matched along with those that wait in two stores.

    An id may be held several times over, by predictions further apart than the wait. So until waits
    are ended, it makes no difference which of two logs is read first.

    Each method returns the changes, and the outcomes that alerts may now see: a prediction's first
    label or, where one may be assumed, its last.
    """

    def __init__(self, board: Board, predictions: Store, early_labels: Store) -> None:
        super().__init__(board)
        self._predictions, self._early = predictions, early_labels

    def take(self, arrivals: Events, labels: Events, now: int) -> tuple[Changes, Events]:
        """A label without a date meets any prediction that is held, or is held from `now`."""
        labels = self._without_blanks(labels)
        wanted = concatenated([Events(len(each), ids=each.ids) for each in (arrivals, labels)])
        held, early = self._predictions.find(wanted), self._early.find(arrivals)
        newly_filtered, filtered = _filtered(arrivals), _filtered(held.events)
        arrivals = replace(arrivals.where(~arrivals.are_filtered), filtered=None)
        if len(filtered):
            kept = ~held.events.are_filtered
            held = Held(held.rows[kept], replace(held.events[kept], filtered=None))
        known = _labels_of(held.events.where(held.events.labelled), self._wait)
        before = concatenated([held.events, arrivals])
        labels = concatenated([known, early.events, labels])
        matches = self._match(before, labels)
        twice = int(np.count_nonzero(~matches.stands[: len(held.rows)]))
        marked = int(np.count_nonzero(early.events.are_filtered))
        again = {"matched": len(known), "unmatched": len(early.rows) - marked, "duplicate": twice}
        again["filtered_labels"] = marked
        self._counts.subtract(again)  # each was counted when it came
        if resent := _count_resent(before, matches.stands, len(held.rows)):
            self._counts["resent"] += resent
        after = _dated(_with_labels(before, labels, matches.label_rows), labels, matches.label_rows)

        old, new = held.events, after[: len(held.rows)]
        fresh = after[len(old) :].where(matches.stands[len(old) :])
        relabelled, redated = (_differs(old, new, name) for name in ("labels", "label_times"))
        self._predictions.replace(Held(held.rows[relabelled | redated], new[relabelled | redated]))
        self._predictions.put(fresh)
        self._predictions.put(newly_filtered)
        self._early.drop(early.rows)
        unmatched = self._marked(
            labels[matches.met == NOWHERE], concatenated([filtered, newly_filtered])
        )
        self._early.put(_held_from(unmatched, now))
        changes = Changes(fresh, new[relabelled & new.labelled], old[relabelled & old.labelled])
        return changes, Events() if self._assumes else _first_outcomes(before, labels, matches.met)

    def has_expired(self, now: int) -> bool:
        if (wait := self._wait) is None:
            return False
        stores = self._predictions, self._early
        return any(len(store.older_than(now - wait, 1).rows) for store in stores)

    def expire(self, now: int, limit: int) -> tuple[Changes, Events]:
        """Let go of up to `limit` predictions, and labels, whose wait is over by `now`."""
        assert self._wait is not None
        self._early.drop_older_than(now - self._wait, limit)
        if not self._assumes:
            self._predictions.drop_older_than(now - self._wait, limit)
            return Changes(), Events()
        rows, predictions = self._predictions.older_than(now - self._wait, limit)
        self._predictions.drop(rows)
        predictions = predictions.where(~predictions.are_filtered)
        outcomes = self._assumed(predictions, True)
        return Changes(added=outcomes[~predictions.labelled]), outcomes


def _filtered(predictions: Events) -> Events:
    if predictions.filtered is None:
        return Events()
    ids, times, marks = predictions.ids, predictions.times, predictions.filtered
    return Events(len(predictions), ids, times, filtered=marks)[marks]


def _count_resent(predictions: Events, stands: Bools, first: int) -> int:
    """How many duplicates, from row `first` on, say just what the first with their id said.

    Only scores tell, since two cases often share a decision.
    """
    repeats = first + np.flatnonzero(~stands[first:])
    if not len(repeats) or predictions.scores is None or predictions.ids is None:
        return 0
    numbers = numbered(predictions.ids) if predictions.ids.dtype.kind == "V" else predictions.ids
    originals = np.zeros(numbers.max() + 1, np.intp)
    originals[numbers[::-1]] = np.arange(len(numbers))[::-1]  # the last write stands
    both = predictions[np.append(repeats, originals[numbers[repeats]])]
    assert both.scores is not None
    scores = as_sparse(both.scores)
    digests = np.bincount(scores.rows, scores.values * np.log(scores.places + 2.0), len(both))
    is_same = np.bincount(scores.rows, minlength=len(both))[: len(repeats)] > 0
    for column in (digests, both.decisions, both.segments):
        if column is not None:
            is_same &= np.equal(*column.reshape(2, len(repeats), -1)).all(axis=1)
    return int(np.count_nonzero(is_same))


def _labels_of(outcomes: Events, wait: int | None) -> Events:
    """Each has met its prediction, even if the wait has been made shorter since."""
    dates = outcomes.label_times
    if dates is not None and wait is not None:
        dates = dates.clip(outcomes.dates - wait, outcomes.dates + wait)
    return Events(
        len(outcomes),
        ids=outcomes.ids,
        times=outcomes.times,
        label_times=dates,
        labels=outcomes.labels,
    )


def _with_labels(predictions: Events, labels: Events, label_rows: Indexes) -> Events:
    if labels.labels is None or not len(labels):
        return predictions
    codes = labels.labels.take(label_rows, 0)
    codes[label_rows == NOWHERE] = ABSENT
    return replace(predictions, labels=codes)


def _dated(outcomes: Events, labels: Events, label_rows: Indexes) -> Events:
    """With the times of their labels. A label without one takes that of its prediction."""
    if not len(labels) or outcomes.times is None:
        return outcomes
    dates = _or_else(labels.label_times, NO_TIME, len(labels))[label_rows]
    dates = _or_else(dates, outcomes.times, len(outcomes))
    return replace(outcomes, label_times=np.where(outcomes.labelled, dates, NO_TIME))


def _held_from(strays: Events, now: int) -> Events:
    """Labels that met no prediction, with the start of their wait."""
    dates = _or_else(strays.label_times, now, len(strays))
    return replace(strays, times=_or_else(strays.times, dates, len(strays)))


def _or_else(times: Ints | None, others: int | Ints, size: int) -> Ints:
    return np.full(size, others) if times is None else np.where(times == NO_TIME, others, times)


def _differs(old: Events, new: Events, name: str) -> Bools:
    was, now = getattr(old, name), getattr(new, name)
    if was is None or not len(old):
        return new.labelled
    differs: Bools = (was != now).reshape(len(old), -1).any(axis=1)
    return differs


def _first_outcomes(predictions: Events, labels: Events, met: Indexes) -> Events:
    """Those of the predictions that had no label, with their first and its date."""
    rows = np.flatnonzero(met != NOWHERE)
    rows = rows[~predictions.labelled[met[rows]]]
    firsts = np.full(len(predictions), NOWHERE)
    firsts[met[rows[::-1]]] = rows[::-1]  # the last write stands
    rows = firsts.compress(firsts != NOWHERE)
    dates = None if labels.label_times is None else labels.label_times[rows]
    return replace(_with_labels(predictions[met[rows]], labels, rows), label_times=dates)
