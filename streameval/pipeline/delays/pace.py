"""Whether the labels of recent predictions come at the pace that was learned.

A change in the model alters how many labels of a kind a cohort gets, but not when it gets them. So
each cohort's count is taken as given, and only the spread of its labels over time is tested: by
their delays, and by their dates. A third test is for labels that have stopped, and so show neither.

Each finding is a *lag*: about how far the labels of a kind are ahead of or behind their curve.
"""

import math
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.pipeline.delays.cohorts import COUNT, Cohorts
from streameval.pipeline.delays.curves import DelayCurves
from streameval.pipeline.delays.scales import longest_in

CLEAR = 11.0
"""The evidence, as a log of odds, that allows for trying every onset and cut."""

_DATES = 0.5 ** np.arange(0, 12, 0.5)  # how long ago they are, as parts of the wait
_HINT, _ODD_COUNT, _CLEAR_IF_ODD = 3.0, 7.0, 6.0
_SILENT, _CLEARLY_SILENT = 1 / 3, 12.0


class Findings(NamedTuple):
    """What the tests have found.

    Attributes
    ----------
    lags
        For each kind, in microseconds. It is 0 where nothing is clearly amiss.
    onsets
        The cohorts from which some kind of miss has had more or fewer labels, at no other's cost.
    may_be_early
        For each kind, whether it has had more, but not more than it usually gets in the end.
    """

    lags: Floats
    onsets: list[int]
    may_be_early: Bools


def check_pace(
    cohorts: Cohorts, curves: DelayCurves, taught: Bools, horizon: int, tested: Bools, clear: float
) -> Findings:
    """Test some kinds. A kind of miss whose count has changed on its own needs less evidence."""
    pace = _Pace(cohorts, curves, taught, horizon)
    findings = Findings(np.zeros(cohorts.kinds), [], np.zeros(cohorts.kinds, np.bool_))
    if not len(pace.young):
        return findings
    evidence, silences = pace.by_count()
    kinds = np.flatnonzero(tested & (curves.sizes > 0)).tolist()
    allowance = math.log(max(len(kinds) / 2, 1))  # each is one more chance of a false finding
    for kind in kinds:
        needed = clear + allowance
        is_miss = kind // cohorts.sides != kind % cohorts.sides
        onset = int(evidence[:, kind].argmax())
        if is_miss and evidence[onset, kind] > _HINT:
            findings.may_be_early[kind] = pace.may_be_early(kind, onset)
        if is_miss and evidence[onset, kind] > _ODD_COUNT + allowance:
            findings.onsets.append(int(pace.young[onset]))
            needed = min(clear, _CLEAR_IF_ODD) + allowance
        lags = pace.by_delay(kind, needed), pace.by_date(kind, needed), silences[kind]
        findings.lags[kind] = max(lags)
    return findings


def count_evidence(seen: Floats, expected: Floats) -> Floats:
    """Return the log of the odds against a Poisson count's having that mean."""
    seen, expected = np.maximum(seen, 1e-12), np.maximum(expected, 1e-12)
    evidence: Floats = expected - seen + seen * np.log(seen / expected)
    return evidence


