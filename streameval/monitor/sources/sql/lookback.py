"""Tell the new rows of a query from those that an earlier poll gave.

A poll asks for the rows from a floor on. The floor is a value of the cursor that has been seen, and
below which no row can still commit. Every row from there on is in a ledger, by its digest.
"""

import math
import struct
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from hashlib import blake2b
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import SECOND
from streameval.errors import InputError, option, quoted
from streameval.evaluators.windows import microseconds
from streameval.logs.sources.dialects import RowChunk
from streameval.monitor.store.ledger import Ledger, LedgerKey

_DEFAULT_LAG = 60 * SECOND
_MARKS = 16  # kept at most, to move the floor to
_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_READERS: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


@dataclass(frozen=True)
class Lag:
    """How late a row may commit: in microseconds, or in `steps` of a cursor that is a number."""

    duration: int | None = _DEFAULT_LAG
    steps: int | None = None

    @classmethod
    def parse(cls, given: str | None) -> Self:
        if given is None:
            return cls()
        if given.strip().isdecimal() and len(given) < 19:
            return cls(None, int(given))
        return cls(microseconds(given, option("cursor_lag")))


class Mark(NamedTuple):
    """A value of the cursor, its `place` in their order, and when it was first `seen`."""

    value: object
    place: int
    seen: int = 0

    def dump(self) -> list[object]:
        return [type(self.value).__name__, str(self.value), self.place, self.seen]

    @classmethod
    def restored(cls, dump: Any) -> "Mark":
        kind, text, place, seen = dump
        return cls(_READERS[kind](text), place, seen)


