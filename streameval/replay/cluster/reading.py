"""Have the parts of a log read on workers, and account for them as one process would."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from operator import getitem
from typing import TYPE_CHECKING, Any, NamedTuple

from streameval.errors import InputError
from streameval.logs import LogBatch, LogReader
from streameval.logs.parts import split
from streameval.logs.sources.files import LogSource
from streameval.pipeline.board import Board
from streameval.replay.cluster.tasks import Account, Assignment
from streameval.replay.reading import Logs

if TYPE_CHECKING:
    from streameval.replay.cluster.connection import DaskConnection

_BRANCHES = 4
_PARTS_PER_THREAD = 2


class Opening(NamedTuple):
    """A log's first batch, if any, and a reader with the columns and classes that it settles."""

    batches: list[LogBatch]
    reader: LogReader


def opening_of(logs: Logs, reader: LogReader, sources: Sequence[LogSource]) -> Opening:
    ahead = LogReader(sources, reader.settings, vocabulary=deepcopy(logs.intake.vocabulary))
    with closing(ahead.batches()) as batches:
        if (first := next(batches, None)) is None:
            ahead.review()
    return Opening([] if first is None else [first], ahead.continued(sources[0]))


class Cluster:
    """The workers of a run, which are given its logs in parts of `part_bytes`: least and most."""

    def __init__(self, dask: "DaskConnection", logs: Logs, part_bytes: tuple[int, int]) -> None:
        self.dask, self.logs, self._part_bytes = dask, logs, part_bytes
        self._bytes_done = 0

    def parts(self, reader: LogReader, sources: Sequence[LogSource]) -> list[LogSource]:
        """Each costs a start and a merge, so they are as large as keeps every worker busy."""
        (least, most), total = self._part_bytes, reader.bytes_total or 0
        threads = self.dask.threads() or total or 1  # workers that start on demand want many parts
        count = threads * max(_PARTS_PER_THREAD, -(-total // (threads * most)))
        size = max(-(-total // count), least)
        anchored = [source.anchored() for source in sources]
        return list(split(anchored, reader.settings, size, self.dask.start))

    def halves(self, future: Any) -> tuple[Any, Any]:
        """Of a task's result: the account, which comes here, and what stays on the workers."""
        return self.dask.submit(getitem, future, 0), self.dask.submit(getitem, future, 1)

    def accounts(
        self, reader: LogReader, parts: Sequence[LogSource], futures: list[Any]
    ) -> Iterator[tuple[Account, bool]]:
        """Each with whether its classes were spelled as before. It lets go of the futures."""
        logs, size = self.logs, reader.bytes_total or 0
        futures.reverse()
        for done, part in enumerate(parts, 1):
            account: Account = self.dask.result(futures.pop())
            spelled_alike = reader.absorb(account.reader)
            logs.skip(account.rejected)
            logs.tell_progress(self._bytes_done + size * done // len(parts))
            if account.fault:
                raise account.fault
            if not logs.horizon.is_followed_by(account.logs.horizon):
                raise InputError(
                    f"{part.name} has rows dated in the future, unlike the logs before; "
                    "replay in one process, which tells or skips each"
                )
            logs.absorb(account.logs)
            yield account, spelled_alike
        self._bytes_done += size
        reader.review()

    def merged(self, assignment: Assignment, boards: Iterable[Any]) -> Any:
        """A future. No other is kept, so the workers drop each board once it is merged."""
        level = list(boards)
        while len(level) > 1:
            groups = (level[at : at + _BRANCHES] for at in range(0, len(level), _BRANCHES))
            level = [self.dask.submit(assignment.merge, *group) for group in groups]
        return level[0]

    def board(self, future: Any) -> Board:
        board: Board | InputError = self.dask.result(future)
        if isinstance(board, InputError):
            raise board
        return board
