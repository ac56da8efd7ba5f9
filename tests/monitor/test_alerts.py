import json
import math
from datetime import datetime

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.evaluators.tasks import Task
from streameval.metrics.names import measure_of, parse_key
from streameval.metrics.outcomes import MAX_RIVALS, Samples, ranks
from streameval.monitor.alerts.evidence import ODDS_RATIOS, SHARES
from streameval.monitor.alerts.rules import alert_keys
from tests.monitor.pieces import FedAlerts as Alerts
from tests.monitor.pieces import Wall

TEMPLATES = {
    "binary": se.BinaryEvaluator(),
    "multiclass": se.MulticlassEvaluator([0, 1, 2]),
    "multilabel": se.MultilabelEvaluator(["a", "b", "c"]),
}


def stream(task, size, skill, seed=0):
    rng = np.random.default_rng(seed)
    if task == "multiclass":
        truths = rng.integers(3, size=size)
        odds = np.exp(rng.normal(size=(size, 3)) + skill * np.eye(3)[truths])
        return truths, odds / odds.sum(1, keepdims=True)
    truths = rng.random(size if task == "binary" else (size, 3)) < 0.4
    return truths, 1 / (1 + np.exp(rng.normal(size=truths.shape) - skill * (truths - 0.5)))


def feed_recall(alerts, recall, size, seed=0, start=0, **columns):
    """Positives, each dated by its number."""
    hits = np.random.default_rng(seed).random(size) < recall
    alerts.update_many(np.ones(size), hits * 1.0, time=np.arange(size) + start, **columns)


def states(alerts):
    return [alert["state"] for alert in alerts.report()]


def changes(alerts):
    """(state, time) of all so far."""
    times = [(c["state"], c["event_time"] or c["since"]) for c in alerts.history()]
    return [(state, datetime.fromisoformat(time).timestamp()) for state, time in times]


def first_alarm(rule, outcomes, budget):
    alerts = recall_alerts(rule, false_alarm_budget=budget)
    alerts.update_many(outcomes, y_pred=outcomes, time=range(len(outcomes)))
    return next((time for _, time in changes(alerts)), len(outcomes))


def recall_alerts(rule="recall < 0.8", **options):
    return Alerts(rule, se.BinaryEvaluator(), **options)


# The statistics


@pytest.mark.parametrize("falling", [False, True])
def test_the_detector_follows_the_textbook_recursion(falling):
    limit, budget = 0.3, 1e6
    outcomes = np.random.default_rng(1).random(8000) < (0.27 if falling else 0.33)
    odds = limit / (1 - limit) * ODDS_RATIOS.ravel() ** (-1 if falling else 1)
    rates, wealth = odds / (1 + odds), np.zeros(len(odds))
    for expected, outcome in enumerate(outcomes):  # noqa: B007
        likelihood_ratio = rates / limit if outcome else (1 - rates) / (1 - limit)
        wealth = np.maximum(wealth, 1) * likelihood_ratio
        if wealth @ SHARES >= budget:
            break
    assert SHARES.sum() == pytest.approx(1)
    assert 2000 < expected < len(outcomes) - 1
    assert (
        first_alarm(f"prevalence {'<' if falling else '>'} {limit}", outcomes, budget) == expected
    )


@pytest.mark.parametrize("limit", [0.01, 0.2, 0.9])
def test_the_mean_time_to_a_false_alarm_is_at_least_the_budget(limit):
    rng, budget, size = np.random.default_rng(2), 50, 8000
    streams = rng.random((40, size)) < limit
    alarms = [first_alarm(f"prevalence > {limit}", one, budget) for one in streams]
    assert budget < np.mean(alarms) < size


def test_a_healthy_model_raises_no_alarm_in_a_million_outcomes():
    alerts = recall_alerts()
    feed_recall(alerts, 0.82, 1_000_000)
    assert (states(alerts), changes(alerts)) == (["ok"], [])


def test_a_drop_is_caught_within_600_outcomes_at_the_median():
    delays = []
    for seed in range(101):
        alerts = recall_alerts()
        feed_recall(alerts, 0.82, 1000, seed=1000 + seed)
        feed_recall(alerts, 0.70, 3000, seed=seed, start=1000)
        [(_, time)] = changes(alerts)
        delays.append(time - 999)
    kullback_leibler = 0.7 * math.log(0.7 / 0.8) + 0.3 * math.log(0.3 / 0.2)
    assert 0.8 * math.log(1e6) / kullback_leibler < np.median(delays) <= 600


def test_a_smaller_budget_fires_sooner():
    eager, usual = recall_alerts(false_alarm_budget=1000), recall_alerts()
    for alerts in (eager, usual):
        feed_recall(alerts, 0.7, 3000)
    assert changes(eager)[0][1] < changes(usual)[0][1]


