"""A monitor keeps its reference with its state, until it is given another."""

from pathlib import Path
from typing import TypeVar

from streameval.evaluators.tasks import Task
from streameval.logs.sources.files import logs_now
from streameval.monitor.spec import MonitorSpec
from streameval.monitor.store.archive import stored_reference
from streameval.replay.reference import reference_of

AnySpec = TypeVar("AnySpec", bound=MonitorSpec)


def with_reference(spec: AnySpec, task: Task) -> AnySpec:
    """With the one given; or the stored one, if none is given or its file has gone."""
    path = spec.counting.reference_path
    is_gone = path is not None and not (Path(path).exists() or logs_now(path))
    if spec.state and (spec.counting.reference is None or is_gone):
        stored = stored_reference(spec.state)
        if stored is not None and path in (None, stored.source):
            return spec.with_reference(stored)
    if spec.counting.reference is None:
        return spec
    return spec.with_reference(reference_of(spec, task))
