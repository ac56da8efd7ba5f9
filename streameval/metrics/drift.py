"""How far one distribution is from another, and how much of that chance cannot account for."""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.sketch import Sketch

_LEAST_SHARE = 1e-4  # an empty bin would make the PSI infinite
_SPARSE = 3  # rows in a bin
_DOUBT = 0.01  # the most often that chance lifts a report's least PSI above the true one


class BinShares(NamedTuple):
    """The share of some rows in each bin, and how many independent rows they are worth."""

    values: Floats
    size: float

    @classmethod
    def of_sums(cls, sums: Floats, squares: float) -> Self:
        """From the weight in each bin, and the sum of the squares of all the weights."""
        total = float(sums.sum())
        return cls(sums / total, total / squares * total)

    def psi(self, earlier: Self) -> float:
        """The population stability index."""
        return float(_psi(self.values, earlier.values))

    def least_psi(self, earlier: Self, surprise: float) -> float:
        """Return a PSI that the true one is under with a chance of at most exp(-`surprise`).

        The roots of shares vary alike in every bin, so their squared distance is a noncentral
        chi-square. Both sides are drawn together until it is as small as that allows.
        """
        ours, theirs = np.sqrt(self.values.clip(0)), np.sqrt(earlier.values.clip(0))
        gaps, variance = theirs - ours, 1 / self.size + 1 / earlier.size
        pooled = np.average([self.values, earlier.values], 0, [self.size, earlier.size])
        expected = pooled[pooled > 0] / variance
        excess = np.minimum(_SPARSE / expected, 1).mean()  # the root of a small count varies more
        seen, freedom = 4 * float(gaps @ gaps) / variance / (1 + excess), len(expected) - 1
        # Birgé's bound on the upper tail, solved for the noncentrality.
        root = math.sqrt(max(2 * seen - freedom, 0)) - 2 * math.sqrt(surprise)
        if root <= math.sqrt(freedom):
            return 0.0
        pull = gaps * (1 - math.sqrt((root**2 - freedom) / 2 / seen)) / variance
        least = _psi((ours + pull / self.size) ** 2, (theirs - pull / earlier.size) ** 2)
        return min(float(least), self.psi(earlier))


def surprise_of(columns: int) -> float:
    """Return the `surprise` for a report that looks at so many columns or classes."""
    return math.log(max(columns, 1) / _DOUBT)


def fair_psi(sums: Floats, squares: Floats, earlier: BinShares) -> Floats:
    """Return the PSI less what chance adds on average, for each row of sums by bin."""
    totals = sums.sum(-1)
    sizes = totals / squares * totals
    floors = np.maximum(0.5 / np.minimum(sizes, earlier.size), _LEAST_SHARE)[..., None]
    freedom = np.count_nonzero(earlier.values) - 1
    psis = _psi(sums / totals[..., None], earlier.values, floors)
    fair: Floats = psis - freedom * (1 / sizes + 1 / earlier.size)
    return fair


def _psi(now: Floats, earlier: Floats, floor: Floats | float = _LEAST_SHARE) -> Floats:
    ours, theirs = np.maximum(now, floor), np.maximum(earlier, floor)
    psis: Floats = ((ours - theirs) * np.log(ours / theirs)).sum(-1)
    return psis


class Distribution:
    """The scores of a sketch that has weight, whatever their class."""

    def __init__(self, sketch: Sketch) -> None:
        bins = sketch.bins()
        self._lows, self.highs = bins["low"].copy(), bins["high"].copy()
        running = np.append(0.0, (bins["weight"][:, 0] + bins["weight"][:, 1]).cumsum())
        self._running = running / running[-1]
        self.lowest, self.highest = float(self._lows[0]), float(self.highs[-1])
        total, squares = np.sum([(side.total, side.squares) for side in sketch.weights], 0)
        self.size = max(float(total / squares * total), 1.0) if squares > 0 else 1.0

    @cached_property
    def deciles(self) -> tuple[Floats, Floats]:
        """Ties leave fewer than nine. Second come those that over a tenth of the scores equal."""
        tenths = np.arange(1, 10) / 10 - 1e-12
        places = np.searchsorted(self._running[1:], tenths)
        low, high, shares = self._lows[places], self.highs[places], np.diff(self._running)[places]
        deciles = low + (high - low) * ((tenths - self._running[places]) / shares)
        return np.unique(deciles), np.unique(high[(low == high) & (shares > 0.1 + 1e-12)])

    def up_to(self, scores: Floats) -> Floats:
        """The share at or below each score. A bin that one cuts is shared out by distance."""
        whole = np.searchsorted(self.highs, scores, "right")
        cut = np.minimum(whole, len(self.highs) - 1)
        low, high = self._lows[cut], self.highs[cut]
        is_cut = (low < scores) & (scores < high)
        part = np.divide(scores - low, high - low, out=np.zeros(len(scores)), where=is_cut)
        shares: Floats = self._running[whole] + part * (self._running[cut + 1] - self._running[cut])
        return shares

    def shares(self, edges: Floats) -> Floats:
        """Up to the first edge, up to each further one, and above the last."""
        return np.diff(self.up_to(edges), prepend=0.0, append=1.0)

    def outside(self, lowest: float, highest: float) -> float:
        below, _, above = self.shares(np.array([np.nextafter(lowest, -np.inf), highest]))
        return float(below + above)


def psi_edges(now: Distribution, reference: Distribution) -> Floats:
    """The reference's deciles. A heavy tie is also parted from the scores under it, if there are
    any, or a shift from the one to the others would not show."""
    deciles, ties = reference.deciles
    edges = np.union1d(deciles, np.nextafter(ties, -np.inf))
    is_used = (now.shares(edges) + reference.shares(edges))[:-1] > 0
    return np.union1d(deciles, edges[is_used])


def psi(now: Distribution, reference: Distribution) -> float:
    """The population stability index."""
    edges = psi_edges(now, reference)
    return float(_psi(now.shares(edges), reference.shares(edges)))


def least_psi(now: Distribution, reference: Distribution, classes: int) -> float:
    """The part of the PSI that chance cannot account for, in one of so many classes."""
    edges = psi_edges(now, reference)
    ours, theirs = (BinShares(each.shares(edges), each.size) for each in (now, reference))
    return ours.least_psi(theirs, surprise_of(classes))


def ks_distance(now: Distribution, reference: Distribution) -> float:
    """The widest gap between the two cumulative distributions."""
    scores = np.append(now.highs, reference.highs)
    return float(np.abs(now.up_to(scores) - reference.up_to(scores)).max())
