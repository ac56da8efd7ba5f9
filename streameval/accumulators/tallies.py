"""Work on tallies that is the same for both engines."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import MAX_SAMPLES, MIN_WEIGHT
from streameval.accumulators.engine import Tally

_WIDEST_GAP = 1e-20  # past a float's digits, so no sum can tell a wider one from it
FAINT = MIN_WEIGHT * _WIDEST_GAP**0.5
"""A weight under this has decayed so far that `fading` may have held it back."""

_ROUNDING = 1e-9


def pooled(tallies: Iterable[Tally]) -> Tally:
    pool = Tally()
    for tally in tallies:
        pool.absorb(tally)
    return pool


def tallied(codes: NDArray[np.integer], terms: Floats | None) -> Iterator[tuple[int, Tally]]:
    """A tally for each code that occurs. With no `terms`, each row counts 1."""
    present = None
    if len(codes) and codes.max() > 4 * len(codes) + 1024:  # too sparse to count by position
        present, codes = np.unique(codes, return_inverse=True)
    counts = np.bincount(codes)
    totals = counts if terms is None else np.bincount(codes, terms)
    squares = counts if terms is None else np.bincount(codes, terms * terms)
    used = np.flatnonzero(counts)
    columns = (used if present is None else present, counts[used], totals[used], squares[used])
    for code, count, total, square in zip(*(column.tolist() for column in columns), strict=True):
        yield code, Tally(count, float(total), float(square))


def fading(factor: float, weights: Sequence[float]) -> list[float]:
    """What to multiply each of `weights` by, so that they fade by `factor` but never vanish.

    Far below any new sample, a gap between one weight and the next is kept from widening further.
    So weights of a like age keep their ratios, however long the stream goes on without them.
    """
    if factor == 1:
        return [factor] * len(weights)
    factors, above = {0.0: factor}, MIN_WEIGHT
    for weight in sorted(set(weights) - {0.0}, reverse=True):
        factor = factors[weight] = max(factor, min(_WIDEST_GAP * above / weight, 1.0))
        above = min(weight * factor, MIN_WEIGHT)
    return [factors[weight] for weight in weights]


def could_hold(count: int, total: float, weight: float, whole: Tally) -> bool:
    """Whether `count` samples that weigh `total`, a part of `whole`, can include `weight`."""
    slack = _ROUNDING * max(whole.peak, whole.total) + FAINT
    return weight <= total + slack if count > 1 else count == 1 and abs(total - weight) <= slack


def dumped(tally: Tally) -> list[float]:
    return [tally.count, tally.total, tally.squares]


def restored(fields: Sequence[Any]) -> Tally:
    count, *sums = fields
    if type(count) is not int or not 0 <= count <= MAX_SAMPLES:
        raise ValueError("a count is out of range")
    for value in sums:
        if not 0 <= value < math.inf or (value and not count):
            raise ValueError("a sum is out of range")
    return Tally(count, *map(float, sums))
