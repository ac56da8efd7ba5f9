"""Spill a log in runs, from each of which the ids in any range of buckets can be read alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import NO_TIME
from streameval.evaluators.latest_times import LatestTimes
from streameval.logs.values import arrays
from streameval.pipeline.events import Events, concatenated
from streameval.pipeline.join.repeats import fingerprints
from streameval.pipeline.records import event_starts
from streameval.pipeline.spec import Input
from streameval.replay.join.spill import Spill, Spilled, gathered
from streameval.threads import run_in_order

_BUCKET_BITS = 10
BUCKETS = 1 << _BUCKET_BITS
RUN_BYTES = 12 << 20

_BYTES_PER_ID = 24  # besides its text, while it is sorted or matched
_MIX = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


class RunKeys(NamedTuple):
    """What a match needs of some consecutive rows. It is sorted by bucket, and then as in the log.

    Attributes
    ----------
    records
        Of `Events`, whose `ids` are the lengths of those in the `text`.
    starts
        Where each bucket starts in the records and in the text, and where the last ends.
    latest
        The last date of a label in the run, whatever its bucket.
    """

    records: Spilled
    text: Spilled
    starts: NDArray[np.int32]
    latest: int

    def cut(self, first: int, stop: int) -> "RunKeys":
        """Those in these of its buckets."""
        starts = self.starts[first : stop + 1]
        (row, byte), (last_row, last_byte) = (starts[[0, -1]] - self.starts[0]).tolist()
        records, text = self.records.cut(row, last_row), self.text.cut(byte, last_byte)
        return RunKeys(records, text, starts, self.latest)


class SpilledRun(NamedTuple):
    """Only predictions have `events`: in the log's order, with their rows in the keys as `ids`."""

    keys: RunKeys
    events: Spilled | None


@dataclass
class SpillSummary:
    """Of some runs: each bucket's records, the bytes that matching it takes, and any times."""

    rows: Ints = field(default_factory=lambda: np.zeros(BUCKETS, np.int64))
    sizes: Ints = field(default_factory=lambda: np.zeros(BUCKETS, np.int64))
    times: LatestTimes = field(default_factory=LatestTimes)

    def absorb(self, other: Self) -> None:
        self.rows += other.rows
        self.sizes += other.sizes
        self.times.absorb(other.times, None)

    def now(self, span: int | None) -> int | None:
        """As if all the times had come at once, so that it does not depend on the runs."""
        times = LatestTimes()
        times.absorb(replace(self.times, reached=None), span)
        return times.reached


def spilled(
    stream: Iterable[tuple[Events, pa.Array | None]], role: Input, spill: Spill, *, timed: bool
) -> tuple[list[SpilledRun], SpillSummary]:
    """One run is written while the next is read. If waits end, ids are matched `timed`."""
    summary = SpillSummary()

    def write(parts: list[Events], ids: list[pa.Array]) -> SpilledRun:
        events = concatenated(parts)
        if role != "challenger":
            summary.times.add(events.dates, None)
        run = _run(events, ids, role, spill, timed)
        rows, text = np.diff(run.keys.starts, axis=0).T.astype(np.int64)
        summary.rows += rows
        summary.sizes += rows * (run.keys.records.dtype.itemsize + _BYTES_PER_ID) + text
        return run

    jobs = (partial(write, parts, ids) for parts, ids in _pooled(stream))
    return list(run_in_order("spill", jobs)), summary


def events_in(pieces: Iterable[Spilled]) -> Events:
    """Records end to end. A column may come, go or widen from one piece to the next."""
    alike = groupby((piece for piece in pieces if piece.size), lambda piece: piece.dtype)
    return concatenated([Events.of_records(gathered(list(group))) for _, group in alike])


def numbered_keys(logs: Sequence[Sequence[RunKeys]]) -> list[Events]:
    """The events of each log, with a number from 0 for each id that is the same in all."""
    sides = [events_in(keys.records for keys in log) for log in logs]
    if not (lengths := [side.ids for side in sides if side.ids is not None]):
        return sides
    text = gathered([keys.text for log in logs for keys in log])
    offsets = np.cumsum(np.concatenate([[0], *lengths]), dtype=np.int64)
    if len(lengths) == 1 and _are_distinct(text, offsets):
        numbers = np.arange(len(offsets) - 1, dtype=np.int32)
    else:
        numbers = _numbered(text, offsets)
    parts = np.split(numbers, np.cumsum([len(side) for side in sides])[:-1])
    return [replace(side, ids=part) for side, part in zip(sides, parts, strict=True)]


