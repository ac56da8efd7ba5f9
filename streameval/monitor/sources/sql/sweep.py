"""Set the rows of a pass against those that have counted. Both come in order of the cursor."""

from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.monitor.sources.sql.counted import CountedRows, RowEntries, joined

_SAMPLE = 10_000


class Missing(NamedTuple):
    """The entries that no row of a pass has met, in order.

    `kept_before` tells for each how many that were met lie between the horizon and its place.
    """

    entries: RowEntries
    kept_before: Ints

    @classmethod
    def of(cls, parts: "list[Missing]") -> "Missing":
        kept_before = np.concatenate([part.kept_before for part in parts])
        return cls(joined([part.entries for part in parts]), kept_before)


class Sweep:
    """Goes through the places from `first`, or the first row, to `last`, a chunk at a time.

    Attributes
    ----------
    oldest_kept
        The first entries that rows have met.
    """

    def __init__(self, counted: CountedRows, first: int, last: int, horizon: int) -> None:
        self._counted, self._next, self._last, self._horizon = counted, first, last, horizon
        self._entries, self._is_met = joined([]), np.zeros(0, np.bool_)  # in order of their tags
        self._missing: list[Missing] = []
        self._kept, self._has_begun = 0, False
        self.oldest_kept = joined([])

    def reach(self, first: int, last: int) -> None:
        """Move on to rows that lie at these places or between them."""
        if (is_past := self._entries["place"] < first).any():
            self._leave(self._entries[is_past], self._is_met[is_past])
            self._entries, self._is_met = self._entries[~is_past], self._is_met[~is_past]
        if not self._has_begun:
            self._next, self._has_begun = min(first, self._next), True
        if last < self._next:
            return
        entries = joined([self._entries, *self._counted.between(self._next, last)])
        is_met = np.zeros(len(entries), np.bool_)
        is_met[: len(self._is_met)] = self._is_met
        order = np.argsort(entries["tag"])
        self._entries, self._is_met, self._next = entries[order], is_met[order], last + 1

    def meet(self, tags: Ints) -> tuple[Bools, RowEntries]:
        """Tell which of these tags have counted, and return their entries."""
        known = self._entries["tag"]
        if not len(known):
            return np.zeros(len(tags), np.bool_), self._entries
        at = np.minimum(known.searchsorted(tags), len(known) - 1)
        is_known = known[at] == tags
        self._is_met[at[is_known]] = True
        return is_known, self._entries[at[is_known]]

    def finish(self) -> Missing:
        self._has_begun = True
        self.reach(self._next - 1, self._last)
        self._leave(self._entries, self._is_met)
        return Missing.of(self._missing)

    def _leave(self, entries: RowEntries, is_met: Bools) -> None:
        order = np.argsort(entries["place"], kind="stable")
        met, missing = entries[order[is_met[order]]], entries[order[~is_met[order]]]
        kept = met["place"][met["place"] > self._horizon]
        self._missing.append(Missing(missing, self._kept + kept.searchsorted(missing["place"])))
        self._kept += len(kept)
        if (room := _SAMPLE - len(self.oldest_kept)) > 0:
            self.oldest_kept = joined([self.oldest_kept, met[:room]])
