"""Seeded logs as data frames, and what scikit-learn makes of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import streameval as se
from streameval.errors import called_from
from streameval.replay.driver import replay
from streameval.replay.spec import replay_spec

HOUR, DAY = 3600, 86_400
NEW_YEAR = 1_767_225_600  # 2026-01-01, a Thursday


def random_log(seed, size=600, days=20):
    """In no order of time, with a tenth of the labels absent."""
    rng = np.random.default_rng(seed)
    truths = rng.random(size) < 0.4
    return pd.DataFrame(
        {
            "time": NEW_YEAR + rng.integers(0, days * DAY, size),
            "shop": rng.choice(["north", "south", "NA"], size),
            "label": np.where(rng.random(size) < 0.1, np.nan, truths),
            "score": (0.3 * truths + 0.7 * rng.random(size)).round(2),
            "w": rng.integers(1, 9, size) / 4,
        }
    )


def assert_scores(report, log, weight=None):
    log = log.dropna(subset="label")
    weights = None if weight is None else log[weight]
    cells = np.bincount(2 * (log.label == 1) + (log.score > 0.5), weights, minlength=4)
    assert report["n"] == len(log)
    assert [report["confusion"][cell] for cell in ("tn", "fp", "fn", "tp")] == list(cells)
    if log.label.nunique() == 2:
        expected = metrics.roc_auc_score(log.label, log.score, sample_weight=weights)
        assert report["metrics"]["roc_auc"] == pytest.approx(expected)


def assert_refused(message, logs, **options):
    """The command's `message` names flags, and a Python caller hears of none."""
    with pytest.raises(se.InputError, match=message), called_from("command"):
        replay(replay_spec(logs, **options))
    with pytest.raises(se.InputError) as caught:
        se.replay_log(logs, **options)
    assert "--" not in str(caught.value)


def table(header, *rows):
    return pd.DataFrame(rows, columns=header.split())
