"""A monitor's latest days are in finer pieces, which the dashboard charts and a report pools."""

import json
import time
from datetime import datetime

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.cli import main
from streameval.pipeline.board.recent import Splitter
from streameval.server.dashboard import dashboard_data
from streameval.server.queries import PageQuery
from tests.monitor.pieces import recorder_of

HOUR, DAY = 3600, 86_400
MIDNIGHT = (time.time() // DAY - 10) * DAY


@pytest.fixture
def clock(monkeypatch):
    """The time by which periods are recent. It is ten days ago, so that it can move on."""
    now = [MIDNIGHT]
    monkeypatch.setattr(Splitter, "wall", staticmethod(lambda: now[0]))
    return now


def live(monitor, clock, start, hours, size=24, segments=2):
    """Log `size` predictions an hour as they happen, and return their times, truths and flags."""
    rng, logged = np.random.default_rng(int(start)), []
    for hour in range(hours):
        times = start + HOUR * (hour + (np.arange(size) + 0.5) / size)
        clock[0] = times[-1]
        for row, (moment, (truth, flag)) in enumerate(
            zip(times, rng.random((size, 2)) < 0.6, strict=True)
        ):
            segment = {"shop": row % segments}
            monitor.log_prediction(str(moment), 0.1 + 0.8 * flag, time=moment, segment=segment)
            monitor.log_label(str(moment), bool(truth), time=moment)
            logged.append((moment, truth, flag))
        scopes(monitor)
    return np.array(logged)


def scopes(monitor):
    with recorder_of(monitor).view() as view:
        return dict(view.board.periods)


def charts(monitor, **query):
    sections = dashboard_data(recorder_of(monitor), PageQuery(**query))["sections"]
    return next(section for section in sections if section["id"] == "periods")


def assert_periods(spans, recalls, logged):
    assert len(spans) == len(recalls)
    for (start, end), recall in zip(spans, recalls, strict=True):
        first, last = (datetime.fromisoformat(each).timestamp() for each in (start, end))
        _, truths, flags = logged[(first <= logged[:, 0]) & (logged[:, 0] < last)].T
        assert recall == pytest.approx(sk.recall_score(truths, flags))


def assert_days(monitor, logged, count):
    days = monitor.report().periods
    assert (len(days), sum(day.n for day in days)) == (count, len(logged))
    assert all(sum(part.n for part in day.segments) == day.n for day in days)
    spans = [(day.period.start, day.period.end) for day in days]
    assert_periods(spans, [day.metrics["recall"] for day in days], logged)


def assert_charted(section, logged, count):
    (line,) = next(panel for panel in section["panels"] if panel["key"] == "recall")["series"]
    assert len(section["spans"]) == count
    assert_periods(section["spans"], line["values"][:count], logged)


@pytest.mark.parametrize(("zone", "offset"), [(None, 0), ("Asia/Kolkata", 19_800)])
def test_the_chart_goes_from_minutes_to_hours_to_days_and_the_report_has_days(clock, zone, offset):
    with se.Monitor(se.BinaryEvaluator(), by="shop", tz=zone) as monitor:
        start = MIDNIGHT - offset
        logged = live(monitor, clock, start, 1, size=240)
        assert_charted(charts(monitor), logged, 12)
        logged = np.vstack([logged, live(monitor, clock, start + HOUR, 9)])
        assert_charted(charts(monitor), logged, 10)
        assert_days(monitor, logged, 1)
        logged = np.vstack([logged, live(monitor, clock, start + 10 * HOUR, 50)])
        assert_charted(section := charts(monitor), logged, 3)
        assert_days(monitor, logged, 3)
        assert len(scopes(monitor)) == 1 + 34 + 24
        (_, by_hour), (_, by_minutes) = section["finer"]
        assert_charted(charts(monitor, start=by_hour), logged, 36)
        assert len(charts(monitor, start=by_minutes)["spans"]) == 24


def test_pieces_survive_a_restart_take_corrections_once_folded_and_merge(clock, tmp_path, capsys):
    options = {"by": "shop", "state": tmp_path / "state"}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        logged = live(monitor, clock, MIDNIGHT, 5)
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        assert_charted(charts(monitor), logged, 5)
        logged = np.vstack([logged, live(monitor, clock, MIDNIGHT + 2 * DAY, 4)])
        for row in (0, 1, 130, -1):
            logged[row, 1] = 1 - logged[row, 1]
            monitor.log_label(str(logged[row, 0]), bool(logged[row, 1]), time=clock[0])
        assert_days(monitor, logged, 2)
    with se.Monitor(se.BinaryEvaluator(), by="shop", state=tmp_path / "other") as monitor:
        live(monitor, clock, MIDNIGHT + 2 * DAY + 2.1 * HOUR, 3, size=10)
    assert main(["merge", str(tmp_path / "state"), str(tmp_path / "other"), "--format=json"]) == 0
    assert [day["n"] for day in json.loads(capsys.readouterr().out)["periods"]] == [120, 96 + 30]


def test_a_day_that_was_begun_whole_stays_whole(clock):
    """So it is in the state of an earlier release."""
    with se.Monitor(se.BinaryEvaluator(), by="shop") as monitor:
        logged = live(monitor, [0], MIDNIGHT + 3 * DAY, 2)
        logged = np.vstack([logged, live(monitor, clock, MIDNIGHT + 3 * DAY + 2 * HOUR, 2)])
        assert len(scopes(monitor)) == 1
        logged = np.vstack([logged, live(monitor, clock, MIDNIGHT + 4 * DAY, 4)])
        assert len(scopes(monitor)) == 1 + 2 + 24
        assert_days(monitor, logged, 2)


def test_many_segments_are_kept_by_the_hour_and_a_short_history_counts_days(clock):
    with se.Monitor(se.BinaryEvaluator(), by="shop", history=1) as monitor:
        live(monitor, clock, MIDNIGHT + 22 * HOUR, 2, size=150, segments=150)
        assert len(scopes(monitor)) == 2
        logged = live(monitor, clock, MIDNIGHT + DAY, 3, size=150, segments=150)
        assert len(scopes(monitor)) == 3
        assert_days(monitor, logged, 1)


def test_other_periods_take_over_from_pieces(clock, tmp_path):
    with se.Monitor(se.BinaryEvaluator(), by="shop", state=tmp_path) as monitor:
        live(monitor, clock, MIDNIGHT, 3)
        monitor.log_prediction("late", 0.9, time=clock[0], segment={"shop": 0})
    with se.Monitor(se.BinaryEvaluator(), by="shop", state=tmp_path, every="1h") as monitor:
        live(monitor, clock, MIDNIGHT + DAY, 2)
        monitor.log_label("late", True, time=clock[0])
        assert [period.n for period in monitor.report().periods] == [73, 24, 24]


def test_a_report_follows_a_change_in_any_piece_that_an_earlier_one_pooled(clock):
    with se.Monitor(se.BinaryEvaluator(), by="shop", every="1d") as monitor:
        logged = np.empty((0, 3))
        for hour in range(4):
            logged = np.concatenate([logged, live(monitor, clock, MIDNIGHT + hour * HOUR, 1)])
            assert_days(monitor, logged, 1)
        for row in (-1, 0, 50, -2):
            logged[row, 1] = not logged[row, 1]
            monitor.log_label(str(logged[row, 0]), bool(logged[row, 1]), time=clock[0] + 1)
            assert_days(monitor, logged, 1)
        monitor.forget(str(logged[30, 0]))
        assert_days(monitor, np.delete(logged, 30, 0), 1)
