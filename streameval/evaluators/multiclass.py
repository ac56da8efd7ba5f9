"""The evaluator of a task in which each sample has one of several classes."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import DEFAULT_MAX_BINS, check_whole
from streameval.accumulators.classes import ClassConstraints, ClassReader, check_names
from streameval.accumulators.engine import COMPILED, ClassFront, ClassLane
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.name_order import by_precedence
from streameval.accumulators.state import Batch, Dump, Sample
from streameval.errors import InputError, quoted
from streameval.evaluators.averaged import AveragedEvaluator
from streameval.evaluators.windows import Window
from streameval.metrics import overall, probabilities, top_scores


class ConfusionMatrix(NamedTuple):
    """Weights by true class in rows, and by predicted class in columns."""

    classes: list[Hashable]
    matrix: Floats


class MulticlassEvaluator(ClassFront, AveragedEvaluator[MulticlassState]):
    """Metrics of a multiclass classifier, one sample at a time.

    Parameters
    ----------
    classes
        Every class, in the order of rows of scores, of ties and of the report. Without it, classes
        may appear at any time, scores come as dicts, and the order is that of the sorted names.
    window, max_bins, ignore
        As for `BinaryEvaluator`. Each class has a sketch of its own.
    softmax
        Whether scores come as logits, which are then turned into probabilities.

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
    ) -> None:
        if not isinstance(softmax, bool):
            raise InputError(f"softmax must be True or False, not {quoted(softmax)}")
        declared = () if classes is None else check_names(classes, "classes")
        self._reader = ClassReader(declared, softmax=softmax)
        # Once taken, it covers all that the window holds, and perhaps samples that have left it.
        self._constraints: ClassConstraints | None = None
        AveragedEvaluator.__init__(self, window, max_bins, ignore)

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

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return self._ask(overall.balanced_accuracy)

    def geometric_mean(self) -> float:
        """The geometric mean of the classes' recalls."""
        return self._ask(overall.geometric_mean)

    def mcc(self) -> float:
        """Matthews' correlation between truth and prediction."""
        return self._ask(overall.mcc)

    def cohen_kappa(self) -> float:
        """Agreement beyond chance, where 1 is perfect and 0 is chance."""
        return self._ask(overall.cohen_kappa)

    def log_loss(self) -> float:
        """The mean of -ln(the true class's score), clipped as in scikit-learn."""
        return self._ask(overall.log_loss)

    def brier(self) -> float:
        """The mean squared error of the scores, summed over classes: from 0 to 2."""
        return self._ask(overall.brier)

    def top_k_accuracy(self, k: int) -> float:
        """The share of scored samples whose true class is among the `k` highest scores."""
        return self._ask(partial(top_scores.top_k_accuracy, check_whole(k, "k", 1)))

    def ece_top(self, bins: int = probabilities.DEFAULT_BINS) -> float:
        """The calibration error of the predicted class's score: deep learning's ECE."""
        return self._ask(top_scores.ece_top, bins)

    def _next_lane(self, latest: Sample | None = None) -> ClassLane | None:
        fast_path = self._keeper.fast_path() if COMPILED else None
        if fast_path is None or fast_path.state is None or fast_path.pane is not None:
            return None
        state = self._keeper.state
        names: Sequence[Hashable] = latest[1] if latest and latest[-1] and not self.softmax else ()
        is_whole = len(names) == len(state.classes) and not state.unlisted.count
        names = names if is_whole and fast_path.recent is None else ()
        classes = [state.classes[name] for name in names]
        return ClassLane(
            state.routes,
            tuple(names),
            by_precedence(names, state.declared) if names else (),
            [one.sketch for one in classes],
            state.scored,
            [one.named for one in classes],
            state.top.ranks,
            state.top.confidence,
            fast_path.recent,
        )

    def _admit(self, samples: Sample | Batch) -> None:
        if isinstance(samples, Batch):
            constraints = ClassConstraints.of_batch(samples.with_weight())
        else:
            constraints = ClassConstraints.of_sample(samples)
        if self._constraints is not None:
            with suppress(InputError):  # it may clash only with samples that have left
                self._constraints = self._constraints.joined(constraints)
                return
        self._constraints = self._ask(ClassConstraints.of_state).joined(constraints)

    def _check_mergeable(self, other: object) -> None:
        super()._check_mergeable(other)
        assert isinstance(other, MulticlassEvaluator)
        self._ask(ClassConstraints.of_state).joined(other._ask(ClassConstraints.of_state))

    def _empty_state(self) -> MulticlassState:
        return MulticlassState(self._reader.declared, self._max_bins)

    def _settings(self) -> Dump:
        return super()._settings() | ({"softmax": True} if self.softmax else {})

    def _task_settings(self) -> Dump:
        return {"classes": list(self._reader.declared) or None}
