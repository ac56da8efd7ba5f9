"""Requests to a `Monitor`, which has no options to name fields and whose classes may be numbers."""

from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from threading import Event
from typing import Literal, cast

import pyarrow as pa

from streameval.logs import CodedText, LogBatch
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
    task, encoder = core.board.task, core.board.encoder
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
        """A request's "7" is the segment that the process has logged as 7."""

        def admit(
            self, batch: LogBatch, feed: Input, counts: Counter[str], horizon: Horizon | None
        ) -> tuple[Events, pa.Array | None]:
            segments = {
                name: _as_known(values, [key[place] for key in encoder.segments.keys])
                for place, (name, values) in enumerate(batch.segments.items())
            }
            batch = replace(batch, segments=segments)
            with callers if task.name == "multiclass" else nullcontext():
                return super().admit(batch, feed, counts, horizon)

    return Posts(
        core,
        standard_fields(spec.reading, spec.takes_challenger),
        lambda keep: SharedIntake(spec, core.board, keep),
        woken,
    )


def _as_known(column: CodedText, known: Iterable[Hashable]) -> CodedText:
    return column.renamed(_known_names(column.names, known))


def _known_names(names: Iterable[str | None], known: Iterable[Hashable]) -> list[str]:
    """They pass for text, since all that follows takes any name."""
    spelled = {str(name).lower(): name for name in known if not isinstance(name, str | None)}
    return cast(list[str], [spelled.get((name or "").lower(), name) for name in names])
