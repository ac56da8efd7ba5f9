"""`--choose` on every route, against a search of all thresholds; and gates on small segments."""

import csv
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.pipeline.choosing import ThresholdRule
from streameval.reports.page import page_data
from tests.cli.conftest import run  # noqa: F401
from tests.replay.helpers import DAY, assert_refused, random_log, table

LOG = random_log(5, days=2).sort_values("time")
SCREENING = "precision where recall >= 0.9"


def at_each_threshold(log, weight=None):
    log = log.dropna(subset="label")
    truths, weights = log.label.to_numpy() == 1, np.asarray(log.get(weight, np.ones(len(log))))
    said = log.score.to_numpy() > np.append(log.score.unique(), -1)[:, None]
    cells = {"tp": said & truths, "fp": said & ~truths, "fn": ~said & truths}
    points = pd.DataFrame({name: cell @ weights for name, cell in cells.items()})
    return points.eval(
        f"""
        precision = tp / (tp + fp)
        recall = tp / (tp + fn)
        f2 = 5 * tp / (5 * tp + 4 * fn + fp)
        flag_rate = (tp + fp) / {weights.sum()}
        cost = (fp + 4 * fn) / {weights.sum()}
        """
    )


def assert_screens(part, log):
    best = at_each_threshold(log).query("recall >= 0.9").precision.max()
    chosen, known = part["chosen"], log.dropna(subset="label")
    tn, fp, fn, tp = sk.confusion_matrix(known.label, known.score > chosen["threshold"]).ravel()
    assert chosen["metrics"]["precision"] == pytest.approx(best)
    assert chosen["confusion"] == {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


@pytest.mark.parametrize(
    ("rule", "key", "best"),
    [
        ("fbeta(2)", "fbeta(2)", lambda p: p.f2.max()),
        ("cost fn=4 fp=1", "cost", lambda p: p.cost.min()),
        ("cost fp=1 fn=4 where flag_rate<.3", "cost", lambda p: p[p.flag_rate < 0.3].cost.min()),
        (
            "precision where precision < 1",
            "precision",
            lambda p: p.precision.drop_duplicates().nlargest(2).min(),
        ),
        (
            "recall where precision > 0.6 and flag_rate <= 0.5",
            "recall",
            lambda p: p.query("precision > 0.6 and flag_rate <= 0.5").recall.max(),
        ),
    ],
)
def test_each_kind_of_rule_finds_the_best_of_all_thresholds(rule, key, best):
    chosen = se.replay_log(LOG, weight="w", choose=rule).report().to_dict()["chosen"]
    assert chosen["metrics"][key] == pytest.approx(best(at_each_threshold(LOG, "w")))
    assert pickle.loads(pickle.dumps(ThresholdRule.parse(rule))).text == chosen["rule"]


@pytest.mark.parametrize(
    "command",
    [
        "replay log.csv --by shop --every 1d",
        "watch log.csv --once --by shop --every 1d --window 30d",
        "show state",
        "show log.seval",
    ],
)
def test_every_part_has_its_threshold_on_every_route(run, command):  # noqa: F811
    LOG.to_csv("log.csv", index=False)
    run("watch log.csv --once --by shop --save log.seval --state state")
    report = run(f"{command} --choose '{SCREENING}' --format json").report
    for whole in (report, *report.get("windows", {}).values()):
        assert_screens(whole, LOG)
        for part, (_, rows) in zip(whole["segments"], LOG.groupby("shop"), strict=True):
            assert_screens(part, rows)
    if "seval" not in command:
        for part, (_, rows) in zip(report["periods"], LOG.groupby(LOG.time // DAY), strict=True):
            assert_screens(part, rows)
            assert_screens(part["segments"][1], rows[rows.shop == "north"])


def test_a_monitor_and_its_dashboard_choose():
    known = LOG.dropna()
    with se.Monitor(se.BinaryEvaluator(), choose=SCREENING) as monitor:
        monitor.log_predictions(known.index, known.score)
        monitor.log_labels(known.index, known.label)
        assert_screens(monitor.report().to_dict(), LOG)
    with pytest.raises(se.InputError, match="choose= reads like"):
        se.Monitor(se.BinaryEvaluator(), choose="best f1")


def test_text_csv_and_page_show_each_threshold_or_why_there_is_none(run):  # noqa: F811
    log = "label,score,shop\n1,0.987654321,a\n0,0.123456789,a\n1,0.1,b\n0,0.2,b\n"
    line = "replay log.csv --by shop --choose 'recall where precision >= 0.9'"
    status, out, _ = run(line, log=log)
    reason = "For shop = b, no threshold meets precision >= 0.9; the nearest precision is 0.5."
    assert status == 0
    assert "score > 0.2," in out
    assert reason in out
    assert ["shop", "=", "a", "2", "0.123456789"] in [row.split()[:5] for row in out.splitlines()]
    rows = list(csv.DictReader(io.StringIO(run(f"{line} --format csv").out)))
    assert [row["chosen.threshold"] for row in rows] == ["0.2", "0.123456789", ""]
    assert [row["chosen.recall"] for row in rows] == ["0.5", "1.0", ""]
    result = se.replay_log("log.csv", by="shop", choose="recall where precision >= 0.9")
    sections = page_data(result.report(), result.evaluator)["sections"]
    (section,) = [section for section in sections if section["id"] == "chosen"]
    assert [row[2] for row in section["tables"][0]["rows"]] == ["0.2", "0.123456789", "-"]
    assert reason in section["note"]


def test_each_class_has_a_threshold_against_the_rest():
    log = LOG.dropna().assign(label=lambda log: np.where(log.label, "a", "b"))
    log = log.assign(a=log.score, b=1 - log.score)
    report = se.replay_log(log, task="multiclass", score=["a", "b"], choose=SCREENING).report()
    for name, part in report.to_dict()["classes"].items():
        assert_screens(part, log.assign(label=log.label == name, score=log[name]))
    assert "each class has its own" in str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"choose": "recal"}, "did you mean recall"),
        ({"choose": "roc_auc"}, "the same at every threshold"),
        ({"choose": "f1 where ks > 0.2"}, "cannot limit"),
        ({"choose": "flag_rate"}, "only be a limit"),
        ({"choose": "f1 where recall = 0.2"}, "--choose reads like"),
        ({"choose": "f1 where country=DE"}, "--choose reads like"),
        ({"choose": "cost fp=1"}, "--choose reads like"),
        ({"choose": "cost fp=1 fp=2"}, "--choose reads like"),
        ({"choose": "f1 fp=1 fn=2"}, "--choose reads like"),
        ({"choose": "cost fp=-1 fn=2"}, "0 or more"),
        ({"min_n": 5}, "for the rules of --require"),
        ({"min_n": -1, "require": "f1 > 0"}, "--min-n must"),
    ],
)
def test_a_bad_rule_is_refused_before_the_log_is_read(options, message):
    assert_refused(message, "absent.csv", **options)


