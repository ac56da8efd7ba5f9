"""Requests to a `Monitor`, which has no options to name fields and whose classes may be numbers."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from threading import Event
from typing import Literal, cast

import pyarrow as pa

from streameval.logs import LogBatch
from streameval.logs.fields import texts
from streameval.monitor.core import Core
from streameval.monitor.service.caps import CappedIntake
from streameval.monitor.service.posts import Posts, standard_fields
from streameval.monitor.spec import ServeSpec
from streameval.pipeline.events import Events
from streameval.pipeline.spec import Input
from streameval.pipeline.times import Horizon


def posts_for(core: Core, woken: Event, callers: AbstractContextManager[object]) -> Posts:
    """The lock of the `callers` is held while requests may add to the classes."""
    task = core.board.task
    spec = ServeSpec(
        task=cast(Literal["binary", "multiclass", "multilabel"], task.name),
        by=core.spec.by,
        tz=core.spec.tz,
        examples=core.spec.examples,
        baseline=core.spec.baseline,
        positive=task.settings.get("positive"),
        classes=texts(task.classes) if task.name == "multilabel" else (),
    )

    class SharedIntake(CappedIntake):
        def admit(
            self, batch: LogBatch, feed: Input, counts: Counter[str], horizon: Horizon | None
        ) -> tuple[Events, pa.Array | None]:
            with callers if task.name == "multiclass" else nullcontext():
                return super().admit(batch, feed, counts, horizon)

    return Posts(
        core,
        standard_fields(spec.reading, spec.takes_challenger),
        lambda keep: SharedIntake(spec, core.board, keep),
        woken,
    )
