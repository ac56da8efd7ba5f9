"""The compiled lanes count and refuse exactly as the checked route does."""

import math
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.accumulators.checks import check_time
from streameval.evaluators import base

pytestmark = pytest.mark.skipif(se.ENGINE != "compiled", reason="only that engine has lanes")

START = 1_700_000_000
NAMES = ["c", "a", "b"]
LABELS = list("abcdefghij")
Pet = Enum("Pet", NAMES)
NUMBERS = [float, np.float64, np.float32, np.float16, np.array, lambda x: np.float32([[x]])]
WHOLES = [int, bool, float, np.bool_, np.int64, np.int8, np.uint16, np.float32, np.array]
ROWS = [
    list,
    tuple,
    np.array,
    np.float32,
    lambda row: np.array([row]),
    lambda row: np.array(row[::-1])[::-1],
    lambda row: np.array(row, ">f8"),
    lambda row: pickle.loads(pickle.dumps(np.array(row))),
]
ZONES = [None, UTC, ZoneInfo("Europe/Berlin"), timezone(timedelta(hours=-3, microseconds=7))]
ODD = [None, math.nan, math.inf, -1, 2, 0, "?", "", 1j, 1 + 0j, Decimal(1), [], {}, 10**400, pd.NaT]
WINDOWS = [
    None,
    se.Last(25),
    se.Sliding("1m", step="7s"),
    se.Sliding("50s"),
    se.Decay("1s"),
    se.Decay(1.5),
]


def score(rng):
    return rng.choice([rng.random(), rng.random(), 0.25, 0.5, 0.0, 1.0])


def spelled_time(rng, seconds):
    moment = datetime.fromtimestamp(seconds, UTC)
    naive = moment.replace(tzinfo=None)
    zoned = moment.astimezone(zone) if (zone := rng.choice(ZONES)) else naive
    unit = rng.choice(["s", "ms", "us", "ns", "10ms"])
    return rng.choice(
        [seconds, int(seconds), zoned, pd.Timestamp(naive), np.datetime64(naive, unit)]
    )


def binary(rng):
    sample = {"y_true": rng.choice(WHOLES)(rng.random() < 0.4)}
    if rng.random() < 0.9:
        sample["score"] = rng.choice(NUMBERS)(score(rng))
    if rng.random() < 0.3:
        sample["y_pred"] = rng.choice(WHOLES)(rng.random() < 0.4)
    return sample


def pair(rng):
    own, theirs = binary(rng), binary(rng)
    scores = {"baseline": own.pop("score", None), "candidate": theirs.get("score")}
    return own | scores | {"candidate_pred": theirs.get("y_pred")}


def by_name(rng, names, value):
    chosen = rng.choice([names, names, rng.sample(names, rng.randint(1, len(names)))])
    return {name: value(rng) for name in chosen}


def classes(rng, names=NAMES, value=score, share_scored=0.8):
    def label():
        name = rng.choices(names, [20, 10, 1])[0]
        return name if isinstance(name, Pet) else rng.choice([name, np.array([name])[0]])

    sample = {"y_true": label()}
    if rng.random() < share_scored:
        row = rng.choice(ROWS)([value(rng) for _ in names])
        sample["score"] = rng.choice([row, by_name(rng, names, value)])
    if "score" not in sample or rng.random() < 0.2:
        sample["y_pred"] = label()
    return sample


def many_classes(rng):
    sample = {role: int(rng.expovariate(0.1)) for role in ("y_true", "y_pred")}
    return sample | ({"score": {1: score(rng)}} if rng.random() < 0.005 else {})


def label_sets(rng, names=LABELS):
    def indicators():
        present = rng.sample(names, rng.choice([0, 1, 3, 7, len(names)]))
        row = rng.choice(ROWS)([int(name in present) for name in names])
        return rng.choice(
            [set(present), present, row, by_name(rng, names, lambda _: rng.random() < 0.5)]
        )

    sample = {"y_true": indicators()}
    if rng.random() < 0.8:
        row = rng.choice(ROWS)([score(rng) for _ in names])
        sample["score"] = rng.choice([row, by_name(rng, names, score)])
    if "score" not in sample or rng.random() < 0.2:
        sample["y_pred"] = indicators()
    return sample


logits = partial(classes, value=lambda rng: rng.gauss(0, 3))
TASKS = {
    "binary": (partial(se.BinaryEvaluator, threshold=0.25), binary),
    "pair": (partial(se.Comparison, candidate_threshold=0.25), pair),
    "declared": (partial(se.MulticlassEvaluator, NAMES, ignore="b"), classes),
    "undeclared": (se.MulticlassEvaluator, partial(classes, names=[2, 0, 1])),
    "decided": (se.MulticlassEvaluator, partial(classes, names=list(Pet), share_scored=0)),
    "many": (se.MulticlassEvaluator, many_classes),
    "logits": (partial(se.MulticlassEvaluator, NAMES), logits),
    "softmax": (partial(se.MulticlassEvaluator, NAMES, softmax=True), logits),
    "labels": (partial(se.MultilabelEvaluator, LABELS), label_sets),
}


