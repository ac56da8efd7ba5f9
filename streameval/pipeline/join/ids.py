"""Ids as a monitor's join works on them: digests that can be stored."""

import numpy as np
from numpy.typing import NDArray

from streameval.pipeline.join.matching import Indexes


def numbered(ids: NDArray[np.void]) -> Indexes:
    """A number from 0 for each digest.

    They are sorted by their first bits, with their rows in the rest of the same word. That is
    several times faster than hashing them again.
    """
    words = np.ascontiguousarray(ids).view(np.uint64).reshape(-1, 2)
    row_mask = np.uint64((1 << len(ids).bit_length()) - 1)
    entries = np.sort(words[:, 0] & ~row_mask | np.arange(len(ids), dtype=np.uint64))
    rows, repeats = (entries & row_mask).astype(np.intp), entries[1:] ^ entries[:-1] <= row_mask
    pairs = np.flatnonzero(repeats)
    if not np.array_equal(words.take(rows[pairs], 0), words.take(rows[pairs + 1], 0)):
        return np.unique(ids, return_inverse=True)[1]  # two only start alike
    numbers = np.zeros(len(ids), np.int32)
    numbers[rows[1:]] = np.cumsum(~repeats, dtype=np.int32)
    return numbers
