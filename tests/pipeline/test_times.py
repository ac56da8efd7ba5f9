"""One bad timestamp moves no clock, and a real gap still passes."""

import time

import numpy as np
import pandas as pd
import pytest

import streameval as se
from tests.monitor.pieces import Wall, watched_once
from tests.replay.helpers import DAY, HOUR, assert_scores, table
from tests.replay.test_cluster import agreed, dask_client  # noqa: F401 - a fixture

# ruff: noqa: F811

START, YEAR = 1_600_000_000, 365 * DAY
FUTURE = time.time() + 30 * YEAR


def steady_log(size=1200, days=90, start=START):
    rng = np.random.default_rng(size)
    times = start + np.arange(size) * (days * DAY // size)
    columns = {"time": times, "label": rng.integers(0, 2, size), "score": rng.random(size).round(3)}
    return pd.DataFrame({"id": range(size), "shop": rng.choice([*"ab"], size), **columns})


def replayed(log, **options):
    return se.replay_log(log, **options).report().to_dict()


def last_week(log, end):
    """A window of 7 days has 60 panes."""
    pane = 7 * DAY / 60
    return log[(log.time // pane > end // pane - 60) & (log.time <= end)]


@pytest.mark.parametrize("row", [0, 600, 1199])
@pytest.mark.parametrize("options", [{"window": "7d"}, {"every": "1w"}])
def test_a_row_from_the_future_is_a_bad_row_where_times_matter(row, options):
    log = steady_log()
    log.loc[row, "time"] = int(FUTURE)
    with pytest.raises(se.InputError, match=f"row {row + 1}: dated more than 300 s in the future"):
        se.replay_log(log, **options)
    with pytest.warns(UserWarning, match="skipped a bad row"):
        report = replayed(log, **options, on_error="skip")
    expected = replayed(log.drop(row), **options)
    assert report == expected | {"rows": expected["rows"] | {"read": 1200, "rejected": 1}}
    assert replayed(log, time="time")["n"] == 1200


def test_a_label_from_the_future_ends_no_wait():
    predictions = table("id time score", *((n, START + n * HOUR, 0.9) for n in range(10)))
    labels = table("id time label", (0, START + HOUR, 1), (1, FUTURE, 1))
    join = {"labels_from": labels, "id": "id", "wait": "7d", "missing": 0, "on_error": "skip"}
    with pytest.warns(UserWarning, match="in the future"):
        report = replayed(predictions, **join)
    assert (report["pending"]["n"], report["labels"]["rejected"]) == (10, 1)


@pytest.mark.parametrize("start", [int(FUTURE), int(time.time()) - 30 * DAY], ids=["in", "into"])
@pytest.mark.slow
def test_a_log_may_lie_in_the_future_or_run_on_into_it(start, tmp_path, dask_client, monkeypatch):
    monkeypatch.setattr("streameval.replay.cluster.driver.PART_BYTES", (3000, 3000))
    (log := steady_log(start=start)).to_csv(path := tmp_path / "log.csv", index=False)
    parts = [log[at : at + 100] for at in range(0, 1200, 100)]
    for report in (
        replayed(parts, window="7d"),
        agreed(dask_client.scheduler.address, path, window="7d").report().to_dict(),
    ):
        assert_scores(report, last_week(log, log.time.max()))


def test_a_file_from_the_future_is_refused_on_a_cluster_too(tmp_path, dask_client):
    steady_log(20).to_csv(tmp_path / "a.csv")
    steady_log(20, start=int(FUTURE)).to_csv(tmp_path / "b.csv")
    for scheduler in (None, dask_client.scheduler.address):
        with pytest.raises(se.InputError, match=r"b\.csv.* in the future"):
            se.replay_log(tmp_path, window="7d", scheduler=scheduler)


@pytest.mark.parametrize("window", ["7d", se.Decay("2d")])
@pytest.mark.slow
def test_a_stray_in_the_past_moves_no_window(window, tmp_path, dask_client, monkeypatch):
    monkeypatch.setattr("streameval.replay.cluster.driver.PART_BYTES", (3000, 3000))
    log = steady_log()
    log.loc[500, "time"] += YEAR
    log.to_csv(path := tmp_path / "log.csv", index=False)
    report = (
        agreed(dask_client.scheduler.address, path, window=window, by="shop").report().to_dict()
    )
    expected = replayed(log.drop(500), window=window, by="shop")
    assert report["metrics"] == pytest.approx(expected["metrics"])
    assert report["rows"]["used"] == 1200
    assert "1 of the predictions are dated far ahead of the rest" in report["notes"][-1]


def test_a_row_dated_1970_does_not_hide_a_stray():
    log = steady_log()
    log.loc[[100, 700], "time"] = 0
    log.loc[1100, "time"] += 60 * DAY
    assert_scores(replayed(log, window="7d", time_format="s"), last_week(log, log.time.iloc[-1]))


def backfill(state, log, flush_every):
    """Each label comes two days after its prediction was made, and the monitor is restarted."""
    events = [(row.made, "prediction", row) for row in log.itertuples()]
    events += [(row.made + 2 * DAY, "label", row) for row in log.itertuples()]
    events.sort(key=lambda event: event[0])
    for part in (events[:700], events[700:]):
        options = {"wait": "7d", "history": 30, "state": state}
        with se.Monitor(se.BinaryEvaluator(), clock=Wall(START + 2 * YEAR), **options) as monitor:
            for number, (moment, kind, row) in enumerate(part):
                if kind == "label":
                    monitor.log_label(row.id, row.label, time=moment)
                else:
                    monitor.log_prediction(row.id, row.score, time=row.time)
                if number % flush_every == 0 or row.time != row.made:
                    monitor.flush()
    return monitor.report().to_dict()


@pytest.mark.parametrize("ahead", [60 * DAY, YEAR])
def test_a_stray_in_a_backfill_ends_no_wait_and_drops_no_period(tmp_path, ahead):
    log = steady_log().assign(made=lambda log: log.time)
    log.loc[20, "time"] += ahead
    report = backfill(tmp_path, log, flush_every=100)
    assert (report["labels"]["matched"], report["labels"]["unmatched"]) == (1199, 1)
    assert_scores(report, log.drop(20))
    assert len(report["periods"]) == 30 + (ahead == YEAR)


def test_after_a_real_gap_windows_move_and_waits_end(tmp_path):
    log = steady_log(40, days=2).assign(label=lambda log: log.label.where(log.id % 2 == 0))
    log.loc[30:, "time"] += 60 * DAY
    options = {"id": "id", "wait": "7d", "missing": 0, "window": "7d", "by": "shop"}
    scores, labels = tmp_path / "scores.csv", tmp_path / "labels.csv"
    for end in range(29, 36):  # a run for each, so that the first after the gap are in doubt
        log[:end].drop(columns="label").to_csv(scores, index=False)
        log[:end].dropna()[["id", "label"]].astype(int).to_csv(labels, index=False)
        report = watched_once(scores, labels_from=str(labels), state=tmp_path / "state", **options)
        is_believed = end > 32
        shown = log[30:end] if is_believed else log[: min(end, 30)]
        pending = report["windows"]["7d"]["pending"]
        assert pending["n"] == len(shown)
        assert pending["confusion"]["tp"] == len(shown.query("label == 1 and score > 0.5"))
        assert sum(pending["confusion"].values()) == shown.label.count()
        assert report["n"] == 30 * is_believed


def test_the_first_live_events_after_a_pause_are_in_the_windows_at_once(tmp_path):
    wall, options = Wall(START), {"windows": ["1h"], "state": tmp_path}
    for run, label in enumerate([True, False, True]):  # the second and third correct a label
        with se.Monitor(se.BinaryEvaluator(), clock=wall, **options) as monitor:
            if not run:
                for number in range(50):
                    monitor.log_prediction(number, 0.2)
                monitor.flush()
                wall.seconds += 4 * DAY
                monitor.log_prediction("first", 0.9)
            monitor.log_label("first", label)
            report = monitor.report().to_dict()
        hour = report["windows"]["1h"]
        assert (hour["traffic"]["n"], hour["n"], hour["confusion"]["tp"]) == (1, 1, label)
        assert not any("far ahead" in note for note in report.get("notes", ()))


def test_a_time_without_a_zone_that_looks_like_the_future_is_explained(tmp_path):
    tokyo = pd.Timestamp.now("Asia/Tokyo").strftime("%Y-%m-%d %H:%M:%S")
    (log := tmp_path / "log.csv").write_text(f"time,label,score\n{tokyo},1,0.9\n")
    with pytest.raises(se.InputError, match="a time without a zone counts as UTC"):
        watched_once(log)
