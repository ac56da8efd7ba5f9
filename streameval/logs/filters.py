"""Conditions such as ``country=DE``, by which rows or segments are chosen."""

import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from streameval.errors import InputError, option, quoted


@dataclass(frozen=True)
class Filter:
    """Values are compared as text, in which a blank one is empty.

    A column must have one of the values given with ``=``, and none of those given with ``!=``.

    >>> where = Filter.parse(["country=DE", "country=FR", "plan!=test"])
    >>> [where.covers({"country": country, "plan": None}) for country in ("FR", "IT")]
    [True, False]
    """

    equal: Mapping[str, frozenset[str]] = field(default_factory=dict, hash=False)
    unequal: Mapping[str, frozenset[str]] = field(default_factory=dict, hash=False)

    @classmethod
    def parse(cls, conditions: Iterable[str]) -> Self:
        equal: dict[str, frozenset[str]] = {}
        unequal: dict[str, frozenset[str]] = {}
        for condition in conditions:
            left, sign, value = condition.partition("=")
            column = left.removesuffix("!").strip()
            if not (sign and column) or column.endswith(("<", ">")):
                raise InputError(
                    f"{option('where')} reads like country=DE or plan!=test, "
                    f"not {quoted(condition)}"
                )
            values = unequal if left.endswith("!") else equal
            values[column] = values.get(column, frozenset()) | {as_text(value)}
        return cls(equal, unequal)

    @property
    def columns(self) -> list[str]:
        return list({**self.equal, **self.unequal})

    def allows(self, column: str, value: Hashable) -> bool:
        text = as_text(value)
        return text in self.equal.get(column, [text]) and text not in self.unequal.get(column, ())

    def near_misses(self, column: str, values: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each value that is spelled almost as one in a condition, with that one.

        >>> list(Filter.parse(["arm=old"]).near_misses("arm", ["old", "Old.", "new"]))
        [('Old.', 'old')]
        """
        named = {*self.equal.get(column, ()), *self.unequal.get(column, ())}
        loose = {_loosened(text): text for text in sorted(named) if text}
        for value in values:
            if (meant := loose.get(_loosened(value))) and as_text(value) not in named:
                yield value, meant

    def covers(self, values: Mapping[str, Hashable]) -> bool:
        return all(self.allows(column, values[column]) for column in self.columns)


def _loosened(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").casefold()


def as_text(value: Hashable) -> str:
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
