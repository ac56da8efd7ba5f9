"""Two models on the same cases, and two evaluators on different ones."""

import math
import pickle
from functools import reduce

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

import streameval as se
from scripts.benchmark import shapes
from streameval.metrics.differences.inference import sign_test
from tests.comparisons import Z, exact_delong, pairs, placements, standard_error
from tests.streams import assert_same_report, assert_same_within_bounds

WINDOWS = [None, se.Last(150), se.Sliding("3m", step="10s"), se.Decay("40s"), se.Decay(50)]
ORDER_FREE = [None, se.Sliding("3m", step="10s"), se.Decay("40s")]
BY_COUNTS = {
    "accuracy": sk.accuracy_score,
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "mcc": sk.matthews_corrcoef,
    "cohen_kappa": sk.cohen_kappa_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
}
BY_SCORES = {"roc_auc": sk.roc_auc_score, "log_loss": sk.log_loss, "brier": sk.brier_score_loss}


def duel_of(truths, first, second, **settings):
    duel = se.Comparison(**settings)
    duel.update_many(truths, first, second)
    return duel


def evaluator_of(truths, scores, weight=1.0):
    evaluator = se.BinaryEvaluator()
    evaluator.update_many(truths, scores, weight=weight)
    return evaluator


def losses(name, truths, scores):
    return (truths - scores) ** 2 if name == "brier" else -np.log(np.abs(1 - truths - scores))


@pytest.mark.parametrize("weighted", [False, True])
def test_values_are_scikit_learns(weighted):
    truths, first, second = pairs(0, 800)
    weights = np.random.default_rng(0).integers(0, 9, 800) / 4 if weighted else np.ones(800)
    duel = se.Comparison(threshold=0.4, candidate_threshold=0.6)
    duel.update_many(truths, first, second, weight=weights)
    for name, function in (BY_COUNTS | BY_SCORES).items():
        outputs = (first > 0.4, second > 0.6) if name in BY_COUNTS else (first, second)
        own, theirs = (function(truths, each, sample_weight=weights) for each in outputs)
        diff = duel.diff(name)
        assert (diff.baseline, diff.candidate, diff.value) == pytest.approx(
            (own, theirs, theirs - own)
        )
        assert (duel.baseline.metric(name), duel.candidate.metric(name)) == pytest.approx(
            (own, theirs)
        )


@pytest.mark.parametrize("digits", [1, 3, 15])
def test_auc_has_delongs_test(digits):
    truths, first, second = pairs(1, 700)
    first, second = first.round(digits), (1e6 + 5 * second).round(digits)
    value, error = exact_delong(truths, first, second)
    duel = duel_of(truths, first, second)
    diff = duel.diff("roc_auc")
    assert diff.interval == pytest.approx((value - Z * error, value + Z * error), abs=1e-12)
    assert diff.p_value == pytest.approx(2 * stats.norm.sf(abs(value) / error))
    assert duel.diff("gini").interval == pytest.approx([2 * end for end in diff.interval])
    assert duel.diff("roc_auc", 0.8).interval[1] == pytest.approx(value + 1.2815515655 * error)


@pytest.mark.parametrize("correlation", [-0.9, 0, 0.5, 0.9, 0.99, 0.9999, 1 - 1e-12])
@pytest.mark.parametrize("scale", ["alike", "logits", "narrow", "grades"])
def test_past_max_bins_the_error_of_auc_is_close(correlation, scale):
    truths, first, second = pairs(2, 20_000, correlation=correlation, gain=0)
    logits = np.log(second / (1 - second))
    second = {"logits": logits, "narrow": 1e6 + second, "grades": logits.round()}.get(scale, second)
    error = standard_error(duel_of(truths, first, second, max_bins=4096).diff("roc_auc"))
    exact = exact_delong(truths, first, second)[1]
    assert error >= 0.95 * exact
    if correlation <= 0.9999:  # nearer than that, the models differ by less than a bin
        assert error <= 1.1 * exact


