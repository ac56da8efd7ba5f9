"""Tell a file that takes the place of others from a new one that comes while old ones expire.

Only their rows show it. So while some counted file is missing, each unknown one is read ahead:

1. If it starts with just the rows of a missing file, it is that file, and its further rows count.
2. If it repeats rows of missing files, it replaces them, and the counted rows have changed.
3. If it repeats none, but has a missing file's name or is all that its partition now holds, the
   old rows may or may not stand. That is a gap.
4. Any other is new.

A writer may also remove the old files last, so those that leave are compared with later ones, and
the same goes for a partition in which only the files of one later write are left.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from streameval.logs import LogBatch
from streameval.monitor.sources.fingerprint import Fingerprint, Search
from streameval.monitor.sources.folder.catalog import Catalog, Entry, Found, Stamp, partitions_of

_Conclusion = TypeVar("_Conclusion")
Pausing = Generator[None, None, _Conclusion]
"""Work that yields after each batch, so that a large file holds nothing up."""

_LONGEST_WRITE = 86_400 * 10**9  # nanoseconds from a partition's new files to the old ones' removal
_ROTATED = re.compile(r"\.[a-z]+\.\d{1,3}(\.[a-z]\w+)?$")  # its name passes from file to file


@dataclass(eq=False)
class Newcomer:
    """An unknown file, and what a search of it for the rows last counted under its name found."""

    file: Found
    namesake: Entry | None
    search: Search

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def stamp(self) -> Stamp:
        return self.file.stamp

    @property
    def fingerprint(self) -> Fingerprint:
        return self.search.found

    @property
    def has_grown(self) -> bool:
        """Whether it starts with the bytes of its namesake, whose last line had no end."""
        old = self.namesake
        return old is not None and self.file.content.starts.get(old.size) == old.digest

    def in_place_of(self, old: Entry, search: Search) -> Entry:
        """Its entry, if as many of its rows are taken to have counted as had of the `old` file."""
        start = search.start
        return replace(old.moved_to(self.file), rows=start.rows, fingerprint=start, is_done=False)

    def after_change(self, old: Entry, number: int) -> Entry:
        """Its entry if the `old` rows stay as they were counted. Only a namesake's go on."""
        if self.namesake is old and old.fingerprint is not None:
            return self.in_place_of(old, self.search)
        entry = Entry(number, self.path, self.stamp).moved_to(self.file)
        return replace(entry, is_done=True, is_refused=True)


Successor = Newcomer | Entry


class Succession:
    """For one look at a folder. `read` gives the batches of a file."""

    def __init__(self, catalog: Catalog, read: Callable[[str, Stamp], Iterator[LogBatch]]) -> None:
        self._catalog, self._read = catalog, read
        self._departed = catalog.departed()
        self.newcomers: list[Newcomer] = []

    def meet(self, file: Found) -> Pausing[Entry | None]:
        """Return the entry of the file that it continues, or else add it to the `newcomers`."""
        namesake = next((old for old in self._departed if old.path == file.path), None)
        search = Search((namesake and namesake.fingerprint) or Fingerprint())
        newcomer = Newcomer(file, namesake, search)
        yield from self._show([newcomer], [search])
        olds = [] if _are_merged(self._departed, [newcomer]) else self._departed
        for old in sorted(olds, key=lambda each: each is not namesake):
            if (counted := old.fingerprint) is None or not counted.first:
                continue
            if old is not namesake:
                if newcomer.fingerprint.first[: len(counted.first)] != counted.first:
                    continue
                yield from self._show([newcomer], [search := Search(counted)])
            if search.is_unchanged:
                self._departed.remove(old)
                for each in self.newcomers:  # one that has its name is then no other version of it
                    each.namesake = None if each.namesake is old else each.namesake
                return newcomer.in_place_of(old, search)
        self.newcomers.append(newcomer)
        return None

    def replacements(self) -> dict[Successor, Entry]:
        """The files that repeat rows of missing ones, each with one of those."""
        found: dict[Successor, Entry] = {}
        for each in self.newcomers:
            if (old := each.namesake) is not None:
                is_known = old.fingerprint is not None
                if (
                    not is_known
                    or each.has_grown
                    or each.search.holds_all
                    or each.search.holds_some
                ):
                    found[each] = old
            for old in self._departed:
                is_beside = _folder(old.path) == _folder(each.path)
                if is_beside and each.fingerprint.has_the_times_of(_rows(old)):
                    found.setdefault(each, old)
        found = _repeats(self._departed, self.newcomers) | found
        if _are_merged(self._departed, self.newcomers):
            found = dict.fromkeys(self.newcomers, self._departed[0]) | found
        if vanished := self._catalog.vanished():
            first = min(old.number for old in vanished)
            later = [each for each in self._catalog.present() if each.number > first]
            found |= _repeats(vanished, later)
        return found

    def held(self, files: Sequence[Successor]) -> Pausing[set[int]]:
        """Return the numbers of the missing entries whose events these files still hold."""
        missing = self._catalog.missing()
        if sum(_rows(old).keyed for old in missing) > sum(_rows(each).keyed for each in files):
            missing = [old for old in missing if any(each.path == old.path for each in files)]
        held, groups = set[int](), defaultdict[tuple[Successor, ...], list[Entry]](list)
        for old in missing:
            heir = next((e for e in files if isinstance(e, Newcomer) and e.namesake is old), None)
            if heir is not None and old.fingerprint and (heir.has_grown or heir.search.holds_all):
                held.add(old.number)
            elif old.fingerprint is not None:
                beside = [each for each in files if _folder(each.path) == _folder(old.path)]
                groups[tuple(beside or files)].append(old)
        for group, olds in groups.items():
            if _are_merged(olds, group):
                held.update(old.number for old in olds)
            elif sum(_rows(old).keyed for old in olds) <= sum(_rows(each).keyed for each in group):
                searches = {old.number: Search(_rows(old)) for old in olds}
                yield from self._show(group, list(searches.values()))
                held.update(number for number, search in searches.items() if search.holds_all)
        return held

    def overwrites(self) -> Pausing[dict[Successor, Entry]]:
        """Return the files of emptied partitions that hold the old rows.

        Those may be among so many others that the samples do not show it.
        """
        found: dict[Successor, Entry] = {}
        for folder, olds in self._emptied().items():
            candidates: list[Successor] = [*self.newcomers, *self._catalog.present()]
            files = [each for each in candidates if _folder(each.path) == folder]
            searches = {old: Search(_rows(old)) for old in olds}
            yield from self._show(files, list(searches.values()))
            if old := next((old for old, search in searches.items() if search.holds_all), None):
                found |= dict.fromkeys(files, old)
        return found

    def doubts(self) -> list[str]:
        """Why some files, which repeat no row, may all the same replace missing files."""
        renamed = [
            f"{each.path} has other rows in place of the {each.namesake.rows:,} that had counted, "
            "which may have been withdrawn, or followed by some that were not read"
            for each in self.newcomers
            if each.namesake is not None and not _ROTATED.search(each.path)
        ]
        return renamed + [
            f"every counted file in {folder} has made way for one with other rows, "
            "so the old rows may have been withdrawn"
            for folder in self._emptied()
        ]

    def _emptied(self) -> dict[str, list[Entry]]:
        """The partitions whose counted files have all made way for ones that are not just later."""
        emptied, kept = {}, _by_folder(self._catalog.present())
        for folder, olds in _by_folder(self._catalog.vanished()).items():
            files = kept.get(folder, [])
            if files and _is_part(files[0].path) and _were_written_over(olds, files):
                emptied[folder] = olds
        for each in self.newcomers:
            folder = _folder(each.path)
            if _is_part(each.path) and folder not in kept and each.namesake is None:
                olds = [old for old in self._departed if _folder(old.path) == folder]
                span, spans = each.fingerprint.span, (_rows(old).span for old in olds)
                if not all(span and earlier and earlier[1] < span[0] for earlier in spans):
                    emptied[folder] = olds
        return emptied

    def _show(self, files: Sequence[Successor], searches: Sequence[Search]) -> Pausing[None]:
        for file in files:
            for batch in self._read(file.path, file.stamp):
                for search in searches:
                    search.show(batch)
                yield


