"""`streameval replay` as a whole process, beside scripts that load the log and score it.

The log has ten million rows of id, time, country (100 values), label and score, in order of time
over a year. Each contestant is a fresh process, timed from start to exit, with the files in the
page cache. They take turns, and the best run counts: of three for CSV, of five for groups, of
fifteen for the sample log, and otherwise of one. Workers get 21, since their figure is a ratio of
small differences. Memory is the peak resident size.

The peers read only the columns that they need, and may use every core. The pandas script computes
AUC, average precision, precision, recall and F1 with scikit-learn, and its short form only AUC and
F1. The polars script computes the first two with scors and counts the rest. For groups, polars and
DuckDB compute each one's AUC and F1. streameval computes its whole report. All must agree on AUC.

Start-up is the time of the same command on the sample log.
"""

import json
import os
import shlex
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from scripts.benchmark import peers
from scripts.benchmark.harness import Run, duration, peer_wins, run, table, times, verdict

ROWS = 10_000_000
YEAR = 365 * 86_400
NEW_YEAR = 1_767_225_600
MAX_MEGABYTES = 200
SAMPLE_LOG = Path(__file__).parents[1] / "sample_log.csv"
JSON = ("--format", "json")

Command = Sequence[str | Path]


def make_log(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    labels = rng.random(rows) < 0.1
    countries = pl.Series([f"{first}{second}" for first in "ABCDEFGHIJ" for second in "KLMNOPQRST"])
    seconds = pl.Series(NEW_YEAR + np.arange(rows) * YEAR // rows)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "time": pl.from_epoch(seconds).dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "country": countries.gather(rng.integers(0, len(countries), rows)),
            "label": labels.astype(np.int8),
            "score": (1 / (1 + np.exp(2 - rng.normal(2 * labels, 1.2)))).round(6),
        }
    )


def replay(*arguments: str | Path) -> Command:
    return [sys.executable, "-m", "streameval", "replay", *arguments]


