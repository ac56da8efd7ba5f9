"""Binary metrics at their edges, curves, other thresholds and intervals."""

import math

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import streameval as se
from streameval.metrics.names import report_keys
from streameval.metrics.table import CountMetric
from tests.streams import binary_reference, make_stream

METRICS = {name: key.metric for name, key in report_keys("binary").items()}
COUNT_METRICS = [name for name, metric in METRICS.items() if isinstance(metric, CountMetric)]


def fed(labels, scores=None, *, y_pred=None, weight=1.0, **settings):
    evaluator = se.BinaryEvaluator(**settings)
    evaluator.update_many(labels, scores, y_pred=y_pred, weight=weight)
    return evaluator


@pytest.fixture
def stream():
    stream = make_stream("binary", 5, n=600, digits=4)
    return stream[stream.weights > 0]


@pytest.mark.parametrize(
    ("labels", "scores", "auc"),
    [
        pytest.param([0, 1, 0, 1], [3e-9, 7e-9, 5e-300, 6e-300], 0.75, id="all small"),
        pytest.param([0, 1, 0, 1], [4, 7, 40, 900], 0.75, id="large logits"),
        pytest.param([0, 1, 0, 1], [-1e290, -5, 5, 1e290], 0.75, id="the limits"),
        pytest.param([0, 1, 1], [1 - 2e-16, 1 - 1e-16, 1.0], 1.0, id="all but one"),
        pytest.param([0, 1], [0.0, -0.0], 0.5, id="signed zeros tie"),
        pytest.param([0, 1, 0], [0.7, 0.7, 0.7], 0.5, id="constant"),
        pytest.param([1, 0], [0.2, 0.6], 0.0, id="perfectly wrong"),
    ],
)
def test_auc_is_right_on_any_scale(labels, scores, auc):
    evaluator = fed(labels, scores)
    assert evaluator.roc_auc() == auc
    assert evaluator.bounds("roc_auc") == (auc, auc)


def test_every_metric_in_the_table_is_a_method(stream):
    evaluator = stream.at_once(stream.evaluator())
    assert {name: getattr(evaluator, name)() for name in METRICS} == evaluator.report().metrics


def test_a_score_at_the_threshold_is_negative():
    evaluator = fed([1, 0], [0.3, 0.3], threshold=0.3)
    evaluator.update(1, 0.3)
    assert evaluator.confusion() == (0, 0, 2, 1)


def test_an_empty_evaluator_has_no_values():
    evaluator = se.BinaryEvaluator()
    assert all(math.isnan(evaluator.metric(name)) for name in METRICS)
    assert all(math.isnan(end) for name in METRICS for end in evaluator.bounds(name))
    assert all(map(math.isnan, [*evaluator.interval("roc_auc"), evaluator.f1(threshold=0.1)]))
    curves = ("roc_curve", "pr_curve", "det_curve", "calibration_curve")
    assert {len(axis) for curve in curves for axis in getattr(evaluator, curve)()} == {0}


def test_one_class_leaves_only_what_needs_the_other_undefined():
    report = fed([1, 1], [0.2, 0.7]).report()
    assert (report.metrics["recall"], report.metrics["balanced_accuracy"]) == (0.5, 0.5)
    assert report.undefined["roc_auc"] == "no scored sample is negative"
    assert report.undefined["specificity"] == "no sample is negative"
    assert (
        fed([1, 0], [0.2, 0.1]).report().undefined["precision"] == "nothing is predicted positive"
    )


def test_losses_are_undefined_only_while_a_score_is_outside_the_unit_interval():
    evaluator = fed([1, 0], [1.0, 1.0])
    evaluator.update(1, 1.5)
    assert all(map(math.isnan, (evaluator.log_loss(), evaluator.brier(), evaluator.ece())))
    assert len(evaluator.calibration_curve().observed) == 0
    evaluator.revert(1, 1.5)
    assert evaluator.log_loss() == pytest.approx(sk.log_loss([1, 0], [1.0, 1.0]))


@pytest.mark.parametrize("share_outside", [0, 0.3])
def test_a_large_batch_sums_its_losses_like_single_updates(share_outside):
    rng = np.random.default_rng(0)
    labels, scores = rng.random(3001) < 0.5, rng.choice([0.0, -0.0, 1.0, 1e-30, 0.4, 0.9], 3001)
    outside = rng.random(3001) < share_outside
    evaluator = fed(labels, np.where(outside, 7.0, scores))
    for label in labels[outside]:
        evaluator.revert(label, 7.0)
    labels, scores = labels[~outside], scores[~outside]
    assert evaluator.log_loss() == pytest.approx(sk.log_loss(labels, scores), rel=1e-12)
    assert evaluator.brier() == pytest.approx(sk.brier_score_loss(labels, scores), rel=1e-12)


