"""When the alerts look at their sums: not while more labels arrive together with those in them.

Labels that arrive together are often sorted by class. Half of them would look like a model that
has failed, or has recovered.
"""

import time

import numpy as np

from streameval.accumulators.bins import Bools
from streameval.accumulators.checks import NO_TIME
from streameval.pipeline.events import Events

QUIET = 1.5  # seconds without outcomes, after which no more are expected with the unseen ones

_LONGEST_BURST = 5.0  # seconds for which labels that keep coming count as arriving together
_MOST_UNSEEN = 1_000_000


class Looks:
    """Counts the outcomes that no look has seen."""

    def __init__(self) -> None:
        self.unseen = 0
        self.tie: int | None = None  # the date of the latest labels, if several have it
        self._since = self._last = time.monotonic()

    @property
    def may_grow(self) -> bool:
        """Whether labels that keep coming can still count as arriving with the unseen ones."""
        return not self.unseen or time.monotonic() - self._since < _LONGEST_BURST

    def add(self, count: int) -> None:
        if count:
            self._last = time.monotonic()
            if not self.unseen:
                self._since = self._last
            self.unseen += count

    def is_due(self, *, more: bool, last: bool) -> bool:
        """`more` says that further labels arrive with these, and `last` that none do."""
        is_overdue = self.unseen >= _MOST_UNSEEN or time.monotonic() - self._last >= QUIET
        return bool(self.unseen) and (last or is_overdue or not (more or self.tie is not None))

    def done(self) -> None:
        self.unseen, self.tie = 0, None

    def tie_in(self, parts: list[Events]) -> int | None:
        """Return the latest date of some labels if several have it, as others may follow."""
        dates = [part.label_times for part in parts if part.label_times is not None]
        latest = max((int(each.max(initial=NO_TIME)) for each in dates), default=NO_TIME)
        if latest == NO_TIME:
            return self.tie
        if latest == self.tie or sum(np.count_nonzero(each == latest) for each in dates) > 1:
            return latest
        return None


def dated(events: Events, date: int) -> Bools:
    """Say which events have a label of that date."""
    if events.label_times is None:
        return np.zeros(len(events), np.bool_)
    found: Bools = events.label_times == date
    return found
