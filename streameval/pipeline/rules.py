"""Rules such as ``recall >= 0.8 for cat where country=DE by device``, for gates and alerts."""

import operator
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from streameval.errors import InputError, listed, option, quoted
from streameval.evaluators.filters import Filter
from streameval.metrics.names import KEY, NUMBER

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_BARE = r"""[^\s,="']+"""
_WORD = rf"""(?:{_BARE}|"[^"]*"|'[^']*')"""
_PAIR = rf"({_WORD})\s*==?\s*({_WORD})"
_AND = r"(?:\s*,\s*|\s+and\s+)"
_RULE = re.compile(
    rf"\s*(?P<metric>{KEY}|psi\(.+?\))\s*(?P<comparison>{'|'.join(_COMPARISONS)})\s*(?P<limit>{NUMBER})"
    rf"(?:\s+for\s+(?P<subject>{_WORD}))?"
    rf"(?:\s+where\s+(?P<where>{_PAIR}(?:{_AND}{_PAIR})*))?"
    rf"(?:\s+by\s+(?P<by>{_WORD}(?:{_AND}{_WORD})*))?\s*"
)
_FORMS = (
    "a rule reads like 'roc_auc >= 0.9' or 'f1 > 0.8 by country', "
    f"with one of {' '.join(_COMPARISONS)}"
)


@dataclass(frozen=True)
class Rule:
    """A metric compared with a number, and the class and the segments that it is about.

    >>> rule = Rule.parse("recall>=.8 where city='New York'  by os")
    >>> str(rule), rule.holds(0.8), rule.holds(float("nan"))
    ('recall >= 0.8 where city="New York" by os', True, False)
    """

    metric: str
    comparison: str
    limit: float
    subject: str | None = None  # one class or label, against the rest
    where: Filter = field(default_factory=Filter)
    by: Sequence[str] = ()

    @classmethod
    def parse(cls, text: str, forms: str = _FORMS) -> Self:
        """Only the syntax is checked. `forms` tells a user what is expected."""
        if not (parts := isinstance(text, str) and _RULE.fullmatch(text)):
            raise InputError(f"{forms}, and is quoted in a shell; {quoted(text)} is none")
        pairs = [(_unquoted(c), _unquoted(v)) for c, v in re.findall(_PAIR, parts["where"] or "")]
        by = [_unquoted(word) for word in re.findall(rf"({_WORD}){_AND}?", parts["by"] or "")]
        if len({*(column for column, _ in pairs), *by}) < len(pairs) + len(by):
            raise InputError(f"{quoted(text)} names a column twice")
        subject = parts["subject"] and _unquoted(parts["subject"])
        where = Filter.of_values(pairs)
        return cls(parts["metric"], parts["comparison"], float(parts["limit"]), subject, where, by)

    @property
    def columns(self) -> list[str]:
        return [*self.where.columns, *self.by]

    @property
    def fixed_values(self) -> dict[str, Hashable]:
        """Those that `where` names, as a report shows a segment's."""
        return {column: value or None for column, _, value in self.where.conditions}

    def check(self, task: str, columns: Sequence[str], classes: Sequence[Hashable]) -> None:
        """`classes` are the task's classes or labels, if they are declared."""
        text = quoted(str(self))
        if self.subject is not None and task == "binary":
            raise InputError(f"{text} is for one class, but the task is binary")
        if self.subject is not None and classes and self.subject not in map(str, classes):
            raise InputError(f"{text} is for none of {listed(classes)}")
        if unknown := [column for column in self.columns if column not in columns]:
            known = f"are by {listed(columns)}" if columns else f"need {option('by')}"
            raise InputError(f"{text} names {listed(unknown)}, but segments {known}")

    def holds(self, value: float) -> bool:
        """No rule holds for an undefined value."""
        return bool(_COMPARISONS[self.comparison](value, self.limit))

    def __str__(self) -> str:
        test = f"{self.metric} {self.comparison} {repr(self.limit).removesuffix('.0')}"
        where = " and ".join(
            f"{_spelled(column)}{sign}{_spelled(value)}"
            for column, sign, value in self.where.conditions
        )
        by = ", ".join(map(_spelled, self.by))
        subject = "" if self.subject is None else f" for {_spelled(self.subject)}"
        return f"{test}{subject}{where and ' where '}{where}{by and ' by '}{by}"


def named_segments(texts: Iterable[str]) -> tuple[Filter, ...]:
    """The conditions of the rules that have some. A text that is no rule is refused elsewhere."""
    rules = (Rule.parse(text) for text in texts if isinstance(text, str) and _RULE.fullmatch(text))
    return tuple(rule.where for rule in rules if rule.where)


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] in "\"'" else word


def _spelled(word: str) -> str:
    if re.fullmatch(_BARE, word):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'
