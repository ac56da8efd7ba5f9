"""For training loops and notebooks: reset, padding, logits, and reports as data frames."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import streameval as se
from tests.streams import assert_same_report, make_stream
from tests.test_laws import WINDOWS
from tests.test_tensors import MAKERS

RNG = np.random.default_rng(0)
NAMES = list("lkjihgfedcba")
CODES = RNG.integers(12, size=200)
LOGITS = (3 * RNG.normal(size=(200, 12)) + 4 * np.eye(12)[CODES]).astype(np.float32).astype(float)
IS_REAL = RNG.random(200) < 0.7
PADDED, POISONED = np.where(IS_REAL, CODES, -100), np.where(IS_REAL[:, None], LOGITS, np.nan)


def of_real_rows(names=range(12)):
    evaluator = se.MulticlassEvaluator(names)
    evaluator.update_many(np.array(names)[CODES[IS_REAL]], softmax(LOGITS[IS_REAL], axis=1))
    return evaluator


@pytest.mark.parametrize("window", WINDOWS, ids=repr)
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_after_a_reset_an_evaluator_is_as_new(task, window):
    stream = make_stream(task, 0, n=120)
    evaluator = stream.evaluator(window=window)
    stream[60:].one_by_one(evaluator.update)
    evaluator.reset()
    assert pickle.dumps(evaluator) == pickle.dumps(evaluator.empty_copy())
    stream[:60].one_by_one(evaluator.update)
    assert_same_report(evaluator, stream[:60].at_once(evaluator.empty_copy()))


def test_a_reset_forgets_segments_classes_and_spellings():
    segmented = se.Segmented(se.MulticlassEvaluator(), "os", max_segments=1)
    segmented.update("cat", {"cat": 5.0, "dog": -1.0}, segment={"os": "x"})
    segmented.reset()
    segmented.update("fox", {"fox": 1.0}, segment={"os": "y"})
    assert [(key, part.classes) for key, part in segmented.items()] == [({"os": "y"}, ["fox"])]
    assert segmented.n == 1

    binary = se.BinaryEvaluator(positive="spam")
    binary.update_many(["junk", "ham"] * 20, [0.9, 0.1] * 20)
    assert binary.report().cautions
    binary.reset()
    binary.update_many(["spam", "ham"] * 20, [0.9, 0.1] * 20)
    assert not binary.report().cautions

    live, counts = se.LabelFreeEvaluator(binary), se.ConfusionCounts()
    live.update(0.9)
    counts.update(1, 1)
    live.reset()
    counts.reset()
    assert (live.n, counts.n) == (0, 0)


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, lambda a: iter(a.tolist()), *MAKERS.values()]
)
def test_padding_is_left_out_and_logits_become_probabilities(form):
    batched, singly = (se.MulticlassEvaluator(range(12), softmax=True, ignore=-100) for _ in "ab")
    batched.update_many(form(PADDED), form(POISONED))
    batched.update_many(form(PADDED[~IS_REAL]), form(POISONED[~IS_REAL]))
    for label, logits in zip(form(PADDED), form(POISONED), strict=True):
        singly.update(label, logits)
    assert_same_report(batched, of_real_rows())
    assert_same_report(singly, of_real_rows())
    for label, logits in zip(form(PADDED), form(POISONED), strict=True):
        batched.revert(label, logits)
    assert batched.n == 0


@pytest.mark.parametrize("classes", [NAMES, None])
@pytest.mark.parametrize(
    "form",
    [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda c: pd.DataFrame(c).to_dict("records")],
)
def test_named_logits_revert_in_any_order(form, classes):
    evaluator = se.MulticlassEvaluator(classes, softmax=True, ignore="<pad>")
    labels = np.where(IS_REAL, np.array(NAMES)[CODES], "<pad>")
    evaluator.update_many(pd.Series(labels), form(dict(zip(NAMES, POISONED.T, strict=True))))
    assert evaluator.report().metrics == pytest.approx(of_real_rows(NAMES).report().metrics)
    rows = [dict(sorted(zip(NAMES, row, strict=True))) for row in (POISONED / 100).tolist()]
    for method in (evaluator.update, evaluator.revert):  # these look like probabilities
        for label, row in zip(labels.tolist(), rows, strict=True):
            method(label, {name: abs(logit) for name, logit in row.items()})
    for label, row in zip(labels, POISONED, strict=True):
        evaluator.revert(label, dict(sorted(zip(NAMES, row, strict=True))))
    assert evaluator.n == 0


def test_padding_takes_its_segment_weight_and_time_along(tmp_path):
    stream, template = make_stream("binary", 0, n=200), se.BinaryEvaluator(ignore=-1)
    labels, shops = np.where(IS_REAL, stream.truths, -1), np.where(IS_REAL, CODES % 2, 7)
    batched, singly = se.Segmented(template, "shop"), se.Segmented(template, "shop")
    options = {"weight": stream.weights, "time": np.where(IS_REAL, stream.times, np.nan)}
    batched.update_many(labels, stream.scores, segment={"shop": shops}, **options)
    batched.save(tmp_path / "a.seval")
    for label, score, shop, w in zip(labels, stream.scores, shops, stream.weights, strict=True):
        singly.update(label, score, segment={"shop": shop}, weight=w)
    singly.revert(-1, 0.5, segment={"shop": 7})
    assert_same_report(batched, singly)
    assert [key["shop"] for key, _ in batched.items()] == [0, 1]
    real = stream[IS_REAL]
    wanted = sk.roc_auc_score(real.truths, real.scores, sample_weight=real.weights)
    assert batched.overall.roc_auc() == pytest.approx(wanted)
    assert se.load(tmp_path / "a.seval").overall.ignore == -1


def test_the_options_are_saved_and_the_softmax_is_applied_once(tmp_path):
    evaluator = se.MulticlassEvaluator(range(12), softmax=True, ignore=-100, window=se.Last(500))
    evaluator.update_many(PADDED[:90], POISONED[:90])
    evaluator.save(tmp_path / "a.seval")
    for twin in (se.load(tmp_path / "a.seval"), pickle.loads(pickle.dumps(evaluator))):
        twin.update_many(PADDED[90:], POISONED[90:])
        assert twin.log_loss() == pytest.approx(of_real_rows().log_loss())
    of_logits, of_probabilities = se.LabelFreeEvaluator(twin), se.LabelFreeEvaluator(of_real_rows())
    of_logits.update_many(LOGITS)
    of_probabilities.update_many(softmax(LOGITS, axis=1))
    assert of_logits.accuracy() == pytest.approx(of_probabilities.accuracy())


def test_the_ignored_label_may_be_a_class():
    evaluator = se.MulticlassEvaluator(range(3), ignore=0)
    for _ in range(2):
        evaluator.update(0, y_pred=0)
        evaluator.update(1, y_pred=0)
    assert (evaluator.n, evaluator.accuracy()) == (2, 0)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: se.BinaryEvaluator(ignore=1), "the positive label"),
        (lambda: se.BinaryEvaluator(ignore=[-100]), "single label"),
        (lambda: se.MulticlassEvaluator(softmax="no"), "True or False"),
        (lambda: se.BinaryEvaluator().merge(se.BinaryEvaluator(ignore=2)), "differ in ignore"),
        (lambda: se.MulticlassEvaluator(softmax=True).merge(se.MulticlassEvaluator()), "softmax"),
        (lambda: se.MulticlassEvaluator([0, 1], softmax=True).update(0, {0: 2.0}), "lacks 1"),
        (lambda: se.BinaryEvaluator(ignore=2).update_many([2, 1], [0.5]), "differ in length"),
        (lambda: se.BinaryEvaluator(ignore=2).update_many([2, 1], [0, None]), "ignored, sample 0"),
        (lambda: se.Monitor(se.MulticlassEvaluator(softmax=True)), "takes no ignore= or softmax="),
    ],
)
def test_what_makes_no_sense_is_refused(fault, cause):
    with pytest.raises(se.InputError, match=cause):
        fault()


@pytest.mark.parametrize("window", [None, se.Sliding("1h")], ids=repr)
def test_a_comparison_leaves_out_padding_and_can_be_reset(window):
    truths, scores = CODES % 2, softmax(LOGITS, axis=1)[:, :2].T
    labels, (own, theirs) = np.where(IS_REAL, truths, -100), np.where(IS_REAL, scores, np.nan)
    real, duel = se.Comparison(window=window), se.Comparison(window=window, ignore=-100)
    real.update_many(truths[IS_REAL], *scores[:, IS_REAL], candidate_pred=truths[IS_REAL], time=0)
    duel.update_many(labels, own, theirs, candidate_pred=labels, time=0)
    expected = real.report().to_dict()
    assert duel.report().to_dict() == expected

    duel.reset()
    assert pickle.dumps(duel) == pickle.dumps(duel.empty_copy())
    for label, *pair in zip(labels.tolist(), own.tolist(), theirs.tolist(), strict=True):
        duel.update(label, *pair, candidate_pred=label, time=0)
    duel.revert(-100, np.nan, np.nan)
    assert duel.n == IS_REAL.sum()
    assert duel.diff("roc_auc").interval == pytest.approx(real.diff("roc_auc").interval)
    assert pickle.loads(pickle.dumps(duel)).ignore == -100
    with pytest.raises(se.InputError, match="which is the positive label"):
        se.Comparison(ignore=1)
