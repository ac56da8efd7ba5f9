# A bin in a few bytes. It is four whole numbers without their leading zero bytes, after two bytes
# that give their lengths and one that gives the trailing zero bits dropped from the first:
#   its greatest key, less that of the bin before; its least key likewise, or 0 if the two are one;
#   for each class twice the count, plus 1 if the weight differs from it and follows at the end.
# A lone sample of weight 1 needs only its key, after a byte for its length and its class.
# A bin with doubts starts with DOUBTED and those four floats, without their trailing zero bytes.
#
# A backlog has samples instead: PLAIN plus the class, and the key; or WEIGHTED plus the class, the
# key and the weight; or COUNTED plus the class, those two and the count.

cdef enum:
    MAX_PACKED = 3 + 4 * 8 + 3 + 6 * 8  # also how far past a bin's start a read or a write may reach
    LONE = 0xA0  # from here on a byte is no pair of lengths; a positive adds 16
    DOUBTED = 0xFF
    PLAIN = 0
    WEIGHTED = 2
    COUNTED = 4

cdef uint64_t[9] LOW_BYTES = [0] + [UINT64_MAX >> 8 * dropped for dropped in range(7, -1, -1)]


cdef inline int write_number(uint8_t** at, uint64_t number) noexcept:
    cdef int length = (BIT_LENGTH(number) + 7) >> 3
    number = LITTLE_END_FIRST(number)
    memcpy(at[0], &number, 8)
    at[0] += length
    return length


cdef inline uint64_t read_number(const uint8_t** at, int length) noexcept:
    cdef uint64_t number
    memcpy(&number, at[0], 8)
    at[0] += length
    return LITTLE_END_FIRST(number) & LOW_BYTES[length]


cdef uint8_t* write_doubt(uint8_t* start, const double* doubts) noexcept:
    cdef uint8_t* at = start + 3
    cdef uint64_t bits
    cdef int i
    start[0], start[1], start[2] = DOUBTED, 0, 0
    for i in range(4):
        bits = bits_of(doubts[i])
        if bits:
            start[1 + i // 2] |= 8 - LOWEST_BIT(bits) // 8 << 4 * (i & 1)
            bits = LITTLE_END_FIRST(bits >> (LOWEST_BIT(bits) & ~7))
            memcpy(at, &bits, 8)
            at += start[1 + i // 2] >> 4 * (i & 1) & 15
    return at


cdef const uint8_t* read_doubt(const uint8_t* start, double* doubts) noexcept:
    cdef const uint8_t* at = start + 3
    cdef int i, length
    for i in range(4):
        length = start[1 + i // 2] >> 4 * (i & 1) & 15
        doubts[i] = float_of(read_number(&at, length) << (64 - 8 * length & 63))
    return at


cdef inline uint8_t* write_bin(uint8_t* start, const Bin* own, uint64_t before) noexcept:
    """Return where it ends."""
    if has_doubt(&own.doubt):
        start = write_doubt(start, <const double*>&own.doubt)
    cdef uint8_t* at = start + 3
    cdef bint[2] weighted = [own.weight[0] != own.count[0], own.weight[1] != own.count[1]]
    cdef int side, keys, counts
    if (own.count[0] + own.count[1] == 1) & (own.high == own.low) & ~weighted[0] & ~weighted[1]:
        at = start + 1
        keys = write_number(&at, own.low - before)
        start[0] = LONE + 16 * own.count[1] + keys
        return at
    start[2] = LOWEST_BIT(own.high - before)
    keys = write_number(&at, own.high - before >> start[2])
    keys |= write_number(&at, (own.low - before) * (own.low != own.high)) << 4
    counts = write_number(&at, 2 * <uint64_t>own.count[0] + weighted[0])
    counts |= write_number(&at, 2 * <uint64_t>own.count[1] + weighted[1]) << 4
    start[0], start[1] = keys, counts
    for side in range(2):
        if weighted[side]:
            memcpy(at, &own.weight[side], 8)
            at += 8
    return at


cdef inline const uint8_t* read_bin(const uint8_t* start, Bin* entry, uint64_t before) noexcept:
    memset(&entry.doubt, 0, sizeof(Doubt))
    if start[0] == DOUBTED:
        start = read_doubt(start, <double*>&entry.doubt)
    cdef const uint8_t* at = start + 1
    cdef int side, keys = start[0], counts = start[1]
    if keys >= LONE:
        side = keys >> 4 & 1
        entry.low = entry.high = before + read_number(&at, keys & 15)
        entry.count[0], entry.count[1] = 1 - side, side
        entry.weight[0], entry.weight[1] = 1 - side, side
        return at
    at += 2
    cdef uint64_t high = before + (read_number(&at, keys & 15) << start[2])
    cdef uint64_t gap = read_number(&at, keys >> 4)
    cdef uint64_t[2] doubled
    doubled[0] = read_number(&at, counts & 15)
    doubled[1] = read_number(&at, counts >> 4)
    entry.low, entry.high = before + gap if gap else high, high
    for side in range(2):
        entry.count[side] = doubled[side] >> 1
        entry.weight[side] = <int64_t>(doubled[side] >> 1)
        if doubled[side] & 1:
            memcpy(&entry.weight[side], at, 8)
            at += 8
    return at


cdef inline uint8_t* write_sample(
    uint8_t* at, uint64_t key, int side, int64_t count, double weight
) noexcept:
    memcpy(at + 1, &key, 8)
    if count == 1 and weight == 1.0:
        at[0] = PLAIN + side
        return at + 9
    at[0] = (WEIGHTED if count == 1 else COUNTED) + side
    memcpy(at + 9, &weight, 8)
    memcpy(at + 17, &count, 8)
    return at + (17 if count == 1 else 25)


cdef inline const uint8_t* read_sample(
    const uint8_t* at, uint64_t* key, uint32_t* side, int64_t* count, double* weight
) noexcept nogil:
    cdef int kind = at[0] & ~1
    side[0], count[0], weight[0] = at[0] & 1, 1, 1.0
    memcpy(key, at + 1, 8)
    if kind == PLAIN:
        return at + 9
    memcpy(weight, at + 9, 8)
    if kind == WEIGHTED:
        return at + 17
    memcpy(count, at + 17, 8)
    return at + 25


cdef uint8_t* pack(uint8_t* at, const Bin* bins, Py_ssize_t count) noexcept:
    cdef uint64_t before = 0
    cdef Py_ssize_t i
    for i in range(count):
        at = write_bin(at, &bins[i], before)
        before = bins[i].high
    return at


cdef const uint8_t* unpack(const uint8_t* at, Bin* bins, Py_ssize_t count) noexcept:
    cdef uint64_t before = 0
    cdef Py_ssize_t i
    for i in range(count):
        at = read_bin(at, &bins[i], before)
        before = bins[i].high
    return at
