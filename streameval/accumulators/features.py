"""The four bytes in which a feature's value is kept.

A number is the bits of its 32-bit float. Text is a hash of 24 bits, in the payload of a NaN, and a
blank is one more NaN. So a column needs no type, and a code means the same in every process.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.checks import is_missing
from streameval.accumulators.columns import is_single
from streameval.accumulators.pure.features import PLAIN_TYPES
from streameval.errors import InputError, quoted

FeatureCodes = NDArray[np.uint32]
"""One column of codes, or a matrix with a row for each event."""

ALL_FEATURES = "*"
"""As a feature's name, it stands for every column without another role."""

MAX_FEATURES = 500
BLANK = np.uint32(0xFFFF_FFFF)
UNKNOWN = np.uint32(0xFFFF_FFFE)
"""For a prediction from before its monitor watched the column."""

EXACT_BELOW = 1 << 24  # whole numbers keep all their digits

_LARGEST = float(np.finfo(np.float32).max)
_NAN, _PAYLOAD = np.uint32(0x7F80_0000), np.uint32(0x807F_FFFF)


def number_codes(numbers: Floats) -> FeatureCodes:
    """Code numbers, where NaN is a blank.

    >>> numbers_of(number_codes(np.array([412.5, -0.0, np.nan])))
    array([412.5,   0. ,   nan], dtype=float32)
    """
    with np.errstate(over="ignore", invalid="ignore"):
        floats = numbers.astype(np.float32)
        floats += 0  # which makes 0 of -0
    codes = floats.view(np.uint32)
    if not np.isfinite(floats).all():
        floats.clip(-_LARGEST, _LARGEST, out=floats)
        codes[np.isnan(floats)] = BLANK
    return codes


def text_codes(hashes: NDArray[np.uint32]) -> FeatureCodes:
    """Code the hashes of texts."""
    codes: FeatureCodes = hashes & _PAYLOAD | _NAN
    are_infinite = codes << np.uint32(9) == 0
    codes[are_infinite | (codes >= UNKNOWN)] ^= np.uint32(2)
    return codes


def numbers_of(codes: FeatureCodes) -> NDArray[np.float32]:
    """Return the number of each code, or NaN for text and blanks."""
    return np.where(codes & _NAN == _NAN, np.float32(np.nan), codes.view(np.float32))


def widened(matrix: FeatureCodes, width: int) -> FeatureCodes:
    """Return the matrix with blanks in the columns that it lacks."""
    if matrix.shape[1] >= width:
        return matrix
    return np.pad(matrix, ((0, 0), (0, width - matrix.shape[1])), constant_values=BLANK)


def check_features(features: Any) -> Any:
    """Return a copy of a call's features, in Python's plain types."""
    if type(features) is not dict:
        if not hasattr(features, "items"):
            raise InputError(f"features must be a dict, not {quoted(features)}")
        features = dict(features.items())
    if PLAIN_TYPES.issuperset(map(type, features.values())):
        return features.copy()
    return {name: _plain(name, value) for name, value in features.items()}


def _plain(name: object, value: Any) -> object:
    if type(value) in PLAIN_TYPES:
        return value
    if not is_single(value):
        raise InputError(f"the feature {quoted(name)} must be one value, not {quoted(value)}")
    if is_missing(value):
        return None
    if getattr(getattr(value, "dtype", None), "kind", "M") in "biuf":
        return value.item()
    return canonical_text(value if isinstance(value, Hashable) else str(value))
