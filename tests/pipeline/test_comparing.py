"""A challenger or a baseline, through every driver."""

import csv
import io
import json
import time
from functools import cache

import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry
from scipy import stats
from sklearn import metrics as sk

import streameval as se
from tests.cli.conftest import run  # noqa: F401
from tests.comparisons import Z, exact_delong, pairs
from tests.replay.helpers import DAY, NEW_YEAR, assert_refused
from tests.replay.test_cluster import dask_client  # noqa: F401 - a fixture
from tests.service.servers import service


def make_log(size=900, seed=0):
    """A fifth of the rows have no challenger."""
    rng, (truths, first, second) = np.random.default_rng(seed), pairs(seed, size, gain=0.8)
    return pd.DataFrame(
        {
            "id": [f"tx{row}" for row in range(size)],
            "time": NEW_YEAR + np.sort(rng.integers(0, 3 * DAY, size)),
            "shop": rng.choice(["north", "south"], size),
            "arm": rng.choice(["control", "treated"], size),
            "label": truths.astype(int),
            "score": first.round(3),
            "new": np.where(rng.random(size) < 0.2, np.nan, second.round(3)),
        }
    )


LOG = make_log()


def assert_paired(part, log, threshold=0.5):
    both, comparison = log.dropna(subset="new"), part["comparison"]
    assert (comparison["n"], comparison["baseline_only"]) == (len(both), len(log) - len(both))
    truths = both.label.to_numpy() == 1
    value, error = exact_delong(truths, both.score.to_numpy(), both.new.to_numpy())
    found = comparison["metrics"]
    assert found["roc_auc"]["interval"] == pytest.approx([value - Z * error, value + Z * error])
    assert found["f1"]["candidate"] == pytest.approx(sk.f1_score(truths, both.new > threshold))
    assert found["brier"]["candidate"] == pytest.approx(sk.brier_score_loss(truths, both.new))


def assert_unpaired(part, baseline, candidate):
    comparison = part["comparison"]
    assert (comparison["baseline_n"], comparison["n"]) == (len(baseline), len(candidate))
    found = comparison["metrics"]["roc_auc"]
    expected = [sk.roc_auc_score(log.label, log.score) for log in (baseline, candidate)]
    assert [found["baseline"], found["candidate"]] == pytest.approx(expected)


