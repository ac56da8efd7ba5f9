"""Damage to a state's files is refused, or changes nothing."""

import random
import shutil
import sqlite3
import subprocess
import sys

import pytest

import streameval as se
from streameval.monitor.store import database
from streameval.monitor.store.archive import read_state
from tests.monitor.pieces import Wall, recorder_of
from tests.monitor.test_state import execute
from tests.monitor.traffic import START

IDS, PAGE = 1200, 8192  # enough that tables have inner pages


def opened(folder, wall=None):
    wall = wall or Wall(START + IDS)
    options = {"wait": "1h", "missing": False, "every": "10m"}
    return se.Monitor(se.BinaryEvaluator(), clock=wall, state=folder, **options)


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """A stopped state, and the same as a kill would have left it."""
    root, rng = tmp_path_factory.mktemp("states"), random.Random(1)
    with opened(root / "stopped") as monitor:
        for number in range(IDS):
            monitor.log_prediction(number, rng.randrange(20) / 20, time=START + number)
            if number % 10 == 0:
                monitor.log_label(number + IDS * (number % 20 > 0), True, time=START + number)
            if number % 400 == 399:
                monitor.flush()
        with recorder_of(monitor).core.lock:
            shutil.copytree(root / "stopped", root / "killed")
    return root


def carried_on(folder):
    """The report once most ids have been looked up, and half have expired."""
    # The lock keeps the writer from cutting a batch by the clock, which would round sums otherwise.
    with opened(folder, wall := Wall(START + IDS)) as monitor, recorder_of(monitor).core.lock:
        for number in range(IDS):
            if number % 4:
                monitor.log_label(number, number % 3 == 0, time=START + IDS)
            if number % 10 == 0:
                monitor.log_prediction(number + IDS, 0.5)
        monitor.flush()
        wall.seconds = START + 3600 + IDS // 2
        monitor.log_prediction("last", 0.5)
        return monitor.report().to_dict()


def flips(source, name, count, seed, scratch):
    """Whether each was refused at the start. Any other must change nothing."""
    rng, data = random.Random(seed), (source / name).read_bytes()
    expected = carried_on(shutil.copytree(source, scratch / "whole"))
    used = [place for place, byte in enumerate(data) if byte]
    for turn in range(count):
        page_start = rng.randrange(0, len(data) - 128, PAGE)
        places = rng.choice(used), rng.randrange(len(data)), page_start + rng.randrange(128)
        changed = bytearray(data)
        changed[place := places[turn % 3]] ^= rng.choice([1 << rng.randrange(8), 0xFF])
        folder = shutil.copytree(source, scratch / "flipped")
        (folder / name).write_bytes(changed)
        try:
            opened(folder).close()
        except se.StateError:
            yield True
        else:
            assert carried_on(folder) == expected, place
            yield False
        shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("state", "name"), [("stopped", "monitor.sqlite"), ("killed", "monitor.sqlite-wal")]
)
@pytest.mark.slow
def test_a_flipped_byte_is_refused_or_harmless(states, tmp_path, state, name):
    assert sum(flips(states / state, name, 60, 0, tmp_path)) > 20


@pytest.mark.parametrize("table", ["predictions", "labels"])
@pytest.mark.parametrize(
    "change",
    [
        " SET block = block + 256",
        " SET time = time + 1",
        " SET layout = 1 - layout",
        " SET records = substr(records, 2)",
        "_labels SET block = block + 256",
    ],
)
def test_the_columns_of_a_waiting_id_must_agree_with_its_record(states, tmp_path, table, change):
    folder = shutil.copytree(states / "stopped", tmp_path / "state")
    execute(folder, f"UPDATE {table}{change} WHERE block = (SELECT min(block) FROM {table})")
    with pytest.raises(se.StateError, match=f"one of its waiting {table} is changed"):
        opened(folder)


