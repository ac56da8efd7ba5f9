"""Follow a folder or a glob, counting each file once, when it is whole."""

import math
import os
import re
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from stat import S_ISREG
from typing import Any

from streameval.errors import InputError
from streameval.logs import LogBatch, LogSettings
from streameval.logs.formats.detection import jobs_of
from streameval.logs.sources.files import LogSource, logs_now
from streameval.logs.values.plan import Plan
from streameval.monitor.sources.base import (
    BLOCK_SIZE,
    Delivery,
    Source,
    SourceState,
    SourceStatus,
    check_kind,
    for_watching,
)
from streameval.monitor.sources.fingerprint import cut
from streameval.monitor.sources.folder.catalog import Catalog, Entry, Found, Stamp
from streameval.monitor.sources.folder.completeness import open_for_writing, survey
from streameval.monitor.sources.folder.succession import Newcomer, Succession, Successor
from streameval.monitor.store.ledger import Ledger
from streameval.pipeline.outputs import FilePath

QUIET = 2.0  # seconds without a change, after which a file that looks whole is read
PATIENCE = 60.0  # and one that looks cut short

_LONGEST_OVERWRITE = 10.0  # seconds to wait for the other parts of files that replace old ones
_INTERVAL = 0.5  # seconds between looks, at least
_REST = 10  # and at least this many times as long as a look takes
_TEMPORARY = re.compile(
    r"\.(tmp|temp|part|partial|crdownload|inprogress|_copying_)$", re.IGNORECASE
)

Steps = Generator[LogBatch | None]


class ChangedMeanwhileError(Exception):
    """A file was written to while it was being read, so it has to be looked at again."""


@dataclass
class Unread:
    """A file that is new or has changed. The times are the monotonic clock's.

    Its rows were written `since` a moment; or at any time, if it was there from the start.
    """

    stamp: Stamp
    since: float
    changed: float
    is_cut: bool = False
    is_open: bool = False

    @property
    def is_unfinished(self) -> bool:
        return self.is_cut or self.is_open

    @property
    def is_ripe(self) -> bool:
        return time.monotonic() - self.changed >= (PATIENCE if self.is_cut else QUIET)


