"""False alarms and delays of the alerts, beside two usual rules, by seeded simulation.

Each kind of rule gets independent outcomes whose true metric is known. All counts are in the
outcomes that bear on the rule: positives for recall, negatives for FPR, all but true negatives for
F1, and for AUC one positive with four negatives, whose scores are normal. The rules are:

- streameval's `Alerts` with the default budget. It starts afresh after each false alarm, since one
  that stayed on would hide the next.
- A rolling window: the last 1,000 outcomes are past the limit, checked after each. An alarm is a
  change from off to on.
- Three sigma: a period of 1,000 outcomes is more than three standard deviations from the mean of 20
  reference periods of the same stream before any drop.

False alarms are counted over 10 million outcomes for streameval and 1 million for the others. A
delay is the median of 101 streams, in which the metric drops from its healthy value. A rule that
happens to be on at the drop is credited with catching it at once.

An onset's error is its distance from the drop, in 300 streams for `recall < 0.8`. Beside it is that
of the maximum-likelihood estimate from the same outcomes, given both true values.

With weights, recall by weight is just at its floor of 0.8 for 2 million outcomes, which 20 monitors
share. Either weights and outcomes are independent, or the heaviest half of all weight is always
caught. The delay is in outcomes, after a drop from 0.85 to 0.5.
"""

import logging
import math
import statistics
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import streameval as se
from scripts.benchmark.harness import peer_wins, table, verdict
from streameval.evaluators.tasks import Task
from streameval.monitor.alerts.manager import Alerts
from streameval.monitor.spec import AlertOptions
from streameval.monitor.state import MonitorState
from streameval.pipeline.board import Board
from streameval.pipeline.counting import CountSpec
from streameval.pipeline.events import Changes, Events

MILLION = 1_000_000
PERIOD = 1000
REFERENCE_PERIODS = 20
RUNS = 101
BEFORE, AFTER = 2 * PERIOD, 5 * PERIOD
TARGET_DELAY = 600
BATCHES, LEAST_BATCH = 4, 2000

Stream = tuple[np.ndarray, np.ndarray]
"""Truths and scores, with a row of one or more samples for each outcome."""


def yes_or_no(hit: tuple[int, int], *others: tuple[int, int]) -> Callable[..., Stream]:
    """Outcomes that are `hit` at a given rate, or else any of `others`: (truth, prediction)."""

    def draw(rng: np.random.Generator, rate: float, size: int) -> Stream:
        places = np.where(rng.random(size) < rate, 0, rng.integers(1, len(others) + 1, size))
        cells = np.array([hit, *others], bool)[places]
        return cells[:, :1], cells[:, 1:].astype(float)

    return draw


TP, FP, FN, TN = (1, 1), (0, 1), (1, 0), (0, 0)


def with_f1(rng: np.random.Generator, f1: float, size: int) -> Stream:
    return yes_or_no(TP, FP, FN)(rng, f1 / (2 - f1), size)


def with_auc(rng: np.random.Generator, auc: float, size: int) -> Stream:
    truths = np.tile([False, False, False, False, True], (size, 1))
    gap = math.sqrt(2) * statistics.NormalDist().inv_cdf(auc)
    return truths, rng.standard_normal(truths.shape) + gap * truths


def with_brier(rng: np.random.Generator, brier: float, size: int) -> Stream:
    """A calibrated model whose scores follow Beta(a, a), which has a / (4a + 2) as its Brier."""
    shape = 2 * brier / (1 - 4 * brier)
    scores = rng.beta(shape, shape, (size, 1))
    return rng.random(scores.shape) < scores, scores


class Kind(NamedTuple):
    metric: str
    limit: float
    healthy: float
    dropped: float
    draw: Callable[[np.random.Generator, float, int], Stream]

    @property
    def rule(self) -> str:
        return f"{self.metric} {'<' if self.dropped < self.limit else '>'} {self.limit}"

    def is_breach(self, value: float) -> bool:
        return value < self.limit if self.dropped < self.limit else value > self.limit


KINDS = [
    Kind("recall", 0.8, 0.82, 0.7, yes_or_no(TP, FN)),
    Kind("precision", 0.8, 0.82, 0.7, yes_or_no(TP, FP)),
    Kind("accuracy", 0.8, 0.82, 0.7, yes_or_no(TN, FP, FN)),
    Kind("fpr", 0.01, 0.008, 0.03, yes_or_no(FP, TN)),
    Kind("f1", 0.8, 0.82, 0.7, with_f1),
    Kind("roc_auc", 0.9, 0.92, 0.8, with_auc),
    Kind("brier", 0.1, 0.09, 0.15, with_brier),
]

# Each rule yields the positions of the outcomes at which it is on.


