# Sorted bins in a B+ tree whose branches hold the weight under each child, so that one descent
# finds a bin and the weight below it. Nodes are never joined: a sparse tree is built anew.

cdef enum:
    WIDTH = 32
    CACHE_LINE = 64
    MAX_HEIGHT = 16
    MAX_CLASS_FALL = 64

cdef struct Bin:  # a row of the table in bins.py
    uint64_t low, high
    int64_t count[2]
    double weight[2]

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
    Links links

cdef struct Tree:
    Node* root
    int height  # levels of branches above the leaves
    int shift
    Py_ssize_t bins, leaves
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
    bint has_arrived  # by a shortcut

# WIDTH ones and then WIDTH zeros: a window on it masks the first few slots of a node.
cdef double[2 * WIDTH] FIRST_SLOTS = [1.0] * WIDTH + [0.0] * WIDTH


cdef Node* new_node() except NULL:
    cdef Node* node = <Node*>PyMem_Calloc(1, sizeof(Node))
    if node == NULL:
        raise MemoryError()
    memset(node.low, 0xFF, sizeof(node.low))
    return node


cdef void free_node(Node* node, int height) noexcept:
    cdef Py_ssize_t slot
    if node != NULL and height:
        for slot in range(node.size):
            free_node(node.links.child[slot], height - 1)
    PyMem_Free(node)


