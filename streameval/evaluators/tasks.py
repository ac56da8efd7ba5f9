"""An evaluator's rules without its samples, for code that keeps many states of one task."""

import json
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from streameval.accumulators.binary import BinaryReader
from streameval.accumulators.checks import Assumed, check_score, stored_thresholds
from streameval.accumulators.columns import several
from streameval.accumulators.given_labels import GivenLabels
from streameval.accumulators.labelsets import LabelSetReader
from streameval.accumulators.name_order import Unordered
from streameval.accumulators.state import Batch, Dump
from streameval.errors import InputError, quoted
from streameval.evaluators.base import Evaluator
from streameval.evaluators.keepers import Keeper, keeper_for
from streameval.evaluators.segmented import TASKS
from streameval.evaluators.windows import Window, window_settings
from streameval.reports.building import report_of
from streameval.reports.cautions import Cautions
from streameval.reports.report import Report
from streameval.reports.withholding import Figures, check_trust, why_withheld

AnyEvaluator = Evaluator[Any]
"""An evaluator of any task."""


class Task:
    """Made from an evaluator, whose window and samples it ignores.

    Attributes
    ----------
    classes
        The declared classes of a multiclass task, or the labels of a multilabel one.
    check_label, check_score
        Check one value as `update` does. The first also takes its role, such as "y_true".
        Multiclass scores come back as (classes, their scores).
    given
        The values that `check_label` has passed.
    """

    check_label: Callable[[object, str], object]
    check_score: Callable[[object], object]

    def __init__(self, evaluator: AnyEvaluator) -> None:
        self._template = template = evaluator.empty_copy()
        self.name, self.settings = template.task, template._task_settings()
        self.threshold: float | list[float] | None = self.settings.get("threshold")
        self.given, self.max_bins, self.trust = template._given, template.max_bins, template.trust
        self.classes: tuple[Hashable, ...] = ()
        self._reader = reader = template._reader
        if isinstance(reader, BinaryReader):
            self.check_label, self.check_score = reader.check, check_score
        elif isinstance(reader, LabelSetReader):
            self.classes = reader.labels
            self.check_label, self.check_score = reader.indicators, reader.scores
        else:
            self.classes = reader.declared
            self.check_label = lambda value, role: _storable(reader.name(value, role))
            self.check_score = lambda value: _storable_scores(*reader.scores(value))

    def trusting(self, kinds: Sequence[str]) -> Self:
        """The same task, for which these kinds of caution are false alarms too."""
        add_trust(template := self._template.empty_copy(), kinds)
        return type(self)(template)

    def or_threshold(self, threshold: float | list[float] | None) -> Self:
        """The same task, with this threshold if it takes one and was given none."""
        own = several(self.threshold)
        if threshold is None or not own or not all(isinstance(each, Assumed) for each in own):
            return self
        if len(several(threshold)) != len(own):
            return self
        settings: Dump = self._template._settings() | {"threshold": threshold}
        return type(self)(type(self._template)(**settings))

    def batch(
        self, y_true: object, score: object = None, y_pred: object = None, weight: object = 1.0
    ) -> Batch:
        """Columns, checked as `update_many` checks them."""
        return self._reader.batch(y_true, score, y_pred, weight)

    def keeper(self, window: Window | None) -> Keeper[Any]:
        """An empty state of this task, in a window."""
        return keeper_for(window, self._template._empty_state(), self._template.max_bins)

    def evaluator(
        self, keeper: Keeper[Any], window: Window | None, given: GivenLabels | None = None
    ) -> AnyEvaluator:
        """An evaluator that reads a `keeper`, and shares its samples."""
        settings: Dump = self._template._settings() | {"window": window}
        evaluator = type(self._template)(**settings)
        evaluator._keeper = keeper
        if given is not None:
            evaluator._given.absorb(given)
        return evaluator

    def report(
        self,
        keeper: Keeper[Any],
        window: Window | None,
        metrics: Sequence[str],
        brief: Sequence[str] = (),
        *,
        lazily: bool = False,
    ) -> Report:
        """That of a `keeper`, without cautions. The rest is as for `report_of`."""
        positive = self.settings.get("positive")
        report = report_of(keeper.current(), metrics, positive, brief, lazily=lazily)
        report.window = None if window is None else window_settings(window) | keeper.facts()
        return report

    def dump(self) -> Dump:
        self._template._to_bytes()  # refuses names that cannot be stored
        settings = stored_thresholds(self.settings) | {"max_bins": self._template.max_bins}
        if self.trust:
            settings["trust"] = list(self.trust)
        if isinstance(self.classes, Unordered):
            settings["ordered"] = False
        return {"task": self.name, "evaluator": settings}

    @classmethod
    def restored(cls, dump: Dump) -> Self:
        return cls(TASKS[dump["task"]](**dump["evaluator"]))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._template,)


def cautions_of(evaluator: AnyEvaluator) -> Cautions:
    return evaluator._cautions()


def add_trust(evaluator: AnyEvaluator, kinds: Sequence[str]) -> None:
    evaluator._trust = check_trust([*evaluator.trust, *kinds])


def impose(evaluator: AnyEvaluator, cautions: Cautions) -> None:
    """Make an evaluator withhold the metrics that the report of the run which filled it does."""
    of_evaluator = Figures.COUNTS | Figures.SCORES
    own = evaluator._cautions().keys() | {"segments"}
    evaluator._impose(
        {k: w for k, w in cautions.items() if k not in own and why_withheld([k], of_evaluator)}
    )


def plain(name: Hashable) -> Hashable:
    """A name as it will come back from the disk: an enum's member as its value."""
    return name if type(name) in (str, int) else json.loads(json.dumps(name))


def _storable(name: Hashable) -> Hashable:
    if not isinstance(name, str | int):
        raise InputError(f"a monitor takes text or whole numbers as classes, not {quoted(name)}")
    return plain(name)


def _storable_scores(names: Sequence[Hashable], scores: Sequence[float]) -> object:
    return tuple(map(_storable, names)), scores
