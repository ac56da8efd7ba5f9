"""The chance of a positive at each score, as a labelled sketch shows it, and how sure that is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import BinTable, Bools, Floats, Ints
from streameval.accumulators.sketch import Sketch
from streameval.metrics.intervals import effective_size

ENOUGH_LABELS = 50
"""Of each class, for a calibration to be more than rough."""

FALSE_CONTRADICTIONS = 1e-3
"""The chance that labels ever contradict a calibration that holds, however often they are asked."""

_KUIPER = 2.0  # standard deviations; sound probabilities stray further one time in five
_BANDS = 4  # of scores, so that too many positives in one cannot make up for too few in another
_RUNS = np.array(np.triu_indices(_BANDS + 1, 1))  # of bands, by their first and last edges
_LEEWAY = 3.5  # standard errors of the calibration itself, which no number of labels shrinks
_MIXTURE = 10.0  # the test is keenest at some ten times this variance, in samples


def centres(bins: BinTable) -> Floats:
    middle: Floats = bins["low"] / 2 + bins["high"] / 2
    return middle


def by_class(column: NDArray[Any]) -> Floats:
    """Turn a table's column of pairs into two rows, along which numpy is many times quicker."""
    return np.array(column.T, np.float64, order="C")


def squared_weights(sketch: Sketch, weights: Floats, counts: Floats) -> Floats:
    """By class and bin. Only a class's sum is kept, so it is shared out as if by equal weights."""
    least: Floats = weights * weights / np.maximum(counts, 1)
    for row, tally in zip(least, sketch.weights, strict=True):
        if 0 < (total := row.sum()) < tally.squares:
            row *= tally.squares / total
    return least


def has_enough_labels(sketch: Sketch) -> bool:
    return min(map(effective_size, sketch.weights)) > ENOUGH_LABELS - 1e-9


def _rising_blocks(positives: Floats, totals: Floats) -> NDArray[np.intp]:
    """Where each block starts, once adjacent violators are pooled."""
    starts = np.arange(len(totals))
    while not (rises := _rises(positives / totals)).all():
        kept = rises.nonzero()[0]
        positives, totals = np.add.reduceat(positives, kept), np.add.reduceat(totals, kept)
        starts = starts[kept]
    return starts


def _rises(rates: Floats) -> Bools:
    """Which are above the one before. The first is."""
    rises = np.ones(len(rates), np.bool_)
    np.greater(rates[1:], rates[:-1], out=rises[1:])
    return rises


def _running(rows: Floats | Sequence[Floats]) -> Floats:
    """The sums of each row before each of its places, and in all."""
    sums = np.zeros((len(rows), len(rows[0]) + 1))
    np.add.accumulate(rows, 1, out=sums[:, 1:])
    return sums


class Calibrated(NamedTuple):
    """A calibration at some rising scores.

    Attributes
    ----------
    noise
        The variance of one label at each score.
    gaps
        By how much each chance is above the fit's, which may yet be the right one.
    starts, stops, variances
        The ranges of the scores whose chances err together, and the variance of each error.
    """

    chances: Floats
    noise: Floats
    gaps: Floats
    starts: Ints
    stops: Ints
    variances: Floats

    @classmethod
    def as_impossible(cls, size: int) -> Self:
        zeros, none = np.zeros(size), np.zeros(0, np.int64)
        return cls(zeros, zeros, zeros, none, none, zeros[:0])

    def covariance(self, slopes: Floats) -> Floats:
        """How the fit's own error moves sums of chances, each weighted by a row of `slopes`."""
        running, gaps = _running(slopes), slopes @ self.gaps
        sums = running.take(self.stops, 1) - running.take(self.starts, 1)
        covariance: Floats = (sums * self.variances) @ sums.T + gaps[:, None] * gaps
        return covariance


