# Many samples into a flat table, with the very result of adding them one at a time.
#
# While the table is exact they are sorted. After that a directory finds each one's nearest bin, which
# nearly always takes it. A bin that does not is moved to a tree, where it can split, and all later
# samples that are nearest to it go there too.

cdef enum:
    MOST_LOAD = 1 << 30
    AHEAD = 16  # samples whose bins are being fetched
    LEAST_SORTED = 1 << 16

cdef struct Samples:  # columns, or else a backlog
    const uint8_t* truths
    const double* scores
    const double* weights
    BatchSums* sums
    const uint8_t* backlog
    Py_ssize_t left
    bint is_plain  # whether each is one sample of weight 1

cdef struct Chunk:
    uint64_t keys[CHUNK]
    uint32_t sides[CHUNK]
    int32_t places[CHUNK + AHEAD]
    int64_t counts[CHUNK]  # these two only if the samples are not plain
    double weights[CHUNK]
    Py_ssize_t done, rush, size
    bint threes  # whether any bin is nearest to three samples in a row

cdef struct Slot:  # as little of a bin as plain samples need, so that all stay in the cache
    uint64_t low, span
    int32_t load[2]  # weight and doubt, rounded up, to set against the limit

cdef struct Feeder:
    Table* table
    Directory directory
    Slot* slots
    int32_t* loaded  # for each slot and class, the load that it had when it was last filled
    uint8_t* has_moved
    Tree moved
    Py_ssize_t moves, detours
    bint is_plain, has_directory


cdef wide_void read_chunk(Samples* samples, Chunk* chunk, Py_ssize_t most) noexcept nogil:
    cdef Py_ssize_t i, size = min(most, samples.left, <Py_ssize_t>CHUNK)
    cdef const uint8_t* truths = samples.truths
    cdef const double* scores = samples.scores
    cdef const uint8_t* at = samples.backlog
    chunk.done, chunk.size = 0, size
    samples.left -= size
    if at != NULL:
        for i in range(size):
            at = read_sample(at, &chunk.keys[i], &chunk.sides[i], &chunk.counts[i], &chunk.weights[i])
        samples.backlog = at
        return
    for i in range(size):
        chunk.keys[i] = key_of(scores[i])
    for i in range(size):
        chunk.sides[i] = truths[i] != 0
    if samples.is_plain:
        sum_unweighted(samples.sums, truths, scores, size)
    else:
        sum_weighted(samples.sums, truths, scores, samples.weights, size)
        for i in range(size):
            chunk.counts[i], chunk.weights[i] = 1, samples.weights[i]
        samples.weights += size
    samples.truths += size
    samples.scores += size


cdef struct Amount:
    int64_t count
    double weight


cdef int sort_into(Table* table, Samples* samples, Chunk* chunk, Py_ssize_t count) except -1 nogil:
    """Equal scores keep their order, so weights are summed as a tree would sum them."""
    cdef Item* items = <Item*>allocated(count * (2 * sizeof(Item) + sizeof(Amount)))
    cdef Amount* amounts = <Amount*>(items + 2 * count)
    cdef Py_ssize_t i, start = 0
    while start < count:
        read_chunk(samples, chunk, count - start)
        for i in range(chunk.size):
            items[start + i].key = chunk.keys[i]
            items[start + i].value = 2 * (start + i) + chunk.sides[i]
        for i in range(0 if samples.is_plain else chunk.size):
            amounts[start + i].count, amounts[start + i].weight = chunk.counts[i], chunk.weights[i]
        start += chunk.size
    chunk.size = 0
    sort_items(items, items + count, count)
    try:
        merge_items(table, items, NULL if samples.is_plain else amounts, count)
    finally:
        PyMem_RawFree(items)
    return 0


