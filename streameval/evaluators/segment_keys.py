"""How a sample's segment is given and checked, and which segments are kept apart."""

import math
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import columns
from streameval.accumulators.canonical import canonical_text, is_interval, near_text, segment_text
from streameval.accumulators.checks import check_printable, check_whole, is_missing
from streameval.accumulators.matrices import named_columns
from streameval.accumulators.name_order import in_name_order, name_rank
from streameval.accumulators.tensors import scalar_of
from streameval.errors import InputError, listed, option, quoted
from streameval.evaluators.filters import Filter
from streameval.metrics.names import NUMBER
from streameval.reports.cautions import why_segments_are_alike
from streameval.reports.sections.places import SegmentSection

Key = tuple[Hashable, ...]
Codes = NDArray[np.integer]

DEFAULT_MAX_SEGMENTS = _FURTHER_PLACES = 1000
OVERFLOW = -1
"""The number of all the segments past the cap."""

_NUMBER_OR_BIN = re.compile(rf"({NUMBER})|[(\[]({NUMBER}|-inf), .*[)\]]")


def key_rank(key: Key) -> list[tuple[int | float | str, ...]]:
    return list(map(_value_rank, key))


def _value_rank(value: Hashable) -> tuple[int | float | str, ...]:
    """A log's numbers and bins are text, and still sort by value.

    >>> sorted(["10", "(20, 50]", "9", "(5, 20]", "DE"], key=_value_rank)
    ['(5, 20]', '9', '10', '(20, 50]', 'DE']
    """
    if isinstance(value, str) and (number := _NUMBER_OR_BIN.fullmatch(value)):
        return (*name_rank(float(number[1] or number[2])), value)
    return name_rank(value)


def _check_value(value: Any, role: str) -> Hashable:
    """A segment's value as a plain one, with every kind of blank as None and 1.0 as 1."""
    if type(value) is str and value:
        return value
    if type(value) is int:
        return check_printable(value, role)
    if isinstance(value := scalar_of(value), np.generic):
        value = value.item()
    if isinstance(value, bytes) or is_interval(value):
        value = canonical_text(value)
    if value is not None and not isinstance(value, str | int | float):
        if isinstance(value, Hashable) and is_missing(value):
            return None
        raise InputError(f"{role} must be text, a number, a boolean or None, not {quoted(value)}")
    if isinstance(value, float) and math.isinf(value):
        raise InputError(f"{role} must be finite, not {value}")
    if value == "" or is_missing(value):
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


