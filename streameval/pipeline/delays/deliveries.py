"""Labels that all come together at regular times, such as with a nightly job."""

import numpy as np

from streameval.pipeline.delays.cohorts import COUNT, Cohorts

_FEWEST = 20  # labels in a delivery
_BRIEF = 1 / 8  # of the period, within which a delivery is over


def delivery_period(cohorts: Cohorts, horizon: int) -> int:
    """Return the time between the last two deliveries, or 0 if labels come in any other way."""
    arrivals = cohorts.arrivals.only(cohorts.arrivals.sums[:, COUNT] > 0)
    dates, places = np.unique(arrivals.times, return_inverse=True)
    counts = np.bincount(places, arrivals.sums[:, COUNT])
    ago, since = (horizon - dates)[::-1], counts[::-1].cumsum()
    ends = np.flatnonzero((ago[:-1] < _BRIEF * ago[1:]) & (since[:-1] >= _FEWEST))
    if not len(ends):
        return 0
    period = ago[ends[-1] + 1]
    # A pause before the earlier delivery too tells deliveries from one stall of a steady feed.
    before = ago[ago > (1 + 2 * _BRIEF) * period]
    return int(period) if len(before) and before[0] > (2 - 4 * _BRIEF) * period else 0
