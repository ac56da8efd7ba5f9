"""Read times as seconds since the epoch. A time without a zone is UTC, unless told."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
import pyarrow as pa

from streameval.accumulators.bins import Floats
from streameval.accumulators.zones import FIRST_EPOCH, from_local
from streameval.errors import option
from streameval.logs.settings import quoted_option
from streameval.logs.values.arrays import (
    Mask,
    is_number,
    matches,
    select,
    to_numpy,
    to_text,
)
from streameval.logs.values.clocks import read_times
from streameval.logs.values.numbers import read_number

_EARLIEST = -62_135_596_800.0  # the start of the year 1
_LATEST = 253_402_300_800.0  # the end of the year 9999
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UNITS = (*_PER_SECOND, "days")
_DAY_OF_EPOCH = 25_569  # in a spreadsheet's count of days

_ZONE = r"(?:Z|[+-]\d\d:?\d\d)"
_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_ISO_READS = (
    (_ISO + _ZONE, pa.timestamp("us", "UTC")),
    (_ISO + r"|\d{4}-\d\d-\d\d", pa.timestamp("us")),
)
_ARROW_READS = (*_ISO_READS, (r"-?\d+(?:\.\d+)?", pa.float64()))
# Only for rows that match: some releases of pyarrow let a far year overflow in nanoseconds.
_ISO_NANOS = r"(?:19|2[01])\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d\.\d{7,9}"
_NANO_READS = ((_ISO_NANOS + _ZONE, pa.timestamp("ns", "UTC")), (_ISO_NANOS, pa.timestamp("ns")))
_CLOCK = re.compile(
    r"(?:[\s,:_t]|at )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?:([+-])(\d\d?):?([0-5]\d)?)?(?= \d{4}$|$)"
)
_ZONED = r"(?is:.*(?:\d:\d\d|\dt\d\d)[\d:.,]*\s*(?:[ap]m)?\s*(?:z|utc|gmt|[+-]\d).*)"
_NUMERAL = r"[-+\d\s][\d\s.,]*(?:[eE][-+]?\d+)?\s*"
_DOTTED_DATE = r"\s*\d+[. ]+\d+[. ]+\d+[.\s]*"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DAY_AND_CLOCK = r"\d+[./-]\w+[./-]\d+ \d\d?:\d\d.*"
_YEAR_LAST = re.compile(r"^\D*\d\d?\D+\d\d?\D+\d{4}")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)


@dataclass(frozen=True)
class TimeStyle:
    """How a log writes its times: a pattern or an epoch unit, which of day and month leads,
    and the zone of those that name none."""

    pattern: str | None = None
    day_first: bool | None = None
    zone: tzinfo = UTC

    def read(self, array: pa.Array) -> Floats:
        """The time in each cell, or NaN where there is none."""
        seconds = self._read(array)
        if len(seconds) and not _EARLIEST <= seconds.min() <= seconds.max() < _LATEST:
            seconds = np.where((seconds >= _EARLIEST) & (seconds < _LATEST), seconds, np.nan)
        if self.zone is not UTC and (local := self._are_local(array) & ~np.isnan(seconds)).any():
            seconds = seconds.copy()
            seconds[local] = from_local(self.zone, seconds[local])
        return seconds

    def reads_quickly(self, array: pa.Array) -> bool:
        """Whether most of these cells hold a time that can be read a column at once."""
        if pa.types.is_nested(array.type) or pa.types.is_duration(array.type):
            return False
        if is_number(array.type) or pa.types.is_temporal(array.type):
            seconds = self._read(array)
        else:
            seconds = self._read_by_column(text := to_text(array))
            if (rows := np.isnan(seconds) & matches(text, _DAY_AND_CLOCK)).any():
                seconds[rows] = read_times(select(text, rows), self._read_date)
        return 2 * int(np.isnan(seconds).sum()) < len(seconds)

    def why_not(self, text: str) -> str:
        """The reason that the text gave no time."""
        if self.pattern:
            return f"is not a time in the {quoted_option('time_format', self.pattern)}"
        if is_ambiguous_date(text):
            return (
                f"could have its day or its month first; say which with {option('time_format')}, "
                "such as '%d/%m/%Y' or '%m/%d/%Y'"
            )
        if _is_packed_date(np.array([read_number(text)])).any():
            packed = quoted_option("time_format", "%Y%m%d")
            return f"could be a date or an epoch time; give {packed}, or 's' or 'ms'"
        if read_number(text) < FIRST_EPOCH:
            return (
                f"is too small for an epoch time; say what it is with "
                f"{option('time_format')}, such as '%Y%m', 'days' for a spreadsheet's, or 's'"
            )
        return f"is not a time that can be read safely; {option('time_format')} gives the pattern"

    def _are_local(self, array: pa.Array) -> Mask:
        """Which cells, if they hold a time, leave its zone open. An epoch time does not."""
        kind, pattern = array.type, self.pattern or "s"
        if pa.types.is_temporal(kind):
            return np.full(len(array), getattr(kind, "tz", None) is None)
        if is_number(kind):
            return np.full(len(array), pattern not in _PER_SECOND)
        text = to_text(array)
        local = ~matches(text, _ZONED)
        if "%z" in pattern:  # but for any that were read without the pattern
            return local & matches(text, _ISO + r"|\d{4}-\d\d-\d\d")
        if pattern in _PER_SECOND:
            return local & (~matches(text, _NUMERAL) | matches(text, _DOTTED_DATE))
        return local

    def _read(self, array: pa.Array) -> Floats:
        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(array.type):
            return _timestamp_seconds(array)
        has_pattern = self.pattern is not None and self.pattern not in _UNITS
        if is_number(array.type) and not has_pattern:
            return self._epoch_seconds(to_numpy(array, np.float64, np.nan))
        if pa.types.is_floating(array.type):  # 20260314120000 must not be spelled with an exponent
            array = array.cast(pa.int64(), safe=False)
        text = to_text(array)
        seconds = np.full(len(text), np.nan) if has_pattern else self._read_by_column(text)
        if (left := np.isnan(seconds)).any():
            seconds[left] = read_times(select(text, left), self._read_one)
        return seconds

    def _read_by_column(self, text: pa.Array) -> Floats:
        """The spellings that Arrow knows; NaN for the rest."""
        first = (text[0].as_py() or "") if len(text) else ""
        for shape, kind in _ARROW_READS:
            if re.fullmatch(shape, first):  # a cast that fails on every row is slow
                with suppress(pa.ArrowInvalid):
                    return self._read(text.cast(kind))
        seconds = np.full(len(text), np.nan)
        for shape, kind in (*_ARROW_READS, *_NANO_READS):
            if (rows := matches(text, shape)).any():
                with suppress(pa.ArrowInvalid):
                    seconds[rows] = self._read(select(text, rows).cast(kind))
        return seconds

    def _read_one(self, text: str) -> float:
        text = text.strip()
        if self.pattern is not None and self.pattern not in _UNITS:
            try:
                return _seconds(datetime.strptime(text, self.pattern))
            except (ValueError, re.error):
                # One pattern serves all the logs of a run, and some may need none.
                is_iso = _ISO_DATE.match(text) and not self.pattern.startswith("%Y-")
                return self._read_date(text) if is_iso else math.nan
        if "%" not in text and not math.isnan(number := read_number(text)):
            return float(self._epoch_seconds(np.array([number]))[0])
        return self._read_date(text)

    def _read_date(self, text: str) -> float:
        readings = _readings(text)
        return readings.get(None, readings.get(self.day_first, math.nan))

    def _epoch_seconds(self, numbers: Floats) -> Floats:
        if self.pattern == "days":  # rounded, or 10:00 might fall into the hour before
            with np.errstate(over="ignore"):
                return np.round((numbers - _DAY_OF_EPOCH) * 86_400, 3)
        if self.pattern is not None:
            return numbers / _PER_SECOND[self.pattern]
        if (
            len(numbers) and numbers.min() >= FIRST_EPOCH and numbers.max() < 1e11
        ):  # as most logs have
            return numbers
        # Between 1973 and 5138 the four units do not overlap.
        units = np.select([numbers < 1e11, numbers < 1e14, numbers < 1e17], [1, 1e3, 1e6], 1e9)
        is_epoch = (numbers >= FIRST_EPOCH) & (numbers < 1e20) & ~_is_packed_date(numbers)
        return np.where(is_epoch, numbers / units, np.nan)


def iso_type(texts: pa.Array) -> pa.DataType | None:
    """Return the type as which Arrow reads these texts, if all are ISO times of one kind."""
    kind = iso_type_of(texts[0].as_py()) if len(texts) else None
    is_shared = any(kind == each and matches(texts, shape).all() for shape, each in _ISO_READS)
    return kind if is_shared else None


def iso_type_of(text: str) -> pa.DataType | None:
    """Return the type as which Arrow reads this text, if it is an ISO time."""
    return next((kind for shape, kind in _ISO_READS if re.fullmatch(shape, text)), None)


def day_first(texts: Iterable[str]) -> bool | None:
    """Whether the day comes first, if dates such as 14/03/2026 prove it and none contradicts."""
    readings: dict[str, dict[bool | None, float]] = {}  # of one time on each date
    for text in texts:
        if (date := _YEAR_LAST.search(text)) and not readings.get(date[0]):
            readings[date[0]] = _readings(text)
    proven = {order for orders in readings.values() if len(orders) == 1 for order in orders}
    proven.discard(None)
    return proven.pop() if len(proven) == 1 else None


def may_be_dates_and_hours(numbers: Floats) -> bool:
    """Whether all look like 2026031412, which is also an epoch time."""
    numbers = numbers[np.isfinite(numbers)]
    return bool(len(numbers) and (_is_packed_date(numbers // 100) & (numbers % 100 < 24)).all())


def is_ambiguous_date(text: str) -> bool:
    """Whether the text is one time with the day first and another with the month first."""
    return bool(_YEAR_LAST.search(text)) and len(_readings(text)) > 1


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _timestamp_seconds(array: pa.Array) -> Floats:
    ticks, per_second = to_numpy(array.view(pa.int64()), np.int64, 0), _PER_SECOND[array.type.unit]
    if array.type.unit == "ns":  # whole microseconds are exact in a float, as in a datetime
        ticks, per_second = ticks // 1000, 10**6
    seconds: Floats = ticks / per_second
    if array.null_count:
        seconds[to_numpy(array.is_null(), np.uint8, 0) > 0] = np.nan
    return seconds


def _is_packed_date(numbers: Floats) -> Mask:
    """Where a number looks like 20260314, with or without the time of day behind it."""
    packed = np.zeros(len(numbers), np.bool_)
    for scale in (1, 1e4, 1e6, 1e9):
        rows = np.flatnonzero((numbers >= 1990_01_01 * scale) & (numbers < 2100_01_01 * scale))
        month, day = np.divmod(numbers[rows] // scale % 10_000, 100)
        packed[rows] = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return packed


def _readings(text: str) -> dict[bool | None, float]:
    """The time if the day is first (True), if the month is (False), or either way (None)."""
    with suppress(ValueError):
        if text[4:5] == "-" or text[8:9] == "T":
            return {None: _seconds(datetime.fromisoformat(text))}
    if len(text) > 80:
        return {}
    text = _WEEKDAY.sub("", " ".join(text.lower().split()))
    since_midnight = timedelta()
    if clock := _CLOCK.search(text):
        if (elapsed := _since_midnight(clock)) is None:
            return {}
        text, since_midnight = text[: clock.start()] + text[clock.end() :], elapsed
    readings = {}
    for order, date in _dates(text).items():
        with suppress(ValueError, OverflowError):
            readings[order] = _seconds(datetime(*date) + since_midnight)
    return readings


def _since_midnight(clock: re.Match[str]) -> timedelta | None:
    hour, minute, second, zone_hours, zone_minutes = (int(clock[at] or 0) for at in (1, 2, 3, 7, 8))
    if hour > (12 if clock[5] else 23) or minute > 59 or second > 60 or zone_hours > 23:
        return None
    if clock[5]:
        hour = hour % 12 + (12 if clock[5] == "pm" else 0)
    zone = timedelta(hours=zone_hours, minutes=zone_minutes)
    elapsed = timedelta(hours=hour, minutes=minute, seconds=float(f"{second}.{clock[4] or 0}"))
    return elapsed + zone if clock[6] == "-" else elapsed - zone


def _dates(text: str) -> dict[bool | None, tuple[int, int, int]]:
    """Year, month and day, for each order that the text allows."""
    parts = re.split(r"[ ,./-]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text).strip(" ,."))
    numbers = [part for part in parts if part.isdecimal()]
    years = [part for part in numbers if len(part) == 4]
    if len(parts) != 3 or len(years) != 1:
        return {}
    year = int(years[0])
    rest = [int(part) for part in numbers if len(part) <= 2]
    if len(rest) == 1:
        word = next((part for part in parts if len(part) >= 3 and part.isalpha()), "?")
        months = [month for month, name in enumerate(_MONTHS, 1) if name.startswith(word)]
        return {None: (year, months[0], rest[0])} if months else {}
    if len(rest) != 2 or parts[1] == years[0]:
        return {}
    if parts[0] == years[0] or rest[0] == rest[1]:
        return {None: (year, rest[0], rest[1])}
    return {True: (year, rest[1], rest[0]), False: (year, rest[0], rest[1])}
