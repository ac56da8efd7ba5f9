"""A clock that is wrong for a while does no lasting harm."""

import time
from contextlib import ExitStack

import pytest

import streameval as se
from streameval.monitor.clock import SteadyClock
from tests.monitor.pieces import Wall
from tests.monitor.traffic import START

SECOND, HOUR, YEAR = 10**6, 3600, 365 * 86_400
OPTIONS = {"windows": "1h", "wait": "1d", "missing": 0}


@pytest.mark.parametrize("leap", [YEAR, -YEAR, HOUR])
def test_a_leap_counts_once_it_has_lasted_a_minute(leap):
    uptime, offset = Wall(SECOND), Wall(START * SECOND)
    clock, errors = SteadyClock(lambda: offset() + uptime(), uptime), []
    for wrong_by, passed in [(leap, 1), (leap, 3), (0, 100), (leap, 1), (leap, 59), (leap, 1)]:
        offset.seconds = (START + wrong_by) * SECOND
        uptime.seconds += passed * SECOND
        errors.append((clock() - uptime()) // SECOND - START)
    assert errors == [0, 0, 0, 0, 0, leap]


def test_a_brief_leap_of_the_system_clock_ends_no_wait(tmp_path, monkeypatch):
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path, **OPTIONS) as monitor:
        monitor.log_prediction("before", 0.9)
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda now=time.time_ns: now() + YEAR * 10**9)
            monitor.log_prediction("during", 0.9)
            monitor.report()
        monitor.log_labels(["before", "during"], [1, 1])
        report = monitor.report().to_dict()
    assert report["labels"]["matched"] == 2


@pytest.mark.parametrize("restarts", [False, True])
def test_a_monitor_comes_back_with_a_clock_that_was_ahead(tmp_path, restarts):
    wall = Wall(START)
    with ExitStack() as stack:

        def start():
            options = OPTIONS | {"state": tmp_path, "clock": wall, "missing": None}
            return stack.enter_context(se.Monitor(se.BinaryEvaluator(), **options))

        monitor = start()
        monitor.log_prediction("first", 0.9)
        monitor.flush()
        wall.seconds += YEAR
        monitor.log_predictions(range(30), [0.9] * 30)
        monitor.report()
        if restarts:
            monitor.close()
        wall.seconds = START + 3
        monitor = start() if restarts else monitor
        monitor.log_prediction("later", 0.9)
        monitor.flush()
        wall.seconds += 600
        monitor.flush()
        monitor.log_label("later", True)
        report = monitor.report().to_dict()
        monitor.close()
        assert start().report().to_dict() == report
    assert report["n"] == report["windows"]["1h"]["n"] == report["periods"][0]["n"] == 1


def test_a_start_before_the_clock_is_set_is_refused(tmp_path):
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path, clock=Wall(START)) as monitor:
        monitor.log_prediction(1, 0.9)
    with pytest.raises(se.StateError, match="the clock says 1970"):
        se.Monitor(se.BinaryEvaluator(), state=tmp_path, clock=Wall(60))


@pytest.mark.parametrize("is_set_right", [False, True])
def test_a_start_a_year_later_ends_no_wait_for_a_minute(tmp_path, monkeypatch, is_set_right):
    uptime, offset = Wall(SECOND), Wall(START * SECOND)
    monkeypatch.setattr(time, "time_ns", lambda: (offset() + uptime()) * 1000)
    monkeypatch.setattr(time, "clock_gettime_ns", lambda _: uptime() * 1000, raising=False)
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path, **OPTIONS) as monitor:
        monitor.log_prediction("before", 0.9)
    offset.seconds += YEAR * SECOND
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path) as monitor:
        uptime.seconds += 3 * SECOND
        assert monitor.report().to_dict()["pending"]["n"] == 1
        if is_set_right:
            offset.seconds = START * SECOND
        monitor.log_prediction("after", 0.9)
        uptime.seconds += 61 * SECOND
        monitor.flush()
        monitor.log_labels(["before", "after"], [1, 1])
        report = monitor.report().to_dict()
    assert report["labels"]["matched"] == 1 + is_set_right
    assert report["confusion"]["fp"] == 1 - is_set_right


@pytest.mark.parametrize(("runs_on", "is_in_doubt"), [(True, True), (False, False)])
def test_a_service_doubts_a_break_that_a_job_may_well_take(runs_on, is_in_doubt):
    clock = SteadyClock(Wall(START * SECOND), Wall(SECOND))
    clock.resume_from((START - YEAR // 4) * SECOND, runs_on=runs_on)
    assert clock.is_in_doubt == is_in_doubt
