"""Labels that are lacking for some decisions, or for one segment, do not flatter a model."""

import math

import numpy as np
import pytest

from scripts.benchmark import late_worlds as worlds
from scripts.benchmark.late_labels import replayed, truth_of
from scripts.benchmark.late_worlds import charged_back


def made(days, per_day, delay, *, assumes):
    rng = np.random.default_rng(0)
    cases = worlds.payments(rng, days, per_day)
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
