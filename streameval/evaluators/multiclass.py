"""The evaluator of a task in which each sample has one of several classes."""

import math
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple, Self

from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import DEFAULT_MAX_BINS, check_whole
from streameval.accumulators.classes import (
    ClassConstraints,
    ClassReader,
    cells_of,
    check_names,
    classes_of,
)
from streameval.accumulators.engine import ClassParser, Front, plain_accuracy
from streameval.accumulators.given_labels import NO_PREDICTION
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.name_order import Unordered, in_name_order
from streameval.accumulators.spellings import Spellings
from streameval.accumulators.state import Batch, Dump, Sample
from streameval.errors import InputError, quoted
from streameval.evaluators.averaged import AveragedEvaluator
from streameval.evaluators.windows import Window
from streameval.metrics import agreement, overall, probabilities, top_scores
from streameval.reports.cautions import why_classes_differ
from streameval.reports.withholding import Figures, Trust, keeps_spellings

_CLASSES_PER_MISS = 8


class ConfusionMatrix(NamedTuple):
    """Weights by true class in rows, and by predicted class in columns."""

    classes: list[Hashable]
    matrix: Floats


class MulticlassEvaluator(Front, AveragedEvaluator[MulticlassState]):
    """Metrics of a multiclass classifier, one sample at a time.

    Parameters
    ----------
    classes
        Every class, in the order of rows of scores, of ties and of the report. Without it, classes
        may appear at any time, scores come as dicts, and the order is that of the sorted names.
    window, max_bins, ignore, trust
        As for `BinaryEvaluator`. Each class has a sketch of its own.
    softmax
        Whether scores come as logits, which are then turned into probabilities.
    ordered
        Whether `weighted_kappa` may go by the order of `classes`. It is False for classes that were
        taken from the scores in a log.

    Examples
    --------
    >>> ev = MulticlassEvaluator()
    >>> ev.update("cat", {"cat": 0.7, "dog": 0.3})
    >>> ev.update("dog", {"cat": 0.6, "dog": 0.4})
    >>> ev.accuracy(), ev.recall(average="macro"), ev["cat"].roc_auc()
    (0.5, 0.5, 1.0)
    """

    task = "multiclass"
    _reader: ClassReader

    def __init__(
        self,
        classes: Iterable[Hashable] | None = None,
        *,
        window: Window | None = None,
        max_bins: int | None = DEFAULT_MAX_BINS,
        ignore: int | str | None = None,
        softmax: bool = False,
        ordered: bool = True,
        trust: Trust = None,
    ) -> None:
        for name, given in (("softmax", softmax), ("ordered", ordered)):
            if not isinstance(given, bool):
                raise InputError(f"{name} must be True or False, not {quoted(given)}")
        declared = () if classes is None else check_names(classes, "classes")
        if declared and not ordered:
            declared = Unordered(declared)
        self._reader = ClassReader(declared, softmax=softmax)
        # Once taken, it covers all that the window holds, and perhaps samples that have left it.
        self._constraints: ClassConstraints | None = None
        self._misses = 0  # of a parser that lacks some of their classes
        self._spellings = Spellings()  # of the classes in the constraints
        AveragedEvaluator.__init__(self, window, max_bins, ignore, trust)

    @property
    def classes(self) -> list[Hashable]:
        """The declared classes, or else those that the samples now counted mention."""
        return list(self._names())

    @property
    def softmax(self) -> bool:
        return self._reader.softmax

    def confusion(self) -> ConfusionMatrix:
        """(classes, matrix), with true classes in rows."""
        return self._ask(lambda state: ConfusionMatrix(list(state.matrix_names()), state.matrix()))

    def accuracy(self) -> float:
        """The share of samples that are right."""
        if (value := plain_accuracy(self)) is not None:
            return value
        with self._lock:
            if self._lane is not None and self._window is None and self._ask(self._stays_sound):
                self._lane.vouch()
            return super().accuracy()

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return self._figure(Figures.COUNTS, overall.balanced_accuracy)

    def geometric_mean(self) -> float:
        """The geometric mean of the classes' recalls."""
        return self._figure(Figures.COUNTS, overall.geometric_mean)

    def mcc(self) -> float:
        """Matthews' correlation between truth and prediction."""
        return self._figure(Figures.COUNTS, overall.mcc)

    def cohen_kappa(self) -> float:
        """Agreement beyond chance, where 1 is perfect and 0 is chance."""
        return self._figure(Figures.COUNTS, overall.cohen_kappa)

    def weighted_kappa(self, weights: Literal["linear", "quadratic"]) -> float:
        """Kappa for ordered classes, where an error costs its distance or the square of that."""
        kappa = partial(agreement.weighted_kappa, agreement.power_of(weights))
        return self._figure(Figures.COUNTS, kappa)

    def log_loss(self) -> float:
        """The mean of -ln(the true class's score), clipped as in scikit-learn."""
        return self._figure(Figures.SCORES, overall.log_loss)

    def brier(self) -> float:
        """The mean squared error of the scores, summed over classes: from 0 to 2."""
        return self._figure(Figures.SCORES, overall.brier)

    def top_k_accuracy(self, k: int) -> float:
        """The share of scored samples whose true class is among the `k` highest scores."""
        return self._figure(
            Figures.SCORES, partial(top_scores.top_k_accuracy, check_whole(k, "k", 1))
        )

    def ece_top(self, bins: int = probabilities.DEFAULT_BINS) -> float:
        """The calibration error of the predicted class's score: deep learning's ECE."""
        return self._figure(Figures.TOP_SCORE, top_scores.ece_top, bins)

    def reset(self) -> None:
        """Forget every sample, and the time of a window. The settings stay."""
        with self._lock:
            super().reset()
            self._constraints, self._spellings = None, Spellings()

    def _new_parser(self) -> ClassParser | None:
        if self._constraints is None:
            return None
        classes, fewest_named, outside = self._constraints
        declared = self._reader.declared
        names = declared or in_name_order(classes)
        labels = list(filter(self._is_plain_label, names))
        return ClassParser(names, labels, bool(declared), self.softmax, fewest_named, outside)

    def _is_plain_label(self, name: Hashable) -> bool:
        try:
            self._reader.name(name, "y_true")
        except InputError:
            return False
        return not self._is_padding(name)

    def _follows(self, whole: Self) -> bool:
        """A segment whose samples outlast the whole's has constraints of its own."""
        own, theirs = self._constraints, whole._constraints
        if own is None or theirs is None:
            return own is None
        with suppress(InputError):
            if theirs.joined(own) == theirs:
                self._spellings.note(theirs.classes - own.classes)
                self._constraints = theirs
        return self._constraints is theirs

    def _constrain(self, constraints: ClassConstraints) -> None:
        with self._lock:
            self._constraints, self._misses = constraints, 0
            self._lane = self._parser = None

    def _widen(self, constraints: ClassConstraints) -> None:
        """A parser costs as much as its classes, so without scores it serves on for a while."""
        if constraints == self._constraints and not self._misses:
            return
        self._constraints, self._misses = constraints, self._misses + 1
        is_scored = constraints.fewest_named < math.inf
        if is_scored or self._misses > len(constraints.classes) // _CLASSES_PER_MISS:
            self._constrain(constraints)

    def _admit(self, samples: Sample | Batch) -> None:
        if isinstance(samples, Batch):
            constraints = ClassConstraints.of_batch(samples.with_weight())
        else:
            constraints = ClassConstraints.of_sample(samples)
        if self._constraints is not None:
            with suppress(InputError):  # it may clash only with samples that have left
                self._widen(self._joined(self._constraints, constraints, samples))
                return
        self._spellings.note((held := self._ask(ClassConstraints.of_state)).classes)
        self._constrain(self._joined(held, constraints, samples))

    def _joined(
        self, held: ClassConstraints, new: ClassConstraints, samples: Sample | Batch
    ) -> ClassConstraints:
        """Classes that were not declared are looked at when they first come."""
        both = held.joined(new)
        if both.classes is held.classes or self._reader.declared:
            return both
        labels, scored, predicted = classes_of(samples)
        if not keeps_spellings(self._trust):
            self._spellings.admit(in_name_order(new.classes - held.classes), held.classes, scored)
        size = len(samples) if isinstance(samples, Batch) else 1
        doubt = why_classes_differ(labels, scored, size, "scores") or why_classes_differ(
            labels, predicted, size, "predictions", cells_of(samples)
        )
        if doubt and "classes" not in self._trust and not self._ask(self._is_plainly_sound):
            raise InputError(doubt)
        return both

    def _is_plainly_sound(self, state: MulticlassState) -> bool:
        """Some class is both a label and an output, and no other numbering could fit better."""
        is_mostly_right = state.right.count > state.wrong.count
        if state.declared:
            return not state.unlisted.count or is_mostly_right
        classes = state.classes
        for name in (0, "0", -1, "-1") if is_mostly_right else classes:
            one = classes.get(name)
            if one and not (one.hits.count or one.misses.count or name == NO_PREDICTION):
                return False
        if not state.scored.count:
            return state.right.count > 0
        return any(one.hits.count and one.named.count for one in classes.values())

    def _stays_sound(self, state: MulticlassState) -> bool:
        """Whether it is plainly sound, however the counts in its cells may change."""
        if self._imposed or self._whole is not None or self._constraints is None:
            return False
        if state.declared:
            return not state.unlisted.count
        may_gain_scores = not state.scored.count and self._constraints.fewest_named < math.inf
        return not (may_gain_scores or state.has_foreign_class) and self._is_plainly_sound(state)

    def _check_mergeable(self, other: object) -> None:
        super()._check_mergeable(other)
        assert isinstance(other, MulticlassEvaluator)
        own, theirs = (each._ask(ClassConstraints.of_state) for each in (self, other))
        own.joined(theirs)
        if not keeps_spellings(self._trust):
            self._spellings.note(own.classes)
            self._spellings.admit(theirs.classes - own.classes, own.classes, theirs.classes)

    def _empty_state(self) -> MulticlassState:
        return MulticlassState(self._reader.declared, self._max_bins)

    def _settings(self) -> Dump:
        settings = super()._settings()
        if self.softmax:
            settings["softmax"] = True
        if isinstance(self._reader.declared, Unordered):
            settings["ordered"] = False
        return settings

    def _task_settings(self) -> Dump:
        return {"classes": list(self._reader.declared) or None}
