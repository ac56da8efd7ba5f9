# The twin of keys.py. It has no branch, as the side of 0.5 that a score is on cannot be predicted,
# and it compares floats, which every processor can do two at a time.

cdef extern from *:
    """
    #define HALF_BITS (1022ULL << 52)
    #define ONE_BITS (1023ULL << 52)
    #define ZERO_KEY ((1987ULL << 52) - 1)
    """
    const uint64_t HALF_BITS, ONE_BITS, ZERO_KEY

# Variables, because the compiler turns a comparison with a constant back into a branch.
cdef double ZERO = 0.0, HALF = 0.5, ONE = 1.0, NO_GAP = 2.0**-54
cdef double LEAST_CHANCE = DBL_EPSILON, MOST_CHANCE = 1.0 - DBL_EPSILON


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline double float_of(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, sizeof(value))
    return value


cdef inline double clamped(double value, double least, double most) noexcept nogil:
    value = LESSER(value, most)
    return GREATER(value, least)


cdef inline uint64_t key_of(double score) noexcept nogil:
    return (
        ZERO_KEY
        - bits_of(GREATER(-score, ZERO))
        + bits_of(clamped(score, ZERO, HALF))
        + (HALF_BITS - bits_of(clamped(ONE - score, NO_GAP, HALF)))
        + (bits_of(GREATER(score, ONE)) - ONE_BITS)
    )


cdef inline double score_of(uint64_t key) noexcept nogil:
    cdef uint64_t bits = key - ZERO_KEY, one = 2 * HALF_BITS - bits_of(NO_GAP)
    if key < ZERO_KEY:
        return -float_of(ZERO_KEY - key)
    if bits >= one:
        return float_of(bits - one + ONE_BITS)
    return 1.0 - float_of(2 * HALF_BITS - bits) if bits > HALF_BITS else float_of(bits)


cdef inline uint64_t key_beside(uint64_t key, int direction) noexcept nogil:
    """That of the next float up or down. Only between 0.5 and 1 do keys lie between floats."""
    if key - (ZERO_KEY + HALF_BITS) > HALF_BITS - bits_of(NO_GAP):
        return key + direction
    return key_of(float_of(bits_of(score_of(key)) + direction))


cdef inline uint64_t border_between(uint64_t high, uint64_t low) noexcept nogil:
    cdef int dropped = BIT_LENGTH(high ^ low) - 1
    return low >> dropped << dropped