def _folder(path: str) -> str:
    return os.path.split(path)[0]


def _by_folder(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    grouped = defaultdict[str, list[Entry]](list)
    for entry in entries:
        grouped[_folder(entry.path)].append(entry)
    return grouped


def _is_part(path: str) -> bool:
    return bool(partitions_of(path)) or Path(path).name.startswith("part-")


def _were_written_over(olds: Sequence[Entry], files: Sequence[Entry]) -> bool:
    """Tell an overwrite from retention, given a folder's removed files and all its others.

    Retention leaves files with later rows, which were written one by one and have long been there.
    """
    first, last = (pick(each.stamp.modified for each in files) for pick in (min, max))
    pause, removed = first - max(old.stamp.modified for old in olds), last
    with suppress(OSError):
        removed = Path(files[0].path).parent.stat().st_mtime_ns
    if pause <= last - first or removed - first > _LONGEST_WRITE:
        return False
    before, after = ([time for each in side for time in _rows(each).span] for side in (olds, files))
    if before and after:
        middle = (min(before) + max(before)) / 2
        return min(after) <= middle and (min(after) + max(after)) / 2 <= max(before)
    return removed - first < pause / 10


def _rows(file: Successor) -> Fingerprint:
    return file.fingerprint or Fingerprint()


def _are_merged(olds: Sequence[Entry], files: Sequence[Successor]) -> bool:
    """Whether fewer files have just as many rows with each key. It tells even if keys are few."""
    if not 0 < len(files) < len(olds):
        return False
    before, after = (Fingerprint.pooled(map(_rows, side)).sample for side in (olds, files))
    return len(before) > 1 and before == after


def _repeats(olds: Sequence[Entry], files: Sequence[Successor]) -> dict[Successor, Entry]:
    """The files that repeat old rows, also where several were merged or one was split."""
    by_key = defaultdict[int, list[Entry]](list)
    for old in olds if files else ():
        for key in _rows(old).known_keys:
            by_key[key].append(old)
    kin = {
        file: dict.fromkeys(old for key in _rows(file).known_keys for old in by_key.get(key, ()))
        for file in files
    }
    sharing = [file for file in files if kin[file]]
    together, found = Fingerprint.pooled(map(_rows, sharing)), dict[Successor, Entry]()
    for file in sharing:
        rows = _rows(file)
        is_merged = rows.resembles(Fingerprint.pooled(map(_rows, kin[file])))
        for old in kin[file]:
            if is_merged or _rows(old).resembles(rows) or _rows(old).resembles(together):
                found.setdefault(file, old)
    return found
