"""What the two routes take, count and answer."""

import csv
import gzip
import io
import json
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from sklearn import metrics

import streameval as se
from streameval.monitor.service.posts import Post
from streameval.server.serving import serving
from tests.monitor.pieces import Wall, recorder_of
from tests.monitor.waiting import eventually
from tests.service.servers import CSV, JSON, LINES, Caller, service


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


WRITERS = {JSON: json.dumps, LINES: lambda rows: "\r\n".join(map(json.dumps, rows)), CSV: as_csv}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_agrees_with_scikit_learn(kind):
    rng = np.random.default_rng(0)
    truths, weights = rng.random(300) < 0.4, rng.integers(1, 4, 300)
    scores, shops = rng.normal(truths, 1), rng.choice(["a,b", "é"], 300)
    predictions = [
        {"tx": n, "out.p": scores[n], "w": int(weights[n]), "shop": shops[n]} for n in range(300)
    ]
    labels = [{"tx": str(n), "y": "fraud" if truths[n] else "fine"} for n in range(300)]
    options = {"id": "tx", "score": "out.p", "label": "y", "weight": "w", "positive": "fraud"}
    with service(by="shop", **options) as caller:
        write = WRITERS[kind]
        assert not caller.send("labels", write(labels[:100]).encode(), f"{kind}; charset=utf-8")
        packed = gzip.compress(write(predictions).encode())
        answer = caller.post("predictions", packed, kind, Content_Encoding="gzip")
        assert answer == (200, {"accepted": 300, "rejected": []})
        assert not caller.send("labels", write(labels[100:]), kind)
        report = caller.report()
    expected = metrics.roc_auc_score(truths, scores, sample_weight=weights)
    assert report["metrics"]["roc_auc"] == pytest.approx(expected)
    assert {s["segment"]["shop"]: s["n"] for s in report["segments"]} == {
        shop: sum(shops == shop) for shop in ("a,b", "é")
    }


def test_bad_rows_are_named_and_the_rest_count(tmp_path):
    rows = [
        {"id": "a", "score": "91%", "time": "2020-01-02T03:04:05Z"},
        {"id": "b", "score": "high"},
        {"score": 0.2, "label": "no"},
        {"score": 0.2},
        7,
        {"id": "c", "score": 0.7, "label": 1},
        {"id": "d", "score": 0.7, "time": time.time() + 4000},
        {"id": "e"},
        {"id": "f", "score": 0.7, "time": "03/04/2020"},
        {"id": "g", "score": 0.7, "time": "30 April 2020"},
    ]
    with service(rejects=tmp_path / "bad.csv") as caller:
        errors = caller.send("predictions", rows)
        assert list(errors) == [2, 4, 5, 7, 8, 9]
        assert errors[2] == "column 'score': 'high' is not a finite number"
        assert "no id" in errors[4]
        assert "future" in errors[7]
        labels = [{"id": "a", "label": True}, {"id": "a", "lable": 0}, {"id": "c", "label": 0}]
        assert list(caller.send("labels", labels)) == [2]
        assert list(caller.send("labels", '{"id": "g", "label": 1}\n\n{"id": ', LINES)) == [2]
        assert list(caller.send("labels", 'id,label\n"x\ny",1\n1,2,3\nz,maybe\n', CSV)) == [2, 3]
        report = caller.report()
    assert report["rows"] == {"read": 10, "used": 4, "unlabelled": 0, "rejected": 6, "duplicate": 0}
    assert report["confusion"] == {"tp": 2, "fp": 1, "fn": 0, "tn": 1}
    assert (report["labels"]["corrected"], report["labels"]["rejected"]) == (1, 4)
    assert len((tmp_path / "bad.csv").read_text().splitlines()) == 11


def test_rows_count_in_their_order_whatever_fields_they_have():
    with service() as caller:
        first, again = {"id": 1, "score": 0.9, "time": 1e9}, {"id": 1, "score": 0.1}
        caller.send("predictions", [first | {"time": 4e9}, first, again])
        caller.send("labels", [{"id": 1, "label": 1, "time": 1e9}, {"id": 1, "label": 0}])
        assert caller.report()["confusion"] == {"tp": 0, "fp": 1, "fn": 0, "tn": 0}