def parts_of(report, log):
    """Each part of a report by shop and day, with its rows."""
    yield report, log
    for segment in report["segments"]:
        yield segment, log[log.shop == segment["segment"]["shop"]]
    for day, period in enumerate(report.get("periods", ())):
        yield from parts_of(period, log[(log.time - NEW_YEAR) // DAY == day])


@pytest.fixture
def logs(run):  # noqa: F811
    LOG.to_csv("log.csv", index=False)
    LOG.to_json("log.jsonl", orient="records", lines=True)
    LOG.to_parquet("log.parquet")
    LOG.drop(columns="label").to_csv("scores.csv", index=False)
    wrong = LOG[::7].assign(label=1 - LOG.label)  # which the later rows correct
    pd.concat([wrong, LOG[::-1]])[["id", "label"]].to_csv("labels.csv", index=False)
    return run


COMMANDS = [
    "replay log.csv",
    "replay log.jsonl",
    "replay log.parquet",
    "replay scores.csv --labels-from labels.csv --id id",
    "watch scores.csv --labels-from labels.csv --id id --once --state state",
]
ON_DASK = "replay log.csv --scheduler {scheduler}"


@pytest.mark.parametrize("command", [*COMMANDS, ON_DASK])
@pytest.mark.slow
def test_a_challenger_in_every_part(logs, dask_client, command):  # noqa: F811
    command = command.format(scheduler=dask_client.scheduler.address)
    flags = "--challenger new --challenger-threshold 0.6 --by shop --every 1d --format json"
    report = logs(f"{command} {flags}").report
    for part, rows in parts_of(report, LOG):
        assert_paired(part, rows, 0.6)
    assert report["comparison"]["anytime"] == command.startswith("watch")
    assert any("2 segments are as many separate tests" in note for note in report["notes"])
    if "--state" in command:
        assert logs("show state --format json").report["comparison"] == report["comparison"]
        narrowed = logs("show state --where shop=north --from 2026-01-02 --format json").report
        assert_paired(narrowed, LOG[(LOG.shop == "north") & (LOG.time >= NEW_YEAR + DAY)], 0.6)


@pytest.mark.parametrize("command", COMMANDS)
def test_one_arm_against_the_rest_in_every_part(logs, command):
    report = logs(f"{command} --baseline arm=control --by shop --every 1d --format json").report
    for part, rows in parts_of(report, LOG):
        assert_unpaired(part, rows[rows.arm == "control"], rows[rows.arm != "control"])
        assert part["n"] == len(rows)


@pytest.mark.parametrize("command", [COMMANDS[0], COMMANDS[-1], ON_DASK])
@pytest.mark.parametrize("baseline", ["earlier.seval", "earlier.csv"])
@pytest.mark.slow
def test_an_earlier_run_as_the_baseline(logs, dask_client, command, baseline):  # noqa: F811
    command = command.format(scheduler=dask_client.scheduler.address)
    (earlier := make_log(500, seed=1)).to_csv("earlier.csv", index=False)
    logs("replay earlier.csv --by shop --by arm --save earlier.seval")
    report = logs(f"{command} --baseline {baseline} --by shop --every 1d --format json").report
    for part, rows in parts_of(report, LOG):
        shops = [part["segment"]["shop"]] if "segment" in part else ["north", "south"]
        assert_unpaired(part, earlier[earlier.shop.isin(shops)], rows)
    if "--state" in command:
        shown = logs("show state --where shop=south --format json").report
        assert_unpaired(shown, earlier[earlier.shop == "south"], LOG[LOG.shop == "south"])


def test_a_state_keeps_the_part_of_its_baseline_that_was_asked_for(logs):
    (earlier := make_log(500, seed=1)).to_csv("earlier.csv", index=False)
    logs("replay earlier.csv --by shop --save earlier.seval")
    logs("watch log.csv --once --state state --baseline earlier.seval --where shop=north")
    shown = logs("show state --format json").report
    assert_unpaired(shown, earlier[earlier.shop == "north"], LOG[LOG.shop == "north"])
    logs("watch log.csv --once --state other --baseline earlier.seval --where arm=control")
    assert "not kept by 'arm'" in logs("show other").out
    assert logs("show other --require 'roc_auc_diff > -1'").status == 1
    assert logs("show other --require 'roc_auc_diff > -1' --trust baseline").status == 0


def test_a_state_names_both_sides_as_its_monitor_did(logs):
    logs("watch log.csv --once --state state --score score --challenger new")
    comparison = logs("show state --format json").report["comparison"]
    assert (comparison["baseline_name"], comparison["candidate_name"]) == ("score", "new")


def test_a_monitor_reads_its_baseline_with_the_bins_of_its_evaluator(logs):
    with se.Monitor(se.BinaryEvaluator(max_bins=200), baseline="log.csv") as monitor:
        monitor.log_predictions(LOG.id, LOG.score)
        monitor.log_labels(LOG.id, LOG.label)
    difference = monitor.report().to_dict()["comparison"]["metrics"]["roc_auc"]["diff"]
    assert difference == pytest.approx(0, abs=1e-12)  # the same rows on both sides


def test_a_baseline_without_the_segments_says_so():
    baseline = se.replay_log(make_log(seed=1)).evaluator
    report = se.replay_log(LOG, baseline=baseline, by="shop", where="arm=control").report()
    assert report.segments[0].comparison is None
    assert "not kept by 'arm', so all of it is compared" in report.notes[1]
    assert list(report.cautions) == ["baseline"]
    assert "not kept by 'shop', so no segment is compared" in report.notes[2]


def test_a_window_of_a_replay():
    report = se.replay_log(LOG, challenger="new", window="1d").report().to_dict()
    assert_paired(report, LOG[LOG.time >= pd.Timestamp(report["window"]["start"]).timestamp()])


def test_the_text_opens_with_the_verdict_and_csv_has_the_differences(logs):
    text = logs("replay log.csv --score score --challenger new --by shop").out
    assert text.startswith("The candidate (new) is better than the baseline (score): its roc_auc")
    assert f"no challenger: {LOG.new.isna().sum()} of" in text
    assert "verdict, 1 of 2 tests" in text
    assert "is worse than" in logs("replay log.csv --score label --challenger score").out[:60]
    assert logs("replay log.csv --baseline arm=control").out.startswith("It is undecided whether")
    assert "No labelled row meets --baseline arm=x" in logs("replay log.csv --baseline arm=x").out
    line = "replay log.csv --challenger new --format"
    (row,) = csv.DictReader(io.StringIO(logs(f"{line} csv").out))
    found = logs(f"{line} json").report["comparison"]["metrics"]["f1"]
    assert [float(row[f"f1_diff{end}"]) for end in ("", ".low", ".high")] == [
        found["diff"],
        *found["interval"],
    ]


def test_a_gate_on_a_difference_needs_all_of_the_interval():
    def failures(rule, **options):
        return se.replay_log(LOG, challenger="new", require=rule, **options).failures

    found = (
        se.replay_log(LOG, challenger="new").report().to_dict()["comparison"]["metrics"]["roc_auc"]
    )
    (low, high), (lower, _) = found["interval"], found["anytime_interval"]
    assert not failures([f"roc_auc_diff > {low - 1e-9}", f"roc_auc_diff < {high + 1e-9}"])
    assert len(failures([f"roc_auc_diff > {low + 1e-9}", f"roc_auc_diff < {high - 1e-9}"])) == 2
    assert "anytime interval" in failures(f"roc_auc_diff > {(low + lower) / 2}", anytime=True)[0]
    assert not failures(["fbeta(2)_diff > -0.1", "roc_auc_diff > 0 by shop"], by=["shop", "arm"])
    assert "in 'north'" in failures("roc_auc_diff > 0.5 where shop=north", by="shop")[0]


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("needs --challenger or --baseline", {"require": "recall_diff > 0"}),
        ("no test for a difference in ks", {"require": "ks_diff > 0", "challenger": "new"}),
        ("takes < or >", {"require": "f1_diff == 0", "challenger": "new"}),
        ("not both", {"challenger": "new", "baseline": "arm=control"}),
        ("--challenger-threshold needs --challenger", {"challenger_threshold": 0.1}),
        ("--anytime needs", {"anytime": True}),
        ("no column 'nwe' for --challenger", {"challenger": "nwe"}),
        ("no column 'group' for --baseline", {"baseline": "group=a"}),
        ("column 'shop': 'north' is not a finite number", {"challenger": "shop"}),
        ("--baseline: it has no labelled samples", {"baseline": se.BinaryEvaluator()}),
        ("binary or multiclass", {"challenger": "new", "task": "multilabel"}),
    ],
)
def test_refusals(message, options):
    assert_refused(message, LOG, **options)


