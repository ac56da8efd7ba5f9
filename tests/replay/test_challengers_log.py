"""Two logs of the same cases."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streameval as se
from tests.cli.conftest import run  # noqa: F401
from tests.pipeline.test_comparing import LOG, assert_paired, parts_of
from tests.replay.helpers import DAY, NEW_YEAR, assert_refused, assert_scores, table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OLD = LOG.drop(columns="new")
NEW = LOG.dropna()[["id", "new"]].rename(columns={"new": "score"}).sample(frac=1, random_state=0)


def report_of(old, new, **options):
    return se.replay_log(old, challenger_from=new, **{"id": "id"} | options).report().to_dict()


@pytest.mark.parametrize("labels_apart", [False, True])
def test_every_part_is_paired_by_id(small_batches, labels_apart):
    strangers = table("id score", ("x", 0.1), ("y", 0.2))
    old, options = OLD, {"by": "shop", "every": "1d", "challenger_threshold": 0.4}
    if labels_apart:
        old, options["labels_from"] = OLD.drop(columns="label"), OLD[["id", "label"]][::-1]
    report = report_of(old, pd.concat([strangers, NEW]), **options)
    for part, rows in parts_of(report, LOG):
        assert_paired(part, rows, 0.4)
        assert_scores(part, rows)
    fates = {"matched": len(NEW), "unmatched": 2, "duplicate": 0, "rejected": 0}
    assert report["challengers"] == {"read": len(NEW) + 2} | fates
    assert report["comparison"]["candidate_only"] == 2


def test_cases_that_one_log_lacks_are_told_in_every_output(run):  # noqa: F811
    OLD[3:].to_csv("old.csv", index=False)
    LOG[:-2][["id"]].assign(p=0.5).to_csv("new.csv", index=False)
    ending = run("replay old.csv --challenger-from new.csv --id id --challenger p --html page.html")
    text = " ".join(ending.out.split())
    assert "candidate (new.csv) is worse than the baseline (old.csv)" in text
    assert "Challengers: 898 read, 895 matched, 3 unmatched" in text
    for output in (text, Path("page.html").read_text()):
        assert "have no challenger, and 3 of the challenger" in output
    assert (ending.status, ending.err) == (0, "")


def test_the_first_of_a_repeated_id_stands_with_a_caution(small_batches):
    old, new = pd.concat([OLD, OLD[:1].assign(score=0)]), pd.concat([NEW, NEW[:2].assign(score=0)])
    with pytest.warns(UserWarning, match="1 of the baseline's rows and 2 of the challenger's rep"):
        report = report_of(old, new)
    assert report["comparison"]["metrics"]["roc_auc"]["diff"] is None
    assert_paired(report_of(old, new, trust="repeated_ids"), LOG)
    assert (report["rows"]["duplicate"], report["challengers"]["duplicate"]) == (1, 2)


def test_an_id_that_came_back_after_its_wait_is_not_guessed():
    old = table("id time score", ("a", NEW_YEAR, 0.5), ("a", NEW_YEAR + 9 * DAY, 0.5))
    report = report_of(old, table("id score", ("a", 0.9)), labels_from=OLD, wait="1d")
    assert (report["challengers"]["matched"], report["challengers"]["ambiguous"]) == (0, 1)
    assert "several cases" in report["cautions"]["repeated_ids"]


def test_labels_that_the_second_log_contradicts(small_batches):
    new = NEW.merge(OLD[["id", "label"]]).astype({"label": float})
    assert "contradicted" not in report_of(OLD, new)["cautions"]
    new.loc[:2, "label"], new.loc[3:9, "label"] = 1 - new.label[:3], np.nan
    with pytest.warns(UserWarning, match="different labels to 3 of"):
        report = report_of(OLD, new)
    assert report["comparison"]["contradicted_labels"] == 3
    assert report["comparison"]["metrics"]["roc_auc"]["diff"] is None
    assert_paired(report_of(OLD, new, trust="contradicted"), LOG)


@pytest.mark.parametrize("new", [NEW.assign(id="x" + NEW.id), NEW[:0]])
def test_logs_that_share_no_case_fail_a_gate(new):
    result = se.replay_log(OLD, challenger_from=new, id="id", require="f1_diff > -1")
    assert result.failures
    assert "no case is in both" in result.warnings[0]


def test_a_filter_and_bad_rows_account_for_the_second_log(small_batches):
    new = pd.concat([NEW.astype(str), table("id score", ("x", "oops"))])
    report = report_of(OLD, new, where="shop=north", on_error="skip", examples=2)
    assert_paired(report, north := LOG[LOG.shop == "north"])
    matched = north.new.count()
    fates = {"matched": matched, "filtered": len(NEW) - matched, "rejected": 1}
    assert report["challengers"] == {"read": len(new), "unmatched": 0, "duplicate": 0} | fates
    assert report["rows"]["rejected"] == 0


def test_rows_in_order_and_a_database(tmp_path):
    both = LOG.dropna()
    assert_paired(report_of(both, both[["new"]], id=None, in_order=True, challenger="new"), both)
    with closing(sqlite3.connect(path := tmp_path / "new.db")) as database:
        NEW.to_sql("scores", database)
    query = "select id, score from scores"
    assert_paired(report_of(OLD, f"sqlite:///{path}", challenger_query=query), LOG)


def test_classes_whose_scores_come_in_another_order(small_batches):
    rng, names = np.random.default_rng(0), np.array(["cat", "dog", "emu"])
    truths, (own, theirs) = rng.integers(0, 3, 300), rng.dirichlet([1] * 3, (2, 300))
    old = pd.DataFrame(own, columns=names).assign(id=range(300), label=names[truths])
    new = pd.DataFrame(theirs, columns=names).assign(id=range(300))[:9:-1]
    report = report_of(old, new, task="multiclass", score=[*names], challenger=[*names[::-1]])
    found, expected = report["comparison"]["metrics"], theirs[range(10, 300), truths[10:]]
    assert found["log_loss"]["candidate"] == pytest.approx(-np.log(expected).mean())
    assert found["accuracy"]["candidate"] == pytest.approx((theirs.argmax(1) == truths)[10:].mean())


def test_a_challenger_that_scores_only_its_top_classes(small_batches):
    tops = np.random.default_rng(0).permuted(np.tile(range(40), (2, 300, 1)), axis=2)[..., :2]
    own, theirs = ([f'{{"c{a}": 0.6, "c{b}": 0.3}}' for a, b in top] for top in tops)
    log = pd.DataFrame({"id": range(300), "score": own, "new": theirs})
    log["label"] = [f"c{top[row % 2]}" for row, top in enumerate(tops[1])]
    report = report_of(log, log[:9:-1], task="multiclass", challenger="new")
    found = report["comparison"]["metrics"]
    assert (report["comparison"]["n"], found["accuracy"]["candidate"]) == (290, 0.5)
    assert found["log_loss"]["candidate"] == pytest.approx(-np.log([0.6, 0.3]).mean())


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_challenger_may_spell_a_class_in_another_case(is_apart):
    log = table("id label old new", (1, "cat", "dog", "CAT"), (2, "dog", "dog", "Dog"))
    options = {"task": "multiclass", "prediction": "old", "challenger_prediction": "new"}
    report = report_of(log, log if is_apart else None, **options)
    assert report["comparison"]["metrics"]["accuracy"]["candidate"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": None}, "name that column with --id"),
        ({"id": None, "in_order": True}, f"900 rows of predictions and {len(NEW)} of the chall"),
        ({"baseline": "arm=control"}, "--challenger-from or --baseline, not both"),
        ({"task": "multilabel"}, "binary or multiclass"),
        ({"challenger": "p"}, "no column 'p' for --challenger;"),
        ({"challenger_from": NEW[["id"]]}, "with --challenger or --challenger-prediction"),
        ({"challenger_from": None, "challenger_query": "select"}, "needs --challenger-from"),
    ],
)
def test_what_is_refused(options, message):
    assert_refused(message, OLD, **{"challenger_from": NEW, "id": "id"} | options)


@pytest.mark.parametrize("command", ["watch old.csv --once", "serve"])
def test_a_monitor_points_to_a_column(run, command):  # noqa: F811
    ending = run(f"{command} --challenger-from new.csv --id id")
    assert ending.status == 2
    assert "name the second with --challenger" in " ".join(ending.err.split())
