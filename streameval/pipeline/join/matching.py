"""The rules for labels that come later, applied to whole columns at once.

- A prediction and its label meet by id, whichever comes first. The outcome belongs to the
  prediction's time, segment and place in the log.
- An id is held for `wait` from its first event, or for ever. Events further apart never meet.
- A prediction whose id another prediction holds is a duplicate, and the first stands.
- A prediction's first label is `matched`. A further one is `repeated` if it equals the one before,
  and is otherwise `corrected` and replaces it. A label that meets no prediction is `unmatched`.
"""

from bisect import bisect, insort
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.pipeline.events import ClassCodes

LABEL_FATES = ("matched", "repeated", "corrected", "unmatched")

Indexes = NDArray[np.signedinteger]
"""Numbered ids, or rows of a log, with NOWHERE for none."""

NOWHERE = -1


class Side(NamedTuple):
    """One log, in its own order. Predictions have times if the wait ends; labels may lack some.

    Where these are only some of a log's labels, `shown` is the latest time in it before each.
    A stream keeps no such times. It marks the labels that came `undated` instead, and each of those
    replaces its prediction's earlier ones and gives way to the later ones.
    """

    ids: Indexes
    times: Ints | None
    shown: Ints | None = None
    undated: Bools | None = None


class Matches(NamedTuple):
    stands: Bools  # for each prediction, whether it is no duplicate
    holders: Indexes  # for each prediction, the one that holds its id: itself, if it stands
    label_rows: Indexes  # for each prediction, the label that counts
    met: Indexes  # for each label, its prediction
    fates: dict[str, int]  # how many labels had each of LABEL_FATES


def match(predictions: Side, labels: Side, values: ClassCodes, wait: int | None) -> Matches:
    """`values` has a row for each label, and equal rows are equal labels."""
    rows = np.arange(len(predictions.ids), dtype=predictions.ids.dtype)
    id_count = 1 + max(predictions.ids.max(initial=0), labels.ids.max(initial=0))
    first_rows = np.full(id_count, NOWHERE, rows.dtype)
    first_rows[predictions.ids[::-1]] = rows[::-1]  # the last write stands
    holders, met = first_rows[predictions.ids], first_rows[labels.ids]
    if wait is not None and len(rows):
        assert predictions.times is not None
        if labels.times is not None:
            apart = np.abs(predictions.times[met] - labels.times) > wait
            met[apart & (labels.times != NO_TIME)] = NOWHERE
        reused = predictions.ids[np.abs(predictions.times[holders] - predictions.times) > wait]
        if len(reused):
            _rematch(reused, predictions, labels, wait, holders, met)
    stands = holders == rows
    del rows, first_rows
    label_rows, fates = _settle(met, labels, values, len(stands))
    return Matches(stands, holders, label_rows, met, fates)


def _rematch(
    reused: Indexes, predictions: Side, labels: Side, wait: int, holders: Indexes, met: Indexes
) -> None:
    """Correct `holders` and `met`, an event at a time, for ids that return after their wait."""
    held: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def events(log: Side) -> list[tuple[int, int, int]]:
        if log.times is None:
            return []
        rows = np.flatnonzero(np.isin(log.ids, reused) & (log.times != NO_TIME))
        return list(
            zip(*(each.tolist() for each in (rows, log.ids[rows], log.times[rows])), strict=True)
        )

    def holder(id_: int, time: int) -> int:
        """The prediction that holds the id at that time, or else the next to claim it."""
        after = bisect(held[id_], (time, len(holders)))
        nearest = held[id_][max(after - 1, 0) : after + 1]
        return next((row for since, row in nearest if abs(since - time) <= wait), NOWHERE)

    for row, id_, time in events(predictions):
        holders[row] = holder(id_, time)
        if holders[row] == NOWHERE:
            holders[row] = row
            insort(held[id_], (time, row))
    for row, id_, time in events(labels):
        met[row] = holder(id_, time)


def _settle(
    met: Indexes, labels: Side, values: ClassCodes, predictions: int
) -> tuple[Indexes, dict[str, int]]:
    """Each prediction's last label, and the labels' fates."""
    rows = np.arange(len(met), dtype=met.dtype)
    label_rows = np.full(predictions + 1, NOWHERE, met.dtype)  # NOWHERE indexes the spare place
    label_rows[met] = rows
    label_rows[NOWHERE] = NOWHERE
    # Few predictions have several labels, so only those are put in order.
    contested = np.zeros(predictions + 1, np.bool_)
    contested[met[label_rows[met] != rows]] = True
    contested[NOWHERE] = False
    rivals = np.flatnonzero(contested[met])
    rivals = rivals[np.argsort(met[rivals], kind="stable")]
    rivals = rivals[np.lexsort([*_ranks(labels, rivals), met[rivals]])]
    label_rows[met[rivals]] = rivals
    follows = met[rivals[1:]] == met[rivals[:-1]]
    differs = (values[rivals[1:]] != values[rivals[:-1]]).any(axis=1)
    fates = (label_rows != NOWHERE, follows & ~differs, follows & differs, met == NOWHERE)
    counts = (int(np.count_nonzero(fate)) for fate in fates)
    return label_rows[:-1], dict(zip(LABEL_FATES, counts, strict=True))


def _ranks(labels: Side, rivals: Indexes) -> list[Ints]:
    """Return the keys that put each prediction's labels in order. Those are side by side.

    In a log, an undated label comes after all that has been shown before it.
    """
    if labels.times is None:
        return []
    dates = labels.times[rivals]
    if labels.undated is not None:
        undated = labels.undated[rivals]
        return [np.where(undated, NO_TIME, dates), undated.cumsum()]
    shown = np.maximum.accumulate(labels.times) if labels.shown is None else labels.shown
    return [np.where(dates == NO_TIME, shown[rivals], dates)]
