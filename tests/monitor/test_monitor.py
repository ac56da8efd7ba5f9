"""The monitor as a serving process uses it."""

import gc
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http import HTTPMethod, HTTPStatus

import numpy as np
import pytest
from sklearn import metrics

import streameval as se
from streameval.monitor.clock import Clock
from streameval.monitor.store.archive import read_state
from tests.monitor.pieces import Wall, batches_of, recorder_of
from tests.monitor.waiting import eventually

HOUR = 3600


@pytest.fixture
def wall():
    return Wall(1_700_000_000)


def summary(monitor):
    return monitor.report().to_dict()


def test_a_report_follows_corrections_and_not_the_edits_of_an_earlier_one(wall):
    """Two swapped labels leave every count as it was."""
    truths, scores = [0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9]
    with se.Monitor(se.BinaryEvaluator(), clock=wall, by="shop") as monitor:
        for id_, score in enumerate(scores):
            monitor.log_prediction(id_, score, segment={"shop": "a"})
        for _ in range(2):
            for id_, truth in enumerate(truths):
                monitor.log_label(id_, truth)
            first = summary(monitor)
            for _ in range(2):
                report = monitor.report()
                assert report.to_dict() == first
                for part in (report, *report.periods, *report.periods[0].segments):
                    assert part.metrics.pop("roc_auc") == metrics.roc_auc_score(truths, scores)
                    part.notes.append("seen")
            truths[:2] = truths[1::-1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"id": 1.0}, "a float may have been rounded"),
        ({"id": None}, "an id must be"),
        ({"id": ""}, "an id must be"),
        ({"id": True}, "an id must be"),
        ({"score": float("nan")}, "score must be a number"),
        ({"score": None}, "needs a score"),
        ({"y_pred": "yes"}, "positive="),
        ({"weight": -1}, "weight must be"),
        ({"segment": None}, "a value for each of 'shop'"),
        ({"time": "noon"}, "time must be"),
        ({"time": 4e9}, "in the future"),
    ],
)
def test_a_bad_prediction_is_refused_at_once_and_only_counted(arguments, cause):
    with se.Monitor(se.BinaryEvaluator(), by="shop", windows="1h") as monitor:
        monitor.log_prediction("good", 0.9, segment={"shop": "a"})
        monitor.log_label("good", True)
        before = summary(monitor)
        with pytest.raises(se.InputError, match=cause):
            monitor.log_prediction(
                **{"id": "x", "score": 0.5, "segment": {"shop": "b"}} | arguments
            )
        after = summary(monitor)
    assert after["rows"] == {"read": 2, "used": 1, "unlabelled": 0, "rejected": 1, "duplicate": 0}
    assert after["windows"]["1h"]["n"] == 1
    assert after["segments"] == before["segments"]


def test_a_bad_label_is_refused_and_counted():
    with se.Monitor(se.MulticlassEvaluator(trust="rejected")) as monitor:
        monitor.log_prediction(1, {"cat": 2.0, "dog": -1.0})
        for label, cause in [(None, "no label"), (("a",), "text or whole"), ("ox", "every class")]:
            with pytest.raises(se.InputError, match=cause):
                monitor.log_label(1, label)
        monitor.log_label(1, "cat")
        report = summary(monitor)
    assert (report["labels"]["rejected"], report["metrics"]["accuracy"]) == (3, 1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"windows": [1000]}, "goes by time"),
        ({"windows": se.Last(5)}, "goes by time"),
        ({"every": "5000"}, "goes by time"),
        ({"missing": False}, "needs wait="),
        ({"missing": "no", "wait": "1d"}, "positive="),
        ({"history": 0}, "history="),
        ({"clock": 1e9}, "clock= must be a function"),
        ({"clock": time.time_ns}, "time"),
        ({"alerts": ["recall"]}, "an alert reads like"),
        ({"evaluator": se.BinaryEvaluator(window=se.Last(5))}, "windows="),
        ({"evaluator": se.BinaryEvaluator}, "takes an evaluator"),
    ],
)
def test_bad_settings_leave_no_state(tmp_path, settings, cause):
    with pytest.raises(se.InputError, match=cause):
        se.Monitor(**{"evaluator": se.BinaryEvaluator()} | settings, state=tmp_path / "state")
    assert not list(tmp_path.iterdir())


