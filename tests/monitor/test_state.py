"""The state on disk: what it survives, and what it refuses."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import streameval as se
from streameval.monitor.store.archive import read_state
from tests.monitor import traffic
from tests.monitor.pieces import Wall, recorder_of
from tests.monitor.traffic import WAIT

SETTINGS = {"by": "shop", "every": "20m", "windows": "1h", "wait": WAIT}


def opened(folder, task="binary", **settings):
    return se.Monitor(traffic.evaluator(task), state=folder, **SETTINGS | settings)


def fill(monitor, task="binary", events=slice(None)):
    for event in traffic.traffic(task, seed=1, size=120)[events]:
        traffic.log(monitor, event)
    monitor.flush()


def execute(folder, statement):
    with closing(sqlite3.connect(folder / "monitor.sqlite")) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_second_monitor_is_refused_but_a_reader_is_not(tmp_path):
    with opened(tmp_path) as monitor:
        fill(monitor)
        with pytest.raises(se.StateError, match="in use by another monitor"):
            opened(tmp_path)
        stored = read_state(tmp_path).board.totals().overall
        assert stored.roc_auc() == monitor.report().metrics["roc_auc"]
    opened(tmp_path).close()


@pytest.mark.parametrize(
    ("evaluator", "cause"),
    [
        (se.MulticlassEvaluator(), "task was 'binary'"),
        (se.BinaryEvaluator(positive="fraud"), "positive was None and is now 'fraud'"),
    ],
)
def test_another_task_is_refused_and_nothing_is_lost(tmp_path, evaluator, cause):
    with opened(tmp_path) as first:
        fill(first)
    with pytest.raises(se.StateError, match=cause):
        se.Monitor(evaluator, state=tmp_path, **SETTINGS)
    with opened(tmp_path, alerts="recall < 0.1") as second:
        assert second.report().metrics == first.report().metrics


def test_a_quiet_monitors_journal_does_not_grow_for_months(tmp_path):
    wall, lengths = Wall(traffic.START), []
    with se.Monitor(se.BinaryEvaluator(), clock=wall, state=tmp_path, wait="1d") as monitor:
        for id_ in range(150):
            wall.seconds += 3600
            monitor.log_prediction(id_, 0.5)
            monitor.flush()
            lengths += execute(tmp_path, "SELECT count(*) FROM documents WHERE name GLOB 'jour*'")[
                0
            ]
        assert read_state(tmp_path).board.total.whole.traffic.n == 150
    assert 1 < max(lengths) <= 32


@pytest.mark.parametrize(("wait", "warnings"), [(None, 1), ("1d", 0)])
def test_a_monitor_without_a_wait_says_that_it_grows(caplog, wait, warnings):
    with se.Monitor(se.BinaryEvaluator(), wait=wait):
        said = "without wait=, every id is held, so the monitor's memory grows for ever"
        assert caplog.text.count(said) == warnings


def overwrite(path, start, data):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(data)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: overwrite(path, 0, b"not a database!!"), "damaged"),
        (lambda path: overwrite(path, 4 * 4096, b"\xa5" * 8192), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: execute(path.parent, "UPDATE documents SET data = x'7b7d'"), "checksum"),
        (
            lambda path: execute(
                path.parent, "DELETE FROM documents WHERE name GLOB 'scope/total'"
            ),
            "missing",
        ),
        (lambda path: execute(path.parent, "PRAGMA user_version = 5"), "newer streameval"),
        (lambda path: execute(path.parent, "PRAGMA application_id = 7"), "some other database"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_left_as_it_is(tmp_path, harm, cause):
    with opened(tmp_path) as monitor:
        fill(monitor)
    harm(path := tmp_path / "monitor.sqlite")
    before = path.read_bytes()
    with pytest.raises(se.StateError, match=cause):
        opened(tmp_path)
    assert path.read_bytes() == before


def test_a_file_is_no_folder_for_a_state(tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(se.StateError, match="cannot use the state in"):
        opened(tmp_path / "state")


def test_a_full_disk_stops_the_monitor_and_keeps_what_was_committed(tmp_path):
    monitor = se.Monitor(se.BinaryEvaluator(), state=tmp_path)
    monitor.log_prediction("kept", 0.9)
    monitor.flush()
    with recorder_of(monitor).core.lock:
        recorder_of(monitor).core.database.run("PRAGMA max_page_count = 1")  # no more than it has
        for number in range(5000):
            monitor.log_prediction(number, 0.5)
    for call in (
        monitor.flush,
        lambda: monitor.log_label("kept", 1),
        monitor.report,
        monitor.close,
    ):
        with pytest.raises(se.StateError, match="disk is full; what was committed is safe"):
            call()
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path) as monitor:
        monitor.log_label("kept", True)
        report = monitor.report().to_dict()
    assert (report["rows"]["read"], report["confusion"]["tp"]) == (1, 1)


def test_what_was_flushed_survives_a_kill_with_its_alerts(tmp_path):
    script = """
import os, sys, streameval as se
monitor = se.Monitor(se.BinaryEvaluator(), state=sys.argv[1], alerts="recall < 0.8")
for number in range(50):
    monitor.log_prediction(number, 0.1)
    monitor.log_label(number, True)
monitor.flush()
os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path, alerts="recall < 0.8") as monitor:
        report = monitor.report().to_dict()
    assert (report["confusion"]["fn"], report["alerts"][0]["state"]) == (50, "firing")


def test_expired_ids_give_their_space_back(tmp_path):
    sizes = []
    for ids, time in ((range(50_000), traffic.START), (["last"], traffic.START + 2 * WAIT)):
        settings = {"wait": WAIT, "state": tmp_path, "clock": Wall(time)}
        with se.Monitor(se.BinaryEvaluator(), **settings) as monitor:
            for id_ in ids:
                monitor.log_prediction(id_, 0.5, time=time)
        sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert sizes[1] < sizes[0] / 20
    assert execute(tmp_path, "SELECT count(*) FROM predictions") == [(1,)]
    assert monitor.report().to_dict()["rows"]["unlabelled"] == 50_001
