# The twin of pure/bins.py: one bin, the room in it, and how it is cut.

from libc.float cimport DBL_MIN

from streameval.accumulators import bins as _rules

cdef extern from "Python.h":  # these need no GIL
    void* PyMem_RawRealloc(void* memory, size_t size) nogil
    void PyMem_RawFree(void* memory) nogil

cdef struct Doubt:
    double below[2]
    double above[2]

cdef struct Bin:  # a row of the table in bins.py
    uint64_t low, high
    int64_t count[2]
    double weight[2]
    Doubt doubt

cdef struct Limits:
    double share  # 0 while the sketch is exact
    double total[2]
    uint64_t summit
    uint64_t recent[2]

cdef double HOPELESS = _rules.HOPELESS


cdef void* allocated(size_t size) except NULL nogil:
    return resized(NULL, size)


cdef void* resized(void* memory, size_t size) except NULL nogil:
    memory = PyMem_RawRealloc(memory, size)
    if memory == NULL:
        with gil:
            raise MemoryError()
    return memory


cdef inline Bin point_at(uint64_t key) noexcept nogil:
    cdef Bin entry
    memset(&entry, 0, sizeof(entry))
    entry.low = entry.high = key
    return entry


cdef inline bint has_doubt(const Doubt* doubt) noexcept nogil:
    return (doubt.below[0] + doubt.below[1]) + (doubt.above[0] + doubt.above[1]) != 0


cdef inline double room_under(double limit, double doubt) noexcept nogil:
    return limit - doubt if doubt <= HOPELESS * limit else limit


cdef inline double limit_at(const Limits* limits, int side, uint64_t key) noexcept nogil:
    return limits.share * limits.total[side] * ((key <= limits.summit) | side)


cdef inline bint has_room(
    const Limits* limits, int side, uint64_t key, double weight, const Doubt* doubt
) noexcept nogil:
    """Whether a bin of several scores may have that weight of the class."""
    return weight <= room_under(limit_at(limits, side, key), doubt.below[side] + doubt.above[side])


cdef inline bint may_spread(const Bin* entry, const Limits* limits) noexcept nogil:
    return (
        has_room(limits, 0, entry.high, entry.weight[0], &entry.doubt)
        & has_room(limits, 1, entry.high, entry.weight[1], &entry.doubt)
    )


cdef inline double dither(uint64_t key) noexcept nogil:
    key *= <uint64_t>0x9E3779B97F4A7C15ULL
    return <int64_t>((key ^ key >> 32) * <uint64_t>0x9E3779B97F4A7C15ULL >> 40) * 2.0**-24


cdef inline bint is_rushed(const uint64_t* recent, const Bin* entry, uint64_t key) noexcept nogil:
    return (
        entry.low <= min(recent[0], recent[1]) and max(recent[0], recent[1]) <= entry.high
        and not (recent[0] < recent[1] < key or recent[0] > recent[1] > key)
    )


cdef inline void note_key(Limits* limits, uint64_t key) noexcept nogil:
    limits.recent[0], limits.recent[1] = limits.recent[1], key


cdef inline bint takes(
    const Bin* entry, const Limits* limits, uint64_t key, int side, double weight
) noexcept nogil:
    cdef double others = entry.weight[1 - side]
    if key - entry.low > entry.high - entry.low:
        if dither(entry.low if key > entry.high else entry.high) < 0.5:
            others += LESSER(weight, others / max(entry.count[1 - side], 1))
        if not (limits.share and has_room(limits, 1 - side, key, others, &entry.doubt)):
            return False
    elif entry.low == entry.high:
        return True
    elif is_rushed(limits.recent, entry, key):
        return False
    return has_room(limits, side, key, entry.weight[side] + weight, &entry.doubt)


cdef inline Bin cut_off(Bin* entry, uint64_t last) noexcept nogil:
    cdef double low = score_of(entry.low)
    return cut_share(entry, last, (score_of(last) - low) / (score_of(entry.high) - low))


cdef Bin cut_share(Bin* entry, uint64_t last, double fraction) noexcept nogil:
    cdef Bin part = entry[0]
    cdef double rounding = dither(last)
    cdef int64_t count
    cdef int side
    part.high, entry.low = last, key_beside(last, 1)
    for side in range(2):
        count = entry.count[side]
        part.count[side] = min(<int64_t>(count * fraction + rounding), count)
        if part.count[side] < count:
            part.weight[side] = entry.weight[side] / count * part.count[side]
        entry.count[side] -= part.count[side]
        entry.weight[side] = GREATER(entry.weight[side] - part.weight[side], 0.0)
        if entry.count[side]:
            part.doubt.above[side] += GREATER(entry.weight[side], DBL_MIN)
        if part.count[side]:
            entry.doubt.below[side] += GREATER(part.weight[side], DBL_MIN)
    return part


cdef inline void add_amounts(Bin* kept, const Bin* other) noexcept nogil:
    cdef int side
    for side in range(2):
        kept.count[side] += other.count[side]
        kept.weight[side] += other.weight[side]
