"""Labels and predictions that cannot mean the same classes give no number."""

import math

import pytest

from streameval import river as ours


@pytest.mark.parametrize("window", [None, 20, 100])
@pytest.mark.parametrize(
    ("kind", "settings", "labels", "predictions"),
    [
        (ours.F1, {"pos_val": "spam"}, ["spam", "ham"], [1, 0]),
        (ours.F1, {"pos_val": 1}, [1, 2], [0, 1]),
        (ours.F1, {}, ["spam", "ham"], ["spam", "ham"]),
        (ours.Accuracy, {}, [1, 2, 3], [0, 1, 2]),
        (ours.MacroF1, {}, [1, 2, 3, 1], [0, 1, 2, 1]),
        (ours.Accuracy, {}, "ab", "AB"),
        (ours.Accuracy, {}, [0, 1], [-1, 1]),
    ],
)
def test_a_misread_stream_has_no_value(kind, settings, labels, predictions, window):
    metric = kind(**settings, window=window)
    metric.update(labels[0], None)
    for pair in list(zip(labels, predictions, strict=True)) * 60:
        metric.get()
        metric.update(*pair)
    assert math.isnan(metric.get())
    assert metric.evaluator.report().cautions


@pytest.mark.parametrize("labels", [["ham", "eggs", "spam"], [3, 2, 1]])
def test_a_learner_that_starts_badly_has_a_value_throughout(labels):
    stream = labels[:2] * 5 + labels * 5
    for metric in (ours.Accuracy(), ours.MacroF1(), ours.F1(pos_val=labels[1])):
        for pair in zip(stream, [None, None, None, *stream[2:-1]], strict=True):
            metric.update(*pair)
            assert metric.get() == 0


@pytest.mark.parametrize("window", [None, 5])
@pytest.mark.parametrize(("kind", "outputs"), [(ours.F1, "ab"), (ours.ROCAUC, [0.2, 0.7])])
def test_a_pos_val_has_no_value_until_it_occurs_beside_two_other_labels(kind, outputs, window):
    metric = kind(pos_val="c", window=window)
    metric.update("a", outputs[0])
    assert metric.get() == 0
    for _ in range(10):
        metric.update("b", outputs[1])
        assert math.isnan(metric.get())
    metric.update("c", "c" if kind is ours.F1 else 0.9)
    assert metric.get() == 1
