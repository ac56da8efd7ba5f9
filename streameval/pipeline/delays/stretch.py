"""The part of the cohorts that one cell of a board covers."""

from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.checks import SECOND
from streameval.pipeline.delays.cohorts import Cohorts


class Overlap(NamedTuple):
    """Some cohorts, the time of each that is covered, and how much each one's sums then count."""

    places: Ints
    starts: Ints
    stops: Ints
    portions: Floats
    fading: Floats  # the part of a portion that is due to decay


class Stretch(NamedTuple):
    """The times of a cell's first and last predictions, and any half-life of their weights."""

    earliest: int
    latest: int
    half_life: float | None = None
    now: int = 0  # at which a weight is whole

    def since(self, time: float) -> "Stretch":
        return self._replace(earliest=max(self.earliest, int(time)))

    def overlap(self, cohorts: Cohorts) -> Overlap:
        """Take the predictions of a cohort as spread evenly over it."""
        first, last = self.earliest - SECOND // 2, self.latest + SECOND // 2
        places = np.flatnonzero((cohorts.stops > first) & (cohorts.starts < last) & (first < last))
        whole = cohorts.starts[places], cohorts.stops[places]
        starts, stops = np.maximum(whole[0], first), np.minimum(whole[1], last)
        fading = np.ones(len(places))
        if self.half_life is not None:
            fading = np.exp2(((starts + stops) / 2 - self.now).clip(max=0) / self.half_life)
        portions = fading * (stops - starts) / (whole[1] - whole[0])
        return Overlap(places, starts, stops, portions, fading)
