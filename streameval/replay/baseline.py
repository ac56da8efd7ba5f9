"""From whatever was given as the baseline to a `Baseline`."""

from dataclasses import replace
from typing import TypeVar

from streameval.errors import InputError, option
from streameval.evaluators.baseline import Baseline, check_alike, overall_of
from streameval.evaluators.filters import Filter
from streameval.evaluators.loading import load
from streameval.evaluators.storable import Storable
from streameval.evaluators.tasks import Task, impose
from streameval.pipeline.cautions import of_board
from streameval.pipeline.dependence import widened_totals
from streameval.pipeline.spec import Spec
from streameval.replay.earlier_log import board_of_log
from streameval.replay.reference import is_saved

RunSpec = TypeVar("RunSpec", bound=Spec)


def with_baseline(spec: RunSpec, task: Task) -> RunSpec:
    """With its baseline loaded, if that is an evaluator, its saved file or a labelled log."""
    given, path = spec.counting.baseline, spec.counting.baseline_path
    if given is None or spec.counting.arm.columns or isinstance(given, Baseline):
        return spec
    where = spec.counting.where
    try:
        if isinstance(given, Storable) or (path is not None and is_saved(path)):
            baseline = Baseline(given if path is None else load(path), path)
            if where:
                baseline = baseline.only(Filter.parse(where))
        else:
            board, remarks = board_of_log(spec, task, "baseline", where)
            totals = widened_totals(board)
            impose(overall_of(totals, "it"), of_board(board, board.total))
            baseline = Baseline(totals, path, [f"{r[0].upper()}{r[1:]}." for r in remarks])
        check_alike(baseline.task, task)
        if not baseline.whole.n:
            raise InputError("it has no labelled samples")
    except InputError as error:
        raise InputError(f"{option('baseline', path).rstrip('=')}: {error}") from None
    return replace(spec, counting=replace(spec.counting, baseline=baseline))
