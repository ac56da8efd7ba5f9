"""What an alert says of its breach, its history, and the link in its notifications."""

import json
from datetime import datetime
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, recall_score

import streameval as se
from streameval.monitor.alerts.payloads import PAYLOADS
from tests.monitor.pieces import FedAlerts, watched_once
from tests.monitor.traffic import reported


def second(text):
    return round(datetime.fromisoformat(text).timestamp())


def hits(rng, *stretches):
    return np.concatenate([rng.random(size) < recall for size, recall in stretches])


def fed(rule, truths, decisions, step=10**6):
    fresh = partial(FedAlerts, rule, se.BinaryEvaluator(), clock=lambda: 0)
    alerts = fresh()
    for start in range(0, len(truths), step):
        rows = slice(start, start + step)
        alerts.update_many(truths[rows], y_pred=decisions[rows], time=np.arange(len(truths))[rows])
        saved, alerts = json.dumps(alerts.dump()), fresh()
        alerts.restore(json.loads(saved))
    return alerts


@pytest.mark.parametrize(("before", "after"), [(0.95, 0.1), (0.9, 0.6), (0.82, 0.7)])
@pytest.mark.slow
def test_the_onset_is_nearly_as_good_as_with_both_rates_known(before, after):
    rng, ours, best = np.random.default_rng(0), [], []
    for _ in range(100):
        decisions = hits(rng, (2000, before), (2000, after))
        change = fed("recall < 0.8", np.ones(4000, bool), decisions).history()[0]
        seen = decisions[: second(change["event_time"]) + 1]
        ratios = np.where(seen, after / before, (1 - after) / (1 - before))
        best.append(abs(np.append(0, np.log(ratios).cumsum()).argmin() - 2000))
        ours.append(abs(second(change["onset"]) - 2000))
    for share in (0.5, 0.9):
        assert np.quantile(ours, share) <= 3 * np.quantile(best, share) + 2


@pytest.mark.parametrize(("metric", "score"), [("recall", recall_score), ("f1", f1_score)])
def test_the_value_is_the_metric_since_the_onset_in_any_batches(metric, score):
    rng = np.random.default_rng(1)
    truths = rng.random(9000) < 0.7
    decisions = truths == hits(rng, (4000, 0.95), (5000, 0.5))
    alerts = fed(f"{metric} < 0.8", truths, decisions)
    (change,), (now,) = alerts.history(), alerts.report()
    onset = second(change["onset"])
    for alert, stop in ((change, second(change["event_time"]) + 1), (now, 9000)):
        rows = slice(onset, stop)
        assert alert["value"] == pytest.approx(score(truths[rows], decisions[rows]))
        assert alert["n"] == (truths | decisions & (metric == "f1"))[rows].sum()
    batched = fed(f"{metric} < 0.8", truths, decisions, step=137)
    assert (batched.history(), batched.report()) == ([change], [now])


def test_an_old_log_has_its_own_times_and_the_history_is_kept(tmp_path):
    start, rng = 1_700_000_000, np.random.default_rng(2)
    scores = hits(rng, (1000, 0.97), (500, 0.2), (1000, 0.97)).astype(int)
    log = pd.DataFrame({"time": start + np.arange(2500), "label": 1, "score": scores})
    options = {"alert": "recall < 0.8", "state": tmp_path / "state"}
    log[:1200].to_csv(path := tmp_path / "log.csv", index=False)
    (firing,) = watched_once(path, **options)["alerts"]
    assert abs(second(firing["onset"]) - start - 1000) < 5
    assert 1000 < second(firing["event_time"]) - start < 1050
    log[1200:].to_csv(path, index=False, header=False, mode="a")
    report = watched_once(path, **options)
    fired, resolved = report["alert_history"]
    assert (fired["state"], resolved["state"]) == ("firing", "ok")
    assert resolved["onset"] == fired["onset"] == firing["onset"]
    assert abs(resolved["n"] - 500) < 15
    assert resolved["value"] == pytest.approx(0.2, abs=0.05)
    assert [report["alerts"][0][key] for key in ("value", "n", "onset", "event_time")] == [None] * 4
    assert reported("show", tmp_path / "state")["alert_history"] == [fired, resolved]


def test_the_history_has_the_latest_thousand():
    alerts = FedAlerts("recall < 0.5", se.BinaryEvaluator(), false_alarm_budget=10)
    for start in range(0, 20_400, 400):
        decisions = np.tile(np.repeat([False, True], 20), 10)
        alerts.update_many(np.ones(400, bool), y_pred=decisions, time=range(start, start + 400))
    times = [second(change["event_time"]) for change in alerts.history()]
    assert [time // 20 for time in times] == list(range(20, 1020))


def test_every_format_links_to_the_view():
    changes, url = [], "https://example.org/a_b/"
    options = {"by": "city", "on_alert": changes.append, "public_url": url}
    rule = "recall < 0.8 for cat by city"
    with se.Monitor(se.MulticlassEvaluator(), alerts=rule, **options) as monitor:
        for number in range(50):
            monitor.log_prediction(number, y_pred="dog", segment={"city": "a&b <é>"}, time=6e8)
            monitor.log_label(number, "cat")
    (change,) = changes
    assert change["url"].startswith(f"{url}?metric=recall&limit=0.8&onset=")
    assert parse_qsl(urlsplit(change["url"]).query)[2:] == [
        ("onset", "1989-01-05T10:40:00Z"),
        ("class", "cat"),
        ("where", "city=a&b <é>"),
    ]
    sent = {name: payload(change) for name, payload in PAYLOADS.items()}
    assert sent["json"]["url"] == sent["alertmanager"][0]["generatorURL"] == change["url"]
    assert sent["discord"]["content"].endswith(f" <{change['url']}>")
    assert sent["slack"]["text"].endswith(f" {change['url'].replace('&', '&amp;')}")


@pytest.mark.parametrize(
    "url", ["example.org", "https://u:p@example.org", "http://a/?b", "ftp://a"]
)
def test_a_bad_public_url_is_refused(url):
    with pytest.raises(se.InputError, match="public_url= is where people reach"):
        se.Monitor(se.BinaryEvaluator(), public_url=url)
