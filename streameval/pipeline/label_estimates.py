"""From a cell's labels and the forecast of the rest, to what its count metrics will be."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Floats
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.pending import PendingState
from streameval.accumulators.state import Batch
from streameval.metrics import counts
from streameval.metrics.averages import Averages
from streameval.metrics.names import MetricKey, report_keys
from streameval.metrics.ranking import Bounds
from streameval.metrics.table import CountMetric
from streameval.pipeline.delays.forecast import Forecast, Seen
from streameval.reports.sections.estimates import FROM_LABELS, EstimatesSection

_SIGNED = ("mcc", "cohen_kappa")


def matrix_of(state: BinaryState | MulticlassState, names: Sequence[Hashable]) -> Floats:
    """Return the weights of a state's outcomes, by decision and label."""
    if isinstance(state, BinaryState):
        tp, fp, fn, tn = state.counts()
        return np.array(np.multiply([[tn, fn], [fp, tp]], state.unit))
    places, matrix = {name: place for place, name in enumerate(names)}, np.zeros((len(names),) * 2)
    unlisted = next((places[name] for name in names if name not in state.declared), 0)
    for truth, prediction, cell in state.cells():
        if cell.count:
            matrix[places.get(prediction, unlisted), places[truth]] += cell.total * state.unit
    return matrix


def seen_in(pending: PendingState, names: Sequence[Hashable]) -> Seen:
    places = {name: place for place, name in enumerate(names)}
    predicted, outcomes = np.zeros(len(names)), np.zeros((len(names),) * 2)
    for decision, tally in pending.predicted.items():
        predicted[places[decision]] = tally.total * pending.unit
    for (decision, label), tally in pending.labelled.items():
        outcomes[places[decision], places[label]] = tally.total * pending.unit
    return Seen(predicted, outcomes)


@lru_cache(64)
def count_keys(task: str, further: tuple[str, ...]) -> dict[str, MetricKey]:
    """Return the keys of a report that follow from its confusion matrix."""
    keys = report_keys(task, further)
    return {name: key for name, key in keys.items() if isinstance(key.metric, CountMetric)}


class FinalCounts:
    """A confusion matrix as it is expected to end, and as it would at either end of each doubt.

    A metric's interval adds up in squares how far each doubt moves it, upwards and downwards apart.
    """

    def __init__(self, known: Floats, forecast: Forecast, names: Sequence[Hashable]) -> None:
        self._names, self.is_ambiguous = names, forecast.is_ambiguous
        matrix = known + forecast.expected
        if len(names) > 2:  # a class that will hardly occur must not count in an average
            occurs = (matrix.sum(0) + matrix.sum(1) > forecast.unit / 2) | known.any(0)
            matrix = matrix * occurs
        self._matrix = matrix
        swung = (matrix + forecast.swings.reshape(-1, *matrix.shape)).clip(0)
        matrices = np.concatenate([matrix[None], swung])
        tp = matrices.diagonal(0, 1, 2)
        fp, fn = matrices.sum(2) - tp, matrices.sum(1) - tp
        self._cells = tp, fp, fn, (matrices.sum((1, 2))[:, None] - tp - fp - fn).clip(0)

    def of_binary(self, keys: dict[str, MetricKey], side: int = 1) -> EstimatesSection:
        """Estimate the metrics of one class against the rest."""
        cells = [each[:, side] for each in self._cells]
        with np.errstate(all="ignore"):
            values = np.array([_formula(key)(*cells) for key in keys.values()])
        metrics = dict(zip(keys, values[:, 0].tolist(), strict=True))
        return EstimatesSection("binary", metrics, _intervals(keys, values), source=FROM_LABELS)

    def of_classes(
        self, keys: dict[str, MetricKey], declared: Sequence[Hashable]
    ) -> EstimatesSection:
        """Estimate multiclass metrics, with intervals for accuracy and macro averages."""
        decisions, labels = np.nonzero(self._matrix)
        state = MulticlassState(declared, None)
        if len(labels):
            state.add_many(
                Batch(labels, None, decisions, self._matrix[decisions, labels], self._names)
            )
        averages = Averages(state)
        metrics = {name: averages.value(key) for name, key in keys.items()}
        with np.errstate(all="ignore"):
            swung = {n: each for n, key in keys.items() if (each := self._swung(key)) is not None}
        values = np.array([metrics[name] + each - each[0] for name, each in swung.items()])
        intervals = _intervals(swung, values.reshape(len(swung), -1)) if swung else {}
        return EstimatesSection("multiclass", metrics, intervals, source=FROM_LABELS)

    def of_class(self, name: Hashable, further: tuple[str, ...]) -> EstimatesSection | None:
        """Return None for a declared class that no event has named."""
        if name not in self._names:
            return None
        return self.of_binary(count_keys("binary", further), self._names.index(name))

    def _swung(self, key: MetricKey) -> Floats | None:
        tp, fp, fn, _ = self._cells
        if key.metric.name == "accuracy" and key.average is None:
            accuracy: Floats = tp.sum(1) / (tp + fn).sum(1)
            return accuracy
        if key.metric.name == "balanced_accuracy" and key.average is None:
            terms, kept = counts.recall(*self._cells), (tp + fn)[0] > 0
        elif key.average == "macro":
            terms, kept = _formula(key)(*self._cells), (tp + fp + fn)[0] > 0
        else:
            return None
        mean: Floats = np.nan_to_num(terms[:, kept]).sum(1) / kept.sum()
        return mean


def _formula(key: MetricKey) -> Callable[..., Floats]:
    assert isinstance(key.metric, CountMetric)
    return key.metric.function


def _intervals(names: Iterable[str], values: Floats) -> dict[str, Bounds]:
    """Each row has a metric's value, and then its value at the two ends of each doubt."""
    centres = values[:, 0]
    steps = (values[:, 1:] - centres[:, None]).reshape(len(values), -1, 2)
    steps = np.where(np.isnan(steps), 0, steps)
    downs, ups = steps.min(2, initial=0), steps.max(2, initial=0)
    lows, highs = centres - np.sqrt((downs**2).sum(1)), centres + np.sqrt((ups**2).sum(1))
    return {
        name: (max(low, -1.0 if name.startswith(_SIGNED) else 0.0), min(high, 1.0))
        for name, low, high in zip(names, lows.tolist(), highs.tolist(), strict=True)
        if not math.isnan(low)
    }
