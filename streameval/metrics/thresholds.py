"""Choosing a threshold: the best of a count metric or the least cost, under constraints."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Bools
from streameval.accumulators.checks import check_number
from streameval.errors import InputError, quoted
from streameval.metrics import counts
from streameval.metrics.curves import at_each_cut
from streameval.metrics.names import binary_metric
from streameval.metrics.operating import slack_at
from streameval.metrics.ranking import Ranking
from streameval.metrics.table import LOWER, METRICS, NEITHER, CountMetric

FLAG_RATE = CountMetric("flag_rate", counts.flag_rate, NEITHER)
"""Of the labelled samples. It is no row of the table, as a report's covers all predictions."""

_ROUNDING = 1e-12


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold, the `value` of the metric that it was chosen for, and what it gives."""

    threshold: float
    metric: str
    value: float
    precision: float
    recall: float
    fpr: float
    tp: float
    fp: float
    fn: float
    tn: float


@dataclass(frozen=True)
class Constraint:
    """`comparison` is one of >=, >, <= and <, and `text` is how the user wrote it all."""

    metric: CountMetric
    comparison: str
    limit: float
    text: str

    def narrowed(self, allowed: Bools, ranking: Ranking, earlier: Sequence["Constraint"]) -> Bools:
        """A cut stays only if it meets the limit for certain, whatever the sketch hides."""
        sign = 1 if ">" in self.comparison else -1
        with np.errstate(invalid="ignore"):
            worst = np.min([sign * self.metric.function(*counts) for counts in ranking.extremes], 0)
        values = np.where(allowed, worst, math.nan)
        limit, slack = sign * self.limit, slack_at(self.limit)
        meets: Bools = values >= limit - slack if "=" in self.comparison else values > limit + slack
        if meets.any():
            return meets
        given = f" together with {' and '.join(c.text for c in earlier)}" if earlier else ""
        if np.isnan(values).all():
            reach = f"{self.metric.name} is undefined"
        else:
            reach = f"the nearest {self.metric.name} is {sign * np.nanmax(values):.6g}"
        raise InputError(f"no threshold meets {self.text}{given}; {reach}")


def objective(name: str | None, beta: object, fp_cost: object, fn_cost: object) -> CountMetric:
    """What to optimise: the expected cost if costs are given, else F1 unless told."""
    if name == "cost" or fp_cost is not None or fn_cost is not None:
        if name not in (None, "cost") or fp_cost is None or fn_cost is None or beta is not None:
            raise InputError("the least cost takes both fp_cost= and fn_cost=, and no other metric")
        alarm, miss = _check_cost(fp_cost, "fp_cost"), _check_cost(fn_cost, "fn_cost")
        return CountMetric(
            "cost", lambda tp, fp, fn, tn: (alarm * fp + miss * fn) / (tp + fp + fn + tn), LOWER
        )
    metric = binary_metric("f1" if name is None else name, beta)
    if not isinstance(metric, CountMetric) or not metric.direction:
        raise InputError(f"{name} is the same at every threshold; choose a count metric such as f1")
    return metric


def best_threshold(
    state: BinaryState, metric: CountMetric, limits: Sequence[Constraint]
) -> OperatingPoint:
    """Among equally good thresholds, the one with the most recall less FPR, then the highest."""
    ranking = Ranking(state.sketch)
    if not len(ranking.bins):
        raise InputError("there are no scores to choose a threshold from")
    values = at_each_cut(ranking, metric.function)
    allowed = ~np.isnan(values)
    if not allowed.any():
        raise InputError(f"{metric.name} is undefined at every threshold: there is one class only")
    for place, limit in enumerate(limits):
        allowed = limit.narrowed(allowed, ranking, limits[:place])
    merit = np.where(allowed, metric.direction * values, -np.inf)
    best = merit >= merit.max() - _ROUNDING * abs(merit.max())
    balance = at_each_cut(ranking, counts.balanced_accuracy)
    cut = int(np.where(best, balance, -np.inf).argmax())
    tp, fp, fn, tn = (float(sums[cut]) for sums in (ranking.tp, ranking.fp, ranking.fn, ranking.tn))
    return OperatingPoint(
        float(ranking.thresholds[cut]),
        metric.name,
        float(values[cut]),
        *(rate(tp, fp, fn, tn) for rate in (counts.precision, counts.recall, counts.fpr)),
        *(weight * state.unit for weight in (tp, fp, fn, tn)),
    )


def _check_cost(value: object, role: str) -> float:
    cost = check_number(value, role)
    if not 0 <= cost <= 1e100:
        raise InputError(f"{role} must be a finite number of 0 or more, not {quoted(value)}")
    return cost


def constraints_of(keywords: Mapping[str, object]) -> list[Constraint]:
    """From keywords such as `min_recall`."""
    constraints = []
    for key, given in keywords.items():
        if given is None:
            continue
        side, _, name = key.partition("_")
        metric = FLAG_RATE if name == FLAG_RATE.name else METRICS.get(name)
        if side not in ("min", "max") or not isinstance(metric, CountMetric):
            raise InputError(
                f"{quoted(key)} is no constraint; put min_ or max_ before a count metric, "
                "as in min_recall or max_fpr"
            )
        limit, comparison = check_number(given, key), ">=" if side == "min" else "<="
        constraints.append(Constraint(metric, comparison, limit, f"{key}={limit:g}"))
    return constraints
