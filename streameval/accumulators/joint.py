"""The sketch of two scores, from which the variance of a difference in AUC is estimated.

It holds every pair of scores, up to `max_bins` distinct ones. Past that it holds a weighted sample
of each class. A pair's chance follows its weight and how far apart the two models rank it, so that
rare disagreements, which make most of the variance, are nearly all kept. The choice depends on the
pairs and their order alone.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import JOINT_BIN, RANKS, BinTable, Floats, Sieve
from streameval.accumulators.engine import JointCore
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.state import Dump

_SAVED = JOINT_BIN.newbyteorder("<")
_LEAST_FLOOR = 1e-3
_GOLDEN, _SILVER = 0.6180339887498949, 0.41421356237309515


class JointSketch(JointCore):
    __slots__ = ()

    def bins(self) -> BinTable:
        """By the first key, and then the second."""
        table = self.table()
        firsts, seconds = table["keys"].T
        order = firsts.argsort()
        firsts = firsts[order]
        if len(ties := (firsts[1:] == firsts[:-1]).nonzero()[0]):  # mostly few, so sort only those
            is_tied = np.zeros(len(table), np.bool_)
            is_tied[ties] = is_tied[ties + 1] = True
            tied = order[is_tied]
            order[is_tied] = tied[np.lexsort((seconds[tied], firsts[is_tied]))]
        return np.asarray(table.take(order))

    def thin(self) -> None:
        """Keep half of `max_bins`, and sieve later pairs as finely."""
        assert self.max_bins is not None
        table = self.bins()
        keys, weights = table["keys"].T.copy(), table["weight"].T.copy()
        members = [np.flatnonzero(side) for side in weights]
        sieves = []
        for side, rows in enumerate(members):
            others = members[1 - side]
            cuts = np.array([_quantiles(own[others], weights[1 - side, others]) for own in keys])
            first, second = map(np.searchsorted, cuts, keys.take(rows, 1))
            squares, own = np.square(first - second, dtype=float), weights[side, rows]
            # Half of the sample ignores the ranks, which may be out of date for later pairs.
            floor = max(float(squares @ (own / own.sum())), _LEAST_FLOOR)
            importance = own * (floor + squares)
            bar = _bar(importance, max(self.max_bins // 4, self.max_bins // 2 - len(others)))
            chances = importance / np.maximum(importance, bar)
            is_kept = np.diff(np.floor(chances.cumsum() + _GOLDEN), prepend=0) > 0
            weights[side, rows] = np.divide(own, chances, out=0 * own, where=is_kept)
            sieves.append(Sieve(cuts.tolist(), floor, bar))
        table["weight"] = weights.T
        table = table.compress(weights.any(axis=0))
        table["count"] *= table["weight"] > 0
        self.keep_sample(table, sieves)

    def absorb(self, other: Self, factors: tuple[float, float] = (1.0, 1.0)) -> None:
        """With a factor for the weights of each class."""
        if other.count:
            table = (
                other.bins() if other.count + self.count > (self.max_bins or 0) else other.table()
            )
            table["weight"] *= factors
            self.add_table(table, other.count, other.exact)

    def dump(self) -> Dump:
        return {"bins": self.bins().astype(_SAVED), **({} if self.exact else {"count": self.count})}

    def restore(self, dump: Dump, models: Sequence[Sketch]) -> None:
        """`models` are the sketches of the two scores."""
        table = dump["bins"].view(_SAVED).astype(JOINT_BIN)
        counts, weights = table["count"], table["weight"]
        is_sound = (weights == 0) | (weights > 0) & (weights < np.inf) & (counts > 0)
        if not ((counts >= 0).all() and counts.any(axis=1).all() and is_sound.all()):
            raise ValueError("the bins are out of range")
        count, shift = dump.get("count", int(counts.sum())), dump.get("shift", 0)
        if not (type(count) is type(shift) is int and 0 <= count < 1 << 63 and 0 <= shift < 64):
            raise ValueError("the count or the shift is out of range")
        if shift:
            table = np.concatenate([_drawn_from_grid(table, shift, models, s) for s in (0, 1)])
        self.add_table(table, count, not shift and "count" not in dump)


def _quantiles(keys: NDArray[np.uint64], weights: Floats) -> NDArray[np.uint64]:
    if not len(keys):
        return np.zeros(RANKS - 1, np.uint64)
    order = keys.argsort()
    running = weights[order].cumsum()
    shares = (np.arange(1, RANKS) - _SILVER) / RANKS
    quantiles: NDArray[np.uint64] = keys[order[running.searchsorted(running[-1] * shares)]]
    return quantiles


def _bar(importance: Floats, size: int) -> float:
    """The importance that is sure of a place, if the chances of all are to add up to `size`."""
    if len(importance) <= size:
        return 0.0
    rising = np.sort(importance)
    bars = rising.cumsum()[-size:] / np.arange(1, size + 1)
    return float(bars.min())


def _drawn_from_grid(grid: BinTable, shift: int, models: Sequence[Sketch], side: int) -> BinTable:
    """Format 1 dropped `shift` bits of both keys. Inside each cell of that grid, each score is
    drawn from its own model's sketch, which makes the variance err high."""
    grid = grid[grid["weight"][:, side] > 0]
    weights = grid["weight"][:, side]
    draws = np.ceil(weights / weights.sum() * len(grid) / 2).astype(np.intp)
    table = np.zeros(draws.sum(), JOINT_BIN)
    table["count"][:, side], table["weight"][:, side] = 1, (weights / draws).repeat(draws)
    for axis, step in enumerate((_GOLDEN, _SILVER) if len(table) else ()):
        bins, least = models[axis].table(), grid["keys"][:, axis].repeat(draws)
        most = least | np.uint64((1 << shift) - 1)
        running = np.append(0.0, bins["weight"][:, side].cumsum())
        start = running[bins["high"].searchsorted(least)]
        end = running[bins["low"].searchsorted(most, "right")]
        spots = np.arange(1, len(table) + 1) * step % 1
        drawn = bins[
            (running.searchsorted(start + (end - start) * spots) - 1).clip(0, len(bins) - 1)
        ]
        low, high = drawn["low"].clip(least, most), drawn["high"].clip(least, most)
        table["keys"][:, axis] = low + ((high - low) * spots).astype(np.uint64)
    return table
