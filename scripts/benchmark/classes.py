"""The multiclass evaluator, against river, scikit-learn and torchmetrics.

Each figure is the best of several rounds, and all must agree on macro AUC. An evaluator keeps what
every metric needs; torchmetrics is given just `MulticlassAUROC`, in its exact form, which keeps
every score. It runs on the CPU in a process of its own, which times only the work on tensors that
are ready. To get it: `pip install --target DIR torch torchmetrics`, and set TORCHMETRICS=DIR.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import river.metrics
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import streameval as se
from scripts.benchmark.binary import updating
from scripts.benchmark.harness import VERSUS, duration, peer_wins, race, table, versus

SAMPLES = 300_000
ROUNDS = 2

_TORCHMETRICS = """
import sys, time, numpy as np, torch, torchmetrics
data, size, best = np.load(sys.argv[1]), int(sys.argv[2]), float("inf")
truths, scores = torch.from_numpy(data["truths"]), torch.from_numpy(data["scores"])
for _ in range(int(sys.argv[3])):
    start = time.perf_counter()
    metric = torchmetrics.classification.MulticlassAUROC(scores.shape[1])
    for batch in zip(scores.split(size), truths.split(size)):
        metric.update(*batch)
    value = float(metric.compute())
    best = min(best, time.perf_counter() - start)
print(best, value, torchmetrics.__version__)
"""


def draw(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truths, logits = rng.integers(0, classes, rows), rng.normal(size=(rows, classes))
    logits[np.arange(rows), truths] += 2
    return truths, softmax(logits, axis=1)


def macro_auc(truths: np.ndarray, scores: np.ndarray, size: int) -> float:
    evaluator = se.MulticlassEvaluator(range(scores.shape[1]))
    for start in range(0, len(truths), size):
        evaluator.update_many(truths[start : start + size], scores[start : start + size])
    return evaluator.roc_auc("macro")


def check_agreement(ours: float, theirs: float) -> None:
    if abs(ours - theirs) > 1e-5:
        raise AssertionError("streameval and its peer disagree on AUC")


def torchmetrics(truths: np.ndarray, scores: np.ndarray, size: int) -> tuple[float, float, str]:
    """Its best seconds, its macro AUC and its version."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "samples.npz"), truths=truths, scores=scores)
        seconds, value, version = subprocess.check_output(
            [sys.executable, "-c", _TORCHMETRICS, path, str(size), str(ROUNDS)],
            env=os.environ | {"PYTHONPATH": os.environ["TORCHMETRICS"]},
            text=True,
        ).split()
    return float(seconds), float(value), version


def ten_classes() -> None:
    truths, scores = draw(1_000_000, 10)
    samples = list(zip(truths.tolist(), scores.argmax(1).tolist(), strict=True))[:SAMPLES]

    def singly() -> None:
        evaluator = se.MulticlassEvaluator()
        for truth, prediction in samples:
            evaluator.update(truth, y_pred=prediction)

    labels = race({"ours": singly, "peer": updating(river.metrics.MacroF1, samples)})
    ours, theirs = (seconds / SAMPLES for seconds in labels.values())
    batched = partial(macro_auc, truths, scores, len(truths))
    peer = partial(roc_auc_score, truths, scores, multi_class="ovr")
    check_agreement(batched(), peer())
    batch = race({"ours": batched, "peer": peer})
    rows = [
        versus("`update` with labels", ours, "river `MacroF1.update`", theirs, 1),
        versus("a million rows, macro AUC", batch["ours"], "scikit-learn", batch["peer"], 10),
    ]
    table("Ten classes", VERSUS, rows)


def validation_loops() -> None:
    rows, losses = [], []
    for count, classes, size in ((10**6, 10, 10**6), (10**6, 10, 256), (50_000, 1000, 256)):
        truths, scores = draw(count, classes)
        batches = "at once" if size == count else f"{size} at a time"
        work = f"{count:,} rows of {classes:,} classes, {batches}"
        ours = race({"ours": partial(macro_auc, truths, scores, size)}, ROUNDS)["ours"]
        if "TORCHMETRICS" not in os.environ:
            rows.append([work, duration(ours), "torchmetrics", "not installed", "", ""])
            continue
        theirs, value, version = torchmetrics(truths, scores, size)
        check_agreement(macro_auc(truths, scores, size), value)
        rows.append(versus(work, ours, f"torchmetrics {version}", theirs, None))
        losses += [work] * (theirs < ours)
    table("Macro AUC of a validation loop", VERSUS, rows)
    peer_wins("torchmetrics is faster for", losses)


def main() -> None:
    ten_classes()
    validation_loops()
