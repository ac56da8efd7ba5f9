"""The sketch of two scores: positive and negative weight by the bins of both.

It has the score sketch's keys on both axes, and is exact up to `max_bins` distinct pairs. Past that
it drops as many low bits from both keys as it must, so the result depends on the samples alone.
"""

from typing import Self

import numpy as np

from streameval.accumulators.bins import JOINT_BIN, BinTable
from streameval.accumulators.engine import JointCore
from streameval.accumulators.state import Dump

_SAVED = JOINT_BIN.newbyteorder("<")


class JointSketch(JointCore):
    __slots__ = ()

    def bins(self) -> BinTable:
        """By the first key, and then the second."""
        table = self.table()
        return table[np.lexsort(table["keys"].T[::-1])]

    def absorb(self, other: Self, factors: tuple[float, float] = (1.0, 1.0)) -> None:
        """With a factor for the weights of each class."""
        if len(table := other.table()):
            table["weight"] *= factors
            self.add_table(table, other.shift)

    def dump(self) -> Dump:
        return {"shift": self.shift, "bins": self.bins().astype(_SAVED)}

    def restore(self, dump: Dump) -> None:
        shift, table = dump["shift"], dump["bins"].view(_SAVED).astype(JOINT_BIN)
        if type(shift) is not int or not 0 <= shift < 64 or (shift and self.max_bins is None):
            raise ValueError("the shift is out of range")
        counts, weights = table["count"], table["weight"]
        is_sound = (weights == 0) | (weights > 0) & (weights < np.inf) & (counts > 0)
        if not ((counts >= 0).all() and counts.any(axis=1).all() and is_sound.all()):
            raise ValueError("the bins are out of range")
        self.add_table(table, shift)