def calls(rng, sample_of, is_segmented, count):
    """Updates in loose order of time, some with an odd argument; and reverts and queries."""
    given, now = [], START
    for _ in range(count):
        now += rng.choices([rng.random(), 30, 200_000], [300, 3, 1])[0]
        seconds = now + rng.choices([0, -rng.random() * 70, 10**7], [300, 60, 1])[0]
        sample = sample_of(rng) | {"time": spelled_time(rng, seconds)}
        sample["weight"] = rng.choices([1.0, 2, np.float32(0.3), 0], [30, 5, 5, 1])[0]
        if is_segmented:
            site = rng.choice([1, True, "1", np.int64(2), 2.0, "x", "", None, math.nan, Decimal(1)])
            sample["segment"] = {"site": site, "app": rng.choices("uv", [9, 1])[0]}
        if rng.random() < 0.1:
            sample[rng.choice(list(sample))] = rng.choice(ODD)
        given.append(sample)
        yield "update", sample
        if rng.random() < 0.1:
            yield "revert", rng.choice(given)
        if rng.random() < 0.03:
            yield "query", {}


def refusals_of(evaluator, steps):
    refusals = []
    for place, (method, arguments) in enumerate(steps):
        try:
            if method == "query":
                parts = evaluator.items() if isinstance(evaluator, se.Segmented) else []
                for one in [getattr(evaluator, "overall", evaluator), *(ev for _, ev in parts)]:
                    one._ask(lambda state: None)
            else:
                getattr(evaluator, method)(**arguments)
        except se.InputError as error:
            refusals.append((place, str(error)))
    return refusals


def outcome_of(evaluator, steps):
    refusals = refusals_of(evaluator, steps)
    totals = [getattr(evaluator, "overall", evaluator)._ask(lambda state: state.dump())]
    with np.printoptions(threshold=10**9, floatmode="unique"):
        return refusals, repr(evaluator._dump()), repr(totals)


def check_agreement(monkeypatch, task, window, is_segmented, seed=0, count=150):
    kind, sample_of = TASKS[task]
    steps = list(calls(random.Random(f"{task} {window} {seed}"), sample_of, is_segmented, count))
    outcomes = []
    for has_lanes in (True, False):
        monkeypatch.setattr(base, "COMPILED", has_lanes)
        evaluator = kind(window=window, max_bins=16 if task == "pair" else None)
        if is_segmented:
            evaluator = se.Segmented(evaluator, ["site", "app"], max_segments=5)
        outcomes.append(outcome_of(evaluator, steps))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("task", TASKS)
def test_a_lane_agrees_with_the_checked_route(monkeypatch, task, window):
    check_agreement(monkeypatch, task, window, is_segmented=False)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("task", ["binary", "undeclared"])
def test_the_lanes_of_segments_agree_with_the_checked_route(monkeypatch, task, window):
    check_agreement(monkeypatch, task, window, is_segmented=True)


