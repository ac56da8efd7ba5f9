"""Tokens, other origins, and input past the limits."""

import asyncio
import base64
import gzip
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

import streameval as se
from streameval.cli import main
from tests.service.servers import CSV, JSON, LINES, Caller, process, service

ROW = {"score": 0.9, "label": 1}
READING = ["", "page.json", "metrics", "api/report", "openapi.json"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(password):
    return {"Authorization": f"Basic {base64.b64encode(f'me:{password}'.encode()).decode()}"}


def test_each_token_opens_its_own_routes(monkeypatch):
    monkeypatch.setenv("STREAMEVAL_TOKEN", "write")
    monkeypatch.setenv("STREAMEVAL_READ_TOKEN", "read")
    with service() as caller:
        for wrong in [{}, bearer("read"), bearer("é"), basic("write")]:
            assert caller.post("predictions", ROW, **wrong)[0] == 401
            assert caller.post("labels", ROW, **wrong)[0] == 401
        assert not caller.send("predictions", ROW, Host="monitor.example", **bearer("write"))
        for path in READING:
            for wrong in [{}, bearer("write"), basic("x"), {"Authorization": "Basic é"}]:
                status, headers, _ = caller.request("GET", path, **wrong)
                assert (status, headers["WWW-Authenticate"][:5]) == (401, "Basic")
            assert caller.status(path, Host="monitor.example", **basic("read")) == 200
        assert caller.status("healthz") == 200
        with se.Client(caller.url) as client:
            client.log_prediction(1, 0.5)
        assert caller.report(**bearer("read"))["rows"]["read"] == 2


def test_a_monitors_own_server_takes_the_same_guards(monkeypatch):
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        with monitor.serve() as url:
            assert Caller(url).status("metrics") == 200
            assert Caller(url).status("metrics", Host="monitor.example") == 403
        # Nothing could listen on this port, even if the check were gone.
        refusal = pytest.raises(se.InputError, match="so set STREAMEVAL_READ_TOKEN")
        with refusal, monitor.serve(host="0.0.0.0", port=70_000):
            pass
        monkeypatch.setenv("STREAMEVAL_READ_TOKEN", "read")
        with monitor.serve() as url:
            assert [Caller(url).status("metrics", **h) for h in ({}, bearer("read"))] == [401, 200]
        refusal = pytest.raises(se.InputError, match="at most 65535")
        with refusal, monitor.serve(host="0.0.0.0", port=70_000):
            pass


def test_watch_takes_the_same_guards(tmp_path, capsys):
    (log := tmp_path / "log.csv").write_text("label,score\n1,0.9\n")
    assert main(["watch", str(log), "--host", "0.0.0.0", "--port", "70000"]) == 2
    assert "so set STREAMEVAL_READ_TOKEN" in capsys.readouterr().err
    line = sys.executable, "-m", "streameval", "watch", log, "--port", 0
    with process(*line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        caller = Caller(child.stderr.readline().split()[-1])
        assert [caller.status("api/report", **h) for h in ({}, {"Host": "a.example"})] == [200, 403]


def status_on(address, app, method, path, **headers):
    """That of a call to the app itself, as if the request had come in on `address`."""
    headers = {"Host": "monitor.example", "Content-Type": JSON} | headers
    pairs = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": "http", "method": method, "path": path, "query_string": b""}
    sent, received = [], asyncio.Queue()
    received.put_nowait({"type": "http.request", "body": json.dumps(ROW).encode()})

    async def send(message):
        sent.append(message)

    asyncio.run(app(scope | {"headers": pairs, "server": (address, 80)}, received.get, send))
    return sent[0]["status"]


def test_a_mounted_app_needs_its_tokens_to_answer_other_machines(monkeypatch):
    asked = [("GET", "/api/report"), ("POST", "/api/predictions"), ("GET", "/healthz")]

    def statuses(address, app, **headers):
        return [status_on(address, app, *request, **headers) for request in asked]

    with se.Monitor(se.BinaryEvaluator()) as monitor:
        app = monitor.asgi(intake=True)
        assert statuses("192.0.2.1", app) == statuses("192.0.2.1", app, Host="localhost")
        assert statuses("192.0.2.1", app) == [403, 403, 200]
        assert statuses("127.0.0.1", app) == [403, 403, 403]
        assert statuses("127.0.0.1", app, Host="localhost") == [200, 200, 200]
        assert statuses("testserver", app) == [200, 200, 200]
        assert status_on("192.0.2.1", monitor.asgi(), "GET", "/metrics") == 403
        assert statuses("192.0.2.1", monitor.asgi(intake=True, guard=False)) == [200, 200, 200]
        monkeypatch.setenv("STREAMEVAL_READ_TOKEN", "read")
        assert statuses("192.0.2.1", monitor.asgi(intake=True), **bearer("read")) == [200, 403, 200]


@pytest.mark.parametrize("variable", ["STREAMEVAL_TOKEN", "STREAMEVAL_READ_TOKEN"])
def test_off_loopback_it_needs_both_tokens(variable, monkeypatch, capsys):
    monkeypatch.setenv(variable, "one")
    # Nothing could listen on this port, even if the check were gone.
    assert main(["serve", "--host", "0.0.0.0", "--port", "70000"]) == 2
    assert "set both STREAMEVAL_TOKEN and STREAMEVAL_READ_TOKEN" in capsys.readouterr().err


def test_another_origin_can_neither_post_nor_read():
    with service() as caller:
        for origin in ["http://other.example", "null", "http://127.0.0.1:1"]:
            assert caller.post("predictions", ROW, Origin=origin)[0] == 403
        asked = {"Origin": "http://other.example", "Access_Control_Request_Method": "POST"}
        assert (
            "Access-Control-Allow-Origin" not in caller.request("OPTIONS", "api/labels", **asked)[1]
        )
        rebound = f"other.example:{caller.port}"
        assert caller.post("predictions", ROW, Host=rebound, Origin=f"http://{rebound}")[0] == 403
        assert {caller.status(path, Host=rebound) for path in [*READING, "healthz"]} == {403}
        assert not caller.send("predictions", ROW, Origin=caller.url.rstrip("/"))
        assert caller.report(Host=f"localhost:{caller.port}")["n"] == 1


def test_bodies_past_the_limits_are_refused():
    with service() as caller:
        bomb = gzip.compress(b" " * (1 << 20)) * 30
        assert caller.post("predictions", bomb, Content_Encoding="gzip")[0] == 413
        assert caller.post("predictions", "", Content_Length=str((16 << 20) + 1))[0] == 413
        assert caller.post("predictions", "[" + "{}," * 3_000_000 + "{}]")[0] == 413
        assert caller.post("predictions", "score\n" + "1\n" * 500_001, CSV)[0] == 413
        for kind in (JSON, LINES):
            status, answer = caller.post("predictions", '{"a":' * 100_000, kind)
            assert (status, "nested" in answer["error"]) == (400, True)
        deep = '{"id": 1, "score": ' + "[" * 900 + "]" * 900 + "}"
        assert list(caller.send("predictions", deep)) == [1]
        assert caller.post("predictions", [{}] * 5002)[1]["unlisted"] == 2
        assert not caller.send("predictions", json.dumps(ROW).ljust(16 << 20))


@pytest.mark.slow
def test_a_body_that_trickles_is_cut_off_while_others_are_served():
    head = b"POST /api/labels HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/csv\r\n"
    with service() as caller, socket.create_connection(("127.0.0.1", caller.port), 60) as slow:
        slow.sendall(head + b"Content-Length: 100\r\n\r\nid,label\n1,1\n")
        for _ in range(3):
            slow.sendall(b"\n")
            assert not caller.send("predictions", ROW)
        assert slow.recv(100).startswith(b"HTTP/1.1 408")
        assert caller.report()["labels"]["read"] == 0


def test_a_writer_that_falls_behind_turns_large_requests_away_first():
    large = json.dumps(ROW).ljust(15 << 20)
    with service() as caller, ThreadPoolExecutor(6) as pool:
        with caller.service.view():  # which pauses the writer
            posting = "POST", "api/predictions", large
            sent = [pool.submit(caller.request, *posting, Content_Type=JSON) for _ in range(5)]
            status, headers, _ = next(as_completed(sent)).result()
            small = pool.submit(caller.send, "predictions", ROW)
        assert (status, headers["Retry-After"]) == (429, "1")
        assert sorted(each.result()[0] for each in sent) == [200, 200, 200, 200, 429]
        assert not small.result()
        assert caller.report()["n"] == 5


def test_a_flood_of_segments_meets_the_cap():
    with service(by="shop", max_segments=20) as caller:
        rows = [ROW | {"shop": n} for n in ["x" * 257, *range(5000)]]
        assert "256 bytes" in caller.send("predictions", rows)[1]
        report = caller.report()
    assert (report["n"], len(report["segments"])) == (5000, 21)


def test_a_flood_of_classes_meets_the_cap():
    with service(task="multiclass") as caller:
        rows = [{"id": n, "score": {f"c{n}": 1}} for n in range(6000)]
        assert caller.post("predictions", rows)[0] == 413
        status, answer = caller.post(
            "predictions", {"id": 1, "score": dict.fromkeys(range(6000), 0)}
        )
        assert (status, "5,000 classes" in answer["error"]) == (400, True)
        errors = caller.send("labels", [{"id": n, "label": f"c{n}"} for n in range(5200)])
        assert list(errors) == list(range(201, 5201))
        assert "200 classes" in errors[201]
        assert not caller.send("predictions", {"id": 1, "score": {"c1": 0.9, "c2": 0.1}})
        rows = [{"label": "c1", "score": {"c1": 0.6, name: 0.4}} for name in ("c2", "new", "c3")]
        assert list(caller.send("predictions", rows)) == [2]
        assert list(caller.send("predictions", {"label": "c1", "score": {"new": 0}})) == [1]
        assert caller.report()["confusion"]["classes"] == ["c1", "c2", "c3"]


def test_classes_times_segments_have_a_cap_unless_the_classes_are_declared():
    classes = [f"c{n}" for n in range(100)]
    rows = [{"label": classes[n], "p": "c0", "shop": n} for n in range(100)]
    with service(task="multiclass", prediction="p", by="shop") as caller:
        assert not caller.send("predictions", rows)
        strangers = [rows[0] | {"label": "new"}, rows[0], rows[0] | {"shop": "new"}]
        assert not caller.send("predictions", strangers)
        # The 101 classes leave room for 19 segments, beside the pooled one.
        assert [segment["n"] for segment in caller.report()["segments"]] == [3, *[1] * 18, 82]
    classes += [f"unseen{n}" for n in range(101)]
    with service(task="multiclass", prediction="p", classes=classes) as caller:
        assert not caller.send("predictions", [{"label": c, "p": c} for c in classes])
