"""Pool the segments that a lowered cap leaves no room for."""

from dataclasses import replace

from streameval.evaluators.segment_keys import OVERFLOW, SegmentIndex
from streameval.pipeline.board import Board
from streameval.pipeline.board.eras import Era
from streameval.pipeline.encoding import renumbering
from streameval.pipeline.events import Events


def pool_surplus(board: Board, arriving: list[Events]) -> None:
    """Move them into the overflow: in every scope, and among the waiting and `arriving` events."""
    index = board.encoder.segments
    kept = SegmentIndex(index.by, index.max_segments, index.named)
    numbers = renumbering(index, kept)
    periods = None if board.spec.periods is None else board.spec.periods.name
    latest = Era(board.next_place, None, [*range(len(index.keys)), OVERFLOW], periods)
    board.eras = [
        replace(era, segments=[numbers[number] for number in era.segments])
        for era in (*board.eras, latest)
    ]
    arriving[:] = map(board.eras[-1].revised, arriving)
    for scope in board.scopes().values():
        cells, scope.segments.parts = scope.segments.parts, {}
        for number, cell in cells.items():
            if numbers[number] == OVERFLOW:
                scope.segment(OVERFLOW).absorb(cell)
            else:
                scope.segments.parts[numbers[number]] = cell
    index.restore(kept.keys)
