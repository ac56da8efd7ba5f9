"""How common each kind of outcome has been, and where that has changed."""

from functools import cached_property

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.pipeline.delays.cohorts import COUNT, SQUARES, WEIGHT
from streameval.pipeline.delays.model import TINY, Delays, Lesson

_CLEAR_CHANGE = 7.0  # a log of odds
_FEW_LABELS = 100
_BLURRED = 2  # periods between deliveries


class PastRates:
    """Those of the cohorts that the delays were learned from. A segment's lean on the whole's."""

    def __init__(self, delays: Delays, lesson: Lesson, whole: "PastRates | None" = None) -> None:
        self._delays, self._cohorts, self._lesson, self._whole = (
            delays,
            delays.cohorts,
            lesson,
            whole,
        )
        self._predicted = delays.cohorts.predicted[WEIGHT, lesson.taught].sum(0)
        self._outcomes = delays.cohorts.outcomes[WEIGHT, lesson.taught].sum(0)

    @cached_property
    def labels(self) -> Floats:
        """Each label's share of each decision."""
        predicted, outcomes = self._predicted, self._outcomes
        if self._whole is not None:
            return drawn(outcomes, predicted[:, None], self._whole.labels, self.units)
        is_label = self._cohorts.outcomes[COUNT].any((0, 1))
        unseen = self.units * is_label / len(predicted)
        rates: Floats = (outcomes + unseen) / (predicted + self.units.mean(1))[:, None]
        return rates

    @cached_property
    def hits(self) -> Floats:
        """The share of all predictions that are hits of each class."""
        hits, size = self._outcomes.diagonal(), self._predicted.sum(keepdims=True)
        if self._whole is not None:
            return drawn(hits, size, self._whole.hits, self.units.diagonal())
        rates: Floats = hits / np.maximum(size, TINY)
        return rates

    @cached_property
    def coverage(self) -> Floats:
        """The share of each decision that gets a label in the end."""
        predicted, outcomes = self._predicted, self._outcomes
        prior = np.full(len(predicted), outcomes.sum() / max(predicted.sum(), TINY))
        if self._whole is not None:
            prior = self._whole.coverage
        coverage = drawn(outcomes.sum(1), predicted, prior, self.units.mean(1))
        return np.where(coverage > 1 - 1e-9, 1.0, coverage)

    @cached_property
    def units(self) -> Floats:
        """The weight that one label of each kind stands for, given how much weights vary."""
        if self._whole is not None and self._cohorts.outcomes[COUNT].sum() < _FEW_LABELS:
            return self._whole.units
        everything, kinds = self._cohorts.predicted.sum((1, 2)), self._cohorts.outcomes.sum(1)
        usual = everything[SQUARES] / everything[WEIGHT] if everything[WEIGHT] else 1.0
        units: Floats = (kinds[SQUARES] + usual**2) / (kinds[WEIGHT] + usual)
        return units

    @cached_property
    def onsets(self) -> Ints:
        """The cohorts, among those whose wait is not over, at which the rates clearly change."""
        delays, cohorts, curves = self._delays, self._cohorts, self._lesson.curves
        shares = curves.between(delays.horizon - cohorts.stops, delays.horizon - cohorts.starts)
        scale = delays.awaited / curves.dispersion
        exposures = cohorts.predicted[COUNT].sum(1, keepdims=True) * shares * scale
        counts = cohorts.outcomes[COUNT].reshape(len(cohorts), -1) * scale
        first = int(np.count_nonzero(delays.is_over))
        # About the last delivery of labels, the shares are right only on the whole.
        last = int(np.count_nonzero(cohorts.starts <= delays.horizon - _BLURRED * delays.period))
        if delays.period and first < last < len(cohorts):
            counts, exposures = (
                np.add.reduceat(each, np.arange(last)) for each in (counts, exposures)
            )
        found = [first + place for place in _changes_in(counts[first:], exposures[first:], 2)]
        learned = {onset for onset in self._lesson.onsets[:2] if onset < len(counts)}
        return np.array(sorted(found or learned), np.int64)


def drawn(part: Floats, whole: Floats, prior: Floats, unit: Floats) -> Floats:
    """Return part / whole, with a prior that is worth one label."""
    share: Floats = prior * (part + unit) / (prior * whole + unit)
    return share


def _changes_in(counts: Floats, exposures: Floats, depth: int) -> list[int]:
    """Split where Poisson rates differ most, for as long as chance cannot account for it."""
    if not depth or len(counts) < 2:
        return []

    def fit(labels: Floats, exposure: Floats) -> Floats:
        rates = np.maximum(labels, 1e-12) / np.maximum(exposure, 1e-3)
        likelihood: Floats = (labels * np.log(rates)).sum(-1)
        return likelihood

    (before, whole), (exposed, all_exposed) = (
        (each.cumsum(0)[:-1], each.sum(0)) for each in (counts, exposures)
    )
    gains = fit(before, exposed) + fit(whole - before, all_exposed - exposed)
    kinds, cut = np.count_nonzero(whole), int(gains.argmax()) + 1
    needed = kinds / 2 + (kinds * _CLEAR_CHANGE) ** 0.5 + _CLEAR_CHANGE
    if gains.max() - fit(whole, all_exposed) < needed:
        return []
    earlier = _changes_in(counts[:cut], exposures[:cut], depth - 1)
    later = _changes_in(counts[cut:], exposures[cut:], depth - 1)
    return [*earlier, cut, *(cut + place for place in later)]