class Calibration:
    """Isotonic regression. It uses only the order of the scores, so any scale will do.

    Where enough labels show no fault in the scores as probabilities, or as logits, those serve
    instead of the fit, which would only add its own noise.

    >>> sketch = Sketch(None)
    >>> sketch.add_many(np.array([0, 1, 0, 1], bool), np.array([-3.0, 1, 2, 4]), None)
    >>> Calibration(sketch).chances(np.array([-9.0, 1.5, 3, 9]))
    array([0.  , 0.5 , 0.75, 1.  ])
    """

    def __init__(self, sketch: Sketch) -> None:
        bins = sketch.bins()
        if not (weighty := bins["weight"][:, 0] + bins["weight"][:, 1] > 0).all():
            bins = bins[weighty]
        weights = by_class(bins["weight"])
        both = weights[0] + weights[1]
        starts = _rising_blocks(weights[1], both)
        by_bin = squared_weights(sketch, weights, by_class(bins["count"]))
        blocks, squares = (np.add.reduceat(each, starts, 1) for each in (weights, by_bin))
        totals = blocks[0] + blocks[1]
        self._rates = rates = blocks[1] / totals
        lows, highs = bins["low"][starts], bins["high"][np.append(starts[1:], len(bins)) - 1]
        self._knots = np.column_stack([lows, highs]).ravel()
        # A score belongs to the nearest block. Two more ranges are those beyond either end.
        borders, under = highs[:-1] / 2 + lows[1:] / 2, math.nextafter(lows[0], -math.inf)
        self._ranges = np.concatenate(
            [[-math.inf], borders, [-math.inf, highs[-1]], borders, [math.inf, under, math.inf]]
        ).reshape(2, -1)

        # Half a sample of each class keeps a block of one class from passing for certain.
        shares = squares / totals / totals
        sizes = 1 / (shares[0] + shares[1]).clip(1e-30, 1)
        tempered = (rates * sizes + 0.5) / (sizes + 1)
        self._noise = tempered * (1 - tempered)
        observed = shares[0] * rates**2 + shares[1] * (1 - rates) ** 2
        # Past either end, all that is known is that the chance does not turn back.
        beyond = np.array([rates[0], 1 - rates[-1]]) ** 2 / 3
        self._variances = np.append(np.maximum(self._noise / sizes, observed), beyond)

        negatives, positives = (row / (row.sum() or 1) for row in weights)
        balanced = (negatives + positives).cumsum()
        cuts = np.searchsorted(balanced, balanced[-1] * np.arange(1, _BANDS) / _BANDS)
        self._band_edges = np.concatenate([[-math.inf], bins["high"][cuts], [math.inf]])

        self._are_logits = bool(sketch.outside)
        stated = self._stated(centres(bins))
        surplus = np.append(0.0, (weights[1] - both * stated).cumsum())
        spread = math.sqrt(((by_bin[0] + by_bin[1]) * stated * (1 - stated)).sum())
        self._is_sound = has_enough_labels(sketch) and np.ptp(surplus) < _KUIPER * spread

    def chances(self, scores: Floats) -> Floats:
        return self._stated(scores) if self._is_sound else self._fitted(scores)

    def at(self, scores: Floats) -> Calibrated:
        """Read it at some rising scores."""
        starts, stops = scores.searchsorted(self._ranges, "right")
        noise, fitted = self._noise.repeat((stops - starts)[:-2]), self._fitted(scores)
        chances = self._stated(scores) if self._is_sound else fitted
        return Calibrated(chances, noise, chances - fitted, starts, stops, self._variances)

    def contradiction(self, labelled: Sketch, tests: int = 1) -> tuple[float, float] | None:
        """The rate of positives seen and the one expected, in scores where labels refute the fit.

        In each run of bands, the surplus of positives is a martingale. It is held to a normal
        mixture boundary, self-normalised so that any weights will do (Howard, Ramdas, McAuliffe
        and Sekhon, 2021). `tests` share the chance of a false contradiction.
        """
        bins = labelled.bins()
        if not (unit := sum(tally.squares for tally in labelled.weights) / (labelled.total or 1)):
            return None
        fit, weights = self.at(scores := centres(bins)), by_class(bins["weight"])
        squares = squared_weights(labelled, weights, by_class(bins["count"]))
        weights /= unit
        totals, chances = weights[0] + weights[1], fit.chances
        observed = squares[0] * chances**2 + squares[1] * (1 - chances) ** 2
        variances = (observed + 2 * (squares[0] + squares[1]) * fit.noise) / unit / unit / 3
        sums = _running([totals, weights[1], totals * chances, variances, totals * fit.gaps])
        first, last = scores.searchsorted(self._band_edges, "right")[_RUNS]
        size, seen, expected, variance, gap = sums.take(last, 1) - sums.take(first, 1)
        low, high = (
            sums[0][np.minimum(np.maximum(ends, first[:, None]), last[:, None])]
            for ends in (fit.starts, fit.stops)
        )
        doubt = (high - low) ** 2 @ fit.variances + gap * gap
        level, spread = FALSE_CONTRADICTIONS / (len(size) * tests), variance + _MIXTURE
        boundary = np.sqrt(spread * (np.log(spread / _MIXTURE) - 2 * math.log(level)))
        excess = np.abs(seen - expected) / (boundary + _LEEWAY * np.sqrt(doubt))
        if excess[worst := excess.argmax()] < 1:
            return None
        return float(seen[worst] / size[worst]), float(expected[worst] / size[worst])

    def _fitted(self, scores: Floats) -> Floats:
        fitted: Floats = np.interp(scores, self._knots, self._rates.repeat(2))
        return fitted

    def _stated(self, scores: Floats) -> Floats:
        stated: Floats = (
            np.exp(-np.logaddexp(0, -scores)) if self._are_logits else scores.clip(0, 1)
        )
        return stated