def test_a_challengers_decisions_and_bad_cells(run):  # noqa: F811
    log = "label,score,new,said\n1,0.1,0.2,1\n0,0.9,0.8,0\n1,0.9,,\n1,0.9,oops,1\n0,0.1,0.1,\n"
    line = (
        "replay log.csv --challenger new --challenger-prediction said --on-error skip --format json"
    )
    report = run(line, log=log).report
    assert (report["rows"]["rejected"], report["comparison"]["baseline_only"]) == (2, 1)
    assert report["comparison"]["metrics"]["accuracy"]["diff"] == 1


NAMES = ["bird", "cat", "dog"]


def class_cases():
    rng = np.random.default_rng(0)
    truths = rng.integers(0, 3, 300)
    models = [np.array([rng.dirichlet(1 + k * row) for row in np.eye(3)[truths]]) for k in (1, 2)]
    return np.array(NAMES)[truths], *models


def assert_classes_paired(comparison):
    labels, first, second = class_cases()
    own, theirs = (np.array(NAMES)[scores.argmax(1)] == labels for scores in (first, second))
    test = stats.binomtest(int((theirs & ~own).sum()), int((theirs != own).sum()))
    found = comparison["metrics"]
    assert list(found) == ["accuracy", "log_loss", "brier"]
    assert found["accuracy"]["diff"] == pytest.approx(theirs.mean() - own.mean())
    assert found["accuracy"]["p_value"] == pytest.approx(test.pvalue)
    assert found["log_loss"]["candidate"] == pytest.approx(sk.log_loss(labels, second))
    changes = np.subtract(
        *(((s - (labels[:, None] == NAMES)) ** 2).sum(1) for s in (second, first))
    )
    assert found["brier"]["interval"][1] == pytest.approx(changes.mean() + Z * stats.sem(changes))


