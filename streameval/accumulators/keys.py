"""The order-preserving map between scores and the 64-bit keys that the sketch bins.

Bins meet at round keys. Float bits give equal relative resolution at every scale, but are coarse
just below 1, where a confident model puts its scores. So a key is the sum of three rising parts:
the bits of the score up to 0.5, the falling bits of the exact ``1 - score`` from there to 1, and
the bits of the score again above 1.

Keys are one less than a round number at 0, 0.5 and 1, so that a bin ends at such a score, as
``score > threshold`` does.
"""

import math
import struct

import numpy as np
from numpy.typing import NDArray

MAX_SCORE = 1e290
"""The fold needs 53 of the 4,096 signed binary exponents; this limit frees them."""

_HALF = 1022 << 52  # the bits of 0.5
_ONE = 1023 << 52
_NO_GAP = 969 << 52  # the bits of 2**-54: stands for 1 - 1.0, just under the least true gap
_FOLD = _HALF - _NO_GAP
_ZERO_KEY = (1987 << 52) - 1


def _signed_bits(value: float) -> int:
    bits = int.from_bytes(struct.pack(">d", abs(value)))
    return -bits if value < 0 else bits


def _float_of(bits: int) -> float:
    value: float = struct.unpack(">d", bits.to_bytes(8))[0]
    return value


def key_of(score: float) -> int:
    """The key of one score.

    >>> key_of(-0.0) == key_of(0.0) < key_of(0.5) < key_of(1 - 1e-16) < key_of(1.0) < key_of(2.0)
    True
    """
    bits = _signed_bits(score)
    gap = min(max(_signed_bits(1 - score), _NO_GAP), _HALF)
    return _ZERO_KEY + min(bits, _HALF) + (_HALF - gap) + (max(bits, _ONE) - _ONE)


def score_of(key: int) -> float:
    """The inverse of `key_of`."""
    offset = key - _ZERO_KEY
    if offset >= _HALF + _FOLD:
        return _float_of(offset - (_HALF + _FOLD - _ONE))
    if offset > _HALF:
        return 1 - _float_of(2 * _HALF - offset)
    return math.copysign(_float_of(abs(offset)), offset)


def key_beside(key: int, direction: int) -> int:
    """That of the next float up or down. Between 0.5 and 1, other keys lie between the two."""
    return key_of(math.nextafter(score_of(key), direction * math.inf))


def border_between(high: int, low: int) -> int:
    """The roundest key above `high` and up to `low`. Keys under it are nearer to `high`.

    >>> bin(border_between(0b1001, 0b1110))
    '0b1100'
    """
    dropped = (high ^ low).bit_length() - 1
    return low >> dropped << dropped


def keys_of(scores: NDArray[np.float64]) -> NDArray[np.uint64]:
    """`key_of` for an array."""
    bits = np.abs(scores).view(np.int64)
    bits = np.where(scores < 0, -bits, bits)
    gaps = np.clip((1 - scores).view(np.int64), _NO_GAP, _HALF)
    offsets = np.minimum(bits, _HALF) + (_HALF - gaps) + (np.maximum(bits, _ONE) - _ONE)
    keys: NDArray[np.uint64] = offsets.view(np.uint64) + np.uint64(_ZERO_KEY)
    return keys


def scores_of(keys: NDArray[np.uint64]) -> NDArray[np.float64]:
    """The inverse of `keys_of`."""
    offsets = (keys - np.uint64(_ZERO_KEY)).view(np.int64)
    scores: NDArray[np.float64] = np.abs(offsets).view(np.float64)
    # Keys are sorted wherever speed matters, which makes these masks cheap.
    scores[offsets < 0] *= -1
    folded = offsets > _HALF
    scores[folded] = 1 - (2 * _HALF - offsets[folded]).view(np.float64)
    above = offsets >= _HALF + _FOLD
    scores[above] = (offsets[above] - (_HALF + _FOLD - _ONE)).view(np.float64)
    return scores
