"""`update`, one sample at a time: each evaluator, by window and by the type of its input."""

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from river import metrics as river_metrics

import streameval as se
from scripts.benchmark.matrix.cells import Cell
from scripts.benchmark.matrix.routes import (
    ROWS,
    SCORES,
    Route,
    as_matrix,
    binary_route,
    cell,
    class_route,
    decided_route,
    label_route,
    seconds,
)

BY_TIME = {"`Sliding`": se.Sliding("1h", step="1m"), "`Decay`": se.Decay("1h")}
WINDOWS = {"`Last`": se.Last(1000), **BY_TIME}


def binary_cells() -> Iterator[Cell]:
    plain = binary_route()
    truths, scores = np.array(plain.columns["y"]), np.array(plain.columns["s"])
    numpy, words = plain.given(y=truths, s=scores), np.where(truths, "spam", "ham")
    text = plain.of(se.BinaryEvaluator, positive="spam")
    yield cell("`update` with numpy's booleans", numpy, "Python's", plain, 1.5)
    inputs = {
        "numpy's integers": numpy.given(y=truths.astype(int)),
        "float labels": numpy.given(y=truths.astype(float)),
        "float32 scores": numpy.given(s=np.float32(scores)),
        "text labels": text.given(y=words.tolist()),
        "numpy's text": text.given(y=words),
        "0-d arrays": plain.given(y=map(np.array, truths), s=map(np.array, scores)),
        "arrays of one score": plain.given(s=scores[:, None]),
        "a decision too": numpy.passing("y_pred=p", p=scores > 0.5),
        "a decision alone": numpy.given(s=scores > 0.5).running("ev.update(y, y_pred=s)"),
    }
    for name, route in inputs.items():
        yield cell(f"`update` with {name}", route, "Python's booleans", plain)


def time_cells() -> Iterator[Cell]:
    times, zone = seconds(SCORES), ZoneInfo("Europe/Berlin")
    stamps = (times * 1e6).round().astype("M8[us]")
    kinds = {
        "datetime": [datetime.fromtimestamp(time, UTC) for time in times],
        "naive datetime": stamps.tolist(),
        "zoned datetime": [datetime.fromtimestamp(time, zone) for time in times],
        "Timestamp": list(pd.DatetimeIndex(stamps)),
        "datetime64": stamps,
        "int": times.astype(int).tolist(),
    }
    lags = np.random.default_rng(0).exponential(size=SCORES)
    targets = {("`Sliding`", "datetime"): 2, ("`Sliding`", "a little"): 3}
    for name, window in BY_TIME.items():
        plain = binary_route().within(window)
        for kind, column in kinds.items():
            work, target = f"`update(time={kind})` in {name}", targets.get((name, kind))
            yield cell(work, plain.given(t=column), "epoch seconds", plain, target)
        for how, lag in (("a little", 20), ("far", 600)):
            work, target = f"Times {how} out of order in {name}", targets.get((name, how))
            route = plain.given(t=(times - lag * lags).tolist())
            yield cell(work, route, "in order", plain, target)


def class_cells(count: int, target: float | None = None) -> Iterator[Cell]:
    plain, task = class_route(count), f"{count} classes"
    matrix = as_matrix(plain.columns["s"])
    yield cell(f"{task}: a numpy row", plain.given(s=matrix), "a dict", plain, target)
    yield cell(f"{task}: a list", plain.given(s=matrix.tolist()), "a dict", plain, target)
    by_score = [sorted(row.items(), key=lambda item: -item[1]) for row in plain.columns["s"]]
    numbers = np.array([int(name.split()[1]) for name in plain.columns["y"]])
    numbered = plain.of(se.MulticlassEvaluator, classes=range(count))
    inputs = {
        "float32 and numpy's integers": numbered.given(y=numbers, s=np.float32(matrix)),
        "a dict by falling score": plain.given(s=map(dict, by_score)),
        "the top two": plain.given(s=(dict(row[:2]) for row in by_score)),
        "undeclared": plain.of(se.MulticlassEvaluator),
        "softmax": plain.given(s=np.log(matrix)).of(plain.new, softmax=True),
    }
    for name, route in inputs.items():
        yield cell(f"{task}: {name}", route, "a dict", plain)


