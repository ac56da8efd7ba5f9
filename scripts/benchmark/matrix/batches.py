"""`update_many` by evaluator, window, size and type of column."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, product
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import streameval as se
from scripts.benchmark.harness import Work
from scripts.benchmark.matrix.cells import Cell, Rival, timed

Columns = dict[str, Any]
Make = Callable[..., Any]

ROUNDS = 3
ROWS = 100_000
ROWS_PER_ROUND = {8: 4_096, 32: 16_384, 1_000: 16_000, ROWS: ROWS}
CLASSES = ["cat", "dog", "eel", "fox", "gnu"]
COUNTRIES = [f"country {number}" for number in range(20)]

_random = np.random.default_rng(26)
_length = ROUNDS * ROWS
TRUTHS = (_random.random(_length) < 0.3).astype(int)
SCORES, RIVAL_SCORES = 1 / (1 + np.exp(1 - 2 * TRUTHS - _random.normal(size=(2, _length))))
CODES = _random.integers(len(CLASSES), size=_length)
ONE_HOT = np.eye(len(CLASSES), dtype=int)[CODES]
CLASS_SCORES = np.exp(2 * ONE_HOT + _random.normal(size=ONE_HOT.shape))
CLASS_SCORES /= CLASS_SCORES.sum(1, keepdims=True)
INDICATORS = ONE_HOT | (_random.random(ONE_HOT.shape) < 0.2)
PLACES = _random.integers(len(COUNTRIES), size=_length)
TIMES = 1.7e9 + np.arange(_length) / 100


class Task(NamedTuple):
    make: Make
    columns: Columns


def segmented(**settings: Any) -> Any:
    return se.Segmented(se.BinaryEvaluator(**settings), by="country")


BINARY = {"y_true": TRUTHS, "score": SCORES}
numbered = partial(se.MulticlassEvaluator, range(len(CLASSES)))
TASKS = {
    "binary": Task(se.BinaryEvaluator, BINARY),
    "binary, weighted": Task(se.BinaryEvaluator, BINARY | {"weight": RIVAL_SCORES}),
    "`Comparison`": Task(
        se.Comparison, {"y_true": TRUTHS, "baseline": SCORES, "candidate": RIVAL_SCORES}
    ),
    "multiclass": Task(numbered, {"y_true": CODES, "y_pred": CLASS_SCORES.argmax(1)}),
    "multiclass, scored": Task(numbered, {"y_true": CODES, "score": CLASS_SCORES}),
    "multilabel": Task(
        partial(se.MultilabelEvaluator, CLASSES), {"y_true": INDICATORS, "score": CLASS_SCORES}
    ),
    "`Segmented`": Task(segmented, BINARY | {"segment": PLACES}),
}
WINDOWS = {
    "no window": None,
    "`Last`": se.Last(1_000),
    "`Sliding`": se.Sliding("1h"),
    "`Decay`": se.Decay("1h"),
}


def keywords(columns: Columns) -> Columns:
    if "segment" in columns:
        return columns | {"segment": {"country": columns["segment"]}}
    return columns


def in_rounds(loop: Callable[[Any], object], rows: Sequence[object]) -> Work:
    """Give each round its own share of the rows, so that a stream's time moves on."""
    share = len(rows) // ROUNDS
    shares = [rows[turn * share : (turn + 1) * share] for turn in range(ROUNDS)]
    turns = iter(shares)
    return lambda: loop(next(turns))


def batches(columns: Columns, size: int, count: int) -> list[Columns]:
    starts = range(0, count, size)
    return [{key: each[at : at + size] for key, each in columns.items()} for at in starts]


def loop_of(method: Callable[..., object], names: Sequence[str], rows: Sequence[object]) -> Work:
    """Call a method as people type it, since passing `**keywords` would double an update's cost."""
    passed = {name: f"{name}={name}" for name in names}
    passed |= {name: name for name in ("y_true", "score", "baseline", "candidate")}
    passed["segment"] = "segment={'country': segment}"
    call = f"method({', '.join(passed[name] for name in names)})"
    scope = {"method": method}
    exec(f"def loop(rows):\n for {', '.join(names)} in rows: {call}", scope)
    return in_rounds(scope["loop"], rows)


