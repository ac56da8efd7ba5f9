"""Find the logs that a user means, and open them."""

import glob
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import pyarrow as pa

from streameval.errors import InputError, option, quoted
from streameval.logs.sources import urls
from streameval.logs.sources.queries import Query, is_database


@dataclass(frozen=True)
class FilePart:
    """Whole records of a file: bytes of text, or row groups of Parquet, from this line or row."""

    start: int
    stop: int
    line: int


@dataclass
class LogSource:
    """One log: a path or a URL, standard input, a data frame or a query. Only files have `size`."""

    name: str
    size: int | None = None
    path: str | None = field(default=None, repr=False)  # a URL may hold a secret
    frame: object = None
    query: Query | None = None
    done: int = 0
    part: FilePart | None = None

    def anchored(self) -> "LogSource":
        """The same log, for a process in another working folder."""
        if self.path is None or urls.is_url(self.path):
            return self
        return replace(self, path=str(Path(self.path).absolute()))

    def without_secrets(self, message: str) -> str:
        """Another library's message about this log."""
        return urls.without_secrets(message, self.path or "")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The log's bytes as stored. Standard input is left open."""
        if self.path is None:
            yield sys.stdin.buffer
        elif urls.is_url(self.path):
            system, path = urls.file_system(self.path)
            with system.open_input_file(path) as remote:
                yield remote
        else:
            with Path(self.path).open("rb") as file:
                yield file


def expand(sources: object, query: str | None = None, role: str = "query") -> list[LogSource]:
    """The logs behind paths, globs, folders, URLs, ``-`` and data frames, in order.

    Each database among them is asked the `query`, which the option `role` gave.
    """
    found = _expand(sources, query, role)
    if query is not None and not any(source.query for source in found):
        raise needs_database(role)
    return found


def needs_database(role: str) -> InputError:
    return InputError(f"{option(role)} needs the URL of a database, such as postgresql://host/db")


def logs_now(name: str) -> list[str]:
    """The paths of the logs in a local folder, or that a glob matches, in order; perhaps none."""
    from streameval.logs.sources import listing  # pyarrow's file systems are slow to import

    if Path(name).is_dir():
        folder = str(Path(name) / "_")[:-1]  # a Path for each file would take most of the time
        return [folder + each for each in listing.list_local_logs(name)]
    matched = glob.glob(name, recursive=True)  # noqa: PTH207 - may be absolute
    matched.sort(key=listing.natural_order)
    folders = set(filter(os.path.isdir, matched))
    if "**" in name:  # the pattern has gone into the folders already
        return [each for each in matched if each not in folders]
    return [path for each in matched for path in (logs_now(each) if each in folders else [each])]


def _expand(sources: object, query: str | None, role: str) -> list[LogSource]:
    if is_database(sources, query):
        asked = Query(str(sources), query, role)
        return [LogSource(asked.name, query=asked)]
    if isinstance(sources, LogSource):
        return [replace(sources, done=0)]
    if hasattr(sources, "__arrow_c_stream__"):
        return [LogSource("data frame", frame=sources)]
    if isinstance(sources, str | os.PathLike):
        name = os.fsdecode(sources)
        try:
            return [LogSource("standard input")] if name == "-" else _files(name)
        except (OSError, pa.ArrowException) as error:
            reason = urls.without_secrets(str(getattr(error, "strerror", None) or error), name)
            raise InputError(f"{urls.shown(name)}: {reason}") from None
    if isinstance(sources, Iterable) and not isinstance(sources, bytes | dict | io.IOBase):
        if found := [source for each in sources for source in _expand(each, query, role)]:
            return found
        raise InputError("no log was given")
    hint = "; call its collect() first" if hasattr(sources, "collect") else ""
    raise InputError(f"a log is a path or a data frame, not {quoted(sources)}{hint}")


def _files(name: str) -> list[LogSource]:
    if urls.is_url(name):
        return _remote_files(name)
    is_folder = Path(name).is_dir()
    names = [name] if Path(name).exists() and not is_folder else logs_now(name)
    paths = {
        each: path
        for each in names
        if (path := Path(each)).is_file() or (path.exists() and not is_folder)
    }
    if not paths:
        raise _no_logs(name) if is_folder else InputError(f"{name}: no such file")
    sizes = {each: path.stat().st_size if path.is_file() else None for each, path in paths.items()}
    return [LogSource(each, sizes[each], each) for each in names if each in sizes]


def _remote_files(url: str) -> list[LogSource]:
    from pyarrow import fs

    from streameval.logs.sources.listing import list_logs

    name = urls.shown(url)
    # A folder may be named New%20York, as Spark writes it, and be given either way.
    for spelling in dict.fromkeys([urls.encoded(url), urls.encoded(url, literally=True)]):
        system, path = urls.file_system(spelling)
        if (info := system.get_file_info(path)).type != fs.FileType.NotFound:
            break
    else:
        raise InputError(f"{name}: no such file")
    if "%" in path:  # the name's folders are decoded once more, to give columns
        name = unquote(urls.shown(spelling))
    if info.is_file:
        return [LogSource(name, info.size, spelling)]
    if not (sizes := list_logs(system, path, name)):
        raise _no_logs(name)
    return [
        LogSource(f"{name.rstrip('/')}/{each}", size, urls.below(spelling, each))
        for each, size in sizes.items()
    ]


def _no_logs(folder: str) -> InputError:
    return InputError(f"{folder}: the folder has no logs; a glob such as '*.dat' takes any name")
