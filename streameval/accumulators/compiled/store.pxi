# A sketch's bins, in one of two forms.
#
# Packed, they are bytes: the sorted bins, and then whatever was added since, unsorted. That backlog
# is merged in when the bins are read, or when it outnumbers them, so an addition costs O(1).
# A tree takes several times the memory. It is built for removals and for a question after every few
# samples, and is packed again once as many additions as it has bins have gone by without either.

cdef enum:
    LEAST_BACKLOG = 256
    QUESTIONS_FOR_A_TREE = 3

cdef struct Store:
    Tree tree  # without a root while packed; its bins, pairs and totals hold even then
    Limits limits  # without any backlog
    uint8_t* packed
    Py_ssize_t size, capacity  # in bytes
    Py_ssize_t added  # since the last question or packing; while packed, the backlog
    Py_ssize_t max_bins
    uint64_t changes
    int questions  # in a row, that each came after only a few additions


cdef inline bint is_packed(const Store* store) noexcept:
    return store.tree.root == NULL


cdef inline Py_ssize_t backlog_of(const Store* store) noexcept:
    return store.added if is_packed(store) else 0


cdef void release(Store* store) noexcept:
    fell(&store.tree)
    PyMem_Free(store.packed)


cdef const uint8_t* copy_sorted(const Store* store, Bin* out) noexcept:
    """Write the sorted bins to `out`, and return where any backlog starts."""
    if is_packed(store):
        return unpack(store.packed, out, store.tree.bins)
    flatten(&store.tree, store.tree.root, store.tree.height, out)
    return NULL


cdef int reserve(Store* store, Py_ssize_t capacity) except -1:
    cdef void* packed = PyMem_Realloc(store.packed, capacity)
    if packed == NULL:
        raise MemoryError()
    store.packed, store.capacity = <uint8_t*>packed, capacity
    return 0


cdef int read_table(const Store* store, Table* table) except -1:
    """Fill a table of zeros with a copy of the bins, the backlog in. Its caller frees them."""
    cdef Samples samples
    memset(&samples, 0, sizeof(samples))
    table.count, table.max_bins, table.limits = store.tree.bins, store.max_bins, store.limits
    table.bins = <Bin*>allocated(table.count * sizeof(Bin))
    samples.backlog, samples.left = copy_sorted(store, table.bins), backlog_of(store)
    if samples.left:
        samples.is_plain = store.packed + store.size - samples.backlog == 9 * samples.left
        feed(table, &samples)
    return compact(table) if table.count > table.max_bins else 0  # a tree may have outgrown it


cdef int write_table(Store* store, const Table* table, bint as_tree) except -1:
    """The store is untouched if memory runs out."""
    cdef Store new
    cdef uint8_t* room = NULL
    memset(&new, 0, sizeof(new))
    new.max_bins, new.changes, new.tree.bins = store.max_bins, store.changes, table.count
    try:
        if table.count and as_tree:
            build_tree(&new.tree, table.bins, SETTLED_FILL if table.limits.share else GROWING_FILL)
            if table.limits.share:
                make_shortcuts(&new.tree, table.bins)
        elif table.count:
            room = <uint8_t*>allocated((table.count + 1) * MAX_PACKED)
            new.size = pack(room, table.bins, table.count) - room
            reserve(&new, new.size + MAX_PACKED)
            memcpy(new.packed, room, new.size)
        if table.count:
            new.limits = table.limits
        new, store[0] = store[0], new
    finally:
        PyMem_RawFree(room)
        release(&new)
    return 0


cdef int rebuild(Store* store, bint as_tree) except -1:
    cdef Table table
    memset(&table, 0, sizeof(table))
    try:
        read_table(store, &table)
        return write_table(store, &table, as_tree)
    finally:
        PyMem_RawFree(table.bins)


cdef int merge_in(Store* store, const Bin* bins, Py_ssize_t count, Limits limits) except -1:
    cdef Table table, other
    memset(&table, 0, sizeof(table))
    other.bins, other.count, other.max_bins, other.limits = NULL, count, store.max_bins, limits
    store.changes += 1
    try:
        read_table(store, &table)
        if limits.share:
            other.bins = <Bin*>memcpy(allocated(count * sizeof(Bin)), bins, count * sizeof(Bin))
            merge(&table, &other)
        else:
            merge_exact(&table, bins, count)
        if table.count > table.max_bins:
            compact(&table)
        return write_table(store, &table, False)
    finally:
        PyMem_RawFree(table.bins)
        PyMem_RawFree(other.bins)


