"""Seeded worlds with late labels, and a monitor's core that lives through one."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np

import streameval as se
from streameval.evaluators.tasks import Task
from streameval.monitor.arrivals import Arrivals
from streameval.monitor.core import Core
from streameval.monitor.spec import monitor_spec
from streameval.pipeline.events import Events

START, DAY = 1_735_689_600 * 10**6, 86_400 * 10**6  # in microseconds


class World(NamedTuple):
    """Predictions in order of their `days`. Each label comes on its day in `known`, if ever."""

    days: np.ndarray
    scores: np.ndarray
    truths: np.ndarray
    known: np.ndarray
    numbers: dict[str, np.ndarray] | None = None

    @property
    def times(self) -> np.ndarray:
        return START + (self.days * DAY).astype(np.int64)

    def recall(self, start: str, day: float) -> float:
        """Count the labels that have come by a day, of the predictions from a time on."""
        onset = round(datetime.fromisoformat(start).timestamp() * 10**6)
        chosen = (self.times >= onset) & (self.known < day) & self.truths
        weights = (self.numbers or {}).get("weight")
        hits = self.scores[chosen] > 0.5
        return float(np.average(hits, weights=None if weights is None else weights[chosen]))


def day_of(time: str) -> float:
    return (datetime.fromisoformat(time).timestamp() * 10**6 - START) / DAY


def scores_for(rng: np.random.Generator, flagged: np.ndarray) -> np.ndarray:
    return 0.001 + 0.498 * rng.random(len(flagged)) + 0.5 * flagged


def fraud(
    seed: int,
    days: int,
    recall: float,
    later: tuple[int, float] | None = None,
    growth: float = 1,
    frauds: int = 50,
    reviews: tuple[float, float] = (1, 1),
) -> World:
    """Payments, of which only fraud gets a label. Few sound ones are kept, which saves time.

    Four in five flagged frauds are reviewed, and the rest are charged back after 5 to 60 days.
    `reviews` are their longest delays before day 90, and from then. `later` is the day from which
    recall has another value. Traffic is multiplied by `growth` from day 90 to day 120.
    """
    rng = np.random.default_rng(seed)
    rates = 3 * frauds * growth ** np.clip((np.arange(days) - 90) / 30, 0, 1)
    day = np.repeat(np.arange(days), rng.poisson(rates))
    day = np.sort(day + rng.random(size := len(day)))
    truths = rng.random(size) < 1 / 3
    caught = recall if later is None else np.where(day < later[0], recall, later[1])
    flagged = rng.random(size) < np.where(truths, caught, 0.4)
    reviewed = rng.random(size) * np.where(day < 90, *reviews)
    delays = np.where(flagged & (rng.random(size) < 0.8), reviewed, rng.uniform(5, 59.9, size))
    return World(day, scores_for(rng, flagged), truths, np.where(truths, day + delays, np.inf))


def with_sooner_misses(
    seed: int, day: int, soonest: float, latest: float, days: int = 185
) -> World:
    """`fraud` at a recall of 0.8, whose misses have other delays from a day on."""
    world = fraud(seed, days, 0.8)
    sooner = world.days + np.random.default_rng([seed, 1]).uniform(soonest, latest, len(world.days))
    is_moved = (world.days > day) & world.truths & (world.scores < 0.5)
    return world._replace(known=np.where(is_moved, sooner, world.known))


def with_new_fraud(seed: int, day: int, days: int = 185) -> World:
    """`fraud` at a recall of 0.8, and from a day on as much again that is never flagged."""
    world, rng = fraud(seed, days, 0.8), np.random.default_rng([seed, 1])
    is_new = (world.days > day) & ~world.truths & (world.scores < 0.5)
    is_new &= rng.random(len(is_new)) < 5 / 6
    known = np.where(is_new, world.days + rng.uniform(5, 59.9, len(is_new)), world.known)
    return world._replace(truths=world.truths | is_new, known=known)


def positives(rng: np.random.Generator, hits: np.ndarray, days: float, **numbers) -> World:
    """Positives at even steps, each labelled at once."""
    day = np.arange(len(hits)) * days / len(hits)
    return World(day, scores_for(rng, hits), np.ones(len(hits), bool), day, numbers)


def bursts(seed: int, size: int, recall: float, mixing: float) -> World:
    """A card has four payments on average, caught or missed together, about `mixing` rows apart."""
    rng = np.random.default_rng(seed)
    cards = np.repeat(np.arange(size), rng.geometric(1 / 4, size))[:size]
    cards = cards[np.argsort(np.arange(size) + mixing * rng.normal(size=size))]
    hashes = rng.integers(2**32, size=size).astype(float)[cards]
    return positives(rng, (rng.random(size) < recall)[cards], size / 1440, cluster=hashes)


def lived(
    world: World, rule: str, steps: Iterable[float], since: float = 0, **options
) -> Iterable[tuple[float, dict]]:
    """Give a monitor the events up to each of the `steps`, and yield that day and its alert."""
    now, before, times = START + int(since * DAY), since, world.times
    spec, task = monitor_spec(Task(se.BinaryEvaluator()), alert=rule, every="1000d", **options)
    core, ids = Core(spec, task, lambda: now), np.arange(len(times), dtype=complex).view("V16")
    try:
        for day in steps:
            now, arrivals = START + int(day * DAY), Arrivals()
            made, met = (
                np.flatnonzero((each >= before) & (each < day))
                for each in (world.days, world.known)
            )
            numbers = {role: column[made] for role, column in (world.numbers or {}).items()}
            scores = world.scores[made, None]
            arrivals.events["predictions"].append(
                Events(len(made), ids[made], times[made], numbers=numbers, scores=scores)
            )
            dates = START + (world.known[met] * DAY).astype(np.int64)
            labels = world.truths[met, None].astype(np.int8)
            arrivals.events["labels"].append(
                Events(len(met), ids[met], label_times=dates, labels=labels)
            )
            core.take(arrivals, last=True)
            core.settle(now)
            before = day
            yield day, core._alerts.report()[0] | {"changes": core._alerts.history()}
    finally:
        core.close()
