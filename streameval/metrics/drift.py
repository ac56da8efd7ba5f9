"""How far one distribution of scores is from another. Only their order counts."""

from functools import cached_property

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.sketch import Sketch

_LEAST_SHARE = 1e-4  # an empty bin would make the PSI infinite


class Distribution:
    """The scores of a sketch that has weight, whatever their class."""

    def __init__(self, sketch: Sketch) -> None:
        bins = sketch.bins()
        self._lows, self.highs = bins["low"].copy(), bins["high"].copy()
        running = np.append(0.0, (bins["weight"][:, 0] + bins["weight"][:, 1]).cumsum())
        self._running = running / running[-1]
        self.lowest, self.highest = float(self._lows[0]), float(self.highs[-1])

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
    ours, theirs = (np.maximum(d.shares(edges), _LEAST_SHARE) for d in (now, reference))
    return float(((ours - theirs) * np.log(ours / theirs)).sum())


def ks_distance(now: Distribution, reference: Distribution) -> float:
    """The widest gap between the two cumulative distributions."""
    scores = np.append(now.highs, reference.highs)
    return float(np.abs(now.up_to(scores) - reference.up_to(scores)).max())
