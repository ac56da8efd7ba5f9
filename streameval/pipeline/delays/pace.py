"""Whether the labels of recent predictions come at the pace that was learned.

A change in the model alters how many labels of a kind a cohort gets, but not when it gets them. So
each cohort's count is taken as given, and only the spread of its labels over time is tested: by
their delays, and by their dates. A third test is for labels that have stopped, and so show neither.

Each finding is a *lag*: about how far the labels of a kind are ahead of or behind their curve.
"""

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.pipeline.delays.cohorts import COUNT, Cohorts
from streameval.pipeline.delays.curves import DelayCurves
from streameval.pipeline.delays.scales import longest_in

CLEAR = 11.0
"""The evidence, as a log of odds, that allows for trying every onset and cut."""

_DATES = 0.5 ** np.arange(0, 12, 0.5)  # how long ago they are, as parts of the wait
_SILENT, _CLEARLY_SILENT = 1 / 3, 12.0


def lags_of(
    cohorts: Cohorts, curves: DelayCurves, taught: Bools, horizon: int, tested: Bools, clear: float
) -> Floats:
    """Return each kind's lag in microseconds, which is 0 without `clear` evidence of one."""
    pace = _Pace(cohorts, curves, horizon, clear)
    lags = np.zeros(cohorts.kinds)
    if not pace.is_young.any():
        return lags
    silences = pace.silences(taught)
    for kind in np.flatnonzero(tested & (curves.sizes > 0)).tolist():
        lags[kind] = max(pace.by_delay(kind), pace.by_date(kind), silences[kind])
    return lags


class _Pace:
    def __init__(self, cohorts: Cohorts, curves: DelayCurves, horizon: int, clear: float) -> None:
        self._clear = clear
        self._cohorts, self._curves, self._horizon = cohorts, curves, horizon
        self._youngest, self._oldest = horizon - cohorts.stops, horizon - cohorts.starts
        self._wait = curves.ages[-1]
        self.is_young = (self._youngest < self._wait) & (self._oldest > 0)
        self._counts = cohorts.by_kind(cohorts.dated)
        self._shares = np.maximum(curves.between(self._youngest, self._oldest), 1e-12)

    def by_delay(self, kind: int) -> float:
        """In the cohorts since some onset, too many or too few labels came within some delay."""
        cohorts, young = self._cohorts, np.flatnonzero(self.is_young)[::-1]
        rows = cohorts.dated.only(cohorts.dated.kinds == kind)
        places = cohorts.place_of(rows.times)
        if not len(bins := np.unique(rows.bins[self.is_young[places]])):
            return 0.0
        cuts = np.union1d(bins - 1, bins)
        seen = np.zeros((len(cohorts), len(cuts) + 1))
        np.add.at(seen, (places, np.searchsorted(cuts, rows.bins)), rows.sums[:, COUNT])
        seen, delays = seen[young, :-1].cumsum(1), longest_in(cuts)
        # A cut tells only of the cohorts that are all older than it.
        chances = (self._curves.at(delays, kind) / self._shares[young, kind, None]).clip(max=1)
        sizes = self._counts[young, kind, None] * (delays <= self._youngest[young, None])
        excess = np.abs(((seen - sizes * chances) * (sizes > 0)).cumsum(0))
        variance = (sizes * chances * (1 - chances)).cumsum(0)
        full = (sizes / self._shares[young, kind, None]).cumsum(0)
        is_clear = self._is_clear(kind, excess, variance, full)
        portions = excess / np.maximum(self._counts[young, kind].cumsum(), 1)[:, None]
        return float((portions * self._oldest[young, None]).max(initial=0, where=is_clear))

    def by_date(self, kind: int) -> float:
        """Since some date, too many or too few of the cohorts' labels came."""
        cohorts, horizon = self._cohorts, self._horizon
        arrivals = cohorts.arrivals.only(cohorts.arrivals.kinds == kind)
        dates = np.unique(cohorts.start_of(horizon - (self._wait * _DATES).astype(np.int64)))
        dates = dates[dates < horizon]
        recent = np.flatnonzero((self._youngest < 2 * self._wait) & (self._counts[:, kind] > 0))
        if not (len(dates) and len(recent)):
            return 0.0
        seen = (arrivals.times >= dates[:, None]) @ arrivals.sums[:, COUNT]
        ago, sizes = (horizon - dates)[:, None], self._counts[recent, kind]
        before = self._curves.between(
            self._youngest[recent] - ago, self._oldest[recent] - ago, kind
        )
        chances = (1 - before / self._shares[recent, kind]).clip(0, 1)
        expected, variance = chances @ sizes, (chances * (1 - chances)) @ sizes
        excess, rate = np.abs(seen - expected), np.maximum(seen, expected) / ago[:, 0]
        is_clear = self._is_clear(kind, excess, variance, expected)
        return float((excess / np.maximum(rate, 1e-30)).max(initial=0, where=is_clear))

    def silences(self, taught: Bools) -> Floats:
        """Since some onset a kind has had few labels, and no other decision has them instead."""
        cohorts, young = self._cohorts, np.flatnonzero(self.is_young)[::-1]
        volumes = cohorts.predicted[COUNT].sum(1)
        rates = self._curves.sizes / max(volumes[taught].sum(), 1)
        whole = volumes[young].cumsum()[:, None] * rates
        expected = (volumes[young, None] * rates * self._shares[young]).cumsum(0) + 1e-12
        seen = self._counts[young].cumsum(0)
        evidence = expected - seen - seen * np.log(expected / np.maximum(seen, 1e-12))
        evidence /= self._curves.dispersion * (1 + expected / (self._curves.sizes + 1))
        is_silent = (seen < _SILENT * expected) & (evidence > _CLEARLY_SILENT)
        # A better model moves them to another decision, whose count would show at least half.
        change = whole * (seen - expected) / np.maximum(expected, 1)
        by_label = change.reshape(len(young), cohorts.sides, -1).sum(1, keepdims=True)
        is_lost = np.tile(by_label[:, 0], cohorts.sides) < change / 2
        lags: Floats = (self._oldest[young, None] * (is_silent & is_lost)).max(0).astype(float)
        return lags

    def _is_clear(self, kind: int, excess: Floats, variance: Floats, sizes: Floats) -> Bools:
        """By Bernstein's bound, with room for the error of a curve that `sizes` labels follow."""
        doubt = self._curves.dispersion[kind] * (1 + sizes / self._curves.sizes[kind])
        is_clear: Bools = excess**2 > self._clear * 2 * (variance + excess / 3) * doubt
        return is_clear
