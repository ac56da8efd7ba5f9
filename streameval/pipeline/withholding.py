"""Which cautions bear on each cell of a board."""

from functools import cached_property

from streameval.accumulators.checks import Assumed
from streameval.evaluators.estimating import Estimation
from streameval.pipeline.board import Board, Scope
from streameval.pipeline.cautions import lacks_assumed, lacks_threshold, of_board
from streameval.pipeline.silent import SILENT, lacks_labels
from streameval.pipeline.uneven import UNEVEN, skew_of, withhold_skewed
from streameval.reports.cautions import Cautions
from streameval.reports.report import Report
from streameval.reports.withholding import withhold

_OF_SOME_CELLS = {
    "threshold",
    "segments",
    "estimate",
    "reference_scale",
    "unassumed",
    SILENT,
    UNEVEN,
}


class Withholding:
    """For a board at one moment. A part shares the cautions that only the whole can show."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._kinds: dict[Scope, list[str]] = {}

    @cached_property
    def cautions(self) -> Cautions:
        return of_board(self._board, self._board.total)

    def apply(
        self, report: Report, scope: Scope, segment: int | None, estimation: Estimation | None
    ) -> list[str]:
        """Withhold figures in the report of a cell, and return the kinds that bear on all of it.

        For no `segment`, that is the whole scope.
        """
        kinds = list(self._of_scope(scope))
        if segment is not None and self._board.encoder.segments.is_misspelled(segment):
            kinds.append("segments")
        if SILENT in self.cautions and lacks_labels(self._board, scope, segment):
            kinds.append(SILENT)
        if lacks_assumed(self._board, scope, segment):
            kinds.append("unassumed")
        if estimation and report.estimates:
            kinds += estimation.cautions()
            holds = report.estimates.holds
            if holds is False or (holds is None and "estimate" in self.cautions):
                kinds.append("estimate")
        withhold(report, kinds := [kind for kind in kinds if kind not in self._board.task.trust])
        if skew := skew_of(self._board, scope, segment):
            withhold_skewed(report, skew, self._board)
        return kinds

    def _of_scope(self, scope: Scope) -> list[str]:
        if scope not in self._kinds:
            board, cautions = self._board, self.cautions
            if scope in board.windows.values():
                cautions = cautions | of_board(board, scope)
            kinds = [kind for kind in cautions if kind not in _OF_SOME_CELLS]
            is_assumed = isinstance(board.task.threshold, Assumed)
            if "threshold" in cautions and (is_assumed or lacks_threshold(board, scope)):
                kinds.append("threshold")
            if board.spec.by and (estimation := board.estimation(scope)):
                kinds += estimation.cautions()  # a segment may have no scale of its own to go by
            self._kinds[scope] = kinds
        return self._kinds[scope]