def test_a_long_outage_neither_flaps_nor_delays_the_all_clear():
    alerts = recall_alerts()
    feed_recall(alerts, 0.78, 500_000)
    feed_recall(alerts, 0.9, 2000, start=500_000)
    (fired, _), (resolved, at) = changes(alerts)
    assert (fired, resolved) == ("firing", "ok")
    assert 500_000 < at < 501_000
    feed_recall(alerts, 0.5, 500, start=502_000)
    assert states(alerts) == ["firing"]


def test_a_rule_waits_for_outcomes_that_bear_on_it():
    alerts = recall_alerts(["recall < 0.8", "fpr > 0.01", "roc_auc < 0.9"], clock=lambda: 60)
    assert [alert["since"] for alert in alerts.report()] == [None] * 3
    feed_recall(alerts, 1, 49)
    assert states(alerts) == ["waiting"] * 3
    feed_recall(alerts, 1, 1, start=60)
    alerts.update_many([0] * 999, y_pred=[0] * 999)
    assert states(alerts) == ["ok", "waiting", "waiting"]
    assert alerts.report()[0]["since"] == "1970-01-01T00:01:00Z"
    alerts.update_many([0], y_pred=[0])
    assert (states(alerts), changes(alerts)) == (["ok", "ok", "waiting"], [])


@pytest.mark.parametrize(("task", "metric"), [(t, m) for t in TEMPLATES for m in alert_keys(t)])
def test_each_rule_is_about_the_metric_of_its_name(task, metric):
    """It fires when its limit is a little better than the report's value, and else does not."""
    truths, scores = stream(task, 30_000, skill=1.2)
    evaluator, key = TEMPLATES[task].empty_copy(), parse_key(metric, task)
    measure = measure_of(key, task)
    evaluator.update_many(truths, scores)
    value = evaluator.report([metric]).metrics[metric]
    if measure.shares:
        parts, wholes = measure.shares(Samples(Task(evaluator).batch(truths, scores), 0.5))
        assert ((parts >= 0) & (parts <= wholes) & (wholes <= 1)).all()
        assert parts.sum() / wholes.sum() == pytest.approx(measure.mean_at(value))
    sign, margin = ("<", 0.06) if key.metric.direction >= 0 else (">", -0.06)
    rules = [f"{metric} {sign} {value + margin}", f"{metric} {sign} {value - margin / 4}"]
    alerts = Alerts(rules, TEMPLATES[task])
    alerts.update_many(truths, scores)
    assert states(alerts) == ["firing", "ok"]


@pytest.mark.parametrize(("task", "name"), [("multiclass", "2"), ("multilabel", "c")])
@pytest.mark.parametrize("rule", ["recall < 0.9", "roc_auc < 0.9"])
def test_a_rule_for_one_class_is_the_binary_rule_against_the_rest(task, name, rule):
    truths, scores = stream(task, 2000, skill=1)
    one, binary = Alerts(f"{rule} for {name}", TEMPLATES[task]), recall_alerts(rule)
    one.update_many(truths, scores, time=range(2000))
    if task == "multiclass":
        binary.update_many(
            truths == 2, scores[:, 2], y_pred=scores.argmax(1) == 2, time=range(2000)
        )
    else:
        binary.update_many(truths[:, 2], scores[:, 2], time=range(2000))
    assert changes(one) == changes(binary) != []
    with pytest.raises(se.InputError, match="is for none of"):
        Alerts(f"{rule} for dog", TEMPLATES[task])


def test_a_class_may_be_yet_to_appear():
    alerts = Alerts(["recall < 0.8 for 'red fox'", "fpr > 0.2 for fox"], se.MulticlassEvaluator())
    alerts.update_many(["cat"] * 99, [{"cat": 0.9, "dog": 0.1}] * 99)
    assert states(alerts) == ["waiting", "ok"]
    alerts.update_many(["red fox"] * 99, [{"cat": 0.9, "red fox": 0.1}] * 99)
    assert states(alerts) == ["firing", "ok"]
    assert alerts.report()[0]["rule"] == 'recall < 0.8 for "red fox"'


def test_a_rank_is_the_auc_of_a_positive_against_fresh_negatives():
    rng = np.random.default_rng(3)
    truths, scores = rng.random(1500) < 0.06, rng.integers(5, size=1500) * 1.0
    expected, fresh = [], []
    for truth, score in zip(truths, scores, strict=True):
        if truth and fresh:
            expected.append(sk.roc_auc_score([0] * len(fresh) + [1], [*fresh, score]))
        fresh = [] if truth else [*fresh, score][-MAX_RIVALS:]
    assert ranks(truths, scores, np.ones(1500))[1] == pytest.approx(expected)


