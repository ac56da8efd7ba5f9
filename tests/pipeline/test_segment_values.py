"""A segment's value means the same however each route spells it."""

import json
import math
import pickle
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import streameval as se
from tests.monitor.traffic import reported
from tests.replay.test_cluster import address, dask_client  # noqa: F401 - fixtures
from tests.service.servers import service

TWINS = Path(__file__).parents[1] / "fixtures" / "twin-segments"
SIZE = 600


def make_log(seed):
    """The model misses most positives of the VIPs."""
    rng = np.random.default_rng(seed)
    label, vip = rng.random(SIZE) < 0.5, rng.random(SIZE) < 0.5
    is_flagged = rng.random(SIZE) < np.where(label, np.where(vip, 0.3, 0.95), 0.1)
    score = np.round(0.5 * is_flagged + rng.uniform(0.01, 0.49, SIZE), 3)
    site = rng.integers(1, 4, SIZE)
    return pd.DataFrame({"label": label.astype(int), "score": score, "vip": vip, "site": site})


LOG, EARLIER = make_log(0), make_log(1)


def recall(log):
    return recall_score(log.label, log.score > 0.5)


def by_vip(log):
    segmented = se.Segmented(se.BinaryEvaluator(), by="vip")
    segmented.update_many(log.label, log.score, segment=log[["vip"]])
    return segmented


def log_rows(target):
    # At one time, or the clock's pace could now and then make the rows look like bursts.
    target.log_predictions(LOG.index, LOG.score, segment=LOG[["vip", "site"]], time=time.time())
    target.log_labels(LOG.index, LOG.label)
    target.flush()


def through_monitor(**options):
    with se.Monitor(se.BinaryEvaluator(), wait="1h", **options) as monitor:
        log_rows(monitor)
    return monitor.report().to_dict()


def through_client(**options):
    options["alert"] = options.pop("alerts", ())
    with service(wait="1h", **options) as caller, se.Client(caller.url) as client:
        log_rows(client)
    with caller.service.view() as view:  # by now its alerts have had every outcome
        return view.report().to_dict()


def through_command(command, write):
    def run(**options):
        flags = ["--once"] if command == "watch" else []
        for name, values in options.items():
            for value in values if isinstance(values, list) else [values]:
                flags += [f"--{name.removesuffix('s')}", value]
        return reported(command, write(), *flags)

    return run


def as_csv():
    LOG.to_csv("log.csv", index=False)  # True and False
    return "log.csv"


def as_json():
    LOG.to_json("log.jsonl", orient="records", lines=True)  # true and false
    return "log.jsonl"


