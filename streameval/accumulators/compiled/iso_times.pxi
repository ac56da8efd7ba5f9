# Times such as 2026-03-14T12:00:00.5Z. A log's neighbouring rows mostly share their minute.

cdef enum:
    MINUTE_LENGTH = 16  # of 2026-03-14T12:00
    NO_MINUTE = -1

cdef int[13] DAYS_BEFORE = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]


cdef inline int two_digits(const uint8_t* at) noexcept nogil:
    """Over 99 if they are not digits."""
    cdef uint8_t tens = at[0] - c'0', ones = at[1] - c'0'
    return 10 * tens + ones if tens < 10 and ones < 10 else 100


cdef int64_t read_minute(const uint8_t* at) noexcept nogil:
    """Since the start of the year 1."""
    cdef int64_t century = two_digits(at), year = two_digits(at + 2), month = two_digits(at + 5)
    cdef int64_t day = two_digits(at + 8), hour = two_digits(at + 11), minute = two_digits(at + 14)
    if at[4] != c'-' or at[7] != c'-' or at[13] != c':' or (at[10] != c'T' and at[10] != c' '):
        return NO_MINUTE
    if century > 99 or year > 99 or not 1 <= month <= 12 or hour > 23 or minute > 59:
        return NO_MINUTE
    cdef bint is_leap = (year if year else century) % 4 == 0
    cdef int64_t earlier = 100 * century + year - 1
    if earlier < 0 or not 1 <= day <= (
        DAYS_BEFORE[month] - DAYS_BEFORE[month - 1] + (is_leap & (month == 2))
    ):
        return NO_MINUTE
    day += DAYS_BEFORE[month - 1] + (is_leap & (month > 2)) - 1
    day += 365 * earlier + earlier // 4 - earlier // 100 + earlier // 400
    return (24 * day + hour) * 60 + minute


cdef inline int64_t read_micros(const uint8_t* at, const uint8_t* stop) noexcept nogil:
    """Of the three or more bytes after the minute, such as :00.5Z; or -1."""
    cdef int64_t unit = 1_000_000, micros = two_digits(at + 1) * unit
    if at[0] != c':' or micros >= 60 * unit:
        return -1
    at, stop = at + 3, stop - ((stop - 1)[0] == c'Z')
    if at == stop:
        return micros
    if at[0] != c'.' or not 2 <= stop - at <= 7:
        return -1
    at += 1
    while at < stop:
        if not c'0' <= at[0] <= c'9':
            return -1
        unit //= 10
        micros += (at[0] - c'0') * unit
        at += 1
    return micros


def iso_seconds(const uint8_t[::1] text, const int[::1] offsets):
    """Since the epoch, for the texts between the offsets; None unless each is such a time."""
    cdef int64_t row = 0, count = len(offsets) - 1, size = len(text), minute = NO_MINUTE, micros
    cdef int64_t epoch = read_minute(b"1970-01-01T00:00")
    cdef const uint8_t* last = NULL
    cdef const uint8_t* at
    found = np.empty(count)
    cdef double[::1] seconds = found
    with nogil:
        while row < count:
            if not 0 <= offsets[row] <= <int64_t>offsets[row + 1] - MINUTE_LENGTH - 3:
                break
            if offsets[row + 1] > size:
                break
            at = &text[offsets[row]]
            if last == NULL or word_at(at) != word_at(last) or word_at(at + 8) != word_at(last + 8):
                minute, last = read_minute(at), at
            micros = read_micros(at + MINUTE_LENGTH, at + (offsets[row + 1] - offsets[row]))
            if minute == NO_MINUTE or micros < 0:
                break
            seconds[row] = <double>((minute - epoch) * 60_000_000 + micros) / 1e6
            row += 1
    return found if row == count else None
