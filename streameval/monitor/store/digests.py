"""Ids as a monitor keeps them: 128 bits each, too many for two to be the same by chance."""

from collections.abc import Sequence
from hashlib import blake2s
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Digested(NamedTuple):
    """Ids with their digests, which another thread had time to work out."""

    ids: pa.Array
    digests: NDArray[np.void]


def digests(ids: Sequence[bytes] | pa.Array) -> NDArray[np.void]:
    """Hash UTF-8 texts, or a string array without nulls, to the first half of BLAKE2s-256."""
    if isinstance(ids, pa.Array):
        ids = ids.view(pa.binary()).to_pylist()
    empty, whole = blake2s(), bytearray()
    for id_ in ids:
        hashing = empty.copy()  # quicker than a new one
        hashing.update(id_)
        whole += hashing.digest()
    return np.frombuffer(whole, "V16")[::2].copy()
