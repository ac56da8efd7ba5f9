"""Likelihood ratio tests on the error rates of groups, whose rows may have unequal weights.

Errors and right outcomes may be sampled at different rates. Each sum is therefore scaled to the
count that would vary as much, and the odds of those counts are the true odds times a known factor.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats

_PRIOR = 0.25  # of each outcome, so that no rate is 0 or 1
_STEPS, _LONGEST_STEP, _SETTLED = 25, 1.5, 1e-3

RateScale = Callable[[Floats], tuple[Floats, Floats]]
"""From log odds to a scale on which rates are compared, and its slope."""


class Rates(NamedTuple):
    """For each of some groups: the weights of errors and of right outcomes, and their variances."""

    errors: Floats
    rights: Floats
    error_variance: Floats
    right_variance: Floats

    @property
    def size(self) -> Floats:
        return self.errors + self.rights

    @property
    def rate(self) -> Floats:
        """It is NaN for an empty group."""
        size = self.size
        rate: Floats = np.divide(self.errors, size, np.full(size.shape, np.nan), where=size > 0)
        return rate

    def at(self, chosen: Bools) -> Self:
        return type(self)(*(each[chosen] for each in self))

    def against(self, others: Self) -> Self:
        """Return these groups' share of the weight as a rate, in place of their errors."""
        variances = (each.error_variance + each.right_variance for each in (self, others))
        return type(self)(self.size, others.size, *variances)


def log_odds(odds: Floats) -> tuple[Floats, Floats]:
    return odds, np.ones_like(odds)


def log_rights(odds: Floats) -> tuple[Floats, Floats]:
    return np.logaddexp(0, odds), _chance(odds)


def evidence(
    groups: Sequence[Rates],
    wholes: Sequence[Rates],
    signs: Sequence[int],
    scale: RateScale = log_odds,
) -> Floats:
    """Return twice the log likelihood ratio that the signed sum of the rates is above 0.

    It is 0 where the sum is below, or a group is empty. Each group is a part of one of the
    `wholes`, whose weights stand in where it lacks errors or right outcomes.

    >>> worse, rest = (Rates(*np.array([[e], [r], [e], [r]])) for e, r in [(30.0, 20), (10.0, 40)])
    >>> evidence([worse, rest], [worse, rest], [1, -1]).round()
    array([17.])
    """
    own, whole = np.stack(groups, 1), np.stack(wholes, 1)
    usual = np.divide(whole[2:], whole[:2], np.ones_like(whole[2:]), where=whole[:2] > 0)
    units = (own[2:] + usual**2) / (own[:2] + usual)
    errors, rights = own[:2] / units + _PRIOR
    offset, sign = np.log(units[0] / units[1]), np.array(signs)[:, None]
    odds = (seen := np.log(errors / rights)) + offset
    is_above = ((sign * scale(odds)[0]).sum(0) > 0) & (own[0] + own[1] > 0).all(0)
    found = np.zeros(len(is_above))
    if not is_above.any():
        return found
    errors, rights, offset, seen, odds = (
        each.compress(is_above, 1) for each in (errors, rights, offset, seen, odds)
    )
    for _ in range(_STEPS):  # Newton's, towards the likeliest rates whose sum is 0
        chance, (value, slope) = _chance(odds - offset), scale(odds)
        information = (errors + rights) * chance * (1 - chance) + 1e-9
        free, pull = (errors - (errors + rights) * chance) / information, sign * slope
        excess = (sign * value + pull * free).sum(0)
        step = free - pull / information * excess / (pull**2 / information).sum(0).clip(1e-300)
        longest = np.abs(step).max(0)
        odds = odds + step * (_LONGEST_STEP / longest.clip(_LONGEST_STEP))
        if longest.max() < _SETTLED:
            break
    gain = _log_likelihood(errors, rights, seen) - _log_likelihood(errors, rights, odds - offset)
    found[is_above] = 2 * gain.sum(0).clip(0)
    return found


def _chance(odds: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-odds))
    return chance


def _log_likelihood(errors: Floats, rights: Floats, odds: Floats) -> Floats:
    likelihood: Floats = errors * odds - (errors + rights) * np.logaddexp(0, odds)
    return likelihood
