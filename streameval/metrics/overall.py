"""The metrics that judge a multiclass or multilabel task as a whole, with no class average.

SummedMetric go through `math.fsum`, so that the order in which classes appeared changes no digit.
"""

import math
from itertools import starmap
from operator import attrgetter

from streameval.accumulators.engine import Tally
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.metrics.class_intervals import ClassCounts, RowCounts, SummedMetric
from streameval.metrics.counts import Weight, ratio, recall
from streameval.metrics.intervals import wilson
from streameval.metrics.ranking import Bounds


def right_and_wrong(state: MulticlassState | MultilabelState) -> tuple[Tally, Tally]:
    """A multilabel sample is right only if every label is."""
    if isinstance(state, MulticlassState):
        return state.right, state.wrong
    right, wrong = Tally(), Tally()
    for (_, fp, fn), tally in sorted(state.outcomes.items()):
        (wrong if fp or fn else right).absorb(tally)
    return right, wrong


def accuracy(state: MulticlassState | MultilabelState) -> float:
    if isinstance(state, MulticlassState):  # the call that this saves is a third of the cost
        right, wrong = state.right.total, state.wrong.total
    else:
        right, wrong = map(attrgetter("total"), right_and_wrong(state))
    return right / (right + wrong) if right or wrong else math.nan


def accuracy_interval(state: MulticlassState | MultilabelState, z: float) -> Bounds:
    right, wrong = right_and_wrong(state)
    return wilson(right.total, wrong.total, right.squares, wrong.squares, z)


def balanced_accuracy(state: MulticlassState) -> float:
    recalls = []
    for one in state.classes.values():
        hits = one.hits.total
        if support := hits + one.misses.total:
            recalls.append(hits / support)
    return math.fsum(recalls) / len(recalls) if recalls else math.nan


def balanced_accuracy_sums(classes: ClassCounts) -> SummedMetric | None:
    return classes.mean(recall, classes.occurring)


def geometric_mean(state: MulticlassState) -> float:
    """Of the recalls. A class that is only predicted has none, which counts as 0."""
    recalls = [tp and tp / (tp + fn) for tp, _, fn, _ in state.class_counts()]
    if not recalls or not all(recalls):
        return 0.0 if recalls else math.nan
    return math.exp(math.fsum(map(math.log, recalls)) / len(recalls))


def mcc(state: MulticlassState) -> float:
    """Gorodkin's form: the correlation between the one-hot truth and the one-hot prediction."""
    parts = state.class_counts()
    if unlisted := state.unlisted.total:
        parts.append((0.0, unlisted, 0.0, state.right.total + state.wrong.total - unlisted))
    sums = list(map(math.fsum, zip(*starmap(_mcc_terms, parts), strict=True)))
    if not (sums and sums[1] > 0 and sums[2] > 0):
        return math.nan
    return max(min(_correlation(*sums), 1.0), -1.0)


def mcc_sums(classes: ClassCounts) -> SummedMetric:
    return SummedMetric(_mcc_terms(*classes.counts), _correlation)


def _mcc_terms(tp: Weight, fp: Weight, fn: Weight, tn: Weight) -> tuple[Weight, Weight, Weight]:
    return tp * tn - fp * fn, (tp + fn) * (fp + tn), (tp + fp) * (fn + tn)


def _correlation(covariance: Weight, actual: Weight, predicted: Weight) -> Weight:
    correlation: Weight = covariance / actual * (actual / predicted) ** 0.5
    return correlation


def cohen_kappa(state: MulticlassState) -> float:
    wrong, parts = state.wrong.total, state.class_counts()
    expected = math.fsum([(tp + fn) * (fn + tn) for tp, _, fn, tn in parts])
    return kappa_of_sums(wrong, state.right.total + wrong, expected) if expected > 0 else math.nan


def cohen_kappa_sums(classes: ClassCounts) -> SummedMetric:
    _, _, fn, tn = classes.counts
    return SummedMetric([fn, classes.supports, classes.supports * (fn + tn)], kappa_of_sums)


def kappa_of_sums(errors: Weight, total: Weight, expected: Weight) -> Weight:
    """One minus the errors made over the errors expected by chance, both times the total."""
    return 1 - errors * total / expected


def _mean_loss(state: MulticlassState, total: float) -> float:
    # Every sketch holds every scored sample, so a shortfall in losses is a score outside [0, 1].
    scored = state.scored.count
    for one in state.classes.values():
        if one.sketch.briers[0].count + one.sketch.briers[1].count < scored:
            return math.nan
    return total / state.scored.total if state.scored.total else math.nan


def log_loss(state: MulticlassState) -> float:
    """Only the true class's score counts; rows are not rescaled to sum to 1."""
    return _mean_loss(
        state, math.fsum([one.sketch.log_losses[1].total for one in state.classes.values()])
    )


def brier(state: MulticlassState) -> float:
    return _mean_loss(
        state, math.fsum(t.total for c in state.classes.values() for t in c.sketch.briers)
    )


def hamming_loss(state: MultilabelState) -> float:
    errors = math.fsum((fp + fn) * tally.total for (_, fp, fn), tally in state.outcomes.items())
    total = math.fsum(tally.total for tally in state.outcomes.values())
    return float(ratio(errors, len(state.labels) * total))


def hamming_loss_sums(rows: RowCounts) -> SummedMetric:
    _, fp, fn, _ = rows.counts
    return SummedMetric([fp + fn, rows.counts.sum(0)])
