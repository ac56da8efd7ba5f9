"""Seeded streams whose labels come late, and whose truth is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

START, DAY = 1_735_689_600, 86_400  # 2025-01-01
CLASSES = np.array(["fine", "spam", "abuse", "scam"])


class Cases(NamedTuple):
    """Predictions in order of time. Decisions and truths are booleans, or places in `CLASSES`."""

    day: np.ndarray
    decision: np.ndarray
    truth: np.ndarray


class World(NamedTuple):
    """The logs as they are on the last day, and the options that read them."""

    cases: Cases
    predictions: pa.Table
    labels: pa.Table
    options: dict


Delay = Callable[[np.random.Generator, Cases], np.ndarray]
"""Gives the days until each label comes, or infinity for never."""


def payments(rng, days, per_day=200, recall=0.8, later=None):
    """About 50 a day are fraud and 40 are false alarms. `later` is (day, the recall from then)."""
    day = np.sort(rng.random(days * per_day)) * days
    truth = rng.random(len(day)) < 50 / per_day
    caught = recall if later is None else np.where(day < later[0], recall, later[1])
    return Cases(day, rng.random(len(day)) < np.where(truth, caught, 40 / (per_day - 50)), truth)


def posts(rng, days, per_day=200, recall=0.7, later=None):
    """Three in ten break a rule. Most of those that are missed are taken for fine."""
    day = np.sort(rng.random(days * per_day)) * days
    truth = rng.choice(4, len(day), p=[0.7, 0.15, 0.1, 0.05])
    caught = recall if later is None else np.where(day < later[0], recall, later[1])
    is_right = rng.random(len(day)) < np.where(truth == 0, 0.93, caught)
    is_passed = (truth > 0) & (rng.random(len(day)) < 0.7)
    other = (truth + rng.integers(1, 4, len(day))) % 4
    return Cases(day, np.where(is_right, truth, np.where(is_passed, 0, other)), truth)


def charged_back(rng, cases, soonest=5, latest=59.9, reviewed=0.8):
    """Most flags are reviewed in a day. Other positives are reported later, and the rest never."""
    size = len(cases.day)
    is_reviewed = (cases.decision > 0) & (rng.random(size) < reviewed)
    reported = np.where(cases.truth > 0, rng.uniform(soonest, latest, size), np.inf)
    return np.where(is_reviewed, rng.random(size), reported)


def negatives_late(rng, cases):
    """Positives show within days, and a negative is confirmed after a month or more."""
    size = len(cases.day)
    soon = rng.exponential(4, size).clip(0, 59)
    return np.where(cases.truth > 0, soon, rng.uniform(30, 55, size))


def flags_first(rng, cases):
    """Flags are reviewed within two days, and the others within 50."""
    return np.where(cases.decision > 0, 2, 50) * rng.random(len(cases.day))


def even(rng, cases):
    """Every label takes up to 40 days, whatever the outcome."""
    return rng.uniform(0, 40, len(cases.day))


def changing(day: float, before: Delay, after: Delay) -> Delay:
    """The predictions from that day on have other delays."""
    return lambda rng, cases: np.where(cases.day < day, before(rng, cases), after(rng, cases))


def held_up(day: float, until: float, usual: Delay) -> Delay:
    """Between these days no report comes in, while reviews go on."""

    def delay(rng, cases):
        delays = usual(rng, cases)
        is_held = (delays > 1) & (cases.day + delays > day) & (cases.day + delays < until)
        return np.where(is_held, np.minimum(until - cases.day, 59.9), delays)

    return delay


def world(rng, cases: Cases, delay: Delay, *, assumes: bool, **columns) -> World:
    """With a wait of 60 days. If it `assumes`, no label means negative, or fine."""
    known = cases.day + delay(rng, cases)
    order = np.flatnonzero(known <= cases.day[-1])
    order = order[np.argsort(known[order])]
    predictions = {"id": np.arange(len(known)), "time": START + DAY * cases.day, **columns}
    options = {"id": "id", "wait": "60d"}
    if cases.truth.dtype == bool:
        predictions["score"] = 0.01 + 0.48 * rng.random(len(known)) + 0.5 * cases.decision
        given, missing = cases.truth[order].astype("i1"), 0
    else:
        predictions["prediction"], given = CLASSES[cases.decision], CLASSES[cases.truth[order]]
        options |= {"task": "multiclass", "prediction": "prediction"}
        missing = "fine"
    if assumes:
        options["missing"] = missing
    labels = {"id": order, "time": START + DAY * known[order], "label": given}
    return World(cases, pa.table(predictions), pa.table(labels), options)
