"""The binary evaluator against river, sample by sample, and against batch tools.

The stream is `balanced`, and the worst of the crowded streams is set beside it.
Input checks and all sums are on, as they always are. A time for one sample includes the Python loop
around the call, for the peer too. Each figure is the best of several rounds of wall time, in which
the contestants take turns.
"""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import rapidstats.metrics
import river.metrics
import scors
import sklearn.metrics

import streameval as se
from scripts.benchmark import shapes
from scripts.benchmark.harness import VERSUS, Work, race, table, times, verdict, versus

SAMPLES = 500_000
RIVER_SAMPLES = 20_000  # its cost does not depend on how many came before
BATCH = 10_000_000

Pairs = Sequence[tuple[bool, float]]


def pairs(n: int, shape: str = "balanced") -> Pairs:
    labels, scores = shapes.draw(shape, n)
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


def batching(labels: np.ndarray, scores: np.ndarray) -> Work:
    def work() -> float:
        evaluator = se.BinaryEvaluator()
        evaluator.update_many(labels, scores)
        return evaluator.roc_auc()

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

    peers = {
        "scikit-learn": lambda: sklearn.metrics.roc_auc_score(labels, scores),
        "scors": lambda: scors.roc_auc(labels, scores),
        "rapidstats": lambda: rapidstats.metrics.roc_auc(labels, scores),
    }
    best = race({"ours": batching(labels, scores), **peers})
    work = "`update_many` of 10 million, then `roc_auc()`"
    return [versus(work, best["ours"], peer, best[peer], 25) for peer in peers]


def crowded_rows() -> Iterator[list[str]]:
    works: dict[str, Callable[[str], Work]] = {
        "`update`": lambda shape: updating(se.BinaryEvaluator, pairs(1_000_000, shape)),
        "`update`, then `roc_auc()`": lambda shape: asking(
            se.BinaryEvaluator, pairs(1_000_000, shape)
        ),
        "`update_many` of a million": lambda shape: batching(*shapes.draw(shape, 1_000_000)),
        "`update_many` of 10 million": lambda shape: batching(*shapes.draw(shape, BATCH)),
    }
    for name, work in works.items():
        best = race({shape: work(shape) for shape in ("balanced", *shapes.CROWDED)})
        ratios = {shape: best[shape] / best["balanced"] for shape in shapes.CROWDED}
        worst = max(ratios, key=ratios.__getitem__)
        median, target = statistics.median(ratios.values()), verdict("1.5x", ratios[worst] <= 1.5)
        yield [name, times(median), f"{times(ratios[worst])}, {worst}", target]


def main() -> None:
    table("The binary evaluator", VERSUS, per_sample_rows() + batch_rows())
    table(
        "The time on crowded streams, over that on `balanced`",
        ["work", "median", "worst", "target"],
        list(crowded_rows()),
    )
