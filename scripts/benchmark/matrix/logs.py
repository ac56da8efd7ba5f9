"""`replay_log` on each format and kind of column.

A large log is timed beside polars, which reads the columns that have a role, parses any times,
counts the confusion matrix and has scors compute AUC and average precision. A small one is timed
beside our own plain CSV of as many rows. Only pandas reads xlsx without a further package.
"""

import gzip
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import scors

import streameval as se
from scripts.benchmark.matrix.cells import Cell, Rival, timed

LARGE, SMALL, FILES = 200_000, 2_000, 100
PATTERN = "%d/%m/%Y %H:%M:%S"
CLASSES = ["cat", "dog", "fox", "owl"]

_NUMBER = pl.int_range(pl.len())
_MOMENT = pl.from_epoch(1_767_225_600_000 + _NUMBER * 12_347, "ms")
_TEXT_ID = pl.format("tx-{}", _NUMBER.hash())
_SHARES = {name: (_NUMBER.hash(seed) % 250_000) / 1e6 for seed, name in enumerate(CLASSES)}
_CLASS = (_NUMBER.hash(9) % len(CLASSES)).replace_strict(range(len(CLASSES)), CLASSES)


class Kind(NamedTuple):
    """What a log has beside a label and a score, and how each contestant is told to read it."""

    columns: dict[str, pl.Expr]
    keywords: dict[str, Any]
    parsed: dict[str, pl.Expr]


class Format(NamedTuple):
    """`store` gives what `replay_log` is to read, and `scan` reads that with polars."""

    store: Callable[[pl.DataFrame, Path], Any]
    scan: Callable[[Any], pl.LazyFrame]
    keywords: dict[str, Any] | None = None


def _times(pattern: str, *, is_told: bool = False) -> Kind:
    keywords = {"time": "time", "time_format": pattern if is_told else None}
    parsed = pl.col("time").str.to_datetime(pattern.replace("+02:00", "%:z"))
    return Kind({"time": _MOMENT.dt.strftime(pattern)}, keywords, {"time": parsed})


def _classes(columns: dict[str, pl.Expr], score: object, scores: list[pl.Expr]) -> Kind:
    keywords = {"task": "multiclass", "classes": CLASSES, "score": score}
    return Kind({"label": _CLASS, **columns}, keywords, dict(zip(CLASSES, scores, strict=True)))


_REQUEST = pl.format(
    '{{"user": "{}", "tags": ["{}", "new"], "amount": {}, "app": {{"os": "ios", "beta": false}}}}',
    *(_TEXT_ID, _CLASS, _NUMBER),
)
_REVIEW = pl.format('Well, the {} came late.\nIt was order {}, and I said "no".', _CLASS, _NUMBER)
KINDS = {
    "labels and scores": Kind({}, {}, {}),
    "text labels": Kind(
        {"label": pl.col("label").replace_strict({0: "genuine", 1: "fraud"})},
        {"positive": "fraud"},
        {"label": pl.col("label") == "fraud"},
    ),
    "ISO times": _times("%Y-%m-%dT%H:%M:%SZ"),
    "zoned times": _times("%Y-%m-%d %H:%M:%S%.3f+02:00"),
    "`--time-format`": _times(PATTERN, is_told=True),
    "epoch times": Kind(
        {"time": _MOMENT.dt.epoch("ms")}, {"time": "time"}, {"time": pl.col("time")}
    ),
    "text ids": Kind({"id": _TEXT_ID}, {"id": "id"}, {"id": pl.col("id").is_first_distinct()}),
    "20 unused columns": Kind({f"x{at}": _NUMBER.hash(at) % 9973 / 7 for at in range(20)}, {}, {}),
    "an unused column of JSON": Kind({"request": _REQUEST}, {}, {}),
    "an unused text of two lines": Kind({"review": _REVIEW}, {}, {}),
    "predicted classes": Kind(
        {"label": _CLASS, "prediction": _CLASS.shift(fill_value=CLASSES[0])},
        {"task": "multiclass", "prediction": "prediction"},
        {"prediction": pl.col("prediction")},
    ),
    "a column for each class": _classes(_SHARES, CLASSES, list(map(pl.col, CLASSES))),
    "lists of scores": _classes(
        {"score": pl.concat_list(_SHARES.values())},
        "score",
        [pl.col("score").list.get(at) for at in range(len(CLASSES))],
    ),
}


def _file(write: Callable[..., object], **options: object) -> Callable[[pl.DataFrame, Path], Path]:
    def store(log: pl.DataFrame, path: Path) -> Path:
        write(log, path, **options)
        return path

    return store


def _write_csv(log: pl.DataFrame, path: Path, **options: Any) -> None:
    items = pl.col(pl.List(pl.Float64)).cast(pl.List(pl.String)).list.join(", ")
    log.with_columns((items + "]").str.replace("^", "[")).write_csv(path, **options)


def _scan_csv(path: Path, **options: Any) -> pl.LazyFrame:
    log = pl.scan_csv(path, **options)
    if log.collect_schema()["score"] == pl.String:
        return log.with_columns(pl.col("score").str.json_decode(pl.List(pl.Float64)))
    return log


def _write_gzip(log: pl.DataFrame, path: Path) -> None:
    _write_csv(log, path)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


