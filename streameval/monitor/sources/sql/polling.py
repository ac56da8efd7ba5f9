"""Poll a database on a thread, so that a slow or silent one holds up nothing else."""

import math
import time
from collections.abc import Generator
from functools import partial

from streameval.logs.sources.dialects import CHUNK, RowChunk
from streameval.logs.sources.queries import Query
from streameval.threads import ReadAhead

_CHUNKS_AHEAD = 2
_REST = 4  # after a pass, it waits this many times as long as the old rows took
_LONGEST_REST = 60.0
_RETRY = 5.0
_POLLS_PER_CHECK = 10
_CHECK_REST, _SHORT_CHECK_REST = 50, 10  # times as long as a check took


class RowFetch:
    """One run through the `chunks` of a query. The last chunk, and no other, is short of full."""

    def __init__(self, query: Query, chunks: Generator[RowChunk]) -> None:
        self._query, self._chunks = query, chunks
        self._fetch = partial(next, chunks, None)
        self._fetches = ReadAhead[RowChunk | None]("sql")
        self._names: list[str] = []
        for _ in range(_CHUNKS_AHEAD):
            self._fetches.start(self._fetch)

    def next(self, patience: float) -> RowChunk | None:
        """None if no chunk came within so many seconds. It raises what the query raised."""
        if not self._fetches.is_ready(patience):
            return None
        try:
            chunk = self._fetches.take() or RowChunk(self._names, [])
        except BaseException:
            self._fetches.close()
            raise
        self._names = chunk.names
        if len(chunk.rows) == CHUNK:
            self._fetches.start(self._fetch)
        else:
            self._fetches.close()  # the fetch that is ahead ends the query
        return chunk

    def cancel(self) -> None:
        """Close the query on its thread, once that has had its answer."""
        self._fetches.cancel()
        self._fetches.start(self._chunks.close)
        self._fetches.start(self._query.close)
        self._fetches.close()


class Schedule:
    """When the next pass is due, and whether it is a check. Times are monotonic seconds.

    A check takes a poll's turn, so it adds no query.
    """

    SMALL = CHUNK  # a result of fewer rows is checked on every pass

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._next_pass = self._next_check = self._earliest_check = 0.0
        self._polls_left = 0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_pass

    @property
    def is_check_due(self) -> bool:
        return self._polls_left <= 0 and time.monotonic() >= self._next_check

    def rest(self, wasted: float = 0) -> None:
        """Wait for the next pass, and longer if this one spent many seconds on old rows."""
        self._polls_left -= 1
        rest = min(_REST * wasted, _LONGEST_REST)
        self._next_pass = time.monotonic() + max(rest, self._interval)

    def retry(self, *, is_billed: bool) -> None:
        """Wait after a failure. A server that was not reached can be tried again soon."""
        self._next_pass = time.monotonic() + min(self._interval, math.inf if is_billed else _RETRY)

    def checked(self, seconds: float, rows: int, *, soon: bool) -> None:
        """Plan the next check."""
        self.check_next()
        if rows >= self.SMALL:
            now, self._polls_left = time.monotonic(), _POLLS_PER_CHECK
            self._next_check = self._earliest_check = now + _SHORT_CHECK_REST * seconds
            if not soon:
                self._next_check = now + _CHECK_REST * seconds

    def check_next(self) -> None:
        self._polls_left, self._next_check = 0, 0.0

    def wait_for_check(self) -> None:
        """Make no more polls until a check, which comes as soon as the last one's rest allows."""
        self.check_next()
        self._next_pass = max(time.monotonic() + self._interval, self._earliest_check)
