# One pass over a store's weights, in either of its forms, without the cost of a whole table.

cdef double LEAST_WEIGHT = 5e-324

cdef struct Weighed:  # a row of WEIGHED_BIN
    double low, high
    double weight[2]

cdef struct Weighing:
    Weighed* first  # they are written from the last, which has the lowest scores
    uint64_t lowest, highest

cdef struct Precisions:
    double fp, tp, total


cdef inline void weigh_bin(
    Weighing* rows, uint64_t low, uint64_t high, double negatives, double positives
) noexcept:
    cdef Weighed* row = rows.first - 1
    row.low, row.high = score_of(low), score_of(high)
    row.weight[0], row.weight[1] = negatives, positives
    rows.first -= negatives + positives > 0
    rows.lowest, rows.highest = min(rows.lowest, low), high


cdef void weigh_node(Weighing* rows, const Node* node, int height) noexcept:
    cdef Py_ssize_t i
    for i in range(node.size):
        if height:
            weigh_node(rows, node.links.child[i], height - 1)
        else:
            weigh_bin(rows, node.low[i], node.links.bin[i].high, node.weight[0][i], node.weight[1][i])


cdef Weighing weigh_bins(const Store* store, Weighed* room) noexcept:
    """Write those that have weight at the end of a `room` for all. There must be no backlog."""
    cdef Weighing rows = Weighing(room + store.tree.bins, UINT64_MAX, 0)
    cdef const uint8_t* at = store.packed
    cdef Bin entry
    if not is_packed(store):
        weigh_node(&rows, store.tree.root, store.tree.height)
        return rows
    for _ in range(store.tree.bins):
        at = read_bin(at, &entry, rows.highest)
        weigh_bin(&rows, entry.low, entry.high, entry.weight[0], entry.weight[1])
    return rows


cdef inline void add_precision(Precisions* sums, double negatives, double positives) noexcept:
    sums.fp += negatives
    sums.tp += positives
    sums.total += positives * (sums.tp / GREATER(sums.tp + sums.fp, LEAST_WEIGHT))


cdef Precisions precisions_under(const Node* node, int height, Precisions sums) noexcept:
    cdef Py_ssize_t slot, line
    if not height:
        for slot in range(node.size - 1, -1, -1):
            add_precision(&sums, node.weight[0][slot], node.weight[1][slot])
        return sums
    for slot in range(node.size - 1, -1, -1):
        if slot:
            PREFETCH(node.links.child[slot - 1])
            for line in range(<Py_ssize_t>sizeof(node.weight) // CACHE_LINE + 1):
                PREFETCH(<char*>node.links.child[slot - 1].weight + line * CACHE_LINE)
        sums = precisions_under(node.links.child[slot], height - 1, sums)
    return sums


cdef double store_average_precision(Store* store, double least) except? -1:
    cdef Precisions sums = Precisions(0.0, 0.0, 0.0)
    cdef Weighed* room
    cdef Weighed* row
    expect_question(store)
    if is_packed(store):
        room = <Weighed*>allocated(store.tree.bins * sizeof(Weighed))
        row = weigh_bins(store, room).first
        while row < room + store.tree.bins:
            add_precision(&sums, row.weight[0], row.weight[1])
            row += 1
        PyMem_RawFree(room)
    else:
        sums = precisions_under(store.tree.root, store.tree.height, sums)
    return sums.total / sums.tp if sums.tp >= least else NAN
