"""The sketch's stated accuracy, on every shape of scores and by every route."""

import json
import subprocess
import sys
from functools import lru_cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import linear_model, naive_bayes, pipeline, preprocessing
from sklearn import metrics as sk

import streameval as se
from scripts.benchmark import shapes
from scripts.benchmark.exact import Exact

# The pure engine, which the stress test holds to the same bins, gets a model to a scale of 1:16.
SCALE = 1 if se.ENGINE == "compiled" else 16
N, MAX_BINS = 1_000_000 // SCALE, 16_384 // SCALE


def fed(labels, scores, weight=1.0):
    evaluator = se.BinaryEvaluator(max_bins=MAX_BINS)
    evaluator.update_many(labels, scores, weight=weight)
    return evaluator


def merged(labels, scores, shards):
    parts = map(fed, np.array_split(labels, shards), np.array_split(scores, shards))
    whole = next(parts)
    for part in parts:
        whole._absorb(part)
    return whole


def assert_accurate(evaluator, exact, auc_error=2e-5):
    low, high = evaluator.bounds("roc_auc")
    assert low - 1e-12 <= exact.auc <= high + 1e-12
    assert high - low <= 2 * 2e-4 * SCALE
    assert evaluator.roc_auc() == pytest.approx(exact.auc, abs=auc_error * SCALE)
    assert evaluator.average_precision() == pytest.approx(exact.average_precision, abs=2e-4 * SCALE)


