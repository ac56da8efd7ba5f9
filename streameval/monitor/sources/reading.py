"""Read one file of a log from its cursor on, block by block."""

from dataclasses import dataclass

from streameval.logs.formats.blocks import MAX_RECORD
from streameval.logs.formats.decoder import SAMPLE_BYTES
from streameval.logs.formats.delimited import SecondHeaderError
from streameval.monitor.checksums import starts_with
from streameval.monitor.sources.base import BLOCK_SIZE, Delivery
from streameval.monitor.sources.headers import Headers
from streameval.monitor.sources.logfile import Cursor, LogFile
from streameval.monitor.sources.text import GrowingText, size_of_lines, too_long


class MovedError(FileNotFoundError):
    """The file no longer has what its cursor has read, so the files must be told apart again."""


@dataclass
class FileReader:
    """Moves the cursor past all that it delivers.

    Attributes
    ----------
    may_change
        Whether it is the log itself, which may be truncated at any moment.
    log
        The format, once it is known.
    has_rest
        Whether the last `read` left some text, such as half a line.
    """

    file: LogFile
    cursor: Cursor
    headers: Headers
    may_change: bool = False
    log: GrowingText | None = None
    has_rest: bool = False

    @property
    def is_stuck(self) -> bool:
        return self.log is not None and self.log.is_stuck

    def read(self, delivery: Delivery, *, final: bool, most: int | None = None) -> bool:
        """Deliver the next block, or at `most` so many of its rows. False if there is none."""
        file, cursor = self.file, self.cursor
        known = cursor.tail[0]
        text, is_all = _lines_at(file, cursor.offset - known, known)
        self.has_rest = len(text) > known
        needs_head = self.has_rest and self.log is None
        head = _lines_at(file, cursor.header_at, 0)[0] if needs_head else b""
        is_same = starts_with(text, cursor.tail)
        if self.may_change and not file.is_packed:  # checked last, to vouch for all that was read
            file.opening = file.read_opening()
            if not (is_same and starts_with(file.opening, cursor.opening[-1])):
                raise MovedError
        if not (is_same and self.has_rest):
            self.has_rest = False
            return False
        if self.log is None:
            self.log = self.headers.learn(cursor.name, head, has_mark=file.has_mark, final=final)
            if self.log is None:
                return False
            delivery.warnings += self.log.warnings
        text = text[known:]
        if cursor.offset == cursor.header_at and (size := self.log.start):
            cursor.start = cursor.start or size
            cursor.advance(text[:size], self.log.first_line - 1, file.opening)
            text = text[size:]
        try:
            has_read = self._take(text, delivery, final=final and is_all, most=most)
        except SecondHeaderError:
            if cursor.header_at == cursor.offset:
                raise
            cursor.header_at, self.log = cursor.offset, None
            return self.read(delivery, final=final, most=most)
        delivery.is_behind = has_read and (self.has_rest or not (self.may_change and is_all))
        return has_read

    def _take(self, text: bytes, delivery: Delivery, *, final: bool, most: int | None) -> bool:
        assert self.log is not None
        file, cursor = self.file, self.cursor
        self.has_rest = bool(text)
        taken = self.log.take(text, cursor.line, final=final)
        if taken and most is not None and len(taken.batch) + len(taken.batch.rejected) > most:
            lines = sorted([*taken.batch.lines.tolist(), *(r.line for r in taken.batch.rejected)])
            size = size_of_lines(text, lines[most] - cursor.line)
            taken = self.log.take(text[:size], cursor.line, final=True)
        if taken:
            delivery.batch, self.has_rest = taken.batch, taken.size < len(text)
            cursor.advance(memoryview(text)[: taken.size], taken.lines, file.opening)
            cursor.rows = cursor.rows and cursor.rows.added(taken.batch)
            return True
        if len(text) <= MAX_RECORD or not (end := _line_end(file, cursor.offset)):
            return False
        delivery.rejected.append(too_long(cursor.name, cursor.line, text))
        while piece := file.read(cursor.offset, min(end - cursor.offset, BLOCK_SIZE)):
            cursor.advance(piece, piece.count(b"\n"), file.opening)
        return True


def _lines_at(file: LogFile, offset: int, skipped: int) -> tuple[bytes, bool]:
    """A block's worth of bytes, or more for a long line; and whether that is all there is."""
    text = file.read(offset, size := BLOCK_SIZE)
    if len(text) == size and text.count(b"\n", skipped, skipped + SAMPLE_BYTES) < 2:
        text = file.read(offset, size := MAX_RECORD + BLOCK_SIZE)
    return text, len(text) < size


def _line_end(file: LogFile, offset: int) -> int | None:
    while piece := file.read(offset, BLOCK_SIZE):
        if (end := piece.find(b"\n")) >= 0:
            return offset + end + 1
        offset += len(piece)
    return None
