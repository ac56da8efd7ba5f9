"""Carry a monitor's state over to other settings."""

from dataclasses import replace

from streameval.evaluators.segment_keys import OVERFLOW
from streameval.monitor.changes import note_change
from streameval.monitor.state import MonitorState
from streameval.monitor.store.settings import Difference
from streameval.pipeline.board import Board, Scope
from streameval.pipeline.board.compared import BaselineArm, CandidateArm, Pairs
from streameval.pipeline.board.eras import Era
from streameval.pipeline.encoding import renumbering

_COMPARED = ("challenger", "challenger-prediction", "arm")  # with another, a comparison starts anew


def revise(state: MonitorState, board: Board, changed: list[Difference], wall: int) -> None:
    """Move all that the state's board holds to an empty `board`, which then takes its place."""
    old, state.board = state.board, board
    is_compared = not any(each.setting in _COMPARED for each in changed)
    started = old.started if is_compared else old.started - {Pairs.name}
    board.restore(old.dump() | {"segments": [], "started": started})
    board.strays.restore(old.strays.dump())
    numbers = renumbering(old.encoder.segments, board.encoder.segments)
    threshold = None if old.task.threshold == board.task.threshold else old.task.threshold
    theirs = old.spec.challengers_threshold(old.task)
    theirs = None if theirs == board.spec.challengers_threshold(board.task) else theirs
    periods = None if old.spec.periods is None else old.spec.periods.name
    latest = Era(old.next_place, None, [*range(len(old.encoder.segments.keys)), OVERFLOW], periods)
    board.eras = [
        replace(
            era,
            threshold=threshold if era.threshold is None else era.threshold,
            challenger_threshold=(
                theirs if era.challenger_threshold is None else era.challenger_threshold
            ),
            is_compared=era.is_compared and is_compared,
            segments=[numbers[number] for number in era.segments],
        )
        for era in (*old.eras, latest)
    ]

    def carry(source: Scope | None, target: Scope) -> None:
        target.first_place = old.next_place if source is None else source.first_place
        if source is not None:
            target.absorb(source, numbers)
        for kind in () if is_compared else (Pairs, BaselineArm, CandidateArm):
            target.start_afresh(kind.name)
        for cell in target.cells() if threshold is not None else ():
            for counted in cell.outcomes.states():
                counted.keep_decisions()

    carry(old.total, board.total)
    board.carry_timing(old, numbers)
    board.carry_sample(old)
    windows = {scope.window: scope for scope in old.windows.values()}
    for window in board.windows.values():
        carry(windows.get(window.window), window)
    for period, scope in old.periods.items():
        carry(scope, board.open_period(period))
    board.trim_history()
    if old.counts["accepted"]:
        state.misread_by = sorted({*state.misread_by, *_new_meanings(old, board, changed)})
    for setting, was, now in changed:
        note_change(state, setting, was, now, wall)


def _new_meanings(old: Board, new: Board, changed: list[Difference]) -> set[str]:
    """Name the changes by which the same rows would count otherwise. A challenger starts anew."""
    columns = {name.replace("_", "-") for name in (*old.spec.columns, *new.spec.columns)}
    return {each.setting for each in changed} & {*columns, "missing"} - {*_COMPARED}
