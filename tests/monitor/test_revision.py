"""Settings that change between runs keep the totals, the history and the waiting ids."""

import random
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import streameval as se
from streameval.reports.page import page_data
from tests.monitor import traffic
from tests.monitor.pieces import Wall
from tests.monitor.test_formats import FIXTURES
from tests.monitor.traffic import START, WAIT, reported

HOUR, RUN = 3600, 60


def settings_drawn(rng):
    return {
        "threshold": rng.choice([0.3, 0.5, 0.7]),
        "max_bins": rng.choice([200, None]),
        "windows": rng.sample(["20h", "30h"], rng.randrange(3)),
        "by": rng.sample(["shop", "os"], rng.randrange(3)),
        "every": rng.choice(["1h", "2h", None]),
        "wait": rng.choice(["50h", "60h", None]),
    }


def assert_counts(report, rows):
    known = rows.dropna(subset="label")
    cells = np.bincount((2 * known.label + known.decision).astype(int), minlength=4)
    assert [report["confusion"][cell] for cell in ("tn", "fp", "fn", "tp")] == list(cells)
    assert report["coverage"] == (pytest.approx(len(known) / len(rows)) if len(rows) else None)
    if known.label.nunique() == 2:
        expected = metrics.roc_auc_score(known.label, known.score)
        assert report["metrics"]["roc_auc"] == pytest.approx(expected)


def since_when(runs, holds):
    """The first of the runs, up to the last, in all of which something holds."""
    return max((number + 1 for number, run in enumerate(runs) if not holds(run)), default=0)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_any_changes_leave_each_prediction_counted_as_it_was_made(tmp_path, seed):
    rng, rows = random.Random(seed), []
    runs = [settings_drawn(rng) for _ in range(4)]
    for run, given in enumerate(runs):
        options = {key: given[key] for key in ("windows", "by", "every", "wait")}
        evaluator = se.BinaryEvaluator(threshold=given["threshold"], max_bins=given["max_bins"])
        with se.Monitor(
            evaluator, clock=Wall(START + 5 * HOUR), state=tmp_path, discard=True, **options
        ) as monitor:
            for number in range(RUN * run, RUN * (run + 1)):
                score, time = rng.randrange(100) / 100, START + 60 * number
                segment = {name: rng.choice("ab") for name in given["by"]}
                monitor.log_prediction(number, score, segment=segment, time=time)
                decided = {"decision": score > given["threshold"], "every": given["every"]}
                rows.append({"run": run, "time": time, "score": score, "label": None})
                rows[-1] |= decided | segment
                # Labels and corrections come for the predictions of any run.
                earlier, label = rng.randrange(len(rows)), rng.randrange(2)
                monitor.log_label(earlier, label, time=time)
                rows[earlier]["label"] = label
                if rng.random() < 0.1:
                    monitor.flush()
    log, last = pd.DataFrame(rows).astype({"label": float}), runs[-1]
    report = monitor.report().to_dict()

    assert_counts(report, log)
    assert reported("show", tmp_path)["confusion"] == report["confusion"]
    for name in last["windows"]:
        first = since_when(runs, lambda run, name=name: name in run["windows"])
        assert_counts(report["windows"][name], log[log.run >= first])
    for period in report.get("periods", ()):
        start, end = (pd.Timestamp(period[key]).timestamp() for key in ("start", "end"))
        is_within = log.time.between(start, end - 1) & (log.every == f"{(end - start) / HOUR:.0f}h")
        assert_counts(period, log[is_within])
    assert (
        sum(period["n"] for period in report.get("periods", ()))
        == log.dropna(subset="every").label.count()
    )
    for name in last["by"]:
        log.loc[log.run < since_when(runs, lambda run, name=name: name in run["by"]), name] = None
    for part in report.get("segments", ()):
        if any(part["segment"].values()):
            same = [log[k].isna() if v is None else log[k] == v for k, v in part["segment"].items()]
            assert_counts(part, log[np.all(same, axis=0)])
    thresholds = [run["threshold"] for run in runs]
    changes = [(c["from"], c["to"]) for c in report["changes"] if c["setting"] == "threshold"]
    assert changes == [pair for pair in pairwise(thresholds) if len({*pair}) > 1]


