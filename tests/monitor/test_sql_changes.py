"""Whatever is done to a table, a monitor has a replay's figures, or stops and says why."""

import random
from datetime import datetime, timedelta

import pytest

import streameval as se
from streameval.logs.sources import dialects
from streameval.monitor.sources.sql import counted, passes, polling, source
from tests.databases import Sqlite, any_database, duck, sqlite  # noqa: F401 - fixtures
from tests.mariadb import mariadb  # noqa: F401 - a fixture
from tests.monitor.pieces import watched_once
from tests.postgres import postgres  # noqa: F401 - a fixture

# ruff: noqa: F811

LOG, NO_ID = "select * from log", "select updated, label, score from log"
RECOUNTED, SLOW = "counted afresh", pytest.mark.slow


class Table:
    """A table of predictions, of which a third have no label yet, and a monitor of it."""

    def __init__(self, database, folder, query=LOG, *, digits=6, seed=0, **options):
        self.database, self.state, self.query = database, folder / "state", query
        self.options, self.rng, self.digits = options, random.Random(seed), digits
        self.ids = self.ticks = 0
        database.execute(
            "create table log (id integer, made timestamp null, updated timestamp null, "
            "label integer, score double precision)"
        )

    def now(self):
        self.ticks += 1
        return str(datetime(2024, 1, 1) + timedelta(minutes=self.ticks))

    def add(self, count, updated=None):
        rows = []
        for _ in range(count):
            self.ids += 1
            label, now = self.rng.choice(["0", "1", "null"]), self.now()
            score = round(self.rng.random(), self.digits)
            rows.append(f"({self.ids}, '{now}', {updated or repr(now)}, {label}, {score})")
        self.database.execute(f"insert into log values {', '.join(rows)}")

    def update(self, change, where):
        self.database.execute(f"update log set {change}, updated = '{self.now()}' where {where}")

    def delete(self, where):
        self.database.execute(f"delete from log where {where}")

    def watched(self, **more):
        options = {"query": self.query, "state": self.state, **self.options, **more}
        return watched_once(self.database.url, **options)

    def replayed(self, query=None):
        own = ("cursor", "labels_cursor", "wait", "grace")
        options = {name: each for name, each in self.options.items() if name not in own}
        result = se.replay_log(self.database.url, query=query or self.query, **options)
        return result.report().to_dict()

    def agrees(self, query=None):
        watched, replayed = self.watched(), self.replayed(query)
        assert watched["confusion"] == replayed["confusion"]
        assert watched["metrics"] == pytest.approx(replayed["metrics"], rel=1e-9)
        return True


WAYS = [
    {"cursor": "updated", "id": "id"},
    {"cursor": "updated", "query": NO_ID},
    {"cursor": "id", "id": "id"},
    {"cursor": "updated"},
    {"cursor": "id"},
    {"cursor": "made", "query": "select made, label, score from log"},
]
FOLLOWED = pytest.mark.parametrize(
    "options",
    [*WAYS[:2], *(pytest.param(each, marks=SLOW) for each in WAYS[2:])],
    ids=lambda options: "-".join(options.values()),
)


@FOLLOWED
def test_updated_rows_count_as_they_now_are(sqlite, tmp_path, options, capsys):
    table = Table(sqlite, tmp_path, **options)
    table.add(90)
    assert table.agrees()
    for change, where in (
        ("label = 1", "label is null and id < 30"),
        ("label = 1 - label", "id % 7 = 0"),
        ("label = 1 - label", "id % 7 = 0"),
        ("label = label", "id > 80"),
    ):
        table.update(change, where)
        table.add(5)
        assert table.agrees()
    assert (RECOUNTED in capsys.readouterr().out) == ("id" not in options)
    for change in ("score = 1 - score", "label = null"):
        table.update(change, "id between 40 and 50")
        assert table.agrees()
        assert RECOUNTED in capsys.readouterr().out


@SLOW
def test_every_database_keeps_the_truth(any_database, tmp_path):
    table = Table(any_database, tmp_path, cursor="updated", id="id")
    table.add(30)
    table.add(10, updated="null")
    assert table.agrees()
    table.update("label = 1", "label is null")
    table.add(10, updated="'2023-01-01'")
    assert table.agrees()
    table.update("score = 1 - score", "id = 20")
    assert table.agrees()


@pytest.mark.parametrize("digits", [0, 6])
@pytest.mark.parametrize("where", ["label is null", "true"])
def test_updates_of_the_oldest_rows_are_no_retention(sqlite, tmp_path, digits, where):
    table = Table(sqlite, tmp_path, NO_ID, cursor="updated", digits=digits)
    table.add(20)
    sqlite.execute("update log set label = null")
    table.add(60)
    table.watched()
    table.update("label = id % 2", where)
    assert table.agrees()
    assert table.watched()["rows"]["read"] == 80


@FOLLOWED
@pytest.mark.parametrize("digits", [0, pytest.param(6, marks=SLOW)])
def test_retention_takes_nothing_from_the_figures(sqlite, tmp_path, options, digits):
    """It spares every tenth row."""
    table = Table(sqlite, tmp_path, digits=digits, **options)
    sqlite.execute("create table deleted as select * from log")
    for day in range(5):
        table.add(100)
        old = f"id <= {100 * day - 100} and id % 10 > 0"
        sqlite.execute(f"insert into deleted select * from log where {old}")
        table.delete(old)
        everything = "(select * from log union all select * from deleted)"
        assert table.agrees(table.query.replace("log", everything))


