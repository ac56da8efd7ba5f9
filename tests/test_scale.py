"""A probability that float32 has rounded past an end is no logit."""

import math

import pytest

import streameval as se


@pytest.mark.parametrize(("score", "recall"), [(1.0000001, 1), (-1e-7, 0.9), (1.001, math.nan)])
def test_only_a_score_clearly_outside_needs_a_threshold(score, recall, tmp_path):
    labels, scores = [1, 0] * 9 + [1], [0.9, 0.2] * 9 + [score]
    ev = se.BinaryEvaluator()
    ev.update_many(labels, scores)
    log = tmp_path / "log.csv"
    rows = (f"{label},{score}\n" for label, score in zip(labels, scores, strict=True))
    log.write_text("label,score\n" + "".join(rows))
    assert ev.recall() == pytest.approx(recall, nan_ok=True)
    if not math.isnan(recall):
        assert se.replay_log(log, label="label", score="score").report().metrics["recall"] == recall
