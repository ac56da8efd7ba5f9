"""The heaviest weights that an alarm has seen, which say how much it can stake."""

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.monitor.alerts.evidence import Tail
from streameval.monitor.alerts.spans import Excesses

_KEPT = 32
_ONE_IN = 64  # at most so few outcomes lie above a bound
_FEWEST = 30  # outcomes on a side, before its own weights are trusted to be the lighter ones


class Heaviest:
    """For the bad side of the limit and the good one: the number of outcomes, and the top weights.

    It has no weights while all have been 1.
    """

    def __init__(self) -> None:
        self.counts = [0, 0]
        self.weights: list[list[float]] = []  # falling

    def add(self, rows: Excesses) -> None:
        if not self.weights and (rows.weights != 1).any():
            self.weights = [[1.0] * min(count, _KEPT) for count in self.counts]
        for side, weights in enumerate(_by_side(rows)):
            self.counts[side] += len(weights)
            if self.weights:
                pooled = np.sort(np.append(weights, self.weights[side]))
                self.weights[side] = pooled[::-1][:_KEPT].tolist()

    def remove(self, rows: Excesses) -> None:
        """The lightest that is kept stands in for one that leaves."""
        for kept, weights in zip(self.weights, _by_side(rows), strict=False):
            for weight in weights[weights > min(kept, default=np.inf)].tolist():
                if weight in kept:
                    kept.append(kept[-1])
                    kept.remove(weight)

    def tails(self) -> tuple[Tail, Tail]:
        """Return that of the bad side and that of the good one."""
        if not any(self.weights):
            return Tail(), Tail()
        return self._tail(0), self._tail(1)

    def _tail(self, side: int) -> Tail:
        if self.counts[side] < _FEWEST:
            return Tail(max(kept[0] for kept in self.weights if kept))
        kept = self.weights[side]
        above = min(self.counts[side] // _ONE_IN, len(kept) - 1)
        return Tail(kept[above], np.array(kept[:above]), 1 / sum(self.counts))


def _by_side(rows: Excesses) -> tuple[Floats, Floats]:
    counted = (rows.counts > 0) & (rows.weights > 0)
    return rows.weights[counted & (rows.excesses > 0)], rows.weights[counted & (rows.excesses <= 0)]
