"""Intervals beyond Wilson's and DeLong's, against a jackknife that leaves each sample out."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import streameval as se
from streameval.accumulators import engine
from streameval.accumulators.pure import scatter, wilson
from streameval.accumulators.sketch import Sketch
from streameval.metrics import counts
from streameval.metrics.intervals import widened
from tests.streams import awkward_scores

Z = stats.norm.isf(0.025)


def fed(evaluator, *columns, **named):
    evaluator.update_many(*columns, **named)
    return evaluator


def binary_cases(seed, size=150):
    rng = np.random.default_rng(seed)
    truths = rng.random(size) < 0.4
    return truths, special.expit(rng.normal(1.2 * truths - 0.8)), rng.uniform(0.5, 2, size)


def class_cases(seed, size=120, classes=3):
    rng = np.random.default_rng(seed)
    truths = rng.integers(classes, size=size)
    signals = rng.normal(truths[:, None] == np.arange(classes))
    return truths, special.softmax(signals, axis=1)


def pulls_of(metric, *columns):
    """The metric's value, and how much lower it is without each sample."""
    value, rows = metric(*columns), np.arange(len(columns[0]))
    return value, np.array([value - metric(*(c[rows != row] for c in columns)) for row in rows])


def student(pulls):
    """The reach of an interval, at Satterthwaite's degrees of freedom."""
    variance = (pulls**2).sum()
    return stats.t.isf(0.025, 2 * variance**2 / (pulls**4).sum()) * math.sqrt(variance)


def on_log_odds(centre, reach, least=0, most=1):
    share = (centre - least) / (most - least)
    step = reach / (most - least) / (share * (1 - share))
    return least + (most - least) * special.expit(special.logit(share) + np.array([-step, step]))


def average_precision(truths, scores, weights):
    """By brute force, as scikit-learn takes a millisecond."""
    above = (scores[truths, None] <= scores) * weights
    return np.average(above @ truths / above.sum(1), weights=weights[truths])


@pytest.mark.parametrize("digits", [1, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_average_precision_has_the_jackknifes_interval(digits, weighted):
    truths, scores, weights = binary_cases(0)
    cases = truths, scores.round(digits), weights**weighted
    value, pulls = pulls_of(average_precision, *cases)
    assert value == pytest.approx(sk.average_precision_score(*cases[:2], sample_weight=cases[2]))
    found = fed(se.BinaryEvaluator(), *cases[:2], weight=cases[2]).interval("average_precision")
    assert found == pytest.approx(
        on_log_odds(value + pulls.sum(), student(pulls)), abs=3e-3 if weighted else 1e-3
    )


@pytest.mark.parametrize("max_bins", [16, 64])
def test_the_interval_of_average_precision_allows_for_a_coarse_sketch(max_bins):
    truths, scores, _ = binary_cases(0, 50_000)
    low, high = fed(se.BinaryEvaluator(max_bins=max_bins), truths, scores).interval(
        "average_precision"
    )
    assert low < sk.average_precision_score(truths, scores) < high


def test_the_losses_allow_for_weights_that_follow_the_score():
    truths, scores, _ = binary_cases(1, 400)
    weights = np.where(scores < 0.3, 10.0, 1.0)
    evaluator = fed(se.BinaryEvaluator(), truths, scores, weight=weights)
    errors = np.abs(truths - scores)
    for name, losses in {"log_loss": -np.log1p(-errors), "brier": errors**2}.items():
        value = np.average(losses, weights=weights)
        reach = student(weights * (losses - value) / weights.sum())
        wanted = value * np.exp(np.array([-reach, reach]) / value)
        wanted = on_log_odds(value, reach) if name == "brier" else wanted
        assert evaluator.interval(name) == pytest.approx(wanted, rel=1e-3)


def test_a_model_without_errors_so_far_may_yet_make_some():
    truths = np.arange(100) % 2
    for evaluator in (se.BinaryEvaluator(), se.MulticlassEvaluator([0, 1])):
        is_binary = evaluator.task == "binary"
        report = fed(evaluator, truths, truths * 1.0 if is_binary else np.eye(2)[truths]).report()
        assert all(low < high for low, high in report.intervals.values() if not is_binary)
        assert report.intervals["mcc"][0] < 0.95 < report.intervals["mcc"][1] == 1
        assert report.intervals["log_loss"][1] > 36 / 100


def test_a_model_that_is_always_wrong_has_no_interval_without_width():
    truths = np.arange(40) % 2
    report = fed(se.MulticlassEvaluator([0, 1]), truths, np.eye(2)[1 - truths]).report()
    assert not any(low == high for low, high in report.intervals.values())
    assert report.intervals["mcc"][1] > -0.95
    assert report.intervals["brier"][0] < 1.95
    assert report.classes[0].intervals["geometric_mean"][1] > 0.1


@pytest.mark.parametrize("name", ["balanced_accuracy", "mcc", "cohen_kappa", "geometric_mean"])
def test_any_formula_of_the_counts_covers_its_true_value(name):
    cells = np.array([0.007, 0.01, 0.003, 0.98])  # 1 positive in 100
    formula = getattr(counts, name)
    drawn = np.random.default_rng(2).multinomial(2000, cells, 2000).astype(float).tolist()
    lows, highs = np.transpose([engine.formula_interval(formula, -1, c, c, Z) for c in drawn])
    assert 0.93 <= np.mean((lows <= formula(*cells)) & (formula(*cells) <= highs)) <= 0.97


def test_the_interval_of_mcc_moves_each_count_to_the_ends_of_its_own():
    cells = [30, 12, 8, 150]
    truths, said = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], cells, axis=1)
    value, steps = sk.matthews_corrcoef(truths, said), []
    for place, count in enumerate(cells):
        for end in np.roots([1, -2 * count - Z * Z, count * count]):
            weights = [*cells[:place], end, *cells[place + 1 :]]
            moved = sk.matthews_corrcoef([1, 0, 1, 0], [1, 1, 0, 0], sample_weight=weights)
            steps.append(moved - value)
    down, up = np.linalg.norm([np.minimum(steps, 0), np.maximum(steps, 0)], axis=1)
    found = fed(se.BinaryEvaluator(), truths, y_pred=said).interval("mcc")
    assert found == pytest.approx((value - down, value + up))


