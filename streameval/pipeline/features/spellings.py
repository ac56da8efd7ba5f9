"""Learn how a log spells a column's common values, so that a condition can name them.

A code is not enough for that: a text's is a hash, and a number's is shared by all that agree in
about seven digits, as 1.1 and 1.10 do. Of a value that is not common, only the code is ever held.
"""

import struct
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.canonical import canonical_text, segment_text
from streameval.accumulators.features import BLANK, EXACT_BELOW, FeatureCodes, numbers_of
from streameval.logs.values import arrays
from streameval.logs.values.features import FeatureColumn

COMMON, AMONG = 20, 20_000
"""A value's text is kept only once so many of so many rows have had it."""

LONGEST = 256
"""The characters of a text that is kept, or of a column's name."""

_AMONG_NUMBERS = 2000  # a rarer number can still be named by a range
_STRIDE, _FEWEST_GLANCED = 31, 64  # after a column's first rows, one number in 31 is looked at
_MOST_TEXTS, _SLOT_BITS = 500, 12
_NONE = np.empty(0, np.uint32)


class CommonValues:
    """The texts of one column's common values.

    Attributes
    ----------
    texts
        By code. It is None for a code that several values share.
    recent, rows
        The latest codes without a text, and the number of rows that they are from.
    """

    def __init__(self) -> None:
        self.texts: dict[int, str | None] = {}
        self.recent, self.rows = _NONE, 0
        self._known = np.full(1 << _SLOT_BITS, BLANK)  # most of the codes in `texts`, by slot
        self._numbers = _NONE  # the codes of numbers that have a text, or are on trial
        self._trials: dict[int, tuple[str, int]] = {}  # a long number, and the rows that had it
        self._seen, self._owed = 0, 0.0  # rows, and those of them that are due a glance

    def note(self, column: FeatureColumn) -> None:
        """Count some rows towards new texts, and check the known numbers against them."""
        if column.texts is None:
            return
        size = len(column.codes)
        glanced = self._glance(size)
        if column.are_numbers:
            self._count(column, glanced, _AMONG_NUMBERS)
        else:
            self._count(column, np.arange(size), AMONG)
        if len(self._numbers) and len(glanced):
            self._check(column, glanced[_are_among(column.codes[glanced], self._numbers)])

    def text_of(self, code: int) -> str | None:
        """Spell a value. It is None unless that is blank, common, or a short whole number."""
        if code == int(BLANK):
            return ""
        if code in self.texts:
            return self.texts[code]
        number = _number_of(code)
        if abs(number) < EXACT_BELOW and number.is_integer():
            return str(int(number))
        return None

    def learn(self, texts: Iterable[tuple[int, str | None]]) -> None:
        """Add texts. Past the limit the oldest go, and any that are still common come back."""
        for code, text in texts:
            known = self.texts.get(code, text)
            if known is None or text is None or segment_text(known) != segment_text(text):
                self.texts[code] = None
            elif len(text) <= LONGEST:
                self.texts[code] = known
        self.texts = dict(list(self.texts.items())[-_MOST_TEXTS:])
        self._trials = dict(list(self._trials.items())[-_MOST_TEXTS:])
        codes = np.array([*self.texts, *self._trials], np.uint32)
        self._known[:] = BLANK
        self._known[_slots(codes)] = codes
        named = [code for code, text in self.texts.items() if text is not None]
        numbers = np.array([*named, *self._trials], np.uint32)
        self._numbers = np.sort(numbers[~np.isnan(numbers_of(numbers))])

    def keep_only(self, codes: FeatureCodes) -> None:
        """Forget every value but those of these codes, and start the counts afresh."""
        known = np.array(list(self.texts), np.uint32)
        kept = [(code, self.texts[code]) for code in known[np.isin(known, codes)].tolist()]
        self.texts, self._trials, self.recent, self.rows = {}, {}, _NONE, 0
        self.learn(kept)

    def _glance(self, size: int) -> Ints:
        """Choose the rows of a batch whose numbers to look at. Most small batches have none."""
        first = min(max(AMONG - self._seen, 0), size)
        self._seen += size
        self._owed += (size - first) / _STRIDE
        count = min(int(self._owed), size - first)
        if count < min(_FEWEST_GLANCED, size - first) or not count:
            return np.arange(first)
        self._owed -= count
        later = np.arange(count) * (size - first) // count
        return np.append(np.arange(first), first + later) if first else later

    def _count(self, column: FeatureColumn, counted: Ints, among: int) -> None:
        for start in range(0, len(counted), among):
            rows = counted[start : start + among]
            if self.rows >= among:
                self.recent, self.rows = _NONE, 0
            self.rows += len(rows)
            codes = column.codes.take(rows)
            are_new = (self._known.take(_slots(codes)) != codes) & (codes != BLANK)
            rows, codes = rows.compress(are_new), codes.compress(are_new)
            if len(rows) and len(common := self._take_common(codes)):
                rows = rows[_are_among(codes, common)]
                self._admit(column, rows[np.unique(column.codes[rows], return_index=True)[1]])

    def _take_common(self, codes: FeatureCodes) -> FeatureCodes:
        """Add some codes to the recent ones, and take out those that are common."""
        recent = np.sort(np.append(self.recent, codes))
        later = recent[COMMON - 1 :]
        common: FeatureCodes = later[later == recent[: len(later)]]
        self.recent = recent[~_are_among(recent, common)] if len(common) else recent
        return common

    def _admit(self, column: FeatureColumn, rows: Ints) -> None:
        """Learn the texts of some rows. A long number goes on trial, as many cards share a code."""
        learned = []
        for code, text in _spelled(column, rows):
            if abs(_number_of(code)) >= EXACT_BELOW and code not in self.texts:
                self._trials.setdefault(code, (text, 0))
            else:
                learned.append((code, text))
        self.learn(learned)

    def _check(self, column: FeatureColumn, rows: Ints) -> None:
        """Find the codes that turn out to be shared, and the long numbers that are common."""
        found: list[tuple[int, str | None]] = []
        for (code, text), count in _spelled(column, rows).items():
            if code in self._trials:
                tried, earlier = self._trials[code]
                self._trials[code] = tried, earlier + count
                if tried != text:
                    found.append((code, None))
                elif earlier + count >= COMMON:
                    found.append((code, text))
            elif segment_text(self.texts[code] or text) != segment_text(text):
                found.append((code, None))
        for code, _ in found:
            self._trials.pop(code, None)
        if found:
            self.learn(found)


