"""Put a stream of events on a board, in pools that are large enough to be cheap."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from streameval.pipeline.board import Board
from streameval.pipeline.events import Changes, Events, concatenated
from streameval.threads import run_in_order

# Each visit to a cell has a fixed cost, but a pool is held about three times over.
_ROWS_PER_CELL = 1 << 12
_SLICE, _LEAST_POOL, MAX_POOL = 1 << 15, 1 << 18, 1 << 21  # scores


def count(board: Board, stream: Iterable[Events]) -> None:
    """One pool is counted while the next is read."""

    def job_for(events: Events) -> Callable[[], object]:
        return partial(board.apply, Changes(events))

    # With a loop in place of `map`, its variable would keep a third pool in memory.
    for _ in run_in_order("count", map(job_for, _pooled(board, stream))):
        pass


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
        most = MAX_POOL
        if events.times is not None and not board.spec.periods:
            most //= 2  # times double a pool's size, and only periods need so many rows
        if held >= min(enough, most):
            yield concatenated(pool)
            held = 0
    yield concatenated(pool)
