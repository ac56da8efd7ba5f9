"""Work on each row of a batch that numpy does slowly, or not at all."""

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import check_time


def read_times(times: list[object]) -> Ints:
    """Check times of any type, and count each in microseconds."""
    return np.fromiter(map(check_time, times), np.int64, len(times))


def row_rankings(truths: Bools, scores: Floats) -> tuple[Floats, Floats]:
    """Each row's AUC and average precision over its own labels; NaN where it has none."""
    order = np.argsort(-scores, axis=1)
    truths, scores = np.take_along_axis(truths, order, 1), np.take_along_axis(scores, order, 1)
    width = truths.shape[1]
    places = np.arange(width)
    differs = scores[:, 1:] != scores[:, :-1]
    edge = np.ones((len(truths), 1), bool)
    # The first and last place of the run of ties that each label is in.
    first = np.maximum.accumulate(np.where(np.hstack([edge, differs]), places, 0), 1)
    last = np.where(np.hstack([differs, edge]), places, width)
    last = np.minimum.accumulate(last[:, ::-1], 1)[:, ::-1]
    found = np.take_along_axis(truths.cumsum(1), last, 1)
    positives = truths.sum(1)
    wins = (truths * (width - (first + last) / 2)).sum(1) - positives * (positives + 1) / 2
    with np.errstate(invalid="ignore"):
        auc = wins / (positives * (width - positives))
        # A running sum rounds as the compiled lane's does.
        return auc, (truths * found / (last + 1)).cumsum(1)[:, -1] / positives
