"""Read a column of times in any spelling, with a reader of single texts, a day at a time.

Whole times hardly repeat, but with the digits of their clocks set to 0 they do. So only those
*stems* are read, and the digits are added. Nothing here knows a spelling: the reader itself shows
which digits are the clock, and each stem is tried with its earliest clock and with its latest.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import SECOND
from streameval.logs.values import arrays

Read = Callable[[str], float]

_ZERO = ord("0")
_HOUR = 3600 * SECOND
# The digits of the last moment of a day, by the microseconds that each counts.
_LATEST = {10 * _HOUR: 2, _HOUR: 3, 600 * SECOND: 5, 60 * SECOND: 9, 10 * SECOND: 5}
_LATEST |= {10**power: 9 for power in range(7)}
_FEW = 100  # texts, which are read sooner than a clock is found
_TRIES = 6
_LONGEST = 80
_EXACT = 2**53 / SECOND - 86_400  # seconds up to which a float holds each microsecond


class _Digit(NamedTuple):
    """A digit of a clock: its place from the text's end, and the microseconds that it counts."""

    place: int
    worth: int


_Clock = tuple[_Digit, ...]


def read_times(text: pa.Array, read: Read) -> Floats:
    """Return what `read` gives for each text, which is seconds or NaN. A null is blank."""
    seconds, rows = np.full(len(text), np.nan), np.arange(len(text))
    for attempt in range(_TRIES):
        if len(rows) <= _FEW:
            break
        example = text[len(rows) * attempt // _TRIES].as_py() or ""
        if clock := _clock_of(example.encode(), read):
            seconds[rows] = found = _by_stems(text, clock, read)
            rows, text = rows[np.isnan(found)], arrays.select(text, np.isnan(found))
    codes, others = arrays.distinct(text)
    seconds[rows] = np.array([*map(read, others)])[codes]
    return seconds


def _clock_of(example: bytes, read: Read) -> _Clock:
    """Find the digits of the clock by changing each. It has the hours only if there are 24."""
    if len(example) > _LONGEST or re.search(rb"[.,]\d{7}", example):  # which would be rounded
        return ()
    places: dict[int, int] = {}
    for found in re.finditer(rb"\d", example):
        before, after = example[: found.start()], example[found.end() :]
        zero, one = (read((before + digit + after).decode()) for digit in (b"0", b"1"))
        with suppress(ValueError):  # of a NaN
            places.setdefault(round((one - zero) * SECOND), len(after) + 1)
    clock = tuple(_Digit(places[worth], worth) for worth in _LATEST if worth in places)
    if not {600 * SECOND, 60 * SECOND} <= places.keys():
        return ()
    if {10 * _HOUR, _HOUR} <= places.keys() and not math.isnan(_start_of(example, clock, read)):
        return clock
    return tuple(digit for digit in clock if digit.worth < _HOUR)


@lru_cache(maxsize=1 << 14)
def _start_of(text: bytes, clock: _Clock, read: Read) -> float:
    """Return the time with the clock at 0, or NaN unless its digits count as they should."""
    earliest, latest, span = bytearray(text), bytearray(text), 0
    for place, worth in clock:
        earliest[-place], latest[-place] = _ZERO, _ZERO + _LATEST[worth]
        span += worth * _LATEST[worth]
    start, end = read(earliest.decode()), read(latest.decode())
    if abs(start) < _EXACT and start.is_integer() and end == (start * SECOND + span) / SECOND:
        return start
    return math.nan


def _by_stems(text: pa.Array, clock: _Clock, read: Read) -> Floats:
    """Return NaN for the texts that have no such clock."""
    offsets, stored = arrays.buffers_of(text)
    ends = offsets[1:].astype(np.intp)
    lengths = np.diff(offsets)
    fits = (lengths >= max(digit.place for digit in clock)) & (lengths <= _LONGEST)
    if text.null_count:
        fits &= arrays.to_mask(text.is_valid())
    elapsed = np.zeros(len(text), np.int64)
    for place, worth in clock:
        digits = stored.take(ends - place, mode="clip") - _ZERO
        fits &= digits <= (9 if worth == _HOUR else _LATEST[worth])
        elapsed += digits * np.int64(worth)
    fits &= elapsed < 24 * _HOUR
    stems, ends = stored.copy(), ends[fits]
    for place, _ in clock:
        stems[ends - place] = _ZERO
    coded = arrays.select(arrays.from_bytes(stems.data, offsets), fits).dictionary_encode()
    seconds = np.full(len(text), np.nan)
    if 2 * len(coded.dictionary) < len(coded):  # a stem is read twice
        starts = np.array([_start_of(stem, clock, read) for stem in coded.dictionary.to_pylist()])
        codes = arrays.to_numpy(coded.indices, np.intp, 0)
        seconds[fits] = (starts[codes] * SECOND + elapsed[fits]) / SECOND
    return seconds
