"""The pauses of labels that come in deliveries, such as a weekly file.

Delays are learned as an average over the time between two deliveries. Just before one, fewer labels
have come than that average says, and just after it more.
"""

from typing import NamedTuple

import numpy as np

from streameval.pipeline.delays.cohorts import COUNT
from streameval.pipeline.delays.model import Delays
from streameval.pipeline.delays.scales import cohort_lengths

_TELLING = 12  # labels that a pause would have had at an even pace, before it is more than chance


class Pauses(NamedTuple):
    """In microseconds: how long some kind of label has paused by now, and the longest pause."""

    current: float = 0.0
    longest: float = 0.0


def pauses_in(delays: Delays) -> Pauses:
    """Find those of the last wait among all kinds of label, since kinds may share a source."""
    horizon, arrivals, current, longest = delays.horizon, delays.cohorts.arrivals, 0, 0
    recent = arrivals.only(
        (arrivals.times >= horizon - delays.wait) & (arrivals.sums[:, COUNT] > 0)
    )
    for kind in np.unique(recent.kinds[delays.awaited[recent.kinds]]):
        own = recent.only(recent.kinds == kind)
        starts = np.unique(own.times)
        pauses = np.append(starts[1:], horizon) - starts - cohort_lengths(starts, horizon)
        pauses *= pauses * own.sums[:, COUNT].sum() > _TELLING * delays.wait
        current, longest = max(current, pauses[-1]), max(longest, pauses.max())
    return Pauses(float(current), float(longest))
