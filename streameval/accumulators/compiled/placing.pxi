# Samples into and out of a tree. pure/sketch.py has the same rules.

cdef inline int place(
    Tree* tree, Limits* limits, Path* path, uint64_t key, int side, int64_t count, double weight
) except -1 nogil:
    """Go on from `approach`. The limits' totals have the sample already."""
    cdef bint is_covered = path.has_arrived or arrive(key, path)
    if limits.share:
        if not (is_covered and plainly_takes(tree, limits, path, key, side, weight)):
            make_place(tree, limits, path, key, side, weight, is_covered)
        note_key(limits, key)
    elif not is_covered:
        open_bin(tree, key, path)
    deposit(tree, path, side, count, weight)
    return 0


cdef inline bint plainly_takes(
    const Tree* tree, const Limits* limits, const Path* path, uint64_t key, int side, double weight
) noexcept nogil:
    """The usual case of `takes`, without a copy of the bin."""
    cdef const Node* leaf = path.node[0]
    cdef Py_ssize_t slot = path.slot[0]
    cdef uint64_t low = leaf.low[slot], span = leaf.links.bin[slot].high - low
    cdef const Doubt* doubt = &tree.doubts[leaf.doubt[slot]]
    cdef double load = leaf.weight[side][slot] + weight + (doubt.below[side] + doubt.above[side])
    return (span == 0) | (load < limit_at(limits, side, key)) & (limits.recent[0] - low > span)


cdef int make_place(
    Tree* tree, const Limits* limits, Path* path,
    uint64_t key, int side, double weight, bint is_covered,
) except -1 nogil:
    """Stretch or split the nearest bin, or open one, and end at the bin that takes the sample."""
    cdef Node* own_leaf = path.node[0]
    cdef Bin entry, emptied
    if is_covered or move_to_nearest(tree, key, path):
        entry = bin_at(tree, path)
        if takes(&entry, limits, key, side, weight):
            entry.low, entry.high = min(entry.low, key), max(entry.high, key)
            if path.node[0] == own_leaf or entry.low < key:
                path.node[0].low[path.slot[0]] = entry.low
                path.node[0].links.bin[path.slot[0]].high = entry.high
                return 0
            emptied = point_at(key)
            rewrite(tree, path, &emptied)
            close_bin(tree, path)
            insert(tree, &entry)
        elif entry.low <= key <= entry.high:
            split_at(tree, limits, path, entry, key, side, weight)
    if not descend(tree, key, path):
        open_bin(tree, key, path)
    return 0


cdef int split_at(
    Tree* tree, const Limits* limits, Path* path, Bin entry, uint64_t key, int side, double weight
) except -1 nogil:
    cdef bint is_full = entry.weight[side] and not has_room(
        limits, side, key, entry.weight[side] + weight, &entry.doubt
    )
    cdef Bin[3] pieces
    cdef uint64_t last = key_beside(key, -1)
    cdef int piece, count = entry.low < key
    if count:
        pieces[0] = cut_share(&entry, last, 0.5) if is_full else cut_off(&entry, last)
    if key < entry.high:
        pieces[count] = cut_share(&entry, key, 0.5 if is_full and not count else 0.0)
        count += 1
    pieces[count] = entry
    rewrite(tree, path, &pieces[0])
    for piece in range(1, count + 1):
        insert(tree, &pieces[piece])
    return 0


cdef inline bint reach_nearest(Tree* tree, uint64_t key, Path* path) noexcept:
    return tree.root != NULL and (descend(tree, key, path) or move_to_nearest(tree, key, path))


cdef inline int withdraw(
    Tree* tree, Limits* limits, uint64_t key, int side, int64_t count, double weight
) except -1:
    cdef Path path
    if not reach_nearest(tree, key, &path):
        raise KeyError(key)
    cdef Node* leaf = path.node[0]
    cdef Py_ssize_t slot = path.slot[0]
    cdef double held = leaf.weight[side][slot]
    tree.peak[side] = max(tree.peak[side], tree.total[side])
    tree.removals += 1
    limits.total[side] = GREATER(limits.total[side] - weight, 0.0)
    if leaf.links.bin[slot].count[side] > count and held >= weight:
        deposit(tree, &path, side, -count, -weight)
    elif limits.share:
        borrow(tree, &path, side, count, weight)
    else:
        deposit(tree, &path, side, -count, -held)  # so that no residue stays behind
    if limits.share and (
        not 0 < slot < leaf.size - 1 or leaf.doubt[slot - 1] | leaf.doubt[slot + 1]
    ):
        settle_doubts(tree, &path, side, 1)
        settle_doubts(tree, &path, side, -1)
    if leaf.links.bin[slot].count[0] | leaf.links.bin[slot].count[1] == 0:
        if not has_doubt(&tree.doubts[leaf.doubt[slot]]):
            close_bin(tree, &path)
    return 0


cdef inline double* doubt_from(Tree* tree, const Path* path, int side, int direction) noexcept:
    cdef Doubt* doubt = &tree.doubts[path.node[0].doubt[path.slot[0]]]
    return &doubt.below[side] if direction > 0 else &doubt.above[side]


cdef inline void settle_doubts(Tree* tree, const Path* start, int side, int direction) noexcept:
    cdef Path path
    cdef double most = doubt_from(tree, start, side, direction)[0]
    cdef double* doubt
    copy_path(tree, &path, start)
    while True:
        most = GREATER(most + path.node[0].weight[side][path.slot[0]], DBL_MIN)
        if not step(tree, &path, direction):
            return
        doubt = doubt_from(tree, &path, side, direction)
        if doubt[0] <= most:
            return
        doubt[0] = most


cdef int borrow(Tree* tree, const Path* start, int side, int64_t count, double weight) except -1:
    cdef Path here, there
    cdef Bin entry = bin_at(tree, start), other
    cdef Bin* lower
    cdef Bin* upper
    cdef int sweep, direction = 1 if entry.doubt.above[side] >= entry.doubt.below[side] else -1
    copy_path(tree, &here, start)
    for sweep in range(4):
        while sweep < 2 or count:
            count, weight = count - entry.count[side], weight - entry.weight[side]
            entry.count[side] = max(-count, 0)
            entry.weight[side] = GREATER(-weight, 0.0) if entry.count[side] else 0.0
            count, weight = count + entry.count[side], weight + entry.weight[side]
            rewrite(tree, &here, &entry)
            if not (count or weight):
                return 0
            copy_path(tree, &there, &here)
            if not step(tree, &there, direction):
                break
            other = bin_at(tree, &there)
            lower, upper = (&entry, &other) if direction > 0 else (&other, &entry)
            if sweep < 2 and not (
                lower.doubt.above[side] + upper.doubt.below[side]
                and key_beside(lower.high, 1) == upper.low
            ):
                break
            lower.doubt.above[side] = GREATER(lower.doubt.above[side] - direction * weight, 0.0)
            upper.doubt.below[side] = GREATER(upper.doubt.below[side] + direction * weight, 0.0)
            rewrite(tree, &here, &entry)
            entry = other
            copy_path(tree, &here, &there)
        direction = -direction
    return 0
