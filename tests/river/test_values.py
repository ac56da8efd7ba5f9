"""The numbers: river's where river is right, and scikit-learn's everywhere."""

from functools import partial

import numpy as np
import pytest
from river import metrics as theirs
from sklearn import metrics as sk

import streameval as se
from streameval import river as ours
from tests.river.helpers import (
    LABEL_METRICS,
    NAMES,
    WINDOWED,
    fed,
    labelled,
    new,
    scored,
    stream_for,
)

ANIMALS = ("cat", "dog", "eel", "fox")
CLASSES = [(False, True), (0, 1, 2, 3, 4), ANIMALS, (np.False_, np.True_)]


def close(value):
    return pytest.approx(value, abs=1e-11)


@pytest.mark.parametrize("classes", CLASSES)
@pytest.mark.parametrize("name", [*LABEL_METRICS, "LogLoss", "CrossEntropy"])
def test_equals_river_after_each_update_and_revert(name, classes):
    own, peer = new(name), new(name, theirs)
    # river's LogLoss takes every label that is true in Python as positive.
    samples = stream_for(own, classes[:2] if name == "LogLoss" else classes, size=60)
    if name == "LogLoss" and classes is ANIMALS:
        samples = [(y == "cat", p["cat"], w) for y, p, w in samples]
    assert own.get() == peer.get() == 0.0
    lacks_pos_val = classes is ANIMALS and hasattr(own, "pos_val") and name != "LogLoss"
    for step, sample in enumerate([*samples, *samples[:45]], 1):
        method = "update" if step <= len(samples) else "revert"
        getattr(own, method)(*sample)
        getattr(peer, method)(*sample)
        if lacks_pos_val and any(len({each[at] for each in samples[:step]}) > 1 for at in (0, 1)):
            assert np.isnan(own.get())
        else:
            assert own.get() == close(peer.get())


@pytest.mark.parametrize("name", LABEL_METRICS)
def test_no_prediction_counts_as_in_river(name):
    samples = labelled((0, 1, 2))
    samples[::7] = [(y, None, w) for y, _, w in samples[::7]]
    own, peer = fed(new(name), samples), fed(new(name, theirs), samples)
    assert own.get() == close(peer.get())
    assert (
        fed(new(name), [(y, {} if p is None else p, w) for y, p, w in samples]).get() == own.get()
    )
    for sample in samples[::7]:
        own.revert(*sample)
        peer.revert(*sample)
    assert own.get() == close(peer.get())


def test_auc_equals_rivers_where_its_grid_parts_the_scores():
    samples = [(y, (int(p[True] * 9) + 0.5) / 9, w) for y, p, w in scored()]
    own, peer = fed(ours.ROCAUC(), samples), fed(theirs.ROCAUC(), samples)
    assert own.get() == close(peer.get())
    for sample in samples[:50]:
        own.revert(*sample)
        peer.revert(*sample)
    assert own.get() == close(peer.get())


def test_rolling_auc_equals_rivers_without_ties():
    own, peer = ours.RollingROCAUC(window_size=40), theirs.RollingROCAUC(window_size=40)
    for y_true, y_pred, _ in scored():
        own.update(y_true, y_pred)
        peer.update(y_true, y_pred)
        assert own.get() == close(peer.get())


FORMULAS = {
    "Precision": sk.precision_score,
    "Recall": sk.recall_score,
    "F1": sk.f1_score,
    "FBeta": partial(sk.fbeta_score, beta=2.0),
    "Jaccard": sk.jaccard_score,
}


@pytest.mark.parametrize("pos_val", ["eel", 0])
@pytest.mark.parametrize(("name", "formula"), [*FORMULAS.items(), ("MCC", sk.matthews_corrcoef)])
def test_any_positive_label_equals_scikit_learn(name, formula, pos_val):
    samples = labelled(ANIMALS if pos_val else (0, 1))
    y, p, w = map(np.array, zip(*samples, strict=True))
    expected = formula(y == pos_val, p == pos_val, sample_weight=w)
    assert fed(new(name, pos_val=pos_val), samples).get() == close(expected)


@pytest.mark.parametrize("average", ["Macro", "Micro", "Weighted"])
@pytest.mark.parametrize("name", FORMULAS)
def test_averages_equal_scikit_learn(name, average):
    samples = labelled(ANIMALS)
    y, p, w = zip(*samples, strict=True)
    expected = FORMULAS[name](y, p, sample_weight=w, average=average.lower())
    assert fed(new(average + name), samples).get() == close(expected)


@pytest.mark.parametrize("pos_val", [True, False, "eel", 0])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("ROCAUC", sk.roc_auc_score),
        ("RollingROCAUC", sk.roc_auc_score),
        ("AveragePrecision", sk.average_precision_score),
        ("LogLoss", sk.log_loss),
    ],
)
def test_binary_scores_equal_scikit_learn(name, formula, pos_val):
    samples = scored(ANIMALS if pos_val == "eel" else (0, 1))
    y, p, w = zip(*[(y == pos_val, p[pos_val], w) for y, p, w in samples], strict=True)
    assert fed(new(name, pos_val=pos_val), samples).get() == close(formula(y, p, sample_weight=w))


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("MacroROCAUC", partial(sk.roc_auc_score, multi_class="ovr", average="macro")),
        ("MicroROCAUC", partial(sk.roc_auc_score, multi_class="ovr", average="micro")),
        ("WeightedROCAUC", partial(sk.roc_auc_score, multi_class="ovr", average="weighted")),
        ("CrossEntropy", sk.log_loss),
    ],
)
def test_class_scores_equal_scikit_learn(name, formula):
    samples = scored(ANIMALS)
    y, p, w = zip(*[(y, list(p.values()), w) for y, p, w in samples], strict=True)
    assert fed(new(name), samples).get() == close(formula(y, p, sample_weight=w))


def test_certain_mistakes_are_clipped_as_in_scikit_learn():
    expected = sk.log_loss([1, 0], [0.0, 0.0])
    assert fed(ours.LogLoss(), [(1, 0.0), (0, 0.0)]).get() == close(expected)


@pytest.mark.parametrize("name", WINDOWED)
def test_a_window_equals_the_last_samples_alone(name):
    samples = stream_for(new(name), (0, 1, 2))
    expected = fed(new(name), samples[-40:]).get()
    assert fed(new(name, window=40), samples).get() == close(expected)
    assert fed(new(name, window=se.Last(40)), samples).get() == close(expected)

    by_time = new(name, window=se.Sliding("40s", step="1s"))
    for second, sample in enumerate(samples):
        by_time.update(*sample, time=second)
    assert by_time.get() == close(expected)
    by_time.revert(*samples[-1], time=len(samples) - 1)
    assert by_time.get() == close(fed(new(name), samples[-40:-1]).get())


@pytest.mark.parametrize("name", WINDOWED)
def test_decay_equals_fading_weights(name):
    samples = stream_for(new(name), (0, 1, 2))
    faded = [(y, p, w * 2 ** (i / 30)) for i, (y, p, w) in enumerate(samples)]
    assert fed(new(name, window=se.Decay(30)), samples).get() == close(fed(new(name), faded).get())


@pytest.mark.parametrize("name", NAMES)
def test_undefined_is_zero_and_the_metric_is_still_true(name):
    metric = new(name)
    assert metric.get() == 0.0
    assert type(metric.get()) is float
    assert metric


def test_only_the_adapter_hides_an_undefined_value():
    metric = fed(ours.ROCAUC(), [(True, 0.9)])
    assert metric.get() == 0.0
    assert np.isnan(metric.evaluator.roc_auc())
