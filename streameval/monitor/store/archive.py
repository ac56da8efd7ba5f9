"""Keep a state in a database: a snapshot of its scopes, and a journal of the changes since."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from streameval.accumulators.checks import SECOND
from streameval.accumulators.state import Dump
from streameval.evaluators import savefile
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.loading import from_bytes
from streameval.evaluators.reference import Reference
from streameval.monitor.joining import changes_of
from streameval.monitor.state import MonitorState
from streameval.monitor.store import legacy, snapshots
from streameval.monitor.store.database import Database, encoded, read
from streameval.monitor.store.deferred import Deferred
from streameval.monitor.store.folder import FILE
from streameval.monitor.store.receipts import Receipts
from streameval.monitor.store.settings import (
    empty_board,
)
from streameval.monitor.store.waiting import TABLES, WaitingTable, holdings
from streameval.pipeline.board import Board
from streameval.pipeline.board.scope import StoredSegments
from streameval.pipeline.events import Changes, Events, concatenated
from streameval.pipeline.join.stream import JoinState, StreamJoin, moves_of

# A snapshot is taken once the journal has cost so many times the CPU that the last one did. That
# bounds both the share of time spent on snapshots, and the time to start up after a kill.
_PATIENCE = 8
_SHORT_JOURNAL, _QUICK_JOURNAL = 32, 3.0  # commits and seconds; one that is both needs no snapshot
_OLD_JOURNAL = 86_400 * SECOND  # or that of a quiet monitor would grow for months
_MOST_PENDING = 128  # commits
_REPLAYED_SCORES = 100_000  # at a time
_MANY_SEGMENTS, _MANY_CELLS = 8, 20_000  # of a period, and of all periods
_APART = "has_segments_apart"


class Archive:
    """Reads and writes today's format. All methods but `catch_up` run inside a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._entries = self._pending_events = self._scopes = 0
        self.join = JoinState()  # which is saved with the progress
        self._pending: list[Changes] = []
        self._journal_cost = self._snapshot_cost = 0.0
        self._journal_since: int | None = None  # by the wall clock, in this run
        self._packed: dict[str, StoredSegments] = {}  # by their periods' names, as they are stored
        self._names: str | None = None  # the encoder's dump, as it was last saved

    def create(self, settings: Dump) -> None:
        self._database.create()
        self._database.put_json("settings", settings)

    def settings(self) -> Dump:
        with self._database.parsing():
            return self._database.get_json("settings")

    def progress(self) -> Dump:
        """Return what `save_progress` last wrote. An earlier release kept the names in it."""
        database = self._database
        with database.parsing():
            names = database.get_json("names") if database.names("names") else {}
            return database.get_json("progress") | names

    def reference(self) -> Reference | None:
        with self._database.parsing():
            if not self.settings()["reference"]:
                return None
            return Reference.restored(savefile.decode(self._database.get("reference"), "reference"))

    def keep_reference(self, reference: Reference | None) -> None:
        if reference is not None and self._database.folder is not None:
            self._database.put("reference", savefile.encode(reference.dump()))

    def keep_baseline(self, baseline: Baseline | None) -> None:
        self._database.drop("baseline")
        if baseline is not None and self._database.folder is not None:
            self._database.put("baseline", baseline.to_bytes())
            self._database.put_json("remarks", {"baseline": baseline.remarks})

    def baseline(self) -> Baseline | None:
        if not self._database.names("baseline"):
            return None
        with self._database.parsing():
            evaluator = from_bytes(self._database.get("baseline"), "baseline")
            return Baseline(evaluator, None, self._database.get_json("remarks")["baseline"])

    def load(self, state: MonitorState) -> Dump:
        """Fill a new state, and return the dump of the alerts."""
        board, database, start = state.board, self._database, time.thread_time()
        database.check_documents()
        with self._database.parsing():
            progress = self.progress()
            state.restore(progress)
            self.join = JoinState(**progress["join"])
            self._scopes = len(scopes := database.names("scope/*"))
            if self._scopes != progress["scopes"]:
                raise ValueError("a window or a period is missing")
            for name in scopes:
                dump = snapshots.decode(database.get(name))
                if dump.get(_APART):
                    dump["segments"] = self._stored_segments(name.removeprefix("scope/"))
                board.restore_scope(name.removeprefix("scope/"), dump)
            if database.names("strays"):
                board.strays.restore(database.get_json("strays"))
            self._snapshot_cost = time.thread_time() - start
            self._entries = progress["journal"]
            for entry in range(self._entries):
                changes = Changes.from_bytes(database.get(f"journal/{entry}"))
                scores = max(len(board.task.classes), len(board.encoder.classes), 1)
                self._put_off(board, changes, _REPLAYED_SCORES // scores)
            self.catch_up(board)
            board.restore(progress)  # whose counts include the journal's
            if board.total.whole.traffic.n != board.counts["accepted"]:
                raise ValueError("some predictions are missing")
            if database.names("alert_history"):
                state.alert_history = self._database.get_json("alert_history")["changes"]
            alerts: Dump = progress["alerts"] | {"history": state.alert_history}
        self._journal_cost = time.thread_time() - start - self._snapshot_cost
        return alerts

    def rewrite(self, board: Board, settings: Dump) -> None:
        self._database.put_json("settings", settings)
        self._database.drop("scope/*")
        self._database.drop("segments/*")
        for scope in board.stored().values():
            scope.is_saved = False
        self.snapshot(board)

    def ask_for_scrub(self) -> None:
        self._database.ask_for_scrub()

    def record(self, board: Board, changes: Changes, room: int, wall: int) -> None:
        """Keep changes, and count them. So many events as there is `room` for may be put off."""
        if not any(map(len, changes)):
            return
        self._put_off(board, changes, room)
        if self._database.folder is None:
            return
        if self._journal_since is None:
            self._journal_since = wall
        if self._is_snapshot_due(wall - self._journal_since):
            self.snapshot(board)
        else:
            start = time.thread_time()
            self._database.put(f"journal/{self._entries}", changes.to_bytes())
            self._entries += 1
            self._journal_cost += time.thread_time() - start

    def catch_up(self, board: Board) -> None:
        """Apply the changes that were put off, as is needed before any scope is read.

        Most of the cost of a few is in visiting the cells, which several commits thus share.
        """
        if not self._pending:
            return
        start, pending = time.thread_time(), self._pending
        self._pending, self._pending_events = [], 0
        changes = Changes(*(concatenated(list(parts)) for parts in zip(*pending, strict=True)))
        board.counts.subtract(changes.counts)  # which has them already
        board.apply(changes)
        self._journal_cost += time.thread_time() - start

    def snapshot(self, board: Board) -> None:
        self.catch_up(board)
        database, scopes, start = self._database, board.stored(), time.thread_time()
        if database.folder is None:
            return
        database.drop("journal/*")  # first, so that its pages are used again
        for name in database.names("scope/period/*") + database.names("segments/*"):
            if name.partition("/")[2] not in scopes:
                database.drop(name)
        for name, scope in scopes.items():
            if not scope.is_saved:
                self._put_scope(name, scope.dump())
                scope.is_saved = True
        self._pack_away_periods(board)
        self._scopes = len(database.names("scope/*"))
        self._database.put_json("strays", board.strays.dump())
        self._entries, self._journal_cost, self._journal_since = 0, 0.0, None
        self._snapshot_cost = time.thread_time() - start

    def save_progress(self, state: MonitorState, alerts: Dump) -> None:
        if self._database.folder is not None:
            if (history := alerts.pop("history")) != state.alert_history:  # which is seldom
                self._database.put_json("alert_history", {"changes": history})
                state.alert_history = history
            own = {"journal": self._entries, "scopes": self._scopes, "alerts": alerts}
            names = state.board.encoder.dump()  # which are many, and seldom change
            if (text := encoded(names)) != self._names:
                self._database.put("names", text.encode())
                self._names = text
            rest = {key: value for key, value in state.dump().items() if key not in names}
            self._database.put_json("progress", rest | own | {"join": vars(self.join)})

    def has_names_of(self, board: Board) -> bool:
        """Whether a restart would know all the segments, classes and features by their numbers."""
        return self._database.folder is None or encoded(board.encoder.dump()) == self._names

    def count_deferred(self, state: MonitorState, tables: Sequence[WaitingTable]) -> Changes:
        """Count the events that the last run deferred, once the state and the tables are loaded."""
        if not (deferred := Deferred.stored(self._database)):
            return Changes()
        predictions, labels, receipts, wall = deferred.take()
        if receipts:
            with self._database.parsing(), closing(Receipts(self._database)) as stored:
                stored.put(receipts, wall)
        join = StreamJoin(state.board, *holdings(tables), self.join)
        changes = changes_of(state, join, predictions, labels, wall).without_ids()
        self.record(state.board, changes, 0, wall)
        return changes

    def _put_scope(self, name: str, dump: Dump) -> None:
        """Many segments of a period are stored apart, so that a start need not unpack them."""
        self._packed.pop(name, None)
        if name.startswith("period/") and len(dump["segments"]) >= _MANY_SEGMENTS:
            packed = snapshots.encode({"all": dump.pop("segments")}, has_many_cells=True)
            self._database.put(f"segments/{name}", packed)
            dump[_APART] = True
        else:
            self._database.put(f"segments/{name}", b"")  # which deletes it
        self._database.put(f"scope/{name}", snapshots.encode(dump))

    def _stored_segments(self, name: str) -> StoredSegments:
        """Read them now, to be unpacked whenever they are wanted."""
        data = self._database.get(f"segments/{name}")
        self._packed[name] = stored = lambda: snapshots.decode(data)["all"]
        return stored

    def _pack_away_periods(self, board: Board) -> None:
        """Free the cells of a large board's past periods, just after a snapshot."""
        self._packed = {name: self._packed[name] for name in self._packed.keys() & board.scopes()}
        if len(board.total.numbers) * len(board.periods) < _MANY_CELLS:
            return
        apart = set(self._database.names("segments/*"))
        busy = [board.periods[p] for p in sorted(board.periods, key=lambda p: p.start)[-2:]]
        for name, scope in board.scopes().items():
            if f"segments/{name}" in apart and scope not in busy:
                scope.keep_stored(self._packed.get(name) or self._stored_segments(name))

    def _is_snapshot_due(self, age: int) -> bool:
        if self._entries < _SHORT_JOURNAL and self._journal_cost < _QUICK_JOURNAL:
            return False
        return age > _OLD_JOURNAL or self._journal_cost > _PATIENCE * self._snapshot_cost

    def _put_off(self, board: Board, changes: Changes, room: int) -> None:
        if self._pending_events + (size := sum(map(len, changes))) > room:
            self.catch_up(board)
        board.start_states(changes.predicted)  # which the board's dump says, as it does the counts
        board.counts.update(changes.counts)
        self._pending.append(changes)
        self._pending_events += size
        if size > room or len(self._pending) >= _MOST_PENDING:
            self.catch_up(board)


def read_state(folder: str | os.PathLike[str]) -> MonitorState:
    """The last commit in a state's folder, whether or not its monitor is running."""
    return read(folder, state_in)


def empty_state(database: Database) -> MonitorState:
    """A state with the stored settings, for `Archive.load` to fill."""
    archive = _upgraded(database)
    with database.parsing():
        settings = archive.settings()
        state = MonitorState(empty_board(settings, archive.reference()), settings)
    state.board.baseline = archive.baseline()
    return state


def state_in(database: Database) -> MonitorState:
    state, archive = empty_state(database), Archive(database)
    archive.load(state)
    with joined_with_deferred(database, state, archive.join, Events()) as (_, changes):
        if any(map(len, changes)):
            state.board.apply(changes)
    are_pending = state.settings["missing"] is not None
    if archive.join.are_pending != are_pending:  # as in a state of an earlier release
        with database.parsing():
            for waiting in legacy.held_in(database, "predictions"):
                state.board.apply(moves_of(waiting, are_pending=are_pending))
    return state


@contextmanager
def joined_with_deferred(
    database: Database, state: MonitorState, join_state: JoinState, wanted: Events
) -> Iterator[tuple[StreamJoin | None, Changes]]:
    """For a reader, join any deferred events in memory, and yield that join and its changes.

    It holds copies of the events that have their ids, or the `wanted` ones.
    """
    if not (deferred := Deferred.stored(database)):
        yield None, Changes()
        return
    predictions, labels, _, wall = deferred.take()
    ids = [each.ids for each in (predictions, labels, wanted) if each.ids is not None]
    with closing(Database(None)) as scratch:
        scratch.create()
        copies = [WaitingTable(scratch, name) for name in TABLES]
        for name, copy in zip(TABLES, copies, strict=True):
            copy.create(expires=False)
            for events in WaitingTable(database, name).search(np.concatenate(ids)) if ids else ():
                copy.put(events)
        join = StreamJoin(state.board, *holdings(copies), join_state)
        yield join, changes_of(state, join, predictions, labels, wall).without_ids()


def stored_reference(folder: str | os.PathLike[str]) -> Reference | None:
    if not Path(folder, FILE).exists():
        return None
    return read(folder, lambda found: None if found.is_new else _upgraded(found).reference())


def stored_settings(folder: str | os.PathLike[str]) -> Dump | None:
    if not Path(folder, FILE).exists():
        return None
    return read(folder, lambda found: None if found.is_new else _upgraded(found).settings())


def _upgraded(database: Database) -> Archive:
    legacy.upgrade(database)
    return Archive(database)
