"""Number the features as they appear, and put their columns into one matrix."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.features import (
    ALL_FEATURES,
    BLANK,
    MAX_FEATURES,
    UNKNOWN,
    FeatureCodes,
    widened,
)
from streameval.accumulators.state import Dump
from streameval.logs.values.features import FeatureColumn
from streameval.pipeline.features.spellings import LONGEST, CommonValues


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
        if not (self.takes_all and isinstance(name, str) and 0 < len(name) <= LONGEST):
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
        """Spell a value for a condition, if it has a spelling that selects just its rows."""
        return self._values[name].text_of(code)

    def common_texts(self, name: str) -> dict[int, str]:
        """Return the texts of a column's common values, by their codes."""
        return {code: text for code, text in self._values[name].texts.items() if text is not None}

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

    def keep_only(self, matrix: FeatureCodes) -> None:
        """Forget the texts that none of these rows has."""
        matrix = widened(matrix, len(self.columns))
        for name, number in self.watched.items():
            self._values[name].keep_only(matrix[:, number])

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
