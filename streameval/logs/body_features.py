"""Take the features from the rows of a request, or from those of calls."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import chain, repeat
from typing import Any, cast

from streameval.accumulators.features import ALL_FEATURES, MAX_FEATURES
from streameval.logs.body_fields import item_at
from streameval.logs.formats.limits import TooLargeError
from streameval.logs.values import arrays
from streameval.logs.values.columns import WELL_KNOWN, Column, folded, stems
from streameval.logs.values.features import FeatureColumn, feature_of, read_feature

FEATURES = "features"
"""The field of a row that may hold its features as an object."""

MAX_VALUES = 16_000_000


class FeatureDicts(Mapping[str, list[object]]):
    """Some rows of features, as columns. A row that lacks one has None there."""

    def __init__(self, rows: Sequence[Mapping[str, object]]) -> None:
        self._rows = rows

    def __getitem__(self, name: str) -> list[object]:
        return _values(self._rows, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def _names(self) -> list[str]:
        return keys_in(self._rows)


def keys_in(rows: Iterable[Mapping[str, object]]) -> list[str]:
    """Return the keys of some rows in order, but not many more than there may be features."""
    return list(dict.fromkeys(chain.from_iterable(rows)))[: 2 * MAX_FEATURES]


class BodyFeatures:
    """A feature is a field of the row, or of its object `features`. Any row may lack it.

    A client's rows, whose fields have a `prefix`, have their features only in that object.
    """

    def __init__(
        self, given: Sequence[str], columns: Collection[Column], prefix: str, decimal: str | None
    ) -> None:
        self._named = [name for name in given if name != ALL_FEATURES]
        self._takes_all, self._prefix, self._decimal = ALL_FEATURES in given, prefix, decimal
        with_roles = [each.name for each in columns if each.role not in ("where", "baseline")]
        self._taken = {folded(each) for name in with_roles for each in (name, *stems(name))}
        self._taken.update([FEATURES], *WELL_KNOWN.values())

    def keys_among(self, keys: Iterable[str]) -> list[str]:
        """Return the keys of a row itself that hold features."""
        named = {folded(each) for name in self._named for each in (name, *stems(name))}
        return [key for key in keys if folded(key) in named or self._is_free(key)]

    def read(self, rows: Sequence[dict[str, Any]], keys: Sequence[str]) -> dict[str, FeatureColumn]:
        """`keys` are those that any of the rows has."""
        inner: list[Any] = []
        if self._prefix + FEATURES in keys:
            inner = [each if type(each) is dict else {} for each in self._objects(rows)]
        names = list(self._named)
        if self._takes_all:
            named = set(map(folded, names))
            own = [key for key in keys if self._is_free(key) and folded(key) not in named]
            names += [*own[: 2 * MAX_FEATURES], *keys_in(inner)]
        if len(rows) * len(names) > MAX_VALUES:
            raise TooLargeError(
                f"{len(rows):,} rows of {len(names):,} features are more than the "
                f"{MAX_VALUES:,} values that one request may have"
            )
        columns = {}
        for name in dict.fromkeys(names):
            values = self._own_values(rows, name, keys)
            if inner and values:
                pairs = zip(_values(inner, name), values, strict=True)
                values = [own if value is None else value for value, own in pairs]
            elif inner:
                values = _values(inner, name)
            if self._decimal is None or not values:
                columns[name] = feature_of(values or [None] * len(rows))
            else:
                columns[name] = read_feature(arrays.from_values(values), self._decimal)
        return columns

    def _objects(self, rows: Sequence[dict[str, Any]]) -> list[object]:
        return _values(rows, self._prefix + FEATURES)

    def _is_free(self, key: str) -> bool:
        return self._takes_all and not self._prefix and folded(key) not in self._taken

    def _own_values(
        self, rows: Sequence[dict[str, Any]], name: str, keys: Sequence[str]
    ) -> list[object]:
        """Return a field in any letter case, or the item at its path; or nothing if none has it."""
        if name in keys:
            return _values(rows, name)
        for stem in stems(name):
            if stem in keys:
                path = [stem, *name[len(stem) + 1 :].split(".")]
                return [reduce(item_at, path, cast(object, row)) for row in rows]
        alike = (key for key in keys if name in self._named and folded(key) == folded(name))
        return next((_values(rows, key) for key in alike), [])


def _values(rows: Sequence[Any], name: str) -> list[object]:
    return list(map(dict.get, rows, repeat(name)))