@pytest.mark.parametrize("max_bins", [None, 16])
@pytest.mark.parametrize("seed", range(6))
def test_both_engines_give_the_same_pulls_and_intervals(seed, max_bins):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([9, 400]))
    scores = awkward_scores(rng, size) if seed % 2 else rng.random(size).round(2)
    sketch = Sketch(max_bins)
    sketch.add_many(np.arange(size) % 3 == 0, scores, rng.uniform(0.1, 9, size) ** (seed % 3))
    arguments = sketch.table(), sketch.weights, sketch.auc(), 0.7, 0.2
    for ours, theirs in zip(
        engine.sum_pulls(*arguments), scatter.sum_pulls(*arguments), strict=True
    ):
        assert np.ravel(ours) == pytest.approx(np.ravel(theirs), rel=1e-9, abs=1e-20)
    for _ in range(20):
        cells = tuple((rng.integers(3, size=4) * rng.random()).tolist())
        arguments = counts.mcc, -1.0, cells, tuple(c * c / 2 for c in cells), Z
        expected = wilson.formula_interval(*arguments)
        assert engine.formula_interval(*arguments) == pytest.approx(expected, nan_ok=True)


def test_metrics_of_classes_have_the_jackknifes_intervals():
    truths, scores = class_cases(3)
    said, further = scores.argmax(1), ["fbeta(2)_macro_pr", "weighted_kappa(quadratic)"]

    def report_of(*decisions):
        return fed(se.MulticlassEvaluator(), decisions[0], y_pred=decisions[1]).report(further)

    report, cells = report_of(truths, said), 3 * truths + said
    _, rows, sizes = np.unique(cells, return_index=True, return_counts=True)
    others = [report_of(np.delete(truths, row), np.delete(said, row)).metrics for row in rows]
    keys = report.intervals.keys() - {"accuracy", "log_loss", "brier"}
    assert {"f1_macro", "recall_weighted", "mcc", "balanced_accuracy", *further} <= keys
    for key in keys:
        value = report.metrics[key]
        pulls = np.repeat([value - other[key] for other in others], sizes)
        least = -1 if "kappa" in key or "mcc" in key else 0
        wanted = on_log_odds(value + pulls.sum(), Z * np.linalg.norm(pulls), least)
        assert report.intervals[key] == pytest.approx(wanted), key


def test_predictions_outside_the_classes_count_in_no_average():
    truths, scores = class_cases(4)
    said = np.where(np.arange(len(truths)) % 9, scores.argmax(1), 7)
    evaluator = fed(se.MulticlassEvaluator(range(3), trust="classes"), truths, y_pred=said)
    listed = {"labels": range(3), "average": "macro"}
    for key, least, metric in [
        ("precision_macro", 0, lambda *both: sk.precision_score(*both, **listed)),
        ("mcc", -1, sk.matthews_corrcoef),
    ]:
        _, rows, sizes = np.unique(8 * truths + said, return_index=True, return_counts=True)
        value = metric(truths, said)
        pulls = np.repeat([value - metric(*np.delete([truths, said], r, 1)) for r in rows], sizes)
        wanted = on_log_odds(value + pulls.sum(), Z * np.linalg.norm(pulls), least)
        assert evaluator.interval(key) == pytest.approx(wanted)
    report = evaluator.report([key := "weighted_kappa(linear)"])
    assert "none of the classes" in report.undefined[key]