def update_many(evaluator: Any, columns: Columns, size: int, count: int) -> Work:
    rows = [tuple(batch.values()) for batch in batches(columns, size, ROUNDS * count)]
    return loop_of(evaluator.update_many, list(columns), rows)


def update_loop(evaluator: Any, columns: Columns, count: int) -> Work:
    rows = zip(*(each[: ROUNDS * count].tolist() for each in columns.values()), strict=True)
    return loop_of(evaluator.update, list(columns), list(rows))


def by_size() -> Iterator[Cell]:
    """A small batch is beside a loop of `update`, and a large one beside batches of 1,000."""
    for (task, (make, columns)), (kind, window) in product(TASKS.items(), WINDOWS.items()):
        if isinstance(window, se.Sliding | se.Decay):
            columns = columns | {"time": TIMES}
        for size, count in ROWS_PER_ROUND.items():
            name = f"`update_many` of {size:,} rows: {task}, {kind}"
            work = update_many(make(window=window), columns, size, count)
            if size < ROWS:
                loop = update_loop(make(window=window), columns, count)
                rival = Rival("a loop of `update`", loop)
            else:
                in_parts = update_many(make(window=window), columns, 1_000, count)
                rival = Rival("1,000 at a time", in_parts)
            is_named = (size, task, window) == (32, "binary", None)
            yield timed(name, work, rival, 1.0 if is_named else None, count, ROUNDS)


def arrow_backed(values: Any) -> Any:
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values)))


def zoned(times: Any) -> Any:
    return pd.Series(times).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")


CONTAINERS: dict[str, Make] = {
    "a list": np.ndarray.tolist,
    "pandas": pd.Series,
    "nullable pandas": lambda values: pd.Series(values).convert_dtypes(),
    "Arrow-backed pandas": arrow_backed,
    "polars": pl.Series,
    "Arrow": pa.array,
}
CATEGORICAL: dict[str, Make] = {
    "categorical pandas": lambda names: pd.Series(names, dtype="category"),
    "categorical polars": lambda names: pl.Series(names, dtype=pl.Categorical),
    "an Arrow dictionary": lambda names: pa.array(names).dictionary_encode(),
}
TEXTS = CONTAINERS | CATEGORICAL | {"numpy": np.asarray, "objects": methodcaller("astype", object)}
DATES = {kind: change for kind, change in CONTAINERS.items() if kind != "pandas"} | {
    "numpy": np.asarray,
    "zoned pandas": zoned,
    "zoned Arrow-backed pandas": lambda times: arrow_backed(zoned(times)),
    "zoned polars": lambda times: pl.from_pandas(zoned(times)),
}
MATRICES: dict[str, Make] = {
    "lists": np.ndarray.tolist,
    "float32": methodcaller("astype", np.float32),
    "dicts": lambda rows: [dict(zip(CLASSES, row, strict=True)) for row in rows.tolist()],
    "a pandas frame": partial(pd.DataFrame, columns=CLASSES),
    "a polars frame": partial(pl.DataFrame, schema=CLASSES, orient="row"),
}
LABEL_SETS: dict[str, Make] = {
    "sets": lambda rows: [set(compress(CLASSES, row)) for row in rows.tolist()],
    "lists of names": lambda rows: [list(compress(CLASSES, row)) for row in rows.tolist()],
}
TYPE_SIZES = {32: 2_048, 1_000: 8_000, ROWS: ROWS}


def typed(make: Make, columns: Columns, size: int, changes: dict[str, Make]) -> Work:
    """`update_many` with some of the columns in another form. Every round has the same rows."""
    calls = batches(columns, size, TYPE_SIZES[size])
    calls = [
        keywords(call | {key: change(call[key]) for key, change in changes.items()})
        for call in calls
    ]

    def work() -> None:
        evaluator = make()
        for call in calls:
            evaluator.update_many(**call)

    return work


class Converting:
    """An evaluator whose caller converts some columns first."""

    def __init__(self, make: Make, changes: dict[str, Make]) -> None:
        self._evaluator, self._changes = make(), changes

    def update_many(self, **call: Any) -> None:
        for key, change in self._changes.items():
            call[key] = change(call[key])
        self._evaluator.update_many(**call)


