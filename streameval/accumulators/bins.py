"""The table of bins that both engines read and write, and the numbers in their rules."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
BinTable = NDArray[np.void]

AMOUNTS = [("count", "i8", 2), ("weight", "f8", 2)]
"""Of a bin's negatives, and then its positives."""

DOUBTS = [("below", "f8", 2), ("above", "f8", 2)]
"""By class, how much of the weight in lower bins may belong to this one or higher, and how much of
that in higher bins may belong to this one or lower."""

BIN = np.dtype([("low", "u8"), ("high", "u8"), *AMOUNTS, *DOUBTS])
"""Bins are sorted by their least and greatest keys, and never overlap."""

SCORED_BIN = np.dtype([("low", "f8"), ("high", "f8"), *AMOUNTS, *DOUBTS])
"""A bin with scores for keys."""

WEIGHED_BIN = np.dtype([("low", "f8"), ("high", "f8"), ("weight", "f8", 2)])


class WeighedBins(NamedTuple):
    """WEIGHED_BIN rows by falling score, and the span of all bins, even the weightless."""

    rows: BinTable
    lowest: float
    highest: float


JOINT_BIN = np.dtype([("keys", "u8", 2), *AMOUNTS])
"""The keys of two scores."""

RANKS = 256


class Sieve(NamedTuple):
    """It keeps a pair of one class with a chance of `weight * (floor + apart**2) / bar`, where
    the two models put it so many ranks apart."""

    cuts: list[list[int]]  # for each model, keys that cut the other class into RANKS equal parts
    floor: float
    bar: float


class Limits(NamedTuple):
    """What decides how much a bin of several scores may take."""

    share: float  # of each class, with the bin's doubts; 0 while the sketch is exact
    summit: int  # above this key, a bin of several scores takes no negative
    recent: tuple[int, int]  # the keys of the last two samples, or else zeros


EXACT = Limits(0.0, 0, (0, 0))

LEAST_SHARE, MOST_SHARE = 7.47, 17.0
"""Over `max_bins`, the share that a compaction starts from, and the one past which it joins bins
whatever their doubts. More room would let those grow, and so call for more room again."""

SUMMIT = 128
"""Precision turns on the few highest negatives, so one in so many bins keeps those exact."""

HOPELESS = 1.25
"""Doubts of so many times a bin's limit do not count against it. Keeping samples out would not mend
them, and would cost the whole sketch its resolution."""

KEPT = 0.6
"""How much of `max_bins` a compaction leaves."""

LEAST_FILL, MOST_FILL, LOOSENING = 0.42, 0.65, 1.15
"""A compaction fills so much of a bin's room. Until enough bins are joined, it raises that by a
factor, and then the share."""

WIDE_GAP = 32
"""A gap between bins stays open if it is so many times as wide as they are."""

SCATTER = 6364136223846793005
"""The multiplier of a linear congruential generator that visits each row of a table once."""
