"""The SQLite database of a state: its transactions, its checks and its named documents."""

import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from streameval.accumulators.state import Dump
from streameval.errors import StateError
from streameval.monitor.store import folder as files
from streameval.monitor.store.connection import Connection, is_inherited
from streameval.monitor.store.folder import FILE, INDEX, LOG, PAGE, RECEIPT

T = TypeVar("T")

APPLICATION = int.from_bytes(b"SEVL")
FORMAT = 4

_PART = 1 << 20  # SQLite copies a value twice over, and limits its size
_SMALLEST_PAGE = 512
_CACHE_KIB = 12 << 10  # room for the pages of a full batch; the system caches the rest
_LOG_SIZE = 128 << 20  # a page that changes at every commit is copied from the log only this often
_SPARE_PAGES = 64
_SCRUBBED_IN_MEMORY = 64 << 20
_SHARED, _IMMUTABLE = "mode=ro", "mode=ro&immutable=1"
_UNSHARED = "mode=ro&vfs=" + ("win32-none" if os.name == "nt" else "unix-none")
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    """In memory without a `folder`. A reader sees whole commits only, and may be of a `copy`."""

    def __init__(
        self, folder: str | os.PathLike[str] | None, *, write: bool = True, copy: Path | None = None
    ) -> None:
        self.folder = None if folder is None else Path(folder).absolute()
        self.name = "the state" if folder is None else f"the state in {os.fspath(folder)}"
        self.is_writer, self._commits = write, 0
        self._log: os.stat_result | None = None  # the writer's
        self._has_appended = False  # since the last `start_appending`
        if sqlite3.sqlite_version_info < (3, 37):  # whose group_concat stops at a zero byte
            raise StateError(f"a monitor needs SQLite 3.37 or later, not {sqlite3.sqlite_version}")
        with self.explaining(), ExitStack() as opened:
            if self.folder is None:
                self._connect(opened, None)
            elif copy is not None:
                self._connect(opened, copy, _IMMUTABLE)
            elif write:
                self._open_to_write(opened, self.folder)
            else:
                self._check_files(self.folder)
                receipt = files.read_receipt(self.folder)
                self._connect(opened, self.folder / FILE, _reading(self.folder))
                self._check_commits(receipt)
            if write:
                self._configure()
            self.run("PRAGMA temp_store = MEMORY")  # there may be no folder for temporary files
            self._opened = opened.pop_all()

    def rows(self, statement: str, /, *values: object, **named: object) -> list[Any]:
        return self._connection.rows(statement, named or values)

    def run(self, statement: str, /, *values: object, **named: object) -> Any:
        """The first value of the first row, if there is one."""
        rows = self._connection.rows(statement, named or values)
        return rows[0][0] if rows else None

    def run_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._connection.using() as sqlite:
            sqlite.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One that leaves appended entries is not numbered, as theirs follow on from `commits`."""
        with self.explaining():
            self.run("BEGIN IMMEDIATE" if self.is_writer else "BEGIN")
            try:
                self.format = self.run("PRAGMA user_version")  # a writer may just have migrated it
                yield
                log = None if self._has_appended else self._log
                if log is not None:
                    self.put("commits", str(self._commits + 1).encode())
                self.run("COMMIT")
            except BaseException:
                with self._connection.using() as sqlite:
                    sqlite.rollback()
                raise
            if log is not None:
                self._confirm(log)

    def append(self, data: bytes) -> None:
        """Commit one small entry, outside any transaction. It stays until `start_appending`.

        Its table has no index, so it writes a single page.
        """
        assert self._log is not None
        with self.explaining():
            entry = self._commits + 1, zlib.crc32(data), data
            self._connection.rows("INSERT INTO deferred VALUES (?, ?, ?)", entry)
            self._has_appended = True
            self._confirm(self._log)

    def appended(self) -> list[bytes]:
        """Return the entries that have followed the last full commit, in a transaction."""
        if not self._can_append():
            return []
        rows = self.rows("SELECT number, checksum, CAST(data AS BLOB) FROM deferred ORDER BY 1")
        first = int(self.get("commits")) + 1 if rows else 0
        for place, (number, checksum, data) in enumerate(rows, first):
            if (number, checksum) != (place, zlib.crc32(data or b"")):
                raise self.damaged("one of its deferred events is missing or fails its checksum")
        return [data for *_, data in rows]

    def start_appending(self) -> None:
        """Make an empty table for `append`, in a transaction."""
        self.run(
            "CREATE TABLE IF NOT EXISTS deferred "
            "(number INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL)"
        )
        self.run("DELETE FROM deferred")
        self._has_appended = False

    def create(self) -> None:
        self.run(f"PRAGMA application_id = {APPLICATION}")
        self.mark_format()
        self.run(
            "CREATE TABLE documents (name TEXT NOT NULL, part INTEGER NOT NULL, "
            "checksum INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (name, part))"
        )

    def mark_format(self) -> None:
        self.format = FORMAT
        self.run(f"PRAGMA user_version = {FORMAT}")

    def put(self, name: str, data: bytes) -> None:
        self.run("DELETE FROM documents WHERE name = ?", name)
        for part, start in enumerate(range(0, len(data), _PART)):
            piece = memoryview(data)[start : start + _PART]
            self.run(
                "INSERT INTO documents VALUES (?, ?, ?, ?)", name, part, zlib.crc32(piece), piece
            )

    def get(self, name: str) -> bytes:
        parts = self.rows(
            "SELECT part, checksum, CAST(data AS BLOB) FROM documents WHERE name = ? ORDER BY part",
            name,
        )
        if not parts or any(
            (part, checksum) != (place, zlib.crc32(data))
            for place, (part, checksum, data) in enumerate(parts)
        ):
            raise self.damaged(f"its {name} is missing or fails its checksum")
        return b"".join(data for *_, data in parts)

    def put_json(self, name: str, value: Dump) -> None:
        self.put(name, encoded(value).encode())

    def get_json(self, name: str) -> Dump:
        dump: Dump = json.loads(self.get(name))
        return dump

    def names(self, pattern: str) -> list[str]:
        query = "SELECT DISTINCT name FROM documents WHERE name GLOB ? ORDER BY name"
        return [name for (name,) in self.rows(query, pattern)]

    def drop(self, pattern: str) -> None:
        self.run("DELETE FROM documents WHERE name GLOB ?", pattern)

    def shrink(self) -> None:
        """Give free pages back to the file system, once they are a quarter of all."""
        with self.explaining():
            free = self.run("PRAGMA freelist_count")
            if free > max(self.run("PRAGMA page_count") // 4, _SPARE_PAGES):
                self._connection.script("PRAGMA incremental_vacuum")  # `run` frees just one

    def ask_for_scrub(self) -> None:
        """Note, in the transaction that deletes something, that no byte of it may stay."""
        if self.folder is not None:
            self.put("unscrubbed", b"1")

    def scrub(self) -> bool:
        """Write the files anew, if that was asked for. False if a reader keeps old pages in use.

        Free pages, the spare room in others and the log all hold what was deleted.
        """
        with self.explaining():
            if not self.names("unscrubbed"):
                return True
            if self.run("PRAGMA page_count") * PAGE > _SCRUBBED_IN_MEMORY:
                self.run("PRAGMA temp_store = FILE")
            self.run("VACUUM")
            self.run("PRAGMA temp_store = MEMORY")
            if self.run("PRAGMA wal_checkpoint(TRUNCATE)"):
                return False
        with self.transaction():
            self.drop("unscrubbed")
        return True

    def check_pages(self) -> None:
        """The waiting ids of today's format have a quicker check of their indexes than SQLite's."""
        self._check("integrity_check(1)" if self.format < FORMAT else "quick_check(1)")

    def check_documents(self) -> None:
        """Their checksums do not cover their names, but the index has those a second time."""
        self._check("main.integrity_check(documents)")

    def copy_to(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with closing(Connection(path)) as copy:
            copy.script("PRAGMA journal_mode = OFF")
            with self._connection.using() as source, copy.using() as target:
                source.backup(target)

    def close(self) -> None:
        self._opened.close()

    def damaged(self, reason: object) -> StateError:
        return StateError(
            f"{self.name} is damaged: {reason}; restore a backup, or start in a new folder"
        )

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """Report contents that cannot be understood as damage."""
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            raise self.damaged(f"its contents make no sense ({error})") from error

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if _code_of(error) in _DAMAGE:
                raise self.damaged(error) from None
            hint = " (is the disk full?)" if _code_of(error) == sqlite3.SQLITE_IOERR else ""
            raise StateError(
                f"cannot use {self.name}: {error}{hint}; what was committed is safe"
            ) from None
        except UnicodeDecodeError:  # SQLite's message quotes the damage
            raise self.damaged("its schema is not text") from None
        except OSError as error:
            raise StateError(f"cannot use {self.name}: {error.strerror or error}") from None

    def _open_to_write(self, opened: ExitStack, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if not files.claim(folder, opened):
            raise StateError(
                f"{self.name} is in use by another monitor; each needs a folder of its own"
            )
        self._check_files(folder)
        if not (folder / FILE).exists():
            files.create(folder)
        pinned = opened.enter_context(ExitStack())
        self._connect(opened, folder / FILE, "mode=rw")
        if not self.is_new:
            self.check_pages()
        self.run("PRAGMA journal_mode = WAL")
        self.run("PRAGMA user_version")  # a read opens the log
        pins = files.pin_log(folder, pinned)
        self._check_commits(files.read_receipt(folder))
        self._log_path, self._receipt_path = files.beside(folder, LOG), folder / RECEIPT
        self._log = self._log_path.stat()
        opened.callback(self._receipt_path.unlink, missing_ok=True)
        for pin in pins:  # only a log that is whole may be folded into the database on closing
            opened.callback(pin.release)

    def _connect(self, opened: ExitStack, path: Path | None, parameters: str = "") -> None:
        self._connection = opened.enter_context(closing(Connection(path, parameters)))
        self.is_unlocked = parameters in (_IMMUTABLE, _UNSHARED)
        if parameters == _UNSHARED:
            self.run("PRAGMA locking_mode = EXCLUSIVE")  # which keeps the log's index in memory
        self.run("PRAGMA fullfsync = ON")  # on macOS, a plain sync stops at the drive's cache
        self._check_format()

    def _can_append(self) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = 'deferred'"))

    def _check(self, pragma: str) -> None:
        if (verdict := self.run(f"PRAGMA {pragma}")) != "ok":
            raise self.damaged(verdict.splitlines()[-1])

    def _check_files(self, folder: Path) -> None:
        """SQLite would take these for a new database, and delete the log."""
        size = files.size_of(folder / FILE)
        if size is None and files.size_of(folder / LOG):
            raise self.damaged(f"it has {LOG} but no {FILE}")
        if size is not None and size < _SMALLEST_PAGE:
            raise self.damaged(f"{FILE} is cut to {size} bytes")
        if is_inherited(folder / FILE):
            raise StateError(
                f"{self.name} was in use by another monitor when this process was forked; "
                "close that one before the fork, or use another folder"
            )

    def _check_commits(self, receipt: int) -> None:
        if not self.is_new and self.names("commits"):
            # In this order, as a writer may meanwhile count the entries and empty their table.
            last = self._can_append() and self.run("SELECT max(number) FROM deferred")
            self._commits = max(int(self.get("commits")), last or 0)
        if self._commits < receipt:
            raise StateError(
                f"{self.name} is damaged: it has {self._commits:,} of its {receipt:,} commits; "
                f"restore a backup, or delete the file {RECEIPT} to carry on without the rest"
            )

    def _confirm(self, log: os.stat_result) -> None:
        """A commit to a log that has been deleted would end with the process."""
        try:
            is_there = os.path.samestat(log, self._log_path.stat())
        except (FileNotFoundError, NotADirectoryError):
            is_there = False
        if not is_there:
            raise StateError(f"{self.name} was moved or deleted while in use: {LOG} is gone")
        self._commits += 1
        files.write_receipt(self._receipt_path, self._commits)

    def _check_format(self) -> None:
        query = "SELECT (SELECT count(*) FROM sqlite_master), * FROM pragma_user_version"
        tables, self.format = self.rows(query)[0]
        self.is_new = not (tables or self.format)
        if self.is_new:
            return
        if self.run("PRAGMA application_id") != APPLICATION:
            raise StateError(f"{self.name} is not a monitor's: {FILE} is some other database")
        if self.format > FORMAT:
            raise StateError(
                f"{self.name} has format {self.format}, from a newer streameval; "
                f"this one reads up to format {FORMAT}, so upgrade it"
            )
        if self.format < 1:
            raise self.damaged(f"there is no format {self.format}")

    def _configure(self) -> None:
        self.run("PRAGMA synchronous = FULL")
        self.run("PRAGMA secure_delete = FAST")  # some builds would overwrite every freed page
        self.run(f"PRAGMA cache_size = -{_CACHE_KIB}")
        self.run(f"PRAGMA wal_autocheckpoint = {_LOG_SIZE // PAGE}")
        self.run(f"PRAGMA journal_size_limit = {_LOG_SIZE}")


def encoded(value: object) -> str:
    return _ENCODER.encode(value)


def read(folder: str | os.PathLike[str], reader: Callable[[Database], T]) -> T:
    """What `reader` makes of the last commit, whether or not a monitor is running.

    A stopped state is read without locks, so it is read again if a monitor changed it meanwhile.
    """
    while True:
        before = _stamp(Path(folder))
        try:
            with closing(Database(folder, write=False)) as database, database.transaction():
                result = reader(database)
        except StateError:
            if _stamp(Path(folder)) == before:
                raise
        else:
            if not database.is_unlocked or _stamp(Path(folder)) == before:
                return result


def _stamp(folder: Path) -> tuple[int, int, bool] | None:
    """It changes when a monitor starts, stops, or folds its log into the database."""
    with suppress(OSError):
        status = (folder / FILE).stat()
        return status.st_mtime_ns, status.st_size, files.beside(folder, INDEX).exists()
    return None


def _reading(folder: Path) -> str:
    """How to open a state without making files beside it, which may be forbidden."""
    if not files.beside(folder, LOG).exists():
        return _IMMUTABLE
    return (
        _SHARED if files.beside(folder, INDEX).exists() or os.access(folder, os.W_OK) else _UNSHARED
    )


def _code_of(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