def test_the_losses_of_classes_go_by_each_samples_loss():
    truths, scores = class_cases(5, 300)
    weights = np.random.default_rng(5).uniform(0.5, 3, 300)
    evaluator = fed(se.MulticlassEvaluator(range(3)), truths, scores, weight=weights)
    briers = np.square(scores - np.eye(3)[truths]).sum(1)
    for name, losses in {"log_loss": -np.log(scores[range(300), truths]), "brier": briers}.items():
        value = np.average(losses, weights=weights)
        reach = student(weights * (losses - value) / weights.sum())
        wanted = value * np.exp(np.array([-reach, reach]) / value)
        assert evaluator.interval(name) == pytest.approx(wanted, rel=1e-3)


def test_the_brier_score_of_an_earlier_release_has_no_interval():
    evaluator = se.load(Path(__file__).parent / "fixtures/format-1/multiclass-plain.seval")
    report = evaluator.report()
    assert np.isnan(report.intervals["brier"]).all()
    assert np.isfinite([report.metrics["brier"], *report.intervals["log_loss"]]).all()
    assert any(re.match("An earlier release .* no interval: brier", note) for note in report.notes)


def test_an_average_has_no_interval_while_a_rare_class_weighs_much_in_it():
    truths, scores = class_cases(6)
    evaluator = fed(se.MulticlassEvaluator(), truths, y_pred=scores.argmax(1))
    assert evaluator.interval("f1") == evaluator.interval("f1", average="macro")
    assert evaluator.interval("f1") == evaluator.report().intervals["f1_macro"]
    evaluator.update(3, y_pred=3)
    report = evaluator.report()
    assert np.isnan([report.intervals["f1_macro"], evaluator.interval("balanced_accuracy")]).all()
    assert np.isfinite([report.intervals["f1_weighted"], report.intervals["mcc"]]).all()
    assert "so these have no interval: balanced_accuracy, precision_macro" in report.notes[0]


def test_labels_have_intervals_where_whole_rows_are_kept():
    rng = np.random.default_rng(7)
    truths = rng.random((80, 4)) < 0.4
    said = truths ^ (rng.random((80, 1)) * rng.random((80, 4)) > 0.4)
    evaluator = fed(se.MultilabelEvaluator(list("abcd")), truths, y_pred=said)
    for key, metric in {
        "hamming_loss": lambda t, s: (t != s).mean(),
        "f1_micro": lambda t, s: 2 * (t & s).sum() / (t.sum() + s.sum()),
        "recall_samples": lambda t, s: ((t & s).sum(1) / t.sum(1).clip(1)).mean(),
    }.items():
        value, pulls = pulls_of(metric, truths, said)
        wanted = on_log_odds(value + pulls.sum(), student(pulls))
        assert evaluator.interval(key) == pytest.approx(wanted, abs=2e-4)
    with pytest.raises(se.InputError, match="f1_macro has no interval, because which labels"):
        evaluator.interval("f1")


@pytest.mark.parametrize("weight", [1e-100, 1e100])
def test_scaling_the_weights_or_a_huge_stream_upsets_no_interval_of_classes(weight):
    plain = fed(se.MulticlassEvaluator(range(3)), *class_cases(8))
    scaled = fed(plain.empty_copy(), *class_cases(8), weight=weight).report(
        ["weighted_kappa(linear)"]
    )
    for key, interval in scaled.intervals.items():
        assert interval == pytest.approx(plain.interval(key)), key
    huge = plain
    for _ in range(30):
        huge = huge.merge(huge)
    for key in ("f1_macro", "mcc", "log_loss"):
        assert np.ptp(huge.interval(key)) * 2**15 == pytest.approx(
            np.ptp(plain.interval(key)), 0.05
        )


def test_a_design_effect_gives_the_interval_of_fewer_samples():
    def poisson(count):
        return np.sort(np.roots([1, -2 * count - Z * Z, count * count])) / count

    assert widened(1, poisson(40), 8, (0, math.inf)) == pytest.approx(poisson(5))


