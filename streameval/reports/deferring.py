"""Fields of a report that are worked out when they are first read.

A report may have 100,000 parts, of which most readers want a few. To them a deferred field is an
ordinary one. Those who go through all the parts take each `in_passing`, so that only one is whole
in memory at a time.
"""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
Fields = dict[str, Any]

_MAKERS = "_makers"  # for each deferred field, a function that gives it and those deferred with it


class _Deferrable:
    """Stands in a class for a field, and is asked only by an instance that lacks that field."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, report: object, owner: type) -> object:
        if report is None:
            return self
        fields = vars(report)
        if make := fields.get(_MAKERS, {}).get(self._name):
            for name, value in make().items():
                fields.setdefault(name, value)  # one that was assigned meanwhile stands
            # A maker holds on to all that it reads. Copies share the dict, so it is replaced.
            fields[_MAKERS] = {n: each for n, each in fields[_MAKERS].items() if each is not make}
        return fields.get(self._name)


def make_deferrable(kind: type, names: Iterable[str]) -> None:
    """Let these fields of a dataclass be deferred. Its `__getstate__` must return `all_fields`."""
    for name in names:
        setattr(kind, name, _Deferrable(name))


class LazyDict(MutableMapping[str, T]):
    """Each value is computed when it is first read."""

    def __init__(self, keys: Iterable[str], compute: Callable[[str], T]) -> None:
        self._values: dict[str, T | None] = dict.fromkeys(keys)
        self._compute = compute

    def __getitem__(self, key: str) -> T:
        if (value := self._values[key]) is None:
            value = self._values[key] = self._compute(key)
        return value

    def __setitem__(self, key: str, value: T) -> None:
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (list(self.items()),)


def defer(
    report: T, names: Sequence[str], step: Callable[[T], object], reads: Iterable[str] = ()
) -> None:
    """Put off a step that changes only these fields.

    It runs on a shallow copy of the report as it is now, perhaps more than once. So it must replace
    their values and not change them in place, and nothing else that it reads may change. The
    dicts that it `reads` of the report are copied, since a user may edit them.
    """
    # Most sections are None, which is also what the class says of a field that is not there.
    kind, draft = type(report), {k: value for k, value in vars(report).items() if value is not None}
    draft |= {name: dict(draft[name]) for name in reads}
    context = copy_context()  # messages spell options for their caller

    def make() -> Fields:
        context.copy().run(step, done := _made_of(kind, draft))
        return {name: getattr(done, name) for name in names}

    _hide(report, names, make)


def shelve(report: object, names: Sequence[str]) -> None:
    """Keep these fields compressed until they are read."""
    fields = {name: getattr(report, name) for name in names}
    _hide(report, names, partial(_unshelved, zlib.compress(pickle.dumps(fields), 1)))


def in_passing(parts: Iterable[T]) -> Iterator[T]:
    """Yield the parts to be read once. The originals keep none of what that works out."""
    return (_made_of(type(p), vars(p)) if vars(p).get(_MAKERS) else p for p in parts)


def all_fields(report: object) -> Fields:
    """Return the fields, with none deferred."""
    if _MAKERS not in vars(report):
        return vars(report)
    for name in vars(report)[_MAKERS]:
        getattr(report, name)
    return {name: value for name, value in vars(report).items() if name != _MAKERS}


def _hide(report: object, names: Sequence[str], make: Callable[[], Fields]) -> None:
    fields = vars(report)
    fields[_MAKERS] = fields.get(_MAKERS, {}) | dict.fromkeys(names, make)
    for name in names:
        fields.pop(name, None)


def _made_of(kind: type[T], fields: Fields) -> T:
    report = object.__new__(kind)
    vars(report).update(fields)
    return report


def _unshelved(packed: bytes) -> Fields:
    fields: Fields = pickle.loads(zlib.decompress(packed))
    return fields
