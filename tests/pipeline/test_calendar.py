"""Periods and times in a zone, against pandas."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.pipeline.periods import parse_time, periods_of
from tests.monitor.pieces import Wall, watched_once

ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe"]


def random_times(first="2019-11-01", days=900, size=3000):
    seconds = np.random.default_rng(0).integers(0, days * 86_400, size)
    return pd.Timestamp(first, tz="UTC").as_unit("us") + pd.to_timedelta(seconds, "s")


@pytest.mark.parametrize("zone", [*ZONES, "America/Sao_Paulo"])
@pytest.mark.parametrize(
    ("every", "unit"), [("1d", "D"), ("1w", "W"), ("1mo", "M"), ("3mo", "Q"), ("1y", "Y")]
)
def test_periods_are_those_of_pandas(zone, every, unit):
    times = random_times("2016-11-01")  # Sao Paulo then had days without a midnight
    log = pd.DataFrame({"time": times, "label": 1, "score": 0.9})
    periods = se.replay_log(log.iloc[:400], every=every, tz=zone).report().periods
    local = times[:400].tz_convert(zone).tz_localize(None).to_period(unit)
    expected = local.value_counts().sort_index()
    starts = expected.index.start_time.tz_localize(zone, nonexistent="shift_forward")
    assert [period.n for period in periods] == expected.tolist()
    assert [datetime.fromisoformat(p.period.start).isoformat() for p in periods] == [
        start.isoformat() for start in starts
    ]


@pytest.mark.parametrize("zone", [*ZONES, "Pacific/Apia", "+05:45"])
@pytest.mark.parametrize("every", ["15m", "1h", "90m", "6h", "1d", "2mo"])
def test_each_time_lies_in_its_period_and_the_name_reads_back(zone, every):
    periods = periods_of(every, zone)
    times = random_times("2011-09-20", 200, 500).as_unit("us").asi8
    indexes = periods.index(times).tolist()
    assert indexes == [periods.index(time) for time in times.tolist()]
    for index, time in zip(indexes, times, strict=True):
        assert periods.start(index) <= time < periods.start(index + 1)
    assert periods_of(periods.name) == periods


def test_days_have_23_and_25_hours_and_an_hour_shown_twice_is_two():
    days, hours = periods_of("1d", "Europe/Berlin"), periods_of("1h", "Europe/Berlin")
    for day, length in (("2026-03-29", 23), ("2026-10-25", 25)):
        index = days.index(start := parse_time(day, "Europe/Berlin"))
        assert days.start(index) == start
        assert hours.index(days.start(index + 1)) - hours.index(start) == length
    assert [hours.describe(hours.index(start) + hour).start[11:] for hour in (2, 3)] == [
        "02:00:00+02:00",
        "02:00:00+01:00",
    ]


@pytest.mark.parametrize(
    ("cell", "time_format", "utc"),
    [
        ("2026-07-14 12:00", None, "10:00"),
        ("2026-07-14T12:00:00.000000001", None, "10:00"),
        ("14.07.2026 12:00", None, "10:00"),
        ("Jul 14, 2026 12:00 PM", None, "10:00"),
        ("2026-07-15", None, "22:00"),
        ("15.07.2026", None, "22:00"),
        ("2026-07-14T12:00:00Z", None, "12:00"),
        ("2026-07-14 12:00:00+00", None, "12:00"),
        ("20260714T120000Z", None, "12:00"),
        ("14/07/2026 12:00 -0100", None, "13:00"),
        ("Tue, 14 Jul 2026 12:00:00 GMT", None, "12:00"),
        (1784030400, None, "12:00"),
        (1784030400000, "ms", "12:00"),
        (202607141200, "%Y%m%d%H%M", "10:00"),
        ("202607141200+0000", "%Y%m%d%H%M%z", "12:00"),
        (46217.5, "days", "10:00"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_the_zone_dates_just_the_times_without_one(tmp_path, cell, time_format, utc, suffix):
    row = {"time": cell, "label": 0, "score": 0.9}
    text = json.dumps(row) if suffix == "jsonl" else f'time,label,score\n"{cell}",0,0.9'
    (path := tmp_path / f"log.{suffix}").write_text(f"{text}\n")
    options = {"tz": "Europe/Berlin", "time_format": time_format, "every": "1h"}
    start = se.replay_log(path, **options).report().periods[0].period.start
    assert pd.Timestamp(start) == pd.Timestamp(f"2026-07-14T{utc}Z")


@pytest.mark.parametrize("zone", ZONES[1:4])
def test_timestamps_without_a_zone_are_dated_as_by_pandas(zone):
    local = pd.date_range("2025-03-01", "2025-11-10", freq="47min")
    dated = local.tz_localize(zone, ambiguous=[True] * len(local), nonexistent=pd.Timedelta("1h"))
    for times in (local, dated):
        log = pd.DataFrame({"time": times, "label": 1, "score": 0.9})
        periods = se.replay_log(log, every="1w", tz=zone, to="2025-11-02T06:00Z").report().periods
        assert sum(p.n for p in periods) == (dated < pd.Timestamp("2025-11-02T06:00Z")).sum()
        assert periods[1].period.start[:19] == "2025-03-03T00:00:00"


def test_a_monitor_keeps_calendar_periods_across_a_change_of_zone(tmp_path):
    wall = Wall(pd.Timestamp("2026-05-01").timestamp())
    options = {"every": "1mo", "state": tmp_path}
    with se.Monitor(se.BinaryEvaluator(), clock=wall, tz="Europe/Berlin", **options) as monitor:
        monitor.log_prediction("a", 0.9, time=datetime(2026, 2, 28, 23, 30))
    with se.Monitor(se.BinaryEvaluator(), clock=wall, tz="Asia/Tokyo", **options) as monitor:
        monitor.log_prediction("b", 0.9, time=datetime(2026, 4, 1))
        monitor.log_label("a", True)
        report = monitor.report().to_dict()
    assert [(p["start"], p["n"]) for p in report["periods"]] == [
        ("2026-02-01T00:00:00+01:00", 1),
        ("2026-04-01T00:00:00+09:00", 0),
    ]
    assert [change["setting"] for change in report["changes"]] == ["tz"]


def test_watch_has_the_periods_of_replay(tmp_path):
    times = random_times(days=200, size=300).sort_values().tz_localize(None)
    log = pd.DataFrame({"time": times, "label": 1, "score": 0.9})
    log.to_csv(path := tmp_path / "log.csv", index=False)
    options = {"every": "1mo", "tz": "America/New_York"}
    replayed = se.replay_log(path, **options).report().to_dict()
    assert watched_once(path, **options)["periods"] == replayed["periods"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tz": "Mars/Olympus"}, "tz= is a zone such as"),
        ({"tz": "../passwd"}, "tz= is a zone such as"),
        ({"every": "0mo"}, "from 1mo to 100y"),
        ({"from_": "01/02/2026"}, "from_= reads like"),
        ({"from_": "2026-03", "to": "2026-02"}, "must be before"),
    ],
)
def test_bad_zones_and_times_are_refused(options, message):
    with pytest.raises(se.InputError, match=message):
        se.replay_log(pd.DataFrame({"label": [1], "score": [0.9]}), **options)
