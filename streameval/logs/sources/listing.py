"""List the logs in a folder, on this machine or on any other of pyarrow's file systems."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from streameval.errors import InputError

_LOG_NAME = re.compile(
    r"\.(csv|tsv|tab|psv|txt|log|json|jsonl|ndjson|parquet|parq|pq|arrows?|feather|xlsx)"
    r"([._-]\d[\dT:._-]*)?(\.(gz|gzip|zst|zstd|bz2|xz|lz4|snappy))?$"
    r"|^part-[\w-]+(\.c\d+)?(\.(gz|zst|bz2))?$",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"[._]|~\$|lost\+found$")
# Each kind of table, by a folder in its root and a name in that; and how to read it.
_TABLES = {
    "a Delta": ("_delta_log", "", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "an Iceberg": ("metadata", ".metadata.json", "pyiceberg's table.scan().to_arrow()"),
    "a Hudi": (".hoodie", "", "spark.read.format('hudi').load(path).toArrow()"),
}


def list_logs(system: fs.FileSystem, folder: str, name: str) -> dict[str, int]:
    """The size of each log in or below a folder, by its path from there, in natural order.

    Hidden files and markers such as _SUCCESS are left out. Messages call the folder `name`.
    """
    try:
        root = folder.rstrip("/")
        while "=" in (last := posixpath.basename(root)) or last == "data":  # a table's partition
            root = posixpath.dirname(root)
            with suppress(OSError):  # the user may only be allowed into the folder itself
                _refuse_table(system, name, _entries(system, root))
        sizes = dict(_walk(system, folder, name))
    except UnicodeError:
        raise InputError(
            f"{name}: a name in this folder is not UTF-8; rename it, or match the logs with a glob"
        ) from None
    return {path: sizes[path] for path in sorted(sizes, key=natural_order)}


def list_local_logs(folder: str) -> dict[str, int]:
    return list_logs(fs.LocalFileSystem(), Path(folder).absolute().as_posix(), folder)


def natural_order(name: str) -> list[str | int]:
    """A key that sorts part-2 before part-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def _walk(system: fs.FileSystem, folder: str, name: str) -> Iterator[tuple[str, int]]:
    """Go one level at a time, since a hidden folder may be huge or forbidden."""
    entries = _entries(system, folder)
    _refuse_table(system, name, entries)
    for entry_name, entry in entries.items():
        if _HIDDEN.match(entry_name):
            continue
        if entry.is_file:
            if _LOG_NAME.search(entry_name):
                yield entry_name, entry.size
        elif _is_real_folder(system, entry):
            for path, size in _walk(system, entry.path, name):
                yield f"{entry_name}/{path}", size


def _entries(system: fs.FileSystem, folder: str) -> dict[str, fs.FileInfo]:
    selector = fs.FileSelector(folder, allow_not_found=True)
    return {entry.base_name: entry for entry in system.get_file_info(selector)}


def _is_real_folder(system: fs.FileSystem, entry: fs.FileInfo) -> bool:
    """A link such as latest/ would bring the same logs again."""
    if entry.type != fs.FileType.Directory:
        return False
    return not (system.type_name == "local" and Path(entry.path).is_symlink())


def _refuse_table(system: fs.FileSystem, name: str, entries: dict[str, fs.FileInfo]) -> None:
    """Such a table keeps the files that it has replaced, and only its own log knows which."""
    for kind, (mark, ending, call) in _TABLES.items():
        if mark not in entries or entries[mark].is_file:
            continue
        if any(each.endswith(ending) for each in _entries(system, entries[mark].path)):
            raise InputError(
                f"{name} holds {kind} table, whose files include removed rows; "
                f"export the table to Parquet, or pass {call} to replay_log in Python"
            )
