"""Samples that score only a few of many classes."""

import json
import tracemalloc

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.accumulators.classes import ClassConstraints
from streameval.accumulators.sparse import as_dense
from streameval.logs import LogReader, LogSettings
from streameval.pipeline.classes import ClassIndex

METRICS = ["top_k_accuracy(2)", "top_k_accuracy(9)", "ece_top"]
START = 1_700_000_000


def samples(n, classes, widths, seed=0):
    """Scores of one digit tie, and some are a given 0. Rows of the first width come first."""
    rng, names, rows = np.random.default_rng(seed), [f"c{i:03}" for i in range(classes)], []
    for row in range(n):
        width = widths[0] if row < n // 4 else rng.choice(widths)
        scored = [names[i] for i in rng.choice(classes, width, replace=False)]
        rows.append(
            {
                "id": str(row),
                "time": START + row,
                "label": scored[0] if rng.random() < 0.7 else names[rng.integers(classes)],
                "score": dict(zip(scored, rng.random(width).round(1).tolist(), strict=True)),
                "weight": float(10 ** rng.uniform(-3, 3)),
            }
        )
    return rows


def column(rows, name):
    return [row[name] for row in rows]


def written(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def singly(rows, weighted=False, **settings):
    evaluator = se.MulticlassEvaluator(**settings)
    for row in rows:
        evaluator.update(row["label"], row["score"], weight=row["weight"] if weighted else 1)
    return evaluator


def assert_alike(report, evaluator, metrics=METRICS):
    wanted = evaluator.report(metrics)
    assert report.metrics == pytest.approx(wanted.metrics, nan_ok=True)
    assert list(report.classes) == list(wanted.classes)
    for name, part in wanted.classes.items():
        assert report.classes[name].metrics == pytest.approx(part.metrics, nan_ok=True)


@pytest.mark.parametrize("window", [None, se.Last(90), se.Decay(50)], ids=repr)
@pytest.mark.parametrize("weighted", [False, True])
def test_batches_give_what_single_samples_do(weighted, window):
    rows, evaluator = samples(200, 12, [1, 3, 12]), se.MulticlassEvaluator(window=window)
    for part in (rows[:3], rows[3:120], rows[120:]):
        weights = column(part, "weight") if weighted else 1
        evaluator.update_many(column(part, "label"), column(part, "score"), weight=weights)
    assert_alike(evaluator.report(METRICS), singly(rows, weighted, window=window))


def test_a_class_left_out_scores_zero_and_is_a_miss_at_any_k(tmp_path):
    rows = samples(300, 8, [2, 3])
    path = written(tmp_path / "log.jsonl", rows)
    evaluator = se.replay_log(path, task="multiclass", weight="weight").evaluator
    labels, weights = np.array(column(rows, "label")), column(rows, "weight")
    for name in set(labels):
        scores = [row["score"].get(name, 0) for row in rows]
        wanted = sk.roc_auc_score(labels == name, scores, sample_weight=weights)
        assert evaluator[name].roc_auc() == pytest.approx(wanted)
    named = [row["label"] in row["score"] for row in rows]
    assert evaluator.top_k_accuracy(8) == pytest.approx(np.average(named, weights=weights))


@pytest.mark.parametrize("widths", [[2, 3], [6, 1, 4]])
def test_a_join_with_a_challenger_and_examples_takes_them(tmp_path, widths):
    rows = samples(200, 6, widths)
    rivals = column(samples(200, 6, [2], seed=1), "score")
    logged = [
        {"id": row["id"], "score": row["score"], "rival": rival}
        for row, rival in zip(rows, rivals, strict=True)
    ]
    labels = [{"id": row["id"], "label": row["label"]} for row in reversed(rows)]
    report = se.replay_log(
        [written(tmp_path / "a.jsonl", logged[:50]), written(tmp_path / "b.jsonl", logged[50:])],
        labels_from=written(tmp_path / "labels.jsonl", labels),
        task="multiclass",
        id="id",
        score="score",
        challenger="rival",
        metric=METRICS,
        examples=1,
    ).report()
    assert_alike(report, singly(rows))
    rival = singly([row | {"score": score} for row, score in zip(rows, rivals, strict=True)])
    for name in ("accuracy", "log_loss", "brier"):
        compared = report.comparison.metrics[name]
        assert compared.candidate == pytest.approx(rival.metric(name))
    best = [(max(sorted(row["score"]), key=row["score"].get), row) for row in rows]
    worst = max(row["score"][name] for name, row in best if name != row["label"])
    assert report.to_dict()["examples"]["fp"][0]["score"] == worst


def test_they_wait_for_their_labels_across_a_restart(tmp_path):
    rows = samples(120, 9, [9, 2, 3])
    with se.Monitor(se.MulticlassEvaluator(), state=tmp_path) as monitor:
        for place, row in enumerate(rows):
            monitor.log_prediction(row["id"], row["score"])
            if place % 30 == 29:
                monitor.flush()
    with se.Monitor(se.MulticlassEvaluator(), state=tmp_path) as monitor:
        for wrong in (True, False):
            for row in rows:
                monitor.log_label(row["id"], "c000" if wrong else row["label"])
            monitor.flush()
        assert_alike(monitor.report(), singly(rows), ())


def test_memory_follows_the_scores_given(tmp_path):
    def peak(work):
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    rows = samples(1500, 1000, [2])
    path, dense = written(tmp_path / "log.jsonl", rows), 1500 * 1000 * 8
    batch = column(rows, "label"), column(rows, "score")
    assert peak(lambda: se.MulticlassEvaluator().update_many(*batch)) < dense / 2
    batches = LogReader(path, LogSettings(task="multiclass"))
    assert sum(batch.scores.nbytes for batch in batches) < dense / 100


def test_a_service_without_room_refuses_just_the_rows_that_need_a_new_class(tmp_path):
    scores = [{"b": 0.5}, {"a": 0.1, "c": 0.9}, {"a": 0, "d": 0.25}, {"c": 0}, {"d": 1, "b": 0}]
    path = written(tmp_path / "log.jsonl", [{"label": "b", "score": each} for each in scores])
    (batch,) = LogReader(path, LogSettings(task="multiclass"))
    (classes := ClassIndex()).admit(ClassConstraints(frozenset("bd")))
    kept = classes.limited(batch, 3, lambda names: "there is no room for")
    assert [(row.line, row.raw) for row in kept.rejected] == [(2, "a"), (4, "c")]
    assert kept.classes == ("b", "d")
    assert as_dense(kept.scores, 2).tolist() == [[0.5, 0], [0, 0.25], [0, 1]]
