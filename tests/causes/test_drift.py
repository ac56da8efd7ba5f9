"""The features' drift: its figures against pandas, its gates, and its alerts."""

import json
import shlex
import urllib.request

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.cli import main
from streameval.metrics.drift import BinShares
from streameval.pipeline.features.first import FIRST
from tests.causes.worlds import DAY, FEATURES, SINCE, START, monitor_at, orders

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ONSET = START + 20 * DAY


def textbook_psi(before, after):
    """By deciles and a bin of blanks, or by value."""
    if pd.api.types.is_numeric_dtype(before):
        deciles = np.quantile(before.dropna(), np.arange(1, 10) / 10, method="inverted_cdf")
        edges = [-np.inf, *np.unique(deciles), np.inf]
        before, after = (pd.cut(side, edges, labels=False).fillna(-1) for side in (before, after))
    shares = pd.concat([side.value_counts(normalize=True) for side in (before, after)], axis=1)
    then, now = shares.fillna(1e-4).to_numpy().T
    return ((now - then) * np.log(now / then)).sum()


def features_of(log, **options):
    return se.replay_log(log, **{"feature": FEATURES} | options).report().to_dict()["features"]


def predict(monitor, log, features=FEATURES, by=None):
    segment = None if by is None else {by: log[by]}
    monitor.log_predictions(
        log.id, log.score, time=log.time, features=log[features], segment=segment
    )


def firing(monitor):
    return [each for each in monitor.report().to_dict()["alerts"] if each["state"] == "firing"]


@pytest.fixture(scope="module")
def log():
    return orders("blank", n=24_000)


def test_against_the_time_before(log):
    found, after = features_of(log, since=SINCE), log.time >= ONSET
    for name in ("os", "shop", "amount", "age"):
        expected = textbook_psi(log[name][~after], log[name][after])
        assert found[name]["psi"] == pytest.approx(expected)
    blanks = log.age.isna().groupby(after).mean()
    assert found["age"]["moved"] == {
        "where": ["age="],
        "before": pytest.approx(blanks[False]),
        "after": pytest.approx(blanks[True]),
    }
    assert 0.25 < found["age"]["psi_at_least"] < found["age"]["psi"]
    assert [name for name, each in found.items() if each["moved"]] == ["age"]
    assert found["email"]["psi"] < 0.01


def test_nothing_to_compare_with(log):
    assert "features" not in se.replay_log(log[:500], feature="*").report().to_dict()
    with pytest.raises(se.InputError, match=r"needs reference.*since"):
        se.replay_log(log[:500], feature="*", require="psi(age) < 0.2")
    with pytest.raises(se.InputError, match=r"needs feature.*age"):
        se.replay_log(log[:500], feature="os", since=SINCE, require="psi(age) < 0.2")


@pytest.mark.parametrize(
    ("column", "value", "where"),
    [("amount", 0, "amount=0"), ("email", "none", "email=none"), ("os", "tv", "os=tv")],
)
def test_a_value_that_takes_over_is_named(log, column, value, where):
    log = log[::3].copy()
    log.loc[(log.time >= ONSET) & (log.shop == "a"), column] = value
    found = features_of(log, since=SINCE)[column]
    assert found["moved"]["where"] == [where]
    assert found["psi_at_least"] > 0.2


def test_the_reference_comes_first_where_it_has_the_column(log, tmp_path):
    reference = orders(n=3000, seed=1).drop(columns=["age", "time"])
    reference.loc[::2, "os"] = "symbian"
    reference.to_csv(path := tmp_path / "reference.csv", index=False)
    found, after = features_of(log, since=SINCE, reference=path), log[log.time >= ONSET]
    assert (found["os"]["against"], found["age"]["against"]) == ("reference", "before")
    assert found["amount"]["psi"] == pytest.approx(textbook_psi(reference.amount, after.amount))
    assert found["os"]["moved"] == {"where": ["os=symbian"], "before": 0.5, "after": 0}
    unlabelled = features_of(log.drop(columns="label"), reference=path)
    assert (unlabelled["age"]["psi"], unlabelled["age"]["reason"]) == (
        None,
        "the reference lacks it",
    )
    with monitor_at(features=FEATURES, reference=path, state=tmp_path / "state") as monitor:
        predict(monitor, after)
    path.unlink()
    with monitor_at(state=tmp_path / "state") as monitor:
        assert monitor.report().to_dict()["features"]["os"] == found["os"]


