"""`--id` in a single log: a repeat brings its label, unless it has another prediction."""

import json
import random
import subprocess
import sys

import pytest
from sklearn.metrics import accuracy_score

import streameval as se
from streameval.monitor.sources import reading
from tests.monitor.pieces import watched_once

START = 1_700_000_000
COLUMNS = {"binary": ["score"], "multiclass": ["a", "b", "c"]}


def random_rows(task, seed):
    """Each has an id, scores and a label. Many come again, and a few with other scores."""
    rng, rows = random.Random(seed), []
    classes = ["0", "1"] if task == "binary" else COLUMNS[task]
    for number in range(600):
        shares = [rng.random() for _ in classes]
        scores = [share / sum(shares) for share in shares][-len(COLUMNS[task]) :]
        id_ = number
        if rows and rng.random() < 0.5:
            id_, earlier, _ = rng.choice(rows)
            scores = scores if rng.random() < 0.1 else earlier
        chances = [1 - scores[0], scores[0]] if task == "binary" else scores
        rows.append((id_, scores, rng.choices([*classes, ""], [*chances, 0.5])[0]))
    return rows


def text_of(task, rows):
    lines = [",".join(["id", "time", *COLUMNS[task], "label"])]
    lines += [",".join(map(str, [id_, START + id_, *scores, y])) for id_, scores, y in rows]
    return "\n".join([*lines, ""])


def assert_right(report, task, rows):
    table = {}
    for id_, scores, label in rows:
        if table.setdefault(id_, [scores, ""])[0] == scores and label:
            table[id_][1] = label
    outcomes = [(scores, label) for scores, label in table.values() if label]
    if task == "binary":
        decisions = [str(int(scores[0] > 0.5)) for scores, _ in outcomes]
    else:
        decisions = [COLUMNS[task][scores.index(max(scores))] for scores, _ in outcomes]
    accuracy = accuracy_score([label for _, label in outcomes], decisions)
    assert report["metrics"]["accuracy"] == pytest.approx(accuracy)
    counts = [report["rows"][fate] for fate in ("used", "unlabelled", "duplicate")]
    assert counts == [len(outcomes), len(table) - len(outcomes), len(rows) - len(table)]
    assert "duplicates" not in report.get("cautions", {})


@pytest.mark.parametrize("wait", [None, "1h"])
@pytest.mark.parametrize("task", COLUMNS)
def test_replay_and_watch_keep_each_id_once(tmp_path, monkeypatch, task, wait):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 2000)
    rows, log = random_rows(task, 0), tmp_path / "log.csv"
    options = {"task": task, "score": COLUMNS[task], "id": "id", "wait": wait}
    for size in (200, 400, 600):
        log.write_text(text_of(task, rows[:size]))
        report = watched_once(log, state=tmp_path / "state", batch_size=70, **options)
        assert_right(report, task, rows[:size])
    assert_right(se.replay_log(log, **options).report().to_dict(), task, rows)


@pytest.mark.slow
def test_workers_keep_each_id_once(tmp_path):
    pytest.importorskip("distributed")
    rows = random_rows("binary", 1)
    for part in range(3):
        (tmp_path / f"{part}.csv").write_text(text_of("binary", rows[200 * part :][:200]))
    assert_right(se.replay_log(tmp_path, id="id", workers=2).report().to_dict(), "binary", rows)


def test_a_pipe_keeps_each_id_once_and_names_its_examples():
    rows = random_rows("binary", 2)
    command = [sys.executable, "-m", "streameval", "replay", "-", "--id=id", "--examples=3"]
    ran = subprocess.run(
        [*command, "--format=json"], input=text_of("binary", rows), capture_output=True, text=True
    )
    assert_right(report := json.loads(ran.stdout), "binary", rows)
    assert all(example["id"].isdecimal() for example in report["examples"]["fp"])


@pytest.mark.parametrize("output", ["score", "prediction"])
@pytest.mark.parametrize("is_joined", [False, True])
def test_a_log_sent_twice_is_sound_but_an_id_that_names_many_cases_is_not(
    tmp_path, output, is_joined
):
    rng, log, labels = random.Random(0), tmp_path / "log.csv", tmp_path / "labels.csv"
    labels.write_text("id,label\n" + "".join(f"{id_},{id_ % 2}\n" for id_ in range(100)))
    options = {"id": "id", output: output, "labels_from": str(labels) if is_joined else None}

    def rows():
        values = [rng.random() for _ in range(100)]
        outputs = values if output == "score" else [int(value > 0.9) for value in values]
        return "".join(f"{id_},{each},{id_ % 2}\n" for id_, each in enumerate(outputs))

    log.write_text(f"id,{output},label\n" + rows() * 2)
    for report in (se.replay_log(log, **options).report().to_dict(), watched_once(log, **options)):
        assert (report["n"], report["rows"]["duplicate"]) == (100, 100)
        assert report["metrics"]["accuracy"] is not None
    log.write_text(f"id,{output},label\n" + rows() + rows())
    with pytest.warns(UserWarning, match="repeat the id"):
        se.replay_log(log, **options)


def test_rows_that_were_counted_without_their_ids_are_counted_again(tmp_path):
    rows, log, state = random_rows("binary", 1), tmp_path / "log.csv", tmp_path / "state"
    log.write_text(text_of("binary", rows[:300]))
    watched_once(log, state=state)
    log.write_text(text_of("binary", rows))
    for _ in range(2):
        report = watched_once(log, state=state, id="id")
        assert_right(report, "binary", rows)
    assert [change["setting"] for change in report["changes"]] == ["id", "recount"]