def test_small_segments_pass_and_are_listed(run):  # noqa: F811
    log = "label,score,shop\n" + "1,0.9,big\n" * 3 + "1,0.1,small\n" + ",0.1,small\n" * 3
    line = "replay log.csv --by shop --format json --require 'recall > 0.5 by shop'"
    assert run(f"{line} --min-n 1", log=log).status == 1
    ending = run(f"{line} --min-n 3")
    big, small = ending.report["gates"]
    assert "exempt" not in big
    assert small.items() >= {"value": 0, "passed": True, "exempt": True, "n": 1}.items()
    assert (
        "1 of 2 segments pass recall > 0.5 by shop for having too few rows: 'small'" in ending.err
    )
    assert "exempt, n = 1" in run(f"{line} --min-n 3 --format text").out
    for rule in ("recall > 0.9", "flag_rate > 0 by shop", "recall > 0 where shop=typo"):
        assert run(f"{line} --min-n 4 --require '{rule}'").status == 1
    assert json.loads(run(f"{line} --min-n 4").out)["gates"][0]["exempt"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_where_gate_fails_on_rows_past_the_cap_that_may_match():
    rows = ("x", "a", 1, 0.9), ("y", "a", 1, 0.9), ("x", "b", 1, 0.1), ("y", "b", 1, 0.9)
    log = table("os shop label score", *rows)
    options = {"by": ["os", "shop"], "max_segments": 2}
    assert not se.replay_log(log, require="recall == 1 where os=x, shop=a", **options).failures
    (failure,) = se.replay_log(log, require="recall == 1 where os=x, shop=b", **options).failures
    assert "but recall is 0.0 in" in failure
    for where in ("os=x", "os=x by shop", "os=x and shop=c"):
        (failure,) = se.replay_log(log, require=f"recall == 1 where {where}", **options).failures
        assert "may be among those past max_segments, in '(overflow)'" in failure
