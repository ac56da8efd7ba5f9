"""Changes that a monitor cannot follow at once, or at all, leave no wrong figure behind."""

import os
import random
import time

import pytest

import streameval as se
from streameval.logs.sources import dialects
from streameval.monitor.sources.sql import polling, source
from streameval.monitor.store.archive import read_state
from tests.databases import sqlite  # noqa: F401 - a fixture
from tests.mariadb import mariadb  # noqa: F401 - a fixture
from tests.monitor.following import following
from tests.monitor.pieces import watched_once
from tests.monitor.test_sql_polls import HASTY, large, no_checks, starts  # noqa: F401 - fixtures
from tests.monitor.waiting import eventually
from tests.postgres import postgres  # noqa: F401 - a fixture

# ruff: noqa: F811

START, HOUR, DAY = 1_700_000_000, 3600, 86_400
SLOW = pytest.mark.slow


def fill(database, numbers):
    database.execute("create table if not exists log (seq integer, label integer, score float)")
    database.execute(
        f"insert into log values {','.join(str((n, 1, 1 - n / 999)) for n in numbers)}"
    )


@pytest.mark.usefixtures("no_checks")
@pytest.mark.parametrize("change", ["label = 0", "score = 0.1"])
def test_a_poll_never_counts_an_updated_row_again(sqlite, starts, change):
    fill(sqlite, range(20))
    with following(sqlite.url, cursor="seq", **HASTY) as watch:
        eventually(lambda: 19 in starts)
        sqlite.execute(f"update log set {change}, seq = 30 where seq = 10")
        eventually(lambda: watch.report()["confusion"]["tp"] == 19, 20)
        assert watch.report()["n"] == 20


@pytest.mark.usefixtures("no_checks")
@pytest.mark.parametrize("name", ["sqlite", "postgres", "mariadb"])
@SLOW
def test_new_rows_without_an_id_need_no_check(request, starts, name):
    database = request.getfixturevalue(name)
    fill(database, range(20))
    database.execute("insert into log values (null, 1, 0.9)")
    with following(database.url, cursor="seq", **HASTY) as watch:
        for last in (19, 24, 29):
            eventually(lambda last=last: last in starts)
            fill(database, range(last + 1, last + 6))
        assert watch.has_read(36)
    assert starts.count(None) == 1


@pytest.mark.usefixtures("no_checks")
@pytest.mark.parametrize("cursor", [30, 19], ids=["moved", "in place"])
def test_a_poll_that_finds_an_update_loses_no_rows_of_unseen_retention(sqlite, starts, cursor):
    fill(sqlite, range(20))
    with following(sqlite.url, cursor="seq", **HASTY | {"cursor_lag": "3"}) as watch:
        eventually(lambda: 16 in starts)
        sqlite.execute("delete from log where seq < 5")
        sqlite.execute(f"update log set label = 0, seq = {cursor} where seq = 19")
        (outage,) = eventually(watch.outages)
        assert watch.report()["confusion"] == {"tp": 20, "fp": 0, "fn": 0, "tn": 0}
    assert "no longer has" in outage


def test_a_long_check_that_stops_commits_none_of_its_rows(sqlite, tmp_path, monkeypatch):
    for module in (dialects, polling, source):
        monkeypatch.setattr(module, "CHUNK", 7)
    options = {"query": "select * from log", "cursor": "seq", "state": tmp_path / "state"}
    fill(sqlite, range(100))
    watched_once(sqlite.url, **options)
    sqlite.execute("delete from log where seq < 10")
    sqlite.execute("update log set label = 0, seq = seq + 100 where seq >= 60")
    with pytest.raises(se.InputError, match="40 rows that had counted were changed"):
        watched_once(sqlite.url, **options)
    assert read_state(options["state"]).board.counts["accepted"] == 100
    report = watched_once(sqlite.url, **options, allow_gaps=True)
    assert (report["n"], report["gaps"]["count"]) == (140, 1)


