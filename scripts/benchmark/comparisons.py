"""Two models compared: its cost, and by seeded simulation, how often its tests are right.

Scores are the sigmoid of a normal noise plus the class's mean. The two models' noises are
correlated, and the candidate's classes may lie further apart. The exact test is DeLong's, from
SciPy's ranks.

An interval covers if it holds the difference that 20 million such cases give; each figure is of
2,000 runs, and so is itself within about 1%. For false winners the models are equal, and each of
500 streams is looked at after every 100 cases. Power is the share of 200 streams in which the
better model has been named by their end: at any look by the anytime interval, or in one look at
the end.
"""

import math
import tracemalloc
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import streameval as se
from scripts.benchmark.harness import VERSUS, duration, race, table, times, verdict, versus

METRICS = ["roc_auc", "accuracy", "precision", "recall", "f1", "log_loss", "brier"]
RUNS, STREAMS, POWER_STREAMS, LOOK = 2000, 500, 200, 100
Z = stats.norm.isf(0.025)


class Models(NamedTuple):
    name: str
    size: int
    prevalence: float
    correlation: float
    gain: float
    is_paired: bool = True

    def draw(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, ...]:
        truths, (own, other) = rng.random(size) < self.prevalence, rng.standard_normal((2, size))
        theirs = self.correlation * own + math.sqrt(1 - self.correlation**2) * other
        means = 1.6 * (truths - 0.5)
        return truths, special.expit(own + means), special.expit(theirs + (1 + self.gain) * means)

    def judged(self, rng: np.random.Generator, step: int) -> Iterable:
        """A comparison, after each `step` more cases."""
        duel, arms = se.Comparison(), (se.BinaryEvaluator(), se.BinaryEvaluator())
        for _ in range(self.size // step):
            if self.is_paired:
                duel.update_many(*self.draw(rng, step))
            for place, arm in () if self.is_paired else enumerate(arms, 1):
                cases = self.draw(rng, step)
                arm.update_many(cases[0], cases[place])
            yield duel if self.is_paired else se.compare(*arms)


KINDS = [
    Models("balanced", 4000, 0.5, 0.8, 0.06),
    Models("1 positive in 100", 10_000, 0.01, 0.8, 0.2),
    Models("nearly identical", 4000, 0.5, 0.999, 0.004),
    Models("two arms, unpaired", 4000, 0.5, 0, 0.15, is_paired=False),
]


def exact_delong(truths: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The standard error of the difference in AUC."""

    def placements(scores: np.ndarray) -> list[np.ndarray]:
        ranks = stats.rankdata(scores)
        return [(ranks[c] - stats.rankdata(scores[c])) / (~c).sum() for c in (truths, ~truths)]

    changes = map(np.subtract, placements(second), placements(first))
    return math.hypot(*map(stats.sem, changes))


def sketched_delong(truths: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    (duel := se.Comparison()).update_many(truths, first, second)
    low, high = duel.diff("roc_auc").interval
    return (high - low) / 2 / Z


def cost() -> None:
    cases = KINDS[0].draw(np.random.default_rng(0), 10_000_000)
    rows = list(zip(*(column[:300_000].tolist() for column in cases), strict=True))
    plain, duel = se.BinaryEvaluator(), se.Comparison()

    def one_model() -> None:
        for truth, score, _ in rows:
            plain.update(truth, score)

    def two_models() -> None:
        for truth, first, second in rows:
            duel.update(truth, first, second)

    one, two = (s / len(rows) for s in race({"one": one_model, "two": two_models}, 7).values())
    ours = race({"ours": partial(sketched_delong, *cases)}, 3)["ours"]
    theirs = race({"exact": partial(exact_delong, *cases)}, 1)["exact"]
    tracemalloc.start()
    (duel := se.Comparison()).update_many(*cases)
    duel.diff("roc_auc")
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    limit = verdict("at most 4 times its time", two <= 4 * one)
    table(
        "The cost of a comparison",
        VERSUS,
        [
            ["`update`", duration(two), "a plain `update`", duration(one), times(one / two), limit],
            versus("10 million pairs, then the test of AUC", ours, "exact DeLong", theirs, 10),
            ["their memory", f"{megabytes:.2f} MB", "", "", "", verdict("4 MB", megabytes <= 4)],
        ],
    )


def past_max_bins() -> None:
    rows, correlations = [], (0, 0.9, 0.99, 0.999, 0.9999)
    scales = {
        "probabilities": lambda s: s,
        "logits": special.logit,
        "1e6 + score": lambda s: 1e6 + s,
    }
    for name, scale in scales.items():
        ratios = []
        for correlation in correlations:
            models = Models("", 0, 0.3, correlation, 0)
            truths, first, second = models.draw(np.random.default_rng(1), 500_000)
            cases = truths, first, scale(second)
            ratios.append(sketched_delong(*cases) / exact_delong(*cases))
        target = verdict("0.95 to 1.1", 0.95 <= min(ratios) <= max(ratios) <= 1.1)
        rows.append([name, *(f"{r:.3f}" for r in ratios), target])
    header = ["the candidate's scores", *(f"correlation {c}" for c in correlations), "target"]
    table(
        "The standard error of AUC's difference over the exact one, for 500,000 pairs", header, rows
    )


def coverage(models: Models) -> list[str]:
    rng, whole = np.random.default_rng(2), se.Comparison()
    for _ in range(20):
        whole.update_many(*models.draw(rng, 1_000_000))
    truth, hits = [whole.diff(name).value for name in METRICS], np.zeros(len(METRICS))
    for _ in range(RUNS):
        (found,) = models.judged(rng, models.size)
        ends = np.array([found.diff(name).interval for name in METRICS])
        hits += (ends[:, 0] <= truth) & (truth <= ends[:, 1])
    shares = hits / RUNS
    target = verdict("93 to 97%", shares.min() >= 0.93 and shares.max() <= 0.97)
    return [models.name, f"{models.size:,}", *(f"{share:.1%}" for share in shares), target]


def verdicts(models: Models, streams: int, seed: int) -> np.ndarray:
    """Whether each side was named: by stream, look, metric, anytime or plain, better or worse."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(streams):
        for judged in models.judged(rng, LOOK):
            found.append([((d := judged.diff(m)).anytime_interval, d.interval) for m in METRICS])
    ends = np.array(found).reshape(streams, -1, len(METRICS), 2, 2)
    named = np.stack([ends[..., 0] > 0, ends[..., 1] < 0], axis=-1)
    is_loss = np.isin(METRICS, ["log_loss", "brier"])
    named[:, :, is_loss] = named[:, :, is_loss, :, ::-1]
    return named


def false_winners(models: Models) -> list[str]:
    anytime, plain = verdicts(models._replace(gain=0), STREAMS, 3).any(axis=(1, 4)).mean(axis=0).T
    cells = (f"{ours:.1%} ({theirs:.0%})" for ours, theirs in zip(anytime, plain, strict=True))
    return [models.name, f"{models.size:,}", *cells, verdict("5%", anytime.max() <= 0.05)]


def power(models: Models) -> list[str]:
    named = verdicts(models, POWER_STREAMS, 4)[..., 0]
    shares = zip(
        named[..., 0].any(axis=1).mean(axis=0), named[:, -1, :, 1].mean(axis=0), strict=True
    )
    return [models.name, f"{models.size:,}", *(f"{ours:.0%} ({once:.0%})" for ours, once in shares)]


def main() -> None:
    cost()
    past_max_bins()
    header = ["models", "cases", *METRICS, "target"]
    with ProcessPoolExecutor() as pool:
        covered, wrong, right = (pool.map(work, KINDS) for work in (coverage, false_winners, power))
        table("95% intervals that cover", header, list(covered))
        table("Equal models ever given a winner (by the plain interval)", header, list(wrong))
        table("Power (of one look at the end)", header[:-1], list(right))
