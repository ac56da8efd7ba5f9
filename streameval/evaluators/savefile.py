"""The container of a saved evaluator. docs/file-formats.md describes it."""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from streameval.accumulators.bins import BinTable
from streameval.accumulators.sketch import SAVED_BIN
from streameval.accumulators.state import Dump
from streameval.errors import SavedFileError

MAGIC = b"\x89SEVAL\r\n"
FORMAT = 2

_HEADER = struct.Struct("<8sIQQ")  # magic, format, bytes of JSON, bytes of bins
_CHECKSUM = struct.Struct("<I")  # CRC-32 of all that comes before it


def taken_apart(dump: Dump) -> tuple[bytes, BinTable]:
    """Its JSON, and the bins of all its sketches, to which that points."""
    bins = bytearray()

    def place(table: BinTable) -> dict[str, int]:
        first = len(bins) // SAVED_BIN.itemsize
        bins.extend(table.tobytes())
        return {"first_bin": first, "bin_count": len(table)}

    text = json.dumps(dump, default=place, allow_nan=False, separators=(",", ":")).encode()
    return text, np.frombuffer(bins, SAVED_BIN)


def put_together(text: bytes, bins: BinTable) -> Any:
    def with_bins(node: Dump) -> object:
        return bins[node["first_bin"] :][: node["bin_count"]] if "first_bin" in node else node

    return json.loads(text, object_hook=with_bins)


def encode(dump: Dump) -> bytes:
    text, table = taken_apart(dump)
    bins = table.view(np.uint8).data
    start = _HEADER.pack(MAGIC, FORMAT, len(text), len(bins)) + text
    return b"".join([start, bins, _CHECKSUM.pack(zlib.crc32(bins, zlib.crc32(start)))])


def check_version(version: int, source: str) -> None:
    if version > FORMAT:
        raise SavedFileError(
            f"{source} has format {version}, from a newer streameval; "
            f"this one reads up to format {FORMAT}, so upgrade it"
        )


def _check_magic(start: bytes, source: str) -> None:
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise SavedFileError(f"{source} is not a saved streameval evaluator")


def decode(data: bytes, source: str) -> Any:
    """The dump in `data`. Contents that are malformed under a sound checksum raise ValueError."""
    _check_magic(data, source)
    if len(data) < _HEADER.size:
        raise SavedFileError(f"{source} is cut short: it has only {len(data)} bytes")
    _, version, text_size, bins_size = _HEADER.unpack_from(data)
    body, checksum = memoryview(data)[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    check_version(version, source)
    size = _HEADER.size + text_size + bins_size + _CHECKSUM.size
    if len(data) < size:
        raise SavedFileError(f"{source} is cut short or damaged: {len(data):,} of {size:,} bytes")
    if len(data) > size or version < 1 or _CHECKSUM.pack(zlib.crc32(body)) != checksum:
        raise SavedFileError(f"{source} is damaged: its checksum does not match")
    bins = np.frombuffer(body[_HEADER.size + text_size :], SAVED_BIN)
    return put_together(bytes(body[_HEADER.size :][:text_size]), bins)


def read(path: str | os.PathLike[str]) -> bytes:
    with Path(path).open("rb") as file:
        start = file.read(len(MAGIC))
        _check_magic(start, os.fspath(path))  # before reading what may be a huge log
        return start + file.read()


def write(path: str | os.PathLike[str], data: bytes) -> None:
    target = Path(path)
    if target.exists() and not target.is_file() and not target.is_dir():
        target.write_bytes(data)  # a pipe or a device must not be replaced by a file
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