cdef int feed_in(Store* store, const Samples* given) except -1:
    """Other threads run meanwhile. If one of them changes the store, it is done again alone."""
    cdef Table table
    cdef Samples samples = given[0]
    cdef uint64_t changes = store.changes
    memset(&table, 0, sizeof(table))
    try:
        read_table(store, &table)
        with nogil:
            feed(&table, &samples)
        if store.changes != changes:
            samples = given[0]
            memset(samples.sums, 0, sizeof(BatchSums))
            replace_table(&table, NULL, NULL)
            read_table(store, &table)
            feed(&table, &samples)
        store.changes += 1
        return write_table(store, &table, False)
    finally:
        PyMem_RawFree(table.bins)


cdef inline int clear(Store* store) except -1:
    cdef Table table
    memset(&table, 0, sizeof(table))
    return write_table(store, &table, False)


cdef inline int sort_in(Store* store) except -1:
    """Leave no backlog."""
    if backlog_of(store):
        rebuild(store, False)
    return 0


cdef inline int need_tree(Store* store) except -1:
    """Only an empty store stays without one."""
    if is_packed(store):
        rebuild(store, True)
    store.added = 0
    return 0


cdef inline void expect_key(Store* store, uint64_t key, int side, Path* path) noexcept:
    """Other work can be done between this and `add_key`, while the memory is fetched."""
    if not is_packed(store):
        path.has_arrived = take_shortcut(&store.tree, key, side, path)
        if not path.has_arrived:
            approach(&store.tree, key, path)


cdef inline int add_key(
    Store* store, uint64_t key, Path* path, int side, int64_t count, double weight
) except -1:
    """Call `expect_key` before, and `tidy` afterwards."""
    store.changes += 1
    if is_packed(store):
        if store.capacity - store.size < MAX_PACKED:
            reserve(store, store.size + store.size // 8 + 2 * MAX_PACKED)
        store.size = write_sample(store.packed + store.size, key, side, count, weight) - store.packed
        store.added += 1
        return 0
    store.limits.total[side] += weight
    place(&store.tree, &store.limits, path, key, side, count, weight)
    if not path.has_arrived:
        note_shortcut(&store.tree, key, path)
    store.added += 1
    return rebuild(store, True) if store.tree.bins > store.max_bins else 0


cdef inline int tidy(Store* store, Py_ssize_t backlog_per_bin) except -1:
    """Pack what nobody asks about. Rebuild a tree whose leaves or doubts are under 56% used."""
    cdef Tree* tree = &store.tree
    if store.added > LEAST_BACKLOG + (backlog_per_bin + (store.limits.share > 0)) * tree.bins:
        rebuild(store, False)
    elif 18 * (tree.leaves - 4) > tree.bins or tree.doubted > 2 * tree.bins + 64:
        rebuild(store, True)
    return 0


cdef inline bint are_many(const Store* store, Py_ssize_t count) noexcept:
    """Whether so many additions are worth a pass over all the bins."""
    return count > 16 + store.tree.bins // 8


cdef int expect_additions(Store* store, Py_ssize_t count) except -1:
    if not is_packed(store):
        if count > LEAST_BACKLOG + store.tree.bins // 4:
            return rebuild(store, False)
        expect_changes(&store.tree, count)
    return 0


cdef int expect_question(Store* store) except -1:
    """Leave no backlog, and build a tree if questions come often."""
    cdef int questions = 0 if are_many(store, store.added) else store.questions + 1
    if backlog_of(store):
        rebuild(store, questions >= QUESTIONS_FOR_A_TREE)
        store.questions = questions
    store.added = 0
    return 0


cdef void recount_packed(Store* store) noexcept:
    cdef double pairs = 0.0, negatives = 0.0, positives = 0.0
    cdef const uint8_t* at = store.packed
    cdef Bin entry
    for _ in range(store.tree.bins):
        at = read_bin(at, &entry, 0)
        pairs += entry.weight[1] * (negatives + entry.weight[0] / 2)
        negatives += entry.weight[0]
        positives += entry.weight[1]
    store.tree.pairs, store.tree.total[0], store.tree.total[1] = pairs, negatives, positives
    store.tree.counting = True


cdef inline double store_auc(Store* store) except? -1:
    expect_question(store)
    if not is_packed(store):
        keep_counting(&store.tree)
    elif not store.tree.counting:
        recount_packed(store)
    return counted_auc(&store.tree)


cdef inline double counted_auc(const Tree* tree) noexcept:
    cdef double all_pairs = tree.total[0] * tree.total[1]
    return clamped(tree.pairs / all_pairs, ZERO, ONE) if all_pairs > 0 else NAN
