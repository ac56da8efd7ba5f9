"""The order of a cursor's values, and where in it the next poll starts."""

import struct
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import SECOND
from streameval.errors import InputError, option, quoted
from streameval.evaluators.windows import microseconds

NULL_PLACE = -(1 << 63)
"""The place of a row without a cursor."""

_DEFAULT_LAG = 60.0
_MARKS = 16  # kept in one lag, about
_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Lag:
    """How far a poll reaches back: in seconds, or else in `steps` of a cursor that is a number."""

    seconds: float = _DEFAULT_LAG
    steps: int | None = None

    @classmethod
    def parse(cls, given: str | None) -> Self:
        if given is None:
            return cls()
        if given.strip().isdecimal() and len(given) < 19:
            return cls(steps=int(given))
        return cls(microseconds(given, option("cursor_lag")) / SECOND)


class Mark(NamedTuple):
    """A value of the cursor, and its `place` in their order."""

    value: Any
    place: int
    is_inclusive: bool = True


class Order:
    """Checks the cursor's values in one pass. `name` describes the column in messages.

    Attributes
    ----------
    newest
        The highest value so far that is not after the moment `now`.
    earlier
        Such a value from a whole chunk or more before it, if there is one.
    """

    def __init__(self, name: str, lag: Lag, now: int) -> None:
        self._name, self._lag, self._now = name, lag, now
        self._last: Mark | None = None
        self._firsts = deque[Mark](maxlen=2)
        self.newest: Mark | None = None

    @property
    def earlier(self) -> Mark | None:
        return self._firsts[0] if self._firsts else None

    def places(self, values: Sequence[object]) -> Ints:
        """Return the place of each of the next values, which are not NULL."""
        places = np.array(list(map(self._place, values)), np.int64)
        last = self._last or Mark(values[0], int(places[0]))
        kinds = {_is_time(each) for each in (last.value, values[0], values[-1])}
        if len(kinds) > 1 or places[0] < last.place or (places[1:] < places[:-1]).any():
            raise InputError(
                f"{self._name} has values of several types or spellings, "
                "which the database does not sort by time or size"
            )
        self._last, past = Mark(values[-1], int(places[-1])), len(places)
        if _is_time(values[0]):
            if self._lag.steps is not None:
                raise InputError(
                    f"{self._name} holds times, so {option('cursor_lag')} is a duration such as 5m"
                )
            past = int(places.searchsorted(self._now, "right"))
        if past:
            self._firsts.append(Mark(values[0], int(places[0])))
            self.newest = Mark(values[past - 1], int(places[past - 1]))
        return places

    def _place(self, value: object) -> int:
        try:
            return place_of(value)
        except (ValueError, TypeError):
            raise InputError(
                f"{self._name} must hold times or numbers, not {quoted(value)}"
            ) from None


class Floor:
    """Trails the newest row by the lag, since transactions commit out of order.

    A transaction that is known to be open remembers the floor, and a poll goes back there once it
    has ended. A floor of None is before every row.
    """

    def __init__(self, lag: Lag) -> None:
        self._lag = lag
        self._floor: Mark | None = None
        self._marks = deque[tuple[float, Mark]]()  # each with when it was seen
        self._of_transactions: dict[int, Mark | None] = {}

    def start(self, transactions: frozenset[int]) -> Mark | None:
        """Return where a poll starts, given the transactions that are open before it."""
        ended = (at for each, at in self._of_transactions.items() if each not in transactions)
        return min([self._floor, *ended], key=lambda mark: mark.place if mark else NULL_PLACE)

    def lift(self, transactions: frozenset[int], order: Order, started: float, now: float) -> None:
        """Take note of a pass that has given all its rows."""
        held = self._of_transactions
        self._of_transactions = {each: held.get(each, self._floor) for each in transactions}
        self._floor = self._floor or order.earlier
        if (newest := order.newest) is None:
            return
        if self._lag.steps is not None:
            value = newest.value - self._lag.steps
            self._floor = Mark(value, place_of(value))
            return
        if not self._marks or now - self._marks[-1][0] >= self._lag.seconds / _MARKS:
            self._marks.append((now, newest))
        while self._marks and self._marks[0][0] <= started - self._lag.seconds:
            _, mark = self._marks.popleft()
            # More rows may come with the same day or second, but hardly the same microsecond.
            is_fine = _is_time(mark.value) and mark.place % SECOND != 0
            self._floor = mark._replace(is_inclusive=not is_fine)


def place_of(value: object) -> int:
    """Return a 64-bit integer that sorts as the value does. A time without a zone is UTC.

    Values that are less than a microsecond apart, or equal as floats, may share a place.
    """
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


def _is_time(value: object) -> bool:
    return isinstance(value, date | str)
