"""How far one distribution is from another, and how much of that chance cannot account for."""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.sketch import Sketch

_LEAST_SHARE = 1e-4  # an empty bin would make the PSI infinite
_TENTHS = np.arange(1, 10) / 10 - 1e-12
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
        ours, theirs = (np.sqrt(np.maximum(each.values, 0)) for each in (self, earlier))
        gaps, variance = theirs - ours, 1 / self.size + 1 / earlier.size
        pooled = self.values * self.size + earlier.values * earlier.size
        expected = (pooled[pooled > 0] / (self.size + earlier.size) / variance).tolist()
        # The root of a small count varies more.
        excess = sum(min(_SPARSE / count, 1) for count in expected) / len(expected)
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
        running = np.zeros(len(bins) + 1)
        (bins["weight"][:, 0] + bins["weight"][:, 1]).cumsum(out=running[1:])
        self._running, self._is_exact = running / running[-1], sketch.exact
        self.lowest, self.highest = float(self._lows[0]), float(self.highs[-1])
        total, squares = sketch.total, sum(side.squares for side in sketch.weights)
        self.size = max(total / squares * total, 1.0) if squares > 0 else 1.0

    @cached_property
    def deciles(self) -> tuple[Floats, Floats]:
        """Ties leave fewer than nine. Second come those that over a tenth of the scores equal."""
        places = self._running[1:].searchsorted(_TENTHS)
        low, high, before = self._lows[places], self.highs[places], self._running[places]
        shares = self._running[places + 1] - before
        deciles = low + (high - low) * ((_TENTHS - before) / shares)
        return _distinct(deciles), _distinct(high[(low == high) & (shares > 0.1 + 1e-12)])

    def up_to(self, scores: Floats) -> Floats:
        """The share at or below each score. A bin that one cuts is shared out by distance."""
        whole = self.highs.searchsorted(scores, "right")
        if self._is_exact:
            return np.asarray(self._running[whole])
        cut = np.minimum(whole, len(self.highs) - 1)
        low, high = self._lows[cut], self.highs[cut]
        is_cut = (low < scores) & (scores < high)
        part = np.divide(scores - low, high - low, out=np.zeros(len(scores)), where=is_cut)
        shares: Floats = self._running[whole] + part * (self._running[cut + 1] - self._running[cut])
        return shares

    def shares(self, edges: Floats) -> Floats:
        """Up to the first edge, up to each further one, and above the last."""
        running = np.concatenate([[0.0], self.up_to(edges), [1.0]])
        shares: Floats = running[1:] - running[:-1]
        return shares

    def outside(self, lowest: float, highest: float) -> float:
        if lowest <= self.lowest and self.highest <= highest:
            return 0.0
        below, up_to = self.up_to(np.array([math.nextafter(lowest, -math.inf), highest])).tolist()
        return float(below + (1 - up_to))

    def widest_gap(self, other: Self) -> float:
        """Between the two cumulative distributions, at this one's scores."""
        return float(np.abs(self._running[1:] - other.up_to(self.highs)).max())


def _distinct(values: Floats) -> Floats:
    """`np.unique`, which for so few is slower."""
    return np.array(sorted(set(values.tolist())), np.float64)


class ScoreShift:
    """Some scores beside a reference's, in the bins of the PSI.

    The `edges` are the reference's deciles. A heavy tie is also parted from the scores under it, if
    there are any, or a shift from the one to the others would not show.
    """

    def __init__(self, now: Distribution, reference: Distribution) -> None:
        self.now, self.reference = now, reference
        self.edges, ties = reference.deciles
        if len(ties):
            edges = np.union1d(self.edges, np.nextafter(ties, -np.inf))
            is_used = (now.shares(edges) + reference.shares(edges))[:-1] > 0
            self.edges = np.union1d(self.edges, edges[is_used])
        self.shares = BinShares(now.shares(self.edges), now.size)
        self.earlier = BinShares(reference.shares(self.edges), reference.size)

    @cached_property
    def psi(self) -> float:
        """The population stability index."""
        return self.shares.psi(self.earlier)

    def least_psi(self, classes: int) -> float:
        """The part of the PSI that chance cannot account for, in one of so many classes."""
        return self.shares.least_psi(self.earlier, surprise_of(classes))

    @cached_property
    def ks_distance(self) -> float:
        """The widest gap between the two cumulative distributions."""
        return max(self.now.widest_gap(self.reference), self.reference.widest_gap(self.now))
