"""Format 1.

It has a saved evaluator and rows of counts for each scope, and records of one fixed layout, in
which a field whose bytes are all 0xFF is absent.
"""

import io
import json
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.state import Dump
from streameval.evaluators import savefile
from streameval.evaluators.segment_keys import OVERFLOW
from streameval.evaluators.tasks import Task
from streameval.monitor.store import snapshots
from streameval.monitor.store.database import Database
from streameval.pipeline.events import ABSENT, Changes, Events
from streameval.pipeline.periods import periods_of

_BYTES_AT_ONCE = 8 << 20


def upgrade_documents(database: Database) -> None:
    settings, progress = database.get_json("settings"), database.get_json("progress")
    periods = settings["every"] and periods_of(settings["every"]).name
    numbers = {tuple(key): number for number, key in enumerate(progress["segments"])}
    task, labelled = Task.restored(settings), 0
    for name in database.names("evaluator/*"):
        scope = name.removeprefix("evaluator/")
        evaluator = savefile.decode(database.get(name), name)
        counts = json.loads(database.get(f"coverage/{scope}"))
        dump = _scope_dump(task, numbers, evaluator, counts)
        if scope == "total":
            labelled = _count_samples(task, evaluator.get("overall", evaluator)["state"])
        scope = scope.replace("period/", f"period/{periods}/")
        database.put(f"scope/{scope}", snapshots.encode(dump))
    for pattern in ("evaluator/*", "coverage/*"):
        database.drop(pattern)
    for entry in range(progress["journal"]):
        file = io.BytesIO(database.get(f"journal/{entry}"))
        changes = Changes(*(_read_events(settings, np.load(file)) for _ in range(3)))
        labelled += changes.counts["labelled"]
        database.put(f"journal/{entry}", changes.without_ids().to_bytes())
    progress = {"pace": "log", "constraints": progress["census"], "changes": []} | progress
    progress["counts"]["labelled"] = labelled
    progress["times"] = {"reached": progress["clock"]["latest"]}
    progress["eras"] = [[0, None, [*range(len(progress["segments"])), OVERFLOW], periods]]
    strays = {
        "times": {"reached": progress["latest"].get("predictions")},
        "put_off": b64encode(Changes().to_bytes()).decode(),
    }
    database.put_json("settings", settings | {"missing_as_given": str(settings["missing"])})
    database.put_json("progress", progress)
    database.put_json("strays", strays)


def waiting_events(database: Database, name: str, table: str) -> Iterator[Events]:
    """The events of that `name`, whose `table` may have been renamed."""
    settings = database.get_json("settings")
    labels = len(settings["evaluator"]["labels"]) if settings["task"] == "multilabel" else 1
    scores = max(len(database.get_json("progress")["classes"]), labels)
    fields = [("id", "V16"), ("time", "<i8"), ("label_time", "<i8"), ("weight", "<f8")]
    layout = np.dtype(
        [
            *fields,
            ("segment", "<i4"),
            *((name, "<i2", (labels,)) for name in ("label", "decision")),
            ("score", "<f8", (scores,)),  # of which classes that came later are left off
        ]
    )
    query, last = f"SELECT rowid, record FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
    while rows := database.rows(query, last, 1 + _BYTES_AT_ONCE // layout.itemsize):
        data = b"".join(record.ljust(layout.itemsize, b"\xff") for _, record in rows)
        events, last = _read_events(settings, np.frombuffer(data, layout)), rows[-1][0]
        is_label = name == "labels"
        yield replace(events, places=None, numbers={}, segments=None) if is_label else events


def _read_events(settings: Dump, records: NDArray[np.void]) -> Events:
    segments = records["segment"].copy() if settings["by"] else None
    events = Events(len(records), times=records["time"].copy(), segments=segments)
    if "id" not in (records.dtype.names or ()):  # the journal has no more of a new prediction
        return events
    return replace(  # at places before all others, and in no order among themselves
        events,
        ids=records["id"].copy(),
        label_times=np.where(records["label_time"] == ABSENT, NO_TIME, records["label_time"]),
        places=-1 - np.ascontiguousarray(records["id"]).view("<u4")[::4].astype(np.int64),
        numbers={"weight": records["weight"].copy()},
        labels=records["label"].copy(),
        decisions=records["decision"].copy(),
        scores=None if np.isnan(records["score"]).all() else records["score"].copy(),
    )


def _count_samples(task: Task, state: Dump | None) -> int:
    keeper = task.keeper(None)
    if state is not None:
        keeper.restore({"state": state})
    return keeper.n


def _scope_dump(
    task: Task,
    numbers: Mapping[tuple[object, ...], int],
    evaluator: Dump,
    counts: list[list[int]],
) -> Dump:
    """`counts` has rows of pane, segment, the number of predictions, and the time of the last."""
    whole = evaluator.get("overall", evaluator)
    outcomes: dict[int | None, Dump] = {None: whole}
    for key, dump in evaluator.get("segments", ()):
        outcomes[OVERFLOW if key is None else numbers[tuple(key)]] = dump
    panes: defaultdict[int | None, Counter[int]] = defaultdict(Counter)
    latest: dict[int | None, int] = {}
    for pane, segment, predictions, time in counts:
        for cell in (None, segment) if "overall" in evaluator else (None,):
            panes[cell][pane] += predictions
            latest[cell] = max(time, latest.get(cell, time))

    def traffic(predictions: int, state: Dump | None) -> Dump:
        volume = [[predictions] * 2, [_count_samples(task, state)] * 2]
        return {"whole": volume, "known": [[0, 0]] * 2, "by_class": []}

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

    segments = [[number, cell_of(number)] for number in panes if number is not None]
    return {"whole": cell_of(None), "segments": segments, "first_place": 0}
