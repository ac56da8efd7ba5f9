"""One bin, the room in it, and how it is cut."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from streameval.accumulators.bins import BIN, HOPELESS, BinTable, Limits
from streameval.accumulators.keys import key_beside, score_of

_GOLDEN, _WORD = 0x9E3779B97F4A7C15, (1 << 64) - 1


@dataclass(slots=True)
class Bin:
    """A row of the bin table. Lists are indexed by class: negative, then positive."""

    low: int
    high: int
    count: list[int] = field(default_factory=lambda: [0, 0])
    weight: list[float] = field(default_factory=lambda: [0.0, 0.0])
    below: Sequence[float] = (0.0, 0.0)  # these two are replaced, so that most bins share them
    above: Sequence[float] = (0.0, 0.0)

    def covers(self, key: int) -> bool:
        return self.low <= key <= self.high

    def doubt(self, side: int) -> float:
        return self.below[side] + self.above[side]

    def copy(self) -> "Bin":
        return Bin(self.low, self.high, self.count[:], self.weight[:], self.below, self.above)

    def add_amounts(self, other: "Bin") -> None:
        for side in (0, 1):
            self.count[side] += other.count[side]
            self.weight[side] += other.weight[side]

    def cut_off(self, last: int, fraction: float | None = None) -> "Bin":
        """Give up the keys to `last`, with a fraction of the samples: by distance, unless told.

        Samples stay whole. Any of them may truly be on the other side, which the doubts record.
        """
        if fraction is None:
            low = score_of(self.low)
            fraction = (score_of(last) - low) / (score_of(self.high) - low)
        part = self.copy()
        part.high, self.low = last, key_beside(last, 1)
        for side, count in enumerate(part.count):
            part.count[side] = min(int(count * fraction + dither(last)), count)
            if part.count[side] < count:
                part.weight[side] = self.weight[side] / count * part.count[side]
            self.count[side] -= part.count[side]
            self.weight[side] = max(self.weight[side] - part.weight[side], 0.0)
            if self.count[side]:  # a doubt even of samples that have faded to nothing
                part.above = plus(part.above, side, max(self.weight[side], sys.float_info.min))
            if part.count[side]:
                self.below = plus(self.below, side, max(part.weight[side], sys.float_info.min))
        return part


def plus(doubts: Sequence[float], side: int, more: float) -> Sequence[float]:
    return replaced(doubts, side, max(doubts[side] + more, 0.0))


def replaced(doubts: Sequence[float], side: int, doubt: float) -> Sequence[float]:
    return (doubts[0], doubt) if side else (doubt, doubts[1])


def bins_in(table: BinTable) -> list[Bin]:
    names = ["low", "high", "count", "weight"]
    if table["below"].any() or table["above"].any():
        names += ["below", "above"]
    return list(map(Bin, *(table[name].tolist() for name in names)))


def rows_of(bins: Iterable[Bin]) -> BinTable:
    return np.array([(b.low, b.high, b.count, b.weight, b.below, b.above) for b in bins], BIN)


def dither(key: int) -> float:
    """A number in [0, 1) that depends on the key alone, for choices that must not lean one way."""
    mixed = key * _GOLDEN & _WORD
    return (((mixed ^ mixed >> 32) * _GOLDEN & _WORD) >> 40) / (1 << 24)


def room_under(limit: float, doubt: float) -> float:
    return limit - doubt if doubt <= HOPELESS * limit else limit


class Room:
    """A sketch's limits, and the weight of each class that its share is of."""

    def __init__(self, limits: Limits) -> None:
        self.share, self.summit, self.recent = limits
        self.totals = [0.0, 0.0]

    @property
    def limits(self) -> Limits:
        return Limits(self.share, self.summit, self.recent)

    def limit_at(self, side: int, key: int) -> float:
        return self.share * self.totals[side] if side or key <= self.summit else 0.0

    def allows(self, entry: Bin, side: int, key: int, more: float = 0.0) -> bool:
        """Whether a bin of several scores may have so much more of the class."""
        return entry.weight[side] + more <= room_under(self.limit_at(side, key), entry.doubt(side))

    def may_spread(self, entry: Bin) -> bool:
        return self.allows(entry, 0, entry.high) and self.allows(entry, 1, entry.high)

    def takes(self, entry: Bin, key: int, side: int, weight: float) -> bool:
        """Whether the bin that is nearest to a sample takes it."""
        if not entry.covers(key):
            # Sorted scores would always end a bin just before a sample of the class that fills it,
            # which biases AUC. So half of the bins end just after one instead.
            other, more = 1 - side, 0.0
            if dither(entry.low if key > entry.high else entry.high) < 0.5:
                more = min(weight, entry.weight[other] / max(entry.count[other], 1))
            if not self.allows(entry, other, key, more):
                return False
        elif entry.low == entry.high:
            return True
        elif self._is_rushed(entry, key):
            return False
        return self.allows(entry, side, key, weight)

    def split(self, entry: Bin, key: int, side: int, weight: float) -> list[Bin]:
        """A bin for `key` alone, and those on either side of it.

        Scores that overfill a bin may crowd anywhere in it. All that is known then is that `key`
        is one of them, so half are taken to be under it.
        """
        is_full = entry.weight[side] and not self.allows(entry, side, key, weight)
        pieces = []
        if entry.low < key:
            pieces.append(entry.cut_off(key_beside(key, -1), 0.5 if is_full else None))
        if key < entry.high:
            pieces.append(entry.cut_off(key, 0.5 if is_full and not pieces else 0.0))
        return [*pieces, entry]

    def _is_rushed(self, entry: Bin, key: int) -> bool:
        """Three in a row, unless they are sorted, show a new cluster before it fills the bin."""
        first, second = self.recent
        is_sorted = first < second < key or first > second > key
        return entry.covers(first) and entry.covers(second) and not is_sorted
