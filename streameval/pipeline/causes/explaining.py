"""From a board's sample to the report's `explanation`."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.features import MAX_FEATURES
from streameval.errors import InputError, option
from streameval.evaluators.filters import Filter
from streameval.metrics.names import ESTIMATED
from streameval.metrics.table import HIGHER, NEITHER
from streameval.pipeline.board import Board
from streameval.pipeline.causes.late import Fair, fair_shares, has_own_delays, waiting_among
from streameval.pipeline.causes.screening import restating
from streameval.pipeline.causes.search import CLEAR, CauseSearch, FoundCause
from streameval.pipeline.causes.slices import Cases, rise_evidence, sum_over
from streameval.pipeline.causes.targets import Target, placements
from streameval.pipeline.events import Events
from streameval.pipeline.features.conditions import Cuts, cuts_of
from streameval.pipeline.features.matching import SegmentCodes, meeting
from streameval.reports.report import iso_time
from streameval.reports.sections.explanation import Cause, ExplanationSection
from streameval.reports.withholding import figures_of, why_withheld

_ALLOWED_FOR = ("segments", "uneven")  # kinds of caution
_MAY_BE_EARLY = "more misses have been labelled, which may only be coming sooner than they did"
_MOST_REGROUPINGS = 4
_SPREAD_MARGIN = 1.5  # some rows' outcomes vary more than all do


@dataclass(frozen=True)
class Question:
    """What to explain, among the predictions from `start` and before `stop` that meet `where`.

    `dispersion` is the design effect, and `cautions` are the kinds that the report has.
    """

    target: Target
    since: int | None = None
    start: int | None = None
    stop: int | None = None
    where: Filter = field(default_factory=Filter)
    dispersion: float = 1.0
    cautions: Collection[str] = ()


class _Sampled(NamedTuple):
    """Sampled predictions, how many each stands for, and what `fair_shares` needs of them."""

    events: Events
    factors: Floats
    waiting: Bools
    groups: Ints

    def only(self, kept: Bools) -> "_Sampled":
        return _Sampled(
            self.events[kept], self.factors[kept], self.waiting[kept], self.groups[kept]
        )


class _Outcomes(NamedTuple):
    """The sampled predictions that bear on a metric. `counts` is how many each stands for."""

    rows: _Sampled
    parts: Floats
    wholes: Floats
    counts: Floats
    is_after: Bools
    if_early: Floats | None  # the parts and wholes, as in `Fair`

    def mean(self, rows: Bools) -> float:
        whole = float(sum_over(self.wholes, rows))
        return min(max(float(sum_over(self.parts, rows)) / whole, 0), 1) if whole > 0 else math.nan


def explain(board: Board, now: int | None, question: Question) -> ExplanationSection:
    """It raises `InputError` if the board has no features."""
    target, since = question.target, question.since
    if board.sample is None:
        raise InputError(f"{option('explain')} needs a monitor that was given {option('feature')}")
    if target.metric.startswith(ESTIMATED) and board.spec.loaded_reference is None:
        raise InputError(f"to explain {target.metric}, give {option('reference')}")
    section = ExplanationSection(str(target), iso_time(since))
    kinds = (kind for kind in question.cautions if kind not in _ALLOWED_FOR)
    section.reason = why_withheld(kinds, figures_of(target.metric))
    if question.where and not section.reason:
        section.reason = SegmentCodes(board.encoder.segments).why_blurred(question.where)
    if section.reason:
        return section
    events, factors = board.sample.drawn()
    if not len(events):
        section.reason = "there are no predictions with features"
        return section
    rows = _rows_asked(events, factors, question, board, now)
    if (outcomes := _outcomes(rows, board, question, section)) is None:
        return section
    left_out = dict(restating(events, board.encoder.features))
    for tries_left in range(_MOST_REGROUPINGS, -1, -1):
        _enter_change(cases := _cases(outcomes, question, section), question, section)
        cuts = _cuts(rows := outcomes.rows, board, left_out)
        found = list(CauseSearch(cases, cuts, has_before=since is not None).causes())
        sound = _before_own_delays(found, rows, board) if section.estimated_from else found
        if len(sound) == len(found) or not tries_left:
            break
        rows = rows._replace(groups=2 * rows.groups + found[len(sound)].rows)
        if (outcomes := _outcomes(rows, board, question, section)) is None:
            return ExplanationSection(str(target), iso_time(since), reason=section.reason)
    if outcomes.if_early is not None and since is not None:
        parts, wholes = outcomes.if_early
        least = _cases(outcomes._replace(parts=parts, wholes=wholes), question, section)
        sound = [c for c in sound if c.kind == "more" or rise_evidence(least, c.rows) > CLEAR]
        is_sure = rise_evidence(least, np.ones(len(parts), np.bool_)) > CLEAR
        if section.change == "worse" and not (sound or is_sure):
            return ExplanationSection(str(target), iso_time(since), reason=_MAY_BE_EARLY)
    section.causes = [_cause(each, outcomes, question) for each in sound]
    section.notes += [f"{name} is left out, as it repeats {it}." for name, it in left_out.items()]
    if board.encoder.features.is_full:
        section.notes.append(
            f"Only the first {MAX_FEATURES} columns are searched; {option('feature')} names others."
        )
    if not cuts:
        section.notes.append("No feature has common values or numbers to search.")
    return section


def _rows_asked(
    events: Events, factors: Floats, question: Question, board: Board, now: int | None
) -> _Sampled:
    chosen = _chosen(events, question, board)
    events, waiting = events.where(chosen), np.zeros(np.count_nonzero(chosen), np.bool_)
    if question.target.measure.needs_labels and len(events):
        waiting = waiting_among(events, board, now)
    return _Sampled(events, factors[chosen], waiting, np.zeros(len(events), np.int64))


def _outcomes(
    rows: _Sampled, board: Board, question: Question, section: ExplanationSection
) -> _Outcomes | None:
    """Enter the metric in the section and say what it rests on, or why there is none."""
    (events, factors, waiting, _), since = rows, question.since
    is_after = events.dates >= (NO_TIME if since is None else since)
    weights = factors if events.weights is None else factors * events.weights
    shares, is_estimate, if_early = _shares(board, question, rows, weights, is_after)
    parts, wholes = shares * weights
    for side, words in ((is_after, "from"), (~is_after, "before"))[: 1 + (since is not None)]:
        if sum_over(wholes, side) <= 0:
            when = "" if since is None else f" {words} {iso_time(since)}"
            if waiting[side].any():
                section.reason = f"too few of the labels of predictions{when} are due yet"
                if board.delays().has_changed:
                    section.reason = board.delays().why_unknown
            else:
                section.reason = f"no prediction{when} bears on it"
            return None
    kept = (parts != 0) | (wholes != 0)
    section.sampled = bool((factors[kept] > 1).any())
    section.estimated_from = "labels" if is_estimate else None
    counts = factors * ((wholes > 0) if not is_estimate else shares[1])
    if_early = None if if_early is None else (if_early * weights)[:, kept]
    outcomes = _Outcomes(
        rows.only(kept), parts[kept], wholes[kept], counts[kept], is_after[kept], if_early
    )
    section.after = question.target.measure.value_at(outcomes.mean(outcomes.is_after))
    if since is not None:
        section.before = question.target.measure.value_at(outcomes.mean(~outcomes.is_after))
    return outcomes


def _before_own_delays(found: list[FoundCause], rows: _Sampled, board: Board) -> list[FoundCause]:
    """Return the causes up to the first whose labels come at another pace than was taken."""
    known = rows.events, rows.waiting, rows.groups, board
    return list(takewhile(lambda each: not has_own_delays(each.rows, *known), found))


def _enter_change(cases: Cases, question: Question, section: ExplanationSection) -> None:
    if question.since is None:
        return
    everywhere = np.ones(len(cases.is_after), np.bool_)
    if rise_evidence(cases, everywhere) > CLEAR:
        section.change = "worse"
    elif rise_evidence(cases, everywhere, -1) > CLEAR:
        section.change = "better"
    else:
        section.change = "none"


def _cuts(rows: _Sampled, board: Board, left_out: Collection[str]) -> list[Cuts]:
    assert rows.events.features is not None
    by_column, index = np.ascontiguousarray(rows.events.features.T), board.encoder.features
    return [
        each
        for name, number in index.watched.items()
        if name not in left_out
        for each in cuts_of(name, by_column[number], index)
    ]


def _shares(
    board: Board, question: Question, rows: _Sampled, weights: Floats, after: Bools
) -> Fair:
    target, (events, _, waiting, groups) = question.target, rows
    if not target.measure.needs_labels:
        return Fair(target.shares(events, board))
    is_final = events.labelled & ~waiting
    if target.measure.shares is None:
        (scores, truths), shares = target.shares(events, board), np.zeros((2, len(events)))
        for side in (after & is_final, ~after & is_final):
            shares[:, side] = placements(scores[side], truths[side] > 0, weights[side])
        return Fair(shares)
    if question.since is None and is_final.any():  # as the report's own metrics do
        return Fair(target.shares(events, board) * is_final)
    return fair_shares(events, waiting, groups, board, lambda some: target.shares(some, board))


def _chosen(events: Events, question: Question, board: Board) -> Bools:
    assert events.features is not None
    columns = {name: events.features[:, at] for name, at in board.encoder.features.watched.items()}
    chosen = meeting(question.where, columns, len(events))
    if question.start is not None:
        chosen &= events.dates >= question.start
    if question.stop is not None:
        chosen &= events.dates < question.stop
    return chosen


def _cases(outcomes: _Outcomes, question: Question, section: ExplanationSection) -> Cases:
    """Errors are what makes the metric worse. Where neither way is, they are what moved it."""
    direction = question.target.direction
    if direction == NEITHER and question.since is not None and section.after < section.before:
        direction = HIGHER
    parts, wholes = outcomes.parts, outcomes.wholes
    errors = wholes - parts if direction == HIGHER else parts
    rights, spread = wholes - errors, 1.0
    sizes = np.abs(errors) + np.abs(rights)
    if (errors * rights > 0).any() and not section.estimated_from:  # outcomes between 0 and 1
        rate = errors.sum() / wholes.sum()
        ratio = 1 - (errors * rights / sizes).sum() / (wholes.sum() * rate * (1 - rate))
        spread = min(max(_SPREAD_MARGIN * ratio, 0.1), 1)
    sums = np.array([errors, rights, np.abs(errors) * sizes, np.abs(rights) * sizes])
    return Cases(sums, outcomes.is_after, question.dispersion * spread)


def _cause(found: FoundCause, outcomes: _Outcomes, question: Question) -> Cause:
    value_at, after = question.target.measure.value_at, found.rows & outcomes.is_after
    before = found.others if question.since is None else found.rows & ~outcomes.is_after
    share = found.share
    if share is not None and question.target.measure.shares is None:
        share = min(2 * share, 1.0)  # the other half of a pair's error lies with its other row
    return Cause(
        where=found.where,
        kind=found.kind,
        n=round(float(sum_over(outcomes.counts, after))),
        before=value_at(outcomes.mean(before)),
        after=value_at(outcomes.mean(after)),
        share=share,
        p_value=found.p_value,
    )
