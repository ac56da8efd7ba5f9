"""Services for the tests, in this process or in their own, and requests to them."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

import pytest

from streameval.monitor.service.models import serve
from streameval.monitor.spec import serve_spec
from streameval.server.app import app_of
from streameval.server.serving import serving

ROOT = Path(__file__).parents[2]
JSON, LINES, CSV = "application/json", "application/x-ndjson", "text/csv"


class Caller:
    def __init__(self, url):
        self.url, self.port, self.prefix = url, urlsplit(url).port, urlsplit(url).path

    def request(self, method, path, body=None, **headers):
        """(status, headers, text)"""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, self.prefix + path, body, named)
            answer = connection.getresponse()
            return answer.status, answer.headers, answer.read().decode()

    def post(self, feed, body, kind=JSON, **headers):
        """(status, parsed answer)"""
        body = body if isinstance(body, str | bytes) else json.dumps(body)
        status, _, text = self.request("POST", f"api/{feed}", body, Content_Type=kind, **headers)
        return status, json.loads(text)

    def send(self, feed, body, kind=JSON, **headers):
        """The errors of the rejected rows, by their numbers."""
        status, answer = self.post(feed, body, kind, **headers)
        assert status == 200, answer
        return {row["row"]: row["error"] for row in answer["rejected"]}

    def status(self, path, **headers):
        return self.request("GET", path, **headers)[0]

    def report(self, **headers):
        return json.loads(self.request("GET", "api/report", **headers)[2])


@contextmanager
def service(**options):
    """A caller of a service in this process, which is its `service`."""
    started, stop = Future(), Event()

    @contextmanager
    def showing(running):
        with serving(app_of(running, running)) as url:
            caller = Caller(url)
            caller.service = running
            started.set_result(caller)
            yield

    with ThreadPoolExecutor(1) as pool:
        spec = serve_spec(**{"no_state": not options.get("state")} | options)
        run = pool.submit(serve, spec, warn=print, is_stopping=stop.is_set, showing=showing)
        run.add_done_callback(lambda _: started.done() or started.set_exception(run.exception()))
        try:
            yield started.result()
        finally:
            stop.set()
        run.result()


@contextmanager
def process(*command, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    with subprocess.Popen(list(map(str, command)), env=environment, text=True, **options) as child:
        try:
            yield child
        finally:
            child.terminate()


@contextmanager
def command(*flags, **options):
    """A caller of `streameval serve`, with its `process` and what that `said` at the start."""
    if not {"--state", "--config"} & set(flags) and "cwd" not in options:
        flags = *flags, "--no-state"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with process(sys.executable, "-m", "streameval", "serve", *flags, **pipes, **options) as child:
        said = ""
        while not (line := child.stderr.readline()).startswith("dashboard:"):
            assert line, said
            said += line
        caller = Caller(line.split()[-1])
        caller.process, caller.said = child, said
        yield caller


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    if (path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path
