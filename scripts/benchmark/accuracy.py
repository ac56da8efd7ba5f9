"""How far the sketch is from the exact figures, and what memory that takes.

Each stream has a million samples. Its row gives the worst of six routes: as it comes, sorted,
reversed, merged from 8 and from 1,000 shards, and with log-normal weights. Counts are judged at
every point of the ROC curve, as a share of their class.

KLL and t-digest are Apache DataSketches' general quantile sketches, one for each class, and their
memory is their serialised size. AUC is then the mean rank among the negatives of 20,000 quantiles
of the positives. Equal-width bins are the method of Keras (200 by default) and of TFMA (10,000),
worked out here in numpy at two 8-byte counts a bin. They and river need scores in [0, 1], so the
comparison keeps to such streams. river gets the first 20,000 samples, and is judged on those. Other
memory is what `tracemalloc` sees. The plot goes to docs/images/accuracy.svg.
"""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import datasketches
import matplotlib as mpl
import numpy as np
import river.metrics
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import streameval as se
from scripts.benchmark import shapes
from scripts.benchmark.exact import Exact
from scripts.benchmark.harness import peer_wins, table, verdict
from scripts.benchmark.memory import size, traced
from streameval.accumulators.classes import is_probability

SAMPLES = 1_000_000
RIVER_SAMPLES = 20_000
QUANTILES = ((np.arange(20_000) + 0.5) / 20_000).tolist()
PLOT = Path(__file__).parents[2] / "docs" / "images" / "accuracy.svg"


def fed(labels: np.ndarray, scores: np.ndarray, **settings: int) -> se.BinaryEvaluator:
    evaluator = se.BinaryEvaluator(**settings)
    evaluator.update_many(labels, scores)
    return evaluator


def sketch(
    max_bins: int, labels: np.ndarray, scores: np.ndarray, exact: float
) -> tuple[float, int]:
    evaluator, kept = traced(lambda: fed(labels, scores, max_bins=max_bins))
    return abs(evaluator.roc_auc() - exact), kept


def equal_width(
    bins: int, labels: np.ndarray, scores: np.ndarray, exact: float
) -> tuple[float, int]:
    slots = np.minimum(scores * bins, bins - 1).astype(int)
    negatives, positives = (np.bincount(slots[labels == side], minlength=bins) for side in (0, 1))
    pairs = (positives * (negatives.cumsum() - negatives / 2)).sum()
    return abs(pairs / positives.sum() / negatives.sum() - exact), 16 * bins


def rivers(thresholds: int, labels: np.ndarray, scores: np.ndarray, _: float) -> tuple[float, int]:
    labels, scores = labels[:RIVER_SAMPLES], scores[:RIVER_SAMPLES]

    def updated(count: int) -> river.metrics.ROCAUC:
        metric = river.metrics.ROCAUC(thresholds)
        for label, score in zip(labels[:count].tolist(), scores[:count].tolist(), strict=True):
            metric.update(label, score)
        return metric

    _, kept = traced(lambda: updated(500))
    return abs(updated(RIVER_SAMPLES).get() - roc_auc_score(labels, scores)), kept


def kll(k: int, labels: np.ndarray, scores: np.ndarray, exact: float) -> tuple[float, int]:
    negatives, positives = sides = [datasketches.kll_doubles_sketch(k) for _ in range(2)]
    for side, own in enumerate(sides):
        own.update(scores[labels == side])
    points, counts = np.unique(positives.get_quantiles(QUANTILES), return_counts=True)
    under, up_to = (negatives.get_cdf(points.tolist(), each)[:-1] for each in (False, True))
    auc = np.average(np.add(under, up_to) / 2, weights=counts)
    return abs(auc - exact), sum(len(own.serialize()) for own in sides)


def t_digest(k: int, labels: np.ndarray, scores: np.ndarray, exact: float) -> tuple[float, int]:
    negatives, positives = sides = [datasketches.tdigest_double(k) for _ in range(2)]
    for side, own in enumerate(sides):
        own.update(scores[labels == side])
    auc = np.mean([negatives.get_rank(positives.get_quantile(rank)) for rank in QUANTILES])
    return abs(auc - exact), sum(len(own.serialize()) for own in sides)


