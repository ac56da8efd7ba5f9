"""The order of the names of classes and segments, in reports and in ties."""

from collections.abc import Hashable, Iterable, Sequence


def name_rank(name: object) -> tuple[int, float | str]:
    """Sorts numbers by value, then text, then anything else."""
    if isinstance(name, int | float):
        return 0, name
    return (1, name) if isinstance(name, str) else (2, repr(name))


def in_name_order(names: Iterable[Hashable]) -> list[Hashable]:
    return sorted(names, key=name_rank)


def by_precedence(names: Sequence[Hashable], declared: Sequence[Hashable]) -> list[int]:
    """Positions in `names`, in the order in which they win ties. Any undeclared one is last."""
    places = {name: place for place, name in enumerate(names)}
    ranked = [places.pop(name) for name in declared or in_name_order(names) if name in places]
    return [*ranked, *places.values()]


class Unordered(tuple[Hashable, ...]):
    """Declared classes whose order is only that in which their scores came."""

    __slots__ = ()
