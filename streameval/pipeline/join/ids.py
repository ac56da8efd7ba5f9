"""Ids as a monitor's join works on them: digests that can be stored."""

from collections.abc import Iterable
from hashlib import blake2s

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.logs.values import arrays
from streameval.pipeline.join.matching import Indexes


def digests(ids: Iterable[bytes]) -> NDArray[np.void]:
    """Ids as 128 bits each, which is too many for two to be the same by chance."""
    return np.frombuffer(b"".join([blake2s(id_).digest() for id_ in ids]), "V16")[::2]


def numbered(ids: NDArray[np.void]) -> Indexes:
    """A number from 0 for each digest."""
    column = pa.Array.from_buffers(pa.binary(16), len(ids), [None, pa.py_buffer(ids.tobytes())])
    return arrays.to_numpy(column.dictionary_encode().indices, np.int32, 0)
