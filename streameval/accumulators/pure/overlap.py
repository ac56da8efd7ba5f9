"""The counts that make a confusion matrix."""

import numpy as np

from streameval.accumulators.bins import Bools


def overlap(first: Bools, second: Bools) -> tuple[int, int, int]:
    """How many are true in the first, in the second, and in both."""
    one, other, both = map(np.count_nonzero, (first, second, first & second))
    return int(one), int(other), int(both)
