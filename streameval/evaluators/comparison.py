"""Is one model better than another? On the same cases, or on those of two evaluators."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.checks import (
    DEFAULT_MAX_BINS,
    DEFAULT_THRESHOLD,
    Assumed,
    Number,
    Time,
    check_threshold,
)
from streameval.accumulators.engine import BinaryParser, PairFront, PairParser
from streameval.accumulators.padding import check_not_positive
from streameval.accumulators.paired import PairedState, PairReader
from streameval.accumulators.state import Dump
from streameval.evaluators.base import Evaluator
from streameval.evaluators.baseline import check_alike, overall_of
from streameval.evaluators.binary import BinaryEvaluator
from streameval.evaluators.segmented import Segmented
from streameval.evaluators.tasks import AnyEvaluator, Task
from streameval.evaluators.windows import Window
from streameval.metrics.differences.contrast import (
    DIFF,
    Contrast,
    PairedContrast,
    TaskState,
    UnpairedContrast,
    check_compared,
)
from streameval.metrics.differences.inference import MetricDiff
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.reports.cautions import (
    Cautions,
    add_cautions,
    of_baseline,
    of_candidate,
    of_labels,
    of_state,
)
from streameval.reports.report import Report
from streameval.reports.sections.comparison import ComparisonSection
from streameval.reports.widening import enter_difference_effects
from streameval.reports.withholding import (
    NO_DIFF,
    Trust,
    check_trust,
    figures_of,
    keeps_spellings,
    why_withheld,
    withhold,
)

T = TypeVar("T")


class Comparison(PairFront, Evaluator[PairedState]):
    """Two binary classifiers on the same cases, one case at a time.

    A weight says how much a case matters, and not how often it occurred: it moves the metrics as
    repeats would, but scaling all weights alike changes no interval.

    Parameters
    ----------
    positive, threshold, window, max_bins, ignore, trust
        As for `BinaryEvaluator`.
    candidate_threshold
        The candidate's, if it is not `threshold`.

    Examples
    --------
    >>> duel = Comparison()
    >>> duel.update(True, 0.42, 0.91)
    >>> duel.update_many([1, 0, 0], [0.7, 0.6, 0.1], [0.8, 0.3, 0.2])
    >>> gain = duel.diff("accuracy")
    >>> gain.value, round(gain.p_value, 3), gain.verdict, duel.candidate.f1()
    (0.5, 0.5, 'undecided', 1.0)
    """

    task = "comparison"

    def __init__(
        self,
        *,
        positive: Hashable = None,
        threshold: float | None = DEFAULT_THRESHOLD,
        candidate_threshold: float | None = None,
        window: Window | None = None,
        max_bins: int | None = DEFAULT_MAX_BINS,
        ignore: int | str | None = None,
        trust: Trust = None,
    ) -> None:
        trust, own = check_trust(trust), check_threshold(threshold)
        self._reader: PairReader = PairReader(positive, apart=keeps_spellings(trust))
        theirs = Assumed(own) if candidate_threshold is None else candidate_threshold
        self._thresholds = own, check_threshold(theirs)
        Evaluator.__init__(self, window, max_bins, ignore, trust)
        check_not_positive(self._ignore, self._reader.positive)
        self._given = self._reader.given

    @property
    def baseline(self) -> BinaryEvaluator:
        """A copy of the baseline's samples as they are now, without a window."""
        return self._ask(lambda state: self._evaluator_of(state.sides[0]))

    @property
    def candidate(self) -> BinaryEvaluator:
        """The same for the candidate."""
        with self._lock:
            evaluator = self._ask(lambda state: self._evaluator_of(state.sides[1]))
            if words := self._cautions().get("candidate_threshold"):
                evaluator._impose({"threshold": words})
            return evaluator

    def revert(
        self,
        y_true: object,
        baseline: Number | None = None,
        candidate: Number | None = None,
        *,
        y_pred: object = None,
        candidate_pred: object = None,
        weight: Number = 1.0,
        time: Time | None = None,
    ) -> None:
        """Undo an `update` that had the same arguments."""
        self._revert_checked(y_true, (baseline, candidate), (y_pred, candidate_pred), weight, time)

    def diff(self, name: str, level: float = DEFAULT_LEVEL, *, anytime: bool = False) -> MetricDiff:
        """The candidate's metric less the baseline's, with its test.

        Pass `anytime` if you ask again as cases come; the verdict then allows for that.
        """
        check_compared(name, "binary")
        diff = self._ask(lambda state: PairedContrast(state).diff(name, level, anytime=anytime))
        return NO_DIFF if self._why_withheld(figures_of(name + DIFF)) else diff

    def report(self, metrics: Sequence[str] = (), *, anytime: bool = False) -> Report:
        """The baseline's report, with every difference under `comparison`."""
        with self._lock:
            report = self.baseline.report(metrics)
            report.window = self._window_facts()
            report.notes += self._notes_on_strays()
            add_cautions(report, self._cautions())
            report.comparison = self._ask(
                lambda state: _with_thresholds(PairedContrast(state), metrics, anytime)
            )
            withhold(report, report.cautions)
            return report

    def _evaluator_of(self, side: BinaryState) -> BinaryEvaluator:
        is_default = isinstance(self._thresholds[0], Assumed)
        evaluator = BinaryEvaluator(
            positive=self._reader.positive,
            threshold=side.threshold if is_default else float(side.threshold),
            max_bins=side.sketch.max_bins,
            trust=self._trust,
        )
        evaluator._keeper.state.absorb(side, side.unit)
        evaluator._given.absorb(self._given)
        return evaluator

    def _without_padding(
        self, y_true: object, score: Any, y_pred: Any, **others: object
    ) -> list[object]:
        y_true, own, decided, theirs, their_decisions, *rest = super()._without_padding(
            y_true, score[0], y_pred[0], candidate=score[1], candidate_pred=y_pred[1], **others
        )
        return [y_true, (own, theirs), (decided, their_decisions), *rest]

    def _label_cautions(self, state: PairedState) -> Cautions:
        own, theirs = (of_labels(self._given, self._reader.positive, side) for side in state.sides)
        return own or theirs

    def _cautions_of(self, state: PairedState) -> Cautions:
        own = self._label_cautions(state) | of_state(state.baseline)
        return own | of_candidate(*state.sides, "candidate_threshold")

    def _new_parser(self) -> PairParser:
        positive, known = self._reader.positive, self._reader.known
        return PairParser(*(BinaryParser(at, positive, *known) for at in self._thresholds))

    def _empty_state(self) -> PairedState:
        return PairedState(self._thresholds, self._max_bins)

    def _task_settings(self) -> Dump:
        thresholds = zip(("threshold", "candidate_threshold"), self._thresholds, strict=True)
        return {"positive": self._reader.positive, **dict(thresholds)}

    def _names(self) -> list[Hashable]:
        return [self._reader.positive]