def _spelled(column: FeatureColumn, rows: Ints) -> Counter[tuple[int, str]]:
    """Count some rows by their code and their text."""
    assert column.texts is not None
    cells = arrays.take(column.texts, rows)
    if pa.types.is_dictionary(cells.type):  # which may list far more values than these rows have
        cells = cells.dictionary_decode()
    places, texts = arrays.distinct(cells)
    codes, counts = np.empty(len(texts), np.uint32), np.bincount(places)
    codes[places] = column.codes[rows]
    found = Counter[tuple[int, str]]()
    for place in np.flatnonzero(counts).tolist():
        found[int(codes[place]), canonical_text(texts[place])] += int(counts[place])
    return found


def _are_among(codes: FeatureCodes, ordered: FeatureCodes) -> Bools:
    """`np.isin` would sort the many codes to find these few."""
    slots = np.zeros(1 << _SLOT_BITS, np.bool_)
    slots[_slots(ordered)] = True
    found: Bools = slots.take(_slots(codes))
    likely = codes[found]
    found[found] = ordered.take(ordered.searchsorted(likely), mode="clip") == likely
    return found


def _number_of(code: int) -> float:
    number: float = struct.unpack("<f", code.to_bytes(4, "little"))[0]
    return number


def _slots(codes: FeatureCodes) -> FeatureCodes:
    slots: FeatureCodes = codes * np.uint32(0x9E3779B1) >> np.uint32(32 - _SLOT_BITS)
    return slots
