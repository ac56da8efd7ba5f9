"""A query changes nothing, holds up no writer, and means the same on every database."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest

import streameval as se
from streameval.logs.sources import dialects
from streameval.logs.sources.queries import Query
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.databases import any_database, duck, sqlite  # noqa: F401 - fixtures
from tests.mariadb import mariadb  # noqa: F401 - a fixture
from tests.postgres import USER, postgres  # noqa: F401 - a fixture

# ruff: noqa: F811

LOG = "select * from log"
COUNTING = "with recursive n (i) as (select 1 union all select i + 1 from n where i < {})"


def test_a_query_cannot_write(any_database, tmp_path):
    any_database.execute("create table log as select 1 as label, 0.5 as score")
    for query in (
        "drop table log",
        "/* select */ TRUNCATE log",
        "delete from log returning *",
        "select 1; commit; drop table log",
        "with gone as (delete from log returning *) select * from gone",
        "with one as (select 1) update log set label = 0",
        "select * into copied from log",
        f"select * from log into outfile '{tmp_path}/out'",
        f"select * from log /*! into outfile '{tmp_path}/out' */",
        f"copy log to '{tmp_path}/out'",
        "-- nothing",
    ):
        with pytest.raises(se.InputError, match="must be one SELECT"):
            se.replay_log(any_database.url, query=query)
    assert [tuple(row) for row in any_database.execute(LOG)] == [(1, 0.5)]
    assert not (tmp_path / "out").exists()


def test_words_in_strings_and_comments_are_no_statements(any_database):
    any_database.execute("create table log as select 1 as label, 0.5 as score")
    query = """-- it's; drop table log
        with kept as (select *, 'it''s; into' as updated from log) /* delete from; */
        select * from kept; -- done"""
    assert se.replay_log(any_database.url, query=query).rows["used"] == 1


@pytest.mark.slow
def test_a_function_cannot_write_either(postgres, mariadb, duck):
    mariadb.execute("create table log (n integer) engine = MyISAM")  # which has no rollback
    mariadb.execute("create function f() returns int begin insert log values (1); return 1; end")
    for database in (postgres, duck):
        database.execute("create sequence s")
    for database, call in ((mariadb, "f()"), (postgres, "nextval('s')"), (duck, "nextval('s')")):
        with pytest.raises(se.InputError, match=r"(?i)read.only"):
            se.replay_log(database.url, query=f"select {call} as label, 0.5 as score")
    assert mariadb.execute(LOG) == []


@pytest.mark.slow
def test_an_unknown_role_or_database_is_refused_at_the_start(postgres, mariadb, run):
    postgres.trust("nobody_here")
    for url, message in (
        (postgres.url + "_typo", 'database "postgres_typo" does not exist'),
        (postgres.url.replace(USER, "nobody_here"), 'role "nobody_here" does not exist'),
        (mariadb.url + "_typo", "Unknown database"),
        (mariadb.url.replace(USER, "nobody_here"), "Access denied"),
    ):
        ending = run(f"watch {url} --query '{LOG}' --cursor at")
        assert (ending.status, message in ending.err) == (2, True), ending.err


@pytest.mark.slow
def test_a_mysql_timestamp_is_a_moment_and_a_datetime_is_local(mariadb):
    """In the server's zone these two moments are both at 01:30."""
    moments = [datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (5, 6)]
    mariadb.execute("create table log (at timestamp, local datetime, label int, score double)")
    insert = "set statement time_zone = '+00:00' for insert log values (%s, '2024-07-01', 1, 0.9)"
    for moment in moments:
        mariadb.execute(insert, [moment])
    assert len(set(mariadb.execute("select at from log"))) == 1

    def starts(column):
        result = se.replay_log(mariadb.url, query=LOG, time=column, every="30m", tz="Asia/Tokyo")
        periods = result.report().to_dict()["periods"]
        return [datetime.fromisoformat(each["start"]) for each in periods if each["n"]]

    assert starts("at") == moments
    assert starts("local") == [datetime(2024, 6, 30, 15, tzinfo=UTC)]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite_takes_writes_in_the_middle_of_a_read(sqlite, journal):
    sqlite.execute(f"pragma journal_mode = {journal}")
    sqlite.execute(f"create table log as {COUNTING.format(25_000)} select i from n")
    chunks = Query(sqlite.url, LOG, "query").everything()
    read = len(next(chunks).rows)
    with closing(sqlite3.connect(sqlite.path, timeout=0)) as application, application:
        application.execute("delete from log")
    assert read + sum(len(chunk.rows) for chunk in chunks) == 25_000


def test_a_slow_query_of_a_busy_sqlite_reads_one_moment(sqlite, monkeypatch):
    monkeypatch.setattr(dialects, "_LONGEST_LOCK", 0)
    monkeypatch.setattr(dialects, "_COPIED_PAGES", 1000)
    rows = f"{COUNTING.format(50_000)} select 0 as i, zeroblob(300) from n"  # past SQLite's cache
    sqlite.execute(f"create table log as {rows}")
    is_over = threading.Event()

    def write():
        while not is_over.wait(0.002):
            sqlite.execute("update log set i = i + iif(rowid = 1, 1, -1) where rowid in (1, 50000)")

    (writer := threading.Thread(target=write)).start()
    try:
        for _ in range(5):
            (chunk,) = Query(sqlite.url, "select count(*), sum(i) from log", "query").everything()
            assert tuple(chunk.rows[0]) == (50_000, 0)
    finally:
        is_over.set()
        writer.join()


@pytest.mark.slow
def test_duckdb_is_free_while_its_rows_are_counted(duck):
    duck.execute("create table log as select * from range(25000)")
    chunks = Query(duck.url, LOG, "query").everything()
    read = len(next(chunks).rows)
    write = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute('delete from log')"
    subprocess.run([sys.executable, "-c", write, duck.path], check=True)
    assert read + sum(len(chunk.rows) for chunk in chunks) == 25_000


def test_duckdb_may_be_in_memory_but_no_file_is_made(tmp_path):
    one = "select 1 as label, 0.5 as score"
    assert se.replay_log("duckdb:///:memory:", query=one).rows["used"] == 1
    with pytest.raises(se.InputError, match="no such file"):
        se.replay_log(f"duckdb:///{tmp_path}/typo.duckdb", query=LOG)
