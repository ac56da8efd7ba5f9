"""What a report says of labels that are still to come: their delays, and the final metrics."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.checks import SECOND
from streameval.accumulators.traffic import Volume
from streameval.metrics.names import ESTIMATED
from streameval.pipeline.board import Board, Cell, Scope
from streameval.pipeline.board.waiting import BINARY_SIDES
from streameval.pipeline.delays.cohorts import COUNT, WEIGHT
from streameval.pipeline.delays.curves import DelayCurves
from streameval.pipeline.delays.forecast import Forecast, Forecaster, Seen
from streameval.pipeline.delays.model import STOPPED, Delays
from streameval.pipeline.delays.stretch import Stretch
from streameval.pipeline.delays.timing import MOST_CLASSES
from streameval.pipeline.label_estimates import FinalCounts, count_keys, matrix_of, seen_in
from streameval.pipeline.lagging import LAGGING, withhold_lagging
from streameval.pipeline.silent import stopped_segments
from streameval.pipeline.uneven import UNEVEN, stretch_of
from streameval.reports.report import Report
from streameval.reports.sections.estimates import EstimatesSection
from streameval.reports.sections.pending import Delay, DelaysSection
from streameval.reports.tables import headlines
from streameval.reports.withholding import CONSEQUENCES, Figures, why_withheld

_AMBIGUOUS = (
    "The labels of misses have changed in number while the hits have not. They may only be coming "
    "sooner or later than before, so the estimates' intervals allow for both."
)
_CURVE = np.linspace(0, 1, 51)
_QUANTILES = np.concatenate([[0.5, 0.95], _CURVE])
_LARGE_SEGMENT = 0.05  # of all predictions


class _Held(NamedTuple):
    """A cell's predictions, all its outcomes, and what it knows exactly of those that are open."""

    n: int
    known: Floats
    seen: Seen | None

    @classmethod
    def of(cls, cell: Cell, names: Sequence[Hashable]) -> Self:
        known = matrix_of(cell.outcomes.current(), names)
        seen = seen_in(cell.pending.current(), names) if cell.pending else None
        return cls(cell.traffic.n, known + seen.outcomes if seen else known, seen)

    def without(self, part: Self) -> Self:
        seen = None
        if self.seen and part.seen:
            seen = Seen(*((a - b).clip(0) for a, b in zip(self.seen, part.seen, strict=True)))
        return type(self)(self.n - part.n, (self.known - part.known).clip(0), seen)


