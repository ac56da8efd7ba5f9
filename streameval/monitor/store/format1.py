"""Read a database of format 1, and migrate it.

It has a saved evaluator and rows of counts for each scope, and records of one fixed layout, in
which a field whose bytes are all 0xFF is absent.
"""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.state import Dump
from streameval.evaluators import savefile
from streameval.evaluators.segment_keys import OVERFLOW
from streameval.monitor.state import MonitorState
from streameval.monitor.store.database import Database
from streameval.pipeline.board import Board
from streameval.pipeline.events import ABSENT, Changes, Events

_BYTES_AT_ONCE = 8 << 20


def settings(stored: Dump) -> Dump:
    return stored | {"missing_as_given": str(stored["missing"])}


def load(database: Database, progress: Dump, state: MonitorState) -> None:
    board = state.board
    progress = {
        "pace": "log",
        "constraints": progress["census"],
        "changes": [],
    } | progress
    progress["times"] = {"reached": progress["clock"]["latest"]}
    numbers = [*range(len(progress["segments"])), OVERFLOW]
    progress["eras"] = [[0, None, numbers, board.spec.periods and board.spec.periods.name]]
    state.restore(progress)
    board.strays.times.reached = state.latest.get("predictions")
    for name in database.names("evaluator/*"):
        scope = name.removeprefix("evaluator/")
        evaluator = savefile.decode(database.get(name), name)
        counts = json.loads(database.get(f"coverage/{scope}"))
        if board.spec.periods is not None:
            scope = scope.replace("period/", f"period/{board.spec.periods.name}/")
        board.restore_scope(scope, _scope(board, evaluator, counts))
    for entry in range(progress["journal"]):
        file = io.BytesIO(database.get(f"journal/{entry}"))
        board.apply(Changes(*(_events(board, np.load(file)) for _ in Changes())))
    board.restore(progress)
    board.counts["labelled"] = board.total.whole.outcomes.n


def waiting(database: Database, name: str, board: Board) -> Iterator[Events]:
    """The events of a table that has been renamed "old"."""
    labels = len(board.task.classes) if board.task.name == "multilabel" else 1
    scores = max(len(board.encoder.classes), labels)
    fields = [("id", "V16"), ("time", "<i8"), ("label_time", "<i8"), ("weight", "<f8")]
    layout = np.dtype(
        [
            *fields,
            ("segment", "<i4"),
            *((name, "<i2", (labels,)) for name in ("label", "decision")),
            ("score", "<f8", (scores,)),  # of which classes that came later are left off
        ]
    )
    query, last = "SELECT rowid, record FROM old WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
    while rows := database.rows(query, last, 1 + _BYTES_AT_ONCE // layout.itemsize):
        data = b"".join(record.ljust(layout.itemsize, b"\xff") for _, record in rows)
        events, last = _events(board, np.frombuffer(data, layout)), rows[-1][0]
        is_label = name == "labels"
        yield replace(events, places=None, weights=None, segments=None) if is_label else events


def _events(board: Board, records: NDArray[np.void]) -> Events:
    segments = records["segment"].copy() if board.spec.by else None
    events = Events(len(records), times=records["time"].copy(), segments=segments)
    if "id" not in (records.dtype.names or ()):  # the journal has no more of a new prediction
        return events
    return replace(  # at places before all others, and in no order among themselves
        events,
        ids=records["id"].copy(),
        label_times=np.where(records["label_time"] == ABSENT, NO_TIME, records["label_time"]),
        places=-1 - np.ascontiguousarray(records["id"]).view("<u4")[::4].astype(np.int64),
        weights=records["weight"].copy(),
        labels=records["label"].copy(),
        decisions=records["decision"].copy(),
        scores=None if np.isnan(records["score"]).all() else records["score"].copy(),
    )


def _scope(board: Board, evaluator: Dump, counts: list[list[int]]) -> Dump:
    """`counts` has rows of pane, segment, the number of predictions, and the time of the last."""
    whole = evaluator.get("overall", evaluator)
    outcomes: dict[int | None, Dump] = {None: whole}
    for key, dump in evaluator.get("segments", ()):
        outcomes[OVERFLOW if key is None else board.encoder.segments.find(tuple(key))] = dump
    panes: defaultdict[int | None, Counter[int]] = defaultdict(Counter)
    latest: dict[int | None, int] = {}
    for pane, segment, predictions, time in counts:
        for cell in (None, segment) if board.spec.by else (None,):
            panes[cell][pane] += predictions
            latest[cell] = max(time, latest.get(cell, time))

    def traffic(predictions: int, state: Dump | None) -> Dump:
        keeper = board.task.keeper(None)
        if state is not None:
            keeper.restore({"state": state})
        return {"whole": [[predictions] * 2, [keeper.n] * 2], "known": [[0, 0]] * 2, "by_class": []}

    def cell_of(number: int | None) -> Dump:
        own = outcomes.get(number, {})
        if "panes" in whole:
            states = dict(own.get("panes", ()))
            kept = [[pane, traffic(n, states.get(pane))] for pane, n in panes[number].items()]
            covered = {"now": whole["now"], "late": 0, "panes": kept}
        else:
            covered = {"state": traffic(panes[number].total(), own.get("state"))}
        both = {"traffic": covered} | ({"outcomes": own} if own else {})
        return {"latest": latest.get(number), "states": both}

    numbers = [number for number in panes if number is not None]
    segments = [[number, cell_of(number)] for number in numbers]
    return {"whole": cell_of(None), "segments": segments, "first_place": 0}
