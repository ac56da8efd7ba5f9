"""Put a stream of events on a board, in pools that are large enough to be cheap."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from streameval.pipeline.board import Board
from streameval.pipeline.events import Changes, Events, concatenated

# An update costs about as much for a few rows as for a sketch's worth. These count scores.
POOL_PER_CELL, MAX_POOL = 1 << 15, 1 << 21
_FEWEST_CELLS = 8  # more may come, and even a lone sketch is quicker with so many rows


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
    step = 1 + min(POOL_PER_CELL, MAX_POOL) // _width(events)
    return (events[start : start + step] for start in range(0, len(events), step))


def _pooled(board: Board, stream: Iterable[Events]) -> Iterator[Events]:
    pool: list[Events] = []
    held = 0
    for events in stream:
        pool.append(events)
        held += len(events) * _width(events)
        if held >= min(max(board.size, _FEWEST_CELLS) * POOL_PER_CELL, MAX_POOL):
            yield concatenated(pool)
            held = 0
    yield concatenated(pool)


def _width(events: Events) -> int:
    return 1 if events.scores is None else int(events.scores.shape[1])
