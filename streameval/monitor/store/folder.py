"""The files of a state, and what its writer does to keep them its own."""

import os
import sqlite3
import struct
import sys
import zlib
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from streameval.monitor.store import locks
from streameval.monitor.store.connection import Connection

FILE, LOCK, RECEIPT = "monitor.sqlite", "writer.lock", "last-commit"
LOG, INDEX, DRAFT = f"{FILE}-wal", f"{FILE}-shm", f"{FILE}.new"
PAGE = 8192

_RECEIPT = struct.Struct("<8sI")
_WRITING = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)


def claim(folder: Path, opened: ExitStack) -> bool:
    """Become the one writer, if there is none, and keep other users out.

    The lock is on the bytes that SQLite would lock.
    """
    try:
        if sys.platform == "win32":
            lock = opened.enter_context(closing(Connection(folder / LOCK, timeout=0)))
            lock.script("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        else:
            lock = opened.enter_context(closing(locks.FileLock(folder / LOCK, create=True)))
            lock.monopolize(locks.ALL_LOCKS)
    except BlockingIOError:
        return False
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    _make_private(folder)
    return True


def _make_private(folder: Path) -> None:
    """A folder that holds anything else is somebody's own, and only the state's files change."""
    paths = list(folder.iterdir())
    own = [path for path in paths if path.name.startswith((FILE, LOCK, RECEIPT))]
    for path in [folder, *own] if own == paths else own:
        with suppress(OSError):  # not every file system has modes
            path.chmod(path.stat().st_mode & 0o7700)


def create(folder: Path) -> None:
    """The file gets its name only once it has a header, so an empty one is always a damaged one."""
    for name in (RECEIPT, *(DRAFT + end for end in ("", "-journal", "-wal", "-shm"))):
        (folder / name).unlink(missing_ok=True)
    (folder / DRAFT).touch(0o600)  # SQLite gives its other files the mode of this one
    with closing(Connection(folder / DRAFT)) as draft:
        draft.script(
            f"PRAGMA page_size = {PAGE}; PRAGMA auto_vacuum = INCREMENTAL; "
            "PRAGMA journal_mode = WAL"
        )
    publish(folder)


def publish(folder: Path) -> None:
    """Make the draft the folder's database, for good."""
    _make_private(folder)
    with (folder / DRAFT).open("r+b") as file:
        os.fsync(file.fileno())
    (folder / DRAFT).replace(folder / FILE)
    with suppress(OSError), ExitStack() as opened:  # not every system can sync a folder
        opened.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        os.fsync(descriptor)


def pin_log(folder: Path, opened: ExitStack) -> list[locks.FileLock]:
    """Keep other connections from taking themselves for the only one, and so clearing the log."""
    if sys.platform == "win32":
        return []
    database, index = (
        opened.enter_context(closing(locks.FileLock(beside(folder, name))))
        for name in (FILE, INDEX)
    )
    database.share(locks.SHARED)
    index.share(locks.IN_USE)
    index.share(locks.RECOVERY)
    return [database, index]


def write_receipt(path: Path, commits: int) -> None:
    """SQLite reads a damaged log up to the damage, in silence. This tells how far it should go.

    It is written after the commit, so it may lag but never lead, and needs no sync.
    """
    number = commits.to_bytes(8, "little")
    with suppress(OSError):
        descriptor = os.open(path, _WRITING, 0o600)
        try:
            os.write(descriptor, _RECEIPT.pack(number, zlib.crc32(number)))
        finally:
            os.close(descriptor)


def read_receipt(folder: Path) -> int:
    """The least number of commits that the database must have."""
    with suppress(FileNotFoundError, struct.error):
        number, checksum = _RECEIPT.unpack((folder / RECEIPT).read_bytes())
        if zlib.crc32(number) == checksum:
            return int.from_bytes(number, "little")
    return 0


def beside(folder: Path, name: str) -> Path:
    """SQLite follows a link to the database, and keeps its other files there."""
    return Path(f"{(folder / FILE).resolve()}{name.removeprefix(FILE)}")


def size_of(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return None
