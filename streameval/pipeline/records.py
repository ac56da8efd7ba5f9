"""Columns as records of one size, which is how events are stored.

A record has room for a fixed number of sparse scores. An event with more goes on in further
records, which repeat its other fields. So the order stays, and a wide event widens no other.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse
from streameval.accumulators.bins import Ints
from streameval.accumulators.sparse import ScoreRows, SparseScores

EventRecords = NDArray[np.void]

_CONTINUES = "continues"  # marks the further records; a field only where there are some
_ENTRY = np.dtype([("place", "<i2"), ("score", "<f8")])
_NO_PLACE = -2  # of an entry that only fills its record up


def records_of(columns: Mapping[str, ScoreRows], size: int) -> EventRecords:
    """Of `size` events. With one sparse column, at most about twice as many records."""
    fields = {name: c for name, c in columns.items() if isinstance(c, np.ndarray)}
    ragged = {name: c for name, c in columns.items() if isinstance(c, SparseScores)}
    if ragged:
        rooms = {name: _room(scores) for name, scores in ragged.items()}
        spans = np.max([-(-ragged[name].counts // room) for name, room in rooms.items()], 0)
        starts = sparse.starts_of(spans := spans.clip(1))
        if starts[-1] > size:
            size = int(starts[-1])
            fields = {name: column.repeat(spans, 0) for name, column in fields.items()}
            fields[_CONTINUES] = np.arange(size) != starts[:-1].repeat(spans)
        fields |= {name: _padded(ragged[name], starts, room) for name, room in rooms.items()}
    layout = [(name, c.dtype.newbyteorder("<"), c.shape[1:]) for name, c in fields.items()]
    records = np.empty(size, layout)
    for name, column in fields.items():
        records[name] = column
    return records


def columns_of(records: EventRecords) -> tuple[dict[str, Any], int]:
    """What `records_of` was given."""
    starts, columns = event_starts(records), dict[str, ScoreRows]()
    for name in records.dtype.names or ():
        if (field := records[name]).dtype.names:
            given = field["place"] != _NO_PLACE
            edges = sparse.starts_of(given.sum(1))
            edges = edges if starts is None else edges[starts]
            columns[name] = SparseScores(edges, field["place"][given], field["score"][given])
        elif name != _CONTINUES:
            columns[name] = field.copy() if starts is None else field[starts[:-1]]
    return columns, len(records) if starts is None else len(starts) - 1


def event_starts(records: EventRecords) -> Ints | None:
    """Where each event starts, and where the last ends. None says that each has one record."""
    if _CONTINUES not in (records.dtype.names or ()):
        return None
    return np.flatnonzero(np.append(~records[_CONTINUES], True))


def _room(scores: SparseScores) -> int:
    """For the widest row if that wastes little, and otherwise for the mean one."""
    widest = int(scores.counts.max(initial=1))
    if sparse.is_wasteful(scores.size, widest * len(scores)):
        return max(round(scores.size / len(scores)), 1)
    return widest


def _padded(scores: SparseScores, starts: Ints, room: int) -> EventRecords:
    entries = np.zeros(starts[-1] * room, _ENTRY)
    is_full = len(entries) == scores.size
    filled = slice(None) if is_full else sparse.ranges(starts[:-1] * room, scores.counts)
    entries["place"] = _NO_PLACE
    entries["place"][filled], entries["score"][filled] = scores.places, scores.values
    return entries.reshape(-1, room)
