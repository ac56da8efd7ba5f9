"""The evaluator of a task in which each sample has any number of labels."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from streameval.accumulators.checks import DEFAULT_MAX_BINS, DEFAULT_THRESHOLD
from streameval.accumulators.classes import check_names
from streameval.accumulators.engine import Front, LabelSetParser
from streameval.accumulators.labelsets import LabelSetReader
from streameval.accumulators.multilabel import MultilabelState
from streameval.accumulators.state import Dump
from streameval.evaluators.averaged import AveragedEvaluator
from streameval.evaluators.windows import Window
from streameval.metrics import overall
from streameval.metrics.table import Average
from streameval.reports.withholding import Figures, Trust


class MultilabelEvaluator(Front, AveragedEvaluator[MultilabelState]):
    """Metrics of a multilabel classifier, one sample at a time.

    Parameters
    ----------
    labels
        Every label, in the order of indicator rows and of the report.
    threshold
        One for all labels, one for each in order, or a dict in which a missing label has 0.5.
    window, max_bins, trust
        As for `BinaryEvaluator`. Each label has a sketch of its own.

    Examples
    --------
    >>> ev = MultilabelEvaluator(labels=["a", "b"], threshold={"b": 0.1})
    >>> ev.update({"a"}, {"a": 0.9, "b": 0.2})
    >>> ev.update([1, 1], [0.8, 0.3])
    >>> ev.hamming_loss(), ev["b"].precision()
    (0.25, 0.5)
    """

    task = "multilabel"

    def __init__(
        self,
        labels: Iterable[Hashable],
        *,
        threshold: float | Sequence[float] | Mapping[Any, float] | None = DEFAULT_THRESHOLD,
        window: Window | None = None,
        max_bins: int | None = DEFAULT_MAX_BINS,
        trust: Trust = None,
    ) -> None:
        self._reader: LabelSetReader = LabelSetReader(check_names(labels, "labels"))
        self._thresholds = self._reader.thresholds(threshold)
        AveragedEvaluator.__init__(self, window, max_bins, None, trust)
        self._given = self._reader.given

    @property
    def labels(self) -> list[Hashable]:
        return list(self._thresholds)

    @property
    def threshold(self) -> dict[Hashable, float]:
        """Each label's threshold."""
        return dict(self._thresholds)

    def hamming_loss(self) -> float:
        """The share of all labels of all samples that are wrong."""
        return self._figure(Figures.COUNTS, overall.hamming_loss)

    def balanced_accuracy(self, average: Average = "macro") -> float:
        """The mean of recall and specificity."""
        return self._averaged("balanced_accuracy", average)

    def geometric_mean(self, average: Average = "macro") -> float:
        """The geometric mean of recall and specificity."""
        return self._averaged("geometric_mean", average)

    def mcc(self, average: Average = "macro") -> float:
        """Matthews' correlation between truth and prediction, from -1 to 1."""
        return self._averaged("mcc", average)

    def cohen_kappa(self, average: Average = "macro") -> float:
        """Agreement beyond chance, where 1 is perfect and 0 is chance."""
        return self._averaged("cohen_kappa", average)

    def log_loss(self, average: Average = "macro") -> float:
        """The mean of -ln(the probability given to the truth), clipped as in scikit-learn."""
        return self._averaged("log_loss", average)

    def brier(self, average: Average = "macro") -> float:
        """The mean squared difference between the score and the truth."""
        return self._averaged("brier", average)

    def _new_parser(self) -> LabelSetParser:
        truths, decisions = map(self._given.of_column, ("y_true", "y_pred"))
        return LabelSetParser(self._thresholds, truths, decisions)

    def _empty_state(self) -> MultilabelState:
        return MultilabelState(self._thresholds, self._max_bins)

    def _task_settings(self) -> Dump:
        return {"labels": self.labels, "threshold": list(self._thresholds.values())}
