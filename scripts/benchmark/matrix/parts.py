"""Replays that report many parts: segments, periods, windows and their products.

Each option and each output stands beside the plain replay with the same parts, and that beside a
polars group-by. polars computes AUC, average precision, both losses, precision, recall and F1, with
no intervals. streameval computes its whole report.
"""

import json
import sys
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from scripts.benchmark.harness import Work, run
from scripts.benchmark.matrix.cells import Cell, Rival, timed
from streameval import replay_log
from streameval.reports import spreadsheet
from streameval.reports.json_text import json_pieces
from streameval.reports.page import render_page

NEW_YEAR, DAY = 1_767_225_600, 86_400
CLASSES = ["ant", "bee", "cat", "dog", "eel"]

Options = dict[str, Any]

PARTS: dict[str, Options] = {
    "100 segments": {"by": "shop"},
    "120 periods": {"every": "6h"},
    "100 segments in a window": {"by": "shop", "window": "7d"},
    "4 segments by 30 periods": {"by": "region", "every": "1d"},
}
TASKS: dict[str, Options] = {
    "binary": {},
    "multiclass": {"task": "multiclass", "label": "kind", "score": CLASSES},
    "multilabel": {"task": "multilabel", "label": ["label", "tag"], "score": ["score", "other"]},
}
OUTPUTS: dict[str, Callable[[Any], object]] = {
    "JSON": lambda result: deque(json_pieces(result.report(), json.JSONEncoder()), 0),
    "CSV": lambda result: spreadsheet.render(result.report()),
    "`to_pandas`": lambda result: result.to_pandas(),
}


