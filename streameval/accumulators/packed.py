"""An array of numbers as short text, for the dump of a state."""

import zlib
from base64 import b64decode, b64encode
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

N = TypeVar("N", np.int64, np.float64)


def pack(numbers: NDArray[N]) -> str:
    """Pack numbers of 8 bytes, whose like bytes go together so that they compress well.

    >>> unpack(pack(np.array([3, 1 << 40])), np.int64).tolist()
    [3, 1099511627776]
    """
    planes = numbers.astype(numbers.dtype.newbyteorder("<")).ravel().view(np.uint8).reshape(-1, 8)
    packer = zlib.compressobj(1, memLevel=1, wbits=9)  # larger tables take long to clear
    return b64encode(packer.compress(planes.T.tobytes()) + packer.flush()).decode()


def unpack(text: str, kind: type[N]) -> NDArray[N]:
    """Return the numbers in one row. Malformed text raises ValueError."""
    try:
        planes = np.frombuffer(zlib.decompress(b64decode(text)), np.uint8).reshape(8, -1)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    return np.frombuffer(planes.T.tobytes(), np.dtype(kind).newbyteorder("<")).astype(kind)
