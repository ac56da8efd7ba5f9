"""The hot loops of the sketch of two scores."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from streameval.accumulators.bins import JOINT_BIN, BinTable, Bools, Floats, Sieve
from streameval.accumulators.keys import key_of, keys_of
from streameval.accumulators.pure.bins import dither


class JointCore:
    """Weight by two scores and a class, in at most `max_bins` bins. Input is trusted."""

    _bins: dict[tuple[int, ...], list[float]]  # two counts, and then two weights
    _sieves: Sequence[Sieve]

    def __init__(self, max_bins: int | None) -> None:
        self.max_bins = max_bins
        self._clear()

    def thin(self) -> None:
        """It is called when the bins are too many, and calls `keep_sample`."""
        raise NotImplementedError

    def keep_sample(self, table: BinTable, sieves: Sequence[Sieve]) -> None:
        """Replace the bins, and sieve each class's later pairs."""
        rows = zip(*(table[name].tolist() for name in ("keys", "count", "weight")), strict=True)
        self._bins = {tuple(keys): [*counts, *weights] for keys, counts, weights in rows}
        self._sieves, self.exact = sieves, False

    def add(self, truth: bool, first: float, second: float, weight: float) -> None:
        self.count += 1
        self._offer(int(truth), key_of(first), key_of(second), 1, weight)

    def remove(self, truth: bool, first: float, second: float, weight: float) -> None:
        """A pair that the sample lacks needs no undoing."""
        entry = self._bins.get(place := (key_of(first), key_of(second)), [0, 0, 0.0, 0.0])
        self.count -= 1
        if entry[truth] > 1 and (self.exact or entry[2 + truth] > weight):
            entry[truth] -= self.exact
            entry[2 + truth] = max(entry[2 + truth] - weight, 0.0)
        else:
            entry[truth], entry[2 + truth] = 0, 0.0
        if not (entry[0] or entry[1]):
            self._bins.pop(place, None)
        if not self.count:
            self._clear()
        elif 4 * len(self._bins) < (self.max_bins or 0):
            self._sieves = ()

    def held(self, truth: bool, first: float, second: float) -> tuple[int, float]:
        """The count and the weight of a class in the bin of these scores."""
        entry = self._bins.get((key_of(first), key_of(second)), (0, 0, 0.0, 0.0))
        return int(entry[truth]), entry[2 + truth]

    def add_many(
        self, truths: Bools, first: Floats, second: Floats, weights: Floats | None
    ) -> None:
        each = np.ones(len(truths)) if weights is None else weights
        columns = truths.astype(int), keys_of(first), keys_of(second), each
        self.count += len(truths)
        for side, x, y, weight in zip(*(column.tolist() for column in columns), strict=True):
            self._offer(side, x, y, 1, weight)

    def add_table(self, table: BinTable, count: int, exact: bool) -> None:
        """Add the bins of a sketch that has seen so many pairs."""
        self.count += count
        self.exact &= exact
        for (x, y), counts, weights in zip(
            *(table[n].tolist() for n in JOINT_BIN.names or ()), strict=True
        ):
            for side in (0, 1):
                if counts[side]:
                    self._offer(side, x, y, counts[side], weights[side])

    def table(self) -> BinTable:
        """The bins, in any order."""
        return np.array([(keys, e[:2], e[2:]) for keys, e in self._bins.items()], JOINT_BIN)

    def _offer(self, side: int, x: int, y: int, count: int, weight: float) -> None:
        self._offers += 1
        if self._sieves:
            (first, second), floor, bar = self._sieves[side]
            apart = bisect_left(first, x) - bisect_left(second, y)
            importance = weight * (floor + apart * apart)
            if importance < bar:
                if importance <= bar * dither(self._offers):
                    return
                weight = bar / (floor + apart * apart)
        entry = self._bins.setdefault((x, y), [0, 0, 0.0, 0.0])
        entry[side] += count
        entry[2 + side] += weight
        if self.max_bins is not None and len(self._bins) > self.max_bins:
            self.thin()

    def _clear(self) -> None:
        self.count, self.exact, self._offers = 0, True, 0
        self._bins, self._sieves = {}, ()
