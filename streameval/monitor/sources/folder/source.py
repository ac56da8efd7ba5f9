"""Follow a folder or a glob, counting each file once, when it is whole."""

import math
import os
import re
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from stat import S_ISREG
from typing import Any

import numpy as np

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
from streameval.monitor.sources.folder.catalog import Catalog, Entry, Stamp
from streameval.monitor.sources.folder.completeness import open_for_writing, survey
from streameval.monitor.store.ledger import Ledger
from streameval.pipeline.outputs import FilePath

QUIET = 2.0  # seconds without a change, after which a file that looks whole is read
PATIENCE = 60.0  # and one that looks cut short

_INTERVAL = 0.5  # seconds between looks, at least
_REST = 10  # and at least this many times as long as a look takes
_TEMPORARY = re.compile(
    r"\.(tmp|temp|part|partial|crdownload|inprogress|_copying_)$", re.IGNORECASE
)

Steps = Generator[LogBatch | None]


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

    def __init__(
        self, name: str, own_files: Iterable[FilePath], *, once: bool, resumable: bool
    ) -> None:
        self.name, self.ledger = name, Ledger()
        self._own_files = list(own_files)
        self._once, self._is_last_run = once, once and not resumable
        self._unread: dict[str, Unread] = {}
        self._refused: set[tuple[str, Stamp]] = set()  # the next run may have other options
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
        for path in ripe:
            self._status = SourceStatus("ok", None, len(self._unread), "files")
            unread = self._unread[path]
            unread.is_open = path in written
            if not unread.is_open and (yield from self._count(path, unread)):
                del self._unread[path]
        if not self._unread:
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
        inodes = {stamp.inode for stamp in files.values()}
        self._delivery.gaps += [
            f"{path} was removed before it could be read"
            for path, each in self._unread.items()
            if each.stamp.size and each.stamp.inode not in inodes and path not in files
        ]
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

    def _count(self, path: str, unread: Unread) -> Generator[LogBatch | None, None, bool]:
        """False if the file has to be looked at again."""
        entry, stamp = None, unread.stamp
        try:
            content = yield from survey(path, (e.size for e in self._catalog.kin(path, stamp)))
            unread.is_cut = not (content.is_whole or self._is_last_run)
            if not (unread.is_ripe and _stamp(path) == stamp):
                return False
            if content.is_damaged:
                raise InputError(f"cannot read {path}: it is cut short or damaged")
            entry = self._catalog.identify(path, stamp, content, self._delivery)
            if not (entry.is_done or (yield from self._rows(entry))):
                return False
            self._catalog.save(replace(entry, is_done=True))
        except (InputError, OSError) as error:
            if _stamp(path) != stamp:
                return False
            self._refuse(path, stamp, entry, error)
        return True

    def _rows(self, entry: Entry) -> Generator[LogBatch | None, None, bool]:
        """The rows after those that have counted. False if the file changed meanwhile."""
        source, done = LogSource(entry.path, entry.stamp.size, entry.path), 0
        jobs = jobs_of(source, self._settings, BLOCK_SIZE, self._warn)
        for job in filter(None, jobs):
            self._adopt(job.plan, entry.path)
            batch = for_watching(job.run(), job.plan)
            if _stamp(entry.path) != entry.stamp:
                return False
            skipped, done = entry.rows - done, done + len(batch) + len(batch.rejected)
            if done > entry.rows:
                entry.rows = done
                self._catalog.save(entry)
                yield _after(batch, skipped)
            else:
                yield None
        return True

    def _adopt(self, plan: Plan, path: str) -> None:
        has_scores = bool(plan.of("score", "confidence"))
        if self._has_scores not in (None, has_scores):
            raise InputError(f"{path}: either all the logs have a score column, or none")
        self.plan, self._has_scores = plan, has_scores

    def _warn(self, messages: list[str]) -> None:
        self._delivery.warnings += messages

    def _refuse(self, path: str, stamp: Stamp, entry: Entry | None, error: Exception) -> None:
        """If the very first whole file cannot be read, the options are more likely at fault."""
        reason = f"cannot read {path}: {error.strerror}" if isinstance(error, OSError) else error
        is_first = self._has_scores is None and entry is not None and entry.is_whole
        if is_first or self._settings.on_error == "stop":
            raise InputError(str(reason)) from None
        self._refused.add((path, stamp))
        rows = f"its rows after the first {entry.rows:,} are" if entry and entry.rows else "it is"
        self._delivery.gaps.append(f"{reason}; {rows} not counted")

    def _fail(self, state: SourceState, detail: str) -> bool:
        if self._once:
            raise InputError(detail)
        self._delivery.warnings.append(f"{detail}; waiting for it")
        self._status = SourceStatus(state, detail)
        return False


def _listing(name: str, left_out: Iterable[FilePath]) -> dict[str, Stamp]:
    """A file with several names is listed by the first."""
    seen = set(map(_stamp, left_out))
    files = {}
    for path in logs_now(name):
        if not _TEMPORARY.search(path) and (stamp := _stamp(path)) and stamp not in seen:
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


def _after(batch: LogBatch, rows: int) -> LogBatch:
    """Without the first so many rows, whether good or bad."""
    if rows <= 0:
        return batch
    lines = np.concatenate([batch.lines, [row.line for row in batch.rejected]])
    kept = np.ones(len(lines), np.bool_)
    kept[np.argsort(lines, kind="stable")[:rows]] = False
    rejected = [row for row, keep in zip(batch.rejected, kept[len(batch) :], strict=True) if keep]
    return replace(batch[kept[: len(batch)]], rejected=rejected)
