"""What is known of all predictions before their labels come, and the gates and alerts on it."""

import csv
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import streameval as se
from streameval.reports import spreadsheet
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.monitor.test_formats import FIXTURES, assert_carries_on
from tests.monitor.traffic import reported
from tests.replay.helpers import DAY, NEW_YEAR, assert_refused, random_log, table

# ruff: noqa: F811


def replayed(log, **options):
    return se.replay_log(log, **options).report().to_dict()


def traffic_of(rows):
    flagged, known = rows.score > 0.5, rows.label.notna()
    return {
        "n": len(rows),
        "coverage": known.mean(),
        "flag_rate": flagged.mean(),
        "coverage_flagged": known[flagged].mean(),
        "coverage_unflagged": known[~flagged].mean(),
    }


def test_every_part_counts_all_of_its_predictions_without_weights():
    log = random_log(1)
    whole = se.replay_log(log, by="shop", every=200, weight="w").report()
    report = whole.to_dict()
    parts = [(report, log)]
    parts += [(part, log[log.shop == part["segment"]["shop"]]) for part in report["segments"]]
    parts += [(part, log[part["first_row"] - 1 : part["last_row"]]) for part in report["periods"]]
    for part, rows in parts:
        assert part["traffic"] == pytest.approx(traffic_of(rows))
    first = next(csv.DictReader(io.StringIO(spreadsheet.render(whole))))
    assert float(first["traffic.flag_rate"]) == report["traffic"]["flag_rate"]


