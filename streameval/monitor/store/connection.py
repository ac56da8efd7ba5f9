"""A connection to SQLite that is safe to fork beside.

SQLite has mutexes for the whole process. A child that was forked while another thread held one
would wait on it for ever, so a fork waits until no connection is inside SQLite.
"""

import ctypes
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any

from streameval.monitor.store import locks


class Connection:
    """To a file, with the parameters of its URI; or to memory."""

    def __init__(self, path: Path | None, parameters: str = "", timeout: float = 30) -> None:
        target = ":memory:" if path is None else f"{path.resolve().as_uri()}?{parameters}"
        self._lock = RLock()
        with locks.between_forks:
            self._sqlite = sqlite3.connect(
                target, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True
            )
            _open[self] = None if path is None else _identity(path)

    @contextmanager
    def using(self) -> Iterator[sqlite3.Connection]:
        """No cursor may outlive the block, which must not open or close a connection."""
        with self._lock:
            yield self._sqlite

    def rows(self, statement: str, values: Any) -> list[Any]:
        with self._lock:
            return self._sqlite.execute(statement, values).fetchall()

    def script(self, statements: str) -> None:
        with self._lock:
            self._sqlite.executescript(statements)

    def close(self) -> None:
        with locks.between_forks, self._lock:
            if self in _open:
                del _open[self]
                self._sqlite.close()


def is_inherited(path: Path) -> bool:
    """Whether a parent had it open at the fork. SQLite here then believes it holds its locks."""
    return _identity(path) in _inherited - {None}


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


_open: dict[Connection, tuple[int, int] | None] = {}
_inherited: set[tuple[int, int] | None] = set()


def _pause() -> None:
    locks.between_forks.acquire()
    for connection in _open:
        connection._lock.acquire()


def _resume() -> None:
    for connection in _open:
        connection._lock.release()
    locks.between_forks.release()


def _disown() -> None:
    _resume()
    for connection in _open:  # even closing one can damage the database, so it is never freed
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
    _inherited.update(_open.values())
    _open.clear()
    locks.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_disown)
