"""The hot loops of the score sketch."""

import math
import sys
from collections.abc import Iterable

import numpy as np
from sortedcontainers import SortedDict

from streameval.accumulators.bins import (
    EXACT,
    SCATTER,
    SCORED_BIN,
    WEIGHED_BIN,
    BinTable,
    Bools,
    Floats,
    Limits,
    WeighedBins,
)
from streameval.accumulators.keys import key_beside, key_of, keys_of, scores_of
from streameval.accumulators.pure import merging
from streameval.accumulators.pure.batches import KeyedSamples, pooled, table_of
from streameval.accumulators.pure.bins import Bin, Room, bins_in, plus, replaced, rows_of
from streameval.accumulators.pure.pairs import PairCount
from streameval.accumulators.pure.tally import Tally

CLIP = sys.float_info.epsilon  # as scikit-learn's log loss


class SketchCore:
    """Weight by score and class in at most `max_bins` sorted bins, and the sums that go with it.

    Input is trusted: scores are in range, weights are positive, and only what was added is removed.
    Each pair of tallies is indexed by class. Only scores in [0, 1] have a loss.
    """

    _bins: "SortedDict[int, Bin]"  # by their least keys
    _pairs: PairCount | None  # kept up only once somebody has asked

    def __init__(self, max_bins: int | None) -> None:
        self.max_bins = max_bins
        self.weights = (Tally(), Tally())
        self.log_losses = (Tally(), Tally())
        self.briers = (Tally(), Tally())
        self._replace_bins([], Room(EXACT))

    @property
    def limits(self) -> Limits:
        return self._room.limits

    @property
    def outside(self) -> int:
        """How many scores are outside [0, 1]."""
        return sum(self.weights[side].count - self.briers[side].count for side in (0, 1))

    def add(self, truth: bool, score: float, weight: float) -> None:
        self._add(key_of(score), int(truth), 1, weight)
        for tally, term in self._terms(truth, score, weight):
            tally.add(term)

    def remove(self, truth: bool, score: float, weight: float) -> None:
        self._withdraw(key_of(score), int(truth), 1, weight)
        for tally, term in self._terms(truth, score, weight):
            tally.remove(term)
        self._clear_if_empty()

    def add_many(self, truths: Bools, scores: Floats, weights: Floats | None) -> None:
        if len(scores) <= 256 + len(self._bins) // 4:  # too few to be worth a pass over the bins
            each = [1.0] * len(scores) if weights is None else weights.tolist()
            for sample in zip(truths.tolist(), scores.tolist(), each, strict=True):
                self.add(*sample)
            return
        weights = np.ones(len(scores)) if weights is None else weights
        rest = KeyedSamples(keys_of(scores), truths.astype(np.int64), weights)
        size = len(rest)
        while len(rest):
            size = self._add_some(rest[: 256 + 4 * size])
            rest = rest[size:]
            if size < 64:  # compactions are so frequent that numpy gains nothing
                few, rest = rest[:4096], rest[4096:]
                columns = few.keys.tolist(), few.sides.tolist(), few.weights.tolist()
                for key, side, weight in zip(*columns, strict=True):
                    self._add(key, side, 1, weight)
        is_probability = (scores >= 0) & (scores <= 1)
        for side in (0, 1):
            self.weights[side].absorb(_tally_of(weights[truths == side]))
            rows = (truths == side) & is_probability
            chance = scores[rows] if side else 1 - scores[rows]
            error = side - scores[rows]
            log_loss = -np.log(np.clip(chance, CLIP, 1 - CLIP))
            self.log_losses[side].absorb(_tally_of(weights[rows] * log_loss))
            self.briers[side].absorb(_tally_of(weights[rows] * (error * error)))

    def auc(self) -> float:
        """The share of pairs in the right order, where two in one bin count half."""
        if not (self.weights[0].count and self.weights[1].count):
            return math.nan
        if self._pairs is None or self._pairs.imprecise:
            self._pairs = PairCount(self._bins)
        return self._pairs.auc()

    def average_precision(self, least: float) -> float:
        """The precision at each positive, averaged, where those in one bin are tied.

        It is NaN if the positives weigh less than `least`, which is above 0.
        """
        fp = tp = total = 0.0
        for low in reversed(self._bins):
            negatives, positives = self._bins[low].weight
            fp, tp = fp + negatives, tp + positives
            if positives:
                total += positives * (tp / (tp + fp))
        return total / tp if tp >= least else math.nan

    def weighed_bins(self) -> WeighedBins:
        """The bins that have weight, which is all that a curve needs."""
        bins = self.bins()[::-1]
        rows = bins[list(WEIGHED_BIN.names or ())].astype(WEIGHED_BIN)[bins["weight"].any(1)]
        if not len(rows):
            return WeighedBins(rows, math.nan, math.nan)
        return WeighedBins(rows, float(bins["low"][-1]), float(bins["high"][0]))

    def held(self, truth: bool, score: float) -> tuple[int, float]:
        """The most weight of that class that can be at `score`, and 0, 1 or more for its count."""
        key = key_of(score)
        if (entry := self._nearest(key)) is None or not entry.covers(key):
            return 0, 0.0
        count, weight = entry.count[truth], entry.weight[truth] + entry.doubt(truth)
        return max(count, 2) if self._room.share and (count or weight) else count, weight

    def table(self) -> BinTable:
        return rows_of(self._bins.values())

    def bins(self) -> BinTable:
        """The bins by rising score, as SCORED_BIN rows. One that was split off may be empty."""
        table = self.table()
        edges = scores_of(table["low"]), scores_of(table["high"])
        bins = table.view(SCORED_BIN)
        bins["low"], bins["high"] = edges
        return bins

    def add_table(self, table: BinTable, limits: Limits) -> None:
        """Add the bins of a sketch that has these limits. The tallies are left to the caller."""
        if not len(table):
            return
        if limits.share:
            ours, theirs = (list(self._bins.values()), self._room), (bins_in(table), Room(limits))
            self._replace_bins(*merging.merge(ours, theirs, self.max_bins or sys.maxsize))
        elif self._room.share:
            # In order, they would fill a bin from one end before it showed that it must split.
            entries, mask, row = bins_in(table), (1 << len(table).bit_length()) - 1, 0
            for _ in range(mask + 1):
                row = (row * SCATTER + 1) & mask
                for side in (0, 1):
                    if row < len(entries) and (entry := entries[row]).count[side]:
                        self._add(entry.low, side, entry.count[side], entry.weight[side])
        else:
            self._replace_bins(bins_in(pooled(self.table(), table)), self._room)
        self._compact_if_over()

    def subtract(self, other: "SketchCore") -> None:
        """Take out samples that were added. Those of a bin of several scores leave at its middle,
        which is near enough for AUC, but leaves the doubts uncertain."""
        for entry in other._bins.values():
            for side in (0, 1):
                if entry.count[side]:
                    middle = (entry.low + entry.high) // 2
                    self._withdraw(middle, side, entry.count[side], entry.weight[side])
        for side in (0, 1):
            self.weights[side].subtract(other.weights[side])
            self.log_losses[side].subtract(other.log_losses[side])
            self.briers[side].subtract(other.briers[side])
        self._clear_if_empty()

    def _terms(self, truth: bool, score: float, weight: float) -> list[tuple[Tally, float]]:
        terms = [(self.weights[truth], weight)]
        if 0 <= score <= 1:
            chance = min(max(score if truth else 1 - score, CLIP), 1 - CLIP)
            error = truth - score
            terms.append((self.log_losses[truth], weight * -math.log(chance)))
            terms.append((self.briers[truth], weight * (error * error)))
        return terms

    def _add(self, key: int, side: int, count: int, weight: float) -> None:
        self._room.totals[side] += weight
        self._place(key, side, count, weight)
        self._compact_if_over()

    def _add_some(self, samples: KeyedSamples) -> int:
        """Add the first samples of a batch, as one at a time would, and say how many."""
        room = self._room
        if not room.share:
            table = pooled(self.table(), table_of(samples[: (size := self._exact_size(samples))]))
            self._replace_bins(bins_in(table), room)
            self._compact_if_over()
            return size
        table, entries = self.table(), list(self._bins.values())
        block = samples[: 256 + int(table["count"].sum()) // 4]
        places, troubled = block.places_in(table, room)
        totals, keys = block.running_totals(room.totals), [*room.recent, *block.keys.tolist()]
        for row in np.flatnonzero(troubled).tolist():
            room.totals, room.recent = totals[row].tolist(), (keys[row], keys[row + 1])
            self._place(keys[row + 2], int(block.sides[row]), 1, float(block.weights[row]))
            if self._is_over:
                block = block[: row + 1]
                break
        size = len(block)
        room.totals, room.recent = totals[size - 1].tolist(), (keys[size], keys[size + 1])
        calm = ~troubled[:size]
        for place, side, count, weight in block[calm].summed_by(places[:size][calm]):
            entries[place].count[side] += count
            entries[place].weight[side] += weight
        self._pairs = None
        self._compact_if_over()
        return size

    def _exact_size(self, samples: KeyedSamples) -> int:
        """How many there are, up to and with the first that makes the bins too many."""
        keys, firsts = np.unique(samples.keys, return_index=True)
        firsts = np.sort(firsts[~np.isin(keys, np.array(self._bins.keys(), np.uint64))])
        spare = len(firsts) if self.max_bins is None else self.max_bins - len(self._bins)
        return int(firsts[spare]) + 1 if spare < len(firsts) else len(samples)

    def _place(self, key: int, side: int, count: int, weight: float) -> None:
        """A sample joins the nearest bin if that has room, and else gets a bin of its own."""
        room, entry = self._room, self._bins.get(key)
        if room.share and (entry := self._nearest(key)) is not None:
            if not room.takes(entry, key, side, weight):
                if entry.covers(key):
                    self._take_out(entry)
                    for piece in room.split(entry, key, side, weight):
                        self._put_in(piece)
                entry = self._bins.get(key)
            elif key < entry.low:
                self._take_out(entry)
                entry.low = key
                self._put_in(entry)
            else:
                entry.high = max(entry.high, key)
        if room.share:
            room.recent = room.recent[1], key
        entry = entry or self._bins.setdefault(key, Bin(key, key))
        self._set(entry, side, entry.count[side] + count, entry.weight[side] + weight)

    def _withdraw(self, key: int, side: int, count: int, weight: float) -> None:
        if (entry := self._nearest(key)) is None:
            raise KeyError(key)
        self._room.totals[side] = max(self._room.totals[side] - weight, 0.0)
        if entry.count[side] > count and entry.weight[side] >= weight:
            self._set(entry, side, entry.count[side] - count, entry.weight[side] - weight)
        elif self._room.share:
            self._borrow(entry, side, count, weight)
        else:  # it takes all the weight, so that no residue stays behind
            self._set(entry, side, entry.count[side] - count, 0.0)
        if self._room.share:
            self._settle_doubts(entry, side)
        if not any((*entry.count, *entry.below, *entry.above)):
            del self._bins[entry.low]

    def _settle_doubts(self, start: Bin, side: int) -> None:
        """No more can belong beyond a bin than it and the doubt behind it hold. So as bins run low,
        the doubts that old samples left go too. A trace stays, as the counts may yet be astray."""
        place = self._bins.index(start.low)
        for name, places in (
            ("below", range(place + 1, len(self._bins))),
            ("above", range(place - 1, -1, -1)),
        ):
            entry = start
            for at in places:
                most = max(getattr(entry, name)[side] + entry.weight[side], sys.float_info.min)
                entry = self._bins.peekitem(at)[1]
                if getattr(entry, name)[side] <= most:
                    break
                setattr(entry, name, replaced(getattr(entry, name), side, most))

    def _borrow(self, entry: Bin, side: int, count: int, weight: float) -> None:
        """A split may have counted a sample in another bin, so what its own lacks is taken from
        the next ones, across cuts that are in doubt, and the doubts move with it.

        A count must be found somewhere. If both directions fail, any cut will do.
        """
        direction = 1 if entry.above[side] >= entry.below[side] else -1
        for sweep in range(4):
            while sweep < 2 or count:
                count, weight = count - entry.count[side], weight - entry.weight[side]
                self._set(entry, side, max(-count, 0), max(-weight, 0.0) if count < 0 else 0.0)
                count, weight = count + entry.count[side], weight + entry.weight[side]
                if not (count or weight):
                    return
                if not 0 <= (place := self._bins.index(entry.low) + direction) < len(self._bins):
                    break
                other = self._bins.peekitem(place)[1]
                lower, upper = (entry, other)[::direction]
                is_doubted = lower.above[side] + upper.below[side]
                if sweep < 2 and not (is_doubted and key_beside(lower.high, 1) == upper.low):
                    break
                lower.above = plus(lower.above, side, -direction * weight)
                upper.below = plus(upper.below, side, direction * weight)
                entry = other
            direction = -direction

    def _nearest(self, key: int) -> Bin | None:
        """The bin that covers `key`, or else the one that shares more of its high bits."""
        if (entry := self._bins.get(key)) is not None:
            return entry
        place = self._bins.bisect_right(key)
        lower = self._bins.peekitem(place - 1)[1] if place else None
        if place == len(self._bins) or (lower and key <= lower.high):
            return lower
        upper = self._bins.peekitem(place)[1]
        return lower if lower and key ^ lower.high < key ^ upper.low else upper

    def _set(self, entry: Bin, side: int, count: int, weight: float) -> None:
        if self._pairs is not None:
            self._pairs.change(entry.low, side, weight - entry.weight[side])
        entry.count[side], entry.weight[side] = count, weight

    def _take_out(self, entry: Bin) -> None:
        self._bins[entry.low] = twin = Bin(entry.low, entry.high, weight=entry.weight.copy())
        for side in (0, 1):
            self._set(twin, side, 0, 0.0)
        del self._bins[entry.low]

    def _put_in(self, entry: Bin) -> None:
        self._bins[entry.low] = entry
        weights, entry.weight = entry.weight, [0.0, 0.0]
        for side in (0, 1):
            self._set(entry, side, entry.count[side], weights[side])

    @property
    def _is_over(self) -> bool:
        return self.max_bins is not None and len(self._bins) > self.max_bins

    def _compact_if_over(self) -> None:
        if self._is_over and self.max_bins:
            bins = merging.compact(list(self._bins.values()), self._room, self.max_bins)
            self._replace_bins(bins, self._room)

    def _clear_if_empty(self) -> None:
        if not (self.weights[0].count or self.weights[1].count):
            self._replace_bins([], Room(EXACT))

    def _replace_bins(self, bins: Iterable[Bin], room: Room) -> None:
        self._bins = SortedDict((entry.low, entry) for entry in bins)
        self._room, self._pairs = room, None


def _tally_of(terms: Floats) -> Tally:
    return Tally(len(terms), float(terms.sum()), float((terms * terms).sum()))
