"""Number the features as they appear, and learn the texts of their common values."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.features import (
    ALL_FEATURES,
    BLANK,
    EXACT_BELOW,
    MAX_FEATURES,
    UNKNOWN,
    FeatureCodes,
    numbers_of,
    widened,
)
from streameval.accumulators.state import Dump
from streameval.logs.values import arrays
from streameval.logs.values.features import FeatureColumn

COMMON, AMONG = 20, 20_000
"""A value's text is kept only once so many of so many rows have had it."""

_MOST_TEXTS, _LONGEST = 500, 256  # of a column; and the characters of a text or a column's name
_SLOT_BITS = 12
_NONE = np.empty(0, np.uint32)


class CommonValues:
    """The texts of one column's common values. Of any other value, only its code is ever held."""

    def __init__(self) -> None:
        self.texts: dict[int, str] = {}
        self.recent, self.rows = _NONE, 0  # the codes without a text, among so many rows
        self._known = np.full(1 << _SLOT_BITS, BLANK)  # most of the codes with a text, by slot

    def note(self, column: FeatureColumn) -> None:
        if column.texts is None:
            return
        for start in range(0, len(column.codes), AMONG):
            codes = column.codes[start : start + AMONG]
            if self.rows >= AMONG:
                self.recent, self.rows = _NONE, 0
            self.rows += len(codes)
            rows = np.flatnonzero((self._known.take(_slots(codes)) != codes) & (codes != BLANK))
            rows = rows[_are_exact(codes[rows])]
            if len(rows) and len(common := self._count(codes[rows])):
                rows = rows[np.isin(codes[rows], common)]
                rows = rows[np.unique(codes[rows], return_index=True)[1]]
                texts = arrays.to_text(arrays.take(column.texts, rows + start)).to_pylist()
                self.learn(zip(codes[rows].tolist(), map(canonical_text, texts), strict=True))

    def learn(self, texts: Iterable[tuple[int, str]]) -> None:
        """Past the limit the oldest go, and any that are still common come back."""
        self.texts |= {code: text for code, text in texts if len(text) <= _LONGEST}
        if len(self.texts) > _MOST_TEXTS:
            self.texts = dict(list(self.texts.items())[-_MOST_TEXTS:])
        known = np.array(list(self.texts), np.uint32)
        self._known[:] = BLANK
        self._known[_slots(known)] = known

    def _count(self, codes: FeatureCodes) -> FeatureCodes:
        """Add some codes to the recent ones, and take out those that are common."""
        recent = np.sort(np.append(self.recent, codes))
        later = recent[COMMON - 1 :]
        common = np.unique(later[later == recent[: len(later)]])
        self.recent = recent[~np.isin(recent, common)] if len(common) else recent
        return common


def _are_exact(codes: FeatureCodes) -> Bools:
    """Say which stand for one value. Long numbers that start alike, as cards do, share a code."""
    numbers = numbers_of(codes)
    exact: Bools = ~((np.abs(numbers) >= EXACT_BELOW) | (np.floor(numbers) < numbers))
    return exact


def _slots(codes: FeatureCodes) -> FeatureCodes:
    slots: FeatureCodes = codes * np.uint32(0x9E3779B1) >> np.uint32(32 - _SLOT_BITS)
    return slots