@pytest.mark.parametrize("shape", ["columns", "lists", "objects"])
def test_classes_have_accuracy_and_the_losses(shape, tmp_path):
    labels, first, second = class_cases()
    log = pd.DataFrame(first, columns=NAMES).assign(label=labels)
    if shape == "columns":
        log[challenger := [f"new_{name}" for name in NAMES]] = second
    else:
        rows = [
            r if shape == "lists" else dict(zip(NAMES[::-1], r[::-1], strict=True))
            for r in second.tolist()
        ]
        log[challenger := "new"] = list(map(json.dumps, rows))
    pd.concat([log, log[:5][[*NAMES, "label"]]]).to_csv(tmp_path / "log.csv", index=False)
    result = se.replay_log(
        tmp_path / "log.csv", task="multiclass", score=NAMES, challenger=challenger
    )
    assert_classes_paired(comparison := result.report().to_dict()["comparison"])
    assert comparison["baseline_only"] == 5


@cache
def lately():
    """One time for all rows, since the clock's pace could make them look like bursts."""
    return int(time.time())


def log_all(monitor, log, *, labels=True):
    for row in log.itertuples():
        new = None if np.isnan(row.new) else row.new
        segment = {"shop": row.shop, "arm": row.arm}
        monitor.log_prediction(row.id, row.score, challenger=new, segment=segment, time=lately())
    if labels:
        monitor.log_labels(log.id, log.label)


def test_a_monitor_compares_from_its_first_challenger_on(tmp_path):
    def monitor(**options):
        by, state = ["shop", "arm"], tmp_path / "state"
        return se.Monitor(se.BinaryEvaluator(), windows="1h", by=by, state=state, **options)

    log = LOG.assign(new=LOG.new.where(LOG.index >= 100))
    with monitor() as first:
        log_all(first, log[:100])
        assert first.report().comparison is None
        log_all(first, log[100:600])
        log_all(first, log[600:], labels=False)
        first.log_labels(log.id[::5], 1 - log.label[::5])
    with monitor(challenger_threshold=0.9) as second:  # which decides no earlier prediction
        second.log_labels(log.id, log.label)
        report = second.report().to_dict()
        (registry := CollectorRegistry()).register(second.collector())
        gain = registry.get_sample_value("streameval_metric_diff", {"window": "1h", "metric": "f1"})
    for part in (report, report["windows"]["1h"]):
        assert_paired(part, log)
    assert gain == pytest.approx(report["comparison"]["metrics"]["f1"]["diff"])


def test_another_challenger_starts_anew(logs):
    line = "watch scores.csv --labels-from labels.csv --id id --once --state state --format json"
    LOG[:500].to_csv("scores.csv", index=False)
    LOG[:300][["id", "label"]].assign(label=1).to_csv("labels.csv", index=False)
    assert logs(f"{line} --challenger score").report["comparison"]["n"] == 300
    LOG[500:].to_csv("scores.csv", index=False, header=False, mode="a")
    LOG[["id", "label"]].to_csv("labels.csv", index=False, header=False, mode="a")
    report = logs(f"{line} --challenger new --discard").report
    assert_paired(report, LOG.assign(new=LOG.new.where(LOG.index >= 500)))
    assert logs(line).report["comparison"] == report["comparison"]
    assert "comparison" not in logs(f"{line} --challenger= --discard").report


def test_a_monitor_with_arms_or_classes():
    with se.Monitor(se.BinaryEvaluator(), by=["shop", "arm"], baseline="arm=control") as monitor:
        log_all(monitor, LOG.assign(new=np.nan))
        assert_unpaired(monitor.report().to_dict(), *(rows for _, rows in LOG.groupby("arm")))
        with pytest.raises(se.InputError, match="no baseline="):
            log_all(monitor, LOG)
    labels, first, second = class_cases()
    with se.Monitor(se.MulticlassEvaluator(NAMES)) as monitor:
        monitor.log_predictions(range(300), first, challenger=second)
        monitor.log_labels(range(300), labels)
        assert_classes_paired(monitor.report().to_dict()["comparison"])


