"""Metrics of a part of a curve, and of each sample's highest scores. The laws cover the rest."""

import itertools
import math

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.streams import make_stream
from tests.test_saving import FORMAT_1, made

TOP = ["top_k_accuracy(1)", "top_k_accuracy(2)", "ece_top"]


@pytest.mark.parametrize("rate", [1e-9, 0.05, 0.25, 1 / 3, 0.9, 1])
def test_a_part_of_a_curve_is_scikit_learns_and_within_its_bounds(rate):
    for seed in range(12):
        stream = make_stream("binary", seed, n=60, weighted=False, digits=1 + seed % 3)
        fpr, tpr, _ = sk.roc_curve(stream.truths, stream.scores, drop_intermediate=False)
        precision, recall, _ = sk.precision_recall_curve(stream.truths, stream.scores)
        wanted = {
            "partial_auc": sk.roc_auc_score(stream.truths, stream.scores, max_fpr=rate),
            "recall_at_fpr": tpr[fpr <= rate].max(),
            "precision_at_recall": precision[recall >= rate].max(),
        }
        exact, coarse = (stream.at_once(se.BinaryEvaluator(max_bins=n)) for n in (None, 3 + seed))
        for name, value in wanted.items():
            assert getattr(exact, name)(rate) == pytest.approx(value)
            assert exact.bounds(f"{name}({rate})") == pytest.approx((value, value))
            low, high = coarse.bounds(f"{name}({rate})")
            assert low - 1e-12 <= value <= high + 1e-12


def test_parts_of_curves_average_over_classes():
    stream = make_stream("multilabel", 0, weighted=False)
    evaluator = stream.at_once(stream.evaluator())
    wanted = sk.roc_auc_score(stream.truths, stream.scores, max_fpr=0.1, average="weighted")
    assert evaluator.partial_auc(0.1, "weighted") == pytest.approx(wanted)
    for name in ("recall_at_fpr", "precision_at_recall"):
        each = [getattr(evaluator[label], name)(0.5) for label in evaluator]
        assert getattr(evaluator, name)(0.5) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("classes", [None, ["c", "a", "d", "b"]])
def test_ties_gaps_and_given_decisions_count_alike_on_every_route(classes):
    rng, order = np.random.default_rng(0), classes or "abcd"
    truths, decided = rng.choice(list("abcd"), (2, 300)).tolist()
    full = [dict(zip("dbca", (rng.integers(0, 3, 4) / 4).tolist(), strict=True)) for _ in truths]
    sparse = [dict(itertools.islice(row.items(), rng.integers(1, 4))) for row in full]
    for rows, y_pred in itertools.product((full, sparse), (None, decided)):
        ranked = [sorted(row, key=lambda c, r=row: (-r[c], order.index(c))) for row in rows]
        said = y_pred or [best for best, *_ in ranked]
        stated = np.array([row.get(name, 0) for row, name in zip(rows, said, strict=True)])
        errors = (np.array(truths) == said) - stated
        wanted = [
            *(np.mean([t in r[:k] for t, r in zip(truths, ranked, strict=True)]) for k in (1, 2)),
            sum(abs(errors[stated == score].sum()) for score in set(stated)) / len(rows),
        ]
        singly, batched = se.MulticlassEvaluator(classes), se.MulticlassEvaluator(classes)
        for place, (truth, row) in enumerate(zip(truths, rows, strict=True)):
            singly.update(truth, row, y_pred=y_pred and y_pred[place])
        batched.update_many(truths, rows, y_pred=y_pred)
        for each in (singly, batched):
            found = [each.top_k_accuracy(1), each.top_k_accuracy(2), each.ece_top()]
            assert found == pytest.approx(wanted)
        if y_pred is None:
            assert singly.interval("top_k_accuracy(1)") == singly.interval("accuracy")


def test_logits_have_ranks_but_no_calibration():
    evaluator = se.MulticlassEvaluator(range(3))
    evaluator.update_many([1, 2], [[0.9, 0.5, -3], [0.9, 0.5, -3]])
    report = evaluator.report(TOP)
    assert report.metrics["top_k_accuracy(2)"] == 0.5
    assert report.undefined["ece_top"] == "some scores are outside [0, 1]"


def test_a_sample_of_another_rank_cannot_be_reverted():
    evaluator = se.MulticlassEvaluator(range(3))
    evaluator.update_many([0, 0], [[0.3, 0.6, 0.1], [0.35, 0.45, 0.32]])
    with pytest.raises(se.InputError, match="not counted"):
        evaluator.revert(0, [0.3, 0.6, 0.32])


@pytest.mark.parametrize("window", ["plain", "sliding", "decay"])
def test_an_earlier_file_says_why_it_has_no_top_scores(window, tmp_path):
    old, scores = se.load(FORMAT_1 / f"multiclass-{window}.seval"), {"spam": 0.8, "ham": 0.2}
    merged, grown = made(f"multiclass-{window}").merge(old), old.copy()
    for _ in range(3):
        grown.update("spam", scores, time=39)
    grown.save(tmp_path / "grown.seval")
    shrunk = grown.copy()
    shrunk.revert("spam", scores, time=39)
    for evaluator in (old, merged, grown, shrunk, se.load(tmp_path / "grown.seval")):
        report = evaluator.report(TOP)
        assert all(math.isnan(report.metrics[key]) for key in TOP)
        assert all("an earlier release" in report.undefined[key] for key in TOP)
    if window == "sliding":
        grown.update("spam", scores, time=100)
        assert (grown.top_k_accuracy(1), grown.ece_top()) == pytest.approx((1, 0.2))


def test_an_earlier_file_that_kept_its_samples_has_top_scores():
    loaded = se.load(FORMAT_1 / "multiclass-last.seval")
    assert loaded.ece_top() == pytest.approx(made("multiclass-last").ece_top())


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("partial_auc(0)_macro", "above 0 and at most 1"),
        ("recall_at_fpr(5)_macro", "from 0 to 1"),
        ("precision_at_recall(x)_macro", "must be a number"),
        ("top_k_accuracy(0)", "1 or more"),
        ("top_k_accuracy(1.5)", "whole number"),
        ("top_k_accuracy(2)_macro", "takes no average"),
    ],
)
def test_a_bad_parameter_is_refused(key, cause):
    with pytest.raises(se.InputError, match=cause):
        se.MulticlassEvaluator().report([key])


def test_top_scores_are_for_a_multiclass_task_with_labels():
    with pytest.raises(se.InputError, match="multiclass only"):
        se.BinaryEvaluator().metric("top_k_accuracy(2)")
    live = se.LabelFreeEvaluator(made("multiclass-plain"))
    for key in TOP:
        with pytest.raises(se.InputError, match="no estimate"):
            live.metric(key)
