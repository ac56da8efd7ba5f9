"""The design effect: how many times as much a share varies as it would on independent outcomes.

It is measured in two ways. `between_runs` sets neighbouring runs of outcomes against each other,
and `between_groups` the groups into which clusters were hashed. Each takes several shares at once,
one in each row of its arrays, and gives a `Scatter` for each.
"""

import math
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats

CLEAR = 2.6
"""Standard deviations by which a scatter must pass that of independent outcomes."""

HINT = 1.3
"""Enough of them where something else speaks for dependence too."""

SHORTEST = 16
"""Outcomes that a pair of runs must have to be looked at."""

_Z = 1.959964
_SHORT = 128  # outcomes in a pair of runs
# A pair's variance, n p (1 - p), says how small a drift it would notice.
_SHORT_VARIANCE, _LONG_VARIANCE = 16, 256
_FEW_PAIRS, _MOST_PAIRS = 32, 256
_GROUPS_DISCOUNT = 0.8  # groups have power to spare, so most false findings are left to runs
_NESTED_PAIRS = 6  # so few may all lie about one sudden change
_MOST_SURPRISE = 6.0  # that one pair can add to the test, so that a sudden change is no burst
_MEAN_SURPRISE, _STEADYING = 0.975, 1.2  # what that leaves of its mean; and makes of its freedom


class Scatter(NamedTuple):
    """The variance that was seen over that of independent outcomes, and its degrees of freedom.

    `evidence` says by how many standard deviations the outcomes speak for dependence.
    """

    ratio: float = 1.0
    freedom: float = 0.0
    evidence: float = 0.0

    @property
    def widening(self) -> float:
        """The ratio, with Student's allowance for its own error at the level of 95%."""
        if self.freedom <= 0:
            return 1.0
        inverse = 1 / max(self.freedom, 1)
        student = _Z + inverse * (2.3723 + inverse * (2.8225 + inverse * (2.556 + 3 * inverse)))
        return max(self.ratio * (student / _Z) ** 2, 1.0)

    @property
    def design_effect(self) -> float:
        """Exactly 1, unless the outcomes clearly depend on each other."""
        return self.widening if self.evidence > CLEAR else 1.0

    @property
    def careful_effect(self) -> float:
        """The design effect, but on the high side, and upon a hint alone while runs are few."""
        least = HINT if self.freedom < _FEW_PAIRS else CLEAR
        if self.evidence <= least or self.freedom < 1:
            return 1.0
        return self.widening * (1 + math.sqrt(2 / self.freedom))

    def rules_out(self, ratio: float) -> bool:
        """Whether the true ratio is clearly another than this one."""
        return abs(_deviations(self.ratio / ratio, self.freedom)) > CLEAR


def between_runs(hits: Floats, sizes: Floats) -> list[Scatter]:
    """Measure pairs of neighbouring runs. Both arrays are indexed by run, share and pair.

    Only the shortest pairs decide whether there are bursts, since a model that drifts is the same
    in both their runs. Longer ones say how much the bursts matter, since few straddle two runs.
    """
    size, hit = sizes[0] + sizes[1], hits[0] + hits[1]
    safe = np.maximum(size, 2)
    seen = (hits[0] - sizes[0] * hit / safe) ** 2
    expected = sizes[0] * sizes[1] * hit * (size - hit) / (safe * safe * (safe - 1))
    rate = hit.sum(1, keepdims=True) / np.maximum(size.sum(1, keepdims=True), 1)
    variance = size * rate * (1 - rate)
    telling = (size >= SHORTEST) & (expected > 0)

    short = _least(size, telling & (variance <= 4 * _SHORT_VARIANCE), _FEW_PAIRS)
    short |= telling & ((variance <= _SHORT_VARIANCE) | (size <= _SHORT))
    surprise = np.minimum(seen, _MOST_SURPRISE * expected) / _MEAN_SURPRISE
    tests = _pooled(surprise, expected, short)

    long = _least(-size, telling & (variance <= _LONG_VARIANCE), _FEW_PAIRS)
    long |= telling & (variance <= _LONG_VARIANCE) & (variance > _LONG_VARIANCE / 4)
    most = np.array([[8 * _MOST_SURPRISE * max(ratio, 1)] for ratio, _ in tests])
    sizings = _pooled(np.minimum(seen, most * expected), expected, long)
    return [
        Scatter(max(ratio, least), freedom, _evidence_of_runs(least, tested))
        for (least, tested), (ratio, freedom) in zip(tests, sizings, strict=True)
    ]


