"""Fields of a frozen dataclass that take what is handy to give, and hold one plain form of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar, cast, dataclass_transform, get_args, get_origin

from streameval.accumulators.columns import several

Given = TypeVar("Given")
Kept = TypeVar("Kept")
Item = TypeVar("Item")

Names = str | Iterable[str] | None


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def frozen_options(kind: type[Item]) -> type[Item]:
    """mypy is not told that it is frozen, or it would mistype the fields that a class inherits."""
    return dataclass(frozen=True, kw_only=True)(kind)


class Converted(Generic[Given, Kept]):
    """A field that is None unless told. `convert` must take what it returns too."""

    def __init__(self, convert: Callable[[Given], Kept]) -> None:
        self._convert = convert

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Kept:
        # A dataclass asks the class itself for the default.
        return cast(Kept, None if instance is None else vars(instance)[self._name])

    def __set__(self, instance: object, value: Given) -> None:
        vars(instance)[self._name] = self._convert(value)


Text = Converted[str | None, str | None]
Texts = Converted[Names, tuple[str, ...]]


def given_type(annotation: object) -> object:
    """What a field of this type takes."""
    return get_args(annotation)[0] if get_origin(annotation) is Converted else annotation


def take(group: type[Item], keywords: dict[str, Any]) -> Item:
    """Make a group of options from the `keywords` that it has, and remove them from the dict."""
    names = [name for name in defaults_of(group) if name in keywords]
    return group(**{name: keywords.pop(name) for name in names})


def defaults_of(*groups: Any) -> dict[str, Any]:
    """The default of each option in these groups."""
    return {each.name: each.default for group in groups for each in fields(group)}


def values_of(group: type[Item], options: Item) -> dict[str, Any]:
    """The options of one group, from an instance of it or of a subclass."""
    return {name: getattr(options, name) for name in defaults_of(group)}


def text(value: object) -> str | None:
    return None if value is None else str(value)


def texts(values: object) -> tuple[str, ...]:
    if values is None or (type(values) is tuple and not values):  # as most roles have
        return ()
    return tuple(map(str, several(values)))
