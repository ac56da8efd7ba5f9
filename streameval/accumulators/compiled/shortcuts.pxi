# Most samples of a coarse sketch fall in a bin that it has. A small table, indexed by those bits of
# the key that part most bins, recalls the slots on the last path there, and spares a search at each
# level. An entry is checked as it is followed, so the tree may change without the table's knowing.

cdef enum:
    SLOT_BITS = 5  # of an entry, for each level
    SHORTCUT_HEIGHT = 2  # a lower tree is quick to search, and a higher one's path is too long


cdef int make_shortcuts(Tree* tree, const Bin* bins) except -1:
    cdef Py_ssize_t[65] levels
    cdef Py_ssize_t i, finer = 0
    if tree.height != SHORTCUT_HEIGHT:
        return 0
    memset(levels, 0, sizeof(levels))
    for i in range(1, tree.bins):
        levels[BIT_LENGTH(bins[i - 1].high ^ bins[i].low) - 1] += 1
    while 4 * (finer + levels[tree.shortcut_shift]) < tree.bins:
        finer += levels[tree.shortcut_shift]
        tree.shortcut_shift += 1
    tree.shortcut_mask = (<uint64_t>2 << BIT_LENGTH(tree.bins - 1)) - 1
    tree.shortcuts = <uint16_t*>allocated((tree.shortcut_mask + 1) * sizeof(uint16_t))
    memset(tree.shortcuts, 0, (tree.shortcut_mask + 1) * sizeof(uint16_t))
    return 0


cdef inline uint16_t* shortcut_of(Tree* tree, uint64_t key) noexcept:
    return tree.shortcuts + (key >> tree.shortcut_shift & tree.shortcut_mask)


cdef inline bint take_shortcut(Tree* tree, uint64_t key, int side, Path* path) noexcept:
    """Fill in the path to the bin of `key`, or say that it has to be searched for."""
    if tree.shortcuts == NULL or tree.height != SHORTCUT_HEIGHT:
        return False
    cdef Py_ssize_t level, line, slot, slots = shortcut_of(tree, key)[0]
    cdef Node* node = tree.root
    for level in range(SHORTCUT_HEIGHT, 0, -1):
        slot = slots >> SLOT_BITS * level & (WIDTH - 1)
        if slot >= node.size:
            return False
        path.node[level], path.slot[level] = node, slot
        node = node.links.child[slot]
    slot = slots & (WIDTH - 1)
    path.node[0], path.slot[0] = node, slot
    PREFETCH(&node.doubt[slot])
    PREFETCH(&node.weight[side][slot])
    for line in range(<Py_ssize_t>sizeof(node.weight[0]) // CACHE_LINE + 1):
        PREFETCH(<char*>node.weight[1 - side] + line * CACHE_LINE)
    return node.low[slot] <= key <= node.links.bin[slot].high


cdef inline void note_shortcut(Tree* tree, uint64_t key, Path* path) noexcept:
    if tree.shortcuts != NULL:
        shortcut_of(tree, key)[0] = (
            path.slot[2] << 2 * SLOT_BITS | path.slot[1] << SLOT_BITS | path.slot[0]
        )
