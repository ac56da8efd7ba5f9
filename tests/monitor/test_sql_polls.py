"""A monitor that keeps running: what its polls read, how many there are, and where they resume."""

import shutil
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import streameval as se
from streameval.logs.sources.queries import Query
from streameval.monitor.sources.sql import polling
from tests.databases import duck, sqlite  # noqa: F401 - fixtures
from tests.mariadb import mariadb  # noqa: F401 - a fixture
from tests.monitor.following import following
from tests.monitor.pieces import watched_once
from tests.monitor.waiting import eventually
from tests.postgres import postgres  # noqa: F401 - a fixture

# ruff: noqa: F811

LOG = "select * from log"
FIXTURES = Path(__file__).parents[1] / "fixtures" / "sql-3"
HASTY = {"query": LOG, "poll": "0.05s", "cursor_lag": "0.01s"}


@pytest.fixture
def starts(monkeypatch):
    """Where each query has started, with None for a check."""
    found, ordered = [], Query.ordered

    def noting(self, column, start, *, inclusive):
        found.append(start)
        return ordered(self, column, start, inclusive=inclusive)

    monkeypatch.setattr(Query, "ordered", noting)
    return found


@pytest.fixture
def large(monkeypatch):
    """Checks are scheduled as if any table were large."""
    monkeypatch.setattr(polling.Schedule, "SMALL", 0)
    monkeypatch.setattr(polling, "_CHECK_REST", 0)
    monkeypatch.setattr(polling, "_SHORT_CHECK_REST", 0)


@pytest.fixture
def no_checks(large, monkeypatch):
    monkeypatch.setattr(polling, "_POLLS_PER_CHECK", 10**9)


@pytest.mark.usefixtures("no_checks")
@pytest.mark.parametrize("cursor", ["id", "at"])
def test_a_poll_goes_back_for_a_long_transaction(postgres, starts, cursor):
    postgres.execute("""create table log (id serial, at timestamptz default now(),
        label bool default true, score float default 0.9)""")
    insert = "insert into log (label) select %s from generate_series(1, %s)"
    postgres.execute(insert, [True, 1])
    with postgres.connect() as slow, following(postgres.url, cursor=cursor, **HASTY) as watch:
        assert watch.has_read(1)
        slow.execute(insert, [False, 500])
        postgres.execute(insert, [True, 5])
        newest = postgres.execute(f"select max({cursor}) from log")[0][0]
        eventually(lambda: starts[-1] == newest)
        slow.commit()
        assert watch.has_read(506)
    assert watch.report()["confusion"]["fp"] == 500
    assert starts.count(None) == 1


@pytest.mark.usefixtures("large")
@pytest.mark.slow
def test_a_check_finds_the_rows_of_a_cached_sequence(postgres, starts):
    postgres.execute("""create table log (id integer generated always as identity (cache 50),
        label bool default true, score float default 0.9)""")
    with postgres.connect() as first:
        first.autocommit = True
        first.execute("insert into log default values")
        postgres.execute("insert into log default values")
        with following(postgres.url, cursor="id", **HASTY) as watch:
            eventually(lambda: 51 in starts)
            first.execute("insert into log (label) values (false), (false)")
            assert watch.has_read(4)
    assert watch.warnings == []


@pytest.mark.usefixtures("large")
@pytest.mark.slow
def test_a_check_finds_a_long_transaction_on_mysql(mariadb, starts):
    mariadb.execute("create table log (id serial, label bool default 1, score double default 0.9)")
    with mariadb.connect() as slow, following(mariadb.url, cursor="id", **HASTY) as watch:
        slow.cursor().execute("insert log (label) select 0 from seq_1_to_500")
        mariadb.execute("insert log () values ()")
        eventually(lambda: any(starts))
        slow.commit()
        assert watch.has_read(501)
    checks = [at for at, start in enumerate(starts) if start is None]
    assert checks[-1] - checks[-2] >= 10


