"""The worst mistakes, against brute force."""

import random

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.monitor.pooling import pool_states
from streameval.pipeline.outputs import Outputs
from streameval.pipeline.selection import ShowOptions
from tests.monitor.pieces import Wall, watched_once

HOUR = 3600


def worst(cases, size):
    """The ids for cases by id, each with a label, a score and a time."""
    rows = [(c["score"], -c["time"], id_, c["label"]) for id_, c in cases.items() if "label" in c]
    fps = sorted((-score, *rest) for score, *rest in rows if score > 0.5 and not rest[-1])
    fns = sorted(row for row in rows if row[0] <= 0.5 and row[-1])
    return {"fp": [row[2] for row in fps[:size]], "fn": [row[2] for row in fns[:size]]}


def ids_in(report):
    return {kind: [each["id"] for each in found] for kind, found in report["examples"].items()}


def only(cases, test):
    return {id_: case for id_, case in cases.items() if test(case)}


@pytest.mark.parametrize("seed", range(2))
def test_a_list_is_right_wherever_it_claims_to_be(tmp_path, seed):
    """Reviewers correct the cases that are shown, which uses the reserve up."""
    rng, cases, claims, wall = random.Random(seed), {}, [], Wall(0)
    options = {"by": "shop", "windows": se.Sliding("3h", step="1h"), "every": "1h", "examples": 20}
    for hour in range(6):
        wall.seconds = (hour + 1) * HOUR - 1
        with se.Monitor(se.BinaryEvaluator(), clock=wall, state=tmp_path, **options) as monitor:
            for number in range(300 if hour < 3 else 8):
                id_, time = f"{hour}-{'x' * (number % 20)}{number}", hour * HOUR + rng.randrange(9)
                case = cases[id_] = {"score": round(rng.random(), 2), "time": time}
                case["shop"] = rng.choice("ab")
                monitor.log_prediction(id_, case["score"], segment=case, time=time)
            monitor.flush()
            chosen = rng.sample(sorted(cases), 280 if hour < 3 else 20)
            labels = {id_: rng.random() < 0.5 for id_ in chosen}
            labels |= dict.fromkeys(worst(cases, 20)["fp"] if hour > 1 else (), True)
            for id_, label in labels.items():
                cases[id_]["label"] = label
                monitor.log_label(id_, label)
            report = monitor.report().to_dict()
        recent = only(cases, lambda case, hour=hour: case["time"] >= (hour - 2) * HOUR)
        for whole, within in ((report, cases), (report["windows"]["3h"], recent)):
            for part in (whole, *whole["segments"]):
                shop = part.get("segment", {}).get("shop")
                expected = worst(only(within, lambda c, shop=shop: shop in (None, c["shop"])), 20)
                for kind, is_exact in part["examples_exact"].items():
                    claims.append(is_exact)
                    if is_exact:
                        assert ids_in(part)[kind] == expected[kind]
                    else:
                        assert "used up the reserve" in " ".join(part["notes"])
                        assert set(ids_in(part)[kind]) <= set(worst(within, 9999)[kind])
        assert "examples" not in report["periods"][0]
    assert all(claims[:24])
    assert not all(claims)


@pytest.fixture(scope="module")
def log():
    rng, size = np.random.default_rng(1), 1500
    columns = {"label": rng.integers(0, 2, size), "score": rng.random(size).round(2)}
    times = 1_700_000_000 + np.sort(rng.integers(0, 600, size))
    return pd.DataFrame({"id": rng.permutation(size).astype(str), "time": times, **columns})


def cases_of(log):
    return log.set_index("id").to_dict("index")


def test_every_route_has_the_same_examples(log, tmp_path):
    log.to_csv(path := tmp_path / "log.csv", index=False)
    for half in (0, 1):
        log[half::2].to_csv(part := tmp_path / f"{half}.csv", index=False)
        watched_once(part, examples=7, state=tmp_path / f"state-{half}")
    merged = pool_states(
        [str(tmp_path / f"state-{half}") for half in (0, 1)], ShowOptions(), Outputs()
    )
    replayed = se.replay_log(path, examples=7).report().to_dict()
    assert ids_in(replayed) == worst(cases_of(log), 7)
    assert watched_once(path, examples=7)["examples"] == replayed["examples"]
    assert merged.report().to_dict()["examples"] == replayed["examples"]
    first = log.set_index("id").loc[(example := replayed["examples"]["fn"][0])["id"]]
    assert pd.Timestamp(example["time"]).timestamp() == first.time
    assert (example["score"], example["segment"]) == (first.score, None)


