"""Alerts go by the time of the prediction, whenever and however its label comes."""

import shutil
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import streameval as se
from scripts.benchmark import alert_worlds as worlds
from tests.monitor.pieces import Wall, recorder_of, watched_once
from tests.monitor.test_formats import FIXTURES

START, HOUR = 1_700_000_000, 3600


class Stream:
    """Predictions at even steps, and a monitor that gets their labels when it is told."""

    def __init__(self, scores, rule, hours=8, weight=None, segment=None, **options):
        self.scores, self.told = np.asarray(scores, float), []
        self.times = START + np.arange(len(scores)) * (hours * HOUR // len(scores))
        self.wall = Wall(START + hours * HOUR)
        self.options = {"alerts": rule, "on_alert": self.told.append, "clock": self.wall} | options
        self.monitor = se.Monitor(se.BinaryEvaluator(), **self.options)
        further = {"weight": weight} if weight is not None else {}
        self.monitor.log_predictions(
            range(len(scores)), self.scores, time=self.times, segment=segment, **further
        )

    def label(self, rows, labels=True):
        self.wall.seconds += 1
        self.monitor.log_labels(rows, np.broadcast_to(labels, len(rows)))
        return self.alerts[0]

    @property
    def alerts(self):
        return self.monitor.report().to_dict()["alerts"]

    def since(self, alert):
        return self.times >= datetime.fromisoformat(alert["onset"]).timestamp()

    def restart(self):
        self.monitor.close()
        self.monitor = se.Monitor(se.BinaryEvaluator(), **self.options)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.monitor.close()
        self.told[:] = [change["state"] for change in self.told]


def caught(seed, *stretches):
    rng = np.random.default_rng(seed)
    hits = np.concatenate([rng.random(size) < recall for size, recall in stretches])
    return worlds.scores_for(rng, hits)


def test_old_labels_neither_resolve_a_breach_nor_move_its_value():
    with Stream(caught(0, (600, 1), (200, 0)), "recall < 0.8") as stream:
        fired = stream.label(np.arange(300, 800))
        assert (fired["state"], fired["value"], fired["n"]) == ("firing", 0, 200)
        assert stream.label(np.arange(300)) == fired
    assert stream.told == ["firing"]


@pytest.mark.parametrize("seed", range(2))
def test_in_any_order_the_value_is_a_count_since_the_onset(seed, tmp_path):
    order, known = np.random.default_rng(seed).permutation(4000), np.zeros(4000, bool)
    with Stream(caught(seed, (3000, 0.95), (1000, 0.4)), "recall < 0.8", state=tmp_path) as stream:
        for number, rows in enumerate(np.split(order, 10)):
            known[rows] = True
            if number == 5:
                stream.restart()
            if (alert := stream.label(rows))["state"] == "firing":
                hits = stream.scores[known & stream.since(alert)] > 0.5
                assert (alert["value"], alert["n"]) == (pytest.approx(hits.mean()), len(hits))
    assert stream.told == ["firing"]


@pytest.mark.parametrize("first", ["oldest", "newest", "caught"])
def test_no_order_resolves_an_alert_whose_latest_predictions_are_bad(first):
    """A good stretch lies between two bad ones, after a long past in which all had labels."""
    scores, trusted = caught(3, (6000, 0.9), (300, 0.5), (1200, 0.95), (600, 0.5)), np.arange(6300)
    rest = np.arange(6300, 8100)
    keys = {"oldest": rest, "newest": -rest, "caught": scores[rest] < 0.5}[first]
    with Stream(scores, "recall < 0.8", hours=9) as stream:
        stream.label(
            np.append(trusted, np.arange(8050, 8100) if first == "oldest" else []).astype(int)
        )
        for rows in np.split(rest[keys.argsort(kind="stable")], 6):
            assert stream.label(rows)["state"] == "firing"


@pytest.mark.parametrize(
    "rule", ["recall < 0.8", "accuracy < 0.8", "roc_auc < 0.92", "brier > 0.2"]
)
def test_a_correction_replaces_the_first_label(rule):
    rng = np.random.default_rng(4)
    first = rng.random(2000) < 0.3
    scores = worlds.scores_for(rng, first ^ (rng.random(2000) < 0.03))
    corrected = np.flatnonzero(~first & (rng.random(2000) < 0.6) & (np.arange(2000) >= 1000))
    truths = first.copy()
    truths[corrected] = True
    with Stream(scores, rule) as stream:
        assert stream.label(np.arange(2000), first)["state"] == "ok"
        alert = stream.label(corrected, True)
        rows = stream.since(alert)
        score = {
            "recall": lambda truths, scores: sk.recall_score(truths, scores > 0.5),
            "accuracy": lambda truths, scores: sk.accuracy_score(truths, scores > 0.5),
            "roc_auc": sk.roc_auc_score,
            "brier": sk.brier_score_loss,
        }[rule.split()[0]]
        assert alert["value"] == pytest.approx(score(truths[rows], scores[rows]))
        assert stream.label(corrected, False)["state"] == "ok"
    assert stream.told == ["firing", "ok"]


@pytest.mark.parametrize("rule", ["recall < 0.8", "roc_auc < 0.8", "flag_rate < 0.35"])
def test_forgotten_predictions_leave_the_breach(rule):
    rng = np.random.default_rng(8)
    truths = rng.random(1600) < 0.5
    scores = worlds.scores_for(rng, truths & (np.arange(1600) < 800))
    with Stream(scores, rule) as stream:
        before = stream.label(np.arange(1600), truths)
        stream.monitor.forget(from_=int(stream.times[1400]), to=START + 9 * HOUR)
        assert stream.alerts[0]["state"] == "firing"
        gone = truths[1400:]
        counts = {"rec": gone.sum(), "roc": (gone & ~truths[1399:-1]).sum(), "fla": len(gone)}
        assert before["n"] - stream.alerts[0]["n"] == counts[rule[:3]]
        stream.monitor.forget(from_=int(stream.times[700]), to=START + 9 * HOUR)
    assert stream.told == ["firing", "ok"]


def test_the_alerts_of_an_earlier_release_carry_on(tmp_path):
    """Of 240 positives, those of iOS from the 120th on are missed.

    The first and the last 20 have no label, and 20 more were on their way to the alerts.
    """
    shutil.copy(FIXTURES / "monitor-3" / "alerting.sqlite", tmp_path / "monitor.sqlite")
    told = []
    options = {"state": tmp_path, "alerts": "recall < 0.8 by os", "on_alert": told.append}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        monitor.log_labels([*range(20), *range(220, 240)], np.ones(40, bool))
        android, ios = monitor.report().to_dict()["alerts"]
        assert (android["state"], ios["state"]) == ("ok", "firing")
        assert (ios["onset"], ios["value"], ios["n"]) == ("2023-11-14T22:15:20Z", 0, 60)
        monitor.log_predictions(range(240, 440), np.full(200, 0.9), segment={"os": "iOS"})
        monitor.log_labels(range(240, 440), np.ones(200, bool))
    ends = [(change["rule"], change["state"]) for change in told if change["state"] == "ok"]
    assert ends == [("accuracy < 0.9", "ok"), ("recall < 0.8 by os", "ok")]


@pytest.mark.parametrize("step", [None, 1e-5, 8640, "daily"])
def test_any_pace_of_predictions_gives_the_same_breach(step, tmp_path):
    """Without times, at 100,000 a second, at ten a day, and with dates alone."""
    log = pd.DataFrame({"label": 1, "score": caught(9, (3000, 0.9), (300, 0.4))})
    if step is not None:
        rows = np.arange(3300)
        log["time"] = 1e9 + (rows // 100 * 86_400 if step == "daily" else rows * step)
    log.to_csv(tmp_path / "log.csv", index=False)
    (alert,) = watched_once(tmp_path / "log.csv", alert="recall < 0.8")["alerts"]
    assert abs(alert["n"] - 300) <= (0 if step == "daily" else 10)
    assert alert["value"] == pytest.approx((log.score[-alert["n"] :] > 0.5).mean())


@pytest.mark.slow
def test_a_thousand_segments_have_a_bounded_state_and_small_commits(tmp_path):
    def stored():
        database = recorder_of(monitor).core.database
        return [len(database.get(name)) for name in database.names("alarms/*")]

    rng, size = np.random.default_rng(10), 150_000
    shops = rng.integers(1000, size=size)
    scores = worlds.scores_for(rng, rng.random(size) < np.where(shops == 7, 0.3, 0.9))
    options = {"by": "shop", "alerts": "recall < 0.8 by shop", "state": tmp_path}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        monitor.log_predictions(range(size), scores, segment={"shop": shops})
        monitor.log_labels(range(1, size), np.ones(size - 1, bool))
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        monitor.log_label(0, True)
        monitor.flush()
        whole, *commits = stored()
        with recorder_of(monitor).view() as view:
            firing = [alert["segment"] for alert in view.alerts if alert["state"] == "firing"]
    assert firing == [{"shop": 7}]
    assert whole < 1000 * 12_000
    assert 0 < sum(commits) < 25_000


def test_weights_count_as_in_the_report():
    rng = np.random.default_rng(5)
    amounts = rng.lognormal(4, 1.3, 1000)
    scores = worlds.scores_for(rng, amounts < np.quantile(amounts, 0.9))
    with Stream(scores, "recall < 0.8", weight=amounts) as stream:
        alert = stream.label(np.arange(1000))
    rows = stream.since(alert)
    assert alert["value"] == pytest.approx(np.average(scores[rows] > 0.5, weights=amounts[rows]))
    assert alert["value"] < 0.7 < 0.8 < (scores > 0.5).mean()


def test_light_misses_raise_no_alarm_while_the_heavy_ones_are_caught():
    rng = np.random.default_rng(6)
    amounts = rng.lognormal(4, 2, 8000)
    scores = worlds.scores_for(rng, (amounts > 500) | (rng.random(8000) < 0.3))
    assert np.average(scores > 0.5, weights=amounts) > 0.8
    assert (scores > 0.5).mean() < 0.5
    with Stream(scores, "recall < 0.8", weight=amounts) as stream:
        for rows in np.split(np.arange(8000), 8):
            stream.label(rows)
    assert stream.told == []


def test_an_alert_does_not_change_while_its_figure_is_withheld():
    with Stream(caught(7, (400, 0.1)), "recall < 0.8") as stream:
        stream.monitor.log_predictions(range(200), np.full(200, 0.7))  # which repeat their ids
        alert = stream.label(np.arange(400))
        assert (alert["state"], "repeat an id" in alert["reason"]) == ("waiting", True)
        stream.monitor.log_predictions(range(400, 2000), np.full(1600, 0.1))
        assert stream.label(np.arange(400, 2000))["state"] == "firing"
    assert stream.told == ["firing"]


def test_bursts_raise_no_false_alarm_and_a_drop_among_them_does():
    healthy = worlds.bursts(0, 30_000, 0.85, mixing=10)._replace(numbers=None)
    *_, (_, alert) = worlds.lived(healthy, "recall < 0.8", range(2, 23, 4))
    assert alert["changes"] == []
    dropped = worlds.bursts(1, 6000, 0.5, mixing=10)._replace(numbers=None)
    *_, (_, alert) = worlds.lived(dropped, "recall < 0.8", [5])
    assert alert["state"] == "firing"


@pytest.mark.parametrize(("later", "fires"), [(0.3, True), (0.8, False)])
def test_with_an_assumed_label_a_drop_fires_long_before_its_wait_is_over(later, fires):
    world = worlds.fraud(0, 150, 0.8, (125, later))
    steps, options = [70, 125, 135, 142, 150], {"wait": "60d", "missing": False}
    *_, (_, alert) = worlds.lived(world, "recall < 0.7", steps, **options)
    assert [change["state"] for change in alert["changes"]] == ["firing"] * fires
    if fires:
        assert abs(worlds.day_of(alert["onset"]) - 125) < 5
        assert alert["value"] == pytest.approx(later, abs=0.08)
        assert world.recall(alert["onset"], 150) > later + 0.2  # as the labels at hand have it


@pytest.mark.parametrize(("recall", "fires"), [(0.5, True), (0.85, False)])
def test_short_uneven_delays_need_no_wait_to_be_over(recall, fires):
    """A hit has its label in minutes, and a miss in six hours. One in ten never gets any."""
    rng = np.random.default_rng(11)
    world = worlds.positives(rng, rng.random(6000) < np.repeat([0.85, recall], 3000), 4)
    delays = np.where(world.scores > 0.5, 0.01, 0.25) * rng.uniform(0.5, 1, 6000)
    world = world._replace(known=np.where(rng.random(6000) < 0.1, np.inf, world.days + delays))
    *_, (_, alert) = worlds.lived(world, "recall < 0.8", np.arange(1, 9) / 2, wait="30d")
    assert [change["state"] for change in alert["changes"]] == ["firing"] * fires
    assert alert["value"] == (pytest.approx(recall, abs=0.04) if fires else None)


def test_a_longer_wait_does_not_make_the_labels_at_hand_final(tmp_path):
    """The delays are learned anew, and know nothing of the predictions that still wait."""
    world = worlds.fraud(0, 151, 0.8, (120, 0.5))
    options = {"state": tmp_path, "missing": False}
    *_, (_, fired) = worlds.lived(world, "recall < 0.7", [70, 120, 150], wait="60d", **options)
    assert fired["state"] == "firing"
    steps = [150.5, 151]
    *_, (_, alert) = worlds.lived(world, "recall < 0.7", steps, since=150, wait="90d", **options)
    assert (alert["state"], len(alert["changes"])) == ("firing", 1)


def test_a_weekly_file_of_labels_is_no_drop_in_precision():
    """Precision is 0.5. Half of the reviews are prompt, and all other labels come each week."""
    world = worlds.fraud(2, 45, 0.8, frauds=600)
    is_prompt = (world.scores > 0.5) & (np.arange(len(world.days)) % 2 == 0)
    known = np.where(is_prompt, world.days + 0.01, np.ceil(world.days / 7) * 7)
    world = world._replace(known=np.where(world.truths, known, np.inf))
    steps = [20, 27.9, 28.1, 34.9, 35.1, 41.9]
    *_, (_, alert) = worlds.lived(world, "precision < 0.48", steps, wait="10d", missing=False)
    assert (alert["state"], alert["changes"]) == ("ok", [])


@pytest.mark.parametrize("rule", ["precision < 0.44", "f1 < 0.57", "accuracy < 0.61", "fpr > 0.44"])
def test_predictions_whose_label_is_yet_to_come_are_no_errors(rule):
    """Precision is 0.5, F1 0.62, accuracy 0.67 and FPR 0.4, but reviews take up to 30 days."""
    world = worlds.fraud(1, 200, 0.8, reviews=(30, 30))
    steps = [70, 100, 130, 160, 200]
    *_, (_, alert) = worlds.lived(world, rule, steps, wait="60d", missing=False)
    assert (alert["state"], alert["changes"]) == ("ok", [])


def changes_in(world, steps, **options):
    *_, (_, alert) = worlds.lived(world, "recall < 0.7", steps, wait="60d", **options)
    return [change["state"] for change in alert["changes"]]


@pytest.mark.parametrize("days", [(1, 8), (4, 15)])
def test_chargebacks_that_begin_to_come_sooner_are_no_drop(days):
    world = worlds.with_sooner_misses(1, 125, *days, days=145)
    assert changes_in(world, [70, 125, 130, 133, 137, 141, 145], missing=False) == []


def test_more_misses_than_there_ever_were_fire_though_the_hits_stay():
    world = worlds.with_new_fraud(1, 125, days=160)
    assert changes_in(world, [70, 125, 140, 160], missing=False) == ["firing"]


def test_misses_that_slow_down_are_no_recovery():
    rng = np.random.default_rng(3)
    days, truths = np.arange(60_000) / 400, rng.random(60_000) < 0.12
    flagged = rng.random(60_000) < np.where(truths, np.where(days < 90, 0.8, 0.55), 0.05)
    known = days + rng.uniform(0, 10, 60_000) + 30 * (truths & ~flagged & (days > 125))
    world = worlds.World(days, worlds.scores_for(rng, flagged), truths, known)
    assert changes_in(world, [70, 110, 125, 132, 140, 150]) == ["firing"]


def test_large_amounts_that_are_charged_back_sooner_are_no_drop():
    world, rng = worlds.fraud(2, 150, 0.78), np.random.default_rng(2)
    is_large = rng.random(len(world.days)) < 0.25
    delays = np.where(is_large, 2, 40) + 8 * rng.random(len(is_large))
    known = np.where(world.truths & (world.scores < 0.5), world.days + delays, world.known)
    world = world._replace(known=known, numbers={"weight": np.where(is_large, 300.0, 20.0)})
    assert changes_in(world, [70, 110, 150], missing=False) == []
