"""A monitor keeps its latest days in finer pieces, so that a first day or an incident has a chart.

Today and yesterday are kept by the hour, and this hour and the last by five minutes. A prediction
is in just one period or piece, so it costs no more to count. As pieces age they are folded into
their hour and their day, so there are about 70 at most. A report pools them into days.

What is recent goes by the wall clock, so that catching up on an old log makes no pieces.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import lru_cache

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import SECOND
from streameval.accumulators.columns import groups
from streameval.accumulators.state import Rows
from streameval.pipeline.board.scope import Scope, Update
from streameval.pipeline.periods import CalendarPeriods, Period, Periods, RowPeriods, periods_of

HOUR = 3600 * SECOND
DAY = 24 * HOUR
MOST_SEGMENTS_BY_MINUTES = 100  # more would leave few predictions in each of very many cells

_FINER = {DAY: HOUR, HOUR: 300 * SECOND}
_MARK = "~"


@dataclass(frozen=True)
class Pieces(CalendarPeriods):
    """Pieces of the days of a zone. They never equal the periods that a user asked for."""

    @property
    def name(self) -> str:
        return _MARK + super().name


def stored_periods(name: str) -> Periods:
    """Return the periods or the pieces that have this `name`."""
    periods = periods_of(name.removeprefix(_MARK))
    if name.startswith(_MARK):
        return Pieces(_zone_of(periods), length=periods.length)
    return periods


@lru_cache(maxsize=1 << 14)
def lineage(period: Period) -> tuple[Period, ...]:
    """Return the periods that one is a piece of, longest first, and then itself."""
    if not isinstance(pieces := period.periods, Pieces):
        return (period,)
    longer = periods_of("1d", pieces.zone)
    if pieces.length < HOUR:
        longer = Pieces(pieces.zone, length=HOUR)
    return *lineage(Period(longer, longer.index(period.start))), period


def as_period(piece: Period) -> Period:
    """Return the same time as a period in its own right, which is not pooled."""
    if not isinstance(pieces := piece.periods, Pieces):
        return piece
    return Period(CalendarPeriods(pieces.zone, length=pieces.length), piece.number)


def pooled(
    periods: Mapping[Period, Scope],
    may_stand: Callable[[Period], bool] = lambda _: True,
    *,
    segments: bool = True,
) -> dict[Period, Scope]:
    """Pool each piece into the longest period around it that `may_stand`. No other is copied."""
    homes: dict[Period, list[Period]] = {}
    for period in periods:
        homes.setdefault(next(filter(may_stand, lineage(period)), period), []).append(period)
    pools: dict[Period, Scope] = {}
    for home, own in homes.items():
        scopes = [periods[each] for each in sorted(own, key=lambda each: each.start)]
        if own == [home]:
            pools[as_period(home)] = scopes[0]
        elif segments:
            pools[as_period(home)] = _kept_pool(scopes)
        else:
            pools[as_period(home)] = _pool(scopes, segments=False)
    return pools


def take_in_pieces(
    periods: Mapping[Period, Scope], day: Period, update: Update, rows: Rows
) -> None:
    """Count some rows, whose period has no scope, in its pieces if it has any."""
    if update.times is None or not any(type(period.periods) is Pieces for period in periods):
        return
    times, update = update.times[rows], update.at(rows)
    for length in _FINER.values() if _is_day(day.periods) else ():
        pieces = Pieces(_zone_of(day.periods), length=length)
        for number, own in groups(pieces.index(times)):
            if scope := periods.get(Period(pieces, number)):
                scope.take(update.at(own))


class Splitter:
    """It decides which of a board's `periods` are in pieces now. `cut` is its spec's."""

    wall: Callable[[], float] = staticmethod(time.time)

    def __init__(self, periods: dict[Period, Scope], cut: Periods | None, segments: int) -> None:
        self._periods, self._cut, self._segments = periods, cut, segments
        self._now = round(self.wall() * SECOND)

    def homes(self, period: Period, times: Ints) -> Iterator[Period]:
        """Yield the period, or else the pieces of it in which some of these times fall."""
        if (pieces := self._pieces_of(period)) is None:
            yield period
            return
        times = times[(period.start <= times) & (times < period.stop)]
        for number in np.unique(pieces.index(times)).tolist():
            yield from self.homes(Period(pieces, number), times)

    def fold(self) -> None:
        """Move each piece into the longest period around it that is no longer split."""
        for piece in [period for period in self._periods if type(period.periods) is Pieces]:
            whole = (each for each in lineage(piece)[:-1] if self._pieces_of(each) is None)
            if piece in self._periods and (home := next(whole, None)):
                scope = self._periods.pop(piece)
                if home in self._periods:
                    _pour(scope, self._periods[home], segments=True)
                else:
                    self._periods[home] = _pool([scope], segments=True)

    def _pieces_of(self, period: Period) -> Pieces | None:
        cut = period.periods
        if period in self._periods or not _is_day(lineage(period)[0].periods):
            return None
        if lineage(period)[0].periods != self._cut or cut.length not in _FINER:
            return None
        if cut.length == HOUR and self._segments > MOST_SEGMENTS_BY_MINUTES:
            return None
        if abs(cut.index(self._now) - period.number) > 1:
            return None
        pieces = Pieces(_zone_of(cut), length=_FINER[cut.length])
        # Some zones move their clocks by half an hour.
        fits = all(pieces.start(pieces.index(edge)) == edge for edge in (period.start, period.stop))
        return pieces if fits else None


def _kept_pool(pieces: Sequence[Scope], *, is_last_busy: bool = True) -> Scope:
    """The last piece keeps the pool until any changes, and the one before it that of the rest."""
    *earlier, last = pieces
    revisions = [piece.revision for piece in pieces]
    if last.memo is None or last.memo[0] != revisions:
        if is_last_busy and len(earlier) > 1:
            pieces = [_kept_pool(earlier, is_last_busy=False), last]
        last.memo = revisions, _pool(pieces, segments=True)
        for piece in earlier[:-1]:
            piece.memo = None
    return last.memo[1]


def _pool(scopes: Sequence[Scope], *, segments: bool) -> Scope:
    pool = scopes[0].without_window()
    pool.first_place = scopes[0].first_place
    for scope in scopes:
        _pour(scope, pool, segments=segments)
    return pool


def _pour(scope: Scope, pool: Scope, *, segments: bool) -> None:
    if segments:
        pool.absorb(scope, {number: number for number in scope.numbers})
    else:
        pool.whole.absorb(scope.whole)
    pool.first_place, pool.is_saved = min(pool.first_place, scope.first_place), False


def _is_day(periods: Periods) -> bool:
    return not isinstance(periods, RowPeriods) and periods.length == DAY


def _zone_of(periods: Periods) -> tzinfo:
    return periods.zone if isinstance(periods, CalendarPeriods) else UTC
