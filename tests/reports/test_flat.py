"""`report.flat()`."""

import math
import posixpath
import re

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score, fbeta_score, recall_score
from sklearn.model_selection import KFold, cross_validate
from sklearn.naive_bayes import GaussianNB

import streameval as se
from tests.reports.samples import ODD_NAMES, binary, frame, multiclass, probabilities

NAMES = [
    *ODD_NAMES,
    *("a/b", "a b", "a_b", "a:b", "a--b", "..", "-", "x.", "recall", "猫", "\ud800", "(blank)"),
    *("猫" * 300, "猫" * 300 + "!"),
]


def assert_mlflow_takes(numbers):
    """The rules of MLflow 3, on Windows too, and of its store of files."""
    folders = {posixpath.dirname(key) for key in numbers}
    for key, value in numbers.items():
        assert type(value) is float
        assert re.fullmatch(r"[/\w.\- ]{1,250}", key), key
        assert posixpath.normpath(key) == key
        assert key not in folders
        assert all(s == s.rstrip(". ") and len(s.encode()) < 256 for s in key.split("/")), key


def test_it_is_a_scorer_even_where_folds_lack_classes():
    features, truths = load_iris(return_X_y=True)

    def scorer(model, features, truths):
        evaluator = se.MulticlassEvaluator()
        evaluator.update_many(truths, y_pred=model.predict(features))
        return evaluator.report(metrics=["fbeta(2)_micro"]).flat(classes=np.arange(3))

    folds = list(KFold(5).split(features))  # the rows are sorted by class
    found = cross_validate(
        GaussianNB(), features, truths, cv=folds, scoring=scorer, return_estimator=True
    )
    for fold, (_, rows) in enumerate(folds):
        pair = truths[rows], found["estimator"][fold].predict(features[rows])
        recalls = recall_score(*pair, labels=range(3), average=None, zero_division=np.nan)
        own = [found[f"test_class/{name}/recall"][fold] for name in range(3)]
        assert own == pytest.approx(recalls, nan_ok=True)
        assert found["test_accuracy"][fold] == pytest.approx(accuracy_score(*pair))
        wanted = fbeta_score(*pair, beta=2, average="micro")
        assert found["test_fbeta_2_micro"][fold] == pytest.approx(wanted)
    assert np.isnan(found["test_class/2/recall"][0])


def test_the_keys_do_not_depend_on_the_data():
    truths, scores = probabilities(200)
    duel = se.Comparison()
    duel.update_many(truths, scores, scores**2)
    groups = [
        [binary(truths, scores), se.BinaryEvaluator(), binary([0], [0.2]), binary([1], y_pred=[1])],
        [multiclass(list("abc"))[0], multiclass(list("xy"), size=4)[0], se.MulticlassEvaluator()],
        [duel, se.Comparison()],
    ]
    for first, *others in groups:
        assert_mlflow_takes(numbers := first.report().flat())
        for other in others:
            assert list(other.report().flat()) == list(numbers)
    assert math.isnan(se.BinaryEvaluator().report().flat()["recall"])


def test_any_class_has_keys_of_its_own():
    report = multiclass(NAMES)[0].report()
    numbers = report.flat(classes=True)
    assert_mlflow_takes(numbers)
    found = [value for key, value in numbers.items() if re.fullmatch("class/.*/roc_auc", key)]
    assert found == [part.metrics["roc_auc"] for part in report.classes.values()]
    assert numbers["class/猫/recall.low"] == report.classes["猫"].intervals["recall"][0]


def test_any_segment_has_keys_of_its_own():
    by = ["recall", "a/b" * 40, "猫" * 50]
    segmented = se.Segmented(se.BinaryEvaluator(), by, max_segments=len(NAMES) + 1)
    for size, name in enumerate([None, *NAMES, "one too many"], 1):
        segmented.update_many([1] * size, [0.7] * size, segment=dict.fromkeys(by, name))
    numbers = segmented.report().flat(segments=True)
    assert_mlflow_takes(numbers)
    sizes = sorted(value for key, value in numbers.items() if key.endswith("/n"))
    assert sizes == list(range(1, len(NAMES) + 3))


def test_named_segments_are_there_whether_they_occur_or_not():
    log = frame()
    whole, part = (
        se.replay_log(each, by=["shop", "tier"], choose="f1").report()
        for each in (log, log[log.shop != "s1"])
    )
    named = [("s0", 2), ("s1", 10)]
    numbers, fewer = whole.flat(segments=named), part.flat(segments=named)
    assert list(numbers) == list(fewer)
    assert numbers["segment/shop/s1/tier/10/n"] == len(log.query("shop == 's1' and tier == 10"))
    assert math.isnan(fewer["segment/shop/s1/tier/10/recall"])
    assert numbers["chosen.threshold"] == whole.chosen.threshold
    with pytest.raises(se.InputError, match="a tuple with a value for each of 'shop', 'tier'"):
        whole.flat(segments=["s0"])
