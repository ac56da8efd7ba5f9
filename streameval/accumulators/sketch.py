"""The score sketch: positive and negative weight by score, in sorted bins.

It is exact up to `max_bins` distinct scores. Past that a bin may span several, but holds only a
small share of each class, so the resolution follows the samples wherever they lie. A full bin
splits, and the cuts so made record how much weight may be on their wrong side, which keeps every
bound certain. The compiled engine packs a bin into 8 to 24 bytes.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import tallies
from streameval.accumulators.bins import (
    AMOUNTS,
    BIN,
    DOUBTS,
    EXACT,
    LEAST_SHARE,
    SCORED_BIN,
    BinTable,
    Limits,
)
from streameval.accumulators.engine import SketchCore, Tally
from streameval.accumulators.keys import MAX_SCORE, key_of, keys_of
from streameval.accumulators.state import Dump

SAVED_BIN = np.dtype([("low", "f8"), ("high", "f8"), *AMOUNTS]).newbyteorder("<")
_SAVED_DOUBT = np.dtype([DOUBTS[0], ("bin", "i8"), ("zero", "i8"), DOUBTS[1]]).newbyteorder("<")
"""Few bins have doubts, so those are saved apart, in rows of the same size."""

_DOUBTS = [name for name, *_ in DOUBTS]
_LEAST_DOUBT = np.finfo(float).tiny


class Sketch(SketchCore):
    """The engine's sketch, with the operations that need no engine of their own."""

    __slots__ = ()

    @property
    def exact(self) -> bool:
        return not self.limits.share

    @property
    def strained(self) -> bool:
        """Whether bins get more than the usual share, as after scores moved into a narrow range."""
        return self.limits.share > LEAST_SHARE / (self.max_bins or 1)

    @property
    def count(self) -> int:
        return self.weights[0].count + self.weights[1].count

    @property
    def total(self) -> float:
        return self.weights[0].total + self.weights[1].total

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

    def add_zeros(self, negatives: Tally) -> None:
        """Add `negatives` at a score of 0, where they have no loss to speak of."""
        if negatives.count:
            key, none = key_of(0.0), (0, 0)
            row = key, key, (negatives.count, 0), (negatives.total, 0), none, none
            self.add_table(np.array([row], BIN), EXACT)
            self.weights[0].absorb(negatives)
            self.log_losses[0].absorb(negatives, np.finfo(float).eps)
            self.briers[0].absorb(negatives, 0.0)

    def absorb(self, other: "Sketch", factor: float = 1.0) -> None:
        factors = tallies.fading(factor, [tally.total for tally in other.weights])
        if other.count:
            table = other.table()
            if factor != 1:
                table["weight"] *= factors
                for doubts in (table[name] for name in _DOUBTS):
                    doubts[:] = np.maximum(doubts * factors, _LEAST_DOUBT * (doubts > 0))
            self.add_table(table, other.limits)
        for own, theirs, scale in zip(self._tallies(), other._tallies(), factors * 3, strict=True):
            own.absorb(theirs, scale)

    def dump(self) -> Dump:
        bins = self.bins()
        words = bins.view(np.uint64).reshape(-1, SCORED_BIN.itemsize // 8)
        words, cut = words.astype("<u8", copy=False), SAVED_BIN.itemsize // 8
        saved, doubts = words[:, :cut], words[:, cut:]
        return {
            "bins": saved.ravel().view(SAVED_BIN),
            **({} if self.exact else {**self.limits._asdict(), "doubts": _saved_doubts(doubts)}),
            "weights": [tallies.dumped(tally) for tally in self.weights],
            "log_losses": [[tally.count, tally.total] for tally in self.log_losses],
            "briers": [[tally.count, tally.total] for tally in self.briers],
        }

    def restore(self, dump: Dump) -> None:
        table = _checked_table(dump)
        self.add_table(table, self._checked_limits(dump, table))
        saved = [*dump["weights"], *dump["log_losses"], *dump["briers"]]
        for tally, fields in zip(self._tallies(), saved, strict=True):
            tally.absorb(tallies.restored(fields))
        for side, count in enumerate(map(sum, dump["bins"]["count"].T.tolist())):
            losses = self.log_losses[side].count
            if not self.briers[side].count == losses <= count == self.weights[side].count:
                raise ValueError("the bins and their totals disagree")

    def _tallies(self) -> tuple[Tally, ...]:
        return self.weights + self.log_losses + self.briers

    def _checked_limits(self, dump: Dump, table: BinTable) -> Limits:
        """Format 1 has none, so its bins get the room that a new sketch's would have."""
        has_doubts = "doubts" in dump and any(table[name].any() for name in _DOUBTS)
        is_exact = not has_doubts and _are_all(table["low"] == table["high"])
        if is_exact and dump.keys().isdisjoint(Limits.__annotations__):
            return EXACT
        share = dump.get("share", 0.0 if is_exact else LEAST_SHARE / (self.max_bins or 1))
        summit, recent = dump.get("summit", key_of(MAX_SCORE)), dump.get("recent", EXACT.recent)
        if not (
            (0 < share < np.inf and self.max_bins if share else is_exact)
            and all(type(key) is int and 0 <= key < 1 << 64 for key in (summit, *recent))
            and len(recent) == len(EXACT.recent)
        ):
            raise ValueError("the limits of a bin are out of range")
        return Limits(float(share), summit, tuple(recent)) if share else EXACT


def _saved_doubts(words: NDArray[np.uint64]) -> BinTable:
    """From the bits of each bin's four doubts."""
    places = np.flatnonzero(words[:, 0] | words[:, 1] | words[:, 2] | words[:, 3])
    rows = np.zeros((len(places), 6), "<u8")
    rows[:, 2], (rows[:, :2], rows[:, 4:]) = places, np.hsplit(words.take(places, 0), 2)
    return rows.ravel().view(SAVED_BIN)


def _checked_table(dump: Dump) -> BinTable:
    bins = dump["bins"]
    table = np.zeros(len(bins), BIN)
    if not len(bins) and "doubts" not in dump:
        return table
    scores = np.array([bins["low"], bins["high"]])
    if not _are_all(np.abs(scores) <= MAX_SCORE):
        raise ValueError("a score is out of range")
    table["low"], table["high"] = lows, highs = keys_of(scores)
    table["count"], table["weight"] = counts, weights = bins["count"], bins["weight"]
    if "doubts" in dump:
        doubts = dump["doubts"].view(_SAVED_DOUBT)
        for name in _DOUBTS:
            table[name][doubts["bin"]] = doubts[name]
            if not ((doubts[name] >= 0) & (doubts[name] < np.inf)).all():
                raise ValueError("a doubt is out of range")
    if not (
        _are_all(lows[1:] > highs[:-1])
        and _are_all(lows <= highs)
        and _are_all(counts >= 0)
        and ("doubts" in dump or _are_all(counts[:, 0] | counts[:, 1]))
        and _are_all((weights == 0) | (weights > 0) & (weights < np.inf) & (counts > 0))
    ):
        raise ValueError("the bins are out of order or out of range")
    return table


def _are_all(flags: NDArray[np.generic]) -> bool:
    """As `all` tells, which takes several times as long for the few bins of most sketches."""
    return bool(np.count_nonzero(flags) == flags.size)


def fewest_overfilling(sketches: Sequence[Sketch]) -> int | None:
    """A number of the first `sketches` whose merge cannot be exact, or None if all would fit."""
    keys, unsorted = [], 0
    for count, sketch in enumerate(sketches, 1):
        if not sketch.exact:
            return count
        keys.append(sketch.table()["low"])
        unsorted += len(keys[-1])
        if sketch.max_bins and (unsorted > sketch.max_bins or count == len(sketches)):
            merged = np.sort(np.concatenate(keys))
            keys = [np.append(merged[:1], merged[1:][merged[1:] != merged[:-1]])]
            unsorted = len(keys[0]) // 2
            if len(keys[0]) > sketch.max_bins:
                return count
    return None
