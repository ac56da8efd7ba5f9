"""SQL sources, in `replay` and in `watch`, on SQLite and on a real PostgreSQL."""

import json
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn import metrics

import streameval as se
from streameval.monitor.store.archive import read_state
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.databases import sqlite  # noqa: F401 - a fixture
from tests.monitor.following import following
from tests.monitor.pieces import batches_of, watched_once
from tests.monitor.waiting import eventually
from tests.postgres import PASSWORD, postgres  # noqa: F401 - a fixture

# ruff: noqa: F811

LOG = "select * from log"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


def read_once(database, state, query=LOG, cursor="at", **options):
    return watched_once(database.url, query=query, cursor=cursor, state=state, **options)


def test_a_join_of_two_queries_agrees_with_sklearn(database, run):
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=200)
    scores = (rng.random(200) * 0.7 + labels * 0.3).round(3)
    rows = [f"({at}, {scores[at]}, {labels[at]})" for at in range(200)]
    database.execute("create table log (id integer, score float, label integer)")
    database.execute(f"insert into log values {','.join(rows)}")
    queries = {"query": "select id, score from log", "labels_query": "select id, label from log"}
    result = se.replay_log(database.url, labels_from=database.url, id="id", **queries)
    assert result.evaluator.roc_auc() == pytest.approx(metrics.roc_auc_score(labels, scores))
    flags = f"{database.url} --labels-from {database.url} --id id --format json"
    flags += " --query '{query}' --labels-query '{labels_query}'".format(**queries)
    for line in (f"replay {flags}", f"watch {flags} --once --cursor id --labels-cursor id"):
        report = run(line).report
        assert report["labels"]["matched"] == 200
        assert report["metrics"] == pytest.approx(result.report().to_dict()["metrics"], rel=1e-12)


def test_values_mean_what_they_mean_in_parquet(postgres, tmp_path):
    postgres.execute("""create table log as select * from (values
        ('a', array[0.7, 0.3]::float[], 1.50, timestamptz '2024-03-01 23:30-02',
            date '2024-01-01'),
        ('b', array[0.6, 0.4], 2, '2024-03-01 10:00Z', null),
        (null, array[0.1, 0.9], 0.25, '2024-03-01 11:00Z', '2024-01-01')
        ) as log (label, score, w, time, day)""")
    names = ["label", "score", "w", "time", "day"]
    rows = [dict(zip(names, row, strict=True)) for row in postgres.execute(LOG)]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "log.parquet")
    options = {"task": "multiclass", "classes": "a,b", "weight": "w", "every": "1d", "by": "day"}
    report = se.replay_log(postgres.url, query=LOG, **options).report().to_dict()
    assert report == se.replay_log(tmp_path / "log.parquet", **options).report().to_dict()
    assert len(report["periods"]) == 2
    as_json = "select label, jsonb_build_object('a', score[1], 'b', score[2]) as score from log"
    assert se.replay_log(postgres.url, query=as_json, task="multiclass").evaluator.accuracy() == 0.5


def test_a_column_may_change_its_type_far_into_the_rows(sqlite):
    sqlite.execute("""create table log as with recursive n (i) as
        (select 1 union all select i + 1 from n where i < 25000)
        select iif(i <= 12000, null, iif(i % 2, 'true', 0)) as label,
        case when i = 24000 then 'oops' when i % 2 then 1 else 0.25 end as score from n""")
    with pytest.warns(UserWarning, match=r"log.db, row 24000, column 'score': 'oops'"):
        result = se.replay_log(sqlite.url, query=LOG, on_error="skip")
    assert result.rows == {"read": 25000, "used": 12999, "unlabelled": 12000, "rejected": 1}
    assert result.evaluator.accuracy() == 1


