"""Kinds of label that have stopped coming, as when the feed of chargebacks breaks.

When a model mends, its misses' labels taper off, since the older predictions still get theirs.
When a feed breaks, they stop at once for predictions of every age. So each cohort's labels so far
say how many more it was due, by delays that are learned from before the silence.
"""

from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.pipeline.delays.cohorts import COUNT, Cohorts
from streameval.pipeline.delays.curves import DelayCurves
from streameval.pipeline.delays.scales import cohort_lengths, longest_in

BEYOND_DELAYS = 1.5
"""No label is expected at this many times the longest delay."""

_SHORTEST = 0.05  # of the wait
_OVERDUE = 20  # labels, none of which came
_USUAL_PAUSES = 2
_BATCH = 10  # labels
_LEAST_SHARE = 0.2  # a cohort that has had less says too little of its total


class Silence(NamedTuple):
    """A kind of outcome, the date of its last label, and its delays until then.

    `until` is when its labels came again, if they have.
    """

    kind: int
    since: int
    curves: DelayCurves
    until: int | None = None

    def lacking(self, starts: Ints, stops: Ints) -> Floats:
        """Return the share of the kind's labels that the predictions between these times lack."""
        had = self.curves.between(self.since - stops, self.since - starts, self.kind)
        if self.until is None:
            return 1 - had
        return self.curves.between(self.until - stops, self.until - starts, self.kind) - had

    def lacking_at(self, time: float) -> float:
        """The same for a prediction at one time."""
        return 1 - float(self.curves.at(np.array(self.since - time), self.kind))


def silences_in(cohorts: Cohorts, tested: Bools, wait: float, now: int) -> list[Silence]:
    """Find the kinds whose labels are overdue, beyond the pauses between their deliveries."""
    arrivals = cohorts.arrivals.only(cohorts.arrivals.sums[:, COUNT] > 0)
    sizes = np.bincount(arrivals.kinds, arrivals.sums[:, COUNT], cohorts.kinds)
    found = []
    for kind in np.flatnonzero(tested & (sizes >= _OVERDUE)).tolist():
        starts = np.unique(arrivals.times[arrivals.kinds == kind])
        stops = starts + cohort_lengths(starts, now)
        since = int(stops[-1])
        pauses = (starts[1:] - stops[:-1])[starts[1:] > since - wait]
        if now - since <= max(_SHORTEST * wait, _USUAL_PAUSES * pauses.max(initial=0)):
            continue
        bins = cohorts.dated.bins[cohorts.dated.kinds == kind]
        patience = min(wait, BEYOND_DELAYS * longest_in(bins).max(initial=0))
        curves = DelayCurves(cohorts, cohorts.stops <= since - patience, wait)
        # A long cohort's labels may all be of its first predictions.
        then, by_now = (curves.at(date - cohorts.starts, kind) for date in (since, now))
        totals = cohorts.by_kind(cohorts.dated)[:, kind] / np.maximum(then, _LEAST_SHARE)
        if totals @ (by_now - then) > _OVERDUE * curves.dispersion[kind]:
            found.append(Silence(kind, since, curves))
    return found


def gaps_in(cohorts: Cohorts, tested: Bools, wait: float, now: int) -> list[Silence]:
    """Find the silences that have ended, and whose labels were never made up for."""
    found = []
    for kind in np.flatnonzero(tested).tolist():
        stops, pauses = _pauses_of(cohorts, kind, now)
        for place in np.flatnonzero(pauses > _SHORTEST * wait).tolist():
            since, pause = int(stops[place]), int(pauses[place])
            usual = pauses[:place][stops[:place] > since - wait].max(initial=0)
            if pause <= _USUAL_PAUSES * usual:
                continue
            taught = cohorts.stops <= since - wait
            counts = cohorts.by_kind(cohorts.dated)[:, kind]
            if counts[taught].sum() < _OVERDUE:
                continue
            gap = Silence(kind, since, DelayCurves(cohorts, taught, wait), since + pause)
            if _is_unfilled(gap, cohorts, taught, now):
                found.append(gap)
    return found


def _is_unfilled(gap: Silence, cohorts: Cohorts, taught: Bools, now: int) -> bool:
    """Whether predictions that had been getting labels were due more, and still lack them."""
    counts, curves = cohorts.by_kind(cohorts.dated)[:, gap.kind], gap.curves
    lost = gap.lacking(cohorts.starts, cohorts.stops)
    due = curves.between(now - cohorts.stops, now - cohorts.starts, gap.kind)
    totals = counts / np.maximum(due - lost, _LEAST_SHARE) * (cohorts.stops <= gap.since)
    if totals @ lost <= _OVERDUE * curves.dispersion[gap.kind]:
        return False
    sizes = cohorts.predicted[COUNT].sum(1)
    rate = counts[taught].sum() / max(sizes[taught].sum(), 1)
    # Labels that were only held up come in one lot, and then their predictions are not short.
    arrivals = cohorts.arrivals
    is_first = (arrivals.kinds == gap.kind) & (arrivals.times == gap.until)
    if arrivals.sums[is_first, COUNT].sum() < totals @ lost / 2:
        return True
    return bool(lost @ counts < rate * (lost * sizes) @ (due - lost / 2))


def come_in_batches(cohorts: Cohorts, tested: Bools, wait: float, now: int) -> bool:
    """Whether a kind's labels have lately come many at a time, with long and regular pauses."""
    arrivals = cohorts.arrivals
    for kind in np.flatnonzero(tested).tolist():
        stops, pauses = _pauses_of(cohorts, kind, now)
        long = pauses[(stops > now - wait / 2) & (pauses > _SHORTEST * wait)]
        is_recent = (arrivals.kinds == kind) & (arrivals.times > now - wait / 2)
        is_many = arrivals.sums[is_recent, COUNT].sum() >= _BATCH * len(long)
        if len(long) > _USUAL_PAUSES and is_many and long.max() <= _USUAL_PAUSES * long.min():
            return True
    return False


def _pauses_of(cohorts: Cohorts, kind: int, now: int) -> tuple[Ints, Ints]:
    """Return when each pause between a kind's labels began, and how long it was at least."""
    arrivals = cohorts.arrivals
    starts = np.unique(arrivals.times[(arrivals.kinds == kind) & (arrivals.sums[:, COUNT] > 0)])
    stops = (starts + cohort_lengths(starts, now))[:-1]
    return stops, starts[1:] - stops
