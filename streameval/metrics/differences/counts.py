"""Tests of count metrics: the delta method, and McNemar's where the labels fix the denominator.

A variance is taken as if a further case had been in each cell that tells the models apart, as in
the intervals of Bonett and Price and of Agresti and Caffo. Few errors then give a wide interval,
and not one of no width.
"""

import math
from collections.abc import Sequence
from itertools import product

from streameval.accumulators.engine import Tally
from streameval.accumulators.tallies import pooled
from streameval.metrics.differences.inference import LEAST_EVIDENCE, Evidence, sign_test
from streameval.metrics.intervals import effective_size
from streameval.metrics.table import CountMetric

_PLACES = ((3, 1), (2, 0))  # among TP, FP, FN and TN, by truth and then decision
_PAIRS = [(y, _PLACES[y][own], _PLACES[y][theirs]) for y, own, theirs in product((0, 1), repeat=3)]
"""For each of the eight cells: the truth, and the place in each model's counts."""

_STEP = 1e-5


def paired_counts(metric: CountMetric, cells: Sequence[Tally]) -> Evidence:
    """From the eight cells of a `PairedSums`."""
    units, classes = _units([pooled(cells[:4]), pooled(cells[4:])]), _classes_of(metric)
    apart = [y in classes and own != theirs for y, own, theirs in _PAIRS]
    further = [units[y] / len(classes) * (own != theirs) for y, own, theirs in _PAIRS]
    smooth = _margins([cell.total + more for cell, more in zip(cells, further, strict=True)])
    first, second = (_gradient(metric, counts) for counts in smooth)
    variance = spread = 0.0  # the latter is what one more case in each differing cell adds
    for cell, differs, (y, own, theirs) in zip(cells, apart, _PAIRS, strict=True):
        pull = second[theirs] - first[own]
        variance += (math.sqrt(cell.squares) * pull) ** 2
        spread += differs * (units[y] * pull) ** 2
    disagreements = sum(cell.count for cell, differs in zip(cells, apart, strict=True) if differs)
    lacking = max(LEAST_EVIDENCE - disagreements, 2)
    own_value, their_value = (metric.function(*c) for c in _margins([c.total for c in cells]))
    return Evidence(
        own_value,
        their_value,
        math.sqrt(variance + spread * 2 / sum(apart)),
        math.sqrt(variance + spread * lacking / sum(apart)),
        effective_size(pooled(cells)),
        _mcnemar(metric, cells),
    )


def count_variance(metric: CountMetric, cells: Sequence[Tally]) -> tuple[float, float]:
    """For one model's TP, FP, FN and TN; and the size of the smallest class that bears on it."""
    sides, classes = [pooled(cells[1::2]), pooled(cells[::2])], _classes_of(metric)
    units = _units(sides)[::-1] * 2
    smooth = [cell.total + unit / len(classes) for cell, unit in zip(cells, units, strict=True)]
    variance = sum(
        (math.sqrt(cell.squares + unit * unit / len(classes)) * slope) ** 2
        for cell, unit, slope in zip(cells, units, _gradient(metric, smooth), strict=True)
    )
    return variance, min(effective_size(sides[y]) for y in classes)


def _units(classes: Sequence[Tally]) -> list[float]:
    """A usual weight in each class."""
    known = [tally.squares / tally.total if tally.total else 0.0 for tally in classes]
    return [unit or max(known) or 1.0 for unit in known]


def _classes_of(metric: CountMetric) -> list[int]:
    """The truths that bear on it."""
    if (share := metric.share) is None:
        return [0, 1]
    return [y for y in (0, 1) if any(share.part[at] or share.rest[at] for at in _PLACES[y])]


def _margins(weights: Sequence[float]) -> tuple[list[float], list[float]]:
    first, second = [0.0] * 4, [0.0] * 4
    for weight, (_, own, theirs) in zip(weights, _PAIRS, strict=True):
        first[own] += weight
        second[theirs] += weight
    return first, second


def _gradient(metric: CountMetric, counts: Sequence[float]) -> list[float]:
    """By central differences, so that any formula has one. No count may be 0."""
    total = sum(counts)
    shares, slopes = [count / total for count in counts], []
    for place, count in enumerate(counts):
        above, below = shares.copy(), shares.copy()
        above[place] *= 1 + _STEP
        below[place] *= 1 - _STEP
        slopes.append((metric.function(*above) - metric.function(*below)) / (2 * _STEP * count))
    return slopes


def _mcnemar(metric: CountMetric, cells: Sequence[Tally]) -> float | None:
    """None for another kind of metric, and where the disagreements differ in weight."""
    if (share := metric.share) is None or share.boost != 1:
        return None
    wholes = [part + rest for part, rest in zip(share.part, share.rest, strict=True)]
    if wholes[:2] != wholes[2:]:
        return None
    changes = [share.part[theirs] - share.part[own] for _, own, theirs in _PAIRS]
    gains, losses = (
        pooled(cell for cell, change in zip(cells, changes, strict=True) if change == sign)
        for sign in (1, -1)
    )
    both = pooled([gains, losses])
    is_even = math.isclose(effective_size(both), both.count)
    return sign_test(gains.count, losses.count) if is_even else None