def test_a_new_threshold_for_labels_and_the_marks_on_the_charts(tmp_path):
    for number, threshold in enumerate([0.5, [0.5, 0.7]]):
        evaluator = se.MultilabelEvaluator(["a", "b"], threshold=threshold)
        with se.Monitor(evaluator, state=tmp_path, alerts="recall_micro < 0.5") as monitor:
            monitor.log_prediction(number, [0.6, 0.6], time=START + 86_400 * number)
            monitor.log_label(0, [number, number], time=START)
            monitor.log_label(1, [1, 1], time=START)
    report = monitor.report()
    assert report.confusion == {"tp": 3, "fp": 0, "fn": 1, "tn": 0}
    (change,) = report.to_dict()["changes"]
    assert (change["to"], change["event_time"]) == ([0.5, 0.7], "2023-11-14T22:13:20Z")
    (section,) = (s for s in page_data(report, evaluator)["sections"] if s["id"] == "periods")
    assert section["changes"] == [(change["event_time"], "threshold")]


def test_lower_limits_pool_and_drop_and_later_labels_still_fit(tmp_path):
    wall, evaluator = Wall(START + 10 * HOUR), se.BinaryEvaluator()
    with se.Monitor(evaluator, clock=wall, by="shop", every="1h", state=tmp_path) as monitor:
        for number in range(6):
            monitor.log_prediction(
                number, 0.9, segment={"shop": number}, time=START + HOUR * number
            )
            monitor.log_label(number, 0, time=START + 6 * HOUR)
    options = {"by": "shop", "every": "1h", "state": tmp_path, "discard": True}
    se.Monitor(evaluator, clock=wall, max_segments=2, history=2, **options).close()
    with se.Monitor(
        evaluator, clock=wall, max_segments=3, history=9, wait="20h", **options
    ) as monitor:
        monitor.log_prediction("late", 0.9, segment={"shop": 9}, time=START)
        for number in range(6):
            monitor.log_label(number, 1, time=START + 7 * HOUR)
    report = monitor.report().to_dict()
    assert report["confusion"] == {"tp": 6, "fp": 0, "fn": 0, "tn": 0}
    sizes = [(part["segment"]["shop"], part["confusion"]["tp"]) for part in report["segments"]]
    assert sizes == [(0, 1), (1, 1), (9, 0), (None, 4)]
    assert [period["coverage"] for period in report["periods"]] == [0, 1, 1]


def test_a_shorter_wait_takes_no_label_back(tmp_path):
    wall = Wall(START + 2 * HOUR)
    with se.Monitor(se.BinaryEvaluator(), clock=wall, state=tmp_path) as monitor:
        monitor.log_prediction(1, 0.9, time=START + HOUR)
        monitor.log_label(1, True, time=START - HOUR)
    with se.Monitor(se.BinaryEvaluator(), clock=wall, wait="90m", state=tmp_path) as monitor:
        monitor.log_prediction(1, 0.9, time=START + HOUR)
    assert monitor.report().to_dict()["rows"]["used"] == 1


def test_a_state_of_format_1_takes_a_change_as_it_migrates(tmp_path):
    shutil.copy(FIXTURES / "monitor-1" / "binary.sqlite", tmp_path / "monitor.sqlite")
    events = traffic.traffic("binary", seed=1, size=120)
    options = {"by": "shop", "wait": WAIT, "missing": 0, "windows": ["1h", "2h"], "state": tmp_path}
    with se.Monitor(
        se.BinaryEvaluator(threshold=2), clock=Wall(START + 10**6), **options
    ) as monitor:
        for event in events[180:]:
            traffic.log(monitor, event)
    pairs = traffic.outcomes(events, WAIT, 0)
    flagged = [p.weight for p, _ in pairs if p in events[:180] and p.score > 0.5]
    confusion = monitor.report().confusion
    assert (monitor.report().n, confusion["tp"] + confusion["fp"]) == (len(pairs), sum(flagged))


@pytest.mark.parametrize("lengths", [("1d", None), (None, "1d")])
def test_predictions_from_a_run_without_periods_are_said_to_be_in_none(tmp_path, lengths):
    for run, every in enumerate(lengths):
        with se.Monitor(se.BinaryEvaluator(), every=every, state=tmp_path) as monitor:
            monitor.log_prediction(run, 0.9)
    assert "none has the predictions that came without every=" in monitor.report().notes[-1]
