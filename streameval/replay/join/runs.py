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
from streameval.replay.join.numbering import BUCKETS, marks_and_buckets, numbered
from streameval.replay.join.spill import Spill, Spilled, gathered
from streameval.threads import run_in_order

RUN_BYTES = 12 << 20

_BYTES_PER_ID = 24  # besides its text, while it is sorted or matched


class RunKeys(NamedTuple):
    """What a match needs of some consecutive rows. It is sorted by bucket, and then as in the log.

    Attributes
    ----------
    records
        Of `Events`, whose `ids` are the marks of those in the `text`.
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
    if not (marks := [side.ids for side in sides if side.ids is not None]):
        return sides
    text = gathered([keys.text for log in logs for keys in log])
    numbers = numbered(text, np.concatenate(marks))
    parts = np.split(numbers, np.cumsum([len(side) for side in sides])[:-1])
    return [replace(side, ids=part) for side, part in zip(sides, parts, strict=True)]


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
    marks, buckets = map(np.concatenate, zip(*map(marks_and_buckets, chunks), strict=True))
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
    keys = replace(keys, ids=marks)[order]
    firsts = event_starts(records := keys.records())
    starts = np.column_stack([rows if firsts is None else firsts[rows], offsets[rows]])
    return SpilledRun(
        RunKeys(spill.put(records), spill.put(text), starts.astype(np.int32), latest), rest
    )
