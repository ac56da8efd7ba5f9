"""Carry on from the position of an earlier release, which kept hashes from a floor on only."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.logs.sources.dialects import RowChunk
from streameval.monitor.sources.sql.cursor import NULL_PLACE
from streameval.monitor.sources.sql.hashes import Tagger
from streameval.monitor.store.ledger import Ledger


class EarlierPosition:
    """Tells the rows that had counted, in one pass.

    MySQL's TIMESTAMP was then read in the server's zone. `offsets` are that zone's, in
    microseconds: first at the floor, and then in other seasons.
    """

    def __init__(
        self, dump: Any, ledger: Ledger, names: Sequence[str], offsets: Sequence[int]
    ) -> None:
        self._ledger, self._cursor, self._offsets = ledger, dump["cursor"], offsets
        schemes = [dump["columns"], *(columns for _, columns in dump["former"])]
        usable = [columns for columns in schemes if {*columns} <= {*names}]
        self._taggers = [
            (Tagger([self._cursor, *columns], offset), offset)
            for columns in usable
            for offset in dict.fromkeys(offsets)
        ]
        self._end = NULL_PLACE  # all rows before it have counted
        if dump["floor"]:
            self._end = dump["floor"][2] + (not dump["is_inclusive"])
        if usable != schemes:
            self._end = max([self._end, *(mark[2] + 1 for mark in dump["marks"])])

    def counted(self, chunk: RowChunk, places: Ints) -> Bools:
        """These rows all have a cursor. Those without one were never read."""
        has_zone = bool(getattr(chunk.rows[0][chunk.names.index(self._cursor)], "tzinfo", None))
        is_counted = places + has_zone * self._offsets[0] < self._end
        if not is_counted.all():
            for tagger, offset in self._taggers:
                tags = tagger.tags(chunk, places).tolist()
                keys = list(zip((places + has_zone * offset).tolist(), tags, strict=True))
                is_counted |= np.fromiter(map(self._ledger.known(keys).__contains__, keys), bool)
        return is_counted


def floor_time(dump: Any) -> str | None:
    """Return the floor of such a position as text, if it is a time."""
    kind, text, *_ = dump["floor"] or (None, None)
    return str(text) if kind == "datetime" else None
