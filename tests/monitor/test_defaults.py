"""A state's settings are the defaults of its next start, and no change drops data unasked."""

import shutil
import sqlite3
import stat
import sys
from contextlib import closing

import pytest

import streameval as se
from streameval.cli import main
from streameval.monitor.spec import serve_spec
from tests.monitor import traffic
from tests.monitor.pieces import Wall
from tests.monitor.test_formats import FIXTURES
from tests.monitor.traffic import START, reported

HOUR = 3600
SETTINGS = {
    "by": ["shop"],
    "windows": ["1d", se.Sliding("2d", step="1h")],
    "every": "1h",
    "tz": "Asia/Tokyo",
    "history": 50,
    "wait": "30d",
    "examples": 3,
}


def opened(state, evaluator=None, **options):
    evaluator = evaluator or se.BinaryEvaluator()
    return se.Monitor(evaluator, state=state, clock=Wall(START + 6 * HOUR), **options)


def filled(state):
    with opened(state, se.BinaryEvaluator(threshold=0.8), **SETTINGS) as monitor:
        for number in range(6):
            time = START + HOUR * number
            monitor.log_prediction(number, 0.7, segment={"shop": number % 3}, time=time)
            if number % 2:
                monitor.log_label(number, True, time=time)
    return monitor.report().to_dict()


def test_a_start_without_settings_changes_nothing(tmp_path):
    before = filled(tmp_path)
    with opened(tmp_path) as monitor:
        assert monitor.report().to_dict() == before
        monitor.log_prediction("new", 0.7, segment={"shop": 0})
        monitor.log_labels(["new", 0], [True, True])
    report = monitor.report().to_dict()
    assert report["confusion"] == {"tp": 0, "fp": 0, "fn": 5, "tn": 0}
    assert "changes" not in report


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"by": []}, "the segments by 'shop'"),
        ({"max_segments": 2}, "segments past max_segments"),
        ({"windows": "1d"}, "the window '2d'"),
        ({"wait": "30m"}, "ids that would be held for longer"),
        ({"grace": "1h"}, "ids that would be held for longer"),
        ({"history": 2}, "4 of the 6 periods"),
        ({"examples": None}, "worst cases"),
        ({"evaluator": se.BinaryEvaluator(positive="yes")}, "another task"),
    ],
)
def test_a_change_that_drops_data_needs_discard(tmp_path, change, named):
    before = filled(tmp_path)
    with pytest.raises(se.StateError, match=f"{named}.*discard=True"):
        opened(tmp_path, **change)
    with opened(tmp_path) as monitor:
        assert monitor.report().to_dict() == before
    with opened(tmp_path, **change, discard=True) as monitor:
        assert monitor.report().to_dict()["rows"]["read"] == (0 if "evaluator" in change else 6)
    opened(tmp_path, change.get("evaluator")).close()


def test_a_change_that_drops_nothing_needs_no_discard(tmp_path):
    filled(tmp_path)
    options = {"by": ["shop", "os"], "max_segments": 3, "history": 6, "wait": "60d"}
    with opened(tmp_path, **options) as monitor:
        changed = {change["setting"] for change in monitor.report().to_dict()["changes"]}
    assert changed == set(options)


def test_the_assumed_label_keeps_its_class(tmp_path):
    wall, evaluator = Wall(START), se.BinaryEvaluator(positive="fraud")
    with se.Monitor(evaluator, state=tmp_path, wait="1h", missing="fraud", clock=wall) as monitor:
        monitor.log_prediction(1, 0.9)
    with se.Monitor(evaluator, state=tmp_path, clock=wall) as monitor:
        wall.seconds += 2 * HOUR
        assert monitor.report().confusion == {"tp": 1, "fp": 0, "fn": 0, "tn": 0}


def test_the_baseline_is_kept(tmp_path):
    baseline = se.BinaryEvaluator()
    baseline.update_many([0, 1, 1], [0.2, 0.9, 0.4])
    with opened(tmp_path, baseline=baseline) as monitor:
        monitor.log_prediction(1, 0.9)
        monitor.log_label(1, True)
    with opened(tmp_path) as again:
        assert again.report().to_dict() == monitor.report().to_dict()