cdef int merge_items(
    Table* table, const Item* items, const Amount* amounts, Py_ssize_t count
) except -1 nogil:
    cdef Bin* merged = <Bin*>allocated((table.count + count) * sizeof(Bin))
    cdef Bin* out = merged
    cdef const Bin* own = table.bins
    cdef const Bin* end = own + table.count
    cdef uint64_t last = 0
    cdef Py_ssize_t i, side
    for i in range(count):
        while own < end and own.low <= items[i].key:
            out[0], last = own[0], own.low
            out, own = out + 1, own + 1
        if last != items[i].key:
            out[0], last = point_at(items[i].key), items[i].key
            out += 1
        side = items[i].value & 1
        (out - 1).count[side] += 1 if amounts == NULL else amounts[items[i].value >> 1].count
        (out - 1).weight[side] += 1.0 if amounts == NULL else amounts[items[i].value >> 1].weight
    if own < end:
        memcpy(out, own, (end - own) * sizeof(Bin))
    replace_table(table, merged, out + (end - own))
    return 0


cdef inline void fill_slot(Feeder* feeder, Py_ssize_t at) noexcept nogil:
    cdef const Bin* entry = &feeder.table.bins[at]
    cdef Slot* slot = &feeder.slots[at]
    cdef double load
    cdef int side
    slot.low, slot.span = entry.low, entry.high - entry.low
    for side in range(2):
        load = entry.weight[side] + (entry.doubt.below[side] + entry.doubt.above[side])
        load = LESSER(load, <double>MOST_LOAD)
        slot.load[side] = <int32_t>load + (<int32_t>load < load)
    if entry.high > feeder.table.limits.summit:
        slot.load[0] = MOST_LOAD
    if not slot.span:
        slot.load[0] = slot.load[1] = -MOST_LOAD
    feeder.loaded[2 * at], feeder.loaded[2 * at + 1] = slot.load[0], slot.load[1]


cdef inline void empty_slot(Feeder* feeder, Py_ssize_t at) noexcept nogil:
    cdef int64_t added
    cdef int side
    for side in range(2):
        added = <int64_t>feeder.slots[at].load[side] - feeder.loaded[2 * at + side]
        feeder.table.bins[at].count[side] += added
        feeder.table.bins[at].weight[side] += added


cdef int start_feeding(Feeder* feeder, Py_ssize_t expected) except -1 nogil:
    cdef Py_ssize_t i, count = feeder.table.count
    feeder.moves = feeder.detours = 0
    feeder.has_directory = 8 * expected > count and count < 1 << 24
    feeder.directory.base = 0
    if feeder.has_directory:
        fill_directory(&feeder.directory, feeder.table.bins, count)
    feeder.slots = <Slot*>resized(feeder.slots, count * (sizeof(Slot) + 2 * sizeof(int32_t) + 1))
    feeder.loaded = <int32_t*>(feeder.slots + count)
    feeder.has_moved = <uint8_t*>(feeder.loaded + 2 * count)
    memset(feeder.has_moved, 0, count)
    for i in range(count if feeder.is_plain else 0):
        fill_slot(feeder, i)
    return plant(&feeder.moved)


cdef int finish_feeding(Feeder* feeder) except -1 nogil:
    """Gather the bins in the table again, and compact it if they are too many."""
    cdef Table* table = feeder.table
    cdef Py_ssize_t i
    for i in range(table.count if feeder.is_plain else 0):
        empty_slot(feeder, i)
    if feeder.moves:
        gather(feeder)
    fell(&feeder.moved)
    return compact(table) if table.count > table.max_bins else 0


cdef int gather(Feeder* feeder) except -1 nogil:
    cdef Table* table = feeder.table
    cdef Py_ssize_t i, left = feeder.moved.bins
    cdef Py_ssize_t count = table.count - feeder.moves + left
    table.bins = <Bin*>resized(table.bins, (count + left) * sizeof(Bin))
    cdef Bin* moved = table.bins + count
    cdef Bin* out = moved
    flatten(&feeder.moved, feeder.moved.root, feeder.moved.height, moved)
    # From the top down, since a bin that moved left at least one in its place.
    for i in range(table.count - 1, -1, -1):
        if not feeder.has_moved[i]:
            while left and moved[left - 1].low > table.bins[i].low:
                out, left = out - 1, left - 1
                out[0] = moved[left]
            out -= 1
            out[0] = table.bins[i]
    memcpy(table.bins, moved, left * sizeof(Bin))
    table.count = count
    return 0


