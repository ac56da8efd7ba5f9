"""An alarm on AUC, whose outcomes are positives ranked among the negatives just before them.

It keeps the latest samples as they are, and ranks them anew at each look, so that neither the order
of their labels nor a correction matters. Earlier ones are ranked for good and summed. A rank counts
at the key of its first negative, so nothing from before an onset has a part in what follows it.
"""

from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.state import Dump
from streameval.metrics.outcomes import ranks
from streameval.monitor.alerts.alarms import Alarm, Tabled
from streameval.monitor.alerts.rules import AlertRule
from streameval.monitor.alerts.spans import Excesses, OrderKeys, SpanSums
from streameval.monitor.alerts.weights import Heaviest


class ScoredSamples(NamedTuple):
    """Samples in order of their keys."""

    keys: OrderKeys
    truths: Bools
    scores: Floats
    weights: Floats

    @classmethod
    def of_table(cls, table: Floats) -> Self:
        return cls(table[0] + 1j * table[1], table[2] > 0, table[3], table[4])

    def table(self) -> Floats:
        return np.array([self.keys.real, self.keys.imag, *self[1:]], float)

    def at(self, rows: Ints | Bools | slice) -> Self:
        columns: list[Any] = [column[rows] for column in self]
        return type(self)(*columns)


class RankingAlarm(Alarm):
    def __init__(self, rule: AlertRule, budget: float, groups: int) -> None:
        super().__init__(rule, budget, groups)
        self.latest = ScoredSamples.of_table(np.empty((5, 0)))

    def add_samples(self, samples: ScoredSamples, kept: int) -> None:
        """Take samples, and keep from `kept` to twice as many of the latest."""
        self.touch(samples.keys[0])
        columns: list[Any] = [*map(np.concatenate, zip(self.latest, samples, strict=True))]
        pool = ScoredSamples(*columns)
        pool = pool.at(pool.keys.argsort(kind="stable"))
        if len(pool.keys) > 2 * kept:
            if len((rows := self._ranked(pool.at(slice(-kept)))).keys):
                self.add(rows)
            pool = pool.at(np.arange(-kept, 0))
        self.latest = pool

    def remove_samples(self, samples: ScoredSamples) -> None:
        self.latest = self.latest.at(~np.isin(self.latest.keys, samples.keys))
        self.touch(samples.keys[0])
        self.note_correction(samples.keys[-1])

    def summed(self) -> tuple[SpanSums, Heaviest]:
        rows, heaviest = self._ranked(self.latest), deepcopy(self.heaviest)
        heaviest.add(rows)
        return self.spans.plus(rows, [self.status.start]), heaviest

    def exact_value(self, start: complex, end: complex) -> float | None:
        """Of every pair of samples, for as long as they are all kept."""
        keys, truths = self.latest.keys, self.latest.truths
        if self.spans.place_of(start) < self.spans.size:
            return None
        last = int(keys.searchsorted(end))
        stop = last + int(truths[last:].argmax()) + 1  # with the positive that was ranked there
        is_to_end = not (truths[stop + 1 :] & ~truths[stop:-1]).any()
        _, truths, scores, weights = self.latest.at(
            slice(keys.searchsorted(start), None if is_to_end else stop)
        )
        _, levels = np.unique(scores, return_inverse=True)
        positives, negatives = (np.bincount(levels, weights * side) for side in (truths, ~truths))
        if not (pairs := positives.sum() * negatives.sum()):
            return None
        auc = float(positives @ (negatives.cumsum() - negatives / 2) / pairs)
        return self.rule.measure.value_at(auc)

    def restart(self, groups: int, latest: complex) -> None:
        super().restart(groups, latest)
        self.latest = self.latest.at(slice(0))

    def parts(self) -> list[Tabled]:
        return [self.spans, self.latest]

    def restore(self, dump: Dump, tables: list[Floats]) -> None:
        super().restore(dump, tables)
        self.latest = ScoredSamples.of_table(tables[1])

    def _ranked(self, samples: ScoredSamples) -> Excesses:
        firsts, parts, weights = ranks(samples.truths, samples.scores, samples.weights)
        groups, ones = np.zeros(len(firsts), np.int64), np.ones(len(firsts))
        excesses = weights * self.rule.excesses(parts, ones)
        return Excesses(samples.keys[firsts], groups, ones, weights, excesses, weights)
