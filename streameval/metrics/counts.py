"""The metrics that follow from confusion counts.

Each takes TP, FP, FN and TN, as floats or as arrays of them, and gives NaN for 0/0.
"""

import math
from typing import Protocol, TypeVar

from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import check_number
from streameval.errors import InputError, quoted

Weight = TypeVar("Weight", float, Floats)


class Formula(Protocol):
    def __call__(self, tp: Weight, fp: Weight, fn: Weight, tn: Weight, /) -> Weight: ...


def ratio(part: Weight, whole: Weight) -> Weight:
    try:
        return part / whole
    except ZeroDivisionError:
        return part * math.nan


def accuracy(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(tp + tn, (tp + tn) + (fp + fn))


def balanced_accuracy(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    """The mean recall of the classes that occur."""
    has_positives, has_negatives = 1.0 * (tp + fn > 0), 1.0 * (tn + fp > 0)
    recalls = tp / (tp + fn + (1 - has_positives)) + tn / (tn + fp + (1 - has_negatives))
    return ratio(recalls, has_positives + has_negatives)


def precision(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    try:  # `ratio`, spelled out: an average calls this for every class
        return tp / (tp + fp)
    except ZeroDivisionError:
        return tp * math.nan


def recall(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(tp, tp + fn)


def specificity(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(tn, tn + fp)


def npv(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(tn, tn + fn)


def fpr(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(fp, fp + tn)


def fnr(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(fn, fn + tp)


def f1(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(2 * tp, 2 * tp + fn + fp)


def jaccard(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(tp, tp + fp + fn)


def fowlkes_mallows(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    mean: Weight = (ratio(tp, tp + fp) * ratio(tp, tp + fn)) ** 0.5
    return mean


def geometric_mean(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    mean: Weight = (ratio(tp, tp + fn) * ratio(tn, tn + fp)) ** 0.5
    return mean


def mcc(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    """Written in rates, because the usual product of four sums can overflow."""
    try:
        right = tp / (tp + fp) * (tp / (tp + fn)) * (tn / (tn + fp)) * (tn / (tn + fn))
        wrong = fp / (tp + fp) * (fn / (tp + fn)) * (fp / (tn + fp)) * (fn / (tn + fn))
    except ZeroDivisionError:
        return tp * math.nan
    correlation: Weight = right**0.5 - wrong**0.5
    return correlation


def cohen_kappa(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(2 * (tp * tn - fn * fp), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def prevalence(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(tp + fn, (tp + fn) + (fp + tn))


def flag_rate(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
    return ratio(tp + fp, (tp + fp) + (fn + tn))


def at_rates(formula: Formula, precision: Weight, recall: Weight) -> Weight:
    """Return an F score, from counts that have just this precision and recall."""
    both = precision * recall
    return formula(both, recall - both, precision - both, 0 * both)


def fbeta(beta: object) -> Formula:
    """The F score that counts recall `beta` times as much as precision.

    >>> fbeta(2)(3, 1, 6, 0)
    0.375
    """
    favour = check_number(beta, "beta")
    if not 0 <= favour <= 1e50:
        raise InputError(f"beta must be a finite number of 0 or more, not {quoted(beta)}")
    squared = favour * favour
    both = 1 + squared
    return lambda tp, fp, fn, tn: ratio(both * tp, both * tp + squared * fn + fp)


def precision_at(prevalence: object) -> Formula:
    """The precision that the same recall and FPR give at another prevalence, by Bayes' rule."""
    prior = check_number(prevalence, "prevalence")
    if not 0 <= prior <= 1:
        raise InputError(f"prevalence must be from 0 to 1, not {quoted(prevalence)}")

    def formula(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> Weight:
        found = prior * recall(tp, fp, fn, tn)
        return ratio(found, found + (1 - prior) * fpr(tp, fp, fn, tn))

    return formula
