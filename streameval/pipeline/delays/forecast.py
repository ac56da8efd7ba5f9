"""The labels that a cell's recent predictions have yet to get.

Each kind of outcome has shown some labels, and a known share of its labels is due by now. The rest
follow a negative binomial, widened by the doubt in that share. A prior worth one label says that
the kind is as common as of late. So the newest predictions, of which no label is due, get a wide
interval, and it stops mattering after a few labels.

The labels that are due are mostly those of the older predictions. So where the rates have clearly
changed, the predictions before and after are taken apart.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.metrics.intervals import DEFAULT_LEVEL, z_score
from streameval.pipeline.delays.cohorts import COUNT, SQUARES, WEIGHT
from streameval.pipeline.delays.model import Delays, Lesson
from streameval.pipeline.delays.stretch import Overlap, Stretch

_TINY = 1e-300
_CLEAR_CHANGE, _CLEAR_Z = 7.0, 2.0  # a log of odds; standard errors
_LARGE_DOUBT = 0.1  # of a kind's final count, past which a lag leaves no estimate
_ASSUMED = 1e30  # the variance of a kind that takes whatever the others leave


class Seen(NamedTuple):
    """The weights of some predictions by decision, and of their labels by decision and label."""

    predicted: Floats
    outcomes: Floats


class Forecast(NamedTuple):
    """The weight that is still to come, by decision and label.

    Attributes
    ----------
    swings
        For each source of doubt, how `expected` changes at the two ends of its own interval.
    unit
        The weight of a usual prediction.
    """

    expected: Floats
    swings: Floats
    unit: float

    @classmethod
    def of_nothing(cls, sides: int) -> "Forecast":
        return cls(np.zeros((sides, sides)), np.zeros((0, 2, sides, sides)), 1.0)


class _Strata(NamedTuple):
    """A cell's predictions between changes: arrays by stratum, then decision, then label."""

    numbers: Ints  # how many changes came before each
    predicted: Floats
    outcomes: Floats
    shares: Floats
    lagged: Floats  # the shares if each kind is behind by its lag
    units: Floats  # the weight of one label