class FolderSource(Source):
    """Its position is a few numbers. The ledger has an entry for each file."""

    ledger: Ledger
    is_retried = True

    def __init__(
        self, name: str, own_files: Iterable[FilePath], *, once: bool, resumable: bool
    ) -> None:
        self.name, self.ledger = name, Ledger()
        self._own_files = list(own_files)
        self._once, self._is_last_run = once, once and not resumable
        self._listed: dict[str, Stamp] = {}
        self._unread: dict[str, Unread] = {}
        self._refused: set[tuple[str, Stamp]] = set()  # the next run may have other options
        self._lacks_at_change: str | None = None
        self._steps: Steps | None = None
        self._delivery = Delivery()
        self._looked = self._next_look = self._opened = 0.0
        self._status = SourceStatus("waiting", f"{name} has yet to be opened")

    def open(self, settings: LogSettings, position: Any) -> None:
        check_kind(position, "a folder")
        self._settings, self._is_first_run = settings, position is None
        known = position["folder"] if position else {}
        self._catalog = Catalog(self.ledger, known.get("changes", 0), known.get("forgotten"))
        self._has_scores: bool | None = known.get("has_scores")

    @property
    def position(self) -> Any:
        known = {"changes": self._catalog.changes, "forgotten": self._catalog.forgotten}
        return {"folder": known | {"has_scores": self._has_scores}}

    @property
    def lacks(self) -> str | None:
        return self._lacks_at_change if self._delivery.changed else self._lacks_besides(set())

    def _lacks_besides(self, held: set[int]) -> str | None:
        """`held` are the missing entries whose events other files now have."""
        for entry in self._catalog.missing():
            if entry.number not in held:
                return f"not all the rows that {entry.path} had are still there"
        if self._status.state == "missing":
            return self._status.detail
        if self._catalog.forgotten is not None:
            return f"files that had counted have left {self.name}"
        return None

    @property
    def status(self) -> SourceStatus:
        return self._status

    @property
    def may_block(self) -> bool:
        is_settling = not all(each.is_unfinished for each in self._unread.values())
        return self._once and is_settling and self._looked < self._opened + 2 * QUIET

    @property
    def is_delayed(self) -> bool:
        return self._status.is_failing or any(e.since == -math.inf for e in self._unread.values())

    @property
    def staleness(self) -> float:
        since = min([self._looked, *(each.since for each in self._unread.values())])
        return 0.0 if self._once else time.monotonic() - since

    def read(self) -> Delivery:
        delivery = self._delivery = Delivery()
        if self._steps is None and time.monotonic() >= self._next_look:
            self._steps = self._pass()
        if self._steps is not None:
            try:
                delivery.batch, delivery.is_behind = next(self._steps), True
            except StopIteration:
                self._steps = None
        return delivery

    def close(self) -> list[str]:
        if self._steps is not None:
            self._steps.close()
        is_through = self._once and self._steps is None
        waiting = (path for path, each in self._unread.items() if each.is_unfinished or is_through)
        return [f"{path}: unfinished, so it is not counted yet" for path in waiting]

    def _pass(self) -> Steps:
        """One look, and then the files that are ready."""
        began = time.monotonic()
        is_there = self._look(began)
        ripe = [path for path, each in self._unread.items() if each.is_ripe]
        written = open_for_writing(ripe)
        self._next_look = began + max(_INTERVAL, _REST * (time.monotonic() - began))
        if not is_there:
            return
        sizes, unknown = {each.size for each in self._catalog.departed()}, []
        for path in ripe:
            self._status = SourceStatus("ok", None, len(self._unread), "files")
            self._unread[path].is_open = path in written
            if path not in written:
                with self._guarding(path):
                    unknown += yield from self._count_if_plain(path, sizes)
                yield from self._tell_faults()
        if unknown or self._catalog.vanished():
            with suppress(ChangedMeanwhileError):
                yield from self._succeed(unknown)
        if all(each.is_open for each in self._unread.values()):
            yield None
            self._catalog.review(self._delivery)
        waiting = [path for path, each in self._unread.items() if each.is_unfinished]
        detail = f"{waiting[0]} is still being written" if waiting else None
        self._status = SourceStatus(
            "waiting" if waiting else "ok", detail, len(self._unread), "files"
        )

    def _look(self, now: float) -> bool:
        """Bring the unread files up to date. False if the folder cannot be read."""
        try:
            files = _listing(self.name, self._own_files)
            if not files and not _root(self.name).is_dir():
                return self._fail("missing", f"{self.name}: no such folder")
        except OSError as error:
            place, reason = error.filename or self.name, error.strerror or error
            return self._fail("outage", f"cannot read {place}: {reason}")
        if not files and self._once and self._is_first_run and not self._looked:
            raise InputError(f"{self.name}: there are no logs")
        self._note_removals(files)
        before = {each.stamp.inode: each for each in self._unread.values()}
        self._unread = {
            path: self._noticed(files[path], before.get(files[path].inode), now)
            for path in self._catalog.unread(files)
            if (path, files[path]) not in self._refused
        }
        self._looked, self._opened = now, self._opened or now
        return True

    def _noticed(self, stamp: Stamp, earlier: Unread | None, now: float) -> Unread:
        """A file's own date is trusted only for the time before the first look."""
        if earlier is not None:
            return earlier if earlier.stamp == stamp else Unread(stamp, earlier.since, now)
        if self._looked:
            return Unread(stamp, self._looked, now)
        return Unread(stamp, -math.inf, now - max(time.time() - stamp.modified / 1e9, 0))

    def _note_removals(self, files: dict[str, Stamp]) -> None:
        """Enter the unread files that have left, unless their rows may be in one that has come."""
        inodes = {stamp.inode for stamp in files.values()}
        for path, each in self._unread.items():
            if each.stamp.inode in inodes or path in files:
                continue
            came = (other for other in files if other.startswith(path) or other not in self._listed)
            if not any(came):
                self._catalog.save(Entry(self._catalog.changes, path, each.stamp), is_there=False)
        self._listed = files

    def _count_if_plain(
        self, path: str, sizes: set[int]
    ) -> Generator[LogBatch | None, None, list[Found]]:
        """Count a whole file. But return one that may replace files which had these `sizes`."""
        unread = self._unread[path]
        content = yield from survey(path, sizes)
        unread.is_cut = not (content.is_whole or self._is_last_run)
        if not (unread.is_ripe and _stamp(path) == unread.stamp):
            return []
        if content.is_damaged:
            raise InputError(f"cannot read {path}: it is cut short or damaged")
        file = Found(path, unread.stamp, content)
        if (entry := self._catalog.recognise(file, self._delivery)) is None and sizes:
            return [file]
        yield from self._count(entry or self._catalog.new(file, self._delivery))
        return []

    def _succeed(self, unknown: list[Found]) -> Steps:
        """Count unknown files while some that had counted are missing."""
        catalog = self._catalog
        succession = Succession(catalog, self._batches)
        for file in unknown:
            with self._guarding(file.path):
                if entry := (yield from succession.meet(file)):
                    yield from self._count(entry)
            yield from self._tell_faults()
        replacements = (yield from succession.overwrites()) | succession.replacements()
        if replacements or succession.doubts():
            if self._expects_more_parts(succession.newcomers):
                return
            yield None  # so that all up to here is committed
        if replacements:
            held = yield from succession.held(list(replacements))
            self._lacks_at_change = self._lacks_besides(held)
            yield from self._report_change(replacements)
            succession.newcomers = [e for e in succession.newcomers if e not in replacements]
        self._delivery.gaps += succession.doubts()
        yield from self._tell_faults()
        catalog.note_departures(catalog.vanished())
        for each in succession.newcomers:
            with self._guarding(each.path):
                yield from self._count(catalog.new(each.file, self._delivery))
            yield from self._tell_faults()

    def _expects_more_parts(self, newcomers: list[Newcomer]) -> bool:
        changed = min((self._unread[each.path].changed for each in newcomers), default=-math.inf)
        is_recent = time.monotonic() - changed < _LONGEST_OVERWRITE
        return is_recent and not all(e.is_ripe or e.is_unfinished for e in self._unread.values())

    def _report_change(self, replacements: dict[Successor, Entry]) -> Steps:
        """Should the watch carry on, the rows stay as they were counted."""
        file, old = next(iter(replacements.items()))
        fate = "rewritten" if file.path == old.path else f"replaced by {file.path}"
        self._delivery.changed = f"{old.path} was {fate}, and rows that had counted have changed"
        self._catalog.note_departures(replacements.values())
        entries = []
        for file, old in replacements.items():
            if isinstance(file, Newcomer):
                entries.append(file.after_change(old, self._catalog.changes))
                self._catalog.save(entries[-1])
        yield None
        for entry in entries:
            with self._guarding(entry.path):
                yield from self._count(entry)

    def _count(self, entry: Entry) -> Steps:
        """Deliver the rows after those that have counted."""
        done = 0
        for batch in () if entry.is_done else self._batches(entry.path, entry.stamp):
            skipped, done = entry.rows - done, done + len(batch) + len(batch.rejected)
            if done <= entry.rows:
                yield None
                continue
            fresh, entry.rows = cut(batch, skipped), done
            entry.fingerprint = entry.fingerprint and entry.fingerprint.added(fresh)
            self._catalog.save(entry)
            yield fresh
        self._catalog.save(replace(entry, is_done=True))
        del self._unread[entry.path]

    def _batches(self, path: str, stamp: Stamp) -> Iterator[LogBatch]:
        source = LogSource(path, stamp.size, path)
        try:
            for job in filter(None, jobs_of(source, self._settings, BLOCK_SIZE, self._warn)):
                self._adopt(job.plan, path)
                batch = for_watching(job.run(), job.plan)
                if _stamp(path) != stamp:
                    raise ChangedMeanwhileError
                yield batch
        except (InputError, OSError):
            if _stamp(path) == stamp:
                raise
            raise ChangedMeanwhileError from None

    @contextmanager
    def _guarding(self, path: str) -> Iterator[None]:
        """Report a file that cannot be read, and leave one that changes for the next look."""
        stamp = self._unread[path].stamp
        try:
            yield
        except ChangedMeanwhileError:
            pass
        except (InputError, OSError) as error:
            if _stamp(path) == stamp:
                self._refuse(path, stamp, error)

    def _tell_faults(self) -> Steps:
        """A fault goes out alone, and before anything that follows it."""
        if self._delivery.faults:
            yield None

    def _adopt(self, plan: Plan, path: str) -> None:
        has_scores = bool(plan.of("score", "confidence"))
        if self._has_scores not in (None, has_scores):
            raise InputError(f"{path}: either all the logs have a score column, or none")
        self.plan, self._has_scores = plan, has_scores

    def _warn(self, messages: list[str]) -> None:
        self._delivery.warnings += messages

    def _refuse(self, path: str, stamp: Stamp, error: Exception) -> None:
        """If the very first whole file cannot be read, the options are more likely at fault."""
        reason = f"cannot read {path}: {error.strerror}" if isinstance(error, OSError) else error
        is_cut = self._unread.pop(path).is_cut
        is_first = self._has_scores is None and not (is_cut or isinstance(error, OSError))
        if is_first or self._settings.on_error == "stop":
            raise InputError(str(reason)) from None
        self._refused.add((path, stamp))
        self._delivery.unreadable[path] = str(reason)

    def _fail(self, state: SourceState, detail: str) -> bool:
        if self._once:
            raise InputError(detail)
        self._delivery.warnings.append(f"{detail}; waiting for it")
        self._status = SourceStatus(state, detail)
        return False


def _listing(name: str, left_out: Iterable[FilePath]) -> dict[str, Stamp]:
    """A file with several names is listed by the first, and an empty one not at all."""
    seen = set(map(_stamp, left_out))
    files = {}
    for path in logs_now(name):
        if _TEMPORARY.search(path) or (stamp := _stamp(path)) is None:
            continue
        if stamp.size and stamp not in seen:
            files[path] = stamp
            seen.add(stamp)
    return files


def _stamp(path: FilePath) -> Stamp | None:
    with suppress(FileNotFoundError):
        if S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116 - a Path is slow to make
            return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)
    return None


def _root(name: str) -> Path:
    """The folder itself, or the deepest one that a glob is sure to be in."""
    path = Path(name)
    return next(
        each
        for each in (path, *path.parents)
        if each.is_dir() or not re.search(r"[*?[]", str(each))
    )
