"""Time zones. A *local* time is what a zone's clocks show, counted as if that were UTC."""

import re
import time as clocks
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

import numpy as np

from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND, check_time
from streameval.errors import InputError, option, quoted

FIRST_EPOCH = 1e8  # in 1973; a smaller number is more often a year, a month or a count

_DAY = 86_400
_OFFSET = re.compile(r"(?:UTC)?([+-])([01]\d|2[0-3]):([0-5]\d)")


def zone_named(name: str | tzinfo | None) -> tzinfo:
    """From a name such as Europe/Berlin, or an offset such as +05:30. None is UTC."""
    if name is None or isinstance(name, tzinfo):
        return name or UTC
    if name == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        length = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-length if offset[1] == "-" else length, name)
    from zoneinfo import ZoneInfo  # which most clients can do without

    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise InputError(
            f"{option('tz')} is a zone such as Europe/Berlin, or an offset such as +05:30, "
            f"not {quoted(name)}"
        ) from None


def offset_at(zone: tzinfo, time: int) -> int:
    """How far the zone's clocks are ahead of UTC at a time, both in microseconds."""
    return _length(_moment(time).astimezone(zone).utcoffset())


def first_time_at(zone: tzinfo, local: int) -> int:
    """When the zone's clocks first show a local time, or jump past it."""
    latest = local - _offset_of_local(zone, local)
    earliest = local - (after := offset_at(zone, latest))
    while earliest < latest:  # they jump, at some moment between these
        middle = (earliest + latest) // 2
        if offset_at(zone, middle) == after:
            latest = middle
        else:
            earliest = middle + 1
    return latest


def from_local(zone: tzinfo, seconds: Floats) -> Floats:
    """Epoch seconds. A local time that is shown twice or never has the offset before the change."""

    def offsets(local: Floats) -> Floats:
        return np.array([_offset_of_local(zone, int(each) * SECOND) / SECOND for each in local])

    days, places = np.unique(seconds // _DAY * _DAY, return_inverse=True)
    mornings = offsets(days)
    ahead: Floats = mornings[places]
    if (changing := (mornings != offsets(days + _DAY))[places]).any():
        minutes, places = np.unique(seconds[changing] // 60 * 60, return_inverse=True)
        ahead[changing] = offsets(minutes)[places]
    return seconds - ahead


def in_zone(zone: tzinfo | None, time: object, now: int | None = None) -> int:
    """As `check_time`, for a date or a datetime that is in this zone unless it has another.

    Without a zone it is in UTC, but only on a machine whose own clocks show that. A number must be
    an epoch time after 1973, unless a simulation's `now` is earlier still.
    """
    moment = check_time(time)
    is_early = moment < FIRST_EPOCH * SECOND and (now is None or now >= FIRST_EPOCH * SECOND)
    if is_early and not isinstance(time, date | np.datetime64):
        raise InputError(
            f"time {quoted(time)} is in 1973 or earlier as epoch seconds, so it may be a year, a "
            "month or a count; pass a datetime"
        )
    if zone is UTC or not isinstance(time, date | np.datetime64) or getattr(time, "tzinfo", None):
        return moment
    if zone is not None:
        return moment - _offset_of_local(zone, moment)
    if type(time) is not date and (clocks.timezone or clocks.daylight):
        raise InputError(
            f"time {time} has no zone, and this machine is not on UTC, so it may be local time or "
            "UTC; pass datetime.now(UTC), or name the zone of such times with tz="
        )
    return moment


def iso_in(zone: tzinfo, time: int) -> str:
    """
    >>> iso_in(zone_named("Europe/Berlin"), 0), iso_in(UTC, 0)
    ('1970-01-01T01:00:00+01:00', '1970-01-01T00:00:00Z')
    """
    text = _moment(time).astimezone(zone).isoformat()
    return text.replace("+00:00", "Z") if zone is UTC else text


def _offset_of_local(zone: tzinfo, local: int) -> int:
    return _length(_moment(local).replace(tzinfo=zone).utcoffset())


def _moment(time: int) -> datetime:
    """Kept a day within the years that a datetime has, which leaves room for any offset."""
    first, last = (int(EARLIEST) + _DAY) * SECOND, (int(LATEST) - _DAY) * SECOND
    return EPOCH + min(max(time, first), last) * MICROSECOND


def _length(offset: timedelta | None) -> int:
    return (offset or timedelta()) // MICROSECOND
