"""A few bad rows are skipped. Many stop the source before them, whatever kind it is."""

import os
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from streameval.monitor.store.archive import read_state
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.monitor.following import following
from tests.monitor.waiting import eventually

# ruff: noqa: F811

ONCE = "--once --state state --format json"
HEADER, GOOD, BAD = "label,score\n", "1,0.9\n", "1,oops\n"


def append(path, text):
    with Path(path).open("a") as file:
        file.write(text)


@pytest.mark.parametrize("kind", ["file", "folder", "database"])
def test_the_advised_flag_reads_all_that_a_first_run_could_not(run, kind):
    rows = [(1, 0.9, f"{day}~01~2024") for day in range(10, 30)]
    Path("logs").mkdir()
    append("logs/a.csv", "label,score,time\n" + "".join("{},{},{}\n".format(*r) for r in rows))
    os.utime("logs/a.csv", (1e9, 1e9))
    with closing(sqlite3.connect("log.db")) as database, database:
        database.execute("create table log (n integer primary key, label, score, time)")
        database.executemany("insert into log values (null, ?, ?, ?)", rows)
    query = "sqlite:///log.db --query 'select * from log' --cursor n"
    sources = {"file": "logs/a.csv", "folder": "logs", "database": query}
    line = f"watch {sources[kind]} {ONCE}"
    for _ in range(2):
        ending = run(line)
        assert (ending.status, "20 of 20 rows are bad" in ending.err) == (2, True)
    report = run(f"{line} --time-format %d~%m~%Y").report
    assert report["rows"] == {"read": 20, "used": 20, "unlabelled": 0, "rejected": 0}


def test_a_second_class_is_never_dropped_to_pass_a_gate(run):
    line = f"watch two.csv {ONCE} --require 'precision >= 0.99'"
    assert run(line, two=HEADER + GOOD * 10).status == 0
    append("two.csv", "2,0.9\n" * 10)
    assert run(line).status == 2
    assert run(f"{line} --positive 1 --discard").status == 1


@pytest.mark.parametrize(
    ("rows", "status"),
    [
        (GOOD + BAD, 0),
        (BAD * 2 + GOOD * 38, 0),
        (BAD * 2 + GOOD * 37, 2),
        (GOOD * 5000 + BAD * 50 + GOOD * 950 + BAD * 50, 0),
        (GOOD * 5000 + BAD * 50 + GOOD * 949 + BAD, 2),
    ],
    ids=range(5),
)
def test_the_limit_is_one_in_20_of_any_1000_rows(run, rows, status):
    assert run(f"watch some.csv {ONCE}", some=HEADER + rows).status == status
    assert run(f"watch some.csv {ONCE} --on-error skip").report["n"] == rows.count(GOOD)


def test_rows_that_trickle_in_add_up_across_runs_and_are_read_in_the_end(run):
    line = f"watch slow.csv {ONCE}"
    run(line, slow="label,score\n" + "1,0.9\n0,0.1\n" * 20)
    statuses = []
    for _ in range(3):
        append("slow.csv", "unsure,0.9\n")
        statuses.append(run(line).status)
    assert statuses == [0, 0, 2]
    report = run(f"{line} --rename unsure=0").report
    assert (report["confusion"]["fp"], report["rows"]["rejected"]) == (3, 0)


def test_the_advised_zone_holds_for_the_rows_before_the_stop_too(run):
    def rows(hours):
        return f"1,0.9,{datetime.now(UTC) + timedelta(hours=hours):%Y-%m-%d %H:%M:%S}\n" * 10

    line = f"watch tokyo.csv {ONCE} --every 1h"
    assert run(line, tokyo="label,score,time\n" + rows(-1)).status == 0
    append("tokyo.csv", rows(8))
    assert run(line).status == 2
    periods = run(f"{line} --tz Asia/Tokyo").report["periods"]
    replayed = run("replay tokyo.csv --every 1h --tz Asia/Tokyo --format json").report["periods"]
    assert [(p["start"], p["n"]) for p in periods] == [(p["start"], p["n"]) for p in replayed]


def test_options_for_later_rows_do_not_cost_the_earlier_ones(run):
    line = f"watch mixed.csv {ONCE}"
    run(line, mixed="label,score,time\n" + "1,0.9,1700000000\n" * 10)
    append("mixed.csv", "1,0.9,20~01~2024\n" * 10)
    assert run(line).status == 2
    assert run(f"{line} --time-format %d~%m~%Y").report["n"] == 20


def test_a_running_watch_has_an_outage_until_the_log_is_mended(tmp_path):
    (log := tmp_path / "log.csv").write_text(HEADER + GOOD * 100)
    with following(log, state=tmp_path / "state") as watch:
        assert watch.has_read(100)
        append(log, BAD * 10 + GOOD)
        [outage] = eventually(watch.outages)
        assert "line 102, column 'score': 'oops'" in outage
        assert read_state(tmp_path / "state").board.counts["accepted"] == 100
        log.write_text(HEADER + GOOD * 111)
        assert watch.has_read(111)
        assert not watch.outages()


@pytest.mark.parametrize(("rest", "status"), [(BAD * 5, 2), ("shop,score,label\na,0.9,1\n", 0)])
def test_a_pipe_ends_at_many_bad_rows_but_not_at_another_header(run, monkeypatch, rest, status):
    Path("piped").write_text(HEADER + GOOD * 60 + rest)
    with Path("piped").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        ending = run("watch - --format json")
    assert ending.status == status
    assert status or ending.report["confusion"]["tp"] == 61
