"""Outcomes that come in bursts, on every route."""

import csv as text_csv
import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from scipy import stats

import streameval as se
from scripts.benchmark.bursts import RECALL, START, payments, report_of, sorted_by
from streameval.cli import main
from tests.replay.test_cluster import address, agreed, dask_client  # noqa: F401
from tests.service.servers import service

NEAR, ANYWHERE = 10, 1e6
LONG_AGO = START - 400 * 86_400


@pytest.fixture(scope="module")
def log():
    log = payments(0, 6000, 4)
    log["time"] = (log["time"] - START + LONG_AGO).round(3)
    return log | {"id": np.arange(6000), "shop": log["card"] % 3}


def effects(report):
    """Of the whole, and of every part."""
    parts = [*report.get("segments", ()), *report.get("periods", ())]
    return [report.get("design_effects"), *map(effects, parts)]


def log_into(logger, log, rows=slice(None), **keywords):
    ids, scores, times, cards = (log[name][rows] for name in ("id", "score", "time", "card"))
    logger.log_predictions(ids, scores, time=times, cluster=cards, **keywords)


@pytest.mark.slow
@pytest.mark.parametrize(("apart", "options"), [(NEAR, {}), (ANYWHERE, {"cluster": "card"})])
def test_intervals_hold_under_bursts(apart, options):
    reports = [report_of(payments(seed, 4000, 4, apart), **options) for seed in range(200)]
    assert (
        sum(low <= RECALL <= high for low, high in (r["intervals"]["recall"] for r in reports))
        >= 180
    )
    # Cards of geometric size with a mean of 4 have E[m^2] / E[m] = 7.
    assert 6 < np.median([report["design_effects"]["recall"] for report in reports]) < 9


def test_an_interval_is_that_of_fewer_samples(log):
    report = report_of(log)
    positives = log["label"].sum() / report["design_effects"]["recall"]
    test = stats.binomtest(round(report["metrics"]["recall"] * positives), round(positives))
    expected = tuple(test.proportion_ci(method="wilson"))
    assert report["intervals"]["recall"] == pytest.approx(expected, abs=2e-3)
    assert report["design_effects"].keys() == report["intervals"].keys()


@pytest.mark.parametrize(
    "world",
    [
        payments(1, 20_000),
        sorted_by(payments(1, 20_000), "label"),
        sorted_by(payments(1, 20_000), "score") | {"time": START + np.arange(20_000)},
        payments(1, 20_000, recall=lambda share: 0.95 - 0.45 * share),
        payments(1, 20_000, recall=lambda share: np.where(share < 0.6, 0.9, 0.4)),
    ],
)
def test_independent_outcomes_keep_their_intervals(world):
    (plain := se.BinaryEvaluator()).update_many(world["label"], world["score"])
    report = report_of(world)
    assert "design_effect" not in report
    assert report["intervals"] == plain.report().to_dict()["intervals"]


def test_small_parts_take_the_effect_of_their_whole_and_large_ones_their_own():
    bursty, calm = payments(2, 8000, 4), payments(3, 8000)
    both = {name: np.append(bursty[name], calm[name]) for name in calm}
    report = report_of(both | {"kind": np.repeat(["bursty", "calm"], 8000)}, by="kind", every="6h")
    own, other = (part.get("design_effects", {}).get("recall", 1) for part in report["segments"])
    assert own > 4
    assert other < 2
    assert report["periods"][3]["segments"][0]["design_effects"]["recall"] == own


def test_every_way_to_replay_agrees(log, tmp_path):
    options = {"cluster": "card", "by": "shop", "every": "1d"}
    expected, table = effects(report_of(log, **options)), pa.table(log)
    assert expected[0]["recall"] > 4
    assert effects(report_of(sorted_by(log, "score"), **options)) == expected
    csv.write_csv(table, tmp_path / "all.csv")
    assert effects(se.replay_log(tmp_path / "all.csv", **options).report().to_dict()) == expected
    parquet.write_table(table.drop_columns("label"), tmp_path / "made.parquet")
    joined = se.replay_log(
        tmp_path / "made.parquet", labels_from=table.select(["id", "label"]), id="id", **options
    )
    assert effects(joined.report().to_dict()) == expected


@pytest.mark.parametrize("odd", ["soon", "12.5", "01/02/2025", "2026031412", ""])
def test_a_time_that_nobody_asked_for_refuses_nothing(log, odd):
    texts = log["time"].astype(str).astype(object)
    texts[5000] = odd
    assert report_of(log | {"time": texts})["design_effect"] > 4
    texts[:] = odd
    for table in (log | {"time": texts}, log | {"date": log["time"]}):
        report = report_of(table)
        assert (report["n"], report.get("design_effect")) == (6000, None)


