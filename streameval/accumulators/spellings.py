"""Names that may be spellings of one class."""

from collections.abc import Collection, Container, Hashable, Iterable

from streameval.accumulators.canonical import canonical_text, loose_text
from streameval.errors import InputError, option, quoted


def is_letter(name: Hashable) -> bool:
    """The case of a single letter may be the very thing that is classified."""
    return isinstance(name, str) and len(name) == 1 and name.isalpha()


def why_alike(first: Hashable, second: Hashable) -> str:
    return (
        f"the classes {quoted(first)} and {quoted(second)} may be spellings of one; spell them "
        f"alike, or keep them apart with {option('trust', 'spellings')}"
    )


class Spellings:
    """Refuses classes that differ only in letter case, character width, spaces or leading zeros."""

    def __init__(self) -> None:
        self._names: dict[str, Hashable] = {}

    def note(self, names: Iterable[Hashable]) -> None:
        self._names |= {_key(name): name for name in names}

    def admit(
        self, new: Collection[Hashable], known: Container[Hashable], apart: Container[Hashable]
    ) -> None:
        """Note the `new` classes, or raise. Any two that are `apart` are known to be different.

        A noted class counts only while it is `known`.
        """
        admitted: dict[str, Hashable] = {}
        for name in new:
            noted = self._names.get(key := _key(name))
            first = admitted.setdefault(key, noted if noted in known else name)
            if first != name and not (first in apart and name in apart):
                raise InputError(why_alike(first, name))
        self._names |= admitted


def _key(name: Hashable) -> str:
    return canonical_text(name) if is_letter(name) else loose_text(name)