class UnpairedComparison:
    """What `compare` returns. It reads its two evaluators each time that it is asked."""

    def __init__(self, baseline: AnyEvaluator, candidate: AnyEvaluator) -> None:
        check_alike(Task(baseline), Task(candidate))
        self.baseline, self.candidate = baseline, candidate

    def diff(self, name: str, level: float = DEFAULT_LEVEL, *, anytime: bool = False) -> MetricDiff:
        """As for a `Comparison`."""
        check_compared(name, self.candidate.task)
        diff = self._ask(lambda contrast: contrast.diff(name, level, anytime=anytime))
        kinds = [*self.baseline._cautions(), *self.candidate._cautions()]
        return NO_DIFF if why_withheld(kinds, figures_of(name + DIFF)) else diff

    def report(self, metrics: Sequence[str] = (), *, anytime: bool = False) -> Report:
        """The candidate's report, with every difference under `comparison`."""
        report = self.candidate.report(metrics)
        report.comparison = self._ask(lambda c: _with_thresholds(c, metrics, anytime))
        add_cautions(report, of_baseline(self.baseline._cautions()))
        withhold(report, report.cautions)
        enter_difference_effects(report, self._design_effect)
        return report

    def __repr__(self) -> str:
        return f"<UnpairedComparison of {self.candidate.n:,} samples with {self.baseline.n:,}>"

    def _ask(self, question: Callable[[Contrast], T]) -> T:
        task, own = (
            self.candidate.task,
            self.baseline.copy()._keeper.current(),
        )  # one lock at a time

        def ask(theirs: TaskState) -> T:
            contrast = UnpairedContrast(task, own, theirs)
            contrast.design_effect = self._design_effect
            return question(contrast)

        return self.candidate._ask(ask)

    def _design_effect(self, key: str) -> float:
        return max(side._design_effect(key) for side in (self.baseline, self.candidate))


def _with_thresholds(
    contrast: Contrast, metrics: Sequence[str], anytime: bool
) -> ComparisonSection:
    section = ComparisonSection.of(contrast, metrics, anytime=anytime)
    section.note_thresholds(contrast)
    return section


def compare(
    baseline: AnyEvaluator | Segmented[AnyEvaluator],
    candidate: AnyEvaluator | Segmented[AnyEvaluator],
) -> UnpairedComparison:
    """Two evaluators that saw different cases, such as two weeks or the arms of an A/B test.

    For the same cases, a `Comparison` tells far smaller differences apart.

    >>> last_week, today = BinaryEvaluator(), BinaryEvaluator()
    >>> last_week.update_many([1] * 200, y_pred=[1] * 180 + [0] * 20)
    >>> today.update_many([1] * 200, y_pred=[1] * 150 + [0] * 50)
    >>> compare(last_week, today).diff("recall").verdict
    'worse'
    """
    return UnpairedComparison(
        overall_of(baseline, "the baseline"), overall_of(candidate, "the candidate")
    )
