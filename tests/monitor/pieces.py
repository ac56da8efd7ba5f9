"""A clock and a batch size of the test's own, and a monitor's pieces alone."""

import fnmatch
import time
from unittest import mock

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.checks import check_time
from streameval.accumulators.columns import several
from streameval.evaluators.segment_keys import SegmentKeys
from streameval.evaluators.tasks import Task
from streameval.monitor import arrivals
from streameval.monitor.alerts.manager import Alerts
from streameval.monitor.spec import AlertOptions, watch_spec
from streameval.monitor.state import MonitorState
from streameval.monitor.store.database import Database
from streameval.monitor.watch.run import watch as run_watch
from streameval.pipeline.board import Board
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.events import Changes, Events


class Wall:
    """A wall clock that stands at `seconds`."""

    def __init__(self, seconds):
        self.seconds = seconds

    def __call__(self):
        return self.seconds


def batches_of(size):
    """While this is entered, a monitor commits about so many events at a time."""
    return mock.patch.object(arrivals, "BATCH_SIZE", size)


def recorder_of(monitor):
    """For the few tests that must hold the writer up, or make it fail."""
    return monitor._recorder


def watched_once(source, clock=time.time, batch_size=arrivals.BATCH_SIZE, **options):
    spec = watch_spec(source=str(source), once=True, **options)
    with batches_of(batch_size):
        return run_watch(spec, warn=print, wall=lambda: check_time(clock())).report().to_dict()


class FedAlerts(Alerts):
    """Alerts that take columns, as an evaluator does. Their board counts nothing."""

    def __init__(self, rules, evaluator, by=(), max_segments=1000, clock=None, **options):
        spec, self.task = CountSpec(by=several(by), max_segments=max_segments), Task(evaluator)
        self.board = Board(spec, self.task)
        options = AlertOptions(alert=rules, **options)
        self.now = None  # while it is fed, the time of the last prediction
        clock = clock or (lambda: time.time() if self.now is None else self.now)
        super().__init__(options, spec, self.task, clock, MonitorState(self.board))

    def update_many(self, y_true, score=None, *, y_pred=None, time=0, segment=None, weight=1.0):
        batch, encoder = self.task.batch(y_true, score, y_pred, weight), self.board.encoder
        if not (size := len(batch)):
            return
        numbers, index = None, encoder.segments
        if index.by:
            codes, keys = SegmentKeys(index.by).of_batch(segment, size)
            numbers = np.array([index.number(key) for key in keys], int)[codes]
        labels, decisions, scores = (
            None if column is None else column.reshape(size, -1) * 1
            for column in (batch.truths, batch.decisions, batch.scores)
        )
        if batch.names:
            codes = np.array(encoder.classes.numbers(batch.names))
            labels, decisions = codes[labels], codes[decisions]
            scores = (
                scores
                if scores is None
                else sparse.renumbered(scores, codes[: scores.shape[1]].tolist())
            )
        events = Events(
            size,
            times=np.zeros(size, int) + np.array(time) * 10**6,
            places=self.board.next_place + np.arange(size),
            numbers={} if batch.weights is None else {"weight": batch.weights},
            segments=numbers,
            labels=labels,
            decisions=decisions,
            scores=scores,
        )
        self.board.counts["accepted"] += size
        self.take(Changes(events))
        self.now = events.latest / 10**6
        self.look(last=True)
        self.now = None

    def dump(self):
        """With all that a monitor would store."""
        self._tracker._journal = None
        self._tracker.save(database := Documents())
        database.put_json("alerts_told", {"firing": list(self._told.values())})
        return super().dump() | {"documents": database, "board": self.board.dump()}

    def restore(self, dump):
        self.board.restore(dump["board"])
        super().restore(dump, Documents(dump["documents"]))


class Documents(dict):
    """Those of a database, as text."""

    def put(self, name, data):
        self[name] = data.hex()

    def get(self, name):
        return bytes.fromhex(self[name])

    def names(self, pattern):
        return sorted(fnmatch.filter(self, pattern))

    def drop(self, pattern):
        for name in self.names(pattern):
            del self[name]

    put_json, get_json = Database.put_json, Database.get_json
