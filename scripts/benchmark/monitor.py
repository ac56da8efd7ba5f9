"""The monitor: the cost of logging, the rate of `watch`, and memory with many ids waiting.

Everything runs with a durable state in the temporary folder, ids of 32 random hex digits, ten
segments, two windows, daily periods, an alert and a wait of 30 days.

`log_prediction` is timed call by call, with the clock's own cost left in. Flat out, one thread
logs as fast as it can; that mean is the whole run over its calls, so it includes the writer's work
and the last commit. In the paced run the thread is busy for 100 µs between calls, as a server is.

`watch --once` is timed as a whole process on two CSV logs, in which every prediction gets its label
up to 200,000 rows later. An event is a row of either log. It takes turns with the batch join,
`replay --labels-from` with the same logs, segments and wait, and each has its best of three runs.
For memory, it reads predictions whose labels never come, and the figure is the peak resident size
of the process.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import streameval as se
from scripts.benchmark.harness import Run, duration, run, table, times, verdict

CALLS, PACED_CALLS, PAUSE = 500_000, 50_000, 100e-6
JOINED, LONGEST_DELAY = 1_000_000, 200_000
WAITING, ROUNDS = 10_000_000, 3

START, STEP = 1_700_000_000, 0.01  # seconds
ALERT = "recall < 0.3"


def predictions(count: int, first: int = 0) -> pa.Table:
    rng = np.random.default_rng(first)
    return pa.table(
        {
            "id": pa.array(np.frombuffer(rng.bytes(16 * count).hex().encode(), "S32"), pa.string()),
            "time": START + STEP * np.arange(first, first + count),
            "shop": rng.integers(10, size=count),
            "score": rng.random(count).round(6),
        }
    )


def logging_times(state: Path, calls: int, pause: float) -> tuple[float, np.ndarray]:
    """The seconds of the whole run, and of each call."""
    rows, taken, now = predictions(calls).to_pydict(), np.empty(calls), time.perf_counter
    segments = [{"shop": f"shop {shop}"} for shop in rows["shop"]]
    settings = {"windows": ["1h", "7d"], "by": "shop", "wait": "30d", "alerts": ALERT}
    with se.Monitor(se.BinaryEvaluator(), state=state, **settings) as monitor:
        events = zip(rows["id"], rows["score"], segments, strict=True)
        start = now()
        for call, (id_, score, segment) in enumerate(events):
            before = now()
            monitor.log_prediction(id_, score, segment=segment)
            taken[call] = now() - before
            while pause and now() < before + pause:
                pass
        monitor.flush()
        return now() - start, taken


def logging_rows(folder: Path) -> list[list[str]]:
    seconds, flat_out = logging_times(folder / "flat", CALLS, 0)
    paced = logging_times(folder / "paced", PACED_CALLS, PAUSE)[1]
    return [
        [
            f"`log_prediction`, {name}",
            f"mean {duration(mean)}; 99.9th percentile {duration(np.quantile(each, 0.999))}; "
            f"longest {duration(each.max())}",
            verdict("10 µs", mean <= 10e-6),
        ]
        for name, mean, each in [
            ("flat out", seconds / CALLS, flat_out),
            ("paced", paced.mean(), paced),
        ]
    ]


def joined_by(command: str, folder: Path, *flags: str | Path) -> Run:
    logs = [folder / "scores.csv", "--labels-from", folder / "labels.csv"]
    shared = ["--id=id", "--by=shop", "--wait=30d", "--format=json"]
    return run(sys.executable, "-m", "streameval", command, *logs, *shared, *flags)


def watched(folder: Path) -> Run:
    shutil.rmtree(state := folder / "state", ignore_errors=True)
    flags = ["--window=1h", "--window=7d", "--once", "--alert", ALERT]
    return joined_by("watch", folder, *flags, "--state", state)


def joining_rows(folder: Path) -> list[list[str]]:
    rng, scores = np.random.default_rng(1), predictions(JOINED)
    labels = {
        "id": scores["id"],
        "time": scores["time"].to_numpy() + STEP * rng.integers(LONGEST_DELAY, size=JOINED),
        "label": rng.random(JOINED) < scores["score"].to_numpy(),
    }
    csv.write_csv(scores, folder / "scores.csv")
    csv.write_csv(pa.table(labels).sort_by("time"), folder / "labels.csv")
    rounds = [(watched(folder), joined_by("replay", folder)) for _ in range(ROUNDS)]
    live, batch = map(min, zip(*rounds, strict=True))
    reports = [json.loads(each.output) for each in (live, batch)]
    assert (reports[0]["n"], reports[0]["confusion"]) == (JOINED, reports[1]["confusion"])
    rate, ratio = 2 * JOINED / live.seconds, live.seconds / batch.seconds
    return [
        [
            f"`watch`, {2 * JOINED:,} events",
            f"{rate:,.0f} events/s; {live.megabytes:.0f} MB",
            verdict("400,000/s", rate >= 400_000),
        ],
        [
            "Its time, beside the batch join's",
            f"{duration(live.seconds)} against {duration(batch.seconds)}: {times(ratio)}",
            verdict("at most 4x", ratio <= 4),
        ],
    ]


def waiting_rows(folder: Path) -> list[list[str]]:
    with csv.CSVWriter(folder / "scores.csv", predictions(1).schema) as writer:
        for first in range(0, WAITING, WAITING // 10):
            writer.write(predictions(WAITING // 10, first))
    (folder / "labels.csv").write_text("id,time,label\n")
    result = watched(folder)
    assert json.loads(result.output)["rows"]["unlabelled"] == WAITING
    stored = sum(path.stat().st_size for path in (folder / "state").iterdir())
    figures = (
        f"{result.megabytes:.0f} MB; {stored / WAITING:.0f} bytes of disk an id; "
        f"{WAITING / result.seconds:,.0f} events/s"
    )
    target = verdict("300 MB", result.megabytes < 300)
    return [[f"`watch`, {WAITING:,} ids waiting", figures, target]]


def main() -> None:
    rows = []
    for measured in (logging_rows, joining_rows, waiting_rows):
        with tempfile.TemporaryDirectory() as folder:
            rows += measured(Path(folder))
    table("The monitor", ["work", "measured", "target"], rows)
