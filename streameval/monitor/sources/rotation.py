"""Find the files that a log has been rotated to, and tell which of them each cursor is on."""

import os
import re
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from streameval.monitor.sources.logfile import Cursor, LogFile

_FIRST_ROWS = 4096  # bytes
_STAMP = r"\d[\d_.:T-]*"
_PACKED = r"(\.(gz|zst|bz2|xz|lz4))?"


def rotated_names(path: Path) -> re.Pattern[str]:
    """Such as log.csv.1, log.csv-20260101.gz, log.csv.old, log.1.csv and log-2026-01-01.csv."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    after = rf"{name}(\.old|(\.|[_-]20){_STAMP})"
    inside = rf"{stem}(\.\d+|[._-]20\d\d-?[01]\d-?{_STAMP}){suffix}"
    return re.compile(f"({after}|{inside}){_PACKED}")


class Listing:
    """The inode at a log's path, and the files beside it with one of `inodes` or a rotated name."""

    def __init__(self, path: Path, inodes: Collection[int]) -> None:
        self.live: int | None = None
        self.sizes: dict[str, int] = {}
        self._marks: dict[str, tuple[int, int]] = {}
        with suppress(FileNotFoundError):
            self.live = path.stat().st_ino
        pattern, own = rotated_names(path), path.name
        with suppress(FileNotFoundError), os.scandir(path.parent) as entries:
            for entry in entries:
                is_kin = pattern.fullmatch(entry.name) or entry.inode() in inodes
                if is_kin and entry.name != own and entry.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        size = self.sizes[entry.name] = entry.stat().st_size
                        self._marks[entry.name] = entry.inode(), min(size, _FIRST_ROWS)

    def matches(self, other: "Listing", sized: Iterable[str] = ()) -> bool:
        """Whether no file has been moved or got its first rows, and none of `sized` has grown."""
        is_unmoved = (self.live, self._marks) == (other.live, other._marks)
        return is_unmoved and all(self.sizes[name] == other.sizes[name] for name in sized)


class Openings:
    """Files by their openings, so that those which open alike are found without trying all."""

    def __init__(self, files: Iterable[LogFile]) -> None:
        self._files: dict[bytes, list[LogFile]] = {}
        self._sorted: list[bytes] = []
        for file in files:
            self.add(file)

    def add(self, file: LogFile) -> None:
        if file.opening not in self._files:
            insort(self._sorted, file.opening)
        self._files.setdefault(file.opening, []).append(file)

    def starting_with(self, opening: bytes) -> Iterator[LogFile]:
        for place in range(bisect_left(self._sorted, opening), len(self._sorted)):
            if not self._sorted[place].startswith(opening):
                return
            yield from self._files[self._sorted[place]]


def oldest_first(files: Iterable[LogFile]) -> list[LogFile]:
    return sorted(files, key=lambda file: (file.first_status.st_mtime_ns, file.path.name))


def paired(
    cursors: Iterable[Cursor], rotated: Sequence[LogFile], live: LogFile | None
) -> dict[LogFile, Cursor]:
    """Give each cursor the file that is most surely its own."""
    current = [] if live is None else [live]
    by_inode: dict[int, list[LogFile]] = {}
    for file in (*rotated, *current):
        if not file.is_packed:
            by_inode.setdefault(file.inode, []).append(file)
    copies = sorted(rotated, key=lambda file: file.is_packed)  # those may be half written
    pairs: dict[LogFile, Cursor] = {}
    left = dict.fromkeys(cursors)

    def pair(
        candidates: Callable[[Cursor], list[LogFile]], test: Callable[[LogFile, Cursor], bool]
    ) -> None:
        for cursor in list(left):
            free = (file for file in candidates(cursor) if file not in pairs)
            if (file := next((f for f in free if test(f, cursor)), None)) is not None:
                pairs[file] = cursor
                del left[cursor]

    pair(lambda cursor: by_inode.get(cursor.inode, []), LogFile.continues)
    pair(lambda cursor: copies, LogFile.continues)
    pair(lambda cursor: copies, LogFile.falls_short_of)
    pair(lambda cursor: current, LogFile.continues)
    return pairs


def newcomers(rotated: Sequence[LogFile], known: Collection[LogFile]) -> list[LogFile]:
    """The rotated files that are not `known`, nor copies of another, as while it is packed."""
    seen, found = Openings(known), []
    for file in sorted(rotated, key=lambda file: file.is_packed):
        if file.opening and not any(seen.starting_with(file.opening)):
            seen.add(file)
            found.append(file)
    return found
