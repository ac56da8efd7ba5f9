"""Every route gives the same pending predictions, delays and estimates."""

from functools import partial

import numpy as np
import pyarrow.csv
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from scripts.benchmark import late_worlds as worlds
from scripts.benchmark.late_labels import replayed
from scripts.benchmark.late_worlds import DAY, START
from tests.monitor.pieces import Wall, watched_once
from tests.monitor.traffic import assert_same, reported

DAYS = 100
WORLDS = {
    "chargebacks": (worlds.payments, worlds.charged_back, True),
    "negatives late": (worlds.payments, worlds.negatives_late, False),
    "classes": (worlds.posts, worlds.charged_back, True),
}
KEYS = ("n", "confusion", "metrics", "pending", "delays", "estimated", "estimated_intervals")

pytestmark = pytest.mark.filterwarnings("ignore:the labels of some outcomes")


def made(name):
    cases, delay, assumes = WORLDS[name]
    drawn = partial(cases, per_day=100)(rng := np.random.default_rng(3), DAYS)
    return worlds.world(rng, drawn, delay, assumes=assumes, shop=np.arange(len(drawn.day)) % 2)


def written(world, folder, until=DAYS, shop=None):
    """Write the logs as they were on some day, and return the options that watch them."""
    folder.mkdir(exist_ok=True)
    for name, log in (("scores", world.predictions), ("labels", world.labels)):
        rows = log["time"].to_numpy() < START + until * DAY
        if shop is not None:
            rows &= log["id"].to_numpy() % 2 == shop
        pyarrow.csv.write_csv(log.filter(rows), folder / f"{name}.csv")
    options = {"labels_from": str(folder / "labels.csv"), "state": folder / "state"}
    return {"source": folder / "scores.csv", **world.options, **options, "by": "shop"}


def late_figures(report):
    parts = [report, *report.get("segments", ()), *report.get("periods", ())]
    return [{key: part[key] for key in KEYS if key in part} for part in parts]


def assert_alike(actual, expected):
    """Sketches may pool scores in another order, so only count metrics are exact."""
    actual, expected = late_figures(actual), late_figures(expected)
    assert [part.keys() for part in actual] == [part.keys() for part in expected]
    for part in expected:
        part["metrics"] = {k: v for k, v in part["metrics"].items() if k.startswith(("f1", "rec"))}
    assert_same(actual, expected)


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.slow
def test_a_watch_that_is_restarted_equals_a_replay(tmp_path, name):
    world = made(name)
    for day in (30, 80, DAYS):
        options = written(world, tmp_path, day)
        report = watched_once(**options, every="30d", window="30d", batch_size=3000)
    assert "estimated" in report
    assert_alike(report, expected := replayed(world, by="shop", every="30d").to_dict())
    assert_alike(reported("show", tmp_path / "state"), expected)
    window = replayed(world, by="shop", window="30d").to_dict()
    assert_same(report["windows"]["30d"]["estimated"], window["estimated"])


@pytest.mark.parametrize("name", ["chargebacks", pytest.param("classes", marks=pytest.mark.slow)])
def test_states_merge_and_narrow(tmp_path, name):
    world = made(name)
    for shop in (0, 1):
        watched_once(**written(world, tmp_path / str(shop), shop=shop))
    states = [tmp_path / shop / "state" for shop in "01"]
    merged, whole = reported("merge", *states), replayed(world).to_dict()
    key = "recall" if name == "chargebacks" else "recall_macro"
    assert merged["pending"]["n"] == sum(reported("show", each)["pending"]["n"] for each in states)
    assert merged["estimated"][key] == pytest.approx(whole["estimated"][key], abs=1e-3)
    assert_same(merged["delays"], whole["delays"])
    narrowed, own = reported("merge", *states, "--where", "shop=1"), reported("show", states[1])
    assert narrowed["rows"]["pending"] == own["pending"]["n"]
    segment = next(part for part in merged["segments"] if str(part["segment"]["shop"]) == "1")
    assert narrowed["estimated"][key] == pytest.approx(segment["estimated"][key])