@pytest.mark.parametrize(
    "evaluator",
    [
        se.BinaryEvaluator(),
        se.MulticlassEvaluator(),
        se.MulticlassEvaluator(["a", "b"]),
        se.MultilabelEvaluator(["a", "b"]),
    ],
    ids=lambda evaluator: evaluator.task,
)
def test_every_row_of_junk_is_accounted_for(evaluator):
    rng, fields = random.Random(0), ["id", "score", "label", "prediction", "weight", "time", "shop"]
    values = [0, 1, 1, 0.3, -2, 1e308, 10**400, "a", "", "\ud800", "\0", True, None, float("nan")]
    values += [[], [0.2, 0.8], ["a"], [[1]], {}, {"a": 0.5, "b": 0.5}, {"c": 7}, {"": None}]
    with se.Monitor(evaluator, by="shop", windows="1h", wait="1d") as monitor:
        accepted = 0
        for feed in ["predictions", "labels"] * 3:
            rows = [{f: rng.choice(values) for f in rng.sample(fields, 3)} for _ in range(400)]
            [answer] = committed(monitor, Post(feed, json.dumps(rows).encode(), "json"))
            accepted += answer["accepted"] * (feed == "predictions")
        counts = monitor.report().to_dict()["rows"]
    assert (counts["read"], counts["rejected"]) == (1200, 1200 - accepted)


def test_a_body_that_cannot_be_read_counts_nothing():
    good = '{"id": 1, "score": 0.5}'
    gzipped = {"Content_Encoding": "gzip"}
    with service() as caller:
        for status, body, kind, headers in [
            (400, f"[{good}, {good}", JSON, {}),
            (400, "", JSON, {}),
            (400, "3", JSON, {}),
            (400, b'{"id": "\xff", "score": 0.5}', JSON, {}),
            (400, "id,score\n1,0.5", LINES, {}),
            (400, "1,0.5\n2,0.7", CSV, {}),
            (400, good, JSON, gzipped),
            (400, gzip.compress(good.encode())[:-4], JSON, gzipped),
            (400, good, JSON, {"Idempotency_Key": "k" * 256}),
            (415, good, "text/plain", {}),
            (415, good, JSON, {"Content_Encoding": "br"}),
        ]:
            found, answer = caller.post("predictions", body, kind, **headers)
            assert (found, list(answer)) == (status, ["error"]), body
        assert caller.post("predictions", []) == (200, {"accepted": 0, "rejected": []})
        assert caller.report()["rows"]["read"] == 0


def test_a_key_counts_once_across_restarts(tmp_path):
    rows, key = [{"score": 0.9, "label": 1}, {"id": 1, "score": 0.2}, {}], {"Idempotency_Key": "k"}
    with service(state=tmp_path) as caller, ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: caller.post("predictions", rows, **key), range(8)))
    with service(state=tmp_path) as caller:
        assert answers == [caller.post("predictions", rows, **key)] * 8
        assert caller.post("predictions", rows[:1], **key)[0] == 422
        assert caller.report()["rows"]["read"] == 3
        assert not caller.send("labels", {"id": 1, "label": 0}, **key)
        assert not caller.send("predictions", rows[1])
        assert [caller.report()["rows"][fate] for fate in ("used", "duplicate")] == [2, 1]


@pytest.mark.parametrize(
    ("time_format", "rejected", "day"),
    [(None, [1, 2], "1970-01-01"), ("days", [], "2023-03-15"), ("s", [], "1970-01-01")],
)
def test_a_spreadsheets_day_number_needs_a_format(time_format, rejected, day):
    times = [45000.5, " 45000 ", "1970-01-01T12:30:00Z"]
    with service(time_format=time_format, every="1d") as caller:
        errors = caller.send("predictions", [{"id": t, "score": 0.5, "time": t} for t in times])
        assert list(errors) == rejected
        assert all("'days' for a spreadsheet's" in error for error in errors.values())
        assert list(caller.send("labels", {"id": 1, "label": 1, "time": 45001})) == rejected[:1]
        assert caller.report()["periods"][-1]["start"].startswith(day)


def committed(monitor, *posts):
    """Their answers, from one commit."""
    with recorder_of(monitor).core.lock:
        for post in posts:
            recorder_of(monitor).open_to_posts().submit(post)
    return [json.loads(post.answer.result(60)) for post in posts]


