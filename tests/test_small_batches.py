"""A small batch goes down the lane, and is counted or refused just as the checks would."""

import math
import random
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streameval as se
from streameval.evaluators import base
from tests.streams import assert_same_report

pytestmark = pytest.mark.skipif(se.ENGINE != "compiled", reason="only that engine has lanes")

START = 1_700_000_000
NAMES = ["c", "a", "b"]
WINDOWS = [None, se.Last(25), se.Sliding("1m", step="7s"), se.Decay("10s"), se.Decay(20)]
ODD = [None, math.nan, math.inf, -1, 2, 0, "?", "", "0.5", 1j, [], {}, pd.NaT, 1e-200]


def backwards(values):
    return np.array(values[::-1])[::-1]


def as_objects(values):
    return np.fromiter(values, object)


def as_table(values):
    return np.array(values)[:, None]


FORMS = [list, tuple, np.array, backwards, as_objects, as_table, pd.Series, pl.Series, pa.array]
NUMBERS = [*FORMS, np.float32, np.float16, lambda values: np.array(values, ">f8")]
WHOLES = [*NUMBERS, np.bool_, np.int8, np.uint16]
MATRICES = [list, np.array, np.asfortranarray, np.float32, backwards, pa.array, pd.Series]
MATRICES += [partial(pd.DataFrame, columns=names) for names in (NAMES, NAMES[::-1], None)]
MATRICES += [partial(pl.DataFrame, schema=NAMES, orient="row")]
TIMES = [
    *FORMS,
    np.int64,
    lambda seconds: np.array(seconds, int).astype("datetime64[s]"),
    lambda seconds: np.array(seconds, int).astype(">M8[s]"),
    lambda seconds: pd.to_datetime(seconds, unit="s", utc=True).tz_convert("Asia/Kolkata"),
    lambda seconds: seconds[0],
]


def scores(rng, size):
    return [rng.choice([rng.random(), 0.25, 0.5, 1.0]) for _ in range(size)]


def binary(rng, size):
    columns = {
        "y_true": (rng.choices([0, 1], k=size), WHOLES),
        "score": (scores(rng, size), NUMBERS),
    }
    if rng.random() < 0.3:
        columns["y_pred"] = rng.choices([0, 1], k=size), WHOLES
    return columns


def pair(rng, size):
    columns = binary(rng, size)
    return {"baseline": columns.pop("score"), "candidate": (scores(rng, size), NUMBERS), **columns}


def class_scores(rng, size):
    rows = [scores(rng, 3) for _ in range(size)]
    if rng.random() < 0.3:
        return [dict(zip(NAMES, row, strict=True)) for row in rows], [list]
    return rows, MATRICES


def classes(rng, size):
    columns = {"y_true": (rng.choices(NAMES, k=size), FORMS)}
    if rng.random() < 0.3:
        return columns | {"y_pred": (rng.choices(NAMES, k=size), FORMS)}
    return columns | {"score": class_scores(rng, size)}


def label_sets(rng, size):
    truths = [rng.choices([0, 1], k=3) for _ in range(size)], MATRICES
    if rng.random() < 0.3:
        truths = [set(rng.sample(NAMES, rng.randrange(4))) for _ in range(size)], [list]
    return {"y_true": truths, "score": class_scores(rng, size)}


TASKS = {
    "binary": (se.BinaryEvaluator, binary),
    "padded": (partial(se.BinaryEvaluator, positive=1, ignore=0), binary),
    "padded classes": (partial(se.MulticlassEvaluator, NAMES, ignore="b"), classes),
    "pair": (se.Comparison, pair),
    "classes": (partial(se.MulticlassEvaluator, NAMES), classes),
    "labels": (partial(se.MultilabelEvaluator, NAMES), label_sets),
}


def spoiled(rng, values):
    """Put something odd in a column, or in its place."""
    odd = [*values[:-1], rng.choice(ODD)]
    return rng.choice([odd, as_objects(odd), odd, values[1:], values * 2, values[0], None])


