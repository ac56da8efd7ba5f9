"""Withhold the metrics of a cell that uneven delays of labels bias, and no others."""

from functools import partial

from streameval.accumulators.checks import EARLIEST, SECOND
from streameval.errors import option
from streameval.evaluators.windows import DEFAULT_PANES, Decay, Sliding, microseconds
from streameval.metrics.differences.contrast import DIFF
from streameval.pipeline.board import Board, Cell, Scope
from streameval.pipeline.delays.bias import Skew
from streameval.pipeline.delays.stretch import Stretch
from streameval.pipeline.shortfall import Shortfall, may_lack_misses
from streameval.reports.cautions import unless_trusted
from streameval.reports.report import Report
from streameval.reports.withholding import withhold_some

UNEVEN = "uneven"


def stretch_of(scope: Scope, cell: Cell) -> Stretch:
    """Return the time that a cell covers. A window of rows may reach back to any."""
    earliest = int(EARLIEST * SECOND) if cell.earliest is None else cell.earliest
    stretch = Stretch(earliest, earliest if cell.latest is None else cell.latest)
    window, now = scope.window, scope.whole.traffic.now
    if isinstance(window, Sliding) and now is not None:
        span = microseconds(window.span, "span")
        step = span // DEFAULT_PANES if window.step is None else microseconds(window.step, "step")
        return stretch._replace(earliest=now + step - span)
    if isinstance(window, Decay) and now is not None:
        return stretch._replace(half_life=microseconds(window.half_life, "half_life"), now=now)
    return stretch


def skew_of(board: Board, scope: Scope, segment: int | None) -> Skew | Shortfall | None:
    """Return None if the cell's labels are a fair sample, as far as their delays tell."""
    cell = scope.whole if segment is None else scope.segment(segment)
    if board.spec.missing is not None or UNEVEN in board.task.trust:
        return None
    if not (board.timing.has_dates or board.timing.follows_labels):
        return None
    if not cell.outcomes.n or cell.traffic.current().whole.labelled.count == cell.traffic.n:
        return None
    stretch, whole = stretch_of(scope, cell), board.delays()
    is_over = stretch.latest < whole.horizon - whole.wait
    if not (is_over and board.spec.wait) and may_lack_misses(board):
        return Shortfall()
    if is_over or not (board.timing.has_dates or board.spec.wait):
        return None
    if not (delays := board.delays(segment)).are_uneven:
        return None
    if (
        cell.traffic.depends_on_order
    ):  # it holds the latest labels, so the shares are at their worst
        stretch = stretch.since(whole.horizon - whole.wait)
    return Skew(delays, stretch) or None


def uneven_delays(board: Board, scope: Scope) -> str | None:
    """The caution for the whole of a scope."""
    if (skew := skew_of(board, scope, None)) is None:
        return None
    if isinstance(skew, Shortfall):
        return (
            "unflagged predictions have clearly fewer labels than flagged ones, and those to come "
            "may be misses, so all metrics but precision are withheld; give the labels their times "
            f"and {option('wait').rstrip('=')}, so that their delays can be learned"
        ) + unless_trusted(UNEVEN)
    remedy = "parts whose wait is over are measured, and the others are estimated"
    if board.spec.wait is None:
        remedy = (
            f"give {option('wait').rstrip('=')} for estimates, and to say when labels are final"
        )
    return (
        "the labels of some outcomes come sooner than those of others, so the metrics that compare "
        f"those outcomes are withheld while more may come; {remedy}"
    ) + unless_trusted(UNEVEN)


def withhold_skewed(report: Report, skew: Skew | Shortfall, board: Board) -> None:
    """Withhold them in a cell's report and in its classes."""
    names = board.delays().labelling.names
    is_told_apart = board.task.name != "multilabel" and not board.delays().cohorts.is_pooled

    def is_biased(key: str, side: int | None = None) -> bool:
        if key.startswith(("precision", "npv")) and key.endswith(DIFF):
            return True  # the other model's decisions cut across these
        return not is_told_apart or skew.biases(key.removesuffix(DIFF), side)

    withhold_some(report, UNEVEN, is_biased)
    for name, part in (report.classes or {}).items():
        if is_told_apart and name in names:
            withhold_some(part, UNEVEN, partial(is_biased, side=names.index(name)))
        else:
            withhold_some(part, UNEVEN, lambda key: True)