def test_counters_and_dates_have_none(log):
    log = log.assign(order=log.id + 10**9, day=pd.to_datetime(log.time, unit="s").dt.strftime("%F"))
    found = features_of(log, feature=["order", "day"], since=SINCE)
    assert [each["psi"] for each in found.values()] == [None, None]
    assert "counter" in found["order"]["reason"]


def test_gates_fail_only_beyond_chance(log, tmp_path):
    def gates(log, *rules, **options):
        result = se.replay_log(log, feature=FEATURES, since=SINCE, require=rules, **options)
        return result.report().to_dict()["gates"]

    assert [g["passed"] for g in gates(log, "psi(*) < 0.2", "psi(os) < 0.2")] == [False, True]
    (small,) = gates(orders(n=450), "psi(*) < 0.02")
    assert (small["value"] > 0.02, small["passed"]) == (True, True)
    log = log.assign(age=log.age.where(log.os == "ios", log.age.fillna(30).where(log.id % 30 > 0)))
    by_os = gates(log, "psi(age) < 0.2 by os", by="os")
    assert {g["segment"]["os"]: g["passed"] for g in by_os} == {
        "android": True,
        "ios": False,
        "web": True,
    }
    orders(n=3000, seed=1).to_csv(reference := tmp_path / "reference.csv", index=False)
    few = orders(n=150, seed=2)
    (scores,) = gates(few, "psi < 0.02", reference=reference)
    assert (scores["value"] > 0.02, scores["passed"]) == (True, True)
    assert not gates(few.assign(score=few.score**4), "psi < 0.02", reference=reference)[0]["passed"]


@pytest.mark.parametrize("sizes", [(150, 10_000), (2000, 2000), (10_000, 100)])
@pytest.mark.parametrize("blank", [0.01, 0.15])
def test_the_least_psi_is_seldom_too_high(sizes, blank):
    rng = np.random.default_rng(0)
    now, then = (np.append(np.full(30, (1 - share) / 30), share) for share in (blank, 0.01))
    true = ((now - then) * np.log(now / then)).sum()

    def drawn(shares, size):
        return BinShares(rng.multinomial(size, shares) / size, size)

    least = [drawn(now, sizes[0]).least_psi(drawn(then, sizes[1]), np.log(100)) for _ in range(500)]
    assert np.mean(np.array(least) > true) <= 0.01