@FOLLOWED
def test_other_deletions_are_followed_while_the_table_is_whole(sqlite, tmp_path, options):
    table = Table(sqlite, tmp_path, **options)
    table.add(90)
    table.watched()
    table.delete("id between 50 and 60")
    table.add(5)
    assert table.agrees()


@pytest.mark.parametrize("options", [{"id": "id"}, {}])
def test_no_deletion_stops_a_monitor_that_has_keys(sqlite, tmp_path, options):
    table = Table(sqlite, tmp_path, cursor="updated", **options)
    table.add(90)
    table.watched()
    for where in ("id < 10", "id = 70", "true"):
        table.delete(where)
        table.add(1)
        assert table.watched()["rows"]["read"] == table.ids


@FOLLOWED
def test_a_change_that_cannot_be_recounted_stops_it(sqlite, tmp_path, options):
    table = Table(sqlite, tmp_path, **options)
    table.add(90)
    table.watched()
    table.delete("id <= 10")
    before = table.watched()
    table.update("score = 1 - score", "id = 70")
    for _ in range(2):
        with pytest.raises(se.InputError, match=r"1 row .* changed.*no longer has 1\d .*discard"):
            table.watched()
    assert table.watched(discard=True)["confusion"] == table.replayed()["confusion"]
    assert table.watched()["rows"]["read"] == before["rows"]["read"] - 10


@pytest.mark.parametrize("change", ["label = 1", "score = 1 - score"])
def test_an_update_is_told_from_a_label_when_other_columns_are_read(
    sqlite, tmp_path, capsys, change
):
    query = "select *, id % 2 as shop from log"
    table = Table(sqlite, tmp_path, query, cursor="updated", id="id")
    table.add(90)
    table.watched()
    table.update(change, "id > 70")
    table.options["by"] = "shop"
    assert table.agrees()
    assert (RECOUNTED in capsys.readouterr().out) == ("score" in change)


def test_a_change_that_is_allowed_is_told_once(sqlite, tmp_path):
    table = Table(sqlite, tmp_path, cursor="id", id="id")
    table.add(90)
    table.watched()
    table.delete("id <= 10")
    table.update("score = 1 - score", "id = 70")
    assert table.watched(allow_gaps=True)["gaps"]["count"] == 1
    assert table.watched()["gaps"]["count"] == 1


@FOLLOWED
@pytest.mark.parametrize("change", ["score = score", "score = 1 - score where id = 50"])
def test_a_table_that_is_emptied_and_loaded_again(sqlite, tmp_path, options, change):
    table = Table(sqlite, tmp_path, **options)
    table.add(90)
    table.watched()
    sqlite.execute("create table kept as select * from log")
    table.delete("true")
    table.watched()
    sqlite.execute(f"update kept set {change}")
    sqlite.execute("insert into log select * from kept")
    assert table.agrees()


def test_the_hashes_of_deleted_rows_go_in_time(sqlite, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "_DELETED_KEPT", 0)
    table = Table(sqlite, tmp_path, cursor="id")
    table.add(90)
    table.watched()
    table.delete("id <= 60")
    for _ in range(2):
        assert table.watched()["rows"]["read"] == 90
    stored = Sqlite(table.state / "monitor.sqlite")
    assert stored.execute("select count(*) from ledger_rows_predictions") == [(30,)]


def test_an_update_after_the_wait_is_no_second_prediction(sqlite, tmp_path):
    holding = {"wait": "10m", "grace": "0.001s"}
    table = Table(sqlite, tmp_path, cursor="updated", id="id", time="made", **holding)
    table.add(90)
    table.watched()
    table.update("label = 1", "id between 20 and 30")
    assert table.agrees()
    table.delete("id <= 10")
    before = table.watched()
    table.update("label = 0", "id between 20 and 30")
    assert table.watched()["confusion"] == before["confusion"]


@pytest.mark.parametrize("cursor", ["id", "updated"])
@SLOW
def test_one_table_as_both_logs(sqlite, tmp_path, cursor):
    labels = {"labels_from": sqlite.url, "labels_query": f"{LOG} where label is not null"}
    table = Table(sqlite, tmp_path, cursor=cursor, labels_cursor=cursor, id="id", **labels)
    table.add(90)
    assert table.agrees()
    for change in ("label = 1", "label = 0", "label = null"):
        table.update(change, "id > 30")
        assert table.agrees()


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=SLOW) for n in (0, *range(2, 12)))])
def test_random_changes_give_the_replay(sqlite, tmp_path, monkeypatch, seed):
    """The first rows stay, so nothing is retention. Chunks and pages are tiny."""

    def agrees():
        with monkeypatch.context() as patch:
            for module in (dialects, polling, source):
                patch.setattr(module, "CHUNK", 13)
            watched = table.watched()
        return watched["confusion"] == table.replayed()["confusion"]

    monkeypatch.setattr(counted, "_PAGE", 5)
    options = WAYS[seed % 6]
    table = Table(sqlite, tmp_path, seed=seed, digits=[6, 1][seed // 6 % 2], **options)
    rng = table.rng
    table.add(60)
    assert agrees()
    for _ in range(8):
        for _ in range(rng.randrange(1, 4)):
            some = f"id > 50 and id % 9 = {rng.randrange(9)}"
            action, *arguments = rng.choice(
                [
                    (table.add, 9),
                    (table.add, 3, "'2024-01-01 00:55:30'"),
                    (table.add, 3, "null"),
                    (table.update, f"label = {rng.choice([0, 1, 'null'])}", some),
                    (table.update, "score = 1 - score", some),
                    (table.delete, some),
                ]
            )
            action(*arguments)
        assert agrees()
