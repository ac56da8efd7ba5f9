"""Weighted kappa, for classes in an order: an error costs more the further off it is.

As in scikit-learn, the distance between two classes is that between their places in the order.
"""

import math
import re
from collections.abc import Hashable

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.name_order import Unordered
from streameval.errors import InputError, option, quoted
from streameval.metrics.class_intervals import has_few_samples
from streameval.metrics.jackknife import CellWeights, jackknife_interval, leave_out_each
from streameval.metrics.overall import kappa_of_sums
from streameval.metrics.ranking import UNDEFINED, Bounds

POWERS = {"linear": 1, "quadratic": 2}

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def power_of(weights: object) -> int:
    if not isinstance(weights, str) or weights not in POWERS:
        raise InputError(f"weights must be linear or quadratic, not {quoted(weights)}")
    return POWERS[weights]


def why_unknown(state: MulticlassState) -> str | None:
    if state.unlisted.count:
        return "some predictions are none of the classes, so they have no place in their order"
    if _places(state) is None:
        return f"the classes are not numbers, and {option('classes')} does not give their order"
    return "truth and prediction are all one class"


def weighted_kappa(power: int, state: MulticlassState) -> float:
    if not (places := _places(state)) or not state.right.total + state.wrong.total:
        return math.nan
    errors, total, expected = _Distances(power, state, places).sums.tolist()
    return kappa_of_sums(errors, total, expected) if expected > 0 else math.nan


def weighted_kappa_interval(power: int, state: MulticlassState, z: float) -> Bounds:
    if has_few_samples(state) or math.isnan(value := weighted_kappa(power, state)):
        return UNDEFINED
    found = _Distances(power, state, _places(state) or {})
    # A few errors may have been missed that are one place further off than any that was seen.
    unseen = (
        z * z * found.cells.squares.sum() * np.array([[found.next_cost], [1], [2 * found.sums[2]]])
    )
    with np.errstate(all="ignore"):
        (spread,) = leave_out_each(
            found.cells,
            found.sums,
            lambda block: found.terms[:, block],
            unseen,
            lambda sums: kappa_of_sums(*sums)[None],
        )
    return jackknife_interval(value, spread._replace(fourths=0.0), z, (-1.0, 1.0))


class _Distances:
    """The three sums of kappa, and what a unit of weight in each cell adds to them."""

    def __init__(self, power: int, state: MulticlassState, places: dict[Hashable, int]) -> None:
        rows = sorted((places[t], places[p], c.total, c.squares) for t, p, c in state.cells())
        table = np.array([row for row in rows if row[2]]).T
        (truths, predictions), total = table[:2].astype(np.intp), table[2].sum()
        self.cells = cells = CellWeights(table[2] / total, table[3] / total / total)
        actual, predicted = (
            np.bincount(c, cells.totals, len(places)) for c in (truths, predictions)
        )
        costs = np.abs(np.arange(1.0 - len(places), len(places))) ** power
        # What each class costs on average, as a truth and as a prediction, if the other is random.
        as_truth, as_prediction = (np.convolve(costs, m, "valid") for m in (predicted, actual))
        distances = np.abs(table[0] - table[1])
        errors, self.next_cost = (
            distances**power,
            min(distances.max() + 1, len(places) - 1) ** power,
        )
        chance = as_truth[truths] + as_prediction[predictions] - cells.steps * errors
        self.sums: Floats = np.array([(cells.totals * errors).sum(), 1, (actual * as_truth).sum()])
        self.terms: Floats = np.array([errors, np.ones(len(errors)), chance])


def _places(state: MulticlassState) -> dict[Hashable, int] | None:
    """The order that was given, or else that of numbers. None if there is no order."""
    if state.unlisted.count:
        return None
    if state.declared and not isinstance(state.declared, Unordered):
        return {name: place for place, name in enumerate(state.declared)}
    values = {
        name: _value(name) for name, one in state.classes.items() if state.declared or one.occurs
    }
    if any(map(math.isnan, values.values())) or len(set(values.values())) < len(values):
        return None
    return {name: place for place, name in enumerate(sorted(values, key=values.__getitem__))}


def _value(name: Hashable) -> float:
    """A log's classes may be numbers as text."""
    if isinstance(name, int | float):
        return name
    return float(name) if isinstance(name, str) and _NUMBER.fullmatch(name) else math.nan
