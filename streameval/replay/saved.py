"""Report on saved evaluators, as on a replay."""

import os
from collections.abc import Sequence
from typing import Any

from streameval.errors import InputError, listed, option
from streameval.evaluators.comparison import Comparison
from streameval.evaluators.labelfree import LabelFreeEvaluator
from streameval.evaluators.loading import load
from streameval.evaluators.segment_keys import SegmentIndex
from streameval.evaluators.segmented import Segmented, segmented_from, segments_of, with_segments
from streameval.evaluators.tasks import Task, add_trust
from streameval.pipeline.narrowing import matching_segments
from streameval.pipeline.outputs import FilePath, Outputs
from streameval.pipeline.selection import ShowOptions
from streameval.replay.result import ReplayResult, build_result
from streameval.reports.report import Report
from streameval.reports.sections.places import SelectionSection


def pool_saved(paths: Sequence[FilePath], part: ShowOptions, outputs: Outputs) -> ReplayResult:
    """The merge of one or more saved files."""
    if part.has_range or part.every is not None:
        raise InputError(
            f"a saved evaluator has no periods, so it takes no {option('from_')}, {option('to')} "
            f"or {option('every')}; give those to a replay, or show a monitor's state"
        )
    if outputs.explain is not None or outputs.since is not None:
        raise InputError(
            f"a saved evaluator has no features, so it takes no {option('explain')} or "
            f"{option('since')}; give those to a replay, or show a monitor's state"
        )
    outputs.check_files(paths)
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError("a file is given more than once, so its samples would count twice")
    evaluator = load(paths[0])
    if isinstance(evaluator, LabelFreeEvaluator):
        raise InputError(f"{os.fspath(paths[0])} holds no labels; open it with streameval.load")
    for path in paths[1:]:
        other = load(path)
        try:
            evaluator = evaluator.merge(other)
        except InputError as error:
            raise InputError(f"{os.fspath(paths[0])} and {os.fspath(path)}: {error}") from None
    add_trust(getattr(evaluator, "overall", evaluator), part.trust)
    if part.where:
        evaluator = _only(evaluator, part.where)
    overall, by = getattr(evaluator, "overall", evaluator), getattr(evaluator, "by", ())
    compared = evaluator if isinstance(evaluator, Comparison) else None
    if compared:
        overall = evaluator = compared.baseline
    outputs.check_gates(Task(overall), by, overall.window)
    metrics = outputs.metrics_for(overall.task)

    def grouped(columns: Sequence[str], _: bool) -> list[Report]:
        pool = segments_of(evaluator).pooled_by(columns)
        return segmented_from(overall, pool.index, pool.parts).report(metrics).segments or []

    report = (compared or evaluator).report(metrics)
    if outputs.threshold_rule:
        outputs.threshold_rule.enter_with_segments(report, evaluator)
    if part.where:
        report.selection = SelectionSection(where=list(part.where))
        report.notes.append(f"This covers the segments where {listed(part.where)}.")
    return build_result(compared or evaluator, report, outputs, grouped)


def _only(evaluator: object, where: Sequence[str]) -> Segmented[Any]:
    if not isinstance(evaluator, Segmented):
        matching_segments(SegmentIndex((), 1), False, where)  # which refuses any column
    assert isinstance(evaluator, Segmented)
    if Task(evaluator.overall).keeper(window := evaluator.overall.window).depends_on_order:
        raise InputError(f"{option('where')} pools segments, which {window} cannot")
    segments = segments_of(evaluator)
    numbers = matching_segments(segments.index, evaluator.overflow is not None, where)
    return with_segments(segments.only(numbers))