def write(path, start, *, age, has_times=True, label=1):
    """Write 60 rows of the hour from `start`, as if that was done `age` seconds ago."""
    rng = random.Random(path.name)
    rows = [(label, rng.random(), START + start + 60 * row) for row in range(60)]
    lines = [
        ",".join(map(str, row[: 2 + has_times])) for row in [("label", "score", "time"), *rows]
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*lines, ""]))
    os.utime(path, (time.time() - age,) * 2)


@pytest.mark.parametrize("has_times", [True, False])
def test_an_overwrite_that_removes_the_old_files_last_stops_it(tmp_path, has_times):
    logs, state = tmp_path / "logs", tmp_path / "state"
    write(old := logs / "day=1" / "part-a.csv", 0, age=DAY, has_times=has_times)
    watched_once(logs, state=state)
    for name in ("part-b.csv", "part-c.csv"):
        write(old.with_name(name), 7, age=60, has_times=has_times)
    assert watched_once(logs, state=state)["n"] == 180
    old.unlink()
    for _ in range(2):
        with pytest.raises(se.InputError, match=r"day=1 has made way.*discard"):
            watched_once(logs, state=state)
    assert watched_once(logs, state=state, discard=True)["n"] == 120


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("age", [10, 30 * DAY])
def test_retention_file_by_file_is_no_overwrite(tmp_path, has_times, age):
    """Each file's rows overlap those of the next a little."""
    logs, state = tmp_path / "logs", tmp_path / "state"
    paths = [logs / "day=1" / f"part-{hour}.csv" for hour in range(4)]
    for hour, path in enumerate(paths):
        write(path, hour * 3000, age=age + (4 - hour) * HOUR, has_times=has_times)
    for path in paths:
        assert watched_once(logs, state=state)["n"] == 240
        path.unlink()


@pytest.mark.parametrize("option", [{"window": "1h"}, {"every": "1d"}])
def test_a_recount_never_takes_old_rows_without_a_time_for_new(tmp_path, option):
    log, options = tmp_path / "log.csv", {"state": tmp_path / "state", **option}
    write(log, 0, age=DAY, has_times=False)
    watched_once(log, clock=lambda: time.time() - DAY, **options)
    write(log, 0, age=10, has_times=False, label=0)
    with pytest.raises(se.InputError, match=r"dated on arrival.*discard"):
        watched_once(log, **options)
    assert watched_once(log, **options, discard=True)["confusion"]["tp"] == 0


def test_recounts_in_quick_succession_keep_no_old_row_in_a_window(tmp_path):
    log, options = tmp_path / "log.csv", {"state": tmp_path / "state", "window": "1h"}
    for minutes, label in ((0, 1), (4, 0)):
        write(log, 0, age=10, has_times=False, label=label)
        report = watched_once(log, clock=lambda at=START + 60 * minutes: at, **options)
        assert report["metrics"]["prevalence"] == label
    write(log, 0, age=10, has_times=False)
    with pytest.raises(se.InputError, match="dated on arrival"):
        watched_once(log, clock=lambda: START + 60 * 8, **options)


def test_lines_that_never_end_for_a_watch_are_refused(tmp_path, capsys):
    (log := tmp_path / "log.csv").write_bytes(b"label,score\r1,0.9\r0,0.2\r")
    with pytest.raises(se.InputError, match="carriage return"):
        watched_once(log, state=tmp_path / "state")
    assert "unfinished" not in capsys.readouterr().out


def test_a_recount_never_takes_back_the_decisions_of_an_earlier_threshold(tmp_path):
    log, state = tmp_path / "log.csv", tmp_path / "state"
    write(log, 0, age=DAY)
    watched_once(log, state=state, threshold=0.2)
    watched_once(log, state=state, threshold=0.8)
    write(log, 0, age=10, label=0)
    with pytest.raises(se.InputError, match=r"earlier threshold.*discard"):
        watched_once(log, state=state, threshold=0.8)
    replayed = se.replay_log(log, threshold=0.8).report().to_dict()
    report = watched_once(log, state=state, threshold=0.8, discard=True)
    assert report["confusion"] == replayed["confusion"]
