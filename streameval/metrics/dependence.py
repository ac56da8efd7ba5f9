"""The design effect: how many times as much a share varies as it would on independent outcomes.

It is measured in two ways. `between_runs` sets neighbouring runs of outcomes against each other,
and `between_groups` the groups into which clusters were hashed. Each takes several shares at once,
one in each row of its arrays, and gives a `Scatter` for each.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.metrics.steps import StepFinder

CLEAR = 2.6
"""Standard deviations by which a scatter must pass that of independent outcomes."""

HINT = 1.3
"""Enough of them where something else speaks for dependence too."""

_Z = 1.959964
_SHORTEST, _SHORT = 16, 128  # outcomes in a pair of runs
# A pair's variance, n p (1 - p), says how small a drift it would notice.
_SHORT_VARIANCE, _LONG_VARIANCE = 16, 256
_FEW_PAIRS = 32
_STEP = 40.0  # twice the log likelihood that a sudden change must gain
_MOST_GROWTH = 30  # of one long pair over the short ones
_GROUPS_DISCOUNT = 0.8  # groups have power to spare, so most false findings are left to runs
_NESTED_PAIRS = 6  # so few may all lie about one sudden change
_MOST_SURPRISE = 6.0  # that one pair can add to the test, so that a sudden change is no burst
_MEAN_SURPRISE, _STEADYING = 0.975, 1.2  # what that leaves of its mean; and makes of its freedom


class Scatter(NamedTuple):
    """The variance that was seen over that of independent outcomes, and its degrees of freedom.

    `evidence` says by how many standard deviations the outcomes speak for dependence. It
    `is_early` while runs are too few to make the usual bursts clear.
    """

    ratio: float = 1.0
    freedom: float = 0.0
    evidence: float = 0.0
    is_early: bool = False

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
        least = HINT if self.is_early else CLEAR
        if self.evidence <= least or self.freedom < 1:
            return 1.0
        return self.widening * (1 + math.sqrt(2 / self.freedom))

    def rules_out(self, ratio: float) -> bool:
        """Whether the true ratio is clearly another than this one."""
        return abs(_deviations(self.ratio / ratio, self.freedom)) > CLEAR


def between_runs(
    hits: Floats, sizes: Floats, opens: Bools, least: float = CLEAR, *, always_size: bool = True
) -> list[Scatter]:
    """Compare neighbouring runs. The arrays have a column for each slot of a `RunState`.

    Only short pairs of runs decide whether there are bursts, since a model that drifts is the same
    in both their runs. Longer ones say how much the bursts matter, since few straddle two runs.
    `opens` says which slots open a stretch. Pairs about a sudden change are left out, but that
    takes long, so only once some share has the `least` evidence that the caller would act on.
    Unless `always_size`, the longer pairs too are left alone until then.
    """
    firsts = np.flatnonzero(opens)
    starts, middles, stops = _pairs(firsts, opens, sizes.max(0))
    totals = np.zeros((2, len(hits), len(opens) + 1))
    hits.cumsum(1, out=totals[0, :, 1:])
    sizes.cumsum(1, out=totals[1, :, 1:])
    before = totals.take(starts, 2)
    first_hit, first_size = totals.take(middles, 2) - before
    hit, size = totals.take(stops, 2) - before

    safe = np.maximum(size, 2)
    seen = (first_hit - first_size * hit / safe) ** 2
    expected = first_size * (size - first_size) * hit * (size - hit) / (safe * safe * (safe - 1))
    rate = totals[0, :, -1:] / np.maximum(totals[1, :, -1:], 1)
    variance = size * rate * (1 - rate)
    telling = (size >= _SHORTEST) & (expected > 0)
    short = _least(size, telling & (variance <= 4 * _SHORT_VARIANCE), _FEW_PAIRS)
    short |= telling & ((variance <= _SHORT_VARIANCE) | (size <= _SHORT))
    telling &= variance <= _LONG_VARIANCE
    surprise = np.minimum(seen, _MOST_SURPRISE * expected) / _MEAN_SURPRISE

    def are_steady(penalties: Floats) -> Bools:
        marked = steps.beside(penalties)[:, opens.cumsum() - 1]
        so_far = np.pad(marked.cumsum(1), ((0, 0), (1, 0)))
        return np.asarray(so_far[:, starts] == so_far[:, stops])

    tests = _pooled(surprise, expected, short)
    if is_suspect := any(_evidence_of_runs(*test) > least for test in tests):
        steps = StepFinder(*np.add.reduceat([hits, sizes], firsts, 2))
        short &= are_steady(np.full(len(hits), _STEP))
        tests = _pooled(surprise, expected, short)
    elif not always_size:
        return [Scatter(*test, _evidence_of_runs(*test), test[1] < _FEW_PAIRS) for test in tests]
    scale = np.array([max(ratio, 1) for ratio, _ in _pooled(seen, expected, short)])
    if is_suspect:  # bursts look like small steps
        telling &= are_steady(_STEP * scale)
    long = _least(-size, telling, _FEW_PAIRS) | (telling & (variance > _LONG_VARIANCE / 4))
    sizings = _pooled(np.minimum(seen, _MOST_GROWTH * scale[:, None] * expected), expected, long)
    return [
        Scatter(max(ratio, near), freedom, _evidence_of_runs(near, tested), tested < _FEW_PAIRS)
        for (near, tested), (ratio, freedom) in zip(tests, sizings, strict=True)
    ]


def _pairs(firsts: Ints, opens: Bools, sizes: Floats) -> Ints:
    """Return the slots at which each pair starts, its second run starts, and the pair stops.

    Each slot follows all before it in its stretch. Stretches are paired as in a binary tree.
    """
    own_firsts, totals = firsts[opens.cumsum() - 1], sizes.cumsum()
    later = np.flatnonzero(~opens & (totals - (totals - sizes)[own_firsts] >= _SHORTEST))
    across = np.append(firsts, len(opens))[_tree(len(firsts))]
    return np.concatenate([[own_firsts[later], later, later + 1], across], 1)


@lru_cache
def _tree(count: int) -> Ints:
    lengths = [1 << level for level in range(count.bit_length())]
    pairs = [(at, at + n, at + 2 * n) for n in lengths for at in range(0, count - 2 * n + 1, 2 * n)]
    return np.array(pairs, np.int64).reshape(-1, 3).T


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
