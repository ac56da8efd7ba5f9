# A stable radix sort. Two digits at the top of the range that the keys span nearly always decide.

cdef enum:
    MAX_DIGIT = 11  # bits
    FEW_TO_SORT = 24

cdef struct Item:
    uint64_t key, value


cdef inline void sort_few(Item* items, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef Item item
    for i in range(1, count):
        item, place = items[i], i
        while place and items[place - 1].key > item.key:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item


cdef void sort_by_digit(
    const Item* items, Item* out, Py_ssize_t count, uint64_t least, int dropped, int bits
) noexcept nogil:
    cdef Py_ssize_t[1 << MAX_DIGIT] places
    cdef Py_ssize_t i, start = 0
    cdef uint64_t digit, mask = (1 << bits) - 1
    memset(places, 0, sizeof(Py_ssize_t) << bits)
    for i in range(count):
        places[(items[i].key - least) >> dropped & mask] += 1
    for i in range(1 << bits):
        places[i], start = start, start + places[i]
    for i in range(count):
        digit = (items[i].key - least) >> dropped & mask
        out[places[digit]] = items[i]
        places[digit] += 1


cdef void sort_items(Item* items, Item* spare, Py_ssize_t count) noexcept nogil:
    if count <= FEW_TO_SORT:
        sort_few(items, count)
        return
    cdef uint64_t least = UINT64_MAX, most = 0
    cdef Py_ssize_t i, start = 0
    for i in range(count):
        least, most = min(least, items[i].key), max(most, items[i].key)
    cdef int width = BIT_LENGTH(most - least)
    cdef int bits = min(<int>MAX_DIGIT, BIT_LENGTH(count), (width + 1) // 2)
    cdef int dropped = max(width - 2 * bits, 0)
    sort_by_digit(items, spare, count, least, dropped, bits)
    sort_by_digit(spare, items, count, least, dropped + bits, bits)
    for i in range(1, count + 1 if dropped else 0):
        if i == count or ((items[i].key - least) ^ (items[start].key - least)) >> dropped:
            if i - start > 1:
                sort_items(items + start, spare, i - start)
            start = i