def test_the_query_reaches_the_database_as_written(database, tmp_path):
    database.execute("create table log (at integer, label integer, score float)")
    database.execute("insert into log values (1, 1, 0.9)")
    odd = r"10:30 :name a::b 5% %s ? \:x ;"
    query = f'select *, \'{odd}\' as "Odd one", at as "order" from log -- a note'
    for ending in ("", "\n;\n"):
        report = se.replay_log(database.url, query=query + ending, by="Odd one").report().to_dict()
        assert [each["segment"] for each in report["segments"]] == [{"Odd one": odd}]
        again = read_once(database, tmp_path / "state", query + ending, "order", by="Odd one")
        assert [each["segment"] for each in again["segments"]] == [{"Odd one": odd}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay URL", "is a database, so it needs --query"),
        ("replay log.csv --query Q", "--query needs the URL of a database"),
        ("replay log.csv --labels-query Q", "--labels-query needs --labels-from"),
        ("replay log.csv --id shop --labels-from URL", "needs --labels-query"),
        ("replay URL --query 'select * from typo'", "no such table: typo"),
        ("replay URL --query Q --workers 2", "--workers cannot split"),
        ("replay sqlite:///typo.db --query Q", "no such file"),
        ("replay nosuch://db --query Q", "Can't load plugin"),
        ("watch URL --query Q", "--cursor must name a column"),
        ("watch URL --query Q --cursor typo", "one of the query's columns: 'at', 'label'"),
        ("watch URL --query 'select * from typo' --cursor at", "no such table: typo"),
        ("watch URL --query Q --cursor shop", "must hold times or numbers, not 'a'"),
        ("watch URL --query Q --cursor at --cursor-lag 5", "is a duration such as 5m"),
        ("watch URL --query Q --cursor at --cursor-lag soon", "--cursor-lag must be a duration"),
        ("watch URL --query Q --cursor odd", "several types or spellings"),
        ("watch log.csv --cursor at", "--cursor needs the URL of a database"),
        ("watch URL --query Q --cursor at --poll often", "--poll must be a duration"),
        ("watch log.csv --poll 1m", "--poll needs --cursor"),
        ("watch log.csv --cursor-lag 1m", "--cursor-lag needs --cursor"),
    ],
)
def test_bad_input_is_explained(sqlite, run, line, message):
    sqlite.execute("""create table log as select '2024-01-01' as at, 1 as label, 0.5 as score,
        'a' as shop, '2024-01-01T01:00' as odd
        union select '2024-01-02', 0, 0.5, 'a', '2024-01-01 02:00'""")
    ending = run(line.replace(" Q", f" '{LOG}'").replace(" URL", f" {sqlite.url}"))
    assert (ending.status, message in ending.err) == (2, True), ending.err
    assert not Path("typo.db").exists()


@pytest.mark.parametrize("cursor", ["timestamp", "bigint", "float", "date"])
def test_each_row_counts_once_in_whatever_order_it_commits(database, tmp_path, cursor):
    """Rows come up to five steps late. Many are equal in every column."""
    rng, state, start = random.Random(2), tmp_path / "state", datetime(2024, 1, 1)
    value, lag = {
        "timestamp": (lambda step: str(start + timedelta(seconds=10 * step)), None),
        "date": (lambda step: str(start.date() + timedelta(days=step)), "5d"),
        "bigint": (lambda step: 2**60 + step, "5"),
        "float": (lambda step: (step - 20) / 5 + 0.1, "2"),
    }[cursor]
    database.execute(f"create table log (at {cursor}, label integer, score float)")
    labels, scores = [], []
    for now in range(0, 48, 4):
        rows = [
            (value(now - rng.randrange(6)), rng.randrange(2), rng.randrange(3) / 2)
            for _ in range(15)
        ]
        database.execute(f"insert into log values {', '.join(map(str, rows))}")
        labels, scores = labels + [row[1] for row in rows], scores + [row[2] for row in rows]
        report = read_once(database, state, cursor_lag=lag)
        assert report["rows"]["read"] == len(labels)
    assert report["metrics"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, scores))


def test_equal_rows_count_each_across_chunks(sqlite, tmp_path):
    sqlite.execute("create table log (at, label, score)")
    for total in (15_000, 30_000):
        sqlite.execute("""with recursive n (i) as (select 1 union all select i + 1 from n
            where i < 15000) insert into log select 7, 1, 0.9 from n""")
        assert read_once(sqlite, tmp_path / "state")["rows"]["read"] == total


def test_rows_that_stopped_a_run_are_read_by_the_next(sqlite, tmp_path):
    sqlite.execute("""create table log as with recursive n (i) as
        (select 1 union all select i + 1 from n where i < 10005)
        select i as at, 1 as label, iif(i = 10003, 'oops', 0.5) as score from n""")
    with pytest.raises(se.InputError, match="row 10003"):
        read_once(sqlite, tmp_path / "state", on_error="stop")
    assert read_once(sqlite, tmp_path / "state")["rows"]["read"] == 10_005


