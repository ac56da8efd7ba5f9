"""The order of the names of classes and segments, in reports and in ties."""

import re
from collections.abc import Hashable, Iterable, Sequence

_NUMBER = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)")


def name_rank(name: object) -> tuple[int, float | str]:
    """Sorts numbers by value, then text, then anything else."""
    if isinstance(name, int | float):
        return 0, name
    return (1, name) if isinstance(name, str) else (2, repr(name))


def in_name_order(names: Iterable[Hashable]) -> list[Hashable]:
    return sorted(names, key=name_rank)


def in_reading_order(names: Sequence[Hashable]) -> Sequence[Hashable]:
    """Unless an order was declared, sort numbers within names by their value.

    >>> tuple(map(in_reading_order, (["1", "10", "2"], ["b10", "b9"], ["2", "10", "1"])))
    (['1', '2', '10'], ['b9', 'b10'], ['2', '10', '1'])
    """
    if not all(isinstance(name, str) for name in names) or list(names) != in_name_order(names):
        return names
    return sorted(names, key=_natural_rank)


def _natural_rank(name: Hashable) -> list[str | float]:
    parts = _NUMBER.split(str(name))
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def by_precedence(names: Sequence[Hashable], declared: Sequence[Hashable]) -> list[int]:
    """Positions in `names`, in the order in which they win ties. Any undeclared one is last."""
    places = {name: place for place, name in enumerate(names)}
    ranked = [places.pop(name) for name in declared or in_name_order(names) if name in places]
    return [*ranked, *places.values()]


class Unordered(tuple[Hashable, ...]):
    """Declared classes whose order is only that in which their scores came."""

    __slots__ = ()
