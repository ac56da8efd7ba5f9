"""The kinds of state that a cell holds. The board drives each without knowing which it is.

1. `keeper` makes an empty one, inside the scope's window.
2. `batch` prepares its input once, before that is split among scopes and segments.
3. The keeper adds, reverts, merges and is stored.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools
from streameval.accumulators.examples import ExampleState
from streameval.accumulators.state import Batch
from streameval.accumulators.traffic import LATER_LABEL, TrafficState
from streameval.evaluators.keepers import Keeper, keeper_for
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import Window
from streameval.metrics.outcomes import Samples
from streameval.pipeline.board.eras import Era
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Events
from streameval.pipeline.mistakes import mistakes_in

AnyKeeper = Keeper[Any]
"""The keeper of any kind of state."""


class Counting(NamedTuple):
    """How some events count: as new predictions, or as earlier ones whose label comes or goes."""

    is_new: bool
    reverts: bool
    era: Era | None  # None for the present one


class StateKind(ABC):
    name: ClassVar[str]  # under which it is stored
    needs_labels: ClassVar[bool]  # whether it is given labelled events only
    takes_later_labels: ClassVar[bool] = True  # or new predictions only

    def __init__(self, task: Task, encoder: Encoder) -> None:
        self._task, self._encoder = task, encoder

    @abstractmethod
    def keeper(self, window: Window | None) -> AnyKeeper: ...

    def selections(self, events: Events) -> Iterator[Bools | None]:
        """The rows that it takes of some `alike` events, or None for all; a batch for each."""
        yield events.labelled if self.needs_labels else None

    @abstractmethod
    def batch(self, events: Events, counting: Counting) -> Batch:
        """Prepare the state's input from events that are `alike`."""


class Outcomes(StateKind):
    """The task's own state, from which the metrics follow."""

    name, needs_labels = "outcomes", True

    def keeper(self, window: Window | None) -> AnyKeeper:
        return self._task.keeper(window)

    def batch(self, events: Events, counting: Counting) -> Batch:
        return self._encoder.batch(events, self._task)


class Examples(StateKind):
    """The `size` worst mistakes of each kind."""

    name, needs_labels = "examples", True

    def __init__(self, task: Task, encoder: Encoder, size: int) -> None:
        super().__init__(task, encoder)
        self._size = size

    def keeper(self, window: Window | None) -> AnyKeeper:
        return keeper_for(window, ExampleState(self._size), None)

    def batch(self, events: Events, counting: Counting) -> Batch:
        return mistakes_in(events, self._task, self._encoder)


class Scores(Outcomes):
    """Every prediction's scores, with its decision in place of a label. A reference reads them."""

    name, needs_labels, takes_later_labels = "scores", False, False

    def batch(self, events: Events, counting: Counting) -> Batch:
        batch = self._encoder.batch(events, self._task)
        decisions = Samples(batch, self._task.threshold).decisions
        return replace(batch, truths=decisions, decisions=decisions)


class Traffic(StateKind):
    """Every prediction, by its decision."""

    name, needs_labels = "traffic", False

    def keeper(self, window: Window | None) -> AnyKeeper:
        return keeper_for(window, TrafficState(), None)

    def batch(self, events: Events, counting: Counting) -> Batch:
        kinds = (
            events.labelled.view(np.int8) if counting.is_new else np.full(len(events), LATER_LABEL)
        )
        task, scores, decisions = self._task, events.scores, events.decisions
        era = counting.era
        if (scores is None and decisions is None) or (era and not era.has_decisions):
            return Batch(kinds, None, None, None)
        if decisions is not None and task.name == "multiclass":
            return Batch(kinds, None, decisions[:, 0], None, tuple(self._encoder.classes))
        flags = (
            np.asarray(scores) > np.asarray(task.threshold) if decisions is None else decisions == 1
        )
        return Batch(kinds, None, flags, None, task.classes or (True,))
