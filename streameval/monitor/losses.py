"""What a change of settings would drop from a state."""

import math
from collections.abc import Iterator, Sequence

from streameval.errors import listed, option
from streameval.evaluators.segment_keys import OVERFLOW
from streameval.monitor.store.waiting import WaitingTable
from streameval.pipeline.board import Board

_END_OF_TIME = 2**62


def losses(
    old: Board, new: Board, tables: Sequence[WaitingTable], now: int | None
) -> Iterator[str]:
    """Name what the `old` board has and the `new` one, to which it was carried over, has not."""
    if _lets_ids_go(old, new, tables, now):
        yield f"ids that would be held for longer, by {option('wait')} or {option('grace')}"
    if not old.counts["accepted"]:
        return
    if columns := [column for column in old.spec.by if column not in new.spec.by]:
        yield f"the segments by {listed(columns)}"
    elif _count_segments(new) < _count_segments(old):
        yield f"the segments past {option('max_segments')}"
    watched = new.encoder.features.watched.keys() | old.spec.by
    if features := [name for name in old.encoder.features.watched if name not in watched]:
        yield f"the features {listed(features)}"
    kept = list(new.spec.windows.values())
    if windows := [name for name, window in old.spec.windows.items() if window not in kept]:
        yield f"the window {listed(windows)}"
    if periods := old.periods.keys() - new.periods.keys():
        yield f"{len(periods):,} of the {len(old.periods):,} periods"
    if (new.spec.examples or 0) < (old.spec.examples or 0):
        yield "some of the worst cases"
    was, bins = old.task.max_bins, new.task.max_bins
    if bins is not None and bins < min(was or math.inf, old.counts["labelled"]):
        yield f"the detail of the scores past {option('max_bins')}"
    if old.started - new.started or (old.spec.arm.columns and old.spec.arm != new.spec.arm):
        yield "the comparison so far"


def _count_segments(board: Board) -> int:
    return len(board.total.numbers - {OVERFLOW})


def _lets_ids_go(old: Board, new: Board, tables: Sequence[WaitingTable], now: int | None) -> bool:
    """A first wait is what a growing state is advised, so only ids that it ends at once count."""
    was, wait = old.spec.wait_length, new.spec.wait_length
    if wait is None or now is None:
        return False
    if was is None:
        return any(len(table.older_than(now - wait, 1).rows) for table in tables)
    is_shorter = wait < was or wait + new.spec.grace_length < was + old.spec.grace_length
    return is_shorter and any(len(table.older_than(_END_OF_TIME, 1).rows) for table in tables)
