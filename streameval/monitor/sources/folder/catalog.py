"""The files of a folder that have been read, known by their content."""

import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from streameval.monitor.sources.base import Delivery
from streameval.monitor.sources.fingerprint import Fingerprint
from streameval.monitor.sources.folder.completeness import Content
from streameval.monitor.store.database import encoded
from streameval.monitor.store.ledger import Ledger

KEPT_GONE = 10_000  # files that are remembered after they have left the folder

_COMPARED = 1000  # of those, the last to leave are compared with each new file


class Stamp(NamedTuple):
    """What a rename keeps and a write changes."""

    inode: int
    size: int
    modified: int


class Found(NamedTuple):
    """A whole file as it is now."""

    path: str
    stamp: Stamp
    content: Content


@dataclass(eq=False)
class Entry:
    """One file. `size` and `digest` are of its content, of which `rows` have been read.

    Attributes
    ----------
    fingerprint
        Of those rows. None if an earlier release read them.
    left
        The catalog's `changes` when the file was found to have left the folder.
    """

    number: int
    path: str
    stamp: Stamp
    size: int = 0
    digest: str = ""
    rows: int = 0
    is_done: bool = False
    is_whole: bool = True
    is_refused: bool = False
    fingerprint: Fingerprint | None = field(default_factory=Fingerprint)
    left: int | None = None

    def moved_to(self, file: Found) -> "Entry":
        """The entry for another version of its file."""
        size, digest, _, is_whole, _ = file.content
        is_done = self.is_done and digest == self.digest
        place = replace(self, path=file.path, stamp=file.stamp, left=None)
        return replace(place, size=size, digest=digest, is_whole=is_whole, is_done=is_done)


