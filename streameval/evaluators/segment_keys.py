"""How a sample's segment is given and checked, and which segments are kept apart."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import columns
from streameval.accumulators.checks import check_printable, check_whole, is_missing
from streameval.accumulators.matrices import named_columns
from streameval.accumulators.name_order import name_rank
from streameval.accumulators.tensors import scalar_of
from streameval.errors import InputError, listed, option, quoted

Key = tuple[Hashable, ...]
Codes = NDArray[np.integer]

DEFAULT_MAX_SEGMENTS = 1000
OVERFLOW = -1
"""The number of all the segments past the cap."""


def in_key_order(keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: [name_rank(value) for value in key])


def _check_value(value: Any, role: str) -> Hashable:
    """A segment's value as a plain one, with every kind of blank as None and 1.0 as 1."""
    if type(value) is str and value:
        return value
    if type(value) is int:
        return check_printable(value, role)
    if isinstance(value := scalar_of(value), np.generic):
        value = value.item()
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

    def matcher(self, values: Mapping[str, object]) -> Callable[[Key], bool]:
        if unknown := [name for name in values if name not in self.columns]:
            raise InputError(f"the segments are by {listed(self.columns)}, not {listed(unknown)}")
        wanted = {self.columns.index(name): _check_value(v, name) for name, v in values.items()}
        return lambda key: all(key[place] == value for place, value in wanted.items())

    def _picked(self, segment: Any) -> list[Any]:
        try:
            return [segment[name] for name in self.columns]
        except (LookupError, TypeError):
            raise InputError(
                f"segment must be a dict with a value for each of {listed(self.columns)}"
            ) from None


class SegmentIndex:
    """Numbers segments from 0 as they appear. Past `max_segments`, the rest share `OVERFLOW`.

    >>> index = SegmentIndex(["os"], max_segments=2)
    >>> [index.number((name,)) for name in "bacb"]
    [0, 1, -1, 0]
    >>> index.in_order([-1, 0, 1]), index.describe(1)
    ([1, 0, -1], {'segment': {'os': 'a'}})
    """

    def __init__(self, by: Sequence[str], max_segments: int) -> None:
        self.by = tuple(by)
        self.max_segments = check_whole(max_segments, option("max_segments"), 1)
        self.keys: list[Key] = []
        self._numbers: dict[Key, int] = {}

    def known(self, key: Key) -> int | None:
        """None for a key that would be a new segment."""
        return None if (number := self.find(key)) == len(self.keys) else number

    def find(self, key: Key) -> int:
        """The number that `key` has, or would get."""
        count = len(self.keys)
        return self._numbers.get(key, count if count < self.max_segments else OVERFLOW)

    def number(self, key: Key | None) -> int:
        """None is the key of the overflow."""
        number = OVERFLOW if key is None else self.find(key)
        if key is not None and number == len(self.keys):
            self.keys.append(key)
            self._numbers[key] = number
        return number

    def key(self, number: int) -> Key | None:
        return None if number == OVERFLOW else self.keys[number]

    def in_order(self, numbers: Collection[int]) -> list[int]:
        """As a report lists them: by value, and the overflow last."""
        keys = in_key_order(self.keys[number] for number in numbers if number != OVERFLOW)
        return [self._numbers[key] for key in keys] + [OVERFLOW] * (OVERFLOW in numbers)

    def describe(self, number: int) -> dict[str, object]:
        """The keys that tell a segment in a report."""
        if number == OVERFLOW:
            return {"segment": dict.fromkeys(self.by), "overflow": True}
        return {"segment": dict(zip(self.by, self.keys[number], strict=True))}

    def overflow_note(self) -> str:
        return (
            f"There are more than {self.max_segments:,} segments of {listed(self.by)}, "
            f"so the rest are pooled as the overflow; raise {option('max_segments')} to see them."
        )
