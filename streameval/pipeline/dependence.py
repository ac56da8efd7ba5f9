"""The design effects of a board's cells, and the wider intervals that follow from them.

A part, such as a segment or a day, often has too few outcomes to show its bursts. So it takes the
design effect of its whole, unless its own outcomes rule that out.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from streameval.accumulators.clusters import GROUPS, ClusterState
from streameval.accumulators.runs import RunState
from streameval.evaluators.base import impose_effects
from streameval.evaluators.baseline import overall_of
from streameval.evaluators.segmented import Segmented, segments_of
from streameval.metrics.dependence import CLEAR, HINT, Scatter, between_groups, between_runs
from streameval.metrics.widening import (
    BOTH_CLASSES,
    NO_EFFECTS,
    SHARES,
    Effects,
    effect_on,
    larger_effects,
)
from streameval.pipeline.board import Board, Cell, Scope
from streameval.pipeline.board.bursts import Clusters, DisputedClusters, DisputedRuns, Runs
from streameval.pipeline.outputs import Totals
from streameval.reports.report import Report
from streameval.reports.widening import enter_difference_effects, widen

_SIDES = np.array(list(SHARES.values()), np.float64).transpose(1, 0, 2)
_HITS_AND_SIZES = _SIDES.cumsum(0)

_OF_OUTCOMES = (Runs.name, Clusters.name)
_OF_DISPUTES = (DisputedRuns.name, DisputedClusters.name)
_LEAST_PART = 1000  # outcomes; thousands of smaller parts would take long, and show little


class _Measure(NamedTuple):
    """Each share's scatter, and the effects that are clear. A ratio is rough unless `is_sized`."""

    scatters: dict[str, Scatter]
    effects: Effects
    is_sized: bool


def design_effect(
    board: Board, key: str, segments: int | Sequence[int] | None = None, *, careful: bool = False
) -> float:
    """Return a figure's design effect in all time, for the whole or for some segments together.

    `careful` is for those who look at every outcome: while there are few, it errs high.
    """
    total, effect = board.total, 1.0
    for name in total.whole.keepers.keys() & _OF_OUTCOMES:
        state = total.whole.keepers[name].current()
        effects = _own_effects(state, careful)
        if segments is not None:
            numbers = total.numbers & ([segments] if isinstance(segments, int) else segments)
            state = _pooled(state, [total.segment(n).keepers[name].current() for n in numbers])
            effects = larger_effects(_as_part(state, effects), _own_effects(state, careful))
        effect = max(effect, effect_on(effects, key, board.task.name))
    return effect


def difference_effects(
    board: Board, scope: Scope, segment: int | None
) -> Callable[[str], float] | None:
    """Return what gives the design effect of each difference between two models in a cell.

    It is None if they are all 1.
    """
    effects = larger_effects(_of_cell(board, scope, segment, _OF_OUTCOMES), _of_baseline(board))
    disputes = _of_cell(board, scope, segment, _OF_DISPUTES)

    def effect_of(metric: str) -> float:
        # Among disputes, each share but these is of one class, or of one model's flags.
        shares = (metric,) if metric in BOTH_CLASSES else ("accuracy", *BOTH_CLASSES)
        disputed = (disputes.get(share, 1.0) for share in shares)
        return max(effect_on(effects, metric, board.task.name), *disputed)

    return effect_of if effects or disputes else None


def describe_dependence(report: Report, board: Board, scope: Scope, segment: int | None) -> None:
    """Widen the intervals in a cell's report, and say by how much. Its comparison is so already."""
    widen(report, _of_cell(board, scope, segment, _OF_OUTCOMES), report.task)
    if report.comparison and (effect_of := difference_effects(board, scope, segment)):
        enter_difference_effects(report, effect_of)


def may_take_long(cell: Cell) -> bool:
    """Whether a cell has enough outcomes to be measured by itself."""
    return cell.outcomes.n >= _LEAST_PART


