"""`update`, one sample at a time: each evaluator, by window and by the type of its input."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from river import metrics as river_metrics

import streameval as se
from scripts.benchmark.harness import Work
from scripts.benchmark.matrix.cells import Cell, Rival, timed

START = 1_700_000_000
EVENTS_A_SECOND = 10
SIZE, ROWS = 40_000, 6_000  # samples of one score, and of a row of scores
SEGMENTS = 20
SLIDING = se.Sliding("1h", step="1m")
WINDOWS = {"`Last`": se.Last(1000), "`Sliding`": SLIDING, "`Decay`": se.Decay("1h")}


class Route(NamedTuple):
    """A new evaluator, and the call that is made of it for each row of the columns."""

    new: Callable[[], Any]
    call: str
    columns: dict[str, Sequence[Any]]

    def but(self, keyword: str = "", **columns: Sequence[Any]) -> "Route":
        """Replace or add columns, and perhaps give the call a further keyword argument."""
        call = f"{self.call[:-1]}, {keyword})" if keyword else self.call
        return Route(self.new, call, self.columns | columns)

    def within(self, window: Any) -> "Route":
        route = self._replace(new=partial(self.new, window=window))
        if isinstance(window, se.Last):
            return route
        return route.but("time=t", t=seconds(self.size).tolist())

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))

    def work(self) -> Work:
        """The loop is compiled from text, so that no wrapper's call is timed with it."""
        names = ", ".join(self.columns)
        scope: dict[str, Any] = {}
        exec(f"def feed(ev, rows):\n    for {names}, in rows:\n        {self.call}", scope)
        rows = list(zip(*self.columns.values(), strict=True))
        return lambda: scope["feed"](self.new(), rows)


def cell(name: str, route: Route, beside: str, rival: Route, target: float | None = None) -> Cell:
    other = Rival(beside, rival.work(), is_peer=beside.startswith("river"))
    return timed(name, route.work(), other, target, per=route.size)


def seconds(size: int) -> Any:
    return START + np.arange(size) / EVENTS_A_SECOND


def binary_route(size: int = SIZE) -> Route:
    rng = np.random.default_rng(0)
    scores = rng.random(size)
    columns = {"y": (rng.random(size) < scores).tolist(), "s": scores.tolist()}
    return Route(se.BinaryEvaluator, "ev.update(y, s)", columns)


def class_route(count: int) -> Route:
    rng, names = np.random.default_rng(0), [f"class {number}" for number in range(count)]
    truths = rng.integers(count, size=ROWS)
    odds = np.exp(rng.normal(size=(ROWS, count)) + 3 * np.eye(count)[truths])
    rows = (odds / odds.sum(1, keepdims=True)).tolist()
    columns = {
        "y": [names[truth] for truth in truths],
        "s": [dict(zip(names, row, strict=True)) for row in rows],
    }
    return Route(partial(se.MulticlassEvaluator, names), "ev.update(y, s)", columns)


def label_route(count: int) -> Route:
    rng, names = np.random.default_rng(0), [f"label {number}" for number in range(count)]
    scores = rng.random((ROWS, count)) ** 3
    truths = rng.random(scores.shape) < scores
    columns = {
        key: [dict(zip(names, row, strict=True)) for row in matrix.tolist()]
        for key, matrix in (("y", truths), ("s", scores))
    }
    return Route(partial(se.MultilabelEvaluator, names), "ev.update(y, s)", columns)


def matrix_of(dicts: Sequence[dict[str, Any]]) -> Any:
    return np.array([list(row.values()) for row in dicts])


def binary_cells() -> Iterator[Cell]:
    plain = binary_route()
    truths, scores = np.array(plain.columns["y"]), np.array(plain.columns["s"])
    flags = (scores > 0.5).tolist()
    words = np.where(truths, "spam", "ham")
    text = plain._replace(new=partial(se.BinaryEvaluator, positive="spam"))
    numpy = plain.but(y=list(truths), s=list(scores))
    yield cell("`update` with numpy's booleans", numpy, "Python's", plain, 1.5)
    inputs = {
        "numpy's integers": numpy.but(y=list(truths.astype(int))),
        "float labels": numpy.but(y=list(truths.astype(float))),
        "float32 scores": numpy.but(s=list(scores.astype(np.float32))),
        "text labels": text.but(y=words.tolist()),
        "numpy's text": text.but(y=list(words)),
        "0-d arrays": plain.but(y=list(map(np.array, truths)), s=list(map(np.array, scores))),
        "arrays of one score": plain.but(s=list(scores[:, None])),
        "a decision too": numpy.but("y_pred=p", p=list(np.array(flags))),
        "a decision alone": plain.but(s=flags)._replace(call="ev.update(y, y_pred=s)"),
    }
    for name, route in inputs.items():
        yield cell(f"`update` with {name}", route, "Python's booleans", plain)