cdef inline void sum_before(double* lanes, const double* weights, Py_ssize_t slot) noexcept:
    """Add to eight `lanes` a masked sum of fixed length, which has no branch to mispredict."""
    cdef const double* mask = &FIRST_SLOTS[WIDTH - slot]
    cdef int group
    for group in range(WIDTH // 4):
        ADD_PRODUCTS(lanes + 4 * (group & 1), weights + 4 * group, mask + 4 * group)


cdef inline double total_of(double* lanes) noexcept:
    ADD_PRODUCTS(lanes, lanes + 4, FIRST_SLOTS)
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline double weight_before(const double* weights, Py_ssize_t slot) noexcept:
    cdef double[8] lanes = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    sum_before(lanes, weights, slot)
    return total_of(lanes)


cdef inline uint64_t top_of(const Tree* tree, uint64_t key) noexcept:
    """The greatest key that could share its bin."""
    return min(key | ((<uint64_t>1 << tree.shift) - 1), UINT64_MAX - 1)


cdef inline Py_ssize_t slot_in(const Node* node, uint64_t top) noexcept:
    """Two rounds of independent comparisons wait on memory less than a bisection's five."""
    cdef Py_ssize_t slot = 4 * (
        (node.low[4] <= top) + (node.low[8] <= top) + (node.low[12] <= top)
        + (node.low[16] <= top) + (node.low[20] <= top) + (node.low[24] <= top)
        + (node.low[28] <= top)
    )
    return slot + (
        (node.low[slot + 1] <= top) + (node.low[slot + 2] <= top) + (node.low[slot + 3] <= top)
    )


cdef inline void approach(Tree* tree, uint64_t key, Path* path) noexcept:
    """Walk to the leaf of `key`, and send for its keys: they are seldom in the nearest cache."""
    cdef uint64_t top = top_of(tree, key)
    cdef Node* node = tree.root
    cdef Py_ssize_t level, line
    for level in range(tree.height, 0, -1):
        for line in range(<Py_ssize_t>sizeof(node.links.child) // CACHE_LINE):
            PREFETCH(<char*>node.links.child + line * CACHE_LINE + CACHE_LINE // 2)
        path.node[level], path.slot[level] = node, slot_in(node, top)
        node = node.links.child[path.slot[level]]
    path.node[0] = node
    for line in range(<Py_ssize_t>sizeof(node.low) // CACHE_LINE + 1):
        PREFETCH(<char*>node + line * CACHE_LINE)


cdef inline bint descend(Tree* tree, uint64_t key, Path* path) noexcept:
    approach(tree, key, path)
    return arrive(tree, key, path)


cdef inline bint arrive(Tree* tree, uint64_t key, Path* path) noexcept:
    """Go on to the bin of `key`, or to where it would go, and say whether it is there."""
    cdef uint64_t top = top_of(tree, key)
    cdef Node* node = path.node[0]
    cdef Py_ssize_t slot = slot_in(node, top)
    path.slot[0] = slot
    if node.low[slot] > top:
        return False
    if (node.low[slot] ^ key) >> tree.shift:
        path.slot[0] += 1
        return False
    return True


cdef inline void copy_slot(
    Node* target, Py_ssize_t to, Node* source, Py_ssize_t at, int level
) noexcept:
    target.low[to] = source.low[at]
    target.weight[0][to] = source.weight[0][at]
    target.weight[1][to] = source.weight[1][at]
    if level:
        target.links.child[to] = source.links.child[at]
    else:
        target.links.bin[to] = source.links.bin[at]


cdef inline void open_slot(Node* node, Py_ssize_t slot, uint64_t low, int level) noexcept:
    cdef Py_ssize_t later
    for later in range(node.size, slot, -1):
        copy_slot(node, later, node, later - 1, level)
    node.size += 1
    node.low[slot] = low
    node.weight[0][slot] = node.weight[1][slot] = 0.0
    if level == 0:
        node.links.bin[slot].high = low
        node.links.bin[slot].count[0] = node.links.bin[slot].count[1] = 0


cdef inline void weigh_child(Node* branch, Py_ssize_t slot) noexcept:
    cdef Node* child = branch.links.child[slot]
    branch.weight[0][slot] = weight_before(child.weight[0], child.size)
    branch.weight[1][slot] = weight_before(child.weight[1], child.size)


cdef int split_highest(Tree* tree, Path* path) except -1:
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


cdef wide_void count_pairs(Tree* tree, Path* path, int side, double weight) noexcept:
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


cdef int open_bin(Tree* tree, uint64_t key, Path* path) except -1:
    while path.node[0].size == WIDTH:
        split_highest(tree, path)
        descend(tree, key, path)
    open_slot(path.node[0], path.slot[0], key, 0)
    tree.bins += 1
    return 0


cdef inline int reach_bin(Tree* tree, uint64_t low, uint64_t high, Path* path) except -1:
    """Go on from `approach` to the bin of those keys, which is opened or stretched to hold them."""
    if not arrive(tree, low, path):
        open_bin(tree, low, path)
    stretch_bin(low, high, path)
    return 0


cdef inline void stretch_bin(uint64_t low, uint64_t high, Path* path) noexcept:
    cdef Node* leaf = path.node[0]
    leaf.low[path.slot[0]] = min(leaf.low[path.slot[0]], low)
    leaf.links.bin[path.slot[0]].high = max(leaf.links.bin[path.slot[0]].high, high)


cdef inline int reach_held_bin(Tree* tree, uint64_t key, Path* path) except -1:
    if tree.root == NULL or not descend(tree, key, path):
        raise KeyError(key)
    return 0


cdef inline void deposit(Tree* tree, Path* path, int side, int64_t count, double weight) noexcept:
    if tree.counting:
        count_pairs(tree, path, side, weight)
    path.node[0].links.bin[path.slot[0]].count[side] += count
    path.node[0].weight[side][path.slot[0]] += weight


cdef inline void withdraw(Tree* tree, Path* path, int side, int64_t count, double weight) noexcept:
    cdef double held = path.node[0].weight[side][path.slot[0]]
    # The last sample takes all that is left, so no residue stays behind.
    if path.node[0].links.bin[path.slot[0]].count[side] == count or weight > held:
        weight = held
    tree.peak[side] = max(tree.peak[side], tree.total[side])
    tree.removals += 1
    deposit(tree, path, side, -count, -weight)


cdef inline void close_if_empty(Tree* tree, Path* path) noexcept:
    cdef Node* leaf = path.node[0]
    cdef Py_ssize_t slot = path.slot[0]
    if leaf.links.bin[slot].count[0] | leaf.links.bin[slot].count[1] == 0:
        leaf.size -= 1
        for slot in range(slot, leaf.size):
            copy_slot(leaf, slot, leaf, slot + 1, 0)
        leaf.low[leaf.size] = UINT64_MAX
        tree.bins -= 1


cdef int deposit_bin(Tree* tree, const Bin* entry) except -1:
    cdef Path path
    cdef int side
    approach(tree, entry.low, &path)
    reach_bin(tree, entry.low, entry.high, &path)
    for side in range(2):
        deposit(tree, &path, side, entry.count[side], entry.weight[side])
    return 0


cdef int withdraw_bin(Tree* tree, const Bin* entry) except -1:
    cdef Path path
    cdef int side = entry.count[0] == 0
    reach_held_bin(tree, entry.low, &path)
    withdraw(tree, &path, side, entry.count[side], entry.weight[side])
    if entry.count[1 - side]:
        withdraw(tree, &path, 1, entry.count[1], entry.weight[1])
    close_if_empty(tree, &path)
    return 0


cdef void recount(Tree* tree, Node* node, int height) noexcept:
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


cdef inline void expect_changes(Tree* tree, Py_ssize_t count) noexcept:
    """Past a few changes it is cheaper to count the pairs afresh than to follow each."""
    tree.counting &= count < tree.bins // 12


cdef inline void keep_counting(Tree* tree) noexcept:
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