def test_a_window_of_rows_has_its_own(log):
    report = se.replay_log(log, window=200, examples=5).report().to_dict()
    assert ids_in(report) == worst(cases_of(log[-200:]), 5)
    with pytest.raises(se.InputError, match="has no examples="):
        se.replay_log(log, window=se.Decay(100), examples=5)


def test_ids_are_stored_only_with_examples_and_settings_may_change(tmp_path):
    def run(predicted, labelled, threshold=0.5, **options):
        evaluator = se.BinaryEvaluator(threshold=threshold)
        with se.Monitor(evaluator, windows="1h", state=tmp_path, **options) as monitor:
            for id_, score in predicted.items():
                monitor.log_prediction(id_, score, segment=options.get("by") and {"os": "x"})
            for id_, label in labelled.items():
                monitor.log_label(id_, label)
        stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        return monitor.report().to_dict(), stored

    report, stored = run({"secret-1": 0.99, "secret-2": 0.8}, {"secret-1": 0})
    assert "examples" not in report
    assert b"secret" not in stored
    report, _ = run({"c": 0.6, "d": 0.7}, {"secret-2": 0, "c": 0, "d": 0}, examples=2)
    assert ids_in(report) == {"fp": [None, "d"], "fn": []}
    assert report["examples_exact"] == {"fp": False, "fn": False}
    assert "leave out 1 of the samples" in " ".join(report["notes"])
    report, _ = run({"e": 0.65}, {"secret-1": 1, "d": 1, "e": 1}, 0.9, examples=3, by="os")
    assert ids_in(report) == ids_in(report["windows"]["1h"]) == {"fp": [None, "c"], "fn": ["e"]}
    assert "examples" not in run({}, {"c": 1}, examples=None, discard=True)[0]


def test_multiclass_ranks_by_the_predicted_and_by_the_true_class():
    rng = np.random.default_rng(2)
    scores, labels = rng.dirichlet([1, 1, 1], 300), rng.integers(0, 3, 300)
    log = pd.DataFrame(scores, columns=list("abc")).assign(id=range(300))
    log["label"] = np.array(list("abc"))[labels]
    found = se.replay_log(log, task="multiclass", score=list("abc"), examples=4).report().to_dict()
    wrong = [row for row in range(300) if scores[row].argmax() != labels[row]]
    assert ids_in(found) == {
        "fp": [str(row) for row in sorted(wrong, key=lambda row: -scores[row].max())[:4]],
        "fn": [str(row) for row in sorted(wrong, key=lambda row: scores[row, labels[row]])[:4]],
    }
    for kind, role in (("fp", "prediction"), ("fn", "label")):
        example = found["examples"][kind][0]
        row = log.loc[int(example["id"])]
        assert (example["label"], example["class"]) == (row.label, example[role])
        assert example["score"] == row[example["class"]]


def test_a_multilabel_row_stands_for_its_worst_label():
    with se.Monitor(se.MultilabelEvaluator(["x", "y", "z"]), examples=5) as monitor:
        monitor.log_prediction("a", [0.7, 0.9, 0.2])
        monitor.log_prediction("é" * 100, [0.8, 0.1, 0.3])
        monitor.log_label("a", [0, 0, 1])
        monitor.log_label("é" * 100, [0, 1, 1])
        monitor.flush()
        monitor.log_label("a", [0, 1, 1])
    found = monitor.report().to_dict()["examples"]
    cut = "é" * 62 + "…"
    assert [(e["id"], e["class"], e["score"]) for e in found["fp"] + found["fn"]] == [
        *[(cut, "x", 0.8), ("a", "x", 0.7)],
        *[(cut, "y", 0.1), ("a", "z", 0.2)],
    ]
    assert "worst false positives" in str(monitor.report())


def test_rows_without_ids_or_weight():
    log = pd.DataFrame({"label": [0, 0], "score": [0.9, 0.8], "w": [0, 1]})
    with pytest.warns(UserWarning, match="the examples have no ids"):
        report = se.replay_log(log, weight="w", examples=2).report().to_dict()
    assert report["examples"]["fp"] == [{"id": None, "time": None, "score": 0.8, "segment": None}]


def test_a_restart_that_reads_nothing_misses_no_ids(tmp_path, capsys):
    (log := tmp_path / "log.csv").write_text("id,label,score\na,0,0.9\n")
    for _ in range(2):
        report = watched_once(log, examples=1, state=tmp_path / "state")
    assert report["examples"]["fp"][0]["id"] == "a"
    assert "no ids" not in capsys.readouterr().out
