"""The labels that a cell's recent predictions have yet to get.

Each kind of outcome has shown some labels, and a known share of its labels is due by now. The rest
follow a negative binomial, widened by the doubt in that share. A prior worth one label says that
the kind is as common as of late. So the newest predictions, of which no label is due, get a wide
interval, and it stops mattering after a few labels.

The labels that are due are mostly those of the older predictions. So where the rates have clearly
changed, the predictions before and after are taken apart. Misses that have risen or fallen while
the hits have not may only be coming sooner or later, so the interval then takes that in too.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.metrics.intervals import DEFAULT_LEVEL, z_score
from streameval.pipeline.delays.cohorts import COUNT, WEIGHT
from streameval.pipeline.delays.model import TINY, Delays, Lesson
from streameval.pipeline.delays.pace import count_evidence
from streameval.pipeline.delays.rates import PastRates, drawn
from streameval.pipeline.delays.stretch import Overlap, Stretch

_UNEXPLAINED, _CLEAR_Z = 4.0, 2.0  # a log of odds; standard errors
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
    is_ambiguous
        Whether the swings allow for misses that are only coming sooner or later than they did.
    """

    expected: Floats
    swings: Floats
    unit: float
    is_ambiguous: bool = False

    @classmethod
    def of_nothing(cls, sides: int) -> "Forecast":
        return cls(np.zeros((sides, sides)), np.zeros((0, 2, sides, sides)), 1.0)

    @classmethod
    def of_all(cls, parts: list["Forecast"]) -> "Forecast":
        """Add up those of different predictions, whose doubts are independent."""
        expected, swings, units, are_ambiguous = zip(*parts, strict=True)
        return cls(np.sum(expected, 0), np.concatenate(swings), max(units), any(are_ambiguous))


class _Strata(NamedTuple):
    """A cell's predictions between changes: arrays by stratum, then decision, then label."""

    numbers: Ints  # how many changes came before each
    predicted: Floats
    outcomes: Floats
    shares: Floats
    lagged: Floats  # the shares if each kind is behind by its lag
    units: Floats  # the weight of one label


class _Recent(NamedTuple):
    """The rates between each change and the next, as `PastRates` has them.

    `otherwise` is NaN, or the rate of a kind of miss if only its delays have changed.
    """

    labels: Floats
    hits: Floats
    otherwise: Floats


