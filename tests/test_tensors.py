"""Tensors and (N, 1) arrays count as the values in them. Real torch joins in if it is there."""

import gc
import subprocess
import sys
import weakref
from importlib.util import find_spec

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval import river as adapters
from tests import tensors

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MAKERS = {"stand-in": tensors.tensor}
if find_spec("torch"):
    import torch

    MAKERS["torch"] = torch.tensor

# bfloat16 holds all of these exactly.
TRUTHS, DECISIONS = [1, 0, 1, 0, 1, 1], [1, 1, 0, 0, 1, 1]
SCORES = [0.75, 0.625, 0.25, 0.125, 0.875, 0.5]
WEIGHTS, TIMES = [1.0, 2.0, 0.5, 1.0, 3.0, 1.0], [1.0, 2.0, 3.0, 40.0, 50.0, 64.0]
CLASSES, GROUPS = [0, 1, 2, 2, 1, 0], [7, 8, 7, 8, 7, 7]
ROWS = [[score / 2, score / 2, 1 - score] for score in SCORES]
INDICATORS = [[truth, decision, 1] for truth, decision in zip(TRUTHS, DECISIONS, strict=True)]

TASKS = {
    "binary": (se.BinaryEvaluator, TRUTHS, SCORES, DECISIONS),
    "positive": (lambda **kw: se.BinaryEvaluator(positive=2, **kw), CLASSES, SCORES, CLASSES[::-1]),
    "undeclared": (se.MulticlassEvaluator, CLASSES, None, CLASSES[::-1]),
    "multiclass": (lambda **kw: se.MulticlassEvaluator(range(3), **kw), CLASSES, ROWS, None),
    "multilabel": (lambda **kw: se.MultilabelEvaluator([*"abc"], **kw), INDICATORS, ROWS, None),
}


def forms_of(name, tensor):
    def floats(values):
        return tensor(np.array(values, float).tolist())

    return {
        name: tensor,
        f"{name} bfloat16": lambda values: floats(values).bfloat16(),
        f"{name} with a gradient": lambda values: floats(values).requires_grad_(),
        f"{name} with a further axis": lambda values: tensor(further_axis(values).tolist()),
    }


def further_axis(values):
    """One value as (1,), a column as (N, 1), and one sample's row as (1, K)."""
    array = np.array(values)
    return array if array.ndim == 2 else array[None] if array.size == 3 else array[..., None]


FORMS = {"numpy": np.array, "numpy with a further axis": further_axis}
for maker in MAKERS.items():
    FORMS |= forms_of(*maker)

each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
each_maker = pytest.mark.parametrize("tensor", MAKERS.values(), ids=MAKERS)
each_task = pytest.mark.parametrize("task", TASKS)


def columns_of(task):
    _, truths, scores, decisions = TASKS[task]
    columns = {"y_true": truths, "score": scores, "y_pred": decisions}
    columns |= {"weight": WEIGHTS, "time": TIMES}
    return {role: column for role, column in columns.items() if column}


def samples_of(task, form=lambda value: value):
    columns = columns_of(task)
    return [{role: form(column[row]) for role, column in columns.items()} for row in range(6)]


def assert_same(actual, expected):
    assert str(actual.report()) == str(expected.report())
    assert actual.report().confusion == expected.report().confusion


@each_form
@each_task
@pytest.mark.parametrize("window", [None, se.Last(4), se.Sliding("1m")], ids=repr)
def test_samples_one_at_a_time(form, task, window):
    actual, expected = TASKS[task][0](window=window), TASKS[task][0](window=window)
    for plain, sample in zip(samples_of(task), samples_of(task, form), strict=True):
        for _ in range(2):
            actual.update(**plain)  # which opens the compiled engine's fast path
            actual.update(**sample)
        for _ in range(4):
            expected.update(**plain)
        if not isinstance(window, se.Last):
            actual.revert(**sample)
            expected.revert(**plain)
    assert_same(actual, expected)


@each_form
@each_task
@pytest.mark.parametrize("as_lists", [False, True], ids=["whole", "lists"])
def test_columns_and_segments(form, task, as_lists):
    def column(values):
        return list(map(form, values)) if as_lists else form(values)

    actual, expected = (se.Segmented(TASKS[task][0](window=se.Sliding("1m")), "g") for _ in "ab")
    columns = columns_of(task)
    actual.update_many(**{k: column(v) for k, v in columns.items()}, segment={"g": column(GROUPS)})
    expected.update_many(**columns, segment={"g": GROUPS})
    for plain, sample in zip(samples_of(task)[4:], samples_of(task, form)[4:], strict=True):
        actual.update(**sample, segment={"g": form(8)})
        expected.update(**plain, segment={"g": 8})
    actual.revert(**sample, segment={"g": form(8)})
    expected.revert(**plain, segment={"g": 8})
    assert_same(actual, expected)
    assert actual.where(g=form(7)).n == expected.where(g=7).n > 0


@each_maker
def test_one_weight_time_and_segment_for_a_whole_batch(tensor):
    seg = se.Segmented(se.BinaryEvaluator(window=se.Sliding("1m")), "g")
    seg.update_many(TRUTHS, SCORES, weight=tensor(2.0), time=tensor(5), segment={"g": tensor(7)})
    assert seg.where(g=7).confusion() == (4, 2, 4, 2)


