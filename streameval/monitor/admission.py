"""From a batch of rows, of a followed source or of requests, to the events that a core takes."""

from collections import Counter
from dataclasses import replace

import numpy as np

from streameval.accumulators.checks import NO_TIME
from streameval.errors import InputError, listed
from streameval.logs import LogBatch
from streameval.logs.fields import texts
from streameval.monitor.core import Core
from streameval.monitor.store.digests import Digested
from streameval.pipeline.events import Events
from streameval.pipeline.intake import Intake
from streameval.pipeline.spec import Feed
from streameval.pipeline.times import Horizon


def admit_batch(
    core: Core,
    intake: Intake,
    batch: LogBatch,
    feed: Feed,
    counts: Counter[str],
    ahead: Digested | None = None,
) -> Events:
    """Check a batch and return its events. A prediction without a time is dated on arrival."""
    task, wall = core.board.task, core.wall()
    declared = texts(task.classes) if task.name == "multiclass" else ()
    if declared and not {*declared}.issuperset(batch.classes):
        raise InputError(f"{batch.file}: the scores are no longer of {listed(declared)}")
    with core.lock:
        batch = intake.screen(batch)
        events, ids = intake.admit(batch, feed, counts, Horizon(wall, core.spec.skew, live=True))
    if not len(events):
        return events
    if feed == "predictions":
        times = np.full(len(events), NO_TIME) if events.times is None else events.times
        events = replace(events, times=np.where(times == NO_TIME, wall, times))
    if ids is None or not core.spec.counting.holds_ids:
        return events
    digested = ahead if ahead and ahead.ids is ids else Digested.of(ids)
    return replace(events, ids=core.keys_of(digested))
