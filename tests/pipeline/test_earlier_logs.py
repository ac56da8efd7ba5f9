"""A baseline's or a reference's log is counted by the rules of the run's own."""

import math
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

import streameval as se
from streameval.cli import main

DAY = 86_400


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    scores = 1 / (1 + np.exp(-rng.normal(-1, 1.5, 2000)))
    labels = (rng.random(2000) < scores).astype(float)
    times = 1_735_689_600 + np.arange(2000) * DAY / 20
    return pd.DataFrame({"id": range(2000), "time": times, "score": scores, "label": labels})


def reported(log, **options):
    with warnings.catch_warnings(action="ignore"):
        return se.replay_log(log, **options).report()


def accuracy_of(rows):
    return metrics.accuracy_score(rows["label"], rows["score"] > 0.5)


def test_a_baseline_with_selective_labels_gives_no_verdict(log):
    is_reviewed = (log["score"] > 0.5) | (log["id"] % 10 == 0)
    report = reported(log, baseline=log.assign(label=log["label"].where(is_reviewed)))
    assert list(report.cautions) == ["baseline"]
    assert math.isnan(report.comparison.metrics["recall"].value)


@pytest.mark.parametrize("wait", [None, "30d"])
def test_blank_labels_of_a_baseline_are_assumed_once_their_wait_is_over(log, wait, tmp_path):
    log.assign(label=log["label"].where(log["label"] == 1)).to_csv(path := tmp_path / "a.csv")
    report = reported(log, baseline=path, id="id", missing=0, wait=wait)
    counted = log[log["time"] < log["time"].max() - 30 * DAY] if wait else log
    assert report.comparison.metrics["accuracy"].baseline == pytest.approx(accuracy_of(counted))


def test_a_baseline_that_has_nearly_all_its_labels_waits_for_none(log):
    finished = log[:400].assign(label=log["label"].where(log["id"] != 7))
    report = reported(log, baseline=finished, id="id", missing=0, wait="30d")
    assert report.comparison.baseline_n == 399


def test_repeats_correct_the_labels_of_either_log(log):
    mended = pd.concat([log[:300].assign(label=1 - log["label"]), log])
    compared = reported(log, baseline=mended, id="id").comparison.metrics["accuracy"]
    assert compared.baseline == pytest.approx(accuracy_of(log))
    live = log.drop(columns="label")
    estimates = [reported(live, reference=each, id="id").estimates for each in (log, mended)]
    assert estimates[1].metrics == pytest.approx(estimates[0].metrics)


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.drop(columns="id"),
        lambda log: log.assign(id=log["id"] % 500, time=log["time"].min()),
        lambda log: log.assign(id=log["id"].where(log["id"] > 5)),
        lambda log: log.assign(time="01/11/2026"),
        lambda log: [log[:700], pa.Table.from_pandas(log[700:]).to_reader()],
    ],
)
def test_ids_and_times_that_tell_nothing_cost_a_baseline_no_row(log, change):
    assert reported(log, baseline=change(log), id="id", wait="1d").comparison.baseline_n == 2000


def test_a_baseline_none_of_whose_waits_is_over_is_refused(log):
    recent = log[:400].assign(label=log["label"].where(log["label"] == 1))
    with pytest.raises(se.InputError, match="none of its waits is over"):
        reported(log, baseline=recent, id="id", missing=0, wait="30d")


def test_the_clusters_of_a_baseline_widen_the_difference(log):
    log = log.assign(card=log["id"]).drop(columns="time")
    repeated = pd.concat([log[:200]] * 10)
    once, often = (
        reported(log, baseline=each, cluster="card").comparison.metrics["accuracy"].interval
        for each in (log[:200], repeated)
    )
    assert often[1] - often[0] > 0.8 * (once[1] - once[0])


@pytest.mark.parametrize("weighted", ["the run", "the other", "both"])
def test_weights_on_one_side_withhold_differences_and_estimates(log, weighted):
    log = log.assign(amount=1 + 4 * log["label"] + log["id"] % 3)
    other = se.replay_log(log, weight=None if weighted == "the run" else "amount").evaluator
    weight = None if weighted == "the other" else "amount"
    report = reported(log, baseline=other, reference=other, weight=weight)
    assert set(report.cautions) - {"estimate"} == (
        set() if weighted == "both" else {"baseline", "reference_weights"}
    )
    assert math.isnan(report.estimates.metrics["precision"]) == (weighted != "both")


def test_the_weights_of_an_audit_leave_a_run_like_its_baseline(log):
    weights = np.where(log["score"] > 0.5, 1, 10 * (log["id"] % 10 == 0))
    audit = log.assign(weight=weights, label=log["label"].where(weights > 0))
    assert not reported(audit, baseline=log, weight="weight").cautions


def test_a_reference_of_reviews_and_chargebacks_is_refused(log):
    is_known = (log["score"] > 0.5) | (log["label"] == 1)
    with pytest.raises(se.InputError, match="only if they are wrong"):
        reported(log, reference=log.assign(label=log["label"].where(is_known)))


@pytest.mark.parametrize("blank", ["NA", "NULL", "\\N"])
def test_another_spelling_of_a_blank_number_is_no_drift(log, blank, tmp_path):
    log = log.assign(tenure=(log["id"] % 60).where(log["id"] % 5 > 0))
    log.to_csv(path := tmp_path / "a.csv", na_rep=blank)
    report = reported(path, reference=log, feature="tenure")
    assert report.features.features["tenure"].psi == pytest.approx(0)


@pytest.mark.parametrize(("features", "passes"), [(["age", "amount"], False), ("*", True)])
def test_a_gate_on_all_features_needs_each_that_is_named(log, features, passes):
    log = log.assign(age=log["id"] % 60).drop(columns=["id", "time"])
    report = reported(log.assign(amount=0), reference=log, feature=features, require="psi(*) < 0.2")
    assert report.gates.gates[0].passed == passes


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--positive", "1", "--positive=0"], "more than once"),
        (["--where", "plan!='test'"], "is almost"),
        (["--where", "plan!=test and score>0.5"], "its own --where"),
    ],
)
def test_flags_that_would_be_half_read_are_refused(flags, cause, tmp_path, capsys):
    (path := tmp_path / "a.csv").write_text("label,score,plan\n1,0.9,test\n0,0.1,paid\n")
    assert main(["replay", str(path), *flags]) == 2
    assert cause in capsys.readouterr().err


def test_a_class_is_assumed_in_a_baseline_too(log):
    names = np.array(["fine", "spam"])
    truths, decisions = names[log["label"].astype(int)], names[1 * (log["score"] > 0.5)]
    posts = log[["id"]].assign(label=np.where(truths == "spam", truths, None), prediction=decisions)
    options = {"task": "multiclass", "prediction": "prediction", "id": "id", "missing": "fine"}
    compared = reported(posts, baseline=posts, **options).comparison.metrics["accuracy"]
    assert compared.baseline == pytest.approx(accuracy_of(log))
