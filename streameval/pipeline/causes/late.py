"""Make a fair sample of predictions whose labels are still to come.

A label that has come stands for those of its kind that will, by the share that is due at its age.
Where a label is assumed, it also takes the place of as many assumed ones. Predictions for which
hardly any label is due yet are left out, as are all that wait if the delays are not known.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.pipeline.board import Board
from streameval.pipeline.delays.model import Delays
from streameval.pipeline.events import ABSENT, Events
from streameval.pipeline.join.join import is_over
from streameval.pipeline.uneven import UNEVEN

_LEAST_DUE, _AGES = 0.1, 512


class Fair(NamedTuple):
    """The shares of each event, as they will be. `is_estimate` if some rest on learned delays."""

    shares: Floats
    is_estimate: bool = False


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
    events: Events, waiting: Bools, board: Board, shares_of: Callable[[Events], Floats]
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
    due, is_early = _due(events, awaited & (given[1] + assumed[1] > 0), delays)
    expected = assumed + awaited * (given - assumed) / due.clip(_LEAST_DUE)
    is_estimated = waiting & ~is_early
    return Fair(np.where(waiting, expected * is_estimated, given), bool(is_estimated.any()))


def _due(events: Events, awaited: Bools, delays: Delays) -> tuple[Floats, Bools]:
    """Return the share of each event's kind of label that is due, and where any kind's is small."""
    due, is_early = np.ones(len(events)), np.zeros(len(events), np.bool_)
    if events.labels is None or events.decisions is None:
        return due, ~is_early
    names = delays.labelling.names
    outcomes = events.decisions[:, 0].astype(np.intp) * len(names) + events.labels[:, 0]
    kinds = np.full(len(names) ** 2, -1)
    for outcome in np.unique(outcomes[awaited]).tolist():
        kinds[outcome] = delays.kind_of(*(names[side] for side in divmod(outcome, len(names))))
    kinds = np.where(awaited, kinds.take(outcomes, mode="clip"), -1)
    times = np.linspace(delays.horizon - delays.wait, delays.horizon, _AGES).astype(np.int64)
    for kind in np.unique(kinds[awaited]).tolist():
        shares = np.interp(events.dates, times, delays.pooled_share([kind], times), 1, 0)
        due[kinds == kind] = shares[kinds == kind]
        is_early |= shares < _LEAST_DUE
    return due, is_early
