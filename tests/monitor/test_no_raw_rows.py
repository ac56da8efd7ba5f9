"""A state holds nothing of a column that was not asked for, and nothing of a bad row."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest

import streameval as se
from streameval.monitor.service.posts import Post
from tests.monitor.pieces import Wall, recorder_of, watched_once
from tests.monitor.test_formats import opened

FIXTURES = Path(__file__).parents[1] / "fixtures"
BODY = b'[{"id":"2","label":1},{"id":"3","label":"bad@planted.example"}]'
ANSWERED_AT = 1_798_789_238  # by the release, whose receipt is kept for a day from then


def is_planted_in(state):
    return any(b"planted" in path.read_bytes() for path in state.iterdir())


def posted(monitor):
    post = Post("labels", BODY, "json", "key@planted.example")
    recorder_of(monitor).open_to_posts().submit(post)
    return json.loads(post.answer.result(60))


def customers(size):
    frame = pd.DataFrame({"email": [f"user{n}@planted.example" for n in range(size)]})
    frame = frame.assign(id=range(size), score="0.9", label=1)
    frame.loc[30, "score"] = "bad@planted.example"
    return frame


@pytest.mark.parametrize("kind", ["csv", "jsonl", "folder", "sqlite"])
def test_no_source_leaves_its_rows(tmp_path, kind):
    state, options = tmp_path / "state", {"id": "id", "examples": 3}
    source = path = tmp_path / f"log.{kind}"
    for size in (50, 80):
        frame = customers(size)
        if kind == "csv":
            frame.to_csv(path, index=False)
        elif kind == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        elif kind == "folder":
            path.mkdir(exist_ok=True)
            frame.to_parquet(path / f"{size}.parquet")
        else:
            pytest.importorskip("sqlalchemy")
            with closing(sqlite3.connect(path)) as database:
                frame.to_sql("t", database, if_exists="replace", index=False)
            source = f"sqlite:///{path}"
            options |= {"query": "select * from t", "cursor": "id"}
        assert watched_once(source, state=state, **options)["n"] == size - 1
        assert not is_planted_in(state)


def test_a_stop_at_bad_rows_leaves_none_of_them(tmp_path):
    (log := tmp_path / "log.csv").write_text("score,label\n" + "0.9,1\n" * 50)
    watched_once(log, state=tmp_path / "state")
    log.write_text(log.read_text() + "a@planted.example,1\n" * 50)
    with suppress(se.InputError):
        watched_once(log, state=tmp_path / "state")
    assert not is_planted_in(tmp_path / "state")


def test_a_repeated_request_gets_the_same_answer_though_none_is_readable(tmp_path):
    answers = []
    for _ in range(2):
        with se.Monitor(se.BinaryEvaluator(), state=tmp_path) as monitor:
            answers.append(posted(monitor))
            assert not is_planted_in(tmp_path)
    assert answers[0] == answers[1]
    assert "bad@planted.example" in answers[1]["rejected"][0]["error"]
    assert monitor.report().to_dict()["labels"]["read"] == 2


def test_the_release_s_state_is_scrubbed_and_carries_on(tmp_path, monkeypatch):
    """It watched logs that have emails, and then answered the request of `posted`."""
    shutil.copytree(FIXTURES / "monitor-3" / "emails", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (state := Path("state")).mkdir()
    Path("monitor.sqlite").rename(state / "monitor.sqlite")
    assert is_planted_in(state)
    clock = Wall(ANSWERED_AT + 60)
    with se.Monitor(se.BinaryEvaluator(), state=state, clock=clock) as monitor:
        assert not is_planted_in(state)
        assert [row["row"] for row in posted(monitor)["rejected"]] == [2]
    with Path("labels.csv").open("a") as labels:
        labels.write("4,0,four@planted.example\n")
    report = watched_once("log.csv", clock, labels_from="labels.csv", id="id", state=state)
    assert (report["rows"]["read"], report["labels"]["read"], report["n"]) == (40, 4, 3)
    assert not is_planted_in(state)


@pytest.mark.parametrize("origin", ["monitor-1", "monitor-2", "monitor-3"])
def test_a_migration_wipes_the_free_pages(tmp_path, origin):
    shutil.copy(FIXTURES / origin / "binary.sqlite", path := tmp_path / "monitor.sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("INSERT INTO documents VALUES ('x', 0, 0, ?)", [b"a@planted " * 40_000])
        database.execute("DELETE FROM documents WHERE name = 'x'")
    assert is_planted_in(tmp_path)
    with opened(tmp_path, "binary"):
        assert not is_planted_in(tmp_path)