class Forecaster:
    """For the cells of the whole stream, or of one segment."""

    def __init__(self, delays: Delays, lesson: Lesson, whole: "Forecaster | None" = None) -> None:
        self._delays, self._cohorts, self._lesson = delays, delays.cohorts, lesson
        self._whole, self._shape = whole, (delays.cohorts.sides,) * 2

    def forecast(
        self, stretch: Stretch, seen: Seen | None, known: Floats, most: int
    ) -> Forecast | None:
        """Return None where a change in the delays leaves it open.

        `seen` is what the cell knows exactly of the predictions in the stretch. Counting its older
        ones too, it has `known` outcomes and `most` predictions.
        """
        overlap = stretch.overlap(self._cohorts)
        if not len(overlap.places):
            return self._settled(seen)
        strata = self._strata(overlap, seen, most)
        predicted, outcomes = strata.predicted.sum(0), strata.outcomes.sum(0)
        usual = (each[strata.numbers] for each in self._recent_rates)
        mean, variance, lagged = self._still_to_come(strata, self._prior(strata, *usual)).sum(1)
        doubt = np.abs(lagged - mean)
        unit = strata.units.mean(0)
        if (doubt > _LARGE_DOUBT * (known + mean) + unit).any():
            return None
        open_ = (predicted - outcomes.sum(1)).clip(0)
        return self._balanced(mean, variance + doubt**2, open_, strata)

    def _settled(self, seen: Seen | None) -> Forecast:
        """No label is expected, so any that are lacking will be assumed."""
        forecast, assumed = Forecast.of_nothing(self._cohorts.sides), self._delays.labelling.assumed
        if seen is not None and assumed is not None:
            forecast.expected[:, assumed] = (seen.predicted - seen.outcomes.sum(1)).clip(0)
        return forecast

    def _strata(self, overlap: Overlap, seen: Seen | None, most: float) -> _Strata:
        cohorts, places, horizon = self._cohorts, overlap.places, self._delays.horizon
        numbers = np.searchsorted(self._onsets, places, "right")
        members = numbers == (present := np.unique(numbers))[:, None]
        portions = members * overlap.portions
        volumes = cohorts.predicted[WEIGHT, places]
        predicted = portions @ volumes
        outcomes = np.tensordot(portions, cohorts.outcomes[WEIGHT, places], 1)
        spread = volumes + 1e-9 * (volumes.sum(1, keepdims=True) + self._units.mean())
        profile = portions[:, :, None] * spread + _TINY * members[:, :, None]
        profile /= profile.sum(1, keepdims=True)
        curves, ages = self._lesson.curves, (horizon - overlap.stops, horizon - overlap.starts)
        due = later = curves.between(*ages)
        for kind in np.flatnonzero(lags := self._lesson.lags).tolist():
            later = later.copy()
            later[:, kind] = curves.between(*(age - int(lags[kind]) for age in ages), kind)
        shares, lagged = (
            np.einsum("jcd,cdl->jdl", profile, each.reshape(-1, *self._shape))
            for each in (due, later)
        )
        if seen is not None:
            predicted = _apportioned(seen.predicted, predicted, portions.sum(1)[:, None])
            outcomes = _apportioned(seen.outcomes, outcomes, predicted[:, :, None] * shares)
        elif (count := overlap.portions @ cohorts.predicted[COUNT, places].sum(1)) > most:
            predicted, outcomes = predicted * most / count, outcomes * most / count
        fading = portions @ overlap.fading / np.maximum(portions.sum(1), _TINY)
        units = np.maximum(fading[:, None, None] * self._units, 1e-150)
        return _Strata(present, predicted, outcomes, shares, lagged, units)

    def _still_to_come(self, strata: _Strata, usual: Floats) -> Floats:
        """Return the means, the variances, and the means if each kind lags."""
        curves, shares, units = self._lesson.curves, strata.shares, strata.units
        sizes, dispersion = (
            each.reshape(self._shape) for each in (curves.sizes, curves.dispersion)
        )
        labels = strata.outcomes / units + 1
        prior = units / np.maximum(usual, units * 1e-9)  # as a share of labels
        whole = labels / (shares + prior)
        mean = whole * (1 - shares)
        share_variance = dispersion * shares * (1 - shares) / (sizes + 2)
        slope = whole * (1 + prior) / (shares + prior)
        variance = dispersion * (mean + mean**2 / labels) + slope**2 * share_variance
        lagged = labels * (1 - strata.lagged) / (strata.lagged + prior)
        awaited = self._delays.awaited.reshape(self._shape) & self._rates.any(0)
        sums: Floats = np.array([mean, variance * units, lagged]) * units * awaited
        return sums

    def _prior(self, strata: _Strata, rates: Floats, hit_rates: Floats) -> Floats:
        """Return the weight that each kind would have at its usual rate.

        A class's hits often show first. If they are clearly fewer, the rest may have been missed,
        and if they are more, the class may be commoner. Either raises the prior of its misses.
        """
        prior: Floats = strata.predicted[:, :, None] * rates
        usual = strata.predicted.sum(1, keepdims=True) * hit_rates
        seen, shares, units = (
            each.diagonal(0, 1, 2) for each in (strata.outcomes, strata.shares, strata.units)
        )
        due = np.maximum(usual * shares, 1e-9 * units)
        gap = seen / due - 1
        gap *= (1 - _CLEAR_Z**2 * units / due / np.maximum(gap**2, 1e-12)).clip(0)
        gap *= (due > units) & self._delays.awaited.reshape(self._shape).diagonal()
        misses = prior * (1 - np.eye(len(self._rates)))
        parts = misses / np.maximum(misses.sum(1, keepdims=True), _TINY)
        return prior + misses * gap.clip(0)[:, None] + parts * (usual * -gap.clip(max=0))[:, None]

    def _balanced(self, mean: Floats, variance: Floats, open_: Floats, strata: _Strata) -> Forecast:
        """Make the kinds of each decision share the labels that its `open_` predictions will get.

        Each gives way by its variance, and the least certain one takes up the swings of the rest.
        """
        unit, assumed = strata.units.mean(0), self._delays.labelling.assumed
        doubts, total, total_variance = variance.copy(), open_, np.zeros(len(open_))
        if assumed is None:
            total, total_variance = self._labels_to_come(open_, strata)
        else:
            doubts[:, assumed] = _ASSUMED * np.maximum(variance.max(), unit.max() ** 2)
        pooled = np.maximum(doubts.sum(1) + total_variance, _TINY)[:, None]
        expected = (mean + doubts / pooled * (total - mean.sum(1))[:, None]).clip(0)
        expected *= np.minimum(open_ / np.maximum(expected.sum(1), _TINY), 1)[:, None]
        variance = variance * (1 - doubts / pooled).clip(0)
        sinks, rows = doubts.argmax(1), np.arange(len(open_))
        uptake = doubts[rows, sinks] / np.maximum(doubts[rows, sinks] + total_variance, _TINY)
        variance[rows, sinks] = uptake * total_variance
        decisions, labels = np.nonzero((variance > 0) & (open_[:, None] > 0))
        chosen, places = (decisions, labels), np.arange(len(labels))
        ends = _ends(expected[chosen], variance[chosen], unit[chosen])
        steps = ends.clip(max=open_[decisions, None]) - expected[chosen][:, None]
        swings = np.zeros((len(labels), 2, *self._shape))
        swings[places, :, decisions, sinks[decisions]] = -steps * uptake[decisions, None]
        swings[places, :, decisions, labels] = steps
        return Forecast(expected, np.maximum(swings, -expected), float(unit.mean()))

    def _labels_to_come(self, open_: Floats, strata: _Strata) -> tuple[Floats, Floats]:
        """Return their mean and variance for each decision, where some never get one."""
        due = (strata.predicted[:, :, None] * self._rates * strata.shares).sum((0, 2))
        predicted, coverage = strata.predicted.sum(0), self._coverage
        so_far = np.minimum(due / np.maximum(predicted, _TINY), coverage)
        chance = np.where(coverage < 1, (coverage - so_far) / np.maximum(1 - so_far, 1e-12), 1)
        mean = open_ * chance
        return mean, mean * (1 - chance) * (strata.units.mean((0, 2)) + 0.01 * mean)

    @cached_property
    def _taught(self) -> Seen:
        cohorts, taught = self._cohorts, self._lesson.taught
        return Seen(
            *(each[WEIGHT, taught].sum(0) for each in (cohorts.predicted, cohorts.outcomes))
        )

    @cached_property
    def _rates(self) -> Floats:
        """Each label's share of each decision. A segment's are drawn to the whole's."""
        predicted, outcomes = self._taught
        if self._whole is not None:
            return _drawn(outcomes, predicted[:, None], self._whole._rates, self._units)
        is_label = self._cohorts.outcomes[COUNT].any((0, 1))
        unseen = self._units * is_label / len(predicted)
        rates: Floats = (outcomes + unseen) / (predicted + self._units.mean(1))[:, None]
        return rates

    @cached_property
    def _recent_rates(self) -> tuple[Floats, Floats]:
        """`_rates` and `_hit_rates` between each change and the next, as the labels show them."""
        cohorts, count = self._cohorts, len(self._onsets) + 1
        rates, hit_rates = (np.repeat([each], count, 0) for each in (self._rates, self._hit_rates))
        stretch = Stretch(int(cohorts.starts[0]), int(cohorts.stops[-1]))
        overlap = stretch.since(self._delays.horizon - self._delays.wait).overlap(cohorts)
        if len(overlap.places):
            strata = self._strata(overlap, None, math.inf)
            prior = self._prior(strata, self._rates, self._hit_rates)
            final = strata.outcomes + self._still_to_come(strata, prior)[0]
            sizes = strata.predicted[:, :, None]
            rates[strata.numbers] = _drawn(final, sizes, self._rates, self._units)
            hit_rates[strata.numbers] = final.diagonal(0, 1, 2) / np.maximum(sizes.sum(1), _TINY)
        return rates, hit_rates

    @cached_property
    def _hit_rates(self) -> Floats:
        """The share of all predictions that are hits of each class."""
        predicted, outcomes = self._taught
        hits, units = outcomes.diagonal(), self._units.diagonal()
        if self._whole is not None:
            return _drawn(hits, predicted.sum(keepdims=True), self._whole._hit_rates, units)
        rates: Floats = hits / max(predicted.sum(), _TINY)
        return rates

    @cached_property
    def _coverage(self) -> Floats:
        """The share of each decision that gets a label in the end."""
        predicted, outcomes = self._taught
        usual = outcomes.sum() / max(predicted.sum(), _TINY)
        prior = np.full(len(predicted), usual) if self._whole is None else self._whole._coverage
        coverage = _drawn(outcomes.sum(1), predicted, prior, self._units.mean(1))
        return np.where(coverage > 1 - 1e-9, 1.0, coverage)

    @cached_property
    def _units(self) -> Floats:
        """The weight that one label of each kind stands for, given how much weights vary."""
        if self._whole is not None and self._cohorts.outcomes[COUNT].sum() < 100:
            return self._whole._units
        everything, kinds = self._cohorts.predicted.sum((1, 2)), self._cohorts.outcomes.sum(1)
        usual = everything[SQUARES] / everything[WEIGHT] if everything[WEIGHT] else 1.0
        units: Floats = (kinds[SQUARES] + usual**2) / (kinds[WEIGHT] + usual)
        return units

    @cached_property
    def _onsets(self) -> Ints:
        """The cohorts, among those whose wait is not over, at which the rates clearly change."""
        delays, cohorts, curves = self._delays, self._cohorts, self._lesson.curves
        shares = curves.between(delays.horizon - cohorts.stops, delays.horizon - cohorts.starts)
        exposures = cohorts.predicted[COUNT].sum(1, keepdims=True) * shares
        counts = cohorts.outcomes[COUNT].reshape(len(cohorts), -1)
        counts, exposures = (
            each * delays.awaited / curves.dispersion for each in (counts, exposures)
        )
        first = int(np.count_nonzero(delays.is_over))
        return first + np.array(_changes_in(counts[first:], exposures[first:], 2), np.int64)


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


def _drawn(part: Floats, whole: Floats, prior: Floats, unit: Floats) -> Floats:
    """Return part / whole, with a prior that is worth one label."""
    share: Floats = prior * (part + unit) / (prior * whole + unit)
    return share


def _apportioned(totals: Floats, by: Floats, otherwise: Floats) -> Floats:
    """Split totals among the strata."""
    parts = np.where(by.sum(0) > 0, by, otherwise + _TINY)
    shares: Floats = totals * (parts / parts.sum(0))
    return shares


def _ends(mean: Floats, variance: Floats, unit: Floats) -> Floats:
    """Return the ends of the interval of a skewed count, by Wilson and Hilferty's gamma."""
    z, deviation = z_score(DEFAULT_LEVEL), np.sqrt(variance)
    skew = np.minimum(deviation / np.maximum(3 * mean, 1e-9 * deviation), 0.6)
    low, high = (mean * (1 - skew**2 + side * skew).clip(0) ** 3 for side in (-z, z))
    step = np.minimum(unit / 2, 10 * mean)  # labels come whole
    return np.stack([(low - step).clip(0), np.maximum(high, mean + z * deviation) + step], 1)
