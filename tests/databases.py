"""The databases that SQL is tested on. Each has a `url`, and can `execute` a statement."""

import sqlite3
from contextlib import closing

import duckdb
import pytest


class Sqlite:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    def execute(self, statement, values=()):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(statement.replace("%s", "?"), values).fetchall()


class DuckDb:
    def __init__(self, path):
        self.path, self.url = path, f"duckdb:///{path}"

    def execute(self, statement, values=()):
        with duckdb.connect(self.path) as connection:
            return connection.execute(statement.replace("%s", "?"), values).fetchall()


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "log.db")


@pytest.fixture
def duck(tmp_path):
    return DuckDb(tmp_path / "log.duckdb")


@pytest.fixture(
    params=["sqlite", "postgres", pytest.param("mariadb", marks=pytest.mark.slow), "duck"]
)
def any_database(request):
    return request.getfixturevalue(request.param)
