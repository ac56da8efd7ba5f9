"""The whole report of a large monitor: the server's memory, and how long posts wait meanwhile."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

from scripts.benchmark.matrix.cells import Cell
from scripts.benchmark.matrix.parts import megabytes

PAUSE = 0.02  # seconds between posts


def _fetch(port: int) -> None:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/api/report")
        answer = connection.getresponse()
        assert answer.status == 200
        while answer.read(1 << 20):
            pass


def _post(connection: HTTPConnection, segment: dict[str, object]) -> float:
    body, start = json.dumps([{"id": str(uuid4()), "score": 0.5, **segment}]), time.perf_counter()
    connection.request("POST", "/api/predictions", body, {"Content-Type": "application/json"})
    assert json.load(connection.getresponse())["accepted"] == 1
    return time.perf_counter() - start


def _peak_megabytes(pid: int) -> float:
    """NaN without Linux's /proc."""
    if not (status := Path(f"/proc/{pid}/status")).exists():
        return float("nan")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def cells_of(name: str, state: Path, segment: dict[str, object]) -> Iterator[Cell]:
    """Serve a state, and post predictions of one of its segments to it while it reports."""
    command = [sys.executable, "-m", "streameval", "serve", "--state", str(state), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr is not None
            address = next(line for line in server.stderr if line.startswith(b"dashboard:"))
            port = urlsplit(address.split()[-1].decode()).port or 80
            with closing(HTTPConnection("127.0.0.1", port)) as poster, ThreadPoolExecutor() as pool:
                _post(poster, segment)
                report, waits = pool.submit(_fetch, port), []
                while not report.done():
                    waits.append(_post(poster, segment))
                    time.sleep(PAUSE)
                report.result()
            peak = _peak_megabytes(server.pid)
        finally:
            server.terminate()
    yield Cell(f"`/api/report` of {name}", peak, "the target", 500, 1, spell=megabytes)
    yield Cell("the longest that a post waits meanwhile", max(waits), "the target", 0.2, 1)
