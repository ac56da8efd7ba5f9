"""Whether the labels of some kinds of outcome come sooner than those of others.

The labels of one cohort have had equally long to come, so if delays are even, their delays are
alike whatever their kinds. That needs no wait to be over, and no change in the model disturbs it.
"""

from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.pipeline.delays.cohorts import COUNT, Cohorts
from streameval.pipeline.delays.pace import count_evidence
from streameval.pipeline.delays.scales import longest_in

_CLEAR_Z = 4.5
_CLEARLY_SCARCE = 15.0  # a log of odds
_MATERIAL = 0.1  # of the usual delay; that of a cohort's own labels varies by half as much
_SHORTEST = 1e-3  # of a cohort's mean delay, under which all count as equally prompt

ALL, SAME_DECISION, SAME_LABEL = (0, 1), (1,), (0,)
"""Groups of kinds, as the axes of [decision, label] that they span."""

Axes = tuple[int, ...]
GROUPS: tuple[Axes, ...] = (ALL, SAME_DECISION, SAME_LABEL)


class DelaySums(NamedTuple):
    """How many labels there are, and the sums of a score of their delays, by cohort and kind."""

    counts: Floats
    totals: Floats
    squares: Floats


def delay_sums(cohorts: Cohorts, usual: Floats) -> list[DelaySums]:
    """Score delays in two ways, against the `usual` one of each cohort.

    The log shows a kind that has prompt labels, and the plain delay one that has late ones.
    """
    rows = cohorts.dated
    ratios = longest_in(rows.bins) / usual[cohorts.place_of(rows.times)]
    counts = cohorts.by_kind(rows)
    return [
        DelaySums(counts, cohorts.by_kind(rows, scores), cohorts.by_kind(rows, scores**2))
        for scores in (ratios, np.log(ratios + _SHORTEST))
    ]


def usual_delays(cohorts: Cohorts) -> Floats:
    """Return the mean delay of each cohort."""
    totals = cohorts.by_kind(cohorts.dated, longest_in(cohorts.dated.bins)).sum(1)
    usual: Floats = totals.clip(1) / cohorts.by_kind(cohorts.dated).sum(1).clip(1)
    return usual


def odd_kinds(cohorts: Cohorts, stretches: list[Bools]) -> dict[Axes, Bools]:
    """For each way to group kinds, mark those whose delays clearly differ from their group's.

    The marks are by decision and label. A difference in any of the `stretches` of cohorts counts.
    """
    sides = cohorts.sides
    odd = {axes: np.zeros((sides, sides), np.bool_) for axes in GROUPS}
    for sums in delay_sums(cohorts, usual_delays(cohorts)):
        own = DelaySums(*(each.reshape(-1, sides, sides) for each in sums))
        for axes in GROUPS:
            spanned = tuple(axis + 1 for axis in axes)
            group = DelaySums(*(each.sum(spanned, keepdims=True) for each in own))
            odd[axes] |= differs(own, group, stretches)
    return odd


def scarce_misses(cohorts: Cohorts, is_over: Bools) -> Bools:
    """Mark the kinds of miss that recent labels clearly lack, and that may be among those to come.

    Without the labels' dates, such misses cannot be told from a better model's.
    """
    outcomes, sides = cohorts.outcomes[COUNT], cohorts.sides
    usual, young = outcomes[is_over].sum(0), outcomes[~is_over][::-1].cumsum(0)
    if cohorts.is_pooled or not (usual.any() and len(young)):
        return np.zeros((sides, sides), np.bool_)
    expected = young.sum((1, 2), keepdims=True) * usual / usual.sum()
    evidence = count_evidence(young, expected) / (1 + expected / (usual + 1)) * (young < expected)
    unlabelled = (cohorts.predicted[COUNT] - cohorts.labelled[COUNT])[~is_over][::-1].cumsum(0)
    is_scarce = (evidence > _CLEARLY_SCARCE) & (2 * young < expected)
    is_scarce &= 2 * unlabelled[:, :, None] > expected - young
    at_onset: Bools = np.take_along_axis(is_scarce, evidence.argmax(0)[None], 0)[0]
    return at_onset & ~np.eye(sides, dtype=np.bool_)


def differs(own: DelaySums, group: DelaySums, stretches: list[Bools]) -> Bools:
    """Test some labels against a group that includes them, as if drawn from it in each cohort."""
    size = np.maximum(group.counts, 1)
    mean = group.totals / size
    spread = np.maximum(group.squares / size - mean**2, 0) * size / np.maximum(size - 1, 1)
    weight = own.counts * np.maximum(group.counts - own.counts, 0) / size
    excess, variance = own.totals - own.counts * mean, weight * spread
    found = np.zeros(excess.shape[1:], np.bool_)
    for chosen in stretches:
        gap, weights = np.abs(excess[chosen].sum(0)), weight[chosen].sum(0)
        deviation = np.sqrt(variance[chosen].sum(0))
        # Delays are skewed, so a few labels need to be further out.
        needed = _CLEAR_Z + _CLEAR_Z**2 / (3 * np.sqrt(np.maximum(weights, 1e-9)))
        found |= (gap > needed * deviation) & (gap > _MATERIAL * weights + 1e-6)
    return found
