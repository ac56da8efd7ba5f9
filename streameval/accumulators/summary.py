"""What one pass over a sketch's bins gives, from the highest score down."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats


class BinSummary(NamedTuple):
    """A bin of several scores counts as a tie, and `below` and `above` say what that may hide.

    A figure means nothing unless there is weight in each class that its metric needs.
    """

    negatives: float
    positives: float
    auc_doubt: float
    negatives_variance: float  # of the share of the other class that each is ranked rightly against
    positives_variance: float
    average_precision: float
    average_precision_below: float
    average_precision_above: float
    ks: float
    ks_above: float
    eer: float
    eer_below: float
    eer_above: float
    ece: float
    ece_doubt: float


def band_starts(falling_scores: Floats, bands: int) -> NDArray[np.intp]:
    """Where each of some equal bands of [0, 1] starts, from the top. It holds its upper edge."""
    edges = np.arange(bands - 1, 0, -1) * (1 / bands)  # rounded as scikit-learn's are
    return np.append(0, np.searchsorted(-falling_scores, -edges))
