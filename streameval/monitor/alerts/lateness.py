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
"""Right and wrong decisions, and the same two among the unflagged. Or where a label is assumed:
decisions for another label and for that one, and then their twins."""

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
        if expected is None and len(groups) > 1:
            groups = groups.sum(0, keepdims=True)
        elif assumes:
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
            gains, gain_squares, losses, loss_squares = self._groups[0, [*won, *lost]]
            return Bets(gains, gain_squares, losses, loss_squares, self.spans.counts, most_lost)
        gains, gain_squares, best = self._side(expected.high, won, lost, 1 - most_lost)
        losses, loss_squares, worst = self._side(expected.low, lost, won, most_lost)
        # From the worst outcome to the best is 1 again, as for a limit that the shares have moved.
        scale = self.known / np.where(self.known, best + worst, 1)
        return Bets(
            scale * gains,
            scale**2 * gain_squares,
            scale * losses,
            scale**2 * loss_squares,
            self.known * self.spans.counts,
            np.where(self.known, scale * worst, most_lost),
        )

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
        count = round(float(self.spans.counts[start:stop] @ known))
        return excess / whole if whole > 0 else None, count

    def _side(
        self, shares: Floats, own: tuple[int, int], opposite: tuple[int, int], most: float
    ) -> tuple[Floats, Floats, Floats]:
        """Return the sums of one side and of its squares, and the most that one outcome can add.

        That is `most` before it is scaled. A twin counts on the opposite side.
        """
        groups, factors = self._groups, self._least / np.maximum(shares, 1e-12)
        sums, roots = factors * groups[:, own[0]], factors * np.sqrt(groups[:, own[1]])
        has_own, has_opposite = (
            groups[:, side[0]].max(1, keepdims=True) > 0 for side in (own, opposite)
        )
        bounds = factors * most * (has_own | ~has_opposite)
        if self._assumes:
            kinds, twins = slice(KINDS[0], KINDS[0] + TWIN), slice(KINDS[0] + TWIN, None)
            missed = factors[twins] - self._least
            sums[twins] = missed * groups[twins, opposite[0]]
            # Both are of the same outcomes, so by Cauchy and Schwarz their roots add.
            roots[kinds] += missed * np.sqrt(groups[twins, opposite[1]])
            bounds[kinds] += missed * (1 - most) * has_opposite[twins]
            roots[twins] = bounds[twins] = 0
        return sums.sum(0), (roots**2).sum(0), np.maximum(bounds.max(0), 1e-9 * self._least)
