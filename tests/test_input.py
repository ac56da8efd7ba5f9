"""What may be passed in, and that a refusal is clear and leaves no trace."""

import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streameval as se

CONTAINERS = [
    list,
    tuple,
    iter,
    np.array,
    lambda values: np.repeat(values, 2)[::2],
    lambda values: np.array(values, object),
    lambda values: pd.Series(values, index=range(5, 5 + len(values))),
    lambda values: pd.Series(values).convert_dtypes(),
    lambda values: pd.Series(values, dtype="category"),
    pl.Series,
    pa.array,
    lambda values: pa.chunked_array([values[:1], values[1:]]),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("labels", "positive"),
    [([True, False, True], None), ([1, -1, 1], None), ([1.0, 0.0, 1.0], None), (list("aba"), "a")],
)
def test_columns_come_in_any_container(container, labels, positive):
    evaluator = se.BinaryEvaluator(positive=positive)
    evaluator.update_many(
        container(labels), container([0.9, 0.6, 0.2]), weight=container([1, 2, 4])
    )
    assert evaluator.confusion() == (1, 2, 4, 0)


@pytest.mark.parametrize("label", [True, 1, 1.0, np.True_, np.int8(1), np.float32(1)])
@pytest.mark.parametrize("score", [0.75, 3, np.float32(0.75), np.float64(0.75), Decimal("0.75")])
def test_single_values_come_in_any_numeric_type(label, score):
    evaluator = se.BinaryEvaluator()
    for _ in range(3):  # the first takes the checked route, and the rest may not
        evaluator.update(label, score)
    assert evaluator.confusion() == (3, 0, 0, 0)
    assert evaluator.roc_curve().thresholds[0] == score


BAD_SAMPLES = [
    ({"y_true": "fraud"}, "'fraud'.*positive="),
    ({"y_true": 2}, "positive="),
    ({"y_true": None}, "None"),
    ({"y_true": math.nan}, "nan"),
    ({"y_true": pd.NA}, "NA"),
    ({"y_true": 0.9}, "0.9.*score="),
    ({"y_true": {}}, "single label"),
    ({"y_pred": 0.9}, "y_pred is 0.9"),
    ({"y_pred": Decimal("0.9")}, "y_pred is Decimal.*no label"),
    ({"y_pred": math.nan}, "y_pred is nan"),
    ({"score": math.nan}, "score must be a number"),
    ({"score": "0.5"}, "score must be a number"),
    ({"score": 1j}, "score must be a number"),
    ({"score": math.inf}, "1e.290"),
    ({"score": -1e291}, "1e.290"),
    ({"score": 10**400}, "1e.290"),
    ({"weight": -1}, "weight must be 0, or"),
    ({"weight": 1e-200}, "weight must be 0, or"),
    ({"weight": math.inf}, "weight must be 0, or"),
    ({"weight": math.nan}, "weight must be a number"),
    ({"time": "2026-01-01"}, "datetime or epoch seconds"),
    ({"time": math.nan}, "datetime or epoch seconds"),
    ({"time": pd.NaT}, "datetime or epoch seconds"),
    ({"time": 1.8e12}, "epoch seconds"),
]


@pytest.mark.parametrize("window", [None, se.Last(5), se.Sliding("1h"), se.Decay(9)], ids=repr)
@pytest.mark.parametrize(("fault", "message"), BAD_SAMPLES)
def test_a_bad_sample_is_named_and_leaves_no_trace(window, fault, message):
    good = {"y_true": 1, "score": 0.5, "y_pred": 1, "weight": 1.0, "time": 100.0}
    evaluator = se.BinaryEvaluator(window=window)
    evaluator.update(**good)
    before = evaluator.report().to_dict()
    with pytest.raises(se.InputError, match=message):
        evaluator.update(**good | fault)
    columns = {key: [good[key]] * 300 + [value] for key, value in (good | fault).items()}
    with pytest.raises(se.InputError, match=f"sample 300: .*{message}"):
        evaluator.update_many(**columns)
    assert evaluator.report().to_dict() == before


