"""One file of a log, and the cursor by which it is known again under any name."""

import codecs
import lzma
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa

from streameval.errors import InputError
from streameval.logs.sources import streams

TAIL = 128
ALL = 1 << 62
"""The offset of a cursor on a file that is not to be read."""

_PIECE = 1 << 16
_OPENING_BEFORE, _OPENING_AFTER = 128, 512  # bytes around the end of the first line
_QUIET = 5.0  # seconds after which a rotated file is taken to be finished
_UNPACKING = (OSError, EOFError, lzma.LZMAError, pa.ArrowException)


@dataclass(eq=False)
class Cursor:
    """How far a file has been read. Its bytes are kept as Latin-1 text.

    Inodes are reused and copies get new ones, so a file is known by its content above all.
    """

    name: str
    inode: int
    opening: str  # the end of its first line, which may be a header, and what follows
    start: int = 0  # where its rows begin
    offset: int = 0
    line: int = 1
    tail: str = ""  # the bytes before `offset`
    is_finished: bool = False  # whether it was rotated, and then read to its end


class LogFile:
    """Offsets count in the text: unpacked, and after any byte order mark or hole.

    A log may have more files than a process can open. So one that is not held is opened for each
    read, which raises FileNotFoundError if it has left its path. `has_mark` says that it starts
    with the byte order mark of UTF-8.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: IO[bytes] = path.open("rb", buffering=0)
        self._unpacked: IO[bytes] | None = None
        self._origin = 0
        self.has_mark = False
        try:
            self.first_status = self.status()
            self.inode = self.first_status.st_ino
            self._packing = streams.compression_of(self._file.read(8))
            self.opening = self.read_opening()
        except BaseException:
            self.release()
            raise

    @property
    def is_held(self) -> bool:
        return not self._file.closed

    @property
    def is_packed(self) -> bool:
        return self._packing is not None

    @property
    def is_quiet(self) -> bool:
        return self.is_packed or time.time() - self.status().st_mtime > _QUIET

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def read(self, offset: int, size: int) -> bytes:
        with self._held():
            file = self._text()
            file.seek(min(self._origin + offset, os.fstat(file.fileno()).st_size))
            return file.read(size)

    def size(self) -> int:
        """Of its text; but one that has yet to be unpacked counts as it is."""
        if not self.is_held:
            return self.first_status.st_size - self._origin
        return os.fstat((self._unpacked or self._file).fileno()).st_size - self._origin

    def read_opening(self) -> str:
        """As it is now, which differs from `opening` if the file has been truncated since."""
        if self.is_packed:
            head = b""
            with suppress(*_UNPACKING):  # it may be being written
                head = next(self._unpack(4 * _PIECE), b"")
            self.has_mark = head.startswith(codecs.BOM_UTF8)
            self._origin = len(codecs.BOM_UTF8) * self.has_mark
            head = head[self._origin :]
        else:
            self._find_origin()
            head = self.read(0, _PIECE // 16)
            if head.find(b"\n", 0, -_OPENING_AFTER) < 0:
                head = self.read(0, 4 * _PIECE)
        end = head.find(b"\n") + 1 or len(head)
        return head[max(end - _OPENING_BEFORE, 0) : end + _OPENING_AFTER].decode("latin-1")

    def opens_like(self, opening: str) -> bool:
        """Whether either could be the other, at an earlier or a later time."""
        own = self.opening
        return bool(own and opening) and (own.startswith(opening) or opening.startswith(own))

    def continues(self, cursor: Cursor) -> bool:
        """Whether it has what the cursor has read."""
        if not self.opens_like(cursor.opening) or cursor.offset == ALL:
            return False
        if self.is_packed:
            return len(self.opening) >= len(cursor.opening)
        tail = cursor.tail.encode("latin-1")
        return self.read(cursor.offset - len(tail), len(tail)) == tail

    def falls_short_of(self, cursor: Cursor) -> bool:
        """Whether it is a copy that was made before the last rows that the cursor has read."""
        return (
            self.opens_like(cursor.opening)
            and (self.is_packed or bool(self.read(cursor.start, 1)))
            and (self.is_packed or not self.read(cursor.offset - 1, 1))
        )

    def hold(self) -> None:
        """Keep it open, so that it can be read under any name, or none."""
        if not self.is_held:
            self._file = self.path.open("rb", buffering=0)
            if self.status().st_ino != self.inode or not self.read_opening().startswith(
                self.opening
            ):
                self.release()
                raise FileNotFoundError(self.path)

    def release(self) -> None:
        self._file.close()
        if self._unpacked is not None:
            self._unpacked.close()
            self._unpacked = None

    @contextmanager
    def _held(self) -> Iterator[None]:
        was_held = self.is_held
        self.hold()
        try:
            yield
        finally:
            if not was_held:
                self.release()

    def _find_origin(self) -> None:
        """A writer that does not append leaves a hole of zeros when its file is truncated."""
        self._origin = 0
        if (start := self.read(0, 3)).startswith(b"\0") and hasattr(os, "SEEK_DATA"):
            with suppress(OSError):
                self._origin = self._file.seek(0, os.SEEK_DATA)
        while start.startswith(b"\0"):
            piece = self.read(0, _PIECE)
            self._origin += len(piece) - len(piece.lstrip(b"\0"))
            start = self.read(0, 3)
        self.has_mark = start == codecs.BOM_UTF8
        self._origin += len(start) * self.has_mark

    def _unpack(self, size: int) -> Iterator[bytes]:
        assert self._packing is not None
        self._file.seek(0)
        return streams.decompress(iter(lambda: self._file.read(_PIECE), b""), self._packing, size)

    def _text(self) -> IO[bytes]:
        if not self.is_packed:
            return self._file
        if self._unpacked is None:
            self._unpacked = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this file
            try:
                self._unpacked.writelines(self._unpack(16 * _PIECE))
                self._unpacked.flush()
            except _UNPACKING as error:
                raise InputError(f"cannot unpack {self.path}: {error}") from None
        return self._unpacked
