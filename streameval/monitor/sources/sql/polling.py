"""Poll a database on a thread, so that a slow or silent one holds up nothing else."""

from collections.abc import Generator
from functools import partial

from streameval.logs.sources.dialects import RowChunk
from streameval.logs.sources.queries import Query
from streameval.threads import ReadAhead

_CHUNKS_AHEAD = 2


class Poll:
    """One pass over the `chunks` of a query."""

    def __init__(self, query: Query, chunks: Generator[RowChunk]) -> None:
        self._query, self._chunks = query, chunks
        self._fetch = partial(next, chunks, None)
        self._fetches = ReadAhead[RowChunk | None]("sql")
        self.has_ended = False
        for _ in range(_CHUNKS_AHEAD):
            self._fetches.start(self._fetch)

    def next(self, patience: float) -> RowChunk | None:
        """None if no chunk came within so many seconds. It raises what the query raised."""
        if not self._fetches.is_ready(patience):
            return None
        chunk = None
        try:
            chunk = self._fetches.take()
        finally:
            self.has_ended = chunk is None
            if self.has_ended:
                self._fetches.close()
            else:
                self._fetches.start(self._fetch)
        return chunk

    def cancel(self) -> None:
        """Close the query on the poll's thread, once that has had its answer."""
        self._fetches.cancel()
        self._fetches.start(self._chunks.close)
        self._fetches.start(self._query.close)
        self._fetches.close()
