"""Which two models a board compares, and what a report says of that."""

from collections import Counter
from collections.abc import Sequence

from streameval.errors import listed, option
from streameval.logs.fields import texts
from streameval.metrics.differences.contrast import Contrast, PairedContrast, UnpairedContrast
from streameval.pipeline.board import Board, Scope
from streameval.pipeline.board.compared import BaselineArm, CandidateArm, Pairs
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.dependence import difference_effects
from streameval.reports.comparison import many_tests
from streameval.reports.report import Report
from streameval.reports.sections.comparison import ComparisonSection

_USUAL_FATES = ("matched", "unmatched", "duplicate", "rejected")
_RARE_FATES = ("ambiguous", "filtered")


def contrast_in(board: Board, scope: Scope, segment: int | None = None) -> Contrast | None:
    """Of a cell, if the board compares anything. For no `segment`, the whole of the scope."""
    contrast = _contrast_of_states(board, scope, segment)
    if contrast is not None and (effect_of := difference_effects(board, scope, segment)):
        contrast.design_effect = effect_of
    return contrast


def _contrast_of_states(board: Board, scope: Scope, segment: int | None) -> Contrast | None:
    cell = scope.whole if segment is None else scope.segment(segment)
    keepers, task = cell.keepers, board.task
    if Pairs.name in keepers:
        return PairedContrast(keepers[Pairs.name].current())
    if BaselineArm.name in keepers:
        arms = (keepers[kind.name].current() for kind in (BaselineArm, CandidateArm))
        return UnpairedContrast(task.name, *arms)
    if (baseline := board.baseline) is None:
        return None
    index, own = board.encoder.segments, cell.outcomes.current()
    if segment is None:
        return UnpairedContrast(task.name, baseline.whole, own)
    key = index.key(segment)  # the overflow has none, and the baseline's holds other segments
    if key is None or not baseline.segments.has_columns(index.by):
        return None
    return UnpairedContrast(task.name, baseline.segments.look_up(index.by, key), own)


def describe_comparison(
    report: Report,
    board: Board,
    scope: Scope,
    segment: int | None,
    metrics: Sequence[str],
    brief: Sequence[str] = (),
    *,
    is_frozen: bool = False,
) -> None:
    """If the board `is_frozen`, a metric is tested only once it is read."""
    if (contrast := contrast_in(board, scope, segment)) is None:
        return
    spec = board.spec
    reads_totals = scope is board.total and board.baseline is not None  # which may yet change
    lazily = is_frozen and not reads_totals
    compared = ComparisonSection.of(
        contrast, metrics, anytime=spec.is_anytime, only=brief, lazily=lazily
    )
    if contrast.is_paired:
        # In a window of rows the pairs are the last so many, like a segment's rows.
        compared.baseline_only = max(report.n - compared.n, 0)
    if segment is None:
        compared.baseline_name, compared.candidate_name = _name_sides(spec)
        compared.by_arm = True if spec.arm else None
    if segment is None and scope is board.total:
        compared.note_thresholds(contrast)
        if spec.has_challengers_log:
            compared.candidate_only = board.counts["unmatched_challengers"]
            compared.contradicted_labels = board.counts["contradicted"]
    report.comparison = compared


def _name_sides(spec: CountSpec) -> tuple[str | None, str | None]:
    """Name the baseline and the candidate, as far as the options do."""
    if spec.log_names:
        return spec.log_names
    if spec.arm:
        return str(spec.baseline), "the other rows"
    named = spec.columns.get
    own = texts(named("score") or named("prediction"))
    theirs = texts(named("challenger") or named("challenger_prediction"))
    if len(theirs) == 1 and own != theirs:
        return own[0] if len(own) == 1 else None, theirs[0]
    return spec.baseline_path, None


def challenger_fates(counts: Counter[str]) -> dict[str, int]:
    """They account for every row of a challenger's own log."""
    fates = {fate: counts[f"{fate}_challengers"] for fate in (*_USUAL_FATES, *_RARE_FATES)}
    fates = {fate: n for fate, n in fates.items() if n or fate in _USUAL_FATES}
    return {"read": sum(fates.values())} | fates


def comparison_notes(report: Report, board: Board) -> list[str]:
    """For the report of the totals, once it has its segments and periods."""
    if (comparison := report.comparison) is None:
        return []
    notes = list(board.baseline.remarks) if board.baseline else []
    own = board.counts["accepted"] - board.counts["matched_challengers"]
    theirs = board.counts["unmatched_challengers"]
    if board.spec.has_challengers_log and (own or theirs):
        notes.append(
            f"Only cases that both logs have are compared: {own:,} of the baseline's have no "
            f"challenger, and {theirs:,} of the challenger's are not in the baseline's log."
        )
    for kind, parts in (("segments", report.segments), ("periods", report.periods)):
        if (tests := sum(part.comparison is not None for part in parts or ())) > 1:
            notes.append(many_tests(tests, kind))
    if board.baseline and not board.baseline.segments.has_columns(board.spec.by):
        notes.append(
            f"The baseline is not kept by {listed(board.spec.by)}, so no segment is compared."
        )
    if board.spec.arm.columns and comparison.n and not comparison.baseline_n:
        flag = option("baseline", board.spec.baseline)
        notes.append(f"No labelled row meets {flag}; values are compared as text.")
    return notes
