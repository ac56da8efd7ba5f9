"""Tell which of two overlapping sets of rows a fault is in.

The evidence of a fault is greatest where it is easiest to see, among rows that had few errors.
Here each part of the rows has its own rate before, so the harder rows of a fault count as well.
"""

import numpy as np

from streameval.accumulators.bins import Floats

_KEPT = np.linspace(0.02, 0.98, 25)[:, None]  # shares of the right outcomes that a fault leaves
_TINY = 1e-9


def rivals_gain(shared: Floats, dropped: Floats, added: Floats, outside: Floats) -> Floats:
    """Return the log likelihood ratio that a fault is in each rival's rows, not in the favourite's.

    A fault turns a share of the right outcomes into errors, beyond what the rows `outside` the
    favourite lose. A rival has the `shared` rows and the `added` ones, but not those `dropped`.
    The axes are the fields of `Rates`, before and after, and the rivals.
    """
    before, after = (outside[1] + _TINY) / (outside[:2].sum(0) + _TINY)
    usual = after / before
    shared, dropped, added = (_counts(sums, outside) for sums in (shared, dropped, added))
    common = _log_likelihood(shared, usual * _KEPT)
    own_gain, gain = (
        (common + _log_likelihood(part, usual * _KEPT) - _log_likelihood(part, usual)).max(0)
        for part in (dropped, added)
    )
    found: Floats = gain - own_gain
    return found


def _counts(sums: Floats, outside: Floats) -> Floats:
    """Return the errors and right outcomes of as many plain rows as have a rate this certain.

    Rows stand for others, or have weights. A row of each kind from `outside` steadies a few.
    """
    weights, variances = sums[:2].clip(0), sums[2:].clip(0)
    usual = np.divide(outside[2:], outside[:2], np.ones_like(outside[2:]), where=outside[:2] > 0)
    units = (variances + usual**2) / (weights + usual)
    shares = (weights + usual) / (weights + usual).sum(0)
    counts: Floats = weights / (units * shares[::-1]).sum(0)
    return counts


def _log_likelihood(counts: Floats, kept: Floats) -> Floats:
    """Score the likeliest rate of right outcomes before, of which the share `kept` is left."""
    (errors, later_errors), (rights, later_rights) = counts
    all_rights = rights + later_rights
    square = kept * (all_rights + errors + later_errors) + _TINY
    linear = all_rights + errors + kept * (all_rights + later_errors)
    rate = (linear - np.sqrt((linear**2 - 4 * square * all_rights).clip(0))) / (2 * square)
    rate, later = (each.clip(_TINY, 1 - _TINY) for each in (rate, kept * rate))
    found: Floats = rights * np.log(rate) + errors * np.log1p(-rate)
    found += later_rights * np.log(later) + later_errors * np.log1p(-later)
    return found