cdef int feed_one(
    Feeder* feeder, Py_ssize_t at, uint64_t key, int side, int64_t count, double weight
) except -1 nogil:
    """Say whether feeding must start afresh."""
    cdef Table* table = feeder.table
    cdef Path path
    cdef Bin* entry = &table.bins[at]
    table.limits.total[side] += weight
    if not feeder.has_moved[at]:
        if feeder.is_plain:
            empty_slot(feeder, at)
        if takes(entry, &table.limits, key, side, weight):
            entry.low, entry.high = min(entry.low, key), max(entry.high, key)
            entry.count[side] += count
            entry.weight[side] += weight
            if feeder.is_plain:
                fill_slot(feeder, at)
            note_key(&table.limits, key)
            return False
        insert(&feeder.moved, entry)
        feeder.has_moved[at] = True
        feeder.moves += 1
        feeder.slots[at].low = feeder.slots[at].span = 0
    approach(&feeder.moved, key, &path)
    path.has_arrived = False
    place(&feeder.moved, &table.limits, &path, key, side, count, weight)
    feeder.detours += 1
    return (
        table.count - feeder.moves + feeder.moved.bins > table.max_bins
        or feeder.detours > 64 + table.count  # then a new directory costs less than the tree does
    )


cdef wide_void find_places(const Feeder* feeder, Chunk* chunk, const double* ahead) noexcept nogil:
    cdef Directory directory = feeder.directory
    cdef uint32_t[CHUNK] deeper
    cdef Py_ssize_t i, group, count = 0
    if not feeder.has_directory:
        for i in range(chunk.done, chunk.size):
            chunk.places[i] = bisected(feeder.table.bins, feeder.table.count, chunk.keys[i])
        return
    for group in range(chunk.done // 8, (chunk.size + 7) // 8):  # what is past the end is harmless
        PREFETCH(ahead + 8 * group)
        for i in range(8 * group, 8 * group + 8):
            chunk.places[i] = first_entry(&directory, chunk.keys[i])
    for i in range(chunk.done, chunk.size):
        deeper[count] = i
        count += chunk.places[i] < 0
    while count:
        count = look_deeper(&directory, chunk, deeper, count)


cdef inline Py_ssize_t look_deeper(
    const Directory* directory, Chunk* chunk, uint32_t* deeper, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, j, left = 0
    for j in range(count):
        i = deeper[j]
        chunk.places[i] = next_entry(directory, chunk.places[i], chunk.keys[i])
    for j in range(count):  # apart, so that no store's address waits for a look-up
        i = deeper[left] = deeper[j]
        left += chunk.places[i] < 0
    return left


cdef wide_void find_rush(const Feeder* feeder, Chunk* chunk, Py_ssize_t start) noexcept nogil:
    """The first sample from `start` on that may be a third in a row in a bin of several scores."""
    cdef const int32_t* places = chunk.places
    cdef Py_ssize_t i, size = chunk.size
    cdef int32_t is_third, threes = 0
    for i in range(start, size):
        threes |= (places[i] == places[i - 1]) & (places[i] == places[i - 2])
    chunk.threes = threes
    for i in range(start, size if threes else 0):
        is_third = (places[i] == places[i - 1]) & (places[i] == places[i - 2])
        if is_third & (feeder.slots[places[i]].span != 0):
            chunk.rush = i
            return
    chunk.rush = size


cdef inline Py_ssize_t count_in_slots(Feeder* feeder, const Chunk* chunk) noexcept nogil:
    """Count plain samples, up to the first that its slot may not take. Limits only rise meanwhile."""
    cdef Py_ssize_t i = chunk.done, end = chunk.rush, side
    cdef Slot* slots = feeder.slots
    cdef Slot* slot
    cdef int32_t[2] most
    for side in range(2):
        most[side] = <int32_t>LESSER(limit_at(&feeder.table.limits, side, 0), <double>MOST_LOAD)
    while i < end:
        PREFETCH(slots + chunk.places[i + AHEAD])
        slot, side = slots + chunk.places[i], chunk.sides[i]
        if chunk.keys[i] - slot.low > slot.span or slot.load[side] >= most[side]:
            break
        slot.load[side] += 1
        i += 1
    return i


cdef inline void catch_up(Limits* limits, const Chunk* chunk, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t positives = 0
    for i in range(chunk.done, end):
        positives += chunk.sides[i]
    limits.total[0] += end - chunk.done - positives
    limits.total[1] += positives
    for i in range(max(chunk.done, end - 2), end):
        note_key(limits, chunk.keys[i])


cdef int feed_plain(Feeder* feeder, Chunk* chunk) except -1 nogil:
    """Stop early, and say so, if feeding must start afresh."""
    cdef Py_ssize_t i, first = chunk.done + 2  # `find_rush` looks two back
    cdef Slot* slot
    cdef bint was_point
    chunk.rush, chunk.threes = -1, False
    while chunk.done < chunk.size:
        i = chunk.done
        if i >= first:
            if chunk.rush < i:
                find_rush(feeder, chunk, i)
            i = count_in_slots(feeder, chunk)
            catch_up(&feeder.table.limits, chunk, i)
        if i == chunk.size:
            break
        if chunk.keys[i] < feeder.directory.base:  # it does not reach so low
            chunk.places[i], first = 0, i + 3
        chunk.done, slot = i + 1, &feeder.slots[chunk.places[i]]
        was_point = not slot.span
        if feed_one(feeder, chunk.places[i], chunk.keys[i], chunk.sides[i], 1, 1.0):
            return True
        if was_point and slot.span and chunk.threes:
            chunk.rush = -1
    chunk.done = chunk.size
    return False


cdef int feed_chunk(Feeder* feeder, Chunk* chunk, const double* ahead) except -1 nogil:
    """Stop early, and say so, if feeding must start afresh."""
    cdef Py_ssize_t i, at
    find_places(feeder, chunk, ahead)
    if feeder.is_plain:
        return feed_plain(feeder, chunk)
    for i in range(chunk.done, chunk.size):
        PREFETCH(&feeder.table.bins[chunk.places[i + AHEAD]].weight)
        chunk.done = i + 1
        at = chunk.places[i] if chunk.keys[i] >= feeder.directory.base else 0
        if feed_one(feeder, at, chunk.keys[i], chunk.sides[i], chunk.counts[i], chunk.weights[i]):
            return True
    return False


cdef int feed(Table* table, Samples* samples) except -1 nogil:
    cdef Chunk chunk
    cdef Feeder feeder
    cdef Py_ssize_t before, count
    chunk.done = chunk.size = 0
    memset(chunk.keys, 0, sizeof(chunk.keys))
    memset(chunk.places, 0, sizeof(chunk.places))
    while samples.left and not table.limits.share:
        before = table.count
        count = min(samples.left, table.max_bins - before + 1, max(before, <Py_ssize_t>LEAST_SORTED))
        sort_into(table, samples, &chunk, count)
        if table.count > table.max_bins:  # by the last of them
            compact(table)
        elif 2 * (table.count - before) < count:  # mostly ties, which a directory counts sooner
            break
    memset(&feeder, 0, sizeof(feeder))
    feeder.table, feeder.is_plain = table, samples.is_plain
    try:
        while samples.left or chunk.done < chunk.size:
            start_feeding(&feeder, samples.left + chunk.size - chunk.done)
            while not feed_chunk(&feeder, &chunk, samples.scores) and samples.left:
                read_chunk(samples, &chunk, CHUNK)
            finish_feeding(&feeder)
    finally:
        fell(&feeder.moved)
        PyMem_RawFree(feeder.slots)
        free_directory(&feeder.directory)
    return 0
