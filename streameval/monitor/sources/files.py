"""Follow a file through growth, rotation and rewriting, counting each row once."""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from streameval.errors import InputError
from streameval.logs import LogSettings
from streameval.logs.formats.blocks import reuse_block_memory
from streameval.monitor.sources import rotation
from streameval.monitor.sources.base import Delivery, Source, SourceStatus, check_kind
from streameval.monitor.sources.headers import Headers
from streameval.monitor.sources.logfile import ALL, Cursor, LogFile
from streameval.monitor.sources.pairing import Pairing, Patience, StillWrittenError
from streameval.monitor.sources.reading import FileReader
from streameval.monitor.sources.rewrites import Audit
from streameval.monitor.sources.rotation import Listing
from streameval.monitor.store.legacy.positions import upgraded_position

_RECENT = 16  # rotated files that stay open, as a writer may not have left them yet
_LOOK_INTERVAL = 1.0  # seconds between looks at the folder, while rotated files are being read


class FileSource(Source):
    """Its position has a cursor for each file of the log, the last header, and what it lacks."""

    reads_ahead = is_retried = True

    def __init__(self, path: Path, *, once: bool, resumable: bool) -> None:
        self.name, self._path = str(path), path
        self._once, self._is_last_run = once, once and not resumable
        self._files: dict[LogFile, None] = {}  # those that may have more to read, oldest first
        self._live: LogFile | None = None  # the one at the path
        self._older: set[LogFile] = set()  # rotated, and open only while they are read
        self._cursors: dict[Cursor, dict[str, Any]] = {}  # each with its part of the position
        self._cursor_of: dict[LogFile, Cursor] = {}
        self._readers: dict[LogFile, FileReader] = {}
        self._listing: Listing | None = None  # when the files were last told apart
        self._live_stamp: list[int] | None = None  # if any write to it calls for another survey
        self._audit: Audit | None = None
        self._patience = Patience()
        self._next_look = 0.0
        self._lacks: str | None = None  # for good
        self._stray: str | None = None  # a file with counted rows that a new source would not find
        self._has_existed = self._is_waiting = False
        self._status = SourceStatus("waiting", f"{self.name} has yet to be opened")

    @property
    def position(self) -> Any:
        files = list(self._cursors.values())
        return {"files": files, "header": self._headers.last, "lacks": self._lacks}

    @property
    def origin(self) -> Any:
        left_out = [dump for cursor, dump in self._cursors.items() if cursor.offset == ALL]
        return self.position | {"files": left_out, "lacks": None}

    @property
    def lacks(self) -> str | None:
        if self._is_waiting:
            return self._lacks or self._status.detail
        return self._lacks or self._stray

    @property
    def status(self) -> SourceStatus:
        return self._status

    @property
    def may_block(self) -> bool:
        if self._is_waiting:
            return self._patience.expects_an_end
        return any(reader.is_stuck for reader in self._readers.values())

    @property
    def is_delayed(self) -> bool:
        return self._is_waiting

    def open(self, settings: LogSettings, position: Any) -> None:
        self._headers, self._is_first_look = Headers(settings), position is None
        check_kind(position, "a file")
        reuse_block_memory()
        if position is not None:
            position = upgraded_position(position)
            self._cursors = {Cursor.restored(fields): fields for fields in position["files"]}
            for cursor in self._cursors:
                cursor.is_live |= cursor.name == self.name
            self._headers.last, self._lacks = position["header"], position["lacks"]
            self._has_existed = bool(self._cursors)
        elif self._once and not self._path.exists():
            raise InputError(f"{self.name}: no such file")

    def read(self) -> Delivery:
        delivery, self._is_waiting = Delivery(), False
        try:
            if time.monotonic() < self._next_look and self._read_on(delivery, rotated_only=True):
                return delivery
            self._next_look = 0.0
            if not (self._is_as_surveyed() or self._survey(delivery)) or delivery.faults:
                delivery.is_behind = True
                return delivery
            self._read_on(delivery, rotated_only=False)
            self._status = self._assess()
            if delivery.is_behind and self._listing is not None:
                self._next_look = time.monotonic() + _LOOK_INTERVAL
        except StillWrittenError as error:
            self._is_waiting, self._status = True, SourceStatus("waiting", str(error))
        except InputError:
            self._readers.clear()  # what they have left is refused, and not unfinished
            raise
        except FileNotFoundError:  # they are being moved
            self._listing, self._next_look, delivery.is_behind = None, 0.0, True
        except OSError as error:
            name = error.filename or self.name
            raise InputError(f"cannot read {name}: {error.strerror or error}") from None
        return delivery

    def close(self) -> list[str]:
        for file in filter(None, [*self._files, self._live]):
            file.release()
        if self._is_waiting:
            return [f"{self._status.detail}, so the figures are those of its last version"]
        cursors = (reader.cursor for reader in self._readers.values() if reader.has_rest)
        return [f"{c.name}, line {c.line}: unfinished, so it is not counted yet" for c in cursors]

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
        if self._listing is None or not self._listing.matches(self._look(), older):
            return False
        if self._live is not None and self._live_stamp is not None:
            return self._live.stamp() == self._live_stamp
        if self._audit is None and self._live in self._cursor_of:
            self._audit = Audit(self._live, self._cursor_of[self._live])
        return self._audit is None or self._audit.step()

    def _survey(self, delivery: Delivery) -> bool:
        """Tell the files apart afresh. False if they were being moved meanwhile."""
        listing, self._listing = self._look(), None
        with ExitStack() as opened:
            # This one first: if it has been truncated, its copy is then sure to be whole.
            live = None if listing.live is None else LogFile(self._path)
            if live is not None:
                opened.callback(live.release)
            rotated = rotation.oldest_first(_seen(self._path.with_name(n)) for n in listing.sizes)
            older = set(rotated[:-_RECENT])
            for file in rotated[-_RECENT:]:
                opened.callback(file.release)
                file.hold()
            inodes = {file.inode for file in (live, *rotated) if file}
            held = {file.inode: file for file in self._files if file.is_held}
            names = rotation.rotated_names(self._path)
            copies = {file for file in rotated if names.fullmatch(file.path.name)}
            for file in (file for file in held.values() if file.inode not in inodes):  # unlinked
                file.opening, file.first_status = file.read_opening(), file.status()
                rotated.append(file)
            # An inode proves nothing unless it is held open: any new file may have taken it.
            kin = [file for file in rotated if file.inode in held or file in copies]
            pairing = Pairing(self._cursors, live, rotated, kin, copies)
            pairing.review(self._headers, self._patience)
            if not listing.matches(self._look()) or (
                live and not live.read_opening().startswith(live.opening)
            ):
                return False
            opened.pop_all()
        if self._live is not None:
            rotated.append(self._live)
        self._listing, self._live, self._older = listing, live, older
        self._adopt(pairing, rotated, delivery)
        return True

    def _adopt(self, pairing: Pairing, others: list[LogFile], delivery: Delivery) -> None:
        live, pairs, new = self._live, pairing.pairs, pairing.new
        delivery.changed, delivery.gaps = pairing.changed, pairing.gaps
        self._lacks, self._stray = self._lacks or pairing.lacks, pairing.stray
        if self._is_first_look and live is None:
            delivery.warnings.append(f"{self.name} does not exist yet; waiting for it")
        for file in new:
            if self._is_first_look:  # what was rotated away before the first run is not this log
                pairs[file] = Cursor.past_all_of(file)
            elif file in self._older:  # so that it is missed, should it go before its turn
                pairs[file] = Cursor.at_start_of(file)
        self._is_first_look = False
        for file, cursor in pairs.items():
            cursor.is_finished &= cursor.inode == file.inode or cursor.offset == ALL
            cursor.is_finished &= file is not live
            cursor.is_live = file is live or (cursor.is_live and file not in pairing.copies)
            cursor.name, cursor.inode = str(file.path), file.inode
        done = {f for f, c in pairs.items() if c.offset == ALL or (c.is_finished and f.is_packed)}
        begun = pairs.keys() - done - {*new} - {live}
        files = rotation.oldest_first(begun) + rotation.oldest_first(set(new) - done)
        if live is not None and not pairing.is_undecided:
            files.append(live)
        for file in {*others, *self._files} - {*files}:
            file.release()
        self._files, self._cursor_of = dict.fromkeys(files), pairs
        self._cursors = {cursor: cursor.dump() for cursor in (*pairs.values(), *pairing.absent)}
        is_frozen = live is not None and (live.is_packed or pairing.is_undecided)
        self._live_stamp = pairing.live_stamp if is_frozen else None
        self._readers.clear()
        self._audit, self._patience = None, Patience()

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
        if file not in self._readers:
            cursor = self._cursor_of.get(file) or Cursor.at_start_of(file)
            cursor.is_live |= is_live
            self._readers[file] = FileReader(file, cursor, self._headers, may_change=is_live)
        reader = self._readers[file]
        cursor = reader.cursor
        has_read = reader.read(delivery, final=final)
        if reader.log is not None:
            self.plan = reader.log.decoder.plan
        if not (has_read or reader.has_rest or is_live):
            cursor.is_finished = True
            if file.size() < cursor.offset:
                self._lacks = self._lacks or f"{cursor.name} lacks the last rows that were read"
        if cursor.offset or file in self._cursor_of:
            self._cursor_of[file], self._cursors[cursor] = cursor, cursor.dump()
        return has_read


def _seen(path: Path) -> LogFile:
    file = LogFile(path)
    file.release()
    return file


def _is_at_its_path(file: LogFile) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(file.path.stat(), file.status())
    return False
