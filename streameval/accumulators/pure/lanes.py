"""The *lane* of an evaluator: how the compiled engine adds an ordinary sample by itself.

A parser says which input is ordinary for a task, and a `FastPath` says where a window puts it. All
else takes the checked route, so every refusal exists once. The pure engine opens no lane.
"""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streameval.accumulators.state import Sample, State

FIRST_TICK, LAST_TICK = -(1 << 62), 1 << 62


@dataclass(slots=True)
class SharedInt:
    """A number that a keeper and its lanes both change."""

    value: int = 0


class BinaryParser(NamedTuple):
    threshold: float
    positive: Hashable
    truths: Mapping[Hashable, bool]  # values of y_true that passed the checks, and what they mean
    decisions: Mapping[Hashable, bool]  # those of y_pred


class PairParser(NamedTuple):
    baseline: BinaryParser
    candidate: BinaryParser


class ClassParser(NamedTuple):
    """It takes the samples that leave the evaluator's `ClassConstraints` as they are."""

    names: Sequence[Hashable]  # in the order in which they win ties
    labels: Collection[Hashable]  # those that y_true and y_pred may be
    is_declared: bool
    softmax: bool
    fewest_named: float
    outside: bool


class LabelSetParser(NamedTuple):
    thresholds: Mapping[Hashable, float]
    given_truths: Collection[object]  # which of 0 and -1 has passed the checks in y_true
    given_decisions: Collection[object]


Parser = BinaryParser | PairParser | ClassParser | LabelSetParser


Stand = tuple[State | None, State | None, int, int, int]
"""A sliding window's total if it is kept up, and its newest pane if that has samples. Then the
times at which the window starts, at which that pane starts, and at which the window next moves."""


class Panes(NamedTuple):
    """A sample also goes to the pane of its time."""

    states: Mapping[int, State]
    stride: int  # microseconds, which hold so many `parts`
    parts: int
    stand: Stand
    turn_to: Callable[[int], Stand]  # makes the pane for a sample that is not late


class Recent(NamedTuple):
    """A sample is kept, and the one that it pushes away leaves the state."""

    samples: deque[Sample]
    unasked: SharedInt  # how many have left since the last query


class Fading(NamedTuple):
    """A sample's weight grows with its tick, which must be within the horizon of the latest."""

    tick: SharedInt
    within_horizon: SharedInt
    era_start: int
    half_life: float
    horizon: int


class FastPath(NamedTuple):
    """How the samples from one tick to another can be added without their keeper."""

    state: State | None  # the one that queries read, if it is being kept up
    needs_time: bool = False
    earliest: int = FIRST_TICK
    latest: int = LAST_TICK
    panes: Panes | None = None
    recent: Recent | None = None
    fading: Fading | None = None


class Lane(NamedTuple):
    parser: Parser
    path: FastPath
    earliest: int  # the times that are no strays
    latest: int

    def vouch(self) -> None:
        """Say that no caution holds, nor will until the state gains or loses a cell or a class."""

    def add(self, sample: Sample, time: int | None) -> bool:
        """Add a checked sample under the evaluator's lock, or say that its keeper has to."""
        return False
