"""Outcomes that come in bursts: how often intervals hold, by seeded simulation of whole replays.

A card makes four payments on average, which share their label and are flagged or not together.
Half the cards are fraud, of which 85% are caught, and 10% of the others are flagged. Payments come
at random, about one a minute, and those of a card are about ten rows apart, or anywhere in the log.
A cell has the share of runs in which recall's 95% interval held the truth, and then the share for
an interval that takes the outcomes as independent.

The other worlds have no bursts. There a run counts as widened if any interval of its report is.

The challenger is as good as the first model, and decides a fifth of the cards afresh. It is a false
winner or loser if the verdict on recall is not "undecided".
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

import streameval as se
from scripts.benchmark.harness import table, verdict

RUNS, START, DAY = 200, 1_767_225_600, 86_400
RECALL, FPR = 0.85, 0.1

Log = dict[str, np.ndarray]


def payments(
    seed: int,
    n: int,
    per_card: float = 1,
    apart: float = 10,
    recall: Callable[[np.ndarray], Any] = lambda share: RECALL,
) -> Log:
    """`recall` is given how far through the log each card is, from 0 to 1."""
    rng = np.random.default_rng(seed)
    card = np.repeat(np.arange(n), rng.geometric(1 / per_card, n))[:n]
    card = card[np.argsort(np.arange(n) + apart * rng.normal(size=n))]
    fraud = rng.random(n) < 0.5
    chance = np.where(fraud, recall(np.arange(n) * per_card / n), FPR)
    own = rng.random(n) < chance
    theirs = np.where(rng.random(n) < 0.2, rng.random(n) < chance, own)
    return {
        "time": START + rng.exponential(60, n).cumsum(),
        "card": card,
        "label": fraud[card],
        "score": (own[card] + rng.uniform(0.01, 0.99, n)) / 2,
        "other": (theirs[card] + rng.uniform(0.01, 0.99, n)) / 2,
        "amount": rng.lognormal(0, 1.5, n)[card],
    }


def sorted_by(log: Log, column: str) -> Log:
    order = np.argsort(log[column], kind="stable")
    return {name: values[order] for name, values in log.items()}


def report_of(log: Log, **options: Any) -> dict[str, Any]:
    return se.replay_log(pa.table(log), **options).report().to_dict()


def coverage(n: int, apart: float, runs: int, **options: Any) -> list[str]:
    held, effects = np.zeros(2), []
    for seed in range(runs):
        log = payments(seed, n, 4, apart)
        report = report_of(log, **options)
        plain = se.BinaryEvaluator()
        plain.update_many(log["label"], log["score"], weight=log.get(options.get("weight"), 1))
        intervals = report["intervals"]["recall"], plain.report().intervals["recall"]
        held += [low <= RECALL <= high for low, high in intervals]
        effects.append(report.get("design_effects", {}).get("recall", 1))
    ours, plain = held / runs
    return [f"{np.median(effects):.1f}", f"{ours:.1%}", f"{plain:.1%}", verdict("90%", ours >= 0.9)]


def widened(world: Callable[[int], Log], runs: int, **options: Any) -> list[str]:
    share = np.mean(["design_effect" in report_of(world(seed), **options) for seed in range(runs)])
    return [f"{share:.1%}", verdict("5%", share <= 0.05)]


def false_winners(apart: float, runs: int, **options: Any) -> list[str]:
    wrong = np.zeros(2)
    for seed in range(runs):
        log = payments(seed, 20_000, 4, apart)
        plain = se.Comparison()
        plain.update_many(log["label"], log["score"], log["other"])
        compared = report_of(log, challenger="other", **options)["comparison"]["metrics"]
        verdicts = compared["recall"]["verdict"], plain.diff("recall").verdict
        wrong += [each != "undecided" for each in verdicts]
    return [f"{share:.1%}" for share in wrong / runs]


def main(runs: int = RUNS) -> None:
    card = {"cluster": "card"}
    rows = [
        [
            f"{n:,}",
            where,
            " ".join(f"`--{k}`" for k in options),
            *coverage(n, apart, runs, **options),
        ]
        for n, where, apart, options in [
            (1000, "ten rows apart", 10, {}),
            (1000, "ten rows apart", 10, card),
            (4000, "ten rows apart", 10, {}),
            (4000, "ten rows apart", 10, card),
            (40_000, "ten rows apart", 10, {}),
            (40_000, "ten rows apart", 10, card),
            (20_000, "anywhere", 1e6, card),
            (20_000, "anywhere", 1e6, card | {"weight": "amount"}),
        ]
    ]
    header = ["rows", "a card's rows", "flags", "design effect", "held", "if independent", "target"]
    table("Intervals under bursts", header, rows)

    def drifting(recall: Callable[[np.ndarray], Any], n: int = 20_000) -> Callable[[int], Log]:
        return lambda seed: payments(seed, n, recall=recall)

    days = 40_000 * 60 / DAY
    worlds = [
        ("1,000 rows", lambda seed: payments(seed, 1000), {}),
        ("20,000 rows", lambda seed: payments(seed, 20_000), {}),
        ("with `--cluster`", lambda seed: payments(seed, 20_000), card),
        ("and `--weight`", lambda seed: payments(seed, 20_000), card | {"weight": "amount"}),
        ("sorted by label", lambda seed: sorted_by(payments(seed, 20_000), "label"), {}),
        ("sorted by score", lambda seed: sorted_by(payments(seed, 20_000), "score"), {}),
        ("recall slides from 0.95 to 0.5", drifting(lambda share: 0.95 - 0.45 * share), {}),
        ("recall drops from 0.9 to 0.4", drifting(lambda at: np.where(at < 0.6, 0.9, 0.4)), {}),
        (
            "recall swings daily from 0.8 to 0.9",
            drifting(lambda share: RECALL + 0.05 * np.sin(2 * np.pi * days * share), 40_000),
            {},
        ),
    ]
    rows = [[name, *widened(world, runs, **options)] for name, world, options in worlds]
    table("Independent outcomes", ["world", "runs widened", "target"], rows)

    rows = [
        ["ten rows apart", "", *false_winners(10, runs)],
        ["anywhere", "`--cluster`", *false_winners(1e6, runs, **card)],
    ]
    table("False winners under bursts", ["a card's rows", "flags", "runs", "if independent"], rows)