def test_watch_reads_on_as_it_read_before(tmp_path):
    log, row = tmp_path / "log.csv", "0{0}/02/2026,{1},0.7,s{0}\n"
    log.write_text("day,outcome,p,shop\n" + row.format(1, "fraud") + row.format(2, "fine"))
    watch = ["watch", log, "--once", "--state", tmp_path / "state"]
    columns = "--label outcome --score p --positive fraud --time day --time-format %d/%m/%Y"
    reported(*watch, *columns.split(), "--by", "shop", "--window", "7d", "--threshold", 0.8)
    with log.open("a") as file:
        file.write(row.format(3, "fraud"))
    report = reported(*watch)
    assert report["windows"]["7d"]["confusion"] == {"tp": 0, "fp": 0, "fn": 2, "tn": 1}
    assert (len(report["segments"]), "changes" in report) == (3, False)
    assert main([*map(str, watch), "--by", ""]) == 2
    assert "segments" not in reported(*watch, "--by", "", "--discard")
    assert "7d" in reported(*watch, "--by", "")["windows"]


def test_the_flags_of_a_first_run_that_failed_do_not_stick(tmp_path):
    (log := tmp_path / "log.csv").write_text("label,score\n1,0.2\n2,0.9\n")
    watch = ["watch", str(log), "--once", "--state", str(tmp_path / "state")]
    assert main([*watch, "--label", "lable"]) == 2
    assert reported(*watch, "--positive", "2")["metrics"]["accuracy"] == 1


def test_a_state_of_the_first_release_has_defaults_too(tmp_path):
    shutil.copy(FIXTURES / "monitor-1" / "binary.sqlite", tmp_path / "monitor.sqlite")
    events = traffic.traffic("binary", seed=1, size=120)
    with se.Monitor(se.BinaryEvaluator(), clock=Wall(START + 10**6), state=tmp_path) as monitor:
        for event in events[180:]:
            traffic.log(monitor, event)
    report = monitor.report().to_dict()
    assert report["n"] == len(traffic.outcomes(events, traffic.WAIT, 0))
    assert (list(report["windows"]), "changes" in report) == (["1h"], False)


def test_the_history_covers_the_wait_unless_told(tmp_path):
    wall, hours = Wall(START + 300 * HOUR), range(300)
    se.Monitor(se.BinaryEvaluator(), every="1h", state=tmp_path, clock=wall).close()
    with se.Monitor(se.BinaryEvaluator(), wait="7d", state=tmp_path, clock=wall) as monitor:
        monitor.log_predictions(hours, [0.5] * 300, time=[START + HOUR * n for n in hours])
    assert len(monitor.report().periods) == 7 * 24 + 100


def test_serve_keeps_a_state_unless_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert str(serve_spec().state) == "streameval-state"
    assert serve_spec(model="fraud").state.parts == ("streameval-state", "fraud")
    assert serve_spec(no_state=True).state is None
    with pytest.raises(se.InputError, match="not both"):
        serve_spec(no_state=True, state="state")


@pytest.mark.skipif(sys.platform == "win32", reason="files have no such modes there")
@pytest.mark.parametrize("is_old", [False, True])
def test_states_and_backups_are_private(tmp_path, is_old):
    state, backup = tmp_path / "state", tmp_path / "backup"
    if is_old:
        state.mkdir(0o755)
        shutil.copy(FIXTURES / "monitor-1" / "binary.sqlite", state / "monitor.sqlite")
    with opened(state) as monitor:
        monitor.backup(backup)
        paths = [state, backup, *state.iterdir(), *backup.iterdir()]
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}


@pytest.mark.parametrize("is_old", [False, True])
def test_a_state_does_not_merge_with_its_backup(tmp_path, capsys, is_old):
    state, backup = tmp_path / "state", tmp_path / "backup"
    if is_old:
        state.mkdir()
        shutil.copy(FIXTURES / "monitor-1" / "binary.sqlite", state / "monitor.sqlite")
    else:
        filled(state)
    assert main(["backup", str(state), str(backup)]) == 0
    if not is_old:
        with opened(state) as monitor:
            monitor.log_prediction("later", 0.9, segment={"shop": 0})
    assert main(["merge", str(state), str(backup)]) == 2
    assert "a backup or a copy" in capsys.readouterr().err


@pytest.mark.parametrize("scope", ["scope/window/1d", "scope/period/%"])
def test_a_state_that_lacks_a_window_or_a_period_is_refused(tmp_path, capsys, scope):
    filled(tmp_path)
    with closing(sqlite3.connect(tmp_path / "monitor.sqlite")) as database, database:
        first = "SELECT min(name) FROM documents WHERE name LIKE ?"
        database.execute(f"DELETE FROM documents WHERE name = ({first})", [scope])
    assert main(["show", str(tmp_path)]) == 2
    assert "a window or a period is missing" in capsys.readouterr().err
    with pytest.raises(se.StateError, match="is missing"):
        opened(tmp_path)
