"""The table of bins that both engines read and write, sorted by key."""

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.keys import keys_of

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
BinTable = NDArray[np.void]

BIN = np.dtype([("low", "u8"), ("high", "u8"), ("count", "i8", 2), ("weight", "f8", 2)])
"""The least and greatest key seen in a bin, then its negatives and positives."""

JOINT_BIN = np.dtype([("keys", "u8", 2), ("count", "i8", 2), ("weight", "f8", 2)])
"""The least key of a bin for each of two scores, then its negatives and positives."""


def table_of(truths: Bools, scores: Floats, weights: Floats | None) -> BinTable:
    """A bin for each distinct score."""
    keys, slots = np.unique(keys_of(scores), return_inverse=True)
    cells = 2 * slots + truths
    table = np.empty(len(keys), BIN)
    table["low"] = table["high"] = keys
    table["count"] = np.bincount(cells, minlength=2 * len(keys)).reshape(-1, 2)
    table["weight"] = np.bincount(cells, weights, minlength=2 * len(keys)).reshape(-1, 2)
    return table


def least_shift(sorted_keys: NDArray[np.uint64], max_bins: int | None) -> int:
    """The least shift that leaves at most `max_bins` bins."""
    if max_bins is None or len(sorted_keys) <= max_bins:
        return 0
    # Neighbours are in different bins while the shift leaves some bit in which they differ.
    differences = sorted_keys[1:] ^ sorted_keys[:-1]
    return int(np.partition(differences, -max_bins)[-max_bins]).bit_length()


def coarsened(table: BinTable, shift: int, max_bins: int | None) -> tuple[BinTable, int]:
    """Pool rows in any order at the least shift, from `shift` up, that fits `max_bins`."""
    if not len(table):
        return table, shift
    table = table[np.argsort(table["low"], kind="stable")]
    shift = max(shift, least_shift(table["low"], max_bins))
    ids = table["low"] >> np.uint64(shift)
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    pooled = table[starts]
    pooled["high"] = np.maximum.reduceat(table["high"], starts)
    pooled["count"] = np.add.reduceat(table["count"], starts)
    pooled["weight"] = np.add.reduceat(table["weight"], starts)
    return pooled, shift
