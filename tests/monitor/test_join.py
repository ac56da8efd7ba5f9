"""The monitor, `watch` and `replay` give the same numbers, and so does scikit-learn."""

import math
import random
import time

import pytest

import streameval as se
from streameval.monitor.sources import reading
from tests.monitor import traffic
from tests.monitor.pieces import Wall, watched_once
from tests.monitor.traffic import MISSING, TASKS, WAIT, assert_same, flags_of, reported

RULES = ["for ever", "wait", "missing"]
each_task = pytest.mark.parametrize("task", TASKS)
each_rule = pytest.mark.parametrize("rule", RULES)


def options_of(rule, task):
    missing = "a" if task == "multiclass" else "0"
    return {
        "wait": None if rule == "for ever" else f"{WAIT}s",
        "missing": missing if rule == "missing" else None,
        "trust": "assumed",  # a fifth of this traffic's labels come outside the wait
    }


@each_task
@each_rule
@pytest.mark.slow
def test_the_library_agrees_with_replay_through_restarts(tmp_path, task, rule):
    events, rng = traffic.traffic(task, seed=rule), random.Random(task)
    wait = None if rule == "for ever" else WAIT
    missing = MISSING[task] if rule == "missing" else None
    settings = {"by": "shop", "every": "20m", "wait": wait, "missing": missing}
    settings |= {"state": tmp_path / "state", "clock": Wall(time.time())}
    for part in (events[:300], events[300:700], events[700:]):
        with se.Monitor(traffic.evaluator(task, trust="assumed"), **settings) as monitor:
            for event in part:
                traffic.log(monitor, event)
                if rng.random() < 0.03:
                    monitor.flush()
    report = monitor.report().to_dict()

    log, options = traffic.write_logs(tmp_path, task, events)
    expected = reported(
        "replay", log, "--every", "20m", *flags_of(options | options_of(rule, task))
    )
    assert min(expected["labels"][fate] for fate in ("repeated", "corrected")) > 0
    assert expected["rows"]["duplicate"] > 0
    assert_same(report, expected)
    pairs = traffic.outcomes(events, wait or math.inf, missing)
    traffic.assert_agrees_with_sklearn(report, task, pairs)


@each_task
@each_rule
@pytest.mark.slow
def test_watch_agrees_with_replay_on_old_logs(tmp_path, monkeypatch, task, rule):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 2000)
    events = traffic.traffic(task, seed=f"watch {rule}")
    live = {"every": "20m", "window": "30m", "state": tmp_path / "state", "batch_size": 100}
    for part in (events[:500], events[500:]):
        log, options = traffic.write_logs(tmp_path, task, part)
        options |= options_of(rule, task)
        report = watched_once(log, **options, **live)
    expected = reported("replay", log, *flags_of(options), "--every", "20m")
    assert_same(report, expected)
    assert report["columns"][0] == expected["columns"][0]

    closing = reported("replay", log, *flags_of(options), "--window", "30m")
    of_all_time = {"rows", "labels", "cautions", "delays", "delays_changed"}
    for part in (closing, *closing.get("classes", {}).values()):
        for key in of_all_time:
            part.pop(key, None)
    assert 0 < closing["n"] < expected["n"]
    assert_same(report["windows"]["30m"], closing)


@pytest.mark.parametrize("header", ["id,label", "id,label,time"])
def test_catching_up_ends_no_wait_whose_label_is_still_unread(tmp_path, monkeypatch, header):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 500)
    scores, labels = tmp_path / "scores.csv", tmp_path / "labels.csv"
    times = {n: traffic.START + 3600 * n for n in range(300)}
    scores.write_text("id,score,time\n" + "".join(f"{n},0.9,{t}\n" for n, t in times.items()))
    rows = [f"{n},1,{t + 5}" if "time" in header else f"{n},1" for n, t in times.items()]
    labels.write_text("\n".join([header, *reversed(rows), ""]))
    join = {"labels_from": str(labels), "id": "id", "wait": "1m", "missing": "0"}
    report = watched_once(scores, **join, batch_size=20)
    assert report["confusion"] == {"tp": 299, "fp": 0, "fn": 0, "tn": 0}
    assert report["pending"]["confusion"]["tp"] == 1  # the last, whose wait is not over


@each_task
def test_watch_needs_no_ids_for_a_log_that_has_its_labels(tmp_path, task):
    pairs = traffic.outcomes(traffic.traffic(task, seed=3), math.inf, None)
    columns = {"binary": 1, "multiclass": 1, "multilabel": 3}[task]
    scores = ["score"] if task == "binary" else traffic.NAMES
    labels = [f"y{n}" for n in range(columns)]
    lines = [
        ",".join(["w", *scores, *labels]),
        ",".join(["1"] * (1 + len(scores)) + [""] * columns),
    ]
    lines += [f"{p.weight},{p.score},{label}".translate({91: "", 93: ""}) for p, label in pairs]
    (log := tmp_path / "log.csv").write_text("\n".join(lines).replace(" ", "") + "\n")
    flags = [log, "--task", task, "--weight", "w"]
    flags += [f"--score={name}" for name in scores] + [f"--label={name}" for name in labels]
    report, expected = reported("watch", *flags, "--once"), reported("replay", *flags)
    assert_same(report, expected)
    assert report.keys() - expected.keys() == {"windows", "alerts", "alert_history", "sources"}
    assert report["rows"]["unlabelled"] == 1
    traffic.assert_agrees_with_sklearn(report, task, pairs)


def test_windows_of_the_library_hold_what_the_wall_clock_says(tmp_path):
    now = time.time()
    with se.Monitor(se.BinaryEvaluator(), windows=["1h", "1d"], by="shop") as monitor:
        for number, (age, label) in enumerate([(7200, 1), (7200, 0), (1200, 1), (1100, None)]):
            monitor.log_prediction(number, 0.9, segment={"shop": age}, time=now - age)
            if label is not None:
                monitor.log_label(number, 1 - label)
                monitor.flush()
                monitor.log_label(number, label)
        windows = monitor.report().to_dict()["windows"]
    assert windows["1h"]["confusion"] == {"tp": 1, "fp": 0, "fn": 0, "tn": 0}
    assert windows["1d"]["confusion"] == {"tp": 2, "fp": 1, "fn": 0, "tn": 0}
    assert [windows[name]["coverage"] for name in windows] == [0.5, 0.75]
    assert [part["segment"]["shop"] for part in windows["1h"]["segments"]] == [1100, 1200]


def test_classes_may_appear_while_ids_wait(tmp_path):
    reference = se.MulticlassEvaluator()
    samples = [("cat", {"cat": 0.7, "dog": 0.3}), (7, {"dog": 0.1, 7: 0.9}), ("ox", {"emu": 1.0})]
    for number, (label, scores) in enumerate(samples):
        reference.update(label, scores)
        with se.Monitor(se.MulticlassEvaluator(), state=tmp_path) as monitor:
            monitor.log_prediction(number, scores)
    with se.Monitor(se.MulticlassEvaluator(), state=tmp_path) as monitor:
        monitor.log_label(0, "yak")
        monitor.log_prediction("decided", y_pred="dog")
        monitor.flush()
        for number, (label, _) in enumerate(samples):
            monitor.log_label(number, label)
        monitor.log_label("decided", "cat")
    reference.update("cat", y_pred="dog")
    assert_same(monitor.report().to_dict(), reference.report().to_dict())
