# Sorted bins in a B+ tree whose branches hold the weight under each child, so that one descent
# finds a bin and the weight below it. Nodes are never joined: a sparse tree is built anew.

cdef enum:
    WIDTH = 32
    CACHE_LINE = 64
    MAX_HEIGHT = 16
    MAX_CLASS_FALL = 64

cdef struct Rest:  # what neither a search nor a sum runs over
    uint64_t high
    int64_t count[2]

cdef union Links:
    Rest bin[WIDTH]  # in a leaf
    Node* child[WIDTH]  # in a branch

cdef struct Node:
    Py_ssize_t size
    uint64_t low[WIDTH]  # UINT64_MAX past `size`; a branch never reads its first
    double weight[2][WIDTH]
    uint32_t doubt[WIDTH]  # in a leaf, a place in the tree's `doubts`
    Links links

cdef struct Tree:
    Node* root
    int height  # levels of branches above the leaves
    Py_ssize_t bins, leaves
    Doubt* doubts  # few bins have any, so they are kept apart; the first is none
    Py_ssize_t doubted, doubt_capacity
    int shortcut_shift
    uint16_t* shortcuts  # NULL, or as shortcuts.pxi has them
    uint64_t shortcut_mask
    bint counting  # whether the fields below and the branches' weights are being kept up
    double pairs
    double total[2]
    double peak[2]
    int64_t removals

cdef struct Path:  # indexed by level, with the leaf at 0
    Node* node[MAX_HEIGHT]
    Py_ssize_t slot[MAX_HEIGHT]
    bint has_arrived  # by a shortcut, at a bin that covers the key

# WIDTH ones and then WIDTH zeros: a window on it masks the first few slots of a node.
cdef double[2 * WIDTH] FIRST_SLOTS = [1.0] * WIDTH + [0.0] * WIDTH


cdef Node* new_node() except NULL nogil:
    cdef Node* node = <Node*>allocated(sizeof(Node))
    memset(node, 0, sizeof(Node))
    memset(node.low, 0xFF, sizeof(node.low))
    return node


cdef void free_node(Node* node, int height) noexcept nogil:
    cdef Py_ssize_t slot
    if node != NULL and height:
        for slot in range(node.size):
            free_node(node.links.child[slot], height - 1)
    PyMem_RawFree(node)


cdef int plant(Tree* tree) except -1 nogil:
    """Give a tree of zeros its root."""
    new_doubt(tree)
    tree.root = new_node()
    return 0


cdef void fell(Tree* tree) noexcept nogil:
    """Free all that it holds, and leave zeros."""
    free_node(tree.root, tree.height)
    PyMem_RawFree(tree.doubts)
    PyMem_RawFree(tree.shortcuts)
    memset(tree, 0, sizeof(Tree))


cdef Py_ssize_t new_doubt(Tree* tree) except -1 nogil:
    cdef Py_ssize_t capacity = tree.doubted + tree.doubted // 8 + 4
    if tree.doubted == tree.doubt_capacity:
        tree.doubts = <Doubt*>resized(tree.doubts, capacity * sizeof(Doubt))
        tree.doubt_capacity = capacity
    memset(&tree.doubts[tree.doubted], 0, sizeof(Doubt))
    tree.doubted += 1
    return tree.doubted - 1


cdef inline Bin bin_in(const Tree* tree, const Node* leaf, Py_ssize_t slot) noexcept nogil:
    cdef Bin entry
    entry.low, entry.high = leaf.low[slot], leaf.links.bin[slot].high
    entry.count[0], entry.count[1] = leaf.links.bin[slot].count[0], leaf.links.bin[slot].count[1]
    entry.weight[0], entry.weight[1] = leaf.weight[0][slot], leaf.weight[1][slot]
    entry.doubt = tree.doubts[leaf.doubt[slot]]
    return entry


cdef inline Bin bin_at(const Tree* tree, const Path* path) noexcept nogil:
    return bin_in(tree, path.node[0], path.slot[0])


