"""States that earlier formats and releases stored carry on, whole."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import streameval as se
from tests.monitor import traffic
from tests.monitor.pieces import Wall
from tests.monitor.test_state import execute, fill
from tests.monitor.traffic import MISSING, TASKS, WAIT, reported

FIXTURES = Path(__file__).parents[1] / "fixtures"


def opened(folder, task, now=traffic.START + 10**6, trust="assumed"):
    options = {
        "by": "shop",
        "every": "20m",
        "windows": "1h",
        "wait": WAIT,
        "missing": MISSING[task],
    }
    evaluator = traffic.evaluator(task, trust=trust)
    return se.Monitor(evaluator, clock=Wall(now), state=folder, **options)


def make_unfinished_state(folder, task, target):
    """A snapshot, a journal, waiting predictions and early labels, as a kill would leave them."""
    with opened(folder, task) as monitor:
        fill(monitor, task, slice(100))
    with opened(folder, task) as monitor:
        for start in range(100, 180, 40):
            fill(monitor, task, slice(start, start + 40))
        with closing(sqlite3.connect(folder / "monitor.sqlite")) as source:
            source.execute("VACUUM INTO ?", [str(target)])


def assert_carries_on(folder, task):
    with opened(folder, task) as monitor:
        fill(monitor, task, slice(180, None))
    pairs = traffic.outcomes(traffic.traffic(task, seed=1, size=120), WAIT, MISSING[task])
    traffic.assert_agrees_with_sklearn(monitor.report().to_dict(), task, pairs)
    assert execute(folder, "PRAGMA user_version") == [(4,)]
    traffic.assert_agrees_with_sklearn(reported("show", folder), task, pairs)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("origin", ["monitor-1", "monitor-2", "monitor-3", "fresh"])
def test_an_unfinished_state_carries_on(tmp_path, task, origin):
    if origin == "fresh":
        make_unfinished_state(tmp_path / "first", task, tmp_path / "monitor.sqlite")
    else:
        shutil.copy(FIXTURES / origin / f"{task}.sqlite", tmp_path / "monitor.sqlite")
    assert execute(tmp_path, "SELECT 1 FROM documents WHERE name = 'journal/0'")
    assert_carries_on(tmp_path, task)


@pytest.mark.parametrize("origin", ["monitor-1", "monitor-2", "monitor-3"])
def test_a_reader_sees_an_earlier_format_as_a_monitor_does_and_changes_nothing(tmp_path, origin):
    shutil.copy(FIXTURES / origin / "binary.sqlite", path := tmp_path / "monitor.sqlite")
    before, shown = path.read_bytes(), reported("show", tmp_path)
    assert path.read_bytes() == before
    with opened(tmp_path, "binary", traffic.START, trust=()) as monitor:
        report = monitor.report().to_dict()
    for key in ("rows", "labels", "traffic", "confusion"):
        assert shown[key] == report[key]
    assert "changes" not in report


@pytest.mark.parametrize("name", ["overflow", "growing"])
def test_format_1_reports_what_its_release_did_before_and_after_migrating(tmp_path, name):
    """Each folder has logs, the state of a `watch` of them, its flags, and what it printed."""
    shutil.copytree(FIXTURES / "monitor-1" / name, tmp_path, dirs_exist_ok=True)
    stored, path = json.loads((tmp_path / "run.json").read_text()), tmp_path / "monitor.sqlite"
    before = path.read_bytes()
    traffic.assert_same(reported("show", tmp_path), stored["report"])
    assert path.read_bytes() == before
    flags = [flag.replace("FOLDER", str(tmp_path)) for flag in stored["flags"]]
    traffic.assert_same(reported("watch", *flags), stored["report"])
    traffic.assert_same(reported("show", tmp_path), stored["report"])
    if "more_labels" in stored:
        with (tmp_path / "labels.csv").open("a") as file:
            file.write(stored["more_labels"])
        traffic.assert_same(reported("watch", *flags), stored["later_report"])


def test_an_alert_of_format_1_goes_on_firing_and_its_change_is_delivered(tmp_path):
    """It fired on 60 missed positives, while its callback hung."""
    shutil.copy(FIXTURES / "monitor-1" / "firing" / "monitor.sqlite", tmp_path)
    options = {"alerts": "recall < 0.8", "state": tmp_path}
    with se.Monitor(se.BinaryEvaluator(), on_alert=(changes := []).append, **options) as monitor:
        (alert,) = monitor.report().to_dict()["alerts"]
        monitor.log_predictions(range(100, 400), [0.9] * 300)
        monitor.log_labels(range(100, 400), [1] * 300)
    assert (alert["state"], alert["value"]) == ("firing", None)
    assert [(change["state"], change["onset"]) for change in changes] == [
        ("firing", None),
        ("ok", None),
    ]


def test_format_3_knows_its_reference_and_its_baseline_again(tmp_path):
    shutil.copytree(FIXTURES / "monitor-3" / "compared", tmp_path, dirs_exist_ok=True)
    options = dict.fromkeys(("reference", "baseline"), tmp_path / "earlier.seval")
    with se.Monitor(se.BinaryEvaluator(), by="vip", state=tmp_path, **options) as monitor:
        report = monitor.report().to_dict()
    assert "changes" not in report
    assert (report["estimated_n"], report["comparison"]["baseline_n"]) == (20, 200)
    assert sum(part["comparison"]["baseline_n"] for part in report["segments"]) == 200


_DYING = """
import itertools, os, sqlite3, sys
from tests.monitor.test_formats import opened

def dying_connection(*arguments, connect=sqlite3.connect, **options):
    connection = connect(*arguments, **options)
    connection.execute("PRAGMA cache_spill = 1")  # so that half a transaction reaches the disk
    connection.set_trace_callback(lambda _: next(statements) < last or os._exit(9))
    return connection

sqlite3.connect = dying_connection
for last in itertools.count(0, 5):
    if not os.fork():
        statements = itertools.count()
        opened(sys.argv[1], "binary")
        os._exit(0)
    if not os.wait()[1]:
        break
print(last)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
@pytest.mark.parametrize("origin", ["monitor-1", "monitor-2"])
@pytest.mark.slow
def test_a_migration_survives_a_kill_at_any_point(tmp_path, origin):
    shutil.copy(FIXTURES / origin / "binary.sqlite", tmp_path / "monitor.sqlite")
    command = [sys.executable, "-c", _DYING, tmp_path]
    assert int(subprocess.check_output(command, cwd=FIXTURES.parents[1])) > 50
    assert_carries_on(tmp_path, "binary")


def test_a_migration_waits_for_the_right_settings(tmp_path):
    shutil.copy(FIXTURES / "monitor-1" / "binary.sqlite", tmp_path / "monitor.sqlite")
    with pytest.raises(se.StateError, match="task was 'binary'"):
        opened(tmp_path, "multiclass")
    assert execute(tmp_path, "PRAGMA user_version") == [(1,)]
