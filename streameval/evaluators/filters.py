"""Conditions such as ``country=DE``, by which rows or segments are chosen."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from streameval.accumulators.canonical import canonical_text, near_text, segment_text
from streameval.errors import InputError, option, quoted


class Condition(NamedTuple):
    """The value is spelled as it was given, and is empty for a blank."""

    column: str
    operator: str
    value: str


@dataclass(frozen=True)
class Filter:
    """Conditions on columns, whose values are compared by their canonical text.

    A column must have one of the values given with ``=``, and none of those given with ``!=``.

    >>> where = Filter.parse(["country=DE", "country=FR", "vip!=true"])
    >>> [where.covers({"country": country, "vip": False}) for country in ("FR", "IT")]
    [True, False]
    """

    conditions: tuple[Condition, ...] = ()

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        conditions = []
        for text in texts:
            left, sign, value = text.partition("=")
            column = left.removesuffix("!").strip()
            if not (sign and column) or column.endswith(("<", ">")):
                raise InputError(
                    f"{option('where')} reads like country=DE or plan!=test, not {quoted(text)}"
                )
            conditions.append(Condition(column, "!=" if left.endswith("!") else "=", value))
        return cls(tuple(conditions))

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

    def allows(self, column: str, value: Hashable) -> bool:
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
        given = (value for name, _, value in self.conditions if name == column)
        loose = {near_text(text): text for text in sorted(map(canonical_text, given)) if text}
        for value in values:
            if (meant := loose.get(near_text(value))) and segment_text(value) not in named:
                yield value, meant

    def _texts(self, operator: str) -> dict[str, set[str]]:
        texts: dict[str, set[str]] = {}
        for condition in self.conditions:
            if condition.operator == operator:
                texts.setdefault(condition.column, set()).add(segment_text(condition.value))
        return texts
