"""One file of a log, and the cursor by which it is known again under any name."""

import codecs
import lzma
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Self
from zlib import crc32

import pyarrow as pa

from streameval.errors import InputError
from streameval.logs.sources import streams
from streameval.monitor.checksums import Checksum, checksum, checksums_of_starts, starts_with
from streameval.monitor.sources.fingerprint import Fingerprint

ALL = 1 << 62
"""The offset of a cursor on a file that is not to be read."""

_TAIL, _PIECE = 128, 1 << 16
_OPENING_BEFORE, _OPENING_AFTER = 128, 512  # bytes around the end of the first line
_QUIET = 5.0  # seconds after which a rotated file is taken to be finished
_UNPACKING = (OSError, EOFError, lzma.LZMAError, pa.ArrowException)


@dataclass(eq=False)
class Cursor:
    """How far a file has been read. It holds checksums, and none of the file's bytes.

    Inodes are reused and copies get new ones, so a file is known by its content above all.
    """

    name: str
    inode: int
    opening: list[Checksum]  # of the end of its first line, which may be a header, and what follows
    start: int = 0  # where its rows begin
    header_at: int = 0  # where the header of the rows at `offset` begins
    offset: int = 0
    line: int = 1
    tail: Checksum = field(default_factory=lambda: checksum(b""))  # of the bytes before `offset`
    crc: int | None = 0  # of all bytes before `offset`; None if an earlier release read them
    rows: Fingerprint | None = field(default_factory=Fingerprint)  # likewise
    stamp: list[int] | None = None  # the file's, when it was last found to have that `crc`
    is_live: bool = False  # whether its file was the log itself, and has not been rotated since
    is_finished: bool = False  # whether its file has left that place, and was read to its end

    @classmethod
    def at_start_of(cls, file: "LogFile") -> Self:
        return cls(str(file.path), file.inode, checksums_of_starts(file.opening))

    @classmethod
    def past_all_of(cls, file: "LogFile") -> Self:
        return replace(cls.at_start_of(file), offset=ALL, is_finished=True)

    @classmethod
    def restored(cls, dump: dict[str, Any]) -> Self:
        return replace(cls(**dump), rows=dump["rows"] and Fingerprint.restored(dump["rows"]))

    def dump(self) -> dict[str, Any]:
        return vars(self) | {"rows": self.rows and self.rows.dump()}

    @property
    def has_rows(self) -> bool:
        return self.start < self.offset < ALL

    def advance(self, text: bytes | memoryview, lines: int, opening: bytes) -> None:
        """Move past some text, in a file that now has this `opening`."""
        self.offset, self.line = self.offset + len(text), self.line + lines
        self.tail, self.is_finished = checksum(bytes(text[-_TAIL:])), False
        if self.crc is not None:
            self.crc = crc32(text, self.crc)
        if self.opening[-1] != checksum(opening):
            self.opening = checksums_of_starts(opening)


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
        return self.is_packed or self.age() > _QUIET

    def status(self) -> os.stat_result:
        """As it is now if the file is held, and else as it was first seen."""
        return os.fstat(self._file.fileno()) if self.is_held else self.first_status

    def stamp(self) -> list[int]:
        """What any write changes."""
        status = self.status()
        return [status.st_ino, status.st_size, status.st_mtime_ns]

    def age(self) -> float:
        """The seconds since it was last written."""
        return time.time() - self.status().st_mtime

    def read(self, offset: int, size: int) -> bytes:
        with self.held():
            file = self._text()
            file.seek(min(self._origin + offset, os.fstat(file.fileno()).st_size))
            return file.read(size)

    def size(self) -> int:
        """Of its text; but one that has yet to be unpacked counts as it is."""
        if not self.is_held:
            return self.first_status.st_size - self._origin
        return os.fstat((self._unpacked or self._file).fileno()).st_size - self._origin

    def read_opening(self) -> bytes:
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
        return head[max(end - _OPENING_BEFORE, 0) : end + _OPENING_AFTER]

    def opens_like(self, opening: list[Checksum]) -> bool:
        """Whether either could be the other, at an earlier or a later time."""
        shared = [each for each in opening if 0 < each[0] <= len(self.opening)]
        return bool(shared) and starts_with(self.opening, shared[-1])

    def continues(self, cursor: Cursor) -> bool:
        """Whether it seems to have what the cursor has read, by its first and its last bytes."""
        if not starts_with(self.opening, cursor.opening[-1]) or cursor.offset == ALL:
            return False
        size = cursor.tail[0]
        return self.is_packed or checksum(self.read(cursor.offset - size, size)) == cursor.tail

    def falls_short_of(self, cursor: Cursor) -> bool:
        """Whether it is a copy that was made before the last rows that the cursor has read."""
        return (
            self.opens_like(cursor.opening)
            and (self.is_packed or bool(self.read(cursor.start, 1)))
            and (self.is_packed or not self.read(max(cursor.offset - 1, 0), 1))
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
    def held(self) -> Iterator[None]:
        """Hold it for a while, so that it is opened and unpacked only once."""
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