def test_late_and_corrected_labels_agree_with_a_replay_across_a_restart(log, tmp_path):
    options = {
        "state": tmp_path,
        "by": "shop",
        "every": "1d",
        "windows": ["3000d"],
        "history": 5000,
    }
    late = np.random.default_rng(0).permutation(6000)
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        log_into(monitor, log, segment={"shop": log["shop"]})
        monitor.log_labels(late[:300], ~log["label"][late[:300]])
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        for rows in np.split(late, [5, 12, 700]):
            monitor.log_labels(rows, log["label"][rows])
            monitor.flush()
        report = monitor.report().to_dict()
    expected = report_of(log, cluster="card", by="shop", every="1d")
    assert effects(report) == effects(expected)
    assert report["windows"]["3000d"]["design_effects"] == expected["design_effects"]


def test_a_call_refuses_a_cluster_that_is_no_name():
    with se.Monitor(se.BinaryEvaluator()) as monitor, pytest.raises(se.InputError, match="cluster"):
        monitor.log_prediction(1, 0.5, cluster=["a", "b"])


@pytest.mark.parametrize("odd", ["", "soon", "2026-02-30T00:00:00Z", "2026-01-01 00:00:00"])
def test_an_odd_time_deep_in_a_csv_file_costs_no_row_and_hides_no_burst(log, tmp_path, odd):
    times = [f"{moment}Z" for moment in (log["time"] * 1000).astype("datetime64[ms]")]
    times[-3] = odd
    table = pa.table({"time": times, "label": log["label"], "score": log["score"]})
    csv.write_csv(table, path := tmp_path / "log.csv", csv.WriteOptions(quoting_style="none"))
    report = se.replay_log(path).report().to_dict()
    assert report["n"] == 6000
    assert report["design_effects"] == se.replay_log(table).report().to_dict()["design_effects"]


def test_the_evaluator_and_its_file_have_the_intervals_of_the_report(log, tmp_path, capsys):
    path = tmp_path / "run.seval"
    result = se.replay_log(pa.table(log), by="shop", cluster="card", save=path)
    expected = result.report().to_dict()
    assert expected["design_effect"] > 4
    assert main(["show", str(path), "--format=json"]) == 0
    kept = [result.evaluator, se.load(path), pickle.loads(pickle.dumps(result.evaluator.copy()))]
    shown = json.loads(capsys.readouterr().out)
    for report in (shown, *(each.report().to_dict() for each in kept)):
        assert effects(report) == effects(expected)
        assert report["intervals"] == expected["intervals"]
    for segmented in kept:
        parts = [segmented.overall, *(part for _, part in segmented.items())]
        for part, report in zip(parts, [expected, *expected["segments"]], strict=True):
            for key, interval in report["intervals"].items():
                assert list(part.interval(key)) == pytest.approx(interval)


def test_an_evaluators_design_effect_holds_at_any_level_until_a_reset(log):
    result = se.replay_log(pa.table(log))
    evaluator, effect = result.evaluator, result.report().to_dict()["design_effects"]["recall"]
    recall, size, z = evaluator.recall(), log["label"].sum() / effect, stats.norm.ppf(0.9)
    wilson = np.roots([1 + z * z / size, -2 * recall - z * z / size, recall * recall])
    assert evaluator.interval("recall", 0.8) == pytest.approx(sorted(wilson))

    (plain := se.BinaryEvaluator()).update_many(log["label"], log["score"])
    assert plain.merge(evaluator).report().to_dict()["design_effects"]["recall"] == effect
    wide, narrow = (se.compare(each, plain).diff("recall").interval for each in (evaluator, plain))
    assert np.ptp(wide) > 2 * np.ptp(narrow)
    untimed = pa.table({name: log[name] for name in ("label", "score")})
    compared = se.replay_log(untimed, baseline=evaluator).report().to_dict()
    assert compared["design_effects"]["recall_diff"] == effect

    evaluator.reset()
    evaluator.update_many(log["label"], log["score"])
    assert evaluator.interval("recall") == plain.interval("recall")


def test_a_gate_on_a_difference_needs_more_under_bursts():
    for seed in range(20):  # the first equal challenger that looks better by rows
        log = payments(seed, 4000, 4)
        (plain := se.Comparison()).update_many(log["label"], log["score"], log["other"])
        if plain.diff("recall").verdict == "better":
            break
    assert plain.diff("recall").verdict == "better"
    result = se.replay_log(pa.table(log), challenger="other", require="recall_diff > 0")
    assert result.failures
    assert result.report().to_dict()["design_effects"]["recall_diff"] > 4


