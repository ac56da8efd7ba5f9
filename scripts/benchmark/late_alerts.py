"""Alerts of a monitor's core, with its join, where labels come late, in any order or in bursts.

- Labels that take up to 60 days are those of 50 frauds a day, under `--wait 60d --missing 0`. Four
  in five flagged ones are reviewed within a day, and the rest are charged back after 5 to 60 days.
  Under `recall < 0.7`, recall drops from 0.8 to 0.5, or stays at 0.72. Each row has 100 runs.
  Labels come daily after a drop, and otherwise weekly.
- More labels of misses come in the same world at a recall of 0.8, every other day. Either the
  chargebacks of misses begin to come sooner, or 50 more frauds a day are never flagged.
- Labels in any order take up to a day and come each hour, while recall drops from 0.9 to 0.5 under
  `recall < 0.8`. In 20 runs, `value` is compared each hour with a count from the logs.
- In bursts, a card has four payments on average, which are caught or missed together. False alarms
  are counted in 400,000 outcomes at 0.85. A drop is to 0.5, for 2,880 outcomes.
"""

import logging
import math
from collections.abc import Iterable

import numpy as np

from scripts.benchmark import alert_worlds as worlds
from scripts.benchmark.harness import table, verdict

ASSUMING = {"wait": "60d", "missing": False}


def first_alarm(world: worlds.World, steps: Iterable[float]) -> tuple[float, float]:
    """The day on which it fires, and that of its onset."""
    for day, alert in worlds.lived(world, "recall < 0.7", steps, **ASSUMING):
        if alert["state"] == "firing":
            return day, worlds.day_of(alert["onset"])
    return math.inf, math.inf


def fires(world: worlds.World, rule: str, steps: Iterable[float], **options) -> int:
    *_, (_, alert) = worlds.lived(world, rule, steps, **options)
    return sum(change["state"] == "firing" for change in alert["changes"])


def late_labels(runs: int = 100) -> None:
    steps = [70, 100, 130, *range(142, 200)]
    alarms = [first_alarm(worlds.fraud(seed, 200, 0.8, (130, 0.5)), steps) for seed in range(runs)]
    days, onsets = np.abs(np.array(alarms) - 130).T
    rows = [
        [
            "median days from the drop to the alarm",
            f"{(m := np.median(days)):g}",
            verdict("25", m <= 25),
        ],
        [
            "median error of the onset, in days",
            f"{(m := np.median(onsets)):.1f}",
            verdict("5", m <= 5),
        ],
        ["onsets within five days", f"{np.mean(onsets <= 5):.0%}", ""],
    ]
    healthy = {
        "steady traffic": ("recall < 0.7", {}),
        "traffic that rises fivefold": ("recall < 0.7", {"growth": 5}),
        "traffic that falls fivefold": ("recall < 0.7", {"growth": 0.2}),
        "reviews that take 20 times as long, on precision": (
            "precision < 0.45",
            {"reviews": (1, 20)},
        ),
    }
    for name, (rule, changed) in healthy.items():
        streams = (worlds.fraud(1000 + seed, 180, 0.72, **changed) for seed in range(runs))
        count = sum(fires(world, rule, range(62, 182, 7), **ASSUMING) for world in streams)
        rows.append([f"false alarms with {name}", str(count), verdict("none", not count)])
    table("Labels that take up to 60 days", ["", "streameval", "target"], rows)


def more_misses(runs: int = 50) -> None:
    """From day 125, misses are charged back sooner, or there are more while the hits stay."""
    steps, rows = [70, 100, 125, *range(128, 185, 2)], []
    for soonest, latest in ((1, 8), (2, 15), (5, 20), (2.5, 30)):
        streams = (worlds.with_sooner_misses(seed, 125, soonest, latest) for seed in range(runs))
        count = sum(bool(fires(world, "recall < 0.7", steps, **ASSUMING)) for world in streams)
        name = f"false alarms in {runs} runs, with chargebacks after {soonest} to {latest} days"
        rows.append([name, str(count), verdict("none", not count)])
    days = [first_alarm(worlds.with_new_fraud(seed, 125), steps)[0] - 125 for seed in range(runs)]
    rows.append(
        ["median days to the alarm, as new fraud halves recall", f"{np.median(days):g}", ""]
    )
    table("More labels of misses", ["", "streameval", "target"], rows)


def any_order(runs: int = 20) -> None:
    """Labels take up to a day at random, and come each hour."""
    resolved, error = 0, 0.0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        world = worlds.positives(rng, rng.random(7200) < np.repeat([0.9, 0.5], [4800, 2400]), 3)
        world = world._replace(known=world.days + rng.random(7200))
        for day, alert in worlds.lived(world, "recall < 0.8", np.arange(40, 97) / 24, wait="2d"):
            if alert["state"] == "firing":
                error = max(error, abs(alert["value"] - world.recall(alert["onset"], day)))
        resolved += len(alert["changes"]) != 1
    rows = [
        [
            "runs that did not fire just once and stay so",
            str(resolved),
            verdict("none", not resolved),
        ],
        ["largest error of `value`", f"{error:.9f}", verdict("0", error < 1e-9)],
    ]
    table("Labels in any order", ["", "streameval", "target"], rows)


def in_bursts(size: int = 400_000) -> None:
    rows = []
    for name, mixing, is_named in (
        ("about 10 rows apart", 10, False),
        ("the same, with `--cluster`", 10, True),
        ("about 300 rows apart, with `--cluster`", 300, True),
    ):

        def world_of(seed: int, size: int, recall: float) -> worlds.World:
            world = worlds.bursts(seed, size, recall, mixing)  # noqa: B023
            return world if is_named else world._replace(numbers=None)  # noqa: B023

        days = np.arange(1, size // 8 // 1440 + 2)
        count = sum(
            fires(world_of(seed, size // 8, 0.85), "recall < 0.8", days) for seed in range(8)
        )
        caught = sum(fires(world_of(seed, 2880, 0.5), "recall < 0.8", [1, 2]) for seed in range(20))
        rows.append([name, str(count), verdict("none", not count), f"{caught} of 20"])
    table("Bursts", ["a card's payments", "false alarms", "target", "drops caught"], rows)


def main() -> None:
    logging.getLogger("streameval").setLevel(logging.CRITICAL)
    late_labels()
    more_misses()
    any_order()
    in_bursts()
