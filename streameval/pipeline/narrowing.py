"""From a board to that of some of its periods and segments."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from streameval.accumulators.zones import iso_in
from streameval.errors import InputError, listed, option, quoted
from streameval.evaluators.filters import Filter
from streameval.evaluators.segment_keys import OVERFLOW, SegmentIndex
from streameval.pipeline.board import Board, Scope
from streameval.pipeline.board.recent import as_period, lineage
from streameval.pipeline.periods import Period, Periods, RowPeriods
from streameval.reports.sections.places import SegmentSection, SelectionSection

OVERFLOW_NAME = SegmentSection({}, overflow=True).name
"""In place of conditions, it selects the overflow."""


class Narrowing(NamedTuple):
    """What a report says of the part that it covers."""

    selection: SelectionSection
    notes: list[str]


def narrow(
    board: Board, start: int | None, stop: int | None, where: Sequence[str]
) -> tuple[Board, Narrowing]:
    """The new board shares cells with the old one, so it is only for reading.

    With a range it has no windows, which cannot be cut.
    """
    part, told = board.blank(board.encoder), Narrowing(SelectionSection(), [])
    has_range = start is not None or stop is not None
    periods = _within(board, start, stop, told) if has_range else board.periods
    sources = list(periods.values()) if has_range else [board.total]
    numbers = _matching(board, where, sources, told) if where else None
    has_filter = bool(where) and OVERFLOW_NAME not in where
    if has_filter and (reference := board.spec.loaded_reference):
        part.reference_part = reference.only(Filter.parse(where))
    if has_filter and board.baseline:
        part.baseline = board.baseline.only(Filter.parse(where))

    def chosen(scope: Scope) -> Scope:
        return scope if numbers is None else scope.only(numbers)

    part.periods = {period: chosen(scope) for period, scope in periods.items()}
    if has_range:
        part.total, part.windows = board.total.without_window(), {}
        for scope in part.periods.values():
            part.total.absorb(scope, {number: number for number in scope.numbers})
    else:
        part.total = chosen(board.total)
        part.windows = {name: chosen(scope) for name, scope in board.windows.items()}
    part.strays = board.strays
    part.timing = board.timing if numbers is None else board.timing.only(numbers)
    traffic, counts = part.total.whole.traffic.current(), part.counts
    counts.update(board.counts)
    counts["filtered"] += counts["accepted"] - traffic.n
    counts["labelled_elsewhere"] += counts["labelled"] - traffic.whole.labelled.count
    counts["accepted"], counts["labelled"] = traffic.n, traffic.whole.labelled.count
    if pending := part.total.whole.pending:
        counts["pending"] = pending.n
        counts["pending_labelled"] = counts["labelled"] - part.total.whole.outcomes.n
    return part, told


def regroup(board: Board, longer: Periods) -> None:
    """Pool a board's periods into `longer` ones, each of which must be made of whole ones."""
    if isinstance(longer, RowPeriods) or not (board.periods or board.spec.periods):
        raise InputError(f"{option('every')} pools a monitor's periods into longer ones of time")
    pooled: dict[Period, Scope] = {}
    for period, scope in board.periods.items():
        if (home := Period(longer, longer.index(period.start))).stop < period.stop:
            raise InputError(
                f"the state's periods of {period.periods.name} do not add up to those of "
                f"{longer.name}: the one from {iso_in(board.spec.zone, period.start)} is in two"
            )
        pool = pooled.setdefault(home, scope.without_window())
        pool.absorb(scope, {number: number for number in scope.numbers})
    board.periods = pooled


