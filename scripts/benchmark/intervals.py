"""How often the 95% intervals hold the truth, by seeded simulation of whole evaluators.

The truth is the metric of 2 million samples or more. Each binary figure is of 2,000 runs, and so is
itself within about 1%; the others are of 1,000. A run that has no interval, for want of samples,
is left out, and the share of those is in brackets. A dash means that over half were.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import streameval as se
from scripts.benchmark.harness import table, verdict

Columns = dict[str, Any]
Draw = Callable[[np.random.Generator, int], Columns]

BINARY = ["average_precision", "log_loss", "brier", "balanced_accuracy", "mcc", "cohen_kappa"]
MULTICLASS = [
    *("f1_macro", "precision_macro", "recall_macro", "f1_weighted", "balanced_accuracy", "mcc"),
    *("cohen_kappa", "weighted_kappa(quadratic)", "log_loss", "brier"),
]
MULTILABEL = ["hamming_loss", "f1_micro", "precision_micro", "f1_samples", "jaccard_samples"]


class World(NamedTuple):
    name: str
    size: int
    draw: Draw
    evaluator: Callable[..., Any] = se.BinaryEvaluator


def binary(
    prevalence: float, distance: float, *, boldness: float = 1, kept: float = 1, step: float = 0
) -> Draw:
    """Normal scores, `distance` apart and calibrated unless bold. Of the rows with low scores only
    a share may be `kept`, with weights that make up for the rest."""
    return partial(_draw_binary, prevalence, distance, boldness, kept, step)


def _draw_binary(
    prevalence: float,
    distance: float,
    boldness: float,
    kept: float,
    step: float,
    rng: np.random.Generator,
    size: int,
) -> Columns:
    truths = rng.random(size) < prevalence
    signal = rng.standard_normal(size) + distance * (truths - 0.5)
    scores = special.expit(boldness * (distance * signal + special.logit(prevalence)))
    if step:
        scores = (np.floor(scores / step) + 0.5) * step
    if kept == 1:
        return {"y_true": truths, "score": scores}
    chances = np.where(signal > 0, 1, kept)
    rows = rng.random(size) < chances
    return {"y_true": truths[rows], "score": scores[rows], "weight": 1 / chances[rows]}


def classes(count: int, distance: float, *, decline: float = 1, weighted: bool = False) -> Draw:
    """Each class is `decline` times as common as the one before."""
    return partial(_draw_classes, decline ** np.arange(count), distance, weighted)


def _draw_classes(
    shares: np.ndarray, distance: float, weighted: bool, rng: np.random.Generator, size: int
) -> Columns:
    truths = rng.choice(len(shares), size, p=shares / shares.sum())
    signals = rng.standard_normal((size, len(shares)))
    signals[np.arange(size), truths] += distance
    scores = special.softmax(distance * signals + np.log(shares), axis=1)
    return {"y_true": truths, "score": scores, "weight": rng.gamma(2, size=size) if weighted else 1}


def grades(count: int, noise: float) -> Draw:
    """Ordered classes, which are mostly taken for their neighbours."""
    return partial(_draw_grades, count, noise)


def _draw_grades(count: int, noise: float, rng: np.random.Generator, size: int) -> Columns:
    truths = rng.integers(count, size=size)
    gaps = rng.normal(truths, noise)[:, None] - np.arange(count)
    return {"y_true": truths, "score": special.softmax(-((gaps / noise) ** 2) / 2, axis=1)}


def labels(count: int, prevalence: float) -> Draw:
    """A row's labels share half of their noise, so they tend to be wrong together."""
    return partial(_draw_labels, count, prevalence)


def _draw_labels(count: int, prevalence: float, rng: np.random.Generator, size: int) -> Columns:
    truths = rng.random((size, count)) < prevalence
    noise = (rng.standard_normal((size, count)) + rng.standard_normal((size, 1))) / math.sqrt(2)
    return {"y_true": truths, "y_pred": noise + 2.5 * truths > 1.5}


def _of_classes(count: int, **settings: Any) -> Callable[..., Any]:
    return partial(se.MulticlassEvaluator, range(count), **settings)


