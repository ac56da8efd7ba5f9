"""Names that may be spellings of one class or one segment."""

from collections.abc import Container, Hashable, Iterable

from streameval.accumulators.canonical import canonical_text, loose_text


def is_letter(name: Hashable) -> bool:
    """The case of a single letter may be the very thing that is classified."""
    return isinstance(name, str) and len(name) == 1 and name.isalpha()


class Spellings:
    """Finds names that differ only in letter case, character width, spaces or leading zeros.

    >>> Spellings().clash(["cat", "a", "A", "dog", "Cat"])
    ('cat', 'Cat')
    """

    def __init__(self) -> None:
        self._firsts: dict[str, Hashable] = {}

    def clash(
        self, names: Iterable[Hashable], known: Container[Hashable] = ()
    ) -> tuple[Hashable, Hashable] | None:
        """Note the names, and return one that is like another of them or of the `known` ones."""
        given = list(names)
        for name in given:
            key = canonical_text(name) if is_letter(name) else loose_text(name)
            first = self._firsts.setdefault(key, name)
            if first != name and (first in known or first in given):
                return first, name
            self._firsts[key] = name
        return None

    def note(self, names: Iterable[Hashable]) -> None:
        """Note names that are meant to be apart."""
        for name in names:
            self.clash([name])
