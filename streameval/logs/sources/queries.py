"""Ask SQL databases for rows, and keep their passwords out of messages."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from streameval.errors import InputError, option
from streameval.logs.sources import urls
from streameval.logs.sources.dialects import Dialect, RowChunk, dialect_for
from streameval.logs.sources.statements import checked_select

if TYPE_CHECKING:
    from sqlalchemy import URL, Executable, Select, Subquery

_DIALECTS = re.compile(
    r"(postgres|mysql|mariadb|sqlite|duckdb|mssql|oracle)[\w+]*://", re.IGNORECASE
)
_NO_DIALECTS = re.compile(
    r"(file|s3|gc?s|hdfs|viewfs|abfss?|hf|fsspec\+\w+|https?|kafka)://", re.IGNORECASE
)
_REFUSED = re.compile(
    r"authentication|password|access denied|permission denied|login failed|pg_hba|not permitted"
    r"|not allowed|does not exist|unknown database|cannot open database|not a valid duckdb",
    re.IGNORECASE,
)
_DRIVERS = {"mysql": "pymysql", "mariadb": "pymysql", "duckdb": "duckdb-engine pytz"}


class UnreachableError(InputError):
    """The database gave no answer, though it may on another try."""


def is_database(name: object, query: str | None) -> bool:
    """A scheme that is not well known is taken for a dialect if there is a query.

    >>> is_database("mysql+pymysql://h/db", None), is_database("s3://bucket/a.csv", "select 1")
    (True, False)
    """
    if not isinstance(name, str) or not urls.is_url(name):
        return False
    return bool(_DIALECTS.match(name) or (query is not None and not _NO_DIALECTS.match(name)))


class Query:
    """A user's SELECT, which came from the option `role`. It cannot write.

    Attributes
    ----------
    name
        The URL without its login and its parameters.
    """

    def __init__(self, url: str, text: str | None, role: str) -> None:
        scheme, _, place = urls.shown(url).partition("://")
        self.name = f"{scheme}://{place if place.startswith('/') else place.rpartition('@')[2]}"
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"{self.name} is a database, so it needs {option(role)}")
        if find_spec("sqlalchemy") is None:
            raise InputError("reading SQL needs an extra: pip install 'streameval[sql]'")
        self._given, self._secrets = url, [""]
        parsed = self._parse()
        self._dialect = self._dialect_for(parsed)
        # SQLAlchemy would take what follows any colon for the name of a parameter.
        self._text = checked_select(text, parsed.get_backend_name(), role).replace(":", r"\:")

    def everything(self) -> Generator[RowChunk]:
        """The rows in chunks, of which there is at least one."""
        from sqlalchemy import text

        return self._fetch(text(self._text))

    def names(self) -> list[str]:
        """The names of the columns."""
        from sqlalchemy import false, literal_column, select

        return self._first(
            select(literal_column("*")).select_from(self._subquery()).where(false())
        ).names

    def ordered(self, column: str, start: object, *, inclusive: bool) -> Generator[RowChunk]:
        """The rows whose `column` is past `start`, or all if that is None, in its order."""
        from sqlalchemy import bindparam, literal_column, select, types

        followed = self._subquery(column)
        key, bound = followed.c[column], bindparam("start", start, types.NullType())
        rows: Select[Any] = select(literal_column("*")).select_from(followed)
        if start is not None:
            rows = rows.where(key >= bound if inclusive else key > bound)
        return self._fetch(rows.order_by(key))

    def count_before(self, column: str, start: object, *, inclusive: bool) -> Generator[RowChunk]:
        """One row with the number of rows that `ordered` leaves out."""
        from sqlalchemy import bindparam, func, select, types

        followed = self._subquery(column)
        key, bound = followed.c[column], bindparam("start", start, types.NullType())
        is_before = (key < bound if inclusive else key <= bound) | key.is_(None)
        return self._fetch(select(func.count()).select_from(followed).where(is_before))

    def session_offsets(self, local_time: str | None) -> list[int]:
        """See `Dialect.session_offsets`."""
        with self._explaining(is_connecting=True):
            return self._dialect.session_offsets(local_time)

    def open_transactions(self) -> frozenset[int]:
        """The ids of the transactions that may yet commit rows, where the server tells them."""
        with self._explaining(is_connecting=True):
            return self._dialect.open_transactions()

    def close(self) -> None:
        """Drop the connection. The next request makes another."""
        self._dialect.engine.dispose()

    def _subquery(self, *columns: str) -> "Subquery":
        from sqlalchemy import column, text

        # The new line ends a comment.
        return text(f"{self._text}\n").columns(*map(column, columns)).subquery("followed")

    def _first(self, statement: "Executable") -> RowChunk:
        with closing(self._fetch(statement)) as chunks:
            return next(chunks)

    def _fetch(self, statement: "Executable") -> Generator[RowChunk]:
        with self._explaining(is_connecting=True):
            connection = self._dialect.connect()
        with self._explaining(is_connecting=False), connection:
            yield from self._dialect.chunks(connection, statement)

    @contextmanager
    def _explaining(self, *, is_connecting: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # drivers raise errors of every kind
            reason = self._reason(error)
            is_lost = getattr(error, "connection_invalidated", False) or "is locked" in reason
            may_pass = is_lost or (is_connecting and not _REFUSED.search(reason))
            kind = UnreachableError if may_pass else InputError
            raise kind(f"cannot read {self.name}: {reason}") from None

    def _dialect_for(self, url: "URL") -> Dialect:
        from sqlalchemy.exc import NoSuchModuleError

        try:
            return dialect_for(url)
        except (ImportError, NoSuchModuleError) as error:
            message = f"{self.name} needs its driver: {self._reason(error)}"
            if packages := _DRIVERS.get(url.drivername):
                message += f"; try pip install {packages}"
            raise InputError(message) from None
        except Exception as error:
            raise InputError(f"cannot read {self.name}: {self._reason(error)}") from None

    def _parse(self) -> "URL":
        from sqlalchemy import exc, make_url

        try:
            url = make_url(urls.with_login_escaped(self._given))
        except (exc.ArgumentError, ValueError):  # its message may quote any part of the URL
            raise InputError(f"{self.name} is not a URL that SQLAlchemy can read") from None
        settings = ";".join(f"{key}={value}" for key, value in url.query.items())
        found = re.findall(r"(?:pwd|password|token|secret)=\{?([^;}]+)", settings, re.IGNORECASE)
        self._secrets = [url.password or "", *found]
        return url.set(drivername=re.sub(r"^postgres\b", "postgresql", url.drivername.lower()))

    def _reason(self, error: Exception) -> str:
        """The first line of the driver's own message: the others repeat the statement."""
        reason = str(getattr(error, "orig", None) or error).strip() or type(error).__name__
        reason = urls.without_secrets(reason, self._given)
        for secret in filter(None, self._secrets):
            reason = reason.replace(secret, "***")
        return " ".join(reason.splitlines()[0].split())
