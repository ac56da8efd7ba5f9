"""A replay names the planted rows, with figures that scikit-learn confirms, and nothing else."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn import metrics

import streameval as se
from streameval.metrics.rate_tests import Rates, evidence, log_rights
from streameval.pipeline.features import sample
from tests.causes.worlds import DAY, FAULTS, SINCE, START, explained, orders, overlap, rows_of

AFTER = START + 20 * DAY


def recall(log):
    return metrics.recall_score(log.label, log.score > 0.5, sample_weight=log.get("w"))


@pytest.mark.parametrize("fault", FAULTS)
def test_the_first_and_only_cause_is_the_planted_one(fault):
    found = explained(log := orders(fault))
    (cause,) = found["causes"]
    assert overlap(log, cause, fault) > 0.85
    rows, after = rows_of(log, cause["where"]), log.time >= AFTER
    assert cause["kind"] == "worse"
    assert cause["n"] == (rows & after & log.label).sum()
    for part, figures in ((rows, cause), (True, found)):
        assert figures["before"] == pytest.approx(recall(log[part & ~after]))
        assert figures["after"] == pytest.approx(recall(log[part & after]))
    rest = recall(log[~rows & ~after]) - recall(log[~rows & after])
    assert cause["share"] == pytest.approx(min(1 - rest / (found["before"] - found["after"]), 1))
    again = se.replay_log(log, where=cause["where"], from_=SINCE)
    assert again.evaluator.recall() == pytest.approx(cause["after"])


def test_a_changed_mix_is_more():
    (cause,) = explained(orders("mix"))["causes"]
    assert (cause["where"], cause["kind"]) == (["shop=d"], "more")


@pytest.mark.parametrize(("fault", "words"), [(None, "no clear change"), ("everywhere", "evenly")])
def test_nothing_is_named_where_no_rows_stand_out(fault, words):
    for seed in range(4):
        found = explained(orders(fault, seed=seed))
        assert found["causes"] == []
        assert words in found["text"]


def test_without_a_time_rows_are_set_against_the_others():
    (cause,) = explained(log := orders(), since=None)["causes"]
    assert cause["where"] == ["shop=d"]
    assert cause["after"] == pytest.approx(recall(log[log.shop == "d"]))
    assert cause["before"] == pytest.approx(recall(log[log.shop != "d"]))


def test_a_column_that_goes_with_the_cause_is_not_named_but_a_second_fault_is():
    log, rng = orders("value", n=12_000), np.random.default_rng(1)
    log["browser"] = np.where((log.os == "android") ^ (rng.random(len(log)) < 0.1), "x", "y")
    log.loc[(log.time >= AFTER) & (log.age < 30) & (rng.random(len(log)) < 0.4), "score"] = 0.1
    first, second = explained(log)["causes"]
    assert first["where"] == ["os=android"]
    assert second["where"][0] in ("age<=28", "age<=29", "age<=30")


def test_a_value_that_is_new_has_no_before():
    log = orders("value")
    log["build"] = np.where((log.os == "android") & (log.time >= AFTER), "2.0.1", "1.9.7")
    (cause,) = explained(log.drop(columns="os"))["causes"]
    assert (cause["where"], cause["kind"], cause["before"]) == (["build=2.0.1"], "more", None)


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("f1", lambda log: metrics.f1_score(log.label, log.score > 0.5)),
        ("accuracy", lambda log: metrics.accuracy_score(log.label, log.score > 0.5)),
        ("fnr", lambda log: 1 - recall(log)),
        ("brier", lambda log: metrics.brier_score_loss(log.label, log.score)),
        ("roc_auc", lambda log: metrics.roc_auc_score(log.label, log.score)),
        ("flag_rate", lambda log: (log.score > 0.5).mean()),
    ],
)
def test_other_metrics(metric, score):
    found = explained(log := orders("value"), metric)
    assert found["causes"][0]["where"] == ["os=android"]
    assert found["after"] == pytest.approx(score(log[log.time >= AFTER]))


def test_weights_count_but_do_not_add_evidence():
    log = orders("value")
    plain = explained(log)["causes"][0]["p_value"]
    assert explained(log.assign(w=50), weight="w")["causes"][0]["p_value"] == pytest.approx(plain)
    log["w"] = 1 + log.id % 3
    assert explained(log, weight="w")["after"] == pytest.approx(recall(log[log.time >= AFTER]))


def test_classes():
    log = orders("value")
    log["label"] = np.where(log.label, "cat", np.where(log.id % 2, "dog", "fox"))
    log["guess"] = np.where(log.pop("score") > 0.5, "cat", np.where(log.id % 2, "dog", "fox"))
    late = log[log.time >= AFTER]
    expected = {
        "accuracy": (late.label == late.guess).mean(),
        "recall for cat": (late.guess[late.label == "cat"] == "cat").mean(),
    }
    for metric, value in expected.items():
        found = explained(log, metric, task="multiclass", prediction="guess")
        assert found["causes"][0]["where"] == ["os=android"]
        assert found["after"] == pytest.approx(value)
    with pytest.raises(se.InputError, match="no class 'cow'"):
        explained(log, "recall for cow", task="multiclass", prediction="guess")


def test_a_thinned_sample_is_fair_and_says_so(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 4000)
    found = explained(log := orders("value", n=30_000, positives=0.2), "accuracy")
    right = ((log.score > 0.5) == log.label)[log.time >= AFTER]
    assert found["sampled"]
    assert found["after"] == pytest.approx(right.mean())
    assert found["causes"][0]["where"] == ["os=android"]
    assert found["causes"][0]["after"] == pytest.approx(
        right[log.os == "android"].mean(), abs=0.035
    )
    assert explained(orders(n=30_000, positives=0.2), "fpr")["causes"] == []


def test_columns_that_repeat_the_outcome_or_the_time_are_left_out():
    log = orders("value")
    log["flag"], log["logit"] = log.score > 0.5, np.log(log.score / (1 - log.score))
    log["verdict"] = np.where(log.label, "fraud", "fine")
    found = explained(log, "precision", since=None)
    assert [note.split()[0] for note in found["notes"]] == ["id", "flag", "logit", "verdict"]
    named = explained(log, since=None, feature="flag")
    assert named["causes"][0]["where"] == ["flag=false"]


def test_a_card_that_is_missed_again_and_again_is_one_case():
    once = orders(n=1500)
    log = once.loc[once.index.repeat(12)].drop(columns="email")
    assert explained(log, cluster="id")["causes"] == []


def test_what_is_withheld_is_not_explained():
    log = orders("value")
    with pytest.warns(UserWarning, match="selective"):
        found = explained(log.assign(label=log.label.where((log.score > 0.5) | (log.id % 9 == 0))))
    assert (found["causes"], found["after"]) == ([], None)
    assert "have labels" in found["reason"]
    assert "no prediction before" in explained(log, since="2020")["reason"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"explain": "mcc"}, "choose from accuracy"),
        ({"explain": "recall for cat"}, "the task is binary"),
        ({"explain": "recall", "since": "lately"}, "since= reads like"),
        ({"explain": "recall", "feature": "colour"}, "no column 'colour' for feature="),
        ({"explain": "recall", "window": 100}, "takes no window="),
        ({"explain": "estimated_recall"}, "give reference="),
        ({"since": SINCE}, "needs feature="),
    ],
)
def test_refusals(options, words):
    with pytest.raises(se.InputError, match=words):
        se.replay_log(orders(n=50), **options)


def test_limits_in_where(tmp_path):
    log = orders(n=500)
    log.to_csv(path := tmp_path / "log.csv", index=False)
    for where in (["amount>100"], ["age>=30", "age < 40"], ["amount<=1e2", "os=ios"]):
        for source in (log, path):
            assert se.replay_log(source, where=where).rows["used"] == rows_of(log, where).sum()
    odd = pd.DataFrame({"label": 1, "score": 0.9, "amount": ["5", "500", "unknown", "", "$400"]})
    assert se.replay_log(odd[:4], where="amount>=5").rows["used"] == 2
    with pytest.raises(se.InputError, match=r"'\$400' is no number"):
        se.replay_log(odd, where="amount>=5")


def test_the_evidence_is_the_likelihood_ratio():
    counts = np.array([[40, 25], [12, 90], [150, 700], [200, 1500]], float)
    groups = [Rates(*np.array([[e], [r], [e], [r]])) for e, r in counts]
    errors, sizes = counts[:, 0] + 0.25, counts.sum(1) + 0.5

    def loss(rates):
        return -(errors @ np.log(rates) + (sizes - errors) @ np.log1p(-rates))

    def even(free):
        return loss(1 - np.exp([free[0] + free[1] - free[2], *free]))

    best = optimize.minimize(even, np.log([0.7, 0.8, 0.85]), method="Nelder-Mead").fun
    found = evidence(groups, groups, [1, -1, -1, 1], log_rights)
    assert found == pytest.approx(2 * (best - loss(errors / sizes)), rel=1e-3)
    plain = stats.chi2_contingency(counts[:2] + 0.25, False, lambda_="log-likelihood")[0]
    assert evidence(groups[:2], groups[:2], [1, -1]) == pytest.approx(plain, rel=1e-4)
    assert evidence(groups[:2], groups[:2], [-1, 1]) == 0


def test_a_version_that_all_rows_have_since_is_no_second_condition():
    log = orders("value")
    log["version"] = np.where(log.time >= AFTER - DAY, "v2", "v1")
    assert [cause["where"] for cause in explained(log)["causes"]] == [["os=android"]]


def test_a_fault_is_not_narrowed_to_the_rows_where_it_is_easiest_to_see():
    """The oldest were always hard, so losing half of their catches is a smaller step."""
    found = []
    for seed in range(6):
        log, rng = orders(n=2400, seed=seed, positives=0.95), np.random.default_rng(seed + 100)
        is_hit = (log.time >= START + 20 * DAY) & (log.age > 55)
        caught = np.where(log.age > 70, 0.4, 0.92) * np.where(is_hit, 0.5, 1)
        log["score"] = np.where(rng.random(len(log)) < caught, 0.9, 0.1)
        rows = rows_of(log, explained(log, feature=["age", "os"])["causes"][0]["where"])
        found.append((rows & (log.age > 55)).sum() / (rows | (log.age > 55)).sum())
    assert min(found) >= 0.7