@pytest.mark.parametrize("shape", ["percent", "late spike", "forty clusters", "fraud at 1:1000"])
@pytest.mark.parametrize("changed", [1, 0.005])
def test_the_error_of_auc_is_close_for_crowded_scores_and_rare_disagreements(shape, changed):
    rng, (truths, first) = np.random.default_rng(0), shapes.draw(shape, n := 60_000)
    ranks = stats.rankdata(first, "ordinal") + rng.normal(0, n / 20, n) * (rng.random(n) < changed)
    second = np.sort(first)[(ranks - 1).clip(0, n - 1).astype(int)]
    halves = [
        duel_of(truths[h], first[h], second[h], max_bins=4096) for h in np.split(np.arange(n), 2)
    ]
    for duel in duel_of(truths, first, second, max_bins=4096), halves[0].merge(halves[1]):
        diff, (value, exact) = duel.diff("roc_auc"), exact_delong(truths, first, second)
        assert diff.interval[0] < value < diff.interval[1]
        assert standard_error(diff) >= 0.9 * exact
        if (shape, changed) != ("late spike", 0.005):  # there the sketch's own error is the larger
            assert standard_error(diff) <= 1.1 * exact


@pytest.mark.parametrize("shape", ["late spike", "balanced"])
@pytest.mark.parametrize("digits", [11, 30])
def test_a_recalibrated_model_is_no_winner(shape, digits):
    """Their sketches are cut in other places, which must not pass for a difference."""
    for seed in range(4):
        truths, scores = shapes.draw(shape, 30_000, seed)
        duel = duel_of(truths, scores, np.sqrt(scores).round(digits), max_bins=1024)
        assert duel.diff("roc_auc").verdict == "undecided"


@pytest.mark.parametrize("name", ["accuracy", "recall", "specificity", "fpr", "fnr"])
def test_mcnemars_test_is_scipys(name):
    truths, first, second = pairs(3, 600)
    rows = {"accuracy": slice(None), "recall": truths, "fnr": truths}.get(name, ~truths)
    own, theirs = (((scores > 0.5) == truths)[rows] for scores in (first, second))
    expected = stats.binomtest(int((theirs & ~own).sum()), int((theirs != own).sum())).pvalue
    assert duel_of(truths, first, second).diff(name).p_value == pytest.approx(expected)


@pytest.mark.parametrize("tosses", [(0, 1), (3, 9), (0, 900), (40, 41), (49_000_000, 49_020_000)])
def test_the_sign_test_at_any_size(tosses):
    assert sign_test(*tosses) == pytest.approx(stats.binomtest(tosses[0], sum(tosses)).pvalue, 1e-6)


def test_no_winner_is_named_against_the_exact_test():
    for gains in range(12):
        for agreements in (0, 50):
            first = [0] * gains + [1] * agreements
            diff = duel_of([1] * len(first), first, [1] * len(first)).diff("recall")
            assert (diff.verdict == "better") == (gains >= 6)


@pytest.mark.parametrize("name", ["precision", "f1", "mcc", "balanced_accuracy"])
@pytest.mark.slow
def test_the_delta_method_agrees_with_a_bootstrap(name):
    truths, first, second = pairs(4, 4000)
    counts = np.bincount(4 * truths + 2 * (first > 0.5) + (second > 0.5))
    truth, own, theirs = np.array([[cell >> bit & 1 for cell in range(8)] for bit in (2, 1, 0)])
    draws = np.random.default_rng(4).multinomial(4000, counts / 4000, 250)
    function = BY_COUNTS[name]
    diffs = [
        function(truth, theirs, sample_weight=w) - function(truth, own, sample_weight=w)
        for w in draws
    ]
    error = standard_error(duel_of(truths, first, second).diff(name))
    assert error == pytest.approx(np.std(diffs), rel=0.12)


