"""The score intervals of count metrics. `metrics/intervals.py` says how they are used."""

import math
from collections.abc import Callable

Quadruple = tuple[float, float, float, float]


def ends(low: float, high: float) -> tuple[float, float]:
    """The compiled engine hides the pair from the collector, as a report can have 100,000."""
    return low, high


def wilson(
    hits: float, misses: float, hit_squares: float, miss_squares: float, z: float
) -> tuple[float, float]:
    """The interval for hits / (hits + misses).

    >>> [round(end, 4) for end in wilson(81, 182, 81, 182, 1.959964)]
    [0.2553, 0.3662]
    """
    total = hits + misses
    if not total:
        return math.nan, math.nan
    rate, rest = hits / total, misses / total
    # The size at which an unweighted proportion would have this one's variance.
    spread = rest * rest * hit_squares + rate * rate * miss_squares
    if hits and misses and spread:
        size = hits * misses / spread
    else:
        size = total * total / (hit_squares + miss_squares or math.inf)
    if not size:
        return 0.0, 1.0
    centre = (size * rate + z * z / 2) / (size + z * z)
    reach = z * math.sqrt(size * rate * rest + z * z / 4) / (size + z * z)
    return (max(centre - reach, 0.0) if hits else 0.0, min(centre + reach, 1.0) if misses else 1.0)


def share_interval(
    part: Quadruple, rest: Quadruple, boost: float, counts: Quadruple, squares: Quadruple, z: float
) -> tuple[float, float]:
    """The first three are those of a `Share`."""
    hits, hit_squares = _weighed(part, counts, squares)
    misses, miss_squares = _weighed(rest, counts, squares)
    low, high = wilson(hits, misses, hit_squares, miss_squares, z)
    return boost * low / (1 + (boost - 1) * low), boost * high / (1 + (boost - 1) * high)


def formula_interval(
    formula: Callable[..., float], least: float, counts: Quadruple, squares: Quadruple, z: float
) -> tuple[float, float]:
    """The interval for any formula that runs from `least` to 1. It needs both classes.

    Each count goes in turn to the two ends of its own score interval, as a Poisson count. The
    formula's moves add up in squares, upwards and downwards apart.
    """
    tp, fp, fn, tn = counts
    if math.isnan(value := formula(*counts)) or not (tp + fn and fp + tn):
        return math.nan, math.nan
    steps, filled = [], []
    for place, count in enumerate(counts):
        like = place if count else place ^ 2  # an empty cell has the weights of its class
        shift = z * z * (squares[like] / counts[like]) / 2
        reach = math.sqrt(z * z * squares[place] + shift * shift)
        filled.append(count or shift + reach)
        for end in (max(count + shift - reach, 0.0), count + shift + reach):
            steps.append(formula(*counts[:place], end, *counts[place + 1 :]) - value)
    down = math.hypot(*(step for step in steps if step < 0))
    up = math.hypot(*(step for step in steps if step > 0))
    if not down + up:  # no one count can move it, as when two that it multiplies are 0
        up = formula(*filled) - value
        if not up > 0:
            return math.nan, math.nan
    return max(value - down, min(least, value)), min(value + up, max(1.0, value))


def _weighed(weights: Quadruple, counts: Quadruple, squares: Quadruple) -> tuple[float, float]:
    """The sum of some cells, and of their samples' squared weights."""
    (a, b, c, d), (tp, fp, fn, tn) = weights, counts
    return (
        a * tp + b * fp + c * fn + d * tn,
        a * a * squares[0] + b * b * squares[1] + c * c * squares[2] + d * d * squares[3],
    )
