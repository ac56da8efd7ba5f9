"""Backups, and reading a state that may not be written."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import streameval as se
from streameval.cli import main
from streameval.monitor.store.archive import state_in
from streameval.monitor.store.database import read
from tests.monitor import traffic
from tests.monitor.test_formats import FIXTURES, assert_carries_on, opened
from tests.monitor.test_state import execute, fill


@pytest.mark.parametrize("origin", ["running", "stopped", "format 1"])
def test_a_backup_carries_on_as_its_state_would(tmp_path, origin):
    state, copy = tmp_path / "state", tmp_path / "backups" / "monday"
    command = ["backup", str(state), str(copy)]
    if origin == "format 1":
        state.mkdir()
        shutil.copy(FIXTURES / "monitor-1" / "binary.sqlite", state / "monitor.sqlite")
    else:
        with opened(state, "binary") as monitor:
            fill(monitor, "binary", slice(180))
            assert origin != "running" or main(command) == 0
    assert origin == "running" or main(command) == 0
    assert_carries_on(copy, "binary")


def test_a_monitor_backs_up_all_that_was_logged(tmp_path):
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path / "state") as monitor:
        monitor.log_prediction("a", 0.9)
        monitor.backup(tmp_path / "first")
        monitor.log_prediction("b", 0.9)
        for taken in ("first", "state", "first/monitor.sqlite", "."):
            with pytest.raises(se.InputError, match="needs a new or empty folder"):
                monitor.backup(tmp_path / taken)
    monitor.backup(tmp_path / "second")
    for name, rows in (("first", 1), ("second", 2), ("state", 2)):
        assert traffic.reported("show", tmp_path / name)["rows"]["read"] == rows
    with se.Monitor(se.BinaryEvaluator()) as monitor, pytest.raises(se.StateError, match="state="):
        monitor.backup(tmp_path / "third")


def test_damage_is_not_backed_up(tmp_path, capsys):
    with opened(tmp_path / "state", "binary") as monitor:
        fill(monitor, "binary", slice(180))
    execute(tmp_path / "state", "UPDATE predictions SET time = 7")
    assert main(["backup", str(tmp_path / "state"), str(tmp_path / "copy")]) == 2
    assert "damaged" in capsys.readouterr().err
    assert not list((tmp_path / "copy").glob("monitor*"))


def test_a_stopped_state_is_read_again_if_a_monitor_changes_it(tmp_path):
    def log(id_):
        with se.Monitor(se.BinaryEvaluator(), state=tmp_path) as monitor:
            monitor.log_prediction(id_, 0.5)

    def interrupted(database):
        accepted = state_in(database).board.counts["accepted"]
        if accepted == 1:
            log("second")
        return accepted

    log("first")
    assert read(tmp_path, interrupted) == 2


_AS_ANOTHER_USER = """
import contextlib, io, os, sys
from streameval.cli import main
with contextlib.redirect_stdout(io.StringIO()):  # to import all, while that is allowed
    main(["show", sys.argv[1], "--format", "json"])
if os.getuid() == 0:
    os.setuid(65534)
assert not any(os.access(folder, os.W_OK) for folder in sys.argv[2:])
sys.exit(max(main(["show", folder, "--format", "json"]) for folder in sys.argv[2:]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a folder has no such mode there")
@pytest.mark.slow
def test_reading_needs_no_write_access():
    with tempfile.TemporaryDirectory() as name:  # pytest's own are closed to other users
        root = Path(name)
        with se.Monitor(se.BinaryEvaluator(), state=root / "live") as monitor:
            monitor.log_prediction("a", 0.9)
            monitor.flush()
            shutil.copytree(root / "live", root / "killed")
            shutil.copytree(root / "live", root / "bare", ignore=shutil.ignore_patterns("*-shm"))
        shutil.copytree(root / "live", root / "stopped")
        folders = [root / each for each in ("stopped", "killed", "bare")]
        for path in (root, *folders, *(file for each in folders for file in each.iterdir())):
            path.chmod(0o555)
        command = [sys.executable, "-c", _AS_ANOTHER_USER, root / "live", *folders]
        assert subprocess.check_output(command, text=True).count('"unlabelled": 1,') == 3
        assert {path.name for path in (root / "live").iterdir()} == {
            "monitor.sqlite",
            "writer.lock",
        }
