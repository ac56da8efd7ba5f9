# Pieces of one text, each from a start to a stop. The pure engine leaves this work to Arrow.

cdef enum:
    STRETCH = 64  # bytes, whose marks fill one word
    LOOKAHEAD = 16  # pieces, whose slots are fetched together
    EXACT_DIGITS = 15

cdef double[EXACT_DIGITS + 1] TENS = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15
]


cdef inline uint64_t word_at(const uint8_t* at) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, at, 8)
    return LITTLE_END_FIRST(word)


cdef inline uint64_t marks_in(const uint8_t* stretch, uint8_t delimiter) noexcept nogil:
    """A bit for each delimiter and line feed."""
    cdef uint8_t[STRETCH] flags
    cdef uint64_t marks = 0
    cdef int i
    for i in range(STRETCH):
        flags[i] = (stretch[i] == delimiter) | (stretch[i] == c'\n')
    for i in range(8):  # the product gathers eight flags in its top byte
        marks |= (word_at(flags + 8 * i) * 0x0102040810204080ULL >> 56) << 8 * i
    return marks


cdef wide_void find_edges(
    const uint8_t* text, int64_t size, uint8_t delimiter, int64_t* edges, int64_t* count
) noexcept nogil:
    """It stops once it has found more than `count`, which becomes the number found."""
    cdef int64_t at = 0, found = 0, most = count[0]
    cdef uint64_t marks
    while at + STRETCH <= size and found <= most:
        marks = marks_in(text + at, delimiter)
        while marks:
            edges[found] = at + 1 + LOWEST_BIT(marks)
            found += 1
            marks &= marks - 1
        at += STRETCH
    while at < size and found <= most:
        edges[found] = at + 1
        found += text[at] == delimiter or text[at] == c'\n'
        at += 1
    count[0] = found


