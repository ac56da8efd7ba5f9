"""Finding the cause: how often the planted rows are named, and what features cost.

Each log has 300,000 labelled payments with 20 features, among them a unique email, 3,000 shops and
a column that goes with the client. About 3,300 frauds come after the fault begins. A hit is a first
cause of the right kind whose rows overlap the planted ones by 70% of their union. The monitor is
`watch --feature '*'`, which is not told the time of the change until it reports.

Times are seconds of CPU, and the best of three. Arrow reads the same columns of the same file.
Memory is the peak of a whole process on Parquet files.
"""

import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import streameval as se
from scripts.benchmark.cause_worlds import EVEN, FAULTS, PLANTED, SINCE, overlap, payments
from scripts.benchmark.harness import Work, duration, run, table, verdict
from streameval.cli import main as command

RUNS, ROWS, CALLS = 20, 1_000_000, 200_000
OWN = ["time", "label", "score"]

Causes = list[dict[str, Any]]


def by_replay(log: pa.Table) -> Causes:
    report = se.replay_log(log, explain="recall", since=SINCE).report()
    return report.to_dict()["explanation"]["causes"]


def watched(*arguments: object) -> dict[str, Any]:
    """Return the report of `watch --once` with a new state."""
    with tempfile.TemporaryDirectory() as state, redirect_stdout(io.StringIO()) as printed:
        command(["watch", *map(str, arguments), "--once", "--state", state, "--format=json"])
    return json.loads(printed.getvalue())


def by_monitor(log: pa.Table) -> Causes:
    with tempfile.TemporaryDirectory() as folder:
        parquet.write_table(log, Path(folder, "log.parquet"), compression="none")
        report = watched(folder, "--feature=*", "--explain=recall", f"--since={SINCE}")
    return report["explanation"]["causes"]


def finding_row(fault: str, runs: int, routes: list[Callable[[pa.Table], Causes]]) -> list[str]:
    counts = np.zeros(len(routes), int)
    for seed in range(runs):
        log, planted = payments(seed, fault)
        for place, route in enumerate(routes):
            causes = route(log)
            if causes and fault in PLANTED:
                is_right = causes[0]["kind"] == ("more" if fault == "mix" else "worse")
                counts[place] += is_right and overlap(log, causes[0]["where"], planted) >= 0.7
            else:
                counts[place] += bool(causes)
    cells = [f"{count} of {runs}" for count in counts]
    if fault in PLANTED:
        return [fault, "hits", *cells, verdict("at least 90%", counts.min() >= 0.9 * runs)]
    most = 0.1 if fault in EVEN else 0.05
    return [fault, "any cause", *cells, verdict(f"at most {most:.0%}", counts.max() <= most * runs)]


def cpu_seconds(*works: Work) -> list[float]:
    best = [np.inf] * len(works)
    for _ in range(3):
        for place, work in enumerate(works):
            start = time.process_time()
            work()
            best[place] = min(best[place], time.process_time() - start)
    return best


def cost_row(name: str, ours: Work, against: str, theirs: Work, most: float) -> list[str]:
    own, other = cpu_seconds(ours, theirs)
    ratio = f"{own / other:.2f}x"
    goal = verdict(f"at most {most:g}x", own <= most * other)
    return [name, duration(own), against, duration(other), ratio, goal]


def replay_rows(log: pa.Table, folder: Path) -> list[list[str]]:
    csv.write_csv(log, text := folder / "log.csv", csv.WriteOptions(quoting_style="none"))
    parquet.write_table(log, typed := folder / "log.parquet")
    return [
        cost_row(
            f"`replay --explain`, {len(log):,} rows of {name}",
            lambda path=path: se.replay_log(path, explain="recall", since=SINCE),
            "reading them with Arrow",
            lambda path=path, read=read: read(path),
            3,
        )
        for name, path, read in [
            ("CSV", text, csv.read_csv),
            ("Parquet", typed, parquet.read_table),
        ]
    ]


def watching_row(log: pa.Table, folder: Path) -> list[str]:
    log = log.append_column("id", pa.array(np.arange(len(log))))
    csv.write_csv(log.drop(["label"]), folder / "scores.csv")
    csv.write_csv(log.select(["id", "time", "label"]), folder / "labels.csv")

    def watch(*flags: str) -> None:
        labels = f"--labels-from={folder / 'labels.csv'}"
        watched(folder / "scores.csv", labels, "--id=id", "--wait=100d", *flags)

    name = f"`watch --feature '*'`, {len(log):,} rows and their labels"
    return cost_row(name, lambda: watch("--feature=*"), "without features", watch, 2)


def calling_row(log: pa.Table) -> list[str]:
    log = log.slice(0, CALLS)
    rows = list(enumerate(zip(log["score"].to_pylist(), log.drop(OWN).to_pylist(), strict=True)))

    def call(named: str | None) -> None:
        with (
            tempfile.TemporaryDirectory() as state,
            se.Monitor(se.BinaryEvaluator(), state=state, wait="30d", features=named) as monitor,
        ):
            for id_, (score, features) in rows:
                monitor.log_prediction(id_, score, features=named and features)

    name = f"`log_prediction(features=)`, {len(log):,} calls"
    return cost_row(name, lambda: call("*"), "without features", lambda: call(None), 2)


def memory_row(log: pa.Table, folder: Path) -> list[str]:
    peaks = []
    for files in (1, 10):
        for number in range(files):
            emails = pa.array(np.char.add(f"{number}-", log["email"].to_numpy().astype(str)))
            part = log.drop(["email"]).append_column("email", emails)
            parquet.write_table(part, folder / f"part-{number}.parquet", row_group_size=100_000)
        flags = ["--explain=recall", f"--since={SINCE}"]
        peaks.append(run(sys.executable, "-m", "streameval", "replay", folder / "part-*", *flags))
    few, many = (each.megabytes for each in peaks)
    return [f"{few:.0f} MB", f"{many:.0f} MB", verdict("within 20%", many <= 1.2 * few)]


def costs() -> None:
    log, _ = payments(0, "value", ROWS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [*replay_rows(log, folder), watching_row(log, folder), calling_row(log)]
        table(
            "The cost of 20 features",
            ["work", "CPU", "against", "its CPU", "ratio", "target"],
            rows,
        )
        header = [f"{ROWS:,} rows", f"{10 * ROWS:,} rows", "target"]
        table("Memory of a replay with features", header, [memory_row(log, folder)])


def main() -> None:
    rows = [finding_row(fault, RUNS, [by_replay, by_monitor]) for fault in FAULTS]
    table("Planted causes", ["fault", "counted", "replay", "monitor", "target"], rows)
    costs()