class Forecaster:
    """For the cells of the whole stream, or of one segment."""

    def __init__(self, delays: Delays, lesson: Lesson, whole: "Forecaster | None" = None) -> None:
        self._delays, self._cohorts, self._lesson = delays, delays.cohorts, lesson
        self._curves = lesson.curves.weighted
        self.past: PastRates = PastRates(delays, lesson, whole.past if whole else None)
        self._shape = (delays.cohorts.sides,) * 2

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
        rates, hit_rates, otherwise = (each[strata.numbers] for each in self._recent)
        _, prior = self._explained(strata, rates, hit_rates)
        means, variances, lagged = self._still_to_come(strata, prior)
        mean, doubt = means.sum(0), np.abs(lagged - means).sum(0)
        predicted, outcomes = strata.predicted.sum(0), strata.outcomes.sum(0)
        is_lost = self._delays.lost_kinds.reshape(self._shape)  # whose every label is in doubt
        doubt = np.maximum(doubt, is_lost * predicted[:, None] * self.past.labels)
        usual = np.where(is_lost, known, known + mean)
        if (doubt > _LARGE_DOUBT * usual + strata.units.mean(0) * ~is_lost).any():
            return None
        rest = (otherwise * strata.predicted[:, :, None] - strata.outcomes).clip(0)
        shift = np.nansum(rest - means, 0) * self._delays.awaited.reshape(self._shape)
        open_ = (predicted - outcomes.sum(1)).clip(0)
        return self._balanced(mean, variances.sum(0) + doubt**2, shift, open_, strata)

    def _settled(self, seen: Seen | None) -> Forecast:
        """No label is expected, so any that are lacking will be assumed."""
        forecast, assumed = Forecast.of_nothing(self._cohorts.sides), self._delays.labelling.assumed
        if seen is not None and assumed is not None:
            forecast.expected[:, assumed] = (seen.predicted - seen.outcomes.sum(1)).clip(0)
        return forecast

    def _strata(self, overlap: Overlap, seen: Seen | None, most: float) -> _Strata:
        cohorts, places, horizon = self._cohorts, overlap.places, self._delays.horizon
        numbers = np.searchsorted(self.past.onsets, places, "right")
        members = numbers == (present := np.unique(numbers))[:, None]
        portions = members * overlap.portions
        volumes = cohorts.predicted[WEIGHT, places]
        predicted = portions @ volumes
        outcomes = np.tensordot(portions, cohorts.outcomes[WEIGHT, places], 1)
        spread = volumes + 1e-9 * (volumes.sum(1, keepdims=True) + self.past.units.mean())
        profile = portions[:, :, None] * spread + TINY * members[:, :, None]
        profile /= profile.sum(1, keepdims=True)
        curves, ages = self._curves, (horizon - overlap.stops, horizon - overlap.starts)
        due = later = curves.between(*ages)
        for kind in np.flatnonzero(lags := self._lesson.lags).tolist():
            later, lag = later.copy(), int(lags[kind])
            later[:, kind] = curves.between(ages[0] - lag, ages[1] - lag, kind)
        shares, lagged = (
            np.einsum("jcd,cdl->jdl", profile, each.reshape(-1, *self._shape))
            for each in (due, later)
        )
        if seen is not None:
            predicted = _apportioned(seen.predicted, predicted, portions.sum(1)[:, None])
            outcomes = _apportioned(seen.outcomes, outcomes, predicted[:, :, None] * shares)
        elif (count := overlap.portions @ cohorts.predicted[COUNT, places].sum(1)) > most:
            predicted, outcomes = predicted * most / count, outcomes * most / count
        fading = portions @ overlap.fading / np.maximum(portions.sum(1), TINY)
        units = np.maximum(fading[:, None, None] * self.past.units, 1e-150)
        return _Strata(present, predicted, outcomes, shares, lagged, units)

    def _still_to_come(self, strata: _Strata, usual: Floats) -> Floats:
        """Return the means, the variances, and the means if each kind lags."""
        curves, shares, units = self._curves, strata.shares, strata.units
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
        awaited = self._delays.awaited.reshape(self._shape) & self.past.labels.any(0)
        sums: Floats = np.array([mean, variance * units, lagged]) * units * awaited
        return sums

    def _explained(self, strata: _Strata, rates: Floats, hit_rates: Floats) -> Floats:
        """Return the least and the most weight that each kind would have at its usual rate.

        A class's hits often show first. If they have clearly changed, either the model has, and
        its misses make up the difference, or the class's share has, and they follow suit.
        """
        prior = strata.predicted[:, :, None] * rates
        usual = strata.predicted.sum(1, keepdims=True) * hit_rates
        seen, shares, units = (
            each.diagonal(0, 1, 2) for each in (strata.outcomes, strata.shares, strata.units)
        )
        due = np.maximum(usual * shares, 1e-9 * units)
        gap = seen / due - 1
        gap *= (1 - _CLEAR_Z**2 * units / due / np.maximum(gap**2, 1e-12)).clip(0)
        gap *= (due > units) & self._delays.awaited.reshape(self._shape).diagonal()
        misses = prior * (1 - np.eye(self._cohorts.sides))
        parts = misses / np.maximum(misses.sum(1, keepdims=True), TINY)
        either = prior + misses * gap[:, None], prior - parts * (usual * gap)[:, None]
        return np.array([np.minimum(*either).clip(0), np.maximum(*either)])

    def _balanced(
        self, mean: Floats, variance: Floats, shift: Floats, open_: Floats, strata: _Strata
    ) -> Forecast:
        """Make the kinds of each decision share the labels that its `open_` predictions will get.

        Each gives way by its variance, and the least certain one takes up the swings of the rest.
        An interval reaches at least as far as its `shift`.
        """
        unit, assumed = strata.units.mean(0), self._delays.labelling.assumed
        doubts, total, total_variance = variance.copy(), open_, np.zeros(len(open_))
        if assumed is None:
            total, total_variance = self._labels_to_come(open_, strata)
        else:
            doubts[:, assumed] = _ASSUMED * np.maximum(variance.max(), unit.max() ** 2)
        pooled = np.maximum(doubts.sum(1) + total_variance, TINY)[:, None]
        expected = (mean + doubts / pooled * (total - mean.sum(1))[:, None]).clip(0)
        expected *= np.minimum(open_ / np.maximum(expected.sum(1), TINY), 1)[:, None]
        variance, shift = (each * (1 - doubts / pooled).clip(0) for each in (variance, shift))
        sinks, rows = doubts.argmax(1), np.arange(len(open_))
        uptake = doubts[rows, sinks] / np.maximum(doubts[rows, sinks] + total_variance, TINY)
        variance[rows, sinks] = uptake * total_variance
        decisions, labels = np.nonzero((variance > 0) & (open_[:, None] > 0))
        chosen, places = (decisions, labels), np.arange(len(labels))
        ends = _ends(expected[chosen], variance[chosen], unit[chosen])
        shifted = _ends((expected + shift).clip(0)[chosen], variance[chosen] / 4, unit[chosen])
        ends = np.stack([np.minimum(ends, shifted)[:, 0], np.maximum(ends, shifted)[:, 1]], 1)
        steps = ends.clip(max=open_[decisions, None]) - expected[chosen][:, None]
        is_ambiguous = bool((shift**2 > variance + unit**2).any())
        swings = np.zeros((len(labels), 2, *self._shape))
        swings[places, :, decisions, sinks[decisions]] = -steps * uptake[decisions, None]
        swings[places, :, decisions, labels] = steps
        return Forecast(expected, np.maximum(swings, -expected), float(unit.mean()), is_ambiguous)

    def _labels_to_come(self, open_: Floats, strata: _Strata) -> tuple[Floats, Floats]:
        """Return their mean and variance for each decision, where some never get one."""
        due = (strata.predicted[:, :, None] * self.past.labels * strata.shares).sum((0, 2))
        predicted, coverage = strata.predicted.sum(0), self.past.coverage
        so_far = np.minimum(due / np.maximum(predicted, TINY), coverage)
        chance = np.where(coverage < 1, (coverage - so_far) / np.maximum(1 - so_far, 1e-12), 1)
        mean = open_ * chance
        return mean, mean * (1 - chance) * (strata.units.mean((0, 2)) + 0.01 * mean)

    @cached_property
    def _recent(self) -> _Recent:
        cohorts, past = self._cohorts, self.past
        rates = past.labels, past.hits, np.full(self._shape, np.nan)
        recent = _Recent(*(np.repeat([each], len(past.onsets) + 1, 0) for each in rates))
        stretch = Stretch(int(cohorts.starts[0]), int(cohorts.stops[-1]))
        overlap = stretch.since(self._delays.horizon - self._delays.wait).overlap(cohorts)
        if not len(overlap.places):
            return recent
        strata = self._strata(overlap, None, math.inf)
        least, most = self._explained(strata, past.labels, past.hits)
        final = strata.outcomes + self._still_to_come(strata, most)[0]
        sizes = np.maximum(strata.predicted[:, :, None], TINY)
        recent.labels[strata.numbers] = drawn(final, sizes, past.labels, past.units)
        recent.hits[strata.numbers] = final.diagonal(0, 1, 2) / sizes.sum(1)
        nearest = final.clip(least, most)
        evidence = count_evidence(
            strata.outcomes / strata.units, nearest * strata.shares / strata.units
        )
        is_odd = (evidence > _UNEXPLAINED) & ~np.eye(cohorts.sides, dtype=np.bool_)
        is_odd &= strata.outcomes < nearest  # or there are too many already to be only early
        recent.otherwise[strata.numbers] = np.where(is_odd, nearest / sizes, np.nan)
        return recent


def _apportioned(totals: Floats, by: Floats, otherwise: Floats) -> Floats:
    """Split totals among the strata."""
    parts = np.where(by.sum(0) > 0, by, otherwise + TINY)
    shares: Floats = totals * (parts / parts.sum(0))
    return shares


def _ends(mean: Floats, variance: Floats, unit: Floats) -> Floats:
    """Return the ends of the interval of a skewed count, by Wilson and Hilferty's gamma."""
    z, deviation = z_score(DEFAULT_LEVEL), np.sqrt(variance)
    skew = np.minimum(deviation / np.maximum(3 * mean, 1e-9 * deviation), 0.6)
    low, high = (mean * (1 - skew**2 + side * skew).clip(0) ** 3 for side in (-z, z))
    step = np.minimum(unit / 2, 10 * mean)  # labels come whole
    return np.stack([(low - step).clip(0), np.maximum(high, mean + z * deviation) + step], 1)
