"""Keep the new rows of a pass back until it is known whether they may count."""

import pickle
from collections import deque
from tempfile import SpooledTemporaryFile

from streameval.logs import LogBatch
from streameval.monitor.sources.sql.counted import RowEntries

_IN_MEMORY = 1 << 23  # bytes


class HeldRows:
    """A queue of batches, of which all are added before the first is taken."""

    def __init__(self) -> None:
        self._spool = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - `close` closes it
        self._queue = deque[tuple[int, RowEntries]]()  # each with its batch's offset
        self.rows = 0

    def add(self, batch: LogBatch, entries: RowEntries) -> None:
        self._queue.append((self._spool.tell(), entries))
        pickle.dump(batch, self._spool, pickle.HIGHEST_PROTOCOL)
        self.rows += len(entries)

    def take(self) -> tuple[LogBatch, RowEntries]:
        offset, entries = self._queue.popleft()
        self._spool.seek(offset)
        self.rows -= len(entries)
        return pickle.load(self._spool), entries

    def close(self) -> None:
        self._spool.close()