def test_a_key_is_kept_for_a_day(tmp_path):
    wall, body = Wall(1e9), b'{"score": 0.9, "label": 1}'
    with se.Monitor(se.BinaryEvaluator(), clock=wall, state=tmp_path) as monitor:
        for hours, key, count in [(0, "a", 1), (0, "b", 2), (23.9, "a", 2), (24.1, "a", 3)]:
            wall.seconds = 1e9 + 3600 * hours
            committed(monitor, Post("predictions", body, "json", key))
            assert monitor.report().n == count
    with closing(sqlite3.connect(tmp_path / "monitor.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM receipts").fetchone() == (1,)


@pytest.mark.parametrize("first", [1, 15])  # the keys in a new state's first commit
def test_each_of_many_keys_is_known_after_a_restart(tmp_path, monkeypatch, first):
    monkeypatch.setattr("streameval.monitor.store.receipts._SCANNED", 7)
    keys = ["plumless", "buckeroo", *map(str, range(40))]  # the first two have one CRC-32
    for count in (first, 20, 42, 42):
        posts = [Post("predictions", b'{"score": 1, "label": 1}', "json", k) for k in keys[:count]]
        with se.Monitor(se.BinaryEvaluator(), state=tmp_path) as monitor:
            committed(monitor, *posts)
            assert monitor.report().n == count


def test_requests_that_share_a_commit_get_their_own_answers():
    bodies = [
        [{"id": f"{n}.{k}", "score": 0.5 if k < n else "x"} for k in range(3)] for n in range(4)
    ]
    posts = [Post("predictions", json.dumps(body).encode(), "json") for body in bodies]
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        answers = committed(monitor, *posts)
    rows = [[row["row"] for row in answer["rejected"]] for answer in answers]
    assert rows == [[1, 2, 3], [2, 3], [3], []]


@pytest.mark.parametrize(
    ("options", "written"),
    [
        ({"classes": "a,b,c"}, lambda p: {"score": p}),
        ({"classes": "a,b,c"}, lambda p: {"score": dict(zip("abc", p, strict=True))}),
        ({}, lambda p: {"score": dict(zip("abc", p, strict=True))}),
        ({"classes_from": "names"}, lambda p: {"score": p[::-1], "names": list("cba")}),
        ({"score": ["p.0", "p.1", "p.2"], "classes": "a,b,c"}, lambda p: {"p": p}),
        ({"score": ["c", "a", "b"]}, lambda p: dict(zip("abc", p, strict=True))),
        ({"classes": "a,b,c", "softmax": True}, lambda p: {"score": (np.log(p) + 3).tolist()}),
    ],
)
def test_multiclass_scores(options, written):
    rng = np.random.default_rng(1)
    scores, truths = rng.dirichlet([1, 1, 1], 60), rng.choice(list("abc"), 60)
    with service(task="multiclass", **options) as caller:
        rows = [{"id": n} | written(p) for n, p in enumerate(scores.tolist())]
        assert not caller.send("predictions", rows)
        assert not caller.send("labels", [{"id": n, "label": y} for n, y in enumerate(truths)])
        found = caller.report()["metrics"]["log_loss"]
    assert found == pytest.approx(metrics.log_loss(truths, scores))


def test_multilabel_fields_and_the_clients_vectors():
    with service(task="multilabel", label=["a", "b"], score=["pa", "pb"]) as caller:
        assert not caller.send("predictions", {"pa": 0.9, "pb": 0.8, "a": 1, "b": 0})
        with se.Client(caller.url) as client:
            client.log_predictions([1, 2, 3], np.array([[0.9, 0.1], [0.2, 0.7], [0.6, 0.6]]))
            client.log_prediction(4, y_pred={"b"})
            for id_, label in enumerate([{"a"}, [1, 1], ["b"], {"a": False}, {"z"}], 1):
                client.log_label(id_, label)
        found = caller.report()["metrics"]["f1_micro"]
    truths = [[1, 0], [1, 0], [1, 1], [0, 1], [0, 0]]
    decisions = [[1, 1], [1, 0], [0, 1], [1, 1], [0, 1]]
    assert found == pytest.approx(metrics.f1_score(truths, decisions, average="micro"))
    assert client.rejected == 1


def test_a_compound_id_and_a_confidence():
    names = {"id": ["shop", "n"], "label_id": ["s", "k"], "prediction": "said", "confidence": "p"}
    with service(**names) as caller:
        rows = [{"shop": shop, "n": 1, "said": shop == "a", "p": 0.9} for shop in "ab"]
        assert not caller.send("predictions", rows)
        assert not caller.send("labels", [{"s": shop, "k": 1, "label": 1} for shop in "ab"])
        found = caller.report()["metrics"]["log_loss"]
    assert found == pytest.approx(metrics.log_loss([1, 1], [0.9, 0.1], labels=[0, 1]))


def test_sources_are_followed_beside_the_routes(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("id,label\n1,1\n")
    with service(labels_from=str(labels)) as caller:
        caller.send("predictions", [{"id": 1, "score": 0.9}, {"id": 2, "score": 0.9}])
        caller.send("labels", {"id": 2, "label": 0})
        eventually(lambda: caller.report()["metrics"]["precision"] == 0.5)
    (log := tmp_path / "log.csv").write_text("score,label\n0.9,1\n")
    with service(source=str(log)) as caller:
        caller.send("predictions", {"id": 1, "score": 0.9, "label": 0})
        eventually(lambda: caller.report()["metrics"]["precision"] == 0.5)


def test_a_monitor_takes_requests_only_if_asked():
    monitor = se.Monitor(se.MulticlassEvaluator([0, 1, 2]), by="shop")
    with serving(monitor.asgi()) as url:
        assert Caller(url).request("POST", "api/labels", "{}", Content_Type=JSON)[0] == 404
    with serving(monitor.asgi(intake=True)) as url:
        caller = Caller(url)
        with monitor:
            monitor.log_prediction("a", [0.1, 0.7, 0.2], segment={"shop": 7})
            rows = [{"id": "b", "score": [0.6, 0.2, 0.2], "shop": 7}]
            rows.append({"prediction": 2, "label": 2, "weight": 2, "shop": 7})
            assert not caller.send("predictions", rows)
            assert list(caller.send("labels", [{"id": "a", "label": y} for y in (1, 5)])) == [2]
            monitor.log_label("b", 1)
            report = monitor.report().to_dict()
        status, headers, _ = caller.request("POST", "api/labels", "{}", Content_Type=JSON)
    assert report["metrics"]["accuracy"] == 0.75
    assert [(s["segment"], s["n"]) for s in report["segments"]] == [({"shop": 7}, 3)]
    assert (status, headers["Retry-After"]) == (503, "1")


def test_the_server_keeps_to_its_description():
    import hypothesis
    import schemathesis
    from schemathesis.specs.openapi import checks

    # A row that fits no schema is rejected within a 200, and few texts are CSV.
    unsuited = [checks.negative_data_rejection, checks.positive_data_acceptance]
    with service(by="shop") as caller:
        schema = schemathesis.openapi.from_url(f"{caller.url}openapi.json")
        schema.validate()
        schema.config.update(base_url=caller.url)
        operations = [result.ok() for result in schema.get_all_operations()]
        assert len(operations) == 8
        for operation in operations:

            @hypothesis.settings(
                max_examples=15 if operation.method == "post" else 1,
                derandomize=True,
                database=None,
                deadline=None,
                suppress_health_check=list(hypothesis.HealthCheck),
            )
            @hypothesis.given(operation.as_strategy())
            def conforms(case):
                case.call_and_validate(excluded_checks=unsuited)

            conforms()
        assert caller.report()["rows"]["read"]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("score,label,shop\r0.9,1,a\r0.2,1,a\r", CSV),
        ("Score,LABEL,Shop\n0.9,1,a\n0.2,1,a\n", CSV),
        ('{"score":0.9,"label":1,"shop":"a"}\r{"score":0.2,"label":1,"shop":"a"}', LINES),
    ],
)
def test_a_body_may_be_saved_as_a_log_may(body, kind):
    with service(by="shop") as caller:
        assert caller.post("predictions", body, kind) == (200, {"accepted": 2, "rejected": []})
        [segment] = caller.report()["segments"]
    assert (segment["segment"], segment["metrics"]["recall"]) == ({"shop": "a"}, 0.5)