class FeatureIndex:
    """For the `named` features of a spec. With any, the segments' columns are features too.

    Attributes
    ----------
    columns
        The name of each column of `Events.features`. One that is no longer watched keeps its place.
    watched
        The number of each that is watched today.
    first_places
        For those that a change of settings added, the place of the first prediction that has them.
    is_full
        Whether some column was left out for lack of room.
    """

    def __init__(self, named: Sequence[str], by: Sequence[str]) -> None:
        self.takes_all = ALL_FEATURES in named
        self.named = [name for name in (*by, *named) if named and name != ALL_FEATURES]
        self.columns: list[str] = []
        self.watched: dict[str, int] = {}
        self.first_places: dict[str, int] = {}
        self.all_from = 0  # the first place of columns that are yet to appear
        self.is_full = False
        self._values: dict[str, CommonValues] = {}
        self.numbers(self.named)

    def wants(self, name: object) -> bool:
        """Whether a call's or a request's field of this name would be kept."""
        if name in self.watched:
            return True
        if not (self.takes_all and isinstance(name, str) and 0 < len(name) <= _LONGEST):
            return False
        return name.isprintable()

    def numbers(self, names: Iterable[str]) -> list[int | None]:
        """Return the number of each column, or None if it is not wanted or has no room."""
        return [self._number(name) for name in names]

    def matrix(self, columns: Mapping[str, FeatureColumn], size: int) -> FeatureCodes | None:
        """Put some rows' columns in their places, and note their values."""
        numbers = self.numbers(columns)
        if not self.watched:
            return None
        by_column = np.full((len(self.columns), size), BLANK)
        for number, (name, column) in zip(numbers, columns.items(), strict=True):
            if number is not None:
                by_column[number] = column.codes
                self._values[name].note(column)
        return np.ascontiguousarray(by_column.T)

    def completed(self, matrix: FeatureCodes, places: Ints) -> FeatureCodes:
        """Return a matrix with all the columns, which are UNKNOWN before they were watched."""
        matrix = widened(matrix, len(self.columns))
        if not any(self.first_places.values()):
            return matrix
        firsts = np.array([self.first_places.get(name, 0) for name in self.columns])
        return np.where(places[:, None] < firsts, UNKNOWN, matrix)

    def text_of(self, name: str, code: int) -> str | None:
        """Spell a value for a condition. It is None unless it is blank, whole or common."""
        if code == BLANK:
            return ""
        if not _are_exact(codes := np.array([code], np.uint32))[0]:
            return None
        number = numbers_of(codes)[0]
        return self._values[name].texts.get(code, None if np.isnan(number) else str(int(number)))

    def absorb(self, other: Self) -> bool:
        """Add another's columns and texts. Returns whether they have the same numbers here."""
        numbers = self.numbers(other.watched)
        for name in other.watched.keys() & self.watched:
            self._values[name].learn(other._values[name].texts.items())
        self.is_full |= other.is_full
        return numbers == list(other.watched.values())

    def recoded(self, matrix: FeatureCodes, other: Self) -> FeatureCodes:
        """Return another index's matrix in the columns of this one, with only the watched ones."""
        numbers, matrix = self.numbers(other.watched), widened(matrix, len(other.columns))
        moved = np.full((len(matrix), len(self.columns)), BLANK)
        for ours, theirs in zip(numbers, other.watched.values(), strict=True):
            if ours is not None:
                moved[:, ours] = matrix[:, theirs]
        return moved

    def carry_on(self, old: Self, place: int) -> None:
        """Go on from an index with other settings. What is new here is watched from `place` on."""
        self.columns, self.watched, self._values = list(old.columns), {}, {}
        first = old.all_from if old.takes_all else place
        self.all_from = first if self.takes_all else 0
        self.first_places = dict.fromkeys(self.named, first)
        for name, number in old.watched.items():
            if self.takes_all or name in self.named:
                self.watched[name], self._values[name] = number, old._values[name]
                self.first_places[name] = old.first_places.get(name, 0)
        self.numbers(self.named)

    def dump(self) -> Dump:
        return {
            "columns": self.columns,
            "watched": self.watched,
            "first_places": self.first_places,
            "all_from": self.all_from,
            "is_full": self.is_full,
            "texts": {name: list(v.texts.items()) for name, v in self._values.items() if v.texts},
        }

    def restore(self, dump: Dump) -> None:
        self.columns, self.watched = list(dump["columns"]), dict(dump["watched"])
        self.first_places, self.all_from = dict(dump["first_places"]), dump["all_from"]
        self.is_full = dump["is_full"]
        self._values = {name: self._values.get(name) or CommonValues() for name in self.watched}
        for name, texts in dump["texts"].items():
            self._values[name].learn(texts)

    def drop_recent(self) -> None:
        """Start the counts towards new texts afresh, as they may have a forgotten row's codes."""
        for values in self._values.values():
            values.recent, values.rows = _NONE, 0

    def dump_recent(self) -> Dump:
        """The counts towards new texts, which are too large for every commit."""
        return {
            name: [values.rows, b64encode(values.recent.astype("<u4").data).decode()]
            for name, values in self._values.items()
        }

    def restore_recent(self, dump: Dump) -> None:
        for name in dump.keys() & self._values:
            values = self._values[name]
            values.rows, codes = dump[name]
            values.recent = np.frombuffer(b64decode(codes), "<u4")

    def _number(self, name: str) -> int | None:
        if name in self.watched or not (name in self.named or self.wants(name)):
            return self.watched.get(name)
        if len(self.watched) >= MAX_FEATURES and name not in self.named:
            self.is_full = True
            return None
        self.watched[name], self._values[name] = len(self.columns), CommonValues()
        self.columns.append(name)
        if self.all_from:
            self.first_places.setdefault(name, self.all_from)
        return self.watched[name]