def widened_totals(board: Board) -> Totals:
    """Return the evaluator of a board's totals, with intervals as wide as those of its report."""
    totals, total = board.totals(), board.total
    impose_effects(overall_of(totals, "it"), _of_cell(board, total, None, _OF_OUTCOMES))
    if isinstance(totals, Segmented):
        parts, index = dict(segments_of(totals).items()), board.encoder.segments
        for number in total.numbers:
            impose_effects(parts[index.key(number)], _of_cell(board, total, number, _OF_OUTCOMES))
    return totals


def _of_baseline(board: Board) -> Effects:
    return NO_EFFECTS if board.baseline is None else board.baseline.effects


def _of_cell(board: Board, scope: Scope, segment: int | None, names: Sequence[str]) -> Effects:
    """The larger of the effects that time and clusters show."""
    total, largest = board.total, NO_EFFECTS
    for name in names:
        if name not in total.whole.keepers:
            continue
        effects = _own_effects(total.whole.keepers[name].current())
        if segment is not None and segment in total.numbers:
            effects = _as_part(total.segment(segment).keepers[name].current(), effects)
        if scope is not total:
            cell = scope.whole if segment is None else scope.segment(segment)
            if cell.keepers[name].n >= _LEAST_PART:  # which spares a small window its pooling
                effects = _as_part(cell.keepers[name].current(), effects)
        largest = larger_effects(largest, effects)
    return largest


def _own_effects(state: RunState | ClusterState, careful: bool = False) -> Effects:
    scatters, effects, _ = _measured(state, always_size=False)
    if careful and any(each.evidence > HINT for each in scatters.values()):
        if isinstance(state, RunState) and not effects:
            scatters = dict(zip(SHARES, _by_time(state, HINT), strict=True))
        return larger_effects(
            effects, {share: each.careful_effect for share, each in scatters.items()}
        )
    return effects


def _as_part(state: RunState | ClusterState, wholes: Effects) -> Effects:
    if state.n < _LEAST_PART:
        return wholes
    scatters, own, _ = _measured(state, always_size=bool(wholes))
    taken = {
        share: scatters[share].widening if scatters[share].rules_out(effect) else effect
        for share, effect in wholes.items()
    }
    return larger_effects(own, {share: effect for share, effect in taken.items() if effect > 1})


def _pooled(like: RunState, states: Sequence[RunState]) -> RunState:
    if len(states) == 1:
        return states[0]
    pool = like.fresh(None)
    for state in states:
        pool.absorb(state)
    return pool


def _measured(state: RunState | ClusterState, *, always_size: bool) -> _Measure:
    memo = cast(_Measure | None, state.memo)
    if memo is None or (always_size and not memo.is_sized):
        if isinstance(state, RunState):
            found = _by_time(state, CLEAR, always_size=always_size)
        else:
            found = _by_cluster(state)
        scatters = dict(zip(SHARES, found, strict=True))
        for share in BOTH_CLASSES:  # a class without an error, or a hit, shows only its own bursts
            if not scatters[share].freedom:
                scatters[share] = scatters["prevalence"]
        least = HINT if max(each.evidence for each in found) > CLEAR else CLEAR
        effects = {
            share: each.widening for share, each in scatters.items() if each.evidence > least
        }
        state.memo = memo = _Measure(scatters, effects, always_size or bool(effects))
    return memo


def _by_time(state: RunState, least: float, *, always_size: bool = True) -> list[Scatter]:
    slots = state.slots()
    hits, sizes = _HITS_AND_SIZES @ slots.counts.T.astype(np.float64)
    return between_runs(hits, sizes, slots.opens_stretch, least, always_size=always_size)


def _by_cluster(state: ClusterState) -> list[Scatter]:
    _, weights, squares = state.table()
    return between_groups(_SIDES @ weights.T, _SIDES @ squares.T, np.arange(GROUPS + 1) == GROUPS)
