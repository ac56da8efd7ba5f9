"""Choosing few points to stand for many, and short numbers to stand for thresholds."""

import math

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats
from streameval.metrics.ranking import Ranking

Places = NDArray[np.intp]


def along_path(*coordinates: Floats, limit: int) -> Places:
    """At most `limit` points, spread along a path, with its ends and both ends of a long step.

    >>> along_path(np.array([0, 0.01, 0.02, 0.03, 0.98, 0.99, 1]), limit=6).tolist()
    [0, 3, 4, 6]
    """
    size = len(coordinates[0])
    if size <= limit:
        return np.arange(size)
    steps = np.sum([np.nan_to_num(np.abs(np.diff(values))) for values in coordinates], axis=0)
    travelled = np.append(0.0, steps.cumsum())
    after = np.searchsorted(travelled, np.linspace(0, travelled[-1], limit // 2 + 1)[1:-1])
    return np.unique(np.concatenate([[0, size - 1], after, (after - 1).clip(0)]))


def extremes(values: Floats, limit: int) -> Places:
    """At most `limit` points of a series: its ends, and the lowest and highest of each stretch."""
    if len(values) <= limit:
        return np.arange(len(values))
    kept = [0, len(values) - 1]
    for stretch in np.array_split(np.arange(len(values)), limit // 2 - 1):
        order = stretch[np.argsort(values[stretch])]  # NaN sorts last
        defined = int(np.count_nonzero(~np.isnan(values[stretch])))
        kept += [order[0], order[max(defined - 1, 0)]]
    return np.unique(kept)


def shortest(low: float, high: float) -> float:
    """The number of fewest digits from `low` up to, but not including, `high`.

    >>> shortest(0.2871, 0.3125), shortest(7.0, 8.0), shortest(-0.3, 2.0)
    (0.3, 7.0, 0.0)
    """
    if low <= 0 < high:
        return 0.0
    for digits in range(1, 17):
        for near in (low / 2 + high / 2, low):
            if low <= (rounded := float(f"{near:.{digits}g}")) < high:
                return rounded
    return low


def short_threshold(ranking: Ranking, cut: int, slack: float = 0.0) -> float:
    """One that is easy to read, and gives that cut to within `slack` of a bin's width."""
    lows, highs = ranking.all_bins["low"], ranking.all_bins["high"]
    cut = int(ranking.cuts[cut])
    if cut == len(lows):
        least = float(lows[-1])
        return shortest(least - (abs(least) or 0.1), least)
    low = float(highs[cut])
    if not cut:
        return shortest(low, math.nextafter(low + abs(low) / 10, math.inf))
    high = float(lows[cut - 1])
    low, high = low - slack * (low - lows[cut]), high + slack * (highs[cut - 1] - high)
    return shortest(float(low), float(high))


def exact_text(value: float) -> str:
    """Every digit that is needed to type `value` back in."""
    return repr(float(value)).removesuffix(".0")
