"""Each tool gets the same Parquet logs of 300,000 payments with 20 features, and the fault's day.

A cause is a hit if its rows overlap the planted ones by 70%. sliceline gets the later frauds, with
numbers cut into deciles, and gives one slice of up to two conditions (alpha 0.95). It knows no time
before, so it names the hardest rows whether or not they have changed. NannyML's calculators of
univariate drift and of missing values run at their defaults, by the week, and a column is found if
it alerts in most of the later weeks. Our drift finds a column if its PSI is above 0.2 beyond
chance. Neither peer gets the column of unique ids. Times are medians of CPU, with reading and
without imports.

The peers bring many packages of their own. Install sliceline, nannyml, statsmodels and pyarrow in
another environment, and set PEERS_PYTHON to its interpreter.
"""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import streameval as se
from scripts.benchmark.cause_worlds import (
    DAY,
    FIRST_BAD_DAY,
    PLANTED,
    SINCE,
    START,
    overlap,
    payments,
)
from scripts.benchmark.harness import duration, table

SEEDS = 3
MOVED = {"blank": "account_age", "mix": "card"}  # the faults that change a column's values
TITLES = {"everywhere": "worse everywhere", "none": "healthy"}


def of_peer(python: str, tool: str, paths: Sequence[Path]) -> list[dict[str, Any]]:
    script, since = Path(__file__).with_name("cause_rivals.py"), START + FIRST_BAD_DAY * DAY
    env = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}  # or NannyML reports each call home
    command = [python, "-P", script, tool, str(since), *paths]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=env)
    return list(map(json.loads, done.stdout.splitlines()))


def timed(work: Callable[[], Any], seconds: list[float]) -> Any:
    start = time.process_time()
    result = work()
    seconds.append(time.process_time() - start)
    return result


def main() -> None:
    if not (python := os.environ.get("PEERS_PYTHON")):
        print("PEERS_PYTHON is not set, so this section is left out.\n")
        return
    faults = [*PLANTED, *TITLES]
    runs = [(fault, seed) for fault in faults for seed in range(SEEDS)]
    seconds: list[float] = []
    verdicts: dict[str, list[list[str]]] = {fault: [] for fault in faults}
    with TemporaryDirectory() as folder:
        paths, masks = [Path(folder, f"{place}.parquet") for place in range(len(runs))], []
        for (fault, seed), path in zip(runs, paths, strict=True):
            log, planted = payments(seed, fault)
            pq.write_table(log, path)
            masks.append(planted)
        slices, alerts = (of_peer(python, tool, paths) for tool in ("sliceline", "nannyml"))
        for (fault, _), path, planted, rows, columns in zip(
            runs, paths, masks, slices, alerts, strict=True
        ):
            report = timed(lambda path=path: ours(path), seconds)
            wheres = [cause["where"] for cause in report["explanation"]["causes"]]
            chosen = np.isin(np.arange(len(planted)), rows["found"])
            moved = [n for n, f in report["features"].items() if (f["psi_at_least"] or 0) > 0.2]
            verdicts[fault].append(
                [
                    on_rows(overlap(pq.read_table(path), wheres[0], planted) if wheres else None),
                    on_rows(shared(chosen, planted) if chosen.any() else None),
                    on_columns(moved, fault),
                    on_columns(columns["found"], fault),
                ]
            )
    lines = [[TITLES.get(f, f), *map(tally, zip(*verdicts[f], strict=True))] for f in faults]
    times = seconds, [r["seconds"] for r in slices], seconds, [r["seconds"] for r in alerts]
    lines.append(["time for a log", *(duration(statistics.median(each)) for each in times)])
    header = ["fault", "our cause", "sliceline", "our drift", "NannyML"]
    table(f"Hits and false findings in {SEEDS} logs each", header, lines)


def ours(path: Path) -> dict[str, Any]:
    return se.replay_log(path, explain="recall", since=SINCE).report().to_dict()


def shared(chosen: np.ndarray, planted: np.ndarray) -> float:
    return float((chosen & planted).sum() / (chosen | planted).sum())


def on_rows(overlapping: float | None) -> str:
    if overlapping is None:
        return ""
    return "hit" if overlapping >= 0.7 else "false"


def on_columns(found: Sequence[str], fault: str) -> str:
    """Say whether the column that moved was found, and whether any other was."""
    words = ["hit"] * (MOVED.get(fault) in found) + ["false"] * bool({*found} - {MOVED.get(fault)})
    return " ".join(words)


def tally(verdicts: Sequence[str]) -> str:
    hits, false = (sum(word in each for each in verdicts) for word in ("hit", "false"))
    return f"{hits} hit, {false} false"
