"""Whether a file is written to its end, and what is in it."""

import lzma
import os
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from stat import S_IWUSR
from typing import NamedTuple

import pyarrow as pa

from streameval.logs.sources import streams

_PIECE = 8 << 20
_TAIL = 1024
# How a format starts, and what it has only at its end.
_ENDINGS = {
    b"PAR1": b"PAR1",
    b"ARROW1": b"ARROW1",
    b"\xff\xff\xff\xff": b"\xff\xff\xff\xff\0\0\0\0",
}
_ZIP, _ZIP_END = b"PK\x03\x04", b"PK\x05\x06"


class Content(NamedTuple):
    """The bytes of a file, unpacked. `starts` has the digests of the first so many of them."""

    size: int
    digest: str
    starts: dict[int, str]
    is_whole: bool
    is_damaged: bool


def survey(path: str, sizes: Iterable[int]) -> Generator[None, None, Content]:
    """It yields after each piece, so that a large file holds nothing up."""
    digest, size, starts, tail, is_intact = sha256(), 0, {}, b"", True
    wanted = sorted(set(sizes), reverse=True)
    with Path(path).open("rb") as file:
        magic, pieces = streams.peek(iter(lambda: file.read(_PIECE), b""))
        try:
            if compression := streams.compression_of(magic):
                magic, pieces = streams.peek(streams.decompress(pieces, compression, _PIECE))
            for piece in pieces:
                rest, at = memoryview(piece), size
                while wanted and wanted[-1] <= size + len(piece):
                    digest.update(rest[: wanted[-1] - at])
                    rest, at = rest[wanted[-1] - at :], wanted.pop()
                    starts[at] = digest.hexdigest()[:32]
                digest.update(rest)
                size, tail = size + len(piece), (tail + piece[-_TAIL:])[-_TAIL:]
                yield
        except (OSError, EOFError, lzma.LZMAError, pa.ArrowException):
            is_intact = False
    is_whole = is_intact and _has_ending(magic, tail, is_packed=bool(compression))
    return Content(size, digest.hexdigest()[:32], starts, is_whole, not is_intact)


def _has_ending(magic: bytes, tail: bytes, *, is_packed: bool) -> bool:
    for start, ending in _ENDINGS.items():
        if magic.startswith(start):
            return tail.endswith(ending) and tail != ending
    if magic.startswith(_ZIP):
        return _ZIP_END in tail[:-18]  # that record has 18 more bytes
    first, text = magic.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \r\n")[:1], tail.replace(b"\0", b"")
    if first == b"[" and text.rstrip().endswith((b"]", b",", b"}", b"[")):
        return text.rstrip().endswith(b"]")
    return is_packed or text.endswith((b"\n", b"\r")) or (first == b"{" and text.endswith(b"}"))


def open_for_writing(paths: Iterable[str]) -> set[str]:
    """Those that Linux shows some process to be writing. It shows others' only to root."""
    if sys.platform != "linux" or not (wanted := {os.path.realpath(p): p for p in paths}):
        return set()
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    if (
                        path := wanted.get(str(link.readlink()))
                    ) and link.lstat().st_mode & S_IWUSR:
                        found.add(path)
    return found
