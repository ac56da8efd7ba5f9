"""What is particular to multiclass and multilabel tasks. `test_laws` has the rest."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.streams import NAMES, assert_same_report, binary_reference, make_stream

STREAM = make_stream("multiclass", 0, n=300, weighted=False)


def from_labels(truths, predictions, **settings):
    evaluator = se.MulticlassEvaluator(**settings)
    evaluator.update_many(list(truths), y_pred=list(predictions))
    return evaluator


def as_dicts(scores):
    return [dict(zip(NAMES, row, strict=True)) for row in scores.tolist()]


TABLES = [
    np.ndarray.tolist,
    as_dicts,
    pd.DataFrame,
    lambda matrix: pd.DataFrame(matrix, columns=NAMES)[NAMES[::-1]],
    lambda matrix: pl.DataFrame(matrix, NAMES),
    lambda matrix: pa.table(dict(zip(NAMES, matrix.T, strict=True))),
    lambda matrix: dict(zip(NAMES, matrix.T, strict=True)),
    lambda matrix: pd.Series(matrix.tolist()),
    lambda matrix: pl.Series(matrix.tolist()),
    lambda matrix: pa.array(as_dicts(matrix)),
]


@pytest.mark.parametrize("table", TABLES)
def test_matrices_come_in_any_form(table):
    evaluator = STREAM.evaluator()
    evaluator.update_many(STREAM.truths, table(STREAM.scores))
    assert_same_report(evaluator, STREAM.at_once(STREAM.evaluator()))
    stream = make_stream("multilabel", 0, n=50, weighted=False)
    evaluator = stream.evaluator()
    evaluator.update_many(table(stream.truths), table(stream.scores))
    assert_same_report(evaluator, stream.at_once(stream.evaluator()))


def test_the_matrix_and_each_class_agree_with_scikit_learn():
    evaluator = STREAM.evaluator()
    view = evaluator["bee"]  # it follows later updates
    STREAM.at_once(evaluator)
    said = np.array(NAMES)[STREAM.scores.argmax(1)]
    assert evaluator.confusion().classes == list(evaluator) == NAMES
    assert (evaluator.confusion().matrix == sk.confusion_matrix(STREAM.truths, said)).all()
    (tn, fp), (fn, tp) = sk.multilabel_confusion_matrix(STREAM.truths, said)[1]
    assert view.confusion() == (tp, fp, fn, tn)
    exact = binary_reference(STREAM.truths == "bee", STREAM.scores[:, 1], STREAM.weights, 0.3)
    got = view.roc_auc(), view.log_loss(), view.f1(threshold=0.3)
    assert got == pytest.approx((exact["roc_auc"], exact["log_loss"], exact["f1"]))
    for average in ("micro", "macro", "weighted"):
        wanted = sk.fbeta_score(STREAM.truths, said, beta=2, average=average)
        assert evaluator.fbeta(2, average) == pytest.approx(wanted)


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_every_key_of_the_report_is_a_method(task):
    stream = make_stream(task, 0, n=60)
    evaluator = stream.at_once(stream.evaluator())
    for key, value in evaluator.report().metrics.items():
        averages = [
            a for a in ("macro_pr", "macro", "micro", "weighted", "samples") if key.endswith(a)
        ]
        name = key.removesuffix(f"_{averages[0]}") if averages else key
        assert getattr(evaluator, name)(*averages) == value


def test_a_class_that_is_neither_seen_nor_predicted_spoils_only_itself():
    evaluator = se.MulticlassEvaluator(["x", "y", "z"])
    evaluator.update_many(["x", "y"], [[0.6, 0.3, 0.1], [0.1, 0.8, 0.1]])
    assert math.isnan(evaluator["z"].roc_auc())
    assert evaluator.roc_auc() == evaluator.average_precision() == evaluator.f1() == 1


def test_a_class_that_is_only_predicted_counts_in_macro_but_not_in_balanced_accuracy():
    evaluator = from_labels("xxxy", "xxzy")
    assert evaluator.balanced_accuracy() == pytest.approx((2 / 3 + 1) / 2)
    assert evaluator.recall() == pytest.approx((2 / 3 + 1 + 0) / 3)


def test_a_mistake_between_two_classes_is_a_true_negative_of_the_third():
    assert from_labels("xyzy", "xzyz")["x"].confusion() == (1, 0, 0, 3)


@pytest.mark.parametrize(("classes", "winner"), [(None, "x"), (["y", "x"], "y")])
def test_a_tie_follows_the_order_of_the_classes(classes, winner):
    evaluator = se.MulticlassEvaluator(classes)
    for scores in [{"y": 0.5, "x": 0.5}] * 3 + [{"x": 0.5, "y": 0.5}] * 3:
        evaluator.update(winner, scores)
        evaluator.update_many([winner], [scores])
    assert evaluator.accuracy() == 1


@pytest.mark.parametrize("route", ["update", "update_many", "merge"])
def test_a_class_missing_from_a_dict_scores_zero_for_earlier_samples_too(route):
    stream = STREAM[STREAM.truths.argsort(kind="stable")]
    seen = np.array(NAMES) <= stream.truths[:, None]
    stream.scores = np.where(seen, stream.scores + 0.001, 0) / 1.004
    dicts = [{k: v for k, v in row.items() if v} for row in as_dicts(stream.scores)]
    evaluator = se.MulticlassEvaluator()
    for start in range(0, 300, 100):
        part = evaluator.empty_copy() if route == "merge" else evaluator
        truths, scores = stream.truths[start : start + 100], dicts[start : start + 100]
        if route == "update":
            list(map(part.update, truths, scores))
        else:
            part.update_many(truths, scores)
        evaluator = part.merge(evaluator) if route == "merge" else evaluator
    assert_same_report(evaluator, stream.at_once(stream.evaluator()))
    list(map(evaluator.revert, stream.truths, dicts))
    assert (evaluator.n, evaluator.classes) == (0, [])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("x", {"x": 2, "y": -1}), ("x", {"x": 3})),
        (("x", {"x": 2, "y": -1}), ("x", {"x": 0.3})),
        (("x", {"x": 2, "y": -1}), ("z", {"x": 2, "y": 1, "z": 5})),
        (("x", {"x": 0.9}), ("x", {"x": 2, "y": -1})),
    ],
)
def test_other_scores_must_name_every_class(first, second):
    evaluator, other = se.MulticlassEvaluator(), se.MulticlassEvaluator()
    evaluator.update(*first)
    other.update(*second)
    before = evaluator.report().to_dict()
    for attempt in (
        lambda: evaluator.update(*second),
        lambda: evaluator.update_many([second[0]], [second[1]]),
        lambda: evaluator.merge(other),
    ):
        with pytest.raises(se.InputError, match="must name every class"):
            attempt()
    assert evaluator.report().to_dict() == before


def test_scores_that_have_left_a_window_bar_nothing():
    evaluator = se.MulticlassEvaluator(window=se.Last(1))
    evaluator.update("x", {"x": 2, "y": -1})
    evaluator.update("x", {"x": 0.6, "y": 0.4})
    evaluator.update("z", {"z": 1.0})
    assert evaluator.classes == ["z"]


@pytest.mark.parametrize(
    ("classes", "sample", "message"),
    [
        (["x", "y"], {"y_true": "x", "score": [0.2, 0.3, 0.5]}, "3 scores, but classes= has 2"),
        (["x", "y"], {"y_true": "z", "y_pred": "x"}, "'z', which is not in classes="),
        (["x", "y"], {"y_true": "x", "y_pred": 1}, "1, which is not in classes="),
        (["x", "y"], {"y_true": "x", "score": {"z": 1}}, "'z', which is not in classes="),
        (None, {"y_true": "x", "score": [0.2, 0.8]}, "needs classes="),
        (None, {"y_true": "x", "score": "x"}, "y_pred="),
        (None, {"y_true": "x", "score": {}}, "empty"),
        (None, {"y_true": "x", "score": {"x": 0.5, "y": math.nan}}, "must be a number"),
        (None, {"y_true": 1, "score": {"0": 0.1, "1": 0.9}}, "differ only in type"),
        (None, {"y_true": None, "y_pred": "x"}, "no label"),
        (None, {"y_true": "x", "y_pred": 0.7}, "no label"),
    ],
)
def test_a_bad_sample_is_named_and_leaves_no_trace(classes, sample, message):
    evaluator = se.MulticlassEvaluator(classes)
    evaluator.update("x", {"x": 0.6, "y": 0.4})
    before = evaluator.report().to_dict()
    with pytest.raises(se.InputError, match=message):
        evaluator.update(**sample)
    with pytest.raises(se.InputError, match=message):
        evaluator.update_many(**{key: [value] for key, value in sample.items()})
    assert evaluator.report().to_dict() == before


def test_ids_passed_as_labels_are_refused():
    evaluator = from_labels(range(5000), [0] * 5000)
    with pytest.raises(se.InputError, match=r"limit is 5,000.*ids"):
        evaluator.update(5000, y_pred=0)
    with pytest.raises(se.InputError, match=r"limit is 5,000.*ids"):
        from_labels(range(100_000), [0] * 100_000)
    assert evaluator.n == 5000


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda ev: ev["zebra"], "no class 'zebra'"),
        (lambda ev: ev.f1("binary"), "average must be one of"),
        (lambda ev: ev.f1("samples"), "multilabel"),
        (lambda ev: ev.recall("macro_pr"), "f1 and fbeta only"),
        (lambda ev: ev.metric("hamming_loss"), "no metric"),
        (lambda ev: ev.interval("roc_auc_macro"), "no interval, because"),
    ],
)
def test_a_question_without_meaning_is_refused(ask, message):
    with pytest.raises(se.InputError, match=message):
        ask(from_labels("xy", "xy"))


@pytest.mark.parametrize(
    "labels", [{"y"}, ["y"], {"y": True}, {"x": 0, "y": 1}, [0, 1], np.array([False, True])]
)
def test_a_set_of_labels_comes_in_any_form(labels):
    evaluator = se.MultilabelEvaluator(["x", "y"], threshold={"y": 0.1})
    evaluator.update(labels, {"y": 0.2})
    evaluator.update_many([labels, set()], y_pred=[labels, set()])
    assert evaluator.report().confusion == {"tp": 2, "fp": 0, "fn": 0, "tn": 4}
    assert evaluator.accuracy() == 1


def test_rankings_over_samples_agree_with_scikit_learn():
    stream = make_stream("multilabel", 0, n=40, digits=1)
    stream = stream[stream.truths.any(1) & ~stream.truths.all(1)]
    evaluator = stream.at_once(stream.evaluator())
    for name in ("roc_auc", "average_precision"):
        options = {"average": "samples", "sample_weight": stream.weights}
        wanted = getattr(sk, f"{name}_score")(stream.truths, stream.scores, **options)
        assert evaluator.metric(f"{name}_samples") == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (({"z"}, [0.1, 0.2]), "'z', which is not in labels="),
        (([1, 0, 1], [0.1, 0.2]), "3 values, but labels= has 2"),
        (([1, 0], [0.1]), "1 values, but labels= has 2"),
        (([2, 0], [0.1, 0.2]), "pass a set"),
        (([0.7, 0], [0.1, 0.2]), "no label"),
        (("x", [0.1, 0.2]), "a value for each label"),
        (({"x"}, {"x": 3.0}), "must name every label"),
    ],
)
def test_a_bad_multilabel_sample_is_named_and_leaves_no_trace(sample, message):
    evaluator = se.MultilabelEvaluator(["x", "y"])
    with pytest.raises(se.InputError, match=message):
        evaluator.update(*sample)
    with pytest.raises(se.InputError, match=message):
        evaluator.update_many([[1, 0], sample[0]], [[0.5, 0.5], sample[1]])
    assert evaluator.n == 0


@pytest.mark.parametrize("classes", [None, [0, 1], [1, 0]])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_whole_numbers_in_a_pandas_index_are_names(classes, order):
    scores = {1: [0.9, 0.1], 0: [0.1, 0.9]}
    frame = pd.DataFrame({name: scores[name] for name in order})
    evaluator, tags = se.MulticlassEvaluator(classes), se.MultilabelEvaluator(classes or [0, 1])
    evaluator.update_many([1, 0], frame)
    evaluator.update(1, frame.iloc[0])
    tags.update_many([{1}, {0}], frame)
    assert evaluator.accuracy() == tags.accuracy() == 1


def test_true_negatives_keep_their_digits_beside_a_dominant_class():
    truths, said, weights = list("yyyx"), list("yyxx"), [1, 1, 1, 1e20]
    evaluator = se.MulticlassEvaluator()
    evaluator.update_many(truths, y_pred=said, weight=weights)
    assert evaluator["x"].confusion() == (1e20, 1, 0, 2)
    assert (evaluator.mcc(), evaluator.cohen_kappa()) == pytest.approx(((2 / 3) ** 0.5, 0.8))
