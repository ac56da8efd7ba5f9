"""The one writer of a monitor's state, under both `Monitor` and `watch`."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from threading import RLock

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.checks import SECOND, Id
from streameval.accumulators.state import Dump
from streameval.errors import StateError, listed
from streameval.evaluators.latest_times import LatestTimes
from streameval.evaluators.tasks import Task
from streameval.monitor.alerts.looks import Looks
from streameval.monitor.alerts.manager import Alerts
from streameval.monitor.arrivals import Arrivals, Batching
from streameval.monitor.changes import note_change
from streameval.monitor.clock import Clock, SteadyClock
from streameval.monitor.forgetting import (
    Forgetting,
    check_scrubbed,
    take_left_for_alerts,
    take_unseen,
)
from streameval.monitor.joining import changes_of
from streameval.monitor.lookup import describe_held, keys_as_held, keys_for
from streameval.monitor.opening import open_state
from streameval.monitor.reference import with_reference
from streameval.monitor.spec import MonitorSpec, WatchSpec
from streameval.monitor.state import MonitorState
from streameval.monitor.store.archive import Archive
from streameval.monitor.store.database import Database
from streameval.monitor.store.deferred import Deferred, FeedRecords, can_wait
from streameval.monitor.store.digests import Digested
from streameval.monitor.store.ledger import empty_ledgers
from streameval.monitor.store.receipts import Receipt, Receipts
from streameval.monitor.store.waiting import TABLES, WaitingTable, holdings
from streameval.monitor.surplus import pool_surplus
from streameval.monitor.view import View
from streameval.pipeline.board import Board
from streameval.pipeline.events import Changes, Events, concatenated
from streameval.pipeline.join.stream import JoinState, StreamJoin
from streameval.pipeline.selection import Moment
from streameval.replay.baseline import with_baseline
from streameval.threads import alongside

_KEPT_GAPS = 20
_PUT_OFF = 4  # the board may lag by this part of a batch, which a reader then waits for


class Core:
    """Thread-safe. After any failure its memory may be ahead of the disk, so it stops for good.

    `wall` gives the present in microseconds.
    """

    def __init__(
        self, spec: MonitorSpec, task: Task, wall: Callable[[], int] | None = None
    ) -> None:
        wall = wall or SteadyClock()
        spec = with_baseline(with_reference(spec, task), task)
        self.spec, self.wall, self.lock = spec, wall, RLock()
        counting = spec.counting
        self.board = Board(counting, task)
        self.state = MonitorState(self.board)
        self.failure: str | None = None
        self._alerts = Alerts(
            spec.alerting, counting, task, lambda: wall() / SECOND, self.state, self.catch_up
        )
        counting.check_rules(spec.outputs.rules, task.name)
        counting.check_rules(self._alerts.rules, task.name, are_gates=False)
        self._closed = False
        self.undelivered: list[str] = []  # once closed, a line for each recipient that lacks some
        self._batching = Batching()
        self.database = database = Database(spec.state)
        self._archive, self._deferred = Archive(database), Deferred(database)
        self._tables = [WaitingTable(database, name) for name in TABLES]
        try:
            with database.transaction():
                self.changed = open_state(
                    spec, database, self._archive, self._tables, self.state, self._alerts, wall()
                )
                self._archive.keep_reference(counting.loaded_reference)
                self._archive.keep_baseline(self.board.baseline)
                with database.parsing():
                    self.receipts = Receipts(database)
                    for changes in take_unseen(database):
                        self._alerts.take(changes)
                        self._alerts.look(last=True)
                    for events in take_left_for_alerts(database):
                        self._alerts.withdraw(events)
                        self._alerts.look(last=True)
                self._start_join()
            database.scrub()
        except BaseException:
            database.close()
            raise
        if self.board.counts["accepted"] and not self.state.positions:  # as an old state may be
            self.board.counts["read_once"] = 1
        self.state.pace, self._revision = spec.pace, self._alerts.revision
        if isinstance(wall, SteadyClock) and spec.pace != "replay":
            wall.resume_from(
                self.state.clock.arrived,
                runs_on=isinstance(spec, WatchSpec) and counting.has_callers,
            )
        self._started = now = wall()
        self.resumes_until = now + self.state.clock.backlog_pause(now)
        self._alerts.start()

    @property
    def outcomes(self) -> Looks:
        """Those that the alerts have yet to look at."""
        return self._alerts.looks

    @property
    def batch_size(self) -> int:
        """How many events to commit at a time, when there are more."""
        return self._batching.size(len(self.board.task.classes))

    @property
    def cause_for_recount(self) -> str | None:
        """Why it would be better to read the sources again, if they still hold everything."""
        if self.state.lacks_ids and self.board.spec.holds_ids:
            return "earlier rows were counted without their ids"
        if self.state.misread_by:
            return f"earlier rows were counted with another {listed(self.state.misread_by)}"
        return None

    @property
    def why_no_recount(self) -> str | None:
        """Why reading the sources again would not give what the state should hold."""
        if self.board.counts["read_once"]:
            return "some events came by request, call or pipe"
        if self.board.counts["forgotten"]:
            return "some ids were forgotten"
        return None

    def keys_of(self, ids: Digested) -> NDArray[np.void]:
        """The digests by which ids meet. An earlier release may hold one as it was spelled."""
        if ids.as_spelled is None:
            return ids.digests
        with self._guard():
            return keys_as_held(ids.digests, ids.as_spelled, self._tables)

    def holds(self, ids: Digested) -> NDArray[np.bool_]:
        """Whether each id's prediction is still held, so that a repeat would meet it."""
        keys = self.keys_of(ids)
        with self._guard():
            self.commit_deferred()
            found = self._join.predictions.find(Events(len(keys), keys)).events.ids
        return np.isin(keys, keys[:0] if found is None else found)

    def take(
        self, arrivals: Arrivals, *, more: bool = False, last: bool = False, hurried: bool = False
    ) -> None:
        """Count events, in one commit.

        `more` says that further labels arrive together with these, and `last` that none do.
        If it is `hurried`, a second thread brings the board up to date while the disk is written.
        """
        self._follow_wall()
        is_empty = not (arrivals.size or arrivals.positions or arrivals.gaps or arrivals.receipts)
        is_due = self._deferred.is_due or (last and self._deferred)
        if is_empty and not (is_due or self.outcomes.is_due(more=more, last=last)):
            return
        with self._commit(hurried=hurried):
            if arrivals.receipts:
                self.receipts.put(arrivals.receipts, self.wall())
            state = self.state
            self.board.counts.update(arrivals.counts, gaps=len(arrivals.gaps))
            if not arrivals.can_be_read_again and any(map(any, arrivals.events.values())):
                self.board.counts["read_once"] = 1
            state.positions |= arrivals.positions
            for ledger in arrivals.ledgers:
                ledger.save()
            state.gaps = [*state.gaps, *arrivals.gaps][-_KEPT_GAPS:]
            parts = arrivals.events["predictions"]
            if self.board.encoder.segments.has_surplus:
                self._archive.catch_up(self.board)
                pool_surplus(self.board, parts)
                self._archive.rewrite(self.board, self._archive.settings())
            without_ids = [part for part in parts if part.ids is None]
            parts[:] = [part for part in parts if part.ids is not None]
            if len(outcomes := concatenated(without_ids)):
                self._count(outcomes, Events(), self.wall(), hurried=hurried)
            predictions, labels = map(concatenated, arrivals.events.values())
            if len(predictions) or len(labels):
                self._count(predictions, labels, self.wall(), hurried=hurried)
            self._alerts.look(more=more, last=last)

    def defer(self, parts: FeedRecords, receipts: Mapping[str, Receipt], *, is_known: bool) -> bool:
        """Commit a few events of requests cheaply, to be counted within a second or at a read.

        It does nothing, and returns False, if they need a full commit. That is when they may bring
        a new segment, class or feature, which those that are `is_known` do not.
        """
        with self.lock:
            if not (can_wait(parts, self.board) and self._deferred.has_room_for(parts)):
                return False
            if not (is_known or self._archive.has_names_of(self.board)):
                return False
            with self._guard():
                self._deferred.add(parts, receipts, self.wall())
            self.receipts.deferred.update(receipts)
            for feed, records in parts:
                self._alerts.delivered(feed)
                if feed == "predictions" and "labels" in (records.dtype.names or ()):
                    self._alerts.delivered("labels")
            return True

    def commit_deferred(self) -> None:
        """Count the events that were deferred, if there are any."""
        if self._deferred:
            with self._commit():
                pass

    def settle(self, wall: int, *, patient: bool = False) -> None:
        """Let time pass, which ends waits, up to a moment whose events have all been taken.

        Be `patient` if the events from before a restart may be yet to come.
        """
        with self.lock:
            if self._closed:
                return
            self._follow_wall()
            if isinstance(self.wall, SteadyClock) and self.wall.is_in_doubt:
                return
            clock = self.state.clock
            is_resuming = patient and wall < self.resumes_until
            clock.tick(wall, running=not (is_resuming or self.state.pace == "replay"))
            if is_resuming:  # then no grace ends either
                wall = min(wall, clock.arrived)
        while clock.now is not None and self._has_expired(clock.now, wall):
            with self._commit():
                self._record(self._join.expire(clock.now, wall, self.batch_size))
                self._alerts.look(more=bool(self.outcomes.unseen))  # which more may follow
            with self._guard():
                self.database.shrink()
        if self._alerts.is_recounting:
            with self._commit():
                self._alerts.look(last=True)
                self._compare(now=True)
                self._alerts.end_recount()
        self._compare(now=False)
        if self._revision != self._alerts.revision:
            with self._commit():
                pass

    def start_afresh(self, reason: str, positions: Dump | None = None) -> None:
        """Drop all that was counted and read, in one commit, so that it can be read again.

        The `board` and its encoder are new afterwards, and `positions` are the only ones stored.
        The alerts keep their history. They are silent until the next `settle`, when they tell
        what has changed.
        """
        with self._commit():
            self.catch_up()
            state, board = self.state, Board(self.board.spec, self.board.task)
            note_change(state, "recount", None, reason, self.wall())
            board.give_way = self.board.give_way
            self.board = state.board = board
            state.times, state.clock = LatestTimes(), Clock()
            state.latest, state.positions, state.gaps = {}, positions or {}, []
            state.lacks_ids, state.misread_by = False, []
            for table in self._tables:
                table.clear()
            empty_ledgers(self.database)
            self._archive.join = JoinState()
            self._start_join()
            self._alerts.start_afresh()
            self._archive.rewrite(board, self._archive.settings())

    def lookup(self, id: Id) -> Dump | None:
        """Say what is held of an id, if anything."""
        keys = keys_for(id)
        with self._guard():
            self.commit_deferred()
            return describe_held(self.board, self._join, keys)

    def forget(self, id: Id | None = None, *, from_: Moment = None, to: Moment = None) -> int:
        """Take an id, or a range of predictions, out of every figure and file. Returns how many."""
        with self.lock:
            self.check()
            self.commit_deferred()
            request = Forgetting.of(self._join, self.board, id, from_, to)
            with self._commit():
                count = request.run(
                    self._join, self.state, self._archive, self._alerts.withdraw, self.wall()
                )
                self._alerts.look(last=True)
            with self._guard():
                is_scrubbed = self.database.scrub()
        check_scrubbed(is_scrubbed)
        return count

    @contextmanager
    def view(self) -> Iterator[View]:
        with self.lock:
            self._follow_wall()
            self.commit_deferred()
            self.catch_up()
            self._compare(now=True)
            wall, state = self.wall(), self.state
            if (end := state.window_end(wall)) is not None:
                self.board.advance(end)
            metrics, alerts = (
                self.spec.outputs.metrics_for(self.board.task.name),
                self._alerts.report(),
            )
            moment = self.board, state.clock.now, state.pace == "replay", metrics
            yield View(
                *moment,
                choose=self.spec.outputs.threshold_rule,
                state=state,
                wall=wall,
                started=self._started,
                alerts=alerts,
                alert_history=self._alerts.history(),
                folder=self.database.folder,
            )

    def catch_up(self) -> None:
        """The board's counts are always current, but its scopes only after this."""
        with self._guard():
            self._archive.catch_up(self.board)

    def check(self) -> None:
        if self.failure is not None:
            raise StateError(self.failure)

    def close(self) -> None:
        """A view is still to be had afterwards."""
        try:
            if not self.failure:
                self.take(Arrivals(), last=True)
                self._compare(now=True)
        finally:
            self._close()

    def _close(self) -> None:
        self.undelivered = self._alerts.stop()
        with self.lock:
            try:
                if not (self._closed or self.failure):
                    with self._commit():
                        self._archive.snapshot(self.board)
            finally:
                self._closed = True
                self.database.close()
                self.receipts.close()
                for table in self._tables:
                    table.close()

    def _start_join(self) -> None:
        """Inside a transaction."""
        self._join = StreamJoin(self.board, *holdings(self._tables), self._archive.join)
        for moves in self._join.adopt_settings():
            self._archive.record(self.board, moves, 0, self.wall())
        self._archive.save_progress(self.state, self._alerts.save(self.database))

    def _follow_wall(self) -> None:
        """Come back from the future, if the wall clock has been put back."""
        with self.lock:
            wall = self.wall()
            if self._closed or self.failure or not self.state.clock.is_ahead_of(wall):
                return
            with self._commit():
                self._archive.catch_up(self.board)
                self.state.turn_back(wall)
                self._archive.snapshot(self.board)

    def _count(self, predictions: Events, labels: Events, wall: int, *, hurried: bool) -> None:
        self._batching.note(predictions)
        delivered = self._alerts.delivered
        changes = changes_of(self.state, self._join, predictions, labels, wall, delivered)
        self._record(changes, hurried=hurried)

    def _count_deferred(self) -> None:
        predictions, labels, receipts, wall = self._deferred.take()
        if receipts:
            self.receipts.put(receipts, wall)
        self._count(predictions, labels, wall, hurried=False)
        self._alerts.look(more=self.outcomes.may_grow)

    def _record(self, changes: Changes, *, hurried: bool = False) -> None:
        room = sys.maxsize if hurried else self.batch_size // _PUT_OFF
        self._archive.record(self.board, changes.without_ids(), room, self.wall())
        self._alerts.take(changes)

    def _compare(self, *, now: bool) -> None:
        with self.lock:
            if self._alerts.wants_comparison(self.board, now=now):
                self.catch_up()
                self._alerts.compare(self.board)

    def _has_expired(self, now: int, wall: int) -> bool:
        with self._guard():
            return self._join.has_expired(now, wall)

    @contextmanager
    def _commit(self, *, hurried: bool = False) -> Iterator[None]:
        with self._guard(), ExitStack() as committing, self.database.transaction():
            if self._deferred:
                self._count_deferred()
            yield
            self._revision = self._alerts.revision
            self._archive.save_progress(self.state, self._alerts.save(self.database))
            if hurried:
                committing.enter_context(
                    alongside("commit", lambda: self._archive.catch_up(self.board))
                )

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self.lock:
            self.check()
            try:
                with self.database.explaining():
                    yield
            except BaseException as error:
                known = isinstance(error, StateError)
                self.failure = str(error) if known else f"the monitor stopped on {error!r}"
                raise