class SegmentKeys:
    """A key is a tuple with a value for each column."""

    def __init__(self, by: str | Iterable[str]) -> None:
        self.columns: tuple[str, ...] = columns.several(by)
        names = self.columns
        if not names or not all(isinstance(c, str) for c in names) or len(set(names)) < len(names):
            raise InputError(
                f"{option('by')} must name one or more different columns, not {quoted(by)}"
            )
        self._roles = [f"the segment's {quoted(column)}" for column in names]

    def as_dict(self, key: Sequence[Hashable]) -> dict[str, Hashable]:
        return dict(zip(self.columns, key, strict=True))

    def of_sample(self, segment: Any) -> Key:
        """Other keys in `segment` are ignored, so a whole record will do."""
        return tuple(map(_check_value, self._picked(segment), self._roles))

    def of_batch(self, segment: Any, length: int) -> tuple[Codes, list[Key]]:
        """Each row's position among the distinct keys, which are in order of appearance."""
        if isinstance(segment, list | tuple):  # a dict for each sample
            rows = [columns.checked_at(row, self._picked, one) for row, one in enumerate(segment)]
            segment = {name: [row[i] for row in rows] for i, name in enumerate(self.columns)}
        codes: Codes = np.zeros(length, np.intp)
        keys: list[Key] = [()]
        for column, role in zip(self._picked(named_columns(segment)), self._roles, strict=True):
            if columns.is_single(column):
                column = columns.Coded(np.zeros(length, np.intp), [column])
            places, values = columns.coded(column, role, _check_value)
            columns.common_length(y_true=codes, segment=places)
            pairs: Sequence[Any] = range(len(values))
            if len(keys) > 1:
                places, pairs = columns.coded(codes * len(values) + places, role, lambda c, _: c)
            codes, keys = (
                places,
                [(*keys[p // len(values)], values[p % len(values)]) for p in pairs],
            )
        return codes, keys

    def check_values(self, values: Mapping[str, object]) -> dict[str, Hashable]:
        """Check the values of some of the columns."""
        if unknown := [name for name in values if name not in self.columns]:
            raise InputError(f"the segments are by {listed(self.columns)}, not {listed(unknown)}")
        return {name: _check_value(value, name) for name, value in values.items()}

    def _picked(self, segment: Any) -> list[Any]:
        try:
            return [segment[name] for name in self.columns]
        except (LookupError, TypeError):
            raise InputError(
                f"segment must be a dict with a value for each of {listed(self.columns)}"
            ) from None


class SegmentIndex:
    """Numbers segments from 0 as they appear. Past `max_segments`, the rest share `OVERFLOW`.

    Those that meet one of the `named` conditions have further places.
    Values with one canonical text are one value, which keeps the spelling that came first.
    A `vacant` segment has lost all its samples. It keeps its number, in case more are on their way.

    >>> index = SegmentIndex(["site"], max_segments=2)
    >>> [index.number((value,)) for value in (7, 2, "9", "7.0")]
    [0, 1, -1, 0]
    >>> index.in_order([-1, 0, 1]), index.values(0)
    ([1, 0, -1], {'site': 7})
    """

    def __init__(self, by: Sequence[str], max_segments: int, named: Sequence[Filter] = ()) -> None:
        self.by, self.named = tuple(by), named
        self.max_segments = check_whole(max_segments, option("max_segments"), 1)
        self._category_places: dict[str, dict[str, int]] = {}
        self.restore(())

    def restore(self, keys: Iterable[Key]) -> None:
        """Hold just these keys. Each gets a number of its own, as it had when it was stored."""
        self.keys: list[Key] = []
        self._numbers: dict[Key, int] = {}
        self.has_surplus = False
        self.vacate((), 0)
        for key in keys:
            self._append(key)

    def vacate(self, numbers: Iterable[int], freed: int) -> None:
        """Have just these segments be vacant, and give up to `freed` of their places to others."""
        self.vacant = set(numbers)
        self.freed = min(freed, len(self.vacant))
        self._spellings: list[dict[str, Hashable]] = [{} for _ in self.by]
        self._alike: list[dict[str, list[Hashable]]] = [{} for _ in self.by]  # by loose text
        self._has_alike = False
        for number, key in enumerate(self.keys):
            if number not in self.vacant:
                self._note_spellings(key)

    def lower_cap(self, max_segments: int) -> None:
        """If it then `has_surplus`, its owner is to pool the segments past the cap."""
        if max_segments < self.max_segments:
            self.max_segments = max_segments
            self.has_surplus |= len(self.keys) > max_segments

    def __contains__(self, key: Key) -> bool:
        return key in self._numbers

    def known(self, key: Key) -> int | None:
        """Return the key's number, or None if it would be a new segment."""
        return None if (number := self.find(key)) == len(self.keys) else number

    def find(self, key: Key) -> int:
        """Return the number that `key` has, or would get."""
        if (number := self._numbers.get(key)) is not None:
            return number
        if (number := self._numbers.get(self._respell(key))) is not None:
            return number
        return len(self.keys) if self._has_place(key) else OVERFLOW

    def why_alike(self, keys: Sequence[Key] = ()) -> str | None:
        """Say which values may be spellings of one: among those of `keys`, or else of its own."""
        new = [key for key in keys if key not in self._numbers]
        for place, column in enumerate(self.by) if new or not keys else ():
            known, alike = self._spellings[place], self._alike[place]
            groups: dict[str, list[Hashable]] = {} if new else alike
            for text, value in {segment_text(key[place]): key[place] for key in new}.items():
                if text not in known:
                    loose = near_text(value)
                    groups.setdefault(loose, [*alike.get(loose, ())]).append(value)
            if found := [in_name_order(group) for group in groups.values() if len(group) > 1]:
                return why_segments_are_alike(column, min(found, key=str))
        return None

    def is_misspelled(self, number: int) -> bool:
        """Whether some of the segment's samples may be under another spelling."""
        key = self.key(number) if self._has_alike else None
        pairs = zip(self._alike, key or (), strict=False)
        return any(len(alike.get(near_text(value), ())) > 1 for alike, value in pairs)

    def number(self, key: Key | None) -> int:
        """Return the key's number, and give a new key one. None is the key of the overflow."""
        if key is None:
            return OVERFLOW
        if (number := self.find(key)) == len(self.keys):
            self._append(self._respell(key))
        return number

    def absorb(self, other: Self) -> dict[int, int]:
        """Add another index by the same columns, and return what its numbers are here."""
        if not self.keys:
            self.restore(other.keys)
            self.vacate(other.vacant, other.freed)
        return self._numbers_for(other, other.keys)

    def regroup(self, other: Self) -> dict[int, int]:
        """As `absorb`, for other columns. A segment is blank in any column that it lacks."""
        keys = (tuple(map(other.values(n).get, self.by)) for n in range(len(other.keys)))
        return self._numbers_for(other, keys)

    def key(self, number: int) -> Key | None:
        return None if number == OVERFLOW else self.keys[number]

    def values(self, number: int) -> dict[str, Hashable]:
        """Return a segment's values by column. The overflow has none."""
        return {} if number == OVERFLOW else dict(zip(self.by, self.keys[number], strict=True))

    def matching(self, where: Filter) -> set[int]:
        """Return the numbers of the listed segments that meet the conditions."""
        return {number for number in range(len(self.keys)) if where.covers(self.values(number))}

    def overflow_meets(self, where: Filter) -> bool | None:
        """Whether all of the overflow meets the conditions or none of it; None if some may."""
        listed_texts = {tuple(map(segment_text, key)) for key in self.keys}
        if len(where.equal) == len(self.by):
            wanted = product(*(where.equal[column] for column in self.by))
            return False if listed_texts.issuperset(wanted) else None
        if where.limits:
            return None
        if len(self.by) == 1 and listed_texts.issuperset(product(*where.unequal.values())):
            return True
        return None

    def order_by(self, categories: Mapping[str, Sequence[str]]) -> None:
        """Have `in_order` list the values of these columns in the order of their categories."""
        self._category_places = {
            column: {segment_text(name): place for place, name in enumerate(names)}
            for column, names in categories.items()
        }

    def in_order(self, numbers: Collection[int]) -> list[int]:
        """Sort as a report lists them: by category or by value, and the overflow last."""
        ordered = sorted(set(numbers) - {OVERFLOW}, key=self._rank)
        return [*ordered, OVERFLOW] if OVERFLOW in numbers else ordered

    def describe(self, number: int) -> SegmentSection:
        if number == OVERFLOW:
            return SegmentSection(dict.fromkeys(self.by), overflow=True)
        return SegmentSection(self.values(number))

    def overflow_note(self) -> str:
        return (
            f"There are more than {self.max_segments:,} segments of {listed(self.by)}, "
            f"so the rest are pooled as the overflow; raise {option('max_segments')} to see them."
        )

    def _rank(self, number: int) -> list[tuple[int | float | str, ...]]:
        key = list(self.keys[number])
        for column, places in self._category_places.items():
            at = self.by.index(column)
            key[at] = places.get(segment_text(key[at]), key[at])
        return key_rank(tuple(key))

    def _numbers_for(self, other: Self, keys: Iterable[Key]) -> dict[int, int]:
        numbers = {n: self.number(key) for n, key in enumerate(keys) if n not in other.vacant}
        return numbers | dict.fromkeys([*other.vacant, OVERFLOW], OVERFLOW)

    def _has_place(self, key: Key) -> bool:
        """Conditions on only some of the columns may hold for any number of segments."""
        if (past := len(self.keys) - self.freed - self.max_segments) < 0:
            return True
        values = dict(zip(self.by, key, strict=True))
        return any(
            where.covers(values) and (len(where.columns) == len(key) or past < _FURTHER_PLACES)
            for where in self.named
        )

    def _respell(self, key: Key) -> Key:
        spelled: Key = ()
        for place, value in enumerate(key):
            text = segment_text(value)
            spelled += (self._spellings[place].get(text, value) if text else None,)
        return spelled

    def _append(self, key: Key) -> None:
        self._note_spellings(key)
        self._numbers.setdefault(key, len(self.keys))
        self.keys.append(key)

    def _note_spellings(self, key: Key) -> None:
        for place, value in enumerate(key):
            if (text := segment_text(value)) not in self._spellings[place]:
                self._spellings[place][text] = value
                (alike := self._alike[place].setdefault(near_text(value), [])).append(value)
                self._has_alike |= len(alike) > 1
