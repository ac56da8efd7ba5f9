"""The share of each kind of outcome's labels that has come by a given age."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.pipeline.delays.cohorts import COUNT, SQUARES, WEIGHT, Cohorts
from streameval.pipeline.delays.scales import longest_in

_WITHIN = (np.arange(4) + 0.5) / 4  # the points at which a stretch of time is sampled
_CLEAR_Z = 3.0


class DelayCurves:
    """Learned from the dated labels of some cohorts whose wait is over.

    Attributes
    ----------
    sizes
        How many labels each kind's curve rests on.
    totals
        The same, unless the curves are `weighted`: then it is the labels' weight.
    ages, counts
        Rising delays up to the wait, and how many of each kind's labels had come by each.
    dispersion
        For each kind, how many times more its delays vary between cohorts than chance has it, as
        they do where labels come in batches or by the week.
    """

    def __init__(self, cohorts: Cohorts, taught: Bools, wait: float) -> None:
        rows = cohorts.dated.only(taught[cohorts.place_of(cohorts.dated.times)])
        edges = longest_in(np.union1d(rows.bins - 1, rows.bins))
        self.ages = ages = np.unique(np.concatenate([[0.0, wait], edges.clip(max=wait)]))
        places = np.searchsorted(ages, longest_in(rows.bins).clip(max=wait))
        self._kinds, self._rows, self._cells = cohorts.kinds, rows, rows.kinds * len(ages) + places
        self._learn(self._running(COUNT))
        self.totals = self.sizes
        middles = np.argmax(self.counts >= self.sizes[:, None] / 2, axis=1)
        early = cohorts.by_kind(rows, 1.0 * (places <= middles[rows.kinds]))
        self.dispersion = _dispersion(early[taught], cohorts.by_kind(rows)[taught])

    @cached_property
    def weighted(self) -> Self:
        """The shares of each kind's weight, since large amounts may be reported sooner or later.

        Their `sizes` are effective ones.
        """
        if (self._rows.sums[:, WEIGHT] == self._rows.sums[:, COUNT]).all():
            return self
        curves, weights = copy(self), self._running(WEIGHT)
        curves.totals, squares = weights[:, -1], self._running(SQUARES)[:, -1:]
        curves._learn(weights * (weights[:, -1:] / np.where(squares > 0, squares, np.inf)))
        return curves

    def at(self, ages: Floats | Ints, kind: int | None = None) -> Floats:
        """Return a kind's shares by these ages, or those of all with a last axis for the kinds."""
        if kind is not None:
            return np.interp(ages, self.ages, self._shares[:, kind])
        places = np.interp(ages, self.ages, np.arange(len(self.ages)))
        below = np.minimum(places.astype(np.intp), len(self.ages) - 2)
        low, high = self._shares[below], self._shares[below + 1]
        shares: Floats = low + (high - low) * (places - below)[..., None]
        return shares

    def between(self, youngest: Ints, oldest: Ints, kind: int | None = None) -> Floats:
        """Return the mean shares of predictions that are spread evenly between two ages."""
        ages = youngest + np.multiply.outer(_WITHIN, oldest - youngest)
        shares: Floats = self.at(ages, kind).mean(0)
        return shares

    def unsmoothed(self, shares: Floats, youngest: Ints, oldest: Ints) -> Floats:
        """Return what `between` gave, without the label that stands for unseen delays."""
        ages = youngest + np.multiply.outer(_WITHIN, oldest - youngest)
        unseen = (ages / self.ages[-1]).clip(0, 1).mean(0)[:, None]
        learned = (shares * (self.sizes + 1) - unseen) / np.maximum(self.sizes, 1)
        return np.where(self.sizes > 0, learned.clip(0), shares)

    def delay_at(self, shares: Floats, kinds: Bools) -> Floats:
        """Return the delays by which these shares of some kinds' labels had come."""
        counts = self.counts[kinds].sum(0)
        wanted = np.maximum(shares * counts[-1], 1e-9)
        above = np.searchsorted(counts, wanted).clip(1, len(counts) - 1)
        within = (wanted - counts[above - 1]) / np.maximum(counts[above] - counts[above - 1], 1e-9)
        delays: Floats = self.ages[above - 1] + within * np.diff(self.ages)[above - 1]
        return delays

    def _running(self, column: int) -> Floats:
        """Add up one of the labels' sums by kind, up to each age."""
        sums = np.bincount(self._cells, self._rows.sums[:, column], self._kinds * len(self.ages))
        return sums.reshape(self._kinds, -1).clip(0).cumsum(1, dtype=float)

    def _learn(self, counts: Floats) -> None:
        self.counts, self.sizes = counts, counts[:, -1]
        # One more label, spread over the wait, stands for the delays that have not been seen yet.
        unseen = self.ages / self.ages[-1]
        self._shares: Floats = ((counts + unseen) / (self.sizes[:, None] + 1)).T.copy()


def _dispersion(early: Floats, sizes: Floats) -> Floats:
    """Compare neighbouring cohorts, so that one lasting change does not pass for noise."""
    share = early.sum(0) / np.maximum(sizes.sum(0), 1)
    usable = (sizes[1:] > 0) & (sizes[:-1] > 0)
    inverse = 1 / np.maximum(sizes, 1)
    chance = np.maximum(share * (1 - share), 1e-9) * (inverse[1:] + inverse[:-1])
    pairs = np.maximum(usable.sum(0), 1)
    ratio = (np.diff(early * inverse, axis=0) ** 2 / chance).sum(0, where=usable) / pairs
    return np.where(ratio > 1 + _CLEAR_Z * np.sqrt(3 / pairs), ratio, 1.0)
