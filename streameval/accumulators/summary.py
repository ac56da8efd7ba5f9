"""What a pass over a sketch's bins gives, from the highest score down."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import BinTable, Floats


class BinSummary(NamedTuple):
    """Each bin counts as a tie. A figure needs weight in each class that its metric does."""

    negatives: float
    positives: float
    ks: float
    eer: float
    ece: float


class BinRanges(NamedTuple):
    """The least and the most that each figure can be, whatever the bins hide."""

    roc_auc: tuple[float, float]
    average_precision: tuple[float, float]
    ks: tuple[float, float]
    eer: tuple[float, float]
    ece_doubt: float


class Flagged(NamedTuple):
    """The weight of one class above each cut: as counted, at least and at most.

    Cut k has the k highest bins above it, so there is one more cut than there are bins.
    """

    counted: Floats
    least: Floats
    most: Floats

    @classmethod
    def of(cls, falling: BinTable, side: int) -> "Flagged":
        counted = np.append(0.0, falling["weight"][:, side].cumsum())
        least = counted - np.append(falling["above"][:, side], 0.0)
        most = counted + np.append(0.0, falling["below"][:, side])
        return cls(counted, np.maximum(least, 0.0), np.minimum(most, counted[-1]))

    def rates(self) -> "Flagged":
        return Flagged(*(weights / self.counted[-1] for weights in self))

    def mean_range(self, least: Floats, most: Floats) -> tuple[float, float]:
        """Of a mean over the class, given the least and the most that a sample has in each bin.

        Weight that crosses a cut changes its term by the step between the bins on either side.
        """
        counted = self.counted[1:-1]
        errors = np.array([self.least[1:-1] - counted, self.most[1:-1] - counted])
        weights, total = np.diff(self.counted), self.counted[-1]
        lowest = weights @ least + (errors * -np.diff(least)).min(0).sum()
        highest = weights @ most + (errors * -np.diff(most)).max(0).sum()
        return float(lowest / total), float(highest / total)


def band_starts(falling_scores: Floats, bands: int) -> NDArray[np.intp]:
    """Where each of some equal bands of [0, 1] starts, from the top. It holds its upper edge."""
    edges = np.arange(bands - 1, 0, -1) * (1 / bands)  # rounded as scikit-learn's are
    return np.append(0, np.searchsorted(-falling_scores, -edges))
