"""Signed sums under keys of one word each: a cohort's start, and a code for what is counted.

A label is taken back by adding its opposite, and tables merge by putting their rows together.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.pipeline.delays.scales import SHORTEST_COHORT, cohort_starts

CODES = SHORTEST_COHORT - 1
"""The bits of a key that hold its code. No cohort's start has any of them set."""

_FEW_ROWS, _ROWS_PER_ARRAY = 512, 16  # an array of its own costs as much as so many rows


class Sums(NamedTuple):
    """Rising keys. `sums` has a column of counts, and with weights their sums and their squares."""

    keys: Ints
    sums: Floats

    @classmethod
    def of_events(cls, keys: Ints, weights: Floats | None, sign: int) -> Self:
        """Count each event `sign` times."""
        if weights is not None:
            terms = np.stack([np.ones(len(keys)), weights, weights * weights], 1)
            return cls.added_up(keys, sign * terms)
        keys = np.sort(keys)
        starts = _run_starts(keys)
        return cls(keys[starts], np.diff(starts, append=len(keys))[:, None] * float(sign))

    @classmethod
    def added_up(cls, keys: Ints, sums: Floats) -> Self:
        order = keys.argsort(kind="stable")  # which is quick on runs that are in order
        starts = _run_starts(keys := keys[order])
        return cls(keys[starts], np.add.reduceat(sums.take(order, 0), starts))

    @classmethod
    def unpacked(cls, text: str) -> Self:
        try:
            data = zlib.decompress(b64decode(text))
        except zlib.error as error:
            raise ValueError(str(error)) from None
        size, *_ = words = np.frombuffer(data, "<i8", 1)
        keys = np.frombuffer(data, "<i8", size, words.nbytes).cumsum()
        sums = np.frombuffer(data, "<f8", offset=words.nbytes + keys.nbytes)
        return cls(keys, sums.reshape(size, -1) if size else np.empty((0, 1)))

    def packed(self) -> str:
        """Return the number of rows, the steps between their keys, and their sums, as text."""
        words = np.append(len(self.keys), np.diff(self.keys, prepend=0)).astype("<i8")
        data = words.tobytes() + self.sums.astype("<f8").tobytes()
        return b64encode(zlib.compress(data, 1)).decode()


class SumTable:
    """Rows as they came. They are added up when they are read, and whenever they have doubled."""

    __slots__ = ("_latest", "_loose", "_parts")

    def __init__(self, parts: Sequence[Sums] = ()) -> None:
        self._parts, self._loose = list(parts), 0
        self._latest: int | None = None  # at which it was last added up, if nothing has come since

    def add(self, part: Sums, latest: int) -> None:
        self._parts.append(part)
        self._latest, self._loose = None, self._loose + len(part.keys) + _ROWS_PER_ARRAY
        if self._loose > _FEW_ROWS + len(self._parts[0].keys):
            self.read(latest)

    def read(self, latest: int) -> Sums:
        """Return one row for each key that has a count, in the cohorts as of `latest`."""
        parts = [part for part in self._parts if len(part.keys)]
        if not parts:
            return Sums(np.empty(0, np.int64), np.empty((0, 1)))
        if self._latest != latest:
            keys, width = (
                np.concatenate([p.keys for p in parts]),
                max(p.sums.shape[1] for p in parts),
            )
            sums = np.concatenate([np.broadcast_to(p.sums, (len(p.keys), width)) for p in parts])
            keys, sums = Sums.added_up(cohort_starts(keys, latest) | keys & CODES, sums)
            if not (kept := sums[:, 0] != 0).all():
                keys, sums = keys[kept], sums[kept]
            self._parts, self._loose, self._latest = [Sums(keys, sums)], 0, latest
        return self._parts[0]


def _run_starts(keys: Ints) -> Ints:
    is_first = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)
