"""A MariaDB server of the tests' own, on loopback. Its clock is not in UTC."""

import getpass
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql
import pytest

from tests.monitor.waiting import eventually
from tests.ports import free_port
from tests.postgres import PASSWORD, USER, one_for_all

ZONE = "America/New_York"

_SMALL = ["--innodb-log-file-size=4M", "--innodb-buffer-pool-size=32M", "--debug-no-sync"]
_SETUP = f"""flush privileges;
create user {USER}@'%' identified by '{PASSWORD}';
grant all on *.* to {USER}@'%';
create database logs;
"""


class MariaDb:
    def __init__(self, program, folder):
        self.port = free_port()
        self.url = f"mysql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/logs"
        (folder / "setup.sql").write_text(_SETUP)
        common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        common += [*_SMALL, f"--tmpdir={folder}"]
        install = ["mariadb-install-db", *common, "--skip-test-db", "--skip-name-resolve"]
        subprocess.run(install, check=True, capture_output=True)
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={folder}/socket"]
        rest = [f"--init-file={folder}/setup.sql", "--innodb-flush-log-at-trx-commit=0"]
        self._process = subprocess.Popen(
            [program, *common, *network, *rest, "--skip-name-resolve"],
            env=os.environ | {"TZ": ZONE},
            stderr=subprocess.DEVNULL,
        )

    def is_up(self):
        assert self._process.poll() is None, "MariaDB has exited"
        with suppress(pymysql.OperationalError), self.connect():
            return True
        return False

    def stop(self):
        self._process.kill()
        self._process.wait()

    def connect(self):
        login = {"user": USER, "password": PASSWORD, "database": "logs"}
        return pymysql.connect(host="127.0.0.1", port=self.port, ssl_disabled=True, **login)

    def execute(self, statement, values=None):
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(statement, values)
            connection.commit()
            return list(cursor.fetchall())


@contextmanager
def _server():
    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("MariaDB is not installed")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        server = MariaDb(program, Path(folder))
        try:
            eventually(server.is_up)
            yield server
        finally:
            server.stop()


@pytest.fixture
def mariadb(pytestconfig):
    """With no tables."""
    server = one_for_all(pytestconfig, _server)
    server.execute("create or replace database logs")
    return server
