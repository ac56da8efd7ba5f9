"""Follow a file through growth, rotation and truncation, reading each byte once."""

import os
import re
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from streameval.errors import InputError
from streameval.logs import LogSettings
from streameval.logs.formats.blocks import MAX_RECORD, reuse_block_memory
from streameval.logs.formats.decoder import SAMPLE_BYTES
from streameval.logs.formats.delimited import DelimitedLayout
from streameval.monitor.sources import rotation
from streameval.monitor.sources.base import BLOCK_SIZE, Delivery, Source, SourceStatus, check_kind
from streameval.monitor.sources.logfile import ALL, TAIL, Cursor, LogFile
from streameval.monitor.sources.rotation import Listing, Openings
from streameval.monitor.sources.text import GrowingText, too_long

_KEPT_ROWS = 2048  # bytes after a header, to learn the format from again
_RECENT = 16  # rotated files that stay open, as a writer may not have left them yet
_LOOK_INTERVAL = 1.0  # seconds between looks at the folder, while rotated files are being read


class FileSource(Source):
    """Its position is a cursor for each file of the log, and the last header that one had."""

    reads_ahead = True

    def __init__(self, path: Path, *, once: bool, resumable: bool) -> None:
        self.name, self._path = str(path), path
        self._once, self._is_last_run = once, once and not resumable
        self._files: dict[LogFile, None] = {}  # those that may have more to read, oldest first
        self._live: LogFile | None = None  # the one at the path
        self._older: set[LogFile] = set()  # rotated, and open only while they are read
        self._cursors: dict[Cursor, dict[str, Any]] = {}  # each with its part of the position
        self._cursor_of: dict[LogFile, Cursor] = {}
        self._readers: dict[LogFile, GrowingText] = {}
        self._listing: Listing | None = None  # when the files were last told apart
        self._next_look = 0.0
        self._header = ""
        self._unfinished: dict[LogFile, str] = {}
        self._has_existed = False
        self._status = SourceStatus("waiting", f"{self.name} has yet to be opened")

    @property
    def position(self) -> Any:
        return {"files": list(self._cursors.values()), "header": self._header}

    @property
    def status(self) -> SourceStatus:
        return self._status

    @property
    def may_block(self) -> bool:
        return any(log.is_stuck for log in self._readers.values())

    def open(self, settings: LogSettings, position: Any) -> None:
        self._settings, self._is_first_look = settings, position is None
        check_kind(position, "a file")
        reuse_block_memory()
        if position is not None:
            self._cursors = {Cursor(**fields): fields for fields in position["files"]}
            self._header = position["header"]
            self._has_existed = bool(self._header)
        elif self._once and not self._path.exists():
            raise InputError(f"{self.name}: no such file")

    def read(self) -> Delivery:
        delivery = Delivery()
        try:
            if time.monotonic() < self._next_look and self._read_on(delivery, rotated_only=True):
                return delivery
            self._next_look = 0.0
            if self._is_as_surveyed() or self._survey(delivery):
                self._read_on(delivery, rotated_only=False)
                self._status = self._assess()
                if delivery.is_behind and self._listing is not None:
                    self._next_look = time.monotonic() + _LOOK_INTERVAL
            else:
                delivery.is_behind = True
        except FileNotFoundError:  # they are being moved
            self._listing, self._next_look, delivery.is_behind = None, 0.0, True
        except OSError as error:
            name = error.filename or self.name
            raise InputError(f"cannot read {name}: {error.strerror or error}") from None
        return delivery

    def close(self) -> list[str]:
        for file in self._files:
            file.release()
        return list(self._unfinished.values())

    def _assess(self) -> SourceStatus:
        offsets = {file: cursor.offset for file, cursor in self._cursor_of.items()}
        backlog = sum(max(file.size() - offsets.get(file, 0), 0) for file in self._files)
        if self._live is not None:
            self._has_existed = True
            return SourceStatus("ok", None, backlog, "bytes")
        fate = "has been moved away or removed" if self._has_existed else "does not exist yet"
        return SourceStatus("missing", f"{self.name} {fate}", backlog, "bytes")

    def _look(self) -> Listing:
        return Listing(
            self._path, {each.inode for each in self._cursors} | {f.inode for f in self._files}
        )

    def _is_as_surveyed(self) -> bool:
        older = (file.path.name for file in self._older)
        return self._listing is not None and self._listing.matches(self._look(), older)

    def _survey(self, delivery: Delivery) -> bool:
        """Tell the files apart afresh. False if they were being moved meanwhile."""
        listing = self._look()
        with ExitStack() as opened:
            # This one first: if it has been truncated, its copy is then sure to be whole.
            live = None if listing.live is None else LogFile(self._path)
            current = [] if live is None else [live]
            for file in current:
                opened.callback(file.release)
            rotated = rotation.oldest_first(_seen(self._path.with_name(n)) for n in listing.sizes)
            older = set(rotated[:-_RECENT])
            for file in rotated[-_RECENT:]:
                opened.callback(file.release)
                file.hold()
            inodes = {file.inode for file in (*current, *rotated)}
            held = {file.inode: file for file in self._files if file.is_held}
            for file in (file for file in held.values() if file.inode not in inodes):  # unlinked
                file.opening, file.first_status = file.read_opening(), file.status()
                rotated.append(file)
            pairs = rotation.paired(self._cursors, rotated, live)
            # An inode proves nothing unless it is held open: any new file may have taken it.
            names = rotation.rotated_names(self._path)
            kin = [f for f in rotated if f.inode in held or names.fullmatch(f.path.name)]
            new = rotation.newcomers(kin, [*pairs, *current])
            if not listing.matches(self._look()) or (
                live and not live.read_opening().startswith(live.opening)
            ):
                return False
            opened.pop_all()
        self._listing, self._live, self._older = listing, live, older
        delivery.gaps += self._lost(pairs, rotated)
        self._adopt(pairs, new, [*rotated, *current], delivery)
        return True

    def _lost(self, pairs: dict[LogFile, Cursor], rotated: list[LogFile]) -> list[str]:
        kept, found = set(pairs.values()), Openings(rotated)
        places = [(c.name, c.line) for c in self._cursors if not (c.is_finished or c in kept)]
        unread = (f for f in self._files if not (f.is_held or f in self._cursor_of))
        places += [(str(f.path), 1) for f in unread if not any(found.starting_with(f.opening))]
        return [
            f"{name} was truncated or removed, and no copy was found; "
            f"any rows from its line {line:,} on are lost"
            for name, line in places
        ]

    def _adopt(
        self,
        pairs: dict[LogFile, Cursor],
        new: list[LogFile],
        every: list[LogFile],
        delivery: Delivery,
    ) -> None:
        if self._is_first_look:  # what was rotated away before the first run is not this log
            pairs = {f: Cursor("", 0, f.opening, offset=ALL, is_finished=True) for f in new}
            if self._live is None:
                delivery.warnings.append(f"{self.name} does not exist yet; waiting for it")
        self._is_first_look = False
        for file, cursor in pairs.items():
            cursor.is_finished &= cursor.inode == file.inode or cursor.offset == ALL
            cursor.name, cursor.inode = str(file.path), file.inode
        done = {f for f, c in pairs.items() if c.offset == ALL or (c.is_finished and f.is_packed)}
        begun = [file for file in pairs if file not in done and file is not self._live]
        files = rotation.oldest_first(begun) + rotation.oldest_first(set(new) - done)
        files += [] if self._live is None else [self._live]
        for file in {*every, *self._files} - {*files}:
            file.release()
        self._files, self._cursor_of = dict.fromkeys(files), pairs
        self._cursors = {cursor: asdict(cursor) for cursor in pairs.values()}
        self._readers.clear()
        self._unfinished.clear()

    def _read_on(self, delivery: Delivery, *, rotated_only: bool) -> bool:
        """Deliver the next block of the oldest file that has one. False if none has."""
        spent = []
        try:
            for file in self._files:
                if rotated_only and file is self._live:
                    break
                file.hold()
                was_quiet = file.is_quiet
                if self._read(file, delivery):
                    return True
                is_finished = file in self._cursor_of and self._cursor_of[file].is_finished
                if file in self._older:
                    file.release()
                    spent += [file] * (is_finished or was_quiet)
                elif is_finished and was_quiet and not _is_at_its_path(file):
                    file.release()
                    spent.append(file)
                    self._listing = None  # its cursor may now belong to a packed copy
            return False
        finally:
            for file in spent:
                del self._files[file]
                self._readers.pop(file, None)

    def _read(self, file: LogFile, delivery: Delivery) -> bool:
        """Deliver the next block of a file. False if it has none."""
        is_live = file is self._live
        final = self._is_last_run or (not is_live and file.is_quiet) or file.is_packed
        cursor = self._cursor_of.get(file) or Cursor(str(file.path), file.inode, file.opening)
        tail = cursor.tail.encode("latin-1")
        text, is_all = _lines_at(file, cursor.offset - len(tail), len(tail))
        has_news = len(text) > len(tail)
        head = _lines_at(file, 0, 0)[0] if has_news and file not in self._readers else b""
        if is_live and not file.is_packed:  # checked last, so that all that was read is vouched for
            file.opening = file.read_opening()
            if not (text.startswith(tail) and file.opening.startswith(cursor.opening)):
                self._listing, delivery.is_behind = None, True
                return True
        self._unfinished.pop(file, None)
        if not has_news or not text.startswith(tail):
            cursor.is_finished = not is_live
            if file in self._cursor_of:
                self._cursors[cursor] = asdict(cursor)
            return False
        if file not in self._readers and not self._learn(file, cursor, head, final, delivery):
            return False
        log, text = self._readers[file], text[len(tail) :]
        if not cursor.offset and log.start:
            cursor.start = cursor.offset = log.start
            text, cursor.line = text[cursor.start :], log.first_line
        if taken := log.take(text, cursor.line, final=final and is_all):
            delivery.batch = taken.batch
            last_bytes = text[max(taken.size - TAIL, 0) : taken.size]
            self._advance(file, cursor, taken.size, taken.lines, last_bytes)
            delivery.is_behind = not (is_live and is_all and taken.size == len(text))
        elif len(text) > MAX_RECORD and (size := _line_size(file, cursor.offset)):
            delivery.rejected.append(too_long(cursor.name, cursor.line, text))
            self._advance(file, cursor, size, 1, file.read(cursor.offset + size - TAIL, TAIL))
            delivery.is_behind = True
        else:
            if text:
                place = f"{cursor.name}, line {cursor.line}"
                self._unfinished[file] = f"{place}: unfinished, so it is not counted yet"
            return False
        return True

    def _advance(self, file: LogFile, cursor: Cursor, size: int, lines: int, tail: bytes) -> None:
        cursor.offset, cursor.line = cursor.offset + size, cursor.line + lines
        cursor.tail, cursor.opening = tail[-TAIL:].decode("latin-1"), file.opening
        cursor.is_finished = False
        self._cursor_of[file], self._cursors[cursor] = cursor, asdict(cursor)

    def _learn(
        self, file: LogFile, cursor: Cursor, head: bytes, final: bool, delivery: Delivery
    ) -> bool:
        """Find a file's format. After copy and truncate, a CSV goes on without its header.

        JSON Lines have none, and a new file may show just one odd row, so their last keys hold.
        """
        name = cursor.name
        settings = replace(self._settings, encoding="utf-8") if file.has_mark else self._settings
        try:
            log = GrowingText.learn(name, head, settings, final=final)
            if log is None and self._header and b"\n" in head:  # a header, or a lone row?
                GrowingText.learn(name, head, settings, final=True)
        except InputError:
            if (log := self._inherited(name, head, settings)) is None:
                raise
            if not _is_json(log):
                delivery.warnings.append(f"{self.name} has no header now, so its last one holds")
        if log is None:
            return False
        if _is_json(log) and not log.decoder.plan.of("time"):
            last = self._inherited(name, head, settings)
            log = last if last and _is_json(last) and last.decoder.plan.of("time") else log
        if log.start or not self._header:
            end = head.find(b"\n", log.start + _KEPT_ROWS) + 1 or head.rfind(b"\n") + 1
            self._header = head[:end].decode("latin-1")
        self.plan, self._readers[file] = log.decoder.plan, log
        delivery.warnings += log.warnings
        return True

    def _inherited(self, name: str, head: bytes, settings: LogSettings) -> GrowingText | None:
        """The last header's format, unless `head` starts with what looks like another header."""
        log = GrowingText.learn(name, self._header.encode("latin-1"), settings, final=True)
        if log is None or _is_json(log):
            return log
        line = head.partition(b"\n")[0]
        if not re.search(rb"\d", line):
            taken = log.take(line, 1, final=True)
            if taken and taken.batch.rejected:
                return None
        return replace(log, start=0)


def _is_json(log: GrowingText) -> bool:
    return not isinstance(log.decoder.layout, DelimitedLayout)


def _seen(path: Path) -> LogFile:
    file = LogFile(path)
    file.release()
    return file


def _lines_at(file: LogFile, offset: int, skipped: int) -> tuple[bytes, bool]:
    """A block's worth of bytes, or more for a long line; and whether that is all there is."""
    text = file.read(offset, size := BLOCK_SIZE)
    if len(text) == size and text.count(b"\n", skipped, skipped + SAMPLE_BYTES) < 2:
        text = file.read(offset, size := MAX_RECORD + BLOCK_SIZE)
    return text, len(text) < size


def _line_size(file: LogFile, offset: int) -> int | None:
    size = 0
    while piece := file.read(offset + size, BLOCK_SIZE):
        if (end := piece.find(b"\n")) >= 0:
            return size + end + 1
        size += len(piece)
    return None


def _is_at_its_path(file: LogFile) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(file.path.stat(), file.status())
    return False
