"""Put a stream of events on a board, in pools that are large enough to be cheap."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from streameval.pipeline.board import Board
from streameval.pipeline.events import Changes, Events, concatenated

# Each visit to a cell has a fixed cost, but a pool is held about three times over.
_ROWS_PER_CELL = 1 << 12
_SLICE, _LEAST_POOL, MAX_POOL = 1 << 15, 1 << 18, 1 << 21  # scores


def count(board: Board, stream: Iterable[Events]) -> None:
    """One pool is counted while the next is read."""
    with ThreadPoolExecutor(1, "streameval-count") as counter:
        counted = counter.submit(lambda: None)
        try:
            for events in _pooled(board, stream):
                counted.result()
                counted = counter.submit(copy_context().run, board.apply, Changes(events))
                del events  # or three pools would be held at once
        finally:
            counted.result()  # a fault in earlier rows comes before one in reading


def in_slices(events: Events) -> Iterator[Events]:
    step = 1 + min(_SLICE, MAX_POOL) // events.width
    return (events[start : start + step] for start in range(0, len(events), step))


def _pooled(board: Board, stream: Iterable[Events]) -> Iterator[Events]:
    pool: list[Events] = []
    held = 0
    for events in stream:
        pool.append(events)
        held += len(events) * events.width
        enough = max(board.busy_cells * _ROWS_PER_CELL * events.width, _LEAST_POOL)
        if held >= min(enough, MAX_POOL):
            yield concatenated(pool)
            held = 0
    yield concatenated(pool)
