"""Give predictions their labels, for whole logs at once. `stream.py` does it a batch at a time.

A prediction that has no label when its wait is over takes `missing`.

A prediction that was filtered out holds no id against another. But a label that meets only such
a one is counted as filtered too, and not as unmatched.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.pipeline.board import Board
from streameval.pipeline.events import ABSENT, Events
from streameval.pipeline.join.ids import numbered
from streameval.pipeline.join.matching import NOWHERE, Indexes, Matches, Side, match
from streameval.pipeline.join.repeats import count_resent, later_rows


def is_over(since: int | Ints, wait: int, now: int) -> bool | Bools:
    """Whether an id that was held `since` then has been let go by `now`."""
    return since < now - wait


class Matcher:
    """It keeps the fates of events up in the `counts`."""

    def __init__(self, wait: int | None, counts: Counter[str]) -> None:
        self._wait, self._counts = wait, counts

    def of_whole_logs(self, predictions: Events, labels: Events) -> Events:
        """Of all the events with some ids: each prediction's label, or a mark if it is left out.

        The `places` of labels are what their `Side` calls `shown`, and those of predictions are
        their `fingerprints`.
        """
        filtered, labels = filtered_among(predictions), self._without_blanks(labels)
        kept = ~predictions.are_filtered
        predictions = predictions.where(kept)
        matches = self._match(predictions, labels, shown=labels.places)
        stands, label_rows = matches.stands, matches.label_rows
        resent = self._find_resent(predictions, matches.holders)
        if len(filtered):
            self._marked(labels[matches.met == NOWHERE], filtered)
        if predictions.labels is not None:  # their own
            labels, label_rows = (
                Events(len(predictions), labels=predictions.labels),
                matches.holders,
            )
            resent = resent[predictions.labelled[resent]]
            label_rows[matches.holders[resent]] = resent  # the last write stands
        if len(filtered):
            rows = label_rows
            stands, label_rows = kept.copy(), np.full(len(kept), NOWHERE)
            stands[kept], label_rows[kept] = matches.stands, rows
        return with_labels(Events(len(kept), filtered=~stands), labels, label_rows)

    def _find_resent(self, predictions: Events, holders: Indexes) -> Indexes:
        """Count the repeats that equal the holder of their id, and return their rows."""
        repeats = later_rows(holders)
        if predictions.places is None:
            return repeats
        prints = predictions.places.view(np.uint32)
        resent: Indexes = repeats[prints[repeats] == prints[holders[repeats]]]
        count_resent(prints[resent], self._counts)
        return resent

    def _without_blanks(self, labels: Events) -> Events:
        self._counts["blank"] += int(np.count_nonzero(~labels.labelled))
        return labels.where(labels.labelled)

    def _match(
        self,
        predictions: Events,
        labels: Events,
        shown: Ints | None = None,
        undated: Bools | None = None,
    ) -> Matches:
        matches = self._matches(predictions, labels, shown, undated)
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

    def _matches(
        self,
        predictions: Events,
        labels: Events,
        shown: Ints | None = None,
        undated: Bools | None = None,
    ) -> Matches:
        parts = [side.ids for side in (predictions, labels) if side.ids is not None and len(side)]
        ids = np.concatenate(parts or [np.empty(0, np.int32)])
        numbers: Indexes = numbered(ids) if ids.dtype.kind == "V" else ids
        return match(
            Side(numbers[: len(predictions)], predictions.times),
            Side(numbers[len(predictions) :], labels.label_times, shown, undated),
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
        are_over = np.asarray(is_over(outcomes.times, self._wait, now))
        if self._assumes:
            outcomes = replace(outcomes, waiting=~are_over)
        return self._assumed(outcomes, are_over)

    def _assumed(self, predictions: Events, over: bool | Bools) -> Events:
        board, encoder = self._board, self._board.encoder
        missing = encoder.codes([board.spec.missing_label(board.task, map(str, encoder.classes))])
        if missing is None:
            return predictions
        lacking = over & ~predictions.labelled
        self._counts["assumed"] += int(np.count_nonzero(lacking))
        had = missing.dtype.type(ABSENT) if predictions.labels is None else predictions.labels
        return replace(predictions, labels=np.where(lacking[:, None], missing, had))


def filtered_among(predictions: Events) -> Events:
    """Of those that a filter left out, no more than a join holds."""
    if predictions.filtered is None:
        return Events()
    ids, times, marks = predictions.ids, predictions.times, predictions.filtered
    return Events(len(predictions), ids, times, filtered=marks, arrived=predictions.arrived)[marks]


def with_labels(predictions: Events, labels: Events, label_rows: Indexes) -> Events:
    """Give each prediction the label in its row, and that label's date."""
    if labels.labels is None or not len(labels):
        return predictions
    codes, lacking = labels.labels.take(label_rows, 0), label_rows == NOWHERE
    codes[lacking] = ABSENT
    if labels.label_times is None:
        return replace(predictions, labels=codes)
    dates = np.where(lacking, NO_TIME, labels.label_times.take(label_rows))
    return replace(predictions, labels=codes, label_times=dates)