@pytest.mark.parametrize("lost", ["0", "1", "max(part)"])
def test_a_period_that_has_lost_a_part_is_refused(tmp_path, monkeypatch, lost):
    monkeypatch.setattr(database, "_PART", 256)
    with opened(tmp_path) as monitor:
        monitor.log_prediction(1, 0.5, time=START)
    assert len(read_state(tmp_path).board.periods) == 1
    rows = "FROM documents WHERE name GLOB 'scope/period/*'"
    execute(tmp_path, f"DELETE {rows} AND part = (SELECT {lost} {rows})")
    with pytest.raises(se.StateError, match="damaged"):
        read_state(tmp_path)


def test_a_document_whose_type_is_changed_is_read_all_the_same(states, tmp_path):
    folder = shutil.copytree(states / "stopped", tmp_path / "state")
    execute(folder, "UPDATE documents SET data = CAST(data AS TEXT)")  # one bit of each row
    assert read_state(folder).board.counts["accepted"] == IDS


@pytest.mark.parametrize("index", ["predictions_by_time", "labels_by_time"])
def test_an_index_must_agree_with_its_table(states, tmp_path, index):
    folder = shutil.copytree(states / "stopped", tmp_path / "state")
    [(page,)] = execute(folder, f"SELECT rootpage FROM sqlite_master WHERE name = '{index}'")
    data = bytearray((path := folder / "monitor.sqlite").read_bytes())
    data[page * PAGE - 3] ^= 1  # in the value of the page's last entry
    path.write_bytes(data)
    with pytest.raises(se.StateError, match="damaged"):
        opened(folder)


@pytest.mark.parametrize("state", ["stopped", "killed"])
@pytest.mark.parametrize("size", [0, 1, 100])
def test_a_database_cut_to_nothing_is_no_new_one(states, tmp_path, state, size):
    folder = shutil.copytree(states / state, tmp_path / "state")
    (path := folder / "monitor.sqlite").write_bytes(path.read_bytes()[:size])
    before = {each: each.read_bytes() for each in folder.iterdir()}
    for use in (opened, read_state):
        with pytest.raises(se.StateError, match=f"cut to {size} bytes"):
            use(folder)
    assert {each: each.read_bytes() for each in folder.iterdir()} == before


def test_a_log_without_its_database_is_refused(states, tmp_path):
    folder = shutil.copytree(states / "killed", tmp_path / "state")
    (folder / "monitor.sqlite").unlink()
    with pytest.raises(se.StateError, match=r"but no monitor\.sqlite"):
        opened(folder)


def test_lost_commits_are_refused_until_they_are_given_up(states, tmp_path):
    folder = shutil.copytree(states / "killed", tmp_path / "state")
    cut = (log := folder / "monitor.sqlite-wal").read_bytes()[:-100]
    log.write_bytes(cut)
    for use in (opened, read_state, opened):
        with pytest.raises(se.StateError, match=r"has \d+ of its \d+ commits"):
            use(folder)
    assert log.read_bytes() == cut
    (folder / "last-commit").unlink()
    with opened(folder) as monitor:
        assert 0 < monitor.report().to_dict()["rows"]["read"] < IDS


_DYING = """
import itertools, os, sqlite3, sys, streameval as se

def step(*_):
    if next(steps) >= last:
        os._exit(9)

def dying_connection(*arguments, connect=sqlite3.connect, **options):
    (connection := connect(*arguments, **options)).set_trace_callback(step)
    return connection

sqlite3.connect, start = dying_connection, se.Monitor
for last in itertools.count():
    if not os.fork():
        steps = itertools.count()
        sys.addaudithook(lambda event, _: event in ("os.rename", "sqlite3.connect") and step())
        start(se.BinaryEvaluator(), state=f"{sys.argv[1]}/{last}")
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
@pytest.mark.slow
def test_a_kill_at_any_point_of_the_first_start_leaves_a_usable_folder(tmp_path):
    subprocess.run([sys.executable, "-c", _DYING, tmp_path], check=True)
    assert (tmp_path / "30").exists()
    for folder in tmp_path.iterdir():
        with se.Monitor(se.BinaryEvaluator(), state=folder) as monitor:
            monitor.log_prediction(1, 0.5)
        assert read_state(folder).board.counts["accepted"] == 1


def test_an_old_sqlite_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 36, 0))
    with pytest.raises(se.StateError, match=r"needs SQLite 3\.37 or later"):
        se.Monitor(se.BinaryEvaluator())
