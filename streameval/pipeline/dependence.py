"""The design effects of a board's cells, and the wider intervals that follow from them.

A part, such as a segment or a day, often has too few outcomes to show its bursts. So it takes the
design effect of its whole, unless its own outcomes rule that out.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import cast

import numpy as np

from streameval.accumulators.clusters import GROUPS, ClusterState
from streameval.accumulators.runs import RunState
from streameval.metrics.dependence import (
    CLEAR,
    HINT,
    Scatter,
    between_groups,
    between_runs,
)
from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.intervals import widened, widened_share
from streameval.metrics.names import split_key
from streameval.metrics.ranking import Bounds
from streameval.metrics.table import METRICS, CountMetric, with_parameter
from streameval.pipeline.board import Board, Scope
from streameval.pipeline.board.bursts import Clusters, DisputedClusters, DisputedRuns, Runs
from streameval.reports.report import Report
from streameval.reports.sections.dependence import DependenceSection

Effects = Mapping[str, float]
"""For each of the shares whose design effect is above 1."""

# Which of TN, FP, FN and TP are a share's hits, and which its misses.
_SHARES = {
    "accuracy": ((1, 0, 0, 1), (0, 1, 1, 0)),
    "precision": ((0, 0, 0, 1), (0, 1, 0, 0)),
    "recall": ((0, 0, 0, 1), (0, 0, 1, 0)),
    "specificity": ((1, 0, 0, 0), (0, 1, 0, 0)),
    "npv": ((1, 0, 0, 0), (0, 0, 1, 0)),
    "jaccard": ((0, 0, 0, 1), (0, 1, 1, 0)),
    "prevalence": ((0, 0, 1, 1), (1, 1, 0, 0)),
}
_SIDES = np.array(list(_SHARES.values()), np.float64).transpose(1, 0, 2)
_HITS_AND_SIZES = _SIDES.cumsum(0)
_BOTH_CLASSES = ("recall", "specificity")
_GO_BY = {
    "fnr": ("recall",),
    "fpr": ("specificity",),
    **dict.fromkeys(("f1", "fbeta"), ("jaccard",)),
    **dict.fromkeys(("roc_auc", "gini", "balanced_accuracy", "geometric_mean"), _BOTH_CLASSES),
    **{name: (name,) for name in _SHARES},
}

_OF_OUTCOMES = (Runs.name, Clusters.name)
_OF_DISPUTES = (DisputedRuns.name, DisputedClusters.name)
_LEAST_PART = 1000  # outcomes; thousands of smaller parts would take long, and show little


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
            effects = _larger(_as_part(state, effects), _own_effects(state, careful))
        effect = max(effect, _of_figure(effects, key, board.task.name))
    return effect


def difference_effect(board: Board, scope: Scope, segment: int | None, metric: str) -> float:
    """Return the design effect of a difference between two models in a cell."""
    effects = _of_cell(board, scope, segment, _OF_OUTCOMES)
    disputes = _of_cell(board, scope, segment, _OF_DISPUTES)
    # Among disputes, each share but these is of one class, or of one model's flags.
    shares = (metric,) if metric in _BOTH_CLASSES else ("accuracy", *_BOTH_CLASSES)
    disputed = (disputes.get(share, 1.0) for share in shares)
    return max(_of_figure(effects, metric, board.task.name), *disputed)


def describe_dependence(report: Report, board: Board, scope: Scope, segment: int | None) -> None:
    """Widen the intervals in a cell's report, and say by how much. Its comparison is so already."""
    applied: dict[str, float] = {}
    if effects := _of_cell(board, scope, segment, _OF_OUTCOMES):
        applied = _widen(report, effects, report.task)
        if report.classes:
            report.classes = {name: replace(part) for name, part in report.classes.items()}
            for part in report.classes.values():
                _widen(part, effects, report.task)
    if report.comparison is not None and (effects or _of_cell(board, scope, segment, _OF_DISPUTES)):
        for metric in filter(report.comparison.has_diff, report.comparison.metrics):
            if (effect := difference_effect(board, scope, segment, metric)) > 1:
                applied[metric + DIFF] = effect
    if applied:
        report.dependence = DependenceSection(max(applied.values()), applied)