def buckets_of(ids: pa.Array) -> NDArray[np.uint16]:
    hashes = _hashes(*arrays.buffers_of(ids))
    hashes >>= np.uint64(64 - _BUCKET_BITS)
    return np.asarray(hashes, np.uint16)


def _hashes(offsets: NDArray[np.integer], text: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """A hash of each text, eight bytes at a time. It is the same on every machine."""
    padded = np.concatenate([text, np.zeros(8, np.uint8)])
    words = np.ndarray(len(text) + 1, "<u8", padded, strides=(1,))
    starts, ends = offsets[:-1].astype(np.intp), offsets[1:]
    hashes: NDArray[np.uint64] = words[starts] & _MASKS.take(ends - starts, mode="clip")
    hashes *= _MIX
    longer = np.flatnonzero((starts := starts + 8) < ends)
    while len(longer):
        rows = slice(None) if len(longer) == len(hashes) else longer
        at, mixed = starts[rows], hashes[rows]
        mixed ^= mixed >> np.uint64(29)
        mixed += words[at] & _MASKS.take(left := ends[rows] - at, mode="clip")
        hashes[rows] = mixed * _MIX
        starts[rows] += 8
        longer = longer[left > 8]
    return hashes


def _are_distinct(text: NDArray[np.uint8], offsets: Ints) -> bool:
    """A quick test that may miss. In a single log most ids are, and then need no numbering."""
    hashes = np.sort(_hashes(offsets, text))
    return bool((hashes[1:] != hashes[:-1]).all())


def _numbered(text: NDArray[np.uint8], offsets: Ints) -> NDArray[np.int32]:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    ids = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    return arrays.to_numpy(ids.dictionary_encode().indices, np.int32, 0)


def _pooled(
    stream: Iterable[tuple[Events, pa.Array | None]],
) -> Iterator[tuple[list[Events], list[pa.Array]]]:
    parts: list[Events] = []
    ids: list[pa.Array] = []
    held = 0
    for events, theirs in stream:
        if theirs is None or not len(events):
            continue
        parts.append(events)
        ids.append(theirs)
        held += sum(column.nbytes for column in events.columns().values())
        held += theirs.nbytes + len(events) * _BYTES_PER_ID
        if held >= RUN_BYTES:
            yield parts, ids
            parts, ids, held = [], [], 0
    if parts:
        yield parts, ids


def _run(
    events: Events, chunks: list[pa.Array], role: Input, spill: Spill, timed: bool
) -> SpilledRun:
    buckets = np.concatenate(list(map(buckets_of, chunks)))
    order = np.argsort(buckets, kind="stable")
    offsets, text = arrays.buffers_of(arrays.take(pa.concat_arrays(chunks), order))
    chunks.clear()
    rows = np.append(0, np.bincount(buckets, minlength=BUCKETS).cumsum())
    keys, rest, latest = events, None, NO_TIME
    if role == "predictions":
        times = events.times if timed else None
        keys = Events(len(events), times=times, labels=events.labels, filtered=events.filtered)
        keys = replace(keys, places=fingerprints(events).view(np.int32))
        places = np.empty(len(events), np.int32)
        places[order] = np.arange(len(events), dtype=np.int32)
        rest = spill.put(replace(events, ids=places, labels=None, filtered=None).records())
    elif role == "labels" and events.label_times is not None:
        shown = np.maximum.accumulate(np.where(events.labelled, events.label_times, NO_TIME))
        latest = int(shown[-1])
        if (events.label_times == NO_TIME).any():
            keys = replace(events, places=shown)
    lengths = np.diff(offsets)
    keys = replace(keys[order], ids=lengths.astype(np.min_scalar_type(lengths.max())))
    firsts = event_starts(records := keys.records())
    starts = np.column_stack([rows if firsts is None else firsts[rows], offsets[rows]])
    return SpilledRun(
        RunKeys(spill.put(records), spill.put(text), starts.astype(np.int32), latest), rest
    )
