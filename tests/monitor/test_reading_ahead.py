"""Rows that are read while earlier ones commit count once, however the run ends."""

import itertools

import pytest

import streameval as se
from streameval.monitor.sources import reading
from streameval.monitor.spec import watch_spec
from streameval.monitor.store.archive import read_state
from streameval.monitor.watch.run import watch
from tests.monitor.pieces import batches_of, watched_once

ROWS = 600


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 256)
    rows = (f"{row % 2},0.{row:03}\n" for row in range(ROWS))
    (path := tmp_path / "log.csv").write_text("label,score\n" + "".join(rows))
    return path


@batches_of(50)
def test_rows_that_were_read_ahead_of_a_stop_are_read_again(log, tmp_path):
    options, counted = {"state": str(tmp_path / "state")}, [0]
    for _ in range(4):
        spec, looks = watch_spec(source=str(log), once=True, **options), itertools.count()
        watch(spec, warn=print, is_stopping=lambda looks=looks: next(looks) > 5)
        counted.append(read_state(options["state"]).board.counts["accepted"])
    assert sorted({*counted, ROWS}) == [*counted, ROWS]
    report = watched_once(log, **options, batch_size=50)
    assert report["confusion"] == {"tn": 251, "fp": 49, "fn": 250, "tp": 50}


def test_a_fault_ahead_comes_after_the_rows_before_it(log, tmp_path):
    with log.open("a") as file:
        file.write("1,0.5\n" * 50 + "score,label,score\n" + "0.5,1,0.1\n" * 3)
    with pytest.raises(se.InputError, match="score"):
        watched_once(log, state=str(tmp_path / "state"), batch_size=50)
    assert read_state(tmp_path / "state").board.counts["accepted"] >= ROWS
