"""Outcomes on their way to the alerts, which get them in the order of their predictions.

Labels that arrive together are often sorted by class. In that order they would look like a model
that fails and recovers, and no positive would have a negative to be ranked against.
"""

import io
import time
from dataclasses import replace
from fractions import Fraction

import numpy as np

from streameval.accumulators.checks import NO_TIME
from streameval.monitor.store.database import Database
from streameval.pipeline.events import Events, concatenated

QUIET = 1.5  # seconds without outcomes, after which no more are expected with those held

_LONGEST_BURST = 5.0  # seconds for which labels that keep coming count as arriving together
_MOST_HELD, _MOST_SCORES = 1_000_000, 4_000_000


class OutcomeQueue:
    """Holds outcomes while more may come with them. `add`, `release` and `save` are one commit."""

    def __init__(self, database: Database) -> None:
        self._database = database
        files = (io.BytesIO(database.get(name)) for name in database.names("outcomes/*"))
        self._held = [Events.of_records(np.load(file)) for file in files]
        self._saved, self._fullness = len(self._held), sum(map(_share, self._held))
        self._since = self._last = time.monotonic()
        self._are_tied = False  # whether all that are held have labels of one date

    def __bool__(self) -> bool:
        return bool(self._held)

    @property
    def may_grow(self) -> bool:
        """Whether labels that keep coming can still count as arriving with those held."""
        return not self._held or time.monotonic() - self._since < _LONGEST_BURST

    def add(self, outcomes: Events) -> None:
        if len(outcomes):
            self._last = time.monotonic()
            self._since = self._since if self._held else self._last
            self._held.append(replace(outcomes, ids=None, numbers={}, clear_ids=None))
            self._are_tied, self._fullness = False, self._fullness + _share(outcomes)

    def is_due(self, *, more: bool, last: bool) -> bool:
        """`more` says that further labels arrive with these, and `last` that none do."""
        return bool(self._held) and (last or self._is_overdue or not (more or self._are_tied))

    def release(self, *, more: bool, last: bool) -> Events:
        """Several labels of the latest date stay, as others of that date may follow."""
        if not self.is_due(more=more, last=last):
            return Events()
        is_all = last or self._is_overdue
        held, dates = (held := concatenated(self._held)), held.label_times
        if dates is not None and not is_all:
            tied = (dates == dates.max()) & (dates != NO_TIME)
            if np.count_nonzero(tied) > 1:
                self._held, self._are_tied = [held[tied]], True
                self._since, held = self._last, held[~tied]
        self._fullness = sum(map(_share, self._held))
        if self._saved:
            self._database.drop("outcomes/*")
            self._saved = 0
        if held.times is None or len(held) < 2:
            return held
        return held[np.lexsort([held.times] if held.places is None else [held.places, held.times])]

    def save(self) -> None:
        if self._database.folder is None:
            return
        for number, outcomes in enumerate(self._held[self._saved :], self._saved):
            self._database.put(f"outcomes/{number:09}", outcomes.to_npy())
        self._saved = len(self._held)

    @property
    def _is_overdue(self) -> bool:
        return self._fullness >= 1 or time.monotonic() - self._last >= QUIET


def _share(outcomes: Events) -> Fraction:
    """Of all that may be held."""
    scores = len(outcomes) * outcomes.width
    return max(Fraction(len(outcomes), _MOST_HELD), Fraction(scores, _MOST_SCORES))
