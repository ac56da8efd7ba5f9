"""Seeded predictions and labels with every kind of mishap, and what they should come to."""

import csv
import json
import random
from contextlib import redirect_stdout
from io import StringIO
from typing import NamedTuple

import numpy as np
import pytest
from sklearn import metrics

import streameval as se
from streameval.cli import main

START = 1_700_000_000
WAIT = 600
NAMES = ["a", "b", "c"]
TASKS = ["binary", "multiclass", "multilabel"]
MISSING = {"binary": 0, "multiclass": "a", "multilabel": [0, 0, 0]}


class Prediction(NamedTuple):
    time: int
    id: str
    score: object
    shop: str
    weight: float


class Label(NamedTuple):
    time: int
    id: str
    label: object


def evaluator(task, **settings):
    if task == "binary":
        return se.BinaryEvaluator(**settings)
    kind = se.MulticlassEvaluator if task == "multiclass" else se.MultilabelEvaluator
    return kind(NAMES, **settings)


def traffic(task, seed, size=500, start=START):
    """Events in order of time. Ids repeat and return; labels come first, late, twice or never."""
    rng = random.Random(seed)

    def label():
        if task == "multilabel":
            return [rng.randrange(2) for _ in NAMES]
        return rng.randrange(2) if task == "binary" else rng.choice(NAMES)

    def score():
        if task == "binary":
            return rng.randrange(1, 100) / 100
        parts = [rng.randrange(1, 30) / 64 for _ in NAMES[1:]]
        return [*parts, 1 - sum(parts)]

    events = []
    for number in range(size):
        time = start + 7 * number
        id_ = f"tx-{rng.randrange(number + 1) if rng.random() < 0.15 else number}"
        events.append(
            Prediction(time, id_, score(), rng.choice("xxyz"), rng.choice([1, 1, 2, 0.5]))
        )
        for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
            delay = rng.choice(
                [-WAIT - 1, -WAIT, -30, 0, 5, 200, WAIT, WAIT + 1, rng.randrange(900)]
            )
            events.append(Label(time + delay, id_, label()))
    return sorted(events, key=lambda event: event.time)


def log(monitor, event):
    if isinstance(event, Label):
        monitor.log_label(event.id, event.label, time=event.time)
    else:
        segment = {"shop": event.shop}
        monitor.log_prediction(
            event.id, event.score, segment=segment, weight=event.weight, time=event.time
        )


def write_logs(folder, task, events):
    """Append to two logs, and return that of the predictions and the options that read them."""
    scores = {"binary": ["score"], "multiclass": NAMES, "multilabel": [f"p_{n}" for n in NAMES]}[
        task
    ]
    labels = NAMES if task == "multilabel" else ["label"]
    headers = {Prediction: ["time", "id", *scores, "shop", "w"], Label: ["time", "id", *labels]}
    paths = {Prediction: folder / "scores.csv", Label: folder / "labels.csv"}
    for kind, path in paths.items():
        rows = [] if path.exists() else [headers[kind]]
        for event in events:
            if isinstance(event, kind):
                rows.append([v for f in event for v in (f if isinstance(f, list) else [f])])
        with path.open("a", newline="") as file:
            csv.writer(file).writerows(rows)
    columns = {"id": "id", "by": "shop", "weight": "w", "score": scores, "label": labels}
    return paths[Prediction], {"labels_from": str(paths[Label]), "task": task, **columns}


def flags_of(options):
    return [
        f"--{name.replace('_', '-')}={value}"
        for name, given in options.items()
        for value in (given if isinstance(given, list) else [given])
        if value is not None
    ]


def reported(*arguments):
    with redirect_stdout(StringIO()) as output:
        assert main([*map(str, arguments), "--format", "json"]) == 0
    return json.loads(output.getvalue())


def assert_same(actual, expected, place="report"):
    """`actual` has all that `expected` has, except for its prose."""
    if isinstance(expected, dict):
        assert actual.get("cautions", {}).keys() >= expected.get("cautions", {}).keys(), place
        for key in expected.keys() - {"notes", "cautions", "columns"}:
            assert_same(actual[key], expected[key], f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), place
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{place}[{index}]")
    else:
        assert actual == pytest.approx(expected, abs=1e-9), place


def outcomes(events, wait, missing):
    """(prediction, label) by the documented rules, in the plainest way."""
    standing, labels = [], {}
    for new in (event for event in events if isinstance(event, Prediction)):
        if not any(old.id == new.id and new.time - old.time <= wait for old in standing):
            standing.append(new)
    for label in (event for event in events if isinstance(event, Label)):
        near = (p for p in standing if p.id == label.id and abs(p.time - label.time) <= wait)
        if prediction := next(near, None):
            labels[prediction.time] = label.label
    now = events[-1].time
    counted = [p for p in standing if missing is None or now - p.time > wait]
    found = [(p, labels.get(p.time, missing)) for p in counted]
    return [(prediction, label) for prediction, label in found if label is not None]


def assert_agrees_with_sklearn(report, task, pairs):
    truths, scores = [label for _, label in pairs], np.array([p.score for p, _ in pairs])
    weights = {"sample_weight": [p.weight for p, _ in pairs]}
    decisions = np.array(NAMES)[scores.argmax(1)] if task == "multiclass" else scores > 0.5
    average, suffix = ("binary", "") if task == "binary" else ("macro", "_macro")
    assert report["n"] == len(pairs)
    assert report["metrics"][f"f1{suffix}"] == pytest.approx(
        metrics.f1_score(truths, decisions, average=average, **weights)
    )
    assert report["metrics"][f"roc_auc{suffix}"] == pytest.approx(
        metrics.roc_auc_score(truths, scores, multi_class="ovr", **weights)
    )
