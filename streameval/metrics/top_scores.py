"""The multiclass metrics of each sample's highest scores."""

import math

from streameval.accumulators.engine import Tally
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.top_scores import UNRANKED
from streameval.metrics import probabilities
from streameval.metrics.counts import ratio
from streameval.metrics.intervals import wilson
from streameval.metrics.ranking import UNDEFINED, Bounds, Ranking


def why_unknown(state: MulticlassState) -> str | None:
    if state.has_top_scores:
        return None
    return "an earlier release counted some samples without their top scores"


def _within_and_beyond(k: int, state: MulticlassState) -> tuple[Tally, Tally]:
    within, beyond = Tally(), Tally()
    for rank, tally in sorted(state.top.ranks.items()) if state.has_top_scores else ():
        (within if UNRANKED < rank <= k else beyond).absorb(tally)
    return within, beyond


def top_k_accuracy(k: int, state: MulticlassState) -> float:
    within, beyond = _within_and_beyond(k, state)
    return ratio(within.total, within.total + beyond.total)


def top_k_interval(k: int, state: MulticlassState, z: float) -> Bounds:
    within, beyond = _within_and_beyond(k, state)
    return wilson(within.total, beyond.total, within.squares, beyond.squares, z)


def _has_confidences(state: MulticlassState) -> bool:
    return state.has_top_scores and not any(one.sketch.outside for one in state.classes.values())


def ece_top(state: MulticlassState, bins: int = probabilities.DEFAULT_BINS) -> float:
    value = probabilities.ece(Ranking(state.top.confidence), bins)
    return value if _has_confidences(state) else math.nan


def ece_top_bounds(state: MulticlassState) -> Bounds:
    if not _has_confidences(state):
        return UNDEFINED
    return probabilities.ece_bounds(Ranking(state.top.confidence))
