"""Four client processes and a label feed, while the server is killed at random.

STREAMEVAL_KILLS=200 gives the long form.
"""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from threading import Event

import numpy as np
import pytest
from sklearn import metrics

from streameval.cli import main
from tests.monitor.waiting import eventually
from tests.ports import free_port
from tests.service.servers import Caller, is_listening, process

KILLS = int(os.environ.get("STREAMEVAL_KILLS", "8"))

CLIENT = """
import select, sys, numpy as np, streameval as se
number, count = int(sys.argv[2]), 0
client, rng = se.Client(sys.argv[1], buffer=10**7), np.random.default_rng(number)
print(flush=True)
while not select.select([sys.stdin], [], [], 0.05)[0]:
    for _ in range(5):
        client.log_prediction(f"{number}-{count}", round(rng.random(), 3))
        count += 1
assert client.flush(timeout=None) and not client.dropped and not client.rejected
print(count)
"""


def scores_of(number, count):
    return np.array([round(x, 3) for x in np.random.default_rng(number).random(count).tolist()])


def truths_of(number, count):
    return np.random.default_rng(10 + number).random(count) < scores_of(number, count)


def feed_labels(caller, stop, has_ended):
    """Post labels, and outcomes without ids, until each is acknowledged. Returns the rounds."""
    rounds, truths = 0, [truths_of(number, 200_000).tolist() for number in range(4)]
    while not (stop.wait(0.01) and rounds):
        labels = [{"id": f"{n}-{rounds}", "label": truths[n][rounds]} for n in range(4)]
        for feed, rows in (("labels", labels), ("predictions", {"score": 0.5, "label": 0})):
            while not has_ended.is_set():
                with suppress(OSError, HTTPException):
                    if caller.post(feed, rows, Idempotency_Key=str(rounds))[0] == 200:
                        break
                time.sleep(0.02)
        rounds += 1
    return rounds


@contextmanager
def killed_after(flags, port):
    """The servers are forked from a process that has their modules, so they start at once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["streameval.cli.commands", "streameval.cli.service"])
    (server := context.Process(target=main, args=[["serve", *flags]])).start()
    try:
        eventually(lambda: is_listening(port) or server.exitcode is not None)
        yield
    finally:
        server.kill()
        server.join()
    assert server.exitcode == -signal.SIGKILL


@pytest.mark.slow
def test_every_acknowledged_event_counts_once(tmp_path):
    rng, port, stop, ended = random.Random(0), free_port(), Event(), Event()
    flags = [f"--state={tmp_path}", f"--port={port}", "--wait=30d", "--window=7d"]
    caller, pipes = (
        Caller(f"http://127.0.0.1:{port}/"),
        dict.fromkeys(["stdin", "stdout"], subprocess.PIPE),
    )
    with ExitStack() as stack:
        clients = [
            stack.enter_context(process(sys.executable, "-c", CLIENT, caller.url, number, **pipes))
            for number in range(4)
        ]
        for client in clients:
            client.stdout.readline()
        feed = stack.enter_context(ThreadPoolExecutor(1)).submit(feed_labels, caller, stop, ended)
        stack.callback(ended.set)
        stack.callback(stop.set)
        for _ in range(KILLS):
            with killed_after(flags, port):
                time.sleep(rng.uniform(0, 0.6))
        with killed_after(flags, port):
            stop.set()
            rounds = feed.result(120)
            counts = [int(client.communicate("\n", 120)[0]) for client in clients]
            report = caller.report()
    joined = [min(count, rounds) for count in counts]
    truths = np.concatenate([*map(truths_of, range(4), joined), np.zeros(rounds, bool)])
    scores = np.concatenate([*map(scores_of, range(4), joined), np.full(rounds, 0.5)])
    print(f"{KILLS} kills, {report['rows']}, {report['labels']}")
    assert (report["rows"]["read"], report["rows"]["duplicate"]) == (sum(counts) + rounds, 0)
    assert (report["labels"]["read"], report["labels"]["repeated"]) == (4 * rounds, 0)
    for part in (report, report["windows"]["7d"]):
        counted = [part["confusion"][cell] for cell in ("tn", "fp", "fn", "tp")]
        assert counted == metrics.confusion_matrix(truths, scores > 0.5).ravel().tolist()
        assert part["metrics"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(truths, scores))