class Catalog:
    """`changes` counts the writes to the ledger. No forgotten file is newer than `forgotten`."""

    def __init__(self, ledger: Ledger, changes: int, forgotten: int | None) -> None:
        self._ledger, self.changes, self.forgotten = ledger, changes, forgotten
        self._entries: dict[int, Entry] = {}
        self._by_digest: dict[str, set[int]] = {}
        self._gone: dict[int, Entry] = {}  # those that are not at their paths, as they were
        self._unread: dict[str, Stamp] = {}
        for _, note in ledger.notes():
            number, path, stamp, *rest = json.loads(note)
            entry = Entry(number, path, Stamp(*stamp), *rest)
            dump = rest[6] if len(rest) > 6 else None  # an earlier release kept no fingerprint
            self._index(replace(entry, fingerprint=dump and Fingerprint.restored(dump)))

    def unread(self, files: dict[str, Stamp]) -> list[str]:
        """Of all the files that are there now, those that may have rows to count."""
        entries = self._entries.values()
        self._gone = {each.number: each for each in entries if files.get(each.path) != each.stamp}
        done = {each.path for each in entries if each.is_done and each.number not in self._gone}
        self._unread = {path: stamp for path, stamp in files.items() if path not in done}
        return list(self._unread)

    def missing(self) -> list[Entry]:
        """The entries with counted rows whose files are no longer there as they were."""
        return [each for each in self._gone.values() if each.rows]

    def departed(self) -> list[Entry]:
        """Those of the `missing` that a new file may replace, the last to leave first."""
        ranked = sorted(self.missing(), key=lambda e: (e.left or math.inf, e.number), reverse=True)
        return [e for at, e in enumerate(ranked) if at < _COMPARED or e.path in self._unread]

    def vanished(self) -> list[Entry]:
        """Those of the `missing` that have just left, with no unread file in their place."""
        inodes = {stamp.inode for stamp in self._unread.values()}
        fresh = (each for each in self._gone.values() if each.rows and each.left is None)
        return [e for e in fresh if e.path not in self._unread and e.stamp.inode not in inodes]

    def present(self) -> list[Entry]:
        return [e for e in self._entries.values() if e.rows and e.number not in self._gone]

    def recognise(self, file: Found, told: Delivery) -> Entry | None:
        """The entry, yet to be saved, of a file that starts with all the bytes of a known one."""
        for twin in sorted(self._twins(file.content), key=lambda each: each.path != file.path):
            if twin.path == file.path:
                return twin.moved_to(file)
            if twin.number in self._gone and not twin.is_refused and _is_alike(twin, file):
                if twin.rows:
                    told.warnings.append(
                        f"{file.path} was {twin.path}, so its rows do not count again"
                    )
                return twin.moved_to(file)
        starts = file.content.starts
        older = [
            each
            for each in (self.missing() if starts else ())
            if starts.get(each.size) == each.digest and each.is_whole and _is_alike(each, file)
        ]
        if not older:
            return None
        longest = max(older, key=lambda each: each.size)
        if longest.fingerprint and any(each is not longest for each in self.vanished()):
            return None  # its further rows may be theirs, as only the rows can tell
        return longest.moved_to(file)

    def new(self, file: Found, told: Delivery) -> Entry:
        """The entry, yet to be saved, of a file with rows of its own."""
        entry = Entry(self.changes, file.path, file.stamp).moved_to(file)
        if self.forgotten is not None and file.stamp.modified <= self.forgotten:
            told.gaps.append(
                f"{file.path} is so old that it may have been counted and forgotten, "
                "so it is not read"
            )
            return replace(entry, is_done=True, is_refused=True)
        if copied := [twin.path for twin in self._twins(file.content) if twin.rows]:
            told.warnings.append(f"{file.path} is a copy of {copied[0]}, and counts too")
        return entry

    def save(self, entry: Entry, *, is_there: bool = True) -> None:
        self._index(entry)
        if is_there:
            self._gone.pop(entry.number, None)
            self._unread.pop(entry.path, None)
        else:
            self._gone[entry.number] = entry
        fields = vars(entry) | {"fingerprint": entry.fingerprint and entry.fingerprint.dump()}
        self._ledger.add([(entry.number, 0)], encoded(list(fields.values())))
        self.changes += 1

    def note_departures(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.left is None and entry.number in self._gone:
                self.save(replace(entry, left=self.changes), is_there=False)

    def review(self, told: Delivery) -> None:
        """Account for those that are gone, once no unread file can turn out to be one of them."""
        for entry in [each for each in self._gone.values() if not each.is_done]:
            if entry.path not in self._unread:
                when = "before it could be read"
                if entry.rows:
                    when = f"when only {entry.rows:,} of its rows had counted"
                told.gaps.append(f"{entry.path} was removed {when}")
                self.save(replace(entry, is_done=True), is_there=False)
        for entry in sorted(self._gone.values(), key=lambda each: each.stamp.modified)[:-KEPT_GONE]:
            self._unindex(entry.number)
            self._ledger.remove((entry.number, 0))
            self.forgotten = max(self.forgotten or 0, entry.stamp.modified)
            self.changes += 1

    def _twins(self, content: Content) -> list[Entry]:
        return [self._entries[each] for each in sorted(self._by_digest.get(content.digest, ()))]

    def _index(self, entry: Entry) -> None:
        self._unindex(entry.number)
        self._entries[entry.number] = entry
        self._by_digest.setdefault(entry.digest, set()).add(entry.number)

    def _unindex(self, number: int) -> None:
        if entry := self._entries.pop(number, None):
            self._by_digest[entry.digest].remove(number)
            if not self._by_digest[entry.digest]:
                del self._by_digest[entry.digest]


def partitions_of(path: str) -> list[str]:
    """The folders on a path that give a column, such as ``country=DE``."""
    return [part for part in path.split(os.sep)[:-1] if "=" in part]  # noqa: PTH206 - a Path is slow


def _is_alike(entry: Entry, file: Found) -> bool:
    """Whether the same bytes are the same rows at the file's path."""
    return partitions_of(entry.path) == partitions_of(file.path)
