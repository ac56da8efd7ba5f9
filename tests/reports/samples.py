"""Seeded samples and evaluators for the tests of plots and pages."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

import streameval as se
from streameval.reports.sections.places import PeriodSection

ODD_NAMES = [
    "</script><b id='bold'>",
    "<a href='x'>%{x}</a>",
    "&amp; $x$ {{7}}",
    "2026-01-01",
]


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def logits(size, prevalence=0.3, seed=0, gap=2.0):
    rng = np.random.default_rng(seed)
    truths = rng.random(size) < prevalence
    return truths, rng.normal(size=size) + gap * truths - 1


def probabilities(size, **settings):
    truths, scores = logits(size, **settings)
    return truths, sigmoid(scores)


def frame(size=600, shops=3):
    """A log of three weeks from a Monday, in which Europe's clocks change."""
    truths, scores = probabilities(size)
    rng = np.random.default_rng(3)
    times = pd.date_range("2026-03-16", "2026-04-05T12:00", size, tz="UTC")
    log = pd.DataFrame({"time": times, "label": truths, "score": scores})
    log["shop"] = [f"s{number}" for number in rng.integers(shops, size=size)]
    return log.assign(tier=rng.choice([2, 10], size))


def binary(truths, scores=None, *, weight=1.0, y_pred=None, **settings):
    evaluator = se.BinaryEvaluator(**settings)
    evaluator.update_many(truths, scores, weight=weight, y_pred=y_pred)
    return evaluator


def multiclass(names, size=300):
    """The evaluator, each sample's class as a position in `names`, and the scores."""
    rng = np.random.default_rng(1)
    truths = rng.integers(len(names), size=size)
    scores = np.exp(rng.normal(size=(size, len(names))) + 2 * np.eye(len(names))[truths])
    scores /= scores.sum(axis=1, keepdims=True)
    evaluator = se.MulticlassEvaluator(names)
    evaluator.update_many([names[truth] for truth in truths], scores)
    return evaluator, truths, scores


def multilabel(names, size=200):
    rng = np.random.default_rng(2)
    truths = rng.random((size, len(names))) < 0.4
    scores = sigmoid(rng.normal(size=truths.shape) + 2 * truths - 1)
    evaluator = se.MultilabelEvaluator(names)
    evaluator.update_many(truths, scores)
    return evaluator, truths, scores


def segmented(gaps):
    """A segment for each name, whose classes are that far apart."""
    segments = se.Segmented(se.BinaryEvaluator(), by="country")
    for name, gap in gaps.items():
        segments.update_many(*probabilities(150, gap=gap), segment={"country": name})
    return segments


def hourly(reports):
    starts = (datetime(2026, 1, 1) + timedelta(hours=hour) for hour in range(len(reports)))
    return [
        replace(report, period=PeriodSection(f"{start.isoformat()}Z"))
        for report, start in zip(reports, starts, strict=True)
    ]


def sparse_evaluators():
    """Those that leave most things undefined, with the reason that ROC is."""
    return {
        "empty": (se.BinaryEvaluator(), "there are no samples"),
        "one class": (binary([0, 0], [0.2, 0.7]), "no scored sample is positive"),
        "no scores": (binary([0, 1], y_pred=[1, 1]), "no sample has a score"),
        "no weight": (binary([0, 1], [0.2, 0.7], weight=0), "every sample has a weight of 0"),
        "no classes": (se.MulticlassEvaluator(), "there are no samples"),
        "no labelled": (se.MultilabelEvaluator(["a"]), "there are no samples"),
        "no segments": (se.Segmented(se.BinaryEvaluator(), by="a"), "there are no samples"),
    }
