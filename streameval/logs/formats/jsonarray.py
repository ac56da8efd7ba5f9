"""Cut a JSON array, or a run of pretty-printed objects, into blocks of JSON Lines."""

import json
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray

from streameval.errors import InputError
from streameval.logs.formats.blocks import MAX_RECORD, TOO_LONG, Block
from streameval.logs.formats.quotes import STRETCH, outside_strings
from streameval.logs.values import arrays

_BETWEEN = re.compile(r"[\s,]*", re.ASCII)
_SKIPPER = json.JSONDecoder(parse_int=len, parse_float=len, strict=False)
_SPACED = bytes.maketrans(b"\r\n", b"  ")
_SAFE_DEPTH = 100


class _Objects(NamedTuple):
    """Some objects, one to a line; the line ends before each in their source; and their `end`."""

    text: bytes
    lines_before: NDArray[np.intp]
    end: int


class JsonArrayCutter:
    """Is fed bytes like a `BlockCutter`, but cannot resume, nor read on after broken JSON."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._held = ""
        self._line = 1
        self._in_array = False

    def feed(self, piece: bytes) -> Block | None:
        """Take more bytes, and give back the elements that are complete."""
        self._held += piece.decode("latin-1")  # one character a byte, so none can be split
        return self._cut(final=False)

    def finish(self) -> Block | None:
        """Give back the last elements, at the end of the stream."""
        block = self._cut(final=True)
        if self._in_array:
            raise self._fault("the JSON array is never closed; the file may be cut short")
        return block

    def _cut(self, *, final: bool) -> Block | None:
        text, at = self._held, 0
        elements: list[bytes] = []
        lines: list[int] = []
        first_lines = np.zeros(0, np.int64)
        while True:
            start = gap.end() if (gap := _BETWEEN.match(text, at)) else at
            self._line += text.count("\n", at, start)
            if (at := start) == len(text):
                break
            if text[at] == ("]" if self._in_array else "["):
                self._in_array = not self._in_array
                at += 1
                continue
            if not elements and (many := _leading_objects(text[at:].encode("latin-1"))):
                elements.append(many.text)
                first_lines = self._line + many.lines_before
                self._line += text.count("\n", at, at := at + many.end)
                continue
            if (end := self._end_of_element(text, at, final)) is None:
                break
            elements.append(text[at:end].encode("latin-1").translate(_SPACED))
            lines.append(self._line)
            self._line += text.count("\n", at, end)
            at = end
        self._held = text[at:]
        if not elements:
            return None
        starts = np.append(first_lines, np.array(lines, np.int64))
        data = b"\n".join(elements)
        return Block(data, line=int(starts[0]), line_count=len(starts), record_lines=starts)

    def _end_of_element(self, text: str, at: int, final: bool) -> int | None:
        try:
            end = _SKIPPER.raw_decode(text, at)[1]
        except RecursionError:
            raise self._fault("JSON nested too deeply") from None
        except json.JSONDecodeError as error:
            cut_short = error.msg.startswith("Unterminated") or len(text) - error.pos < 16
            if final or not cut_short:
                self._line += text.count("\n", at, error.pos)
                raise self._fault(f"not JSON ({error.msg.removesuffix(' at').lower()})") from None
            if len(text) - at > MAX_RECORD:
                raise self._fault(TOO_LONG) from None
            return None
        return end if final or end < len(text) or text[end - 1] == "}" else None

    def _fault(self, reason: str) -> InputError:
        return InputError(f"{self._file}, line {self._line}: {reason}")


def _leading_objects(data: bytes) -> _Objects | None:
    """Cut the objects at the start of the text all at once. Return None if any may be broken."""
    codes = np.frombuffer(data, np.uint8)
    places = outside_strings(data, b"{}[]I")
    marks = codes[places]
    opens = (marks == ord("{")) | (marks == ord("["))
    depths = np.cumsum(2 * opens - 1)
    in_array = np.minimum.accumulate(depths) >= 0
    ends = places[in_array & (depths == 0)] + 1
    ends = ends[ends < len(data)]
    starts = places[opens & (depths == 1)][: len(ends)]
    # Arrow takes Inf and -NaN, and any depth, which Python does not.
    if len(ends) < 2 or (marks == ord("I")).any() or depths.max() > _SAFE_DEPTH:
        return None
    if starts[0] or (codes[starts] != ord("{")).any() or (starts[1:] == ends[:-1]).any():
        return None
    edges, are_objects = (
        np.column_stack([starts, ends]).ravel(),
        np.arange(2 * len(ends) - 1) % 2 == 0,
    )
    gaps = arrays.select(arrays.from_bytes(data, edges), ~are_objects)
    if arrays.joined_bytes(gaps).strip(b" ,\t\r\n") or (b"N" in data and b"-NaN" in data):
        return None
    has_lines = b"\n" in data or b"\r" in data
    flat = bytearray(data.translate(_SPACED) if has_lines else data)
    np.frombuffer(flat, np.uint8)[ends] = ord("\n")
    edges[1::2] += 1
    objects = arrays.select(arrays.from_bytes(memoryview(flat), edges), are_objects)
    text = arrays.joined_bytes(objects)[:-1]
    if not _is_json(text, len(ends), int((ends - starts).max())):
        return None
    return _Objects(
        text, np.searchsorted(np.flatnonzero(codes == ord("\n")), starts), int(ends[-1])
    )


def _is_json(text: bytes, count: int, longest: int) -> bool:
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=max(STRETCH, 2 * longest)),
            pyarrow.json.ParseOptions(pa.schema([]), None, "ignore"),
        )
    except pa.ArrowException:
        return False
    return bool(len(table) == count)
