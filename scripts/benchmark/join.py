"""`streameval replay --labels-from`, beside joins in pandas, polars and DuckDB.

Ten million predictions meet ten million shuffled labels, both from CSV. The log, the scripts'
metrics and the timing are those of the replay section; the better of two runs counts, but pandas
and the tenfold join run once. The peers join whole-number ids as integers, where streameval always
compares text, so both kinds are measured. The tenfold join is of ten copies of the log, each with
its own ids.
"""

import os
import tempfile
from pathlib import Path

import polars as pl

from scripts.benchmark import peers
from scripts.benchmark.harness import Run, peer_wins, run, table
from scripts.benchmark.replay import (
    JSON,
    ROWS,
    WORKERS,
    against,
    best_runs,
    check_agreement,
    cost,
    make_log,
    quicker_than,
    replay,
    script,
    two_workers,
    within,
)

MAX_MEGABYTES = 400

_IDS = {"text": pl.format("tx-{}", pl.col("id").hash()), "whole numbers": pl.col("id")}


def _written(log: pl.DataFrame, folder: Path, name: str) -> tuple[Path, Path]:
    predictions, labels = folder / f"predictions-{name}.csv", folder / f"labels-{name}.csv"
    log.drop("label").write_csv(predictions)
    log.select("id", "label").sample(fraction=1, shuffle=True, seed=0).write_csv(labels)
    return predictions, labels


def _arguments(predictions: Path, labels: Path) -> list[str | Path]:
    return [predictions, "--labels-from", labels, "--id", "id"]


def _beside_peers(kind: str, paths: tuple[Path, Path]) -> tuple[Run, list[str], list[str]]:
    contestants = {
        "streameval": replay(*_arguments(*paths), *JSON),
        "polars": script(peers.POLARS_JOIN + peers.WITH_SCORS, *paths),
        "DuckDB": script(peers.DUCKDB_JOIN, *paths),
    }
    ours, polars, duckdb = best_runs(contestants, 2).values()
    pandas = run(*script(peers.PANDAS_JOIN + peers.WITH_SCIKIT_LEARN, *paths))
    check_agreement(ours, pandas, polars, duckdb)
    theirs = [against(ours, pandas, 1), against(ours, polars), against(ours, duckdb)]
    faster = quicker_than(ours, {f"polars on {kind}": polars, f"DuckDB on {kind}": duckdb})
    return ours, [kind, cost(ours), within(ours, MAX_MEGABYTES), *theirs], faster


def _tenfold(log: pl.DataFrame, folder: Path) -> Run:
    for copy in range(10):
        ids = pl.col("id") + copy * ROWS
        _written(log.select(ids, "label", "score"), folder, f"copy{copy}")
    return run(*replay(*_arguments(folder / "predictions-copy*", folder / "labels-copy*"), *JSON))


def main() -> None:
    log, rows, winners = make_log(ROWS), [], []
    with tempfile.TemporaryDirectory() as name:
        for kind, ids in _IDS.items():
            paths = _written(log.with_columns(id=ids), folder := Path(name), "once")
            ours, row, faster = _beside_peers(kind, paths)
            winners += faster
            rows.append(row)
        check_agreement(ours, large := _tenfold(log, folder))
        kind = f"whole numbers, {10 * ROWS:,} of each"
        rows.append([kind, cost(large), within(large, MAX_MEGABYTES), "", "", ""])
        header = ["ids", "streameval", "memory target", "pandas + scikit-learn; speed ratio"]
        header += ["polars + scors", "DuckDB"]
        table(f"Joining {ROWS:,} predictions with their labels", header, rows)
        peer_wins("with both logs in memory, less time is taken by", winners)
        row = two_workers("the join, by whole numbers", *_arguments(*paths))
        table(f"The join on Dask, with {os.cpu_count()} cores", WORKERS, [row])