def _within(
    board: Board, start: int | None, stop: int | None, told: Narrowing
) -> dict[Period, Scope]:
    spec = board.spec
    asked = f"{option('from_')} and {option('to')} take whole periods"
    if isinstance(spec.periods, RowPeriods) or not (spec.periods or board.periods):
        raise InputError(f"{asked} of time, and there are none; they need {option('every')}")
    first, last = -math.inf if start is None else start, math.inf if stop is None else stop
    if first >= last:
        raise InputError(f"{option('from_')} must be before {option('to')}")

    def span(periods: Sequence[Period]) -> tuple[str, str]:
        times = min(p.start for p in periods), max(p.stop for p in periods)
        return iso_in(spec.zone, times[0]), iso_in(spec.zone, times[1])

    touched = [p for p in board.periods if p.start < last and first < p.stop]

    def is_within(period: Period) -> bool:
        return first <= period.start and period.stop <= last

    whole = {p: board.periods[p] for p in touched if is_within(p)}
    if touched and not whole:
        since, until = span(touched)
        raise InputError(f"{asked}, and none lies within; the nearest run from {since} to {until}")
    lost = board.counts["accepted"] - _predictions(list(board.periods.values()))
    oldest = min(board.periods, key=lambda period: period.start, default=None)
    if lost and (oldest is None or first < oldest.start):
        kept = "no period is kept" if oldest is None else f"none is kept before {span([oldest])[0]}"
        if not whole:
            raise InputError(f"{asked}, and {kept}")
        told.notes.append(f"The range may lack earlier periods, since {kept}.")
    covered = span(list(whole)) if whole else (None, None)
    told.selection.range = dict(zip(("from", "to"), covered, strict=True))
    told.notes.append(
        f"This covers the whole periods from {covered[0]} to {covered[1]}."
        if whole
        else "No predictions were made in this range."
    )
    if cut := _predictions([board.periods[p] for p in touched if p not in whole]):
        told.notes.append(
            f"Periods that lie only partly within the range are left out, with {cut:,} "
            "of the predictions."
        )
    # The pieces of a day that the range cuts must not be pooled into that day.
    return {p if is_within(lineage(p)[0]) else as_period(p): scope for p, scope in whole.items()}


def _matching(
    board: Board, conditions: Sequence[str], sources: Sequence[Scope], told: Narrowing
) -> set[int]:
    has_overflow = any(OVERFLOW in scope.numbers for scope in sources)
    numbers = matching_segments(board.encoder.segments, has_overflow, conditions)
    told.selection.where = list(conditions)
    if OVERFLOW_NAME in conditions:
        told.notes.append("This covers the overflow.")
    else:
        told.notes.append(f"This covers the segments where {listed(conditions)}.")
    if not numbers:
        told.notes.append("No segment matches.")
    placed = sum(scope.segment(n).traffic.n for scope in sources for n in scope.numbers)
    if earlier := _predictions(sources) - placed:
        told.notes.append(
            f"It leaves out {earlier:,} of the predictions, from before there were these segments."
        )
    return numbers


def matching_segments(
    index: SegmentIndex, has_overflow: bool, conditions: Sequence[str]
) -> set[int]:
    """Their numbers. It refuses conditions that only some of the overflow may meet."""
    if OVERFLOW_NAME in conditions:
        if len(conditions) > 1:
            raise InputError(f"{OVERFLOW_NAME} has no values, so it takes no other condition")
        return {OVERFLOW} if has_overflow else set()
    where = Filter.parse(conditions)
    if unknown := [column for column in where.columns if column not in index.by]:
        kept = f"only {listed(index.by)}" if index.by else "none"
        raise InputError(
            f"{option('where')} names {listed(unknown)}, but a state knows just its "
            f"{option('by')} columns, and this one has {kept}; for other columns, replay the log"
        )
    is_met = has_overflow and index.overflow_meets(where)
    if is_met is None:
        raise InputError(
            f"{quoted(' and '.join(conditions))} may hold for some of the overflow, where segments "
            f"past {option('max_segments')} are pooled; name listed segments by all their columns"
        )
    return index.matching(where) | ({OVERFLOW} if is_met else set())


def _predictions(scopes: Sequence[Scope]) -> int:
    return sum(scope.whole.traffic.n for scope in scopes)