@pytest.mark.parametrize("name", ["log_loss", "brier"])
def test_losses_have_the_standard_error_of_a_mean(name):
    truths, first, second = pairs(5, 500)
    changes = losses(name, truths, second) - losses(name, truths, first)
    diff = duel_of(truths, first, second).diff(name)
    assert standard_error(diff) == pytest.approx(stats.sem(changes))
    assert (diff.value < 0, diff.verdict) == (True, "better")
    weights = np.where(truths, 1.0, 20.0) * np.random.default_rng(5).random(500)
    (duel := se.Comparison()).update_many(truths, first, second, weight=weights)
    pulls = weights * (changes - np.average(changes, weights=weights)) / weights.sum()
    assert standard_error(duel.diff(name)) == pytest.approx(math.hypot(*pulls), rel=0.005)


def test_the_anytime_interval_is_wider_and_starts_later():
    truths, first, second = pairs(6, 2000, gain=0.14)
    duel = duel_of(truths[:50], first[:50], second[:50])
    early = duel.diff("roc_auc", anytime=True)
    assert math.isnan(early.anytime_interval[0])
    assert early.verdict == "undecided"
    duel.update_many(truths[50:], first[50:], second[50:])
    diff = duel.diff("roc_auc")
    # Howard and others (2021), equation 14, at the size that it is tuned for.
    prior = 2000 / (2 * math.log(20) + math.log(2 * math.log(20) + 1))
    boundary = math.sqrt((2000 + prior) * math.log((2000 + prior) / prior / 0.05**2) / 2000)
    assert diff.anytime_interval[1] == pytest.approx(diff.value + boundary * standard_error(diff))
    assert diff.interval[0] > 0 > diff.anytime_interval[0]
    assert (diff.verdict, duel.diff("roc_auc", anytime=True).verdict) == ("better", "undecided")


def test_a_model_against_itself():
    truths, scores, _ = pairs(7, 3000)
    for max_bins in (None, 64):
        found = duel_of(truths, scores, scores, max_bins=max_bins).report().to_dict()["comparison"]
        outcomes = {(m["diff"], m["p_value"], m["verdict"]) for m in found["metrics"].values()}
        assert outcomes == {(0, 1, "undecided")}


