"""Locks that outlast whatever else the process does with the same files.

SQLite takes POSIX locks, and a process loses all of those on a file when it closes any descriptor
of it, as a copy does. These belong to a descriptor of their own instead ("OFD" locks), and SQLite
in any process respects them. Windows needs none, since all its locks are of that kind.
"""

import errno
import os
import struct
import sys
from pathlib import Path
from threading import RLock
from typing import NamedTuple


class Bytes(NamedTuple):
    start: int
    length: int


# SQLite's file formats fix these places.
ALL_LOCKS = Bytes(1 << 30, 512)  # of a database
SHARED = Bytes((1 << 30) + 2, 510)  # of a database: whoever finds it free may delete the log
IN_USE = Bytes(128, 1)  # of the log's index: whoever finds it free empties the index
RECOVERY = Bytes(122, 1)  # of the log's index: whoever rebuilds the index needs it

between_forks = RLock()
"""No fork happens while it is held."""


class FileLock:
    """Closing it drops SQLite's own locks on the file, so close the connection first."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        with between_forks:
            self._descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
            _open.add(self)

    def share(self, place: Bytes) -> None:
        """Where the system has no such locks, SQLite's own have to do."""
        _set(self._descriptor, "F_RDLCK", place, wait=True)

    def monopolize(self, place: Bytes) -> None:
        """Raise `BlockingIOError` if another has it."""
        if sys.platform != "win32" and not _set(self._descriptor, "F_WRLCK", place):
            import fcntl

            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if sys.platform == "linux":  # elsewhere `flock` keeps POSIX locks out too
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def release(self) -> None:
        if self in _open:
            _set(self._descriptor, "F_UNLCK", Bytes(0, 0))

    def close(self) -> None:
        with between_forks:
            if self in _open:
                self.release()  # a child may not have closed its copy yet
                _open.remove(self)
                os.close(self._descriptor)


_open: set[FileLock] = set()


def disown() -> None:
    """In a forked child, whose copies of the descriptors would keep a dead parent's locks."""
    while _open:
        os.close(_open.pop()._descriptor)


def _set(descriptor: int, kind: str, place: Bytes, *, wait: bool = False) -> bool:
    """Whether the system has such locks."""
    if sys.platform == "linux" or sys.platform == "darwin":
        import fcntl

        # Python names the commands only if its build's headers did. `struct flock` differs too.
        if sys.platform == "linux":
            command, lock = 37, struct.pack("hhqqi4x", getattr(fcntl, kind), os.SEEK_SET, *place, 0)
        else:
            command, lock = 90, struct.pack("qqihh", *place, 0, getattr(fcntl, kind), os.SEEK_SET)
        try:
            fcntl.fcntl(descriptor, command + wait, lock)  # F_OFD_SETLK, or F_OFD_SETLKW
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
                raise
        else:
            return True
    return False