def test_ids_are_compared_as_text_and_never_rounded():
    token = uuid.UUID(int=5)
    with se.Monitor(se.BinaryEvaluator(positive="fraud")) as monitor:
        for id_ in (2**63, 2**63 + 1, np.int64(7), token, "a\0b", "a\0c", "\ud800", "07"):
            monitor.log_prediction(id_, y_pred="fraud")
        for id_ in (str(2**63 + 1), "7", str(token), "a\0b", "\ud800"):
            monitor.log_label(id_, "fraud")
        report = summary(monitor)
    assert report["rows"] == {"read": 8, "used": 5, "unlabelled": 3, "rejected": 0, "duplicate": 0}
    assert report["confusion"]["tp"] == 5


def test_enums_are_stored_as_their_values(tmp_path):
    for number in range(2):
        with se.Monitor(se.MulticlassEvaluator(), by="method", state=tmp_path) as monitor:
            monitor.log_prediction(number, {HTTPStatus.OK: 1.0}, segment={"method": HTTPMethod.GET})
            monitor.log_label(number, HTTPStatus.OK)
    (part,) = summary(monitor)["segments"]
    assert part["segment"] == {"method": "GET"}
    assert part["confusion"] == {"classes": [200], "matrix": [[2]]}


def test_waits_and_windows_age_while_nothing_happens(wall):
    windows = [timedelta(hours=1), se.Sliding("1d", step="1h")]
    with se.Monitor(
        se.BinaryEvaluator(), clock=wall, windows=windows, wait="2h", missing=False
    ) as monitor:
        monitor.log_prediction("labelled", 0.9)
        monitor.log_prediction("never", 0.9)
        monitor.log_label("labelled", True)
        seen = []
        for _ in range(4):
            report = summary(monitor)
            seen.append((*(w["n"] for w in report["windows"].values()), report["final"]))
            wall.seconds += HOUR
        monitor.log_label("never", True)
        assert summary(monitor)["labels"]["unmatched"] == 1
    assert list(report["windows"]) == ["1h", "1d"]
    assert seen == [(0, 0, False), (0, 0, False), (0, 0, False), (0, 2, True)]
    assert report["confusion"] == {"tp": 1, "fp": 1, "fn": 0, "tn": 0}


def test_the_clock_stays_with_old_events_until_they_pause():
    second, clock = 10**6, Clock()
    clock.saw(1000 * second, wall=9000 * second)
    readings = []
    for pause in (0, 59, 61):
        clock.tick((9000 + pause) * second, running=True)
        readings.append(clock.now // second)
    assert readings == [1000, 1000, 1061]


def test_with_a_missing_label_alerts_wait_for_the_end_of_the_wait(wall):
    changes = []
    settings = {"wait": "1h", "missing": False, "alerts": "recall < 0.8 by shop", "by": "shop"}
    with se.Monitor(
        se.BinaryEvaluator(), clock=wall, on_alert=changes.append, **settings
    ) as monitor:
        monitor.log_prediction("unlabelled", 0.9, segment={"shop": "a"})
        for number in range(60):
            monitor.log_prediction(number, 0.1, segment={"shop": "a"})
            monitor.log_label(number, True)
        assert "firing" not in [alert["state"] for alert in summary(monitor)["alerts"]]
        wall.seconds += 2 * HOUR
        eventually(lambda: changes)
    assert (changes[0]["state"], changes[0]["segment"]) == ("firing", {"shop": "a"})


def test_a_restart_leaves_a_minute_for_the_backlog(wall, tmp_path):
    start, settings = wall.seconds, {"wait": "1h", "missing": False, "state": tmp_path}
    with se.Monitor(se.BinaryEvaluator(), clock=wall, **settings) as monitor:
        monitor.log_prediction("labelled", 0.9)
        monitor.log_prediction("not labelled", 0.1)
    wall.seconds += 2 * HOUR
    with se.Monitor(se.BinaryEvaluator(), clock=wall, **settings) as monitor:
        monitor.log_label("stray", True, time=start)
        eventually(lambda: read_state(tmp_path).board.counts["unmatched"])
        with recorder_of(monitor).core.lock:  # the writer has had a whole turn
            monitor.log_label("labelled", True, time=start + 1)
        eventually(lambda: read_state(tmp_path).board.counts["labelled"])
        wall.seconds += 2 * HOUR
        assert summary(monitor)["confusion"] == {"tp": 1, "fp": 0, "fn": 0, "tn": 1}


def test_old_periods_and_further_segments_are_bounded(wall, tmp_path):
    settings = {"every": "1h", "history": 3, "by": "user", "max_segments": 2, "state": tmp_path}
    with se.Monitor(se.BinaryEvaluator(), clock=wall, **settings) as monitor:
        for number in range(6):
            wall.seconds += HOUR
            monitor.log_prediction(number, 0.9, segment={"user": number})
            monitor.flush()
        for number in range(6):
            monitor.log_label(number, True)
    with se.Monitor(se.BinaryEvaluator(), clock=wall, **settings) as monitor:
        report = summary(monitor)
    assert [period["start"][11:16] for period in report["periods"]] == ["02:00", "03:00", "04:00"]
    assert [(p["n"], "overflow" in p) for p in report["segments"]] == [(1, 0), (1, 0), (4, 1)]
    assert "Only the last 3 periods are kept." in report["notes"]


@pytest.mark.usefixtures("frequent_thread_switches")
def test_threads_lose_nothing_and_reports_are_consistent():
    def serve(thread):
        for number in range(1000):
            monitor.log_prediction(f"{thread}-{number}", 0.9)
            monitor.log_label(f"{(thread + 1) % 4}-{number}", number % 4 > 0)
            if number % 250 == 0:
                report = summary(monitor)
                assert report["n"] == report["labels"]["matched"] == report["windows"]["1d"]["n"]

    with se.Monitor(se.BinaryEvaluator(), windows="1d") as monitor, ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4)))
    assert summary(monitor)["confusion"] == {"tp": 3000, "fp": 1000, "fn": 0, "tn": 0}


