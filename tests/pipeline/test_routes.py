"""One stream of events gives one report, by whichever route it goes."""

import json
import math
import random
import time
from collections import Counter
from copy import deepcopy

import pandas as pd
import pytest

import streameval as se
from streameval.errors import called_from
from streameval.replay.cluster import driver
from streameval.replay.join import partitions
from tests.monitor import traffic
from tests.monitor.pieces import Wall, watched_once
from tests.monitor.traffic import NAMES, TASKS, WAIT, Label
from tests.replay.test_cluster import dask_client  # noqa: F401 - a fixture

OF_ONE_ROUTE = ("windows", "alerts", "alert_history", "sources", "columns")


def brute_force(events, wait, missing):
    """The documented join, an event at a time: each standing prediction's label, and the counts."""
    labels, early, counts = {}, [], Counter()

    def give(prediction, label):
        had = labels[prediction.time, prediction.id][1]
        counts["matched" if had is None else "repeated" if had == label else "corrected"] += 1
        labels[prediction.time, prediction.id] = prediction, label

    for event in events:
        holders = (
            p for p, _ in labels.values() if p.id == event.id and event.time - p.time <= wait
        )
        holder = next(holders, None)
        if isinstance(event, Label):
            give(holder, event.label) if holder else early.append(event)
        elif holder:
            counts["duplicate"] += 1
        else:
            labels[event.time, event.id] = event, None
            for label in [e for e in early if e.id == event.id and event.time - e.time <= wait]:
                give(event, label.label)
                early.remove(label)
    counts["unmatched"] = len(early)
    outcomes = [
        (
            prediction,
            missing if label is None and events[-1].time - prediction.time > wait else label,
        )
        for prediction, label in labels.values()
    ]
    return outcomes, counts


def whole(report):
    """All of it, notes too, up to the rounding of sums."""
    kept = {key: value for key, value in report.items() if key not in OF_ONE_ROUTE}
    return json.loads(json.dumps(kept), parse_float=lambda text: pytest.approx(float(text)))


def in_pieces(events, rng):
    cuts = sorted(rng.sample(range(1, len(events)), 4))
    return [events[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]


def joined_log(path, outcomes, options):
    """The log that has each prediction's label beside it."""
    rows = []
    for prediction, label in outcomes:
        scores, labels = (v if isinstance(v, list) else [v] for v in (prediction.score, label))
        row = {"time": prediction.time, "shop": prediction.shop, "w": prediction.weight}
        row |= dict(zip(options["score"], scores, strict=True))
        rows.append(row | dict(zip(options["label"], labels, strict=False)))
    pd.DataFrame(rows).to_csv(path, index=False)
    return {key: options[key] for key in ("task", "by", "weight", "score", "label", "every")}


@pytest.mark.filterwarnings("ignore:.* labels are unmatched")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_replay_a_restarted_monitor_and_dask_agree(tmp_path, monkeypatch, dask_client, task, seed):  # noqa: F811
    rng, events = random.Random(f"{task} {seed}"), traffic.traffic(task, seed, size=300)
    wait = WAIT if seed else None
    missing = {"binary": 0, "multiclass": NAMES[0]}.get(task) if seed % 2 else None
    shared = {"every": "15m", "wait": wait, "missing": missing, "max_segments": 2 + (seed < 3)}

    for piece in in_pieces(events, rng):
        log, options = traffic.write_logs(tmp_path, task, piece)
        options |= shared | {"trust": "assumed"}  # many of these labels come outside the wait
        with called_from("replay_log"):
            watched = watched_once(log, **options, state=tmp_path / "watch", batch_size=50)
    settings = {"clock": Wall(time.time()), "by": "shop", "state": tmp_path / "monitor"}
    for piece in in_pieces(events, rng):
        with se.Monitor(traffic.evaluator(task, trust="assumed"), **settings, **shared) as monitor:
            for event in piece:
                traffic.log(monitor, event)
                if rng.random() < 0.02:
                    monitor.flush()
    replayed = se.replay_log(log, **options).report().to_dict()
    assert whole(watched) == whole(replayed)
    at_the_end = deepcopy(replayed)
    if wait:  # without one, a live monitor's last period is still open
        assert whole(monitor.report().to_dict()) == whole(replayed)
    else:
        replayed["periods"][-1]["final"] = False
        assert whole(monitor.report().to_dict())["notes"] == replayed["notes"]
        traffic.assert_same(monitor.report().to_dict(), replayed)

    outcomes, counts = brute_force(events, wait or math.inf, missing)
    assert min(counts[fate] for fate in ("repeated", "corrected", "duplicate")) > 0
    assert {fate: (replayed["rows"] | replayed["labels"])[fate] for fate in counts} == counts
    coverage = sum(label is not None for _, label in outcomes) / len(outcomes)
    assert replayed["coverage"] == pytest.approx(coverage)
    if missing is not None:  # a prediction is then pending until its wait is over
        over = events[-1].time - wait
        outcomes = [(each, label if each.time < over else None) for each, label in outcomes]
    labelled = [(prediction, label) for prediction, label in outcomes if label is not None]
    traffic.assert_agrees_with_sklearn(replayed, task, labelled)

    monkeypatch.setattr(driver, "PART_BYTES", (1, 1 << 20))
    cluster = {"scheduler": dask_client.scheduler.address}
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 3000)
    assert whole(se.replay_log(log, **options, **cluster).report().to_dict()) == whole(at_the_end)
    options = joined_log(log := tmp_path / "joined.csv", outcomes, options)
    alone = se.replay_log(log, **options).report().to_dict()
    spread = se.replay_log(log, **options, **cluster).report().to_dict()
    assert whole(spread) == whole(alone) == whole(watched_once(log, **options))
    for ours, joined in zip(
        [spread, *spread["periods"]], [replayed, *replayed["periods"]], strict=True
    ):
        traffic.assert_same(ours, {key: joined[key] for key in ("n", "metrics", "confusion")})
