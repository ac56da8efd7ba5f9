"""Digests of many ids at once."""

from hashlib import blake2s
from itertools import pairwise

from streameval.accumulators.bins import Ints


def digests_between(text: bytes | memoryview, edges: Ints) -> bytearray:
    """The first 16 bytes of BLAKE2s-256, for the text between each edge and the next."""
    spans = pairwise(edges.tolist())
    return bytearray().join([blake2s(text[start:end]).digest()[:16] for start, end in spans])
