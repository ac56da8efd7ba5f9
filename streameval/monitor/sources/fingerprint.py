"""Know a file's rows again in any format or order, from a few hundred bytes of hashes.

A row's *key* is a hash of what makes it the same event: its id, or else its time and what the model
said. A label that is filled in later leaves the key as it was.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import eq
from typing import Any, Self
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.sparse import SparseScores
from streameval.logs import LogBatch
from streameval.logs.values.batch import CodedText
from streameval.logs.values.labels import class_key

Hashes = NDArray[np.uint64]

_SAMPLE, _FIRST = 32, 8  # keys
_MOST = (
    3 / 4
)  # of a sample. By chance, a key has the same count in two logs at most 37% of the time
_LONGEST_ID = 64  # bytes that are hashed, besides the last 8
_ODD = np.uint64(0x9E3779B97F4A7C15)
_WORD = 1 << 64


@dataclass(frozen=True)
class Fingerprint:
    """Of the rows that have been `added`, however they were cut into batches.

    Attributes
    ----------
    rows, keyed
        How many there are, and how many of them were neither rejected nor filtered out.
    first
        The first few keys.
    sample
        The lowest few keys, each with how often it occurs. Logs with the same rows share them.
    sequence, content
        Checksums of the keys in their order, and of every value that was read.
    times, span
        A checksum of the times in any order; and the earliest and the latest, if there are any.
    """

    rows: int = 0
    keyed: int = 0
    first: tuple[int, ...] = ()
    sample: tuple[tuple[int, int], ...] = ()
    sequence: int = 0
    content: int = 0
    times: int = 0
    span: tuple[float, ...] = ()

    @classmethod
    def restored(cls, dump: list[Any]) -> Self:
        rows, keyed, first, sample, sequence, content, times, span = dump
        pairs = tuple(map(tuple, sample))
        return cls(rows, keyed, tuple(first), pairs, sequence, content, times, tuple(span))

    @classmethod
    def pooled(cls, parts: Iterable[Self]) -> Self:
        """The sample of all their rows."""
        counts = Counter[int]()
        for part in parts:
            counts.update(dict(part.sample))
        return cls(sample=tuple(sorted(counts.items())[:_SAMPLE]))

    def dump(self) -> list[Any]:
        dump = [list(each) if isinstance(each, tuple) else each for each in vars(self).values()]
        dump[3] = list(map(list, self.sample))
        return dump

    def added(self, batch: LogBatch) -> Self:
        rows = self.rows + len(batch) + len(batch.rejected)
        if batch.wanted is not None:
            batch = batch[batch.wanted]
        if not len(batch):
            return replace(self, rows=rows)
        keys = _keys(batch)
        weights = np.arange(2 * self.keyed + 1, 2 * (self.keyed + len(keys)), 2, dtype=np.uint64)
        content = (self.content + int(_contents(batch, keys) @ weights)) % _WORD
        times, span = self.times, self.span
        if batch.times is not None and len(known := batch.times[~np.isnan(batch.times)]):
            times = (times + int(_mixed(known.view(np.uint64)).sum())) % _WORD
            ends = (*span, float(known.min()), float(known.max()))
            span = min(ends), max(ends)
        first = (*self.first, *keys[: _FIRST - len(self.first)].tolist())
        sequence = (self.sequence + int(keys @ weights)) % _WORD
        sample = self._sample_with(keys)
        return type(self)(
            rows, self.keyed + len(keys), first, sample, sequence, content, times, span
        )

    def resembles(self, other: Self) -> bool:
        """Whether most rows of either are among the other's, beyond what chance would give."""
        if self.first == other.first and len({*self.first}) >= max(_MOST * len(self.first), 3):
            return True
        limit = min(self._limit, other._limit)
        own, theirs = ({pair for pair in each.sample if pair[0] <= limit} for each in (self, other))
        shared = len(own & theirs)
        if any(count > 1 for _, count in own | theirs):  # the keys are few, so they often meet
            return shared >= max(_MOST * max(len(own), len(theirs)), _SAMPLE / 2)
        return shared >= max(_MOST * min(len(own), len(theirs)), _SAMPLE / 4)

    def may_be_begun_by(self, start: Self) -> bool:
        """Whether the `start` of another file repeats these rows' keys, as far as it goes."""
        if self.is_too_short_to_tell or not start.keyed:
            return False
        is_telling = len({*self.first}) >= _MOST * _FIRST
        return (is_telling and all(map(eq, self.first, start.first))) or self.resembles(start)

    @property
    def is_too_short_to_tell(self) -> bool:
        return self.keyed < _FIRST

    def has_the_times_of(self, other: Self) -> bool:
        return len({*self.span}) == 2 and self.times == other.times

    @property
    def known_keys(self) -> list[int]:
        return [*dict(self.sample), *self.first]

    @property
    def _limit(self) -> int:
        """The key up to which the sample is complete."""
        return self.sample[-1][0] if len(self.sample) == _SAMPLE else _WORD

    def _sample_with(self, keys: Hashes) -> tuple[tuple[int, int], ...]:
        if len(self.sample) == _SAMPLE:
            keys = keys[keys <= np.uint64(self._limit)]
        lowest, counts = (each[:_SAMPLE].tolist() for each in np.unique(keys, return_counts=True))
        new = type(self)(sample=tuple(zip(lowest, counts, strict=True)))
        return self.pooled([self, new]).sample


