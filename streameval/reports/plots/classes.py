"""The binary states within a state."""

from collections.abc import Hashable, Sequence

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.name_order import in_reading_order
from streameval.reports.source import AnyState

ByModel = dict[Hashable, BinaryState]
"""The states of models that one chart compares, by name."""


def by_model(sides: Sequence[BinaryState]) -> ByModel:
    return dict(zip(("Baseline", "Candidate"), sides, strict=True))


def largest_classes(
    state: AnyState | ByModel, limit: int
) -> tuple[dict[Hashable, BinaryState], str]:
    """The classes of most support, in report order, and a note if any are left out.

    A binary state is its own one class, under None.
    """
    if isinstance(state, dict):
        return state, ""
    if isinstance(state, BinaryState):
        return {None: state}, ""
    views = {name: state.against_rest(name) for name in in_reading_order(state.names())}
    if len(views) <= limit:
        return views, ""
    kept = set(sorted(views, key=lambda name: -support(views[name]))[:limit])
    note = f"The {limit} largest of {len(views):,} classes."
    return {name: view for name, view in views.items() if name in kept}, note


def support(state: BinaryState) -> float:
    tp, _, fn, _ = state.counts()
    return tp + fn


def own_threshold(state: BinaryState) -> float | None:
    """None where decisions came from elsewhere: from `y_pred`, or from the highest score."""
    return state.threshold if state.counts_are_at(state.threshold) else None
