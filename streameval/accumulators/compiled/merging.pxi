# Flat, sorted arrays of bins: to and from a tree, merging and coarsening.

cdef enum:
    FILLED = 24  # slots used in each node of a new tree, which leaves room to insert


cdef void* allocated(size_t size) except NULL:
    cdef void* memory = PyMem_Malloc(size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef Bin* flatten(Node* node, int height, Bin* out) noexcept:
    """Write the bins under `node` from `out` on, and return where they end."""
    cdef Py_ssize_t slot
    for slot in range(node.size):
        if height:
            out = flatten(node.links.child[slot], height - 1, out)
        else:
            out.low, out.high = node.low[slot], node.links.bin[slot].high
            out.count[0], out.count[1] = node.links.bin[slot].count[0], node.links.bin[slot].count[1]
            out.weight[0], out.weight[1] = node.weight[0][slot], node.weight[1][slot]
            out += 1
    return out


cdef int fill(Tree* tree, Node* node, int height, const Bin* bins, Py_ssize_t count) except -1:
    cdef Py_ssize_t slot, start, end, reach = 1
    if height == 0:
        for slot in range(count):
            node.low[slot], node.links.bin[slot].high = bins[slot].low, bins[slot].high
            node.links.bin[slot].count[0], node.links.bin[slot].count[1] = bins[slot].count[0], bins[slot].count[1]
            node.weight[0][slot], node.weight[1][slot] = bins[slot].weight[0], bins[slot].weight[1]
        node.size = count
        tree.leaves += 1
        return 0
    for _ in range(height):
        reach *= FILLED
    for slot in range((count + reach - 1) // reach):
        start = slot * reach
        node.links.child[slot] = new_node()
        node.low[slot] = bins[start].low
        node.size += 1
        fill(tree, node.links.child[slot], height - 1, bins + start, min(reach, count - start))
    return 0


cdef int build_tree(Tree* tree, const Bin* bins) except -1:
    """For a tree that has its number of bins, and no nodes yet."""
    cdef Py_ssize_t reach = WIDTH  # the root may be full: that saves a level at the default size
    while reach < tree.bins:
        reach *= FILLED
        tree.height += 1
    make_shortcuts(tree)
    tree.root = new_node()
    return fill(tree, tree.root, tree.height, bins, tree.bins)


cdef Py_ssize_t count_at(const Bin* bins, Py_ssize_t count, int shift) noexcept:
    cdef Py_ssize_t i, distinct = count > 0
    for i in range(1, count):
        distinct += (bins[i].low ^ bins[i - 1].low) >> shift != 0
    return distinct


cdef int fitting_shift(const Bin* bins, Py_ssize_t count, int shift, Py_ssize_t max_bins) noexcept:
    """The least shift, from `shift` up, that leaves at most `max_bins`."""
    cdef int enough = 63, trial, stride = 1
    # The answer is usually the same shift or the next, so gallop before bisecting.
    while shift < enough:
        trial = min(shift + stride - 1, (shift + enough) // 2)
        if count_at(bins, count, trial) <= max_bins:
            enough = trial
        else:
            shift = trial + 1
            stride = min(2 * stride, 64)
    return shift


cdef inline void join_bins(Bin* kept, const Bin* other) noexcept:
    cdef int side
    kept.low, kept.high = min(kept.low, other.low), max(kept.high, other.high)
    for side in range(2):
        kept.count[side] += other.count[side]
        kept.weight[side] += other.weight[side]


cdef Py_ssize_t merge(
    const Bin* own, Py_ssize_t owned, const Bin* extra, Py_ssize_t count, int shift, Bin* out
) noexcept:
    """Write both to `out`, joining those that share a bin at `shift`; return how many are left."""
    cdef const Bin* own_end = own + owned
    cdef const Bin* entry
    cdef Py_ssize_t taken = 0, left = 0
    for _ in range(owned + count):
        if taken == count or (own < own_end and own.low >> shift <= extra[taken].low >> shift):
            entry = own
            own += 1
        else:
            entry = extra + taken
            taken += 1
        if left and (entry.low ^ out[left - 1].low) >> shift == 0:
            join_bins(&out[left - 1], entry)
        else:
            out[left] = entry[0]
            left += 1
    return left
