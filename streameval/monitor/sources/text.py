"""Read a text log while it grows: learn its format, then take the records that are whole."""

import time
from codecs import BOM_UTF8
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from streameval.errors import InputError
from streameval.logs import BlockCutter, BlockDecoder, LogBatch, LogSettings, Rejection
from streameval.logs.formats.blocks import TOO_LONG, decode
from streameval.logs.formats.decoder import sniff_start
from streameval.logs.formats.delimited import SecondHeaderError
from streameval.logs.sources.streams import encoding_of, recode

QUOTE_PATIENCE = 2.0  # seconds for a quoted field that spans lines to be closed


class Taken(NamedTuple):
    """The rows in the first `size` bytes of a text, which hold so many `lines`."""

    batch: LogBatch
    size: int
    lines: int


@dataclass
class GrowingText:
    """A log whose text is offered again, with more, until it is taken.

    Sizes count the bytes as they are stored, in `encoding`. The rows begin at byte `start`.
    """

    decoder: BlockDecoder
    cutter: BlockCutter
    encoding: str
    start: int
    _stuck_since: float | None = None

    @classmethod
    def learn(cls, name: str, head: bytes, settings: LogSettings, *, final: bool) -> Self | None:
        """Find the format, or None while `head` shows no whole row and is not `final`."""
        encoding = followed_encoding(name, head, settings.encoding)
        if head.startswith((b"PAR1", b"ARROW1", b"PK\x03\x04")):
            raise _not_lines(name)
        stored = head.removeprefix(BOM_UTF8)
        if not final and b"\n" not in stored and b"\r" in stored[:-1]:
            raise InputError(
                f"{name}: watch cannot follow lines that end in a carriage return alone; "
                "replay reads them"
            )
        text = recode(stored if final else stored[: stored.rfind(b"\n") + 1], encoding)
        if not text.strip():
            return None
        try:
            decoder = sniff_start(name, text, settings, final=final, preamble=1)
        except SecondHeaderError as error:
            return cls.learn(
                name, head[: size_of_lines(head, error.line - 1)], settings, final=True
            )
        if decoder is None:
            return None
        if not isinstance(cutter := decoder.cutter(), BlockCutter):
            raise _not_lines(name)
        if settings.holds != "labels":  # where predictions have times, each must have one
            timed = replace(settings, need_time="required")
            decoder = replace(decoder, plan=replace(decoder.plan, settings=timed))
        start = len(head) - len(stored) + size_of_lines(stored, cutter.position[1] - 1)
        return cls(decoder, cutter, encoding, start)

    @property
    def first_line(self) -> int:
        return self.cutter.position[1]

    @property
    def warnings(self) -> list[str]:
        return [*self.decoder.warnings]

    @property
    def is_stuck(self) -> bool:
        """Whether it is waiting for a quote to close."""
        return self._stuck_since is not None

    def take(self, stored: bytes, line: int, *, final: bool) -> Taken | None:
        """Read the whole records in some text that starts at `line`; or all, if it is `final`.

        It stops short of a header with other columns, and raises `SecondHeaderError` at one.
        """
        cutter = self.cutter.resumed(0, line)
        block = cutter.feed(recode(stored, self.encoding))
        if block is None and final:
            block = cutter.finish()
        elif block is None and (end := stored.find(b"\n") + 1):
            # A quote is open. A stray one must not hold up the rows after it for long.
            self._stuck_since = self._stuck_since or time.monotonic()
            if time.monotonic() - self._stuck_since < QUOTE_PATIENCE:
                return None
            return self.take(stored[:end], line, final=True)
        self._stuck_since = None
        if block is None:
            return None
        size = len(block.data)
        if self.encoding != "utf-8":
            size = size_of_lines(stored, block.line_count)
        try:
            return Taken(self.decoder.decode(block), size, block.line_count)
        except SecondHeaderError as error:
            if error.line <= line:
                raise
            return self.take(stored[: size_of_lines(stored, error.line - line)], line, final=True)


def followed_encoding(name: str, head: bytes, named: str | None) -> str:
    """The encoding of a growing log. It must extend ASCII, so that any line can be read alone."""
    encoding = encoding_of(head, named)
    if any(bytes([code]).decode(encoding, "replace") != chr(code) for code in range(128)):
        raise InputError(f"{name}: watch cannot follow text in {encoding}; replay reads it")
    return encoding


def too_long(name: str, line: int, start: bytes) -> Rejection:
    return Rejection(name, line, None, None, TOO_LONG, decode(start[:100]))


def size_of_lines(text: bytes, count: int) -> int:
    return sum(map(len, text.splitlines(keepends=True)[:count]))


def _not_lines(name: str) -> InputError:
    return InputError(f"{name}: watch follows CSV or JSON Lines; replay reads the rest")
