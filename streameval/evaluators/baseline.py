"""An evaluator of other cases, which a run and each of its segments is compared with."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Self

from streameval.errors import InputError, listed, quoted
from streameval.evaluators import savefile
from streameval.evaluators.base import Evaluator
from streameval.evaluators.filters import Filter
from streameval.evaluators.segmented import TASKS, Segmented, segments_of, with_segments
from streameval.evaluators.segments import Segments
from streameval.evaluators.tasks import AnyEvaluator, Task
from streameval.metrics.differences.contrast import TaskState
from streameval.reports.cautions import of_baseline, unless_trusted

_PLAIN = {"true": True, "1": True, "false": False, "0": False, "-1": False}
_UNLIKE = "so all of it is compared."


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
    cautions
        Those that it brings on a comparison.
    effects
        The design effects of all its samples, which bear on a comparison too.
    """

    def __init__(self, given: object, source: str | None, remarks: Sequence[str] = ()) -> None:
        self.task = Task(overall := overall_of(given, "it"))
        assert isinstance(given, Evaluator | Segmented)
        self._evaluator = evaluator = given.copy()
        self.source, self.remarks = source, list(remarks)
        self.cautions = of_baseline(overall._cautions())
        if any(remark.endswith(_UNLIKE) for remark in remarks):
            self.cautions["baseline"] = (
                f"the baseline covers other rows than were asked for{unless_trusted('baseline')}"
            )
        self.effects, self.window = overall._effects, overall.window
        self.whole: TaskState = overall_of(evaluator, "it")._keeper.current()
        parts = segments_of(evaluator).items() if isinstance(evaluator, Segmented) else ()
        states = ((key, part._keeper.current()) for key, part in parts if key is not None)
        by = getattr(evaluator, "by", ())
        self.segments = Segments.of(by, partial(_pool, self.task), states)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._evaluator, self.source, self.remarks)

    def to_bytes(self) -> bytes:
        return self._evaluator._to_bytes()

    @property
    def fingerprint(self) -> str:
        """Release 0.1.0 stored a default threshold as 0.5, which must not pass for a change."""
        text, bins = savefile.taken_apart(self._evaluator._dump())
        return hashlib.sha256(text.replace(b"null", b"0.5") + bins.tobytes()).hexdigest()[:12]

    def only(self, where: Filter) -> Self:
        """Keep just the segments that meet the conditions, if it is kept by their columns."""
        part, remarks = self._evaluator, list(self.remarks)
        if not (isinstance(part, Segmented) and self.segments.has_columns(where.columns)):
            remarks.append(f"The baseline is not kept by {listed(where.columns)}, {_UNLIKE}")
        elif self.task.keeper(window := part.overall.window).depends_on_order:
            remarks.append(f"The baseline's {window} cannot pool segments, {_UNLIKE}")
        else:
            if part.overflow is not None:
                remarks.append("The baseline's overflow is left out, as its segments are unknown.")
            part = with_segments(segments_of(part).where(where))
        return type(self)(part, self.source, remarks)


def _pool(task: Task, states: Sequence[TaskState]) -> TaskState:
    keeper = task.keeper(None)
    for state in states:
        keeper.state.absorb(state, state.unit)
    pool: TaskState = keeper.state
    return pool
