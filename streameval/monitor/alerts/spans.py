"""Sums of outcomes for spans of predictions, which are short while recent and longer with age.

A prediction's *key* is a complex number: its time, and its place among those that share the time.
numpy orders complex numbers by the one and then the other. An outcome is added to the span that
holds its key, whenever it comes, so the order of arrival does not change the sums from any span on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats, Ints

OrderKeys = NDArray[np.complex128]

_FAR = 2.0**63
EARLIEST, LATEST = complex(-_FAR, 0), complex(_FAR, 0)

SUMS = WHOLE, WORSE, WORSE_SQUARED, BETTER, BETTER_SQUARED = range(5)
"""What is summed for each group of outcomes: their weight, and how far they lie past the limit."""

_ONE_EACH, _MOST_TOGETHER = 4096, 8  # outcomes of one batch that get a span each, and in one span


def keys_of(times: Ints, places: Ints) -> OrderKeys:
    keys = np.empty(len(times), complex)
    keys.real, keys.imag = times, places
    return keys


def in_order(key: complex) -> tuple[float, float]:
    """Return a key as a pair, since Python does not compare complex numbers."""
    return key.real, key.imag


def start_of_time(time: float) -> complex:
    """Return a key before those of all predictions at a time."""
    return complex(time, -_FAR)


class Excesses(NamedTuple):
    """Outcomes in order of their keys.

    Attributes
    ----------
    counts
        What each adds to the number of outcomes.
    wholes, excesses
        Weighted. An excess is positive on the bad side of the limit.
    """

    keys: OrderKeys
    groups: Ints
    counts: Floats
    wholes: Floats
    excesses: Floats
    weights: Floats

    def at(self, rows: Ints | Bools | slice) -> Self:
        columns: list[Any] = [column[rows] for column in self]
        return type(self)(*columns)

    def summed(self, spans: Ints, size: int, groups: int) -> Floats:
        """Return the sums of `size` spans, given the span of each outcome."""
        sums = np.empty((1 + groups * len(SUMS), size))
        sums[0] = np.bincount(spans, self.counts, size)
        cells = spans if groups == 1 else self.groups * size + spans
        worse = np.maximum(self.excesses, 0)
        better = worse - self.excesses
        for place, terms in enumerate((self.wholes, worse, worse**2, better, better**2), 1):
            sums[place :: len(SUMS)] = np.bincount(cells, terms, groups * size).reshape(groups, -1)
        return sums


class SpanSums(NamedTuple):
    """Ranges of keys, in order and apart, with a column of `sums` each. It is never changed."""

    firsts: OrderKeys
    lasts: OrderKeys
    sums: Floats

    @classmethod
    def empty(cls, groups: int) -> Self:
        return cls(
            np.empty(0, complex), np.empty(0, complex), np.empty((1 + groups * len(SUMS), 0))
        )

    @classmethod
    def of_table(cls, table: Floats) -> Self:
        return cls(table[0] + 1j * table[1], table[2] + 1j * table[3], table[4:])

    def table(self) -> Floats:
        """Return all as real numbers, with a column for each span."""
        firsts, lasts = self.firsts, self.lasts
        return np.concatenate([[firsts.real, firsts.imag, lasts.real, lasts.imag], self.sums])

    @property
    def size(self) -> int:
        return len(self.firsts)

    @property
    def counts(self) -> Floats:
        counts: Floats = self.sums[0]
        return counts

    @property
    def by_group(self) -> Floats:
        """The sums by group, kind of sum and span."""
        return self.sums[1:].reshape(len(self.sums) // len(SUMS), len(SUMS), self.size)

    @property
    def start_a_time(self) -> Bools:
        """Which spans share no time with the one before, so that a log can be cut at them."""
        return np.append(True, self.firsts.real[1:] > self.lasts.real[:-1])

    def place_of(self, key: complex) -> int:
        """Return the place of the first span that does not end before the key."""
        return int(self.lasts.searchsorted(key))

    def start_of(self, index: int) -> complex:
        """Return the earliest key that counts from a span on, with labels that are yet to come."""
        first = complex(self.firsts[index])
        if index == 0 or self.lasts[index - 1].real < first.real:
            return start_of_time(first.real)
        return first

    def plus(self, rows: Excesses, cuts: Sequence[complex] = ()) -> Self:
        """Add outcomes. Those outside every span make new ones, none of which crosses a cut."""
        if not len(rows.keys):
            return self
        groups, places, inside = len(self.by_group), *self._find(rows.keys)
        sums = self.sums
        if inside.any():
            sums = sums + rows.at(inside).summed(places[inside], self.size, groups)
            if inside.all():
                return self._replace(sums=sums)
            rows, places = rows.at(~inside), places[~inside]
        starts = _starts(rows.keys, places, cuts)
        heads = np.flatnonzero(starts)
        new = (
            rows.keys[heads],
            rows.keys[np.append(heads[1:], len(starts)) - 1],
            rows.summed(starts.cumsum() - 1, len(heads), groups),
        )
        old = self.firsts, self.lasts, sums
        columns: list[Any] = [np.concatenate(pair, -1) for pair in zip(old, new, strict=True)]
        if places[0] == self.size:
            return type(self)(*columns)
        order = np.append(2 * np.arange(self.size) + 1, 2 * places[heads]).argsort(kind="stable")
        return type(self)(*(column.take(order, -1) for column in columns))

    def minus(self, rows: Excesses) -> Self:
        """Take outcomes out. One that is in no span was never added."""
        places, inside = self._find(rows.keys)
        sums = self.sums - rows.at(inside).summed(places[inside], self.size, len(self.by_group))
        sums[sums <= 1e-12 * self.sums] = 0  # what rounding has left
        return self._replace(sums=sums)

    def thinned(self, room: int, cuts: Sequence[complex]) -> Self:
        """Merge neighbours until about `room` spans are left, but none across a cut.

        Each then holds at most a fixed share of the outcomes that follow it.
        """
        later = np.append(0, (self.counts[::-1] + 1e-3).cumsum())  # by spans from the end
        growth = (1 + later[-1]) ** (1 / room)
        reach = later.searchsorted((later + 1) * growth, "right") - 1
        places = np.arange(self.size + 1)
        # A span ends where the time changes, if it can.
        clean = np.maximum.accumulate(places * np.append(True, self.start_a_time[::-1]))[reach]
        steps = np.maximum(np.where(clean > places, clean, reach), places + 1)
        kept, back = {0, *map(self.place_of, cuts)} - {self.size}, 0
        while (back := int(steps[back])) < self.size:
            kept.add(self.size - back)
        heads = np.array(sorted(kept))
        tails = np.append(heads[1:], self.size) - 1
        return type(self)(
            self.firsts[heads], self.lasts[tails], np.add.reduceat(self.sums, heads, 1)
        )

    def _find(self, keys: OrderKeys) -> tuple[Ints, Bools]:
        """Return the span that holds each key or follows it, and whether it holds it."""
        if not (self.size and len(keys)) or self.lasts[-1] < keys[0]:
            return np.full(len(keys), self.size), np.zeros(len(keys), np.bool_)
        places = self.lasts.searchsorted(keys)
        return places, np.append(self.firsts, LATEST)[places] <= keys


def _starts(keys: OrderKeys, gaps: Ints, cuts: Sequence[complex]) -> Bools:
    """Say which outcomes start a span, given the gap between earlier spans that each is in."""
    starts = np.append(True, keys[1:] != keys[:-1])
    if (together := min(len(keys) // _ONE_EACH, _MOST_TOGETHER)) < 2:
        return starts
    wanted = np.zeros(len(keys) + 1, np.bool_)
    wanted[np.flatnonzero(starts)[::together]] = True
    wanted[keys.searchsorted(np.array(cuts, complex))] = True
    is_tied = keys.real[1:] == keys.real[:-1]
    wanted[1:-1] |= (gaps[1:] != gaps[:-1]) | (~is_tied & np.append(is_tied[1:], False))
    return wanted[:-1]
