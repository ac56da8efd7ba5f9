"""Ids as a monitor keeps them: 128 bits each, too many for two to be the same by chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.engine import digests_between


class Digested(NamedTuple):
    """Ids with their digests, which another thread had time to work out."""

    ids: pa.Array
    digests: NDArray[np.void]


def digests(ids: Sequence[bytes] | pa.Array) -> NDArray[np.void]:
    """Of UTF-8 texts, or of a string array without nulls."""
    if isinstance(ids, pa.Array):
        _, offsets, data = ids.buffers()
        edges = np.frombuffer(offsets, np.int32, ids.offset + len(ids) + 1)[ids.offset :]
        text: bytes | memoryview = memoryview(data or b"").cast("B")
    else:
        text, edges = b"".join(ids), np.cumsum([0, *map(len, ids)])
    return np.frombuffer(digests_between(text, edges.astype(np.int64)), "V16")
