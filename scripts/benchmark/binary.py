"""The binary evaluator against river, sample by sample, and against batch tools.

The stream is `balanced`. Input checks and all sums are on, as they always are. A time for one
sample includes the Python loop around the call, for the peer too. Each figure is the best of
several rounds of wall time, in which the contestants take turns.
"""

from collections.abc import Callable, Sequence
from typing import Any

import rapidstats.metrics
import river.metrics
import scors
import sklearn.metrics

import streameval as se
from scripts.benchmark import shapes
from scripts.benchmark.harness import VERSUS, Work, race, table, versus

SAMPLES = 500_000
RIVER_SAMPLES = 20_000  # its cost does not depend on how many came before
BATCH = 10_000_000

Pairs = Sequence[tuple[bool, float]]


def pairs(n: int) -> Pairs:
    labels, scores = shapes.draw("balanced", n)
    return list(zip(labels.tolist(), scores.tolist(), strict=True))


def updating(make: Callable[[], Any], samples: Pairs) -> Work:
    def work() -> None:
        metric = make()
        for label, score in samples:
            metric.update(label, score)

    return work


def asking(make: Callable[[], Any], samples: Pairs) -> Work:
    def work() -> None:
        metric = make()
        ask = getattr(metric, "roc_auc", None) or metric.get
        for label, score in samples:
            metric.update(label, score)
            ask()

    return work


def per_sample_rows() -> list[list[str]]:
    samples, rows = pairs(SAMPLES), []
    for work, loop, peer, target in (
        ("`update`", updating, "river `ROCAUC.update`", 35),
        ("`update`, then `roc_auc()`", asking, "river `update`, then `get`", 150),
    ):
        ours, theirs = race(
            {
                "ours": loop(se.BinaryEvaluator, samples),
                "river": loop(river.metrics.ROCAUC, samples[:RIVER_SAMPLES]),
            },
            rounds=7,
        ).values()
        rows.append(versus(work, ours / SAMPLES, peer, theirs / RIVER_SAMPLES, target))
    return rows


def batch_rows() -> list[list[str]]:
    labels, scores = shapes.draw("balanced", BATCH)

    def ours() -> float:
        evaluator = se.BinaryEvaluator()
        evaluator.update_many(labels, scores)
        return evaluator.roc_auc()

    peers = {
        "scikit-learn": lambda: sklearn.metrics.roc_auc_score(labels, scores),
        "scors": lambda: scors.roc_auc(labels, scores),
        "rapidstats": lambda: rapidstats.metrics.roc_auc(labels, scores),
    }
    best = race({"ours": ours, **peers})
    work = "`update_many` of 10 million, then `roc_auc()`"
    return [versus(work, best["ours"], peer, best[peer], 25) for peer in peers]


def main() -> None:
    table("The binary evaluator", VERSUS, per_sample_rows() + batch_rows())
