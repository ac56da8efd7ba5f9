"""Withhold the figures of predictions whose wait ended while their labels had stopped coming."""

from streameval.errors import option
from streameval.pipeline.board import Board, Scope
from streameval.pipeline.delays.cohorts import COUNT
from streameval.pipeline.delays.silence import Silence
from streameval.pipeline.uneven import stretch_of
from streameval.reports.cautions import unless_trusted
from streameval.reports.report import iso_time

SILENT = "silent"

_MATERIAL = 0.02  # of a kind's labels in a cell, which moves a rate by 0.005 at most


def silent_labels(board: Board) -> str | None:
    """The caution, once labels have been assumed in place of those that stopped."""
    if not (silences := _harmful(board)):
        return None
    since = iso_time(min(silence.since for silence in silences))
    return (
        f"some or all kinds of label have stopped coming since about {since}, so "
        f"{option('missing').rstrip('=')} has stood in for labels that were due; mend their feed, "
        f"and give it the labels that it left out{unless_trusted(SILENT)}"
    )


def lacks_labels(board: Board, scope: Scope, segment: int | None) -> bool:
    """Whether the predictions that count in a cell lack enough labels to bias it."""
    cell, delays = scope.whole if segment is None else scope.segment(segment), board.delays()
    stretch = stretch_of(scope, cell)
    counted = stretch._replace(latest=min(stretch.latest, int(delays.now - delays.wait)))
    if cell.traffic.depends_on_order:  # it holds the latest that count, which lack the most
        counted = counted.since(counted.latest)
    cohorts = board.delays(segment).cohorts
    places, starts, stops, portions, _ = counted.overlap(cohorts)
    sizes = portions * cohorts.predicted[COUNT, places].sum(1)
    lacking = (sizes @ silence.lacking(starts, stops) for silence in _harmful(board))
    return any(each > _MATERIAL * sizes.sum() for each in lacking)


def _harmful(board: Board) -> list[Silence]:
    """Return the silences in which the latest waits to end were cut short."""
    if board.spec.missing is None or board.spec.wait is None or not board.timing.has_dates:
        return []
    delays = board.delays()
    ended = delays.now - delays.wait
    if not len(delays.cohorts) or ended < delays.cohorts.starts[0]:
        return []
    return [each for each in delays.silences if each.lacking_at(ended) > 2 * _MATERIAL]