class Search:
    """Looks for the rows that were `counted` in some files, which it is shown batch by batch.

    Attributes
    ----------
    found
        The fingerprint of all that it was shown.
    start
        That of as many of the first rows as were counted.
    """

    def __init__(self, counted: Fingerprint) -> None:
        self.counted, self.found, self.start = counted, Fingerprint(), Fingerprint()
        self._sought = np.array(counted.known_keys, np.uint64)
        self._everywhere, self._at_start = Counter[int](), Counter[int]()

    def show(self, batch: LogBatch) -> None:
        if (wanted := self.counted.rows - self.start.rows) > 0:
            start = cut(batch, stop=wanted)
            self.start = self.start.added(start)
            self._at_start.update(self._matches(start))
        self.found = self.found.added(batch)
        self._everywhere.update(self._matches(batch))

    @property
    def is_unchanged(self) -> bool:
        """Whether the files start with just the rows that were counted."""
        return self.start == self.counted

    @property
    def holds_all(self) -> bool:
        """Whether the files have the same events, though some of their values may differ.

        They must have no fewer rows, and the earliest ones, which a sliding export drops.
        """
        counted, start = self.counted, self.start
        if self.found.keyed < counted.keyed:
            return False
        if start.sequence == counted.sequence or counted.has_the_times_of(start):
            return True
        return self._has_most() and any(self._everywhere[key] for key in counted.first)

    @property
    def holds_some(self) -> bool:
        """Whether the files repeat rows that were counted, so that they are no new log."""
        shorter = min(len(self.found.first), len(self.counted.first))
        starts_alike = shorter > 0 and self.found.first[:shorter] == self.counted.first[:shorter]
        return starts_alike or self._has_most() or self.found.resembles(self.counted)

    def _has_most(self) -> bool:
        sample = self.counted.sample
        counts = (self._everywhere, self._at_start)
        found = max(sum(each[key] == count for key, count in sample) for each in counts)
        return found >= max(int(_MOST * len(sample)), 2)

    def _matches(self, batch: LogBatch) -> list[int]:
        keys = _keys(batch if batch.wanted is None else batch[batch.wanted])
        found: list[int] = keys[np.isin(keys, self._sought)].tolist()
        return found


def cut(batch: LogBatch, start: int = 0, stop: int | None = None) -> LogBatch:
    """The rows of a batch from `start` to `stop`, counting both the good and the bad."""
    size = len(batch) + len(batch.rejected)
    if start <= 0 and (stop is None or stop >= size):
        return batch
    lines = np.concatenate([batch.lines, [row.line for row in batch.rejected]])
    kept = np.zeros(size, np.bool_)
    kept[np.argsort(lines, kind="stable")[max(start, 0) : stop]] = True
    rejected = [row for row, keep in zip(batch.rejected, kept[len(batch) :], strict=True) if keep]
    return replace(batch[kept[: len(batch)]], rejected=rejected)


