"""Every route gives the explanation of a replay, through late labels, corrections and restarts."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.cli import main
from streameval.pipeline.features import sample
from tests.causes.worlds import (
    DAY,
    FEATURES,
    SINCE,
    START,
    assert_same,
    explained,
    monitor_at,
    orders,
    send,
)
from tests.monitor.test_alert_delivery import server as receiver  # noqa: F401
from tests.monitor.waiting import eventually
from tests.service.servers import CSV, service

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EXPLAIN = f"--explain recall --since {SINCE} --format json"


@pytest.fixture(scope="module")
def log():
    return orders("pair", n=4000)


@pytest.fixture(scope="module")
def expected(log):
    return explained(log, feature=FEATURES)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        status, (out, err) = main(shlex.split(line)), capsys.readouterr()
        assert status == 0, err
        return json.loads(out) if "json" in line.split() else out

    return run


def of(monitor, metric="recall", since=SINCE):
    return monitor.report(explain=metric, since=since).to_dict()["explanation"]


def test_formats(log, expected, command):
    bare = log.drop(columns="id")
    bare.to_csv("log.csv", index=False)
    bare.to_csv("commas.csv", index=False, sep=";", decimal=",")
    bare.assign(tags=[["a"]] * len(log)).to_json("log.jsonl", orient="records", lines=True)
    bare.assign(tags=[[0.5]] * len(log)).to_parquet("log.parquet")
    for name in ("log.csv", "commas.csv", "log.jsonl", "log.parquet"):
        assert_same(command(f"replay {name} {EXPLAIN}")["explanation"], expected)
    assert "os=ios and shop=b  worse" in command(f"replay log.csv --explain recall --since {SINCE}")


def test_joins_and_a_watch_that_is_shown(log, expected, command):
    log.drop(columns="label").to_csv("log.csv", index=False)
    log[["id", "label"]].to_csv("labels.csv", index=False)
    joined = "log.csv --labels-from labels.csv --id id"
    for line in (f"replay {joined}", f"watch {joined} --once --feature '*' --state s", "show s"):
        assert_same(command(f"{line} {EXPLAIN}")["explanation"], expected)
    assert "changes" not in command(
        "watch log.csv --labels-from labels.csv --once --state s --format json"
    )


@pytest.mark.slow
def test_dask_with_parts_whose_columns_are_in_another_order(log, expected, command):
    log[:1500].to_csv("log-1.csv", index=False)
    log[1500:][log.columns[::-1]].to_csv("log-2.csv", index=False)
    named = " ".join(f"--feature {name}" for name in FEATURES)
    for more in (named, "--id id"):
        found = command(f"replay log-1.csv log-2.csv --workers 2 {more} {EXPLAIN}")
        assert_same(found["explanation"], expected)


def test_calls_with_corrections_restarts_and_what_is_forgotten(log, expected, tmp_path):
    wrong = log.assign(label=np.where(log.id % 3, log.label, 1 - log.label))
    extra = log[-300:].assign(id=log.id + 10**6, score=0.1, time=START + 30.5 * DAY)
    with monitor_at(features="*", state=tmp_path) as monitor:
        send(monitor, wrong[:3000])
    with monitor_at(state=tmp_path) as monitor:
        for row in wrong[3000:].to_dict("records"):
            features = {name: row[name] for name in FEATURES}
            monitor.log_prediction(row["id"], row["score"], time=row["time"], features=features)
        send(monitor, extra)
        monitor.flush()
        monitor.log_labels(log.id, log.label)
        monitor.forget(from_=START + 30.2 * DAY, to=START + 31 * DAY)
        assert_same(of(monitor), expected)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"android" in stored
    assert b"example.org" not in stored


def test_a_thinned_sample_follows_corrections(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 3000)
    log = orders("value", n=15_000)
    with monitor_at(features=["os", "amount"]) as monitor:
        for start in range(0, len(log), 3000):
            part = log[start : start + 3000]
            send(monitor, part.assign(label=np.where(part.id % 4, part.label, 1 - part.label)))
            monitor.flush()
            monitor.log_labels(part.id, part.label)
        found, board = of(monitor, since="2026-01-22"), monitor._recorder.core.board
        events, factors = board.sample.drawn()
    assert len(events) <= 3000
    assert (events.labels[:, 0] == log.label.to_numpy()[events.places]).all()
    assert factors.sum() == pytest.approx(len(log))
    assert found["causes"][0]["where"] == ["os=android"]


def test_requests_and_the_client(log, expected):
    with service(feature=["*"]) as server:
        flat, nested, table, called = (log[part::4] for part in range(4))
        server.send("predictions", flat.to_json(orient="records"))
        rows = json.loads(nested.to_json(orient="records"))
        for row in rows:
            row["features"] = {name: row.pop(name) for name in FEATURES}
        server.send("predictions", rows)
        server.send("predictions", table.to_csv(index=False), CSV)
        with se.Client(server.url) as client:
            send(client, called)
        text = server.request("GET", f"api/report?explain=recall&since={SINCE}")[2]
        assert_same(json.loads(text)["explanation"], expected)
        assert server.status("api/report?explain=mcc") == server.status("api/report?since=x") == 400


def test_segments_take_part_and_narrow_the_search(command):
    log = orders("pair")
    with monitor_at(by="shop", features="os", state="s") as monitor:
        send(monitor, log, by="shop")
        assert of(monitor)["causes"][0]["where"] == ["shop=b", "os=ios"]
    found = command(f"show s --where shop=b --from 2026-01-10 {EXPLAIN}")["explanation"]
    assert_same(found, explained(log, feature="os", by="shop", where="shop=b", from_="2026-01-10"))
    assert b"user" not in open("s/monitor.sqlite", "rb").read()  # noqa: PTH123, SIM115


def test_states_merge(log, expected, command):
    for name, part, features in (("a", log[::2], FEATURES), ("b", log[1::2], FEATURES[::-1])):
        with monitor_at(features="*", state=name) as monitor:
            send(monitor, part, features)
    assert_same(command(f"merge a b {EXPLAIN}")["explanation"], expected)


def test_a_feature_that_is_added_is_not_blank_before_and_one_is_dropped_only_if_told(tmp_path):
    log = orders("everywhere")
    early, late = log[log.time < START + 20 * DAY], log[log.time >= START + 20 * DAY]
    with monitor_at(state=tmp_path) as monitor:
        send(monitor, early[:500])
        with pytest.raises(se.InputError, match="was given feature"):
            of(monitor)
    with monitor_at(features="os", state=tmp_path) as monitor:
        send(monitor, early[500:])
    with monitor_at(features=["os", "shop"], state=tmp_path) as monitor:
        send(monitor, late)
        monitor.log_labels(early.id, early.label)
        assert of(monitor)["causes"] == []
        cause = of(monitor, since=None)["causes"][0]
        assert cause["where"] == ["shop=d"]
        assert cause["n"] == ((late.shop == "d") & late.label).sum()
    with pytest.raises(se.StateError, match="would lose the features 'shop'"):
        monitor_at(features="os", state=tmp_path)
    with monitor_at(features="os", state=tmp_path, discard=True) as monitor:
        assert of(monitor, since=None)["causes"] == []


def test_bad_features_in_a_call_are_refused():
    with monitor_at(features="*") as monitor:
        for features in ([1], {"x": [1, 2]}):
            with pytest.raises(se.InputError, match="must be"):
                monitor.log_prediction(1, 0.5, features=features)
        monitor.log_prediction(1, 0.5, features={7: 1, "\ud800": "\ud800", "big": 10**400})
        monitor.log_prediction(2, 0.5)
        assert of(monitor, "flag_rate", None)["causes"] == []


def test_a_firing_alert_has_its_causes():
    told, log = [], orders("value")
    with monitor_at(features="*", alerts="recall < 0.82", on_alert=told.append) as monitor:
        for start in range(0, len(log), 500):
            send(monitor, log[start : start + 500])
            report = monitor.report()
    (alert,) = report.to_dict()["alerts"]
    assert alert["causes"][0]["where"] == told[0]["causes"][0]["where"] == ["os=android"]
    assert "Causes of recall < 0.82: os=android is at 0." in str(report)


@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_labels_that_are_still_to_come_are_allowed_for(metric):
    """Caught fraud is known in a day, the rest in up to 14, and no other label comes."""
    log, rng = orders("value", n=30_000, positives=0.2), np.random.default_rng(0)
    log.loc[(log.os == "android") & (log.time >= START + 20 * DAY) & (log.id % 8 == 0), "score"] = (
        0.9
    )
    is_quick = (log.score > 0.5) & (rng.random(len(log)) < 0.7)
    came = log.time + DAY * np.where(is_quick, rng.random(len(log)), rng.uniform(1, 13.9, len(log)))
    labels = pd.DataFrame({"id": log.id, "label": 1, "time": came})
    labels = labels[(log.label == 1) & (came < START + 30 * DAY)].sort_values("time")
    options = {"labels_from": labels, "id": "id", "wait": "14d", "missing": 0}
    found, truth = explained(log.drop(columns="label"), metric, **options), explained(log, metric)
    assert found["estimated_from"] == "labels"
    assert [cause["where"] for cause in found["causes"]] == [["os=android"]]
    assert found["after"] == pytest.approx(truth["after"], abs=0.04)
    assert found["causes"][0]["after"] == pytest.approx(truth["causes"][0]["after"], abs=0.08)


def test_a_request_of_too_many_values_is_refused_whole():
    rows = [{"id": number, "score": 0.5} for number in range(20_000)]
    rows[0] |= dict.fromkeys(map(str, range(900)), 1)
    with service(feature=["*"]) as server:
        assert server.post("predictions", rows)[0] == 413
        assert server.report()["rows"]["read"] == 0


@pytest.mark.slow
def test_a_service_tells_a_webhook_what_moved_and_the_causes_as_text(receiver, tmp_path):  # noqa: F811
    log = orders("blank", n=16_000).rename(columns={"age": "<!here>age"})
    options = {"webhook": receiver.url, "webhook_format": "slack", "state": tmp_path}
    with service(feature=["*"], alert=["psi(*) > 0.2", "recall < 0.82"], **options) as server:
        with se.Client(server.url) as client:
            for start in range(0, len(log), 4000):
                send(client, log[start : start + 4000], ["<!here>age", "email"])
                client.flush()
        eventually(lambda: len(receiver.posts) == 2)
    drift, recall = sorted(
        (body["text"] for *_, body in receiver.posts), key=lambda t: "psi" not in t
    )
    assert "Most of all, &lt;!here&gt;age= went from" in drift
    assert "Causes: &lt;!here&gt;age= " in recall
    assert "<" not in drift + recall
    assert not any(b"example.org" in path.read_bytes() for path in tmp_path.iterdir())