def time_cells() -> Iterator[Cell]:
    times = seconds(SIZE)
    stamps = (times * 1e6).round().astype("M8[us]")
    zone = ZoneInfo("Europe/Berlin")
    kinds = {
        "datetime": [datetime.fromtimestamp(time, UTC) for time in times],
        "naive datetime": stamps.tolist(),
        "zoned datetime": [datetime.fromtimestamp(time, zone) for time in times],
        "Timestamp": list(pd.DatetimeIndex(stamps)),
        "datetime64": list(stamps),
        "int": times.astype(int).tolist(),
    }
    lags = np.random.default_rng(0).exponential(size=SIZE)
    for name, window in WINDOWS.items():
        if isinstance(window, se.Last):
            continue
        plain, is_named = binary_route().within(window), window is SLIDING
        for kind, column in kinds.items():
            target = 2 if is_named and kind == "datetime" else None
            work = f"`update(time={kind})` in {name}"
            yield cell(work, plain.but(t=column), "epoch seconds", plain, target)
        for how, lag in (("a little", 20), ("far", 600)):
            route = plain.but(t=(times - lag * lags).tolist())
            target = 3 if is_named and how == "a little" else None
            yield cell(f"Times {how} out of order in {name}", route, "in order", plain, target)


def class_cells(count: int) -> Iterator[Cell]:
    plain, task = class_route(count), f"{count} classes"
    matrix, target = matrix_of(plain.columns["s"]), 1 if count == 10 else None
    yield cell(f"{task}: a numpy row", plain.but(s=list(matrix)), "a dict", plain, target)
    yield cell(f"{task}: a list", plain.but(s=matrix.tolist()), "a dict", plain, target)
    by_score = [sorted(row.items(), key=lambda item: -item[1]) for row in plain.columns["s"]]
    numbered = plain._replace(new=partial(se.MulticlassEvaluator, range(count)))
    numbers = np.array([int(name.split()[1]) for name in plain.columns["y"]])
    inputs = {
        "float32 and numpy's integers": numbered.but(y=list(numbers), s=list(np.float32(matrix))),
        "a dict by falling score": plain.but(s=list(map(dict, by_score))),
        "the top two": plain.but(s=[dict(row[:2]) for row in by_score]),
        "undeclared": plain._replace(new=se.MulticlassEvaluator),
        "logits": plain.but(s=list(np.log(matrix))),
        "softmax": plain.but(s=list(np.log(matrix)))._replace(new=partial(plain.new, softmax=True)),
    }
    for name, route in inputs.items():
        yield cell(f"{task}: {name}", route, "a dict", plain)


def label_cells(count: int) -> Iterator[Cell]:
    scored, task = label_route(count), f"{count} labels"
    truths, scores = scored.columns["y"], scored.columns["s"]
    flags = [{name: score > 0.5 for name, score in row.items()} for row in scores]
    decided = scored.but(s=flags)._replace(call="ev.update(y, y_pred=s)")
    river = scored.but(s=flags)._replace(
        new=lambda: river_metrics.multioutput.MicroAverage(river_metrics.F1())
    )
    target = 1 if count == 10 else None
    yield cell(f"{task}: decisions", decided, "river's micro F1", river, target)
    yield cell(f"{task}: scores", scored, "river's micro F1", river, target)
    sets = [{name for name in row if row[name]} for row in truths]
    inputs = {
        "a set": scored.but(y=sets),
        "a list of names": scored.but(y=list(map(list, sets))),
        "numpy rows": scored.but(y=list(matrix_of(truths).astype(int)), s=list(matrix_of(scores))),
    }
    for name, route in inputs.items():
        yield cell(f"{task}: {name}", route, "dicts", scored)