def _keys(batch: LogBatch) -> Hashes:
    """They have 48 bits, to be short in JSON."""
    columns: list[Any] = [batch.ids]
    if batch.ids is None:
        columns = [batch.times, batch.scores, batch.predictions]
    if all(column is None for column in columns):
        columns = [batch.labels]
    return _hashed(columns, batch.classes, len(batch)) >> np.uint64(16)


def _contents(batch: LogBatch, keys: Hashes) -> Hashes:
    columns: list[Any] = [keys, batch.labelled, batch.labels, *batch.numbers.values()]
    columns += batch.segments.values()
    for coded in batch.spellings.values():  # a third value is refused only later
        columns.append(CodedText(coded.codes, [name and class_key(name) for name in coded.names]))
    if batch.ids is not None:
        columns += [batch.times, batch.scores, batch.predictions]
    if (other := batch.challenger) is not None:
        columns += [other.scores, other.predictions]
    return _hashed(columns, batch.classes, len(batch))


def _hashed(columns: Iterable[Any], classes: tuple[str, ...], size: int) -> Hashes:
    hashes = np.zeros(size, np.uint64)
    for column in columns:
        if column is not None and size:
            hashes = _mixed(hashes + _words(column, classes))
    return hashes


def _words(column: Any, classes: tuple[str, ...]) -> Hashes:
    """One number for each row of any kind of column. Classes go by name, not by place."""
    words: Hashes
    if isinstance(column, CodedText):
        words = _of_names(column.names)[column.codes]
    elif isinstance(column, pa.Array):
        words = _of_ids(column)
    elif isinstance(column, SparseScores):
        cells = _bits(column.values) * _of_names(classes).take(column.places, mode="wrap")
        words = np.diff(np.append(np.uint64(0), cells.cumsum())[column.starts])
    elif column.ndim == 2:
        words = _bits(np.nan_to_num(column)) @ np.resize(_of_names(classes), column.shape[1])
    else:
        words = _bits(column)
    return words


def _bits(values: NDArray[Any]) -> Hashes:
    if values.dtype.kind != "f":
        return values.astype(np.uint64, copy=False)
    bits = values.astype(np.float64, copy=False).view(np.uint64)
    return bits ^ (bits >> np.uint64(32))  # a short decimal may differ in its high bits alone


def _of_names(names: Iterable[str | None]) -> Hashes:
    return np.array([2 * crc32(ascii(name).encode()) + 1 for name in names], np.uint64)


def _of_ids(ids: pa.Array) -> Hashes:
    _, offsets, text = ids.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(ids) + 1, 4 * ids.offset)
    starts, sizes = bounds[:-1] - bounds[0], np.diff(bounds)
    padded = b"".join([memoryview(text or b"")[bounds[0] : bounds[-1]], bytes(8)])
    at_each_byte = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    masks = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
    hashes: Hashes = sizes.astype(np.uint64)
    for place in range(0, min(int(sizes.max()), _LONGEST_ID + 8), 8):
        offset = np.minimum(sizes, place)
        if place == _LONGEST_ID:
            offset = np.maximum(offset, sizes - 8)
        word = at_each_byte[starts + offset] & masks[np.minimum(sizes - offset, 8)]
        # Past an id's end this adds nothing, so its hash does not depend on the longest one.
        hashes += _mixed(word) * np.uint64(2 * place + 1)
    return hashes


def _mixed(words: Hashes) -> Hashes:
    """Spread each bit over the others. Zero stays zero."""
    mixed = words * _ODD
    mixed ^= mixed >> np.uint64(32)
    mixed *= _ODD
    mixed ^= mixed >> np.uint64(29)
    return mixed