@pytest.mark.parametrize(
    "time",
    [
        date(1, 1, 1),
        date(1900, 3, 1),
        date(2000, 2, 29),
        datetime(9999, 12, 31, 23, 59, 59, 999_999),
        datetime(2023, 10, 29, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        datetime(1969, 12, 31, 23, 59, 59, 1, ZONES[-1]),
        pd.Timestamp(-1),
        pd.Timestamp("2024-06-01 12:00:00.000001999", tz="Asia/Kolkata"),
        pd.Timestamp("1500-01-01"),
        np.datetime64(-1, "ns"),
        np.datetime64("2024-02-29"),
        np.datetime64("2024-02"),
        np.datetime64("1066-10-14T09", "h"),
        np.float32(START),
        2.5e-6,
        -1.5e-6,
    ],
    ids=repr,
)
def test_a_lane_reads_a_time_to_the_microsecond(time):
    evaluator = se.BinaryEvaluator(window=se.Sliding("1us", step="1us"))
    evaluator.advance(time)
    for _ in range(30):
        evaluator.update(True, 0.9, time=time)
    assert (evaluator.n, evaluator._keeper.now) == (30, check_time(time))


@pytest.mark.parametrize("window", [None, se.Last(25), se.Decay("1s")], ids=str)
@pytest.mark.parametrize(
    ("task", "name"),
    [("binary", "log_loss"), ("binary", "brier"), ("declared", "accuracy"), ("many", "accuracy")],
)
def test_an_answer_from_a_lane_is_the_checked_one(task, name, window):
    new, sample_of = TASKS[task]
    evaluator, steps = new(window=window), calls(random.Random(name), sample_of, False, 60)
    for step in steps:
        refusals_of(evaluator, [step])
        assert repr(getattr(evaluator, name)()) == repr(evaluator.metric(name))


def test_accuracy_is_withheld_once_predictions_prove_to_be_numbered_from_another_start():
    evaluator = se.MulticlassEvaluator()
    for truth in [1, 2, 3] * 3:
        evaluator.update(truth, y_pred=truth)
        assert evaluator.accuracy() == 1.0
    for truth in [1, 2, 3] * 100:
        evaluator.update(truth, y_pred=truth - 1)
        assert repr(evaluator.accuracy()) == repr(evaluator.metric("accuracy"))
    assert math.isnan(evaluator.accuracy())


def test_the_auc_is_withheld_once_a_pane_expires_and_leaves_late_samples_in_the_majority():
    evaluator = se.BinaryEvaluator(window=se.Sliding("25s", step="10s"))
    for second in [0] * 20 + [21, 21] + [-100] * 5 + [22]:
        evaluator.update(second % 2, 0.1 + second % 2 / 2, time=START + second)
    assert evaluator.roc_auc() == 1.0
    evaluator.update(False, 0.1, time=START + 26)
    assert math.isnan(evaluator.roc_auc())


COMMON = {
    "binary": {"y_true": np.True_, "score": np.float32(0.5)},
    "pair": {"y_true": np.int64(1), "baseline": 0.5, "candidate": np.array([0.5])},
    "declared": {"y_true": np.str_("a"), "score": np.float32([0.2, 0.3, 0.5])},
    "undeclared": {"y_true": np.int64(2), "score": {2: 0.5, 1: 0.5}},
    "decided": {"y_true": Pet.a, "y_pred": Pet.a},
    "softmax": {"y_true": "a", "score": [2, -3, 0.5]},
    "labels": {"y_true": {"a"}, "score": np.arange(10) / 10},
}


@pytest.mark.parametrize("window", [None, se.Last(9), se.Sliding("1d"), se.Decay("1d")], ids=str)
@pytest.mark.parametrize("task", COMMON)
def test_common_input_runs_no_python(monkeypatch, task, window):
    evaluator, sample = TASKS[task][0](window=window), COMMON[task]
    updates = [partial(evaluator.update, **sample)]
    if task != "pair":
        segmented = se.Segmented(evaluator.empty_copy(), "site")
        updates.append(partial(segmented.update, **sample, segment={"site": np.int64(7)}))
    times = [datetime(2024, 1, 1, hour) for hour in (1, 2, 0)]
    for update in updates:
        for time in times * 10:
            update(time=time)
    monkeypatch.setattr(base.Evaluator, "_add", None)
    for update in updates:
        for time in times:
            update(time=time)
    assert evaluator.n == (9 if isinstance(window, se.Last) else 33)


@pytest.mark.parametrize("window", [None, se.Sliding("1h", step="1s")], ids=str)
def test_a_reader_finds_each_sample_in_both_its_segment_and_the_whole(window):
    segmented = se.Segmented(se.MulticlassEvaluator(window=window, trust="classes"), "site")
    pets, rng = list(Pet), random.Random(0)  # their hash is Python code, where threads may switch

    def write():
        for number in range(1500):
            truth, prediction, site = rng.choice(pets), rng.choice(pets), number % 2
            time = START + number / 100
            segmented.update(truth, y_pred=prediction, time=time, segment={"site": site})

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write)
            while not writing.done():
                copy = segmented.copy()
                assert copy.n == sum(part.confusion().matrix.sum() for _, part in copy.items())
            writing.result()
    finally:
        sys.setswitchinterval(interval)
    assert segmented.n == 1500


@pytest.mark.parametrize("kind", ["binary", "declared", "undeclared", "softmax"])
def test_a_lane_decides_on_scores_without_labels_as_the_checks_do(monkeypatch, kind):
    new, sample_of = TASKS[kind]
    reference, rng = new(), random.Random(kind)
    for _ in range(60):
        if "score" in (sample := sample_of(rng)):
            with suppress(se.InputError):
                reference.update(sample["y_true"], sample["score"])
    steps = [
        (method, {name: value for name, value in arguments.items() if name != "y_true"})
        for method, arguments in calls(rng, sample_of, is_segmented=False, count=100)
        if "score" in arguments
    ]
    outcomes = []
    for has_lanes in (True, False):
        monkeypatch.setattr(base, "COMPILED", has_lanes)
        evaluator = se.LabelFreeEvaluator(reference)
        outcomes.append((refusals_of(evaluator, steps), evaluator._to_bytes()))
    assert outcomes[0] == outcomes[1]