def test_a_difference_in_average_precision_has_the_jackknifes_error():
    truths, first, weights = binary_cases(9)
    second = special.expit(special.logit(first) + np.random.default_rng(9).normal(truths, 1))
    duel = fed(se.Comparison(), truths, first, second, weight=weights)
    (own, ours), (other, theirs) = (
        pulls_of(average_precision, truths, scores, weights) for scores in (first, second)
    )
    diff = duel.diff("average_precision")
    assert diff.value == pytest.approx(other - own)
    assert np.ptp(diff.interval) / 2 == pytest.approx(student(theirs - ours), rel=0.03)
    assert (diff.verdict == "better") == (diff.p_value < 0.05)
    arms = (fed(se.BinaryEvaluator(), truths, s, weight=weights) for s in (first, second))
    unpaired = se.compare(*arms).diff("average_precision")
    reach = math.hypot(student(ours), student(theirs))
    assert np.ptp(unpaired.interval) / 2 == pytest.approx(reach, rel=0.03)


GRADES = np.random.default_rng(10).integers(4, size=60)
GUESSES = (GRADES + np.random.default_rng(11).integers(-2, 2, size=60)).clip(0, 3)


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
@pytest.mark.parametrize(
    ("names", "is_declared"),
    [
        ([1, 2, 10, 30], False),
        (["-1", "2", "10", "10.5"], False),
        (["low", "medium", "high", "critical"], True),
    ],
)
def test_weighted_kappa_takes_numbers_by_value_and_classes_as_given(weights, names, is_declared):
    evaluator = se.MulticlassEvaluator(names if is_declared else None)
    fed(evaluator, np.array(names)[GRADES], y_pred=np.array(names)[GUESSES])
    wanted = sk.cohen_kappa_score(GRADES, GUESSES, weights=weights)
    assert evaluator.weighted_kappa(weights) == pytest.approx(wanted)
    assert evaluator.metric(f"weighted_kappa({weights})") == pytest.approx(wanted)


def test_weighted_kappa_is_withheld_without_an_order():
    names, key = np.array(["low", "medium", "high", "critical"]), "weighted_kappa(linear)"
    report = fed(se.MulticlassEvaluator(), names[GRADES], y_pred=names[GUESSES]).report([key])
    assert np.isnan([report.metrics[key], *report.intervals[key]]).all()
    assert (
        report.undefined[key]
        == "the classes are not numbers, and classes= does not give their order"
    )
    with pytest.raises(se.InputError, match="linear or quadratic, not 'cubic'"):
        se.MulticlassEvaluator().report(["weighted_kappa(cubic)"])


@pytest.mark.parametrize("names", [["1", "2", "10", "30"], ["low", "medium", "high", "critical"]])
def test_the_order_of_a_logs_scores_is_not_that_of_its_classes(names, tmp_path):
    key, log = "weighted_kappa(quadratic)", tmp_path / "log.jsonl"
    rows = [
        {"label": names[truth], "score": dict(zip(names, np.eye(4)[said], strict=True))}
        for truth, said in zip(GRADES, GUESSES, strict=True)
    ]
    log.write_text("\n".join(map(json.dumps, rows)))
    wanted = sk.cohen_kappa_score(GRADES, GUESSES, weights="quadratic")
    told = se.replay_log(log, task="multiclass", metric=key, classes=names)
    assert told.report().metrics[key] == pytest.approx(wanted)
    untold = se.replay_log(log, task="multiclass", metric=key, save=tmp_path / "untold.seval")
    wanted = pytest.approx(wanted if names[0] == "1" else math.nan, nan_ok=True)
    assert untold.report().metrics[key] == wanted
    assert se.load(tmp_path / "untold.seval").metric(key) == wanted


def test_a_geometric_mean_has_an_interval_when_every_decision_is_wrong():
    evaluator = fed(se.BinaryEvaluator(), [0, 1] * 30, y_pred=[1, 0] * 30)
    _, most_recall = stats.binomtest(0, 30).proportion_ci(method="wilson")
    assert evaluator.interval("geometric_mean") == pytest.approx((0, most_recall))
    cells = (0.0, 30.0, 30.0, 0.0)
    pure = wilson.formula_interval(counts.geometric_mean, 0.0, cells, cells, Z)
    assert evaluator.interval("geometric_mean") == pytest.approx(pure)


def test_rounding_alone_makes_no_interval():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        truths, weights = rng.integers(0, 3, 120), rng.random(120) + 0.1
        evaluator = fed(se.MulticlassEvaluator(), truths, y_pred=(truths + 1) % 3, weight=weights)
        assert not any(high - low < 1e-6 for low, high in evaluator.report().intervals.values())
