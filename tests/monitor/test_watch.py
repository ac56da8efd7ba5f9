"""The `watch` command."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import streameval as se
from streameval.monitor.store.archive import read_state, stored_settings
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.monitor.pieces import Wall, watched_once
from tests.monitor.waiting import eventually

# ruff: noqa: F811

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals or a terminal")


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(*arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [sys.executable, "-m", "streameval", "watch", *arguments, "--format", "json"]
        processes.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def committed(folder):
    return read_state(folder).board.counts["accepted"] if stored_settings(folder) else 0


@pytest.mark.parametrize(
    ("flags", "grows"),
    [
        ("--labels-from labels.csv --id id --state state", True),
        ("--labels-from labels.csv --id id --state state --wait 1d", False),
        ("--labels-from labels.csv --id id", False),
        ("--state state", False),
    ],
)
def test_a_join_that_outlasts_its_run_and_has_no_wait_says_that_it_grows(run, flags, grows):
    logs = {"scores": "id,score,label\na,0.9,1\n", "labels": "id,label\na,1\n"}
    ending = run(f"watch scores.csv --once {flags}", **logs)
    assert ending.status == 0
    assert ("without --wait, every id is held" in ending.err) is grows


def test_once_has_the_outputs_and_gates_of_replay(run):
    ending = run(
        "watch log.csv --once --by shop --window 1h --alert 'recall < 0.1' "
        "--save all.seval --html page.html --require 'recall > 0.6'"
    )
    assert ending.status == 1
    assert "recall > 0.6 is required, but recall is 0.5" in ending.err
    assert re.search(r"^1h +4 ", ending.out, re.M)
    assert re.search(r"^recall < 0.1 +(waiting|ok)", ending.out, re.M)
    assert se.load("all.seval").where(shop="a").recall() == 1
    assert "Required, but not met" in Path("page.html").read_text("utf-8")
    flags = "log.csv --by shop --format csv"
    assert run(f"watch {flags} --once").out == run(f"replay {flags}").out


@posix
@pytest.mark.usefixtures("run")
def test_a_restart_waits_for_the_backlog_of_a_pipe(start):
    then = time.time() - 7200
    flags = "p.csv --id id --wait 1h --missing 0 --state state --labels-from"
    Path("p.csv").write_text(f"id,score,time\n1,0.9,{then}\n")
    Path("none.csv").write_text("id,label,time\n")
    join = {"id": "id", "wait": "1h", "missing": "0", "state": "state"}
    assert watched_once("p.csv", Wall(then), labels_from="none.csv", **join)["rows"]["read"] == 1
    with Path("p.csv").open("a") as log:
        log.write(f"2,0.1,{then + 7200}\n")
    process = start(*flags.split(), "-")
    eventually(lambda: committed("state") == 2)
    print(f"id,label,time\n1,1,{then + 1}", file=process.stdin, flush=True)
    eventually(lambda: read_state("state").latest.get("labels"))
    process.terminate()
    assert json.loads(process.communicate()[0])["confusion"]["tp"] == 1


def test_bad_rows_are_skipped_counted_and_kept_once(run):
    log = "time,label,score\n1700000000,1,0.9\n1700000001,1,oops\n4000000000,0,0.1\n,1,0.5\n"
    line = "watch bad.csv --once --window 1h --state state --rejects rejects.csv --format json"
    line += " --on-error skip"
    assert "line 3, column 'score'" in run(line, bad=log).err
    report = run(line, bad=log + "1700000002,maybe,0.5\n").report
    assert report["rows"] == {"read": 5, "used": 1, "unlabelled": 0, "rejected": 4}
    assert report["windows"]["1h"]["n"] == 1
    rejects = list(csv.DictReader(Path("rejects.csv").read_text().splitlines()))
    assert [row["line"] for row in rejects] == ["3", "4", "5", "6"]
    assert "in the future" in rejects[1]["reason"]


def test_an_unfinished_line_is_left_for_the_next_run_if_there_can_be_one(run):
    cut, line = "label,score\n1,0.9\n1,0.", "watch cut.csv --once --format json"
    assert run(line, cut=cut).report["n"] == 2
    ending = run(f"{line} --state state")
    assert (ending.report["n"], "line 3: unfinished" in ending.err) == (1, True)
    assert run(f"{line} --state state", cut=cut + "8\n").report["confusion"]["tp"] == 2


def test_logits_at_the_default_threshold_are_doubted(run):
    assert "outside [0, 1]" in run("watch z.csv --once", z="label,score\n1,2.5\n").err
    assert run("watch z.csv --once --threshold 0").err == ""


def test_a_gap_stays_in_the_report(run):
    line = "watch log.csv --once --state state --format json"
    run(line)
    assert "truncated or removed" in run(line, log="label,score\n1,0.1\n").err
    run(f"{line} --allow-gaps")
    report = run(line).report
    assert (report["n"], report["gaps"]["count"]) == (5, 1)


def test_classes_by_name_may_grow(run):
    rows = [
        {"label": "cat", "score": {"cat": 0.6, "dog": 0.4}},
        {"label": "Dog", "score": {"dog": 0.3, "emu": 0.7}},
    ]
    line = "log.jsonl --task multiclass --format json"
    for row in rows:
        with Path("log.jsonl").open("a") as file:
            file.write(json.dumps(row) + "\n")
        report = run(f"watch {line} --once --state state").report
    assert report["confusion"]["matrix"] == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert report["metrics"] == pytest.approx(run(f"replay {line}").report["metrics"])


@pytest.mark.parametrize(
    ("flag", "told"),
    [
        ("--threshold 0.7", "threshold was 0.5 and is now 0.7"),
        ("--weight score", "weight was None and is now 'score'"),
        ("--window 1h", "windows was [] and is now ['1h']"),
    ],
)
def test_a_change_of_settings_is_told_once_and_listed_for_good(run, flag, told):
    run("watch log.csv --once --state used")
    first, second = (run(f"watch log.csv --once --state used {flag}") for _ in range(2))
    assert (told in first.err, second.err) == (True, "")
    assert re.search(rf"^\S+Z +{told.split()[0]} ", second.out, re.M)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("nowhere.csv", "nowhere.csv: no such file"),
        ("s3://bucket/logs", "local files only"),
        ("log.csv --window 100", "goes by time"),
        ("log.csv --every 100", "--every reads like 1h"),
        ("log.csv --wait 1h", "need --id or --labels-from"),
        ("log.csv --labels-from log.csv", "--id"),
        ("log.csv --labels-from log.csv --id shop --missing 0", "--missing needs --wait"),
        ("log.csv --labels-from log.csv --id shop --label-time at", "no column 'at'"),
        ("log.csv --label truth", "no column 'truth'"),
        ("log.csv --label shop --on-error stop", "line 2"),
        ("log.csv --label shop --positive c", "one value beside 'c'"),
        ("log.csv --host 127.0.0.1", "--host needs --port"),
        ("log.csv --stall-after often", "--stall-after"),
        ("log.csv --save log.csv", "also an input"),
        ("log.csv --state used --positive 0", "positive was None and is now '0'"),
    ],
)
def test_bad_usage_is_one_clear_line(run, flags, cause):
    run("watch log.csv --once --state used")
    ending = run(f"watch {flags} --once")
    assert (ending.status, ending.out) == (2, "")
    assert cause in ending.err.splitlines()[-1]


@posix
def test_a_slow_pipe_is_served_row_by_row_until_it_ends(start):
    process = start("-", "--port", "0", "--window", "1h")
    url = process.stderr.readline().removeprefix("dashboard: ").strip()
    assert url.startswith("http://127.0.0.1:")

    def count():
        with build_opener(ProxyHandler({})).open(f"{url}api/report") as response:
            return json.load(response)["windows"]["1h"]["n"]

    for expected, piece in enumerate(["label,score\n1,0.9\n0,0", ".2\n"], 1):
        process.stdin.write(piece)
        process.stdin.flush()
        eventually(lambda expected=expected: count() == expected)
    output, _ = process.communicate("bad\n1,0.1")
    assert process.returncode == 0
    assert json.loads(output)["rows"] == {"read": 4, "used": 3, "unlabelled": 0, "rejected": 1}


@posix
@pytest.mark.parametrize(("source", "stop"), [("log.csv", signal.SIGTERM), ("-", signal.SIGINT)])
def test_a_signal_stops_it_with_its_report(start, tmp_path, source, stop):
    (tmp_path / "log.csv").write_text(log := "label,score\n1,0.9\n")
    process = start(source, "--state", "state")
    process.stdin.write(log)
    process.stdin.flush()
    eventually(lambda: committed(tmp_path / "state"))
    with pytest.raises(se.StateError, match="in use"):
        se.Monitor(se.BinaryEvaluator(), state=tmp_path / "state")
    process.send_signal(stop)
    assert process.wait() == 0
    assert (json.load(process.stdout)["n"], process.stderr.read()) == (1, "")


@posix
def test_the_live_view_shows_a_logs_text_as_text(start, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    (tmp_path / "log.csv").write_text("label,score,shop\n" + "1,0.1,[red]\x1b[2J\n" * 50)
    screen, terminal = os.openpty()
    start("log.csv", "--by", "shop", "--alert", "recall < 0.8", stderr=terminal)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as output:
        while not re.search(rb"(?s)all time +50 .*firing.*\[red\]\\x1b\[2J +50 ", shown):
            shown += output.read(1 << 16)
    assert b"\x1b[2J" not in shown
