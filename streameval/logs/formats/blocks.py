"""Cut a stream of UTF-8 text into blocks of whole records, and find the records in a block.

A record is a line, except that in delimited text a quoted field may span lines.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError
from streameval.logs.formats.quotes import STRETCH, Quotes, line_start, scan_quotes

MAX_RECORD = 8 << 20
TOO_LONG = f"a record is longer than the limit of {MAX_RECORD >> 20} MiB"

_LF, _CR = b"\n\r"


@dataclass(frozen=True)
class Block:
    """Whole records, from byte `offset` and physical line `line` of their stream.

    `plain` promises that each line is a record. A cutter leaves the `quotes` if they are tidy.
    `record_lines` replaces the count from `line` where the records were laid out anew.
    """

    data: bytes
    offset: int = 0
    line: int = 1
    line_count: int = 0
    plain: bool = False
    record_lines: NDArray[np.int64] | None = None
    warnings: tuple[str, ...] = ()
    quotes: Quotes | None = None

    @property
    def end(self) -> tuple[int, int]:
        """The offset and line at which a new `BlockCutter` resumes after this block."""
        return self.offset + len(self.data), self.line + self.line_count


class BlockCutter:
    """Is fed bytes as they arrive, and gives back the records that are complete.

    `delimiter` is None for JSON Lines, where quotes never span lines.

    >>> cutter = BlockCutter("a.csv", ",")
    >>> cutter.feed(b'1,"x\\n'), cutter.feed(b'y"\\n0,').end
    (None, (8, 3))
    """

    def __init__(self, file: str, delimiter: str | None, offset: int = 0, line: int = 1) -> None:
        self._file = file
        self._delimiter = delimiter
        self._offset = offset
        self._line = line
        self._held = b""

    @property
    def position(self) -> tuple[int, int]:
        """The offset and line of the next block."""
        return self._offset, self._line

    def resumed(self, offset: int, line: int) -> "BlockCutter":
        """A new cutter for the same log, from a record that starts there."""
        return BlockCutter(self._file, self._delimiter, offset, line)

    def feed(self, piece: bytes) -> Block | None:
        """Take more bytes. Whatever follows the last complete record is held back."""
        if len(self._held) - line_start(self._held, len(self._held)) > MAX_RECORD:
            raise InputError(f"{self._file}, line {self._line}: {TOO_LONG}")
        # A final CR may be half of a CRLF.
        cut = line_start(piece, len(piece) - piece.endswith(b"\r"))
        if not cut:
            self._held += piece
            return None
        data = b"".join((self._held, memoryview(piece)[:cut]))
        quotes = scan_quotes(data, self._delimiter, MAX_RECORD, final=False)
        self._held = data[quotes.settled :] + piece[cut:]
        return self._emit(data[: quotes.settled], quotes)

    def finish(self) -> Block | None:
        """Give up what was held back, at the end of the stream."""
        data, self._held = self._held, b""
        return self._emit(data, scan_quotes(data, self._delimiter, MAX_RECORD, final=True))

    def _emit(self, data: bytes, quotes: Quotes) -> Block | None:
        if not data:
            return None
        ended = data.endswith((b"\n", b"\r"))
        count = _count_line_ends(data) + (not ended)
        warnings: tuple[str, ...] = ()
        if not ended and self._delimiter:
            last = self._line + count - 1
            warnings = (f"{self._file}, line {last}: the last line has no line end; it may be cut",)
        plain = quotes.leave_lines_alone
        block = Block(
            data,
            self._offset,
            self._line,
            count,
            plain,
            None,
            warnings,
            quotes if quotes.are_tidy else None,
        )
        self._offset, self._line = block.end
        return block


class Records:
    """Where each record of a block starts and stops, line end included, and its line."""

    def __init__(self, block: Block, delimiter: str | None) -> None:
        self.data = data = block.data
        stops = np.flatnonzero(_line_ends(data)) + 1
        if data and not data.endswith((b"\n", b"\r")):
            stops = np.append(stops, len(data))
        delimiter = None if block.plain else delimiter
        quotes = block.quotes or scan_quotes(data, delimiter, MAX_RECORD, final=True)
        self._line_stops = stops
        unquoted = np.ones(len(stops), np.bool_)
        if len(quotes.edges):
            unquoted = np.searchsorted(quotes.edges, stops - 1, side="right") % 2 == 0
        unquoted[-1:] = True  # a quote may end the log
        last_lines = np.flatnonzero(unquoted)
        self.stops = stops[last_lines]
        self.starts = np.append(0, self.stops)[:-1]
        self.lines: NDArray[np.int64] = block.line + np.append(0, last_lines + 1)[:-1]
        if block.record_lines is not None:
            self.lines = block.record_lines
        self.unclosed = np.searchsorted(self.stops, quotes.unclosed, side="right")
        self._last_lines = last_lines
        self.first_bytes = np.frombuffer(data, np.uint8)[self.starts]

    def __len__(self) -> int:
        return len(self.starts)

    def text(self, record: int) -> str:
        """A record without its line end."""
        return decode(self.data[self.starts[record] : self.stops[record]]).rstrip("\r\n")

    def texts(self, count: int) -> list[str]:
        """The first records, without their line ends."""
        spans = zip(self.starts[:count].tolist(), self.stops[:count].tolist(), strict=True)
        return [decode(self.data[start:stop]).rstrip("\r\n") for start, stop in spans]

    def with_several_rows(self, delimiter: str, width: int) -> list[int]:
        """The records of which several lines have `width` fields or start with #."""
        if len(self) == len(self._line_stops):
            return []
        codes = np.frombuffer(self.data, np.uint8)
        edges = np.append(0, self._line_stops)
        marks = np.diff(np.searchsorted(np.flatnonzero(codes == ord(delimiter)), edges))
        rows = np.cumsum((marks == width - 1) | (codes[edges[:-1]] == ord("#")))
        return np.flatnonzero(np.diff(rows[self._last_lines], prepend=0) > 1).tolist()

    def nonempty(self) -> NDArray[np.bool_]:
        """Which records hold more than a line end."""
        filled: NDArray[np.bool_] = (self.first_bytes != _LF) & (self.first_bytes != _CR)
        return filled

    def joined(self, kept: NDArray[np.bool_]) -> bytes:
        """The block with only these records."""
        if kept.all():
            return self.data
        runs = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
        view = memoryview(self.data)
        bounds = zip(self.starts[runs[:, 0]], self.stops[runs[:, 1] - 1], strict=True)
        return b"".join(view[start:stop] for start, stop in bounds)


@cache
def reuse_block_memory() -> None:
    """Spare each block its page faults, which take up to a sixth of the time of reading.

    Once glibc has freed one large allocation, it keeps smaller ones for reuse.
    """
    bytes(24 << 20)


def decode(data: bytes) -> str:
    """Decode UTF-8, with a replacement character for any other bytes."""
    return data.decode(errors="replace")


def _count_line_ends(data: bytes) -> int:
    if b"\r" in data:
        return int(np.count_nonzero(_line_ends(data)))
    codes = np.frombuffer(data, np.uint8)
    stretches = (codes[start : start + STRETCH] for start in range(0, len(data), STRETCH))
    return sum(int(np.count_nonzero(stretch == _LF)) for stretch in stretches)


def _line_ends(data: bytes) -> NDArray[np.bool_]:
    """Where the last byte of each LF, CRLF or CR is."""
    codes = np.frombuffer(data, np.uint8)
    ends: NDArray[np.bool_] = codes == _LF
    if b"\r" in data:
        returns = codes == _CR
        returns[:-1] &= ~ends[1:]
        ends |= returns
    return ends
