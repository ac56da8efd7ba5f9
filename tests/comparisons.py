"""Seeded scores of two models, and DeLong's test by SciPy's ranks."""

import math

import numpy as np
from scipy import special, stats

Z = stats.norm.isf(0.025)


def pairs(seed, size, correlation=0.8, gain=0.4):
    """Labels, and two models' probabilities. The second is better by `gain`."""
    rng = np.random.default_rng(seed)
    truths, (own, other) = rng.random(size) < 0.35, rng.standard_normal((2, size))
    theirs = correlation * own + math.sqrt(1 - correlation**2) * other
    signs = truths - 0.5
    return truths, special.expit(own + signs), special.expit(theirs + (1 + gain) * signs)


def placements(truths, scores):
    """For the positives and for the negatives. Each has the AUC as its mean."""
    ranks, positives = stats.rankdata(scores), truths.sum()
    return (
        (ranks[truths] - stats.rankdata(scores[truths])) / (len(truths) - positives),
        1 - (ranks[~truths] - stats.rankdata(scores[~truths])) / positives,
    )


def exact_delong(truths, first, second):
    """The difference in AUC, and its standard error."""
    sides = zip(placements(truths, first), placements(truths, second), strict=True)
    changes = [theirs - own for own, theirs in sides]
    return changes[0].mean(), math.hypot(*map(stats.sem, changes))


def standard_error(diff):
    return (diff.interval[1] - diff.interval[0]) / 2 / Z