@pytest.mark.parametrize(
    ("message", "evaluator", "options"),
    [
        ("needs a binary task", se.MulticlassEvaluator(), {"challenger_threshold": 0.2}),
        ("not a baseline", se.BinaryEvaluator(), {"challenger_threshold": 0, "baseline": LOG}),
        ("needs baseline=", se.MultilabelEvaluator(["a"]), {"alerts": "accuracy_diff < 0"}),
    ],
)
def test_a_monitor_refuses_at_once_what_it_could_never_compare(message, evaluator, options):
    with pytest.raises(se.InputError, match=message):
        se.Monitor(evaluator, **options)


@pytest.mark.parametrize(
    ("logits", "options", "is_cautioned"),
    [
        (["new"], {}, True),
        (["score"], {"threshold": 0}, True),
        (["new"], {"challenger_threshold": 0.5}, False),
        (["new"], {"challenger_prediction": "label"}, False),
        (["score", "new"], {"threshold": 0}, False),
        ([], {"threshold": 0.3}, False),
    ],
)
@pytest.mark.filterwarnings("ignore:the candidate's scores")
def test_a_threshold_shared_by_logits_and_probabilities(logits, options, is_cautioned):
    log = LOG.dropna().assign(**{name: 8 * LOG[name] - 4 for name in logits})
    cautions = se.replay_log(log, challenger="new", **options).report().cautions
    assert ("challenger_threshold=" in cautions.get("candidate_threshold", "")) == is_cautioned
    if set(options) <= {"threshold"}:
        (duel := se.Comparison(**options)).update_many(log.label, log.score, log.new)
        assert ("set candidate_threshold=" in " ".join(duel.report().notes)) == is_cautioned


@pytest.mark.parametrize("max_bins", [16, None])
def test_the_text_says_where_the_models_decide_unalike(max_bins):
    def text(**options):
        return " ".join(str(se.replay_log(LOG.dropna(), max_bins=max_bins, **options)).split())

    (earlier := se.BinaryEvaluator(threshold=0.3)).update_many(LOG.label, LOG.score)
    words = "The baseline is positive if score > 0.3, and the candidate if score > 0.5."
    assert words in text(baseline=earlier)
    assert words in text(challenger="new", threshold=0.3, challenger_threshold=0.5)
    assert "as it was decided, and the" in text(challenger="new", score="score", prediction="label")
    assert "baseline is positive" not in text(challenger="new") + text(baseline="arm=control")


@pytest.mark.parametrize("decision", [None, "said"])
def test_a_challenger_that_gives_its_confidence(decision):
    log = LOG.dropna().assign(said=LOG.new > 0.5, sure=np.maximum(LOG.new, 1 - LOG.new))
    with pytest.raises(se.InputError, match=r"candidate's scores is below 0\.5"):
        se.replay_log(log, challenger="sure", challenger_prediction=decision)
    upper = log.assign(new=0.5 + log.new / 2)
    assert not se.replay_log(upper, challenger="new", challenger_prediction=decision).warnings


def test_a_challengers_decisions_that_never_name_the_positive_class():
    log = LOG.assign(label=LOG.label.map({1: "fraud", 0: "fine"}), said=(LOG.new > 0.5) * 1)
    message = "never occurs in 'said'"
    assert_refused(message, log, positive="fraud", challenger_prediction="said")
    duel = se.Comparison(positive="fraud")
    duel.update_many(log.label, log.score, candidate_pred=log.said)
    with se.Monitor(se.BinaryEvaluator(positive="fraud")) as monitor:
        monitor.log_predictions(log.id, log.score, challenger_pred=log.said)
        monitor.log_labels(log.id, log.label)
    for report in duel.report(), monitor.report():
        assert "never occurs in 'y_pred'" in report.cautions["positive"]


def test_saving_says_that_it_leaves_the_challenger_out(tmp_path):
    with pytest.warns(UserWarning, match="the baseline only"):
        se.replay_log(LOG, challenger="new", save=tmp_path / "run.seval")
    assert not se.replay_log(LOG, baseline=LOG, save=tmp_path / "run.seval").warnings