@pytest.mark.usefixtures("no_checks")
def test_a_label_that_flips_between_checks(sqlite):
    sqlite.execute("create table log as select 1 as id, 1 as label, 0.9 as score")
    sqlite.execute("insert into log values (2, 1, 0.9)")
    with following(sqlite.url, query=LOG, cursor="id", id="id", poll="0.05s") as watch:
        assert watch.has_read(2)
        for label in (0, 1, 0):
            sqlite.execute("update log set label = ? where id = 2", [label])
            eventually(lambda label=label: watch.report()["confusion"]["tp"] == 1 + label, 20)
    assert not any("afresh" in each for each in watch.warnings)


def test_a_stop_keeps_the_figures_from_before_the_change(sqlite):
    sqlite.execute("create table log (at, label, score)")
    sqlite.execute(
        f"insert into log values {','.join(str((at, 1, 1 - at / 99)) for at in range(20))}"
    )
    with following(sqlite.url, cursor="at", **HASTY) as watch:
        assert watch.has_read(20)
        sqlite.execute("delete from log where at < 3")
        sqlite.execute("update log set label = 0, at = 30 where at = 15")
        (outage,) = eventually(watch.outages)
        assert watch.report()["confusion"] == {"tp": 20, "fp": 0, "fn": 0, "tn": 0}
    assert "--id" in outage or "id=" in outage


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize("name", ["sqlite", pytest.param("duck", marks=pytest.mark.slow)])
def test_a_cursor_finer_than_a_microsecond(request, starts, name):
    database = request.getfixturevalue(name)
    kind = {"sqlite": "text", "duck": "timestamp_ns"}[name]
    database.execute(f'create table log ("at" {kind}, label integer, score float)')
    for nanos in (1, 2, 999):
        database.execute(f"insert into log values ('2024-01-01 00:00:00.123456{nanos:03}', 1, 1)")
    with following(database.url, cursor="at", **HASTY) as watch:
        eventually(lambda: len(starts) > 5)
        assert watch.has_read(3)


@pytest.mark.slow
def test_another_process_writes_to_duckdb_between_polls(duck):
    duck.execute("create table log as select 1 as id, 1 as label, 0.9 as score")
    write = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute('update log set label = 0')"
    with following(duck.url, query=LOG, cursor="id", poll="1h") as watch:
        assert watch.has_read(1)
        subprocess.run([sys.executable, "-c", write, duck.path], check=True)


def test_poll_sets_how_often_the_database_is_asked(sqlite, starts):
    sqlite.execute("create table log as select 1 as id, 1 as label, 0.9 as score")
    with following(sqlite.url, query=LOG, cursor="id", poll="1h") as watch:
        assert watch.has_read(1)
        time.sleep(1.5)
    assert len(starts) == 1


def fill(database, numbers):
    """The states in `FIXTURES` have counted the numbers below 100 but 50, under the cursor `at`."""
    database.execute("create table if not exists log (at timestamp, label integer, score double)")
    start = datetime(2024, 7, 1)
    rows = [(str(start + timedelta(seconds=10 * at)), at % 2, at / 200) for at in numbers]
    database.execute(f"insert into log values {', '.join(map(str, rows))}")


@pytest.mark.parametrize("name", ["sqlite", pytest.param("mariadb", marks=pytest.mark.slow)])
@pytest.mark.parametrize("history", ["kept", "missed", "retention"])
def test_the_position_of_an_earlier_release_carries_on(request, tmp_path, capsys, name, history):
    database = request.getfixturevalue(name)
    (state := tmp_path / "state").mkdir()
    shutil.copy(FIXTURES / f"{name}.sqlite", state / "monitor.sqlite")
    numbers = [at for at in range(120) if at != 50 or history == "missed"]
    fill(database, [*numbers, 98.5])
    database.execute("update log set label = 1 where score = 0.4925")
    expected = se.replay_log(database.url, query=LOG).report().to_dict()["confusion"]
    if history == "retention":
        database.execute("delete from log where score < 0.1")
    for _ in range(2):
        report = watched_once(database.url, query=LOG, cursor="at", state=state)
        assert report["confusion"] == expected
    assert ("missed 1 of the rows" in capsys.readouterr().out) == (history == "missed")
