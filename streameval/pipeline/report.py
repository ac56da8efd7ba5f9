"""From a board to its report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.checks import NO_TIME
from streameval.errors import option
from streameval.evaluators.filters import Filter
from streameval.evaluators.segment_keys import OVERFLOW
from streameval.pipeline.board import Board, Cell, Scope
from streameval.pipeline.board.recent import pooled
from streameval.pipeline.causes.explaining import Question, explain
from streameval.pipeline.causes.targets import Target
from streameval.pipeline.choosing import ThresholdRule
from streameval.pipeline.comparing import (
    challenger_fates,
    comparison_notes,
    contrast_in,
    describe_comparison,
)
from streameval.pipeline.dependence import describe_dependence, may_take_long
from streameval.pipeline.fates import fates_of_labels, fates_of_rows, notes_on_fates
from streameval.pipeline.feature_drift import Drift, Scrutiny
from streameval.pipeline.join.join import is_over
from streameval.pipeline.lagging import lagging_labels
from streameval.pipeline.narrowing import OVERFLOW_NAME, Narrowing, narrow
from streameval.pipeline.outlook import Outlook
from streameval.pipeline.periods import RowPeriods, parse_time
from streameval.pipeline.selection import Moment, time_range
from streameval.pipeline.withholding import Withholding
from streameval.reports.building import brief_report
from streameval.reports.cautions import add_cautions
from streameval.reports.deferring import defer, shelve
from streameval.reports.report import Report, iso_time
from streameval.reports.sections.explanation import ExplanationSection
from streameval.reports.sections.features import FeatureDrift, FeaturesSection
from streameval.reports.sections.inputs import LabellingSection, TalliesSection
from streameval.reports.withholding import Figures, why_withheld

_ALL_WAITING = "no prediction's wait is over yet"
_MOST_CLASSES = 5000  # in a scope's segments, at 6 kB each; those of further ones are compressed


@dataclass(frozen=True)
class Reporter:
    """A board at one moment.

    Attributes
    ----------
    now
        The time by which waits and periods end.
    is_complete
        Whether the input has ended for good.
    is_frozen
        Whether the board will never change, so that the report may defer much until it is read.
        The outcomes of its totals may, through the evaluator of a result.
    metrics
        Those to report besides the usual ones.
    choose
        The rule by which each part's best threshold is found.
    compared
        The only metrics whose differences are tested, if not all are needed.
    narrowing, source
        What the board covers, if it is a part of another; and that other.
    explain, since
        The metric whose causes the report has, and the time from which they are sought.
    """

    board: Board
    now: int | None
    is_complete: bool
    metrics: Sequence[str]
    is_frozen: bool = field(default=False, kw_only=True)
    choose: ThresholdRule | None = field(default=None, kw_only=True)
    compared: Sequence[str] = field(default=(), kw_only=True)
    narrowing: Narrowing | None = field(default=None, kw_only=True)
    source: Board | None = field(default=None, kw_only=True)
    explain: str | None = field(default=None, kw_only=True)
    since: Moment = field(default=None, kw_only=True)

    def narrowed(
        self, start: int | None = None, stop: int | None = None, where: Sequence[str] = ()
    ) -> Self:
        """Just the whole periods from `start` and before `stop`, and the segments that match.

        It raises `InputError` for what the board cannot answer.
        """
        if start is None and stop is None and not where:
            return self
        board, narrowing = narrow(self.board, start, stop, where)
        return replace(self, board=board, narrowing=narrowing, source=self.whole_board)

    @property
    def whole_board(self) -> Board:
        return self.source or self.board

    def explanation(
        self, metric: str, since: Moment = None, stop: int | None = None
    ) -> ExplanationSection:
        """Search the features for a metric's causes. It raises `InputError` if it cannot."""
        board = self.whole_board
        classes = board.task.classes or tuple(board.encoder.classes)
        target, time = Target.parse(metric, board.task.name, classes), self._time_of(since)
        if (own := self._scrutiny(time)) is None:
            reason = "the overflow's rows are no segment that a condition can name"
            return ExplanationSection(metric, iso_time(time), reason=reason)
        return self.answer(Question(target, time, own.start, stop or own.stop, own.where))

    def features(
        self,
        part: Report,
        since: Moment = None,
        *,
        start: int | None = None,
        details: bool = True,
    ) -> FeaturesSection | None:
        """Compare the features of the totals, a window or a segment with their earlier values.

        A `start` leaves out the predictions before it, which `since` would compare with.
        """
        board, segment = self.whole_board, part.segment
        if board.sample is None or (segment and segment.overflow):
            return None
        asked = self._scrutiny(self._time_of(since))
        if asked is None or (asked := asked.within(part.window, board.next_place)) is None:
            return None
        if start is not None:
            asked = replace(asked, start=start)
        if segment:
            own = Filter.of_values((name, canonical_text(v)) for name, v in segment.values.items())
            others = (each for each in asked.where.conditions if each.column not in segment.values)
            asked = replace(asked, where=Filter((*others, *own.conditions)))
        section = self._drift.section(asked, details=details)
        kinds = self.withholding.cautions.keys() - {"segments", "reference_part"}
        if section and (reason := why_withheld(kinds, Figures.DRIFT)):
            return FeaturesSection(
                dict.fromkeys(section.features, FeatureDrift(None, reason=reason))
            )
        return section

    def _time_of(self, since: Moment) -> int | None:
        if since is None:
            return None
        return parse_time(str(since), self.whole_board.spec.zone, option("since"))

    def _scrutiny(self, since: int | None) -> Scrutiny | None:
        """Say which sampled predictions are this board's, unless no condition can."""
        if not self.narrowing:
            return Scrutiny(since)
        covered, where = self.narrowing.selection.range, self.narrowing.selection.where or ()
        if OVERFLOW_NAME in where:
            return None
        if not covered:
            return Scrutiny(since, where=Filter.parse(where))
        start, stop = time_range(covered["from"], covered["to"], None)
        return Scrutiny(since, start, NO_TIME if stop is None else stop, Filter.parse(where))

    @cached_property
    def _drift(self) -> Drift:
        return Drift(self.whole_board)

    def answer(self, question: Question) -> ExplanationSection:
        """Explain, allowing for the board's cautions and its design effect."""
        metric = question.target.metric
        effect = self._design_effects.get(metric, max(self._design_effects.values(), default=1))
        question = replace(question, dispersion=effect, cautions=self.withholding.cautions)
        return explain(self.whole_board, self.now, question)

    @cached_property
    def _design_effects(self) -> dict[str, float]:
        report = self.of_outcomes(total := self.board.total, total.whole, ())
        describe_dependence(report, self.board, total, None)
        return report.dependence.design_effects if report.dependence else {}

    @cached_property
    def withholding(self) -> Withholding:
        return Withholding(self.board)

    @cached_property
    def _outlook(self) -> Outlook:
        return Outlook(self.board, self.now, self.metrics)

    @property
    def rows(self) -> dict[str, int]:
        return fates_of_rows(self.board, is_narrowed=bool(self.narrowing))

    @property
    def labels(self) -> dict[str, int] | None:
        """Their fates are kept for all time only, so a narrowed report has none."""
        return None if self.narrowing else fates_of_labels(self.board)

    @property
    def tallies(self) -> TalliesSection:
        tallies = TalliesSection(self.rows, self.labels)
        if self.board.spec.has_challengers_log:
            tallies.challengers = challenger_fates(self.board.counts)
        return tallies

    def report(self) -> Report:
        board, spec, counts = self.board, self.board.spec, self.board.counts
        report = self.of_scope(board.total)
        add_cautions(report, self.withholding.cautions | lagging_labels(report))
        report.tallies = self.tallies
        if self.narrowing:
            report.selection = self.narrowing.selection
            report.notes += self.narrowing.notes
        if estimation := board.estimation(board.total):
            estimation.enter_overview(report, spec.by)
        if spec.periods is not None or board.periods:
            report.periods = self.periods()
            if sum(scope.whole.traffic.n for scope in board.periods.values()) < counts["accepted"]:
                report.notes.append(self._why_periods_fall_short())
        if report.delays and report.delays.have_changed:
            report.notes.append(
                "Labels no longer come with the delays that were learned. Recent parts have no "
                "estimates until the waits of predictions with the new delays are over."
            )
        if self.since is not None:
            parse_time(str(self.since), spec.zone, option("since"))
        if self.explain is not None:
            report.explanation = self.explanation(self.explain, self.since)
        report.features = self.features(report, self.since)
        report.notes += comparison_notes(report, board)
        clock = None if self.is_complete else self.now
        report.notes += notes_on_fates(board, report, clock, is_narrowed=bool(self.narrowing))
        return report

    def periods(self, *, segments: bool = True) -> list[Report]:
        """Oldest first. It is much quicker without the `segments` of each period."""
        board, reports = self.board, []
        scopes = pooled(board.periods, segments=segments)
        for (periods, index), scope in sorted(scopes.items(), key=lambda each: each[0].start):
            if isinstance(periods, RowPeriods):
                place, ended = periods.describe(index, board.counts["accepted"]), True
            else:
                place = periods.describe(index)
                ended = self.now is not None and periods.start(index + 1) <= self.now
                ended |= self.is_complete and board.spec.wait is None
            report = self.of_scope(scope, segments=segments, ended=ended, details=False)
            report.period = place
            reports.append(report)
            board.give_way()
        return reports

    def of_scope(
        self, scope: Scope, *, segments: bool = True, ended: bool = True, details: bool = True
    ) -> Report:
        """A scope that has not `ended` may get more predictions, so it is not final."""
        of = partial(self.of_cell, scope, ended=ended, details=details)
        report = of(None)
        if not (self.board.spec.by and segments):
            return report

        def enter_segments(report: Report) -> None:
            report.segments = self._of_segments(scope, of)

        if self._may_defer(scope):
            defer(report, ["segments"], enter_segments)
        else:
            enter_segments(report)
        if OVERFLOW in self.board.total.numbers and OVERFLOW in self.segments(scope):
            report.notes.append(self.board.encoder.segments.overflow_note())
        if self.is_frozen:
            scope.pack_away()
        return report

    def grouped(self, columns: Sequence[str], with_features: bool = False) -> list[Report]:
        """The segments of the totals by some of the columns, pooled over the others."""
        pool = self.board.pooled_by(columns)
        parts = replace(self, board=pool)
        parts.withholding.cautions = self.withholding.cautions
        segments = parts.of_scope(pool.total, details=False).segments or []
        for part in segments if with_features else ():
            part.features = self.features(part, self.since)
        return segments

    def sides(self, scope: Scope | None = None) -> Sequence[BinaryState]:
        """The baseline's state and the candidate's, if binary models are compared."""
        contrast = contrast_in(self.board, scope or self.board.total)
        return contrast.sides if contrast else ()

    def segments(self, scope: Scope) -> dict[int, Cell]:
        """Those that have predictions now, in the order of a report."""
        numbers = self.board.encoder.segments.in_order(scope.numbers)
        return {n: cell for n in numbers if (cell := scope.segment(n)).traffic.n}

    def of_cell(
        self,
        scope: Scope,
        segment: int | None,
        *,
        ended: bool = True,
        details: bool = False,
        brief: Sequence[str] = (),
    ) -> Report:
        """For no `segment`, the whole of the scope. `brief` is as for `report_of`."""
        cell = scope.whole if segment is None else scope.segment(segment)
        report = self.of_outcomes(scope, cell, brief)
        if self.choose and not brief:
            self.choose.enter(report, self.board.evaluator(scope, cell))
        if segment is not None:
            report.segment = self.board.encoder.segments.describe(segment)
        self._describe_states(report, cell, details=details)
        if estimation := self.board.estimation(scope, segment):
            size, labelled = cell.traffic.n, cell.outcomes.current()
            estimation.enter(report, size, labelled, self.metrics, lazily=self.is_frozen)
        only = brief or self.compared
        describe_comparison(
            report, self.board, scope, segment, self.metrics, only, is_frozen=self.is_frozen
        )
        if self.board.timing.follows_labels:
            coverage = report.figure("coverage").value
            report.labelling = LabellingSection(coverage, ended and self._is_final(cell))
        kinds = self.withholding.apply(report, scope, segment, estimation)
        self._look_ahead(report, scope, segment, kinds)
        if scope is self.board.total and self.board.spec.wait is not None:
            self._outlook.enter_delays(report, segment)
        widen = partial(describe_dependence, board=self.board, scope=scope, segment=segment)
        if self.is_frozen and not report.classes and may_take_long(cell):
            estimates = ["estimates"] if report.estimates else []
            defer(report, ["intervals", "dependence", *estimates], widen, reads=["metrics"])
        else:
            widen(report)
        return report

    def outline(self, scope: Scope, segment: int, keys: Sequence[str]) -> Report:
        """Report these metrics of a segment and the figures of its states, which is quick."""
        cell = scope.segment(segment)
        report = brief_report(outcomes := cell.outcomes.current(), keys)
        self._describe_states(report, cell, details=False)
        if estimation := self.board.estimation(scope, segment):
            estimation.enter_briefly(report, outcomes)
        if self.board.timing.follows_labels:
            report.labelling = LabellingSection(
                report.figure("coverage").value, self._is_final(cell)
            )
        kinds = self.withholding.apply(report, scope, segment, estimation)
        self._look_ahead(report, scope, segment, kinds)
        if estimates := report.estimates:
            estimates.metrics = {k: v for k, v in estimates.metrics.items() if k in keys}
        return report

    def of_outcomes(self, scope: Scope, cell: Cell, brief: Sequence[str]) -> Report:
        lazily = cell is scope.whole and self._may_defer(scope)
        return self.board.task.report(
            cell.outcomes, scope.window, self.metrics, brief, lazily=lazily
        )

    def _of_segments(self, scope: Scope, of: Callable[[int], Report]) -> list[Report]:
        parts, classes = [], 0
        for number in self.segments(scope):
            parts.append(part := of(number))
            classes += len(part.classes or ())
            if classes > _MOST_CLASSES:
                shelve(part, ["classes", "confusion"])
            self.board.give_way()
        if self.is_frozen:
            scope.pack_away()
        return parts

    def _may_defer(self, scope: Scope) -> bool:
        return self.is_frozen and scope is not self.board.total

    def _describe_states(self, report: Report, cell: Cell, *, details: bool) -> None:
        for kind in self.board.kinds:
            if details or not kind.is_detail:
                kind.describe(report, cell.keepers[kind.name])

    def _look_ahead(
        self, report: Report, scope: Scope, segment: int | None, kinds: Sequence[str]
    ) -> None:
        """Say what labels that may still come mean for a cell."""
        cell = scope.whole if segment is None else scope.segment(segment)
        if cell.pending and cell.pending.n and not report.n:
            for part in (report, *(report.classes or {}).values()):
                part.undefined |= dict.fromkeys(part.metrics, _ALL_WAITING)
        if self.board.spec.wait is not None and not self._is_final(cell):
            self._outlook.enter_estimates(report, scope, segment, kinds)

    def _why_periods_fall_short(self) -> str:
        board = self.board
        kept = f"Only the last {board.spec.kept_periods:,} periods are kept"
        if board.spec.periods and all(era.periods for era in board.eras):
            return f"{kept}."
        return f"{kept}, and none has the predictions that came without {option('every')}."

    def _is_final(self, cell: Cell) -> bool:
        wait = self.board.spec.wait_length
        if cell.pending and cell.pending.n:
            return False
        if wait is None or cell.latest is None or not cell.traffic.n:
            return cell.traffic.current().whole.labelled.count == cell.traffic.n
        return self.now is not None and bool(is_over(cell.latest, wait, self.now))
