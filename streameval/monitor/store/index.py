"""Which blocks of a table may hold a key. It is made at each start, so no commit writes it."""

import mmap
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Ints

N = TypeVar("N", bound=np.integer)

Keys = NDArray[np.uint32]
"""Hashes, such as the first four bytes of ids."""

SortedRun = NDArray[np.uint64]
"""Each entry has a key in its high half, and the end of a block's number in its low half."""

_IN_MEMORY = 1 << 20  # entries; or a sixteenth of all, so that the file is seldom written
_LOW = np.uint64(0xFFFF_FFFF)
_FEW = 4096


class KeyIndex:
    """Recent entries are in a few runs in memory, and the rest in a nameless file in `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._runs: list[SortedRun] = []  # each far shorter than the one before
        self._mapping: mmap.mmap | None = None
        self._filed: SortedRun = np.empty(0, np.uint64)
        self._oldest = self._newest = self._stale = 0

    def __len__(self) -> int:
        return len(self._filed) + sum(map(len, self._runs))

    def add(self, keys: Keys, blocks: Ints) -> None:
        self._newest = max(self._newest, int(blocks.max()))
        run = np.sort(keys.astype(np.uint64) << 32 | blocks.astype(np.uint64) & _LOW)
        while self._runs and len(self._runs[-1]) <= max(3 * len(run), _FEW):
            run = _merged([self._runs.pop(), run])
        self._runs.append(run)
        if self._folder and len(self) - len(self._filed) > max(_IN_MEMORY, len(self) // 16):
            self._rewrite()

    def note_gone(self, count: int, oldest: int) -> None:
        """So many keys have left, and no block before the `oldest` remains."""
        self._oldest, self._stale = oldest, self._stale + count
        if self._stale > max(len(self) // 2, _FEW):
            self._rewrite()

    def has(self, key: int) -> bool:
        """Whether `find` would find one key, which this tells far more quickly."""
        wanted = np.uint64(key << 32)
        for run in (*self._runs, self._filed):
            if (place := run.searchsorted(wanted)) < len(run) and run.item(place) >> 32 == key:
                return True
        return False

    def find(self, keys: Keys) -> tuple[Keys, Ints]:
        """Those of the keys that were added, and their blocks, both sorted. Some may have gone."""
        wanted: SortedRun = distinct(keys).astype(np.uint64) << np.uint64(32)
        found = [_matching(run, wanted) for run in self._runs]
        for part in np.array_split(wanted, self._parts()) if len(self._filed) else ():
            found.append(_matching(self._filed, part))
            self._release()
        entries = np.concatenate([wanted[:0], *found])
        return distinct((entries >> 32).astype(np.uint32)), distinct(self._blocks_of(entries))

    def close(self) -> None:
        self._runs, self._mapping, self._filed = [], None, np.empty(0, np.uint64)

    def _blocks_of(self, entries: SortedRun) -> Ints:
        ages = (np.uint64(self._newest) - entries) & _LOW
        return self._newest - ages.astype(np.int64)

    def _parts(self) -> int:
        return 1 + 4 * len(self) // _IN_MEMORY

    def _release(self) -> None:
        """The pages stay in the system's cache, but are no longer this process's memory."""
        if self._mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._mapping.madvise(mmap.MADV_DONTNEED)

    def _rewrite(self) -> None:
        self._stale = 0
        if self._folder is None or len(self) <= _IN_MEMORY:
            run = np.concatenate(list(self._living()))
            self.close()
            self._runs = [run]
            return
        with tempfile.TemporaryFile(dir=self._folder) as file:
            for entries in self._living():
                file.write(entries.data)
            file.flush()
            self.close()
            if file.tell():
                self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                self._filed = np.frombuffer(self._mapping, np.uint64)

    def _living(self) -> Iterator[SortedRun]:
        """In order, a range of keys at a time."""
        runs, parts = [self._filed, *self._runs], self._parts()
        starts = np.array([(part << 64) // parts for part in range(parts)], np.uint64)
        cuts = [[*run.searchsorted(starts).tolist(), len(run)] for run in runs]
        for begins, ends in pairwise(zip(*cuts, strict=True)):
            entries = _merged([run[b:e] for run, b, e in zip(runs, begins, ends, strict=True)])
            self._release()
            yield entries[self._blocks_of(entries) >= self._oldest]


class KeyFilter:
    """A Bloom filter, far faster than a search. It lets one in 250 other keys through, at most."""

    def __init__(self, keys: Keys) -> None:
        bits = min(len(keys).bit_length() + 4, 32)
        self._mask, self._shift = (1 << bits) - 1, 32 - bits
        self._ends, self._starts = np.zeros((2, 1 << bits), np.bool_)
        self._ends[keys & self._mask] = self._starts[keys >> self._shift] = True

    def places_in(self, keys: Keys) -> Ints:
        places = np.flatnonzero(self._ends.take(keys & self._mask))
        return places.compress(self._starts.take(keys[places] >> self._shift))


def distinct(values: NDArray[N]) -> NDArray[N]:
    """Sorted. Lately `np.unique` hashes, which is many times slower."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def _merged(runs: list[SortedRun]) -> SortedRun:
    entries = np.concatenate(runs)
    entries.sort(kind="stable")  # which finds the runs
    return entries


def _matching(run: SortedRun, wanted: SortedRun) -> SortedRun:
    if not len(run):
        return run
    starts = run.searchsorted(wanted)
    hits = np.flatnonzero(run.take(starts, mode="clip") ^ wanted <= _LOW)
    starts, wanted = starts[hits], wanted[hits]
    several = np.flatnonzero(run.take(starts + 1, mode="clip") ^ wanted <= _LOW)
    further = run.searchsorted(wanted[several] | _LOW, "right") - starts[several] - 1
    places: Ints = np.repeat(starts[several] + 1 - further.cumsum() + further, further)
    return run.take(np.concatenate([starts, places + np.arange(len(places))]))
