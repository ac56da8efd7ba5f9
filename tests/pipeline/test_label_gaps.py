"""Labels that are lacking for some decisions, or for one segment, do not flatter a model."""

import math

import numpy as np
import pytest

import streameval as se
from scripts.benchmark import late_worlds as worlds
from scripts.benchmark.late_labels import day_of, replayed, truth_of
from scripts.benchmark.late_worlds import DAY, START, charged_back


def made(days, per_day, delay, *, assumes, **model):
    rng = np.random.default_rng(0)
    cases = worlds.payments(rng, days, per_day, **model)
    shop = np.where(np.arange(len(cases.day)) % 3, "x", "y")
    return worlds.world(rng, cases, delay, assumes=assumes, shop=shop)


@pytest.mark.parametrize("lag", [0, 30])
@pytest.mark.parametrize(
    ("days", "has_times", "wait"),
    [(14, True, "60d"), (14, True, None), (14, False, "60d"), (60, False, None)],
)
def test_recall_is_withheld_while_unflagged_predictions_lack_labels(days, has_times, wait, lag):
    def delay(rng, cases):
        is_missed = (cases.truth == 1) & (cases.decision == 0)
        return rng.random(len(is_missed)) + lag * is_missed

    world = made(days, 300, delay, assumes=False)
    if not has_times:
        world = world._replace(labels=world.labels.drop("time"))
    report = replayed(world, wait=wait)
    truth = truth_of(world, world.cases.day >= 0)
    assert report.metrics["precision"] == pytest.approx(truth["precision"], abs=0.03)
    if lag:
        assert math.isnan(report.metrics["recall"])
        assert "unflagged" in report.cautions["uneven"]
    else:
        assert report.metrics["recall"] == pytest.approx(truth["recall"], abs=0.03)


def test_a_segment_whose_labels_stop_is_withheld_and_the_others_are_not():
    def delay(rng, cases):
        delays, is_y = charged_back(rng, cases), np.arange(len(cases.day)) % 3 == 0
        return np.where(is_y & (cases.day + delays > 130), np.inf, delays)

    world = made(220, 200, delay, assumes=True)
    report = replayed(world, by="shop")
    x, y = report.segments
    for part in (report, y):
        assert math.isnan(part.metrics["recall"])
        assert math.isnan(part.figure("estimated_recall").value)
    assert "silent" in report.cautions
    rows = (world.cases.day < world.cases.day[-1] - 60) & (np.arange(len(world.cases.day)) % 3 > 0)
    assert x.metrics["recall"] == pytest.approx(truth_of(world, rows)["recall"])
    recent = replayed(world, by="shop", window="30d")
    for part in (recent, recent.segments[1]):
        assert math.isnan(part.figure("estimated_recall").value)
    assert recent.segments[0].figure("estimated_recall").value > 0


def interrupted(start, end, shop_only=False):
    def delay(rng, cases):
        delays = charged_back(rng, cases)
        is_lost = (delays > 1) & (cases.day + delays > start) & (cases.day + delays < end)
        if shop_only:
            is_lost &= np.arange(len(delays)) % 3 == 0
        return np.where(is_lost, np.inf, delays)

    return delay


@pytest.mark.parametrize("days", [230, 400])
def test_a_gap_stays_withheld_once_the_feed_has_resumed(days):
    world = made(days, 100, interrupted(150, 210), assumes=True)
    report = replayed(world, every="30d")
    assert "silent" in report.cautions
    assert math.isnan(report.metrics["recall"])
    for period in report.periods:
        start, end = (day_of(period.to_dict()[side]) for side in ("start", "end"))
        if end <= 90 or (start >= 225 and end <= days - 61):
            rows = (world.cases.day >= start) & (world.cases.day < end)
            assert period.metrics["recall"] == pytest.approx(truth_of(world, rows)["recall"])
        elif start >= 110 and end <= 200:
            assert math.isnan(period.metrics["recall"])


def test_labels_that_were_only_held_up_leave_no_gap():
    def delay(rng, cases):
        delays = charged_back(rng, cases, latest=30)
        due = cases.day + delays
        return np.where((delays > 1) & (due > 150) & (due < 170), 170 - cases.day, delays)

    assert "silent" not in replayed(made(260, 100, delay, assumes=True)).cautions


def test_weekly_deliveries_are_named_as_the_reason_for_no_estimate():
    def delay(rng, cases):
        delays = charged_back(rng, cases)
        return np.where(delays > 1, np.ceil((cases.day + delays) / 7) * 7 - cases.day, delays)

    report = replayed(made(180, 200, delay, assumes=True), window="30d")
    assert "in batches" in report.undefined["estimated_recall"]
    assert "silent" not in report.cautions


def alerted(world, days, rule="recall < 0.7", **options):
    feeds = [table.to_pylist() for table in (world.predictions, world.labels)]
    now, changes = START, []
    options |= {"wait": "60d", "missing": 0, "alerts": rule, "on_alert": changes.append}
    with se.Monitor(se.BinaryEvaluator(), clock=lambda: now, **options) as monitor:
        for day in range(5, days + 1, 5):
            now = START + day * DAY
            predictions, labels = (
                [row for row in feed if now - 5 * DAY <= row["time"] < now] for feed in feeds
            )
            for row in predictions:
                segment = {"shop": row["shop"]} if "by" in options else None
                monitor.log_prediction(row["id"], row["score"], time=row["time"], segment=segment)
            for row in labels:
                monitor.log_label(row["id"], row["label"], time=row["time"])
            monitor.flush()
    return changes


@pytest.mark.slow
def test_a_gap_gives_no_all_clear():
    world = made(320, 100, interrupted(155, 215), assumes=True, later=(120, 0.5))
    assert [change["state"] for change in alerted(world, 320)] == ["firing"]


@pytest.mark.slow
def test_an_old_gap_does_not_hold_back_a_later_alert():
    world = made(380, 100, interrupted(130, 160), assumes=True, later=(280, 0.4))
    assert [change["state"] for change in alerted(world, 380)] == ["firing"]


@pytest.mark.slow
def test_a_stopped_segment_does_not_hold_back_the_alerts_of_another():
    delay = interrupted(100, np.inf, shop_only=True)
    world = made(250, 150, delay, assumes=True, later=(170, 0.4))
    changes = alerted(world, 250, "recall < 0.7 by shop", by="shop")
    assert ("firing", {"shop": "x"}) in [(each["state"], each["segment"]) for each in changes]