def test_a_reader_holds_up_no_caller_until_five_batches_are_queued():
    logged = []

    def serve():
        for number in range(2000):
            monitor.log_prediction(number, 0.5)
            logged.append(number)

    with batches_of(100), se.Monitor(se.BinaryEvaluator()) as monitor:
        with recorder_of(monitor).view():
            (server := threading.Thread(target=serve)).start()
            eventually(lambda: recorder_of(monitor).queued == 500)
            assert len(logged) == 499
        server.join()
        assert summary(monitor)["rows"]["read"] == 2000


@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_reader_leaves_the_collector_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        with se.Monitor(se.BinaryEvaluator()) as monitor:
            with recorder_of(monitor).view():
                assert gc.isenabled() == is_enabled
            assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


@batches_of(10)
def test_a_caller_that_waits_for_room_hears_of_a_failure():
    monitor = se.Monitor(se.BinaryEvaluator())
    with ThreadPoolExecutor(1) as pool, recorder_of(monitor).core.lock:
        served = pool.submit(lambda: [monitor.log_prediction(each, 0.5) for each in range(10)])
        eventually(lambda: recorder_of(monitor).queued == 10)
        recorder_of(monitor).core.failure = "the disk is full"
    with pytest.raises(se.StateError, match="disk is full"):
        served.result()
    with pytest.raises(se.StateError, match="disk is full"):
        monitor.close()


def test_events_are_committed_without_a_flush_and_not_taken_after_closing(tmp_path):
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path) as monitor:
        monitor.log_prediction(1, 0.5, time=time.time())
        eventually(lambda: read_state(tmp_path).board.counts["accepted"] == 1)
    monitor.close()
    with pytest.raises(se.StateError, match="closed"):
        monitor.log_label(1, True)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
def test_a_forked_child_leaves_the_state_alone_and_exit_commits(tmp_path):
    script = """
import os, sys, streameval as se
monitor = se.Monitor(se.BinaryEvaluator(), state=sys.argv[1])
monitor.log_prediction(1, 0.9)
if not os.fork():
    for call in (lambda: monitor.log_label(1, False), monitor.report):
        try:
            call()
        except se.StateError as error:
            print(error)
    sys.exit()
assert os.wait()[1] == 0
monitor.log_label(1, True)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("belongs to the parent process") == 2
    assert read_state(tmp_path).board.totals().confusion().tp == 1