def test_a_monitor_compares_with_its_first_predictions(log, tmp_path, capsys):
    state = tmp_path / "state"
    with monitor_at(30, features=FEATURES, windows="7d", state=state) as monitor:
        predict(monitor, log[:6000])
        assert "once they are in" in monitor.report().to_dict()["features"]["age"]["reason"]
    with monitor_at(30, state=state) as monitor, monitor.serve() as url:
        predict(monitor, log[6000:])
        report = monitor.report().to_dict()
        with urllib.request.urlopen(f"{url.rstrip('/')}/metrics") as answer:
            series = answer.read().decode()
    psi, week = report["features"]["age"]["psi"], report["windows"]["7d"]
    assert psi == pytest.approx(textbook_psi(log.age[:FIRST], log.age[FIRST:]))
    recent = log.age[log.time >= pd.Timestamp(week["window"]["start"]).timestamp()]
    assert week["features"]["age"]["psi"] == pytest.approx(textbook_psi(log.age[:FIRST], recent))
    assert f'streameval_feature_psi{{feature="age",window="all"}} {psi}' in series
    assert main(["show", str(state), "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["features"] == report["features"]


def test_a_feature_that_is_added_has_first_predictions_of_its_own(log, tmp_path):
    with monitor_at(features=["os"], state=tmp_path) as monitor:
        predict(monitor, log[:3000], ["os"])
    with monitor_at(features=["os", "age"], state=tmp_path, alerts="psi(*) > 0.2") as monitor:
        predict(monitor, log[3000:], ["os", "age"])
        found = monitor.report().to_dict()["features"]
        assert [alert["features"] for alert in firing(monitor)] == [["age"]]
    stop = 3000 + FIRST
    assert found["age"]["psi"] == pytest.approx(textbook_psi(log.age[3000:stop], log.age[stop:]))
    assert found["os"]["psi"] == pytest.approx(textbook_psi(log.os[:FIRST], log.os[FIRST:]))


def test_an_alert_fires_and_resolves_without_labels(log):
    told, steady = [], orders(n=4000, seed=3)
    steady = steady.assign(
        id=steady.id + len(log), time=steady.time / 30 + 30 * DAY + START * 29 / 30
    )
    rules = ["psi(*) > 0.2", "psi(amount) > 0.01"]
    with monitor_at(features="*", alerts=rules, on_alert=told.append) as monitor:
        predict(monitor, log[log.time < ONSET], [*FEATURES, "id"])
        assert [alert["state"] for alert in monitor.report().to_dict()["alerts"]] == ["ok", "ok"]
        predict(monitor, log[log.time >= ONSET], [*FEATURES, "id"])
        (alert,) = firing(monitor)
        predict(monitor, steady, [*FEATURES, "id"])
        assert not firing(monitor)
    assert (alert["features"], alert["moved"]["where"]) == (["age"], ["age="])
    assert abs(pd.Timestamp(alert["onset"]).timestamp() - ONSET) < DAY
    since_onset = log.age[-alert["n"] :]
    assert alert["value"] == pytest.approx(textbook_psi(log.age[:FIRST], since_onset), rel=0.02)
    assert [change["state"] for change in told] == ["firing", "ok"]
    assert told[0]["text"].endswith("psi(*) > 0.2 (in 'age')")


def test_an_alert_is_the_same_across_restarts_and_batches(log, tmp_path):
    options = {"features": FEATURES, "alerts": "psi(age) > 0.2"}
    with monitor_at(**options) as monitor:
        predict(monitor, log)
        expected = firing(monitor)
    for part in np.split(np.arange(len(log)), [9000, 16_100, 16_190, 16_900, 23_000]):
        with monitor_at(state=tmp_path, **options) as monitor:
            predict(monitor, log.iloc[part])
            found = firing(monitor)
    keys = ("onset", "event_time", "n", "value", "features")
    assert [found[0][key] for key in keys] == [expected[0][key] for key in keys]


def test_forgetting_a_range_ends_its_alert(log, tmp_path):
    options = {"features": FEATURES, "alerts": "psi(*) > 0.2", "wait": "60d", "state": tmp_path}
    with monitor_at(**options) as monitor:
        predict(monitor, log)
        monitor.forget(5)
        assert firing(monitor)
        psi = monitor.report().to_dict()["features"]["os"]["psi"]
        assert psi == pytest.approx(textbook_psi(log.os[:FIRST].drop(5), log.os[FIRST:]))
        monitor.forget(from_=SINCE, to="2026-02-01")
        assert not firing(monitor)


def test_alerts_by_segment(log):
    log = log.copy()
    log.loc[(log.time >= ONSET) & (log.os == "android"), "amount"] = 0
    with monitor_at(features=["amount"], by="os", alerts="psi(amount) > 0.2 by os") as monitor:
        predict(monitor, log, ["amount"], by="os")
        (alert,) = firing(monitor)
    assert (alert["segment"], alert["moved"]["where"]) == ({"os": "android"}, ["amount=0"])


def test_an_alert_that_waits_says_why(log):
    with monitor_at(features="*", alerts=["psi(os) > 0.2", "psi(oss) > 0.2"]) as monitor:
        predict(monitor, log[:300])
        early, misspelled = monitor.report().to_dict()["alerts"]
    assert (early["state"], misspelled["state"]) == ("waiting", "waiting")
    assert "first 10,000" in early["reason"]
    assert "no prediction has had" in misspelled["reason"]


def test_watch_show_and_merge(log, tmp_path, monkeypatch, capsys):
    def run(line):
        assert main([*shlex.split(line), "--format", "json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    log = log[["time", "label", "score", "age"]].rename(columns={"age": "my age"})
    log.to_csv("log.csv", index=False)
    watch = """watch log.csv --once --feature '*' --alert 'psi("my age") > 0.2' --state a"""
    watched = run(watch)
    assert [alert["state"] for alert in watched["alerts"]] == ["firing"]
    assert run(watch)["alerts"] == watched["alerts"]
    replayed = run(f"replay log.csv --feature '*' --since {SINCE}")
    assert run(f"show a --since {SINCE}")["features"] == replayed["features"]
    other = orders(n=12_000, seed=1).rename(columns={"age": "my age"})[log.columns]
    other.to_csv("other.csv", index=False)
    run("watch other.csv --once --feature '*' --state b")
    pooled = run("merge a b")["features"]["my age"]
    first, later = (
        pd.concat([log[part], other[part]])["my age"] for part in (slice(FIRST), slice(FIRST, None))
    )
    assert pooled["psi"] == pytest.approx(textbook_psi(first, later))


@pytest.mark.slow
def test_dask_with_a_reference(log, tmp_path):
    orders(n=3000, seed=1).to_csv(reference := tmp_path / "reference.csv", index=False)
    for name, part in (("a", log[:9000]), ("b", log[9000:])):
        part.to_csv(tmp_path / f"log-{name}.csv", index=False)
    logs = str(tmp_path / "log-*.csv")
    expected = features_of(logs, reference=reference)
    assert features_of(logs, reference=reference, workers=2) == expected


def test_it_is_withheld_where_many_rows_are_left_out(log):
    log = log[:4000].assign(id=log.id // 3)
    found = features_of(log, id="id", since="2026-01-03")["age"]
    assert found["psi"] is None
    assert "repeat an id" in found["reason"]


def test_weights_count(log):
    log = log[::4].assign(weight=np.tile([1, 3], 3000))
    repeated = log.loc[log.index.repeat(log.weight)]
    after = repeated.time >= ONSET
    found = features_of(log, since=SINCE, weight="weight")["amount"]["psi"]
    assert found == pytest.approx(textbook_psi(repeated.amount[~after], repeated.amount[after]))


def test_rows_that_come_in_runs_are_fewer():
    """Each session's 40 rows have one amount."""
    log = orders(n=12_000).assign(amount=np.random.default_rng(0).random(300).repeat(40))
    found = features_of(log, since=SINCE)["amount"]
    assert (found["psi"] > 0.05, found["psi_at_least"]) == (True, 0)


def test_an_alert_on_the_scores(log):
    reference, (steady, later) = se.BinaryEvaluator(), (log[:6000], log[6000:8000])
    reference.update_many(*orders(n=3000, seed=1)[["label", "score"]].to_numpy().T)
    with monitor_at(reference=reference, alerts="psi > 0.1") as monitor:
        monitor.log_predictions(steady.id, steady.score, time=steady.time)
        assert not firing(monitor)
        monitor.log_predictions(later.id, later.score**3, time=later.time)
        assert [alert["rule"] for alert in firing(monitor)] == ["psi > 0.1"]


def test_an_alert_on_the_scores_of_classes():
    rng, classes = np.random.default_rng(0), ["a", "b", "c"]
    reference = se.MulticlassEvaluator(classes=classes)
    reference.update_many(rng.choice(classes, 2000), rng.dirichlet([1, 1, 1], 2000))
    evaluator = se.MulticlassEvaluator(classes=classes)
    with monitor_at(31, evaluator, reference=reference, alerts="psi > 0.2 for c") as monitor:
        monitor.log_predictions(range(2000), rng.dirichlet([1.7, 0.3, 1], 2000))
        assert not firing(monitor)
        monitor.log_predictions(range(2000, 4000), rng.dirichlet([1, 1, 4], 2000))
        assert firing(monitor)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("psi(*) < 0.2", "bad case"),
        ("psi(os) > 0", "above 0"),
        ("psi(age) > 0.2", "needs feature"),
        ("psi > 0.2", "needs reference"),
    ],
)
def test_refused_alerts(rule, message):
    with pytest.raises(se.InputError, match=message):
        monitor_at(features=["os"], alerts=rule)
