# A tree from a flat, sorted array of bins, and back.

cdef enum:
    GROWING_FILL = 24  # slots used in each node of a new tree, which leaves room to insert
    SETTLED_FILL = 28  # for a coarse sketch, which seldom gains a bin


cdef Bin* flatten(const Tree* tree, const Node* node, int height, Bin* out) noexcept nogil:
    """Write the bins under `node` from `out` on, and return where they end."""
    cdef Py_ssize_t slot
    for slot in range(node.size):
        if height:
            out = flatten(tree, node.links.child[slot], height - 1, out)
        else:
            out[0] = bin_in(tree, node, slot)
            out += 1
    return out


cdef int fill(
    Tree* tree, Node* node, int height, const Bin* bins, Py_ssize_t count, int filled
) except -1 nogil:
    cdef Py_ssize_t slot, start, reach = 1
    if height == 0:
        for slot in range(count):
            write_slot(tree, node, slot, &bins[slot])
        node.size = count
        tree.leaves += 1
        return 0
    for _ in range(height):
        reach *= filled
    for slot in range((count + reach - 1) // reach):
        start = slot * reach
        node.links.child[slot] = new_node()
        node.low[slot] = bins[start].low
        node.size += 1
        fill(tree, node.links.child[slot], height - 1, bins + start, min(reach, count - start), filled)
    return 0


cdef int build_tree(Tree* tree, const Bin* bins, int filled) except -1 nogil:
    """For a tree that has its number of bins, and no nodes yet."""
    cdef Py_ssize_t reach = WIDTH  # the root may be full: that saves a level at the default size
    while reach < tree.bins:
        reach *= filled
        tree.height += 1
    plant(tree)
    return fill(tree, tree.root, tree.height, bins, tree.bins, filled)
