"""The runbook's commands run as they are written, in one shell, under a temporary root.

The steps that need root or a running systemd are stood in for: the unit's own ExecStart is run.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from streameval.cli import main
from tests.ports import free_port
from tests.service.servers import ROOT, process, program

PAGE = (ROOT / "docs" / "runbook.md").read_text("utf-8")
STAND_INS = """
set -eu
useradd() { :; }
chown() { :; }
python3() { :; }
runuser() { shift 3; "$@"; }
systemctl() {
    case $1 in
        enable | start) (set -a; . /etc/streameval.env; exec EXEC_START > /dev/null) & pid=$! ;;
        stop) kill $pid; wait $pid ;;
    esac
}
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the runbook is for Linux")


def blocks(language, text=PAGE):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def under(root, text):
    return re.sub(r"/(opt|etc|var/\w+)/streameval", lambda path: f"{root}{path[0]}", text)


@pytest.fixture
def root(tmp_path):
    """With the folders that a machine has, and with this tree as what is installed."""
    for folder in ("opt/streameval/bin", "etc", "var/lib/streameval", "var/backups"):
        (tmp_path / folder).mkdir(parents=True)
    python = f'exec "{sys.executable}"'
    programs = {"python": python, "streameval": f"{python} -m streameval", "pip": "true"}
    for name, line in programs.items():
        (path := tmp_path / "opt/streameval/bin" / name).write_text(f'#!/bin/sh\n{line} "$@"\n')
        path.chmod(0o755)
    return tmp_path


def test_systemd_accepts_the_unit(root):
    (unit := root / "streameval.service").write_text(under(root, *blocks("ini")))
    line = [program("systemd-analyze"), "verify", unit]
    said = subprocess.run(line, capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    assert unit.name not in said.stderr  # a misspelt key is only a warning


def write_logs(folder, name, table):
    table[["id", "time", "score", "country"]].to_csv(
        folder / f"{name}-predictions.csv", index=False
    )
    table[["id", "label"]].to_csv(folder / f"{name}-labels.csv", index=False)


@pytest.mark.slow
def test_the_commands_leave_the_right_figures(root, capsys):
    program("curl")
    rng, port = np.random.default_rng(0), free_port()
    first = pd.Timestamp(time.time(), unit="s", tz="UTC").floor("D") - pd.Timedelta(days=90)
    days = pd.date_range(first, periods=3).strftime("%Y-%m-%d")
    truth = pd.DataFrame({"id": [f"tx-{n}" for n in range(288)], "country": "DE"})
    truth["time"] = pd.date_range(first, periods=288, freq="15min")
    truth["score"] = rng.random(288).round(4)
    truth["label"] = (rng.random(288) < truth["score"]).astype(int)
    is_wrong = truth["time"].dt.strftime("%Y-%m-%d") == days[1]
    write_logs(root, "old", truth.assign(score=truth["score"].mask(is_wrong, 0.0)))
    write_logs(root, "mended", truth[is_wrong])

    start = re.search(r"^ExecStart=((?:.*\\\n)*.*)", *blocks("ini"), re.MULTILINE)[1]
    steps = blocks("sh")
    again = blocks("sh", PAGE.partition("## Backfill")[2])[0]  # which must count nothing twice
    steps.insert(steps.index(again), again)
    script = "".join([STAND_INS.replace("EXEC_START", start), *steps, "systemctl stop\n"])
    script = re.sub(r"\b8000\b", str(port), script)
    script = under(root, script.replace("2026-03-02", days[1]).replace("2026-03-03", days[2]))
    options = {"cwd": root, "env": {"no_proxy": "*"}, "start_new_session": True}
    with process(program("bash"), "-c", script, stdout=subprocess.PIPE, **options) as shell:
        try:
            status = shell.wait(300)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        said = shell.stdout.read()
    assert status == 0, said
    assert said.count('"rejected":[]') == 6
    assert said.count("held_until") == 2

    assert main(["show", under(root, "/var/lib/streameval/state"), "--format", "json"]) == 0
    report = json.loads(capsys.readouterr().out)
    kept = truth[~truth["id"].isin(["tx-17", "tx-18"])]
    tn, fp, fn, tp = metrics.confusion_matrix(kept["label"], kept["score"] > 0.5).ravel()
    assert report["confusion"] == {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    assert report["metrics"]["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(kept["label"], kept["score"])
    )
    assert [change["setting"] for change in report["changes"]] == ["forget"] * 3
