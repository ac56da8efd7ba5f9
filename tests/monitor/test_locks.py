"""A state stays its writer's own through copies, outside readers and forks."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

import streameval as se
from streameval.monitor.store.archive import read_state

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these are hazards of POSIX")

PRELUDE = """
import os, shutil, signal, sqlite3, sys, threading, streameval as se
folder = sys.argv[1]
def opened(state=folder):
    return se.Monitor(se.BinaryEvaluator(), state=state)
def log(ids):
    for number in ids:
        monitor.log_prediction(number, 0.5)
    monitor.flush()
def pause():
    print(flush=True)
    input()
"""


@contextmanager
def serving(script, folder):
    """Gives a function that runs the script to its next `pause()`. It is killed at the end."""
    command, pipe = [sys.executable, "-c", PRELUDE + script, folder], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as process:

        def proceed():
            process.stdin.write(b"\n")
            assert process.stdout.readline() == b"\n"

        try:
            assert process.stdout.readline() == b"\n"
            yield process, proceed
        finally:
            process.kill()


def outside(path, statements):
    script = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], timeout=0); "
    script += "c.executescript(sys.argv[2]); c.close()"
    return subprocess.run([sys.executable, "-c", script, path, statements], capture_output=True)


@pytest.mark.parametrize(
    "copying", ["make_archive(folder + '-copy', 'tar', folder)", "copytree(folder, folder + '-2')"]
)
def test_a_copy_from_inside_the_process_costs_no_lock(tmp_path, copying):
    state = tmp_path / "state"
    script = f"monitor = opened(); log(range(100)); shutil.{copying}; pause()\n"
    with serving(script + "log(range(100, 1000)); pause()", state) as (_, proceed):
        assert not outside(state / "monitor.sqlite", f"VACUUM INTO '{tmp_path}/b'").returncode
        with pytest.raises(se.StateError, match="in use by another monitor"):
            se.Monitor(se.BinaryEvaluator(), state=state)
        as_in_format_1 = "PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE"
        assert b"locked" in outside(state / "writer.lock", as_in_format_1).stderr
        assert b"locked" in outside(state / "monitor.sqlite", "PRAGMA journal_mode = OFF").stderr
        proceed()
    with se.Monitor(se.BinaryEvaluator(), state=state) as monitor:
        assert monitor.report().to_dict()["rows"]["read"] == 1000


def test_the_lock_of_a_format_1_writer_is_respected(tmp_path):
    script = "lock = sqlite3.connect(folder + '/writer.lock')\n"
    script += "lock.executescript('PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE'); pause()"
    with serving(script, tmp_path), pytest.raises(se.StateError, match="in use by another"):
        se.Monitor(se.BinaryEvaluator(), state=tmp_path)


def test_no_flush_returns_once_the_folder_is_gone(tmp_path):
    monitor = se.Monitor(se.BinaryEvaluator(), state=tmp_path / "state")
    shutil.rmtree(tmp_path / "state")
    monitor.log_prediction(1, 0.5)
    for call in (monitor.flush, monitor.close):
        with pytest.raises(se.StateError, match="moved or deleted while in use"):
            call()


def test_a_child_does_not_keep_the_lock_of_its_dead_parent(tmp_path):
    script = "monitor = opened(); log(range(10))\nif os.fork(): signal.pause()\npause(); pause()"
    with serving(script, tmp_path) as (parent, proceed):
        with pytest.raises(se.StateError, match="in use by another monitor"):
            se.Monitor(se.BinaryEvaluator(), state=tmp_path)
        parent.kill()
        parent.wait()
        with se.Monitor(se.BinaryEvaluator(), state=tmp_path) as monitor:
            assert monitor.report().to_dict()["rows"]["read"] == 10
        proceed()  # so the child was alive


def test_a_child_cannot_take_over_a_state_that_was_open_at_the_fork(tmp_path):
    script = """
monitor = opened(); log(range(10))
closed, told = os.pipe()
if os.fork():
    monitor.close(); os.write(told, b"!"); signal.pause()
os.read(closed, 1)
try:
    opened()
except se.StateError as error:
    assert "when this process was forked" in str(error)
    pause()
finally:
    print("over", flush=True); os._exit(0)
"""
    with serving(script, tmp_path):
        assert read_state(tmp_path).board.counts["accepted"] == 10


FORKING = """
from streameval.monitor.store.database import Database
monitor, busy = opened(), Database(None)
def serve():
    for start in range(0, 10**9, 2000):
        log(range(start, start + 2000))
def allocate():  # SQLite holds a mutex of the whole process for much of this
    while True:
        busy.run("SELECT count(hex(zeroblob(value))) FROM json_each(?)", str([3000] * 500))
for work in (serve, allocate):
    threading.Thread(target=work, daemon=True).start()
for child in range(int(sys.argv[2])):
    if not os.fork():
        signal.alarm(20)
        opened(None).close()
        os._exit(0)
    assert not os.wait()[1]
os._exit(0)
"""


@pytest.mark.slow
def test_children_forked_under_load_make_monitors_of_their_own(tmp_path):
    command = [sys.executable, "-c", PRELUDE + FORKING, tmp_path, "40"]
    assert subprocess.run(command).returncode == 0