class Fed:
    """A board and its alerts, without a join or a store. An outcome's time is its number."""

    def __init__(self, rule: str) -> None:
        self._board = Board(CountSpec(), Task(se.BinaryEvaluator()))
        board, options = self._board, AlertOptions(alert=rule)
        self._alerts = Alerts(options, board.spec, board.task, state=MonitorState(board))

    def first_change(self, stream: Stream, start: int, weights=None) -> dict[str, int] | None:
        """Take outcomes from the number `start` on, and return where the alert first fired."""
        batch = max(len(stream[0]) // BATCHES, LEAST_BATCH)
        for first in range(0, len(stream[0]), batch):
            truths, scores = (column[first : first + batch] for column in stream)
            events = Events(
                truths.size,
                times=MILLION * (start + first + np.arange(len(truths))).repeat(truths.shape[1]),
                places=self._board.next_place + np.arange(truths.size),
                numbers={} if weights is None else {"weight": weights[first : first + batch]},
                labels=truths.reshape(-1, 1).astype(np.int8),
                scores=scores.reshape(-1, 1),
            )
            self._board.apply(Changes(events))
            self._alerts.take(Changes(events))
            self._alerts.look(last=True)
            for change in self._alerts.history():
                times = {
                    key: datetime.fromisoformat(change[key]) for key in ("onset", "event_time")
                }
                seen = start + first + len(truths)
                return {key: round(time.timestamp()) for key, time in times.items()} | {
                    "seen": seen
                }
        return None


def e_detector(kind: Kind, draw: Callable[[], Stream], outcomes: int) -> Iterator[int]:
    alerts, start = Fed(kind.rule), 0
    while start < outcomes:
        stream = draw()
        while len(stream[0]) and (change := alerts.first_change(stream, start)):
            yield change["event_time"]
            stream = stream[0][change["seen"] - start :], stream[1][change["seen"] - start :]
            alerts, start = Fed(kind.rule), change["seen"]
        start += len(stream[0])


def rolling(kind: Kind, stream: Stream) -> Iterator[int]:
    truths, scores = stream
    window = se.BinaryEvaluator(window=se.Last(PERIOD * truths.shape[1]))
    metric = getattr(window, kind.metric)
    samples = zip(truths.ravel().tolist(), scores.ravel().tolist(), strict=True)
    for position, outcome in enumerate(zip(*[samples] * truths.shape[1], strict=True)):
        for truth, score in outcome:
            window.update(truth, score)
        if position >= PERIOD - 1 and kind.is_breach(metric()):
            yield position


def by_period(kind: Kind, stream: Stream) -> Iterator[float]:
    for start in range(0, len(stream[0]), PERIOD):
        period = se.BinaryEvaluator()
        period.update_many(*(column[start : start + PERIOD].ravel() for column in stream))
        yield getattr(period, kind.metric)()


def three_sigma(kind: Kind, stream: Stream, reference: Stream) -> Iterator[int]:
    usual = statistics.NormalDist.from_samples(by_period(kind, reference))
    for number, value in enumerate(by_period(kind, stream), 1):
        if abs(usual.zscore(value)) > 3:
            yield number * PERIOD - 1


def false_alarms(kind: Kind, value: float, rng: np.random.Generator) -> list[list[int]]:
    """Where each of the three rules raises one."""
    ours = e_detector(kind, lambda: kind.draw(rng, value, MILLION // 10), 10 * MILLION)
    stream = kind.draw(rng, value, MILLION)
    reference = kind.draw(rng, value, REFERENCE_PERIODS * PERIOD)
    starts = [now for before, now in pairwise([-2, *rolling(kind, stream)]) if now > before + 1]
    return [list(ours), starts, list(three_sigma(kind, stream, reference))]


def delays(kind: Kind, rng: np.random.Generator) -> list[float]:
    """The outcomes from one drop to each rule's alarm."""
    drop = BEFORE + int(rng.integers(PERIOD))  # anywhere in a period
    parts = kind.draw(rng, kind.healthy, drop), kind.draw(rng, kind.dropped, BEFORE + AFTER - drop)
    truths, scores = map(np.concatenate, zip(*parts, strict=True))
    reference = kind.draw(rng, kind.healthy, REFERENCE_PERIODS * PERIOD)
    rules = [
        e_detector(kind, lambda: (truths, scores), len(truths)),
        rolling(kind, (truths, scores)),
        three_sigma(kind, (truths, scores), reference),
    ]
    return [next((at - drop + 1 for at in rule if at >= drop), math.inf) for rule in rules]


def as_stream(hits: np.ndarray) -> Stream:
    return np.ones((len(hits), 1), bool), hits[:, None].astype(float)


def onset_errors(healthy: float, dropped: float) -> list[str]:
    rng, ours, best = np.random.default_rng(0), [], []
    for _ in range(300):
        hits = rng.random(BEFORE + AFTER) < np.repeat([healthy, dropped], [BEFORE, AFTER])
        change = Fed("recall < 0.8").first_change(as_stream(hits), 0)
        onset, alarm = change["onset"], change["event_time"]
        ratios = np.where(hits[: alarm + 1], dropped / healthy, (1 - dropped) / (1 - healthy))
        ours.append(abs(onset - BEFORE))
        best.append(abs(np.append(0, np.log(ratios).cumsum()).argmin() - BEFORE))
    errors = [error for each in (ours, best) for error in np.quantile(each, [0.5, 0.9])]
    return [f"{healthy} to {dropped}", *(f"{error:,.0f}" for error in errors)]


def onsets() -> None:
    rows = [onset_errors(*drop) for drop in ((0.95, 0.1), (0.9, 0.6), (0.82, 0.7))]
    header = ["drop", "median", "90th percentile", "median, values known", "90th, values known"]
    table("Error of the onset, in outcomes", header, rows)


WEIGHTS = {
    "lognormal, sigma 1.3": lambda rng, size: rng.lognormal(4, 1.3, size),
    "lognormal, sigma 2.5": lambda rng, size: rng.lognormal(4, 2.5, size),
    "Pareto, alpha 1.2": lambda rng, size: 1 + rng.pareto(1.2, size),
    "1 in 100 weighs 100": lambda rng, size: np.where(rng.random(size) < 0.01, 100.0, 1.0),
}


def weighted_alarms(weights: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> int:
    """How many of 20 monitors, which share these outcomes, raise an alarm."""
    parts = zip(
        np.split(rng.random(len(weights)) < chances, 20), np.split(weights, 20), strict=True
    )
    return sum(bool(Fed("recall < 0.8").first_change(as_stream(h), 0, w)) for h, w in parts)


def weighted(size: int = 2 * MILLION) -> None:
    rows = []
    for seed, (name, draw) in enumerate(WEIGHTS.items()):
        rng = np.random.default_rng(seed)
        weights = draw(rng, size)
        # The heaviest half of all weight is always caught, and the rest 6 times in 10.
        ordered = np.sort(weights)
        is_heavy = weights >= ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)]
        is_heavy = is_heavy if not is_heavy.all() else weights > ordered[0]
        light = 1 - 0.2 / np.average(~is_heavy, weights=weights)
        recalls = np.full(size, 0.8), np.where(is_heavy, 1, light)
        alarms = [weighted_alarms(weights, chances, rng) for chances in recalls]
        waits = []
        for _ in range(21):
            hits = rng.random(12 * BEFORE) < np.repeat([0.85, 0.5], [BEFORE, 11 * BEFORE])
            change = Fed("recall < 0.8").first_change(as_stream(hits), 0, draw(rng, len(hits)))
            waits.append(math.inf if change is None else change["event_time"] - BEFORE + 1)
        target = verdict(f"at most {size // MILLION}", max(alarms) <= size // MILLION)
        rows.append([name, *map(str, alarms), target, f"{np.median(waits):,.0f}"])
    header = ["weights", "false alarms", "where heavy ones are caught", "target", "median delay"]
    table("Weights", header, rows)


def main() -> None:
    logging.getLogger("streameval").setLevel(logging.CRITICAL)
    names = ["streameval", "last 1,000", "±3σ per 1,000", "target"]  # noqa: RUF001
    false_rows, delay_rows = [], []
    sooner = {"the rolling window": [], "the three-sigma rule": []}
    for seed, kind in enumerate(KINDS):
        rng = np.random.default_rng(seed)
        for value in (kind.limit, kind.healthy):
            ours, *others = false_alarms(kind, value, rng)
            counts = [len(ours) / 10, *(len(alarms) for alarms in others)]
            if value == kind.limit:
                target = verdict("at most 1", counts[0] <= 1)
            else:
                target = verdict("none", not ours)
            false_rows.append([f"`{kind.rule}`", f"{value}", *(f"{n:,g}" for n in counts), target])
        medians = np.median([delays(kind, rng) for _ in range(RUNS)], axis=0)
        for rules, median in zip(sooner.values(), medians[1:], strict=True):
            rules += [f"`{kind.rule}`"] * bool(median < medians[0])
        has_target = (kind.limit, kind.dropped) == (0.8, 0.7)
        target = verdict(f"{TARGET_DELAY}", medians[0] <= TARGET_DELAY) if has_target else ""
        drop = f"{kind.healthy} to {kind.dropped}"
        delay_rows.append([f"`{kind.rule}`", drop, *(f"{n:,.0f}" for n in medians), target])
    table("False alarms per million outcomes", ["rule", "true value", *names], false_rows)
    table("Median outcomes from a drop to the alarm", ["rule", "drop", *names], delay_rows)
    for peer, rules in sooner.items():
        peer_wins(f"at the price of its false alarms, {peer} sees the drop sooner for", rules)
    onsets()
    weighted()
