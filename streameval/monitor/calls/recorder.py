"""Events that a serving process logs one at a time: checked at once, and counted by a thread."""

import logging
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from threading import Condition, Event, Lock, Thread
from time import monotonic, sleep
from typing import Any, Self
from weakref import WeakSet

from streameval.accumulators.checks import Id, Time, is_missing
from streameval.accumulators.columns import is_single
from streameval.accumulators.state import Dump
from streameval.errors import InputError, StateError
from streameval.event_logger import Bulk, Further, checked_rows
from streameval.exits import at_exit, cover_all_exits
from streameval.monitor.arrivals import Arrivals
from streameval.monitor.calls.bulk import BulkReader, telling_events
from streameval.monitor.calls.checker import CallChecker
from streameval.monitor.calls.inbox import Inbox
from streameval.monitor.calls.turns import Turns
from streameval.monitor.core import Core
from streameval.monitor.service.caps import CappedIntake
from streameval.monitor.service.posts import Post, Posts
from streameval.monitor.store.backup import back_up
from streameval.monitor.view import View
from streameval.pipeline.cautions import REFUSED_CLASS
from streameval.pipeline.intake import REJECTED
from streameval.pipeline.selection import Moment
from streameval.pipeline.spec import Feed
from streameval.reports.report import Report

COMMIT_INTERVAL = 1.0  # seconds

_PAUSE = 0.05  # seconds without a label, by which a reader knows that a run of them is over
_NAP = 0.002  # seconds
_CROWDED = 0.6  # of the room; past it each call takes a nap, so that none has to wait for long
_STRETCH = 5  # batches that may queue up while a reader pauses the writer


