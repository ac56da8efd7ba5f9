"""The one container of segments, which finds, filters and pools whatever is kept for each."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Generic, Self, TypeVar

from streameval.evaluators.filters import Filter
from streameval.evaluators.segment_keys import OVERFLOW, Key, SegmentIndex

T = TypeVar("T")


class Segments(Generic[T]):
    """A part for each of some segments, by its number in an index that others may share.

    `pool` makes a new part out of several, or an empty one out of none. The containers that the
    methods return share their parts with this one, so they are only for reading.

    >>> sales = Segments.of(["shop", "vip"], sum, [(("a", True), 2), (("b", "true"), 3)])
    >>> sales.where(Filter.parse(["vip=TRUE"])).pooled(), sales.look_up(["shop"], ("b",))
    (5, 3)
    """

    __slots__ = ("_groupings", "_pool", "index", "parts")

    def __init__(
        self,
        index: SegmentIndex,
        pool: Callable[[Sequence[T]], T],
        parts: dict[int, T] | None = None,
    ) -> None:
        self.index, self._pool, self.parts = index, pool, parts or {}
        self._groupings: dict[tuple[str, ...], Segments[T]] = {}

    @classmethod
    def of(
        cls,
        by: Sequence[str],
        pool: Callable[[Sequence[T]], T],
        items: Iterable[tuple[Key | None, T]],
        max_segments: int | None = None,
    ) -> Self:
        """Build one with an index of its own. The key of the overflow is None."""
        keys: list[Key] = []
        parts: dict[int, T] = {}
        for key, part in items:
            parts[OVERFLOW if key is None else len(keys)] = part
            if key is not None:
                keys.append(key)
        index = SegmentIndex(by, max_segments or len(keys) + 1)
        index.restore(keys)
        return cls(index, pool, parts)

    def part(self, number: int) -> T:
        """Return a segment's part, which starts empty at its first use."""
        if number not in self.parts:
            self.parts[number] = self._pool(())
        return self.parts[number]

    def items(self) -> Iterator[tuple[Key | None, T]]:
        return ((self.index.key(number), part) for number, part in self.parts.items())

    def only(self, numbers: Collection[int]) -> Self:
        parts = {number: part for number, part in self.parts.items() if number in numbers}
        return type(self)(self.index, self._pool, parts)

    def where(self, conditions: Filter) -> Self:
        """Keep the listed segments that meet the conditions, and never the overflow."""
        return self.only(self.index.matching(conditions))

    def pooled(self) -> T:
        return self._pool_unless_single(list(self.parts.values()))

    def pooled_by(self, columns: Sequence[str]) -> Self:
        """Regroup by some of the columns, pooling over the others."""
        index = SegmentIndex(columns, max(self.index.max_segments, len(self.index.keys)))
        numbers = index.regroup(self.index)
        groups: dict[int, list[T]] = {}
        for number, part in self.parts.items():
            groups.setdefault(numbers[number], []).append(part)
        parts = {number: self._pool_unless_single(group) for number, group in groups.items()}
        return type(self)(index, self._pool, parts)

    def has_columns(self, columns: Iterable[str]) -> bool:
        return set(columns) <= set(self.index.by)

    def look_up(self, columns: Sequence[str], key: Key) -> T:
        """Pool the segments that have these values in some of the columns.

        The answers are kept, so this is for a container that no longer changes.
        """
        columns = tuple(columns)
        if columns not in self._groupings:
            self._groupings[columns] = self.pooled_by(columns)
        grouping = self._groupings[columns]
        number = grouping.index.find(key)
        if number == OVERFLOW or number not in grouping.parts:
            return self._pool(())
        return grouping.parts[number]

    def _pool_unless_single(self, parts: Sequence[T]) -> T:
        return parts[0] if len(parts) == 1 else self._pool(parts)
