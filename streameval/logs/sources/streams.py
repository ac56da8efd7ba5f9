"""Bring stored bytes to plain UTF-8, piece by piece. An empty piece marks a pause in a pipe."""

import codecs
import io
import lzma
import re
import select
import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, BinaryIO, cast

import pyarrow as pa

from streameval.logs.sources.files import LogSource

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_PATIENCE = 0.2  # seconds to gather bytes from a pipe before they are passed on
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",
    rb"BZh[1-9]1AY": "bz2",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ\x00": "xz",
}
_BYTE_ORDER_MARKS = {
    rb"\xef\xbb\xbf": "utf-8",
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
}


def read_pieces(file: BinaryIO, source: LogSource, size: int) -> Iterator[bytes]:
    """The file's bytes, counted into the source's progress."""
    is_pipe = source.size is None
    while piece := _gather(cast(io.BufferedIOBase, file), size) if is_pipe else file.read(size):
        source.done += len(piece)
        yield piece
        if is_pipe and len(piece) < size:
            yield b""


def read_range(file: BinaryIO, start: int, stop: int, size: int) -> Iterator[bytes]:
    """The file's bytes from `start` up to `stop`."""
    file.seek(start)
    while piece := file.read(min(size, stop - file.tell())):
        yield piece


def peek(pieces: Iterator[bytes], size: int = 8) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all of the pieces again."""
    head = b""
    for piece in pieces:
        head += piece
        if len(head) >= size:
            break
    return head[:size], chain([head] if head else [], pieces)


def compression_of(magic: bytes) -> str | None:
    """The compression that these first bytes announce."""
    return _first_match(_COMPRESSIONS, magic)


def encoding_of(start: bytes, named: str | None) -> str:
    """The encoding that a text's byte order mark shows, or else the named one, or else UTF-8."""
    return codecs.lookup(_first_match(_BYTE_ORDER_MARKS, start) or named or "utf-8").name


def decompress(pieces: Iterator[bytes], compression: str, size: int) -> Iterator[bytes]:
    """The bytes inside an archive. One that is cut short raises, as a damaged one does."""
    packed = io.BufferedReader(_PieceFile(pieces))
    with (
        lzma.open(packed)
        if compression == "xz"
        else pa.input_stream(packed, compression) as unpacked
    ):
        while piece := unpacked.read(size):
            yield piece


def to_utf8(pieces: Iterator[bytes], named: str | None) -> Iterator[bytes]:
    """Convert text to UTF-8 without a byte order mark.

    Bytes that are not in its encoding come out as bytes that are not UTF-8. They are refused later,
    and only in a column that is read.
    """
    start, pieces = peek(pieces)
    if (encoding := encoding_of(start, named)) == "utf-8":
        yield from (first.removeprefix(codecs.BOM_UTF8) for first in islice(pieces, 1))
        yield from pieces
        return
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    for piece in pieces:
        if (text := decoder.decode(piece)) or not piece:
            yield text.encode(errors="surrogatepass")
    if text := decoder.decode(b"", final=True):
        yield text.encode(errors="surrogatepass")


def recode(text: bytes, encoding: str) -> bytes:
    """Convert text that is all at hand, as `to_utf8` does."""
    if encoding == "utf-8":
        return text
    return text.decode(encoding, "surrogateescape").encode(errors="surrogatepass")


def _first_match(names: dict[bytes, str], magic: bytes) -> str | None:
    return next((name for pattern, name in names.items() if re.match(pattern, magic)), None)


def _gather(pipe: io.BufferedIOBase, size: int) -> bytes:
    """Wait for a first byte, then take what comes soon after."""
    parts = [pipe.read1(size)]
    wanted, deadline = size - len(parts[0]), time.monotonic() + _PATIENCE
    while parts[-1] and wanted and _is_ready(pipe, deadline - time.monotonic()):
        parts.append(pipe.read1(wanted))
        wanted -= len(parts[-1])
    return b"".join(parts)


def _is_ready(pipe: io.BufferedIOBase, seconds: float) -> bool:
    try:
        return seconds > 0 and bool(select.select([pipe], [], [], seconds)[0])
    except (OSError, ValueError):  # Windows cannot wait on a pipe
        return False


class _PieceFile(io.RawIOBase):
    """Pieces as a file, for the libraries that want to pull their input."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        buffer = memoryview(buffer)
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
