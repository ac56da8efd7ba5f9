# A sketch's bins, in one of two forms.
#
# Packed, they are bytes: the sorted bins, and then whatever was added since, unsorted. That backlog
# is merged in when the bins are read, or when it outnumbers them, so an addition costs O(1).
# A tree takes several times the memory. It is built for removals and for AUC after every few
# samples, and is packed again once as many additions as it has bins have gone by without either.

cdef enum:
    LEAST_BACKLOG = 256
    QUESTIONS_FOR_A_TREE = 3

cdef struct Store:
    Tree tree  # without a root while packed; its shift, bins, pairs and totals hold even then
    uint8_t* packed
    Py_ssize_t size, capacity  # in bytes
    Py_ssize_t added  # since the last question or packing; while packed, the backlog
    Py_ssize_t max_bins
    int questions  # for AUC, in a row, that each came after only a few additions


cdef inline bint is_packed(const Store* store) noexcept:
    return store.tree.root == NULL


cdef inline Py_ssize_t backlog_of(const Store* store) noexcept:
    return store.added if is_packed(store) else 0


cdef void release(Store* store) noexcept:
    free_node(store.tree.root, store.tree.height)
    PyMem_Free(store.tree.shortcuts)
    PyMem_Free(store.packed)


cdef const uint8_t* copy_sorted(const Store* store, Bin* out) noexcept:
    """Write the sorted bins to `out`, and return where any backlog starts."""
    if is_packed(store):
        return unpack(store.packed, out, store.tree.bins)
    flatten(store.tree.root, store.tree.height, out)
    return NULL


cdef int reserve(Store* store, Py_ssize_t capacity) except -1:
    cdef void* packed = PyMem_Realloc(store.packed, capacity)
    if packed == NULL:
        raise MemoryError()
    store.packed, store.capacity = <uint8_t*>packed, capacity
    return 0


cdef int replace_bins(Store* store, Bin* bins, Py_ssize_t count, int shift, bint as_tree) except -1:
    """It overwrites `bins` and their margin. The store is untouched if memory runs out."""
    cdef Store new
    cdef uint8_t* room = <uint8_t*>bins - margin_for(count)
    memset(&new, 0, sizeof(new))
    new.max_bins, new.tree.bins, new.tree.shift = store.max_bins, count, shift
    try:
        if count and as_tree:
            build_tree(&new.tree, bins)
        elif count:
            new.size = pack(room, bins, count) - room
            reserve(&new, new.size + MAX_PACKED)
            memcpy(new.packed, room, new.size)
        new, store[0] = store[0], new
    finally:
        release(&new)
    return 0


