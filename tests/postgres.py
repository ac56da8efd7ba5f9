"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import psycopg
import pytest

from tests.ports import free_port

USER, PASSWORD = "watcher", "hunter2-Zq"

_SETTINGS = "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.port = free_port()
        self.url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-U", USER, "--pwfile=password", "-A", "password", "-E", "UTF8", "-N")

    def start(self):
        try:
            self._run("pg_ctl", "start", "-l", "log.txt", "-o", f"-p {self.port} {_SETTINGS}")
        except subprocess.CalledProcessError:
            pytest.fail(f"PostgreSQL did not start: {(self._folder / 'log.txt').read_text()}")

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def trust(self, role):
        """Ask this role for no password."""
        rules = self._folder / "data" / "pg_hba.conf"
        rules.write_text(f"host all {role} 127.0.0.1/32 trust\n{rules.read_text()}")
        self.stop()
        self.start()

    def connect(self):
        return psycopg.connect(self.url)

    def execute(self, statement, values=None):
        with self.connect() as connection:
            cursor = connection.execute(statement, values)
            return cursor.description and cursor.fetchall()

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)


@contextmanager
def _server():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        server = Postgres(Path(found[0]).parent, Path(folder))
        server.start()
        yield server
        server.stop()


@cache
def one_for_all(config, server):
    """Start a server for the whole run. A fixture would start one for each file that imports it."""
    stack = ExitStack()
    config.add_cleanup(stack.close)
    return stack.enter_context(server())


@pytest.fixture
def postgres(pytestconfig):
    """With no tables."""
    server = one_for_all(pytestconfig, _server)
    server.execute("drop schema public cascade; create schema public")
    return server
