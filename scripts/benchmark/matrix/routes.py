"""Loops of one call for each sample, and the streams that they are fed."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

import streameval as se
from scripts.benchmark.harness import Work
from scripts.benchmark.matrix.cells import Cell, Rival, timed

START, EVENTS_A_SECOND = 1_700_000_000, 10
SCORES, ROWS = 30_000, 6_000  # samples with one score, and with a row of them
WARM_UP, ROUNDS = 1_000, 5


@dataclass(frozen=True)
class Route:
    """How to make an evaluator `ev`, and the code to run for each row of the named columns."""

    new: Callable[..., Any]
    code: str
    columns: dict[str, Sequence[Any]]

    @property
    def size(self) -> int:
        return len(self.columns["y"])

    def given(self, **columns: Any) -> Self:
        return replace(self, columns=self.columns | {k: list(v) for k, v in columns.items()})

    def passing(self, argument: str, **columns: Any) -> Self:
        """Give each call in the code one more argument."""
        return replace(self.given(**columns), code=self.code.replace(")", f", {argument})"))

    def of(self, new: Callable[..., Any], /, **settings: object) -> Self:
        return replace(self, new=partial(new, **settings))

    def running(self, code: str) -> Self:
        return replace(self, code=code)

    def within(self, window: object) -> Self:
        route = self.of(self.new, window=window)
        if window is None or isinstance(window, se.Last):
            return route
        return route.passing("time=t", t=seconds(self.size).tolist())

    def work(self) -> Work:
        """The loop is compiled from text, so that no wrapper's call is timed with it."""
        scope: dict[str, Any] = {}
        names = ", ".join(self.columns)
        exec(f"def feed(ev, rows):\n for {names}, in rows:\n  {self.code}", scope)
        rows = list(zip(*self.columns.values(), strict=True))
        waiting, rest = [self.new() for _ in range(ROUNDS)], rows[WARM_UP:]
        for evaluator in waiting:
            scope["feed"](evaluator, rows[:WARM_UP])
        return lambda: scope["feed"](waiting.pop(), rest)


def cell(name: str, route: Route, beside: str, rival: Route, target: float | None = None) -> Cell:
    work, other = route.work(), Rival(beside, rival.work(), is_peer=beside.startswith("river"))
    gc.freeze()  # or collecting between the rounds would take most of the time
    try:
        return timed(name, work, other, target, route.size - WARM_UP, ROUNDS)
    finally:
        gc.unfreeze()


def seconds(size: int) -> Any:
    return START + np.arange(size) / EVENTS_A_SECOND


def as_dicts(names: Sequence[str], matrix: Any) -> list[dict[str, Any]]:
    return [dict(zip(names, row, strict=True)) for row in matrix.tolist()]


def as_matrix(dicts: Sequence[dict[str, Any]]) -> Any:
    return np.array([list(row.values()) for row in dicts])


def binary_route(size: int = SCORES) -> Route:
    rng = np.random.default_rng(0)
    scores = rng.random(size)
    columns = {"y": (rng.random(size) < scores).tolist(), "s": scores.tolist()}
    return Route(se.BinaryEvaluator, "ev.update(y, s)", columns)


def class_route(count: int, size: int = ROWS) -> Route:
    rng, names = np.random.default_rng(0), [f"class {number}" for number in range(count)]
    truths = rng.integers(count, size=size)
    odds = np.exp(rng.normal(size=(size, count)) + 2.5 * np.eye(count)[truths])
    scores = as_dicts(names, odds / odds.sum(1, keepdims=True))
    route = Route(partial(se.MulticlassEvaluator, names), "ev.update(y, s)", {})
    return route.given(y=[names[truth] for truth in truths], s=scores)


def decided_route(count: int) -> Route:
    scored = class_route(count, SCORES)
    predictions = [max(row, key=row.get) for row in scored.columns["s"]]
    return scored.given(s=predictions).of(se.MulticlassEvaluator).running("ev.update(y, y_pred=s)")


def label_route(count: int) -> Route:
    rng, names = np.random.default_rng(0), [f"label {number}" for number in range(count)]
    scores = rng.random((ROWS, count)) ** 3
    route = Route(partial(se.MultilabelEvaluator, names), "ev.update(y, s)", {})
    return route.given(
        y=as_dicts(names, rng.random(scores.shape) < scores), s=as_dicts(names, scores)
    )