def test_a_challengers_own_bursts_widen_the_comparison():
    log, cards = payments(4, 8000), np.arange(8000) // 40
    swayed = np.random.default_rng(0).choice([0.01, 0.99, np.nan], 200, p=[0.2, 0.2, 0.6])[cards]
    log |= {"card": cards, "other": np.where(np.isnan(swayed), log["score"], swayed)}
    applied = report_of(log, challenger="other", cluster="card")["design_effects"]
    assert "recall" not in applied
    assert applied["recall_diff"] > 4


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_several_classes_go_by_their_errors(log, task):
    flags = log["score"] > 0.5
    table = {"time": log["time"], "a": log["label"], "b": ~log["label"], "p": flags, "q": ~flags}
    options = {"label": ["a", "b"], "prediction": ["p", "q"]}
    if task == "multiclass":
        table |= {name: np.where(table[name], "cat", "dog") for name in "ap"}
        options = {"label": "a", "prediction": "p"}
    report = report_of(table, task=task, **options)
    effect = report_of(log)["design_effects"]["accuracy"]
    assert report["design_effects"] == {
        k: effect for k, (low, _) in report["intervals"].items() if low is not None
    }
    low, high = next(iter(report["classes"].values()))["intervals"]["accuracy"]
    assert [low, high] == pytest.approx(report["intervals"]["accuracy"])
    evaluator = se.replay_log(pa.table(table), task=task, **options).evaluator
    for each in (evaluator, evaluator[next(iter(evaluator))]):
        assert each.interval("accuracy") == pytest.approx((low, high))
        assert each.report().intervals["accuracy"] == pytest.approx((low, high))


@pytest.mark.slow
def test_a_cluster_of_workers_agrees(log, address):  # noqa: F811
    csv.write_csv(pa.table(log).select(["time", "card", "label", "score"])[:1500], "log.csv")
    assert agreed(address, "log.csv", cluster="card").report().to_dict()["design_effect"] > 4


def test_a_client_and_a_request_name_clusters_as_a_log_does():
    log = payments(5, 2000, 4, ANYWHERE) | {"id": np.arange(2000)}
    log["time"] = (log["time"] - START + LONG_AGO).round()
    table = pa.table({name: log[name] for name in ("id", "time", "score", "label")})
    rows = table.append_column("cluster", [log["card"]])[1000:].to_pylist()
    with service() as caller:
        with se.Client(caller.url) as client:
            log_into(client, log, slice(1000))
            client.log_labels(log["id"][:1000], log["label"][:1000])
        assert caller.post("predictions", rows)[1]["accepted"] == 1000
        report = caller.report()
        scraped = caller.request("GET", "metrics")[2].splitlines()
    assert report["design_effects"] == report_of(log, cluster="card")["design_effects"]
    (series,) = (line for line in scraped if line.startswith("streameval_design_effect"))
    assert float(series.split()[-1]) == report["design_effect"] > 4


def test_states_are_shown_and_merged_in_every_format(log, tmp_path, monkeypatch, capsys):
    def printed(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    for name, rows in (("a", slice(0, None, 2)), ("b", slice(1, None, 2))):
        csv.write_csv(pa.table(log).take(log["id"][rows]), f"{name}.csv")
        printed("watch", f"{name}.csv", "--cluster", "card", "--state", name, "--once")
    expected = report_of(log, cluster="card")
    merged = json.loads(printed("merge", "a", "b", "--format", "json"))
    assert merged["design_effects"] == expected["design_effects"]
    assert "Design effect: up to" in printed("show", "a")
    row = next(text_csv.DictReader(printed("show", "a", "--format", "csv").splitlines()))
    assert float(row["design_effect"]) > 2


def test_a_window_from_before_there_were_clusters_takes_a_correction(log):
    with se.Monitor(se.BinaryEvaluator(), windows=["3000d"]) as monitor:
        monitor.log_prediction("early", 0.9, time=LONG_AGO - 200 * 86_400)
        monitor.log_label("early", True)
        monitor.flush()
        log_into(monitor, log)
        monitor.log_labels(log["id"], log["label"])
        monitor.flush()
        monitor.log_label("early", False)
        window = monitor.report().to_dict()["windows"]["3000d"]
    assert window["confusion"]["fp"] == 1 + sum(~log["label"] & (log["score"] > 0.5))
    assert window["design_effect"] > 4