# Each method gives its error in AUC and the bytes that it keeps.
FAMILIES = {
    "streameval": (sketch, "max_bins", [64, 256, 1024, 4096, 16_384, 65_536]),
    "KLL": (kll, "k", [200, 1000, 5000, 25_000]),
    "t-digest": (t_digest, "k", [200, 1000, 5000, 25_000]),
    "river ROCAUC": (rivers, "n_thresholds", [10, 100]),
    "equal-width": (equal_width, "bins", [200, 10_000]),
}


def routes(labels: np.ndarray, scores: np.ndarray) -> Iterator[tuple[se.BinaryEvaluator, Exact]]:
    exact = Exact(labels, scores)
    for order in (slice(None), exact.order, exact.order[::-1]):
        yield fed(labels[order], scores[order]), exact
    for shards in (8, 1000):
        parts = map(fed, np.array_split(labels, shards), np.array_split(scores, shards))
        yield reduce(se.BinaryEvaluator.merge, parts), exact
    weighted, weights = se.BinaryEvaluator(), np.random.default_rng(1).lognormal(size=len(labels))
    weighted.update_many(labels, scores, weight=weights)
    yield weighted, Exact(labels, scores, weights)


def errors_of(evaluator: se.BinaryEvaluator, exact: Exact) -> list[float]:
    """In AUC, its bounds, average precision and the counts. Bounds that fail are infinite."""
    (low, high), (*rates, thresholds) = evaluator.bounds("roc_auc"), evaluator.roc_curve()
    return [
        abs(evaluator.roc_auc() - exact.auc),
        (high - low) / 2 if low - 1e-12 <= exact.auc <= high + 1e-12 else np.inf,
        abs(evaluator.average_precision() - exact.average_precision),
        np.abs(np.subtract(rates, exact.rates_at(thresholds))).max(),
    ]


def stream_row(name: str, labels: np.ndarray, scores: np.ndarray, exact: float) -> list[str]:
    auc, reach, precision, counts = worst = np.max(
        [errors_of(*r) for r in routes(labels, scores)], 0
    )
    most = 2e-6 if name in shapes.ORDINARY else 2e-5
    target = verdict(f"{most:.0e}, ±2e-4, 2e-4, 0.1%", (worst <= (most, 2e-4, 2e-4, 1e-3)).all())
    figures = f"{auc:.1e}", f"±{reach:.1e}", f"{precision:.1e}", f"{counts:.3%}"
    return [name, f"{exact:.4f}", *figures, target.replace("e-0", "e-")]


def main() -> None:
    drawn = {name: shapes.draw(name, SAMPLES) for name in shapes.ALL}
    streams = {name: (*stream, roc_auc_score(*stream)) for name, stream in drawn.items()}
    header = ["stream", "exact AUC", "error", "bounds", "average precision", "counts", "target"]
    table("AUC at the default size", header, [stream_row(n, *each) for n, each in streams.items()])

    usable = [each for each in streams.values() if is_probability(each[1])]
    rows, lines = [], {}
    for family, (method, setting, values) in FAMILIES.items():
        for value in values:
            errors, sizes = zip(*(method(value, *stream) for stream in usable), strict=True)
            figures = [size(max(sizes)), f"{np.median(errors):.1e}", f"{max(errors):.1e}"]
            rows.append([family, f"{setting}={value:,}", *figures])
            lines.setdefault(family, []).append((max(sizes), max(errors), f"{value:,}"))
    header = ["method", "size", "memory", "median error", "worst error"]
    table(f"AUC error against memory, over {len(usable)} streams of probabilities", header, rows)
    least = min(kept for kept, _, _ in lines["streameval"])
    smaller = [f"{name} at {at}" for name in lines for kept, _, at in lines[name] if kept < least]
    peer_wins("less memory than any of these sketches is taken by", smaller)
    draw(lines)


def draw(lines: dict[str, list[tuple[int, float, str]]]) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (family, points), colour in zip(
        lines.items(), ("#0072B2", "#CC79A7", "#E69F00", "#D55E00", "#009E73"), strict=True
    ):
        axes.loglog(*list(zip(*points, strict=True))[:2], "o-", label=family, color=colour)
        for kept, error, label in points:
            offset = (-8, -14) if family in ("equal-width", "KLL") else (4, 5)
            axes.annotate(
                label, (kept, error), xytext=offset, textcoords="offset points", color=colour
            )
    axes.set(xlabel="memory in bytes", ylabel="worst error in AUC", ymargin=0.12, xmargin=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower left")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "streameval"}):
        figure.savefig(PLOT, metadata={"Date": None})
