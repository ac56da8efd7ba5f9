"""The score sketch: positive and negative weight by score, in sorted bins.

It is exact up to `max_bins` distinct scores. Past that it drops low bits of the keys until the
bins fit. Bins nest, so the result depends on the samples alone and never on their order, and only
pairs that share a bin are unresolved. The compiled engine packs a bin into 8 to 16 bytes.
"""

from collections.abc import Sequence

import numpy as np

from streameval.accumulators import tallies
from streameval.accumulators.bins import BIN, BinTable, Floats, least_shift
from streameval.accumulators.engine import SketchCore, Tally, fewest_overfilling
from streameval.accumulators.keys import MAX_SCORE, key_of, keys_of, scores_of
from streameval.accumulators.state import Dump

SAVED_BIN = np.dtype([("low", "<f8"), ("high", "<f8"), ("count", "<i8", 2), ("weight", "<f8", 2)])
"""A bin with scores for keys."""


class Sketch(SketchCore):
    """The engine's sketch, with the operations that need no engine of their own."""

    __slots__ = ()

    @property
    def count(self) -> int:
        return self.weights[0].count + self.weights[1].count

    @property
    def total(self) -> float:
        return self.weights[0].total + self.weights[1].total

    @property
    def outside(self) -> int:
        """How many scores are outside [0, 1]."""
        return self.count - self.briers[0].count - self.briers[1].count

    @property
    def imprecise(self) -> bool:
        return any(tally.imprecise for tally in self._tallies())

    def squares_per_weight(self) -> list[float]:
        """Squared weights are kept by class only, so any part of a class takes its share."""
        return [tally.squares / tally.total if tally.total else 0.0 for tally in self.weights]

    def holds(self, truth: bool, score: float, weight: float) -> bool:
        whole, probabilities = self.weights[truth], self.briers[truth].count
        of_its_kind = probabilities if 0 <= score <= 1 else whole.count - probabilities
        return of_its_kind > 0 and tallies.could_hold(*self.held(truth, score), weight, whole)

    def coarsen(self, shift: int) -> None:
        self.add_table(np.empty(0, BIN), shift)

    def expect(self, scores: Floats) -> None:
        """Before a large batch, go straight to the shift that its first scores need."""
        if self.max_bins is not None and len(scores) >= 8 * self.max_bins and not self.shift:
            keys = np.sort(keys_of(scores[: 4 * self.max_bins]))
            self.coarsen(least_shift(keys, self.max_bins))

    def add_zeros(self, negatives: Tally) -> None:
        """Add `negatives` at a score of 0, where they have no loss to speak of."""
        if negatives.count:
            key = key_of(0.0)
            self.add_table(
                np.array([(key, key, (negatives.count, 0), (negatives.total, 0))], BIN), 0
            )
            self.weights[0].absorb(negatives)
            self.log_losses[0].absorb(negatives, np.finfo(float).eps)
            self.briers[0].absorb(negatives, 0.0)

    def absorb(self, other: "Sketch", factor: float = 1.0) -> None:
        factors = tallies.fading(factor, [tally.total for tally in other.weights])
        if other.count:
            table = other.table()
            if factor != 1:
                table["weight"] *= factors
            self.add_table(table, other.shift)
        for own, theirs, scale in zip(self._tallies(), other._tallies(), factors * 3, strict=True):
            own.absorb(theirs, scale)

    def bins(self) -> BinTable:
        """The bins by rising score, as SAVED_BIN rows."""
        table = self.table()
        edges = scores_of(table["low"]), scores_of(table["high"])
        bins = table.astype(BIN.newbyteorder("<"), copy=False).view(SAVED_BIN)
        bins["low"], bins["high"] = edges
        return bins

    def dump(self) -> Dump:
        return {
            "shift": self.shift,
            "bins": self.bins(),
            "weights": [tallies.dumped(tally) for tally in self.weights],
            "log_losses": [[tally.count, tally.total] for tally in self.log_losses],
            "briers": [[tally.count, tally.total] for tally in self.briers],
        }

    def restore(self, dump: Dump) -> None:
        self.add_table(self._checked_table(dump["bins"], dump["shift"]), dump["shift"])
        saved = [*dump["weights"], *dump["log_losses"], *dump["briers"]]
        for tally, fields in zip(self._tallies(), saved, strict=True):
            tally.absorb(tallies.restored(fields))
        for side in (0, 1):
            count = sum(dump["bins"]["count"][:, side].tolist())
            losses = self.log_losses[side].count
            if not self.briers[side].count == losses <= count == self.weights[side].count:
                raise ValueError("the bins and their totals disagree")

    def _tallies(self) -> tuple[Tally, ...]:
        return self.weights + self.log_losses + self.briers

    def _checked_table(self, bins: BinTable, shift: int) -> BinTable:
        if type(shift) is not int or not 0 <= shift < 64 or (shift and self.max_bins is None):
            raise ValueError("the shift is out of range")
        if not (np.abs([bins["low"], bins["high"]]) <= MAX_SCORE).all():
            raise ValueError("a score is out of range")
        table = np.empty(len(bins), BIN)
        table["low"], table["high"] = keys_of(bins["low"]), keys_of(bins["high"])
        table["count"], table["weight"] = counts, weights = bins["count"], bins["weight"]
        ids = table["low"] >> np.uint64(shift)
        if not (
            (ids[1:] > ids[:-1]).all()
            and (table["high"] >> np.uint64(shift) == ids).all()
            and (table["low"] <= table["high"]).all()
            and (counts >= 0).all()
            and counts.any(axis=1).all()
            and ((weights == 0) | (weights > 0) & (weights < np.inf) & (counts > 0)).all()
        ):
            raise ValueError("the bins are out of order or out of range")
        return table


def pooled_shift(sketches: Sequence[Sketch]) -> int:
    """The shift that a merge of `sketches` would have."""
    if not sketches:
        return 0
    keys = np.sort(np.concatenate([sketch.table()["low"] for sketch in sketches]))
    own = max(sketch.shift if sketch.count else 0 for sketch in sketches)
    return max(least_shift(keys, sketches[0].max_bins), own)


def fewest_needing(sketches: Sequence[Sketch], shift: int) -> int | None:
    """A number of the first `sketches` whose merge is sure to need `shift`, or None."""
    for place, sketch in enumerate(sketches):
        if sketch.shift >= shift and sketch.count:
            return place + 1
    max_bins = sketches[0].max_bins if sketches else None
    return None if max_bins is None else fewest_overfilling(sketches, shift - 1, max_bins)
