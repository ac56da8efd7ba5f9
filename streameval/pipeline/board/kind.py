"""A kind of state that a cell holds. The board drives each without knowing which it is.

1. Every cell has one if the options want it, or from the first predictions that start it.
2. `keeper` makes an empty one, inside the scope's window.
3. `selections` and `batch` prepare its input once, before that is split among scopes and segments.
4. The keeper adds, reverts, merges and is stored.
5. `describe` gives the cell's report its section.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, NamedTuple

from streameval.accumulators.bins import Bools
from streameval.accumulators.state import Batch, StateBatch
from streameval.evaluators.keepers.base import Keeper, S
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import Window
from streameval.pipeline.board.eras import Era
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Events
from streameval.reports.report import Report

AnyKeeper = Keeper[Any]
"""The keeper of any kind of state."""


class Counting(NamedTuple):
    """How some events count: as new predictions, or as earlier ones whose label comes or goes."""

    is_new: bool
    reverts: bool
    era: Era | None  # None for the present one


class StateKind(ABC, Generic[S]):
    name: ClassVar[str]  # under which it is stored
    needs_labels: ClassVar[bool]  # whether it is given labelled events only, once they count
    is_of_waiting: ClassVar[bool] = False  # or only those that do not count yet
    is_signed: ClassVar[bool] = False  # whether its batch says if it reverts, which is quicker
    takes_later_labels: ClassVar[bool] = True  # or new predictions only
    is_detail: ClassVar[bool] = False  # whether periods and series go without its section

    def __init__(self, spec: CountSpec, task: Task, encoder: Encoder) -> None:
        self._spec, self._task, self._encoder = spec, task, encoder

    @classmethod
    def is_wanted(cls, spec: CountSpec) -> bool:
        return False

    @classmethod
    def is_started_by(cls, predicted: Events) -> bool:
        """Whether these predictions call for it. Until some do, no cell pays for it."""
        return False

    @abstractmethod
    def keeper(self, window: Window | None) -> Keeper[S]: ...

    def selections(self, events: Events) -> Iterator[Bools | None]:
        """Yield the rows that it takes of some `alike` events, or None for all; a batch each."""
        yield events.labelled if self.needs_labels else None

    @abstractmethod
    def batch(self, events: Events, counting: Counting) -> StateBatch:
        """Prepare the state's input from one of those selections."""

    def describe(self, report: Report, keeper: Keeper[S]) -> None:
        """Add its section to a cell's report, if the state alone gives one."""


AnyKind = StateKind[Any]


class Outcomes(StateKind[Any]):
    """The task's own state, from which the metrics follow."""

    name, needs_labels = "outcomes", True

    @classmethod
    def is_wanted(cls, spec: CountSpec) -> bool:
        return True

    def keeper(self, window: Window | None) -> AnyKeeper:
        return self._task.keeper(window)

    def batch(self, events: Events, counting: Counting) -> Batch:
        return self._encoder.batch(events, self._task)
