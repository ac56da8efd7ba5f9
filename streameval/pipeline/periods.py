"""Which period a time or a row falls in. Each method that takes one value takes an array too."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, timedelta, tzinfo
from functools import lru_cache
from numbers import Integral
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import MAX_SAMPLES, SECOND
from streameval.accumulators.zones import first_time_at, iso_in, offset_at, zone_named
from streameval.errors import InputError, option, quoted
from streameval.evaluators.windows import microseconds, spelled
from streameval.logs.values.times import TimeStyle
from streameval.reports.report import iso_time
from streameval.reports.sections.places import PeriodSection

Extent = str | int | timedelta
"""A number of rows, as 5000 or "5000"; or a duration, as "1d", "3mo" or a timedelta."""

_Whole = TypeVar("_Whole", int, Ints)

_HOUR = 3600 * SECOND
_DAY = 24 * _HOUR
_WEEK = 7 * _DAY
_FIRST_MONDAY = 4 * _DAY
_MONTH = 2_629_746 * SECOND  # on average
_MOST_MONTHS = 1200
_MONTHS = re.compile(r"(\d{1,9})\s*(mo|y)")
_OF_PANDAS = {"h": "1h", "D": "1d", "W": "1w"} | {
    unit + anchor: span
    for unit, span in (("M", "1mo"), ("Q", "3mo"), ("Y", "1y"))
    for anchor in ("", "S", "E")
}
_RECENTLY = 1_735_689_600 * SECOND  # the start of 2025


@dataclass(frozen=True)
class TimePeriods:
    """Periods of `length` microseconds from 1970 in UTC. Whole weeks start on a Monday.

    >>> weeks = TimePeriods(microseconds("1w", "length"))
    >>> weeks.describe(weeks.index(0)).to_dict()
    {'start': '1969-12-29T00:00:00Z', 'end': '1970-01-05T00:00:00Z'}
    """

    length: int

    @property
    def name(self) -> str:
        """As `periods_of` reads it."""
        return spelled(self.length)

    span = name  # which leaves out the zone, where there is one

    def index(self, time: _Whole) -> _Whole:
        return (time - origin if (origin := self.start(0)) else time) // self.length

    def start(self, index: int) -> int:
        return index * self.length + (0 if self.length % _WEEK else _FIRST_MONDAY)

    def describe(self, index: int) -> PeriodSection:
        return PeriodSection(iso_time(self.start(index)), iso_time(self.start(index + 1)))


@dataclass(frozen=True)
class CalendarPeriods:
    """Periods by the clocks of a `zone`, of so many `months` or else of `length` microseconds.

    So a day may have 23 or 25 hours. A period of up to an hour always has its length, and an hour
    that the clocks show twice is two.

    >>> months = periods_of("1mo", "Europe/Berlin")
    >>> months.describe(months.index(parse_time("2026-03-14", None))).to_dict()
    {'start': '2026-03-01T00:00:00+01:00', 'end': '2026-04-01T00:00:00+02:00'}
    """

    zone: tzinfo
    months: int = 0
    length: int = 0

    @property
    def span(self) -> str:
        years, months = divmod(self.months, 12)
        return (
            spelled(self.length) if self.length else f"{self.months}mo" if months else f"{years}y"
        )

    @property
    def name(self) -> str:
        return self.span if self.zone is UTC else f"{self.span}@{self.zone}"

    def index(self, time: _Whole) -> _Whole:
        if 0 < self.length <= _HOUR:
            return (time - origin if (origin := self.start(0)) else time) // self.length
        return self._indexes(time) if isinstance(time, np.ndarray) else self._index(time)

    def start(self, index: int) -> int:
        return _start(self, index)

    def describe(self, index: int) -> PeriodSection:
        start, end = (iso_in(self.zone, self.start(each)) for each in (index, index + 1))
        return PeriodSection(start, end, zone=self.zone)

    def _index(self, time: int) -> int:
        index = time // (self.length or self.months * _MONTH)
        while self.start(index) > time:
            index -= 1
        while self.start(index + 1) <= time:
            index += 1
        return index

    def _indexes(self, times: Ints) -> Ints:
        """Only the periods near some time are looked up, as a stray may be centuries away."""
        step, near = 32 * (self.length or self.months * _MONTH), set[int]()
        stretches = times // step
        firsts = np.diff(stretches, prepend=stretches[:1] - 1) != 0  # few, if they are in order
        for stretch in np.unique(stretches[firsts]).tolist():
            near.update(range(self._index(stretch * step), self._index((stretch + 1) * step) + 1))
        indexes = np.array(sorted(near), np.int64)
        starts = np.array([*map(self.start, indexes.tolist())], np.int64)
        return indexes[np.searchsorted(starts, times, "right") - 1]


@lru_cache(maxsize=1 << 14)
def _start(periods: CalendarPeriods, index: int) -> int:
    if periods.months:
        days = np.datetime64(index * periods.months, "M").astype("M8[D]").astype(np.int64)
        return first_time_at(periods.zone, int(days) * _DAY)
    local = TimePeriods(periods.length).start(index)
    if periods.length <= _HOUR:
        return local - offset_at(periods.zone, _RECENTLY)
    return first_time_at(periods.zone, local)


@dataclass(frozen=True)
class RowPeriods:
    """Periods of `length` predictions. Places count from 0, and the rows of a report from 1."""

    length: int

    @property
    def name(self) -> str:
        return str(self.length)

    def index(self, place: _Whole) -> _Whole:
        return place // self.length

    def start(self, index: int) -> int:
        return index * self.length

    def describe(self, index: int, rows: int) -> PeriodSection:
        first = self.start(index)
        return PeriodSection(first_row=first + 1, last_row=min(first + self.length, rows))


DatedPeriods = TimePeriods | CalendarPeriods
Periods = DatedPeriods | RowPeriods


class Period(NamedTuple):
    periods: Periods
    number: int

    @property
    def start(self) -> int:
        return self.periods.start(self.number)

    @property
    def stop(self) -> int:
        return self.periods.start(self.number + 1)


def row_count(extent: Extent, name: str) -> int | None:
    """The number of rows that the option `name` spells, or None if it is a duration."""
    if isinstance(extent, timedelta):
        return None
    text = str(extent).strip()
    if isinstance(extent, str) and any(map(str.isalpha, text)):
        microseconds(text, option(name))
        return None
    is_whole = isinstance(extent, str | Integral) and text.isdecimal() and len(text) < 20
    if not (is_whole and 1 <= int(text) <= MAX_SAMPLES):
        raise InputError(
            f"{option(name)} is a number of rows such as 5000, or a duration such as 1d, "
            f"not {quoted(extent)}"
        )
    return int(text)


def periods_of(every: Extent, zone: str | tzinfo | None = None) -> Periods:
    """From the options of those names, or from the `name` of some periods."""
    if isinstance(every, str) and "@" in every:
        every, _, zone = every.partition("@")
    zone = zone_named(zone)
    if isinstance(every, str):
        every = _OF_PANDAS.get(every, every)
    if isinstance(every, str) and (given := _MONTHS.fullmatch(every.strip())):
        if not 1 <= (months := int(given[1]) * (12 if given[2] == "y" else 1)) <= _MOST_MONTHS:
            raise InputError(f"{option('every')} must be from 1mo to 100y, not {quoted(every)}")
        return CalendarPeriods(zone, months)
    if (rows := row_count(every, "every")) is not None:
        return RowPeriods(rows)
    length = microseconds(every, option("every"))
    return TimePeriods(length) if zone is UTC else CalendarPeriods(zone, length=length)


def parse_time(text: str, zone: str | tzinfo | None, role: str = "a time") -> int:
    """In microseconds: a time as a log may write it, or the start of a month or a year.

    >>> parse_time("1970-02", "+01:00") // SECOND, parse_time("1970-01-01T00:01Z", "+01:00")
    (2674800, 60000000)
    """
    whole = text.strip()
    if re.fullmatch(r"\d{4}(-\d\d)?", whole):
        whole = f"{whole}-01-01"[:10]
    whole = re.sub(r"(T[\d:.]+) (\d\d:\d\d)$", r"\1+\2", whole)  # a URL reads + as a space
    cell = pa.array([whole.encode(errors="replace").decode()])
    if math.isnan(seconds := float(TimeStyle(zone=zone_named(zone)).read(cell)[0])):
        raise InputError(
            f"{role} reads like 2026-02, 2026-02-14 or 2026-02-14T09:30+01:00, not {quoted(text)}"
        )
    return round(seconds * SECOND)
