# The twin of pure/filling.py.

def fewest_overfilling(sketches, int shift, Py_ssize_t max_bins):
    cdef list cores = [<SketchCore?>sketch for sketch in sketches]
    cdef SketchCore core
    cdef Py_ssize_t i, place, distinct = 0, held = 0, longest = 0
    checked_shift(shift)
    for core in cores:
        sort_in(&core.store)
        held, longest = held + core.store.tree.bins, max(longest, core.store.tree.bins)
    if not 0 <= max_bins < held:
        return None
    cdef int bits = BIT_LENGTH(max_bins + max_bins // 2 + 1)
    cdef uint64_t key, at, size = <uint64_t>1 << bits
    # A hash set of each bin's greatest possible key, in which 0 is a free slot.
    cdef uint64_t* seen = <uint64_t*>allocated(size * sizeof(uint64_t) + longest * sizeof(Bin))
    cdef Bin* bins = <Bin*>(seen + size)
    memset(seen, 0, size * sizeof(uint64_t))
    for place in range(len(cores)):
        core = cores[place]
        copy_sorted(&core.store, bins)
        for i in range(core.store.tree.bins):
            key = bins[i].low | ((<uint64_t>1 << shift) - 1)
            at = (bins[i].low >> shift) * <uint64_t>0x9E3779B97F4A7C15ULL >> (64 - bits)
            while (seen[at] != 0) & (seen[at] != key):
                at = (at + 1) & (size - 1)
            distinct += seen[at] == 0
            seen[at] = key
            if distinct > max_bins:
                PyMem_Free(seen)
                return place + 1
    PyMem_Free(seen)
    return None
