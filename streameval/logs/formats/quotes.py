"""Find the quoted fields of delimited text that span lines, and the quotes that never close.

A quote opens only at the start of a field. One that spans lines must also close at the end of a
field; otherwise it is *unclosed*, and spoils only its own line instead of swallowing the rows after
it. In *tidy* text, as a CSV library writes it, the quotes simply alternate. That is seen from a bit
for each byte, whatever the number of quotes.
"""

import re
from collections.abc import Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Bits = NDArray[np.uint64]

_QUOTED = re.compile(rb'"(?:[^"]++|"")*+"')
_REST_OF_LINE = re.compile(rb"[^\r\n]*+")
STRETCH = 1 << 17  # bytes, which stay in the cache


class Quotes(NamedTuple):
    """What the quotes make of some text. Its records are complete up to `settled`.

    `edges` has the start and the stop of some quoted stretches, which hold all quoted line ends.
    """

    settled: int
    edges: Sequence[int] | NDArray[np.intp] = ()
    unclosed: Sequence[int] = ()
    are_tidy: bool = False

    @property
    def leave_lines_alone(self) -> bool:
        return not (len(self.edges) or self.unclosed)


def scan_quotes(data: bytes, delimiter: str | None, longest: int, *, final: bool) -> Quotes:
    """Scan text that starts with a record.

    Unless the text is `final`, an open quote may yet close, within the `longest` field's bytes.
    """
    if delimiter is None or b'"' not in data:
        return Quotes(len(data), are_tidy=True)
    if len(data) <= longest and (quotes := _all_at_once(data, delimiter, final)):
        return quotes
    return _one_by_one(data, delimiter, longest, final)


def are_tidy(data: bytes, delimiter: str) -> bool:
    """Whether each quote in some whole records belongs to a field that starts with one."""
    return b'"' not in data or _all_at_once(data, delimiter, True) is not None


def outside_strings(data: bytes, wanted: bytes) -> NDArray[np.intp]:
    """Return the places of the `wanted` bytes in JSON, but for those in its strings."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    quotes, *others = _places_of(data, b'"' + bytes(each for each in wanted if each in data))
    return _positions(reduce(np.bitwise_or, others, quotes) & ~(quotes | _odd_so_far(quotes)))


def line_start(data: bytes, at: int) -> int:
    after_lf = data.rfind(b"\n", 0, at) + 1
    return max(after_lf, data.rfind(b"\r", after_lf, at) + 1)


def _all_at_once(data: bytes, delimiter: str, final: bool) -> Quotes | None:
    """Return None unless the text is tidy."""
    quotes, ends, marks = _places_of(data, b'"\n' + delimiter.encode())
    if b"\r" in data:
        ends |= _places_of(data, b"\r")[0]
    inside, borders = _odd_so_far(quotes), quotes | ends | marks
    after_border = borders << 1 | np.append(np.uint64(1), borders[:-1] >> 63)
    is_left_open = bool(inside[-1] >> 63)
    if (quotes & inside & ~after_border).any() or (is_left_open and final):
        return None
    if not (is_left_open or (ends & inside).any()):
        return Quotes(len(data), are_tidy=True)
    before_border = borders >> 1 | np.append(borders[1:] << 63, np.uint64(0))
    if (quotes & ~inside & ~before_border).any():
        return None
    settled = len(data)
    if is_left_open:
        settled = int(_positions(ends & ~inside).max(initial=-1)) + 1
    breaks = _positions(ends & inside)
    return Quotes(settled, np.add.outer(breaks[breaks < settled], [0, 1]).ravel(), are_tidy=True)


def _places_of(data: bytes, wanted: bytes) -> _Bits:
    """Return a row of bits for each of the `wanted` bytes, set where the text has that byte."""
    codes = np.frombuffer(data, np.uint8)
    packed = np.zeros((len(wanted), len(data) // 64 * 8 + 8), np.uint8)
    for start in range(0, len(data), STRETCH):
        for row, byte in zip(packed, wanted, strict=True):
            bits = np.packbits(codes[start : start + STRETCH] == byte, bitorder="little")
            row[start // 8 : start // 8 + len(bits)] = bits
    return packed.view("<u8")


def _odd_so_far(bits: _Bits) -> _Bits:
    """Set each bit at which an odd number have been set, that one included."""
    odd = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        odd ^= odd << shift
    odd[1:] ^= -np.bitwise_xor.accumulate(odd[:-1] >> 63)
    return odd


def _positions(bits: _Bits) -> NDArray[np.intp]:
    flags = np.unpackbits(bits.astype("<u8", copy=False).view(np.uint8), bitorder="little")
    return np.flatnonzero(flags.view(np.bool_))


def _one_by_one(data: bytes, delimiter: str, longest: int, final: bool) -> Quotes:
    within_lines, field_end = _patterns(delimiter)
    settled, at = len(data), 0
    edges: list[int] = []
    unclosed = []
    while (at := _end_of(within_lines, data, at)) < len(data):
        closed = _QUOTED.match(data, at, at + longest)
        if closed and field_end.match(data, closed.end()):
            edges += closed.span()
            at = closed.end()
        elif closed or final or len(data) - at > longest:
            unclosed.append(at)
            at = _end_of(_REST_OF_LINE, data, at)
        else:  # the quote may yet close: hold back its whole record
            settled = line_start(data, at)
            while edges and edges[-1] > settled:
                settled = line_start(data, edges[-2])
                del edges[-2:]
            break
    return Quotes(settled, edges, unclosed)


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