cdef inline int write_slot(Tree* tree, Node* leaf, Py_ssize_t slot, const Bin* entry) except -1 nogil:
    if not leaf.doubt[slot] and has_doubt(&entry.doubt):
        leaf.doubt[slot] = new_doubt(tree)
    if leaf.doubt[slot]:
        tree.doubts[leaf.doubt[slot]] = entry.doubt
    leaf.low[slot], leaf.links.bin[slot].high = entry.low, entry.high
    leaf.links.bin[slot].count[0], leaf.links.bin[slot].count[1] = entry.count[0], entry.count[1]
    leaf.weight[0][slot], leaf.weight[1][slot] = entry.weight[0], entry.weight[1]
    return 0


cdef inline void sum_before(double* lanes, const double* weights, Py_ssize_t slot) noexcept nogil:
    """Add to eight `lanes` a masked sum of fixed length, which has no branch to mispredict."""
    cdef const double* mask = &FIRST_SLOTS[WIDTH - slot]
    cdef int group
    for group in range(WIDTH // 4):
        ADD_PRODUCTS(lanes + 4 * (group & 1), weights + 4 * group, mask + 4 * group)


cdef inline double total_of(double* lanes) noexcept nogil:
    ADD_PRODUCTS(lanes, lanes + 4, FIRST_SLOTS)
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline double weight_before(const double* weights, Py_ssize_t slot) noexcept nogil:
    cdef double[8] lanes = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    sum_before(lanes, weights, slot)
    return total_of(lanes)


cdef inline Py_ssize_t slot_in(const Node* node, uint64_t key) noexcept nogil:
    """Two rounds of independent comparisons wait on memory less than a bisection's five."""
    cdef Py_ssize_t slot = 4 * (
        (node.low[4] <= key) + (node.low[8] <= key) + (node.low[12] <= key)
        + (node.low[16] <= key) + (node.low[20] <= key) + (node.low[24] <= key)
        + (node.low[28] <= key)
    )
    return slot + (
        (node.low[slot + 1] <= key) + (node.low[slot + 2] <= key) + (node.low[slot + 3] <= key)
    )


cdef inline void approach(Tree* tree, uint64_t key, Path* path) noexcept nogil:
    """Walk to the leaf of `key`, and send for its keys: they are seldom in the nearest cache."""
    cdef Node* node = tree.root
    cdef Py_ssize_t level, line
    for level in range(tree.height, 0, -1):
        for line in range(<Py_ssize_t>sizeof(node.links.child) // CACHE_LINE):
            PREFETCH(<char*>node.links.child + line * CACHE_LINE + CACHE_LINE // 2)
        path.node[level], path.slot[level] = node, slot_in(node, key)
        node = node.links.child[path.slot[level]]
    path.node[0] = node
    for line in range(<Py_ssize_t>sizeof(node.low) // CACHE_LINE + 1):
        PREFETCH(<char*>node + line * CACHE_LINE)


cdef inline bint descend(Tree* tree, uint64_t key, Path* path) noexcept nogil:
    approach(tree, key, path)
    return arrive(key, path)


cdef inline bint arrive(uint64_t key, Path* path) noexcept nogil:
    """Go on to the leaf's bin that covers `key`, or to where one would go, and say which."""
    cdef Node* leaf = path.node[0]
    cdef Py_ssize_t slot = slot_in(leaf, key)
    path.slot[0] = slot
    if leaf.low[slot] > key:
        return False
    if leaf.links.bin[slot].high < key:
        path.slot[0] += 1
        return False
    return True


cdef bint step(const Tree* tree, Path* path, int direction) noexcept nogil:
    """Go to the next bin up or down. If there is none, say so; the path is then of no use."""
    cdef int level = 0
    path.slot[0] += direction
    while True:
        if not 0 <= path.slot[level] < path.node[level].size:
            if level == tree.height:
                return False
            level += 1
            path.slot[level] += direction
        elif level:
            path.node[level - 1] = path.node[level].links.child[path.slot[level]]
            level -= 1
            path.slot[level] = 0 if direction > 0 else path.node[level].size - 1
        else:
            return True


cdef inline void copy_path(const Tree* tree, Path* target, const Path* source) noexcept nogil:
    cdef int level
    for level in range(tree.height + 1):
        target.node[level], target.slot[level] = source.node[level], source.slot[level]


cdef inline bint move_to_nearest(Tree* tree, uint64_t key, Path* path) noexcept nogil:
    """Go on from an `arrive` that found nothing, or say that the tree has no bins."""
    cdef Node* leaf = path.node[0]
    cdef Py_ssize_t slot = path.slot[0]
    cdef Path lower
    cdef uint64_t high
    if 0 < slot < leaf.size:
        path.slot[0] -= key ^ leaf.links.bin[slot - 1].high < key ^ leaf.low[slot]
        return True
    copy_path(tree, &lower, path)
    path.slot[0] -= 1
    cdef bint has_upper = step(tree, path, 1)
    if not step(tree, &lower, -1):
        return has_upper
    high = lower.node[0].links.bin[lower.slot[0]].high  # a bin may reach into later leaves
    if not has_upper or key <= high or key ^ high < key ^ path.node[0].low[path.slot[0]]:
        copy_path(tree, path, &lower)
    return True


cdef inline void copy_slot(
    Node* target, Py_ssize_t to, Node* source, Py_ssize_t at, int level
) noexcept nogil:
    target.low[to] = source.low[at]
    target.weight[0][to] = source.weight[0][at]
    target.weight[1][to] = source.weight[1][at]
    if level:
        target.links.child[to] = source.links.child[at]
    else:
        target.links.bin[to], target.doubt[to] = source.links.bin[at], source.doubt[at]


cdef inline void open_slot(Node* node, Py_ssize_t slot, uint64_t low, int level) noexcept nogil:
    cdef Py_ssize_t later
    for later in range(node.size, slot, -1):
        copy_slot(node, later, node, later - 1, level)
    node.size += 1
    node.low[slot] = low
    node.weight[0][slot] = node.weight[1][slot] = 0.0
    if level == 0:
        node.links.bin[slot].high, node.doubt[slot] = low, 0
        node.links.bin[slot].count[0] = node.links.bin[slot].count[1] = 0


cdef inline void weigh_child(Node* branch, Py_ssize_t slot) noexcept nogil:
    cdef Node* child = branch.links.child[slot]
    branch.weight[0][slot] = weight_before(child.weight[0], child.size)
    branch.weight[1][slot] = weight_before(child.weight[1], child.size)


cdef int split_highest(Tree* tree, Path* path) except -1 nogil:
    """Split the highest of the full nodes that keep the path's leaf from taking a bin."""
    cdef int level = 0
    while level < tree.height and path.node[level + 1].size == WIDTH:
        level += 1
    cdef Node* full = path.node[level]
    cdef Node* parent
    if level == tree.height:
        parent = new_node()
        open_slot(parent, 0, 0, level + 1)
        parent.links.child[0] = full
        weigh_child(parent, 0)
        tree.root = path.node[level + 1] = parent
        path.slot[level + 1] = 0
        tree.height += 1
    cdef Node* half = new_node()
    full.size = half.size = WIDTH // 2
    cdef Py_ssize_t slot
    for slot in range(half.size):
        copy_slot(half, slot, full, full.size + slot, level)
        full.low[full.size + slot] = UINT64_MAX
    parent = path.node[level + 1]
    slot = path.slot[level + 1]
    open_slot(parent, slot + 1, half.low[0], level + 1)
    parent.links.child[slot + 1] = half
    weigh_child(parent, slot)
    weigh_child(parent, slot + 1)
    tree.leaves += level == 0
    return 0


cdef wide_void count_pairs(Tree* tree, Path* path, int side, double weight) noexcept nogil:
    """Count `weight`, negative for a removal, as it goes into the path's bin."""
    cdef double[8] lanes
    cdef int level
    # A positive outranks what is below it, and a negative is outranked by the rest.
    cdef double gain = weight * (2 * side - 1)
    cdef double pairs = tree.pairs + weight * tree.total[1] * (1 - side)
    memset(lanes, 0, sizeof(lanes))
    for level in range(tree.height, 0, -1):
        sum_before(lanes, path.node[level].weight[1 - side], path.slot[level])
        path.node[level].weight[side][path.slot[level]] += weight
    sum_before(lanes, path.node[0].weight[1 - side], path.slot[0])
    pairs += gain / 2 * path.node[0].weight[1 - side][path.slot[0]]
    tree.pairs = pairs + gain * total_of(lanes)
    tree.total[side] += weight


cdef int open_bin(Tree* tree, uint64_t key, Path* path) except -1 nogil:
    while path.node[0].size == WIDTH:
        split_highest(tree, path)
        descend(tree, key, path)
    open_slot(path.node[0], path.slot[0], key, 0)
    tree.bins += 1
    return 0


cdef inline void deposit(Tree* tree, Path* path, int side, int64_t count, double weight) noexcept nogil:
    if tree.counting:
        count_pairs(tree, path, side, weight)
    path.node[0].links.bin[path.slot[0]].count[side] += count
    path.node[0].weight[side][path.slot[0]] += weight


cdef int rewrite(Tree* tree, Path* path, const Bin* entry) except -1 nogil:
    """Put `entry` in place of the path's bin. Its least key must belong to the same leaf."""
    cdef int side
    for side in range(2 if tree.counting else 0):
        deposit(tree, path, side, 0, entry.weight[side] - path.node[0].weight[side][path.slot[0]])
    return write_slot(tree, path.node[0], path.slot[0], entry)


cdef int insert(Tree* tree, const Bin* entry) except -1 nogil:
    """It must overlap no bin."""
    cdef Path path
    descend(tree, entry.low, &path)
    open_bin(tree, entry.low, &path)
    return rewrite(tree, &path, entry)


cdef inline void close_bin(Tree* tree, Path* path) noexcept nogil:
    """It must have no weight."""
    cdef Node* leaf = path.node[0]
    cdef Py_ssize_t slot
    leaf.size -= 1
    for slot in range(path.slot[0], leaf.size):
        copy_slot(leaf, slot, leaf, slot + 1, 0)
    leaf.low[leaf.size] = UINT64_MAX
    tree.bins -= 1


cdef void recount(Tree* tree, Node* node, int height) noexcept nogil:
    cdef Py_ssize_t slot
    cdef double pairs = tree.pairs, negatives = tree.total[0], positives = tree.total[1]
    if height:
        for slot in range(node.size):
            recount(tree, node.links.child[slot], height - 1)
            weigh_child(node, slot)
        return
    for slot in range(node.size):
        pairs += node.weight[1][slot] * (negatives + node.weight[0][slot] / 2)
        negatives += node.weight[0][slot]
        positives += node.weight[1][slot]
    tree.pairs, tree.total[0], tree.total[1] = pairs, negatives, positives


cdef inline void expect_changes(Tree* tree, Py_ssize_t count) noexcept nogil:
    """Past a few changes it is cheaper to count the pairs afresh than to follow each."""
    tree.counting &= count < tree.bins // 12


cdef inline void keep_counting(Tree* tree) noexcept nogil:
    if (
        not tree.counting
        or tree.total[0] * <double>MAX_CLASS_FALL < tree.peak[0]
        or tree.total[1] * <double>MAX_CLASS_FALL < tree.peak[1]
        or tree.removals > MAX_REMOVALS
    ):
        tree.pairs = tree.total[0] = tree.total[1] = tree.peak[0] = tree.peak[1] = 0.0
        tree.removals = 0
        tree.counting = True
        recount(tree, tree.root, tree.height)
