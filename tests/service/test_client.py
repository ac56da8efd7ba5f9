"""The client, against a real service and against servers that misbehave."""

import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

import streameval as se
from streameval import sending
from tests.ports import free_port
from tests.service.servers import process, service


@contextmanager
def fake_server(respond):
    """`respond` gets the rows and the headers of a request, and gives the bytes to answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.wfile.write(respond(rows, self.headers))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def accepting(rows):
    return b'HTTP/1.0 200 OK\r\n\r\n{"accepted": %d, "rejected": []}' % len(rows)


def test_it_counts_as_a_monitor_does_whatever_the_fields_are_called():
    def log(target):
        target.log_prediction(UUID(int=1), np.float32(0.75), segment={"os.name": "mac", "x": len})
        target.log_prediction(2, y_pred="spam", weight=3, segment={"os.name": None}, time=5e8)
        then = datetime(1970, 1, 2, tzinfo=UTC)
        target.log_prediction("3", 0.9, y_pred="ham", segment={"os.name": np.nan}, time=then)
        for id_, label in [(str(UUID(int=1)), "spam"), ("2", np.str_("ham")), (3, "spam")]:
            target.log_label(id_, label)

    with se.Monitor(se.BinaryEvaluator(positive="spam"), by="os.name") as monitor:
        log(monitor)
    names = {"id": "tx", "score": "p", "label": "y", "time": "at", "time_format": "%d/%m/%Y"}
    with service(positive="spam", by="os.name", **names) as caller, se.Client(caller.url) as client:
        log(client)
        assert client.flush()
        report = caller.report()
    assert report["confusion"] == {"tp": 1, "fp": 3, "fn": 1, "tn": 0}
    expected = json.loads(json.dumps(monitor.report().to_dict()))
    for key in ("metrics", "segments", "rows", "labels"):
        assert report[key] == expected[key]


@pytest.fixture(params=["monitor", "client"])
def target(request):
    """Something to log to, and a function for its report."""
    if request.param == "monitor":
        with se.Monitor(se.BinaryEvaluator(), by="shop") as monitor:
            yield monitor, lambda: monitor.report().to_dict()
    else:
        with service(by="shop") as caller, se.Client(caller.url) as client:
            yield client, lambda: client.flush() and caller.report()


def test_arrays_of_every_kind(target):
    (logger, report), rng = target, np.random.default_rng(0)
    truths, scores, weights = rng.random(100) < 0.5, rng.random(100), rng.random(100)
    times = np.full(20, np.datetime64("2024-01-01", "ns"))
    for part, kind in enumerate([list, np.array, pd.Series, pl.Series, pa.array]):
        rows = np.arange(20 * part, 20 * part + 20)
        shops = [{"shop": "a"}, [{"shop": "a"}] * 20, pd.DataFrame({"shop": ["b"] * 20})][part % 3]
        more = {"weight": kind(weights[rows]), "segment": shops, "time": kind(times)}
        logger.log_predictions(kind(rows), kind(scores[rows]), **more)
        logger.log_labels(kind(rows), kind(truths[rows]))
    found = report()
    expected = metrics.roc_auc_score(truths, scores, sample_weight=weights)
    assert found["metrics"]["roc_auc"] == pytest.approx(expected)
    assert [segment["n"] for segment in found["segments"]] == [80, 20]


def test_bad_input_raises_and_logs_nothing(target):
    (logger, report), shop = target, {"segment": {"shop": "a"}}
    for message, call in {
        "sample 1: score": lambda: logger.log_predictions([1, 2], [0.5, np.nan], **shop),
        "differ in length": lambda: logger.log_predictions([1, 2], [0.5], **shop),
        "entry for each": lambda: logger.log_predictions([1, 2], 0.5, **shop),
        "masked": lambda: logger.log_predictions([1], np.ma.array([1], mask=[1]), **shop),
        "sample 1: an id": lambda: logger.log_labels([1, 2.0], [1, 0]),
        "needs a score": lambda: logger.log_prediction(1, **shop),
        "must be a number": lambda: logger.log_prediction(1, "0.5", **shop),
        "must be a dict": lambda: logger.log_prediction(1, 0.5, segment="a"),
        "no label": lambda: logger.log_label(1, None),
    }.items():
        with pytest.raises(se.InputError, match=message):
            call()
    found = report()
    assert (found["rows"]["unlabelled"], found["labels"]["unmatched"]) == (0, 0)


def test_what_the_server_refuses_is_counted_and_logged(caplog):
    loop = {}
    loop["self"] = loop
    with service() as caller, se.Client(caller.url) as client:
        client.log_labels([1, 2], ["maybe", "yes"])
        client.log_predictions([1, 2], [0.5, 0.5], segment=[loop, {}])
        assert client.flush()
        assert (client.rejected, client.dropped, caller.report()["n"]) == (2, 0, 1)
    assert "rejected 1 of the predictions" in caplog.text


def test_without_a_server_the_buffer_is_bounded(caplog):
    client = se.Client(f"http://127.0.0.1:{free_port()}", token="secret", buffer=100)
    for number in range(1000):
        client.log_prediction(number, 0.5)
    assert not client.flush(timeout=0.3)
    assert 800 <= client.dropped <= 900
    client.close(timeout=0)
    assert (client.dropped, client.flush()) == (1000, False)
    assert "1,000 events have been dropped" in caplog.text
    assert "secret" not in caplog.text
    with pytest.raises(se.StateError, match="closed"):
        client.log_label(1, True)


def test_calls_return_while_the_server_hangs():
    reached, released, received = Event(), Event(), []

    def respond(rows, headers):
        reached.set()
        released.wait()
        received.extend(rows)
        return accepting(rows)

    with fake_server(respond) as url, se.Client(url, buffer=50) as client:
        client.log_label(0, True)
        assert reached.wait(60)
        for id_ in range(1, 100):
            client.log_label(id_, True)
        assert not client.flush(timeout=0)
        released.set()
        assert not client.flush()
        with ThreadPoolExecutor(1) as other:
            assert not other.submit(client.flush).result()
        assert (len(received), client.dropped) == (51, 49)
        client.log_labels(range(51, 100), [True] * 49)
        assert client.flush()
    assert [row["$id"] for row in received] == list(map(str, range(100)))


@pytest.mark.parametrize(
    ("size", "buffer"), [(3000, 100), (20, 1), pytest.param(300_000, None, marks=pytest.mark.slow)]
)
def test_a_bulk_call_waits_for_room(size, buffer):
    options = {} if buffer is None else {"buffer": buffer}
    with service() as caller:
        with se.Client(caller.url, **options) as client:
            client.log_predictions(np.arange(size), np.full(size, 0.9))
            assert client.flush(timeout=None)
            client.log_labels(np.arange(size), np.ones(size, bool))
        assert (client.dropped, caller.report()["confusion"]["tp"]) == (0, size)


def test_a_bulk_call_leaves_room_for_single_ones():
    reached, released, received = Event(), Event(), []

    def respond(rows, headers):
        reached.set()
        released.wait()
        received.extend(rows)
        return accepting(rows)

    with fake_server(respond) as url, se.Client(url, buffer=50) as client:
        (bulk := Thread(target=client.log_labels, args=[range(500), [True] * 500])).start()
        assert reached.wait(60)
        for id_ in range(500, 525):
            client.log_label(id_, True)
        released.set()
        bulk.join()
        assert client.flush()
    assert (len(received), client.dropped) == (525, 0)


def test_a_bulk_call_gives_up_on_a_server_that_is_gone(monkeypatch):
    monkeypatch.setattr(sending, "ROOM_PATIENCE", 0.1)
    client = se.Client(f"http://127.0.0.1:{free_port()}", buffer=100)
    client.log_labels(range(1000), [True] * 1000)
    assert (client.dropped, client.flush(timeout=0)) == (850, False)  # 50 are being tried
    client.close(timeout=0)
    with pytest.raises(se.StateError, match="closed"):
        client.log_labels([1], [True])


def test_a_close_goes_on_while_the_server_takes_events(monkeypatch):
    monkeypatch.setattr(sending, "EXIT_PATIENCE", 1.0)
    monkeypatch.setattr(sending, "_BATCH", 1)
    with fake_server(lambda rows, _: time.sleep(0.05) or accepting(rows)) as url:
        with se.Client(url) as client:
            client.log_labels(range(30), [True] * 30)
        assert client.dropped == 0


def test_garbage_is_retried_under_one_key():
    garbage = [b"\0\xff", b"", b"HTTP/1.0 200 OK\r\n\r\n<html>", accepting([])]
    garbage.append(b"HTTP/1.0 503 Busy\r\nRetry-After: 1\r\n\r\n")
    tries = []

    def respond(rows, headers):
        tries.append((headers["Idempotency-Key"], time.monotonic()))
        return garbage.pop(0) if garbage else accepting(rows)

    with fake_server(respond) as url, se.Client(url) as client:
        client.log_prediction(1, 0.5)
        assert client.flush()
    keys, times = zip(*tries, strict=True)
    assert (len(keys), len(set(keys)), client.rejected) == (6, 1, 0)
    assert times[-1] - times[-2] >= 1


def test_a_batch_that_is_too_large_is_split():
    received = []

    def respond(rows, headers):
        if len(rows) > 3:
            return b"HTTP/1.0 413 Too large\r\n\r\n"
        received.extend(row["$id"] for row in rows)
        return accepting(rows)

    with fake_server(respond) as url, se.Client(url) as client:
        client.log_labels(range(10), [1] * 10)
        assert client.flush()
    assert received == list("0123456789")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_sends_its_own_events_only():
    with service() as caller, se.Client(caller.url) as client:
        client.log_prediction("before", 0.5)
        assert client.flush()
        client.log_prediction("queued", 0.5)
        fork = multiprocessing.get_context("fork")
        (child := fork.Process(target=client.log_prediction, args=("child", 0.5))).start()
        child.join()
        assert client.flush()
        rows = caller.report()["rows"]
    assert (rows["unlabelled"], rows["duplicate"]) == (3, 0)


@pytest.mark.slow
def test_it_is_light_and_flushes_at_exit_for_a_bounded_time():
    script = """
import sys, streameval as se
before = set(sys.modules)
for url in sys.argv[1:]:
    se.Client(url).log_prediction(1, 0.5)
print(*(m for m in set(sys.modules) - before if m.split(".")[0] not in sys.stdlib_module_names))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with service() as caller:
        urls = f"http://127.0.0.1:{free_port()}", caller.url
        with process(sys.executable, "-c", script, *urls, **pipes) as child:
            loaded, said = child.communicate(timeout=60)
        assert caller.report()["rows"]["read"] == 1
    own = {"client", "sending", "posting", "exits", "roles", "event_logger", "accumulators.zones"}
    names = set(loaded.split()) - {"_missing_stdlib_info"}  # Python 3.15's own, but not listed
    assert {name.removeprefix("streameval.") for name in names} == own
    assert "1 events have been dropped" in said


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://a", "http://a:x", "http://me:pw@a", None])
def test_a_bad_url_is_refused_at_once(url):
    with pytest.raises(se.InputError, match="URL"):
        se.Client(url)
