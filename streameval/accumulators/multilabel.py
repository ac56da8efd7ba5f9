"""The state of a multilabel task: a binary state for each label, and sums over whole rows."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streameval.accumulators import checks, tallies
from streameval.accumulators.binary import BinaryState, Counts
from streameval.accumulators.engine import Tally
from streameval.accumulators.engine import row_rankings as row_rankings
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.state import Batch, Dump, Sample, State

Outcome = tuple[int, int, int]
"""How many of a row's labels are true positives, false positives and false negatives."""

ROW_RANKINGS = ("roc_auc", "average_precision")


class MultilabelState(State):
    """A sample is (truths, scores or None, decisions or None, weight), in the labels' order."""

    __slots__ = ("labels", "outcomes", "rankings")
    task = "multilabel"

    def __init__(self, thresholds: Mapping[Hashable, float], max_bins: int | None) -> None:
        super().__init__()
        self.labels = {name: BinaryState(at, Sketch(max_bins)) for name, at in thresholds.items()}
        self.outcomes: dict[Outcome, Tally] = {}
        # For each of ROW_RANKINGS: the weight of the rows where it is defined, and its sum.
        self.rankings = {name: (Tally(), Tally()) for name in ROW_RANKINGS}

    @property
    def n(self) -> int:
        return next(iter(self.labels.values())).n

    @property
    def imprecise(self) -> bool:
        sums = (*self.outcomes.values(), *(t for pair in self.rankings.values() for t in pair))
        return any(state.imprecise for state in self.labels.values()) or any(
            t.imprecise for t in sums
        )

    def names(self) -> Sequence[Hashable]:
        return list(self.labels)

    def class_counts(self) -> list[Counts]:
        return [label.counts() for label in self.labels.values()] if self.outcomes else []

    def against_rest(self, name: Hashable) -> BinaryState:
        self.labels[name].unit = self.unit
        return self.labels[name]

    def keep_decisions(self) -> None:
        for state in self.labels.values():
            state.keep_decisions()

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)({name: state.threshold for name, state in self.labels.items()}, max_bins)

    def add(self, sample: Sample) -> None:
        for state, part in self._parts(sample):
            state.add(part)
        if sample[-1]:
            self.outcomes.setdefault(self._outcome(sample), Tally()).add(sample[-1])
            for tally, term in self._ranking_terms(sample):
                tally.add(term)

    def remove(self, sample: Sample) -> None:
        for state, part in self._parts(sample):
            state.remove(part)
        if sample[-1]:
            outcome = self._outcome(sample)
            self.outcomes[outcome].remove(sample[-1])
            if not self.outcomes[outcome].count:
                del self.outcomes[outcome]
            for tally, term in self._ranking_terms(sample):
                tally.remove(term)

    def holds(self, sample: Sample) -> bool:
        return all(state.holds(part) for state, part in self._parts(sample)) and (
            not sample[-1]
            or (
                self._outcome(sample) in self.outcomes
                and all(tally.count for tally, _ in self._ranking_terms(sample))
            )
        )

    def add_many(self, batch: Batch) -> None:
        for place, state in enumerate(self.labels.values()):
            fields = (batch.truths, batch.dense, batch.decisions)
            truths, scores, decisions = (None if f is None else f[:, place].copy() for f in fields)
            assert truths is not None
            state.add_many(Batch(truths, scores, decisions, batch.weights))
        # In slices, as the row sums need several temporary matrices.
        batch, step = batch.with_weight(), 1 + (1 << 16) // len(self.labels)
        for start in range(0, len(batch), step):
            self._add_rows(batch[start : start + step])

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        for name, state in self.labels.items():
            state.absorb(other.labels[name], factor)
        factors = tallies.fading(factor, [tally.total for tally in other.outcomes.values()])
        for (outcome, tally), scale in zip(other.outcomes.items(), factors, strict=True):
            self.outcomes.setdefault(outcome, Tally()).absorb(tally, scale)
        for name, (weight, total) in other.rankings.items():
            (scale,) = tallies.fading(factor, [weight.total])
            self.rankings[name][0].absorb(weight, scale)
            self.rankings[name][1].absorb(total, scale)

    def restored_sample(self, fields: Sequence[Any]) -> Sample:
        parts = [state.restored_sample(part) for state, part in self._parts(tuple(fields))]
        truths, scores, decisions, _ = map(list, zip(*parts, strict=True))
        given = [None if None in column else column for column in (scores, decisions)]
        if given == [None, None]:
            raise ValueError("a sample has neither scores nor decisions")
        return truths, *given, checks.check_weight(fields[-1])

    def dump(self) -> Dump:
        return {
            "labels": [state.dump() for state in self.labels.values()],
            "outcomes": sorted([*key, *tallies.dumped(t)] for key, t in self.outcomes.items()),
            "rankings": {k: list(map(tallies.dumped, pair)) for k, pair in self.rankings.items()},
        }

    def restore(self, dump: Dump) -> None:
        for state, saved in zip(self.labels.values(), dump["labels"], strict=True):
            state.restore(saved)
        for *outcome, count, total, squares in dump["outcomes"]:
            tp, fp, fn = (checks.check_whole(part, "an outcome", 0) for part in outcome)
            if tp + fp + fn > len(self.labels) or not count:
                raise ValueError("an outcome is out of range")
            self.outcomes[tp, fp, fn] = tallies.restored([count, total, squares])
        for name, pair in self.rankings.items():
            for tally, fields in zip(pair, dump["rankings"][name], strict=True):
                tally.absorb(tallies.restored(fields))

    def _parts(self, sample: Sample) -> Iterator[tuple[BinaryState, Sample]]:
        truths, scores, decisions, weight = sample
        absent = [None] * len(truths)
        rows = (truths, scores or absent, decisions or absent)
        for state, truth, score, decision in zip(self.labels.values(), *rows, strict=True):
            yield state, (truth, score, decision, weight)

    def _outcome(self, sample: Sample) -> Outcome:
        truths, scores, decisions, _ = sample
        if decisions is None:
            states = self.labels.values()
            decisions = [s > state.threshold for s, state in zip(scores, states, strict=True)]
        tp = sum(truth and said for truth, said in zip(truths, decisions, strict=True))
        return tp, sum(decisions) - tp, sum(truths) - tp

    def _ranking_terms(self, sample: Sample) -> Iterator[tuple[Tally, float]]:
        truths, scores, _, weight = sample
        if scores is not None and any(truths):
            values = row_rankings(np.array([truths]), np.array([scores]))
            for (weights, total), (value,) in zip(self.rankings.values(), values, strict=True):
                if not np.isnan(value):
                    yield weights, weight
                    yield total, weight * float(value)

    def _add_rows(self, batch: Batch) -> None:
        truths, decisions, weights = batch.truths, batch.decisions, batch.weights
        if decisions is None:
            assert batch.dense is not None
            decisions = batch.dense > [state.threshold for state in self.labels.values()]
        # For short rows, einsum is several times as quick as `sum`.
        tp, said, true = (
            np.einsum("ij->i", each, dtype=np.intp)
            for each in (truths & decisions, decisions, truths)
        )
        shape = (len(self.labels) + 1,) * 3
        codes = np.ravel_multi_index((tp, said - tp, true - tp), shape)
        for code, tally in tallies.tallied(np.asarray(codes), weights):
            hits, errors = divmod(code, shape[1] * shape[2])
            self.outcomes.setdefault((hits, *divmod(errors, shape[2])), Tally()).absorb(tally)
        if batch.dense is not None:
            weights = np.ones(len(batch)) if weights is None else weights
            rankings = row_rankings(truths, batch.dense)
            for pair, values in zip(self.rankings.values(), rankings, strict=True):
                for tally, terms in zip(pair, (weights, weights * values), strict=True):
                    terms = terms[~np.isnan(values)]
                    squares = np.einsum("i,i", terms, terms)  # `@` would wake BLAS's threads
                    tally.absorb(Tally(len(terms), float(terms.sum()), float(squares)))