def field_edges(const uint8_t[::1] text, uint8_t delimiter, int64_t rows, int64_t width):
    """Where each field starts, and then the text's end; None unless every row has that width.

    Quotes are not heeded. The text has no more line feeds than `rows`.
    """
    cdef int64_t row, size = len(text), count = rows * width
    if not (0 < rows <= size and 0 < width <= size // rows):
        return None
    found = np.empty(1 + count + STRETCH, np.int64)
    cdef int64_t[::1] edges = found
    edges[0] = 0
    with nogil:
        find_edges(&text[0], size, delimiter, &edges[1], &count)
        if count == rows * width and edges[count] == size:
            for row in range(1, rows + 1):
                if text[edges[row * width] - 1] != c'\n':
                    count = 0
                    break
        else:
            count = 0
    return found[: count + 1] if count else None


cdef wide_void count_line_ends(const uint8_t* text, int64_t size, int64_t* count) noexcept nogil:
    """All but any in the last byte."""
    cdef int64_t at = 0, stop, i
    cdef uint8_t found
    while at < size - 1:
        stop, found = min(at + 224, size - 1), 0  # so few that a byte can count them
        for i in range(at, stop):
            found += (text[i] == c'\n') | ((text[i] == c'\r') & (text[i + 1] != c'\n'))
        count[0] += found
        at = stop


def line_count(const uint8_t[::1] text):
    """A line ends with LF, CRLF, CR or the text."""
    cdef int64_t count = len(text) > 0, size = len(text)
    if size:
        with nogil:
            count_line_ends(&text[0], size, &count)
    return count


cdef int64_t checked_size(
    const uint8_t[::1] text, const int64_t[:] starts, const int64_t[:] stops
) except -1:
    """Of all the pieces together."""
    cdef int64_t piece, total = 0, size = len(text)
    cdef bint are_inside = len(starts) == len(stops) and len(starts) < 1 << 30
    with nogil:
        for piece in range(starts.shape[0] if are_inside else 0):
            if not 0 <= starts[piece] <= stops[piece] <= size:
                are_inside = False
                break
            total += stops[piece] - starts[piece]
    if not are_inside:
        raise ValueError("the pieces must lie within the text")
    return total


cdef inline bint read_decimal(
    const uint8_t* at, const uint8_t* stop, uint8_t mark, double* number
) noexcept nogil:
    """Both sides of the division are exact, so it rounds as a full parser does."""
    cdef bint is_negative = at < stop and at[0] == c'-'
    cdef const uint8_t* point = NULL
    cdef int64_t whole = 0, digits
    at += is_negative
    digits = stop - at
    if digits > EXACT_DIGITS + 1:
        return False
    while at < stop:
        if c'0' <= at[0] <= c'9':
            whole = 10 * whole + (at[0] - c'0')
        elif at[0] == mark and point == NULL:
            point = at
        else:
            return False
        at += 1
    if not 0 < digits - (point != NULL) <= EXACT_DIGITS:
        return False
    number[0] = <double>whole / TENS[0 if point == NULL else stop - point - 1]
    if is_negative:
        number[0] = -number[0]
    return True


def short_decimals(
    const uint8_t[::1] text, const int64_t[:] starts, const int64_t[:] stops, uint8_t mark
):
    """The pieces as numbers; None if one is not plain digits, at most 15, around a `mark`."""
    checked_size(text, starts, stops)
    found = np.empty(len(starts))
    cdef double[::1] numbers = found
    cdef const uint8_t* first = &text[0]
    cdef int64_t piece = 0, count = len(starts)
    with nogil:
        while piece < count and read_decimal(
            first + starts[piece], first + stops[piece], mark, &numbers[piece]
        ):
            piece += 1
    return found if piece == count else None


def joined_pieces(const uint8_t[::1] text, const int64_t[:] starts, const int64_t[:] stops):
    """The pieces end to end, after their offsets there."""
    cdef int64_t piece, size, done = 0, total = checked_size(text, starts, stops)
    cdef int64_t last = len(text) - 32
    found = np.empty(len(starts) + 1, np.int64), np.empty(total + 32, np.uint8)
    cdef int64_t[::1] offsets = found[0]
    cdef uint8_t[::1] joined = found[1]
    with nogil:
        for piece in range(starts.shape[0]):
            offsets[piece], size = done, stops[piece] - starts[piece]
            if size <= 32 and starts[piece] <= last:  # a fixed size needs no call
                memcpy(&joined[done], &text[starts[piece]], 32)
            elif size:
                memcpy(&joined[done], &text[starts[piece]], size)
            done += size
        offsets[starts.shape[0]] = done
    return found[0], found[1][:total]


cdef inline uint64_t last_word(const uint8_t* at, int64_t size, const uint8_t* end) noexcept nogil:
    """Of fewer than eight bytes. Nothing may be read from `end` on."""
    cdef uint64_t word = 0
    cdef int i
    if end - at >= 8:
        return word_at(at) & ((1ULL << 8 * size) - 1)
    for i in range(size):
        word |= <uint64_t>at[i] << 8 * i
    return word


cdef inline uint64_t piece_hash(const uint8_t* at, int64_t size, const uint8_t* end) noexcept nogil:
    cdef uint64_t mixed = size
    while size >= 8:
        mixed = (mixed ^ word_at(at)) * 0xBF58476D1CE4E5B9ULL
        mixed ^= mixed >> 32
        at, size = at + 8, size - 8
    mixed = (mixed * 0x94D049BB133111EBULL ^ last_word(at, size, end)) * 0xBF58476D1CE4E5B9ULL
    return (mixed ^ mixed >> 32) * 0x94D049BB133111EBULL


cdef inline bint are_equal(
    const uint8_t* a, const uint8_t* b, int64_t size, const uint8_t* end
) noexcept nogil:
    while size >= 8:
        if word_at(a) != word_at(b):
            return False
        a, b, size = a + 8, b + 8, size - 8
    return last_word(a, size, end) == last_word(b, size, end)


def numbered_pieces(const uint8_t[::1] text, const int64_t[:] starts, const int64_t[:] stops):
    """A number for each piece, from 0 as they first appear; and the first piece with each."""
    checked_size(text, starts, stops)
    cdef int64_t count = len(starts), batch = 0, piece, other, size, distinct = 0
    cdef int bits = BIT_LENGTH(count + count // 2 + 1)
    # A slot holds some bits of a hash, and in its low `bits` the number of a piece plus one.
    cdef uint32_t[::1] slots = np.zeros(1LL << bits, np.uint32)
    cdef uint32_t slot, tag, low = (1ULL << bits) - 1
    cdef uint64_t[LOOKAHEAD] hashes
    cdef const uint8_t* first = &text[0]
    cdef const uint8_t* end = first + len(text)
    found = np.empty(count, np.int32), np.empty(count, np.int32)
    cdef int[::1] numbers = found[0], firsts = found[1]
    with nogil:
        while batch < count:
            for piece in range(batch, min(batch + LOOKAHEAD, count)):
                size = stops[piece] - starts[piece]
                hashes[piece - batch] = piece_hash(first + starts[piece], size, end)
                PREFETCH(&slots[hashes[piece - batch] >> 64 - bits])
            for piece in range(batch, min(batch + LOOKAHEAD, count)):
                slot, tag = hashes[piece - batch] >> 64 - bits, hashes[piece - batch] & ~low
                size = stops[piece] - starts[piece]
                while slots[slot]:
                    other = (slots[slot] & low) - 1
                    if (
                        slots[slot] & ~low == tag
                        and stops[other] - starts[other] == size
                        and are_equal(first + starts[other], first + starts[piece], size, end)
                    ):
                        numbers[piece] = numbers[other]
                        break
                    slot = (slot + 1) & low
                else:
                    slots[slot], numbers[piece], firsts[distinct] = tag | piece + 1, distinct, piece
                    distinct += 1
            batch += LOOKAHEAD
    return found[0], found[1][:distinct]