def test_too_few_cases_for_an_anytime_interval_is_a_reason():
    result = se.replay_log(LOG[:40], challenger="new", anytime=True, require="roc_auc_diff > -1")
    reason = "because an anytime interval needs 30 cases of each class"
    assert f"No test of roc_auc, average_precision, log_loss, brier, {reason}" in " ".join(
        str(result).split()
    )
    assert reason in result.failures[0]


def test_errors_name_the_challenger():
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        with pytest.raises(se.InputError, match="for the challenger, score must be a number"):
            monitor.log_prediction("a", 0.2, challenger=np.nan)
        with pytest.raises(se.InputError, match=r"ids has 2, score has 2, challenger has 1$"):
            monitor.log_predictions(["a", "b"], [0.2, 0.3], challenger=[0.1])
    log = pd.DataFrame({"label": ["a", "b"], "a": [0.9, 0.3], "b": [0.1, 0.7]})
    options = {"task": "multiclass", "score": ["a", "b"], "challenger": "a"}
    assert_refused("repeat --challenger for each class", log, **options)


def test_a_model_of_several_columns_is_not_named_after_the_first():
    log = pd.DataFrame({"label": ["a", "b"], "a": [0.9, 0.3], "b": [0.1, 0.7], "new": ["b", "b"]})
    result = se.replay_log(log, task="multiclass", score=["a", "b"], challenger_prediction="new")
    assert "the candidate (new) is better than the baseline: " in str(result)


def test_an_alert_on_a_difference(tmp_path):
    rules, changes = ["roc_auc_diff < 0", "recall_diff < -0.9 by shop"], []

    def monitor():
        options = {"alerts": rules, "on_alert": changes.append, "state": tmp_path / "state"}
        return se.Monitor(se.BinaryEvaluator(), by=["shop", "arm"], **options)

    def states(monitor):
        return [alert["state"] for alert in monitor.report().to_dict()["alerts"]]

    worse = LOG.dropna().rename(columns={"score": "new", "new": "score"})
    with monitor() as first:
        assert states(first) == ["waiting", "waiting"]
        log_all(first, worse)
        assert states(first) == ["firing", "ok", "ok"]
    with monitor() as second:
        assert states(second)[0] == "firing"
        log_all(second, LOG.assign(id="again " + LOG.id))
        assert states(second)[0] == "ok"
    assert [(change["rule"], change["state"]) for change in changes] == [
        (rules[0], "firing"),
        (rules[0], "ok"),
    ]
    expected = sk.roc_auc_score(worse.label, worse.new) - sk.roc_auc_score(worse.label, worse.score)
    assert (changes[0]["value"], changes[0]["n"]) == (pytest.approx(expected), len(worse))


@pytest.mark.parametrize("field", ["challenger", "new"])
def test_the_service_takes_a_challenger_from_requests_and_clients(field):
    options = {"challenger": field} if field == "new" else {}
    with service(by=["shop", "arm"], **options) as caller, se.Client(caller.url) as client:
        body = (
            LOG[:400].assign(time=lately()).rename(columns={"new": field}).to_json(orient="records")
        )
        assert caller.send("predictions", body) == {}
        assert (
            "not a finite number"
            in caller.send("predictions", {"id": 1, "score": 0, field: "x"})[1]
        )
        log_all(client, LOG[400:])
        assert client.flush()
        assert_paired(caller.report(), LOG)


def test_the_service_caps_a_challengers_classes():
    labels, first, second = class_cases()
    with service(task="multiclass") as caller:
        rows = [
            {
                "label": label,
                "score": dict(zip(NAMES, own, strict=True)),
                "challenger": dict(zip(NAMES, theirs, strict=True)),
            }
            for label, own, theirs in zip(labels, first, second, strict=True)
        ]
        assert caller.send("predictions", rows) == {}
        flood = rows[0] | {"challenger": {f"c{number}": 0.001 for number in range(300)}}
        assert "200 classes" in caller.send("predictions", flood)[1]
        assert_classes_paired(caller.report()["comparison"])


def test_a_saved_comparison_can_be_shown(run):  # noqa: F811
    both = LOG.dropna()
    (duel := se.Comparison()).update_many(both.label, both.score, both.new)
    duel.save("duel.seval")
    report = run("show duel.seval --require 'roc_auc_diff > 0' --format json").report
    assert report["comparison"] == duel.report().to_dict()["comparison"]
