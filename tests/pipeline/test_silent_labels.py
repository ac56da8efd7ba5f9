"""Labels that stop coming are not read as a better model, nor a better model as their stop."""

import math
from functools import partial

import numpy as np
import pytest

import streameval as se
from scripts.benchmark import late_worlds as worlds
from scripts.benchmark.late_labels import day_of, replayed, truth_of
from scripts.benchmark.late_worlds import DAY, START, charged_back


def made(days, delay=charged_back, **model):
    rng = np.random.default_rng(0)
    return worlds.world(rng, worlds.payments(rng, days, 100, **model), delay, assumes=True)


def stopping(day, *, slower_than):
    def delay(rng, cases):
        delays = charged_back(rng, cases)
        return np.where((delays > slower_than) & (cases.day + delays > day), np.inf, delays)

    return delay


@pytest.mark.parametrize("days", [170, 260])
@pytest.mark.parametrize("slower_than", [0, 1], ids=["all labels", "chargebacks"])
def test_no_part_is_measured_or_estimated_as_if_the_labels_had_come(days, slower_than):
    world = made(days, stopping(150, slower_than=slower_than))
    report = replayed(world, every="30d", require="recall > 0.5")
    assert "2025-0" in report.cautions["silent"]
    assert "stopped coming" in report.undefined["recall"]
    assert not report.gates.gates[0].passed
    for period in report.periods:
        start, end = (day_of(period.to_dict()[side]) for side in ("start", "end"))
        recall, estimate = period.metrics["recall"], period.figure("estimated_recall").value
        if end <= 90:
            rows = (world.cases.day >= start) & (world.cases.day < end)
            assert recall == pytest.approx(truth_of(world, rows)["recall"])
        elif start >= 100:
            assert math.isnan(recall)
        assert not estimate > 0.9


@pytest.mark.parametrize("recall", [0, 1])
@pytest.mark.parametrize("delay", [charged_back, partial(charged_back, soonest=0, latest=2)])
def test_a_kind_of_outcome_that_no_longer_occurs_is_no_silence(recall, delay):
    world = made(260, delay, later=(100, recall))
    report = replayed(world)
    rows = world.cases.day < world.cases.day[-1] - 60
    assert report.metrics["recall"] == pytest.approx(truth_of(world, rows)["recall"])
    assert "silent" not in report.cautions


@pytest.mark.slow
def test_an_alert_does_not_resolve_because_chargebacks_have_stopped():
    world = made(240, stopping(155, slower_than=1), later=(120, 0.5))
    feeds = [table.to_pylist() for table in (world.predictions, world.labels)]
    now, changes = START, []
    with se.Monitor(
        se.BinaryEvaluator(),
        wait="60d",
        missing=0,
        alerts="recall < 0.7",
        on_alert=changes.append,
        clock=lambda: now,
    ) as monitor:
        for day in range(5, 241, 5):
            now = START + day * DAY
            predictions, labels = (
                [row for row in feed if now - 5 * DAY <= row["time"] < now] for feed in feeds
            )
            for row in predictions:
                monitor.log_prediction(row["id"], row["score"], time=row["time"])
            for row in labels:
                monitor.log_label(row["id"], row["label"], time=row["time"])
            monitor.flush()
    assert [change["state"] for change in changes] == ["firing"]
