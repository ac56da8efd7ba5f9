# Quick proofs that the quotes in delimited text need no parser.

cdef wide_void count_quotes(const uint8_t* text, int64_t size, int64_t* count) noexcept nogil:
    cdef int64_t at = 0, stop, i
    cdef uint8_t found
    while at < size:
        stop, found = min(at + 224, size), 0  # so few that a byte can count them
        for i in range(at, stop):
            found += text[i] == c'"'
        count[0] += found
        at = stop


cdef inline bint ends_line(uint8_t byte) noexcept nogil:
    return byte == c'\n' or byte == c'\r'


cdef bint are_paired(const uint8_t* text, int64_t size, uint8_t delimiter) noexcept nogil:
    cdef const uint8_t* end = text + size
    cdef const uint8_t* at = <const uint8_t*>memchr(text, c'"', size)
    cdef uint8_t before
    while at != NULL:
        before = text[at - text - 1] if at > text else delimiter
        if not (before == delimiter or before == c'"' or ends_line(before)):
            return False
        at += 1
        while at < end and (at[0] > c'"' or not (at[0] == c'"' or ends_line(at[0]))):
            at += 1
        if at == end or at[0] != c'"':
            return False
        at = <const uint8_t*>memchr(at + 1, c'"', end - at - 1)
    return True


def quotes_are_simple(const uint8_t[::1] text, uint8_t delimiter):
    """Whether they come in pairs that open a field and close on the same line."""
    cdef int64_t size = len(text)
    cdef bint are_simple = True
    if size:
        with nogil:
            are_simple = are_paired(&text[0], size, delimiter)
    return are_simple


def quotes_only_wrap(const uint8_t[::1] text, const int64_t[::1] edges):
    """Whether each is one of two around a whole field, between edges from `field_edges`."""
    cdef int64_t field, first, last, count = 0, size = len(text), fields = len(edges) - 1
    if not size:
        return True
    with nogil:
        count_quotes(&text[0], size, &count)
        for field in range(fields):
            first, last = edges[field], edges[field + 1] - 2
            if 0 <= first < last < size - 1 and text[first] == c'"':
                last -= text[last] == c'\r' and text[last + 1] == c'\n'
                count -= 2 * (first < last and text[last] == c'"')
    return count == 0
