"""A state's settings, as the defaults of the options of its next start.

They say what is counted and how logs are read. Sources, alerts and outputs belong to one run.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streameval.accumulators.state import Dump
from streameval.errors import StateError, listed, option
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import window_from
from streameval.monitor.store import legacy
from streameval.monitor.store.archive import Archive
from streameval.monitor.store.database import Database, read
from streameval.monitor.store.folder import FILE
from streameval.monitor.store.settings import READING
from streameval.pipeline.counting import DEFAULT_HISTORY, CountSpec, StoredLabel
from streameval.pipeline.outputs import FilePath

_AS_STORED = (
    *("by", "max_segments", "every", "tz", "wait", "grace"),
    *("examples", "challenger_threshold"),
)
# An option that is given on one side sets the stored ones on the other side aside.
_RIVALS = (
    ({"exact"}, {"max_bins"}),
    ({"score", "softmax", "classes_from"}, {"confidence"}),
    ({"id", "label_id"}, {"in_order"}),
    ({"baseline"}, {"challenger", "challenger_prediction", "challenger_threshold"}),
)
# An option that is unset takes these stored ones with it.
_DEPENDENTS = {"wait": {"missing", "grace"}, "challenger": {"challenger_threshold"}}


@dataclass(frozen=True)
class LastStart:
    """What a state was last opened with, and whether it has counted anything."""

    settings: Dump
    baseline: Baseline | None
    is_empty: bool

    @classmethod
    def of(cls, folder: FilePath) -> "LastStart | None":
        """None for a state that is new, or cannot be read, which opening it will report."""

        def load(database: Database) -> LastStart | None:
            if database.is_new:
                return None
            legacy.upgrade(database)
            archive = Archive(database)
            with database.parsing():
                is_empty = not any(database.get_json("progress")["counts"].values())
            return cls(archive.settings(), archive.baseline(), is_empty)

        with suppress(StateError, OSError):
            if Path(folder, FILE).exists():
                return read(folder, load)
        return None

    @property
    def threshold(self) -> float | list[float] | None:
        """The one that was given, if any."""
        threshold: float | list[Any] | None = self.settings["evaluator"].get("threshold")
        return None if isinstance(threshold, list) and None in threshold else threshold

    def for_calls(self, given: Mapping[str, Any], task: Task) -> dict[str, Any]:
        """Return the `given` keywords of a `Monitor`, with the stored ones that they leave out.

        It reads no log, but keeps the stored `columns` for a later `watch` or `serve`.
        """
        if task.name != self.settings["task"]:
            return dict(given)
        if self.settings["where"] and not given.get("discard"):
            raise StateError(
                f"the state counts only the rows with {listed(self.settings['where'])}, and a "
                f"Monitor counts all that is logged; give {option('discard', True)} to drop "
                "that filter, or use another folder"
            )
        keywords = _beside(self._counting() | self._columns(), given)
        columns = {name: keywords.pop(name) for name in self._columns() if name in keywords}
        columns.pop("in_order", None)
        return keywords | {"columns": columns}

    def for_logs(self, given: Mapping[str, Any], *, has_callers: bool) -> dict[str, Any]:
        """Return the `given` flags of `watch` or `serve`, with the stored ones."""
        if given.get("task", self.settings["task"]) != self.settings["task"]:
            return dict(given)
        stored = self._counting() | {"where": self.settings["where"]}
        if not (self.is_empty and given.get("source")):  # or a mistyped flag would stick
            stored |= self._reading()
        if has_callers:  # `serve` has none of these flags, and so could not unset them
            stored.pop("in_order", None)
        else:
            stored |= {"from_": self.settings["from"], "to": self.settings["to"]}
        evaluator = self.settings["evaluator"]
        stored["stored_classes"] = evaluator.get("classes") or evaluator.get("labels") or ()
        return _beside(stored, given)

    def _counting(self) -> dict[str, Any]:
        settings = self.settings
        stored = {name: settings.get(name) for name in _AS_STORED}
        stored["feature"] = settings.get("features")
        stored["baseline"] = self.baseline or settings["arm"]
        stored["window"] = [
            window_from(window) if window["step"] else name
            for name, window in settings["windows"].items()
        ]
        if settings["missing"] is not None:
            stored["missing"] = StoredLabel(settings["missing_as_given"], settings["missing"])
        usual = DEFAULT_HISTORY, CountSpec.restored(settings, None).usual_history
        if settings["history"] not in usual:
            stored["history"] = settings["history"]
        else:  # it grows with a longer wait, and stays with a shorter one
            stored["least_history"] = settings["history"]
        return stored

    def _columns(self) -> dict[str, Any]:
        return {name.replace("-", "_"): value for name, value in self.settings["columns"].items()}

    def _reading(self) -> dict[str, Any]:
        settings, evaluator = self.settings, self.settings["evaluator"]
        return {
            **self._columns(),
            **{name: evaluator.get(name) for name in ("positive", "max_bins", "trust")},
            **settings.get(READING, {}),
            "task": settings["task"],
            "threshold": self.threshold,
            "exact": evaluator["max_bins"] is None,
        }


def _beside(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    chosen, set_aside = {name for name, value in given.items() if value is not None}, set[str]()
    for one, other in _RIVALS:
        if chosen & one:
            set_aside |= other
        if chosen & other:
            set_aside |= one
    for name in _DEPENDENTS.keys() & given.keys() - chosen:
        set_aside |= _DEPENDENTS[name]
    return {name: value for name, value in stored.items() if name not in set_aside} | dict(given)
