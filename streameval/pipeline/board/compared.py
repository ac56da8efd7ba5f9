"""The kinds of state by which a cell compares two models."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.bins import Bools
from streameval.accumulators.paired import PairedState, PairedSums, SumsBatch, class_pairs, paired
from streameval.accumulators.state import Batch
from streameval.evaluators.keepers import keeper_for
from streameval.evaluators.windows import Window
from streameval.metrics.outcomes import Samples
from streameval.pipeline.board.kind import AnyKeeper, AnyKind, Counting, Outcomes
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.events import ABSENT, BASELINE_ARM, CANDIDATE_ARM, Events


class Pairs(AnyKind):
    """The labelled cases that have a challenger too."""

    name, needs_labels = "pairs", True

    @classmethod
    def is_wanted(cls, spec: CountSpec) -> bool:
        return spec.has_challenger

    @classmethod
    def is_started_by(cls, predicted: Events) -> bool:
        return predicted.has_challenger

    @cached_property
    def _thresholds(self) -> tuple[float | list[float] | None, float | None]:
        return self._task.threshold, self._spec.challengers_threshold(self._task)

    def keeper(self, window: Window | None) -> AnyKeeper:
        own, theirs = self._thresholds
        if not (isinstance(own, float) and isinstance(theirs, float)):
            return keeper_for(window, PairedSums(), None)
        max_bins = self._task.max_bins
        return keeper_for(window, PairedState((own, theirs), max_bins), max_bins)

    def selections(self, events: Events) -> Iterator[Bools | None]:
        if events.challenger is None:
            return
        scores, decisions = events.challenger.scores, events.challenger.decisions
        none = np.zeros(len(events), np.bool_)
        scored = none if scores is None else events.labelled & ~sparse.are_unscored(scores)
        decided = none if decisions is None else events.labelled & (decisions[:, 0] != ABSENT)
        yield from (scored & decided, scored & ~decided, decided & ~scored)

    def batch(self, events: Events, counting: Counting) -> Batch | SumsBatch:
        assert events.challenger is not None
        (challenged,) = replace(
            events.challenger, labels=events.labels, numbers=events.numbers
        ).alike()
        own, theirs = (self._encoder.batch(each, self._task) for each in (events, challenged))
        if self._task.name == "multiclass":
            return class_pairs(own, theirs)
        return paired(*map(_decided, (own, theirs), self._thresholds))


class BaselineArm(Outcomes):
    """The outcomes of the rows that `baseline` names."""

    name, arm = "baseline_arm", BASELINE_ARM

    @classmethod
    def is_wanted(cls, spec: CountSpec) -> bool:
        return bool(spec.arm)

    def selections(self, events: Events) -> Iterator[Bools | None]:
        if events.arms is not None:
            yield events.labelled & (events.arms == self.arm)

    def batch(self, events: Events, counting: Counting) -> Batch:
        return _decided(super().batch(events, counting), self._task.threshold)


class CandidateArm(BaselineArm):
    """Those of the other rows."""

    name, arm = "candidate_arm", CANDIDATE_ARM


def _decided(batch: Batch, threshold: float | list[float] | None) -> Batch:
    """A state that is given every decision is untouched by a later change of threshold."""
    return replace(batch, decisions=Samples(batch, threshold).decisions)
