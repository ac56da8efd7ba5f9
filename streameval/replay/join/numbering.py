"""Hash ids into buckets, and give those of a partition numbers that are equal where they are.

An id's *mark* is 32 bits of its hash, above its length. Sorting marks is far quicker than a hash
table of texts, and the texts still decide.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.logs.values import arrays
from streameval.logs.values import compute as pc

_BUCKET_BITS = 10
BUCKETS = 1 << _BUCKET_BITS

Marks = NDArray[np.uint64]

_MIX = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_LOW = np.uint64((1 << 32) - 1)


def marks_and_buckets(ids: pa.Array) -> tuple[Marks, NDArray[np.uint16]]:
    """Return each id's mark and bucket, which are the same on every machine."""
    offsets, text = arrays.buffers_of(ids)
    lengths = np.diff(offsets).astype(np.intp)
    hashes = _hashes(text, offsets[:-1].astype(np.intp), lengths)
    buckets = (hashes >> (64 - _BUCKET_BITS)).astype(np.uint16)
    hashes <<= _BUCKET_BITS
    hashes &= ~_LOW
    hashes |= lengths.view(np.uint64)
    return hashes, buckets


def numbered(text: NDArray[np.uint8], marks: Marks) -> NDArray[np.int32]:
    """Return for each id the first row that has it. The `text` holds them end to end."""
    rows = np.arange(len(marks), dtype=np.int32)
    ordered = marks & ~_LOW
    ordered |= rows.view(np.uint32)
    ordered.sort()
    places = ordered.astype(np.int32)
    are_first = np.append(True, (ordered[1:] ^ ordered[:-1]) > _LOW)
    if are_first.all():
        return rows
    firsts = np.empty_like(rows)
    firsts[places] = places.take(np.maximum.accumulate(rows * are_first))
    offsets = np.zeros(len(marks) + 1, np.uint64)
    np.cumsum(marks & _LOW, out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    ids = pa.Array.from_buffers(pa.large_binary(), len(marks), buffers)
    later = np.flatnonzero(firsts != rows)
    start = len(marks) - len(later)
    own = ids[start:] if later[0] == start else arrays.take(ids, later)  # labels come last
    if len(
        strangers := later[
            arrays.to_mask(pc.not_equal(own, ids.take(arrays.from_numbers(firsts[later]))))
        ]
    ):
        codes = arrays.to_numpy(arrays.take(ids, strangers).dictionary_encode().indices, np.intp, 0)
        firsts[strangers] = strangers[np.unique(codes, return_index=True)[1]][codes]
    return firsts


def _hashes(
    text: NDArray[np.uint8], starts: NDArray[np.intp], lengths: NDArray[np.intp]
) -> NDArray[np.uint64]:
    """Hash each text eight bytes at a time. Its last word may overlap the one before."""
    padded = np.concatenate([text, np.zeros(8, np.uint8)])
    words = np.ndarray(len(text) + 1, "<u8", padded, strides=(1,))
    hashes: NDArray[np.uint64] = words[starts]
    shortest, longest = int(lengths.min(initial=1 << 32)), int(lengths.max(initial=0))
    if shortest < 8:
        hashes &= _MASKS.take(lengths, mode="clip")
    hashes *= _MIX
    lasts, rows = lengths - 8, None
    for place in range(8, longest, 8):
        if place >= shortest:
            rows = np.flatnonzero(lengths > place) if rows is None else rows[lengths[rows] > place]
        some = slice(None) if rows is None else rows
        mixed = hashes[some]
        mixed ^= mixed >> 29
        mixed += words[starts[some] + np.minimum(lasts[some], place)]
        mixed *= _MIX
        if rows is not None:
            hashes[rows] = mixed
    return hashes
