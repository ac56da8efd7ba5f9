"""Seeded streams for each task, and scikit-learn's verdict on them."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import ks_2samp
from sklearn import metrics as sk

import streameval as se

NAMES = ["ant", "bee", "cat", "dog"]
THRESHOLDS = [0.5, 0.3, 0.6, 0.5]


@dataclass
class Stream:
    task: str
    truths: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    times: np.ndarray

    def __len__(self):
        return len(self.truths)

    def __getitem__(self, rows):
        columns = (self.truths, self.scores, self.weights, self.times)
        return Stream(self.task, *(column[rows] for column in columns))

    def weighted(self, weights):
        return replace(self, weights=np.broadcast_to(weights, len(self)).astype(float))

    def evaluator(self, **settings):
        if self.task == "binary":
            return se.BinaryEvaluator(**settings)
        if self.task == "multiclass":
            return se.MulticlassEvaluator(NAMES, **settings)
        return se.MultilabelEvaluator(NAMES, threshold=THRESHOLDS, **settings)

    def one_by_one(self, method):
        columns = (self.truths, self.scores, self.weights, self.times)
        for truth, score, weight, time in zip(*(c.tolist() for c in columns), strict=True):
            if self.task == "multiclass":
                score = dict(zip(NAMES, score, strict=True))
            method(truth, score, weight=weight, time=time)

    def at_once(self, evaluator):
        weight = 1.0 if (self.weights == 1).all() else self.weights
        evaluator.update_many(self.truths, self.scores, weight=weight, time=self.times)
        return evaluator


def make_stream(task, seed, n=400, weighted=True, digits=3):
    """Scores with ties, and a sample about every second, somewhat out of order."""
    rng = np.random.default_rng(seed)
    if task == "multiclass":
        codes = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
        truths = np.array(NAMES)[codes]
        scores = softmax(rng.normal(size=(n, 4)) + 1.5 * np.eye(4)[codes], axis=1)
    else:
        truths = rng.random(n if task == "binary" else (n, 4)) < 0.35
        scores = expit(1.5 * (rng.normal(size=truths.shape) + 1.2 * truths - 0.7))
    weights = rng.choice([0, 0.1, 1, 1.7, 30], n) if weighted else np.ones(n)
    times = 1_700_000_000 + np.arange(n) + rng.normal(0, 20, n).round(2)
    return Stream(task, truths, scores.round(digits), weights, times)


def binary_reference(truths, scores, weights, threshold=0.5):
    said, w = scores > threshold, {"sample_weight": weights}
    tn, fp, fn, tp = sk.confusion_matrix(truths, said, labels=[False, True], **w).ravel()
    fpr, tpr, _ = sk.roc_curve(truths, scores, drop_intermediate=False, **w)
    precisions, recalls, _ = sk.precision_recall_curve(truths, scores, **w)
    auc = sk.roc_auc_score(truths, scores, **w)
    precision, recall = sk.precision_score(truths, said, **w), sk.recall_score(truths, said, **w)
    specificity = sk.recall_score(~truths, ~said, **w)
    reference = {
        "accuracy": sk.accuracy_score(truths, said, **w),
        "balanced_accuracy": sk.balanced_accuracy_score(truths, said, **w),
        "precision": precision,
        "recall": recall,
        "specificity": specificity,
        "npv": sk.precision_score(~truths, ~said, **w),
        "fpr": 1 - specificity,
        "fnr": 1 - recall,
        "f1": sk.f1_score(truths, said, **w),
        "jaccard": sk.jaccard_score(truths, said, **w),
        "fowlkes_mallows": math.sqrt(precision * recall),
        "geometric_mean": math.sqrt(recall * specificity),
        "mcc": sk.matthews_corrcoef(truths, said, **w),
        "cohen_kappa": sk.cohen_kappa_score(truths, said, **w),
        "prevalence": (tp + fn) / (tp + fp + fn + tn),
        "roc_auc": auc,
        "average_precision": sk.average_precision_score(truths, scores, **w),
        "gini": 2 * auc - 1,
        "ks": np.abs(tpr - fpr).max(),
        "eer": _equal_error_rate(fpr, tpr),
        "partial_auc(0.2)": sk.roc_auc_score(truths, scores, max_fpr=0.2, **w),
        "recall_at_fpr(0.1)": tpr[fpr <= 0.1 + 1e-13].max(),
        "precision_at_recall(0.8)": precisions[recalls >= 0.8 - 1e-13].max(),
    }
    if (weights == 1).all():
        reference["ks"] = ks_2samp(scores[truths], scores[~truths], method="asymp").statistic
    if scores.min() >= 0 and scores.max() <= 1:
        reference["ece"] = _calibration_error(truths, scores, weights)
        reference["log_loss"] = sk.log_loss(truths, scores, **w)
        reference["brier"] = sk.brier_score_loss(truths, scores, **w)
    return reference


def _calibration_error(truths, scores, weights):
    slots = np.digitize(scores, np.linspace(0, 1, 11)[1:-1], right=True)
    gaps = [abs(((truths - scores) * weights)[slots == slot].sum()) for slot in range(10)]
    return sum(gaps) / weights.sum()


def _equal_error_rate(fpr, tpr):
    after = np.argmax(fpr >= 1 - tpr)
    short, over = 1 - tpr[after - 1] - fpr[after - 1], fpr[after] - (1 - tpr[after])
    return fpr[after - 1] + (fpr[after] - fpr[after - 1]) * short / (short + over)


def _averaged_reference(truths, said, indicators, scores, weights, averages):
    reference = {"accuracy": sk.accuracy_score(truths, said, sample_weight=weights)}
    for average in averages:
        options = {"average": average, "sample_weight": weights}
        for name in ("precision", "recall", "f1", "jaccard"):
            reference[f"{name}_{average}"] = getattr(sk, f"{name}_score")(truths, said, **options)
        for name in ("roc_auc", "average_precision"):
            rows = np.ones(len(scores), bool)
            if average == "samples":  # we leave out the rows where a ranking is undefined
                rows = indicators.any(1) & ((name != "roc_auc") | ~indicators.all(1))
            reference[f"{name}_{average}"] = (
                _mean_over_rows(name, indicators[rows], scores[rows], weights[rows])
                if average == "samples"
                else getattr(sk, f"{name}_score")(indicators, scores, **options)
            )
    precision, recall = reference["precision_macro"], reference["recall_macro"]
    return reference | {"f1_macro_pr": 2 * precision * recall / (precision + recall)}


def _mean_over_rows(name, indicators, scores, weights):
    """By brute force, as scikit-learn takes a millisecond a row."""
    above = scores[:, :, None] - scores[:, None, :]
    if name == "roc_auc":
        pairs = indicators[:, :, None] & ~indicators[:, None, :]
        values = (pairs * (np.sign(above) + 1) / 2).sum((1, 2)) / pairs.sum((1, 2))
    else:
        precisions = ((above <= 0) & indicators[:, None, :]).sum(2) / (above <= 0).sum(2)
        values = (precisions * indicators).sum(1) / indicators.sum(1)
    return np.average(values, weights=weights)


def reference_metrics(stream):
    stream = stream[stream.weights > 0]
    truths, scores, weights = stream.truths, stream.scores, stream.weights
    w = {"sample_weight": weights}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if stream.task == "binary":
            return binary_reference(truths, scores, weights)
        averages = ["micro", "macro", "weighted"]
        if stream.task == "multilabel":
            said, averages = scores > THRESHOLDS, [*averages, "samples"]
            reference = _averaged_reference(truths, said, truths, scores, weights, averages)
            return reference | {"hamming_loss": sk.hamming_loss(truths, said, **w)}
        said, indicators = np.array(NAMES)[scores.argmax(1)], truths[:, None] == np.array(NAMES)
        return _averaged_reference(truths, said, indicators, scores, weights, averages) | {
            "balanced_accuracy": sk.balanced_accuracy_score(truths, said, **w),
            "geometric_mean": sk.recall_score(truths, said, average=None, **w).prod() ** (1 / 4),
            "mcc": sk.matthews_corrcoef(truths, said, **w),
            "cohen_kappa": sk.cohen_kappa_score(truths, said, **w),
            **{
                f"weighted_kappa({kind})": sk.cohen_kappa_score(
                    truths, said, labels=NAMES, weights=kind, **w
                )
                for kind in ("linear", "quadratic")
            },
            "log_loss": sk.log_loss(truths, scores, labels=NAMES, **w),
            "brier": sk.brier_score_loss(truths, scores, labels=NAMES, scale_by_half=False, **w),
            "ece_top": _calibration_error(truths == said, scores.max(1), weights),
            # scikit-learn gives a tie to the last class, so it gets them in reverse.
            "top_k_accuracy(2)": sk.top_k_accuracy_score(
                3 - indicators.argmax(1), scores[:, ::-1], k=2, labels=range(4), **w
            ),
        }


def flattened(node, path=""):
    """Nested data as {path: value}."""
    if not isinstance(node, dict | list | tuple):
        return {path: node}
    items = node.items() if isinstance(node, dict) else enumerate(node)
    return {k: v for key, item in items for k, v in flattened(item, f"{path}/{key}").items()}


def _full_report(evaluator):
    is_multiclass = isinstance(evaluator, se.MulticlassEvaluator)
    return evaluator.report(["top_k_accuracy(2)"]) if is_multiclass else evaluator.report()


def assert_same_report(first, second, ignore=()):
    """Equal to rounding, apart from keys that hold any word in `ignore`."""
    got, wanted = (
        {
            k: v
            for k, v in flattened(_full_report(ev).to_dict()).items()
            if not any(map(k.count, ignore))
        }
        for ev in (first, second)
    )
    assert got.keys() == wanted.keys()
    for key, value in wanted.items():
        if isinstance(value, int | float):
            assert math.isclose(got[key], value, rel_tol=1e-9, abs_tol=1e-11), key
        else:
            assert got[key] == value, key


def assert_same_within_bounds(first, second, ignore=()):
    """Past `max_bins` the bins depend on order, so what is read from them agrees only so far."""
    ours, theirs = first.report(), second.report()
    is_exact = all(low == high for r in (ours, theirs) for low, high in r.bounds.values())
    from_bins = ["roc_auc", "average_precision", "gini", "/ks", "/eer", "/ece", "notes"]
    from_bins += ["intervals/log_loss", "intervals/brier"]
    assert_same_report(first, second, [*ignore, *([] if is_exact else from_bins)])
    for key, (low, high) in ours.bounds.items():
        least, most = theirs.bounds[key]
        assert math.isnan(low) or max(low, least) <= min(high, most) + 1e-11, key


def awkward_scores(rng, n):
    special = [0.0, -0.0, 0.5, 1.0, 5e-324, -5e-324, 1e290, -1e290, 1 - 2**-53, 1 + 2**-52]
    special += [math.nextafter(0.5, 0), math.nextafter(0.5, 1)]
    kinds = [
        rng.choice(special, n),
        rng.choice([-1, 1], n) * 10.0 ** rng.uniform(-320, 290, n),
        expit(rng.normal(0, 15, n)),
        rng.random(n).round(2),
    ]
    return np.choose(rng.integers(0, len(kinds), n), kinds)