def test_each_kind_of_window_has_its_own_traffic():
    log = random_log(2).sort_values("time")
    assert replayed(log, window=100)["traffic"] == pytest.approx(traffic_of(log[-100:]))
    recent = log[log.time // DAY > log.time.max() // DAY - 5]
    sliding = replayed(log, window=se.Sliding("5d", step="1d"))
    assert sliding["traffic"] == pytest.approx(traffic_of(recent))
    weights = 0.5 ** ((log.time.max() - log.time) / DAY)
    rate = replayed(log, window=se.Decay("1d"))["traffic"]["flag_rate"]
    assert rate == pytest.approx(np.average(log.score > 0.5, weights=weights))


def test_classes_and_labels_have_rates():
    log = table("label a b", ("a", 0.9, 0.1), (None, 0.8, 0.6), (None, 0.2, 0.8), (None, 0.7, 0.3))
    report = replayed(pd.concat([log] * 5), task="multiclass", score=["a", "b"])
    assert report["traffic"] == {"n": 20, "coverage": 0.25, "class_rates": {"a": 0.75, "b": 0.25}}
    labels = {"task": "multilabel", "label": ["x", "y"], "score": ["a", "b"]}
    report = replayed(log.assign(x=1, y=0), **labels)
    assert report["traffic"]["class_rates"] == {"x": 0.75, "y": 0.5}


def test_late_labels_and_corrections_count_once():
    with se.Monitor(se.BinaryEvaluator(), windows="1h") as monitor:
        for number, score in enumerate([0.9, 0.8, 0.1, 0.2, 0.3]):
            monitor.log_prediction(number, score)
        for label in (0, 1):
            monitor.flush()
            monitor.log_label(0, label)
        report = monitor.report().to_dict()
    expected = {"flag_rate": 0.4, "coverage_flagged": 0.5, "coverage_unflagged": 0}
    for part in (report, report["windows"]["1h"], *report["periods"][-1:]):
        assert part["traffic"] == {"n": 5, "coverage": 0.2, **expected}


def reviewed(size=50_000):
    """Nearly all flagged cases get a label, and 2% of the others. Also the true recall."""
    rng = np.random.default_rng(5)
    truths = rng.random(size) < 0.03
    scores = 1 / (1 + np.exp(2.4 - 3 * truths + rng.normal(size=size)))
    rates = np.where(scores > 0.5, 0.98, 0.02)
    labels = np.where(rng.random(size) < rates, truths, np.nan)
    log = pd.DataFrame({"label": labels, "score": scores, "w": 1 / rates})
    return log, metrics.recall_score(truths, scores > 0.5)


def test_selective_labels_are_told_beside_the_numbers_until_weights_undo_them(run):
    log, recall = reviewed()
    log.to_csv("log.csv", index=False)
    ending = run("replay log.csv --require 'recall > 0.9'")
    assert (ending.status, recall < 0.8) == (1, True)
    assert run("replay log.csv --require 'precision > 0.1'").status == 0
    assert run("replay log.csv --require 'recall > 0.9' --trust selective").status == 0
    assert "warning: labels are selective" in ending.err
    assert ending.out.index("Caution: Labels are selective") < ending.out.index("accuracy  ")
    weighted = run("replay log.csv --weight w --format json").report
    assert "cautions" not in weighted
    assert weighted["metrics"]["recall"] == pytest.approx(recall, abs=0.1)


def test_labels_that_are_selective_by_class_and_labels_that_are_just_few():
    log = reviewed()[0].assign(guess=lambda log: np.where(log.score > 0.5, "1", "0"))
    with pytest.warns(UserWarning, match="of the predictions of '[01]' have one"):
        se.replay_log(log, task="multiclass", prediction="guess")
    for seed in range(20):
        log = random_log(seed)
        few = log.assign(label=log.label.where(log.index % 7 == 0))
        assert not se.replay_log(few).report().cautions


def test_a_random_audit_among_rare_classes_is_not_selective():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        guess = pd.Series(rng.zipf(1.3, 5000).clip(max=300)).map("c{}".format)
        log = pd.DataFrame({"guess": guess, "label": guess.where(rng.random(5000) < 0.01)})
        assert not se.replay_log(log, task="multiclass", prediction="guess").report().cautions


def test_late_labels_under_a_shift_of_the_flag_rate_are_not_selective():
    rng, rows = np.random.default_rng(6), np.arange(10_000)
    scores = 0.9 * (rng.random(len(rows)) < np.where(rows < 6000, 0.05, 0.4))
    log = pd.DataFrame({"score": scores, "label": np.where(rows < 6000, scores > 0, np.nan)})
    assert not se.replay_log(log, every=1000).report().cautions
    with pytest.warns(UserWarning, match="labels are selective"):
        se.replay_log(reviewed()[0], every=1000)


def test_predictions_of_format_1_have_no_flag_rate_and_say_why(tmp_path):
    shutil.copy(FIXTURES / "monitor-1" / "binary.sqlite", tmp_path / "monitor.sqlite")
    period = reported("show", tmp_path)["periods"][0]
    assert period["traffic"]["flag_rate"] is None
    assert "were counted without their decisions" in period["notes"][-1]
    assert_carries_on(tmp_path, "binary")
    traffic = reported("show", tmp_path)["traffic"]
    assert 0 < traffic["flag_rate"] < 1
    assert max(traffic["coverage_flagged"], traffic["coverage_unflagged"]) <= 1


@pytest.mark.parametrize("command", ["replay", "watch --once", "show", "show state"])
def test_gates_by_segment_pool_the_other_columns(run, command):
    log = random_log(3).assign(os=lambda log: np.where(log.w > 1, "x", "y"))
    log.to_csv("log.csv", index=False)
    run("watch log.csv --once --by shop --by os --save log.seval --state state")
    source = {"show": "log.seval", "show state": ""}.get(command, "log.csv --by shop --by os")
    rules = "--require 'recall > 0.9 by shop' --require 'recall > 0.1 where os=x'"
    ending = run(f"{command} {source} {rules} --require 'n > 1 where os=z' --format json")
    gates = json.loads(ending.out)["gates"]
    known = log.dropna()
    parts = [rows for _, rows in known.groupby("shop")] + [known[known.os == "x"]]
    expected = [metrics.recall_score(rows.label, rows.score > 0.5) for rows in parts]
    assert [gate["value"] for gate in gates] == pytest.approx([*expected, None])
    assert [gate["passed"] for gate in gates] == [False] * 3 + [True, False]
    assert (gates[1]["segment"], ending.status) == ({"shop": "north"}, 1)
    assert " in 'north'" in ending.err
    assert "no segment matches" in ending.err


def test_gates_on_traffic_and_on_classes():
    log = table("os label score", ("x", 1, 0.9), ("x", 0, 0.2), ("y", None, 0.1), ("y", None, 0.1))
    rules = ["flag_rate > 0.1 by os", "coverage == 0.5", "n >= 2", "n >= 1 where os=y"]
    assert se.replay_log(log, by="os", require=rules).failures == [
        "flag_rate > 0.1 by os is required, but flag_rate is 0.0 in 'y'",
        "n >= 1 where os=y is required, but n is 0 in 'y'",
    ]
    log = table("label guess", ("a", "a"), ("a", "b"), ("b", "b"), (None, "b"))
    rules = [
        "recall == 0.5 for a",
        "fbeta(2) > 0.8 for b",
        "flag_rate == 0.75 for b",
        "n == 2 for a",
    ]
    assert not se.replay_log(log, task="multiclass", prediction="guess", require=rules).failures


def test_a_gate_on_the_rate_of_a_misspelled_class_fails():
    log = table("os label guess", ("x", "cat", "cat"), ("y", "dog", "dog"), ("y", "fox", "dog"))
    rules = ["flag_rate == 0 for fox", "flag_rate == 0 for dog where os=x", "flag_rate < 1 for dgo"]
    result = se.replay_log(log, task="multiclass", prediction="guess", by="os", require=rules)
    assert result.failures == [
        f"{rules[2]} is required, but flag_rate is undefined because there is no class 'dgo'"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": "recall > 0.5 by os"}, "segments need --by"),
        ({"require": "recall > 0.5 for a"}, "the task is binary"),
        ({"require": "flag_rate > 0.5", "task": "multiclass"}, "needs a class"),
        ({"require": "f1 > 0.5 by a", "by": ["a", "b"], "window": 10}, "Last.10. cannot"),
    ],
)
def test_gates_that_cannot_be_judged_are_refused(options, message):
    assert_refused(message, "absent.csv", **options)


def test_a_collapse_of_the_flag_rate_fires_without_a_label(run):
    rng, size = np.random.default_rng(4), 60_000
    log = pd.DataFrame({"id": range(size), "time": NEW_YEAR + np.arange(size)})
    log["country"] = rng.choice(["DE", "FR"], size)
    rate = np.where((log.country == "FR") & (log.id > 50_000), 0, 0.031)
    log.assign(score=0.9 * (rng.random(size) < rate)).to_csv("log.csv", index=False)
    rules = "--alert 'flag_rate < 0.01 by country' --alert 'flag_rate > 0.06'"
    line = f"watch log.csv --labels-from none.csv --id id --by country {rules} --once --format json"
    report = run(line, none="id,label\n").report
    assert report["n"] == 0
    assert [alert["state"] for alert in report["alerts"]] == ["ok", "firing", "ok"]