class LookBack:
    """The polls of one cursor, which `name` describes in messages. Times are in microseconds.

    Attributes
    ----------
    floor, is_inclusive
        Where the next poll starts.
    """

    def __init__(self, name: str, lag: Lag, ledger: Ledger, dump: Any) -> None:
        self._name, self._lag, self._ledger = name, lag, ledger
        self.floor = Mark.restored(dump["floor"]) if dump and dump["floor"] else None
        self.is_inclusive = bool(dump["is_inclusive"]) if dump else True
        self._marks = list(map(Mark.restored, dump["marks"])) if dump else []  # above the floor
        # The columns that digests are made of; and those of earlier runs, each up to a place.
        self._columns: list[str] = dump["columns"] if dump else []
        self._former: list[tuple[int, list[str]]] = dump["former"] if dump else []
        self.begin(0)

    def dump(self) -> dict[str, object]:
        return {
            "floor": self.floor and self.floor.dump(),
            "is_inclusive": self.is_inclusive,
            "marks": [mark.dump() for mark in self._marks],
            "columns": self._columns,
            "former": self._former,
        }

    def begin(self, started: int) -> None:
        """Start a poll, which was sent no earlier than `started`."""
        self._started = started
        self._last: Mark | None = None
        self._alike = np.empty(0, np.int64)  # the sorted digests of its rows at that last place

    def read_by(self, columns: list[str], names: list[str]) -> bool:
        """Choose the columns, among the query's `names`, in which a change makes a row new.

        False if those of the rows in the ledger are gone. The floor then moves past all of these.
        """
        highest = max(filter(None, [self.floor, *self._marks]), key=_place, default=None)
        former = [each for each in self._former if each[0] >= self._lowest]
        if highest is not None and columns != self._columns:
            former.append((highest.place, self._columns))
        self._columns, self._former = columns, former
        if highest is None or all({*had} <= {*names} for _, had in former):
            return True
        self._marks, self._former = [], []
        self._leave(highest)
        return False

    def fresh(self, chunk: RowChunk, cursor: str, now: int) -> list[Sequence[object]]:
        """Those of the poll's next rows that are new."""
        if not (rows := chunk.rows):
            return []
        values = list(map(itemgetter(chunk.names.index(cursor)), rows))
        places, digests = self._places(values), list[int]()
        for end, columns in (*self._former, (places[-1], self._columns)):
            read = list(map(chunk.names.index, [cursor, *columns]))
            part = rows[len(digests) : bisect_right(places, end)]
            digests += (_digest([row[at] for at in read]) for row in part)
        keys = self._keys(np.array(places, np.int64), np.array(digests, np.int64))
        known = self._ledger.known(keys)
        self._last = Mark(values[-1], places[-1])
        self._advance(values, places, now)
        lowest = self._lowest
        self._ledger.add(key for key in keys if key[0] >= lowest and key not in known)
        return [row for row, key in zip(rows, keys, strict=True) if key not in known]

    def finish(self) -> None:
        """The poll has given all its rows. Whatever was in flight a lag earlier was among them."""
        if self._lag.duration is not None:
            earlier = self._started - self._lag.duration
            self._lift([mark for mark in self._marks if mark.seen <= earlier])
            # More rows may come with the same day or second, but not with the same microsecond.
            if (floor := self.floor) and 0 < floor.seen <= earlier and _is_fine(floor):
                self._leave(floor)

    @property
    def _lowest(self) -> float:
        return -math.inf if self.floor is None else self.floor.place

    def _leave(self, mark: Mark) -> None:
        self.floor, self.is_inclusive = mark, False
        self._ledger.remove_before(mark.place + 1)

    def _advance(self, values: Sequence[Any], places: list[int], now: int) -> None:
        """Lift the floor to a lag before the last of these rows, and mark that row."""
        end = None
        if not _is_time(values[-1]):
            self._remember(Mark(values[-1], places[-1], now))
            if self._lag.steps is not None:  # less one, since huge integers share their places
                end = _place_of(values[-1] - self._lag.steps) - 1
        elif self._lag.duration is None:
            raise InputError(
                f"{self._name} holds times, so {option('cursor_lag')} is a duration such as 5m"
            )
        else:
            # A row that is dated in the future must not lift the floor above those to come.
            if past := bisect_right(places, self._started):
                self._remember(Mark(values[past - 1], places[past - 1], now))
                end = places[past - 1] - self._lag.duration
            self._remember(Mark(values[-1], places[-1], max(now, places[-1])))
        if end is not None:
            below = [mark for mark in self._marks if mark.place <= end]
            if settled := bisect_right(places, end):
                below.append(Mark(values[settled - 1], places[settled - 1]))
            self._lift(below)

    def _lift(self, settled: list[Mark]) -> None:
        highest = max(settled, key=_place, default=None)
        if highest is not None and highest.place > self._lowest:
            self.floor, self.is_inclusive = highest, True
            self._marks = [mark for mark in self._marks if mark.place > highest.place]
            self._ledger.remove_before(highest.place)

    def _remember(self, mark: Mark) -> None:
        known = filter(None, [self.floor, *self._marks])
        if not any(each.place >= mark.place and each.seen <= mark.seen for each in known):
            self._marks = sorted([*self._marks, mark], key=_place)
            if len(self._marks) > _MARKS:
                del self._marks[1:-1:2]

    def _places(self, values: Sequence[object]) -> list[int]:
        places = []
        last = self._last or self.floor
        for value in values:
            try:
                place = _place_of(value)
            except (ValueError, TypeError):
                raise InputError(
                    f"{self._name} must hold times or numbers, not {quoted(value)}"
                ) from None
            places.append(place)
        kinds = {
            _is_time(value) for value in (values[0], values[-1], *([last.value] if last else []))
        }
        ordered = [last.place, *places] if last else places
        if len(kinds) > 1 or ordered != sorted(ordered):
            raise InputError(
                f"{self._name} has values of several types or spellings, "
                "which the database does not sort by time or size"
            )
        return places

    def _keys(self, places: Ints, digests: Ints) -> list[LedgerKey]:
        """Equal rows each count, so a row's key also says how many such came before it."""
        order = np.argsort(digests, kind="stable")
        ranked, before = digests[order], np.empty(len(digests), np.int64)
        earlier = self._alike.searchsorted(ranked, "right") - self._alike.searchsorted(ranked)
        before[order] = np.arange(len(ranked)) - ranked.searchsorted(ranked) + earlier
        at_end = ranked[places[order] == places[-1]]
        if self._last is not None and self._last.place == places[-1]:
            at_end = np.insert(self._alike, self._alike.searchsorted(at_end), at_end)
        self._alike = at_end
        return list(zip(places.tolist(), (digests + before).tolist(), strict=True))


def _place(mark: Mark) -> int:
    return mark.place


def _is_time(value: object) -> bool:
    return isinstance(value, date | str)


def _is_fine(mark: Mark) -> bool:
    return _is_time(mark.value) and mark.place % SECOND != 0


def _place_of(value: object) -> int:
    """A 64-bit integer that sorts as the value does. A time without a zone is UTC."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return (value - (_UTC_EPOCH if value.tzinfo else _EPOCH)) // _TICK
    if isinstance(value, date):
        return (value - _EPOCH.date()) // _TICK
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal) or value != value:
        raise TypeError
    bits: int = struct.unpack("q", struct.pack("d", abs(value)))[0]
    return -bits if value < 0 else bits


def _digest(values: list[object]) -> int:
    """It depends on neither the session's time zone nor the address of a buffer."""
    for at, value in enumerate(values):
        if type(value) is datetime:
            values[at] = _place_of(value)
        elif type(value) is memoryview:
            values[at] = bytes(value)
    return int.from_bytes(blake2b(ascii(values).encode(), digest_size=8).digest(), signed=True)
