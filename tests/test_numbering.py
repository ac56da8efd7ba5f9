"""Classes that are numbered from different starts, and marks that are no class."""

import math

import pytest

import streameval as se


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("classes", [None, [1, 2, 3]])
def test_shifted_predictions_have_no_accuracy(step, classes):
    ev = se.MulticlassEvaluator(classes and [10 + name for name in classes])
    for label in [11, 12, 13] * 9:
        ev.update(label, y_pred=label + step)
    ev.update(12, y_pred=12)
    assert math.isnan(ev.accuracy())
    assert f"from 11 and from {11 + step}" in ev.report().cautions["classes"]


def test_a_batch_of_shifted_predictions_is_refused():
    with pytest.raises(se.InputError, match="from 0 and from 1"):
        se.MulticlassEvaluator().update_many([0, 1, 2] * 9, y_pred=[1, 2, 3] * 9)


def test_one_stray_prediction_is_a_miss():
    ev = se.MulticlassEvaluator()
    ev.update_many([1] * 50 + [2] * 50 + [3], y_pred=[1] * 49 + [0] + [2] * 51)
    assert ev.accuracy() == 99 / 101


def test_binary_predictions_are_shifted_only_if_they_agree_better_so():
    shifted, sound = se.BinaryEvaluator(positive=1), se.BinaryEvaluator(positive=1)
    shifted.update_many([1, 2] * 9, y_pred=[0, 1] * 9)
    sound.update_many([1, 2] * 9, y_pred=[1, 0] * 9)
    assert math.isnan(shifted.f1())
    assert list(shifted.copy().report().cautions) == ["classes"]
    assert sound.f1() == 1


@pytest.mark.parametrize("mark", ["?", ".", " ?"])
def test_a_mark_for_no_label_is_a_class_only_if_named(mark):
    for ev in (se.MulticlassEvaluator(), se.BinaryEvaluator(positive="spam")):
        with pytest.raises(se.InputError, match="no label"):
            ev.update(mark, y_pred="spam")
        with pytest.raises(se.InputError, match="no label"):
            ev.update_many(["spam", mark], y_pred=["spam", "spam"])
        assert ev.n == 0
    monitor = se.Monitor(se.BinaryEvaluator(positive="spam"))
    with monitor, pytest.raises(se.InputError, match="no label"):
        monitor.log_label(1, mark)
    named = se.MulticlassEvaluator(["spam", mark])
    named.update(mark, y_pred=mark)
    assert named.accuracy() == 1


@pytest.mark.parametrize("step", [1, -1])
def test_a_shift_shows_though_a_class_has_no_label(step):
    labels = [1, 2] * 6
    predictions = [label - step for label in labels[:-1]] + [1 + (step > 0)]
    evaluator = se.MulticlassEvaluator()
    for label, prediction in zip(labels, predictions, strict=True):
        evaluator.update(label, y_pred=prediction)
    assert "seem to count from" in evaluator.report().cautions["classes"]