BINARY_WORLDS = [
    World("balanced", 2000, binary(0.5, 1.5)),
    World("balanced, small", 60, binary(0.5, 1.5)),
    World("a weak model", 150, binary(0.3, 0.8)),
    World("a strong model", 300, binary(0.5, 3.5)),
    World("overconfident", 200, binary(0.5, 1.5, boldness=4)),
    World("1 positive in 100", 10_000, binary(0.01, 2)),
    World("1 in 100, 25 in all", 2500, binary(0.01, 2.5)),
    World("1 in 100, 30 in all, strong", 3000, binary(0.01, 4)),
    World("ten distinct scores", 500, binary(0.1, 2, step=0.1)),
    World("low scores sampled 1 in 10", 4000, binary(0.1, 2, kept=0.1)),
    World(
        "decay, half-life 200",
        2000,
        binary(0.2, 2),
        partial(se.BinaryEvaluator, window=se.Decay(200)),
    ),
    World("max_bins=256", 5000, binary(0.1, 2), partial(se.BinaryEvaluator, max_bins=256)),
]
MULTICLASS_WORLDS = [
    World("3 classes", 1000, classes(3, 1.5), _of_classes(3)),
    World("3 classes, small", 75, classes(3, 1.5), _of_classes(3)),
    World("3 classes, strong", 200, classes(3, 3), _of_classes(3)),
    World("5 classes, the rarest 2%", 1200, classes(5, 2.5, decline=0.42), _of_classes(5)),
    World("4 classes, weighted", 400, classes(4, 2, weighted=True), _of_classes(4)),
    World("5 grades", 200, grades(5, 0.6), _of_classes(5)),
    World("30 classes", 750, classes(30, 2.5), _of_classes(30)),
]
MULTILABEL_WORLDS = [
    World("5 labels", 1000, labels(5, 0.3), partial(se.MultilabelEvaluator, range(5))),
    World("5 labels, small", 50, labels(5, 0.3), partial(se.MultilabelEvaluator, range(5))),
    World("10 rare labels", 200, labels(10, 0.02), partial(se.MultilabelEvaluator, range(10))),
]


def true_values(world: World, keys: Sequence[str]) -> np.ndarray:
    rng, whole = np.random.default_rng(0), world.evaluator(window=None, max_bins=16_384)
    for _ in range(max(20, world.size // 200)):
        whole.update_many(**world.draw(rng, 100_000))
    return np.array([whole.metric(key) for key in keys])


def coverage(keys: Sequence[str], runs: int, world: World) -> list[str]:
    rng, truth, found = np.random.default_rng(1), true_values(world, keys), []
    for _ in range(runs):
        (evaluator := world.evaluator()).update_many(**world.draw(rng, world.size))
        found.append([evaluator.interval(key) for key in keys])
    lows, highs = np.transpose(found, (2, 0, 1))
    given = (~np.isnan(lows)).sum(0)
    held = ((lows <= truth) & (truth <= highs)).sum(0) / np.maximum(given, 1)
    cells = [_cell(share, 1 - count / runs) for share, count in zip(held, given, strict=True)]
    held = held[given >= runs / 2]
    target = verdict("93 to 97%", held.min() >= 0.93 and held.max() <= 0.97)
    return [world.name, f"{world.size:,}", *cells, target]


def _cell(held: float, absent: float) -> str:
    if absent > 0.5:
        return "-"
    return f"{held:.1%} ({absent:.0%})" if absent >= 0.005 else f"{held:.1%}"


def main() -> None:
    tasks = {
        "Binary": (BINARY, 2000, BINARY_WORLDS),
        "Multiclass": (MULTICLASS, 1000, MULTICLASS_WORLDS),
        "Multilabel": (MULTILABEL, 1000, MULTILABEL_WORLDS),
    }
    with ProcessPoolExecutor() as pool:
        for task, (keys, runs, worlds) in tasks.items():
            rows = pool.map(partial(coverage, keys, runs), worlds)
            table(f"{task} intervals that cover", ["world", "samples", *keys, "target"], list(rows))