def test_y_pred_overrules_the_threshold_but_not_the_sketch():
    evaluator = fed([1, 0], [0.9, 0.1], y_pred=[0, 1])
    assert (evaluator.accuracy(), evaluator.accuracy(threshold=0.5)) == (0, 1)
    assert evaluator.roc_auc() == 1


def test_y_pred_alone_gives_count_metrics_only():
    evaluator = fed([0, 1, 1], y_pred=[0, 1, 0], weight=[4, 3, 1])
    kappa = sk.cohen_kappa_score([0, 1, 1], [0, 1, 0], sample_weight=[4, 3, 1])
    assert evaluator.cohen_kappa() == pytest.approx(kappa)
    assert evaluator.report().undefined["roc_auc"] == "no sample has a score"
    evaluator.update(1, 0.4)
    assert "Only 1 of 4 samples have a score" in str(evaluator.report())


@pytest.mark.parametrize(
    ("positive", "negative"), [("spam", "ham"), (0, 1), (False, True), (2, -1)]
)
def test_any_label_can_be_the_positive_one(positive, negative):
    evaluator = fed([positive, negative], [0.9, 0.1], positive=positive)
    for _ in range(2):
        evaluator.update(positive, y_pred=positive)
        evaluator.update("another", 0.2)
    assert evaluator.confusion() == (3, 0, 0, 3)


@pytest.mark.parametrize("beta", [0.5, 2])
def test_fbeta(stream, beta):
    said = stream.scores > 0.5
    wanted = sk.fbeta_score(stream.truths, said, beta=beta, sample_weight=stream.weights)
    evaluator = stream.at_once(stream.evaluator())
    assert evaluator.fbeta(beta) == pytest.approx(wanted)
    assert evaluator.metric("fbeta", beta=beta) == evaluator.fbeta(beta)


@pytest.mark.parametrize("max_bins", [None, 40, 3])
def test_other_thresholds_lie_inside_their_bounds(stream, max_bins):
    evaluator = stream.at_once(stream.evaluator(max_bins=max_bins))
    for threshold in (0.07, float(stream.scores[0]), 0.62, 0.9):
        exact = binary_reference(stream.truths, stream.scores, stream.weights, threshold)
        for name in COUNT_METRICS:
            low, high = evaluator.bounds(name, threshold=threshold)
            assert low - 1e-12 <= exact[name] <= high + 1e-12
            assert low <= getattr(evaluator, name)(threshold=threshold) <= high
            assert max_bins or low == high


def test_the_operating_threshold_is_exact_however_coarse_the_sketch(stream):
    evaluator = stream.at_once(stream.evaluator(threshold=0.61, max_bins=2))
    exact = binary_reference(stream.truths, stream.scores, stream.weights, 0.61)["f1"]
    assert evaluator.bounds("f1", threshold=0.61) == pytest.approx((exact, exact))


def test_curves_agree_with_scikit_learn(stream):
    evaluator, data = stream.at_once(stream.evaluator()), (stream.truths, stream.scores)
    fpr, tpr, _ = sk.roc_curve(*data, sample_weight=stream.weights, drop_intermediate=False)
    np.testing.assert_allclose(evaluator.roc_curve()[:2], (fpr, tpr), atol=1e-12)
    np.testing.assert_allclose(evaluator.det_curve()[:2], (fpr, 1 - tpr), atol=1e-12)
    precision, recall, _ = sk.precision_recall_curve(*data, sample_weight=stream.weights)
    np.testing.assert_allclose(evaluator.pr_curve()[:2], (precision[-2::-1], recall[-2::-1]))
    curve = fed(stream.truths, stream.scores.round(1)).calibration_curve(5)
    wanted = calibration_curve(stream.truths, stream.scores.round(1), n_bins=5, strategy="uniform")
    np.testing.assert_allclose(curve[:2], wanted)
    assert curve.weight.sum() == len(stream)


@pytest.mark.parametrize("max_bins", [None, 25])
@pytest.mark.parametrize("scale", [lambda s: s, lambda s: s.round(), lambda s: 1e5 * s - 4e4])
def test_a_reported_threshold_reproduces_its_point(stream, max_bins, scale):
    truths, scores = stream.truths, scale(stream.scores)
    evaluator = fed(truths, scores, max_bins=max_bins)

    def check(name, threshold, reported, exact):
        """Only at a cut that a split left in doubt may the two differ, and then within bounds."""
        low, high = evaluator.bounds(name, threshold=threshold)
        assert reported == pytest.approx(evaluator.metric(name, threshold=threshold))
        assert low - 1e-12 <= exact <= high + 1e-12
        assert max_bins or low == high

    for fpr, tpr, threshold in zip(*evaluator.roc_curve(), strict=True):
        check("fpr", threshold, fpr, (scores > threshold)[~truths].mean())
        check("recall", threshold, tpr, (scores > threshold)[truths].mean())
    for precision, _, threshold in zip(*evaluator.pr_curve(), strict=True):
        check("precision", threshold, precision, truths[scores > threshold].mean())


