"""Ids are kept for a grace after their wait, or after they arrive, so backfills are right."""

import random
from contextlib import closing

import pytest

import streameval as se
from tests.monitor.pieces import Wall, recorder_of, watched_once

DAY = 86_400
NOW = 1_700_000_000


def monitor_at(wall, state=None, **settings):
    settings = {"wait": "30d", "missing": 0} | settings
    return se.Monitor(se.BinaryEvaluator(trust="assumed"), clock=wall, state=state, **settings)


def figures(monitor):
    report = monitor.report().to_dict()
    return report["confusion"], report["rows"]["duplicate"], report["labels"]["unmatched"]


def confusion(**cells):
    return dict.fromkeys(("tp", "fp", "fn", "tn"), 0) | cells


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("labels_first", [False, True])
@pytest.mark.parametrize("missing", [0, None])
def test_a_backfill_meets_its_labels_and_counts_once(tmp_path, missing, labels_first, is_dated):
    wall, then = Wall(NOW), NOW - 90 * DAY

    def predict(monitor):
        for id_ in range(100):
            monitor.log_prediction(id_, 0.9, time=then + id_)

    def label(monitor):
        for id_ in range(100):
            monitor.log_label(id_, 1, time=then + DAY if is_dated else None)

    for step in [label, predict, predict] if labels_first else [predict, label, predict]:
        with monitor_at(wall, tmp_path, missing=missing) as monitor:
            monitor.log_prediction(wall.seconds, 0.1)  # which keeps the clock at today
            step(monitor)
            wall.seconds += 100
            monitor.flush()
    assert figures(monitor) == (confusion(tp=100), 100, 0)


@pytest.mark.parametrize(("grace", "days"), [(None, 7.5), ("1d", 1), ("60d", 60)])
def test_an_id_is_kept_for_the_grace_and_no_longer(grace, days):
    wall = Wall(NOW)
    with closing(monitor_at(wall, grace=grace)) as monitor:
        for id_ in "abcd":
            monitor.log_prediction(id_, 0.9)
        monitor.flush()
        wall.seconds = NOW + (30 + days) * DAY - 1
        assert figures(monitor) == (confusion(fp=4), 0, 0)
        monitor.log_label("a", 1, time=NOW + 29 * DAY)
        monitor.log_label("b", 1)  # which is dated after the wait
        monitor.log_prediction("c", 0.9, time=NOW)
        assert figures(monitor) == (confusion(tp=1, fp=3), 1, 1)
        wall.seconds += 2
        monitor.flush()
        monitor.log_label("d", 1, time=NOW + 29 * DAY)
        assert figures(monitor) == (confusion(tp=1, fp=3), 1, 2)


def test_a_label_that_equals_the_assumed_one_is_no_longer_assumed():
    wall = Wall(NOW)
    with closing(monitor_at(wall)) as monitor:
        monitor.log_prediction("a", 0.9)
        monitor.flush()
        wall.seconds += 31 * DAY
        monitor.flush()
        counts = recorder_of(monitor).core.board.counts
        assert counts["assumed"] == 1
        for _ in range(2):
            monitor.log_label("a", 0, time=NOW + DAY)
            labels = monitor.report().to_dict()["labels"]
        assert (counts["assumed"], labels["matched"], labels["repeated"]) == (0, 1, 1)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_old_logs_give_the_replay_in_whatever_order_they_are_filled(tmp_path, seed):
    rng = random.Random(seed)
    scores, labels = tmp_path / "scores.csv", tmp_path / "labels.csv"
    scores.write_text("id,score,time\n")
    labels.write_text("id,label,time\n")
    pieces = []
    for day in range(6):
        times = {f"{day}-{row}": NOW + 20 * day * DAY + row for row in range(30)}
        text = "".join(f"{id_},{rng.random():.3f},{time}\n" for id_, time in times.items())
        pieces += [(scores, text)] * rng.choice([1, 2])
        given = rng.sample(sorted(times), 20)
        rows = (f"{id_},{rng.randrange(2)},{times[id_] + DAY}\n" for id_ in given)
        pieces.append((labels, "".join(rows)))
    rng.shuffle(pieces)
    options = {"labels_from": str(labels), "id": "id", "wait": "10d", "missing": "0"}
    options["trust"] = "assumed"
    for path, text in pieces:
        path.write_text(path.read_text() + text)
        report = watched_once(scores, state=tmp_path / "state", **options)
    expected = se.replay_log(scores, **options).report().to_dict()
    for key in ("confusion", "rows", "labels"):
        assert report[key] == expected[key]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_late_labels_repeats_restarts_and_forgetting_agree_with_a_dict(tmp_path, seed):
    """Each prediction is [time, decision, label, the end of its hold]."""
    rng, wall, wait, grace = random.Random(seed), Wall(NOW), 1000, 250
    cases, monitor = {}, monitor_at(wall, tmp_path, wait=wait, by="shop", windows="1h")
    for step in range(150):
        wall.seconds += rng.choice([1, 7, 60])
        monitor.log_prediction(f"tick {step}", 0.1, segment={"shop": "a"})
        cases[f"tick {step}"] = [wall.seconds, False, None, wall.seconds + wait + grace]
        monitor.flush()
        id_ = rng.choice([id_ for id_, case in cases.items() if case[3] > wall.seconds])
        action = rng.choices(["new", "label", "repeat", "forget", "restart"], [9, 9, 3, 1, 1])[0]
        if action == "new":
            time, score = wall.seconds - rng.choice([0, 900, 1100, 5000]), rng.random()
            monitor.log_prediction(step, score, time=time, segment={"shop": rng.choice("ab")})
            cases[step] = [time, score > 0.5, None, max(time + wait, wall.seconds) + grace]
        elif action == "label":
            cases[id_][2] = rng.random() < 0.5
            monitor.log_label(id_, cases[id_][2], time=cases[id_][0])
        elif action == "repeat":
            monitor.log_prediction(id_, 0.7, time=cases[id_][0], segment={"shop": "a"})
        elif action == "forget":
            assert monitor.forget(id_) == 1
            del cases[id_]
        else:
            monitor.close()
            monitor = monitor_at(wall, tmp_path, wait=wait)
        monitor.flush()
    with monitor:
        monitor.log_label("last", 1)  # which moves the clock to the present
        report = monitor.report().to_dict()
    ended, waiting = confusion(), confusion()
    for time, decision, label, _ in cases.values():
        cell = "ft"[decision == bool(label)] + "np"[decision]
        if time < wall.seconds - wait:
            ended[cell] += 1
        elif label is not None:
            waiting[cell] += 1
    assert (report["confusion"], report["pending"]["confusion"]) == (ended, waiting)
    assert report["traffic"]["n"] == len(cases)
