"""A mixture of CUSUM e-detectors for a bounded mean (Shin, Ramdas and Rinaldo), from sums.

Each of a few gamblers bets that the mean is past its limit: an outcome that lies `x` past it
multiplies the wealth by ``1 + stake * x``, and one that falls below 1 starts again from 1. While
the mean is not past the limit no bet gains on average, so the mean wealth takes at least `budget`
outcomes, on average, to reach `budget`.

The sums of a span's gains and losses, and of their squares, give a lower bound on what it does to
the wealth. The bound is exact for outcomes that are yes or no.

A gambler's wealth is a likelihood ratio for a change at its last fresh start. So that of the
richest is the most likely onset, which is Page's estimate of a change point.
"""

import math
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats

# Each stake is the best one for a yes-or-no outcome whose odds have risen by this factor.
ODDS_RATIOS = np.array([[1.06], [1.15], [1.35], [1.75], [2.7], [6.0], [40.0]])
# The mixture leans on the timid gamblers. A bold one makes up for a small share in few outcomes.
SHARES = np.array([0.26, 0.26, 0.22, 0.18, 0.05, 0.02, 0.01])

_TIMIDITY = np.linspace(1, 0, len(SHARES))[:, None]
_CAUTION = 2  # times the rate at which heavy outcomes have come so far, at which they are feared
_TINY = 1e-300


class Tail(NamedTuple):
    """The weights of one side's outcomes: a bound on nearly all, those above it, and their rate."""

    bound: float = 1.0
    heavier: Floats = np.empty(0)
    rate: float = 0.0  # of each of those, per outcome


class Bets(NamedTuple):
    """For each span: the sums of its gains, losses and their squares, and how many bets it has.

    An outcome of weight 1 loses at most `most_lost`, and gains at most the rest of 1.
    """

    gains: Floats
    gain_squares: Floats
    losses: Floats
    loss_squares: Floats
    counts: Floats
    most_lost: Floats | float


def log_growth(bets: Bets, winning: Tail, losing: Tail) -> Floats:
    """Return what each span adds to each gambler's log wealth.

    Stakes shrink with the weights that may be lost on, and the timid ones with those that may be
    won on as well. The few outcomes that are heavier still could take more than a gambler has, so
    every bet pays for that chance.
    """
    odds, most_lost = ODDS_RATIOS - 1, bets.most_lost
    stakes = odds / (1 + most_lost * odds) / losing.bound
    if winning.bound > losing.bound:
        stakes *= (losing.bound / winning.bound) ** _TIMIDITY
    worst = most_lost * losing.bound
    bend = -(np.log1p(-stakes * worst) + stakes * worst) / worst**2
    size = (bets.gain_squares + _TINY) / (bets.gains + _TINY)
    growth: Floats = np.log1p(stakes * size)
    growth *= bets.gains / size
    growth -= stakes * bets.losses + bend * bets.loss_squares
    if len(losing.heavier):
        lost = most_lost * losing.heavier[:, None, None]
        unpaid = np.exp(-stakes * lost - bend * lost**2) - (1 - stakes * lost)
        growth -= _CAUTION * losing.rate * unpaid.sum(0) * bets.counts
    return growth


class Wealth:
    """The gamblers' log wealth after each span, from the span `start` on."""

    def __init__(self, growth: Floats, start: int) -> None:
        self._start = start
        self._totals = totals = np.zeros((len(growth), growth.shape[1] - start + 1))
        np.cumsum(growth[:, start:], 1, out=totals[:, 1:])
        self._wealth = totals[:, 1:] - np.minimum.accumulate(totals[:, :-1], 1)

    def reaches(self, level: float, first: int, effect: float = 1.0) -> Bools:
        """Say for each span from `first` on whether the mean wealth is at the level after it.

        Log wealth is divided by the design `effect`, since a burst is no more than one bet.
        """
        wealth = self._wealth[:, first - self._start :]
        reached: Bools = wealth.max(0) >= math.log(level) * effect
        if reached.any():
            mean = SHARES @ np.exp(np.minimum(wealth[:, reached] / effect, 100))
            reached[reached] = mean >= level
        return reached

    def onset(self, end: int, preferred: Bools) -> int:
        """Return the span at which the mean most likely passed the limit, as seen from `end`.

        It is a `preferred` one, unless that would halve the evidence.
        """
        stop = end - self._start + 1
        totals = self._totals[self._wealth[:, stop - 1].argmax(), : stop + 1]
        wealth = (totals[-1] - totals[:-1]).round(9)[::-1]  # of equals, the latest
        choices = np.where(preferred[self._start : end + 1][::-1], wealth, -np.inf)
        if choices.max() < wealth.max() / 2:
            choices = wealth
        return end - int(choices.argmax())

    def fresh_starts(self) -> list[int]:
        """Return the span at which each gambler last started again."""
        return [self._start + place for place in self._totals.argmin(1).tolist()]