def test_precision_at_another_prevalence_equals_reweighting(stream):
    truths, said = stream.truths, stream.scores > 0.6
    weights = np.where(truths, 0.01 / truths.mean(), 0.99 / (1 - truths.mean()))
    got = fed(truths, stream.scores).precision(threshold=0.6, prevalence=0.01)
    assert got == pytest.approx(sk.precision_score(truths, said, sample_weight=weights))


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize(("hits", "misses"), [(0, 9), (9, 0), (3, 14), (500, 31)])
def test_wilson_agrees_with_scipy(level, hits, misses):
    evaluator = fed([1] * (hits + misses), [0.9] * hits + [0.1] * misses)
    wanted = binomtest(hits, hits + misses).proportion_ci(level, method="wilson")
    assert evaluator.interval("recall", level) == pytest.approx(tuple(wanted))
    assert evaluator.interval("recall", level, threshold=0.3) == pytest.approx(tuple(wanted))


def test_delong_agrees_with_brute_force(stream):
    scores = stream.scores.round(1)
    wins = (np.sign(scores[stream.truths, None] - scores[~stream.truths]) + 1) / 2
    variance = sum(np.var(wins.mean(axis), ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    wanted = norm.interval(0.9, wins.mean(), math.sqrt(variance))
    assert fed(stream.truths, scores).interval("roc_auc", 0.9) == pytest.approx(wanted)


def test_scaling_all_weights_changes_no_interval(stream):
    light, heavy = (fed(stream.truths, stream.scores, weight=w * stream.weights) for w in (1, 1e6))
    for name, interval in light.report().intervals.items():
        assert heavy.interval(name) == pytest.approx(interval)


def test_intervals_cover_the_truth_when_negatives_are_downsampled():
    rng, covered = np.random.default_rng(0), np.zeros(2)
    truth = [norm.cdf(1 / math.sqrt(2)), 1 / (1 + 20 * norm.sf(0.5) / norm.sf(-0.5))]
    for _ in range(200):
        labels = rng.random(300) < 0.5
        evaluator = se.BinaryEvaluator(threshold=0.5)
        evaluator.update_many(labels, rng.normal(labels), weight=np.where(labels, 1, 20))
        low, high = np.transpose([evaluator.interval(name) for name in ("roc_auc", "precision")])
        covered += (low <= truth) & (truth <= high)
    assert covered / 200 == pytest.approx([0.95, 0.95], abs=0.04)


def test_counts_go_beyond_32_bits(stream, tmp_path):
    once = evaluator = fed(stream.truths, stream.scores)
    for _ in range(40):
        evaluator = evaluator.merge(evaluator)
    evaluator.roc_auc()
    evaluator.update(True, 0.5)
    evaluator.revert(True, 0.5)
    evaluator.save(tmp_path / "huge.seval")
    for huge in (evaluator, se.load(tmp_path / "huge.seval")):
        assert huge.n == len(stream) << 40
        assert huge.report().metrics == pytest.approx(once.report().metrics)


@pytest.mark.parametrize("weight", [1e-100, 1e100])
def test_weights_at_their_limits_change_no_metric(stream, weight):
    report = fed(stream.truths, stream.scores, weight=weight).report()
    plain = fed(stream.truths, stream.scores).report()
    assert report.metrics == pytest.approx(plain.metrics)
    assert report.intervals["roc_auc"] == pytest.approx(plain.intervals["roc_auc"])


def test_the_accumulators_work_alone(stream):
    counts, sketch = se.ConfusionCounts(), se.ScoreSketch()
    counts.update_many(stream.truths, stream.scores > 0.5, weight=stream.weights)
    sketch.update_many(stream.truths, stream.scores, weight=stream.weights)
    for accumulator in (counts, sketch):
        accumulator.update(True, 1, weight=3)
        accumulator.revert(True, 1, weight=3)
    exact = binary_reference(stream.truths, stream.scores, stream.weights)
    assert counts.merge(counts).n == sketch.merge(sketch).n == 2 * len(stream)
    assert counts.tp / (counts.tp + counts.fp) == pytest.approx(exact["precision"])
    assert counts.tn / (counts.tn + counts.fn) == pytest.approx(exact["npv"])
    assert sketch.exact
    assert sketch.roc_auc() == pytest.approx(exact["roc_auc"])
    assert sketch.bins().low.tolist() == sorted(set(stream.scores))
    with pytest.raises(se.InputError, match="ScoreSketch with a ConfusionCounts"):
        sketch.merge(counts)
