"""The hashes by which a row is known again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Literal, Self

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.logs import LogSettings
from streameval.logs.formats.tables import TableLayout
from streameval.logs.sources.dialects import RowChunk
from streameval.logs.values.columns import folded
from streameval.monitor.sources.sql.cursor import place_of

KeyKind = Literal["option", "column", "values"]
"""What a key is made of: the ids of `--id`, a column named ``id``, or a row's other values."""


@dataclass(frozen=True)
class HashedColumns:
    """The columns of each hash.

    Attributes
    ----------
    read
        All that are read. With the cursor they make a row's *tag*.
    key
        Those that an updated row is likely to keep.
    prediction
        Those in which a change is more than a new label.
    hides_updates
        Whether an update may move a row's cursor, with nothing to keep it from counting again.
    """

    read: list[str]
    labels: list[str]
    key: list[str]
    prediction: list[str]
    key_kind: KeyKind
    hides_updates: bool

    @classmethod
    def of(cls, layout: TableLayout, names: list[str], cursor: str, settings: LogSettings) -> Self:
        read, labels = sorted(layout.stored_names()), layout.stored_names("label")
        times, prediction = [], []
        if settings.holds != "labels":
            times = layout.stored_names("time")
            others = {column.role for column in layout.columns} - {"label"}
            prediction = sorted(layout.stored_names(*others))
        kind: KeyKind = "option"
        ids = [] if settings.in_order else layout.stored_names("id")
        if not ids:
            kind, ids = "column", [name for name in names if folded(name) == "id"][:1]
        if not ids:
            values = [name for name in read if name not in (cursor, *labels)]
            return cls(read, labels, values, prediction, "values", hides_updates=True)
        hides_updates = kind == "column" and cursor not in ids
        if cursor not in ids:  # an id may be used again for a later prediction
            ids += [name for name in times if name != cursor]
        return cls(read, labels, ids, prediction, kind, hides_updates)

    def prediction_among(self, read: list[str]) -> list[str]:
        """The columns of the prediction, when these were all that were read."""
        if not self.prediction:
            return []
        return [name for name in read if name in self.prediction or name not in self.labels]


class Tagger:
    """Makes the tags of one pass. Equal rows each count, so the n-th of them has their hash + n."""

    def __init__(self, columns: Sequence[str], offset: int = 0) -> None:
        self.columns, self._offset = columns, offset
        self._last_place: int | None = None
        self._alike = np.empty(0, np.int64)  # the sorted hashes of the rows at that place

    def tags(self, chunk: RowChunk, places: Ints) -> Ints:
        hashes = hashes_of(chunk, self.columns, self._offset)
        order = np.argsort(hashes, kind="stable")
        ranked, before = hashes[order], np.empty(len(hashes), np.int64)
        earlier = self._alike.searchsorted(ranked, "right") - self._alike.searchsorted(ranked)
        before[order] = np.arange(len(ranked)) - ranked.searchsorted(ranked) + earlier
        at_end = ranked[places[order] == places[-1]]
        if self._last_place == places[-1]:
            at_end = np.insert(self._alike, self._alike.searchsorted(at_end), at_end)
        self._alike, self._last_place = at_end, places[-1]
        return hashes + before


def hashes_of(chunk: RowChunk, names: Sequence[str], offset: int = 0) -> Ints:
    """Hash these columns of each row. `offset` microseconds are added to times that have a zone."""
    if not names:
        return np.zeros(len(chunk.rows), np.int64)
    places = map(chunk.names.index, names)
    columns = (_stable([row[at] for row in chunk.rows], offset) for at in places)
    texts = map(ascii, map(list, zip(*columns, strict=True)))
    digests = b"".join([blake2b(text.encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, ">i8").astype(np.int64)


def have_values(chunk: RowChunk, names: Sequence[str]) -> Bools:
    """Tell for each row whether any of these columns has a value."""
    found = np.zeros(len(chunk.rows), np.bool_)
    for at in map(chunk.names.index, names):
        found |= np.array([row[at] is not None and row[at] != "" for row in chunk.rows], np.bool_)
    return found


def _stable(values: list[object], offset: int) -> list[object]:
    """Make values depend on neither the session's time zone nor the address of a buffer."""
    if not {datetime, memoryview}.isdisjoint(map(type, values)):
        for at, value in enumerate(values):
            if type(value) is datetime:
                values[at] = place_of(value) + (offset if value.tzinfo else 0)
            elif type(value) is memoryview:
                values[at] = bytes(value)
    return values