@each_maker
def test_tensors_as_the_names_of_classes_and_labels(tensor):
    classes = se.MulticlassEvaluator(tensor([0, 1]))
    classes.update(tensor(1), {tensor(0): tensor(0.25), tensor(1): tensor(0.75)})
    assert (classes.accuracy(), classes[tensor(1)].recall()) == (1, 1)
    assert list(map(type, classes.classes)) == [int, int]
    labels = se.MultilabelEvaluator(tensor([3, 4]), threshold=tensor([0.5, 0.125]))
    labels.update({tensor(4)}, {tensor(3): 0.25, tensor(4): 0.25})
    labels.update_many({tensor(3): [1], tensor(4): [0]}, {tensor(3): [0.75], tensor(4): [0.0]})
    assert labels.accuracy() == 1


@each_maker
def test_a_label_is_read_afresh_and_not_kept(tensor):
    ev, label = se.BinaryEvaluator(), tensor(1)
    ev.update(label, 0.9)
    label.numpy()[...] = 0  # as a loop that reuses its buffer does
    ev.update(label, 0.9)
    assert ev.confusion() == (1, 1, 0, 0)
    alive = weakref.ref(label)
    del label
    gc.collect()
    assert alive() is None


@each_maker
def test_what_is_no_single_value_is_refused(tensor):
    pair, ev = tensor([0.0, 1.0]).requires_grad_(), se.MulticlassEvaluator()
    segmented = se.Segmented(se.BinaryEvaluator(), "g")
    refusals = {
        "single label": lambda: ev.update(pair, y_pred=1),
        "sample 0: y_true must be a single": lambda: ev.update_many([pair], y_pred=[1]),
        "no label": lambda: ev.update(1, y_pred=tensor(0.25)),
        "weight must be a number": lambda: ev.update(1, y_pred=1, weight=pair),
        "an entry for each sample": lambda: ev.update_many(tensor(1), y_pred=tensor(1)),
        "cannot read a tensor": lambda: ev.update_many(tensor([0, 1]).to_sparse(), y_pred=[0, 1]),
        "there is no class": lambda: ev[pair],
        "segment's 'g'": lambda: segmented.update(1, 0.5, segment={"g": pair}),
        "score must be a number": lambda: adapters.CrossEntropy().update(0, {0: pair}),
    }
    for message, call in refusals.items():
        with pytest.raises(se.InputError, match=message):
            call()
    assert ev.n == segmented.n == 0


@each_form
@pytest.mark.parametrize(
    ("metric", "truths", "outputs", "reference"),
    [
        (adapters.F1, TRUTHS, DECISIONS, sk.f1_score),
        (adapters.Accuracy, CLASSES, DECISIONS, sk.accuracy_score),
        (adapters.ROCAUC, TRUTHS, SCORES, sk.roc_auc_score),
        (adapters.LogLoss, TRUTHS, SCORES, sk.log_loss),
        (
            lambda: adapters.Evaluation(se.BinaryEvaluator(), "brier"),
            TRUTHS,
            SCORES,
            sk.brier_score_loss,
        ),
    ],
)
def test_river_metrics(form, metric, truths, outputs, reference):
    one, many = metric(), metric()
    for sample in zip(truths, outputs, WEIGHTS, strict=True):
        one.update(*map(form, sample))
    one.update(*map(form, sample))
    one.revert(*map(form, sample))
    many.update_many(form(truths), form(outputs), form(WEIGHTS))
    expected = reference(truths, outputs, sample_weight=WEIGHTS)
    assert [one.get(), many.get()] == pytest.approx([expected, expected])


@each_maker
def test_river_metrics_of_dicts_and_of_predicted_labels(tensor):
    for metric in (adapters.LogLoss(), adapters.CrossEntropy()):
        for key in (int, tensor):
            for truth, score in zip(TRUTHS, SCORES, strict=True):
                metric.update(tensor(truth), {key(0): tensor(1 - score), key(1): tensor(score)})
        assert metric.get() == pytest.approx(sk.log_loss(TRUTHS, SCORES))
    auc = adapters.ROCAUC(pos_val=0)  # a whole number is a label here, and not a score
    for truth in TRUTHS:
        auc.update(tensor(truth), tensor(truth))
    assert auc.get() == 1


@each_form
@each_task
def test_a_monitor(form, task):
    expected = TASKS[task][0]()
    expected.update_many(**columns_of(task))
    with se.Monitor(TASKS[task][0](), by="g", clock=lambda: max(TIMES)) as monitor:
        for row, sample in enumerate(samples_of(task, form)):
            truth = sample.pop("y_true")
            monitor.log_prediction(row, **sample, segment={"g": form(GROUPS[row])})
            monitor.log_label(row, truth, time=sample["time"])
        report = monitor.report()
    assert report.confusion == expected.report().confusion
    assert [(part.segment.values, part.n) for part in report.segments] == [
        ({"g": 7}, 4),
        ({"g": 8}, 2),
    ]


def test_torch_is_not_imported():
    code = "import sys, streameval as se; se.BinaryEvaluator().update_many([[1]], [[0.5]]); "
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_float32_at_the_threshold():
    scores = np.array([0.3], np.float32)
    ev, as_numpy = se.BinaryEvaluator(threshold=0.3), se.BinaryEvaluator(threshold=np.float32(0.3))
    for each in (ev, as_numpy):
        each.update_many([1], scores)
    assert ev.recall() == 1
    assert as_numpy.recall() == (scores > 0.3).mean() == 0


def test_float32_in_log_loss():
    truths, scores, ev = [1, 0], np.array([0, 1], np.float32), se.BinaryEvaluator()
    ev.update_many(truths, scores)
    assert ev.log_loss() == pytest.approx(sk.log_loss(truths, scores.astype(np.float64)))
    assert (round(ev.log_loss(), 1), round(sk.log_loss(truths, scores), 1)) == (36.0, 15.9)