cdef inline Py_ssize_t margin_for(Py_ssize_t count) noexcept:
    """The bytes before some bins with which packing them in place cannot overtake itself."""
    return ((MAX_PACKED - sizeof(Bin)) * count // 8 + 1) * 8


cdef void list_backlog(const uint8_t* at, Py_ssize_t count, int shift, Item* items) noexcept:
    cdef Py_ssize_t i
    cdef Bin entry
    for i in range(count):
        items[i].value = at
        at = read_unsorted(at, &entry)
        items[i].key = entry.low >> shift


cdef Py_ssize_t list_strays(
    const uint8_t* at, Py_ssize_t count, int shift, Item* items, Bin* bins, Py_ssize_t own, void* spare
) noexcept:
    """Most of a coarse sketch's backlog belongs to bins that it has, and need not be sorted.

    They are found by their low bits. Of two that share those, one leaves its samples to the sort.
    """
    cdef uint32_t* places = <uint32_t*>spare
    cdef uint64_t mask = (<uint64_t>2 << BIT_LENGTH(own - 1)) - 1
    cdef Py_ssize_t i, strays = 0
    cdef const uint8_t* start
    cdef Bin entry
    cdef Bin* found
    memset(places, 0, (mask + 1) * sizeof(uint32_t))
    for i in range(own):
        places[bins[i].low >> shift & mask] = i
    for i in range(count):
        start = at
        at = read_unsorted(at, &entry)
        found = bins + places[entry.low >> shift & mask]
        if (found.low ^ entry.low) >> shift:
            items[strays].key, items[strays].value = entry.low >> shift, start
            strays += 1
        else:
            join_bins(found, &entry)
    return strays


cdef Py_ssize_t sort_backlog(
    const Store* store, const uint8_t* at, int shift, Bin* own, Bin* out
) noexcept:
    """Write to `out` what cannot join the `own` bins at once, and return how much that is.

    What shares a bin keeps its order, so weights are summed as a tree would sum them.
    """
    cdef Py_ssize_t i, count = store.added, bins = store.tree.bins
    cdef Item* items = <Item*>(out + count)
    if shift and shift == store.tree.shift and 0 < bins < 2 * count:  # so `out` has room for places
        count = list_strays(at, count, shift, items, own, bins, out)
    else:
        list_backlog(at, count, shift, items)
    sort_items(items, <Item*>out, count)
    for i in range(count):
        read_unsorted(items[i].value, &out[i])
    return count


cdef int rebuild(Store* store, const Bin* extra, Py_ssize_t count, int shift, bint as_tree) except -1:
    """Merge in the backlog, or else the sorted `extra`, at the least shift from `shift` that fits."""
    cdef Py_ssize_t own = store.tree.bins, backlog = backlog_of(store)
    cdef Py_ssize_t total = own + backlog + count, margin = margin_for(total)
    cdef char* memory = <char*>allocated(
        margin + total * sizeof(Bin) + backlog * (sizeof(Bin) + sizeof(Item))
    )
    cdef Bin* bins = <Bin*>(memory + margin)
    # The store's own bins wait at the far end, where the merge cannot overtake them.
    cdef Bin* waiting = bins + total - own
    cdef const uint8_t* unsorted = copy_sorted(store, waiting)
    shift = max(shift, store.tree.shift)
    if backlog:
        extra, count = bins + total, sort_backlog(store, unsorted, shift, waiting, bins + total)
    if total > own or shift > store.tree.shift:
        total = merge(waiting, own, extra, count, shift, bins)
    if total > store.max_bins:
        shift = fitting_shift(bins, total, shift + 1, store.max_bins)
        total = merge(bins, total, NULL, 0, shift, bins)
    try:
        return replace_bins(store, bins, total, shift, as_tree)
    finally:
        PyMem_Free(memory)


cdef inline int sort_in(Store* store) except -1:
    """Leave no backlog."""
    if backlog_of(store):
        rebuild(store, NULL, 0, 0, False)
    return 0


cdef inline int need_tree(Store* store) except -1:
    """Only an empty store stays without one."""
    if is_packed(store):
        rebuild(store, NULL, 0, 0, True)
    store.added = 0
    return 0


cdef inline uint8_t* backlog_end(Store* store) except NULL:
    """With room for a bin."""
    if store.capacity - store.size < 2 * MAX_PACKED:
        reserve(store, store.size + store.size // 8 + 4 * MAX_PACKED)
    return store.packed + store.size


cdef int add_bin(Store* store, const Bin* entry) except -1:
    """It must be no wider than a bin at the store's shift. Call `tidy` afterwards."""
    cdef uint8_t* end
    if is_packed(store):
        end = write_bin(backlog_end(store), entry[0], 0)
        store.size = end - store.packed
    else:
        deposit_bin(&store.tree, entry)
    store.added += 1
    return 0


cdef inline void expect_key(Store* store, uint64_t key, int side, Path* path) noexcept:
    """Other work can be done between this and `add_key`, while the memory is fetched."""
    if not is_packed(store):
        path.has_arrived = take_shortcut(&store.tree, key, side, path)
        if not path.has_arrived:
            approach(&store.tree, key, path)


cdef inline int add_key(Store* store, uint64_t key, Path* path, int side, double weight) except -1:
    """Call `expect_key` before, and `tidy` afterwards."""
    cdef Bin entry
    cdef uint8_t* end
    if not is_packed(store):
        if path.has_arrived:
            stretch_bin(key, key, path)
        else:
            reach_bin(&store.tree, key, key, path)
            note_shortcut(&store.tree, key, path)
        deposit(&store.tree, path, side, 1, weight)
    elif weight == 1.0:
        end = write_sample(backlog_end(store), key, side)
        store.size = end - store.packed
    else:
        entry = bin_of(key, side, weight)
        return add_bin(store, &entry)
    store.added += 1
    return 0


cdef inline int tidy(Store* store, Py_ssize_t backlog_per_bin) except -1:
    """Pack what nobody asks about. Coarsen a tree, or rebuild one whose leaves are under 56% full."""
    cdef Tree* tree = &store.tree
    if store.added > LEAST_BACKLOG + backlog_per_bin * tree.bins:
        rebuild(store, NULL, 0, 0, False)
    elif tree.bins > store.max_bins or 18 * (tree.leaves - 4) > tree.bins:
        rebuild(store, NULL, 0, 0, True)
    return 0


cdef inline bint are_many(const Store* store, Py_ssize_t count) noexcept:
    """Whether so many additions are worth a pass over all the bins."""
    return count > 16 + store.tree.bins // 8


cdef int expect_additions(Store* store, Py_ssize_t count) except -1:
    if not is_packed(store):
        if count > LEAST_BACKLOG + store.tree.bins // 4:
            return rebuild(store, NULL, 0, 0, False)
        expect_changes(&store.tree, count)
    return 0


cdef int answer_packed(Store* store) except -1:
    cdef int questions = 0 if are_many(store, store.added) else store.questions + 1
    rebuild(store, NULL, 0, 0, questions >= QUESTIONS_FOR_A_TREE)
    store.questions = questions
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
    if backlog_of(store):
        answer_packed(store)
    if not is_packed(store):
        store.added = 0
        keep_counting(&store.tree)
    elif not store.tree.counting:
        recount_packed(store)
    return counted_auc(&store.tree)


cdef inline double counted_auc(const Tree* tree) noexcept:
    cdef double all_pairs = tree.total[0] * tree.total[1]
    return clamped(tree.pairs / all_pairs, ZERO, ONE) if all_pairs > 0 else NAN
