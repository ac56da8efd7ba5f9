"""Find out whether a file still has the bytes that were read, and if not, what became of them."""

import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from zlib import crc32

from streameval.errors import InputError
from streameval.monitor.sources.base import Delivery
from streameval.monitor.sources.fingerprint import Fingerprint, Search
from streameval.monitor.sources.headers import Headers
from streameval.monitor.sources.logfile import ALL, Cursor, LogFile
from streameval.monitor.sources.reading import FileReader

_PIECE, _PIECES_A_STEP = 1 << 20, 8
_REST = 20  # between steps, an audit rests this many times as long as one took
_TICK = 0.05  # seconds within which two writes may get the same time


def is_intact(file: LogFile, cursor: Cursor) -> bool:
    """Whether the file has all the bytes that the cursor has read, and not one has changed."""
    with file.held():
        return all(_check(file, cursor))


class Audit:
    """Checks a growing file again and again, in steps that take a small share of the time.

    An edit in the middle of a file changes its date, but so does each new row.
    """

    def __init__(self, file: LogFile, cursor: Cursor) -> None:
        self._file, self._cursor = file, cursor
        self._steps = _check(file, cursor)
        self._next_step = 0.0

    def step(self) -> bool:
        """False if it has found a change."""
        if (began := time.monotonic()) < self._next_step:
            return True
        if (is_same := next(self._steps, None)) is None:
            self._steps = _check(self._file, self._cursor)
            is_same = next(self._steps)
        self._next_step = began + _REST * (time.monotonic() - began)
        return is_same


def _check(file: LogFile, cursor: Cursor) -> Generator[bool]:
    """Yield True after each step, and at last whether all is as it was read."""
    stamp, size, expected, crc = file.stamp(), cursor.offset, cursor.crc, 0
    if stamp == cursor.stamp or size == ALL:
        yield True
        return
    is_settled = file.age() > _TICK
    for number, offset in enumerate(range(0, size, _PIECE)):
        if number and number % _PIECES_A_STEP == 0:
            yield True
        crc = crc32(file.read(offset, min(size - offset, _PIECE)), crc)
    if expected is None and cursor.offset == size:  # an earlier release kept none
        cursor.crc = crc
    is_same = expected in (None, crc)
    cursor.stamp = stamp if is_same and is_settled else None
    yield is_same


@dataclass(frozen=True)
class Rewrite:
    """How a file's rows compare with those that a cursor had read from another version of it.

    Attributes
    ----------
    cursor
        In the new version, after as many rows as had been read.
    """

    cursor: Cursor
    is_empty: bool
    is_unchanged: bool
    holds_all: bool
    holds_some: bool

    @classmethod
    def of(cls, file: LogFile, old: Cursor, headers: Headers, *, may_grow: bool) -> "Rewrite":
        search = Search(old.rows or Fingerprint())
        cursor = Cursor.at_start_of(file)
        reader = FileReader(file, cursor, replace(headers))
        # Reading it in earnest will tell what is wrong with it, if anything is.
        with file.held(), suppress(InputError):
            while (left := search.counted.rows - search.found.rows) > 0:
                if not _show(reader, search, final=not may_grow, most=left):
                    break
            cursor = replace(cursor)
            while _show(reader, search, final=not may_grow, most=None):
                pass
        is_empty = not search.found.rows
        if old.rows is None:  # an earlier release read them, so only their first bytes are known
            return cls(cursor, is_empty, False, False, file.opens_like(old.opening[:2]))
        return cls(cursor, is_empty, search.is_unchanged, search.holds_all, search.holds_some)


def first_rows(file: LogFile, headers: Headers) -> Fingerprint | None:
    """Return those of a log's first block, or None while it has no whole row."""
    reader = FileReader(file, Cursor.at_start_of(file), replace(headers))
    try:
        if not (reader.read(delivery := Delivery(), final=False) or reader.is_stuck):
            return None
    except InputError:  # which reading it in earnest will tell
        return Fingerprint()
    return Fingerprint() if delivery.batch is None else Fingerprint().added(delivery.batch)


def _show(reader: FileReader, search: Search, *, final: bool, most: int | None) -> bool:
    """Show the search the next block. False if there is none."""
    while not reader.read(delivery := Delivery(), final=final, most=most):
        if not reader.is_stuck:
            return False
        time.sleep(_TICK)
    if delivery.batch is not None:
        search.show(delivery.batch)
    return True
