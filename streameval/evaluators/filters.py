"""Conditions such as ``country=DE``, by which rows or segments are chosen."""

import math
import operator
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools
from streameval.accumulators.canonical import canonical_text, near_text, segment_text
from streameval.errors import InputError, option, quoted

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?", re.ASCII)
_LIMIT = re.compile(rf"([^=]*[^=<>!\s])\s*([<>]=?)\s*({_NUMBER.pattern})\s*", re.ASCII)
_FURTHER = re.compile(r" (?:and|or|&&?) \w+ ?(?:!?=|[<>]=? ?-?[\d.]+(?: |$))", re.IGNORECASE)
_QUOTED = re.compile(r"'((?:[^']|'')+)'(\s*(?:!?=|[<>]).*)", re.DOTALL)


class Condition(NamedTuple):
    """The value is spelled as it was given, and is empty for a blank."""

    column: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read what `str` gives. A name that could be taken for part of the operator is in quotes.

        >>> Condition.parse("'age>=65'=1")
        Condition(column='age>=65', operator='=', value='1')
        """
        if (parts := _QUOTED.fullmatch(text)) and _needs_quotes(parts[1].replace("''", "'")):
            with suppress(InputError):
                rest = cls.parse(f"_{parts[2]}")
                return cls(parts[1].replace("''", "'"), rest.operator, rest.value)
        if limit := _LIMIT.fullmatch(text):
            return cls(limit[1].strip(), limit[2], limit[3])
        left, sign, value = text.partition("=")
        column = left.removesuffix("!").strip()
        if not (sign and column) or column.endswith(("<", ">")):
            raise InputError(
                f"{option('where')} reads like country=DE, plan!=test or amount>400, "
                f"not {quoted(text)}"
            )
        if _FURTHER.search(value):
            raise InputError(f"give each condition of {quoted(text)} its own {option('where')}")
        return cls(column, "!=" if left.endswith("!") else "=", value)

    def __str__(self) -> str:
        column = self.column
        if _needs_quotes(column):
            column = "'" + column.replace("'", "''") + "'"
        return f"{column}{self.operator}{self.value}"


def _bare(text: str) -> str:
    """Without the quotes that SQL would put around it."""
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"" else text


def _needs_quotes(column: str) -> bool:
    return "=" in column or column.rstrip().endswith(("<", ">", "!"))


@dataclass(frozen=True)
class Filter:
    """Conditions on columns, whose values are compared by their canonical text.

    A column must have one of the values given with ``=``, and none of those given with ``!=``.
    Only a number meets a limit, which is given with ``<``, ``<=``, ``>`` or ``>=``.

    >>> where = Filter.parse(["country=DE", "country=FR", "vip!=true"])
    >>> [where.covers({"country": country, "vip": False}) for country in ("FR", "IT")]
    [True, False]
    >>> [Filter.parse(["amount>400"]).allows("amount", each) for each in (412.5, "400", None)]
    [True, False, False]
    """

    conditions: tuple[Condition, ...] = ()

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        return cls(tuple(map(Condition.parse, texts)))

    @classmethod
    def of_values(cls, pairs: Iterable[tuple[str, str]]) -> Self:
        """Build the filter that asks for each value in its column."""
        return cls(tuple(Condition(column, "=", value) for column, value in pairs))

    def __bool__(self) -> bool:
        return bool(self.conditions)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(condition.column for condition in self.conditions))

    @cached_property
    def equal(self) -> Mapping[str, set[str]]:
        """The canonical texts that each column may have."""
        return self._texts("=")

    @cached_property
    def unequal(self) -> Mapping[str, set[str]]:
        return self._texts("!=")

    @cached_property
    def limits(self) -> Mapping[str, list[Condition]]:
        """The conditions that compare each column with a number."""
        limits: dict[str, list[Condition]] = {}
        for condition in self.conditions:
            if condition.operator in _COMPARISONS:
                limits.setdefault(condition.column, []).append(condition)
        return limits

    def within(self, column: str, numbers: NDArray[np.floating]) -> Bools:
        """Say which numbers meet a column's limits. NaN meets none."""
        met = np.ones(len(numbers), np.bool_)
        for _, sign, limit in self.limits.get(column, ()):
            met &= _COMPARISONS[sign](numbers, float(limit))
        return met

    def allows(self, column: str, value: Hashable) -> bool:
        if column in self.limits:
            number = float(text) if _NUMBER.fullmatch(text := segment_text(value)) else math.nan
            if not self.within(column, np.array([number]))[0]:
                return False
        return self.allows_text(column, value)

    def allows_text(self, column: str, value: Hashable) -> bool:
        """Whether a value meets the conditions other than limits."""
        text = segment_text(value)
        return text in self.equal.get(column, [text]) and text not in self.unequal.get(column, ())

    def covers(self, values: Mapping[str, Hashable]) -> bool:
        """Whether the values meet every condition. A column that they lack meets none."""
        return all(name in values and self.allows(name, values[name]) for name in self.columns)

    def near_misses(self, column: str, values: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield each value that is spelled almost as one in a condition, with that one.

        >>> list(Filter.parse(["arm=old"]).near_misses("arm", ["old", "Old.", "new"]))
        [('Old.', 'old')]
        """
        named = {*self.equal.get(column, ()), *self.unequal.get(column, ())}
        own = (each for each in self.conditions if each.column == column)
        given = (each.value for each in own if each.operator not in _COMPARISONS)
        texts = sorted(filter(None, map(canonical_text, given)))
        loose = {near_text(each): text for text in texts for each in (text, _bare(text))}
        for value in values:
            if (meant := loose.get(near_text(value))) and segment_text(value) not in named:
                yield value, meant

    def _texts(self, sign: str) -> dict[str, set[str]]:
        texts: dict[str, set[str]] = {}
        for condition in self.conditions:
            if condition.operator == sign:
                texts.setdefault(condition.column, set()).add(segment_text(condition.value))
        return texts
