"""Looking up and forgetting over HTTP, on each kind of server that takes events."""

import json
import time
from contextlib import contextmanager
from urllib.parse import quote, urlencode

import pytest

import streameval as se
from tests.service.servers import Caller, command, service

WRITE, READ = ({"Authorization": f"Bearer {token}"} for token in ("write", "read"))
ODD_IDS = ["a/b", "a\nb", "é %2F?#", "007"]


@contextmanager
def mounted():
    from streameval.server.serving import serving

    monitor = se.Monitor(se.BinaryEvaluator(), by="shop", wait="30d")
    with monitor, serving(monitor.asgi(intake=True)) as url:
        yield Caller(url)


@pytest.fixture(params=["serve", "asgi", pytest.param("config", marks=pytest.mark.slow)])
def caller(request, monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMEVAL_TOKEN", "write")
    monkeypatch.setenv("STREAMEVAL_READ_TOKEN", "read")
    if request.param == "config":
        (tmp_path / "m.toml").write_text('[models.m]\nby = ["shop"]\nwait = "30d"\n')
        with command("--config", "m.toml", "--port", 0, cwd=tmp_path) as root:
            yield Caller(f"{root.url}models/m/")
    else:
        with mounted() if request.param == "asgi" else service(by="shop", wait="30d") as caller:
            yield caller


def ask(caller, method, path):
    status, _, text = caller.request(method, f"api/{path}", **WRITE)
    return status, json.loads(text)


def test_an_id_of_any_text_is_shown_and_taken_out(caller):
    rows = [{"id": id_, "score": n / 4, "label": 1, "shop": "x"} for n, id_ in enumerate(ODD_IDS)]
    assert not caller.send("predictions", rows, **WRITE)
    for row in reversed(rows):
        path = f"ids/{quote(row['id'], '')}"
        for method in ("GET", "DELETE"):
            assert caller.request(method, f"api/{path}", **READ)[0] == 401
            assert caller.request(method, f"api/{path}", Origin="null", **WRITE)[0] == 403
        status, held = ask(caller, "GET", path)
        assert (status, held["score"], held["segment"]) == (200, row["score"], {"shop": "x"})
        assert held["label"]
        assert held["time"] < held["held_until"]
        assert ask(caller, "DELETE", path) == (200, {"forgotten": 1})
        assert [ask(caller, method, path)[0] for method in ("GET", "DELETE")] == [404, 404]
        assert caller.report(**READ)["n"] == rows.index(row)
    assert ask(caller, "DELETE", "ids/")[0] == 400


def test_a_range_is_taken_out_and_sent_again(caller):
    start = int(time.time()) - 100
    rows = [{"id": n, "time": start + n, "score": 0.1, "label": 1, "shop": "x"} for n in range(10)]
    assert not caller.send("predictions", rows, **WRITE)
    span = urlencode({"from": start + 2, "to": start + 5})
    assert caller.request("DELETE", f"api/predictions?{span}", **READ)[0] == 401
    for wrong in ["", f"from={start}", "from=&to=", "from=a&to=b", f"{span}&where=shop=y"]:
        status, answer = ask(caller, "DELETE", f"predictions?{wrong}")
        assert (status, "--" in answer["error"]) == (400, False), answer
    assert ask(caller, "DELETE", f"predictions?{span}") == (200, {"forgotten": 3})
    assert not caller.send("predictions", [row | {"score": 0.9} for row in rows], **WRITE)
    report = caller.report(**READ)
    assert (report["confusion"], len(report["changes"])) == (
        {"tp": 3, "fp": 0, "fn": 7, "tn": 0},
        1,
    )


def test_a_server_without_the_intake_has_no_such_routes():
    with se.Monitor(se.BinaryEvaluator(), wait="1d") as monitor, monitor.serve() as url:
        monitor.log_prediction("a", 0.5)
        asked = [("GET", "ids/a"), ("DELETE", "ids/a"), ("DELETE", "predictions?from=1&to=2")]
        assert {Caller(url).request(method, f"api/{path}")[0] for method, path in asked} == {404}
        assert monitor.lookup("a")["score"] == 0.5


def test_a_monitor_forgets_what_is_still_queued():
    with se.Monitor(se.BinaryEvaluator(), wait="1d") as monitor:
        monitor.log_predictions([1, 2], [0.9, 0.9])
        monitor.log_labels([1, 2], [True, False])
        assert (monitor.forget(2), monitor.forget(2), monitor.lookup(2)) == (1, 0, None)
        assert monitor.report().to_dict()["confusion"] == {"tp": 1, "fp": 0, "fn": 0, "tn": 0}
    with pytest.raises(se.StateError, match="closed"):
        monitor.forget(1)
