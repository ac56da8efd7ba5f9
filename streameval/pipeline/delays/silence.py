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
_LEAST_SHARE = 0.2  # a cohort that has had less says too little of its total


class Silence(NamedTuple):
    """A kind of outcome, the date of its last label, and its delays until then."""

    kind: int
    since: int
    curves: DelayCurves

    def lacking(self, starts: Ints, stops: Ints) -> Floats:
        """Return the share of the kind's labels that the predictions between these times lack."""
        return 1 - self.curves.between(self.since - stops, self.since - starts, self.kind)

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
