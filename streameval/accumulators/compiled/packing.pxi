# A bin in a few bytes: about 8 for one unweighted sample, and 16 for many. It is four whole numbers
# without their leading zero bytes, after two bytes that give their lengths:
#   its least key, less that of the bin before; its greatest key, less its least;
#   for each class twice the count, plus 1 if the weight differs from it and follows at the end.
# A lone sample of weight 1 needs only the first number, after a byte for its length and its class.
# In a backlog it has a form that is quicker still: SAMPLE plus its class, and its key.

cdef enum:
    MAX_PACKED = 2 + 6 * 8  # also how far past a bin's start a read or a write may reach
    LONE = 0xA0  # from here on a byte is no pair of lengths; a positive adds 16
    SAMPLE = 0xFE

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


cdef inline uint8_t* write_bin(uint8_t* start, Bin own, uint64_t before) noexcept:
    """Return where it ends."""
    cdef uint8_t* at = start + 2
    cdef bint[2] weighted = [own.weight[0] != own.count[0], own.weight[1] != own.count[1]]
    cdef int side, keys, counts
    if (own.count[0] + own.count[1] == 1) & (own.high == own.low) & ~weighted[0] & ~weighted[1]:
        at = start + 1
        keys = write_number(&at, own.low - before)
        start[0] = LONE + 16 * own.count[1] + keys
        return at
    keys = write_number(&at, own.low - before)
    keys |= write_number(&at, own.high - own.low) << 4
    counts = write_number(&at, 2 * <uint64_t>own.count[0] + weighted[0])
    counts |= write_number(&at, 2 * <uint64_t>own.count[1] + weighted[1]) << 4
    start[0], start[1] = keys, counts
    for side in range(2):
        if weighted[side]:
            memcpy(at, &own.weight[side], 8)
            at += 8
    return at


cdef inline const uint8_t* read_bin(const uint8_t* start, Bin* entry, uint64_t before) noexcept:
    cdef const uint8_t* at = start + 1
    cdef int side, keys = start[0], counts = start[1]
    if keys >= LONE:
        entry[0] = bin_of(before + read_number(&at, keys & 15), keys >> 4 & 1, 1.0)
        return at
    at += 1
    cdef uint64_t low = before + read_number(&at, keys & 15)
    cdef uint64_t span = read_number(&at, keys >> 4)
    cdef uint64_t[2] doubled
    doubled[0] = read_number(&at, counts & 15)
    doubled[1] = read_number(&at, counts >> 4)
    entry.low, entry.high = low, low + span
    for side in range(2):
        entry.count[side] = doubled[side] >> 1
        entry.weight[side] = <int64_t>(doubled[side] >> 1)
        if doubled[side] & 1:
            memcpy(&entry.weight[side], at, 8)
            at += 8
    return at


cdef inline uint8_t* write_sample(uint8_t* at, uint64_t key, int side) noexcept:
    at[0] = SAMPLE + side
    memcpy(at + 1, &key, 8)
    return at + 9


cdef inline const uint8_t* read_unsorted(const uint8_t* at, Bin* entry) noexcept:
    cdef int side = at[0] - SAMPLE
    cdef uint64_t key
    if side < 0:
        return read_bin(at, entry, 0)
    memcpy(&key, at + 1, 8)
    entry[0] = bin_of(key, side, 1.0)
    return at + 9


cdef inline Bin bin_of(uint64_t key, int side, double weight) noexcept nogil:
    cdef Bin entry
    entry.low = entry.high = key
    entry.count[0], entry.count[1] = 1 - side, side
    entry.weight[0], entry.weight[1] = weight * (1 - side), weight * side
    return entry


cdef uint8_t* pack(uint8_t* at, const Bin* bins, Py_ssize_t count) noexcept:
    """The bytes may overwrite the bins that have been packed."""
    cdef uint64_t before = 0
    cdef Py_ssize_t i
    cdef Bin entry
    for i in range(count):
        entry = bins[i]
        at = write_bin(at, entry, before)
        before = entry.low
    return at


cdef const uint8_t* unpack(const uint8_t* at, Bin* bins, Py_ssize_t count) noexcept:
    cdef uint64_t before = 0
    cdef Py_ssize_t i
    for i in range(count):
        at = read_bin(at, &bins[i], before)
        before = bins[i].low
    return at
