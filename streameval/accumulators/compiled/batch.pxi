# Large batches. Once the shift has settled, nearly every sample lands in a bin that the batch has
# met before. So a batch is counted in a hash table, and only its bins go to the store.
# A batch of a few hundred that outnumbers the bins is sorted instead.

cdef enum:
    LEAST_HASHED = 2048  # samples, beyond as many as there are bins
    MAX_HASHED_BINS = 1 << 18  # past this the table misses the cache, and sorting is as quick
    RUN = 128  # so many neighbouring bins stay neighbours in the table, and in the cache

cdef struct Slot:
    uint64_t low, span  # 0 and 0 while it is free, which no key matches
    int64_t count[2]

cdef struct Hashed:
    Slot* slots
    double* weights  # two for each slot; NULL if every weight is 1
    int bits, shift
    Py_ssize_t used


cdef inline uint64_t first_slot(uint64_t bin_id, uint64_t bits) noexcept nogil:
    """Fibonacci hashing of the bin's run, in 32 bits so that it vectorises."""
    cdef uint64_t run = bin_id // <uint64_t>RUN
    cdef uint32_t mixed = <uint32_t>(run + (run >> 29)) * <uint32_t>0x9E3779B9U
    return (mixed >> <uint32_t>(32 - bits)) ^ <uint32_t>(bin_id % <uint64_t>RUN)


cdef inline uint64_t claim_slot(Hashed* hashed, uint64_t key) noexcept nogil:
    """Find or open the slot of the key's bin, and stretch it over the key."""
    cdef uint64_t high, at = first_slot(key >> hashed.shift, hashed.bits)
    cdef Slot* slot = &hashed.slots[at]
    while slot.low and (slot.low ^ key) >> hashed.shift:
        at = (at + 17 * RUN + 1) & ((<uint64_t>1 << hashed.bits) - 1)  # odd, so it visits all
        slot = &hashed.slots[at]
    if not slot.low:
        slot.low = key
        hashed.used += 1
    high = max(slot.low + slot.span, key)
    slot.low = min(slot.low, key)
    slot.span = high - slot.low
    return at


cdef wide_void hash_chunk(
    Hashed* hashed, const uint8_t* truths, const double* scores, const double* weights, int count
) noexcept nogil:
    cdef uint64_t[CHUNK] keys
    cdef uint32_t[CHUNK] places, sides, strays
    cdef Slot* slots = hashed.slots
    cdef Slot* slot
    cdef uint64_t at, bits = hashed.bits, shift = hashed.shift
    cdef Py_ssize_t i, group, stray, missed = 0
    for i in range(count):
        keys[i] = key_of(scores[i])
        places[i] = first_slot(keys[i] >> shift, bits) * sizeof(Slot)
    for i in range(count):
        sides[i] = truths[i] != 0
    if weights != NULL or count < CHUNK:
        for i in range(count):
            at = claim_slot(hashed, keys[i])
            slots[at].count[sides[i]] += 1
            if weights != NULL:
                hashed.weights[2 * at + sides[i]] += weights[i]
        return
    for group in range(CHUNK // 8):
        PREFETCH(scores + CHUNK + 8 * group)  # harmless past the end
        for i in range(8 * group, 8 * group + 8):
            slot = <Slot*>(<char*>slots + places[i])
            # One comparison shows both that the slot is the right one and that its edges can stay.
            if keys[i] - slot.low <= slot.span:
                slot.count[sides[i]] += 1
            else:
                strays[missed] = i
                missed += 1
    for stray in range(missed):
        i = strays[stray]
        slots[claim_slot(hashed, keys[i])].count[sides[i]] += 1


cdef int empty_into(Hashed* hashed, Store* store) except -1:
    cdef Bin entry
    cdef Slot* slot
    cdef Py_ssize_t at
    cdef int side
    for at in range(<Py_ssize_t>1 << hashed.bits):
        slot = &hashed.slots[at]
        if slot.low:
            entry.low, entry.high = slot.low, slot.low + slot.span
            for side in range(2):
                entry.count[side] = slot.count[side]
                entry.weight[side] = slot.count[side]
                if hashed.weights != NULL:
                    entry.weight[side] = hashed.weights[2 * at + side]
                    hashed.weights[2 * at + side] = 0.0
            add_bin(store, &entry)
            memset(slot, 0, sizeof(Slot))
    hashed.used = 0
    return 0


cdef int add_sorted(
    Store* store, BatchSums* sums, const uint8_t* truths, const double* scores, Py_ssize_t count
) except -1:
    """Unweighted samples, too few to hash. Other threads can read on while they are sorted."""
    cdef Bin* bins = <Bin*>allocated(count * (sizeof(Bin) + sizeof(Item)))
    cdef Item* items = <Item*>(bins + count)
    cdef Py_ssize_t i
    with nogil:
        for i in range(count):
            items[i].key, items[i].value = key_of(scores[i]), truths + i
        sort_items(items, <Item*>bins, count)
        for i in range(count):
            bins[i] = bin_of(items[i].key, items[i].value[0] != 0, 1.0)
        i = 0
        while i < count:
            sum_unweighted(sums, truths + i, scores + i, min(<Py_ssize_t>CHUNK, count - i))
            i += CHUNK
    try:
        sort_in(store)
        return rebuild(store, bins, count, 0, False)
    finally:
        PyMem_Free(bins)


cdef int add_batch(
    Store* store, BatchSums* sums,
    const uint8_t* truths, const double* scores, const double* weights, Py_ssize_t count,
) except -1:
    """With no `store`, only the sums are taken. The GIL is free while nothing shared is touched."""
    cdef Hashed hashed
    cdef Py_ssize_t start = 0, room = 0
    cdef int length
    cdef void* memory = NULL
    memset(&hashed, 0, sizeof(hashed))
    if store != NULL:
        room = min(store.max_bins + store.max_bins // 2, count)
        while (<Py_ssize_t>1 << hashed.bits) < 2 * (room + CHUNK):
            hashed.bits += 1
        memory = PyMem_Calloc(
            (<size_t>1 << hashed.bits) + 1, sizeof(Slot) + (weights != NULL) * 2 * sizeof(double)
        )
        if memory == NULL:
            raise MemoryError()
        # Aligned, so that no slot lies across two cache lines.
        hashed.slots = <Slot*>(<char*>memory + (-<size_t>memory) % sizeof(Slot))
        if weights != NULL:
            hashed.weights = <double*>(hashed.slots + (<size_t>1 << hashed.bits))
    try:
        while start < count:
            hashed.shift = 0 if store == NULL else store.tree.shift
            with nogil:
                while start < count and hashed.used <= room:
                    length = min(<Py_ssize_t>CHUNK, count - start)
                    if store != NULL:
                        hash_chunk(
                            &hashed, truths + start, scores + start,
                            weights + start if weights != NULL else NULL, length,
                        )
                    if weights == NULL:
                        sum_unweighted(sums, truths + start, scores + start, length)
                    else:
                        sum_weighted(sums, truths + start, scores + start, weights + start, length)
                    start += length
            if store != NULL:
                expect_additions(store, hashed.used)
                empty_into(&hashed, store)
                sort_in(store)
                tidy(store, 1)
    finally:
        PyMem_Free(memory)
    return 0