class Recorder:
    """The queue between callers and a `Core`. It is thread-safe.

    Attributes
    ----------
    queued
        How many events the writer has yet to take.
    """

    def __init__(self, core: Core) -> None:
        self.core, self._given = core, core.board.task.given
        core.board.give_way = Turns().give_way
        self._checker = checker = CallChecker(core, self._note_refused)
        self._bulk_reader = BulkReader(core.board.spec, core.board.task, checker.time)
        self._has_classes = core.board.task.name == "multiclass"
        self._classes = core.board.encoder.classes
        # Two take turns, since Python's collector scans a new list whole, and stops every thread.
        self._inbox, self._spare, self._lock = Inbox(), Inbox(), Lock()
        self.queued, self._capacity = 0, core.batch_size
        self._room, self._has_room = self._capacity, Condition(self._lock)
        self._crowd = math.ceil(_CROWDED * self._room)
        self._last_label = -math.inf  # by the monotonic clock
        self._refusal: str | None = None  # why no more events are taken
        self._forked = False
        self._woken = Event()
        self._posts: Posts | None = None
        self._writer = Thread(target=self._write, name="streameval-monitor", daemon=True)
        self._writer.start()
        _running.add(self)
        cover_all_exits()

    def log_prediction(
        self, id: Id, score: object, y_pred: object, segment: Any, time: Any, further: Further
    ) -> None:
        noted = self._given.size
        try:
            fields = self._checker.prediction(id, score, y_pred, segment, time, further)
            with self._lock:
                self._admit("prediction", fields[3], fields[4], fields[5])
                self._inbox.predictions += fields
        except InputError:
            self._reject("rejected", noted)
            raise
        if self.queued >= self._crowd:
            self._wait_for_room()

    def log_label(self, id: Id, y_true: object, time: Time | None = None) -> None:
        noted = self._given.size
        try:
            fields = self._checker.label(id, y_true, time)
            with self._lock:
                self._admit("label", None, fields[2])
                self._inbox.labels += fields
            self._last_label = monotonic()
        except InputError:
            self._reject("rejected_labels", noted)
            raise
        if self.queued >= self._crowd:
            self._wait_for_room()

    def log_many(self, bulk: Bulk) -> None:
        """All of them, or none if one is bad."""
        noted = self._given.size
        if (columns := self._bulk_reader.read(bulk)) is None:
            self._given.truncate(noted)
            rows = bulk.rows()
            count = len(rows)
        else:
            count = len(columns.ids)
        try:
            if columns is not None:
                with self._admitting(bulk.feed, telling_events(columns), count):
                    self._inbox.add_columns(columns)
            elif bulk.feed == "labels":
                events = checked_rows(self._checker.label, rows)
                with self._admitting(bulk.feed, ((None, each[2]) for each in events), count):
                    self._inbox.labels += chain.from_iterable(events)
            else:
                events = checked_rows(self._checker.prediction, rows)
                with self._admitting(bulk.feed, (each[3:6] for each in events), count):
                    self._inbox.predictions += chain.from_iterable(events)
        except InputError:
            self._reject(REJECTED[bulk.feed], noted, count)
            raise
        if bulk.feed == "labels":
            self._last_label = monotonic()
        if self.queued >= self._crowd:
            self._wait_for_room()

    def open_to_posts(self) -> Self:
        """From now on the writer takes requests too."""
        core, spec = self.core, self.core.spec
        with core.lock:
            if self._posts is None:
                intake_with = partial(CappedIntake, spec, core.board, callers=self._lock)
                self._posts = Posts(core, intake_with, self._woken)
            if self._refusal is not None:
                self._posts.stop(self._refusal)
        return self

    def submit(self, post: Post) -> None:
        assert self._posts is not None
        self._posts.submit(post)

    def lookup(self, id: Id) -> Dump | None:
        self._flush_if_open()
        return self.core.lookup(id)

    def forget(self, id: Id | None = None, *, from_: Moment = None, to: Moment = None) -> int:
        self._flush_if_open()
        return self.core.forget(id, from_=from_, to=to)

    def flush(self, *, patient: bool = False, more: bool = False) -> None:
        """`more` says that a run of labels may go on, as it may for a `patient` flush."""
        if self._forked:
            raise StateError(self._refusal)
        core = self.core
        with core.lock:  # taken first, so that batches are counted in the order they were queued
            core.check()
            with self._lock:
                now = core.wall()
                # A backlog takes longer to count, so as much again may queue up meanwhile.
                self._make_room(self.queued)
                inbox, self.queued = self._inbox, 0
                self._inbox, self._spare = self._spare, inbox
                self._checker.keys = {}
            core.board.encoder.given.absorb(core.board.task.given)
            try:
                more = (patient or more) and core.outcomes.may_grow
                core.take(inbox.arrivals(core), more=more)
                if self._posts is not None:
                    core.commit_deferred()
                    self._posts.commit()
                self._capacity = core.batch_size
                core.settle(now, patient=patient)
            finally:
                self._refusal = core.failure or self._refusal

    def report(self, explain: str | None = None, since: Moment = None) -> Report:
        """With alerts that have seen every outcome."""
        self.flush()
        self.core.take(Arrivals(), last=True)
        with self.view() as view:
            return replace(view, explain=explain, since=since).report()

    def close(self) -> None:
        if self not in _running:
            return
        with self._lock:
            self._refusal = self._refusal or "the monitor is closed"
        self._woken.set()
        self._writer.join()
        _running.discard(self)
        try:
            self.flush(patient=True)
        finally:
            self.core.close()

    def backup(self, path: str | os.PathLike[str]) -> None:
        if (folder := self.core.database.folder) is None:
            raise StateError("a monitor without state= keeps nothing on disk to back up")
        self.flush()
        back_up(folder, path, pause=self.core.lock)

    def check(self) -> None:
        self.core.check()

    @contextmanager
    def view(self) -> Iterator[View]:
        """A reader that comes amid a run of labels does not cut it in two for the alerts."""
        self.flush(more=True)
        if self.core.outcomes.is_due(more=False, last=False) and not self._labels_keep_coming():
            self.core.take(Arrivals())
        with self.core.lock, self.core.view() as view:
            with self._lock:
                self._make_room(_STRETCH * self._capacity)
            yield view

    def _flush_if_open(self) -> None:
        if self._refusal is not None:
            raise StateError(self._refusal)
        self.flush(patient=True)

    def _labels_keep_coming(self) -> bool:
        last = self._last_label
        while self._last_label == last and monotonic() < last + _PAUSE:
            sleep(_NAP)
        return self._last_label != last or self._inbox.has_labels

    def _note_refused(self, role: str, value: object) -> None:
        if not (is_single(value) and is_missing(value)):
            with self._lock:
                self._inbox.rejected[REFUSED_CLASS[role]] += 1

    @contextmanager
    def _admitting(self, feed: Feed, events: Iterable[Any], count: int) -> Iterator[None]:
        """Count so many into the queue, and hold the lock. `events` have all their classes."""
        with self._lock:
            if self._refusal is not None:
                raise StateError(self._refusal)
            before = self._classes.constraints
            try:
                for event in events if self._has_classes else ():
                    self._admit_classes(feed.removesuffix("s"), *event)
            except InputError:
                self._classes.constraints = before
                raise
            yield
            self.queued += count
            if self.queued >= self._capacity // 2:
                self._woken.set()

    def _admit(self, role: str, score: Any, label: object, further: Any = None) -> None:
        """Count an event into the queue, under the lock."""
        if self._refusal is not None:
            raise StateError(self._refusal)
        if self._has_classes:
            self._admit_classes(role, score, label, further)
        self.queued += 1
        if self.queued == self._capacity // 2:  # callers wait only if the other half fills too
            self._woken.set()

    def _admit_classes(self, role: str, score: Any, label: object, further: Any = None) -> None:
        try:
            self._checker.admit_classes(score, label, further)
        except InputError:
            self._inbox.rejected[REFUSED_CLASS[role]] += 1
            raise

    def _make_room(self, events: int) -> None:
        """Set how many events may be queued, under the lock."""
        self._room = min(max(events, self._capacity), _STRETCH * self._capacity)
        self._crowd = math.ceil(_CROWDED * self._room)
        self._has_room.notify_all()

    def _wait_for_room(self) -> None:
        """The caller leaves the flush to the writer, or it could end up waiting for a reader."""
        with self._has_room:
            if self._crowd <= self.queued < self._room:
                self._has_room.wait(_NAP)
            while self.queued >= self._room and self._refusal is None:
                self._woken.set()
                self._has_room.wait()
        self.core.check()

    def _reject(self, fate: str, noted: int, count: int = 1) -> None:
        """`noted` is how many values of labels had been given before the call."""
        with self._lock:
            self._given.truncate(noted)
            if self._refusal is None:
                self._inbox.rejected[fate] += count

    def _write(self) -> None:
        try:
            due = monotonic() + COMMIT_INTERVAL
            while self._refusal is None:
                self._woken.wait(max(due - monotonic(), 0))
                self._woken.clear()
                if self._posts is not None and not self.queued and monotonic() < due:
                    self._posts.commit()  # a flush would count what that has deferred
                else:
                    self.flush(patient=True)
                    due = monotonic() + COMMIT_INTERVAL
        except StateError as error:
            logging.getLogger("streameval").error("The monitor has stopped: %s", error)
        finally:  # without a writer, nothing would ever make room
            with self._has_room:
                self._refusal = self._refusal or self.core.failure or "the monitor has stopped"
                self._has_room.notify_all()
            if self._posts is not None:
                self._posts.stop(self._refusal)

    def _disown(self) -> None:
        """In a forked child, leave the state to the parent."""
        self._forked, self._lock = True, Lock()
        self._has_room = Condition(self._lock)
        self._refusal = "the monitor belongs to the parent process; create one after the fork"


_running: WeakSet[Recorder] = WeakSet()


@at_exit
def _close_all() -> None:
    for monitor in list(_running):
        try:
            monitor.close()
        except StateError as error:
            logging.getLogger("streameval").error("The monitor did not close cleanly: %s", error)


def _disown_all() -> None:
    while _running:
        _running.pop()._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