def test_a_label_that_was_updated_counts_again(database, tmp_path):
    (log := tmp_path / "log.csv").write_text("id,score\na,0.9\nb,0.8\n")
    database.execute("create table cases (id text, label integer, at timestamp)")
    database.execute("insert into cases values ('a', 0, '2024-01-01'), ('b', 1, '2024-01-01')")
    options = {"labels_from": database.url, "labels_cursor": "at", "state": tmp_path / "state"}
    options |= {"id": "id", "labels_query": "select *, random() as noise from cases"}
    assert watched_once(log, **options)["metrics"]["precision"] == 0.5
    database.execute("update cases set label = 1, at = '2024-01-01 00:00:05' where id = 'a'")
    for _ in range(2):
        report = watched_once(log, **options)
        assert report["metrics"]["precision"] == 1
        assert [report["labels"][fate] for fate in ("matched", "corrected", "repeated")] == [
            2,
            1,
            0,
        ]


def test_odd_values_of_the_cursor_hide_no_rows(sqlite, tmp_path):
    sqlite.execute("create table log (at, label, score)")
    sqlite.execute("insert into log values ('2999-01-01', 1, 0.9), (null, 1, 0.9)")
    for day in (1, 2, 3):
        sqlite.execute(f"insert into log values ('2024-01-0{day}', 1, 0.9)")
        assert read_once(sqlite, tmp_path / "state", cursor_lag="0.001s")["rows"]["read"] == day + 2


def test_a_new_segment_column_counts_no_row_again(sqlite, tmp_path):
    sqlite.execute("create table log as select 2 as at, 1 as label, 0.9 as score, 'a' as shop")
    read_once(sqlite, state := tmp_path / "state")
    sqlite.execute("insert into log values (1, 1, 0.9, 'b'), (3, 1, 0.9, 'b')")
    for _ in range(2):
        report = read_once(sqlite, state, by="shop")
        assert report["rows"]["read"] == 3
        assert not report.get("gaps")


def test_a_change_of_source_never_doubles_rows(sqlite, tmp_path, capsys):
    sqlite.execute("create table log as select 1 as at, 1 as label, 0.9 as score, 0.1 as other")
    read_once(sqlite, state := tmp_path / "state")
    sqlite.execute("insert into log values (2, 1, 0.9, 0.1)")
    renamed = "select at, label, other as probability from log"
    assert read_once(sqlite, state, renamed)["rows"]["read"] == 2
    assert "the query has lost its column 'score'" in capsys.readouterr().out
    with pytest.raises(se.InputError, match="was following the column 'at'"):
        read_once(sqlite, state, cursor="other")
    for other, kind in ((tmp_path, "a folder"), (tmp_path / "log.csv", "a file")):
        with pytest.raises(se.InputError, match=f"was reading a database, not {kind}"):
            watched_once(other, state=state)


@pytest.mark.parametrize("cursor", ["serial", "at"])
def test_a_transaction_that_commits_after_a_later_one(postgres, cursor):
    postgres.execute(
        "create table log (serial serial, at timestamptz default now(), label bool, score float)"
    )
    insert = "insert into log (label, score) values (%s, 0.9)"
    with postgres.connect() as slow, following(postgres.url, query=LOG, cursor=cursor) as watch:
        slow.execute(insert, [False])
        postgres.execute(insert, [True])
        assert watch.has_read(1)
        slow.commit()
        assert watch.has_read(2)
    assert watch.report()["metrics"]["precision"] == 0.5


def test_no_wait_ends_during_an_outage(postgres, tmp_path):
    postgres.execute("create table cases (id text, label bool, at timestamptz)")
    (log := tmp_path / "log.csv").write_text("id,score,time\n")
    options = {"labels_from": postgres.url, "labels_cursor": "at", "label_time": "at", "id": "id"}
    options |= {"labels_query": "select * from cases", "wait": "1s", "missing": "0"}
    with following(log, state=tmp_path / "state", **options) as watch:
        eventually(lambda: not watch.watch.is_catching_up)
        postgres.stop()
        try:
            now = datetime.now(UTC)
            with log.open("a") as file:
                file.write(f"a,0.9,{now}\nb,0.9,{now}\n")
            outages = eventually(watch.outages)
            time.sleep(1.5)
            assert watch.has_read(2)
            assert watch.report()["rows"]["used"] == 0
        finally:
            postgres.start()
        postgres.execute("insert into cases values ('a', true, %s)", [now])
        eventually(lambda: watch.report()["rows"]["used"] == 2)
        assert not watch.outages()
    assert f"127.0.0.1:{postgres.port}/postgres" in outages[0]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    assert (
        PASSWORD not in f"{outages} {watch.warnings} {watch.report()} {watch.watch.name} {stored}"
    )


