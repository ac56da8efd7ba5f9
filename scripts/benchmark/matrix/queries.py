"""Each query after one update, by evaluator and window."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, product
from operator import methodcaller
from typing import Any

import numpy as np
import river.metrics
import scors
from sklearn import calibration, metrics

import streameval as se
from scripts.benchmark.harness import Work
from scripts.benchmark.matrix.batches import (
    CLASS_SCORES,
    CODES,
    INDICATORS,
    ONE_HOT,
    ROUNDS,
    ROWS,
    SCORES,
    TASKS,
    TIMES,
    TRUTHS,
    WINDOWS,
    Columns,
    Make,
    in_rounds,
    keywords,
    numbered,
)
from scripts.benchmark.matrix.cells import Cell, Rival, timed

ask = methodcaller
PRECISION = ask("average_precision")


def asking(task: str, query: Make, calls: int, window: Any = None) -> Work:
    """Ask after each further sample, of an evaluator that has had enough to fill its sketches."""
    make, columns = TASKS[task]
    if isinstance(window, se.Sliding | se.Decay):
        columns = columns | {"time": TIMES}
    evaluator = make(window=window)
    evaluator.update_many(**keywords({key: each[:ROWS] for key, each in columns.items()}))
    later = (each[ROWS : ROWS + ROUNDS * calls].tolist() for each in columns.values())
    rows = [keywords(dict(zip(columns, row, strict=True))) for row in zip(*later, strict=True)]

    def loop(share: list[Columns]) -> None:
        for row in share:
            evaluator.update(**row)
            query(evaluator)

    return in_rounds(loop, rows)


def repeated(count: int, function: Work) -> Work:
    return lambda: [function() for _ in range(count)]


def spelled(query: methodcaller) -> str:
    name, *arguments = query.__reduce__()[1]
    return f"`{name}({', '.join(map(repr, arguments))})`"


def beside_batch_peers() -> Iterator[Cell]:
    """A peer gets only as many rows as a sketch has bins."""
    rows = slice(16_384)
    scored, of_classes = (TRUTHS[rows], SCORES[rows]), (CODES[rows], CLASS_SCORES[rows].argmax(1))
    decided = TRUTHS[rows], SCORES[rows] > 0.5
    peers = [
        ("binary", ask("f1", 0.3), partial(metrics.f1_score, *decided)),
        ("binary", ask("log_loss"), partial(metrics.log_loss, *scored)),
        ("binary", ask("roc_curve"), partial(metrics.roc_curve, *scored)),
        ("binary", ask("pr_curve"), partial(metrics.precision_recall_curve, *scored)),
        ("binary", ask("partial_auc", 0.1), partial(metrics.roc_auc_score, *scored, max_fpr=0.1)),
        ("binary", ask("calibration_curve"), partial(calibration.calibration_curve, *scored)),
        ("binary", ask("best_threshold"), partial(metrics.precision_recall_curve, *scored)),
        ("binary", ask("report"), partial(metrics.classification_report, *decided)),
        ("multiclass", ask("confusion"), partial(metrics.confusion_matrix, *of_classes)),
        ("multiclass", ask("report"), partial(metrics.classification_report, *of_classes)),
    ]
    for task, truths in (("multiclass, scored", ONE_HOT), ("multilabel", INDICATORS)):
        matrices = truths[rows], CLASS_SCORES[rows]
        peers += [
            (task, ask("roc_auc"), partial(metrics.roc_auc_score, *matrices)),
            (task, ask("average_precision"), partial(metrics.average_precision_score, *matrices)),
        ]
    flags = TRUTHS[rows].astype(np.uint8)
    precision = partial(scors.average_precision, flags, SCORES[rows])
    for library, cases in (("scikit-learn", peers), ("scors", [("binary", PRECISION, precision)])):
        for task, query, peer in cases:
            rival = Rival(f"{library} on {rows.stop:,} rows", repeated(4, peer), is_peer=True)
            yield timed(f"{spelled(query)}: {task}", asking(task, query, 4), rival, None, 4, ROUNDS)


def updating_and_getting(update: Make, get: Work, truths: Any, outputs: Any) -> Work:
    def loop(rows: list[tuple[Any, Any]]) -> None:
        for truth, output in rows:
            update(truth, output)
            get()

    return in_rounds(loop, list(zip(truths.tolist(), outputs.tolist(), strict=True)))


def beside_river() -> Iterator[Cell]:
    count = 1_000
    rows = slice(ROUNDS * count)
    truths, scores = TRUTHS[rows] == 1, SCORES[rows]
    for name, metric, outputs in (
        ("f1", river.metrics.F1(), scores > 0.5),
        ("recall", river.metrics.Recall(), scores > 0.5),
        ("accuracy", river.metrics.Accuracy(), scores > 0.5),
        ("log_loss", river.metrics.LogLoss(), scores),
        ("roc_auc", river.metrics.ROCAUC(), scores),
    ):
        evaluator = se.BinaryEvaluator()
        work = updating_and_getting(evaluator.update, getattr(evaluator, name), truths, scores)
        peer = updating_and_getting(metric.update, metric.get, truths, outputs)
        yield timed(f"`{name}()`: binary", work, Rival("river", peer, True), None, count, ROUNDS)
    of_classes = CODES[rows], CLASS_SCORES[rows].argmax(1)
    for name, metric in (("f1", river.metrics.MacroF1()), ("accuracy", river.metrics.Accuracy())):
        many = numbered()
        work = updating_and_getting(
            lambda truth, said, update=many.update: update(truth, y_pred=said),
            getattr(many, name),
            *of_classes,
        )
        rival = Rival("river", updating_and_getting(metric.update, metric.get, *of_classes), True)
        yield timed(f"`{name}()`: multiclass", work, rival, None, count, ROUNDS)


def beside_other_queries() -> Iterator[Cell]:
    for task, query, sibling, target in (
        ("binary", PRECISION, ask("ks"), 0.1),  # which reads a table of every bin
        ("binary", ask("interval", "roc_auc"), ask("ks"), None),
        ("binary", ask("interval", "average_precision"), ask("ks"), None),
        ("binary", ask("bounds", "roc_auc"), ask("ks"), None),
        ("binary", ask("ece"), ask("ks"), None),
        ("binary", ask("recall_at_fpr", 0.01), ask("roc_curve"), None),
        ("binary", ask("interval", "recall"), ask("metric", "recall"), None),
        ("multiclass", ask("f1", "weighted"), ask("f1"), None),
        ("multilabel", ask("f1", "samples"), ask("report"), None),
        ("`Comparison`", ask("diff", "roc_auc"), ask("report"), None),
    ):
        rival = Rival(spelled(sibling), asking(task, sibling, 20))
        yield timed(f"{spelled(query)}: {task}", asking(task, query, 20), rival, target, 20, ROUNDS)
    one = asking("`Segmented`", lambda each: each.where(country=3).f1(), 100)
    rival = Rival(
        "`overall.metric('f1')`", asking("`Segmented`", lambda each: each.overall.metric("f1"), 100)
    )
    yield timed("`where(...).f1()`", one, rival, None, 100, ROUNDS)


def in_windows() -> Iterator[Cell]:
    queries = [("binary", ask("f1")), ("binary", ask("roc_auc")), ("binary", PRECISION)]
    queries += [("multiclass", ask("f1")), ("multilabel", ask("f1"))]
    for (task, query), (kind, window) in product(queries, WINDOWS.items()):
        if window is not None:
            work, name = asking(task, query, 200, window), f"{spelled(query)}: {task}, {kind}"
            yield timed(name, work, Rival("no window", asking(task, query, 200)), None, 200, ROUNDS)


def cells() -> Iterator[Cell]:
    return chain(beside_batch_peers(), beside_river(), beside_other_queries(), in_windows())