def label_cells(count: int, target: float | None = None) -> Iterator[Cell]:
    scored, task = label_route(count), f"{count} labels"
    truths, scores = scored.columns["y"], scored.columns["s"]
    flagged = scored.given(s=({name: score > 0.5 for name, score in s.items()} for s in scores))
    river = flagged.of(lambda: river_metrics.multioutput.MicroAverage(river_metrics.F1()))
    decided = flagged.running("ev.update(y, y_pred=s)")
    yield cell(f"{task}: decisions", decided, "river's micro F1", river, target)
    yield cell(f"{task}: scores", scored, "river's micro F1", river, target)
    sets = [{name for name in row if row[name]} for row in truths]
    inputs = {
        "a set": scored.given(y=sets),
        "a list of names": scored.given(y=map(list, sets)),
        "numpy rows": scored.given(y=as_matrix(truths).astype(int), s=as_matrix(scores)),
    }
    for name, route in inputs.items():
        yield cell(f"{task}: {name}", route, "dicts", scored)


def segment_cell(name: str, plain: Route, count: int, target: float | None = None) -> Cell:
    """The dict counts each sample once, and `Segmented` counts it in the whole as well."""
    names = [f"site {number}" for number in range(count)]
    codes = np.random.default_rng(0).integers(count, size=plain.size)
    route = plain.given(c=(names[code] for code in codes))
    ours = route.passing("segment={'site': c}").of(lambda: se.Segmented(plain.new(), "site"))
    each = route.of(lambda: {name: plain.new() for name in names})
    each = each.running(route.code.replace("ev.", "ev[c]."))
    return cell(f"`Segmented.update`, {name}", ours, "a dict of evaluators", each, target)


def label_free(route: Route) -> Route:
    reference = route.new()
    reference.update_many(*route.columns.values())
    return route.of(se.LabelFreeEvaluator, reference=reference).running("ev.update(s)")


def task_cells() -> Iterator[Cell]:
    """Each evaluator in each window, with weights and by segment."""
    binary, classes = binary_route(), class_route(10)
    segmentable = {"binary": binary, "10 classes": classes, "10 labels": label_route(10)}
    unlabelled = {"binary": label_free(binary), "10 classes": label_free(classes)}
    tasks = {
        **segmentable,
        "10 classes without scores": decided_route(10),
        "`Comparison`": binary.passing("r", r=binary.columns["s"][::-1]).of(se.Comparison),
        **{f"{task} without labels": route for task, route in unlabelled.items()},
    }
    for task, plain in tasks.items():
        for name, window in WINDOWS.items():
            target = 3 if plain is classes else None
            yield cell(f"{task} in {name}", plain.within(window), "no window", plain, target)
        weights = np.random.default_rng(0).integers(1, 9, plain.size)
        yield cell(f"{task} with weights", plain.passing("weight=w", w=weights), "none", plain)
    for task, route in unlabelled.items():
        yield cell(f"{task} without labels", route, "with labels", tasks[task])
    for task, plain in segmentable.items():
        yield segment_cell(task, plain, 20)
        for name, window in WINDOWS.items():
            yield segment_cell(f"{task} in {name}", plain.within(window), 5)
    # In a short stream only the whole outgrows `max_bins`, which makes its samples dearer.
    long = binary_route(15 * SCORES)
    yield segment_cell("a long stream", long, 20, 2)
    yield segment_cell("1,000 segments", long, 1000)


def river_cells() -> Iterator[Cell]:
    binary, classes = binary_route(ROWS), class_route(10)
    truths, scores = np.array(binary.columns["y"]), np.array(binary.columns["s"])
    by_class = binary.given(s=({False: 1 - score, True: score} for score in scores.tolist()))
    inputs = {
        ("F1", "booleans"): binary.given(s=(scores > 0.5).tolist()),
        ("F1", "numpy's booleans"): binary.given(y=truths, s=scores > 0.5),
        ("ROCAUC", "dicts"): by_class,
        ("ROCAUC", "float32"): binary.given(y=truths, s=np.float32(scores)),
        ("LogLoss", "dicts"): by_class,
        ("MacroF1", "text"): decided_route(10).running("ev.update(y, s)"),
        ("CrossEntropy", "dicts"): classes,
    }
    for (name, kind), route in inputs.items():
        ours, theirs = (route.of(getattr(metrics, name)) for metrics in (se.river, river_metrics))
        yield cell(f"`{name}.update` with {kind}", ours, "river's", theirs)
    for task, plain in (("binary", binary), ("10 classes", classes)):
        route = plain.of(lambda new: se.river.Evaluation(new()), new=plain.new)
        yield cell(f"`Evaluation.update`, {task}", route, "its evaluator", plain)


def cells() -> Iterator[Cell]:
    yield from binary_cells()
    yield from time_cells()
    yield from class_cells(3)
    yield from class_cells(10, target=1)
    yield from class_cells(50)
    yield from label_cells(3)
    yield from label_cells(10, target=1)
    yield from task_cells()
    yield from river_cells()
