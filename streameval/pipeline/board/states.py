"""Every kind of state that a board may have. `kind.py` tells the life of one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streameval.accumulators.bins import Bools
from streameval.accumulators.checks import is_off_scale
from streameval.accumulators.examples import ExampleBatch, ExampleState
from streameval.accumulators.state import Batch
from streameval.accumulators.traffic import LATER_LABEL, TrafficBatch, TrafficState
from streameval.evaluators.keepers import Keeper, keeper_for
from streameval.evaluators.windows import Window
from streameval.metrics.outcomes import Samples, off_scale
from streameval.pipeline.board.bursts import BURST_KINDS
from streameval.pipeline.board.compared import BaselineArm, CandidateArm, Pairs
from streameval.pipeline.board.kind import AnyKind, Counting, Outcomes, StateKind
from streameval.pipeline.board.waiting import Pending
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.events import ABSENT, Events
from streameval.pipeline.examples import describe_examples
from streameval.pipeline.mistakes import mistakes_in
from streameval.pipeline.traffic import describe_traffic
from streameval.reports.report import Report


class Examples(StateKind[ExampleState]):
    """The worst mistakes of each kind."""

    name, needs_labels, is_detail = "examples", True, True

    @classmethod
    def is_wanted(cls, spec: CountSpec) -> bool:
        return bool(spec.examples)

    def keeper(self, window: Window | None) -> Keeper[ExampleState]:
        return keeper_for(window, ExampleState(self._spec.examples or 0), None)

    def batch(self, events: Events, counting: Counting) -> ExampleBatch:
        return mistakes_in(events, self._task, self._encoder)

    def describe(self, report: Report, keeper: Keeper[ExampleState]) -> None:
        describe_examples(report, keeper.current())


class Scores(Outcomes):
    """Every prediction's scores, with its decision in place of a label. A reference reads them."""

    name, needs_labels, takes_later_labels = "scores", False, False

    @classmethod
    def is_wanted(cls, spec: CountSpec) -> bool:
        return spec.reference is not None or spec.keeps_scores

    def selections(self, events: Events) -> Iterator[Bools | None]:
        """A decision that is none of the classes cannot stand in for a label."""
        if self._task.name != "multiclass" or not self._task.classes or events.decisions is None:
            yield None
        else:
            are_listed = np.array([name in self._task.classes for name in self._encoder.classes])
            yield are_listed[events.decisions[:, 0]]

    def batch(self, events: Events, counting: Counting) -> Batch:
        batch = self._encoder.batch(events, self._task)
        decisions = Samples(batch, self._task.threshold).decisions
        return replace(batch, truths=decisions, decisions=decisions)


class Traffic(StateKind[TrafficState]):
    """Every prediction, by its decision."""

    name, needs_labels = "traffic", False

    @classmethod
    def is_wanted(cls, spec: CountSpec) -> bool:
        return True

    def keeper(self, window: Window | None) -> Keeper[TrafficState]:
        return keeper_for(window, TrafficState(), None)

    def describe(self, report: Report, keeper: Keeper[TrafficState]) -> None:
        describe_traffic(report, keeper.current(), self._task)

    def batch(self, events: Events, counting: Counting) -> TrafficBatch:
        kinds = (
            events.labelled.view(np.int8) if counting.is_new else np.full(len(events), LATER_LABEL)
        )
        task, scores, decisions = self._task, events.scores, events.decisions
        era = counting.era
        if (scores is None and decisions is None) or (era and not era.has_decisions):
            return TrafficBatch(kinds)
        if decisions is not None and task.name == "multiclass":
            return TrafficBatch(kinds, decisions[:, 0], names=tuple(self._encoder.classes))
        flags = (
            np.asarray(scores) > np.asarray(task.threshold) if decisions is None else decisions == 1
        )
        return TrafficBatch(kinds, flags, names=task.classes or (True,))


class OffScale(StateKind[TrafficState]):
    """The predictions with a score outside [0, 1] that the default threshold has decided."""

    name, needs_labels, takes_later_labels = "off_scale", False, False

    @classmethod
    def is_started_by(cls, predicted: Events) -> bool:
        scores, decisions = predicted.scores, predicted.decisions
        if not isinstance(scores, np.ndarray) or (
            decisions is not None and decisions.min(initial=0) > ABSENT
        ):
            return False
        lowest, highest = (end.reduce(scores, None, initial=0) for end in (np.fmin, np.fmax))
        return bool(is_off_scale(lowest) or is_off_scale(highest))

    def keeper(self, window: Window | None) -> Keeper[TrafficState]:
        return keeper_for(window, TrafficState(), None)

    def selections(self, events: Events) -> Iterator[Bools | None]:
        if events.decisions is None and isinstance(events.scores, np.ndarray):
            yield off_scale(events.scores, self._task.threshold)

    def batch(self, events: Events, counting: Counting) -> TrafficBatch:
        return TrafficBatch(np.zeros(len(events), np.int8))


KINDS: tuple[type[AnyKind], ...] = (
    Outcomes,
    Traffic,
    Pending,
    Examples,
    Scores,
    OffScale,
    BaselineArm,
    CandidateArm,
    Pairs,
    *BURST_KINDS,
)