class _Pace:
    def __init__(self, cohorts: Cohorts, curves: DelayCurves, taught: Bools, horizon: int) -> None:
        self._cohorts, self._curves, self._taught, self._horizon = cohorts, curves, taught, horizon
        self._youngest, self._oldest = horizon - cohorts.stops, horizon - cohorts.starts
        self._wait = curves.ages[-1]
        self._is_young = (self._youngest < self._wait) & (self._oldest > 0)
        self.young = np.flatnonzero(self._is_young)[::-1]  # newest first
        self._counts = cohorts.by_kind(cohorts.dated)
        self._shares = np.maximum(curves.between(self._youngest, self._oldest), 1e-12)
        volumes = cohorts.predicted[COUNT].sum(1)
        self._usual = volumes[:, None] * curves.sizes / max(volumes[taught].sum(), 1)  # in the end
        # By onset and kind: the labels since then, and the evidence that their count has changed.
        self._seen = self._counts[self.young].cumsum(0)
        self._expected = (self._usual * self._shares)[self.young].cumsum(0)
        doubt = curves.dispersion * (1 + self._expected / (curves.sizes + 1))
        self._evidence = count_evidence(self._seen, self._expected) / doubt

    def by_delay(self, kind: int, clear: float) -> float:
        """In the cohorts since some onset, too many or too few labels came within some delay."""
        cohorts, young = self._cohorts, self.young
        rows = cohorts.dated.only(cohorts.dated.kinds == kind)
        places = cohorts.place_of(rows.times)
        if not len(bins := np.unique(rows.bins[self._is_young[places]])):
            return 0.0
        cuts = np.union1d(bins - 1, bins)
        seen = np.zeros((len(cohorts), len(cuts) + 1))
        np.add.at(seen, (places, np.searchsorted(cuts, rows.bins)), rows.sums[:, COUNT])
        seen, delays = seen[young, :-1].cumsum(1), longest_in(cuts)
        # A cut tells only of the cohorts that are all older than it.
        chances = (self._curves.at(delays, kind) / self._shares[young, kind, None]).clip(max=1)
        sizes = self._counts[young, kind, None] * (delays <= self._youngest[young, None])
        seen, expected = (seen * (sizes > 0)).cumsum(0), (sizes * chances).cumsum(0)
        excess, labels = np.abs(seen - expected), sizes.cumsum(0)
        variance = (sizes * chances * (1 - chances)).cumsum(0)
        full = (sizes / self._shares[young, kind, None]).cumsum(0)
        is_clear = self._is_clear(kind, clear, excess, variance, full)
        is_clear |= self._is_rare(kind, clear, seen, expected, full)
        is_clear |= self._is_rare(kind, clear, labels - seen, labels - expected, full)
        portions = excess / np.maximum(self._counts[young, kind].cumsum(), 1)[:, None]
        return float((portions * self._oldest[young, None]).max(initial=0, where=is_clear))

    def by_date(self, kind: int, clear: float) -> float:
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
        is_clear = self._is_clear(kind, clear, excess, variance, expected)
        return float((excess / np.maximum(rate, 1e-30)).max(initial=0, where=is_clear))

    def by_count(self) -> tuple[Floats, Floats]:
        """Since some onset a kind's count has changed, and no other decision makes up for it.

        Returns the evidence by onset and kind, and the lags of the kinds that have all but stopped.
        """
        cohorts, young, seen, expected = self._cohorts, self.young, self._seen, self._expected
        # A change in the model moves outcomes to another decision, which shows a good part of them.
        change = self._usual[young].cumsum(0) * (seen - expected) / expected.clip(1)
        by_label = change.reshape(len(young), cohorts.sides, -1).sum(1)
        is_alone = np.tile(by_label, cohorts.sides) * change > change**2 / 2
        is_silent = is_alone & (seen < _SILENT * expected) & (self._evidence > _CLEARLY_SILENT)
        # Hits stop when the model fails too, but the other labels of their decision then go on.
        is_silent[:, :: cohorts.sides + 1] &= self._silent_decisions()
        evidence = self._evidence * is_alone[self._evidence.argmax(0), np.arange(cohorts.kinds)]
        return evidence, (self._oldest[young, None] * is_silent).max(0).astype(float)

    def may_be_early(self, kind: int, onset: int) -> bool:
        """Whether a kind of miss since the `onset`-th youngest cohort may be only ahead of time.

        It is not if the hits of its class have clearly fallen, or if some run of cohorts already
        has clearly more than its usual total.
        """
        curves, sides = self._curves, self._cohorts.sides
        are_fewer, hit = self._seen < self._expected, kind % sides * (sides + 1)
        if are_fewer[onset, kind] or (self._evidence[are_fewer[:, hit], hit] > _ODD_COUNT).any():
            return False
        running = (each[self.young, kind].cumsum() for each in (self._counts, self._usual))
        seen, usual = (each[:, None] - np.append(0, each) for each in running)
        are_more = (seen > usual) & (usual > 0)
        seen, usual = seen[are_more], usual[are_more]
        doubt = curves.dispersion[kind] * (1 + usual / (curves.sizes[kind] + 1))
        return not (count_evidence(seen, usual) > _ODD_COUNT * doubt).any()

    def _silent_decisions(self) -> Bools:
        """By onset and decision, whether few labels of any kind came for its predictions."""
        cohorts, young, shape = self._cohorts, self.young, (-1, *[self._cohorts.sides] * 2)
        if cohorts.is_pooled:
            return np.zeros((len(young), cohorts.sides), np.bool_)
        volumes = cohorts.predicted[COUNT]
        due = (self._curves.sizes * self._shares[young]).reshape(shape).sum(2)
        expected = (volumes[young] * due / volumes[self._taught].sum(0).clip(1)).cumsum(0)
        is_silent: Bools = self._counts[young].reshape(shape).sum(2).cumsum(0) < _SILENT * expected
        return is_silent

    def _is_rare(
        self, kind: int, clear: float, seen: Floats, expected: Floats, sizes: Floats
    ) -> Bools:
        """Test a count against the one that it was learned from. It is sharper for a few labels."""
        ratio = np.maximum(sizes / self._curves.sizes[kind], 1e-12)
        both = (seen + expected / ratio) / (1 + ratio)
        evidence = count_evidence(seen, both * ratio) + count_evidence(expected / ratio, both)
        is_rare: Bools = evidence > clear * self._curves.dispersion[kind]
        return is_rare

    def _is_clear(
        self, kind: int, clear: float, excess: Floats, variance: Floats, sizes: Floats
    ) -> Bools:
        """By Bernstein's bound, with room for the error of a curve that `sizes` labels follow."""
        doubt = self._curves.dispersion[kind] * (1 + sizes / self._curves.sizes[kind])
        is_clear: Bools = excess**2 > clear * 2 * (variance + excess / 3) * doubt
        return is_clear