def test_what_cannot_be_told_has_a_reason():
    duel = se.Comparison(threshold=0.5, candidate_threshold=0.5)
    assert str(duel.report()).startswith("There is no verdict, because there are no samples.")
    duel.update_many([1, 0, 1, 0], candidate=[0.9, 0.2, 3.0, 0.1], y_pred=[1, 1, 0, 0])
    comparison = duel.report().to_dict()["comparison"]
    assert comparison["metrics"]["accuracy"]["diff"] == 0.5
    assert comparison["undefined"]["roc_auc"] == "for the baseline, no sample has a score"
    assert duel.candidate.roc_auc() == 1
    duel.update_many([1, 0], [0.8, 0.3], [0.7, 0.1])
    assert "only one of the models" in duel.report().to_dict()["comparison"]["undefined"]["roc_auc"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda duel: duel.update(1, 0.5), "candidate's score"),
        (lambda duel: duel.update(1, 0.5, math.nan), "for the candidate, score"),
        (lambda duel: duel.update_many([1], [0.5], candidate_pred=["x"]), "for the candidate"),
        (lambda duel: duel.update_many([1, 0], [0.5, 0.2], [0.1]), "candidate"),
        (lambda duel: duel.revert(1, 0.9, 0.2), "was not counted"),
        (lambda duel: duel.diff("ks"), "no test for a difference in ks"),
        (lambda duel: duel.merge(se.Comparison(candidate_threshold=0)), "candidate_threshold"),
        (lambda duel: duel.merge(se.BinaryEvaluator()), "cannot merge"),
        (lambda duel: se.Monitor(duel.empty_copy()), "challenger="),
        (lambda duel: se.Segmented(duel.empty_copy(), "os"), "of one model"),
        (lambda duel: se.compare(duel, duel.candidate), "of one model"),
        (lambda duel: se.compare(se.MulticlassEvaluator(), duel.candidate), "multiclass baseline"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    duel = duel_of([1, 1], [0.9, 0.1], [0.8, 0.2])
    before = duel.report().to_dict()
    with pytest.raises(se.InputError, match=message):
        call(duel)
    assert duel.report().to_dict() == before


class Cases:
    """Some have a weight of 0, some a decision of their own, and some a score outside [0, 1]."""

    def __init__(self, seed, size=500):
        rng = np.random.default_rng(seed)
        truths, first, second = pairs(seed, size)
        self.columns = {
            "y_true": truths,
            "baseline": first.round(2),
            "candidate": second * (1 + seed),
            "weight": rng.integers(0, 9, size) / 4 if seed else np.ones(size),
            "time": np.sort(rng.integers(0, 400, size)).astype(float),
        }
        if seed:
            self.columns["candidate_pred"] = rng.random(size) < second
        self.rows = np.arange(size)

    def at_once(self, duel, rows=slice(None), factor=1.0):
        columns = self.columns | {"weight": self.columns["weight"] * factor}
        duel.update_many(**{name: column[rows] for name, column in columns.items()})
        return duel

    def one_by_one(self, method, rows):
        for row in rows:
            method(**{name: column[row].item() for name, column in self.columns.items()})


@pytest.mark.parametrize("cases", [Cases(0), Cases(1)], ids=["plain", "weighted"])
@pytest.mark.parametrize("max_bins", [None, 16])
class TestLaws:
    @pytest.mark.parametrize("window", WINDOWS, ids=repr)
    def test_one_at_a_time_equals_any_batching(self, cases, max_bins, window):
        singly, batched = (se.Comparison(window=window, max_bins=max_bins) for _ in range(2))
        for rows in np.split(cases.rows, [1, 40, 41, 300]):
            cases.one_by_one(singly.update, rows)
            singly.diff("roc_auc")
            cases.at_once(batched, rows)
        assert_same_report(singly, batched)
        alone = se.BinaryEvaluator(window=window, max_bins=max_bins)
        given = {name: cases.columns[name] for name in ("y_true", "weight", "time")}
        alone.update_many(score=cases.columns["baseline"], **given)
        assert singly.baseline.report().metrics == pytest.approx(alone.report().metrics)

    @pytest.mark.parametrize("window", ORDER_FREE, ids=repr)
    def test_merge_equals_one_stream(self, cases, max_bins, window):
        empty = se.Comparison(window=window, max_bins=max_bins)
        pieces = np.split(np.random.default_rng(0).permutation(cases.rows), [3, 200, 210])
        merged = reduce(se.Comparison.merge, (cases.at_once(empty.copy(), p) for p in pieces))
        whole, from_bins = (
            cases.at_once(empty),
            [
                "intervals/log_loss",
                "intervals/brier",
                "roc_auc",
                "gini",
                "average_p",
                "ks",
                "eer",
                "ece",
                "notes",
            ],
        )
        assert_same_report(merged, whole, ignore=["late", *(from_bins if max_bins else ())])
        assert_same_within_bounds(merged.candidate, whole.candidate, ignore=["late"])

    @pytest.mark.parametrize("window", ORDER_FREE, ids=repr)
    def test_revert_restores_the_counts(self, cases, max_bins, window):
        empty, is_extra = se.Comparison(window=window, max_bins=max_bins), cases.rows % 3 == 0
        duel = cases.at_once(empty.copy())
        cases.one_by_one(duel.revert, cases.rows[is_extra])
        rest = cases.at_once(empty, ~is_extra)
        if max_bins is None:
            assert_same_report(duel, rest, ignore=["late"])
        for name in ("f1", "accuracy"):  # a sketch stays as coarse as it has been
            assert duel.diff(name).interval == pytest.approx(rest.diff(name).interval)

    @pytest.mark.parametrize("window", WINDOWS, ids=repr)
    def test_saved_equals_itself(self, cases, max_bins, window, tmp_path):
        duel = cases.at_once(
            se.Comparison(candidate_threshold=0.4, window=window, max_bins=max_bins)
        )
        duel.save(tmp_path / "duel.seval")
        for twin in (se.load(tmp_path / "duel.seval"), pickle.loads(pickle.dumps(duel))):
            assert twin.report().to_dict() == duel.report().to_dict()

    @pytest.mark.parametrize("factor", [1e-40, 3, 1e90])
    def test_the_scale_of_the_weights_changes_no_test(self, cases, max_bins, factor):
        plain, scaled = (
            cases.at_once(se.Comparison(max_bins=max_bins), factor=f) for f in (1, factor)
        )
        assert_same_report(plain, scaled, ignore=["confusion"])


def test_evaluators_of_opposite_positive_classes_are_not_compared():
    def compared(*positives):
        return se.compare(*(se.BinaryEvaluator(positive=each) for each in positives))

    for positives in (None, 0), ("false", None), ("spam", "ham"):
        with pytest.raises(se.InputError, match="positive class"):
            compared(*positives)
    for positives in (None, "fraud"), (True, 1), (0, "0"):
        assert compared(*positives).diff("recall").verdict == "undecided"


def test_unpaired_errors_add_up():
    (truths, scores, _), (others, _, theirs) = pairs(8, 900), pairs(9, 1400)
    found = se.compare(evaluator_of(truths, scores), evaluator_of(others, theirs))
    samples = (truths, scores), (others, theirs)
    variance = sum(stats.sem(side) ** 2 for each in samples for side in placements(*each))
    assert standard_error(found.diff("roc_auc")) == pytest.approx(math.sqrt(variance))
    for name in ("log_loss", "brier"):
        welch = stats.ttest_ind(*(losses(name, *each) for each in samples[::-1]), equal_var=False)
        diff = found.diff(name)
        assert diff.value / standard_error(diff) == pytest.approx(welch.statistic)
    # Agresti and Caffo add a success and a failure to each side.
    sizes = np.array([truths.sum(), others.sum()]) + 2
    rates = (np.array([(scores[truths] > 0.5).sum(), (theirs[others] > 0.5).sum()]) + 1) / sizes
    expected = math.sqrt((rates * (1 - rates) / sizes).sum())
    assert standard_error(found.diff("recall")) == pytest.approx(expected)
    comparison = found.report().to_dict()["comparison"]
    assert (comparison["paired"], comparison["baseline_n"], comparison["n"]) == (False, 900, 1400)


def test_unpaired_classes_have_accuracy_and_the_losses():
    evaluators, by_row = [], []
    for seed in (0, 1):
        rng = np.random.default_rng(seed)
        truths = rng.integers(0, 3, 900)
        scores = np.array([rng.dirichlet(1 + (1 + seed) * row) for row in np.eye(3)[truths]])
        evaluators.append(se.MulticlassEvaluator([0, 1, 2]))
        evaluators[-1].update_many(truths, scores)
        by_row.append(
            {
                "accuracy": 1.0 * (scores.argmax(1) == truths),
                "log_loss": -np.log(scores[np.arange(900), truths]),
                "brier": ((scores - np.eye(3)[truths]) ** 2).sum(1),
            }
        )
    for name in by_row[0]:
        diff, (own, theirs) = se.compare(*evaluators).diff(name), (rows[name] for rows in by_row)
        assert (diff.value, diff.verdict) == (pytest.approx(theirs.mean() - own.mean()), "better")
        ratio = standard_error(diff) / math.hypot(stats.sem(own), stats.sem(theirs))
        assert 0.995 < ratio < (2 if name == "brier" else 1.005)