def batch_of(rng, columns_of, now, is_segmented):
    size = rng.choice([1, 2, 9])
    columns = columns_of(rng, size)
    columns["time"] = [now - rng.choice([0.0, 0.5, 20.0]) for _ in range(size)], TIMES
    if rng.random() < 0.3:
        columns["weight"] = rng.choices([0.5, 1.0, 3.0], k=size), [*NUMBERS, max]
    if is_segmented:
        columns["site"] = rng.choices([1, 2, 2**60 + 1], k=size), [*FORMS, max]
        columns["app"] = rng.choices(["u", "", None], [9, 1, 1], k=size), [list, pd.Series]
    batch = {name: rng.choice(forms)(values) for name, (values, forms) in columns.items()}
    if rng.random() < 0.25:
        name = rng.choice(list(batch))
        batch[name] = spoiled(rng, columns[name][0])
    if is_segmented:
        batch["segment"] = {name: batch.pop(name) for name in ("site", "app")}
    return batch


def check_agreement(monkeypatch, task, window, is_segmented, seed=0):
    kind, columns_of = TASKS[task]
    rng = random.Random(f"{task} {window} {seed}")
    batches = [batch_of(rng, columns_of, START + step, is_segmented) for step in range(30)]
    evaluators, refusals = [], ([], [])
    for has_lanes, refused in zip((True, False), refusals, strict=True):
        monkeypatch.setattr(base, "COMPILED", has_lanes)
        evaluator = kind(window=window)
        if is_segmented:
            evaluator = se.Segmented(evaluator, ["site", "app"], max_segments=5)
        for place, batch in enumerate(batches):
            try:
                evaluator.update_many(**batch)
            except se.InputError as error:
                refused.append((place, str(error)))
        evaluators.append(evaluator)
    assert refusals[0] == refusals[1]
    assert_same_report(*evaluators)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("task", TASKS)
def test_a_small_batch_agrees_with_the_checked_route(monkeypatch, task, window):
    check_agreement(monkeypatch, task, window, is_segmented=False)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("task", ["binary", "padded classes"])
def test_a_small_batch_of_segments_agrees_with_the_checked_route(monkeypatch, task, window):
    check_agreement(monkeypatch, task, window, is_segmented=True)


@pytest.mark.parametrize("window", [None, se.Last(9), se.Sliding("1d"), se.Decay("1d")], ids=str)
@pytest.mark.parametrize("task", ["binary", "pair", "classes", "labels"])
def test_later_batches_skip_the_checks(monkeypatch, task, window):
    kind, columns_of = TASKS[task]
    columns = columns_of(random.Random(0), 32)
    batch = {name: np.array(values) for name, (values, _) in columns.items()}
    evaluators = {kind(window=window): {}}
    if task != "pair":
        evaluators[se.Segmented(kind(window=window), "site")] = {"segment": {"site": [1, 2] * 16}}
    for turn in range(5):
        if turn == 3:
            monkeypatch.setattr(base.Evaluator, "_check_many", None)
        for evaluator, segment in evaluators.items():
            evaluator.update_many(**batch, **segment, time=START + turn)
    assert {each.n for each in evaluators} == {9 if isinstance(window, se.Last) else 160}


STREAMS = {
    "probabilities": lambda rng, truth: {"score": rng.random()},
    "logits later": lambda rng, truth: {"score": rng.choices([rng.random(), 4.0], [60, 1])[0]},
    "decisions": lambda rng, truth: {"y_pred": rng.random() < 0.5},
    "confidences": lambda rng, truth: {"score": rng.uniform(0.5, 1), "y_pred": truth},
    "heavy": lambda rng, truth: {
        "score": rng.random(),
        "weight": rng.choices([1e30, 0.1], [1, 30])[0],
    },
}


@pytest.mark.parametrize("window", [None, se.Last(9), se.Sliding("10s"), se.Decay("9s")], ids=str)
@pytest.mark.parametrize("outputs", STREAMS.values(), ids=STREAMS)
def test_counts_and_losses_read_from_the_lane_are_the_checked_ones(outputs, window):
    rng, evaluator = random.Random(0), se.BinaryEvaluator(window=window)
    for step in range(250):
        truth = rng.random() < 0.4
        evaluator.update(truth, **outputs(rng, truth), time=START + step / 3)
        quick = evaluator.log_loss(), evaluator.precision(), evaluator.recall()
        checked = tuple(map(evaluator.metric, ("log_loss", "precision", "recall")))
        assert quick == pytest.approx(checked, nan_ok=True)