class Outlook:
    """For a board that has a wait, at the time `now` by which waits end."""

    def __init__(self, board: Board, now: int | None, metrics: Sequence[str]) -> None:
        self._board, self._now, self._metrics = board, now, tuple(metrics)
        self._forecasters: dict[Delays, Forecaster] = {}

    def enter_delays(self, report: Report, segment: int | None = None) -> None:
        """Add those of the whole, or of a segment that has delays of its own."""
        board = self._board
        if not board.timing.has_dates or (delays := board.delays(segment)).lesson is None:
            return
        if segment is not None and not delays.differs_from_whole:
            return
        curves, sides = delays.lesson.curves, delays.cohorts.sides
        decisions, labels = np.divmod(np.arange(sides * sides), sides)

        def against_rest(side: int) -> DelaysSection:
            flagged, positive = decisions == side, labels == side
            kinds = {"tp": flagged & positive, "fp": flagged & ~positive}
            kinds |= {"fn": ~flagged & positive, "tn": ~flagged & ~positive}
            return _section_of(curves, kinds, delays.has_changed)

        if board.task.name != "multiclass":
            report.delays = against_rest(1)
            return
        is_right = labels == (0 if delays.cohorts.is_pooled else decisions)
        kinds = {"right": is_right, "wrong": ~is_right}
        report.delays = _section_of(curves, kinds, delays.has_changed)
        for name, part in (report.classes or {}).items():
            if name in delays.labelling.names and not delays.cohorts.is_pooled:
                part.delays = against_rest(delays.labelling.names.index(name))

    def enter_estimates(
        self, report: Report, scope: Scope, segment: int | None, kinds: Sequence[str]
    ) -> None:
        """Add those of a cell that is not final, or say why it has none.

        `kinds` are the cell's cautions. The report may have a reference's estimates already.
        """
        task = self._board.task
        keys = count_keys(task.name, self._metrics)
        counts = why_withheld(kinds, Figures.COUNTS) or self._final_counts(scope, segment)
        if isinstance(counts, str):
            if report.estimates is None:
                named = dict.fromkeys([*headlines(task.name, ()), *self._metrics])
                report.undefined |= {ESTIMATED + key: counts for key in named if key in keys}
            return
        if task.name == "binary":
            section = counts.of_binary(keys)
        else:
            section = counts.of_classes(keys, task.classes)
        self._withhold_lagging(report, section)
        stands = report.estimates is not None and _agree(report.estimates, section)
        if report.estimates and stands and _is_narrower(report.estimates, section):
            return
        section.n = (scope.whole if segment is None else scope.segment(segment)).traffic.n
        _enter(report, section, keeps_others=stands)
        if counts.is_ambiguous:
            report.notes.append(_AMBIGUOUS)
        for name, part in (report.classes or {}).items():
            if own := counts.of_class(name, tuple(part.metrics)):
                self._withhold_lagging(part, own)
                _enter(part, own, keeps_others=stands)

    def _withhold_lagging(self, report: Report, final: EstimatesSection) -> None:
        """With an assumed label, the metrics are of finished waits alone."""
        if self._board.spec.missing is None and {LAGGING, UNEVEN}.isdisjoint(
            self._board.task.trust
        ):
            withhold_lagging(report, final)

    def _final_counts(self, scope: Scope, segment: int | None) -> FinalCounts | str:
        """Return the reason if there are none."""
        board, whole = self._board, self._board.delays()
        cell = scope.whole if segment is None else scope.segment(segment)
        if board.task.name == "multilabel" or whole.cohorts.is_pooled:
            return f"labels give estimates only for one label of up to {MOST_CLASSES} classes"
        if cell.traffic.depends_on_order:
            return "labels give no estimates in a window of rows"
        names, traffic = whole.labelling.names, cell.traffic.current()
        if traffic.whole.labelled.count == traffic.n:
            return FinalCounts(_Held.of(cell, names).known, Forecast.of_nothing(len(names)), names)
        delays = board.delays(segment)
        if reason := delays.why_unlearned:
            return reason
        if any(segment in (None, number) and number in scope.numbers for number in self._stopped):
            return STOPPED
        stretch = stretch_of(scope, cell)
        held = self._held_in(cell, delays, stretch)
        parts = [(delays, held)]
        if segment is None and self._apart:
            parts = self._split(scope, held, stretch)
        forecasts = [self._forecast(*part, stretch) for part in parts if part[1].n]
        if len(made := [each for each in forecasts if each is not None]) < len(forecasts):
            return whole.why_off_pace
        return FinalCounts(held.known, Forecast.of_all(made), names)

    def _held_in(self, cell: Cell, delays: Delays, stretch: Stretch) -> _Held:
        held = _Held.of(cell, delays.labelling.names)
        if not held.seen and stretch.earliest >= delays.horizon - delays.wait:
            predicted = held.known.sum(1) + _unlabelled(cell, delays, stretch)
            return held._replace(seen=Seen(predicted, held.known))
        return held

    def _forecast(self, delays: Delays, held: _Held, stretch: Stretch) -> Forecast | None:
        now = delays.horizon
        if self._board.spec.missing is not None and self._now is not None:
            now = self._now
        open_ = stretch.since(now - delays.wait)
        return self._forecaster(delays).forecast(open_, held.seen, held.known, held.n)

    def _split(self, scope: Scope, held: _Held, stretch: Stretch) -> list[tuple[Delays, _Held]]:
        """Return the parts of a scope's whole that have different delays."""
        parts = []
        for number, delays in self._apart.items():
            if number is None:
                parts.append((delays, held))
            elif number in scope.numbers:
                parts.append((delays, own := self._held_in(scope.segment(number), delays, stretch)))
                held = held.without(own)
        return parts

    @cached_property
    def _stopped(self) -> list[int]:
        return stopped_segments(self._board)

    @cached_property
    def _apart(self) -> dict[int | None, Delays]:
        """The large segments that have delays of their own, and last, under None, all the others.

        The whole's delays are a mix of theirs, which shifts when one segment's errors do.
        """
        board, whole = self._board, self._board.delays()
        if not board.spec.by or whole.has_changed:
            return {}
        total, least = board.total, _LARGE_SEGMENT * board.total.whole.traffic.n
        large = (n for n in total.numbers if total.segment(n).traffic.n >= least)
        apart: dict[int | None, Delays] = {
            number: delays
            for number in large
            if (delays := board.delays(number)).differs_from_whole and delays.lesson
        }
        if apart and (others := set(total.numbers) - apart.keys()):
            apart[None] = Delays(board.timing.only(others), whole.labelling, None, whole)
        return apart if all(delays.lesson for delays in apart.values()) else {}

    def _forecaster(self, delays: Delays) -> Forecaster:
        if delays not in self._forecasters:
            assert delays.lesson is not None
            whole = delays.whole
            self._forecasters[delays] = Forecaster(
                delays, delays.lesson, self._forecaster(whole) if whole and whole.lesson else None
            )
        return self._forecasters[delays]


