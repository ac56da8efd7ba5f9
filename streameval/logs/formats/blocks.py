"""Cut a stream of UTF-8 text into blocks of whole records, and find the records in a block.

A record is a line, except that in delimited text a quoted field may span lines. A quote opens only
at the start of a field. One that spans lines must also close at the end of a field; otherwise it is
*unclosed*, and spoils only its own line instead of swallowing the rows after it.
"""

import re
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError

MAX_RECORD = 8 << 20
TOO_LONG = f"a record is longer than the limit of {MAX_RECORD >> 20} MiB"

_LF, _CR, _QUOTE = b'\n\r"'
_QUOTED = re.compile(rb'"(?:[^"]++|"")*+"')
_REST_OF_LINE = re.compile(rb"[^\r\n]*+")


@dataclass(frozen=True)
class Block:
    """Whole records, from byte `offset` and physical line `line` of their stream.

    `plain` promises that each line is a record. `record_lines` replaces the count from `line`
    where the records were laid out anew, one to a line.
    """

    data: bytes
    offset: int = 0
    line: int = 1
    line_count: int = 0
    plain: bool = False
    record_lines: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()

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
        if len(self._held) - _line_start(self._held, len(self._held)) > MAX_RECORD:
            raise InputError(f"{self._file}, line {self._line}: {TOO_LONG}")
        # A final CR may be half of a CRLF.
        cut = _line_start(piece, len(piece) - piece.endswith(b"\r"))
        if not cut:
            self._held += piece
            return None
        data = b"".join((self._held, memoryview(piece)[:cut]))
        quotes = _scan_quotes(data, self._delimiter, final=False)
        self._held = data[quotes.settled :] + piece[cut:]
        return self._emit(data[: quotes.settled], quotes)

    def finish(self) -> Block | None:
        """Give up what was held back, at the end of the stream."""
        data, self._held = self._held, b""
        return self._emit(data, _scan_quotes(data, self._delimiter, final=True))

    def _emit(self, data: bytes, quotes: "_Quotes") -> Block | None:
        if not data:
            return None
        ended = data.endswith((b"\n", b"\r"))
        count = 1 + np.count_nonzero(_line_ends(data)[:-1])
        warnings: tuple[str, ...] = ()
        if not ended and self._delimiter:
            last = self._line + count - 1
            warnings = (f"{self._file}, line {last}: the last line has no line end; it may be cut",)
        plain = not (quotes.spans or quotes.unclosed)
        block = Block(data, self._offset, self._line, int(count), plain, warnings=warnings)
        self._offset, self._line = block.end
        return block


class Records:
    """Where each record of a block starts and stops, line end included, and its line."""

    def __init__(self, block: Block, delimiter: str | None) -> None:
        self.data = data = block.data
        stops = np.flatnonzero(_line_ends(data)) + 1
        if data and not data.endswith((b"\n", b"\r")):
            stops = np.append(stops, len(data))
        quotes = _scan_quotes(data, None if block.plain else delimiter, final=True)
        edges = np.array(quotes.spans, np.intp).ravel()
        unquoted = np.searchsorted(edges, stops - 1, side="right") % 2 == 0
        last_lines = np.flatnonzero(unquoted | (stops == len(data)))  # a quote may end the log
        self.stops = stops[last_lines]
        self.starts = np.append(0, self.stops)[:-1]
        self.lines: NDArray[np.int64] = block.line + np.append(0, last_lines + 1)[:-1]
        if block.record_lines:
            self.lines = np.array(block.record_lines, np.int64)
        self.unclosed = np.searchsorted(self.stops, quotes.unclosed, side="right")
        self.multiline = np.flatnonzero(np.diff(last_lines, prepend=-1) > 1)
        self.first_bytes = np.frombuffer(data, np.uint8)[self.starts]

    def __len__(self) -> int:
        return len(self.starts)

    def text(self, record: int) -> str:
        """A record without its line end."""
        return decode(self.data[self.starts[record] : self.stops[record]]).rstrip("\r\n")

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


def reuse_block_memory() -> None:
    """Spare each block its page faults, which take up to a sixth of the time of reading.

    Once glibc has freed one large allocation, it keeps smaller ones for reuse.
    """
    bytes(24 << 20)


def decode(data: bytes) -> str:
    """Decode UTF-8, with a replacement character for any other bytes."""
    return data.decode(errors="replace")


@dataclass
class _Quotes:
    """The quoted fields that span lines, the unclosed quotes, and how far records are complete."""

    settled: int
    spans: list[tuple[int, int]] = field(default_factory=list)
    unclosed: list[int] = field(default_factory=list)


def _scan_quotes(data: bytes, delimiter: str | None, *, final: bool) -> _Quotes:
    quotes = _Quotes(len(data))
    if delimiter is None or b'"' not in data or _quotes_are_simple(data, delimiter):
        return quotes
    within_lines, field_end = _patterns(delimiter)
    at = 0
    while (at := _end_of(within_lines, data, at)) < len(data):
        closed = _QUOTED.match(data, at, at + MAX_RECORD)
        if closed and field_end.match(data, closed.end()):
            quotes.spans.append(closed.span())
            at = closed.end()
        elif closed or final or len(data) - at > MAX_RECORD:
            quotes.unclosed.append(at)
            at = _end_of(_REST_OF_LINE, data, at)
        else:  # the quote may yet close: hold back its whole record
            quotes.settled = _line_start(data, at)
            while quotes.spans and quotes.spans[-1][1] > quotes.settled:
                quotes.settled = _line_start(data, quotes.spans.pop()[0])
            break
    return quotes


def _quotes_are_simple(data: bytes, delimiter: str) -> bool:
    """A quick proof that quotes come in pairs that open a field and close on the same line."""
    codes = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero((codes == _QUOTE) | (codes == _LF) | (codes == _CR))
    quotes = np.flatnonzero(codes.take(marks) == _QUOTE)
    if len(quotes) % 2 or (quotes[1::2] - quotes[::2] != 1).any():
        return False
    openers = marks.take(quotes[::2])
    may_precede = np.zeros(256, np.bool_)
    may_precede[[ord(delimiter), _LF, _CR, _QUOTE]] = True
    return bool(may_precede.take(codes.take(openers[openers > 0] - 1)).all())


@cache
def _patterns(delimiter: str) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """Text up to a quote that its line leaves open, and the end of a field."""
    boundary = re.escape(delimiter.encode()) + rb"\r\n"
    return (
        re.compile(rb'(?:[^"]*+(?:(?<=[^%b])"|"(?:[^"\r\n]++|"")*+"))*+[^"]*+' % boundary),
        re.compile(rb" *(?:[%b]|\Z)" % boundary),
    )


def _end_of(pattern: re.Pattern[bytes], data: bytes, at: int) -> int:
    found = pattern.match(data, at)
    return found.end() if found else at


def _line_start(data: bytes, at: int) -> int:
    after_lf = data.rfind(b"\n", 0, at) + 1
    return max(after_lf, data.rfind(b"\r", after_lf, at) + 1)


def _line_ends(data: bytes) -> NDArray[np.bool_]:
    """Where the last byte of each LF, CRLF or CR is."""
    codes = np.frombuffer(data, np.uint8)
    ends: NDArray[np.bool_] = codes == _LF
    if b"\r" in data:
        returns = codes == _CR
        returns[:-1] &= ~ends[1:]
        ends |= returns
    return ends
