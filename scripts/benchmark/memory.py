"""The memory that evaluators keep, as `tracemalloc` sees it, which covers the engine too.

A sketch is largest while AUC is asked after every sample, so the rows that say "asked" end with a
thousand samples taken that way. For top scores, one `update_many` is given a dict for each row; the
figure is the peak during the call, beside that for a tenth of the classes, and with one row that
scores every class.
"""

import gc
import tracemalloc
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.special import softmax

import streameval as se
from scripts.benchmark import shapes
from scripts.benchmark.harness import table, verdict

T = TypeVar("T")


def traced(make: Callable[[], T]) -> tuple[T, int]:
    """What `make` returns, and the bytes that it left allocated."""
    gc.collect()
    tracemalloc.start()
    made = make()
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return made, kept


def size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.3g} GB"
    return f"{count / 1e6:.3g} MB" if count >= 1e6 else f"{count / 1e3:.3g} KB"


def asked(evaluator: se.BinaryEvaluator) -> se.BinaryEvaluator:
    for label, score in zip(*shapes.draw("balanced", 1000), strict=True):
        evaluator.update(label, score, time=3599)
        evaluator.roc_auc()
    return evaluator


def binary(millions: int, window: se.Last | se.Sliding | None = None) -> se.BinaryEvaluator:
    evaluator = se.BinaryEvaluator(window=window)
    for seed in range(millions):
        times = np.linspace(0, 3599, 1_000_000)
        evaluator.update_many(*shapes.draw("balanced", 1_000_000, seed), time=times)
    evaluator.roc_auc()
    return evaluator


def sorted_stream() -> se.BinaryEvaluator:
    """Rising scores, with AUC after each, leave the tree's nodes at their emptiest."""
    evaluator = se.BinaryEvaluator()
    for step in range(16_384):
        evaluator.update(step % 2, step)
        evaluator.roc_auc()
    return evaluator


def classes(rows: int, *, scored: bool, max_bins: int = 16_384) -> se.MulticlassEvaluator:
    evaluator, rng = (
        se.MulticlassEvaluator(range(1000), max_bins=max_bins),
        np.random.default_rng(0),
    )
    for _ in range(rows // 10_000):
        truths = rng.integers(0, 1000, 10_000)
        if scored:
            logits = rng.normal(size=(10_000, 1000))
            logits[np.arange(10_000), truths] += 4
            evaluator.update_many(truths, softmax(logits, axis=1))
        else:
            wrong = rng.integers(0, 1000, 10_000)
            evaluator.update_many(truths, y_pred=np.where(rng.random(10_000) < 0.8, truths, wrong))
    return evaluator


def segments(each: int, max_bins: int = 16_384) -> se.Segmented[se.BinaryEvaluator]:
    segmented = se.Segmented(se.BinaryEvaluator(max_bins=max_bins), by="shop")
    labels, scores = shapes.draw("balanced", 1000 * each)
    segmented.update_many(labels, scores, segment={"shop": np.arange(1000 * each) // each})
    return segmented


def top_five_peak(count: int, *, one_is_full: bool = False) -> int:
    rng = np.random.default_rng(0)
    names = [rng.choice(count, 6, replace=False).tolist() for _ in range(60_000)]
    scores = rng.dirichlet([1] * 6, len(names)).tolist()
    rows = [dict(zip(own[:5], row, strict=False)) for own, row in zip(names, scores, strict=True)]
    if one_is_full:
        rows[len(rows) // 2] = dict.fromkeys(range(count), 1 / count)
    labels = [own[rng.integers(6)] for own in names]
    tracemalloc.start()
    se.MulticlassEvaluator().update_many(labels, rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


CASES: list[tuple[str, Callable[[], object], float | None]] = [
    ("1,000 empty binary evaluators", lambda: [se.BinaryEvaluator() for _ in range(1000)], 2e6),
    ("binary, 100 million samples", lambda: binary(100), 1.5e6),
    ("binary, 10 million samples, asked", lambda: asked(binary(10)), 1.5e6),
    ("binary, a full sketch of rising scores, AUC after each", sorted_stream, 1.5e6),
    ("`Last(100_000)`", lambda: binary(1, se.Last(100_000)), None),
    ('`Sliding("1h")`, 2 million samples in the hour', lambda: binary(2, se.Sliding("1h")), 20e6),
    ('`Sliding("1h")`, 20 million, asked', lambda: asked(binary(20, se.Sliding("1h"))), 20e6),
    ("1,000 classes, 50,000 labels, 80% right", lambda: classes(50_000, scored=False), None),
    ("1,000 classes, 50,000 rows of scores", lambda: classes(50_000, scored=True), 350e6),
    ("the same with `max_bins=1024`", lambda: classes(50_000, scored=True, max_bins=1024), None),
    ("1,000 segments of 100 samples", lambda: segments(100), None),
    ("1,000 segments of 20,000 samples", lambda: segments(20_000), 400e6),
    ("the same with `max_bins=1024`", lambda: segments(20_000, 1024), None),
]


def main() -> None:
    binary(5).report()  # so that what is imported on first use is not counted
    rows = []
    for name, make, limit in CASES:
        kept = traced(make)[1]
        rows.append(
            [name, size(kept), verdict(f"under {size(limit)}", kept < limit) if limit else ""]
        )
    few, many = top_five_peak(100), top_five_peak(1000)
    mixed = top_five_peak(1000, one_is_full=True)
    rows += [
        ["60,000 rows, each the top 5 scores of 100 classes; peak", size(few), ""],
        ["the same of 1,000 classes", size(many), verdict("at most twice that", many <= 2 * few)],
        [
            "the same, and one row gives all 1,000",
            size(mixed),
            verdict("at most a tenth more", mixed <= 1.1 * many),
        ],
    ]
    table("Memory", ["evaluator", "memory", "target"], rows)