def assert_counts_are_close(evaluator, exact):
    fpr, tpr, thresholds = evaluator.roc_curve()
    np.testing.assert_allclose((fpr, tpr), exact.rates_at(thresholds), atol=1e-3 * SCALE)
    for threshold in exact.scores[:: len(exact.scores) // 10]:
        rates = evaluator.fpr(threshold=threshold), evaluator.recall(threshold=threshold)
        assert rates == pytest.approx(exact.rates_at(threshold), abs=1e-3 * SCALE)


@lru_cache(1)
def drawn(shape):
    labels, scores = shapes.draw(shape, N)
    return labels, scores, Exact(labels, scores)


def test_the_exact_figures_are_scikit_learns():
    labels, scores = shapes.draw("forest votes", 2000)
    weights = np.random.default_rng(0).random(2000)
    exact, data = Exact(labels, scores, weights), {"y_score": scores, "sample_weight": weights}
    assert exact.auc == pytest.approx(sk.roc_auc_score(labels, **data))
    assert exact.average_precision == pytest.approx(sk.average_precision_score(labels, **data))
    recall = sk.recall_score(labels, scores > 0.3, sample_weight=weights)
    assert exact.rates_at(0.3)[1] == pytest.approx(recall)


@pytest.mark.parametrize("shape", shapes.ALL)
@pytest.mark.slow
def test_any_order_merge_or_weights(shape):
    labels, scores, exact = drawn(shape)
    auc_error = 2e-6 * SCALE**0.5 if shape in shapes.ORDINARY else 2e-5
    orders = slice(None), exact.order, exact.order[::-1]
    routes = [fed(labels[order], scores[order]) for order in orders]
    for evaluator in [*routes, merged(labels, scores, 8), merged(labels, scores, 1000)]:
        assert_accurate(evaluator, exact, auc_error)
        assert_counts_are_close(evaluator, exact)
    assert "max_bins" not in str(routes[0].report()) or SCALE > 1
    weights = np.random.default_rng(1).lognormal(size=N)
    weighted, exact = fed(labels, scores, weights), Exact(labels, scores, weights)
    assert_accurate(weighted, exact, auc_error)
    assert_counts_are_close(weighted, exact)


@pytest.mark.parametrize("seed", range(6))
def test_any_rising_transform(seed):
    """It is a broken line through knots whose gaps differ by up to a billion times."""
    rng, (labels, signal, _) = np.random.default_rng(seed), drawn("logits")
    knots = np.sort(rng.choice(signal, rng.integers(2, 200)))
    knots = np.concatenate([[signal.min()], knots, [signal.max()]])
    heights = (10 ** rng.uniform(-9, 0, len(knots))).cumsum()
    scale, offset = 10 ** rng.uniform(-20, 20), rng.choice([0, -0.5, 3]) * heights[-1]
    scores = scale * (np.interp(signal, knots, heights) + offset)
    assert_accurate(fed(labels, scores), Exact(labels, scores))


@pytest.mark.parametrize("model", ["scaled logistic", "naive Bayes"])
def test_real_models_of_heavy_tailed_features(model):
    rng, n = np.random.default_rng(0), 300_000 // SCALE
    labels = rng.random(n) < 0.1
    features = np.exp(4 * rng.normal(0.5 * labels[:, None], size=(n, 2)))
    logistic = pipeline.make_pipeline(
        preprocessing.StandardScaler(), linear_model.LogisticRegression()
    )
    model = logistic if model == "scaled logistic" else naive_bayes.GaussianNB()
    scores = model.fit(features, labels).predict_proba(features)[:, 1]
    assert_accurate(evaluator := fed(labels, scores), exact := Exact(labels, scores))
    assert_counts_are_close(evaluator, exact)


@pytest.mark.parametrize("shape", ["spike", "percent", "late spike"])
class TestOnCrowdedScores:
    @pytest.mark.parametrize("per_pane", [2000, 25_000])
    def test_sliding_while_it_is_asked(self, shape, per_pane):
        (labels, scores, _), size = drawn(shape), per_pane // SCALE
        evaluator = se.BinaryEvaluator(window=se.Sliding(30, step=1), max_bins=MAX_BINS)
        first = max(N // 2 - 45 * size, 0)
        for second, start in enumerate(range(first, min(first + 58 * size, N), size)):
            rows = slice(start, start + size)
            evaluator.update_many(labels[rows], scores[rows], time=second)
            running = evaluator.roc_auc()
        held = slice(start - 29 * size, start + size)
        exact = Exact(labels[held], scores[held])
        slack = (N / 30 / size) ** 0.5  # errors are stated for a million samples
        assert running == pytest.approx(exact.auc, abs=2e-5 * SCALE * slack)
        assert_accurate(evaluator, exact, 2e-5 * slack)

    def test_decay(self, shape):
        labels, scores, _ = drawn(shape)
        evaluator = se.BinaryEvaluator(window=se.Decay(N // 4), max_bins=MAX_BINS)
        evaluator.update_many(labels, scores)
        assert_accurate(evaluator, Exact(labels, scores, 2 ** (np.arange(N) / (N // 4))))

    def test_segments_classes_and_river(self, shape):
        labels, scores, exact = drawn(shape)
        by_site = se.Segmented(se.BinaryEvaluator(max_bins=MAX_BINS), by="site")
        by_site.update_many(labels, scores, segment={"site": np.arange(N) % 7 > 0})
        assert_accurate(by_site.overall, exact)
        most = np.arange(N) % 7 > 0
        assert_accurate(by_site.where(site=True), Exact(labels[most], scores[most]))
        classes = se.MulticlassEvaluator([0, 1], max_bins=MAX_BINS)
        classes.update_many(labels.astype(int), np.column_stack([-scores, scores]))
        assert classes.roc_auc() == pytest.approx(exact.auc, abs=2e-5 * SCALE)
        metric = se.river.ROCAUC()
        metric.update_many(labels, scores)
        assert metric.get() == pytest.approx(exact.auc, abs=2e-5 * SCALE)

    def test_what_reads_the_sketch(self, shape):
        labels, scores, exact = drawn(shape)
        scores = scores / 128 if shape == "percent" else scores
        evaluator, error = fed(labels, scores), 1e-3 * SCALE
        ks = stats.ks_2samp(scores[labels], scores[~labels], method="asymp").statistic
        assert evaluator.ks() == pytest.approx(ks, abs=error)
        bands = np.searchsorted(np.arange(1, 10) / 10, scores)
        ece = np.abs(np.bincount(bands, labels - scores)).sum() / N
        assert evaluator.ece() == pytest.approx(ece, abs=error)
        best, precisions = evaluator.best_threshold("f1"), exact.tp[1:] / (exact.tp + exact.fp)[1:]
        most = (2 * exact.tp / (exact.tp + exact.fp + labels.sum())).max()
        assert sk.f1_score(labels, scores > best.threshold) == pytest.approx(most, abs=error)
        for recall in (0.3, 0.6, 0.9, 1):
            said = scores > evaluator.best_threshold("precision", min_recall=recall).threshold
            assert said[labels].mean() >= recall
            most = precisions[exact.tp[1:] >= recall * labels.sum()].max()
            assert labels[said].mean() == pytest.approx(most, abs=3 * error)

    def test_estimates(self, shape):
        _, scores, _ = drawn(shape)
        rng, scores = np.random.default_rng(0), scores[::5]
        chances = special.expit(4 * stats.rankdata(scores) / len(scores) - 3)
        labels = rng.random(len(scores)) < chances
        live = se.LabelFreeEvaluator(fed(labels[::2], scores[::2]))
        live.update_many(scores[1::2])
        exact = Exact(labels[1::2], scores[1::2])
        assert live.metric("roc_auc") == pytest.approx(exact.auc, abs=0.01 * SCALE**0.5)
        assert live.psi() < 1e-3 * SCALE


@pytest.mark.slow
def test_a_window_kept_by_reverts_stays_fine():
    n, size = N // 2, N // 50
    labels, scores = shapes.draw("balanced", n)
    samples, evaluator = list(zip(labels.tolist(), scores.tolist(), strict=True)), fed([], [])
    for place, sample in enumerate(samples):
        evaluator.update(*sample)
        if place >= size:
            evaluator.revert(*samples[place - size])
    assert_accurate(evaluator, Exact(labels[-size:], scores[-size:]))


def test_sliding_keeps_no_error_of_scores_that_have_left():
    labels, scores, _ = drawn("late spike")
    evaluator, size = se.BinaryEvaluator(window=se.Sliding(20, step=1), max_bins=MAX_BINS), N // 100
    for second in range(30, 75):
        rows = slice(second * size, (second + 1) * size)
        evaluator.update_many(labels[rows], scores[rows], time=second)
        low, high = evaluator.copy().bounds("roc_auc") if second > 68 else (0, 1)
        assert low <= evaluator.roc_auc() <= high
    held = slice(55 * size, 75 * size)
    assert evaluator.roc_auc() == pytest.approx(
        Exact(labels[held], scores[held]).auc, abs=3e-6 * SCALE**1.5
    )


@pytest.mark.parametrize("tie", [0.0, 0.4, 1.0])
@pytest.mark.parametrize("share", [0.3, 0.92])
def test_psi_sees_a_shift_away_from_a_tie(tie, share):
    rng = np.random.default_rng(0)
    known = np.where(rng.random(5000) < share, tie, rng.random(5000))
    live = se.LabelFreeEvaluator(fed(rng.random(5000) < 0.5, known))
    live.update_many(np.where(known == tie, abs(tie - 1e-9), known))
    assert live.psi() > 2


@pytest.mark.slow
def test_commands_give_the_same_accurate_number_however_they_are_restarted(tmp_path):
    labels, scores = shapes.draw("late spike", 300_000 // SCALE)
    frame, log = pd.DataFrame({"label": labels * 1, "score": scores}), tmp_path / "log.csv"

    def auc_of(*arguments):
        options = ["--max-bins", str(MAX_BINS), "--format", "json"]
        command = [sys.executable, "-m", "streameval", *map(str, arguments), *options]
        return json.loads(subprocess.check_output(command))["metrics"]["roc_auc"]

    for part in np.array_split(np.arange(len(frame)), 3):
        frame.iloc[part].to_csv(log, mode="a", index=False, header=not part[0])
        watched = auc_of("watch", log, "--once", "--state", tmp_path / "state")
    assert watched == auc_of("replay", log) == fed(labels, scores).roc_auc()
    assert watched == pytest.approx(Exact(labels, scores).auc, abs=2e-5 * SCALE)