def in_sequence(parts: Floats, wholes: Floats) -> Scatter:
    """Measure outcomes in order of time. Each is a part of a whole that is at most 1.

    >>> misses = np.random.default_rng(0).random(5000) < 0.2
    >>> in_sequence(misses, np.ones(5000)).design_effect
    1.0
    >>> 3 < in_sequence(misses.repeat(4), np.ones(20000)).design_effect < 5
    True
    """
    pairs = paired_up(np.array([parts, wholes], float)[:, wholes > 0])
    return between_runs(pairs[:, :1], pairs[:, 1:])[0]


def paired_up(runs: Floats) -> Floats:
    """Pair neighbouring columns, then neighbouring pairs, and so on. Of very many, it takes some.

    The result is indexed by run, row and pair.
    """
    pairs = [np.empty((2, len(runs), 0))]
    while (count := runs.shape[1] // 2) > 0:
        pair = np.array([runs[:, 0 : 2 * count : 2], runs[:, 1 : 2 * count : 2]])
        pairs.append(pair[:, :, :: 1 + count // _MOST_PAIRS])
        runs = pair[0] + pair[1]
    return np.concatenate(pairs, 2)


def between_groups(sums: Floats, squares: Floats, is_loose: Bools) -> list[Scatter]:
    """Leave out one group at a time. The arrays are indexed by hit or miss, share and group.

    `sums` are of weights, and `squares` of their squares. The outcomes of a group that `is_loose`
    have no cluster, and are taken as independent.
    """
    size = sums[0] + sums[1]
    total = np.maximum(size.sum(1, keepdims=True), np.finfo(float).tiny)
    rate = sums[0].sum(1, keepdims=True) / total
    expected = ((1 - rate) ** 2 * squares[0] + rate**2 * squares[1]) / total / total
    rest = np.maximum(1 - size / total, 1e-9)
    seen = np.where(is_loose, expected, ((sums[0] - rate * size) / total) ** 2 / rest)
    groups = np.count_nonzero(size, 1).tolist()
    scatters = []
    for count, (ratio, freedom) in zip(groups, _pooled(seen, expected, 1.0), strict=True):
        freedom = min(freedom, count - 1)
        scatters.append(Scatter(ratio, freedom, _GROUPS_DISCOUNT * _deviations(ratio, freedom)))
    return scatters


def _evidence_of_runs(ratio: float, freedom: float) -> float:
    if freedom < _NESTED_PAIRS:
        return 0.0
    return _deviations(ratio, _STEADYING * freedom)


def _least(keys: Floats, among: Bools, count: int) -> Bools:
    """In each row, those `among` the columns that have the `count` least keys, and their ties."""
    if keys.shape[1] <= count:
        return among
    bound = np.partition(np.where(among, keys, np.inf), count - 1, 1)[:, count - 1 : count]
    return among & (keys <= bound)


def _pooled(
    seen: Floats, expected: Floats, weights: Floats | Bools | float
) -> list[tuple[float, float]]:
    """For each row, the ratio of the sums and Satterthwaite's degrees of freedom."""
    expected = expected * weights
    sums = (each.sum(1).tolist() for each in (seen * weights, expected, expected * expected))
    return [
        (top / bottom, bottom * bottom / square) if square else (1.0, 0.0)
        for top, bottom, square in zip(*sums, strict=True)
    ]


def _deviations(ratio: float, freedom: float) -> float:
    """A chi-square over its degrees of freedom as a normal deviate, by Wilson and Hilferty."""
    if freedom < 1:
        return 0.0
    variance = 2 / (9 * freedom)
    return (math.cbrt(ratio) - 1 + variance) / math.sqrt(variance)
