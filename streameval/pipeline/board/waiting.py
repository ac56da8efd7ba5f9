"""The kind of state that holds predictions while their label may still be assumed."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from streameval.accumulators.engine import Tally
from streameval.accumulators.multiclass import OTHER
from streameval.accumulators.name_order import in_name_order
from streameval.accumulators.pending import DecidedAs, PendingBatch, PendingState
from streameval.evaluators.keepers import Keeper, keeper_for
from streameval.evaluators.tasks import Task
from streameval.evaluators.windows import Window
from streameval.pipeline.board.kind import Counting, StateKind
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import ABSENT, ClassCodes, Events
from streameval.reports.building import confusion_cells
from streameval.reports.report import Report
from streameval.reports.sections.pending import PendingSection
from streameval.reports.tables import Data

BINARY_SIDES = (False, True)


def sides_of(task: Task, encoder: Encoder) -> Sequence[Hashable]:
    """Return what the codes of decisions and labels stand for."""
    if task.name == "multiclass":
        return tuple(encoder.classes)
    return BINARY_SIDES


def outcome_codes(events: Events, task: Task) -> tuple[ClassCodes, ClassCodes]:
    """Return the decisions and the labels of events that are `alike` and decided."""
    decisions, labels = events.decisions, events.labels
    if decisions is None and events.scores is not None:
        decisions = (np.asarray(events.scores) > np.asarray(task.threshold)).view(np.int8)
    elif decisions is None:
        decisions = np.zeros((len(events), 1) if labels is None else labels.shape, np.int8)
    return decisions, np.full(decisions.shape, ABSENT, np.int8) if labels is None else labels


class Pending(StateKind[PendingState]):
    """The predictions whose wait is not over, which the kinds that need labels leave out."""

    name, needs_labels, is_of_waiting, is_signed = "pending", False, True, True

    @classmethod
    def is_wanted(cls, spec: CountSpec) -> bool:
        return spec.missing is not None and spec.wait is not None

    def keeper(self, window: Window | None) -> Keeper[PendingState]:
        """A window of rows has the last that count, and all that wait come after those."""
        keeper = keeper_for(window, PendingState(), None)
        return keeper_for(None, PendingState(), None) if keeper.depends_on_order else keeper

    def batch(self, events: Events, counting: Counting) -> PendingBatch:
        sign = -1 if counting.reverts else 1
        names, step = sides_of(self._task, self._encoder), (sign * counting.is_new, sign)
        return PendingBatch(*outcome_codes(events, self._task), events.weights, names, step)

    def describe(self, report: Report, keeper: Keeper[PendingState]) -> None:
        state = keeper.current()
        if self._task.name == "multiclass":
            confusion = _matrix(state.labelled, state.unit, self._task.classes)
        else:
            cells = ((True, True), (True, False), (False, True), (False, False))
            totals = (state.labelled.get(cell, Tally()).total for cell in cells)
            confusion = confusion_cells(totals, state.unit)
        report.pending = PendingSection(state.n, confusion)


def _matrix(labelled: Mapping[DecidedAs, Tally], unit: float, declared: Sequence[Hashable]) -> Data:
    """With true classes in rows, as the report's own is."""
    names = list(declared or in_name_order({name for outcome in labelled for name in outcome}))
    places = {name: place for place, name in enumerate(names)}
    if any(decision not in places for decision, _ in labelled):
        names.append(OTHER)
    matrix = np.zeros((len(names), len(names)))
    for (decision, label), tally in labelled.items():
        matrix[places[label], places.get(decision, -1)] += tally.total * unit
    is_whole = (matrix % 1 == 0).all() and matrix.max(initial=0) < 2**62
    return {"classes": names, "matrix": (matrix.astype(int) if is_whole else matrix).tolist()}
