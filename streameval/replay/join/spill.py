"""Arrays in temporary files that have no name, so that they go with the process however it ends."""

import errno
import platform
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from streameval.errors import StreamEvalError

IN_MEMORY = 8 << 20
"""A spill of fewer bytes needs no disk."""

_SHARED_BYTES = 1 << 30


class Spill:
    """Any thread may add to it or read. It is closed at the latest when nothing refers to it."""

    def __init__(self, fault: StreamEvalError | None = None) -> None:
        self.fault = fault  # why it lacks the array that it stands for
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = 0
        self.close = weakref.finalize(self, _discard, self._file)

    def put(self, array: NDArray[Any]) -> "Spilled":
        """Of a contiguous array of one dimension."""
        with self._lock, _plain_failures():
            offset = self.size
            if offset + array.nbytes > IN_MEMORY:
                self._file.rollover()
            self._file.seek(offset)
            self._file.write(array.view(np.uint8).data)
            self._file.flush()
            self.size += array.nbytes
        return Spilled(self, offset, len(array), array.dtype)

    def fill(self, target: memoryview, offset: int) -> None:
        if self.fault:
            raise self.fault
        with self._lock:
            try:
                self._file.seek(offset)
                if self._file.readinto(target) != len(target):
                    raise OSError(errno.EIO, "it was cut short")
            except OSError as error:
                raise StreamEvalError(f"cannot read the join's temporary file: {error}") from None


@dataclass(frozen=True, slots=True)
class Spilled:
    """An array in a spill. It pickles as its contents, which the other process spills in turn."""

    spill: Spill
    offset: int
    size: int
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def cut(self, start: int, stop: int) -> Self:
        offset = self.offset + start * self.dtype.itemsize
        return type(self)(self.spill, offset, stop - start, self.dtype)

    def __sizeof__(self) -> int:
        """By this Dask judges what is worth moving."""
        return self.nbytes

    def __reduce__(self) -> tuple[object, ...]:
        if self.spill.fault:
            return _refused, (self.spill.fault, self.size, self.dtype)
        return _received, (gathered([self]).view(np.uint8), self.dtype)


def gathered(pieces: Sequence[Spilled]) -> NDArray[Any]:
    """One or more arrays of one type, end to end."""
    whole = np.empty(sum(piece.nbytes for piece in pieces), np.uint8)
    target, start = whole.data, 0
    for piece in pieces:
        piece.spill.fill(target[start : (start := start + piece.nbytes)], piece.offset)
    return whole.view(pieces[0].dtype)


_shared: weakref.WeakValueDictionary[None, Spill] = weakref.WeakValueDictionary()


def shared_spill() -> Spill:
    """For a worker, whose many results would otherwise each hold a file open."""
    spill = _shared.get(None)
    if spill is None or spill.size > _SHARED_BYTES:
        spill = _shared[None] = Spill()
    return spill


def _received(data: NDArray[np.uint8], dtype: np.dtype[Any]) -> Spilled:
    try:
        return shared_spill().put(data.view(dtype))
    except StreamEvalError as fault:  # Dask would take it for a fault of the transfer
        return _refused(fault, len(data) // dtype.itemsize, dtype)


def _refused(fault: StreamEvalError, size: int, dtype: np.dtype[Any]) -> Spilled:
    return Spilled(Spill(fault), 0, size, dtype)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # what a full disk refused is still in the buffer
        file.close()


@contextmanager
def _plain_failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = tempfile.tempdir or "any of the usual folders"
        raise StreamEvalError(
            f"cannot write the join's temporary file in {folder} on {platform.node()}: "
            f"{error.strerror or error}; make room there, or name another folder in the "
            "environment variable TMPDIR"
        ) from None