def test_the_positive_label_the_threshold_and_decisions_are_heeded():
    template = se.BinaryEvaluator(positive="spam", threshold=0.9)
    by_score, by_decision = Alerts("recall < 0.8", template), Alerts("recall < 0.8", template)
    by_score.update_many(["spam"] * 99, [0.9] * 99)
    by_decision.update_many(["spam"] * 99, [0.9] * 99, y_pred=["spam"] * 99)
    assert states(by_score) + states(by_decision) == ["firing", "ok"]


@pytest.mark.parametrize(
    ("task", "rules"),
    [
        ("binary", ["f1 < 0.7", "roc_auc < 0.8 by os", "brier > 0.2 where os=2"]),
        ("multiclass", ["accuracy < 0.6 by os", "brier > 0.5", "roc_auc < 0.8 for 1 by os"]),
        ("multilabel", ["recall_micro < 0.7 by os", "roc_auc_samples < 0.8"]),
    ],
)
def test_batching_and_restarts_change_next_to_nothing(task, rules):
    phases = [stream(task, 3000, skill, seed) for seed, skill in enumerate([3, 0, 3])]
    truths, scores = map(np.concatenate, zip(*phases, strict=True))
    rng = np.random.default_rng(4)
    os, times = rng.integers(4, size=9000), np.arange(9000)

    def fresh():
        return Alerts(rules, TEMPLATES[task], by="os", max_segments=2)

    whole, pieces = fresh(), fresh()
    whole.update_many(truths, scores, time=times, segment={"os": os})
    for rows in np.split(times, sorted([*range(10), *rng.integers(9000, size=30)])):
        pieces.update_many(truths[rows], scores[rows], time=rows, segment={"os": os[rows]})
        saved, pieces = json.dumps(pieces.dump(), allow_nan=False), fresh()
        pieces.restore(json.loads(saved))
    assert states(pieces) == states(whole)
    in_pieces, at_once = (
        sorted((c["rule"], str(c["segment"]), c["event_time"], c["state"]) for c in each.history())
        for each in (pieces, whole)
    )
    for ours, theirs in zip(in_pieces, at_once, strict=True):
        apart = datetime.fromisoformat(ours[2]) - datetime.fromisoformat(theirs[2])
        assert (ours[:2], ours[3]) == (theirs[:2], theirs[3])
        assert abs(apart.total_seconds()) <= 60  # a merged span keeps a little less of its evidence
    assert len(changes(whole)) == 2 * len(whole.report())


# Segments and rules


def test_rules_for_one_segment_and_for_each():
    rules = ["recall<.8 where country='Costa Rica'", "recall < 0.8 by country"]
    alerts = recall_alerts([*rules, "recall < 0.8 where os='' by country"], by=["country", "os"])
    assert states(alerts) == ["waiting"] * 3
    feed_recall(alerts, 0.9, 200, segment={"country": "DE", "os": None})
    feed_recall(alerts, 0.1, 200, segment={"country": "Costa Rica", "os": "iOS"})
    assert [(a["rule"], a["segment"], a["state"]) for a in alerts.report()] == [
        ('recall < 0.8 where country="Costa Rica"', {"country": "Costa Rica"}, "firing"),
        ("recall < 0.8 by country", {"country": "Costa Rica"}, "firing"),
        ("recall < 0.8 by country", {"country": "DE"}, "ok"),
        ('recall < 0.8 where os="" by country', {"os": None, "country": "DE"}, "ok"),
    ]


def test_memory_is_bounded_in_segments_and_in_outcomes():
    alerts = recall_alerts("roc_auc < 0.9 by user", by="user", max_segments=3)
    users = np.arange(50_000) % 500
    sizes = []
    for _ in range(8):
        alerts.update_many(np.arange(50_000) % 3 == 0, users / 500, segment={"user": users})
        sizes.append(len(json.dumps(alerts.dump())))
    assert [a["segment"]["user"] for a in alerts.report()] == [0, 1, 2, None]
    assert alerts.report()[-1]["overflow"]
    assert max(sizes) < 4 * 2 * (2 * 4096 * 48 + 512 * 88)  # alarms, hex digits, samples and spans


def test_a_monitors_overflow_is_no_blank_segment():
    rules = ["recall < 0.8 by os", "recall < 0.8 where os=''"]
    with se.Monitor(se.BinaryEvaluator(), by=["os", "city"], max_segments=1, alerts=rules) as mon:
        for number in range(30):
            mon.log_prediction(number, 0.1, segment={"os": "iOS", "city": number})
            mon.log_label(number, True)
        alerts = mon.report().to_dict()["alerts"]
    assert [(a["segment"]["os"], a.get("overflow"), a["state"]) for a in alerts] == [
        ("iOS", None, "waiting"),
        (None, True, "firing"),
        (None, None, "waiting"),
    ]


