"""The running count of rightly ordered pairs, which is AUC's numerator."""

import math

from sortedcontainers import SortedDict

from streameval.accumulators.pure.bins import Bin
from streameval.accumulators.pure.tally import MAX_REMOVALS

BLOCK_SIZE = 128
MAX_FALL = 64  # for each class, so that the product of the two falls no further than a Tally


class PairCount:
    """Follows the changes to `bins` in O(blocks + BLOCK_SIZE) each."""

    def __init__(self, bins: "SortedDict[int, Bin]") -> None:
        self._bins = bins
        self._blocks: SortedDict[int, list[float]] = SortedDict({0: [0.0, 0.0]})
        self._pairs = 0.0
        self._totals = [0.0, 0.0]
        self._peaks = [0.0, 0.0]
        self._removals = 0
        block = self._blocks[0]
        for position, (bin_id, entry) in enumerate(bins.items()):
            if position % BLOCK_SIZE == 0:
                block = self._blocks[bin_id] = [0.0, 0.0]
            self._pairs += entry.weight[1] * (self._totals[0] + entry.weight[0] / 2)
            for side in (0, 1):
                block[side] += entry.weight[side]
                self._totals[side] += entry.weight[side]

    @property
    def imprecise(self) -> bool:
        """Whether removals have left enough rounding, or empty blocks, to count afresh."""
        return (
            any(self._totals[side] * MAX_FALL < self._peaks[side] for side in (0, 1))
            or self._removals > MAX_REMOVALS
            or len(self._blocks) > 2 + 4 * len(self._bins) // BLOCK_SIZE
        )

    def auc(self) -> float:
        all_pairs = self._totals[0] * self._totals[1]
        return min(max(self._pairs / all_pairs, 0.0), 1.0) if all_pairs > 0 else math.nan

    def change(self, bin_id: int, side: int, weight: float) -> None:
        """Count `weight`, negative for a removal, before it goes into its bin."""
        start = next(self._blocks.irange(maximum=bin_id, reverse=True))
        earlier = [self._bins[i] for i in self._bins.irange(start, bin_id - 1)]
        if len(earlier) > BLOCK_SIZE:
            self._split(start, bin_id, earlier)
            start, earlier = bin_id, []
        other = 1 - side
        below = sum(self._blocks[i][other] for i in self._blocks.irange(maximum=start - 1))
        below += sum(entry.weight[other] for entry in earlier)
        below += self._bins[bin_id].weight[other] / 2
        self._pairs += weight * (below if side else self._totals[1] - below)
        if weight < 0:
            self._peaks[side] = max(self._peaks[side], self._totals[side])
            self._removals += 1
        self._blocks[start][side] += weight
        self._totals[side] += weight

    def _split(self, start: int, at: int, earlier: list[Bin]) -> None:
        whole = self._blocks[start]
        kept = self._blocks[start] = [sum(e.weight[side] for e in earlier) for side in (0, 1)]
        self._blocks[at] = [whole[side] - kept[side] for side in (0, 1)]