LIVE = {
    "monitor": through_monitor,
    "client": through_client,
    "watch csv": through_command("watch", as_csv),
    "watch json": through_command("watch", as_json),
}
ROUTES = LIVE | {
    "frame": lambda **options: se.replay_log(LOG, **options).report().to_dict(),
    "replay csv": through_command("replay", as_csv),
    "replay json": through_command("replay", as_json),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_meets_the_earlier_segments(report):
    assert len(report["segments"]) == 2
    for part, vip in zip(report["segments"], (False, True), strict=True):
        earlier = EARLIER[EARLIER.vip == vip]
        assert part["comparison"]["baseline_n"] == len(earlier)
        assert part["comparison"]["metrics"]["recall"]["baseline"] == pytest.approx(recall(earlier))
        assert part["own_calibration"]
        assert part["traffic"]["psi"] < 0.2


@pytest.mark.parametrize("route", ROUTES)
def test_a_baseline_and_a_reference_saved_by_booleans_meet_their_segments(route):
    by_vip(EARLIER).save("earlier.seval")
    options = {"by": "vip", "baseline": "earlier.seval", "reference": "earlier.seval"}
    assert_meets_the_earlier_segments(ROUTES[route](**options))


@pytest.mark.parametrize("spelling", ["True", "true"])
def test_where_chooses_the_same_segments_of_a_saved_baseline_and_of_the_log(spelling):
    result = se.replay_log(as_json(), baseline=by_vip(EARLIER), where=f"vip={spelling}")
    compared = result.report().to_dict()["comparison"]
    assert (compared["n"], compared["baseline_n"]) == (LOG.vip.sum(), EARLIER.vip.sum())


@pytest.mark.parametrize("route", LIVE)
def test_an_alert_on_a_boolean_or_a_number_fires(route):
    rules = ["recall < 0.7 where vip=True", "recall < 0.7 where vip=true"]
    rules += ["recall < 0.7 where vip=FALSE", "recall < 0.9 where site=1.0"]
    alerts = LIVE[route](by=["vip", "site"], alerts=rules)["alerts"]
    assert [alert["rule"] for alert in alerts] == rules
    assert [alert["state"] for alert in alerts] == ["firing", "firing", "ok", "firing"]


@pytest.mark.parametrize("spelling", ["True", "true"])
@pytest.mark.parametrize("source", ["frame", "csv", "json", "saved", "state"])
def test_a_gate_on_a_boolean_finds_its_segment(source, spelling):
    rule = f"recall < 0.7 where vip={spelling}"
    if source == "saved":
        by_vip(LOG).save("stored")
    elif source == "state":
        through_monitor(by="vip", state="stored")
    if Path("stored").exists():
        report = reported("show", "stored", "--require", rule)
        assert reported("show", "stored", "--where", f"vip={spelling}")["n"] == LOG.vip.sum()
    else:
        log = {"frame": LOG, "csv": as_csv(), "json": as_json()}[source]
        report = se.replay_log(log, by="vip", require=rule).report().to_dict()
    assert [gate["value"] for gate in report["gates"]] == [pytest.approx(recall(LOG[LOG.vip]))]


def assert_where_finds_numbers(segmented):
    expected = recall(LOG[LOG.site == 1])
    for value in (1, 1.0, "1", np.int64(1)):
        assert segmented.where(site=value).recall() == pytest.approx(expected)
        both = segmented.where(site=value, vip=True)
        assert both.n == ((LOG.site == 1) & LOG.vip).sum()
    assert math.isnan(segmented.where(site="01").recall())


@pytest.mark.parametrize("source", ["frame", "floats", "csv", "float csv", "json", "saved"])
def test_where_finds_a_number_after_a_replay(source):
    floats = LOG.astype({"site": float})
    floats.to_csv("floats.csv", index=False)
    logs = {"floats": floats, "csv": as_csv(), "float csv": "floats.csv", "json": as_json()}
    result = se.replay_log(logs.get(source, LOG), by=["site", "vip"], save="log.seval")
    assert_where_finds_numbers(se.load("log.seval") if source == "saved" else result.evaluator)


def test_a_cluster_spells_segments_alike(address):  # noqa: F811
    rule = "recall < 0.7 where vip=true"
    result = se.replay_log(as_csv(), by=["site", "vip"], require=rule, scheduler=address)
    assert_where_finds_numbers(result.evaluator)
    assert not result.failures
    earlier = by_vip(EARLIER)
    options = {"by": "vip", "baseline": earlier, "reference": earlier, "scheduler": address}
    assert_meets_the_earlier_segments(se.replay_log(as_json(), **options).report().to_dict())


@pytest.mark.parametrize(
    "spellings",
    [
        [True, "true", "True", " TRUE"],
        [7, "7", 7.0, "7.00"],
        ["caf\u00e9", "cafe\u0301", "caf\u00e9 "],
        ["0e2f8c1a-77aa-4bde-9c3d-5b6a7f8e9d0c", "0E2F8C1A-77AA-4BDE-9C3D-5B6A7F8E9D0C"],
        [None, "", " "],
    ],
)
def test_spellings_of_one_value_are_one_segment_in_their_own_order(spellings):
    values = [*spellings, spellings[0]]
    scores = np.linspace(0.1, 0.9, len(values))
    batched = se.Segmented(se.BinaryEvaluator(window=se.Last(2)), by="x")
    singly, last_two = batched.empty_copy(), se.BinaryEvaluator()
    batched.update_many([1] * len(values), scores, segment=[{"x": value} for value in values])
    for value, score in zip(values, scores, strict=True):
        singly.update(1, score, segment={"x": value})
    last_two.update_many([1, 1], scores[-2:])
    for segmented in (batched, singly):
        ((segment, evaluator),) = segmented.items()
        assert segment == {"x": spellings[0]}
        assert evaluator.brier() == pytest.approx(last_two.brier())


def test_values_that_only_look_alike_stay_apart():
    values = ["007", "7", "1.1", "1.10", "DE", "de", "1e5", "100000", "true", "2"]
    text = "label,score,x\n" + "".join(f"1,0.9,{value}\n" for value in values)
    Path("log.csv").write_text(text)
    with pytest.raises(se.InputError, match="'007', '7' of 'x' may be spellings"):
        se.replay_log("log.csv", by="x")
    segments = se.replay_log("log.csv", by="x", trust="segments").evaluator
    assert sorted(segment["x"] for segment, _ in segments.items()) == sorted(values)


def test_where_takes_one_for_true_as_python_does():
    segmented = se.Segmented(se.BinaryEvaluator(), by=["vip", "site"])
    segmented.update_many(LOG.label, LOG.score, segment=LOG[["vip", "site"]])
    assert segmented.where(vip=1).n == LOG.vip.sum()


def test_true_is_one_in_a_log_as_in_a_program():
    Path("log.csv").write_text("label,score,vip\n1,0.9,true\n1,0.2,1\n1,0.9,0\n")
    result = se.replay_log("log.csv", by="vip", require="recall == 0.5 where vip=1")
    assert [(key["vip"], each.n) for key, each in result.evaluator.items()] == [
        ("0", 1),
        ("true", 2),
    ]
    assert not result.failures


def test_a_baseline_of_booleans_meets_a_log_of_ones_and_zeros():
    LOG.astype({"vip": int}).to_csv("log.csv")
    report = se.replay_log("log.csv", by="vip", baseline=by_vip(EARLIER)).report()
    expected = [recall(LOG[LOG.vip == vip]) - recall(EARLIER[EARLIER.vip == vip]) for vip in (0, 1)]
    assert [part.figure("recall_diff").value for part in report.segments] == pytest.approx(expected)


def sizes(report):
    return [[part["segment"]["x"], part["n"]] for part in report["segments"]]


def released_sizes(fixture):
    """As release 0.1.0 printed them, in today's order, where text that is a number comes first."""
    printed = json.loads((TWINS / "sizes.json").read_text())[fixture]
    order = [True, 7, "7", "7.0", " a", "a", "true"]
    return sorted(printed, key=lambda size: order.index(size[0]))


def test_a_file_that_kept_two_spellings_apart_opens_whole():
    expected = released_sizes("saved")
    loaded = se.load(TWINS / "last.seval")
    for twin in (loaded, loaded.copy(), pickle.loads(pickle.dumps(loaded))):
        assert sizes(twin.report().to_dict()) == expected


def test_a_state_that_kept_two_spellings_apart_carries_on(tmp_path):
    expected = released_sizes("state")
    shutil.copy(TWINS / "monitor.sqlite", tmp_path)
    assert sizes(reported("show", tmp_path)) == expected
    assert reported("show", tmp_path, "--where", "x=true")["n"] == 3
    with se.Monitor(se.BinaryEvaluator(), by="x", state=tmp_path) as monitor:
        for place in range(len(expected)):
            monitor.log_label(f"waiting {place}", 1)
    assert sizes(monitor.report().to_dict()) == [[value, n + 1] for value, n in expected]
