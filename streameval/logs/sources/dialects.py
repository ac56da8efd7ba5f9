"""How each kind of database is read without writing to it, or holding up those who do."""

import pickle
import sqlite3
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, CursorResult, Engine, Executable

CHUNK = 10_000  # rows that are fetched at a time

# Without these, a connection that dies unannounced would hang for hours.
_LIBPQ_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "15", "keepalives_interval": "5"}
_MYSQL_TIMESTAMP = 7  # the type's number in the protocol
_LONGEST_LOCK = 0.25  # seconds for which a query may keep SQLite's writers waiting
_COPIED_PAGES = 4096  # under one lock
_SPOOLED_IN_MEMORY = 8 << 20


class RowChunk(NamedTuple):
    names: list[str]
    rows: Sequence[Sequence[object]]


class Dialect:
    """Any database. No transaction is committed."""

    _streams = True  # whether SQLAlchemy is to keep a buffer, and the server the rest of the rows

    def __init__(self, url: "URL") -> None:
        self.engine = self._make_engine(url)

    def connect(self) -> "Connection":
        return self.engine.connect()

    def chunks(self, connection: "Connection", statement: "Executable") -> Generator[RowChunk]:
        """Yield at least one chunk. This may close the connection before the first."""
        options = {"stream_results": self._streams}
        with connection.execute(statement, execution_options=options) as result:
            yield from self._fetched(result)

    def open_transactions(self) -> frozenset[int]:
        """The ids of the transactions that may yet commit rows, where the server tells them."""
        return frozenset()

    def session_offsets(self, local_time: str | None) -> list[int]:
        """By how many microseconds an ordinary session's zone would move the times that are read.

        The first is at `local_time`, or else now, and the others are at other seasons.
        """
        return [0]

    def _make_engine(self, url: "URL") -> "Engine":
        from sqlalchemy import create_engine

        return create_engine(url, pool_pre_ping=True)

    def _fetched(self, result: "CursorResult[Any]") -> Iterator[RowChunk]:
        names, rows = list(result.keys()), result.fetchmany(CHUNK)
        yield RowChunk(names, rows)
        # Wrapping each of the driver's tuples takes longer than reading it.
        source = result if self._streams else result.cursor
        while len(rows) == CHUNK and (rows := source.fetchmany(CHUNK)):
            yield RowChunk(names, rows)


class _Postgres(Dialect):
    _has_snapshots = True

    def connect(self) -> "Connection":
        return super().connect().execution_options(postgresql_readonly=True)

    def open_transactions(self) -> frozenset[int]:
        from sqlalchemy.exc import NotSupportedError, ProgrammingError

        if self._has_snapshots:
            with self.connect() as connection, suppress(NotSupportedError, ProgrammingError):
                asked = connection.exec_driver_sql("select txid_current_snapshot()::text")
                oldest, end, listed = str(asked.scalar()).split(":")
                ids = set(map(int, filter(None, listed.split(","))))
                if oldest != end:  # a replica lists none
                    ids.add(int(oldest))
                return frozenset(ids)
        self._has_snapshots = False  # another server that speaks this protocol
        return frozenset()

    def _make_engine(self, url: "URL") -> "Engine":
        if url.get_driver_name().startswith("psycopg"):
            url = url.update_query_dict(_LIBPQ_DEFAULTS | dict(url.query))
        return super()._make_engine(url)


class _MySql(Dialect):
    """A TIMESTAMP is sent in the session's zone and without an offset, so the session is in UTC."""

    def chunks(self, connection: "Connection", statement: "Executable") -> Generator[RowChunk]:
        connection.exec_driver_sql("SET time_zone = '+00:00'")
        connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
        return super().chunks(connection, statement)

    def session_offsets(self, local_time: str | None) -> list[int]:
        from sqlalchemy import text

        offset = text(
            "select timestampdiff(microsecond, convert_tz(at, @@global.time_zone, '+00:00'), at) "
            "from (select coalesce(:at, utc_timestamp()) - interval :months month as at) as moment"
        )
        with self.connect() as connection:
            seasons = ({"at": local_time, "months": months} for months in (0, 4, 8))
            return [int(connection.scalar(offset, each) or 0) for each in seasons]

    def _make_engine(self, url: "URL") -> "Engine":
        if "+" not in url.drivername and find_spec("MySQLdb") is None:
            url = url.set(drivername=f"{url.drivername}+pymysql")
        return super()._make_engine(url)

    def _fetched(self, result: "CursorResult[Any]") -> Iterator[RowChunk]:
        kinds = [column[1] for column in result.cursor.description]
        stamps = [at for at, kind in enumerate(kinds) if kind == _MYSQL_TIMESTAMP]
        for names, rows in super()._fetched(result):
            if stamps and rows:
                columns: list[Any] = list(zip(*rows, strict=True))
                for at in stamps:
                    columns[at] = map(_in_utc, columns[at])
                rows = list(zip(*columns, strict=True))
            yield RowChunk(names, rows)