def _widen(report: Report, effects: Effects, task: str) -> dict[str, float]:
    """Return the effects that made a difference. The dicts that it replaces may be shared."""
    applied = {}

    def wider(values: Mapping[str, float], intervals: Mapping[str, Bounds]) -> Iterable[str]:
        for key, (low, high) in intervals.items():
            if low <= values[key] <= high and (effect := _of_figure(effects, key, task)) > 1:
                applied[key] = effect
                yield key

    values, intervals = report.metrics, dict(report.intervals)
    for key in wider(values, report.intervals):
        if key in ("roc_auc", "gini"):
            intervals[key] = widened(values[key], intervals[key], applied[key], -(key == "gini"))
        else:
            intervals[key] = widened_share(values[key], intervals[key], applied[key], _boost(key))
    report.intervals = intervals
    if estimates := report.estimates:
        values, intervals = estimates.metrics, dict(estimates.intervals)
        for key in wider(values, estimates.intervals):
            least = -(split_key(key)[0] in ("mcc", "cohen_kappa", "gini"))
            intervals[key] = widened(values[key], intervals[key], applied[key], least)
        report.estimates = replace(estimates, intervals=intervals)
    return applied


@lru_cache(256)
def _boost(key: str) -> float:
    name, _, parameter = key.removesuffix(")").partition("(")
    metric = with_parameter(name, float(parameter)) if name == "fbeta" else METRICS.get(name)
    return metric.share.boost if isinstance(metric, CountMetric) and metric.share else 1.0


def _of_figure(effects: Effects, key: str, task: str) -> float:
    """A figure that is no share takes the largest effect of those that may bear on it."""
    if not effects:
        return 1.0
    name = key.removeprefix("estimated_").partition("(")[0]
    shares = _GO_BY.get(name, _SHARES) if task == "binary" else ("accuracy",)
    return max(effects.get(share, 1.0) for share in shares)


def _of_cell(board: Board, scope: Scope, segment: int | None, names: Sequence[str]) -> Effects:
    """The larger of the effects that time and clusters show."""
    total, largest = board.total, cast(Effects, {})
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
        largest = _larger(largest, effects)
    return largest


def _larger(first: Effects, second: Effects) -> Effects:
    if not (first and second):
        return first or second
    return {share: max(first.get(share, 1), second.get(share, 1)) for share in {*first, *second}}


def _own_effects(state: RunState | ClusterState, careful: bool = False) -> Effects:
    scatters, effects = _measured(state)
    if careful and any(each.evidence > HINT for each in scatters.values()):
        if isinstance(state, RunState) and not effects:
            scatters = dict(zip(_SHARES, _by_time(state, HINT), strict=True))
        return _larger(effects, {share: each.careful_effect for share, each in scatters.items()})
    return effects


def _as_part(state: RunState | ClusterState, wholes: Effects) -> Effects:
    if state.n < _LEAST_PART:
        return wholes
    scatters, own = _measured(state)
    taken = {
        share: scatters[share].widening if scatters[share].rules_out(effect) else effect
        for share, effect in wholes.items()
    }
    return _larger(own, {share: effect for share, effect in taken.items() if effect > 1})


def _pooled(like: RunState, states: Sequence[RunState]) -> RunState:
    if len(states) == 1:
        return states[0]
    pool = like.fresh(None)
    for state in states:
        pool.absorb(state)
    return pool


def _measured(state: RunState | ClusterState) -> tuple[dict[str, Scatter], Effects]:
    """Each share's scatter, and the effects that are clear."""
    if state.memo is None:
        found = _by_time(state) if isinstance(state, RunState) else _by_cluster(state)
        scatters = dict(zip(_SHARES, found, strict=True))
        for share in _BOTH_CLASSES:  # a class without an error, or a hit, shows only its own bursts
            if not scatters[share].freedom:
                scatters[share] = scatters["prevalence"]
        least = HINT if max(each.evidence for each in found) > CLEAR else CLEAR
        effects = {
            share: each.widening for share, each in scatters.items() if each.evidence > least
        }
        state.memo = scatters, effects
    return cast(tuple[dict[str, Scatter], Effects], state.memo)


def _by_time(state: RunState, least: float = CLEAR) -> list[Scatter]:
    slots = state.slots()
    hits, sizes = _HITS_AND_SIZES @ slots.counts.T
    return between_runs(hits, sizes, slots.opens_stretch, least)


def _by_cluster(state: ClusterState) -> list[Scatter]:
    _, weights, squares = state.table()
    return between_groups(_SIDES @ weights.T, _SIDES @ squares.T, np.arange(GROUPS + 1) == GROUPS)
