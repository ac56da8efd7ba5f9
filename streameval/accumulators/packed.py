"""An array of numbers as short text, for the dump of a state."""

import zlib
from base64 import b64decode, b64encode
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

N = TypeVar("N", np.int64, np.float64)


def pack(numbers: NDArray[N], *, compress: bool = True) -> str:
    """Pack numbers of 8 bytes, whose like bytes go together so that they compress well.

    The highest bytes are left out where all are zero, and the text starts with how many are not.

    >>> unpack(pack(np.array([3, 1 << 40])), np.int64).tolist()
    [3, 1099511627776]
    """
    words = numbers.astype(numbers.dtype.newbyteorder("<"), copy=False).ravel().view("<u8")
    width = max(-(-int(words.max(initial=0)).bit_length() // 8), 1)
    planes = words.view(np.uint8).reshape(-1, 8)[:, :width].T
    packer = zlib.compressobj(int(compress), memLevel=5, wbits=9)  # large tables are slow to clear
    return f"{width}{b64encode(packer.compress(planes.tobytes()) + packer.flush()).decode()}"


def unpack(text: str, kind: type[N]) -> NDArray[N]:
    """Return the numbers in one row. Malformed text raises ValueError."""
    try:
        data = zlib.decompress(b64decode(text[1:]))
    except zlib.error as error:
        raise ValueError(str(error)) from None
    planes = np.frombuffer(data, np.uint8).reshape(width := int(text[:1]), -1)
    words = np.zeros((planes.shape[1], 8), np.uint8)
    words[:, :width] = planes.T
    return words.ravel().view(np.dtype(kind).newbyteorder("<")).astype(kind)


def pack_sorted(numbers: NDArray[np.int64], *, compress: bool = False) -> str:
    """Pack numbers that are not negative as their least, and the steps up from it.

    Steps between the times of events are as good as random, and not worth compressing.

    >>> unpack_sorted(pack_sorted(np.array([1 << 60, 7, 9]))).tolist()
    [7, 9, 1152921504606846976]
    """
    if not len(numbers):
        return ""
    rising = np.sort(numbers)
    return f"{rising[0]} {pack(rising[1:] - rising[:-1], compress=compress)}"


def unpack_sorted(text: str) -> NDArray[np.int64]:
    """Return the numbers in rising order. Malformed text raises ValueError."""
    if not text:
        return np.empty(0, np.int64)
    least, steps = text.split()
    return np.concatenate([[int(least)], unpack(steps, np.int64)]).cumsum(dtype=np.int64)