def factorised(names: Any) -> Any:
    """Number the names in the column's own library."""
    if isinstance(names, dict):
        return {key: factorised(column) for key, column in names.items()}
    if isinstance(names, pl.Series):
        return names.cast(pl.Categorical).to_physical().to_numpy()
    if isinstance(names, pa.Array):
        return names.dictionary_encode().indices.to_numpy()
    if isinstance(names, list):
        names = np.array(names, object)
    return pd.factorize(names)[0]


def of_numbers(size: int) -> Iterator[Cell]:
    timing = partial(timed, per=TYPE_SIZES[size], rounds=ROUNDS)
    binary = partial(typed, se.BinaryEvaluator, BINARY, size)
    converting = partial(Converting, se.BinaryEvaluator, dict.fromkeys(BINARY, np.asarray))
    for kind, change in CONTAINERS.items():
        changes = dict.fromkeys(BINARY, change)
        rival = Rival("`np.asarray` first", typed(converting, BINARY, size, changes))
        yield timing(f"{size:,} labels and scores in {kind}", binary(changes), rival)
    for key, dtype in (
        ("y_true", "bool"),
        ("y_true", "int8"),
        ("y_true", "float64"),
        ("score", "float32"),
    ):
        work = binary({key: methodcaller("astype", dtype)})
        yield timing(f"{size:,} rows with `{key}` as {dtype}", work, Rival("64 bits", binary({})))


def of_names(size: int) -> Iterator[Cell]:
    names = np.array(CLASSES)
    uses = {
        "binary labels": (
            partial(se.BinaryEvaluator, positive="dog"),
            partial(se.BinaryEvaluator, positive=1),
            {"y_true": names[TRUTHS], "score": SCORES},
        ),
        "classes": (
            se.MulticlassEvaluator,
            partial(se.MulticlassEvaluator, trust="classes"),
            {"y_true": names[CODES], "y_pred": names[CLASS_SCORES.argmax(1)]},
        ),
        "segments": (segmented, segmented, BINARY | {"segment": np.array(COUNTRIES)[PLACES]}),
    }
    for (use, (make, of_codes, columns)), (kind, change) in product(uses.items(), TEXTS.items()):
        texts = [key for key, column in columns.items() if column.dtype.kind == "U"]
        changes = dict.fromkeys(texts, change)
        converting = partial(Converting, of_codes, dict.fromkeys(texts, factorised))
        rival = Rival("factorised first", typed(converting, columns, size, changes))
        is_named = size == ROWS and kind in ("pandas", "categorical pandas") and use != "segments"
        name, work = f"{size:,} {use} as text in {kind}", typed(make, columns, size, changes)
        yield timed(name, work, rival, 1.5 if is_named else None, TYPE_SIZES[size], ROUNDS)


def of_times(size: int) -> Iterator[Cell]:
    columns = BINARY | {"time": (TIMES * 1e6).astype("datetime64[us]")}
    sliding = partial(typed, partial(se.BinaryEvaluator, window=se.Sliding("1h")), columns, size)
    for kind, change in DATES.items():
        rival = Rival("naive times in pandas", sliding({"time": pd.Series}))
        target = 1.5 if (size, kind) == (ROWS, "zoned pandas") else None
        name, work = f"{size:,} times in {kind}", sliding({"time": change})
        yield timed(name, work, rival, target, TYPE_SIZES[size], ROUNDS)


def of_matrices(size: int) -> Iterator[Cell]:
    timing = partial(timed, per=TYPE_SIZES[size], rounds=ROUNDS)
    scored = {"y_true": np.array(CLASSES, object)[CODES], "score": CLASS_SCORES}
    multiclass = partial(typed, partial(se.MulticlassEvaluator, CLASSES), scored, size)
    multilabel = partial(typed, *TASKS["multilabel"], size)
    for kind, change in MATRICES.items():
        name = f"{size:,} rows of scores as {kind}"
        yield timing(name, multiclass({"score": change}), Rival("a matrix", multiclass({})))
    for kind, change in (MATRICES | LABEL_SETS).items():
        name = f"{size:,} rows of labels as {kind}"
        yield timing(name, multilabel({"y_true": change}), Rival("a matrix", multilabel({})))


def by_type() -> Iterator[Cell]:
    for size, group in product(TYPE_SIZES, (of_numbers, of_names, of_times, of_matrices)):
        yield from group(size)


def cells() -> Iterator[Cell]:
    return chain(by_size(), by_type())
