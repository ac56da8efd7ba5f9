"""Read an alarm's spans as their labels will be once all have come.

Kinds of outcome whose labels take different times are summed in groups of their own. A group's
sums are divided by the share of its labels that is expected by now, and the whole span then counts
by the least of those shares. For recall, that is the test against the limit as the labels at hand
would show it. Shares are estimates, so each is taken at the end of its range that speaks against
the change that is looked for.

Where a label may be assumed, every prediction is summed with that label in the first group. One
that gets another label is summed in its kind's group, and again with the assumed label in that
group's *twin*, which is taken out of the first.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.monitor.alerts.evidence import Bets
from streameval.monitor.alerts.spans import (
    BETTER,
    BETTER_SQUARED,
    WHOLE,
    WORSE,
    WORSE_SQUARED,
    SpanSums,
)

AS_GIVEN = 0
"""The group of outcomes that stand for no others."""

KINDS = 1, 2, 3, 4
"""Right and wrong decisions; then where a label is assumed their twins, or else those unflagged."""

TWIN = 2  # how far a twin is from its group


class Expected(NamedTuple):
    """By group and span: the least, likely and greatest share of the labels that has come."""

    low: Floats
    likely: Floats
    high: Floats


Expectation = Callable[[SpanSums], Expected]


class SpanReading:
    """The spans at one moment. Nothing is `expected` where the labels are a fair sample.

    Attributes
    ----------
    known
        Which spans say anything yet.
    """

    def __init__(self, spans: SpanSums, expected: Expected | None, *, assumes: bool) -> None:
        self.spans, self._expected, self._assumes = spans, expected, assumes
        groups = spans.by_group
        self._has_twins = assumes and bool(groups[KINDS[0] + TWIN :, WHOLE].any())
        if expected is None and len(groups) > 1:
            groups = groups.sum(0, keepdims=True)
        elif self._has_twins:
            rest = groups[AS_GIVEN] - groups[KINDS[0] + TWIN :].sum(0)
            rest[rest <= 1e-12 * groups[AS_GIVEN]] = 0
            groups = np.concatenate([rest[None], groups[1:]])
        self._groups = groups
        self._least = np.ones(spans.size) if expected is None else expected.low.min(0)
        self.known: Bools = self._least > 0

    def bets(self, most_lost: float, *, on_worse: bool) -> Bets:
        """Return the sums for a bet that the mean is on the bad side, or else on the good one."""
        sides = [(WORSE, WORSE_SQUARED), (BETTER, BETTER_SQUARED)]
        won, lost = sides if on_worse else sides[::-1]
        if (expected := self._expected) is None:
            return Bets(*(self._groups[0, place] for place in won + lost), self.spans.counts)
        scale = self._least
        if self._has_twins:  # one outcome then loses its own excess and part of its twin's
            scale = scale * most_lost / (1 - (1 - most_lost) * scale)
        gains = self._side(scale, expected.high, won, lost)
        losses = self._side(scale, expected.low, lost, won)
        return Bets(*gains, *losses, scale * self.spans.counts)

    def excess(self, start: int, stop: int) -> tuple[float | None, int]:
        """Return how far the mean of some spans lies past the limit, and their outcomes."""
        groups, known = self._groups[:, :, start:stop], self.known[start:stop]
        factors: Floats | float = 1.0
        if (expected := self._expected) is not None:
            shares = np.maximum(expected.likely[:, start:stop], 1e-12)
            factors = 1 / shares
            if self._assumes:
                factors[KINDS[0] + TWIN :] = 1 - factors[KINDS[0] + TWIN :]
            factors *= shares.min(0) * known
        whole = float((factors * groups[:, WHOLE]).sum())
        excess = float((factors * (groups[:, WORSE] - groups[:, BETTER])).sum())
        count = round(self.spans.counts[start:stop] @ known)
        return excess / whole if whole > 0 else None, count

    def _side(
        self,
        scale: Floats,
        shares: Floats,
        own: tuple[int, int],
        opposite: tuple[int, int],
    ) -> tuple[Floats, Floats]:
        """Return the sums of one side and of its squares. A twin counts on the opposite side."""
        factors = scale / np.maximum(shares, 1e-12)
        sums, squares = (self._groups[:, place] for place in own)
        sums, roots = factors * sums, factors * np.sqrt(squares)
        if self._assumes:
            kinds, twins = slice(KINDS[0], KINDS[0] + TWIN), slice(KINDS[0] + TWIN, None)
            sums[twins] = (factors[twins] - scale) * self._groups[twins, opposite[0]]
            # Both are of the same outcomes, so by Cauchy and Schwarz their roots add.
            roots[kinds] += (factors[twins] - scale) * np.sqrt(self._groups[twins, opposite[1]])
            roots[twins] = 0
        return sums.sum(0), (roots**2).sum(0)
