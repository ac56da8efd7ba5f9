"""What numpy can do for a batch at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import BIN, BinTable, Bools, Floats, Ints
from streameval.accumulators.pure.bins import Room


@dataclass(frozen=True)
class KeyedSamples:
    """Samples in the order in which they came."""

    keys: NDArray[np.uint64]
    sides: Ints
    weights: Floats

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | Bools) -> "KeyedSamples":
        return KeyedSamples(self.keys[rows], self.sides[rows], self.weights[rows])

    def sums(self, places: Ints, size: int) -> tuple[Ints, Floats]:
        """The count and the weight at each place, by class."""
        cells = 2 * places + self.sides
        counts = np.bincount(cells, minlength=2 * size).reshape(-1, 2)
        return counts, np.bincount(cells, self.weights, 2 * size).astype(float).reshape(-1, 2)

    def summed_by(self, places: Ints) -> Iterator[tuple[int, int, int, float]]:
        """Each place and class that occurs, with its count and weight."""
        counts, weights = self.sums(places, int(places.max(initial=0)) + 1)
        cells = np.nonzero(counts)
        return zip(*(c.tolist() for c in (*cells, counts[cells], weights[cells])), strict=True)

    def running_totals(self, totals: list[float]) -> Floats:
        """By class, after each sample."""
        return np.vstack([totals, self.weights[:, None] * np.eye(2)[self.sides]]).cumsum(0)[1:]

    def places_in(self, table: BinTable, room: Room) -> tuple[Ints, Bools]:
        """The bin that is nearest to each sample, and whether that may fail to take one of them."""
        lows, highs, keys = table["low"].copy(), table["high"].copy(), self.keys
        lower = (np.searchsorted(lows, keys, "right") - 1).clip(0)
        upper = (lower + 1).clip(max=len(table) - 1)
        is_nearer = (keys > highs[lower]) & (keys ^ lows[upper] < keys ^ highs[lower])
        places = np.where(is_nearer, upper, lower)

        limits = np.tile(room.share * np.array(room.totals), (len(table), 1))
        limits[highs > room.summit, 0] = 0
        counts, weights = self.sums(places, len(table))
        loads = table["weight"] + weights + table["below"] + table["above"]
        troubled = ((loads >= limits) & (counts > 0)).any(1)
        troubled[places[:2]] = troubled[places[2:][places[2:] == places[:-2]]] = True  # by a rush
        troubled &= lows < highs
        troubled[places[(keys < lows[places]) | (keys > highs[places])]] = True
        return places, troubled[places]


def table_of(samples: KeyedSamples) -> BinTable:
    """A bin for each distinct score."""
    keys, places = np.unique(samples.keys, return_inverse=True)
    table = np.zeros(len(keys), BIN)
    table["low"] = table["high"] = keys
    table["count"], table["weight"] = samples.sums(places, len(keys))
    return table


def pooled(first: BinTable, second: BinTable) -> BinTable:
    """Of two exact tables, which are not both empty."""
    table = np.concatenate([first, second])
    table = table[np.argsort(table["low"], kind="stable")]
    starts = np.flatnonzero(np.append(True, table["low"][1:] != table["low"][:-1]))
    pool = table[starts]
    for name in ("count", "weight"):
        pool[name] = np.add.reduceat(table[name], starts)
    return pool