def test_changed_rules_keep_the_state_of_those_that_remain():
    old = recall_alerts(["recall < 0.8", "recall < 0.7"])
    feed_recall(old, 0.1, 100)
    new = recall_alerts(["recall < 0.9", "recall<0.80"])
    new.restore(old.dump())
    assert states(new) == ["waiting", "firing"]


def test_a_firing_rule_or_feed_that_is_removed_is_resolved(tmp_path):
    told, wall = [], Wall(1e9)
    options = {"state": tmp_path, "by": "os", "on_alert": told.append, "clock": wall}
    rules = ["recall < 0.8 by os", "recall < 0.7"]
    with se.Monitor(se.BinaryEvaluator(), alerts=rules, stall_after="1h", **options) as monitor:
        for number in range(50):
            monitor.log_prediction(number, 0.1, segment={"os": "iOS"})
            monitor.log_label(number, True)
        monitor.report()
        wall.seconds += 7200
        monitor.report()
    assert [change["state"] for change in told] == ["firing"] * 4
    told.clear()
    for _ in range(2):
        se.Monitor(se.BinaryEvaluator(), alerts=rules[1], stall_after={}, **options).close()
    assert [(change["rule"], change["segment"], change["state"]) for change in told] == [
        ("recall < 0.8 by os", {"os": "iOS"}, "ok"),
        ("no predictions for 1h", None, "ok"),
        ("no labels for 1h", None, "ok"),
    ]


@pytest.mark.parametrize(("recall", "expected"), [(0.1, ["firing"]), (1, ["firing", "ok"])])
def test_a_recount_tells_only_what_it_changed(recall, expected):
    alerts = recall_alerts()
    feed_recall(alerts, 0.1, 100)
    alerts.start_afresh()
    feed_recall(alerts, 0.1, 50)
    feed_recall(alerts, recall, 500, start=50)
    alerts.end_recount()
    assert [state for state, _ in changes(alerts)] == expected


@pytest.mark.parametrize(
    ("rule", "options", "cause"),
    [
        ("mcc < 0.5", {}, "no alert on 'mcc'.*choose from accuracy, precision, recall"),
        ("recall", {}, "an alert reads like"),
        ("recall == 0.8", {}, "an alert reads like"),
        (0.8, {}, "an alert reads like"),
        ("recall < high", {}, "'recall < high' is none"),
        ("recall < 0.8 for cat", {}, "the task is binary"),
        ("recall < 80", {}, "between 0 and 1"),
        ("recall >= 0.8", {}, "did you mean 'recall < 0.8'"),
        ("fpr < 0.1", {}, "did you mean 'fpr > 0.1'"),
        ("recall < 0.8 by os", {}, "segments need by="),
        ("recall < 0.8 where os=a", {"by": "city"}, "segments are by 'city'"),
        ("recall < 0.8 where os=a by os", {"by": "os"}, "twice"),
        ([], {"false_alarm_budget": 1e-6}, "outcomes per false alarm"),
        ([], {"stall_after": "soon"}, "stall_after= must be a duration"),
        ([], {"stall_after": {"label": "1h"}}, "not 'label'"),
        ([], {"on_alert": "print"}, "on_alert must be a function"),
        ([], {"webhook": "hooks/secret"}, "^webhook must be an http"),
    ],
)
def test_bad_settings_name_their_cause(rule, options, cause):
    with pytest.raises(se.InputError, match=cause):
        recall_alerts(rule, **options)


# Feeds


def test_a_silent_feed_fires_and_resolves():
    now = 0
    alerts = recall_alerts([], stall_after={"predictions": "1m", "labels": "1h"}, clock=lambda: now)
    assert [a["rule"] for a in alerts.report()] == ["no predictions for 1m", "no labels for 1h"]
    now = 30
    alerts.delivered("predictions")
    now = 89
    assert states(alerts) == ["ok", "waiting"]
    now = 4000
    assert states(alerts) == ["firing", "firing"]
    alerts.delivered("labels")
    assert changes(alerts) == [("firing", 90), ("firing", 3600), ("ok", 4000)]


def test_a_restart_neither_fires_nor_resolves_a_feed_alert():
    now = 0
    before = recall_alerts([], stall_after="1m", clock=lambda: now)
    now = 100
    before.delivered("predictions")
    assert states(before) == ["ok", "firing"]
    now = 10_000
    after = recall_alerts([], stall_after="1m", clock=lambda: now)
    after.restore(before.dump())
    assert (states(after), changes(after)) == (["ok", "firing"], [("firing", 60)])
