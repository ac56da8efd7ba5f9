"""Hand out the parts of the logs, and put together what one process would have found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streameval.errors import InputError, StreamEvalError, option
from streameval.logs import LogReader
from streameval.logs.sources.files import LogSource
from streameval.pipeline.board import Board
from streameval.pipeline.periods import RowPeriods
from streameval.pipeline.spec import Input
from streameval.replay.cluster.reading import Cluster, opening_of
from streameval.replay.cluster.shuffle import DaskShuffle
from streameval.replay.cluster.tasks import Assignment
from streameval.replay.join.shuffle import join_logs
from streameval.replay.reading import Logs
from streameval.replay.spec import ReplayOptions, ReplaySpec, keeper_of

PART_BYTES = 16 << 20, 128 << 20


def check(spec: ReplaySpec, sources: Sequence[LogSource]) -> None:
    """Refuse a replay that cannot be split, before anything is read or written."""
    if obstacle := _obstacle(spec, sources):
        name = "workers" if spec.options.scheduler is None else "scheduler"
        raise InputError(f"{option(name)} cannot split {obstacle}")
    try:
        import distributed  # noqa: F401
    except ImportError:
        raise StreamEvalError(
            f"{option('workers')} and {option('scheduler')} need Dask: "
            "pip install 'streameval[dask]'"
        ) from None


def board_of(
    spec: ReplaySpec, logs: Logs, inputs: Mapping[Input, Sequence[LogSource]]
) -> tuple[Board, int | None]:
    """The board, and the time by which waits end. `logs` end as if they had read the inputs."""
    from streameval.replay.cluster.connection import connect

    light, options = _for_workers(spec), spec.options
    if spec.counting.holds_ids:
        with connect(options.workers, options.scheduler) as dask:
            shuffle = DaskShuffle(light, Cluster(dask, logs, PART_BYTES))
            board, now = join_logs(spec, logs, inputs, shuffle)
    else:
        reader = logs.reader(sources := inputs["predictions"], spec.reading)
        opening, now = opening_of(logs, reader, sources).reader, None
        assignment = Assignment(light, spec.task.make(opening.classes))
        with connect(options.workers, options.scheduler) as dask:
            board = _scored(Cluster(dask, logs, PART_BYTES), assignment, reader, opening, sources)
    board.spec = spec.counting
    return board, now


def _for_workers(spec: ReplaySpec) -> ReplaySpec:
    """Without what is large or cannot be sent. For a reference, they only keep the scores."""
    keeps_scores = spec.counting.reference is not None
    counting = replace(spec.counting, reference=None, keeps_scores=keeps_scores)
    return replace(spec, counting=counting, options=ReplayOptions(logs=None))


def _obstacle(spec: ReplaySpec, sources: Sequence[LogSource]) -> str | None:
    if keeper_of(spec.counting).depends_on_order:
        window = spec.counting.total_window
        return f"{window}, which depends on the order of the rows; use a window by time"
    if isinstance(spec.counting.periods, RowPeriods):
        return "periods of rows, which depend on the order of the rows; use periods by time"
    for source in sources:
        if source.frame is not None:
            return "a data frame, which only this process holds; write it as Parquet"
        if source.size is None:
            return f"{source.name}, which can be read only once and in order; save it as a file"
    return None


def _scored(
    cluster: Cluster,
    assignment: Assignment,
    reader: LogReader,
    opening: LogReader,
    sources: Sequence[LogSource],
) -> Board:
    parts = cluster.parts(reader, sources)

    def submit(like: LogReader) -> tuple[list[Any], Any]:
        """Futures of the accounts, and of the merged board."""
        halves = [
            cluster.halves(cluster.dask.submit_on_file(assignment.score, part, like, priority=-at))
            for at, part in enumerate(parts)
        ]
        return [each for each, _ in halves], cluster.merged(assignment, (b for _, b in halves))

    futures, root = submit(opening)
    spellings = [alike for _, alike in cluster.accounts(reader, parts, futures)]
    if not all(spellings):  # only now is it known how each class was first spelled
        root = submit(reader.continued(sources[0]))[1]
    return cluster.board(root)