def test_a_connection_that_is_lost_in_the_middle_of_a_poll(postgres):
    postgres.execute("""create table log as
        select i / 7 as at, i % 2 as label, 0.5 as score from generate_series(1, 80000) as i""")
    end = "select pg_terminate_backend(pid) from pg_stat_activity where query ~ '^FETCH'"
    with batches_of(5000), following(postgres.url, query=LOG, cursor="at") as watch:
        eventually(lambda: watch.report()["rows"]["read"])
        eventually(lambda: postgres.execute(end))
        assert watch.has_read(80_000)
        eventually(lambda: not watch.watch.is_catching_up)
    assert watch.report()["rows"]["read"] == 80_000
    assert "trying again" in watch.warnings[0]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://watcher:SECRET@HOST/postgres",
        "postgres://watcher:SECRET@x@HOST/postgres",
        "postgresql://watcher:x@SECRET/y@HOST/postgres",
        "postgresql://watcher:123/SECRET@HOST/postgres",
        "postgresql://watcher:x?SECRET#@HOST/postgres",
        "postgresql://watcher:x@SECRET?y@HOST/postgres",
        "postgresql://HOST?user=watcher&password=x@SECRET",
        "postgresql://watcher@HOST/postgres?password=SECRET",
        "postgresql://watcher:SECRET@127.0.0.1:port/postgres",
        "postgresql+no_driver://watcher:SECRET@HOST/postgres",
        "postgresql://watcher:SECRET@HOST/postgres?nonsense=1",
    ],
)
def test_no_password_is_printed(postgres, run, url):
    url = url.replace("HOST", f"127.0.0.1:{postgres.port}").replace("SECRET", "Wr0ngPw")
    for command in (
        "replay",
        "replay --query select",
        "watch --query select --cursor at --once",
    ):
        ending = run(f"{command} '{url}'")
        assert ending.status == 2
        assert "127.0.0.1" in ending.err
        assert "Wr0ngPw" not in ending.out + ending.err


def test_a_wrong_password_is_no_outage(postgres, run):
    ending = run(f"watch {postgres.url.replace(PASSWORD, 'x9')} --query '{LOG}' --cursor at")
    assert ending.status == 2
    assert "password authentication failed" in ending.err


def test_rejects_and_pages_have_no_password(postgres, run):
    postgres.execute("create table log as select 1 as at, 'maybe' as label, 0.5 as score")
    postgres.execute("insert into log values (2, 'true', 0.5)")
    flags = f"{postgres.url} --query '{LOG}' --on-error skip --rejects r.csv --html p.html"
    for command in ("replay", "watch --once --cursor at"):
        ending = run(f"{command} {flags}")
        written = Path("r.csv").read_text() + Path("p.html").read_text("utf-8")
        assert f"postgresql://127.0.0.1:{postgres.port}/postgres" in written
        assert PASSWORD not in written + ending.out + ending.err


_MEASURED = """
import re, sys
from streameval.cli import main
main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
@pytest.mark.parametrize("command", ["replay", "watch --once --cursor at --state"])
@pytest.mark.slow
def test_memory_is_flat(postgres, tmp_path, command):
    """Held whole, the larger result would take at least 90 MB more."""
    postgres.execute("""create view log as select i, repeat('x', 1500) as note, i % 2 as label,
        i % 100 / 100.0::float as score, timestamptz '2024-01-01' + i * interval '0.1s' as at
        from generate_series(1, 110000) as i""")
    peaks = []
    for rows in (50_000, 110_000):
        flags = [*command.split(), *[tmp_path / str(rows)] * ("--state" in command)]
        flags += [postgres.url, "--query", f"{LOG} where i <= {rows}", "--format", "json"]
        done = subprocess.run([sys.executable, "-c", _MEASURED, *flags], capture_output=True)
        assert json.loads(done.stdout)["rows"]["read"] == rows
        peaks.append(int(done.stderr.split()[-1]))
    assert peaks[1] - peaks[0] < 45 << 10
    if "--state" in command:
        assert len(json.dumps(read_state(tmp_path / "110000").positions)) < 1500
        assert (tmp_path / "110000" / "monitor.sqlite").stat().st_size < 80 * 110_000