def segment_cells(task: str, plain: Route) -> Iterator[Cell]:
    codes = np.random.default_rng(0).integers(SEGMENTS, size=plain.size)
    names = [f"country {code}" for code in range(SEGMENTS)]
    for place, window in {"": None, **WINDOWS}.items():
        route = plain.but(c=[names[code] for code in codes])
        route = route if window is None else route.within(window)
        each = Route(
            lambda new=route.new: {name: new() for name in [*names, "all"]},
            f"{route.call.replace('ev', 'ev[c]')}; {route.call.replace('ev', 'ev[ALL]')}".replace(
                "ALL", "'all'"
            ),
            route.columns,
        )
        segmented = route.but("segment={'country': c}")._replace(
            new=lambda new=route.new: se.Segmented(new(), "country")
        )
        work = f"`Segmented.update`, {task}{place and ' in '}{place}"
        yield cell(work, segmented, "a dict of evaluators and one of all", each)
        if window is None:
            alone = each._replace(call=route.call.replace("ev", "ev[c]"))
            yield cell(
                work, segmented, "a dict of evaluators", alone, 2 if task == "binary" else None
            )


def label_free(route: Route) -> Route:
    reference = route.new()
    reference.update_many(*route.columns.values())
    return route._replace(new=partial(se.LabelFreeEvaluator, reference), call="ev.update(s)")


def task_cells() -> Iterator[Cell]:
    """Each evaluator in each window, with weights, with reverts and by segment."""
    binary, classes = binary_route(), class_route(10)
    predicted = [max(row, key=row.get) for row in classes.columns["s"]]
    tasks = {
        "binary": binary,
        "10 classes": classes,
        "10 classes without scores": Route(
            se.MulticlassEvaluator,
            "ev.update(y, y_pred=s)",
            {"y": [*classes.columns["y"]] * 5, "s": predicted * 5},
        ),
        "10 labels": label_route(10),
        "`Comparison`": Route(
            se.Comparison, "ev.update(y, s, r)", binary.columns | {"r": binary.columns["s"][::-1]}
        ),
        "label-free binary": label_free(binary),
        "label-free classes": label_free(classes),
    }
    for task, plain in tasks.items():
        for name, window in WINDOWS.items():
            target = 3 if plain is classes else None
            yield cell(f"{task} in {name}", plain.within(window), "no window", plain, target)
        weights = np.random.default_rng(0).integers(1, 9, plain.size)
        yield cell(f"{task} with weights", plain.but("weight=w", w=list(weights)), "none", plain)
    for task in ("binary", "10 classes", "10 labels"):
        yield from segment_cells(task, tasks[task])
    yield cell("label-free binary", tasks["label-free binary"], "with labels", binary)
    yield cell("label-free classes", tasks["label-free classes"], "with labels", classes)


def river_cells() -> Iterator[Cell]:
    binary, classes = binary_route(ROWS), class_route(10)
    truths, scores = np.array(binary.columns["y"]), np.array(binary.columns["s"])
    by_class = [{False: 1 - score, True: score} for score in binary.columns["s"]]
    inputs = {
        ("F1", "booleans"): binary.but(s=(scores > 0.5).tolist()),
        ("F1", "numpy's booleans"): binary.but(y=list(truths), s=list(scores > 0.5)),
        ("ROCAUC", "dicts"): binary.but(s=by_class),
        ("ROCAUC", "float32"): binary.but(y=list(truths), s=list(np.float32(scores))),
        ("LogLoss", "dicts"): binary.but(s=by_class),
        ("MacroF1", "text"): classes.but(s=[max(row, key=row.get) for row in classes.columns["s"]]),
        ("CrossEntropy", "dicts"): classes,
    }
    for (name, kind), route in inputs.items():
        ours, theirs = (route._replace(new=getattr(of, name)) for of in (se.river, river_metrics))
        yield cell(f"`{name}.update` with {kind}", ours, "river's", theirs)
    for task, plain in (("binary", binary), ("10 classes", classes)):
        route = plain._replace(new=lambda new=plain.new: se.river.Evaluation(new()))
        yield cell(f"`Evaluation.update`, {task}", route, "its evaluator", plain)


def cells() -> Iterator[Cell]:
    yield from binary_cells()
    yield from time_cells()
    for count in (3, 10, 50):
        yield from class_cells(count)
    for count in (3, 10):
        yield from label_cells(count)
    yield from task_cells()
    yield from river_cells()
