"""What a reference says of some predictions, as sections of their report."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial

from streameval.accumulators.binary import BinaryState
from streameval.errors import InputError, listed, option
from streameval.evaluators.reference import (
    ENOUGH_SCORES,
    POSITIVE,
    Reference,
    ReferenceClasses,
    ScoredState,
    sketches_of,
)
from streameval.metrics.drift import Distribution, ScoreShift
from streameval.metrics.estimates import (
    ClassEstimate,
    Estimate,
    MulticlassEstimate,
    can_estimate,
    estimate_interval,
)
from streameval.metrics.intervals import DEFAULT_LEVEL, z_score
from streameval.metrics.names import MetricKey, parse_key, report_keys
from streameval.metrics.ranking import UNDEFINED, Bounds
from streameval.reports.cautions import Cautions, as_note, keep_raised, unless_trusted
from streameval.reports.deferring import defer
from streameval.reports.report import Report
from streameval.reports.sections.estimates import EstimatesSection
from streameval.reports.sections.traffic import DriftSection, ScoreBins
from streameval.reports.tables import percentage

DISTANCES = ("psi", "ks_distance")

_MUCH = 0.1  # of the scores, beyond the reference's range or outside [0, 1]
_TELLING = 30  # so many scores tell their scale


def check_estimable(key: MetricKey) -> MetricKey:
    if (name := key.metric.name) in ("top_k_accuracy", "weighted_kappa"):
        raise InputError(f"{name} has no estimate: a reference calibrates each class apart")
    if not can_estimate(key.metric):
        raise InputError(
            f"{key.metric.name} has no estimate: it judges the calibration, which an estimate "
            "takes on trust from the reference"
        )
    return key


def _estimable_keys(task: str, further: Iterable[str]) -> dict[str, MetricKey]:
    return {n: key for n, key in report_keys(task, further).items() if can_estimate(key.metric)}


def _values_of(estimate: Estimate | None, keys: Mapping[str, MetricKey]) -> dict[str, float]:
    if estimate is None:
        return dict.fromkeys(keys, math.nan)
    return {name: estimate.value(key) for name, key in keys.items()}


def _intervals_of(estimate: Estimate | None, keys: Mapping[str, MetricKey]) -> dict[str, Bounds]:
    if estimate is None:
        return {}
    z = z_score(DEFAULT_LEVEL)
    return {n: ends for n, key in keys.items() if (ends := estimate_interval(estimate, key, z))}


def _section_of(estimate: Estimate | None, task: str, further: Iterable[str]) -> EstimatesSection:
    keys = _estimable_keys(task, further)
    return EstimatesSection(task, _values_of(estimate, keys), _intervals_of(estimate, keys))


class Estimation:
    """Predictions beside a reference.

    Parameters
    ----------
    predicted
        A state that holds each prediction with its decision in place of a label.
    own
        For a segment, its own part of the reference.
    """

    def __init__(
        self, reference: Reference, predicted: ScoredState, own: ReferenceClasses | None = None
    ) -> None:
        self._reference, self._predicted, self._own = reference, predicted, own
        self._classes = reference.calibrated_by(own or {})
        self._sketches = {name: s for name, s in sketches_of(predicted).items() if s.total}

    @property
    def n(self) -> int:
        """How many predictions the estimates cover."""
        state = self._predicted
        if isinstance(state, BinaryState):
            return state.n - state.counted + state.sketch.count
        return state.weightless.count + state.scored.count

    def value(self, key: MetricKey) -> float:
        return math.nan if self._estimate is None else self._estimate.value(key)

    def interval(self, key: MetricKey, level: object = DEFAULT_LEVEL) -> Bounds | None:
        """None for a metric that has none."""
        z = z_score(level)
        return UNDEFINED if self._estimate is None else estimate_interval(self._estimate, key, z)

    def distance(self, name: str) -> float:
        """One of `DISTANCES`; among classes, the greatest."""
        return max((getattr(shift, name) for shift in self._shifts.values()), default=math.nan)

    def verdict(self, labelled: ScoredState) -> tuple[bool | None, str | None]:
        """Whether the labels agree with the estimate, if there are both; and why they may not."""
        if not (self._sketches and any(s.total for s in sketches_of(labelled).values())):
            return None, None
        return (objection := self._objection(labelled)) is None, objection

    def enter(
        self,
        report: Report,
        size: int,
        labelled: ScoredState | None = None,
        further: Iterable[str] = (),
        *,
        lazily: bool = False,
    ) -> None:
        """Add to the report of `size` predictions, some of which may be `labelled`.

        If the predictions will not change, the intervals of a binary task can be found `lazily`.
        """
        holds, objection = (None, None) if labelled is None else self.verdict(labelled)
        report.drift = DriftSection(self.distance("psi"), self.distance("ks_distance"))
        least = {name: each.least_psi(len(self._shifts)) for name, each in self._shifts.items()}
        report.drift.psi_at_least = max(least.values(), default=math.nan)
        if lazily and isinstance(self._estimate, ClassEstimate):
            report.estimates = section = self._lazy_section(further)
        else:
            report.estimates = section = _section_of(self._estimate, report.task, further)
        section.n, section.holds = self.n, holds
        if isinstance(self._estimate, MulticlassEstimate):
            estimates = {str(name): each for name, each in self._estimate.classes.items()}
            for name, part in (report.classes or {}).items():
                part.estimates = _section_of(estimates.get(str(name)), "binary", part.metrics)
                if shift := self._shifts.get(str(name)):
                    part.drift = DriftSection(shift.psi, shift.ks_distance)
                    part.drift.psi_at_least = least[str(name)]
        if (own := self._own) is not None:
            section.own_calibration = all(one is own.get(n) for n, one in self._classes.items())
        if self.n < size:
            report.notes.append(self._shortfall(size))
        if self._sketches and not self._shifts:
            why = "the reference has too few scores of these predictions' kind"
            report.undefined |= dict.fromkeys(DISTANCES, why)
        report.notes += [as_note(objection)] if objection else []

    def enter_briefly(self, report: Report, labelled: ScoredState) -> None:
        """Add the estimates of just the report's own metrics, without intervals or notes."""
        values = {key: self.value(parse_key(key, report.task)) for key in report.metrics}
        holds, _ = self.verdict(labelled)
        report.estimates = EstimatesSection(report.task, values, {}, holds=holds)
        report.drift = DriftSection(self.distance("psi"), self.distance("ks_distance"))

    def enter_overview(self, report: Report, by: Sequence[str] = ()) -> None:
        """Add what only the report of the totals says, and not each of its parts."""
        if report.drift:
            report.drift.score_bins = self._score_bins()
        if not self._reference.segments.has_columns(chosen_by := self._reference.chosen_by):
            report.notes.append(
                f"The reference has no segments by {listed(chosen_by)}, so this part is estimated "
                "by the calibration of the whole, and has no psi or ks_distance."
            )
        elif not self._reference.segments.has_columns(by):
            report.notes.append(
                f"The reference has no segments by {listed(by)}, so each segment is estimated by "
                "the calibration of the whole, and has no psi or ks_distance."
            )

    def cautions(self, labelled: ScoredState | None = None) -> Cautions:
        unknown = [name for name in self._sketches if name not in self._classes]
        lack = f"the reference lacks {listed(unknown)}, which the estimates therefore never expect"
        return self._reference.cautions | keep_raised(
            reference_classes=lack + unless_trusted("reference_classes") if unknown else None,
            reference_scale=self._other_scale(),
            estimate=None if labelled is None else self.verdict(labelled)[1],
        )

    def _lazy_section(self, further: Iterable[str]) -> EstimatesSection:
        """An estimate takes ten times its sketch's memory, so the intervals make it afresh."""
        keys = _estimable_keys("binary", further)
        afresh = partial(Estimation, self._reference, self._predicted, self._own)

        def enter_intervals(section: EstimatesSection) -> None:
            section.intervals = _intervals_of(afresh()._estimate, keys)

        section = EstimatesSection("binary", _values_of(self._estimate, keys), {})
        defer(section, ["intervals"], enter_intervals)
        return section

    def _score_bins(self) -> ScoreBins | None:
        """The bins of the PSI, for a chart; among classes, those of the one that moved most."""
        if not self._shifts:
            return None
        name, shift = max(self._shifts.items(), key=lambda each: each[1].psi)
        now, then, inner = shift.now, shift.reference, shift.edges.tolist()
        edges = [min(now.lowest, then.lowest), *inner, max(now.highest, then.highest)]
        shares, earlier = shift.shares.values.tolist(), shift.earlier.values.tolist()
        return ScoreBins(edges, shares, earlier, None if name == POSITIVE else name)

    def _other_scale(self) -> str | None:
        for name, shift in self._shifts.items():
            now, then = shift.now, shift.reference
            beyond, count = now.outside(then.lowest, then.highest), self._sketches[name].count
            has_shrunk = count >= _TELLING and not now.outside(0, 1) and then.outside(0, 1) > _MUCH
            has_grown = now.outside(0, 1) > _MUCH and not then.outside(0, 1)
            if has_shrunk or has_grown or (count >= _TELLING and beyond > _MUCH):
                return (
                    f"the scores run from {now.lowest:.4g} to {now.highest:.4g}, but the "
                    f"reference's from {then.lowest:.4g} to {then.highest:.4g}; if they are on "
                    "another scale, or of another model, the estimates mean nothing"
                ) + unless_trusted("reference_scale")
        return None

    @cached_property
    def _estimate(self) -> Estimate | None:
        state, classes = self._predicted, self._classes
        if not self._sketches.keys() & classes.keys():
            return None
        if isinstance(state, BinaryState):
            return ClassEstimate(state.sketch, classes[POSITIVE].calibration)
        names: dict[str, Hashable] = {name: name for name in classes}
        names |= {str(name): name for name in state.names()}
        return MulticlassEstimate(
            state, {n: classes[t].calibration if t in classes else None for t, n in names.items()}
        )

    @cached_property
    def _shifts(self) -> dict[str, ScoreShift]:
        """A segment may always have differed from the whole, so only its own past will do."""
        classes = self._reference.whole
        if self._own is not None:
            classes = {n: c for n, c in self._own.items() if c.scores.count >= ENOUGH_SCORES}
        return {
            name: ScoreShift(Distribution(sketch), classes[name].distribution)
            for name, sketch in self._sketches.items()
            if name in classes
        }

    def _shortfall(self, size: int) -> str:
        unscored = "have no score"
        earlier = f"came before there was a {option('reference').rstrip('=')}"
        causes = [earlier] * (self._predicted.n < size) + [unscored] * (self.n < self._predicted.n)
        why = " or ".join(causes)
        if not self.n:
            return f"There is no estimate, psi or ks_distance: the predictions {why}."
        return (
            f"The estimates, psi and ks_distance cover only {self.n:,} of the {size:,} "
            f"predictions; the rest {why}."
        )

    def _objection(self, labelled: ScoredState) -> str | None:
        """Why the labels contradict the estimate, if they do."""
        for name, sketch in sketches_of(labelled).items():
            if (known := self._classes.get(name)) is None:
                continue
            if rates := known.calibration.contradiction(sketch, len(self._classes)):
                seen, expected = map(percentage, rates)
                causes = "the world has changed under the same scores, the model is another, "
                if self._own is not None and known is not self._own.get(name):
                    causes += "this segment differs from the whole, whose calibration it uses, "
                return (
                    f"the labels contradict the estimate: in one range of scores {seen} are "
                    f"{'positive' if name == POSITIVE else listed([name])}, where the reference "
                    f"expects {expected}; it may be that {causes}or one class is labelled sooner "
                    "or more often"
                )
        return None
