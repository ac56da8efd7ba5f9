"""The evaluator that needs no labels."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

from streameval.accumulators import checks, columns
from streameval.accumulators.binary import BinaryReader, BinaryState
from streameval.accumulators.checks import Number, Time
from streameval.accumulators.classes import ClassReader
from streameval.accumulators.engine import plain_decision
from streameval.accumulators.state import Dump
from streameval.errors import InputError, quoted
from streameval.evaluators.estimating import Estimation, check_estimable
from streameval.evaluators.reference import Reference, ScoredState
from streameval.evaluators.segmented import TASKS, Segmented
from streameval.evaluators.storable import Storable
from streameval.evaluators.tasks import AnyEvaluator
from streameval.evaluators.windows import Window
from streameval.metrics.counts import ratio
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import ESTIMATED, MetricKey, binary_metric, requested_key
from streameval.metrics.ranking import UNDEFINED, Bounds
from streameval.metrics.table import Average
from streameval.reports.cautions import Cautions, add_cautions, no_threshold, without_trusted
from streameval.reports.report import Report
from streameval.reports.sections.traffic import TrafficSection
from streameval.reports.withholding import (
    Trust,
    check_trust,
    figures_of,
    keeps_spellings,
    why_withheld,
    withhold,
)

T = TypeVar("T")


class LabelFreeEvaluator(Storable):
    """Estimates of a classifier's metrics from its scores alone.

    They are right for as long as a score means what it did in the reference.

    Parameters
    ----------
    reference
        A binary or multiclass evaluator, from when the model was known to be good. What it holds
        now is copied, with its threshold, its classes, `softmax` and `max_bins`.
    window
        A `Last`, `Sliding` or `Decay`. Without one, every score counts.
    trust
        As for `BinaryEvaluator`, besides the reference's own.

    Examples
    --------
    >>> from streameval import BinaryEvaluator
    >>> reference = BinaryEvaluator()
    >>> reference.update_many([0, 0, 0, 1, 0, 1, 1, 1], [0.2] * 4 + [0.9] * 4)
    >>> live = LabelFreeEvaluator(reference)
    >>> live.update_many([0.2, 0.2, 0.2, 0.9])
    >>> live.flag_rate(), live.precision(), live.recall(), live.ks_distance()
    (0.25, 0.75, 0.5, 0.25)
    """

    def __init__(
        self,
        reference: AnyEvaluator | Segmented[AnyEvaluator],
        *,
        window: Window | None = None,
        trust: Trust = None,
    ) -> None:
        whole = reference.overall if isinstance(reference, Segmented) else reference
        self._reference = Reference.of(whole)
        self._task_settings = whole._task_settings()
        # It is given each decision as the label, so its sketches hold the scores by decision.
        settings: Dump = whole._settings() | {"window": window}
        settings["trust"] = [*whole.trust, *check_trust(trust)]
        for of_labels in ("positive", "ignore"):
            settings.pop(of_labels, None)
        self._predicted: AnyEvaluator = type(whole)(**settings)
        self._reader = _reader_for(self._task_settings, self._predicted.trust)

    @property
    def window(self) -> Window | None:
        return self._predicted.window

    @property
    def n(self) -> int:
        """How many predictions count now, whatever their weight."""
        return self._predicted.n

    @property
    def late(self) -> int:
        """How many were left out because they came too late for a `Sliding` window."""
        return self._predicted.late

    def update(
        self,
        score: object,
        *,
        y_pred: object = None,
        weight: Number = 1.0,
        time: Time | None = None,
    ) -> None:
        """Count one prediction. The arguments are as for the reference's own `update`."""
        predicted: Any = self._predicted
        plain = plain_decision(predicted, score) if y_pred is None else None
        decision = self._decision(score, y_pred) if plain is None else plain
        predicted.update(decision, score, y_pred=decision, weight=weight, time=time)
        if plain is None and y_pred is None and isinstance(self._reader, BinaryReader):
            self._note_scale(checks.check_score(score))

    def update_many(
        self, score: object, *, y_pred: object = None, weight: object = 1.0, time: object = None
    ) -> None:
        """`update` for columns. If any prediction is refused, none is counted."""
        if isinstance(self._reader, ClassReader):
            score = list(score) if isinstance(score, Iterator) else score
            decided: object = self._reader.decisions(score, y_pred)
        else:
            score = scores = columns.check_scores(score)
            decided = scores > self._task_settings["threshold"]
            if y_pred is not None:
                decided = flags = columns.check_labels(y_pred, self._reader, "y_pred")
                columns.common_length(score=scores, y_pred=flags)
        self._predicted.update_many(decided, score, y_pred=decided, weight=weight, time=time)
        if y_pred is None and isinstance(self._reader, BinaryReader):
            self._note_scale(scores.min(initial=0), scores.max(initial=0))

    def revert(
        self,
        score: object,
        *,
        y_pred: object = None,
        weight: Number = 1.0,
        time: Time | None = None,
    ) -> None:
        """Undo an `update` that had the same arguments."""
        decision = self._decision(score, y_pred)
        self._predicted._revert_checked(decision, score, decision, weight, time)

    def advance(self, time: Time) -> None:
        """Age a time window to `time` without a prediction."""
        self._predicted.advance(time)

    def metric(
        self, name: str, *, average: Average | None = None, beta: float | None = None
    ) -> float:
        """The estimate of a count or ranking metric. Classes average as macro unless told."""
        value = self._compare(Estimation.value, self._key(name, average, beta))
        return math.nan if self._withholds(ESTIMATED + name) else value

    def interval(self, name: str, level: float = DEFAULT_LEVEL) -> Bounds:
        """Where the value that the labels will give should lie."""
        if ends := self._compare(Estimation.interval, self._key(name, None, None), level):
            return UNDEFINED if self._withholds(ESTIMATED + name) else ends
        raise InputError(f"the estimate of {name} has no interval")

    def accuracy(self) -> float:
        return self.metric("accuracy")

    def precision(self, average: Average | None = None) -> float:
        return self.metric("precision", average=average)

    def recall(self, average: Average | None = None) -> float:
        return self.metric("recall", average=average)

    def f1(self, average: Average | None = None) -> float:
        return self.metric("f1", average=average)

    def roc_auc(self, average: Average | None = None) -> float:
        return self.metric("roc_auc", average=average)

    def average_precision(self, average: Average | None = None) -> float:
        return self.metric("average_precision", average=average)

    def flag_rate(self) -> float:
        """The share of a binary task's predictions, by weight, that are positive."""
        rate = float(self._rate("flag_rate", "class_rates()"))
        return math.nan if self._withholds("flag_rate") else rate

    def class_rates(self) -> dict[str, float]:
        """The share of a multiclass task's predictions, by weight, that each class has."""
        return dict(self._rate("class_rates", "flag_rate()"))

    def psi(self) -> float:
        """The population stability index of the scores; among classes, the greatest."""
        return self._compare(Estimation.distance, "psi")

    def ks_distance(self) -> float:
        """The Kolmogorov-Smirnov distance to the reference's scores; likewise."""
        return self._compare(Estimation.distance, "ks_distance")

    def report(self, metrics: Sequence[str] = ()) -> Report:
        """That of a replay without labels: `metrics` are undefined, and `estimated` is filled."""
        blank = type(self._predicted)(**self._task_settings)
        report = blank.report(metrics)

        def enter(state: ScoredState) -> None:
            report.window = self._predicted._window_facts()
            report.traffic = _traffic(state)
            estimation = Estimation(self._reference, state)
            estimation.enter(report, state.n, further=metrics)
            estimation.enter_overview(report)
            add_cautions(report, cautions := self._cautions(estimation))
            withhold(report, cautions)

        self._predicted._ask(enter)
        return report

    def reset(self) -> None:
        """Forget every prediction. The reference stays."""
        self._predicted.reset()

    def empty_copy(self) -> Self:
        """A new one with this reference and window, and no predictions."""
        return self._around(self._reference, self._task_settings, self._predicted.empty_copy())

    def __repr__(self) -> str:
        return (
            f"<LabelFreeEvaluator of {self.n:,} predictions, "
            f"with a reference of {self._reference.n:,} labels>"
        )

    def _note_scale(self, *scores: float) -> None:
        is_assumed = isinstance(self._task_settings["threshold"], checks.Assumed)
        if is_assumed and not self._predicted._imposed and any(map(checks.is_off_scale, scores)):
            self._predicted._impose({"threshold": no_threshold()})

    def _cautions(self, estimation: Estimation) -> Cautions:
        cautions = (
            self._predicted._imposed | self._predicted._time_cautions() | estimation.cautions()
        )
        return without_trusted(cautions, self._predicted.trust)

    def _withholds(self, key: str) -> bool:
        return why_withheld(self._compare(self._cautions), figures_of(key)) is not None

    def _decision(self, score: object, y_pred: object) -> object:
        if isinstance(self._reader, ClassReader):
            names, _ = self._reader.scores(score)
            return self._reader.sample(names[0], score, y_pred, 1.0)[3]
        is_above = checks.check_score(score) > self._task_settings["threshold"]
        return is_above if y_pred is None else self._reader.check(y_pred, "y_pred")

    def _key(self, name: str, average: Average | None, beta: float | None) -> MetricKey:
        if self._reference.task != "binary":
            return check_estimable(requested_key(name, self._reference.task, average, beta))
        if average is not None:
            raise InputError(f"a binary task takes no average, such as {quoted(average)}")
        return check_estimable(MetricKey(binary_metric(name, beta), None))

    def _compare(self, question: Callable[..., T], *arguments: object) -> T:
        return self._predicted._ask(lambda s: question(Estimation(self._reference, s), *arguments))

    def _rate(self, name: str, instead: str) -> Any:
        if (rate := getattr(self._predicted._ask(_traffic), name)) is None:
            raise InputError(f"a {self._reference.task} task has {instead} instead")
        return rate

    def _check_mergeable(self, other: object) -> None:
        if not isinstance(other, LabelFreeEvaluator):
            raise InputError(f"cannot merge a LabelFreeEvaluator with a {type(other).__name__}")
        if (own := self._reference.fingerprint) != (theirs := other._reference.fingerprint):
            raise InputError(
                f"cannot merge evaluators that differ in reference: {own} and {theirs}"
            )
        self._predicted._check_mergeable(other._predicted)

    def _absorb(self, other: Self) -> None:
        self._predicted._absorb(other._predicted)

    def _names(self) -> Iterable[object]:
        return [self._task_settings.get("positive"), *self._predicted._names()]

    def _dump(self) -> Dump:
        return {
            "kind": "label_free",
            "settings": checks.stored_thresholds(self._task_settings),
            "reference": self._reference.dump(),
            "predicted": self._predicted._dump(),
        }

    @classmethod
    def _restored(cls, dump: Dump) -> Self:
        reference = Reference.restored(dump["reference"])
        predicted = TASKS[reference.task]._restored(dump["predicted"])
        settings = TASKS[reference.task](**dump["settings"])._task_settings()
        return cls._around(reference, settings, predicted)

    @classmethod
    def _around(cls, reference: Reference, settings: Dump, predicted: AnyEvaluator) -> Self:
        twin = object.__new__(cls)
        twin._reference, twin._task_settings, twin._predicted = reference, settings, predicted
        twin._reader = _reader_for(settings, predicted.trust)
        return twin


def _reader_for(settings: Dump, trust: Sequence[str]) -> BinaryReader | ClassReader:
    if "positive" in settings:
        return BinaryReader(settings["positive"], apart=keeps_spellings(trust))
    return ClassReader(tuple(settings["classes"] or ()))


def _traffic(state: ScoredState) -> TrafficSection:
    if isinstance(state, BinaryState):
        flagged, _, _, rest = state.counts()
        return TrafficSection(state.n, flag_rate=ratio(flagged, flagged + rest))
    shares = {str(name): state.classes[name].hits.total for name in state.names()}
    rates = {name: ratio(weight, state.right.total) for name, weight in shares.items()}
    return TrafficSection(state.n, class_rates=rates)
