"""How often the 95% intervals hold the truth, by seeded simulation of whole evaluators.

The truth is the metric of 2 million samples or more. A figure of 2,000 runs is itself within about
1%. A run that has no interval, for want of samples, is left out, and the share of those is in
brackets. In the world of clusters each case comes five times, and a replay has to find that out.

Two models are compared by average precision in the worlds of the section on comparisons. The level
is the share of runs in which equal models have a p-value under 0.05, and the power that in which
the better model is named.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

import streameval as se
from scripts.benchmark.comparisons import KINDS, Models
from scripts.benchmark.harness import table, verdict

RUNS = 2000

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
    runs: int = RUNS
    repeats: int = 1

    def intervals(self, rng: np.random.Generator, keys: Sequence[str]) -> list[tuple[float, float]]:
        columns = self.draw(rng, self.size // self.repeats)
        if self.repeats == 1:
            (evaluator := self.evaluator()).update_many(**columns)
            found = evaluator.report(keys).intervals
        else:
            log = {"label": columns["y_true"], "score": columns["score"]}
            log["user"] = rng.integers(1 << 40, size=len(log["label"]))
            frame = pa.table({name: each.repeat(self.repeats) for name, each in log.items()})
            found = se.replay_log(frame, cluster="user").report().intervals
        return [found[key] for key in keys]


class Scores(NamedTuple):
    """Normal signals, `distance` apart, as scores that are calibrated unless they are bold.

    Of the rows with low scores only a share may be `kept`, with weights that make up for the rest.
    """

    prevalence: float
    distance: float
    boldness: float = 1
    kept: float = 1
    step: float = 0
    noise: float = 0

    def __call__(self, rng: np.random.Generator, size: int) -> Columns:
        prevalence, distance, boldness, kept, step, noise = self
        truths = rng.random(size) < prevalence
        signal = rng.standard_normal(size) + distance * (truths - 0.5)
        scores = special.expit(boldness * (distance * signal + special.logit(prevalence)))
        if noise:
            truths ^= rng.random(size) < noise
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
    World("balanced", 2000, Scores(0.5, 1.5)),
    World("balanced, small", 60, Scores(0.5, 1.5)),
    World("a weak model", 150, Scores(0.3, 0.8)),
    World("a strong model", 300, Scores(0.5, 3.5)),
    World("sharp, 1% of labels wrong", 300, Scores(0.5, 4.5, noise=0.01)),
    World("overconfident", 200, Scores(0.5, 1.5, boldness=4)),
    World("1 positive in 100", 10_000, Scores(0.01, 2)),
    World("1 in 100, 25 in all", 2500, Scores(0.01, 2.5)),
    World("1 in 100, 30 in all, strong", 3000, Scores(0.01, 4)),
    World("ten distinct scores", 500, Scores(0.1, 2, step=0.1)),
    World("low scores sampled 1 in 10", 4000, Scores(0.1, 2, kept=0.1)),
    World(
        "decay, half-life 200",
        2000,
        Scores(0.2, 2),
        partial(se.BinaryEvaluator, window=se.Decay(200)),
    ),
    World("max_bins=256", 5000, Scores(0.1, 2), partial(se.BinaryEvaluator, max_bins=256)),
    World("clusters of 5", 2000, Scores(0.3, 1.5), runs=600, repeats=5),
]
MULTICLASS_WORLDS = [
    World("3 classes", 1000, classes(3, 1.5), _of_classes(3)),
    World("3 classes, small", 75, classes(3, 1.5), _of_classes(3)),
    World("3 classes, strong", 200, classes(3, 3), _of_classes(3)),
    World("5 classes, the rarest 2%", 1200, classes(5, 2.5, decline=0.42), _of_classes(5)),
    World("4 classes, weighted", 400, classes(4, 2, weighted=True), _of_classes(4)),
    World("5 grades", 200, grades(5, 0.6), _of_classes(5)),
    World("30 classes", 750, classes(30, 2.5), _of_classes(30), runs=600),
]
MULTILABEL_WORLDS = [
    World("5 labels", 1000, labels(5, 0.3), partial(se.MultilabelEvaluator, range(5))),
    World("5 labels, small", 50, labels(5, 0.3), partial(se.MultilabelEvaluator, range(5))),
    World("10 rare labels", 200, labels(10, 0.02), partial(se.MultilabelEvaluator, range(10))),
]
FEW_POSITIVES = Models("30 positives in 1,000", 1000, 0.03, 0.8, 0.3)


def true_values(world: World, keys: Sequence[str]) -> np.ndarray:
    rng, whole = np.random.default_rng(0), world.evaluator(window=None, max_bins=16_384)
    for _ in range(max(20, world.size // 200)):
        whole.update_many(**world.draw(rng, 100_000))
    return np.array([whole.metric(key) for key in keys])


def coverage(keys: Sequence[str], world: World) -> list[str]:
    rng, truth, runs = np.random.default_rng(1), true_values(world, keys), world.runs
    found = [world.intervals(rng, keys) for _ in range(runs)]
    lows, highs = np.transpose(found, (2, 0, 1))
    given = (~np.isnan(lows)).sum(0)
    held = ((lows <= truth) & (truth <= highs)).sum(0) / np.maximum(given, 1)
    cells = [_cell(share, 1 - count / runs) for share, count in zip(held, given, strict=True)]
    target = verdict("93 to 97%", held.min() >= 0.93 and held.max() <= 0.97)
    return [world.name, f"{world.size:,}", f"{runs:,}", *cells, target]


def _cell(held: float, absent: float) -> str:
    return f"{held:.1%} ({absent:.0%})" if absent >= 0.005 else f"{held:.1%}"


def precision_test(models: Models) -> list[str]:
    def differences(models: Models, size: int, runs: int) -> list[se.MetricDiff]:
        judged = (next(iter(models._replace(size=size).judged(rng, size))) for _ in range(runs))
        return [each.diff("average_precision") for each in judged]

    rng, runs = np.random.default_rng(2), RUNS // 2
    (whole,) = differences(models._replace(is_paired=True), 4_000_000, 1)
    better, equal = (
        differences(each, models.size, runs) for each in (models, models._replace(gain=0))
    )
    held = np.mean([low <= whole.value <= high for low, high in (d.interval for d in better)])
    level = np.mean([diff.p_value < 0.05 for diff in equal])
    power = np.mean([diff.verdict == "better" for diff in better])
    target = verdict("93 to 97%", 0.93 <= held <= 0.97)
    shares = (f"{share:.1%}" for share in (level, power, held))
    return [models.name, f"{models.size:,}", f"{runs:,}", *shares, target]


def main() -> None:
    tasks = {
        "Binary": (BINARY, BINARY_WORLDS),
        "Multiclass": (MULTICLASS, MULTICLASS_WORLDS),
        "Multilabel": (MULTILABEL, MULTILABEL_WORLDS),
    }
    with ProcessPoolExecutor() as pool:
        rows = [pool.map(partial(coverage, keys), worlds) for keys, worlds in tasks.values()]
        tests = pool.map(precision_test, [*KINDS, FEW_POSITIVES])
        for (task, (keys, _)), found in zip(tasks.items(), rows, strict=True):
            header = ["world", "samples", "runs", *keys, "target"]
            table(f"{task} intervals that cover", header, list(found))
        header = ["models", "cases", "runs", "level", "power", "intervals that cover", "target"]
        table("The test of a difference in average precision", header, list(tests))
