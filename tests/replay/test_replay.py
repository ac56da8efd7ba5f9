import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import softmax
from sklearn import metrics

import streameval as se
from tests.replay.helpers import (
    DAY,
    HOUR,
    NEW_YEAR,
    assert_refused,
    assert_scores,
    random_log,
    table,
)

pytestmark = pytest.mark.usefixtures("small_batches")


def replayed(log, **flags):
    return se.replay_log(log, **flags).report().to_dict()


def test_paths_and_frames_of_any_kind_are_pooled(tmp_path):
    log = random_log(1)
    log[:100].to_csv(tmp_path / "a.csv")
    log[100:200].to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    log[200:300].to_parquet(tmp_path / "c.parquet")
    frames = [log[300:400], pl.from_pandas(log[400:500]), pa.table(log[500:])]
    result = se.replay_log(iter([tmp_path, *frames]), weight="w")
    used = log.label.count()
    assert_scores(result.report().to_dict(), log, "w")
    assert result.evaluator.n == used
    assert result.rows == {"read": 600, "used": used, "unlabelled": 600 - used, "rejected": 0}
    assert repr(result) == str(result.report())


def test_importing_the_package_leaves_the_heavy_libraries_alone():
    code = "import sys, streameval; print(*{'pyarrow', 'typer', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


@pytest.mark.parametrize(
    ("every", "frequency"), [("1d", "D"), ("1w", "W-SUN"), (timedelta(days=7), "W-SUN")]
)
def test_periods_and_their_segments_for_rows_in_any_order(every, frequency):
    log = random_log(2)
    report = replayed(log, every=every, by="shop", weight="w")
    periods = log.groupby(pd.to_datetime(log.time, unit="s").dt.to_period(frequency))
    for found, (period, rows) in zip(report["periods"], periods, strict=True):
        assert found["start"] == f"{period.start_time.isoformat()}Z"
        assert found["end"] == f"{(period + 1).start_time.isoformat()}Z"
        assert_scores(found, rows, "w")
    for found, rows in [(report, log), (report["periods"][1], list(periods)[1][1])]:
        for segment, (shop, part) in zip(found["segments"], rows.groupby("shop"), strict=True):
            assert segment["segment"] == {"shop": shop}
            assert_scores(segment, part, "w")


def test_only_periods_with_rows_are_listed_and_each_holds_its_start():
    log = table("time label score", (-1, 1, 0.9), (0, 1, 0.9), (5 * HOUR, None, 0.9))
    periods = replayed(log, every="1h", time_format="s")["periods"]
    assert [(period["start"], period["n"]) for period in periods] == [
        ("1969-12-31T23:00:00Z", 1),
        ("1970-01-01T00:00:00Z", 1),
        ("1970-01-01T05:00:00Z", 0),
    ]


def test_periods_of_rows_count_the_unlabelled_too():
    log = random_log(3)
    periods = replayed(log, every=250)["periods"]
    assert [(p["first_row"], p["last_row"]) for p in periods] == [(1, 250), (251, 500), (501, 600)]
    for period in periods:
        assert_scores(period, log[period["first_row"] - 1 : period["last_row"]])


def test_a_window_of_rows_holds_the_last_samples_and_leaves_the_periods_whole():
    log = random_log(5)
    report = replayed(log, window=150, every=300, weight="w")
    assert_scores(report, log.dropna()[-150:], "w")
    assert_scores(report["periods"][0], log[:300], "w")
    assert report["rows"]["used"] == len(log.dropna())


@pytest.mark.parametrize("window", ["60h", se.Sliding("60h", step="1h")])
def test_a_window_of_time_closes_at_the_last_prediction_even_without_a_label(window):
    log = random_log(6)
    end = NEW_YEAR + 21 * DAY
    log.loc[300, ["time", "label"]] = end, np.nan
    assert_scores(replayed(log, window=window, by="shop"), log[log.time >= end - 59 * HOUR])


def test_segments_past_the_cap_are_pooled():
    log = random_log(7).dropna()
    report = replayed(log, by="shop", max_segments=1)
    first, rest = report["segments"]
    assert_scores(first, log[log.shop == log.shop.iloc[0]])
    assert_scores(rest, log[log.shop != log.shop.iloc[0]])
    assert rest["overflow"]
    assert "raise max_segments=" in report["notes"][-1]


def test_the_evaluator_keeps_the_positive_class():
    log = table("label score", ("spam", 0.9), ("ham", 0.8), ("Spam", 0.2), ("news", 0.1))
    result = se.replay_log(log, positive="spam", negative="*")
    assert result.report().to_dict()["negative_values"] == ["ham", "news"]
    result.evaluator.update("spam", 0.7)
    assert tuple(result.evaluator.confusion()) == (2, 1, 1, 1)
    zero = se.replay_log(table("label score", (0, 0.9), (1, 0.2)), positive=0).evaluator
    assert (zero.positive, zero.roc_auc()) == (0, 1)


