"""A graceful stop of a real web server, whose app has no code for it, loses no event."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import count

import pytest

import streameval as se
from tests.monitor.waiting import eventually
from tests.ports import free_port
from tests.service.servers import Caller, is_listening, process, service

APP = """
import functools, os, threading, time
import streameval as se

client = se.Client(os.environ["MONITOR_URL"])
opening = threading.Lock()

@functools.cache
def monitor():
    return se.Monitor(se.BinaryEvaluator(), state=f"state-{os.getpid()}")

if "PRELOADS" not in os.environ:  # a monitor belongs to the process that makes it
    monitor()

def answer(id):
    time.sleep(0.005)  # so that some requests are under way at the stop
    client.log_prediction(id, 0.5)
    with opening:
        monitor().log_prediction(id, 0.5)

def wsgi(environ, start):
    answer(environ["PATH_INFO"])
    start("200 OK", [("Content-Length", "0")])
    return []

async def asgi(scope, receive, send):
    import asyncio
    if scope["type"] == "http":
        await asyncio.to_thread(answer, scope["path"])
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})

if __name__ == "__main__":
    import sys, uvicorn
    uvicorn.run(asgi, port=int(sys.argv[1]))
"""
UVICORN = "-m uvicorn app:asgi --port {port}"
GUNICORN = "-m gunicorn --bind 127.0.0.1:{port} --workers 2"
WORKER = "--worker-class uvicorn_worker.UvicornWorker app:asgi"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and gunicorn")
@pytest.mark.parametrize(
    ("line", "ending"),
    [
        (UVICORN, "SIGTERM"),
        slow(UVICORN, "SIGINT"),
        slow(f"{UVICORN} --workers 2", "SIGTERM"),
        slow("app.py {port}", "SIGTERM"),
        slow(f"{GUNICORN} app:wsgi", "SIGTERM"),
        slow(f"{GUNICORN} --preload app:wsgi", "SIGTERM"),
        slow(f"{GUNICORN} {WORKER}", "SIGTERM"),
        (f"{GUNICORN} --preload {WORKER}", "SIGTERM"),
    ],
)
def test_a_graceful_stop_loses_nothing(line, ending, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    app, ids, answered = Caller(f"http://127.0.0.1:{free_port()}/"), count(), []

    def ask():
        with suppress(OSError, HTTPException):
            while app.status(str(id_ := next(ids))) == 200:
                answered.append(id_)

    with service() as monitor, ThreadPoolExecutor(4) as pool:
        variables = {"MONITOR_URL": monitor.url, "HOME": str(tmp_path)}
        if "--preload" in line:
            variables["PRELOADS"] = "1"
        command = sys.executable, *line.format(port=app.port).split()
        with process(*command, cwd=tmp_path, env=variables, stdout=subprocess.DEVNULL) as server:
            eventually(lambda: is_listening(app.port))
            askers = [pool.submit(ask) for _ in range(4)]
            eventually(lambda: len(answered) > 200)
            server.send_signal(getattr(signal, ending))
            server.wait(60)
        for asker in askers:
            asker.result()
        sent = monitor.report()["rows"]["read"]
    kept = 0
    for state in tmp_path.glob("state-*"):
        with se.Monitor(se.BinaryEvaluator(), state=state) as reopened:
            kept += reopened.report().to_dict()["rows"]["read"]
    assert (sent, kept) == (len(answered), len(answered))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs a fork")
def test_a_child_of_multiprocessing_closes_its_monitor(tmp_path):
    script = """
import multiprocessing, streameval as se
def work():
    se.Monitor(se.BinaryEvaluator(), state="state").log_prediction(1, 0.5)
multiprocessing.get_context("fork").Process(target=work).start()
"""
    with process(sys.executable, "-c", script, cwd=tmp_path) as child:
        assert child.wait(60) == 0
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path / "state") as monitor:
        assert monitor.report().to_dict()["rows"]["read"] == 1


def test_a_signal_that_the_program_handles_closes_nothing(request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        monitor.log_prediction(1, 0.5)
        assert monitor.report().to_dict()["rows"]["read"] == 1
