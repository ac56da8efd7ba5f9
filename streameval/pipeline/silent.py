"""Withhold the figures of predictions whose wait ended while their labels had stopped coming."""

from collections.abc import Sequence

from streameval.errors import option
from streameval.pipeline.board import Board, Scope
from streameval.pipeline.delays.cohorts import COUNT
from streameval.pipeline.delays.silence import Silence
from streameval.pipeline.delays.stretch import Stretch
from streameval.pipeline.uneven import stretch_of
from streameval.reports.cautions import unless_trusted
from streameval.reports.report import iso_time

SILENT = "silent"

_MATERIAL = 0.02  # of a kind's labels in a cell, which moves a rate by 0.005 at most
_FEWEST = 100  # predictions, short of which a segment cannot show a silence


def silent_labels(board: Board) -> str | None:
    """The caution, once labels have been assumed in place of those that stopped."""
    silences = [each for part in (None, *stopped_segments(board)) for each in _harmful(board, part)]
    if not silences:
        return None
    since = iso_time(min(silence.since for silence in silences))
    ends = [silence.until for silence in silences if silence.until is not None]
    when = f"have stopped coming since about {since}"
    if len(ends) == len(silences):
        when = f"stopped coming between about {since} and {iso_time(max(ends))}"
    return (
        f"some or all kinds of label {when}, so "
        f"{option('missing').rstrip('=')} has stood in for labels that were due; mend their feed, "
        f"and give it the labels that it left out{unless_trusted(SILENT)}"
    )


def stopped_segments(board: Board) -> list[int]:
    """Return the segments in which a kind of label has stopped, while it goes on in others."""
    if board.spec.missing is None or board.spec.wait is None or not board.timing.has_dates:
        return []
    total = board.total
    large = (n for n in total.numbers if total.segment(n).traffic.n >= _FEWEST)
    return [n for n in large if board.delays(n).own_silences] if board.spec.by else []


def lacks_labels(board: Board, scope: Scope, segment: int | None) -> bool:
    """Whether the predictions that count in a cell lack enough labels to bias it."""
    cell, delays = scope.whole if segment is None else scope.segment(segment), board.delays()
    stretch = stretch_of(scope, cell)
    counted = stretch._replace(latest=min(stretch.latest, int(delays.now - delays.wait)))
    if cell.traffic.depends_on_order:  # it holds the latest that count, which lack the most
        counted = counted.since(counted.latest)
    return _lacks_in(board, counted, segment)


def spoils_alert(board: Board, segments: Sequence[int] | None, start: float, end: float) -> bool:
    """Whether a silence bears on an alert that rests on the predictions between these times."""
    stopped = stopped_segments(board)
    parts = (None, *(part for part in stopped if not segments or part in segments))
    if any(each.until is None for part in parts for each in _harmful(board, part)):
        return True
    cohorts = board.delays().cohorts
    if not len(cohorts):
        return False
    first, last = (int(min(max(t, cohorts.starts[0]), cohorts.stops[-1])) for t in (start, end))
    stretch = Stretch(first, max(first, last))
    if not segments:
        return _lacks_in(board, stretch, None)
    return any(_lacks_in(board, stretch, part) for part in segments)


def _lacks_in(board: Board, counted: Stretch, segment: int | None) -> bool:
    def measure(part: int | None, silences: list[Silence]) -> tuple[float, float]:
        """Return how many predictions count, and how many of them lack the most lacking kind."""
        cohorts = board.delays(part).cohorts
        places, starts, stops, portions, _ = counted.overlap(cohorts)
        sizes = portions * cohorts.predicted[COUNT, places].sum(1)
        lacking = (float(sizes @ silence.lacking(starts, stops)) for silence in silences)
        return float(sizes.sum()), max(lacking, default=0.0)

    size, lacking = measure(segment, _harmful(board, None))
    for part in stopped_segments(board) if segment is None else [segment]:
        lacking += measure(part, _harmful(board, part))[1]
    return lacking > _MATERIAL * size


def _harmful(board: Board, segment: int | None) -> list[Silence]:
    """Return the whole's or a segment's own silences that have cut waits short."""
    if board.spec.missing is None or board.spec.wait is None or not board.timing.has_dates:
        return []
    delays = board.delays()
    ended = delays.now - delays.wait
    if not len(delays.cohorts) or ended < delays.cohorts.starts[0]:
        return []
    silences = delays.silences if segment is None else board.delays(segment).own_silences
    harmful = [each for each in silences if each.lacking_at(ended) > 2 * _MATERIAL]
    return harmful + delays.gaps if segment is None else harmful
