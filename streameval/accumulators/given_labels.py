"""The values behind true and false, which a state does not keep."""

from collections.abc import Hashable, Mapping

from streameval.accumulators.binary_values import (
    why_meaning_is_open,
    why_pairs_differ,
    why_positive_is_absent,
    why_shifted,
)
from streameval.errors import InputError, quoted

Meanings = Mapping[str | int, bool]
"""Whether each value was taken as positive."""

NO_PREDICTION = "(no prediction)"
"""The class that stands for None in river, which is no label to an evaluator. Pickles hold it."""

_MOST_NEGATIVES = 20


class GivenLabels:
    """The values that each column of labels or decisions has had. They outlast any window.

    One thread may read while others note values.

    Attributes
    ----------
    cached
        For y_true and for y_pred, some of the values with their meanings, as they were given.
    """

    __slots__ = ("_columns", "_doubt", "_notes", "cached", "size")

    def __init__(self) -> None:
        self._columns: dict[str, dict[str | int, bool]] = {}
        self._notes: tuple[tuple[str, str | int], ...] = ()
        self.size = 0  # of the notes
        self._doubt: tuple[object, str | None] = self._notes, None
        self.cached: tuple[dict[Hashable, bool], ...] = ({}, {})

    def note(self, column: str, value: Hashable, is_positive: bool) -> None:
        seen, name = self._columns.setdefault(column, {}), _storable(value)
        if name == NO_PREDICTION:
            return
        if name not in seen and (is_positive or len(seen) < _MOST_NEGATIVES):
            seen[name] = is_positive
            self._notes += ((column, name),)
            self.size = len(self._notes)

    def note_negative(self, column: str, value: int) -> None:
        """Note 0 or -1 where no class is named as positive. They cannot both be the negative."""
        if value not in self._columns.get(column, ()):
            if doubt := self._why_meaning_is_open((column, value)):
                raise InputError(f"{doubt}; recode it, or pass positive=1 if both are negative")
            self.note(column, value, False)

    def doubt(self, positive: Hashable) -> str | None:
        """Why the values may not mean what they were taken for. `positive` never changes."""
        if self._doubt[0] is not (notes := self._notes):
            if positive is None:
                self._doubt = notes, self._why_meaning_is_open()
            else:
                columns = self.columns()
                why = why_positive_is_absent(columns, positive)
                why = why or why_pairs_differ(columns, positive) or why_shifted(columns)
                self._doubt = notes, why
        return self._doubt[1]

    def _why_meaning_is_open(self, *further: tuple[str, int]) -> str | None:
        negatives: dict[str, list[Hashable]] = {}
        for column, value in (*self._notes, *further):
            if value in (0, -1):
                negatives.setdefault(column, []).append(value)
        return why_meaning_is_open(
            {name: sorted(negatives[name], key=str) for name in sorted(negatives)}
        )

    def truncate(self, size: int) -> None:
        """Forget the values after the first so many."""
        for column, name in self._notes[size:]:
            self._columns[column].pop(name, None)
            for cache in self.cached:
                cache.clear()
        self._notes = self._notes[:size]
        self.size = len(self._notes)

    def of_column(self, column: str) -> Meanings:
        """Return the column's values, which follow any further notes."""
        return self._columns.setdefault(column, {})

    def columns(self) -> dict[str, Meanings]:
        columns = sorted(self._columns.copy().items())
        return {column: seen.copy() for column, seen in columns if seen}

    def absorb(self, other: "GivenLabels") -> None:
        self.restore(other.dump())

    def dump(self) -> dict[str, list[tuple[str | int, bool]]]:
        return {column: sorted(seen.items(), key=repr) for column, seen in self.columns().items()}

    def restore(self, dump: Mapping[str, list[tuple[str | int, bool]]]) -> None:
        for column, seen in dict(dump).items():
            for value, is_positive in seen:
                self.note(column, value, bool(is_positive))


class Tentative:
    """A block after which the values that it noted are forgotten, if it raised."""

    __slots__ = ("_given", "_size")

    def __init__(self, given: GivenLabels) -> None:
        self._given, self._size = given, given.size

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is not None:
            self._given.truncate(self._size)


def _storable(value: Hashable) -> str | int:
    if isinstance(value, str):
        return str.__str__(value)  # an enum's member as its value
    if isinstance(value, int):
        return value if isinstance(value, bool) else int(value)
    return quoted(value)
