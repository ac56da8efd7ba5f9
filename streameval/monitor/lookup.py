"""Say what a monitor holds of one id."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools
from streameval.accumulators.checks import Id
from streameval.accumulators.sparse import as_sparse
from streameval.accumulators.state import Dump
from streameval.errors import InputError
from streameval.monitor.store import legacy
from streameval.monitor.store.archive import Archive, empty_state, joined_with_deferred
from streameval.monitor.store.database import Database, read
from streameval.monitor.store.digests import Digested, id_array, id_bytes
from streameval.monitor.store.folder import FILE
from streameval.monitor.store.waiting import KEPT, WAITING
from streameval.pipeline.board import Board
from streameval.pipeline.board.eras import by_era
from streameval.pipeline.events import ABSENT, NO_SEGMENT, ClassCodes, Events, concatenated
from streameval.pipeline.join.holding import Held, Holding, Store
from streameval.pipeline.join.stream import JoinState, StreamJoin
from streameval.reports.report import iso_time


def keys_for(id_: Id) -> Events:
    """An event for each digest under which an id may be held."""
    _, canonical, spelled = Digested.of(id_array([id_bytes(id_)]))
    keys = canonical if spelled is None else np.append(canonical, spelled)
    return Events(len(keys), keys)


def keys_as_held(
    canonical: NDArray[np.void], spelled: NDArray[np.void], stores: Iterable[Store]
) -> NDArray[np.void]:
    """Return the `canonical` digests, except where a store has the id as it was `spelled`."""
    others = spelled[spelled != canonical]
    found = (store.find(Events(len(others), others)).events.ids for store in stores)
    if not (held := [each for each in found if each is not None and len(each)]):
        return canonical
    return np.where(np.isin(spelled, np.concatenate(held)), spelled, canonical)


def held_with(holding: Holding, keys: Events) -> Held:
    """Return just the events that have these keys."""
    held = holding.find(keys)
    return held.at(_have(held.events, keys))


def describe(board: Board, predictions: Events, early_labels: Events) -> Dump | None:
    """Describe the latest of an id's held predictions, or else the latest of its labels."""
    predictions = predictions.where(~predictions.are_filtered)
    events = predictions if len(predictions) else early_labels
    if not len(events):
        return None
    event = events[np.argsort(events.dates, kind="stable")[-1:]]
    found: Dump = {
        "time": iso_time(int(event.dates[0])) if len(predictions) else None,
        "score": _score(board, event),
        "label": _decoded(board, event.labels),
        "segment": _segment(board, event),
        "held_until": iso_time(_held_until(board, event)),
    }
    if (decision := _decoded(board, event.decisions)) is not None:
        found["prediction"] = decision
    if event.assumed is not None and event.assumed[0]:
        found["assumed"] = True
    return found


def describe_held(board: Board, join: StreamJoin, keys: Events) -> Dump | None:
    """Describe what a join holds under the keys of an id."""
    return describe(
        board, *(held_with(each, keys).events for each in (join.predictions, join.early))
    )


def check_is_state(folder: str | os.PathLike[str]) -> None:
    if not Path(folder, FILE).is_file():
        raise InputError(f"{folder} is not a monitor's state, a directory with {FILE} in it")


def look_up(folder: str | os.PathLike[str], id_: Id) -> Dump | None:
    """Read a state's last commit, whether or not its monitor is running."""
    check_is_state(folder)
    keys = keys_for(id_)

    def held(database: Database, tables: Iterable[str]) -> Events:
        parts = (events for name in tables for events in legacy.held_in(database, name))
        return concatenated([events[_have(events, keys)] for events in parts])

    def described(database: Database) -> Dump | None:
        state, progress = empty_state(database), Archive(database).progress()
        board = state.board
        with database.parsing():
            state.restore(progress)
            stored = JoinState(**progress["join"])
            with joined_with_deferred(database, state, stored, keys) as (join, _):
                if join is not None:
                    return describe_held(board, join, keys)
            predictions, labels = (held(database, pair) for pair in zip(WAITING, KEPT, strict=True))
            return describe(board, predictions, labels)

    return read(folder, described)


def _have(events: Events, keys: Events) -> Bools:
    if events.ids is None or keys.ids is None:
        return np.zeros(len(events), np.bool_)
    found: Bools = np.any([events.ids == key for key in keys.ids], axis=0)
    return found


def _held_until(board: Board, event: Events) -> int | None:
    if (wait := board.spec.wait_length) is None:
        return None
    starts = [event.dates + wait, event.arrived, event.kept_since]
    return max(int(start[0]) for start in starts if start is not None) + board.spec.grace_length


def _segment(board: Board, event: Events) -> Dump | None:
    for revised, _ in by_era(event, board.eras):
        if len(revised) and revised.segments is not None and revised.segments[0] != NO_SEGMENT:
            return board.encoder.segments.describe(int(revised.segments[0])).values
    return None


def _score(board: Board, event: Events) -> object:
    if event.scores is None or not (scores := as_sparse(event.scores)).size:
        return None
    if board.task.name == "binary":
        return float(scores.values[0])
    names = list(board.encoder.classes if board.task.name == "multiclass" else board.task.classes)
    return dict(zip((names[at] for at in scores.places), scores.values.tolist(), strict=True))


def _decoded(board: Board, codes: ClassCodes | None) -> object:
    """A binary label or decision is 1 or 0, as is each of a multilabel one."""
    if codes is None or codes[0, 0] == ABSENT:
        return None
    if board.task.name == "multilabel":
        return dict(zip(board.task.classes, codes[0].tolist(), strict=True))
    code = int(codes[0, 0])
    return list(board.encoder.classes)[code] if board.task.name == "multiclass" else code
