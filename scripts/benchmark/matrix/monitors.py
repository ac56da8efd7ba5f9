"""The live routes: `Monitor`, `Client`, `serve` and `watch`.

A monitor's time is that of all its threads, from its start to its close. Unless a cell says
otherwise, it has ten segments and a wait of 30 days, and each prediction gets a label later.
The figures of `serve` are the server's alone, with a durable state, and need Linux.
"""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import polars as pl

import streameval as se
from scripts.benchmark.harness import race
from scripts.benchmark.matrix import large_report
from scripts.benchmark.matrix.cells import Cell, Rival, timed
from scripts.benchmark.monitor import predictions
from scripts.benchmark.service import cpu_seconds
from streameval.monitor.spec import watch_spec
from streameval.monitor.watch.run import watch

ROWS, CALLS, REQUESTS, DAY = 100_000, 20_000, 1500, 86_400
USUAL = {"by": "shop", "wait": "30d"}
SETTINGS = {
    "two windows": {"windows": ["1h", "7d"]},
    "alerts by segment": {"alerts": "recall < 0.3 by shop"},
    "assumed labels": {"missing": 0},
    "examples": {"examples": 10},
}
FLAGS = {
    "two windows": {"window": ["1h", "7d"]},
    "alerts by segment": {"alert": ["recall < 0.3 by shop"]},
    "assumed labels": {"missing": "0"},
}
LARGE = FLAGS["two windows"] | FLAGS["alerts by segment"]
CLASSES = list("abcde")


def events(size: int, shops: int = 10, span: float = 3000) -> pd.DataFrame:
    """Predictions over the last `span` seconds, with their labels."""
    frame, rng = predictions(size).to_pandas(), np.random.default_rng(1)
    frame["time"] = time.time() - 60 - np.linspace(span, 0, size)
    frame["shop"], frame["label"] = rng.integers(shops, size=size), rng.random(size) < frame.score
    return frame


def features(size: int) -> pd.DataFrame:
    rng = np.random.default_rng(2)
    numbers = {f"number {n}": rng.random(size) for n in range(15)}
    return pd.DataFrame(numbers | {f"text {n}": rng.choice(CLASSES, size) for n in range(5)})


def in_bulk(table: Any, settings: dict[str, Any], evaluator: Any = None, **call: Any) -> None:
    ids, times = table["id"], table["time"]
    call = {"score": table["score"], "segment": {"shop": table["shop"]}} | call
    with se.Monitor(evaluator or se.BinaryEvaluator(), **USUAL | settings) as monitor:
        monitor.log_predictions(ids, time=times, **call)
        monitor.log_labels(ids, table["label"], time=times)


def durably(work: Any, *arguments: Any, **settings: Any) -> None:
    with tempfile.TemporaryDirectory() as state:
        work(*arguments, settings | {"state": state})


def bulk_cells() -> Iterator[Cell]:
    frame, cell = events(ROWS), partial(timed, per=ROWS, rounds=2)
    arrays = {name: column.to_numpy() for name, column in frame.items()}
    logs = frame.drop(columns="label"), frame[["id", "time", "label"]]
    join = Rival(
        "the batch join", lambda: se.replay_log(logs[0], labels_from=logs[1], id="id", **USUAL)
    )
    plain = Rival("arrays", partial(in_bulk, arrays, {}))
    yield cell(
        "`Monitor.log_predictions` and `log_labels` of arrays", plain.work, join, 2, rounds=5
    )
    zoned = pd.to_datetime(frame.time, unit="s", utc=True).dt.tz_convert("Europe/Berlin")
    tables = {
        "lists": frame.to_dict("list"),
        "pandas, with zoned times and text": frame.assign(time=zoned, shop=frame.shop.astype(str)),
        "polars": pl.from_pandas(frame),
        "Arrow": pl.from_pandas(frame).to_arrow(),
        "integer ids": arrays | {"id": np.arange(ROWS)},
        "100 segments": arrays | {"shop": np.arange(ROWS) % 100},
    }
    for name, table in tables.items():
        yield cell(f"`log_predictions`: {name}", partial(in_bulk, table, {}), plain)
    for name, settings in SETTINGS.items():
        yield cell(f"`log_predictions`: {name}", partial(in_bulk, arrays, settings), plain)
    yield cell("`log_predictions`: a durable state", partial(durably, in_bulk, arrays), plain)
    watching = partial(in_bulk, arrays, {"features": "*"}, features=features(ROWS))
    yield cell("`log_predictions`: 20 features", watching, plain)
    rng = np.random.default_rng(3)
    classes = {"score": rng.dirichlet([1] * 5, ROWS), "label": rng.choice(CLASSES, ROWS)}
    evaluator = se.MulticlassEvaluator(classes=CLASSES)
    work = partial(in_bulk, arrays | classes, {}, evaluator)
    yield cell("`log_predictions`: 5 classes", work, plain)


