"""The hot loops of the sketch of two scores."""

import numpy as np

from streameval.accumulators.bins import JOINT_BIN, BinTable, Bools, Floats
from streameval.accumulators.keys import key_of, keys_of


class JointCore:
    """Weight by two scores and a class, in at most `max_bins` bins. Input is trusted."""

    def __init__(self, max_bins: int | None) -> None:
        self.max_bins, self.shift = max_bins, 0
        self._bins: dict[tuple[int, int], list[float]] = {}  # two counts, and then two weights

    def add(self, truth: bool, first: float, second: float, weight: float) -> None:
        entry = self._bins.setdefault(self._id(first, second), [0, 0, 0.0, 0.0])
        entry[truth] += 1
        entry[2 + truth] += weight
        if self.max_bins is not None and len(self._bins) > self.max_bins:
            self.add_table(np.empty(0, JOINT_BIN), 0)

    def remove(self, truth: bool, first: float, second: float, weight: float) -> None:
        entry = self._bins[place := self._id(first, second)]
        entry[truth] -= 1
        entry[2 + truth] = max(entry[2 + truth] - weight, 0.0) if entry[truth] else 0.0
        if not (entry[0] or entry[1]):
            del self._bins[place]
        self.shift *= bool(self._bins)

    def held(self, truth: bool, first: float, second: float) -> tuple[int, float]:
        """The count and the weight of a class in the bin of these scores."""
        entry = self._bins.get(self._id(first, second), (0, 0, 0.0, 0.0))
        return int(entry[truth]), entry[2 + truth]

    def add_many(
        self, truths: Bools, first: Floats, second: Floats, weights: Floats | None
    ) -> None:
        if len(truths) <= len(self._bins) // 4:  # too few to be worth rebuilding the bins
            each = np.ones(len(truths)) if weights is None else weights
            for sample in zip(*(c.tolist() for c in (truths, first, second, each)), strict=True):
                self.add(*sample)
            return
        table, rows = np.zeros(len(truths), JOINT_BIN), np.arange(len(truths))
        table["keys"] = np.column_stack([keys_of(first), keys_of(second)])
        table["count"][rows, 1 * truths] = 1
        table["weight"][rows, 1 * truths] = 1.0 if weights is None else weights
        self.add_table(table, 0)

    def add_table(self, table: BinTable, shift: int) -> None:
        """Add the bins of a sketch that has this shift."""
        table, least, enough = np.concatenate([self.table(), table]), max(shift, self.shift), 63
        while self.max_bins is not None and least < enough:
            middle = (least + enough) // 2
            fits = len(_pooled(table, middle)) <= self.max_bins
            least, enough = (least, middle) if fits else (middle + 1, enough)
        table, self.shift = _pooled(table, least), least
        columns = (table["keys"] >> np.uint64(least), table["count"], table["weight"])
        rows = zip(*(column.tolist() for column in columns), strict=True)
        self._bins = {tuple(ids): [*counts, *weights] for ids, counts, weights in rows}

    def table(self) -> BinTable:
        """The bins, in any order."""
        shift = self.shift
        rows = [((x << shift, y << shift), e[:2], e[2:]) for (x, y), e in self._bins.items()]
        return np.array(rows, JOINT_BIN)

    def _id(self, first: float, second: float) -> tuple[int, int]:
        return key_of(first) >> self.shift, key_of(second) >> self.shift


def _pooled(table: BinTable, shift: int) -> BinTable:
    ids = table["keys"] >> np.uint64(shift)
    order = np.lexsort(ids.T)
    starts = np.flatnonzero(np.append(True, np.diff(ids[order], axis=0).any(1))[: len(table)])
    pooled = table[order[starts]]
    for name in ("count", "weight") if len(table) else ():
        pooled[name] = np.add.reduceat(table[name][order], starts)
    return pooled