def test_a_state_narrowed_to_a_new_segment_goes_by_the_delays_of_the_whole(tmp_path):
    world = made("chargebacks")
    is_new = world.cases.day > world.cases.day[-1] - 30
    predictions = world.predictions.drop("shop").append_column("shop", [is_new.astype(int)])
    report = watched_once(**written(world._replace(predictions=predictions), tmp_path))
    narrowed = reported("show", tmp_path / "state", "--where", "shop=1")
    segment = next(part for part in report["segments"] if str(part["segment"]["shop"]) == "1")
    assert narrowed["estimated"]["recall"] == pytest.approx(segment["estimated"]["recall"])


@pytest.mark.slow
def test_dask_equals_one_process(tmp_path):
    world = made("classes")
    options = written(world, tmp_path)
    source, _ = options.pop("source"), options.pop("state")
    alone, apart = (se.replay_log(source, **options, workers=n).report() for n in (None, 2))
    assert_alike(apart.to_dict(), alone.to_dict())


def test_missing_may_be_given_to_a_state_that_had_none(tmp_path):
    world = made("chargebacks")
    options = written(world, tmp_path, 50)
    watched_once(**options | {"missing": None})
    report = watched_once(**written(world, tmp_path))
    expected = replayed(world).to_dict()
    assert (report["confusion"], report["pending"]) == (expected["confusion"], expected["pending"])
    assert report["estimated"] == pytest.approx(expected["estimated"])


def test_a_monitor_counts_at_the_end_of_the_wait_and_tells_prometheus():
    wall, registry = Wall(START), CollectorRegistry()

    def series(name, **labels):
        return registry.get_sample_value(f"streameval_{name}", labels)

    with se.Monitor(se.BinaryEvaluator(), clock=wall, wait="10d", missing=0) as monitor:
        registry.register(monitor.collector())
        for day in range(21):
            wall.seconds = START + day * DAY
            for row in range(10):  # eight are caught and reviewed, and two are reported later
                monitor.log_prediction(f"{day}-{row}", 0.9 if row < 8 else 0.1)
                if row < 8:
                    monitor.log_label(f"{day}-{row}", 1)
                elif day >= 4:
                    monitor.log_label(f"{day - 4}-{row}", 1)
            monitor.flush()
        recall = {"window": "all", "metric": "recall"}
        assert (series("metric", **recall), series("labelled", window="all")) == (0.8, 100)
        assert (series("pending", window="all"), series("final", window="all")) == (110, 0)
        assert series("pending_confusion", window="all", cell="fn") == 14
        low, high = (series("estimate_interval", **recall, side=side) for side in ("low", "high"))
        assert low <= 0.8 <= high < 0.83
        assert series("estimated_from", window="all", source="labels") == 1
        assert series("delay_seconds", outcome="fn", share="0.5") == pytest.approx(4 * DAY, rel=0.1)
        wall.seconds += 11 * DAY
        monitor.flush()
        assert (series("pending", window="all"), series("final", window="all")) == (0, 1)
        assert series("estimate", **recall) is None


def test_waits_that_ended_before_a_label_was_assumed_withhold_their_parts(tmp_path):
    wall = Wall(START)
    options = {"clock": wall, "wait": "1d", "state": tmp_path}
    for day, missing in ((0, {}), (5, {"missing": 0})):
        wall.seconds = START + day * DAY
        with se.Monitor(se.BinaryEvaluator(), **options, **missing) as monitor:
            monitor.log_predictions(range(100 * day, 100 * day + 40), [0.9] * 40)
            monitor.log_labels(range(100 * day, 100 * day + 10), [1] * 10)
            monitor.flush()
            wall.seconds += 3 * DAY
            report = monitor.report().to_dict()
    assert "unassumed" in report["cautions"]
    precisions = [part["metrics"]["precision"] for part in (report, *report["periods"])]
    assert precisions == [None, None, 10 / 40]
