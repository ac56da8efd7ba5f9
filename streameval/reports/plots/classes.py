"""The binary states within a state."""

import re
from collections.abc import Hashable, Sequence

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.name_order import in_name_order
from streameval.reports.source import AnyState

_NUMBER = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)")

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
    views = {name: state.against_rest(name) for name in _in_order(state.names())}
    if len(views) <= limit:
        return views, ""
    kept = set(sorted(views, key=lambda name: -support(views[name]))[:limit])
    note = f"The {limit} largest of {len(views):,} classes."
    return {name: view for name, view in views.items() if name in kept}, note


def _in_order(names: Sequence[Hashable]) -> Sequence[Hashable]:
    """Unless an order was declared, sort numbers within names by their value.

    >>> _in_order(["1", "10", "2"]), _in_order(["b10", "b9"]), _in_order(["2", "10", "1"])
    (['1', '2', '10'], ['b9', 'b10'], ['2', '10', '1'])
    """
    if not all(isinstance(name, str) for name in names) or list(names) != in_name_order(names):
        return names
    return sorted(names, key=_natural_rank)


def _natural_rank(name: Hashable) -> list[str | float]:
    parts = _NUMBER.split(str(name))
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def support(state: BinaryState) -> float:
    tp, _, fn, _ = state.counts()
    return tp + fn


def own_threshold(state: BinaryState) -> float | None:
    """None where decisions came from elsewhere: from `y_pred`, or from the highest score."""
    return state.threshold if state.counts_are_at(state.threshold) else None
