"""Misses that may be still to come, where no delay can show it yet."""

import math

from streameval.accumulators.binary import BinaryState
from streameval.pipeline.board import Board
from streameval.pipeline.delays.cohorts import COUNT
from streameval.pipeline.traffic import Stratum

_CLEAR_Z = 4.0
_MATERIAL = 0.02  # of the positives so far


class Shortfall:
    """Unflagged predictions lack labels, which may be those of any outcome but a flagged one."""

    def biases(self, key: str, side: int | None = None) -> bool:
        return key != "precision"


def may_lack_misses(board: Board) -> bool:
    """Whether unflagged predictions have clearly fewer labels than flagged ones of their time."""
    if board.task.name != "binary" or not board.timing.follows_labels:
        return False
    whole = board.total.whole
    outcomes, traffic = whole.outcomes.current(), whole.traffic.current()
    flagged = Stratum.of(traffic.by_class.get(True))
    rest = flagged.rest_of(Stratum.of(traffic.known))
    if not (isinstance(outcomes, BinaryState) and flagged.coverage > rest.coverage):
        return False
    tp, fp, fn, tn = outcomes.counts()
    delays = board.delays()
    if fn and (board.timing.has_dates or (board.spec.wait and delays.is_over.any())):
        return False  # the delays tell
    lacking = (tp + fp) * rest.size / flagged.size - (fn + tn)  # which weights may make up for
    unweighted = 1 - rest.coverage / flagged.coverage
    if lacking <= max(_MATERIAL * (tp + fn), unweighted * (fn + tn) / 2):
        return False
    predicted, labelled = delays.cohorts.predicted[COUNT], delays.cohorts.labelled[COUNT]
    size = predicted.sum(1).clip(1)
    coverage = (labelled.sum(1) / size).clip(0, 1)
    excess = labelled[:, 1].sum() - predicted[:, 1] @ coverage
    variance = predicted.prod(1) / (size - 1).clip(1) @ (coverage * (1 - coverage))
    return bool(variance > 0 and excess > _CLEAR_Z * math.sqrt(variance))