def calls() -> dict[str, list[tuple[Any, Any, dict[str, Any]]]]:
    """The id, the score and the keywords of each call, in several forms."""
    frame = events(CALLS)
    ids, scores = frame.id.tolist(), frame.score.tolist()
    plain = [{"segment": {"shop": shop}} for shop in frame.shop.tolist()]

    def given(name: str, values: Any) -> Any:
        keywords = [each | {name: value} for each, value in zip(plain, values, strict=True)]
        return list(zip(ids, scores, keywords, strict=True))

    return {
        "plain": list(zip(ids, scores, plain, strict=True)),
        "numpy's scalars": list(zip(np.arange(CALLS), np.float32(scores), plain, strict=True)),
        "a datetime": given("time", [datetime.fromtimestamp(t, UTC) for t in frame.time]),
        "a challenger": given("challenger", scores[::-1]),
        "20 features": given("features", features(CALLS).to_dict("records")),
    }


def log_each(logger: Any, rows: Any) -> None:
    with logger:
        for id_, score, keywords in rows:
            logger.log_prediction(id_, score, **keywords)


def single_cells() -> Iterator[Cell]:
    forms, cell = calls(), partial(timed, per=CALLS, rounds=2)

    def monitored(form: str, settings: dict[str, Any]) -> None:
        log_each(se.Monitor(se.BinaryEvaluator(), **USUAL | settings), forms[form])

    plain = Rival("plain", partial(monitored, "plain", {}))
    for form in list(forms)[1:]:
        settings = {"features": "*"} if "features" in form else {}
        yield cell(f"`Monitor.log_prediction`: {form}", partial(monitored, form, settings), plain)
    for name, settings in SETTINGS.items():
        yield cell(
            f"`Monitor.log_prediction`: {name}", partial(monitored, "plain", settings), plain
        )
    frame = events(CALLS)
    with served("--by=shop", "--wait=30d") as server:

        def sent(form: str) -> None:
            log_each(se.Client(server.url), forms[form])

        def sent_in_bulk() -> None:
            with se.Client(server.url) as client:
                client.log_predictions(frame.id, frame.score, segment=frame[["shop"]])

        plain = Rival("plain", partial(sent, "plain"))
        for form in list(forms)[1:]:
            yield cell(f"`Client.log_prediction`: {form}", partial(sent, form), plain)
        yield cell("`Client.log_predictions`", sent_in_bulk, plain)


class Server:
    """One connection to `streameval serve`."""

    def __init__(self, url: str, pid: int, state: Path) -> None:
        self.url, self.state, self._pid, self._posts = url, state, pid, 0
        self.connection = HTTPConnection("127.0.0.1", urlsplit(url).port)

    def get(self, path: str) -> None:
        self.connection.request("GET", path)
        self.connection.getresponse().read()

    def post(self, feed: str, rows: object) -> None:
        self._posts += 1
        headers = {"Content-Type": "application/json", "Idempotency-Key": str(self._posts)}
        self.connection.request("POST", f"/api/{feed}", json.dumps(rows).encode(), headers)
        assert self.connection.getresponse().read().endswith(b'"rejected":[]}')

    def cost_of(self, rows: list[dict[str, Any]]) -> float:
        """The CPU time of a request, where each row is a prediction and then a label."""
        start = cpu_seconds(self._pid)
        for row in rows:
            self.post("predictions", {name: row[name] for name in row if name != "label"})
            self.post("labels", {name: row[name] for name in ("id", "label")})
        return (cpu_seconds(self._pid) - start) / (2 * len(rows))


