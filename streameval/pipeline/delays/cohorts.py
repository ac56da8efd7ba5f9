"""The rows of a table of timing, as arrays with an entry for each cohort."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.traffic import LATER_LABEL, UNLABELLED
from streameval.pipeline.delays.scales import UNDATED, cohort_lengths, cohort_starts
from streameval.pipeline.delays.timing import ARRIVED, MOST_CLASSES, POOLED, Timing

COUNT, WEIGHT, SQUARES = range(3)
"""Along the first axis of the sums."""


class LabelRows(NamedTuple):
    """Rows of labels. A *kind* of outcome is its decision times the number of sides, plus label."""

    times: Ints
    kinds: Ints
    bins: Ints
    sums: Floats

    def only(self, chosen: Bools) -> "LabelRows":
        return LabelRows(*(column[chosen] for column in self))  # type: ignore[arg-type]


class Cohorts:
    """Those of the whole or of a segment, oldest first.

    Attributes
    ----------
    sides
        How many decisions there are, and as many labels. Where the kinds of outcome are pooled
        there are two, and the kinds 0 and 1 are the right and the wrong ones.
    starts, stops
        The time that each cohort covers, in microseconds.
    """

    def __init__(self, timing: Timing, segment: int | None, classes: int) -> None:
        self._rows = rows = timing.rows(segment)
        self._latest, self._classes = timing.latest, classes
        self.is_pooled = classes > MOST_CLASSES
        self.sides = 2 if self.is_pooled else classes
        self.kinds = self.sides**2
        self._keys = keys = np.unique(rows.times[rows.bins != ARRIVED])
        self.stops = keys + cohort_lengths(keys, timing.latest)
        self.starts = np.maximum(keys, min(timing.times.lowest, default=0))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def predicted(self) -> Floats:
        """The sums of all predictions, by cohort and decision."""
        return self._volumes(without=LATER_LABEL)

    @cached_property
    def labelled(self) -> Floats:
        """Those of the predictions that have a label."""
        return self._volumes(without=UNLABELLED)

    @cached_property
    def outcomes(self) -> Floats:
        """The sums of the labels, with a date or without, by cohort, decision and label."""
        rows, shape = self._labels, (len(self), self.sides, self.sides)
        return _spread(self.place_of(rows.times) * self.kinds + rows.kinds, rows.sums, shape)

    @cached_property
    def dated(self) -> LabelRows:
        """The labels that have a date, by the cohort of their predictions."""
        return self._labels.only(self._labels.bins != UNDATED)

    @cached_property
    def undated(self) -> LabelRows:
        return self._labels.only(self._labels.bins == UNDATED)

    @cached_property
    def arrivals(self) -> LabelRows:
        """The same labels as `dated`, by a cohort of their own dates."""
        return self._label_rows(self._rows.bins == ARRIVED)

    def place_of(self, times: Ints) -> Ints:
        """Return the cohort of the times that rows have."""
        return np.searchsorted(self._keys, times)

    def start_of(self, times: Ints) -> Ints:
        """Return the times under which rows have these."""
        return cohort_starts(times, self._latest)

    def by_kind(self, rows: LabelRows, terms: Floats | float = 1.0) -> Floats:
        """Add up a term for each of these labels, by cohort and kind."""
        places = self.place_of(rows.times) * self.kinds + rows.kinds
        sums = np.bincount(places, rows.sums[:, COUNT] * terms, len(self) * self.kinds)
        return sums.reshape(len(self), self.kinds).astype(float)

    @cached_property
    def _labels(self) -> LabelRows:
        return self._label_rows(self._rows.are_of_labels & (self._rows.bins != ARRIVED))

    def _label_rows(self, chosen: Bools) -> LabelRows:
        rows = self._rows
        decisions, labels = rows.decisions[chosen], rows.labels[chosen]
        kinds = decisions * self.sides + labels
        if self.is_pooled:  # some rows may be from when there were fewer classes
            kinds = np.where(decisions == POOLED, labels, decisions != labels)
        return LabelRows(rows.times[chosen], kinds, rows.bins[chosen], rows.sums[chosen])

    def _volumes(self, *, without: int) -> Floats:
        rows = self._rows
        chosen = ~rows.are_of_labels & (rows.bins != without)
        places = self.place_of(rows.times[chosen]) * self._classes + rows.decisions[chosen]
        return _spread(places, rows.sums[chosen], (len(self), self._classes))


def _spread(places: Ints, sums: Floats, shape: tuple[int, ...]) -> Floats:
    size = int(np.prod(shape))
    columns = [np.bincount(places, column, size) for column in sums.T]
    spread: Floats = np.maximum(np.array(columns, float).reshape(3, *shape), 0)
    return spread