@pytest.mark.parametrize("form", ["columns", "lists", "objects"])
def test_multiclass_logits(form):
    rng, classes = np.random.default_rng(8), ["ant", "bee", "fly"]
    logits, truths = rng.normal(size=(300, 3)), rng.choice(classes, 300)
    columns, flags = {
        "columns": (dict(zip(classes, logits.T, strict=True)), {"score": classes}),
        "lists": ({"score": logits.tolist()}, {"classes": "ant, bee,fly"}),
        "objects": ({"score": [dict(zip(classes, row, strict=True)) for row in logits]}, {}),
    }[form]
    log = pa.table({"label": truths, **columns})
    found = replayed(log, task="multiclass", softmax=True, **flags)["metrics"]
    chances = softmax(logits, axis=1)
    guesses = np.array(classes)[logits.argmax(axis=1)]
    assert found["f1_macro"] == pytest.approx(metrics.f1_score(truths, guesses, average="macro"))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truths, chances))
    assert found["roc_auc_macro"] == pytest.approx(
        metrics.roc_auc_score(truths, chances, multi_class="ovr")
    )


def test_a_class_that_a_later_log_brings_scored_0_before():
    early = pa.table({"label": ["a", "b"], "score": [{"a": 0.8, "b": 0.2}, {"a": 0.3, "b": 0.7}]})
    late = pa.table({"label": ["c"], "score": [{"a": 0.4, "c": 0.6}]})
    evaluator = se.replay_log([early, late], task="multiclass").evaluator
    assert (evaluator.classes, evaluator["c"].roc_auc()) == (["a", "b", "c"], 1)


def test_multilabel_with_a_threshold_each():
    rng = np.random.default_rng(9)
    truths, scores = rng.random((200, 2)) < 0.4, rng.random((200, 2))
    log = pa.table(dict(zip("abpq", [*truths.T, *scores.T], strict=True)))
    flags = {"label": ["a", "b"], "score": ["p", "q"], "threshold": [0.2, 0.7]}
    report = replayed(log, task="multilabel", **flags)
    expected = metrics.f1_score(truths, scores > [0.2, 0.7], average=None)
    assert [report["classes"][name]["metrics"]["f1"] for name in "ab"] == pytest.approx(expected)


def test_exact_and_max_bins_reach_the_sketch():
    log = random_log(10)
    assert se.replay_log(log, exact=True).evaluator.max_bins is None
    assert "max_bins, or give exact=True" in replayed(log, max_bins=4)["notes"][0]


def test_gates_hold_at_their_limit_and_fail_when_undefined():
    log = table("label score", (1, 0.9), (1, 0.2))
    result = se.replay_log(log, require=["recall>=.5", "recall > 0.5", "roc_auc <= 1"])
    assert result.report().to_dict()["gates"] == [
        {"rule": "recall >= 0.5", "value": 0.5, "passed": True},
        {"rule": "recall > 0.5", "value": 0.5, "passed": False},
        {"rule": "roc_auc <= 1", "value": None, "passed": False},
    ]
    assert len(result.failures) == 2
    assert "roc_auc is undefined because" in result.failures[1]


def test_scores_outside_0_and_1_warn_only_under_the_default_threshold():
    log = table("label score", (1, 2.5), (0, -1.0))
    with pytest.warns(UserWarning, match=r"scores are outside \[0, 1\]"):
        se.replay_log(log)
    assert se.replay_log(log, threshold=0.5).warnings == []


def test_progress_counts_the_rows_and_bytes_of_both_logs(tmp_path):
    (tmp_path / "p.csv").write_text("id,score\n1,0.9\n2,0.1\n")
    (tmp_path / "l.csv").write_text("id,label\n1,1\n")
    told = []
    flags = {"labels_from": tmp_path / "l.csv", "id": "id"}
    se.replay_log(tmp_path / "p.csv", **flags, progress=lambda *news: told.append(news))
    assert (told[0], told[-1]) == ((2, 21 / 34), (3, 1))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"require": "roc_acu > 0.9"}, "did you mean roc_auc"),
        ({"require": "f1 > 0.9", "task": "multiclass"}, "no metric 'f1'"),
        ({"require": "f1 => 0.9"}, "a rule reads like"),
        ({"require": "f1 > nan"}, "a rule reads like"),
        ({"every": 0}, "--every is a number of rows"),
        ({"every": 1.5}, "--every is a number of rows"),
        ({"every": "1 month"}, "--every must be a duration"),
        ({"window": "-5"}, "--window is a number of rows"),
        ({"exact": True, "max_bins": 9}, "takes no --max-bins"),
        ({"max_bins": 1}, "--max-bins must be"),
        ({"by": "shop", "max_segments": 0}, "--max-segments must be"),
        ({"threshold": float("nan")}, "--threshold must be"),
        ({"threshold": [0.1, 0.2]}, "need --task multilabel"),
        ({"threshold": 0.1, "task": "multiclass"}, "takes no --threshold"),
        ({"classes": "a,,b", "task": "multiclass"}, "blank name"),
        ({"task": "regression"}, "--task is"),
        ({"wait": "1d"}, "need --id or --labels-from"),
    ],
)
def test_bad_settings_are_refused_before_the_log_is_sought(flags, message):
    assert_refused(message, "absent.csv", **flags)
