"""Keep a state in a database: a snapshot of its scopes, and a journal of the changes since."""

import os
import time
from pathlib import Path

from streameval.accumulators.checks import SECOND
from streameval.accumulators.state import Dump
from streameval.evaluators import savefile
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.loading import from_bytes
from streameval.evaluators.reference import Reference
from streameval.monitor.state import MonitorState
from streameval.monitor.store import legacy, snapshots
from streameval.monitor.store.database import Database, read
from streameval.monitor.store.folder import FILE
from streameval.monitor.store.settings import (
    empty_board,
)
from streameval.pipeline.board import Board
from streameval.pipeline.events import Changes, concatenated
from streameval.pipeline.join.stream import JoinState, moves_of

# A snapshot is taken once the journal has cost so many times as long as the last one did. That
# bounds both the share of time spent on snapshots, and the time to start up after a kill.
_PATIENCE = 8
_SHORT_JOURNAL, _QUICK_JOURNAL = 32, 3.0  # commits and seconds; one that is both needs no snapshot
_OLD_JOURNAL = 86_400 * SECOND  # or that of a quiet monitor would grow for months
_MOST_PENDING = 128  # commits
_REPLAYED_SCORES = 100_000  # at a time


class Archive:
    """Reads and writes today's format. All methods but `catch_up` run inside a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._entries = self._pending_events = self._scopes = 0
        self.join = JoinState()  # which is saved with the progress
        self._pending: list[Changes] = []
        self._journal_cost = self._snapshot_cost = 0.0
        self._journal_since: int | None = None  # by the wall clock, in this run

    def create(self, settings: Dump) -> None:
        self._database.create()
        self._database.put_json("settings", settings)

    def settings(self) -> Dump:
        with self._database.parsing():
            return self._database.get_json("settings")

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
        board, database, start = state.board, self._database, time.perf_counter()
        database.check_documents()
        with self._database.parsing():
            progress = database.get_json("progress")
            state.restore(progress)
            self.join = JoinState(**progress["join"])
            self._scopes = len(scopes := database.names("scope/*"))
            if self._scopes != progress["scopes"]:
                raise ValueError("a window or a period is missing")
            for name in scopes:
                dump = snapshots.decode(database.get(name))
                board.restore_scope(name.removeprefix("scope/"), dump)
            if database.names("strays"):
                board.strays.restore(database.get_json("strays"))
            self._snapshot_cost = time.perf_counter() - start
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
        self._journal_cost = time.perf_counter() - start - self._snapshot_cost
        return alerts

    def rewrite(self, board: Board, settings: Dump) -> None:
        self._database.put_json("settings", settings)
        self._database.drop("scope/*")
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
            start = time.perf_counter()
            self._database.put(f"journal/{self._entries}", changes.to_bytes())
            self._entries += 1
            self._journal_cost += time.perf_counter() - start

    def catch_up(self, board: Board) -> None:
        """Apply the changes that were put off, as is needed before any scope is read.

        Most of the cost of a few is in visiting the cells, which several commits thus share.
        """
        if not self._pending:
            return
        start, pending = time.perf_counter(), self._pending
        self._pending, self._pending_events = [], 0
        changes = Changes(*(concatenated(list(parts)) for parts in zip(*pending, strict=True)))
        board.counts.subtract(changes.counts)  # which has them already
        board.apply(changes)
        self._journal_cost += time.perf_counter() - start

    def snapshot(self, board: Board) -> None:
        self.catch_up(board)
        database, scopes, start = self._database, board.stored(), time.perf_counter()
        if database.folder is None:
            return
        database.drop("journal/*")  # first, so that its pages are used again
        for name in database.names("scope/period/*"):
            if name.removeprefix("scope/") not in scopes:
                database.drop(name)
        for name, scope in scopes.items():
            if not scope.is_saved:
                database.put(f"scope/{name}", snapshots.encode(scope.dump()))
                scope.is_saved = True
        self._scopes = len(database.names("scope/*"))
        self._database.put_json("strays", board.strays.dump())
        self._entries, self._journal_cost, self._journal_since = 0, 0.0, None
        self._snapshot_cost = time.perf_counter() - start

    def save_progress(self, state: MonitorState, alerts: Dump) -> None:
        if self._database.folder is not None:
            if (history := alerts.pop("history")) != state.alert_history:  # which is seldom
                self._database.put_json("alert_history", {"changes": history})
                state.alert_history = history
            own = {"journal": self._entries, "scopes": self._scopes, "alerts": alerts}
            self._database.put_json("progress", state.dump() | own | {"join": vars(self.join)})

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
    are_pending = state.settings["missing"] is not None
    if archive.join.are_pending != are_pending:  # as in a state of an earlier release
        with database.parsing():
            for waiting in legacy.held_in(database, "predictions"):
                state.board.apply(moves_of(waiting, are_pending=are_pending))
    return state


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