@pytest.mark.parametrize("label", [None, math.nan, 0.9])
def test_naming_the_positive_class_does_not_make_a_blank_negative(label):
    evaluator = se.BinaryEvaluator(positive="spam")
    with pytest.raises(se.InputError):
        evaluator.update(label, 0.5)
    with pytest.raises(se.InputError, match="sample 1"):
        evaluator.update_many(["spam", label], [0.5, 0.5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_true": [1, 0], "score": [0.5]}, "y_true has 2, score has 1"),
        ({"y_true": [1], "score": [0.5], "weight": [1, 2]}, "weight has 2"),
        ({"y_true": [1], "score": [[0.4, 0.6]]}, r"shape \(1, 2\)"),
        ({"y_true": 1, "score": 0.5}, "an entry for each sample"),
        ({"y_true": {0, 1}, "score": [0.1, 0.9]}, "an entry for each sample"),
        ({"y_true": [1]}, "a score, a y_pred, or both"),
        ({"y_true": pa.array([1, None]), "score": [0.1, 0.9]}, "sample 1"),
        ({"y_true": [1, 0], "score": pl.Series([0.1, None])}, "sample 1"),
        ({"y_true": [1, 0], "score": np.ma.array([0.1, 0.9], mask=[0, 1])}, "masked"),
    ],
)
def test_a_malformed_batch_is_refused(arguments, message):
    with pytest.raises(se.InputError, match=message):
        se.BinaryEvaluator().update_many(**arguments)


def test_an_empty_batch_changes_nothing():
    for evaluator in (
        se.BinaryEvaluator(),
        se.MulticlassEvaluator(),
        se.MultilabelEvaluator(["a", "b"]),
    ):
        evaluator.update_many([], [])
        se.Segmented(evaluator, "shop").update_many([], [], segment={"shop": []})
        assert evaluator.n == 0


def test_times_come_in_any_form():
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    forms = [
        noon,
        noon.replace(tzinfo=None),
        noon.astimezone(timezone(timedelta(hours=-7))),
        noon.timestamp(),
        int(noon.timestamp()),
        np.datetime64("2026-03-01T12:00:00.000000000"),
        pd.Timestamp(noon),
    ]
    for time in forms:
        for column in ([time], pd.Series([time]), time):
            evaluator = se.BinaryEvaluator(window=se.Sliding("1m"))
            evaluator.update(1, 0.5, time=time)
            evaluator.update_many([1], [0.5], time=column)
            assert (evaluator.n, evaluator.report().window["end"]) == (2, "2026-03-01T12:00:01Z")
    evaluator.advance(date(2026, 3, 2))
    assert evaluator.report().window["end"] == "2026-03-02T00:00:01Z"


@pytest.mark.parametrize(
    "settings",
    [
        {"threshold": math.nan},
        {"threshold": "high"},
        {"max_bins": 1},
        {"max_bins": 2.5},
        {"positive": 0.5},
        {"window": 1000},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))) as caught:
        se.BinaryEvaluator(**settings)
    assert isinstance(caught.value, se.StreamEvalError)


@pytest.mark.parametrize(
    "wrong",
    [{"y_true": 0}, {"score": 0.91}, {"weight": 2.5}, {"weight": 1}, {"y_pred": 1}, {"weight": 0}],
)
def test_a_sample_that_was_never_counted_cannot_be_reverted(wrong):
    evaluator, sample = se.BinaryEvaluator(), {"y_true": 1, "score": 0.9, "weight": 2}
    evaluator.update(**sample)
    evaluator.update(0, 0.1)
    before = evaluator.report().to_dict()
    with pytest.raises(se.InputError, match="not counted"):
        evaluator.revert(**sample | wrong)
    assert evaluator.report().to_dict() == before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (se.BinaryEvaluator(threshold=0.8), "threshold: 0.5 and 0.8"),
        (se.BinaryEvaluator(max_bins=None), "max_bins: 16384 and None"),
        (se.BinaryEvaluator(positive="a"), "positive: None and 'a'"),
        (se.BinaryEvaluator(window=se.Sliding("1h")), r"window: None and Sliding\('1h'\)"),
        (se.MulticlassEvaluator(), "with a MulticlassEvaluator"),
    ],
)
def test_a_refused_merge_names_both_settings(other, message):
    with pytest.raises(se.InputError, match=message):
        se.BinaryEvaluator().merge(other)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda ev: ev.metric("auc"), "roc_auc"),
        (lambda ev: ev.bounds("roc_auc", threshold=0.3), "takes none"),
        (lambda ev: ev.interval("ks"), "these do: accuracy"),
        (lambda ev: ev.interval("recall", 95), "such as 0.95"),
        (lambda ev: ev.metric("fbeta"), "needs beta"),
        (lambda ev: ev.fbeta(-1), "beta must be"),
        (lambda ev: ev.f1(threshold=math.nan), "threshold must be a number"),
        (lambda ev: ev.precision(prevalence=2), "from 0 to 1"),
        (lambda ev: ev.ece(bins=0), "bins must be"),
    ],
)
def test_a_question_without_meaning_is_refused(ask, message):
    with pytest.raises(se.InputError, match=message):
        ask(se.BinaryEvaluator())
