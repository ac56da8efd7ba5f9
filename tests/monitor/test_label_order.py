"""Labels that arrive together reach the alerts in the order of their predictions."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import streameval as se
from streameval.monitor.spec import watch_spec
from streameval.monitor.watch import run as watching
from tests.monitor.pieces import FedAlerts, Wall, batches_of, recorder_of, watched_once
from tests.monitor.waiting import eventually

START, DAY, DAILY = 1_600_000_000, 86_400, 1500
RULES = ["precision < 0.5", "roc_auc < 0.85"]


def days(*gaps):
    """A day for each gap between the classes' scores."""
    rng, size = np.random.default_rng(0), DAILY * len(gaps)
    day, truths = np.arange(size) // DAILY, rng.random(size) < 0.4
    scores = 1 / (1 + np.exp(np.array(gaps)[day] * (0.5 - truths) + rng.normal(size=size)))
    columns = {"time": START + DAY * day, "score": scores, "label": truths.astype(int)}
    return pd.DataFrame({"id": range(size), **columns})


def exported(log):
    return log.sort_values(["time", "label"]).assign(time=lambda log: log.time + DAY - 1)


def states(report):
    return [alert["state"] for alert in report["alerts"]]


def expected_states(log):
    alerts = FedAlerts(RULES, se.BinaryEvaluator())
    alerts.update_many(log.label, log.score)
    return [alert["state"] for alert in alerts.report()]


@pytest.mark.parametrize("together", ["flush", "timestamp"])
@pytest.mark.parametrize("gaps", [(2, 2, 2), (2, 1, 1)])
def test_daily_exports_sorted_by_class(gaps, together):
    log, changes = days(*gaps), []
    options = {"alerts": RULES, "on_alert": changes.append, "clock": Wall(START + 9 * DAY)}
    with batches_of(400), se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        for _, day in log.groupby("time"):
            for row in day.itertuples():
                monitor.log_prediction(row.id, row.score, time=row.time)
            for number, row in enumerate(exported(day).itertuples()):
                moment = row.time + (together == "flush") * number / DAILY
                monitor.log_label(row.id, row.label, time=moment)
                if together == "timestamp" and number % 100 == 99:
                    monitor.flush()
            monitor.flush()
        report = monitor.report().to_dict()
    last = log[-DAILY:]
    assert metrics.precision_score(last.label, last.score > 0.5) > 0.55
    dropped = metrics.roc_auc_score(last.label, last.score) < 0.8
    assert dropped == (gaps[-1] == 1)
    assert states(report) == expected_states(log) == ["ok", "firing" if dropped else "ok"]
    assert [change["rule"] for change in changes] == RULES[1:] * dropped


@pytest.mark.parametrize("joined", [True, False])
def test_a_poll_that_takes_many_commits(tmp_path, monkeypatch, joined):
    monkeypatch.setattr("streameval.monitor.sources.reading.BLOCK_SIZE", 5000)
    log, changes = days(2, 1).assign(time=lambda log: log.time + log.id), []
    options = {"alert": RULES, "on_alert": changes.append, "batch_size": 200}
    log.sort_values("label").to_csv(source := tmp_path / "labels.csv", index=False)
    if joined:
        options |= {"labels_from": str(source), "id": "id"}
        log.drop(columns="label").to_csv(source := tmp_path / "scores.csv", index=False)
    assert states(watched_once(source, **options)) == ["ok", "firing"]
    assert [change["rule"] for change in changes] == RULES[1:]


def test_outcomes_that_are_held_survive_a_kill_and_are_not_held_for_long(tmp_path):
    script = """
import os, sys, streameval as se
monitor = se.Monitor(se.BinaryEvaluator(), state=sys.argv[1], alerts="recall < 0.8")
for number in range(50):
    monitor.log_prediction(number, 0.1, time=1e9)
    monitor.log_label(number, True, time=1e9)
monitor.flush()
os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    changes, options = [], {"state": tmp_path, "alerts": "recall < 0.8"}
    with se.Monitor(se.BinaryEvaluator(), on_alert=changes.append, **options):
        eventually(lambda: changes)
    assert [change["state"] for change in changes] == ["firing"]


def sorted_export():
    """Of 1,500 flagged predictions, with a precision of 0.8."""
    truths = np.random.default_rng(0).random(DAILY) < 0.8
    return [(int(row), int(truths[row])) for row in truths.argsort()]


@pytest.mark.parametrize("interruption", ["wait", "reader"])
def test_a_run_of_labels_is_not_cut_by_the_end_of_a_wait_or_by_a_reader(interruption):
    changes, wall = [], Wall(START + 1)
    options = {"alerts": RULES[0], "on_alert": changes.append, "wait": "1h"}

    def look():
        with recorder_of(monitor).view():
            pass

    with (
        se.Monitor(se.BinaryEvaluator(), clock=wall, **options) as monitor,
        ThreadPoolExecutor() as pool,
    ):
        monitor.log_prediction("old", 0.9, time=START - 3599.9)
        for row in range(DAILY):
            monitor.log_prediction(row, 0.9, time=START)
        monitor.flush()
        for number, (row, label) in enumerate(sorted_export()):
            monitor.log_label(row, label, time=START + number / DAILY)
            if number == 200 and interruption == "wait":
                recorder_of(monitor).flush(patient=True)  # as the writer does
            elif number == 200:
                pool.submit(look)
            time.sleep(0.001 * (200 <= number < 400))
    assert changes == []


@pytest.mark.parametrize("is_pipe", [False, True][: 1 + hasattr(os, "mkfifo")])
@pytest.mark.slow
def test_a_sorted_export_may_take_several_polls_to_write(tmp_path, is_pipe):
    scores, labels = tmp_path / "scores.csv", tmp_path / "labels.csv"
    scores.write_text("id,score\n" + "".join(f"{row},0.9\n" for row in range(DAILY)))
    os.mkfifo(labels) if is_pipe else labels.touch()

    def export():
        with labels.open("w", buffering=1) as file:
            file.write("id,label\n")
            for number, (row, label) in enumerate(sorted_export()):
                file.write(f"{row},{label}\n")
                time.sleep(0.002 * (number < 400))
        time.sleep(0.5)

    changes, options = [], {"labels_from": str(labels), "id": "id", "alert": RULES[0]}
    spec = watch_spec(source=str(scores), on_alert=changes.append, **options)
    with ThreadPoolExecutor() as pool:
        result = watching.watch(spec, warn=print, is_stopping=pool.submit(export).done)
    report = result.report().to_dict()
    assert (report["n"], states(report), changes) == (DAILY, ["ok"], [])
