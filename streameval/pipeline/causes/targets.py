"""The metric to explain, and what each sampled prediction adds to it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.bins import Bools, Floats
from streameval.errors import InputError, listed, option, quoted
from streameval.evaluators.tasks import Task
from streameval.metrics.names import (
    ESTIMATED,
    estimated_measure_of,
    known_keys,
    measure_of,
    parse_key,
)
from streameval.metrics.outcomes import FLAG_RATE, Measure, Samples
from streameval.metrics.table import NEITHER
from streameval.pipeline.board import Board
from streameval.pipeline.events import Events


@dataclass(frozen=True)
class Target:
    """A `metric`, of all classes or of the `subject` against the rest, and its better direction."""

    metric: str
    subject: str | None
    measure: Measure
    direction: int

    @classmethod
    def parse(cls, text: str, task: str, classes: Sequence[Hashable] = ()) -> Self:
        """Read "recall" or "recall for cat". `classes` are all that there are, if known."""
        metric, word, subject = (part.strip() for part in str(text).partition(" for "))
        if word and task == "binary":
            raise InputError(f"{quoted(text)} names a class, but the task is binary")
        if word and classes and subject not in map(str, classes):
            raise InputError(f"there is no class {quoted(subject)}; there are {listed(classes)}")
        kind, name = "binary" if word else task, metric.removeprefix(ESTIMATED)
        if (metric, kind) == ("flag_rate", "binary"):
            return cls(metric, subject or None, FLAG_RATE, NEITHER)
        find = measure_of if name == metric else estimated_measure_of
        if name in known_keys(kind) or "(" in name:
            key = parse_key(name, kind)
            if measure := find(key, kind):
                return cls(metric, subject or None, measure, key.metric.direction)
        offered = [each for each, key in known_keys(kind).items() if measure_of(key, kind)]
        more = " and flag_rate" if kind == "binary" else ", or name a class, as in 'recall for cat'"
        raise InputError(
            f"{option('explain')} takes a metric that is a mean of bounded outcomes, not "
            f"{quoted(metric)}; choose from {', '.join(offered)}{more}"
        )

    def __str__(self) -> str:
        return self.metric if self.subject is None else f"{self.metric} for {self.subject}"

    def shares(self, events: Events, board: Board) -> Floats:
        """Return each event's part and whole, as two rows. For AUC, its score and its label."""
        found = np.zeros((2, len(events)))
        for alike in replace(events, places=np.arange(len(events)), features=None).alike():
            samples = self._samples(alike, board)
            if self.measure.shares is not None:
                found[:, alike.places] = self.measure.shares(samples)
            else:
                scores = samples.batch.scores
                found[0, alike.places] = np.nan if scores is None else sparse.values_of(scores)
                found[1, alike.places] = samples.batch.truths
        return found

    def _samples(self, events: Events, board: Board) -> Samples:
        task: Task = board.task
        batch = board.encoder.batch(replace(events, numbers={}), task)
        samples = Samples(batch, task.threshold, task.classes if task.name == "multilabel" else ())
        if self.metric.startswith(ESTIMATED) and (reference := board.spec.loaded_reference):
            samples.chances = reference.chances(batch, None, board.encoder.segments)
        return samples if self.subject is None else samples.against_rest(self.subject)


def placements(scores: Floats, truths: Bools, weights: Floats) -> Floats:
    """Return each sample's part and whole of the AUC: its pairs in the right order, and all.

    >>> placements(np.array([0.1, 0.5, 0.7]), np.array([0, 1, 0], bool), np.ones(3))
    array([[0.5, 0.5, 0. ],
           [0.5, 1. , 0.5]])
    """
    found = np.zeros((2, len(scores)))
    are_scored = ~np.isnan(scores) & (weights > 0)
    sides = truths & are_scored, ~truths & are_scored
    if not all(map(np.any, sides)):
        return found
    for own, rivals, sign in ((*sides, 1), (*sides[::-1], -1)):
        order = np.argsort(theirs := sign * scores[rivals])
        below = np.append(0, weights[rivals][order].cumsum()) / weights[rivals].sum()
        ends = (theirs[order].searchsorted(sign * scores[own], side) for side in ("left", "right"))
        whole = weights[sides[0]].sum() / weights[own].sum()
        found[0, own], found[1, own] = whole * sum(below[end] for end in ends) / 2, whole
    return found