class _File(Dialect):
    """A database in a file, which is open only during a query."""

    def connect(self) -> "Connection":
        if (path := self._path) is not None and not path.is_file():
            raise FileNotFoundError("no such file")  # connecting would make it
        return super().connect()

    @property
    def _path(self) -> Path | None:
        return Path(self.engine.url.database or "")

    def _make_engine(self, url: "URL") -> "Engine":
        from sqlalchemy import NullPool, create_engine

        return create_engine(url, poolclass=NullPool)


class _Sqlite(_File):
    """Without a write-ahead log a reader locks writers out, so a long query runs on a copy."""

    _streams = False

    def chunks(self, connection: "Connection", statement: "Executable") -> Generator[RowChunk]:
        from sqlalchemy import URL

        connection.exec_driver_sql("PRAGMA query_only = ON")
        if connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal":
            yield from super().chunks(connection, statement)
        elif (chunks := self._read_briefly(connection, statement)) is not None:
            connection.close()
            yield from chunks
        else:
            with _copy_of(_driver(connection)) as path:
                connection.close()
                with self._make_engine(URL.create("sqlite", database=path)).connect() as copy:
                    yield from super().chunks(copy, statement)

    @property
    def _path(self) -> Path | None:
        return None if "uri" in self.engine.url.query else super()._path

    def _read_briefly(
        self, connection: "Connection", statement: "Executable"
    ) -> list[RowChunk] | None:
        """Return all the rows, or None if they are many or slow to come."""
        from sqlalchemy.exc import OperationalError

        deadline = time.monotonic() + _LONGEST_LOCK
        _driver(connection).set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        try:
            with closing(super().chunks(connection, statement)) as chunks:
                first = next(chunks)
            return [first] if len(first.rows) < CHUNK else None
        except OperationalError as error:
            if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_INTERRUPT:
                raise
            return None
        finally:
            _driver(connection).set_progress_handler(None, 0)


class _DuckDb(_File):
    """No other process can write while the file is open, so the rows are set aside first."""

    def chunks(self, connection: "Connection", statement: "Executable") -> Generator[RowChunk]:
        with SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
            count = 0
            for names, rows in super().chunks(connection, statement):
                pickle.dump(RowChunk(names, list(map(tuple, rows))), spool)
                count += 1
            connection.close()
            spool.seek(0)
            for _ in range(count):
                yield pickle.load(spool)

    @property
    def _path(self) -> Path | None:
        """None for a database in memory, or one that an extension serves, such as ``md:name``."""
        name = self.engine.url.database
        return None if not name or ":" in name[:1] + name[2:] else Path(name)

    def _make_engine(self, url: "URL") -> "Engine":
        from sqlalchemy import NullPool, create_engine

        is_stored = bool(url.database) and not str(url.database).startswith(":")
        return create_engine(url, poolclass=NullPool, connect_args={"read_only": is_stored})


def dialect_for(url: "URL") -> Dialect:
    kinds = {
        "postgresql": _Postgres,
        "mysql": _MySql,
        "mariadb": _MySql,
        "sqlite": _Sqlite,
        "duckdb": _DuckDb,
    }
    return kinds.get(url.get_backend_name(), Dialect)(url)


def _in_utc(value: object) -> datetime | None:
    """MySQL's zero date comes as text, and is no time."""
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else None


def _driver(connection: "Connection") -> Any:
    return connection.connection.driver_connection


class _RestartedError(Exception):
    """A write has sent a copy back to its first page."""


@contextmanager
def _copy_of(source: sqlite3.Connection) -> Iterator[str]:
    """Yield the path of a private copy. Its steps grow until it ends between two writes."""
    with TemporaryDirectory(prefix="streameval-") as folder:
        path, pages = Path(folder, "copy.db"), _COPIED_PAGES
        while not _copy_in_steps(source, path, pages):
            path.unlink()  # without a journal, a copy that was given up is damaged
            pages *= 4
        yield str(path)


def _copy_in_steps(source: sqlite3.Connection, path: Path, pages: int) -> bool:
    """Return False if a write came between two steps."""
    copied = 0

    def check(status: int, remaining: int, total: int) -> None:
        nonlocal copied
        if status == sqlite3.SQLITE_BUSY:
            raise sqlite3.OperationalError("database is locked")
        if remaining and total - remaining <= copied:
            raise _RestartedError
        copied = total - remaining

    try:
        with closing(sqlite3.connect(path)) as copy:
            copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            source.backup(copy, pages=pages, progress=check)
    except _RestartedError:
        return False
    return True
