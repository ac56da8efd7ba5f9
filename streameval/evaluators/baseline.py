"""An evaluator of other cases, which a run and each of its segments is compared with."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Self

from streameval.errors import InputError, listed, quoted
from streameval.evaluators.base import Evaluator
from streameval.evaluators.segment_keys import SegmentIndex
from streameval.evaluators.segmented import TASKS, Segmented, with_segments
from streameval.evaluators.tasks import AnyEvaluator, Task
from streameval.metrics.differences.contrast import TaskState

Segment = Mapping[str, Hashable]

_PLAIN = {"true": True, "1": True, "false": False, "0": False, "-1": False}


def overall_of(given: object, role: str) -> AnyEvaluator:
    overall = given.overall if isinstance(given, Segmented) else given
    if not (isinstance(overall, Evaluator) and overall.task in TASKS):
        raise InputError(f"{role} must be an evaluator of one model, not {quoted(given)}")
    return overall


def check_alike(baseline: Task, candidate: Task) -> None:
    if baseline.name != candidate.name:
        raise InputError(f"cannot compare a {candidate.name} task with a {baseline.name} baseline")
    own, theirs = (task.settings.get("positive") for task in (baseline, candidate))
    is_told = None not in (own, theirs)
    own, theirs = (True if each is None else each for each in (own, theirs))
    # Where one has plain labels, its true may be any class of the other's except false.
    spelled = {_PLAIN.get(text := str(each).casefold(), text) for each in (own, theirs)}
    if len(spelled) > 1 and (is_told or False in spelled):
        raise InputError(
            f"cannot compare: the baseline's positive class is {quoted(own)}, "
            f"and the candidate's is {quoted(theirs)}"
        )


class Baseline:
    """A copy of what the evaluator holds now.

    Attributes
    ----------
    remarks
        What a report should say of it.
    """

    def __init__(self, given: object, source: str | None, remarks: Sequence[str] = ()) -> None:
        self.task = Task(overall_of(given, "it"))
        assert isinstance(given, Evaluator | Segmented)
        self._evaluator = evaluator = given.copy()
        self.source, self.remarks = source, list(remarks)
        self.whole: TaskState = overall_of(evaluator, "it")._keeper.current()
        self.by: Sequence[str] = getattr(evaluator, "by", ())
        parts = evaluator.items() if isinstance(evaluator, Segmented) else ()
        self._segments = [(segment, part._keeper.current()) for segment, part in parts]
        self._pools: dict[Sequence[str], dict[tuple[str, ...], TaskState]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._evaluator, self.source, self.remarks)

    def to_bytes(self) -> bytes:
        return self._evaluator._to_bytes()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    def of_segment(self, segment: Segment) -> TaskState | None:
        """None if it is not kept by those columns. Values are compared as text."""
        if not set(columns := tuple(segment)) <= set(self.by):
            return None
        if columns not in self._pools:
            groups: dict[tuple[str, ...], list[TaskState]] = {}
            for own, state in self._segments:
                groups.setdefault(tuple(str(own[name]) for name in columns), []).append(state)
            self._pools[columns] = {key: self._pooled(states) for key, states in groups.items()}
        return self._pools[columns].get(tuple(map(str, segment.values()))) or self._pooled([])

    def only(self, columns: Sequence[str], covers: Callable[[Segment], bool]) -> Self:
        """Just the segments that meet conditions on these columns, if it is kept by them."""
        part, remarks = self._evaluator, list(self.remarks)

        def chosen(index: SegmentIndex, has_overflow: bool) -> set[int]:
            if has_overflow:
                remarks.append("The baseline's overflow is left out, as its segments are unknown.")
            segments = (dict(zip(index.by, key, strict=True)) for key in index.keys)
            return {number for number, segment in enumerate(segments) if covers(segment)}

        if not (isinstance(part, Segmented) and set(columns) <= set(self.by)):
            remarks.append(
                f"The baseline is not kept by {listed(columns)}, so all of it is compared."
            )
        elif self.task.keeper(window := part.overall.window).depends_on_order:
            remarks.append(
                f"The baseline's {window} cannot pool segments, so all of it is compared."
            )
        else:
            part = with_segments(part, chosen)
        return type(self)(part, self.source, remarks)

    def _pooled(self, states: Sequence[TaskState]) -> TaskState:
        if len(states) == 1:
            return states[0]
        keeper = self.task.keeper(None)
        for state in states:
            keeper.state.absorb(state, state.unit)
        pool: TaskState = keeper.state
        return pool