def make_log(rows: int, shops: int, seed: int = 0) -> pl.DataFrame:
    """Thirty days, in order of time."""
    rng = np.random.default_rng(seed)
    labels, chances = rng.random(rows) < 0.1, rng.dirichlet([0.5] * len(CLASSES), rows)
    kinds = (chances.cumsum(1)[:, :-1] < rng.random((rows, 1))).sum(1)
    scores = (1 / (1 + np.exp(2 - rng.normal(2 * labels, 1.2, (2, rows))))).round(6)
    names = pl.Series([f"shop{number}" for number in range(shops)])
    return pl.DataFrame(
        {
            "time": pl.from_epoch(pl.Series(NEW_YEAR + np.arange(rows) * 30 * DAY // rows)),
            "shop": names.gather(rng.integers(0, shops, rows)),
            "region": names.gather(rng.integers(0, 4, rows)),
            "user": rng.integers(0, 5000, rows),
            "amount": rng.lognormal(3, 1, rows),
            "label": labels.astype(np.int8),
            "score": scores[0],
            "other": scores[1],
            "tag": (rng.random(rows) < scores[1]).astype(np.int8),
            "kind": pl.Series(CLASSES).gather(kinds),
            **dict(zip(CLASSES, chances.T.round(6), strict=True)),
        }
    )


def group_by(log: pl.DataFrame, by: str | None = None, every: str | None = None) -> pl.DataFrame:
    keys = [pl.col(by)] if by else []
    keys += [pl.col("time").dt.truncate(every)] if every else []
    label, score = pl.col("label").cast(pl.Int64), pl.col("score")
    positives, flagged = label.sum(), score > 0.5
    hits, ranks = (label * flagged).sum(), (score.rank() * label).sum()
    ranked = label.sort_by(score, descending=True)
    return log.group_by(keys).agg(
        auc=(ranks - positives * (positives + 1) / 2) / positives / (pl.len() - positives),
        average_precision=(ranked * ranked.cum_sum() / ranked.cum_count()).sum() / positives,
        log_loss=-(1 - label - score).abs().log().mean(),
        brier=((label - score) ** 2).mean(),
        precision=hits / flagged.sum(),
        recall=hits / positives,
        f1=2 * hits / (positives + flagged.sum()),
    )


def replaying(log: pl.DataFrame, output: Callable[[Any], object] = str, **options: Any) -> Work:
    def work() -> object:
        with warnings.catch_warnings(action="ignore"):
            return output(replay_log(log, **options))

    return work


def _beside_polars() -> Iterator[Cell]:
    log, both = make_log(500_000, 50), {"by": "shop", "every": "1d"}
    polars = Rival("a polars group-by", partial(group_by, log, **both))
    name = "`replay_log(df, by=, every=)`, 1,500 parts of 330 rows"
    yield timed(f"{name}, printed", replaying(log, **both), polars, 3, rounds=3)
    yield timed(
        f"{name}, as a frame", replaying(log, OUTPUTS["`to_pandas`"], **both), polars, rounds=3
    )
    for name, own, parts in [
        ("1,000 segments", make_log(500_000, 1000), {"by": "shop"}),
        ("720 periods", log, {"every": "1h"}),
    ]:
        polars = Rival(polars.name, partial(group_by, own, **parts))
        yield timed(f"{name}, printed", replaying(own, **parts), polars, rounds=2)


def _compared() -> Iterator[Cell]:
    log, earlier = make_log(200_000, 250), make_log(100_000, 250, 1)
    plain = Rival("without", replaying(log, by="shop"))
    for name, given in (("challenger", "other"), ("reference", earlier)):
        work = replaying(log, by="shop", **{name: given})
        yield timed(f"`--{name}`, 250 parts of 800 rows, printed", work, plain, 3, rounds=3)
        frame = partial(replaying, log, OUTPUTS["`to_pandas`"], by="shop")
        rival, work = Rival("without", frame()), frame(**{name: given})
        yield timed(f"`--{name}`, 250 parts of 800 rows, as a frame", work, rival, rounds=2)


def _options(log: pl.DataFrame, task: str) -> dict[str, Options]:
    earlier = make_log(len(log) // 2, 100, 1)
    options: dict[str, Options] = {
        "`--cluster`": {"cluster": "user"},
        "`--feature`": {"feature": ["amount", "user"]},
        "`--examples`": {"examples": 5},
    }
    if task != "multilabel":
        challenger = "other" if task == "binary" else CLASSES[::-1]
        options |= {"`--challenger`": {"challenger": challenger}}
        options |= {"`--reference`": {"reference": earlier}}
    return options


def _late_labels(log: pl.DataFrame, parts: Options, name: str) -> Cell:
    """Positives are reported within days, and the rest are assumed after a week."""
    log = log.with_row_index("id")
    delay = pl.duration(hours=pl.col("user") % 120)
    labels = log.filter(pl.col("label") == 1).select("id", "label", time=pl.col("time") + delay)
    labels = labels.filter(pl.col("time") <= log["time"].max())
    joined = partial(replaying, log.drop("label"), id="id", **parts)
    rival = Rival("a join of every label", joined(labels_from=log.select("id", "label")))
    work = joined(labels_from=labels, wait="7d", missing="0")
    return timed(f"binary, {name}, `--missing`", work, rival, rounds=1)


def _page(result: Any) -> str:
    return render_page(result.report(), result.evaluator)


def _in_turn(*works: Work) -> list[object]:
    return [work() for work in works]


def _product() -> Iterator[Cell]:
    log = make_log(40_000, 100)
    for task, columns in TASKS.items():
        for name, parts in PARTS.items():
            if task != "binary" and "window" in parts:
                continue
            replay = partial(replaying, log, **columns, **parts)
            plain = Rival("plain, printed", replay())
            works = {option: replay(**given) for option, given in _options(log, task).items()}
            works |= {form: replay(output) for form, output in OUTPUTS.items()}
            for variant, work in works.items():
                yield timed(f"{task}, {name}, {variant}", work, plain, rounds=1)
            both = partial(_in_turn, plain.work, replaying(log, _page, **columns))
            rival = Rival("printed, and a page of no parts", both)
            yield timed(f"{task}, {name}, the page", replay(_page), rival, rounds=1)
            if task == "binary":
                yield _late_labels(log, parts, name)


def megabytes(size: float) -> str:
    return f"{size:,.0f} MB"


def _many_classes(folder: Path) -> Cell:
    rng, rows = np.random.default_rng(0), 70_000
    labels, guesses = rng.integers(0, 1000, (2, rows))
    pl.DataFrame(
        {
            "label": labels,
            "guess": np.where(rng.random(rows) < 0.7, labels, guesses),
            "shop": rng.integers(0, 200, rows),
        }
    ).select(pl.format("c{}", name).alias(name) for name in ("label", "guess", "shop")).write_csv(
        path := folder / "classes.csv"
    )
    flags = "--task", "multiclass", "--prediction", "guess", "--by", "shop"
    peak = run(sys.executable, "-m", "streameval", "replay", path, *flags).megabytes
    name = "1,000 classes by 200 segments, a log of 1 MB"
    return Cell(name, peak, "the target", 500, 1, spell=megabytes)


def cells() -> Iterator[Cell]:
    yield from _beside_polars()
    yield from _compared()
    yield from _product()
    with tempfile.TemporaryDirectory() as folder:
        yield _many_classes(Path(folder))
