"""Small seeded logs with a planted fault, and brute force to check what is found."""

import numpy as np
import pandas as pd

import streameval as se

START, DAY = 1_767_225_600, 86_400
SINCE = "2026-01-21"
FAULTS = {
    "value": lambda log: log.os == "android",
    "range": lambda log: log.amount > 300,
    "blank": lambda log: log.age.isna(),
    "pair": lambda log: (log.shop == "b") & (log.os == "ios"),
}
FEATURES = ["os", "shop", "amount", "age", "email"]


def orders(fault=None, n=6000, seed=0, positives=0.5):
    """Thirty days. From SINCE, the fault's rows are caught a third as often. Shop d is hard."""
    rng = np.random.default_rng(seed)
    day = np.sort(rng.random(n)) * 30
    after = day >= 20
    hard = rng.random(n) < np.where(after & (fault == "mix"), 0.5, 0.1)
    blank = rng.random(n) < np.where(after & (fault == "blank"), 0.2, 0.03)
    log = pd.DataFrame(
        {
            "id": np.arange(n),
            "time": (START + DAY * day).round(),
            "label": (rng.random(n) < positives).astype(int),
            "os": rng.choice(["ios", "android", "web"], n, p=[0.5, 0.2, 0.3]),
            "shop": np.where(hard, "d", rng.choice(["a", "b", "c"], n)),
            "amount": np.exp(rng.normal(4.6, 1.1, n)).round(2),
            "age": np.where(blank, np.nan, rng.integers(18, 90, n)),
            "email": [f"user{number}@example.org" for number in range(n)],
        }
    )
    caught = np.where(hard, 0.55, 0.9)
    if fault in FAULTS:
        caught = caught / np.where(after & FAULTS[fault](log), 3, 1)
    if fault == "everywhere":
        caught = caught * np.where(after, 0.8, 1)
    flagged = rng.random(n) < np.where(log.label, caught, 0.05)
    log["score"] = (0.01 + 0.48 * rng.random(n) + 0.5 * flagged).round(4)
    return log


def explained(log, metric="recall", since=SINCE, **options):
    report = se.replay_log(log, explain=metric, since=since, **options).report()
    return report.to_dict()["explanation"]


def rows_of(log, where):
    rows = np.ones(len(log), bool)
    for text in where:
        if text.endswith("="):
            rows &= log[text[:-1]].isna()
        elif ">" in text or "<" in text:
            rows &= log.eval(text)
        else:
            column, value = text.split("=")
            rows &= log[column].astype(str).str.removesuffix(".0") == value
    return rows


def overlap(log, cause, fault):
    found, planted = rows_of(log, cause["where"]), FAULTS[fault](log)
    return (found & planted).sum() / (found | planted).sum()


def monitor_at(days=31, evaluator=None, **options):
    return se.Monitor(
        evaluator or se.BinaryEvaluator(), clock=lambda: START + days * DAY, **options
    )


def send(logger, log, features=FEATURES, by=None):
    segment = None if by is None else {by: log[by]}
    logger.log_predictions(
        log.id, log.score, time=log.time, features=log[features], segment=segment
    )
    logger.log_labels(log.id, log.label, time=log.time)


def assert_same(found, expected):
    """Of two explanations, up to the order of sums."""
    assert expected["causes"]
    assert rounded(found) == rounded(expected)


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return float(f"{value:.4g}") if isinstance(value, float) else value