def script(source: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-c", source, *arguments]


def best_runs(commands: Mapping[str, Command], rounds: int = 3) -> dict[str, Run]:
    """The fastest run of each. They take turns, so that a busy spell slows them all alike."""
    turns = [{name: run(*command) for name, command in commands.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in commands}


def cost(process: Run) -> str:
    return f"{duration(process.seconds)}, {process.megabytes:,.0f} MB"


def auc_of(process: Run) -> float:
    """From a report in JSON or a peer's number. With segments or periods, the mean of theirs."""
    if isinstance(report := json.loads(process.output), float):
        return report
    parts = report.get("segments") or report.get("periods") or [report]
    return statistics.fmean(part["metrics"]["roc_auc"] for part in parts)


def check_agreement(*processes: Run) -> None:
    if np.ptp(list(map(auc_of, processes))) > 1e-5:
        raise AssertionError("the contestants disagree on AUC")


def against(ours: Run, peer: Run, target: float | None = None) -> str:
    """The peer's cost, and how many times as fast streameval is."""
    ratio = peer.seconds / ours.seconds
    goal = "" if target is None else f" ({verdict(f'target {target:g}x', ratio >= target)})"
    return f"{cost(peer)}; {times(ratio)}{goal}"


def quicker_than(ours: Run, peers: Mapping[str, Run]) -> list[str]:
    return [name for name, peer in peers.items() if peer.seconds < ours.seconds]


def within(process: Run, megabytes: int) -> str:
    return verdict(f"{megabytes} MB", process.megabytes <= megabytes)


def two_workers(work: str, *arguments: str | Path, rounds: int = 7) -> list[str]:
    """A row under WORKERS."""
    logs, routes = ([*arguments, *JSON], [SAMPLE_LOG]), ([], ["--workers", "2"])
    commands = [replay(*log, *route) for log in logs for route in routes]
    one, two, *starts = best_runs({str(command): command for command in commands}, rounds).values()
    check_agreement(one, two)
    ratio = (two.seconds - starts[1].seconds) / (one.seconds - starts[0].seconds)
    cells = (
        f"{duration(whole.seconds)} ({duration(start.seconds)})"
        for whole, start in zip((one, two), starts, strict=True)
    )
    return [work, *cells, times(ratio), verdict("1.3x", 0 < ratio <= 1.3)]


WORKERS = ["work", "one process (start-up)", "`--workers 2`", "time, start-up aside", "target"]


def _formats(log: pl.DataFrame, folder: Path) -> None:
    rows = []
    for name, path, write in [
        ("CSV", folder / "log.csv", log.write_csv),
        ("Parquet", folder / "log.parquet", log.write_parquet),
        ("JSON Lines", folder / "log.jsonl", log.write_ndjson),
    ]:
        write(path)
        contestants = {
            "streameval": replay(path, *JSON),
            "pandas": script(peers.PANDAS + peers.WITH_SCIKIT_LEARN, path),
            "polars": script(peers.POLARS + peers.WITH_SCORS, path),
        }
        if is_csv := name == "CSV":
            contestants["short"] = script(peers.PANDAS + peers.ONLY_AUC_AND_F1, path)
        ours, pandas, polars, *short = best_runs(contestants, 3 if is_csv else 1).values()
        check_agreement(ours, pandas, polars, *short)
        theirs = [
            against(ours, pandas, 6 if is_csv else None),
            against(ours, short[0], 8) if short else "",
            against(ours, polars, 1),
        ]
        rows.append([name, cost(ours), within(ours, MAX_MEGABYTES), *theirs])
    header = ["format", "streameval", "memory target", "pandas + scikit-learn; speed ratio"]
    table(f"Replay of {ROWS:,} rows", [*header, "only AUC and F1", "polars + scors"], rows)


def _groups(path: Path) -> None:
    rows, winners = [], []
    for work, flags, group, most_times, megabytes in [
        ("`--by`, 100 segments", ["--by", "country"], "country", 2, 250),
        ("`--every 1h`, 8,760 periods", ["--every", "1h"], "hour", 3.5, 350),
    ]:
        contestants = {
            "plain": replay(path),
            "streameval": replay(path, *flags),
            "polars": script(peers.POLARS_GROUPED, path, group),
            "DuckDB": script(peers.duckdb_grouped(group), path),
        }
        plain, ours, *theirs = best_runs(contestants, 5).values()
        check_agreement(run(*replay(path, *flags, *JSON)), *theirs)
        names = (f"{peer} by {group}" for peer in ("polars", "DuckDB"))
        winners += quicker_than(ours, dict(zip(names, theirs, strict=True)))
        ratio = ours.seconds / plain.seconds
        targets = f"{verdict(f'{most_times}x', ratio <= most_times)}; {within(ours, megabytes)}"
        rows.append([work, cost(ours), times(ratio), targets, *(against(ours, t) for t in theirs)])
    header = ["work", "streameval", "of a plain replay's time", "targets", "polars; speed ratio"]
    table("Replay of CSV in groups", [*header, "DuckDB"], rows)
    peer_wins("with the log in memory and two metrics, less time is taken by", winners)


def _top_five(folder: Path, classes: int) -> Run:
    """60,000 rows, each with the scores of five classes by name."""
    rng, path = np.random.default_rng(0), folder / "top.jsonl"
    with path.open("w") as file:
        for scores in rng.dirichlet([1] * 6, 60_000).round(6).tolist():
            names = [f"class{number}" for number in rng.choice(classes, 6, replace=False)]
            top = dict(zip(names[:5], scores, strict=False))
            print(json.dumps({"label": names[rng.integers(6)], "score": top}), file=file)
    return run(*replay(path, "--task", "multiclass"))


def _variants(log: pl.DataFrame, folder: Path) -> None:
    clean, dirty = folder / "log.csv", folder / "dirty.csv"
    spoiled = (
        pl.when(pl.col("id") % 100 == 99)
        .then(pl.lit("oops"))
        .otherwise(pl.col("score").cast(pl.String))
    )
    log.with_columns(score=spoiled).write_csv(dirty)
    skipping = run(*replay(dirty, "--on-error", "skip"))
    tenfold = '{ cat "$0"; for _ in 1 2 3 4 5 6 7 8 9; do tail -n +2 "$0"; done; }'
    piped = run("sh", "-c", f"{tenfold} | {shlex.join(map(str, replay('-')))}", clean)
    few, many = _top_five(folder, 100), _top_five(folder, 1000)
    (sample,) = best_runs({"streameval": replay(SAMPLE_LOG)}, 15).values()
    is_quick, is_level = ROWS / skipping.seconds >= 5e5, many.megabytes <= 1.2 * few.megabytes
    follows = verdict("at most a fifth more memory", is_level)
    rows = [
        ("1% bad rows, skipped", skipping, verdict("500,000 rows/s", is_quick)),
        (f"{10 * ROWS:,} rows through a pipe", piped, within(piped, MAX_MEGABYTES)),
        ("60,000 rows, each the top 5 scores of 100 classes", few, ""),
        ("the same of 1,000 classes", many, f"{follows}; {within(many, 350)}"),
        ("the sample log", sample, verdict("0.6 s", sample.seconds < 0.6)),
    ]
    cells = [[work, cost(process), target] for work, process, target in rows]
    table("Replay, by what is asked", ["work", "streameval", "target"], cells)


def main() -> None:
    log = make_log(ROWS)
    with tempfile.TemporaryDirectory() as name:
        _formats(log, folder := Path(name))
        _groups(folder / "log.csv")
        _variants(log, folder)
        row = two_workers(f"{ROWS:,} rows of CSV", folder / "log.csv", rounds=21)
        table(f"Replay on Dask, with {os.cpu_count()} cores", WORKERS, [row])
