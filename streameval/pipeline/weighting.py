"""The cautions where only one of a run and what it is set against has weights."""

from collections.abc import Sequence

from streameval.accumulators.engine import Tally
from streameval.accumulators.tallies import pooled
from streameval.errors import option
from streameval.evaluators.windows import Decay
from streameval.metrics.differences.contrast import TaskState, cells_of
from streameval.metrics.intervals import effective_size
from streameval.pipeline.board import Board
from streameval.pipeline.board.states import Scores
from streameval.reports.cautions import Cautions, keep_raised, unless_trusted

_UNEQUAL, _EQUAL = 0.9, 0.999  # the effective size, as a share of the samples
_AUDITED = 0.8  # an audit labels less of the predictions, and its weights add up to about all
_FEWEST = 20


def unlike_weights(board: Board) -> Cautions:
    """A run's weights that only make up for an audit's sampling leave the two alike."""
    whole, baseline, reference = board.total.whole, board.baseline, board.spec.loaded_reference
    if isinstance(board.total.window, Decay):
        return {}

    def why_unlike(own: TaskState, theirs: Sequence[Tally], role: str, kind: str) -> str | None:
        weights, others = pooled(cells_of(own)), pooled(theirs)
        if min(weights.count, others.count) < _FEWEST or _is_audit(weights, whole.traffic.n):
            return None
        if "weight" in board.spec.columns and effective_size(weights) >= _EQUAL * weights.count:
            return None  # it has weights too, which happen to be equal
        least, most = sorted(effective_size(each) / each.count for each in (weights, others))
        if least >= _UNEQUAL or most < _EQUAL:
            return None
        flag = option("weight").rstrip("=")
        words = f"only one of this run and the {role} has weights; give both the same {flag}, "
        words += "unless they only make up for sampling"
        return words + unless_trusted(kind)

    cautions: dict[str, str | None] = {}
    if baseline and not isinstance(baseline.window, Decay):
        sides = whole.outcomes.current(), cells_of(baseline.whole)
        cautions["baseline"] = why_unlike(*sides, "baseline", "baseline")
    if reference:
        own, first = whole.keepers[Scores.name].current(), next(iter(reference.whole.values()))
        kind = "reference_weights"
        cautions[kind] = why_unlike(own, first.labelled.weights, "reference", kind)
    return keep_raised(**cautions)


def _is_audit(weights: Tally, predictions: int) -> bool:
    stands_for_all = _AUDITED * predictions < weights.total < predictions / _AUDITED
    return stands_for_all and weights.count < _AUDITED * predictions