@contextmanager
def served(*flags: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as state:
        command = [sys.executable, "-m", "streameval", "serve", "--port=0", "--state", state]
        with Popen([*command, *flags], stdout=DEVNULL, stderr=PIPE, text=True) as process:
            try:
                server = Server(process.stderr.readline().split()[-1], process.pid, Path(state))
                with closing(server.connection):
                    yield server
            finally:
                process.kill()


def request_cells() -> Iterator[Cell]:
    frame = events(2 * REQUESTS)
    rows = frame.drop(columns="time").to_dict("records")
    flags = "--by=shop", "--wait=30d", "--window=1h", "--window=7d", "--alert=recall < 0.3"
    with served(*flags) as server:
        server.cost_of(rows[:100])
        plain = server.cost_of(rows[100:REQUESTS])
        dated = [row | {"time": datetime.now(UTC).isoformat()} for row in rows[-REQUESTS // 3 :]]
        with_times = server.cost_of(dated)
    yield Cell("`serve`: one caller, one event a request", plain, "the target", 0.5e-3, 1)
    yield Cell("`serve`: likewise, with times", with_times, "without", plain)
    chances = np.random.default_rng(4).dirichlet([1] * 5, REQUESTS // 3).tolist()
    named = [
        rows[n] | {"label": CLASSES[n % 5], "score": dict(zip(CLASSES, scores, strict=True))}
        for n, scores in enumerate(chances)
    ]
    with served(*flags[:-1], "--task=multiclass") as server:
        server.cost_of(named[:100])
        yield Cell("`serve`: likewise, multiclass", server.cost_of(named[100:]), "binary", plain)


def bytes_for_a_row(shops: int) -> float:
    """How much SQLite's log grows for a row that is acknowledged, and then counted alone."""
    rows = events(20 * shops + 30, shops).drop(columns="time").to_dict("records")
    with served("--by=shop", "--wait=30d", "--alert=recall < 0.3 by shop") as server:
        log = server.state / "monitor.sqlite-wal"
        server.post("predictions", rows[:-30])
        server.get("/metrics")
        before = log.stat().st_size
        for row in rows[-30:]:
            server.post("predictions", row)
            server.get(f"/api/ids/{row['id']}")
        return (log.stat().st_size - before) / 30


def watch_cells(folder: Path) -> Iterator[Cell]:
    cell = partial(timed, per=ROWS, rounds=2)
    for name, frame in {"day": events(ROWS), "year": events(ROWS, span=300 * DAY)}.items():
        log = pl.from_pandas(frame)
        log.write_csv(folder / f"{name}.csv")
        log.drop("label").write_csv(folder / f"{name}-scores.csv")
        log.select("id", "time", "label").write_csv(folder / f"{name}-labels.csv")

    def logs(name: str) -> dict[str, Any]:
        return {
            "source": folder / f"{name}-scores.csv",
            "labels_from": folder / f"{name}-labels.csv",
        }

    def watched(options: dict[str, Any]) -> None:
        shutil.rmtree(state := folder / "state", ignore_errors=True)
        given = {name: str(path) for name, path in options.items() if isinstance(path, Path)}
        spec = watch_spec(once=True, id="id", state=state, **USUAL, **options | given)
        watch(spec, warn=lambda message: None)

    def replayed(name: str, **options: Any) -> Any:
        source, labels = logs(name).values()
        return se.replay_log(source, labels_from=labels, id="id", **USUAL, **options).report()

    plain = Rival("two logs", partial(watched, logs("day")))
    yield cell("`watch`: two logs", plain.work, Rival("`replay`", partial(replayed, "day")))
    yield cell("`watch`: one log with ids", partial(watched, {"source": folder / "day.csv"}), plain)
    for name, options in FLAGS.items():
        yield cell(f"`watch`: {name}", partial(watched, logs("day") | options), plain)
    by_day = Rival("`replay --every 1d`", partial(replayed, "year", every="1d"))
    yield cell("`watch`: a backfill of 300 days", partial(watched, logs("year")), by_day, rounds=1)


def large_state(state: Path) -> None:
    """Make one of 1,000 segments by 100 days, with a labelled prediction in each."""
    frame = events(100 * 1000, span=100 * DAY).assign(shop=np.arange(100 * 1000) % 1000)
    frame.to_csv(log := state.with_suffix(".csv"), index=False)
    spec = watch_spec(source=str(log), once=True, id="id", state=state, **USUAL, **LARGE)
    watch(spec, warn=lambda message: None)


def start_cell(state: Path) -> Cell:
    opening = partial(se.Monitor, se.BinaryEvaluator(), state=state, alerts="recall < 0.3 by shop")
    best = race({"start": lambda: opening().close()}, 2, time.process_time)["start"]
    return Cell("A start with 1,000 segments by 100 days", best, "the target", 3.0, 1)


def cells() -> Iterator[Cell]:
    yield from bulk_cells()
    yield from single_cells()
    yield from request_cells()
    yield Cell(
        "Bytes written for one posted row, with alerts by 1,000 segments",
        bytes_for_a_row(1000),
        "by 10",
        bytes_for_a_row(10),
        2,
        spell=lambda size: f"{size / 1000:.0f} kB",
    )
    with tempfile.TemporaryDirectory() as name:
        yield from watch_cells(folder := Path(name))
        large_state(folder / "large")
        yield start_cell(folder / "large")
        yield from large_report.cells_of(
            "1,000 segments by 100 days", folder / "large", {"shop": 0}
        )
