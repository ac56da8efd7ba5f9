"""A source's state, wherever `watch` shows it."""

import json
import os
import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streameval.monitor.store.archive import read_state
from tests.browser import chromium, open_page  # noqa: F401 - fixtures
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.monitor.served import fetch
from tests.monitor.test_watch import posix, start  # noqa: F401 - a fixture
from tests.monitor.waiting import eventually

# ruff: noqa: F811


def series(url, name):
    families = text_string_to_metric_families(fetch(f"{url}metrics")[2])
    samples = [each for family in families for each in family.samples if each.name == name]
    return {tuple(sorted(each.labels.values())): each.value for each in samples}


@posix
@pytest.mark.slow
def test_a_file_that_is_moved_away_shows_everywhere(tmp_path, start, open_page):
    log = tmp_path / "<b>.csv"
    log.write_text("id,score\n1,0.9\n2,")
    process = start(log.name, "--labels-from", "-", "--id", "id", "--wait", "30d", "--port", "0")
    url = process.stderr.readline().split()[-1]

    def sources():
        return json.loads(fetch(f"{url}api/report")[2])["sources"]

    there = {"name": log.name, "state": "ok", "detail": None, "backlog": 2, "unit": "bytes"}
    eventually(lambda: sources()["predictions"] == there)
    assert sources()["labels"]["state"] == "waiting"
    assert fetch(f"{url}healthz")[0] == 200
    assert series(url, "streameval_source_backlog") == {("bytes", "predictions"): 2}
    before_any_label = series(url, "streameval_lag_seconds")["labels",]
    assert 0 < before_any_label < series(url, "streameval_lag_seconds")["labels",] < 600

    page = open_page(url)
    assert page.locator("#sources .pill").all_inner_texts() == ["ok", "waiting"]
    log.rename(tmp_path / "elsewhere")
    page.wait_for_selector("#sources .missing >> text=<b>.csv has been moved away")
    page.close()
    assert sources()["predictions"]["detail"] == "<b>.csv has been moved away or removed"
    assert fetch(f"{url}healthz")[0] == 200
    states = series(url, "streameval_source")
    held = {labels for labels, value in states.items() if value}
    assert (len(states), held) == (10, {("missing", "predictions"), ("labels", "waiting")})
    log.write_text("id,score\n")
    eventually(lambda: sources()["predictions"]["state"] == "ok")


@posix
def test_the_terminal_shows_a_source_that_is_missing(start):
    screen, terminal = os.openpty()
    start("absent.csv", stderr=terminal)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as output:
        while not re.search(rb"predictions +missing +0 bytes +absent.csv", shown):
            shown += output.read(1 << 16)
    assert b"a source cannot be read" in shown


def test_once_warns_of_a_log_that_has_gone_and_assumes_none_of_its_labels(run):
    line = "watch p.csv --labels-from l.csv --id id --wait 1m --missing 0 --once --state state"
    first = "id,time,score\na,1700000000,0.9\n"
    assert run(line, p=first, l="id,label\nz,1\n").status == 0
    Path("l.csv").rename("elsewhere")
    ending = run(line, p=f"{first}b,1700009000,0.9\n")
    assert (ending.status, "l.csv has been moved away" in ending.err) == (0, True)
    counts = read_state("state").board.counts
    assert (counts["accepted"], counts["assumed"]) == (2, 0)
