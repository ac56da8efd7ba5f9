"""Ids as a monitor keeps them: 128 bits each, too many for two to be the same by chance."""

from collections.abc import Sequence
from hashlib import blake2s
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.checks import check_id
from streameval.logs.values.arrays import from_bytes
from streameval.logs.values.ids import canonical_ids


class Digested(NamedTuple):
    """Ids with the digests of their canonical texts, which any thread may work out.

    `as_spelled` are the digests of the ids as they are, unless all are canonical.
    """

    ids: pa.Array
    digests: NDArray[np.void]
    as_spelled: NDArray[np.void] | None

    @classmethod
    def of(cls, ids: pa.Array) -> Self:
        canonical = canonical_ids(ids)
        return cls(ids, digests(canonical), None if canonical is ids else digests(ids))


def id_array(ids: Sequence[bytes]) -> pa.Array:
    """Put the bytes of checked ids end to end."""
    offsets = np.append(0, np.cumsum(np.fromiter(map(len, ids), np.intp, len(ids))))
    return from_bytes(b"".join(ids), offsets).view(pa.string())


def id_bytes(id_: object) -> bytes:
    """Check an id, and return its text in UTF-8."""
    return check_id(id_).encode("utf-8", "surrogatepass")


def digest(id_: bytes) -> bytes:
    """Hash one id as `digests` does."""
    return blake2s(id_).digest()[:16]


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
