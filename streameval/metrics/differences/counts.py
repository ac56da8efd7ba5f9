"""Tests of count metrics: the delta method, and McNemar's where the labels fix the denominator.

A variance is taken as if a further case had been in each cell that tells the models apart, as in
the intervals of Bonett and Price and of Agresti and Caffo. Few errors then give a wide interval,
and not one of no width.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product, starmap
from operator import sub, truediv
from typing import NamedTuple

from streameval.accumulators.engine import Tally
from streameval.accumulators.tallies import pooled
from streameval.metrics.counts import Formula
from streameval.metrics.differences.inference import LEAST_EVIDENCE, Evidence, sign_test
from streameval.metrics.intervals import Share, effective_size
from streameval.metrics.table import CountMetric

_PLACES = ((3, 1), (2, 0))  # among TP, FP, FN and TN, by truth and then decision
_PAIRS = [(y, _PLACES[y][own], _PLACES[y][theirs]) for y, own, theirs in product((0, 1), repeat=3)]
"""For each of the eight cells: the truth, and the place in each model's counts."""

_STEP = 1e-5


class _Probes:
    """Counts a little above and below some, whose central differences give any formula a gradient.

    No count may be 0.
    """

    def __init__(self, counts: Sequence[float]) -> None:
        total = sum(counts)
        tp, fp, fn, tn = (count / total for count in counts)
        self._above, self._below = (
            [
                (tp * by, fp, fn, tn),
                (tp, fp * by, fn, tn),
                (tp, fp, fn * by, tn),
                (tp, fp, fn, tn * by),
            ]
            for by in (1 + _STEP, 1 - _STEP)
        )
        self._steps = [2 * _STEP * count for count in counts]

    def gradient(self, formula: Formula) -> list[float]:
        rises = map(sub, starmap(formula, self._above), starmap(formula, self._below))
        return list(map(truediv, rises, self._steps))


class _Smoothed(NamedTuple):
    """The cells, as the metrics of some classes see them.

    Attributes
    ----------
    probes
        Of each model's counts.
    cells
        For each, its places in those counts, the root of its squared weights, and a usual weight
        if it tells the models apart.
    """

    probes: list[_Probes]
    cells: list[tuple[int, int, float, float]]
    cells_apart: int
    disagreements: int


class PairedCounts:
    """The eight cells of a `PairedSums`, with what their metrics share worked out once."""

    def __init__(self, cells: Sequence[Tally]) -> None:
        self._cells, self._size = cells, effective_size(pooled(cells))
        self._margins = _margins([cell.total for cell in cells])
        self._smoothed: dict[tuple[int, ...], _Smoothed] = {}
        self._tests: dict[frozenset[tuple[int, ...]], float | None] = {}

    def evidence(self, metric: CountMetric) -> Evidence:
        formula, classes = metric.function, _classes_of(metric.share)
        if classes not in self._smoothed:
            self._smoothed[classes] = self._smooth(classes)
        (own_probes, their_probes), cells, apart, disagreements = self._smoothed[classes]
        first, second = own_probes.gradient(formula), their_probes.gradient(formula)
        variance = spread = 0.0  # the latter is what one more case in each differing cell adds
        for own, theirs, root, unit in cells:
            pull = second[theirs] - first[own]
            root, unit = root * pull, unit * pull
            variance += root * root
            spread += unit * unit
        lacking = max(LEAST_EVIDENCE - disagreements, 2)
        return Evidence(
            formula(*self._margins[0]),
            formula(*self._margins[1]),
            math.sqrt(variance + spread * 2 / apart),
            math.sqrt(variance + spread * lacking / apart),
            self._size,
            self._mcnemar(metric.share),
        )

    def _smooth(self, classes: Sequence[int]) -> _Smoothed:
        units = _units([pooled(self._cells[:4]), pooled(self._cells[4:])])
        weights, cells, disagreements = [], [], 0
        for cell, (y, own, theirs) in zip(self._cells, _PAIRS, strict=True):
            is_apart = y in classes and own != theirs
            weights.append(cell.total + units[y] / len(classes) * (own != theirs))
            cells.append((own, theirs, math.sqrt(cell.squares), units[y] * is_apart))
            disagreements += cell.count * is_apart
        probes = list(map(_Probes, _margins(weights)))
        return _Smoothed(probes, cells, 2 * len(classes), disagreements)

    def _mcnemar(self, share: Share | None) -> float | None:
        """None for another kind of metric, and where the disagreements differ in weight."""
        if (sides := _gains_and_losses(share)) is None:
            return None
        if sides not in self._tests:
            gains, losses = (pooled([self._cells[place] for place in side]) for side in sides)
            both = pooled([gains, losses])
            is_even = math.isclose(effective_size(both), both.count)
            self._tests[sides] = sign_test(gains.count, losses.count) if is_even else None
        return self._tests[sides]


def count_variance(metric: CountMetric, cells: Sequence[Tally]) -> tuple[float, float]:
    """For one model's TP, FP, FN and TN; and the size of the smallest class that bears on it."""
    sides, classes = [pooled(cells[1::2]), pooled(cells[::2])], _classes_of(metric.share)
    units = _units(sides)[::-1] * 2
    smooth = [cell.total + unit / len(classes) for cell, unit in zip(cells, units, strict=True)]
    variance = sum(
        (math.sqrt(cell.squares + unit * unit / len(classes)) * slope) ** 2
        for cell, unit, slope in zip(
            cells, units, _Probes(smooth).gradient(metric.function), strict=True
        )
    )
    return variance, min(effective_size(sides[y]) for y in classes)


def _units(classes: Sequence[Tally]) -> list[float]:
    """A usual weight in each class."""
    known = [tally.squares / tally.total if tally.total else 0.0 for tally in classes]
    return [unit or max(known) or 1.0 for unit in known]


@lru_cache
def _classes_of(share: Share | None) -> tuple[int, ...]:
    """The truths that bear on a metric."""
    if share is None:
        return 0, 1
    return tuple(y for y in (0, 1) if any(share.part[at] or share.rest[at] for at in _PLACES[y]))


@lru_cache
def _gains_and_losses(share: Share | None) -> frozenset[tuple[int, ...]] | None:
    """The cells in which one model gains, and those of the other, if the labels fix the whole."""
    if share is None or share.boost != 1:
        return None
    wholes = [part + rest for part, rest in zip(share.part, share.rest, strict=True)]
    if wholes[:2] != wholes[2:]:
        return None
    changes = [share.part[theirs] - share.part[own] for _, own, theirs in _PAIRS]
    gains, losses = (tuple(at for at in range(8) if changes[at] == sign) for sign in (1, -1))
    return frozenset([gains, losses]) if gains else None


def _margins(weights: Sequence[float]) -> tuple[list[float], list[float]]:
    first, second = [0.0] * 4, [0.0] * 4
    for weight, (_, own, theirs) in zip(weights, _PAIRS, strict=True):
        first[own] += weight
        second[theirs] += weight
    return first, second
