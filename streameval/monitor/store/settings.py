"""What is stored of a spec: the options that bear on what a monitor's numbers mean."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

from streameval.accumulators.state import Dump
from streameval.errors import quoted
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.reference import Reference
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import Sliding, spelled, window_from, window_settings
from streameval.logs.fields import frozen_options
from streameval.monitor.spec import MonitorSpec
from streameval.pipeline.board import Board
from streameval.pipeline.selection import Selection, time_range
from streameval.reports.report import iso_time

_COLUMN_OPTIONS = (
    *("label", "score", "prediction", "confidence", "classes_from", "weight", "time"),
    *("id", "label_id", "in_order", "label_time", "softmax", "rename"),
    *("challenger", "challenger_prediction"),
)
FIXED = ("task", "positive", "classes", "labels")
"""The settings that a state keeps for life."""


class Difference(NamedTuple):
    setting: str
    was: object
    now: object


@frozen_options
class StoredSpec(MonitorSpec):
    """The spec of a state that is only read."""

    settings: Dump

    @property
    def joined(self) -> bool:
        return bool(self.settings["joined"])

    @property
    def windows(self) -> Mapping[str, Sliding]:
        stored = self.settings["windows"]
        return {name: cast(Sliding, window_from(each)) for name, each in stored.items()}


def settings_of(spec: MonitorSpec, task: Task) -> Dump:
    """In JSON's types."""
    columns = {name.replace("_", "-"): getattr(spec, name) for name in _COLUMN_OPTIONS}
    settings = task.dump() | {
        "windows": {name: window_settings(window) for name, window in spec.windows.items()},
        "by": spec.by,
        "max_segments": int(spec.max_segments),
        "every": spec.periods and spec.periods.span,
        "tz": spec.tz,
        "examples": spec.examples and int(spec.examples),
        "history": int(spec.history),
        "wait": spec.wait_length and spelled(spec.wait_length),
        "missing": spec.missing_label(task),
        "missing_as_given": str(spec.missing),
        "joined": spec.joined,
        "reference": spec.loaded_reference and spec.loaded_reference.fingerprint,
        "baseline": spec.baseline.fingerprint if isinstance(spec.baseline, Baseline) else None,
        "arm": spec.baseline if spec.arm.columns else None,
        "challenger_threshold": spec.challenger_threshold and float(spec.challenger_threshold),
        "columns": {name: value for name, value in columns.items() if value},
    }
    if isinstance(spec, Selection):
        times = map(iso_time, time_range(spec.from_, spec.to, spec.zone))
        settings |= dict(zip(("from", "to"), times, strict=True))
        settings["where"] = sorted(spec.where) or None
    return cast(Dump, json.loads(json.dumps(settings)))


def empty_board(settings: Dump, reference: Reference | None = None) -> Board:
    spec = StoredSpec(
        settings=settings,
        tz=settings["tz"],
        examples=settings["examples"],
        reference=reference,
        baseline=settings["arm"],
        challenger_threshold=settings["challenger_threshold"],
        **{
            name: settings["columns"].get(name.replace("_", "-"))
            for name in ("challenger", "challenger_prediction")
        },
        missing=None if settings["missing"] is None else settings["missing_as_given"],
        **{
            name: settings[name]
            for name in ("task", "by", "max_segments", "every", "history", "wait")
        },
    )
    return Board(spec, Task.restored(settings))


def differences(stored: Dump, given: Dump) -> list[Difference]:
    found = []
    for name in {**stored, **given}:
        was, now = stored.get(name), given.get(name)
        if was == now or name == "missing_as_given":
            continue
        if name in ("evaluator", "columns"):
            found += differences(stored[name], given[name])
        elif name == "windows" and stored[name].keys() != given[name].keys():
            found.append(Difference(name, list(stored[name]), list(given[name])))
        else:
            found.append(Difference(name, was, now))
    return found


def described(found: Iterable[Difference]) -> str:
    return "; ".join(
        f"{name} was {quoted(was)} and is now {quoted(now)}" for name, was, now in found
    )
