# The twin of digests.py: BLAKE2s (RFC 7693) of eight ids at a time, one in each lane of a vector.

cdef enum:
    ABREAST = 8
    BLAKE_BLOCK = 64
    MANY_IDS = 4096  # fewer take less time than getting the GIL back can

cdef uint32_t[8] BLAKE_START = [
    0x6A09E667, 0xBB67AE85U, 0x3C6EF372, 0xA54FF53AU,
    0x510E527F, 0x9B05688CU, 0x1F83D9AB, 0x5BE0CD19,
]
cdef uint8_t[160] BLAKE_ORDER = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
    14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3,
    11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4,
    7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8,
    9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13,
    2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9,
    12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11,
    13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10,
    6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5,
    10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0,
]


cdef struct Hashing:
    uint32_t state[8][ABREAST]
    uint32_t work[16][ABREAST]
    uint32_t words[16][ABREAST]


cdef inline uint32_t rotated(uint32_t word, int bits) noexcept nogil:
    return (word >> bits) | (word << (32 - bits))


cdef inline void blake_mix(Hashing* h, int a, int b, int c, int d, int lane, int half) noexcept nogil:
    h.work[a][lane] += h.work[b][lane]
    h.work[d][lane] = rotated(h.work[d][lane] ^ h.work[a][lane], 8 if half else 16)
    h.work[c][lane] += h.work[d][lane]
    h.work[b][lane] = rotated(h.work[b][lane] ^ h.work[c][lane], 7 if half else 12)


cdef wide_void blake_rounds(Hashing* h) noexcept nogil:
    cdef uint32_t[16][ABREAST] words
    cdef int turn, lane, half, i
    for turn in range(10):
        for i in range(16):
            memcpy(words[i], h.words[BLAKE_ORDER[16 * turn + i]], sizeof(words[i]))
        for lane in range(ABREAST):
            for half in range(2):
                for i in range(4):
                    h.work[i][lane] += words[2 * i + half][lane]
                    blake_mix(h, i, 4 + i, 8 + i, 12 + i, lane, half)
            for half in range(2):
                for i in range(4):
                    h.work[i][lane] += words[8 + 2 * i + half][lane]
                    blake_mix(h, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4, lane, half)
    for i in range(8):
        for lane in range(ABREAST):
            h.state[i][lane] ^= h.work[i][lane] ^ h.work[8 + i][lane]


cdef void hash_lanes(
    const uint8_t* text, const int64_t* edges, int count, uint8_t* out
) noexcept nogil:
    cdef Hashing h
    cdef uint8_t[BLAKE_BLOCK] block
    cdef int64_t done = 0, size, end
    cdef int lane, i, left = count
    memset(&h, 0, sizeof(h))
    for lane in range(ABREAST):
        for i in range(8):
            h.state[i][lane] = BLAKE_START[i]
        h.state[0][lane] ^= 0x01010020  # no key, no tree, and a digest of 32 bytes
    while left:
        memcpy(h.work, h.state, sizeof(h.state))
        for lane in range(count):
            size = edges[lane + 1] - edges[lane]
            end = min(size, done + BLAKE_BLOCK)
            memset(block, 0, BLAKE_BLOCK)
            if end > done:
                memcpy(block, text + edges[lane] + done, end - done)
            for i in range(16):
                h.words[i][lane] = (
                    block[4 * i] | <uint32_t>block[4 * i + 1] << 8
                    | <uint32_t>block[4 * i + 2] << 16 | <uint32_t>block[4 * i + 3] << 24
                )
            for i in range(8):
                h.work[8 + i][lane] = BLAKE_START[i]
            h.work[12][lane] ^= <uint32_t>end
            h.work[13][lane] ^= <uint32_t>(end >> 32)
            h.work[14][lane] ^= -<uint32_t>(end == size)
        blake_rounds(&h)
        for lane in range(count):
            if done < max(edges[lane + 1] - edges[lane], 1) <= done + BLAKE_BLOCK:
                left -= 1
                for i in range(16):
                    out[16 * lane + i] = <uint8_t>(h.state[i // 4][lane] >> 8 * (i % 4))
        done += BLAKE_BLOCK


cdef void hash_all(
    const uint8_t* text, const int64_t* edges, int64_t count, uint8_t* out
) noexcept nogil:
    cdef int64_t first = 0
    while first < count:
        hash_lanes(text, edges + first, min(count - first, ABREAST), out + 16 * first)
        first += ABREAST


def digests_between(const uint8_t[::1] text, const int64_t[::1] edges):
    cdef Py_ssize_t first, count = max(len(edges) - 1, 0)
    for first in range(count):
        if not 0 <= edges[first] <= edges[first + 1] <= len(text):
            raise ValueError("the edges must rise, within the text")
    digests = PyByteArray_FromStringAndSize(NULL, 16 * count)
    cdef uint8_t* out = <uint8_t*>PyByteArray_AS_STRING(digests)
    cdef const uint8_t* start = &text[0]
    if count < MANY_IDS:
        hash_all(start, &edges[0], count, out)
    else:
        with nogil:
            hash_all(start, &edges[0], count, out)
    return digests
