"""The kinds of state by which a cell tells whether its outcomes depend on each other."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.clusters import ClusterBatch, ClusterState
from streameval.accumulators.runs import LEFT_OUT, RunBatch, RunState
from streameval.accumulators.state import StateBatch
from streameval.evaluators.keepers import keeper_for
from streameval.evaluators.keepers.bursts import PartialPanes, RunPanes
from streameval.evaluators.windows import Sliding, Window
from streameval.pipeline.board.kind import AnyKeeper, AnyKind, Counting
from streameval.pipeline.events import ABSENT, Events

_RIGHT, _WRONG = 3, 2  # among classes, a true positive and a false negative


class Runs(AnyKind):
    """The outcomes by the times of their predictions."""

    name, needs_labels = "runs", True
    state_type: type[RunState | ClusterState] = RunState

    @classmethod
    def is_started_by(cls, predicted: Events) -> bool:
        return predicted.times is not None

    def keeper(self, window: Window | None) -> AnyKeeper:
        if isinstance(window, Sliding):
            return self._panes(window)
        return keeper_for(window, self.state_type(), None)

    def selections(self, events: Events) -> Iterator[Bools | None]:
        if self.is_started_by(events):
            yield events.labelled

    def batch(self, events: Events, counting: Counting) -> StateBatch:
        assert events.times is not None
        return RunBatch.of(events.times, self._weighty_cells(events))

    def _panes(self, window: Sliding) -> AnyKeeper:
        return RunPanes(window)

    def _weighty_cells(self, events: Events) -> Ints:
        cells = self._cells(events)
        return cells if events.weights is None else np.where(events.weights > 0, cells, LEFT_OUT)

    def _cells(self, events: Events) -> Ints:
        assert events.labels is not None
        if (decisions := events.decisions) is None:
            flags = np.asarray(events.scores) > np.asarray(self._task.threshold)
            decisions = flags.view(np.int8)
        if self._task.name == "binary":
            return np.asarray(2 * events.labels[:, 0] + decisions[:, 0])
        return np.where((events.labels == decisions).all(1), _RIGHT, _WRONG)


class Clusters(Runs):
    """The outcomes by their clusters."""

    name, state_type = "clusters", ClusterState

    @classmethod
    def is_started_by(cls, predicted: Events) -> bool:
        return "cluster" in predicted.numbers

    def selections(self, events: Events) -> Iterator[Bools | None]:
        yield events.labelled  # whether a batch has the column must make no difference

    def batch(self, events: Events, counting: Counting) -> StateBatch:
        clusters = events.numbers.get("cluster", np.full(len(events), np.nan))
        return ClusterBatch.of(clusters, self._weighty_cells(events), events.weights)

    def _panes(self, window: Sliding) -> AnyKeeper:
        return PartialPanes(ClusterState(), None, window)


class DisputedRuns(Runs):
    """The challenger's outcomes where the first model has another, by time."""

    name = "disputed_runs"

    @classmethod
    def is_started_by(cls, predicted: Events) -> bool:
        return predicted.has_challenger and super().is_started_by(predicted)

    def _cells(self, events: Events) -> Ints:
        cells = np.full(len(events), LEFT_OUT)
        if (model := events.challenger) is None:
            return cells
        decisions = np.full((len(events), 1), ABSENT)
        if model.scores is not None and (scored := ~sparse.are_unscored(model.scores)).any():
            decisions[scored] = self._decisions(replace(model, decisions=None).where(scored))
        if model.decisions is not None:
            decisions = np.where(model.decisions == ABSENT, decisions, model.decisions)
        own, theirs = super()._cells(events), super()._cells(replace(events, decisions=decisions))
        return np.where((decisions[:, 0] != ABSENT) & (own != theirs), theirs, cells)

    def _decisions(self, scored: Events) -> Ints | Bools:
        if self._task.name == "multiclass":
            return np.asarray(self._encoder.decided(scored, self._task).decisions)
        return np.asarray(scored.scores) > np.asarray(self._spec.challengers_threshold(self._task))


class DisputedClusters(DisputedRuns, Clusters):
    """The same by cluster."""

    name = "disputed_clusters"


BURST_KINDS = (Runs, Clusters, DisputedRuns, DisputedClusters)