def _in_files(log: pl.DataFrame, folder: Path) -> Path:
    folder.mkdir()
    for number, part in enumerate(log.iter_slices(len(log) // FILES)):
        _write_csv(part, folder / f"{number}.csv")
    return folder


def _in_sqlite(log: pl.DataFrame, path: Path) -> str:
    with closing(sqlite3.connect(path)) as database:
        log.to_pandas().to_sql("log", database, index=False)
    return f"sqlite:///{path}"


def _scan_sqlite(url: str) -> pl.LazyFrame:
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
        return pl.read_database("select * from log", database).lazy()


_EUROPEAN = {"separator": ";", "decimal_comma": True}
FORMATS = {
    "CSV": Format(_file(_write_csv), _scan_csv),
    "quoted CSV": Format(_file(_write_csv, quote_style="non_numeric"), _scan_csv),
    "CSV with decimal commas": Format(
        _file(_write_csv, **_EUROPEAN), partial(_scan_csv, **_EUROPEAN)
    ),
    "gzip": Format(_file(_write_gzip), _scan_csv),
    f"{FILES} small files": Format(_in_files, lambda folder: _scan_csv(folder / "*.csv")),
    "JSON Lines": Format(_file(pl.DataFrame.write_ndjson), pl.scan_ndjson),
    "a JSON array": Format(_file(pl.DataFrame.write_json), lambda path: pl.read_json(path).lazy()),
    "Parquet": Format(_file(pl.DataFrame.write_parquet), pl.scan_parquet),
    "Arrow": Format(_file(pl.DataFrame.write_ipc), pl.scan_ipc),
    "SQLite": Format(_in_sqlite, _scan_sqlite, {"query": "select * from log"}),
    "a pandas frame": Format(lambda log, _: log.to_pandas(), lambda df: pl.from_pandas(df).lazy()),
    "a polars frame": Format(lambda log, _: log, pl.DataFrame.lazy),
    "xlsx": Format(
        _file(lambda log, path: log.to_pandas().to_excel(path, index=False, engine="openpyxl")),
        lambda path: pl.from_pandas(pd.read_excel(path)).lazy(),
    ),
}
# These meet every kind of column. The others differ from one of them only in their bytes.
_WITH_EVERY_KIND = ("CSV", "JSON Lines", "Parquet", "a pandas frame")
_ONE_SIZE = ("xlsx", f"{FILES} small files")
_USUAL_KINDS = ("labels and scores", "ISO times")
_TARGETS = {
    ("CSV", "an unused column of JSON"): 3,
    ("CSV", "`--time-format`"): 3,
    (f"{FILES} small files", "labels and scores"): 3,
    (f"{FILES} small files", "ISO times"): 3,
}


def make_log(rows: int, kind: Kind) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    labels = rng.random(rows) < 0.1
    scores = (1 / (1 + np.exp(2 - rng.normal(2 * labels, 1.2)))).round(6)
    log = pl.DataFrame({"label": labels.astype(np.int8), "score": scores})
    return log.with_columns(**kind.columns)


def by_polars(form: Format, source: object, kind: Kind) -> None:
    read = {"label": pl.col("label")} | kind.parsed
    is_binary = "task" not in kind.keywords
    log = form.scan(source).select(*["score"] * is_binary, **read).collect()
    if is_binary:
        decision, ranked = pl.col("score") > 0.5, [(log["label"], log["score"])]
    elif "prediction" in read:
        decision, ranked = pl.col("prediction"), []
    else:
        decision = pl.concat_arr(CLASSES).arr.arg_max()
        ranked = [(log["label"] == name, log[name]) for name in CLASSES]
    log.group_by("label", decision.alias("decision")).len()
    for labels, scores in ranked:
        arrays = labels.cast(pl.UInt8).to_numpy(), scores.to_numpy()
        scors.average_precision(*arrays)
        scors.roc_auc(*arrays)


def by_us(form: Format, source: object, kind: Kind) -> None:
    se.replay_log(source, **kind.keywords, **(form.keywords or {}))


def _large(format_name: str, kind_name: str, folder: Path) -> Cell:
    form, kind = FORMATS[format_name], KINDS[kind_name]
    rows, peer = (SMALL, "pandas") if format_name == "xlsx" else (LARGE, "polars")
    source = form.store(make_log(rows, kind), folder / "log")
    rival = Rival(peer, partial(by_polars, form, source, kind), is_peer=True)
    name, target = f"{format_name}, {kind_name}", _TARGETS.get((format_name, kind_name))
    return timed(
        f"{name}, {rows:,} rows", partial(by_us, form, source, kind), rival, target, rounds=3
    )


def _small(format_name: str, kind_name: str, folder: Path) -> Cell:
    form, kind = FORMATS[format_name], KINDS[kind_name]
    source = form.store(make_log(SMALL, kind), folder / "log")
    plain = FORMATS["CSV"].store(make_log(SMALL, KINDS["labels and scores"]), folder / "plain")
    rival = Rival("a plain CSV", partial(se.replay_log, plain))
    name = f"{format_name}, {kind_name}, {SMALL:,} rows"
    return timed(name, partial(by_us, form, source, kind), rival, rounds=3)


def cells() -> Iterator[Cell]:
    for format_name in FORMATS:
        for kind_name in KINDS if format_name in _WITH_EVERY_KIND else _USUAL_KINDS:
            has_small = format_name == "CSV" or (
                kind_name == "ISO times" and format_name not in _ONE_SIZE
            )
            for measure in [_large, _small] if has_small else [_large]:
                with tempfile.TemporaryDirectory() as folder:
                    yield measure(format_name, kind_name, Path(folder))
