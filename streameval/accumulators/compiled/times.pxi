# Times as whole microseconds since the epoch, from the types that they commonly come in.

import sys

import_datetime()

cdef enum:
    MOST_UNITS = 16  # of datetime64
    SECOND = 1_000_000
    SECONDS_IN_A_DAY = 86_400
    DAYS_BEFORE_THE_EPOCH = 719_468  # from 1 March of the year 0

cdef int64_t NO_TIME = _checks.NO_TIME
cdef int64_t ODD_TIME = NO_TIME + 1  # stands for one that the checks must see
cdef double EARLIEST = _checks.EARLIEST, LATEST = _checks.LATEST
cdef object DATETIME64 = np.datetime64, UTC = _checks.EPOCH.tzinfo
cdef object TIMESTAMP = None  # pandas' type, once one has come

cdef int64_t[MOST_UNITS] UNIT_LENGTHS  # in nanoseconds, by numpy's code; 0 if not read here
for _unit in ("D", "h", "m", "s", "ms", "us", "ns"):
    _moment = np.datetime64(0, _unit)
    UNIT_LENGTHS[(<NumpyScalar*><PyObject*>_moment).unit % MOST_UNITS] = int(
        np.timedelta64(1, _unit) // np.timedelta64(1, "ns")
    )


cdef inline int64_t microseconds_of(time) except? -1:
    if type(time) is float:
        return of_seconds(PyFloat_AS_DOUBLE(time))
    return other_microseconds_of(time)


cdef int64_t other_microseconds_of(time) except? -1:
    global TIMESTAMP
    if type(time) is datetime:
        return of_datetime(time)
    if type(time) is DATETIME64:
        return of_datetime64(<NumpyScalar*><PyObject*>time)
    if type(time) is date:
        return days_of(time) * SECONDS_IN_A_DAY * SECOND
    if TIMESTAMP is None and isinstance(time, datetime):
        TIMESTAMP = getattr(sys.modules.get("pandas"), "Timestamp", None)
    if type(time) is TIMESTAMP:
        try:
            return of_nanoseconds(time.value)
        except OverflowError:
            return ODD_TIME
    return of_seconds(number_of(time))


cdef inline int64_t of_seconds(double seconds) noexcept:
    if EARLIEST <= seconds <= LATEST:
        return <int64_t>rint(seconds * <double>SECOND)
    return ODD_TIME


cdef inline int64_t of_nanoseconds(int64_t count) noexcept:
    return floor_quotient(count, 1000)


cdef inline int64_t floor_quotient(int64_t number, int64_t divisor) noexcept:
    return number // divisor - (number % divisor < 0)  # C rounds towards zero


cdef inline int64_t of_datetime64(NumpyScalar* time) noexcept:
    cdef int64_t length = 0
    if time.multiple == 1 and 0 <= time.unit < MOST_UNITS:
        length = UNIT_LENGTHS[time.unit]
    if not length or time.value < NO_TIME + 1000:  # NaT, or where numpy's own rounding overflows
        return ODD_TIME
    if length == 1:
        return of_nanoseconds(time.value)
    if EARLIEST * 1e9 < <double>time.value * length < LATEST * 1e9:
        return time.value * (length // 1000)
    return ODD_TIME


cdef inline int64_t of_datetime(time) except? -1:
    cdef int64_t minutes = (24 * days_of(time) + datetime_hour(time)) * 60 + datetime_minute(time)
    cdef int64_t seconds = 60 * minutes + datetime_second(time), rest = datetime_microsecond(time)
    zone = datetime_tzinfo(time)
    if zone is not None and zone is not UTC:
        offset = zone.utcoffset(time)
        if type(offset) is not timedelta or not -1 <= timedelta_days(offset) <= 0:
            return ODD_TIME
        seconds -= timedelta_days(offset) * <int64_t>SECONDS_IN_A_DAY + timedelta_seconds(offset)
        rest -= timedelta_microseconds(offset)
    return seconds * SECOND + rest


cdef inline int64_t days_of(day) except? -1:
    """Count the days since the epoch. A year starts in March here, which puts a leap day last."""
    cdef int month = date_month(day), year = date_year(day) - (month < 3)
    cdef int days_before_month = (153 * ((month + 9) % 12) + 2) // 5
    cdef int days_before_year = 365 * year + year // 4 - year // 100 + year // 400
    return days_before_year + days_before_month + date_day(day) - 1 - DAYS_BEFORE_THE_EPOCH
