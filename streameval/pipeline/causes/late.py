"""Make a fair sample of predictions whose labels are still to come.

A label that has come stands for those of its kind that will, by the share that is due at its age.
Where a label is assumed, it also takes the place of as many assumed ones. Predictions for which
hardly any label is due yet are left out, as are all that wait if the delays are not known.

Delays may go with a feature too, as when one issuer charges back sooner. Its rows would then look
worse. So the rows of a cause are tested for that, and become a *group* with delays of its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.pipeline.board import Board
from streameval.pipeline.delays.model import Delays
from streameval.pipeline.events import ABSENT, Events
from streameval.pipeline.join.join import is_over
from streameval.pipeline.uneven import UNEVEN

_LEAST_DUE, _AGES = 0.1, 512
_CLEAR_Z = 3.0


class Fair(NamedTuple):
    """The shares of each event, as they will be. `is_estimate` if some rest on learned delays.

    Where some misses may only be coming sooner, `if_early` has the shares if no more of them come.
    """

    shares: Floats
    is_estimate: bool = False
    if_early: Floats | None = None


def waiting_among(events: Events, board: Board, now: int | None) -> Bools:
    """Say which predictions' labels are no fair sample yet."""
    wait, none = board.spec.wait_length, np.zeros(len(events), np.bool_)
    if board.spec.missing is not None:
        if wait is None or now is None:
            return none
        return ~np.asarray(is_over(events.dates, wait, now))
    if not board.timing.has_dates or UNEVEN in board.task.trust or events.labelled.all():
        return none
    delays = board.delays()
    return events.dates > delays.horizon - delays.wait if delays.are_uneven else none


def fair_shares(
    events: Events,
    waiting: Bools,
    groups: Ints,
    board: Board,
    shares_of: Callable[[Events], Floats],
) -> Fair:
    """`shares_of` gives the part and the whole of each event, as two rows."""
    given = shares_of(events) * events.labelled
    if not waiting.any():
        return Fair(given)
    delays = board.delays()
    if delays.why_unknown or board.task.name == "multilabel":
        return Fair(given * ~waiting)
    assumed, awaited = np.zeros_like(given), events.labelled
    if board.spec.missing is not None:
        side = ABSENT if delays.labelling.assumed is None else delays.labelling.assumed
        assumed = shares_of(replace(events, labels=np.full((len(events), 1), side, np.int16)))
        if events.labels is not None:
            awaited = awaited & (events.labels[:, 0] != side)
    awaited = awaited & (given[1] + assumed[1] > 0)
    due, is_early = _due(events, awaited, waiting, groups, delays)
    is_estimated, if_early = waiting & ~is_early, None

    def expected(due: Floats) -> Floats:
        final = assumed + awaited * (given - assumed) / due.clip(_LEAST_DUE)
        return np.where(waiting, final * is_estimated, given)

    if is_estimated.any() and delays.lesson and delays.lesson.may_be_early.any():
        all_come = due.copy()
        for kind, alike in _alike(events, awaited, groups, delays):
            all_come[alike & delays.lesson.may_be_early[kind]] = 1
        if_early = expected(all_come)
    return Fair(expected(due), bool(is_estimated.any()), if_early)


def has_own_delays(rows: Bools, events: Events, waiting: Bools, groups: Ints, board: Board) -> bool:
    """Whether the finished labels of some rows took clearly longer or shorter than their like."""
    for _, alike in _alike(events, _are_timed(events, waiting), groups, board.delays()):
        taken, inside = _delays_of(events, alike), rows[alike]
        ordered = np.sort(taken)
        ranks = (ordered.searchsorted(taken) + ordered.searchsorted(taken, "right")) / 2
        for scores in ranks, np.abs(ranks - ranks.mean()):  # sooner, or more spread out
            spread = scores.var() * inside.sum() * (~inside).mean()
            if (scores - scores.mean())[inside].sum() ** 2 > _CLEAR_Z**2 * spread > 0:
                return True
    return False


def _due(
    events: Events, awaited: Bools, waiting: Bools, groups: Ints, delays: Delays
) -> tuple[Floats, Bools]:
    """Return the share of each event's kind of label that is due, and where any kind's is small."""
    due, is_early = np.ones(len(events)), np.zeros(len(events), np.bool_)
    if events.labels is None or events.decisions is None:
        return due, ~is_early
    times = np.linspace(delays.horizon - delays.wait, delays.horizon, _AGES).astype(np.int64)
    are_timed = _are_timed(events, waiting)
    for kind, alike in _alike(events, awaited, groups, delays):
        curve = delays.share([kind], times)
        if groups.any():
            curve = _own_curve(events, alike & are_timed, delays.horizon - times, curve)
        shares = np.interp(events.dates, times, curve, 1, 0)
        due[alike] = shares[alike]
        is_early |= shares < _LEAST_DUE
    return due, is_early


def _alike(
    events: Events, among: Bools, groups: Ints, delays: Delays
) -> Iterator[tuple[int, Bools]]:
    """Yield each kind of outcome in each group, with its rows."""
    assert events.labels is not None
    assert events.decisions is not None
    names = delays.labelling.names
    outcomes = events.decisions[:, 0].astype(np.intp) * len(names) + events.labels[:, 0]
    kinds = np.full(len(names) ** 2, -1)
    for outcome in np.unique(outcomes[among]).tolist():
        kinds[outcome] = delays.kind_of(*(names[side] for side in divmod(outcome, len(names))))
    kinds = np.where(among, kinds.take(outcomes, mode="clip"), -1)
    for kind in np.unique(kinds[among]).tolist():
        for group in np.unique(groups[kinds == kind]).tolist():
            yield kind, (kinds == kind) & (groups == group)


def _own_curve(events: Events, finished: Bools, ages: Ints, usual: Floats) -> Floats:
    """Return the shares that some labels had reached by these ages. The `usual` count as one."""
    if not finished.any():
        return usual
    taken = _delays_of(events, finished)
    order = taken.argsort()
    weights = np.ones(len(taken)) if events.weights is None else events.weights[finished][order]
    running = np.append(0, weights.cumsum() / weights.mean())
    curve: Floats = (running[taken[order].searchsorted(ages, "right")] + usual) / (len(taken) + 1)
    return curve


def _are_timed(events: Events, waiting: Bools) -> Bools:
    """Say which predictions are finished, and have a label with a date."""
    if events.label_times is None:
        return np.zeros(len(events), np.bool_)
    are_timed: Bools = events.labelled & ~waiting & (events.label_times != NO_TIME)
    return are_timed


def _delays_of(events: Events, rows: Bools) -> Ints:
    assert events.label_times is not None
    delays: Ints = events.label_times[rows] - events.dates[rows]
    return delays
