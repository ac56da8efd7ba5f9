"""A clock and a batch size of the test's own, and a monitor's pieces alone."""

import time
from unittest import mock

import numpy as np

from streameval.accumulators.checks import check_time
from streameval.accumulators.columns import several
from streameval.evaluators.segment_keys import SegmentIndex, SegmentKeys
from streameval.evaluators.tasks import Task
from streameval.monitor import core
from streameval.monitor.alerts.manager import Alerts
from streameval.monitor.spec import AlertOptions, watch_spec
from streameval.monitor.watch.run import watch as run_watch
from streameval.pipeline.counting import CountSpec


class Wall:
    """A wall clock that stands at `seconds`."""

    def __init__(self, seconds):
        self.seconds = seconds

    def __call__(self):
        return self.seconds


def batches_of(size):
    """While this is entered, a monitor commits about so many events at a time."""
    return mock.patch.object(core, "BATCH_SIZE", size)


def recorder_of(monitor):
    """For the few tests that must hold the writer up, or make it fail."""
    return monitor._recorder


def watched_once(source, clock=time.time, batch_size=core.BATCH_SIZE, **options):
    spec = watch_spec(source=str(source), once=True, **options)
    with batches_of(batch_size):
        return run_watch(spec, warn=print, wall=lambda: check_time(clock())).report().to_dict()


class FedAlerts(Alerts):
    """Alerts that take columns, as an evaluator does."""

    def __init__(self, rules, evaluator, by=(), index=None, clock=time.time, **options):
        self.task, by = Task(evaluator), several(by)
        self.index = index or SegmentIndex(by, 1000)
        super().__init__(AlertOptions(alert=rules, **options), CountSpec(by=by), self.task, clock)

    def update_many(self, y_true, score=None, *, y_pred=None, time=None, segment=None):
        batch, numbers = self.task.batch(y_true, score, y_pred), None
        if not len(batch):
            return
        if self.index.by:
            codes, keys = SegmentKeys(self.index.by).of_batch(segment, len(batch))
            numbers = np.array([self.index.number(key) for key in keys], int)[codes]
        times = None if time is None else np.zeros(len(batch), int) + np.array(time) * 10**6
        self.take(batch, numbers, self.index, times)