def _section_of(curves: DelayCurves, kinds: dict[str, Bools], have_changed: bool) -> DelaysSection:
    delays = {}
    for name, chosen in kinds.items():
        if size := int(curves.sizes[chosen].sum()):
            median, p95, *curve = (curves.delay_at(_QUANTILES, chosen) / SECOND).tolist()
            delays[name] = Delay(median, p95, size, curve)
    return DelaysSection(delays, have_changed)


def _unlabelled(cell: Cell, delays: Delays, stretch: Stretch) -> Floats:
    """Return the weight of a cell's predictions that lack a label, by decision.

    The cell has counted them, and the cohorts know what such predictions weigh.
    """
    traffic, cohorts = cell.traffic.current(), delays.cohorts

    def lacking(volume: Volume | None) -> float:
        return (volume.predictions.total - volume.labelled.total) * traffic.unit if volume else 0.0

    counts = [lacking(traffic.by_class.get(name)) for name in delays.labelling.names]
    if delays.labelling.names is BINARY_SIDES:
        counts[0] = lacking(traffic.known) - counts[1]
    places = stretch.overlap(cohorts).places
    sums = (cohorts.predicted[:, places] - cohorts.labelled[:, places]).sum(1)
    weights: Floats = np.clip(counts, 0, None) * sums[WEIGHT].clip(0) / sums[COUNT].clip(1)
    return weights


def _compared(first: EstimatesSection, second: EstimatesSection) -> Floats:
    """Return the intervals of the headline metrics that both have, by metric, section and end."""
    keys = [
        key for key in first.headline_metrics if key in first.intervals.keys() & second.intervals
    ]
    return np.array([[first.intervals[key], second.intervals[key]] for key in keys]).reshape(
        -1, 2, 2
    )


def _agree(referenced: EstimatesSection, labelled: EstimatesSection) -> bool:
    """Whether the reference's estimates stand, and their intervals meet those from the labels."""
    ends = _compared(referenced, labelled)
    return bool(referenced.intervals and (ends[:, :, 0].max(1) <= ends[:, :, 1].min(1)).all())


def _is_narrower(referenced: EstimatesSection, labelled: EstimatesSection) -> bool:
    own, other = np.diff(_compared(referenced, labelled)).sum((0, 2))
    return bool(own < other)


def _enter(report: Report, section: EstimatesSection, *, keeps_others: bool) -> None:
    """Labels estimate count metrics alone, so a reference's other estimates may stay."""
    if (referenced := report.estimates) and keeps_others:
        intervals = {
            k: ends for k, ends in referenced.intervals.items() if k not in section.metrics
        }
        section.metrics = referenced.metrics | section.metrics
        section.intervals = intervals | section.intervals
        section.holds, section.own_calibration = referenced.holds, referenced.own_calibration
    elif referenced:
        for key in referenced.metrics.keys() - section.metrics:
            report.undefined.setdefault(ESTIMATED + key, CONSEQUENCES["estimate"].reason)
    for key, value in section.metrics.items():
        if not math.isnan(value):
            report.undefined.pop(ESTIMATED + key, None)
    report.estimates = section
